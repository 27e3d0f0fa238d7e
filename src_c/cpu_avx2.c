/* AVX2 with FMA. */
#if defined(__x86_64__)
#include <immintrin.h>
#include <stdint.h>

#define LANES 4
#define TARGET __attribute__((target("avx2,fma")))
#define INLINE TARGET static inline __attribute__((always_inline))
typedef __m256d vec;
typedef int32_t ints __attribute__((vector_size(16)));

INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec at_least(vec v, vec low) { return _mm256_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm256_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm256_cvtps_pd(_mm_loadu_ps((const void *)at)); }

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

/* Plain loads: the gather instruction is slower on AMD, and on Intel under the Downfall mitigation. */
INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    vec even_lanes = _mm256_loadu2_m128d((const void *)at[2], (const void *)at[0]);
    vec odd_lanes = _mm256_loadu2_m128d((const void *)at[3], (const void *)at[1]);
    *first = _mm256_unpacklo_pd(even_lanes, odd_lanes);
    *second = _mm256_unpackhi_pd(even_lanes, odd_lanes);
}

INLINE void unzip_floats(vec v, vec *even, vec *odd)
{
    __m256 sorted = _mm256_permutevar8x32_ps((__m256)v, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    *even = _mm256_cvtps_pd(_mm256_castps256_ps128(sorted));
    *odd = _mm256_cvtps_pd(_mm256_extractf128_ps(sorted, 1));
}

#include "vector.h"

#include "locate.h"
#include "project.h"
#include "sigmoid.h"

const sepcore_primitives sepcore_avx2 = {"avx2", project, locate, sigmoid_pair};
#endif
