/* The primitives for soft decisions. A score is a base-2 logarithm of a Gaussian component's weight times its density,
 * up to a term that all components share. */
#include <math.h>

#include "../lanes.h"
#include "primitives.h"

/* Four vectors at a time hide the latency of each running sum and maximum. */
enum { GROUP = 4 };
#define EACH(i) UNROLLED for (int i = 0; i < GROUP; i++)
#define LN_2 0.693147180559945309417232121458176568L
/* No value or error beyond this is trusted, so that sums of them cannot overflow. */
static const double LARGEST_TRUSTED = 1e280;

/* a * b + c on the pieces of a table. A processor's file may define these, if it can fuse vectors of that size. */
#ifndef multiply_add_piece_double
#define multiply_add_piece_double(a, b, c) ((a) * (b) + (c))
#define multiply_add_piece_float multiply_add_piece_double
#endif

/* Like sepcore_prefetch, but it stops at the second-level cache, and so leaves the first to the tables. */
INLINE void prefetch_outer(sepcore_stream *stream, ptrdiff_t n_rows)
{
    const uintptr_t start = stream->next;
    stream->next += (uintptr_t)(n_rows * stream->bytes_per_row);
    for (uintptr_t at = start; at < stream->next; at += CACHE_LINE)
        __builtin_prefetch((const void *)at, 0, 2);
}

/* These two files are compiled for doubles and then for floats. Their names end in the type. */
#define PRECISE 1
#include "../cpu/reals.h"
#include "interpolate.h"
#include "log_ratios.h"
#undef PRECISE
#define PRECISE 0
#include "../cpu/reals.h"
#include "interpolate.h"
#include "log_ratios.h"
#undef PRECISE

TARGET static int log_ratios(const sepcore_factor *factor, const sepcore_bits *map, const sepcore_soft_block *block,
                             sepcore_stream streams[2])
{
    if (block->precise)
        return map->max_log ? log_ratios_double(factor, map, block, streams, 1)
                            : log_ratios_double(factor, map, block, streams, 0);
    return map->max_log ? log_ratios_float(factor, map, block, streams, 1)
                        : log_ratios_float(factor, map, block, streams, 0);
}

TARGET static int interpolate(const sepcore_table *tables, ptrdiff_t n_columns, const sepcore_block *coordinates,
                              const sepcore_soft_block *block, sepcore_stream streams[2])
{
    return block->precise ? interpolate_double(tables, n_columns, coordinates, block, streams)
                          : interpolate_float(tables, n_columns, coordinates, block, streams);
}

/* Two projections and the error of packed pairs in one pass, in the very arithmetic of `project`. */
INLINE void project_pairs(const sepcore_block *block, ptrdiff_t n_rows, const double *weights, double *z, double *error,
                          ptrdiff_t pitch, sepcore_type type)
{
    double a[6];
    memcpy(a, weights, sizeof a);
    const char *at = block->data;
    for (ptrdiff_t row = 0; row < n_rows; row += LANES, at += 2 * LANES * sepcore_element_size(type)) {
        partial_sums sums[3];
        for (int i = 0; i < 3; i++)
            sums[i] = project_lanes(block, &at, a + 2 * i, PACKED_PAIRS, type);
        const vec first = sums[0].z[0] + sums[0].z[1], second = sums[1].z[0] + sums[1].z[1];
        store(z + row, first);
        store(z + pitch + row, second);
        const vec size = sums[2].size[0] + sums[2].size[1];
        store(error + row, multiply_add(first, splat(0), multiply_add(second, splat(0), size)));
    }
}

