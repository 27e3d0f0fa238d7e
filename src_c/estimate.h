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

/* The sums of neighbouring lanes: those of u, then those of v. */
INLINE floats add_neighbours(floats u, floats v)
{
    floats even, odd;
    unzip_narrow(u, v, &even, &odd);
    return even + odd;
}

/* Each lane is a feature. Takes SIDE_BY_SIDE rows, and leaves a quarter of `totals[axis]` to each. */
INLINE shorts add_along_rows(const char *const *rows, const float *weights, ptrdiff_t d, uintptr_t ahead,
                             floats *totals, shorts largest, const int n_axes, sepcore_type type)
{
    static const int32_t LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const ptrdiff_t item = sepcore_element_size(type), step = SIDE_BY_SIDE * FLOAT_LANES * item;
    floats sums[AXES_AT_ONCE][SIDE_BY_SIDE];
    /* The last vector of a row first. It may overlap the one before, and gives no weight to what they share. */
    const ptrdiff_t last = d - FLOAT_LANES;
    const words own = (words)load(LANE_NUMBERS) >= (int32_t)(-d & (FLOAT_LANES - 1));
    for (ptrdiff_t at = 0; at < step; at += CACHE_LINE)
        __builtin_prefetch((const void *)(ahead + (uintptr_t)(SIDE_BY_SIDE * item * last + at)));
    for (int i = 0; i < SIDE_BY_SIDE; i++) {
        floats x = load_as_floats(rows[i] + last * item, type);
        largest = track_largest(largest, x, type);
        for (int axis = 0; axis < n_axes; axis++)
            sums[axis][i] = x * (floats)((words)load(weights + axis * d + last) & own);
    }
    for (ptrdiff_t feature = 0; feature < last; feature += FLOAT_LANES) {
        for (ptrdiff_t at = 0; at < step; at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + (uintptr_t)(SIDE_BY_SIDE * item * feature + at)));
        for (int i = 0; i < SIDE_BY_SIDE; i++) {
            floats x = load_as_floats(rows[i] + feature * item, type);
            largest = track_largest(largest, x, type);
            for (int axis = 0; axis < n_axes; axis++)
                sums[axis][i] = multiply_add_floats((floats)load(weights + axis * d + feature), x, sums[axis][i]);
        }
    }
    for (int axis = 0; axis < n_axes; axis++)
        totals[axis] = add_neighbours(add_neighbours(sums[axis][0], sums[axis][1]),
                                      add_neighbours(sums[axis][2], sums[axis][3]));
    return largest;
}

/* FLOAT_LANES rows from `start` on. Past the block's end it repeats the last row. */
INLINE shorts add_rows(const sepcore_axes *axes, ptrdiff_t first, const sepcore_block *block, ptrdiff_t start,
                       float *z, ptrdiff_t pitch, uintptr_t ahead, shorts largest, const int n_axes,
                       sepcore_type type)
{
    enum { N_GROUPS = FLOAT_LANES / SIDE_BY_SIDE };
    const ptrdiff_t d = axes->n_features;
    floats totals[N_GROUPS][AXES_AT_ONCE];
#pragma GCC unroll 1
    for (int group = 0; group < N_GROUPS; group++) {
        const ptrdiff_t row = start + group * SIDE_BY_SIDE;
        const char *rows[SIDE_BY_SIDE];
        for (int i = 0; i < SIDE_BY_SIDE; i++)
            rows[i] = block->data + (row + i < block->n_rows ? row + i : block->n_rows - 1) * block->row_stride;
        largest = add_along_rows(rows, axes->weights + first * d, d, ahead + (uintptr_t)(row * block->row_stride),
                                 totals[group], largest, n_axes, type);
    }
    for (int axis = 0; axis < n_axes; axis++) {
        for (int left = N_GROUPS / 2; left; left /= 2)
            for (int i = 0; i < left; i++)
                totals[i][axis] = add_neighbours(totals[2 * i][axis], totals[2 * i + 1][axis]);
        store(z + (first + axis) * pitch + start, (vec)(totals[0][axis] - axes->origins[first + axis]));
    }
    return largest;
}

INLINE float estimate_rows_typed(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                                 uintptr_t ahead, sepcore_type type)
{
    shorts largest = {0};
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
