/* The primitives for exact decisions. */
#ifndef SEPCORE_DECIDE_PRIMITIVES_H
#define SEPCORE_DECIDE_PRIMITIVES_H

#include "../block.h"
#include "output.h"

enum {
    /* The narrow filter takes a *tile* of rows at a time: a multiple of the first, and at most the second. */
    SEPCORE_LEAST_TILE = 256,
    SEPCORE_MOST_TILE = 1024,
    /* The fewest features for SEPCORE_ALONG_ROWS: one vector of floats. */
    SEPCORE_LONG_ROW = 16,
    /* A byte tells so many ranks apart. */
    SEPCORE_BYTE_RANKS = 256,
    /* Past this many steps a search is faster than comparing with each. */
    SEPCORE_MAX_STEPS = 15,
};

/* The one cut that can lie in or near a bucket, and how many cuts come before it. */
typedef struct {
    double cut;
    int64_t rank;
} sepcore_bucket;

/* Finite, increasing cuts. A value z falls in the bucket trunc((z - origin) * density), clamped. */
typedef struct {
    double origin, density, last_bucket;
    /* Cuts far enough apart: every cut but a bucket's own is more than `slack` away from the bucket. */
    const sepcore_bucket *buckets;
    double slack;
    /* Clustered cuts, when `buckets` is NULL: the count of cuts in earlier buckets, and a search of
     * `first_step`, a power of two, and its halves. cuts[-1] is -inf; 2 * first_step of +inf follow the last. */
    const int32_t *ranks;
    const double *cuts;
    int32_t first_step;
} sepcore_locator;

/* What turns z into a distance. z is within size * relative + absolute of a·x, and a result may lose the share
 * `tolerance` to that. `inverse_norm` is under 1 / ‖a‖ by enough to cover four roundings. */
typedef struct {
    double relative, absolute, tolerance, inverse_norm;
    /* The cuts, between -inf and +inf. */
    const double *boundaries;
    /* The two of those around each bucket's centre, one of which is nearest to any z in the bucket; or NULL. */
    const double *bucket_ends;
} sepcore_ruler;

/* The places along a·x where an answer changes, in order: edge i is ends[i] + margins[i], or ends[i] if there are
 * no margins. A row has passed an edge if it lies beyond it, or on it unless the margin is positive. Its *rank*
 * is the number of edges that it has passed. A float64 a·x is off by at most Σ|a_j x_j| * relative + absolute. */
typedef struct {
    const double *a, *ends, *margins;
    int32_t n_edges;
    double relative, absolute;
} sepcore_edges;

/* The exact rank of a finite row, given a·x and Σ|a_j x_j| in float64. It is quick if the `guess` is off by one. */
int32_t sepcore_exact_rank(const sepcore_edges *edges, const sepcore_block *block, ptrdiff_t row, double z,
                           double size, int32_t guess);

/* How the filter ranks the estimates along an axis: see rank.h. */
typedef enum { SEPCORE_EVEN, SEPCORE_TREE, SEPCORE_BUCKETS } sepcore_ranking;

/* One axis of the filter. Its estimate is Σ weights[i] * columns[first_column + starts[i]], which stands for u·x:
 * the projection in units of the caller's choice, with Σ|u_j| = weight_sum, at least 1/2. */
typedef struct {
    sepcore_edges edges;
    ptrdiff_t first_column;
    const double *weights;
    double weight_sum;
    /* SEPCORE_BUCKETS stays. Otherwise scale.c chooses, and takes SEPCORE_EVEN where it can. */
    sepcore_ranking ranking;
    /* The edges in those units, less `origin`, each right to a few roundings in float64. Unless `gap` is 0, place i
     * is within `unevenness` of places[0] + i * gap. For SEPCORE_BUCKETS, the `locator` has them. */
    const double *places;
    double origin, gap, unevenness;
    const sepcore_locator *locator;
    /* What a rank adds to each plane, in tables of SEPCORE_BYTE_RANKS. */
    const uint8_t *addends;
    /* With no planes, pick = pick * multiplier + ((lowest_rank + rank) & mask). */
    int32_t multiplier, lowest_rank, mask;

    /* The rest is set by scale.c, and starts as zeros. The caller gives `scaled` room for the terms. */
    double tree_scale, error;
    float bias, *scaled;
    int n_levels, fraction_bits;
    int16_t first_rank, low, high;
    /* Node i has the children 2i and 2i + 1, and the root is node 1. `tree` has the low and the high bytes. */
    int16_t nodes[SEPCORE_BYTE_RANKS];
    uint8_t tree[2][SEPCORE_BYTE_RANKS];
} sepcore_filter_axis;

/* How a tile's rows are read. */
typedef enum {
    /* Each feature is copied to a column. */
    SEPCORE_FEATURES,
    /* Feature j + n_series of a row is feature j of the next, so the first `n_series` columns hold them all. */
    SEPCORE_WINDOWS,
    /* Each axis's u·x is summed along the row, into a column of its own. */
    SEPCORE_ALONG_ROWS,
    /* Two packed features go straight to the estimates. No axis may have SEPCORE_BUCKETS. */
    SEPCORE_PAIRS,
    /* So do rows in Fortran order, with the same proviso. A last tile that is no multiple of 64 may be copied. */
    SEPCORE_FORTRAN,
} sepcore_reading;

