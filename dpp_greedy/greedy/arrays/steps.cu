// The sweep's reductions, and the pool step. They follow exact/ledger.py and exact/pool.py.
// A priority is a double here: −infinity drops an item, and +infinity marks it as suspect.

// As `steps.Rules` lists them.
struct Rules {
    double unit, ridge, rank_floor, negative_floor, baseline, stops_at_baseline, budget;
    double screening_error, drops_repeats, keeps_order;
};

// Any pointer but the first may be null.
struct Items {
    const double *variance, *bonus, *per_cost, *costs;
    const int64 *group, *room;

    __device__ double priority(const Rules& rules, int64 item, double residual, double spent) const {
        const double dropped = -infinity();
        if (group && room[group[item]] <= 0) return dropped;
        if (costs && spent + costs[item] > rules.budget) return dropped;
        if (residual != residual || residual < -rules.negative_floor * variance[item]) return infinity();
        if (rules.ridge == 0 && residual <= rules.rank_floor * variance[item]) return dropped;
        const double share = fmax(fmax(residual, rules.ridge) / rules.unit, 0x1p-1022);
        const double gain = log(share) + (bonus ? bonus[item] : 0) - rules.baseline;
        const double steps = rint(gain * 0x1p36);  // so that equal gains tie
        if (steps <= 0) return rules.stops_at_baseline ? dropped : steps;
        return per_cost ? steps * per_cost[item] : steps;
    }
};

// A pick's twin is left with at most twice the ridge.
__device__ inline bool may_be_twin(const Rules& rules, double residual, double variance) {
    return residual <= 2 * rules.ridge + (2 * rules.screening_error + 1e-10) * variance;
}

template <typename T, typename U>
__device__ bool are_equal(const T* row, const U* other, int64 d) {
    for (int64 column = 0; column < d; ++column)
        if ((double)widen(row[column]) != (double)widen(other[column])) return false;
    return true;
}

// overlaps[direction, item]
template <typename T>
__global__ void lower_residuals(const T* overlaps, int64 directions, int64 count,
                                const double* divisors, double* residual) {
    const int64 item = thread_index();
    if (item >= count) return;
    const double scale = divisors ? 1 / divisors[item] : 1;
    double explained = 0;
    for (int64 direction = 0; direction < directions; ++direction) {
        const double overlap = scale * overlaps[direction * count + item];
        explained += overlap * overlap;
    }
    residual[item] -= explained;
}

// Equal rows have equal lengths, which spares nearly every comparison.
template <typename T>
__global__ void mark_repeats(const double* packed_rules, const T* rows, int64 count, int64 d,
                             const double* lengths, const double* variance, const double* residual,
                             const T* picked, const double* picked_lengths, int64 picks,
                             bool* is_repeat) {
    const int64 item = thread_index();
    if (item >= count) return;
    if (!may_be_twin(*(const Rules*)packed_rules, residual[item], variance[item])) return;
    for (int64 pick = 0; pick < picks && !is_repeat[item]; ++pick)
        if (lengths[item] == picked_lengths[pick] && are_equal(rows + item * d, picked + pick * d, d))
            is_repeat[item] = true;
}

// An upper bound on each item's priority, with the error of screening allowed for.
__global__ void rank_items(const double* packed_rules, int64 count, const bool* is_open,
                           const double* residual, const double* variance, const double* bonus,
                           const double* per_cost, const double* costs, const int64* group,
                           const int64* room, const double* spent, double* priority) {
    const int64 item = thread_index();
    if (item >= count) return;
    const Rules rules = *(const Rules*)packed_rules;
    const Items items{variance, bonus, per_cost, costs, group, room};
    const double explained = fmax(variance[item] - residual[item], 0.0);
    const double error = rules.screening_error * sqrt(variance[item]) * sqrt(explained);
    const bool is_ranked = !is_open || is_open[item];
    priority[item] = is_ranked ? items.priority(rules, item, residual[item] + error, *spent) : -infinity();
}

struct Standing {
    double priority;
    int64 place, item;  // The lowest place wins a tie.

    __device__ bool outranks(const Standing& other) const {
        return priority > other.priority || (priority == other.priority && place < other.place);
    }
};

__device__ Standing best_of_warp(Standing best) {
    for (int gap = WARP / 2; gap > 0; gap /= 2) {
        const Standing other{__shfl_xor_sync(ALL_LANES, best.priority, gap),
                             __shfl_xor_sync(ALL_LANES, best.place, gap),
                             __shfl_xor_sync(ALL_LANES, best.item, gap)};
        if (other.outranks(best)) best = other;
    }
    return best;
}

