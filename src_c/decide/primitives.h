/* The primitives for exact decisions. */
#ifndef SEPCORE_DECIDE_PRIMITIVES_H
#define SEPCORE_DECIDE_PRIMITIVES_H

#include "../block.h"

enum {
    /* The narrow primitives' arrays have room for the row count rounded up to this. */
    SEPCORE_NARROW_ROWS = 64,
    /* The fewest features for `estimate_rows`: one vector of floats. */
    SEPCORE_LONG_ROW = 16,
    /* A search of six levels tells 64 intervals apart. One more would not fit a register. */
    SEPCORE_MAX_LEVELS = 6,
    /* Past this many steps a search is faster than comparing with each. */
    SEPCORE_MAX_STEPS = 15,
    /* This is -3 as an unsigned short; rank.h says why. */
    SEPCORE_IN_DOUBT = 0xfffd,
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

/* The narrow filter's projections: a row of weights and an origin for each axis. */
typedef struct {
    ptrdiff_t n_axes, n_features;
    const float *weights, *origins;
} sepcore_axes;

/* Cuts within ±reach as a complete binary tree: node i has the children 2i and 2i + 1, the root is node 1, and the
 * places to the right of the last cut hold +inf. The root is a cut. */
typedef struct {
    float cuts[1 << SEPCORE_MAX_LEVELS], reach;
    int n_levels;
    int16_t n_ranks, lowest_rank;
} sepcore_tree;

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
     * one is not finite. Unless they are integers, it may clear SEPCORE_LONG_ROW floats after each column. */
    float (*to_columns)(const sepcore_block *block, float *columns, ptrdiff_t pitch);

    /* z[axis * pitch + row] = a·x - origin in float, where feature j is at columns + starts[j]. A term is
     * rounded at most n_features + 1 times. */
    void (*estimate_columns)(const sepcore_axes *axes, ptrdiff_t n_rows, const float *columns,
                             const int32_t *starts, float *z, ptrdiff_t pitch);

    /* The same for packed rows of two features, read where they lie, with a row count that is a multiple of
     * SEPCORE_LONG_ROW. Returns what `to_columns` would, and prefetches half as many rows at `ahead`. */
    float (*estimate_pairs)(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                            uintptr_t ahead);

    /* The same for rows of SEPCORE_LONG_ROW or more adjacent features, read where they lie. A term is rounded at
     * most n_features / 16 + 12 times. Returns what `to_columns` would, and prefetches as many rows at `ahead`. */
    float (*estimate_rows)(const sepcore_axes *axes, const sepcore_block *block, float *z, ptrdiff_t pitch,
                           uintptr_t ahead);

    /* pick = pick * n_ranks + the number of cuts below z; but if n_ranks is 0, pick += the parity of lowest_rank +
     * that number. If a cut may be within `error` of z, `doubts` rises to SEPCORE_IN_DOUBT or more. For the first
     * axis, both count as 0 before. |z| is at most 2^24 * error, and 1 / error is finite. */
    void (*rank)(const sepcore_tree *tree, float error, ptrdiff_t n_rows, const float *z, int is_first,
                 int16_t *picks, uint16_t *doubts, sepcore_stream ahead);

    /* Lists the rows that are in doubt, and returns their number; -1 if there are more than `most`. */
    ptrdiff_t (*find_unsure)(ptrdiff_t n_rows, const uint16_t *doubts, int32_t *rows, ptrdiff_t most);

    /* out = table[pick], for picks under n_entries. The table has room for 256. Writes no more than n_rows. */
    void (*write_bytes)(const uint8_t *table, int n_entries, ptrdiff_t n_rows, const int16_t *picks, uint8_t *out);

    /* For one feature of adjacent elements, other than doubles. Returns whether all are finite. */
    int (*step)(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out,
                const sepcore_stream streams[2]);
} sepcore_decide_primitives;

#endif
