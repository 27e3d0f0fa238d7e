/* The block primitives that need vector instructions or error-free arithmetic.
 *
 * A row's result never depends on its place in a block or on the layout of the input. Arrays of per-row
 * values must have room for the row count rounded up to SEPCORE_MAX_LANES; the spare places hold junk that
 * is safe to pass on to the next primitive.
 */
#ifndef SEPCORE_PRIMITIVES_H
#define SEPCORE_PRIMITIVES_H

#include <stddef.h>
#include <stdint.h>

/* Defining SEPCORE_PORTABLE builds the portable set alone, on any processor. */
#if defined(__x86_64__) && !defined(SEPCORE_PORTABLE)
#define SEPCORE_X86 1
#elif defined(__AARCH64EL__) && !defined(SEPCORE_PORTABLE)
#define SEPCORE_NEON 1
#endif

enum {
    SEPCORE_MAX_LANES = 8,
    /* Sigmoids are computed up to four vectors at a time. */
    SEPCORE_SPARE_VALUES = 4 * SEPCORE_MAX_LANES,
    SEPCORE_CACHE_LINE = 64,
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

typedef enum {
    SEPCORE_FLOAT32, SEPCORE_FLOAT64, SEPCORE_INT8, SEPCORE_UINT8, SEPCORE_INT16, SEPCORE_UINT16
} sepcore_type;

static inline int sepcore_is_integer(sepcore_type type) { return type >= SEPCORE_INT8; }

static inline ptrdiff_t sepcore_element_size(sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? 4 : type == SEPCORE_FLOAT64 ? 8 : type <= SEPCORE_UINT8 ? 1 : 2;
}

/* Rows of elements, with strides in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t n_rows, n_features;
    ptrdiff_t row_stride, feature_stride;
    sepcore_type type;
} sepcore_block;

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

/* Increasing knots, of which each row evaluates `width` in floats or doubles. They are read in pairs, so an odd width
 * needs a spare knot at the end. Place i lies between knots i - 1 and i; those before `first_weighted` get no weight.
 * NULL stands for the knots -1/2, 1/2, 3/2, ... of a flat cell index. `weigh` then finds the starts itself, from 0 to
 * `last_start`, and all of them have the first one's ratios. */
typedef struct {
    const double *knots;
    double scale;
    ptrdiff_t width;
    int32_t first_weighted, last_start;
    sepcore_type type;
    /* Unless `ratios` is NULL, ratios[start][i] is exp(scale * (knots[start + i] - anchors[start])), in `type`, and
     * `spread` bounds the size of these arguments. Both arrays have 16 spare bytes at the end. */
    const double *anchors;
    const void *ratios;
    double spread;
} sepcore_window;

/* Some rows, each with the first knot of its window. Value i of a row is at
 * values[i * pitch + row]. `values` starts on a cache line, and has room for width + 3 doubles a row and then
 * SEPCORE_SPARE_VALUES more. Up to a multiple of 2 * SEPCORE_MAX_LANES rows, every `start` is valid. */
typedef struct {
    ptrdiff_t n_rows, pitch;
    int32_t *start;
    void *values;
} sepcore_units;

/* A place's class, and how many places back the same class last stood. */
typedef struct {
    int32_t target, back;
} sepcore_place;

/* What the weights multiply: arrays of `type`, whose last axis has `n_outputs` numbers. */
typedef struct {
    ptrdiff_t n_outputs, width, order;
    const sepcore_place *places;
    /* One for each class; or NULL, to leave the codes out. */
    const void *codes;
    /* Unless `order` is 0, the first and the last weight multiply no code. Each is the variable of a polynomial with no
     * constant term: series[start][i][chunk][0 or 1] is a chunk of its coefficient for the power order - i. */
    const void *series;
    /* Or, for at least SEPCORE_MAX_LANES outputs: bumps[chunk] has chunks of a, b and c, and an output is
     * 1 / (a + b * the first value + c * the second). Only `n_outputs` and `type` matter then. */
    const void *bumps;
    sepcore_type type;
} sepcore_mixer;

/* Memory that will be needed soon, which a primitive prefetches a little at a time while it computes: the
 * processor's own prefetcher stops at each page. The addresses are never read, so they need not be valid. */
typedef struct {
    uintptr_t next;
    ptrdiff_t bytes_per_row;
} sepcore_stream;

/* Prefetches the share of a stream that belongs to so many rows. */
static inline __attribute__((always_inline)) void sepcore_prefetch(sepcore_stream *stream, ptrdiff_t n_rows)
{
    const uintptr_t stop = stream->next + (uintptr_t)(n_rows * stream->bytes_per_row);
    for (uintptr_t at = stream->next; at < stop; at += SEPCORE_CACHE_LINE)
        __builtin_prefetch((const void *)at);
    stream->next = stop;
}

/* The same for one row, of at most a cache line. */
static inline __attribute__((always_inline)) void sepcore_prefetch_line(sepcore_stream *stream)
{
    __builtin_prefetch((const void *)stream->next);
    stream->next += (uintptr_t)stream->bytes_per_row;
}

#include "soft_types.h"

typedef struct {
    const char *name;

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

    /* Like `project` with no `size`, for one or two axes in one pass. The second's weights follow the first's, and its
     * results start at z + pitch. The order of the sum differs from `project`'s, but again not with the layout. */
    int (*project_pair)(const sepcore_block *block, const double *a, int n_axes, double *z, ptrdiff_t pitch,
                        sepcore_stream ahead);

    /* The next two evaluate the units σ(scale * (z - knots[start + i])), for finite z, and set the pitch. This is
     * arithmetic that leaves the memory bus idle, so they also advance two streams.
     *
     * Adds stride * (start + the sum of the units) to each row's total. For doubles only. */
    void (*add_units)(const sepcore_window *window, sepcore_units *units, const double *z, double stride,
                      double *totals, sepcore_stream streams[2]);

    /* Sets a row's values to the weights of the width + 1 places from `start` on: each unit is taken from the one
     * before it. The unit before the window counts as 1, and the one after it as 0. No weight is negative.
     * A window of width 0 is for bumps: the two values are exp(scale * (anchors[0] - z)) and its reciprocal. */
    void (*weigh)(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2]);

