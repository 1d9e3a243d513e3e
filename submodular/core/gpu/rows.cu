// Reading stored rows: their lengths, wider copies, and distances.

// A warp for each row. The length is not finite if any value is not.
template <typename T>
__global__ void measure_rows(const T* rows, int64 count, int64 d, double* lengths) {
    const int64 item = thread_index() / WARP;
    const int lane = threadIdx.x % WARP;
    if (item >= count) return;
    const T* row = rows + item * d;
    double squares = 0, unit = 1;
    for (int64 column = lane; column < d; column += WARP) {
        const double value = widen(row[column]);
        squares += value * value;
    }
    squares = warp_sum(squares);
    if (squares < 1e-280 || squares > 1e280) {  // The squares may have left float64's range.
        double peak = 0;
        for (int64 column = lane; column < d; column += WARP)
            peak = fmax(peak, fabs((double)widen(row[column])));
        peak = warp_max(peak);
        unit = peak > 0 ? peak : 1;
        squares = 0;
        for (int64 column = lane; column < d; column += WARP) {
            const double value = widen(row[column]) / unit;
            squares += value * value;
        }
        squares = warp_sum(squares);
    }
    if (lane == 0) lengths[item] = unit * sqrt(squares);
}

// A thread for each number. One of the two outputs is null.
template <typename T>
__global__ void widen_values(const T* values, int64 count, float* narrow, double* wide) {
    const int64 place = thread_index();
    if (place >= count) return;
    if (narrow) narrow[place] = widen(values[place]);
    else wide[place] = widen(values[place]);
}

constexpr int SIDE = 16, EACH = 4, TILE = SIDE * EACH;

// out[item, anchor], a TILE × TILE square for each block of SIDE × SIDE threads.
// Differences are taken first, so data far from the origin loses no precision.
template <typename T>
__global__ void squared_distances(const T* rows, int64 count, const double* anchors,
                                  int64 anchor_count, int64 d, double* out) {
    __shared__ double ours[SIDE][TILE + 1], theirs[SIDE][TILE + 1];
    const int64 tiles_across = (anchor_count + TILE - 1) / TILE;
    const int64 first_item = blockIdx.x / tiles_across * TILE;
    const int64 first_anchor = blockIdx.x % tiles_across * TILE;
    const int across = threadIdx.x % SIDE, down = threadIdx.x / SIDE;
    double squares[EACH][EACH] = {};
    for (int64 first_column = 0; first_column < d; first_column += SIDE) {
        const int64 column = first_column + across;
        for (int row = down; row < TILE; row += SIDE) {
            const int64 item = first_item + row, anchor = first_anchor + row;
            ours[across][row] = column < d && item < count ? widen(rows[item * d + column]) : 0;
            theirs[across][row] = column < d && anchor < anchor_count ? anchors[anchor * d + column] : 0;
        }
        __syncthreads();
        for (int c = 0; c < SIDE && first_column + c < d; ++c) {
#pragma unroll
            for (int i = 0; i < EACH; ++i) {
#pragma unroll
                for (int j = 0; j < EACH; ++j) {
                    const double gap = ours[c][down + SIDE * i] - theirs[c][across + SIDE * j];
                    squares[i][j] += gap * gap;
                }
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
#pragma unroll
        for (int j = 0; j < EACH; ++j) {
            const int64 item = first_item + down + SIDE * i;
            const int64 anchor = first_anchor + across + SIDE * j;
            if (item < count && anchor < anchor_count)
                out[item * anchor_count + anchor] = squares[i][j];
        }
    }
}
