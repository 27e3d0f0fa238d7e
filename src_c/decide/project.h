/* z = a·x for a block of rows, in doubles. */
#include "../lanes.h"

INLINE bits project_range(const sepcore_block *given, ptrdiff_t start, ptrdiff_t stop, const double *a,
                          double *restrict z, double *restrict size, sepcore_stream ahead, enum layout layout,
                          sepcore_type type)
{
    const sepcore_block block = *given;
    bits not_finite = {0};
    for (ptrdiff_t row = start; row < stop; row += LANES) {
        const char *rows[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            ptrdiff_t source = layout == ANY_STRIDES && row + lane >= stop ? stop - 1 : row + lane;
            rows[lane] = block.data + source * block.row_stride;
        }
        /* A vector of packed pairs has a known, small number of cache lines, so this loop unrolls. */
        if (layout == PACKED_PAIRS)
            for (size_t at = 0; at < 2 * LANES * (size_t)sepcore_element_size(type); at += CACHE_LINE)
                __builtin_prefetch((const void *)(ahead.next + (uintptr_t)(row * ahead.bytes_per_row) + at));
        else
            advance(&ahead);
        partial_sums sums = project_lanes(&block, rows, a, layout, type);
        vec total = sums.z[0] + sums.z[1];
        store(z + row, total);
        if (size)
            store(size + row, sums.size[0] + sums.size[1]);
        not_finite |= (bits)(total - total);
    }
    return not_finite;
}

INLINE int project_typed(const sepcore_block *block, const double *a, double *z, double *size,
                         sepcore_stream ahead, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type);
    ptrdiff_t done = block->n_rows - block->n_rows % LANES;
    bits not_finite = {0};
    if (block->row_stride == item)
        not_finite = project_range(block, 0, done, a, z, size, ahead, ROWS_ADJACENT, type);
    else if (block->feature_stride != item)
        done = 0;
    else if (block->n_features == 2 && block->row_stride == 2 * item)
        not_finite = project_range(block, 0, done, a, z, size, ahead, PACKED_PAIRS, type);
    else
        not_finite = project_range(block, 0, done, a, z, size, ahead, FEATURES_ADJACENT, type);
    not_finite |= project_range(block, done, block->n_rows, a, z, size, ahead, ANY_STRIDES, type);
    return !any_set(not_finite);
}

/* Constant arguments give each case a loop of its own, with nothing in it that the case does not need. */
TARGET static int project(const sepcore_block *block, const double *a, double *z, double *size, sepcore_stream ahead)
{
    if (block->type == SEPCORE_FLOAT32)
        return size ? project_typed(block, a, z, size, ahead, SEPCORE_FLOAT32)
                    : project_typed(block, a, z, NULL, ahead, SEPCORE_FLOAT32);
    return size ? project_typed(block, a, z, size, ahead, SEPCORE_FLOAT64)
                : project_typed(block, a, z, NULL, ahead, SEPCORE_FLOAT64);
}