    /* `mix` takes a row in chunks of so many outputs. The last chunk ends where the row does. */
    ptrdiff_t (*chunk_lanes)(ptrdiff_t n_outputs, sepcore_type type);

    /* Writes the rows' outputs, in the type of their weights. It prefetches at most a cache line for each. */
    void (*mix)(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead);

    /* `project` for `n_dims` rows of weights, and then the size alone for one row more, which goes to `error`.
     * That is NaN if a z is not finite. */
    void (*project_with_error)(const sepcore_block *block, ptrdiff_t n_dims, const double *weights, double *z,
                               double *error, ptrdiff_t pitch);

    /* These three return whether any row is unsure, and advance two streams. */

    /* A column of `values` for each class: its share of Σ 2^score. Class i has the components from ends[i - 1] up to
     * ends[i]. Sets `unsure`; a row that is sure has scores within the tolerance, or one far in the lead. */
    int (*posteriors)(const sepcore_factor *factor, ptrdiff_t n_classes, const int32_t *ends,
                      const sepcore_soft_block *block, sepcore_stream streams[2]);

    /* A column of `values` for each bit: ln(Σ 2^score where it is 0 / the same where it is 1), or with `max_log` the
     * largest terms alone. A row is unsure if its scores may be off by tolerance * (1 + |result|). The first
     * factor sets `unsure`, and the others add to it. */
    int (*log_ratios)(const sepcore_factor *factor, const sepcore_bits *bits, const sepcore_soft_block *block,
                      sepcore_stream streams[2]);

    /* Fills `values` with packed rows of floats or doubles: the sum of the tables, one for each of the coordinates,
     * which have the same type. It writes whole pieces, and rows up to a multiple of SEPCORE_MAX_LANES. An unsure row
     * has a piece of NaN. */
    int (*interpolate)(const sepcore_table *tables, ptrdiff_t n_columns, const sepcore_block *coordinates,
                       const sepcore_soft_block *block, sepcore_stream streams[2]);
} sepcore_primitives;

/* The sets that this processor can run, best first; NULL past the last. */
const sepcore_primitives *sepcore_supported(int position);

/* (a·x - first - second) * 2^shift for one finite row, computed without error and then rounded towards zero.
 * The sign is always right: a result too small for a double becomes the least one, and one too large the largest. */
double sepcore_exact_offset(const sepcore_block *block, ptrdiff_t row, const double *a, double first,
                            double second, int shift);

static inline double sepcore_value(const char *at, sepcore_type type)
{
    switch (type) {
    case SEPCORE_FLOAT32: return *(const float *)at;
    case SEPCORE_FLOAT64: return *(const double *)at;
    case SEPCORE_INT8: return *(const int8_t *)at;
    case SEPCORE_UINT8: return *(const uint8_t *)at;
    case SEPCORE_INT16: return *(const int16_t *)at;
    default: return *(const uint16_t *)at;
    }
}

static inline double sepcore_element(const sepcore_block *block, ptrdiff_t row, ptrdiff_t feature)
{
    return sepcore_value(block->data + row * block->row_stride + feature * block->feature_stride, block->type);
}

#endif
