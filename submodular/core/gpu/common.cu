// What every .cu file may use. Offsets are 64 bits wide, since arrays can exceed 2^31 numbers.

using int8 = signed char;
using uint8 = unsigned char;
using int64 = long long;
struct Half { unsigned short bits; };
struct Bfloat { unsigned short bits; };

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

__device__ inline int64 thread_index() { return (int64)blockIdx.x * blockDim.x + threadIdx.x; }

// A stored number as a float or a double, exactly.
__device__ inline double widen(double value) { return value; }
__device__ inline double widen(float value) {
    const unsigned bits = __float_as_uint(value);
    if (bits & 0x7f800000u) return value;
    // CuPy compiles with -ftz, under which a conversion would turn a subnormal into 0.
    return (bits >> 31 ? -0x1p-149 : 0x1p-149) * (bits & 0x7fffffu);
}
__device__ inline float widen(int8 value) { return value; }
__device__ inline float widen(uint8 value) { return value; }
__device__ inline double widen(Bfloat value) {
    return widen(__uint_as_float((unsigned)value.bits << 16));
}
__device__ inline float widen(Half value) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
#else
    return half_as_float(value.bits);  // The tests' emulation supplies it.
#endif
}

// The same with no float64 arithmetic. A subnormal float may count as 0.
template <typename T>
__device__ inline float as_float(T value) { return widen(value); }
__device__ inline float as_float(float value) { return value; }
__device__ inline float as_float(Bfloat value) { return __uint_as_float((unsigned)value.bits << 16); }

// Every lane of the warp must call these, and each gets the result.
__device__ inline double warp_sum(double value) {
    for (int gap = WARP / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(ALL_LANES, value, gap);
    return value;
}

__device__ inline double warp_max(double value) {
    for (int gap = WARP / 2; gap > 0; gap /= 2)
        value = fmax(value, __shfl_xor_sync(ALL_LANES, value, gap));
    return value;
}

struct Standing {
    double priority;
    int64 place, item;  // The lowest place wins a tie.

    __device__ bool outranks(const Standing& other) const {
        return priority > other.priority || (priority == other.priority && place < other.place);
    }
};

__device__ inline Standing better(Standing a, Standing b) { return b.outranks(a) ? b : a; }

__device__ inline Standing best_of_warp(Standing best) {
    for (int gap = WARP / 2; gap > 0; gap /= 2)
        best = better(best, Standing{__shfl_xor_sync(ALL_LANES, best.priority, gap),
                                     __shfl_xor_sync(ALL_LANES, best.place, gap),
                                     __shfl_xor_sync(ALL_LANES, best.item, gap)});
    return best;
}

// Every thread of the block must call this, and each gets the result.
__device__ inline Standing best_of_block(Standing own) {
    __shared__ Standing of_warps[WARP];
    own = best_of_warp(own);
    if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = own;
    __syncthreads();
    if (blockDim.x > WARP) own = best_of_warp(of_warps[threadIdx.x % WARP % (blockDim.x / WARP)]);
    __syncthreads();
    return own;
}
