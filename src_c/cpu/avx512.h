/* AVX-512 F, DQ, BW, VL and VBMI. */
#include <immintrin.h>

#define IN_SET(family) sepcore_##family##_avx512
#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx512vbmi,avx2,fma")))
#include "types.h"

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec at_least(vec v, vec low) { return _mm512_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm512_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm512_cvtps_pd(_mm256_loadu_ps((const void *)at)); }
INLINE vec widen_ints(ints v) { return _mm512_cvtepi32_pd((__m256i)v); }

INLINE ints low_halves(vec v) { return (ints)_mm512_cvtepi64_epi32((__m512i)v); }

INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = _mm512_permutex2var_pd(u, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), v);
    *odd = _mm512_permutex2var_pd(u, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), v);
}

/* The 16 bytes at every second address. Plain loads, for the reason given in avx2.h. */
INLINE vec load_alternate(const char *const *at)
{
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps((const void *)at[0]));
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const void *)at[2]), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const void *)at[4]), 2);
    return (vec)_mm512_insertf32x4(v, _mm_loadu_ps((const void *)at[6]), 3);
}

INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    vec even_lanes = load_alternate(at), odd_lanes = load_alternate(at + 1);
    *first = _mm512_unpacklo_pd(even_lanes, odd_lanes);
    *second = _mm512_unpackhi_pd(even_lanes, odd_lanes);
}

INLINE floats floats_at_least(floats v, floats low) { return _mm512_max_ps(v, low); }
INLINE floats floats_at_most(floats v, floats high) { return _mm512_min_ps(v, high); }
INLINE floats multiply_add_floats(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }

INLINE unsigned_shorts greater_shorts(unsigned_shorts a, unsigned_shorts b)
{
    return (unsigned_shorts)_mm512_max_epu16((__m512i)a, (__m512i)b);
}

INLINE floats load_doubles(const char *at)
{
    __m512 low = _mm512_castps256_ps512(_mm512_cvtpd_ps(_mm512_loadu_pd(at)));
    return _mm512_insertf32x8(low, _mm512_cvtpd_ps(_mm512_loadu_pd(at + 64)), 1);
}

INLINE words load_integers(const char *at, sepcore_type type)
{
    const void *from = at;
    return (words)(type == SEPCORE_INT8    ? _mm512_cvtepi8_epi32(_mm_loadu_si128(from))
                   : type == SEPCORE_UINT8 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(from))
                   : type == SEPCORE_INT16 ? _mm512_cvtepi16_epi32(_mm256_loadu_si256(from))
                                           : _mm512_cvtepu16_epi32(_mm256_loadu_si256(from)));
}

INLINE void unzip_narrow(floats u, floats v, floats *even, floats *odd)
{
    const words evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    *even = _mm512_permutex2var_ps(u, (__m512i)evens, v);
    *odd = _mm512_permutex2var_ps(u, (__m512i)(evens + 1), v);
}

INLINE floats load_parts(const char *at, ptrdiff_t step)
{
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps((const void *)at));
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const void *)(at + step)), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps((const void *)(at + 2 * step)), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps((const void *)(at + 3 * step)), 3);
}

INLINE void unzip_parts(floats u, floats v, floats *even, floats *odd)
{
    *even = _mm512_shuffle_ps(u, v, 0x88);
    *odd = _mm512_shuffle_ps(u, v, 0xdd);
}

INLINE shorts narrow_floats(floats u, floats v)
{
    return (shorts)_mm512_packs_epi32(_mm512_cvtps_epi32(u), _mm512_cvtps_epi32(v));
}

INLINE chars narrow_shorts(shorts u, shorts v) { return (chars)_mm512_packs_epi16((__m512i)u, (__m512i)v); }

INLINE void zip_chars(chars low, chars high, shorts *u, shorts *v)
{
    *u = (shorts)_mm512_unpacklo_epi8((__m512i)low, (__m512i)high);
    *v = (shorts)_mm512_unpackhi_epi8((__m512i)low, (__m512i)high);
}

INLINE chars chars_in_order(chars v)
{
    const words order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (chars)_mm512_permutexvar_epi32((__m512i)order, (__m512i)v);
}

INLINE shorts subtract_shorts(shorts a, shorts b) { return (shorts)_mm512_subs_epi16((__m512i)a, (__m512i)b); }

INLINE shorts clamp_shorts(shorts v, shorts low, shorts high)
{
    return (shorts)_mm512_min_epi16(_mm512_max_epi16((__m512i)v, (__m512i)low), (__m512i)high);
}

INLINE chars greater_chars(chars a, chars b) { return (chars)_mm512_max_epu8((__m512i)a, (__m512i)b); }
INLINE uint64_t sign_bits(chars v) { return _mm512_movepi8_mask((__m512i)v); }

INLINE chars shuffle_parts(chars v, chars index) { return (chars)_mm512_shuffle_epi8((__m512i)v, (__m512i)index); }

INLINE chars look_up_chars(const uint8_t *table, int n_entries, chars given)
{
    const __m512i index = (__m512i)given;
    if (n_entries <= 64)
        return (chars)_mm512_permutexvar_epi8(index, _mm512_loadu_si512(table));
    __m512i low = _mm512_permutex2var_epi8(_mm512_loadu_si512(table), index, _mm512_loadu_si512(table + 64));
    if (n_entries <= 128)
        return (chars)low;
    __m512i high = _mm512_permutex2var_epi8(_mm512_loadu_si512(table + 128), index, _mm512_loadu_si512(table + 192));
    return (chars)_mm512_mask_blend_epi8(_mm512_movepi8_mask(index), low, high);
}

#include "vector.h"
