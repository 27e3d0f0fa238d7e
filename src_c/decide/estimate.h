/* Estimates of every axis's u·x in float, for rows with too many features to be worth taking apart. The order of
 * a sum is free; scale.c counts how often a term is rounded. */

/* Four vectors on each of two axes are eight independent sums, enough to hide the latency of an addition. */
enum { SIDE_BY_SIDE = 4, AXES_AT_ONCE = 2 };

/* The sums of neighbouring lanes: those of u, then those of v. */
INLINE floats add_neighbours(floats u, floats v)
{
    floats even, odd;
    unzip_narrow(u, v, &even, &odd);
    return even + odd;
}

/* Adds the `wanted` lanes of the vector of features at `feature` to sum i of each axis. */
INLINE unsigned_shorts add_features(floats sums[][SIDE_BY_SIDE], int i, const char *row, const float *weights,
                                    ptrdiff_t d, ptrdiff_t feature, words wanted, unsigned_shorts largest,
                                    const int n_axes, sepcore_type type)
{
    const floats x = load_as_floats(row + feature * sepcore_element_size(type), type);
    for (int axis = 0; axis < n_axes; axis++) {
        const floats a = (floats)((words)load(weights + axis * d + feature) & wanted);
        sums[axis][i] = multiply_add_floats(a, x, sums[axis][i]);
    }
    return track_largest(largest, x, type);
}

/* Each lane is a feature. One row at a time: from main memory, reading four side by side took up to twice
 * as long. */
INLINE unsigned_shorts add_along_row(const char *row, const float *weights, ptrdiff_t d, uintptr_t ahead,
                                     floats *totals, unsigned_shorts largest, const int n_axes, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), stride = SIDE_BY_SIDE * FLOAT_LANES;
    const words all = ~(words){0};
    floats sums[AXES_AT_ONCE][SIDE_BY_SIDE] = {{{0}}};
    ptrdiff_t feature = 0;
    if (d >= stride) {
        for (; feature + stride <= d; feature += stride) {
            for (ptrdiff_t at = 0; at < stride * item; at += CACHE_LINE)
                __builtin_prefetch((const void *)(ahead + (uintptr_t)(feature * item + at)));
            unsigned_shorts here = {0};
            for (int i = 0; i < SIDE_BY_SIDE; i++)
                here = add_features(sums, i, row, weights, d, feature + i * FLOAT_LANES, all, here, n_axes, type);
            largest = greater_shorts(largest, here);
        }
        for (int axis = 0; axis < n_axes; axis++)
            sums[axis][0] = (sums[axis][0] + sums[axis][1]) + (sums[axis][2] + sums[axis][3]);
    }
#pragma GCC unroll 1
    for (; feature + FLOAT_LANES <= d; feature += FLOAT_LANES) {
        for (ptrdiff_t at = 0; at < FLOAT_LANES * item; at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + (uintptr_t)(feature * item + at)));
        largest = add_features(sums, 0, row, weights, d, feature, all, largest, n_axes, type);
    }
    if (feature < d) {
        /* The last vector overlaps the one before, and gives no weight to what they share. */
        const words own = (words)load(LANE_NUMBERS) >= (int32_t)(-d & (FLOAT_LANES - 1));
        __builtin_prefetch((const void *)(ahead + (uintptr_t)(feature * item)));
        __builtin_prefetch((const void *)(ahead + (uintptr_t)((d - 1) * item)));
        largest = add_features(sums, 0, row, weights, d, d - FLOAT_LANES, own, largest, n_axes, type);
    }
    for (int axis = 0; axis < n_axes; axis++)
        totals[axis] = sums[axis][0];
    return largest;
}

/* Halving the vectors again and again leaves each row's total in a lane of its own. */
APART void store_totals(floats totals[FLOAT_LANES][AXES_AT_ONCE], int axis, float *column)
{
    floats sums[FLOAT_LANES];
    UNROLLED for (int i = 0; i < FLOAT_LANES; i++)
        sums[i] = totals[i][axis];
    UNROLLED for (int left = FLOAT_LANES / 2; left; left /= 2)
        UNROLLED for (int i = 0; i < left; i++)
            sums[i] = add_neighbours(sums[2 * i], sums[2 * i + 1]);
    store(column, (vec)sums[0]);
}

/* FLOAT_LANES rows from `start` on. Past the tile's end it repeats the last row. */
INLINE unsigned_shorts add_rows(const sepcore_filter *filter, ptrdiff_t first, const sepcore_block *tile,
                                ptrdiff_t start, unsigned_shorts largest, const int n_axes, sepcore_type type)
{
    const ptrdiff_t d = tile->n_features;
    floats totals[FLOAT_LANES][AXES_AT_ONCE];
#pragma GCC unroll 1
    for (int i = 0; i < FLOAT_LANES; i++) {
        const char *row = tile->data + (start + i < tile->n_rows ? start + i : tile->n_rows - 1) * tile->row_stride;
        /* Long rows are read a tenth faster with half the usual distance. */
        largest = add_along_row(row, filter->weights + first * d, d, (uintptr_t)row + PREFETCH_BYTES / 2, totals[i],
                                largest, n_axes, type);
    }
    for (int axis = 0; axis < n_axes; axis++)
        store_totals(totals, axis, filter->columns + (first + axis) * filter->pitch + start);
    return largest;
}

INLINE float estimate_rows_typed(const sepcore_filter *filter, const sepcore_block *tile, sepcore_type type)
{
    unsigned_shorts largest = {0};
    for (ptrdiff_t row = 0; row < tile->n_rows; row += FLOAT_LANES) {
        ptrdiff_t axis = 0;
        for (; axis + AXES_AT_ONCE <= filter->n_axes; axis += AXES_AT_ONCE)
            largest = add_rows(filter, axis, tile, row, largest, AXES_AT_ONCE, type);
        if (axis < filter->n_axes)
            largest = add_rows(filter, axis, tile, row, largest, 1, type);
    }
    return bound_on_sizes(largest, type);
}

/* For SEPCORE_LONG_ROW or more adjacent features, read where they lie. Returns what `to_columns` does. */
APART float estimate_rows(const sepcore_filter *filter, const sepcore_block *tile)
{
    return FOR_TYPE(tile->type, estimate_rows_typed, filter, tile);
}