TARGET static void project_with_error(const sepcore_block *block, ptrdiff_t n_dims, const double *weights, double *z,
                                      double *error, ptrdiff_t pitch)
{
    const ptrdiff_t d = block->n_features, item = sepcore_element_size(block->type);
    const sepcore_stream nothing = {0, 0};
    if (n_dims == 2 && d == 2 && block->feature_stride == item && block->row_stride == 2 * item &&
        block->n_rows % LANES == 0) {
        block->type == SEPCORE_FLOAT32 ? project_pairs(block, block->n_rows, weights, z, error, pitch, SEPCORE_FLOAT32)
                                       : project_pairs(block, block->n_rows, weights, z, error, pitch, SEPCORE_FLOAT64);
        return;
    }
    IN_SET(decide).project(block, weights + n_dims * d, z, error, nothing);
    for (ptrdiff_t dim = 0; dim < n_dims; dim++)
        if (!IN_SET(decide).project(block, weights + dim * d, z + dim * pitch, NULL, nothing))
            for (ptrdiff_t row = 0; row < block->n_rows; row += LANES)
                store(error + row, multiply_add(load(z + dim * pitch + row), splat(0), load(error + row)));
}

INLINE int posteriors_as(const sepcore_factor *factor, ptrdiff_t n_classes, const int32_t *ends,
                         const sepcore_soft_block *given, sepcore_stream streams[2], const int precise)
{
    const sepcore_soft_block copy = *given, *const block = &copy;
    /* A term under the type's least normal number counts as zero. */
    const vec least = splat(precise ? -1021 : -125);
    /* A lead of so many powers of two leaves all other components under 2^-40 together. */
    const double decisive = 60;
    const int degree = precise ? 10 : 6;
    const double rounder = 0x1.8p52 + 1023;
    const ptrdiff_t pitch = block->pitch;
    group_double *const scores = block->scratch;
    double *const values = block->values;
    bits any_unsure = {0};
    for (ptrdiff_t row = 0; row < block->n_rows; row += GROUP * LANES) {
        sepcore_prefetch(streams, GROUP * LANES), sepcore_prefetch(streams + 1, GROUP * LANES);
        score_double(factor, block->z + row, pitch, scores);
        group_double top, second, total;
        EACH(i) top[i] = second[i] = splat(-LARGEST_TRUSTED), total[i] = splat(0);
        for (ptrdiff_t k = 0; k < factor->n_components; k++)
            EACH(i) {
                second[i] = at_least(second[i], at_most(top[i], scores[k][i]));
                top[i] = at_least(top[i], scores[k][i]);
            }
        EACH(i) {
            const vec error = score_error_double(factor, load(block->error + row + i * LANES), second[i]);
            const vec allowed = at_least((top[i] - second[i] - decisive) / 4, splat(block->tolerance));
            const bits unsure = ~((error <= allowed) & (error < LARGEST_TRUSTED) & (top[i] > -LARGEST_TRUSTED));
            store_ints(block->unsure + row + i * LANES, low_halves((vec)unsure));
            any_unsure |= unsure;
        }
        for (ptrdiff_t class = 0, k = 0; class < n_classes; class++) {
            group_double sum = {{0}};
            for (; k < ends[class]; k++)
                EACH(i) {
                    const vec below = at_least(scores[k][i] - top[i], least), rounded = below + rounder;
                    const vec power = only_where(below > least, (vec)((unsigned_bits)rounded << 52));
                    sum[i] = multiply_add(exp2_near_zero_double(below - (rounded - rounder), degree), power, sum[i]);
                }
            EACH(i) store(values + class * pitch + row + i * LANES, sum[i]), total[i] += sum[i];
        }
        EACH(i) total[i] = 1 / total[i];
        for (ptrdiff_t class = 0; class < n_classes; class++)
            EACH(i) {
                double *at = values + class * pitch + row + i * LANES;
                store(at, load(at) * total[i]);
            }
    }
    return any_set(any_unsure);
}

TARGET static int posteriors(const sepcore_factor *factor, ptrdiff_t n_classes, const int32_t *ends,
                             const sepcore_soft_block *block, sepcore_stream streams[2])
{
    return block->precise ? posteriors_as(factor, n_classes, ends, block, streams, 1)
                          : posteriors_as(factor, n_classes, ends, block, streams, 0);
}

const sepcore_soft_primitives IN_SET(soft) = {
    .project_with_error = project_with_error,
    .posteriors = posteriors,
    .log_ratios = log_ratios,
    .interpolate = interpolate,
};
