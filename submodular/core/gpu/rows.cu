// Reading stored rows: their lengths, wider copies, and products.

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

constexpr int TILE_THREADS = 128, TILE_ROWS = 256, TILE_VECTORS = 32, DEPTH = 16, OWN = 8;

// out[vector, row], added up in float32. A block has a tile of it, and a thread OWN × OWN entries.
// Neighbouring blocks have the same rows, so that these are read from memory about once.
template <typename T>
__global__ __launch_bounds__(TILE_THREADS)
void multiply_rows(const float* vectors, int64 count, const T* rows, int64 n, int64 d, float* out) {
    // Padded, so that the threads of a warp write to different banks.
    __shared__ float of_rows[DEPTH][TILE_ROWS + 2], of_vectors[DEPTH][TILE_VECTORS + 2];
    const int64 across = (count + TILE_VECTORS - 1) / TILE_VECTORS;
    const int64 top = blockIdx.x / across * TILE_ROWS, left = blockIdx.x % across * TILE_VECTORS;
    const int lane = threadIdx.x % WARP, first = threadIdx.x / WARP * OWN, depth = threadIdx.x % DEPTH;
    const bool has_entries = left + first < count && top + lane < n;
    float sums[OWN][OWN] = {};
    for (int64 column = depth; column - depth < d; column += DEPTH) {
#pragma unroll 8
        for (int i = threadIdx.x / DEPTH; i < TILE_ROWS; i += TILE_THREADS / DEPTH)
            of_rows[depth][i] = column < d && top + i < n ? as_float(rows[(top + i) * d + column]) : 0;
        for (int j = threadIdx.x / DEPTH; j < TILE_VECTORS; j += TILE_THREADS / DEPTH)
            of_vectors[depth][j] = column < d && left + j < count ? vectors[(left + j) * d + column] : 0;
        __syncthreads();
        if (has_entries)
#pragma unroll 2
            for (int step = 0; step < DEPTH; ++step)
#pragma unroll
                for (int j = 0; j < OWN; ++j)
#pragma unroll
                    for (int i = 0; i < OWN; ++i)
                        sums[j][i] += of_vectors[step][first + j] * of_rows[step][lane + i * WARP];
        __syncthreads();
    }
#pragma unroll
    for (int j = 0; j < OWN; ++j)
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const int64 vector = left + first + j, row = top + lane + i * WARP;
            if (vector < count && row < n) out[vector * n + row] = sums[j][i];
        }
}
