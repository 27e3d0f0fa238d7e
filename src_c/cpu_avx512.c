/* AVX-512 F and DQ. */
#if defined(__x86_64__)
#include <immintrin.h>
#include <stdint.h>

#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512dq,avx2,fma")))
#define INLINE TARGET static inline __attribute__((always_inline))
typedef __m512d vec;
typedef int32_t ints __attribute__((vector_size(32)));

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec at_least(vec v, vec low) { return _mm512_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm512_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm512_cvtps_pd(_mm256_loadu_ps((const void *)at)); }

INLINE ints low_halves(vec v) { return (ints)_mm512_cvtepi64_epi32((__m512i)v); }

INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = _mm512_permutex2var_pd(u, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), v);
    *odd = _mm512_permutex2var_pd(u, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), v);
}

/* The 16 bytes at every second address. Plain loads, for the reason given in cpu_avx2.c. */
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
