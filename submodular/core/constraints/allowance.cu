// The constraints on a GPU, as allowance.py states them. A routine lists ALLOWANCE_PARAMETERS,
// its caller passes `*gpu_arguments(allowance)`, and it begins with
//     const Allowance allowance{ALLOWANCE_ARGUMENTS};

#define ALLOWANCE_PARAMETERS bool* is_free, const int64* group, int64* room, \
    const double* costs, double* spent, double budget, \
    int64* owed, int64* spare, double* prices, const int64* first_price
#define ALLOWANCE_ARGUMENTS is_free, group, room, costs, spent, budget, owed, spare, prices, first_price

// A null pointer stands for a limit that is not in use.
struct Allowance {
    bool* is_free;
    const int64* group;
    int64* room;
    const double* costs;
    double *spent, budget;
    int64 *owed, *spare;
    double* prices;
    const int64* first_price;

    __device__ bool allows(int64 item) const {
        if (group && room[group[item]] <= 0) return false;
        double cost = costs ? costs[item] : 0;
        if (owed) {
            const int64 own = group[item];
            if (owed[own] <= 0 && *spare <= 0) return false;
            if (owed[own] > 0 && prices) cost -= prices[first_price[own] + owed[own] - 1];
        }
        if (costs && *spent + cost > budget) return false;
        return !is_free || is_free[item];
    }

    // For one thread, while no other reads the allowance.
    __device__ void take(int64 item) const {
        if (is_free) is_free[item] = false;
        if (group) --room[group[item]];
        double cost = costs ? costs[item] : 0;
        if (owed && --owed[group[item]] < 0) {
            --*spare;
        } else if (owed && prices) {
            const int64 first = first_price[group[item]];
            double freed = 0;
            for (int64 place = first + owed[group[item]]; place >= first; --place) {
                const double above = freed;
                freed = prices[place], prices[place] = above;
                if (freed <= cost) break;
            }
            cost = fmax(cost - freed, 0.0);
        }
        if (costs) *spent += cost;
    }
};
