// The constraints on a GPU, as allowance.py states them. A routine lists ALLOWANCE_PARAMETERS,
// its caller passes `*gpu_arguments(allowance)`, and it begins with
//     const Allowance allowance{ALLOWANCE_ARGUMENTS};

#define ALLOWANCE_PARAMETERS bool* is_free, const int64* group, int64* room, \
    const double* costs, double* spent, double budget
#define ALLOWANCE_ARGUMENTS is_free, group, room, costs, spent, budget

// A null pointer stands for a limit that is not in use.
struct Allowance {
    bool* is_free;
    const int64* group;
    int64* room;
    const double* costs;
    double *spent, budget;

    __device__ bool allows(int64 item) const {
        if (group && room[group[item]] <= 0) return false;
        if (costs && *spent + costs[item] > budget) return false;
        return !is_free || is_free[item];
    }

    // For one thread, while no other reads the allowance.
    __device__ void take(int64 item) const {
        if (is_free) is_free[item] = false;
        if (group) --room[group[item]];
        if (costs) *spent += costs[item];
    }
};
