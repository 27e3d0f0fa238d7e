/* The baseline on x86-64: SSE2, which every such processor has. */
#include <emmintrin.h>

#define IN_SET(family) sepcore_##family##_baseline
#define LANES 2
#define TARGET
#include "types.h"

INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec at_least(vec v, vec low) { return _mm_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm_cvtps_pd((__m128)_mm_loadl_epi64((const void *)at)); }
INLINE vec widen_ints(ints v) { return __builtin_convertvector(v, vec); }

INLINE ints low_halves(vec v) { return (ints)_mm_cvtsi128_si64(_mm_shuffle_epi32((__m128i)v, 0x88)); }

INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = _mm_unpacklo_pd(u, v);
    *odd = _mm_unpackhi_pd(u, v);
}

INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    unzip(_mm_loadu_pd((const void *)at[0]), _mm_loadu_pd((const void *)at[1]), first, second);
}

INLINE floats floats_at_least(floats v, floats low) { return _mm_max_ps(v, low); }
INLINE floats floats_at_most(floats v, floats high) { return _mm_min_ps(v, high); }
INLINE floats multiply_add_floats(floats a, floats b, floats c) { return a * b + c; }

INLINE unsigned_shorts greater_shorts(unsigned_shorts a, unsigned_shorts b)
{
    return b + (unsigned_shorts)_mm_subs_epu16((__m128i)a, (__m128i)b);
}

INLINE floats load_doubles(const char *at)
{
    __m128 low = _mm_cvtpd_ps(_mm_loadu_pd((const void *)at));
    return _mm_movelh_ps(low, _mm_cvtpd_ps(_mm_loadu_pd((const void *)(at + 16))));
}

/* Each element is repeated until it fills a word, and then shifted down. */
INLINE words load_integers(const char *at, sepcore_type type)
{
    const int size = (int)sepcore_element_size(type), spare_bits = 32 - 8 * size;
    int64_t elements = 0;
    memcpy(&elements, at, (size_t)(FLOAT_LANES * size));
    __m128i v = _mm_cvtsi64_si128(elements);
    v = size == 1 ? _mm_unpacklo_epi8(v, v) : v;
    v = _mm_unpacklo_epi16(v, v);
    const int is_signed = type == SEPCORE_INT8 || type == SEPCORE_INT16;
    return (words)(is_signed ? _mm_srai_epi32(v, spare_bits) : _mm_srli_epi32(v, spare_bits));
}

INLINE void unzip_narrow(floats u, floats v, floats *even, floats *odd)
{
    *even = _mm_shuffle_ps(u, v, _MM_SHUFFLE(2, 0, 2, 0));
    *odd = _mm_shuffle_ps(u, v, _MM_SHUFFLE(3, 1, 3, 1));
}

INLINE shorts narrow_floats(floats u, floats v)
{
    return (shorts)_mm_packs_epi32(_mm_cvtps_epi32(u), _mm_cvtps_epi32(v));
}

INLINE chars narrow_shorts(shorts u, shorts v) { return (chars)_mm_packs_epi16((__m128i)u, (__m128i)v); }
INLINE shorts subtract_shorts(shorts a, shorts b) { return (shorts)_mm_subs_epi16((__m128i)a, (__m128i)b); }

INLINE shorts clamp_shorts(shorts v, shorts low, shorts high)
{
    return (shorts)_mm_min_epi16(_mm_max_epi16((__m128i)v, (__m128i)low), (__m128i)high);
}

INLINE chars greater_chars(chars a, chars b) { return (chars)_mm_max_epu8((__m128i)a, (__m128i)b); }
INLINE uint64_t sign_bits(chars v) { return (uint32_t)_mm_movemask_epi8((__m128i)v); }

/* SSE2 has no shuffle by a variable. */
#define NO_LOOK_UP

#include "vector.h"
