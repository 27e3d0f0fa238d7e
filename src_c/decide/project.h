/* z = a·x for a block of rows, in doubles, and if asked its size Σ|a_j x_j|.
 *
 * The features are taken in chunks of LANES, of which the first may be short. Place i of each chunk goes to sum i, and
 * the sums are added as a balanced tree. Adjacent features are a vector as they lie; other layouts take the same steps
 * with a row in each lane, and so get the same bits. A term is rounded at most d times.
 */
#include "../shuffle.h"

enum layout { ANY_STRIDES, FEATURES_ADJACENT, ROWS_ADJACENT, PACKED_PAIRS };

/* One feature of LANES rows. */
INLINE vec load_feature(const char *const *rows, ptrdiff_t offset, enum layout layout, sepcore_type type)
{
    if (layout == ROWS_ADJACENT)
        return type == SEPCORE_FLOAT32 ? load_floats(rows[0] + offset) : load(rows[0] + offset);
    vec x = {0};
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sepcore_value(rows[lane] + offset, type);
    return x;
}

typedef struct {
    vec z, size;
} projected;

INLINE projected product(vec weight, vec x) { return (projected){weight * x, absolute_value(weight * x)}; }

INLINE projected sum_of(projected a, projected b) { return (projected){a.z + b.z, a.size + b.size}; }

/* Returns bits that are all zero only if every z is finite. */
INLINE bits store_projected(projected total, double *z, double *size, ptrdiff_t row)
{
    store(z + row, total.z);
    if (size)
        store(size + row, total.size);
    return (bits)(total.z - total.z);
}

/* One or two features, as columns or as packed pairs. So little arithmetic leaves no time for any inner loop. */
INLINE bits project_short(sepcore_block block, ptrdiff_t stop, const double *a, double *restrict z,
                          double *restrict size, sepcore_stream ahead, int n_features, enum layout layout,
                          sepcore_type type)
{
    const ptrdiff_t step = (layout == PACKED_PAIRS ? 2 : 1) * sepcore_element_size(type);
    /* Packed pairs are multiplied as they lie. Their sums then hold rows of the two halves by turns. */
    const bits lane = DOUBLE_LANE_NUMBERS, row_order = (2 * lane & (LANES - 1)) + 2 * lane / LANES;
    vec first = splat(a[0]), second = splat(a[n_features - 1]);
    if (layout == PACKED_PAIRS)
        exchange(&first, &second, 1);
    bits not_finite = {0};
    for (ptrdiff_t pair = 0; pair < stop; pair += 2 * LANES) {
        for (ptrdiff_t at = 0; at < 2 * LANES * step; at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead.next + (uintptr_t)at));
        ahead.next += (uintptr_t)(2 * LANES * ahead.bytes_per_row);
        UNROLLED for (int half = 0; half < 2; half++) {
            const ptrdiff_t row = pair + half * LANES;
            const char *at = block.data + row * step;
            const ptrdiff_t apart = layout == PACKED_PAIRS ? LANES * step / 2 : block.feature_stride;
            projected total = product(first, load_feature(&at, 0, ROWS_ADJACENT, type));
            if (n_features == 2) {
                projected other = product(second, load_feature(&at, apart, ROWS_ADJACENT, type));
                if (layout == PACKED_PAIRS) {
                    exchange(&total.z, &other.z, 1);
                    total.size = absolute_value(total.z), other.size = absolute_value(other.z);
                }
                total = sum_of(total, other);
            }
            if (layout == PACKED_PAIRS)
                total = (projected){SHUFFLED(total.z, total.z, row_order), SHUFFLED(total.size, total.size, row_order)};
            not_finite |= store_projected(total, z, size, row);
        }
    }
    return not_finite;
}

