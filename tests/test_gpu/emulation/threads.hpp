// CUDA's execution model on one CPU thread. Each CUDA thread is a coroutine that runs until it meets
// a barrier. Blocks and threads run in the opposite order in every other launch, so that code which
// lacks a barrier is likely to go wrong.

#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

namespace emulation {

struct Index { unsigned x; };
struct Barrier { int arrived, openings; };
struct Thread { jmp_buf place; const Barrier* awaited; int openings, turn; bool is_done; };

constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 15;
static Thread threads[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES];
static unsigned long long exchanged[2][MOST_THREADS];
static Barrier block_barrier, warp_barriers[MOST_THREADS / 32];
static jmp_buf scheduler;
static void (*body)();
static void** arguments;
static int started;
static bool is_backwards;

}  // namespace emulation

static emulation::Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {

static void pause() {
    if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void meet(Barrier& barrier, int expected) {
    Thread& self = threads[threadIdx.x];
    self.awaited = &barrier, self.openings = barrier.openings;
    if (++barrier.arrived == expected) barrier.arrived = 0, ++barrier.openings;
    pause();
}

static void live() {
    for (;; threads[threadIdx.x].is_done = true) {
        pause();
        body();
    }
}

static bool resume(int number) {
    Thread& thread = threads[threadIdx.x = number];
    if (thread.is_done || (thread.awaited && thread.awaited->openings == thread.openings)) return false;
    thread.awaited = nullptr;
    if (!_setjmp(scheduler)) _longjmp(thread.place, 1);
    return true;
}

static void start_thread() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[started], context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, live, 0);
    threadIdx.x = started++;
    if (!_setjmp(scheduler)) setcontext(&context);
}

// Each warp runs as far as it can before the next has a turn.
static bool run_block() {
    const int count = blockDim.x;
    for (int i = 0; i < count; ++i) threads[i].is_done = false, threads[i].turn = 0;
    for (bool any_moved = true; std::exchange(any_moved, false);)
        for (int first = 0; first < count; first += 32)
            for (bool moved = true; std::exchange(moved, false);)
                for (int i = first; i < first + 32 && i < count; ++i)
                    if (resume(is_backwards ? count - 1 - i : i)) any_moved = moved = true;
    for (int i = 0; i < count; ++i)
        if (!threads[i].is_done) return false;
    return true;
}

template <typename... Types, size_t... Places>
void call(void (*routine)(Types...), std::index_sequence<Places...>) {
    routine(*static_cast<Types*>(arguments[Places])...);
}

template <typename Value>
Value exchange(Value value, int lane) {
    unsigned long long* slots = exchanged[threads[threadIdx.x].turn++ % 2];
    memcpy(&slots[threadIdx.x], &value, sizeof value);
    meet(warp_barriers[threadIdx.x / 32], 32);
    if (lane < 32) memcpy(&value, &slots[threadIdx.x / 32 * 32 + lane], sizeof value);
    return value;
}

template <typename To, typename From>
To bits_as(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

}  // namespace emulation

template <typename... Types>
int run(void (*routine)(Types...), int blocks, int count, void** given) {
    using namespace emulation;
    static void (*chosen)(Types...);
    chosen = routine, arguments = given, gridDim.x = blocks, blockDim.x = count;
    body = [] { call(chosen, std::index_sequence_for<Types...>()); };
    while (started < count) start_thread();
    is_backwards = !is_backwards;
    for (int i = 0; i < blocks; ++i) {
        blockIdx.x = is_backwards ? blocks - 1 - i : i;
        if (!run_block()) return 1;
    }
    return 0;
}

static void __syncthreads() { emulation::meet(emulation::block_barrier, blockDim.x); }
static void __syncwarp() { emulation::meet(emulation::warp_barriers[threadIdx.x / 32], 32); }

template <typename Value>
Value __shfl_xor_sync(unsigned, Value value, int gap) {
    return emulation::exchange(value, threadIdx.x % 32 ^ gap);
}

template <typename Value>
Value __shfl_sync(unsigned, Value value, int lane) {
    return emulation::exchange(value, lane);
}

template <typename Value>
Value atomicAdd(Value* address, Value value) { return std::exchange(*address, *address + value); }

static unsigned __float_as_uint(float value) { return emulation::bits_as<unsigned>(value); }
static float __uint_as_float(unsigned bits) { return emulation::bits_as<float>(bits); }
static float half_as_float(unsigned bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float finite = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NAN : INFINITY);
}
static double __longlong_as_double(long long bits) { return emulation::bits_as<double>(bits); }
