/* AVX2 with FMA. */
#include <immintrin.h>

#define IN_SET(family) sepcore_##family##_avx2
#define LANES 4
#define TARGET __attribute__((target("avx2,fma")))
#include "types.h"

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec at_least(vec v, vec low) { return _mm256_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm256_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm256_cvtps_pd(_mm_loadu_ps((const void *)at)); }
INLINE vec widen_ints(ints v) { return _mm256_cvtepi32_pd((__m128i)v); }

INLINE ints low_halves(vec v)
{
    __m256 floats = (__m256)v;
    return (ints)_mm_shuffle_ps(_mm256_castps256_ps128(floats), _mm256_extractf128_ps(floats, 1), 0x88);
}

INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = _mm256_permute4x64_pd(_mm256_unpacklo_pd(u, v), _MM_SHUFFLE(3, 1, 2, 0));
    *odd = _mm256_permute4x64_pd(_mm256_unpackhi_pd(u, v), _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE floats join(__m128 low, __m128 high) { return _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1); }

/* Plain loads: the gather instruction is slower on AMD, and on Intel under the Downfall mitigation. */
INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    vec even_lanes = (vec)join(_mm_loadu_ps((const void *)at[0]), _mm_loadu_ps((const void *)at[2]));
    vec odd_lanes = (vec)join(_mm_loadu_ps((const void *)at[1]), _mm_loadu_ps((const void *)at[3]));
    *first = _mm256_unpacklo_pd(even_lanes, odd_lanes);
    *second = _mm256_unpackhi_pd(even_lanes, odd_lanes);
}

INLINE floats floats_at_least(floats v, floats low) { return _mm256_max_ps(v, low); }
INLINE floats floats_at_most(floats v, floats high) { return _mm256_min_ps(v, high); }
INLINE floats multiply_add_floats(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }

INLINE unsigned_shorts greater_shorts(unsigned_shorts a, unsigned_shorts b)
{
    return (unsigned_shorts)_mm256_max_epu16((__m256i)a, (__m256i)b);
}

INLINE floats load_doubles(const char *at)
{
    __m128 low = _mm256_cvtpd_ps(_mm256_loadu_pd((const void *)at));
    return join(low, _mm256_cvtpd_ps(_mm256_loadu_pd((const void *)(at + 32))));
}

INLINE words load_integers(const char *at, sepcore_type type)
{
    const void *from = at;
    return (words)(type == SEPCORE_INT8    ? _mm256_cvtepi8_epi32(_mm_loadl_epi64(from))
                   : type == SEPCORE_UINT8 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(from))
                   : type == SEPCORE_INT16 ? _mm256_cvtepi16_epi32(_mm_loadu_si128(from))
                                           : _mm256_cvtepu16_epi32(_mm_loadu_si128(from)));
}

/* Packing two vectors takes from each by turns, 8 bytes at a time. */
INLINE __m256i in_order(__m256i packed) { return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)); }

INLINE void unzip_narrow(floats u, floats v, floats *even, floats *odd)
{
    *even = (floats)in_order((__m256i)_mm256_shuffle_ps(u, v, 0x88));
    *odd = (floats)in_order((__m256i)_mm256_shuffle_ps(u, v, 0xdd));
}

INLINE floats load_parts(const char *at, ptrdiff_t step)
{
    return join(_mm_loadu_ps((const void *)at), _mm_loadu_ps((const void *)(at + step)));
}

INLINE void unzip_parts(floats u, floats v, floats *even, floats *odd)
{
    *even = _mm256_shuffle_ps(u, v, 0x88);
    *odd = _mm256_shuffle_ps(u, v, 0xdd);
}

INLINE shorts narrow_floats(floats u, floats v)
{
    return (shorts)_mm256_packs_epi32(_mm256_cvtps_epi32(u), _mm256_cvtps_epi32(v));
}

INLINE chars narrow_shorts(shorts u, shorts v) { return (chars)_mm256_packs_epi16((__m256i)u, (__m256i)v); }

INLINE void zip_chars(chars low, chars high, shorts *u, shorts *v)
{
    *u = (shorts)_mm256_unpacklo_epi8((__m256i)low, (__m256i)high);
    *v = (shorts)_mm256_unpackhi_epi8((__m256i)low, (__m256i)high);
}

INLINE chars chars_in_order(chars v)
{
    return (chars)_mm256_permutevar8x32_epi32((__m256i)v, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE shorts subtract_shorts(shorts a, shorts b) { return (shorts)_mm256_subs_epi16((__m256i)a, (__m256i)b); }

INLINE shorts clamp_shorts(shorts v, shorts low, shorts high)
{
    return (shorts)_mm256_min_epi16(_mm256_max_epi16((__m256i)v, (__m256i)low), (__m256i)high);
}

INLINE chars greater_chars(chars a, chars b) { return (chars)_mm256_max_epu8((__m256i)a, (__m256i)b); }
INLINE uint64_t sign_bits(chars v) { return (uint32_t)_mm256_movemask_epi8((__m256i)v); }

INLINE chars shuffle_parts(chars v, chars index) { return (chars)_mm256_shuffle_epi8((__m256i)v, (__m256i)index); }

/* The low four bits of an index pick from each 16 entries, and each further bit halves what is left. */
INLINE chars look_up_chars(const uint8_t *table, int n_entries, chars index)
{
    const __m256i within = (__m256i)(n_entries > 128 ? index & 15 : index);
    __m256i found[16];
    UNROLLED for (int i = 0; i < n_entries / 16; i++) {
        __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
        found[i] = _mm256_shuffle_epi8(entries, within);
        UNROLLED for (int bit = 0; bit < 4; bit++)
            if ((i + 1) % (2 << bit) == 0)
                found[i] = _mm256_blendv_epi8(found[i - (1 << bit)], found[i],
                                              _mm256_slli_epi16((__m256i)index, 3 - bit));
    }
    return (chars)found[n_entries / 16 - 1];
}

#include "vector.h"
