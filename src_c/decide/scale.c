/* The narrow filter's error bound, and the scale of each axis that follows from it.
 *
 * The filter computes scale * (u·x - origin) + shift in float, as a sum of products with `scaled` weights and a
 * `bias`, and rounds that to a 16-bit integer q. If no term is rounded more than n times, the sum is off by at most
 * γ(n) times the sizes of its terms (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1), and so by
 *
 *     γ(n) * (scale * (weight_sum * limit + |origin|) + |shift|).
 *
 * The scale keeps this under ERROR_SHARE, so q is less than 1 from the exact value. rank.h relies on that.
 */
#include <math.h>

#include "primitives.h"

/* The rest of one half covers the rounding of the places and of this bound, and every underflow of a scaled term. */
static const double ERROR_SHARE = 0.49;
/* Sums below this cannot overflow a float. */
static const double LARGEST_SUM = 0x1p100;
/* More than underflow can lose in an unscaled sum. It also keeps the scaled weights finite. */
static const double LEAST_ERROR = 0x1p-100;
/* Estimates further out saturate at ±32767, which is still well beyond every edge. */
static const double EDGE_RANGE = 32000;
/* With fewer bits between even edges, too many rows would be in doubt. */
enum { FEWEST_FRACTION_BITS = 4 };

/* γ(n). Beside those of its sum, a term has one rounding for its weight and one for a float64 element. */
static double relative_error(const sepcore_filter *filter, ptrdiff_t n_features)
{
    const ptrdiff_t in_column = filter->reading == SEPCORE_ALONG_ROWS ? n_features / 16 + 13 : 0;
    const double share = (double)(in_column + filter->n_terms + 3) * 0x1p-24;
    return share / (0.999 - share);
}

static void scale_weights(sepcore_filter_axis *axis, ptrdiff_t n_terms, double scale, double shift)
{
    axis->bias = (float)(shift - scale * axis->origin);
    for (ptrdiff_t term = 0; term < n_terms; term++)
        axis->scaled[term] = (float)(scale * axis->weights[term]);
}

/* Edge i goes to (first_rank + 1 + i) << fraction_bits, with as many bits as fit in q and as the error allows. The
 * ranks start low enough to fill q's range, but no lower than a char can hold. */
static int scale_even(sepcore_filter_axis *axis, ptrdiff_t n_terms, double relative)
{
    for (int n_bits = 16 - axis->n_levels; n_bits >= FEWEST_FRACTION_BITS; n_bits--) {
        const int unit = 1 << n_bits, first = n_bits > 8 ? -(0x8000 >> n_bits) : -128;
        const double scale = unit / axis->gap, shift = (first + 1) * unit - scale * axis->places[0];
        if (scale * (axis->error + axis->unevenness) + relative * fabs(shift) <= ERROR_SHARE) {
            axis->ranking = SEPCORE_EVEN, axis->fraction_bits = n_bits, axis->first_rank = (int16_t)first;
            axis->low = (int16_t)(first * unit + 1), axis->high = (int16_t)((first + axis->edges.n_edges) * unit + 1);
            scale_weights(axis, n_terms, scale, shift);
            return 1;
        }
    }
    return 0;
}

/* Node j of a level is the edge in the middle of the j-th of its equal parts of the padded list. It holds one less
 * than the whole part of the scaled edge, and the padding holds what no q exceeds. */
static void scale_tree(sepcore_filter_axis *axis, ptrdiff_t n_terms)
{
    const int n_edges = axis->edges.n_edges;
    const double reach = fmax(-axis->places[0], axis->places[n_edges - 1]);
    const int fills_the_range = EDGE_RANGE * axis->error < ERROR_SHARE * reach;
    const double scale = fills_the_range ? EDGE_RANGE / reach : ERROR_SHARE / axis->error;
    if (axis->ranking == SEPCORE_TREE && scale == axis->tree_scale)
        return;
    axis->ranking = SEPCORE_TREE, axis->tree_scale = scale;
    scale_weights(axis, n_terms, scale, 0);
    for (int level = 0, node = 1; level < axis->n_levels; level++)
        for (int part = 0; part < 1 << level; part++, node++) {
            const int edge = ((2 * part + 1) << (axis->n_levels - 1 - level)) - 1;
            const int value = edge < n_edges ? (int)(scale * axis->places[edge] + 0x8000) - 0x8001 : INT16_MAX;
            axis->nodes[node] = (int16_t)value;
            axis->tree[0][node] = (uint8_t)value, axis->tree[1][node] = (uint8_t)((unsigned)value >> 8);
        }
}

int sepcore_rescale(sepcore_filter *filter, ptrdiff_t n_features, float limit)
{
    const double relative = relative_error(filter, n_features);
    const ptrdiff_t n_terms = filter->n_terms;
    filter->limit = -1;
    for (sepcore_filter_axis *axis = filter->axes; axis < filter->axes + filter->n_axes; axis++) {
        const double size = axis->weight_sum * limit + fabs(axis->origin);
        if (!(size < LARGEST_SUM))
            return 0;
        axis->error = size * relative + LEAST_ERROR;
        axis->n_levels = 32 - __builtin_clz((unsigned)axis->edges.n_edges);
        if (axis->ranking == SEPCORE_BUCKETS) {
            /* Nothing is rounded to 16 bits. The places' own roundings in float64 are far less than this. */
            axis->error += 0x1p-48 * fmax(-axis->places[0], axis->places[axis->edges.n_edges - 1]);
            scale_weights(axis, n_terms, 1, 0);
        } else if (!axis->gap || !scale_even(axis, n_terms, relative))
            scale_tree(axis, n_terms);
    }
    filter->limit = limit;
    return 1;
}
