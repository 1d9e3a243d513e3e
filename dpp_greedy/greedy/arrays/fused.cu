// The sweep's reduction, and the pool step. They follow candidates.py and home.py.
// A priority of −infinity drops an item, and +infinity marks it as suspect.

#include "submodular/core/constraints/allowance.cu"

// overlaps[direction, item]
template <typename T>
__global__ void lower_residuals(const T* overlaps, int64 directions, int64 count,
                                const double* row_scale, double* residual) {
    const int64 item = thread_index();
    if (item >= count) return;
    const double scale = row_scale ? row_scale[item] : 1;
    double explained = 0;
    for (int64 direction = 0; direction < directions; ++direction) {
        const double overlap = overlaps[direction * count + item];
        explained += overlap * overlap;
    }
    residual[item] -= explained * scale * scale;
}

// The weighted sum of each list's rows. A thread for each of the `count` numbers in `sums`.
template <typename T>
__global__ void add_up_rows(const T* rows, const double* weights, int64 size, int64 d, int64 count,
                            double* sums) {
    const int64 place = thread_index(), first = place / d * size;
    if (place >= count) return;
    double sum = 0;
    for (int64 item = first; item < first + size; ++item) sum += weights[item] * widen(rows[item * d + place % d]);
    sums[place] = sum;
}

template <typename T>
__device__ bool are_equal(const T* row, const T* other, int64 d) {
    for (int64 column = 0; column < d; ++column)
        if ((double)widen(row[column]) != (double)widen(other[column])) return false;
    return true;
}

constexpr int SINGLE_TRIES = 2;

// Greedy among `size` items, for as long as the best outranks the cutoff. Each block has items of its
// own, and numbers its picks among them. all_columns[block, step, item] gets their Cholesky columns.
//
// With `gram`, entries are read from it, and each thread keeps some items up to date. Without it,
// they are cosines of the rows: a warp works each out, and only for items that might be the best.
// A residual below `least` has lost too many digits, so the caller must work it out afresh.
template <typename T>
__global__ __launch_bounds__(1024) void pick_items(
    double unit, double ridge, double rank_floor, double negative_floor, double baseline,
    bool stops_at_baseline, bool is_linear, double tie_scale, int64 size, int64 most, int64 d,
    const double* gram, const T* rows, const double* squared_norms, const double* cosines,
    const double* max_similarity, bool drops_repeats, bool are_distances, const double* squares,
    const int64* places, const double* variance, double* residual, const double* bonus,
    const double* per_cost, double* remoteness, const double* least, double cutoff_priority,
    int64 cutoff_place, bool trusts_first, ALLOWANCE_PARAMETERS, double* priority, int* seen,
    double* all_columns, int64* all_picks, double* all_pivots, int64* counts) {
    const Allowance allowance{ALLOWANCE_ARGUMENTS};
    const auto priority_of = [&](int64 item, double left) -> double {
        const double dropped = -infinity();
        if (!allowance.allows(item)) return dropped;
        if (left != left || left < -negative_floor * variance[item]) return infinity();
        if (ridge == 0 && left <= rank_floor * variance[item]) return dropped;
        const double share = fmax(left, ridge) * (1 / unit);
        const double worth = is_linear ? share : log(fmax(share, 0x1p-1022));
        double steps = rint((worth + (bonus ? bonus[item] : 0) - baseline) * 0x1p36);
        if (steps <= 0 && stops_at_baseline) return dropped;
        if (remoteness && left >= (1 - 0x1p-37) * variance[item])
            steps += rint(log(1 + fmin(remoteness[item] * tie_scale, 1e300)) * 0x1p33) * 0x1p-36;
        return per_cost && steps > 0 ? steps * per_cost[item] : steps;
    };
    const int64 first = blockIdx.x * size, stop = first + size;
    const int lanes = gram ? 1 : WARP, lane = threadIdx.x % lanes;
    double *columns = all_columns + first * most, *pivots = all_pivots + blockIdx.x * most;
    int64* picks = all_picks + blockIdx.x * most;
    const Standing cutoff{cutoff_priority, cutoff_place, 0};
    double closest = max_similarity ? max_similarity[blockIdx.x] : infinity();
    double to_beat = -infinity();
    int step = 0, tries = 0;

    while (step < most) {
        Standing top{-infinity(), -1, first};
        for (int64 item = first + threadIdx.x; item < stop; item += blockDim.x)
            top = better(top, Standing{priority[item], places[item], item});
        top = best_of_block(top);
        if (top.priority == -infinity()) {
            if (gram || closest == infinity()) break;
            closest = infinity();  // A whole list is here, so its near-copies can now be admitted.
            for (int64 item = first + threadIdx.x; item < stop; item += blockDim.x)
                residual[item] = variance[item], seen[item] = 0, priority[item] = priority_of(item, variance[item]);
            __syncthreads();
            continue;
        }
        const bool is_behind = seen[top.item] < step;
        const double pivot = residual[top.item];
        __syncthreads();  // Everyone has read what follows is about to change.

        if (!is_behind) {
            if (!top.outranks(cutoff) && !(trusts_first && step == 0)) break;
            if (least && !(pivot >= least[top.item])) break;
            if (threadIdx.x == 0) {
                picks[step] = top.item - first, pivots[step] = fmax(pivot, 0.0);
                columns[step * size + picks[step]] = sqrt(pivots[step]);
                priority[top.item] = -infinity();
                allowance.take(top.item);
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
            bool must_wait = false;
            for (int64 missed = seen[item]; missed < step; ++missed) {
                const int64 pick = picks[missed], other = first + pick;
                double cosine = cosines ? cosines[pick * size + own] : 0, explained = 0;
                if (!gram && d > 0 && squared_norms[item] > 0 && squared_norms[other] > 0) {
                    const double ours = 1 / sqrt(squared_norms[item]), theirs = 1 / sqrt(squared_norms[other]);
                    for (int64 column = lane; column < d; column += WARP)
                        cosine += ours * widen(rows[item * d + column]) * (theirs * widen(rows[other * d + column]));
                }
                for (int64 earlier = lane; earlier < missed && !are_distances; earlier += lanes)
                    explained += columns[earlier * size + own] * columns[earlier * size + pick];
                if (!gram) cosine = warp_sum(cosine), explained = warp_sum(explained);
                double entry = (gram ? gram[pick * size + own] : cosine) - explained;
                if (!are_distances) entry = pivots[missed] > 0 ? entry / columns[missed * size + pick] : 0;
                left = are_distances ? fmin(left, entry) : left - entry * entry;
                if (squares) remoteness[item] = fmin(remoteness[item], squares[pick * size + own]);
                if (lane == 0) columns[missed * size + own] = entry;
                if (!gram) __syncwarp();
                must_wait = must_wait || cosine > closest;
                // A pick's twin is left with at most twice the ridge, and has the pick's length.
                if (drops_repeats && left <= 2 * ridge + 1e-10 * variance[item] && squared_norms[item] == squared_norms[other])
                    must_wait = must_wait || are_equal(rows + item * d, rows + other * d, d);
            }
            if (lane == 0) {
                residual[item] = left, seen[item] = step;
                priority[item] = must_wait ? -infinity() : priority_of(item, left);
            }
        }
        __syncthreads();
        to_beat = fmax(to_beat, priority[top.item]);
    }
    if (threadIdx.x == 0) counts[blockIdx.x] = step;
}
