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
 *   low_halves(v)                the low 32 bits of each place, as a vector of `ints`
 *
 * and, for the narrow filter's floats and 16-bit lanes:
 *
 *   multiply_add_floats(a, b, c), greater_shorts(a, b)   the second for unsigned lanes
 *   floats_at_least(v, low), floats_at_most(v, high)
 *   load_doubles(p), load_integers(p, type)   FLOAT_LANES elements, rounded to floats or widened to words
 *   unzip_narrow(u, v, &a, &b)   like unzip, for floats
 *   load_parts(p, step)          part i of the vector from p + i * step; a *part* is 16 bytes
 *   unzip_parts(u, v, &a, &b)    unzip_narrow within each part
 *
 * and, for its 16-bit and 8-bit lanes. Narrowing and zipping work within each part, so lanes leave their order:
 *
 *   narrow_floats(u, v)          the nearest shorts, saturated; any value at all for a float beyond ±2^30
 *   narrow_shorts(u, v)          as chars, saturated
 *   zip_chars(low, high, &u, &v) shorts from their two bytes, in the places that narrow_shorts reads
 *   chars_in_order(v)            restores the order of four vectors of floats that were narrowed twice
 *   subtract_shorts(a, b), clamp_shorts(v, low, high)   the first saturates
 *   greater_chars(a, b)          for unsigned lanes
 *   sign_bits(v)                 bit i is the sign of char i
 *   shuffle_parts(v, i)          the chars at the places i < 16 of the same part
 *   look_up_chars(table, n, i)   table[i] for i < n, a power of two from 16 to 256; 64 entries may be read
 *
 * A processor with no shuffle by a variable defines NO_LOOK_UP, and needs neither the last two nor zip_chars.
 */
#include "../decide/primitives.h"

enum { CACHE_LINE = SEPCORE_CACHE_LINE };

INLINE vec splat(double value) { return value - (vec){0}; }

INLINE vec load(const void *at)
{
    vec v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINE void store(void *at, vec v) { memcpy(at, &v, sizeof v); }

/* The same address, of which the compiler then knows nothing. GCC would otherwise keep a register for every
 * constant offset from it in a loop, and run out of them. */
INLINE void *hidden(const void *at)
{
    __asm__("" : "+r"(at));
    return (void *)at;
}

INLINE void store_ints(int32_t *at, ints v) { memcpy(at, &v, sizeof v); }

#if LANES == 2
/* A vector of one part keeps its order. */
INLINE floats load_parts(const char *at, ptrdiff_t step) { return (void)step, (floats)load(at); }
INLINE void unzip_parts(floats u, floats v, floats *even, floats *odd) { unzip_narrow(u, v, even, odd); }
INLINE chars chars_in_order(chars v) { return v; }
#endif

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
