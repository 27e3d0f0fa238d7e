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

#define SEPCORE_MAX_LANES 8

typedef enum { SEPCORE_FLOAT32, SEPCORE_FLOAT64 } sepcore_type;

static inline ptrdiff_t sepcore_element_size(sepcore_type type) { return type == SEPCORE_FLOAT32 ? 4 : 8; }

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

/* Memory that will be needed soon, which a primitive prefetches a little at a time while it computes: the
 * processor's own prefetcher stops at each page. The addresses are never read, so they need not be valid. */
typedef struct {
    uintptr_t next;
    ptrdiff_t bytes_per_row;
} sepcore_stream;

typedef struct {
    const char *name;

    /* z = a·x in double, and, unless `size` is NULL, size = Σ|a_j x_j|. Each is a sum in which a term is
     * rounded at most n_features + 1 times. Returns whether every z is finite. */
    int (*project)(const sepcore_block *block, const double *a, double *z, double *size, sepcore_stream ahead);

    /* rank = the number of cuts <= z. Unless `size` is NULL, a row that may be closer to a cut than
     * size * relative + absolute, or is not finite, gets ~rank instead. Returns whether any row did. */
    int (*locate)(const sepcore_locator *locator, ptrdiff_t n_rows, const double *z, const double *size,
                  double relative, double absolute, int32_t *rank);

    /* first = σ(scale * (z - knots[start])), and second likewise for knots[start + 1]. z is finite.
     * With `before`, the value of the unit before them, each unit is also taken from its predecessor, which
     * leaves max(before - first, 0) in `before`, max(first - second, 0) in `first`, and `second` as it is.
     * This is arithmetic that leaves the memory bus idle, so it also advances two streams. */
    void (*sigmoid_pair)(ptrdiff_t n_rows, const double *z, const int32_t *start, const double *knots,
                         double scale, double *before, double *first, double *second,
                         sepcore_stream streams[2]);
} sepcore_primitives;

/* The sets that this processor can run, best first; NULL past the last. */
const sepcore_primitives *sepcore_supported(int position);

/* a·x - first - second for one finite row, computed without error and then rounded towards zero. The sign is
 * always right: a result too small for a double becomes the least one, and one too large the largest. */
double sepcore_exact_offset(const sepcore_block *block, ptrdiff_t row, const double *a, double first,
                            double second);

static inline double sepcore_value(const char *at, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (double)*(const float *)at : *(const double *)at;
}

static inline double sepcore_element(const sepcore_block *block, ptrdiff_t row, ptrdiff_t feature)
{
    return sepcore_value(block->data + row * block->row_stride + feature * block->feature_stride, block->type);
}

#endif