/* The rows from `start` to `stop`. Only ANY_STRIDES may stop short of a full vector: it repeats a row. */
INLINE bits project_chunks(sepcore_block block, ptrdiff_t start, ptrdiff_t stop, const double *a, double *restrict z,
                           double *restrict size, sepcore_stream ahead, enum layout layout, sepcore_type type)
{
    const ptrdiff_t d = block.n_features, n_first = (d - 1) % LANES + 1;
    const ptrdiff_t stride = layout == FEATURES_ADJACENT ? sepcore_element_size(type) : block.feature_stride;
    const bits in_first = (bits)(DOUBLE_LANE_NUMBERS < n_first);
    vec first_weights = {0};
    UNROLLED for (int i = 0; i < LANES; i++)
        first_weights[i] = i < n_first ? a[i] : 0;
    bits not_finite = {0};
    for (ptrdiff_t row = start; row < stop; row += LANES) {
        const char *rows[LANES];
        projected sums[LANES];
        UNROLLED for (int lane = 0; lane < LANES; lane++)
            rows[lane] = block.data +
                         (layout == ANY_STRIDES && row + lane >= stop ? stop - 1 : row + lane) * block.row_stride;
        advance(&ahead);
        UNROLLED for (int i = 0; i < LANES; i++)
            /* What lies past a short row may be NaN, which a weight of 0 would not silence. */
            sums[i] = layout == FEATURES_ADJACENT
                          ? product(first_weights, only_where(in_first, load_feature(rows + i, 0, ROWS_ADJACENT, type)))
                      : i < n_first ? product(splat(a[i]), load_feature(rows, i * stride, layout, type))
                                    : (projected){{0}, {0}};
        for (ptrdiff_t first = n_first; first < d; first += LANES)
            UNROLLED for (int i = 0; i < LANES; i++) {
                const vec weight = layout == FEATURES_ADJACENT ? load(a + first) : splat(a[first + i]);
                const vec x = layout == FEATURES_ADJACENT ? load_feature(rows + i, first * stride, ROWS_ADJACENT, type)
                                                          : load_feature(rows, (first + i) * stride, layout, type);
                sums[i].z = multiply_add(weight, x, sums[i].z);
                sums[i].size = multiply_add(absolute_value(weight), absolute_value(x), sums[i].size);
            }
        UNROLLED for (int left = LANES / 2; left; left >>= 1)
            UNROLLED for (int i = 0; i < left; i++) {
                projected even = sums[2 * i], odd = sums[2 * i + 1];
                if (layout == FEATURES_ADJACENT) {
                    exchange(&even.z, &odd.z, LANES / 2 / left);
                    exchange(&even.size, &odd.size, LANES / 2 / left);
                }
                sums[i] = sum_of(even, odd);
            }
        not_finite |= store_projected(sums[0], z, size, row);
    }
    return not_finite;
}

/* Any layout, or the last few rows of the others. */
APART bits project_rest(const sepcore_block *block, ptrdiff_t start, const double *a, double *z, double *size,
                        sepcore_stream ahead)
{
    ahead.next += (uintptr_t)(start * ahead.bytes_per_row);
    return block->type == SEPCORE_FLOAT32
               ? project_chunks(*block, start, block->n_rows, a, z, size, ahead, ANY_STRIDES, SEPCORE_FLOAT32)
               : project_chunks(*block, start, block->n_rows, a, z, size, ahead, ANY_STRIDES, SEPCORE_FLOAT64);
}

INLINE int project_typed(const sepcore_block *given, const double *a, double *z, double *size, sepcore_stream ahead,
                         sepcore_type type)
{
    const sepcore_block block = *given;
    const ptrdiff_t item = sepcore_element_size(type), d = block.n_features, step = block.row_stride;
    ptrdiff_t done = block.n_rows - block.n_rows % (d <= 2 ? 2 * LANES : LANES);
    bits not_finite = {0};
    if (step == item) {
        not_finite = d == 1   ? project_short(block, done, a, z, size, ahead, 1, ROWS_ADJACENT, type)
                     : d == 2 ? project_short(block, done, a, z, size, ahead, 2, ROWS_ADJACENT, type)
                              : project_chunks(block, 0, done, a, z, size, ahead, ROWS_ADJACENT, type);
    } else if (block.feature_stride != item || (d < LANES && step <= 0)) {
        done = 0;
    } else if (d == 2 && step == 2 * item) {
        not_finite = project_short(block, done, a, z, size, ahead, 2, PACKED_PAIRS, type);
    } else {
        /* A row shorter than a vector is read with what follows it, which must still be within the block. */
        while (done && (block.n_rows - done) * step < (LANES - d) * item && d < LANES)
            done -= LANES;
        not_finite = project_chunks(block, 0, done, a, z, size, ahead, FEATURES_ADJACENT, type);
    }
    if (done < block.n_rows)
        not_finite |= project_rest(given, done, a, z, size, ahead);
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
