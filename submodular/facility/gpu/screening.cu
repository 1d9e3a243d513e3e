// What a search keeps of a (count, width) block of float32 scores. A warp for each row.

// The places and scores of each row's `kept` best, best first. The scores are used up.
__global__ void keep_best(float* scores, int64 count, int64 width, int64 kept, int* places, float* values) {
    const int64 row = thread_index() / WARP;
    if (row >= count) return;
    float *line = scores + row * width, best = 0;
    int64 own = -1;
    bool is_taken = true;
    for (int64 rank = row * kept; rank < (row + 1) * kept; ++rank) {
        if (is_taken) {
            best = -infinity(), own = -1;
            for (int64 place = threadIdx.x % WARP; place < width; place += WARP)
                if (line[place] > best) best = line[place], own = place;
        }
        is_taken = best_of_warp(Standing{best, own, own}).item == own;
        if (is_taken) places[rank] = own, values[rank] = best;
        if (is_taken && own >= 0) line[own] = -infinity();
    }
}

// Work out each pair whose score leaves it a chance, and write those that do pass the row's bar.
// Closeness is at most factor · (score + lift). With `rises`, each such pair becomes the bar.
__global__ void settle_pairs(const float* scores, int64 count, int64 width, const double* factor,
                             const double* lifts, const double* bars, bool rises, const double* rows,
                             const double* others, int64 d, bool is_product, double* closeness) {
    const int64 row = thread_index() / WARP;
    if (row >= count) return;
    double bar = bars[row];
    float least = bar / *factor - lifts[row];
    for (int64 place = 0; place < width; ++place) {
        if (scores[row * width + place] < least) continue;
        double exact = 0;
        for (int64 column = threadIdx.x % WARP; column < d; column += WARP) {
            const double ours = rows[row * d + column], theirs = others[place * d + column];
            exact += is_product ? ours * theirs : (ours - theirs) * (theirs - ours);
        }
        exact = warp_sum(exact);
        if (exact <= bar) continue;
        if (threadIdx.x % WARP == 0) closeness[row * width + place] = exact;
        if (rises) bar = exact, least = bar / *factor - lifts[row];
    }
}
