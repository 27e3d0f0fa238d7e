/* z = a·x for one or two axes at once, for rows of at least LANES features, with no bound on the error.
 *
 * The features are taken LANES at a time, and the last of these chunks ends where the row does, with zero weights for
 * what it repeats. Place i of each chunk goes to sum i, and the sums are added as a balanced tree. Adjacent features
 * are a vector as they lie; other layouts take the same steps with a row in each lane, and so get the same bits.
 */

INLINE void add_chunk(vec sums[2][LANES], const char *const *rows, ptrdiff_t offset, ptrdiff_t stride,
                      const double *const weights[2], int n_axes, enum layout layout, sepcore_type type)
{
    UNROLLED for (int i = 0; i < LANES; i++) {
        const vec x = layout == FEATURES_ADJACENT ? load_feature(rows + i, offset, ROWS_ADJACENT, type)
                                                  : load_feature(rows, offset + i * stride, layout, type);
        for (int axis = 0; axis < n_axes; axis++) {
            const vec weight = layout == FEATURES_ADJACENT ? load(weights[axis]) : splat(weights[axis][i]);
            sums[axis][i] = multiply_add(weight, x, sums[axis][i]);
        }
    }
}

INLINE vec add_as_tree(vec *sums, enum layout layout)
{
    UNROLLED for (int left = LANES / 2; left; left /= 2)
        UNROLLED for (int i = 0; i < left; i++) {
            vec even = sums[2 * i], odd = sums[2 * i + 1];
            if (layout == FEATURES_ADJACENT)
                unzip(even, odd, &even, &odd);
            sums[i] = even + odd;
        }
    return sums[0];
}

/* The rows from `start` to `stop`. Only ANY_STRIDES may stop short of a full vector: it repeats a row. */
INLINE bits project_pair_range(sepcore_block block, ptrdiff_t start, ptrdiff_t stop, const double *a, double *z,
                               ptrdiff_t pitch, sepcore_stream ahead, int n_axes, enum layout layout, sepcore_type type)
{
    const ptrdiff_t d = block.n_features, last = d - LANES, repeated = (LANES - d % LANES) % LANES;
    double last_weights[2][LANES];
    for (int axis = 0; axis < n_axes; axis++)
        for (int i = 0; i < LANES; i++)
            last_weights[axis][i] = i < repeated ? 0 : a[axis * d + last + i];
    bits not_finite = {0};
    for (ptrdiff_t row = start; row < stop; row += LANES) {
        const char *rows[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            ptrdiff_t source = layout == ANY_STRIDES && row + lane >= stop ? stop - 1 : row + lane;
            rows[lane] = block.data + source * block.row_stride;
        }
        advance(&ahead);
        const ptrdiff_t stride = layout == FEATURES_ADJACENT ? sepcore_element_size(type) : block.feature_stride;
        vec sums[2][LANES];
        UNROLLED for (int i = 0; i < LANES; i++)
            sums[0][i] = sums[1][i] = splat(0);
        for (ptrdiff_t first = 0; first < last; first += LANES) {
            const double *const weights[2] = {a + first, a + (n_axes - 1) * d + first};
            add_chunk(sums, rows, first * stride, stride, weights, n_axes, layout, type);
        }
        const double *const weights[2] = {last_weights[0], last_weights[1]};
        add_chunk(sums, rows, last * stride, stride, weights, n_axes, layout, type);
        UNROLLED for (int axis = 0; axis < n_axes; axis++) {
            const vec total = add_as_tree(sums[axis], layout);
            store(z + axis * pitch + row, total);
            not_finite |= (bits)(total - total);
        }
    }
    return not_finite;
}

INLINE int project_pair_typed(const sepcore_block *block, const double *a, double *z, ptrdiff_t pitch,
                              sepcore_stream ahead, int n_axes, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), n_rows = block->n_rows;
    ptrdiff_t done = n_rows - n_rows % LANES;
    bits not_finite = {0};
    if (block->feature_stride == item)
        not_finite = project_pair_range(*block, 0, done, a, z, pitch, ahead, n_axes, FEATURES_ADJACENT, type);
    else if (block->row_stride == item)
        not_finite = project_pair_range(*block, 0, done, a, z, pitch, ahead, n_axes, ROWS_ADJACENT, type);
    else
        done = 0;
    if (done < n_rows)
        not_finite |= project_pair_range(*block, done, n_rows, a, z, pitch, ahead, n_axes, ANY_STRIDES, type);
    return !any_set(not_finite);
}

TARGET static int project_pair(const sepcore_block *block, const double *a, int n_axes, double *z, ptrdiff_t pitch,
                               sepcore_stream ahead)
{
    /* Two features are faster as packed pairs. */
    if (block->n_features < LANES || block->n_features == 2) {
        const sepcore_stream nothing = {0, 0};
        const int finite = IN_SET(decide).project(block, a, z, NULL, ahead);
        return n_axes == 1 ? finite
                           : finite & IN_SET(decide).project(block, a + block->n_features, z + pitch, NULL, nothing);
    }
    if (block->type == SEPCORE_FLOAT32)
        return n_axes == 1 ? project_pair_typed(block, a, z, pitch, ahead, 1, SEPCORE_FLOAT32)
                           : project_pair_typed(block, a, z, pitch, ahead, 2, SEPCORE_FLOAT32);
    return n_axes == 1 ? project_pair_typed(block, a, z, pitch, ahead, 1, SEPCORE_FLOAT64)
                       : project_pair_typed(block, a, z, pitch, ahead, 2, SEPCORE_FLOAT64);
}
