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

INLINE void unzip_floats(vec v, vec *even, vec *odd)
{
    __m256 sorted = _mm256_permutevar8x32_ps((__m256)v, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    *even = _mm256_cvtps_pd(_mm256_castps256_ps128(sorted));
    *odd = _mm256_cvtps_pd(_mm256_extractf128_ps(sorted, 1));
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

INLINE shorts round_to_shorts(floats u, floats v)
{
    return (shorts)in_order(_mm256_packs_epi32(_mm256_cvtps_epi32(u), _mm256_cvtps_epi32(v)));
}

/* An index is kept in both bytes of its lane, as the place of the entry's first byte. */
enum { INDEX_STEP = 0x0202 };

/* A byte shuffle reaches eight entries. */
INLINE shorts look_up(const int16_t *table, int n_entries, shorts index)
{
    __m256i bytes = (__m256i)(index | 0x0100), found = {0};
    for (int16_t first = 0; first < n_entries; first += 8) {
        __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + first)));
        __m256i part = _mm256_shuffle_epi8(entries, bytes);
        found = first ? _mm256_blendv_epi8(found, part, (__m256i)(index > (int16_t)(first * INDEX_STEP - 1))) : part;
    }
    return (shorts)found;
}

/* The low four bits of an index pick from each 16 entries, and each further bit halves what is left. */
#define HAS_LOOK_UP_BYTES
INLINE vec look_up_bytes(const uint8_t *table, int n_entries, shorts u, shorts v)
{
    const __m256i index = in_order(_mm256_packus_epi16((__m256i)u, (__m256i)v));
    __m256i found[16];
    UNROLLED for (int i = 0; i < n_entries / 16; i++) {
        __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
        found[i] = _mm256_shuffle_epi8(entries, index & _mm256_set1_epi8(15));
        UNROLLED for (int bit = 0; bit < 4; bit++)
            if ((i + 1) % (2 << bit) == 0)
                found[i] = _mm256_blendv_epi8(found[i - (1 << bit)], found[i], _mm256_slli_epi16(index, 3 - bit));
    }
    return (vec)found[n_entries / 16 - 1];
}

#define multiply_add_piece_double _mm256_fmadd_pd
#define multiply_add_piece_float _mm_fmadd_ps

#include "vector.h"
