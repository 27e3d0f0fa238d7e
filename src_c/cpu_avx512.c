/* AVX-512, with the F and DQ extensions. */
#if defined(__x86_64__)
#include <immintrin.h>
#include <stdint.h>

#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define INLINE TARGET static inline __attribute__((always_inline))
typedef __m512d vec;

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec at_least(vec v, vec low) { return _mm512_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm512_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm512_cvtps_pd(_mm256_loadu_ps((const void *)at)); }
INLINE void store_ints(int32_t *at, vec v) { _mm256_storeu_si256((void *)at, _mm512_cvttpd_epi32(v)); }

INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = _mm512_permutex2var_pd(u, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), v);
    *odd = _mm512_permutex2var_pd(u, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), v);
}

/* The pairs at every other address. A masked broadcast from memory needs no shuffle. */
INLINE vec load_alternate_pairs(const char *const *at)
{
    vec pairs = _mm512_broadcast_f64x2(_mm_loadu_pd((const void *)at[0]));
    pairs = _mm512_mask_broadcast_f64x2(pairs, 0x0c, _mm_loadu_pd((const void *)at[2]));
    pairs = _mm512_mask_broadcast_f64x2(pairs, 0x30, _mm_loadu_pd((const void *)at[4]));
    return _mm512_mask_broadcast_f64x2(pairs, 0xc0, _mm_loadu_pd((const void *)at[6]));
}

INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    vec even_lanes = load_alternate_pairs(at), odd_lanes = load_alternate_pairs(at + 1);
    *first = _mm512_unpacklo_pd(even_lanes, odd_lanes);
    *second = _mm512_unpackhi_pd(even_lanes, odd_lanes);
}

INLINE void unzip_floats(vec v, vec *even, vec *odd)
{
    const __m512i order = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    __m512 sorted = _mm512_permutexvar_ps(order, (__m512)v);
    *even = _mm512_cvtps_pd(_mm512_castps512_ps256(sorted));
    *odd = _mm512_cvtps_pd(_mm512_extractf32x8_ps(sorted, 1));
}

#include "vector.h"

#include "locate.h"
#include "project.h"
#include "sigmoid.h"

const sepcore_primitives sepcore_avx512 = {"avx512", project, locate, sigmoid_pair};
#endif