// Every thread of the block must call this, and each gets the result.
__device__ Standing best_of_block(const double* priority, const int64* places, int64 first, int64 stop) {
    __shared__ Standing of_warps[WARP];
    const Standing nobody{-infinity(), -1, first};
    Standing best = nobody;
    for (int64 item = first + threadIdx.x; item < stop; item += blockDim.x) {
        const Standing own{priority[item], places ? places[item] : item, item};
        if (own.outranks(best)) best = own;
    }
    best = best_of_warp(best);
    const int lane = threadIdx.x % WARP;
    if (lane == 0) of_warps[threadIdx.x / WARP] = best;
    __syncthreads();
    best = best_of_warp(lane < blockDim.x / WARP ? of_warps[lane] : nobody);
    __syncthreads();
    return best;
}

constexpr int SINGLE_TRIES = 2;

// Greedy among `size` items, for as long as the best outranks the rival. Each block has items of its
// own, and numbers its picks among them. factor[block, step, item] gets their Cholesky columns.
//
// With `gram`, entries are read from it, and each thread keeps some items up to date. Without it,
// they are cosines of the rows: a warp works each out, and only for items that might be the best.
// A residual below `least` has lost too many digits, so the caller must work it out afresh.
template <typename T>
__global__ __launch_bounds__(1024) void pick_items(
    const double* packed_rules, int64 size, int64 most, const double* gram, const T* rows, int64 d,
    const double* lengths, const double* least, const int64* places, double rival_priority,
    int64 rival_place, bool trusts_first, double* residual, const double* variance,
    const double* bonus, const double* per_cost, const double* costs, const int64* group,
    int64* room, double* spent, double* priority, int* seen, double* factor, int64* all_picks,
    double* all_pivots, int64* counts) {
    const Rules rules = *(const Rules*)packed_rules;
    const Items items{variance, bonus, per_cost, costs, group, room};
    const int64 first = blockIdx.x * size, stop = first + size;
    const int lanes = gram ? 1 : WARP, lane = threadIdx.x % lanes;
    double *columns = factor + first * most, *pivots = all_pivots + blockIdx.x * most;
    int64* picks = all_picks + blockIdx.x * most;
    const Standing rival{rival_priority, rival_place, 0};
    double outlay = *spent, to_beat = -infinity();
    int step = 0, tries = 0;

    while (step < most) {
        Standing top{0, 0, first + step};
        if (!rules.keeps_order) top = best_of_block(priority, places, first, stop);
        if (top.priority == -infinity()) break;
        const bool is_behind = seen[top.item] < step;
        const double pivot = residual[top.item];
        __syncthreads();  // Everyone has read what follows is about to change.

        if (!is_behind) {
            if (!top.outranks(rival) && !(trusts_first && step == 0)) break;
            if (least && !(pivot >= least[top.item])) break;
            if (costs && !rules.keeps_order) outlay += costs[top.item];
            if (threadIdx.x == 0) {
                picks[step] = top.item - first, pivots[step] = fmax(pivot, 0.0);
                columns[step * size + picks[step]] = sqrt(pivots[step]);
                priority[top.item] = -infinity();
                if (group && !rules.keeps_order) --room[group[top.item]];
            }
            ++step, tries = 0, to_beat = -infinity();
            __syncthreads();
            continue;
        }

        // The first few go singly, to learn what is worth beating.
        const double bar = gram ? -infinity() : ++tries <= SINGLE_TRIES ? top.priority : fmin(top.priority, to_beat);
        for (int64 item = first + threadIdx.x / lanes; item < stop; item += blockDim.x / lanes) {
            if (seen[item] == step || priority[item] == -infinity() || priority[item] < bar) continue;
            const int64 own = item - first;
            double left = residual[item];
            bool is_repeat = false;
            for (int64 missed = seen[item]; missed < step; ++missed) {
                const int64 pick = picks[missed], other = first + pick;
                double entry = gram ? gram[pick * size + own] : 0;
                if (!gram && lengths[item] > 0 && lengths[other] > 0) {
                    const double ours = 1 / lengths[item], theirs = 1 / lengths[other];
                    for (int64 column = lane; column < d; column += WARP)
                        entry += ours * widen(rows[item * d + column]) * (theirs * widen(rows[other * d + column]));
                }
                for (int64 earlier = lane; earlier < missed; earlier += lanes)
                    entry -= columns[earlier * size + own] * columns[earlier * size + pick];
                if (!gram) entry = warp_sum(entry);
                entry = pivots[missed] > 0 ? entry / columns[missed * size + pick] : 0;
                left -= entry * entry;
                if (lane == 0) columns[missed * size + own] = entry;
                if (!gram) __syncwarp();
                if (rules.drops_repeats && may_be_twin(rules, left, variance[item]) && lengths[item] == lengths[other])
                    is_repeat = is_repeat || are_equal(rows + item * d, rows + other * d, d);
            }
            if (lane == 0) {
                residual[item] = left, seen[item] = step;
                if (!rules.keeps_order)
                    priority[item] = is_repeat ? -infinity() : items.priority(rules, item, left, outlay);
            }
        }
        __syncthreads();
        to_beat = fmax(to_beat, priority[top.item]);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        counts[blockIdx.x] = step;
        if (costs) *spent = outlay;
    }
}
