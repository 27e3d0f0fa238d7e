/* z = a·x - origin in float, for all axes in one pass over a block. The order of the sum is free, since the
 * result is only an estimate; primitives.h states how often a term is rounded. */

/* Four vectors on each of two axes are eight independent sums, enough to hide the latency of an addition. */
enum { SIDE_BY_SIDE = 4, AXES_AT_ONCE = 2 };

/* Each lane is a row. */
INLINE void add_columns(const sepcore_axes *axes, ptrdiff_t first, ptrdiff_t n_rows, const float *columns,
                        const int32_t *starts, float *z, ptrdiff_t pitch, const int n_axes)
{
    const ptrdiff_t d = axes->n_features;
    const float *weights = axes->weights + first * d, *origins = axes->origins + first;
    for (ptrdiff_t row = 0; row < n_rows; row += SIDE_BY_SIDE * FLOAT_LANES) {
        floats sums[AXES_AT_ONCE][SIDE_BY_SIDE];
        for (int axis = 0; axis < n_axes; axis++)
            for (int i = 0; i < SIDE_BY_SIDE; i++)
                sums[axis][i] = splat_float(-origins[axis]);
        for (ptrdiff_t feature = 0; feature < d; feature++)
            for (int i = 0; i < SIDE_BY_SIDE; i++) {
                floats x = (floats)load(columns + starts[feature] + row + i * FLOAT_LANES);
                for (int axis = 0; axis < n_axes; axis++)
                    sums[axis][i] = multiply_add_floats(splat_float(weights[axis * d + feature]), x, sums[axis][i]);
            }
        for (int axis = 0; axis < n_axes; axis++)
            for (int i = 0; i < SIDE_BY_SIDE; i++)
                store(z + (first + axis) * pitch + row + i * FLOAT_LANES, (vec)sums[axis][i]);
    }
}

TARGET static void estimate_columns(const sepcore_axes *axes, ptrdiff_t n_rows, const float *columns,
                                    const int32_t *starts, float *z, ptrdiff_t pitch)
{
    ptrdiff_t axis = 0;
    for (; axis + AXES_AT_ONCE <= axes->n_axes; axis += AXES_AT_ONCE)
        add_columns(axes, axis, n_rows, columns, starts, z, pitch, AXES_AT_ONCE);
    if (axis < axes->n_axes)
        add_columns(axes, axis, n_rows, columns, starts, z, pitch, 1);
}

INLINE unsigned_shorts add_pairs(const sepcore_axes *axes, ptrdiff_t first, const sepcore_block *block, float *z,
                                 ptrdiff_t pitch, uintptr_t ahead, const int n_axes, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), n_rows = block->n_rows;
    const char *data = block->data;
    floats a[AXES_AT_ONCE][2], offsets[AXES_AT_ONCE];
    unsigned_shorts largest = {0};
    for (int axis = 0; axis < n_axes; axis++) {
        offsets[axis] = splat_float(-axes->origins[first + axis]);
        for (int feature = 0; feature < 2; feature++)
            a[axis][feature] = splat_float(axes->weights[2 * (first + axis) + feature]);
    }
#pragma GCC unroll 2
    for (ptrdiff_t row = 0; row < n_rows; row += FLOAT_LANES) {
        floats x, y;
        for (ptrdiff_t at = 0; at < FLOAT_LANES * item; at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + (uintptr_t)(row * item + at)));
        largest = load_pairs_as_floats(data + 2 * item * row, &x, &y, largest, type);
        for (int axis = 0; axis < n_axes; axis++) {
            floats sum = multiply_add_floats(a[axis][1], y, multiply_add_floats(a[axis][0], x, offsets[axis]));
            store(z + (first + axis) * pitch + row, (vec)sum);
        }
    }
    return largest;
}

INLINE float estimate_pairs_typed(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                                  uintptr_t ahead, sepcore_type type)
{
    unsigned_shorts largest = {0};
    ptrdiff_t axis = 0;
    for (; axis + AXES_AT_ONCE <= axes->n_axes; axis += AXES_AT_ONCE)
        largest = add_pairs(axes, axis, block, z, pitch, ahead, AXES_AT_ONCE, type);
    if (axis < axes->n_axes)
        largest = add_pairs(axes, axis, block, z, pitch, ahead, 1, type);
    return bound_on_sizes(largest, type);
}

TARGET static float estimate_pairs(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                                   uintptr_t ahead)
{
    return FOR_TYPE(block->type, estimate_pairs_typed, axes, block, z, pitch, ahead);
}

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
    static const int32_t LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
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

/* FLOAT_LANES rows from `start` on. Past the block's end it repeats the last row. */
INLINE unsigned_shorts add_rows(const sepcore_axes *axes, ptrdiff_t first, const sepcore_block *block,
                                ptrdiff_t start, float *z, ptrdiff_t pitch, uintptr_t ahead,
                                unsigned_shorts largest, const int n_axes, sepcore_type type)
{
    const ptrdiff_t d = axes->n_features;
    floats totals[FLOAT_LANES][AXES_AT_ONCE];
#pragma GCC unroll 1
    for (int i = 0; i < FLOAT_LANES; i++) {
        const ptrdiff_t at = (start + i < block->n_rows ? start + i : block->n_rows - 1) * block->row_stride;
        largest = add_along_row(block->data + at, axes->weights + first * d, d, ahead + (uintptr_t)at, totals[i],
                                largest, n_axes, type);
    }
    /* Halving the vectors again and again leaves each row's total in a lane of its own. */
    for (int axis = 0; axis < n_axes; axis++) {
        for (int left = FLOAT_LANES / 2; left; left /= 2)
            for (int i = 0; i < left; i++)
                totals[i][axis] = add_neighbours(totals[2 * i][axis], totals[2 * i + 1][axis]);
        store(z + (first + axis) * pitch + start, (vec)(totals[0][axis] - axes->origins[first + axis]));
    }
    return largest;
}

INLINE float estimate_rows_typed(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                                 uintptr_t ahead, sepcore_type type)
{
    unsigned_shorts largest = {0};
    for (ptrdiff_t row = 0; row < block->n_rows; row += FLOAT_LANES) {
        ptrdiff_t axis = 0;
        for (; axis + AXES_AT_ONCE <= axes->n_axes; axis += AXES_AT_ONCE)
            largest = add_rows(axes, axis, block, row, z, pitch, ahead, largest, AXES_AT_ONCE, type);
        if (axis < axes->n_axes)
            largest = add_rows(axes, axis, block, row, z, pitch, ahead, largest, 1, type);
    }
    return bound_on_sizes(largest, type);
}

TARGET static float estimate_rows(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                                  uintptr_t ahead)
{
    return FOR_TYPE(block->type, estimate_rows_typed, axes, block, z, pitch, ahead);
}
