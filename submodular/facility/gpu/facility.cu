// Facility location on a stored (items, width) matrix. `best` is each column's best similarity so far.

#include "submodular/core/constraints/allowance.cu"

constexpr int MOST_THREADS = 512;

// Every thread of the block must call this, and each gets the result.
// The order of the sum is fixed, so equal rows tie, and rounding never makes a gain rise.
template <typename T>
__device__ inline double gain_of(const T* row, int64 width, const double* best) {
    __shared__ double parts[MOST_THREADS / WARP];
    double total = 0;
#pragma unroll 4
    for (int64 column = threadIdx.x; column < width; column += blockDim.x)
        total += fmax(widen(row[column]) - best[column], 0.0);
    total = warp_sum(total);
    if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = total;
    __syncthreads();
    total = 0;
    for (int warp = 0; warp < blockDim.x / WARP; ++warp) total += parts[warp];
    __syncthreads();
    return total;
}

// A block for each item.
template <typename T>
__global__ __launch_bounds__(MOST_THREADS)
void row_gains(const T* matrix, int64 width, const double* best, const int64* items, double* gains) {
    const double gain = gain_of(matrix + items[blockIdx.x] * width, width, best);
    if (threadIdx.x == 0) gains[blockIdx.x] = gain;
}

// A thread for each column. A negative item stands for none.
template <typename T>
__global__ void absorb_rows(const T* matrix, int64 width, double* best, const int64* items,
                            int64 count) {
    const int64 column = thread_index();
    if (column >= width) return;
    double most = best[column];
    for (int64 i = 0; i < count; ++i)
        if (items[i] >= 0) most = fmax(most, (double)widen(matrix[items[i] * width + column]));
    best[column] = most;
}

__device__ inline Standing ranked(int64 item, const double* gains, const double* divisors) {
    return Standing{divisors ? gains[item] / divisors[item] : gains[item], item, item};
}

// Block b finds the best allowed item of b, b + blocks, ..., or -1. It updates the best-looking
// one until one stays on top. `divisors` may be null.
template <typename T>
__global__ __launch_bounds__(MOST_THREADS)
void find_leaders(const T* matrix, int64 width, const double* best, int64 n, int64 step,
                  ALLOWANCE_PARAMETERS, const double* divisors, double* gains, int64* updated_at,
                  int64* leaders) {
    const Allowance allowance{ALLOWANCE_ARGUMENTS};
    const int64 first = blockIdx.x + (int64)threadIdx.x * gridDim.x;
    for (;;) {
        Standing top{-infinity(), -1, -1};
        for (int64 item = first; item < n; item += (int64)blockDim.x * gridDim.x)
            if (allowance.allows(item)) top = better(top, ranked(item, gains, divisors));
        const int64 leader = best_of_block(top).item;
        if (leader < 0 || updated_at[leader] == step) {
            if (threadIdx.x == 0) leaders[blockIdx.x] = leader;
            return;
        }
        const double gain = gain_of(matrix + leader * width, width, best);
        if (threadIdx.x == 0) {
            gains[leader] = gain;
            updated_at[leader] = step;
        }
        __syncthreads();
    }
}

// One block. It takes the best leader if that gains more than `least`, and otherwise writes -1.
__global__ __launch_bounds__(MOST_THREADS)
void take_leader(const int64* leaders, int64 count, double least, ALLOWANCE_PARAMETERS,
                 const double* divisors, const double* gains, int64* pick) {
    const Allowance allowance{ALLOWANCE_ARGUMENTS};
    Standing top{-infinity(), -1, -1};
    for (int64 i = threadIdx.x; i < count; i += blockDim.x)
        if (leaders[i] >= 0) top = better(top, ranked(leaders[i], gains, divisors));
    const int64 item = best_of_block(top).item;
    if (threadIdx.x > 0) return;
    pick[0] = item >= 0 && gains[item] > least ? item : -1;
    if (pick[0] >= 0) allowance.take(item);
}
