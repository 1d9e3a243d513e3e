// Random probes, and one step of a three-term recurrence on a block of them.

// Number `place` of the SplitMix64 sequence that starts from `seed`.
__device__ inline unsigned long long random_bits(int64 seed, int64 place) {
    unsigned long long bits = seed + (place + 1ull) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

// Strictly between 0 and 1.
__device__ inline double random_fraction(int64 seed, int64 place) {
    return ((random_bits(seed, place) >> 12) + 0.5) * 0x1p-52;
}

__global__ void draw_signs(int64 seed, int64 count, int8* out) {
    const int64 place = thread_index();
    if (place < count) out[place] = random_bits(seed, place) >> 63 ? -1 : 1;
}

// Box and Muller's transform.
__global__ void draw_gaussians(int64 seed, int64 count, double* out) {
    const int64 place = thread_index();
    if (place >= count) return;
    const double radius = sqrt(-2 * log(random_fraction(seed, 2 * place)));
    out[place] = radius * cos(6.283185307179586 * random_fraction(seed, 2 * place + 1));
}

constexpr int MOST_THREADS = 256;

// target = w₀ · image + w₁ · current + w₂ · target, for (n, width) blocks and (3, width) weights.
// If `image` is null, it is the product of a CSR matrix with `current`, and is never stored.
// Each thread keeps to one column. sums[0 or 1, column, blockIdx] gets the block of threads' share
// of target · target and of target · current. There are no atomics, so a seed gives one result.
template <typename T>
__global__ void advance_block(const T* __restrict__ values, const int* __restrict__ column_of,
                              const int64* __restrict__ row_start, const T* image,
                              const T* current, T* __restrict__ target, const double* weights,
                              int64 n, int width, int64 rows_per_block, double* sums) {
    __shared__ double shares[2][MOST_THREADS];
    const int column = threadIdx.x % width, slot = threadIdx.x / width, slots = blockDim.x / width;
    const T of_image = weights[column], of_own = weights[width + column];
    const T of_target = weights[2 * width + column];
    const int64 first = blockIdx.x * rows_per_block;
    const int64 stop = first + rows_per_block < n ? first + rows_per_block : n;
    double squares = 0, crosses = 0;
    for (int64 row = first + slot; row < stop; row += slots) {
        const int64 place = row * width + column;
        T mapped = 0;
        if (image) {
            mapped = image[place];
        } else {
            const int64 end = row_start[row + 1];
            for (int64 entry = row_start[row]; entry < end; ++entry)
                mapped += values[entry] * current[(int64)column_of[entry] * width + column];
        }
        const T own = current[place];
        const T value = of_image * mapped + (of_own * own + of_target * target[place]);
        target[place] = value;
        squares += (double)value * value;
        crosses += (double)value * own;
    }
    shares[0][threadIdx.x] = squares;
    shares[1][threadIdx.x] = crosses;
    __syncthreads();
    if (slot > 0) return;
    for (int kind = 0; kind < 2; ++kind) {
        double total = 0;
        for (int other = 0; other < slots; ++other) total += shares[kind][other * width + column];
        sums[(int64)(kind * width + column) * gridDim.x + blockIdx.x] = total;
    }
}
