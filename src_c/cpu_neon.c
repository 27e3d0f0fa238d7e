/* The baseline on aarch64: NEON, which every such processor has. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 2
#define TARGET
#define INLINE static inline __attribute__((always_inline))
typedef float64x2_t vec;
typedef int32_t ints __attribute__((vector_size(8)));

INLINE vec multiply_add(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
INLINE vec at_least(vec v, vec low) { return vmaxnmq_f64(v, low); }
INLINE vec at_most(vec v, vec high) { return vminnmq_f64(v, high); }
INLINE vec load_floats(const char *at) { return vcvt_f64_f32(vld1_f32((const void *)at)); }

INLINE ints low_halves(vec v) { return vmovn_s64(vreinterpretq_s64_f64(v)); }

INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = vuzp1q_f64(u, v);
    *odd = vuzp2q_f64(u, v);
}

/* As bytes, because rows of floats are not aligned for doubles. */
INLINE vec load_pair(const char *at) { return vreinterpretq_f64_u8(vld1q_u8((const void *)at)); }

INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    unzip(load_pair(at[0]), load_pair(at[1]), first, second);
}

INLINE void unzip_floats(vec v, vec *even, vec *odd)
{
    float32x4_t floats = vreinterpretq_f32_f64(v);
    *even = vcvt_f64_f32(vget_low_f32(vuzp1q_f32(floats, floats)));
    *odd = vcvt_f64_f32(vget_low_f32(vuzp2q_f32(floats, floats)));
}

#include "vector.h"

#include "locate.h"
#include "project.h"
#include "sigmoid.h"

const sepcore_primitives sepcore_baseline = {"baseline", project, locate, sigmoid_pair};
#endif
