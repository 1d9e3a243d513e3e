// Reading stored rows: their lengths, and wider copies.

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