/* The narrow filter for rows of one type and layout, with its working memory. */
typedef struct {
    ptrdiff_t n_axes;
    sepcore_filter_axis *axes;
    sepcore_reading reading;
    /* The columns lie `pitch` apart, and have room for `tile_rows` and the rest of the last window. */
    ptrdiff_t tile_rows, pitch, n_series, n_terms;
    float *columns;
    const int32_t *starts;
    /* For SEPCORE_ALONG_ROWS: each axis's u, as floats. */
    const float *weights;
    /* For SEPCORE_FORTRAN: NULL, or a table's columns, in which the block starts at the byte `table_offset`. The block
     * is then writable, and unless it ends in a ragged tile need not hold the rows: one in doubt is copied there. */
    const char *const *table_columns;
    ptrdiff_t table_offset;

    /* A row's ranks make up a number. Either each axis adds a byte to each of `n_planes`, one or two, which are the
     * number's bytes; or with no planes it is a pick of 32 bits. If there is a `table`, the axes add to one byte,
     * under `n_entries`, which is looked up in a table of SEPCORE_BYTE_RANKS for each plane. */
    int n_planes, n_entries;
    /* With planes, the number is less than this. */
    int32_t n_numbers;
    const uint8_t *table;
    /* If the output has no labels, the number is the result. */
    sepcore_output output;

    /* The size of elements up to which the axes' scales hold. It starts negative. */
    float limit;
    /* How many ranks float32 has left to float64 or to exact arithmetic. */
    int64_t n_settled;
    /* Whether the last block made it give up. */
    int has_stopped;
} sepcore_filter;

/* Scales every axis for elements no larger than `limit`. Returns 0 if a float32 sum of those could overflow. */
int sepcore_rescale(sepcore_filter *filter, ptrdiff_t n_features, float limit);

/* `sepcore_exact_rank` for a row that has no float64 estimate yet. */
int32_t sepcore_settle_row(const sepcore_edges *edges, const sepcore_block *block, ptrdiff_t row, int32_t guess);

/* The function that is values[i] where x exceeds i of the increasing `after`, which its type holds exactly. The
 * places past `n_steps` repeat the last value. */
typedef struct {
    int n_steps;
    float after[SEPCORE_MAX_STEPS];
    uint8_t values[SEPCORE_MAX_STEPS + 1];
} sepcore_steps;

typedef struct sepcore_decide_primitives {
    /* For floats and doubles: z = a·x in double, and, unless `size` is NULL, size = Σ|a_j x_j|. Each is a sum in
     * which a term is rounded at most n_features + 1 times. Returns whether every z is finite. */
    int (*project)(const sepcore_block *block, const double *a, double *z, double *size, sepcore_stream ahead);

    /* rank = the number of cuts <= z. Unless `size` is NULL, a row that may be closer to a cut than
     * size * relative + absolute, or is not finite, gets ~rank instead. Returns whether any row did. */
    int (*locate)(const sepcore_locator *locator, ptrdiff_t n_rows, const double *z, const double *size,
                  double relative, double absolute, int32_t *rank);

    /* after = the lesser of `before`, or DBL_MAX if that is NULL, and a bound from below on the distance to the
     * nearest cut. Where that bound would be too poor, or z is not finite, it is left out and `unsure` is not 0.
     * Returns whether any row is so. `index` is working memory. No z - cut may overflow. */
    int (*clearance)(const sepcore_locator *locator, const sepcore_ruler *ruler, ptrdiff_t n_rows, const double *z,
                     const double *size, int32_t *index, const double *before, double *after, int64_t *unsure,
                     sepcore_stream output);

    /* Copies feature j, as floats, to columns + j * pitch. Returns a bound on the size of every copy, or NaN if
     * one is not finite. */
    float (*to_columns)(const sepcore_block *block, float *columns, ptrdiff_t pitch);

    /* Writes or counts the exact results of a block's rows, and returns how many it did. It stops before a tile with
     * NaN or infinity or too wide a range, and after one in which too many rows lay near an edge. */
    ptrdiff_t (*filter)(sepcore_filter *filter, const sepcore_block *block, char *out);
    /* The most edges for SEPCORE_TREE. */
    int most_tree_edges;

    /* For one feature of adjacent elements, other than doubles. Writes items of 1, 2, 4 or 8 bytes, and returns
     * whether all elements are finite. */
    int (*step)(const sepcore_steps *steps, const sepcore_block *block, ptrdiff_t item_size, char *out);

    /* The same in every set. The modules that are not linked to them call them from here. */
    void (*emit)(const sepcore_output *, int32_t *, ptrdiff_t, ptrdiff_t, char *, sepcore_stream);
    int32_t (*exact_rank)(const sepcore_edges *, const sepcore_block *, ptrdiff_t, double, double, int32_t);
} sepcore_decide_primitives;

#endif
