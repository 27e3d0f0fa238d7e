/* The baseline on x86-64: SSE2, which every such processor has. */
#if defined(__x86_64__)
#include <emmintrin.h>
#include <stdint.h>

#define LANES 2
#define TARGET
#define INLINE static inline __attribute__((always_inline))
typedef __m128d vec;
typedef int32_t ints __attribute__((vector_size(8)));

INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec at_least(vec v, vec low) { return _mm_max_pd(v, low); }
INLINE vec at_most(vec v, vec high) { return _mm_min_pd(v, high); }
INLINE vec load_floats(const char *at) { return _mm_cvtps_pd((__m128)_mm_loadl_epi64((const void *)at)); }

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

INLINE void unzip_floats(vec v, vec *even, vec *odd)
{
    *even = _mm_cvtps_pd(_mm_shuffle_ps((__m128)v, (__m128)v, _MM_SHUFFLE(2, 0, 2, 0)));
    *odd = _mm_cvtps_pd(_mm_shuffle_ps((__m128)v, (__m128)v, _MM_SHUFFLE(3, 1, 3, 1)));
}

#include "vector.h"

#include "locate.h"
#include "project.h"
#include "sigmoid.h"

const sepcore_primitives sepcore_baseline = {"baseline", project, locate, sigmoid_pair};
#endif
