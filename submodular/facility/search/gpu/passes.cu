// What is kept of a block of scores.

// A warp for each line. It writes the line's `count` best scores above its bar, best first, and
// their places. Where there are fewer, the rest of the output stays as it was.
__global__ void keep_best(const double* scores, int64 lines, int64 width, const double* bars,
                          int64 count, int* places, double* values) {
    const int64 line = thread_index() / WARP;
    const int lane = threadIdx.x % WARP;
    if (line >= lines) return;
    Placed last{infinity(), -1};
    for (int64 rank = 0; rank < count; ++rank) {
        Placed top{bars[line], -1};
        for (int64 place = lane; place < width; place += WARP) {
            const double score = scores[line * width + place];
            if (score < last.value || (score == last.value && place > last.place))
                top = better(top, Placed{score, place});
        }
        last = warp_better(top);
        if (last.place < 0) return;
        if (lane == 0) {
            places[line * count + rank] = (int)last.place;
            values[line * count + rank] = last.value;
        }
    }
}

// A thread for each column of an (items, rows) block. Each similarity gives way to its rise over
// those of the earlier items, and over 0.
__global__ void turn_into_rises(double* scores, int64 items, int64 rows, double* covered) {
    const int64 row = thread_index();
    if (row >= rows) return;
    double best = 0;
    for (int64 item = 0; item < items; ++item) {
        const double score = scores[item * rows + row];
        scores[item * rows + row] = fmax(score - best, 0.0);
        best = fmax(best, score);
    }
    covered[row] = best;
}
