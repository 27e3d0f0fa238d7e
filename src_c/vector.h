/* What the primitives need beyond the compiler's vector operators, in terms of what each processor's file
 * defines before it includes this one:
 *
 *   LANES, vec, ints             the doubles in a vector, its type, and that of as many int32
 *   TARGET, INLINE               the attributes of a primitive, and of its helpers
 *   multiply_add(a, b, c)        a * b + c, fused or not
 *   at_least(v, low), at_most(v, high)   clamps; a NaN in v gives the bound
 *   load_floats(p)               LANES floats, widened
 *   load_pairs(at, &a, &b)       the two doubles at each of LANES addresses
 *   unzip(u, v, &a, &b)          the even and the odd places of u followed by v
 *   unzip_floats(v, &a, &b)      the even and the odd places of v read as floats, widened
 *   low_halves(v)                the low 32 bits of each place, as a vector of `ints`
 */
#include <string.h>

#include "primitives.h"

enum { CACHE_LINE = 64 };

typedef int64_t bits __attribute__((vector_size(sizeof(vec))));
typedef uint64_t unsigned_bits __attribute__((vector_size(sizeof(vec))));

INLINE vec splat(double value) { return value - (vec){0}; }

INLINE vec load(const void *at)
{
    vec v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINE void store(double *at, vec v) { memcpy(at, &v, sizeof v); }

INLINE void store_ints(int32_t *at, ints v) { memcpy(at, &v, sizeof v); }

INLINE vec absolute_value(vec v) { return (vec)((bits)v & INT64_MAX); }

/* v where the comparison `mask` holds, else 0. */
INLINE vec only_where(bits mask, vec v) { return (vec)(mask & (bits)v); }

INLINE int any_set(bits mask)
{
    int64_t all = 0;
    for (int lane = 0; lane < LANES; lane++)
        all |= mask[lane];
    return all != 0;
}

/* Prefetches one vector's share of a stream. */
INLINE void advance(sepcore_stream *stream)
{
    const uintptr_t stop = stream->next + (uintptr_t)(LANES * stream->bytes_per_row);
    for (uintptr_t at = stream->next; at < stop; at += CACHE_LINE)
        __builtin_prefetch((const void *)at);
    stream->next = stop;
}
