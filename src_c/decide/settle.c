/* The exact rank of one row: by float64 where its proven error allows, and otherwise by exact arithmetic. */
#include <float.h>
#include <math.h>

#include "primitives.h"

static inline int has_passed(const sepcore_edges *edges, const sepcore_block *block, ptrdiff_t row, double z,
                             double error, int32_t edge)
{
    const double end = edges->ends[edge], margin = edges->margins ? edges->margins[edge] : 0;
    /* If this is near zero, z - end is near the margin, and so is rounded by less than the margin's allowance. */
    double offset = (z - end) - margin;
    error += 2 * DBL_EPSILON * fabs(margin);
    if (error && !(error < fabs(offset) && fabs(offset) <= DBL_MAX))
        offset = sepcore_exact_offset(block, row, edges->a, end, margin, 0);
    return margin > 0 ? offset > 0 : offset >= 0;
}

/* A bisection that tries both ends of the guess first, and then the next edge. */
int32_t sepcore_exact_rank(const sepcore_edges *edges, const sepcore_block *block, ptrdiff_t row, double z,
                           double size, int32_t guess)
{
    const double error = edges->relative ? size * edges->relative + edges->absolute : 0;
    int32_t low = 0, high = edges->n_edges;
    while (low < high) {
        const int32_t probe = low < guess && guess <= high             ? guess
                              : low == guess || low == guess + 1       ? low + 1
                              : high == guess - 1 || high == guess - 2 ? high
                                                                       : high - (high - low) / 2;
        if (has_passed(edges, block, row, z, error, probe - 1))
            low = probe;
        else
            high = probe - 1;
    }
    return low;
}

/* Two sums, so that an addition need not wait for the one before. */
static inline __attribute__((always_inline)) int32_t
settle_typed(const sepcore_edges *edges, const sepcore_block *block, ptrdiff_t row, int32_t guess, sepcore_type type)
{
    const char *x = block->data + row * block->row_stride;
    double z = 0, size = 0, other_z = 0, other_size = 0;
    for (ptrdiff_t feature = 0; feature < block->n_features; feature++) {
        const double term = edges->a[feature] * sepcore_value(x + feature * block->feature_stride, type);
        const double next_z = other_z + term, next_size = other_size + fabs(term);
        other_z = z, other_size = size, z = next_z, size = next_size;
    }
    return sepcore_exact_rank(edges, block, row, z + other_z, size + other_size, guess);
}

int32_t sepcore_settle_row(const sepcore_edges *edges, const sepcore_block *block, ptrdiff_t row, int32_t guess)
{
    return FOR_TYPE(block->type, settle_typed, edges, block, row, guess);
}
