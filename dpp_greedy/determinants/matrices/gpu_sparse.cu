// Passes over a CSR matrix whose rows are sorted and hold no column twice. A thread for each row.

__device__ inline double entry_at(const double* values, const int* column_of,
                                  const int64* row_start, int64 row, int64 column) {
    int64 low = row_start[row], high = row_start[row + 1];
    while (low < high) {
        const int64 middle = (low + high) / 2;
        if (column_of[middle] == column) return values[middle];
        if (column_of[middle] < column) low = middle + 1;
        else high = middle;
    }
    return 0;
}

__global__ void read_diagonal(const double* values, const int* column_of, const int64* row_start,
                              int64 n, double* diagonal) {
    const int64 row = thread_index();
    if (row < n) diagonal[row] = entry_at(values, column_of, row_start, row, row);
}

// Whether each entry fits the diagonal and matches its mirror image. A NaN does neither.
__global__ void check_entries(const double* values, const int* column_of, const int64* row_start,
                              int64 n, const double* roots, double slack, bool* is_sound) {
    const int64 row = thread_index();
    if (row >= n) return;
    bool sound = true;
    for (int64 entry = row_start[row]; sound && entry < row_start[row + 1]; ++entry) {
        const int64 column = column_of[entry];
        const double value = values[entry], size = roots[row] * roots[column];
        const double mirror = entry_at(values, column_of, row_start, column, row);
        sound = fabs(value) <= (1 + slack) * size && fabs(value - mirror) <= slack * size;
    }
    is_sound[row] = sound;
}

// For B = S A S: each row's Σ |A_ij| / A_ii and Σ B_ij², and whether it is linked to an earlier row
// by more than `least_link` times either diagonal entry.
__global__ void survey_rows(const double* values, const int* column_of, const int64* row_start,
                            int64 n, const double* diagonal, const double* scale, double least_link,
                            double* spreads, double* squares, bool* is_linked) {
    const int64 row = thread_index();
    if (row >= n) return;
    double spread = 0, square = 0;
    bool linked = false;
    for (int64 entry = row_start[row]; entry < row_start[row + 1]; ++entry) {
        const int64 column = column_of[entry];
        const double size = fabs(values[entry]), scaled = size * scale[row] * scale[column];
        spread += size / diagonal[row];
        square += scaled * scaled;
        if (column < row && size > least_link * fmax(diagonal[row], diagonal[column])) linked = true;
    }
    spreads[row] = spread;
    squares[row] = square;
    is_linked[row] = linked;
}

template <typename T>
__global__ void scale_entries(const double* values, const int* column_of, const int64* row_start,
                              int64 n, const double* scale, T* scaled) {
    const int64 row = thread_index();
    if (row >= n) return;
    for (int64 entry = row_start[row]; entry < row_start[row + 1]; ++entry)
        scaled[entry] = values[entry] * scale[row] * scale[column_of[entry]];
}

// Copy the entries of A[start : start + count, start:] into a dense block of zeros.
__global__ void write_rows(const double* values, const int* column_of, const int64* row_start,
                           int64 n, int64 start, int64 count, double* block) {
    const int64 place = thread_index(), row = start + place;
    if (place >= count) return;
    for (int64 entry = row_start[row]; entry < row_start[row + 1]; ++entry)
        if (column_of[entry] >= start)
            block[place * (n - start) + column_of[entry] - start] = values[entry];
}
