// What a search keeps of a (count, width) block of float32 scores. A warp for each row.

// The places and scores of each row's `kept` best, best first. `kept` is at most the width.
// A key holds a score's bits, turned so as to rise with it, above the place, turned so as to fall.
__global__ void keep_best(const float* scores, int64 count, int64 width, int64 kept, int* places,
                          float* values) {
    const int64 row = thread_index() / WARP;
    if (row >= count) return;
    const float* line = scores + row * width;
    unsigned long long own = ~0ull, best = own;
    for (int64 rank = row * kept; rank < (row + 1) * kept; ++rank) {
        if (own == best) {  // This lane's leader has been taken, so it looks for its next.
            own = 0;
            for (unsigned place = threadIdx.x % WARP; place < width; place += WARP) {
                const unsigned bits = __float_as_uint(line[place]);
                const auto key = (unsigned long long)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~place;
                if (key < best && key > own) own = key;
            }
        }
        best = own;
        for (int gap = WARP / 2; gap > 0; gap /= 2) {
            const auto other = __shfl_xor_sync(ALL_LANES, best, gap);
            if (other > best) best = other;
        }
        if (own == best) places[rank] = ~(unsigned)best, values[rank] = line[~(unsigned)best];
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
