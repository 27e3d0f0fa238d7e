/* What every primitive works on: a block of rows, and the memory that comes next.
 *
 * A row's result never depends on its place in a block or on the layout of the input. Arrays of per-row
 * values must have room for the row count rounded up to SEPCORE_MAX_LANES; the spare places hold junk that
 * is safe to pass on to the next primitive.
 */
#ifndef SEPCORE_BLOCK_H
#define SEPCORE_BLOCK_H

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
    SEPCORE_CACHE_LINE = 64,
};

typedef enum {
    SEPCORE_FLOAT32, SEPCORE_FLOAT64, SEPCORE_INT8, SEPCORE_UINT8, SEPCORE_INT16, SEPCORE_UINT16
} sepcore_type;

static inline int sepcore_is_integer(sepcore_type type) { return type >= SEPCORE_INT8; }

static inline ptrdiff_t sepcore_element_size(sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? 4 : type == SEPCORE_FLOAT64 ? 8 : type <= SEPCORE_UINT8 ? 1 : 2;
}

/* Calls `function(arguments, type)` with a constant type, which gives each type a loop of its own. */
#define FOR_TYPE(type, function, ...) \
    ((type) == SEPCORE_FLOAT32   ? function(__VA_ARGS__, SEPCORE_FLOAT32) \
     : (type) == SEPCORE_FLOAT64 ? function(__VA_ARGS__, SEPCORE_FLOAT64) \
     : (type) == SEPCORE_INT8    ? function(__VA_ARGS__, SEPCORE_INT8) \
     : (type) == SEPCORE_UINT8   ? function(__VA_ARGS__, SEPCORE_UINT8) \
     : (type) == SEPCORE_INT16   ? function(__VA_ARGS__, SEPCORE_INT16) \
                                 : function(__VA_ARGS__, SEPCORE_UINT16))

/* Rows of elements, with strides in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t n_rows, n_features;
    ptrdiff_t row_stride, feature_stride;
    sepcore_type type;
} sepcore_block;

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

/* The table of each family in one kernel set. */
typedef struct {
    const char *name;
    const struct sepcore_decide_primitives *decide;
    const struct sepcore_network_primitives *network;
    const struct sepcore_soft_primitives *soft;
} sepcore_set;

/* The extension exports these, so that the tests can check the very code that it runs. */
#define SEPCORE_EXPORTED __attribute__((visibility("default")))

/* The sets that this processor can run, best first; NULL past the last. */
SEPCORE_EXPORTED const sepcore_set *sepcore_supported(int position);

/* (a·x - first - second) * 2^shift for one finite row, computed without error and then rounded towards zero.
 * The sign is always right: a result too small for a double becomes the least one, and one too large the largest. */
SEPCORE_EXPORTED double sepcore_exact_offset(const sepcore_block *block, ptrdiff_t row, const double *a, double first,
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
