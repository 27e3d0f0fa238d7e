/* What the primitives need beyond the compiler's vector operators, in terms of what each processor's file
 * defines before it includes this one:
 *
 *   IN_SET(family)               the name of a family's table in this set
 *   LANES, TARGET                the doubles in a vector, and the attributes of a primitive; see types.h
 *   multiply_add(a, b, c)        a * b + c, fused or not
 *   at_least(v, low), at_most(v, high)   clamps; a NaN in v gives the bound
 *   load_floats(p)               LANES floats, widened
 *   widen_ints(v)                `ints` as doubles, which GCC would convert half a vector at a time
 *   load_pairs(at, &a, &b)       the two doubles at each of LANES addresses
 *   unzip(u, v, &a, &b)          the even and the odd places of u followed by v
 *   unzip_floats(v, &a, &b)      the even and the odd places of v read as floats, widened
 *   low_halves(v)                the low 32 bits of each place, as a vector of `ints`
 *
 * and, for the narrow filter's floats and 16-bit lanes:
 *
 *   multiply_add_floats(a, b, c), greater_shorts(a, b)   the second for unsigned lanes
 *   floats_at_least(v, low), floats_at_most(v, high)
 *   load_doubles(p), load_integers(p, type)   FLOAT_LANES elements, rounded to floats or widened to words
 *   unzip_narrow(u, v, &a, &b)   like unzip, for floats
 *   round_to_shorts(u, v)        the nearest shorts, saturated; each float is within ±2^30
 *   look_up(table, n, index)     table[i] for i < n <= 32, where index = i * INDEX_STEP, which is 1 or 0x0202;
 *                                32 entries may be read
 *   look_up_bytes(table, n, u, v)   only with HAS_LOOK_UP_BYTES: the bytes at the indices u and then v, each
 *                                under n, which is 16, 64 or 256; at least 64 entries are read
 */
#include "../decide/primitives.h"

/* The other families call its `project`. */
extern const sepcore_decide_primitives IN_SET(decide);

enum { CACHE_LINE = SEPCORE_CACHE_LINE };

INLINE vec splat(double value) { return value - (vec){0}; }

INLINE vec load(const void *at)
{
    vec v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINE void store(void *at, vec v) { memcpy(at, &v, sizeof v); }

INLINE void store_ints(int32_t *at, ints v) { memcpy(at, &v, sizeof v); }

INLINE floats splat_float(float value) { return value - (floats){0}; }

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
INLINE void advance(sepcore_stream *stream) { sepcore_prefetch(stream, LANES); }

/* Calls `function(arguments, type)` with a constant type, which gives each type a loop of its own. */
#define FOR_TYPE(type, function, ...) \
    ((type) == SEPCORE_FLOAT32   ? function(__VA_ARGS__, SEPCORE_FLOAT32) \
     : (type) == SEPCORE_FLOAT64 ? function(__VA_ARGS__, SEPCORE_FLOAT64) \
     : (type) == SEPCORE_INT8    ? function(__VA_ARGS__, SEPCORE_INT8) \
     : (type) == SEPCORE_UINT8   ? function(__VA_ARGS__, SEPCORE_UINT8) \
     : (type) == SEPCORE_INT16   ? function(__VA_ARGS__, SEPCORE_INT16) \
                                 : function(__VA_ARGS__, SEPCORE_UINT16))
