/* The baseline on aarch64: NEON, which every such processor has. */
#include <arm_neon.h>

#define IN_SET(family) sepcore_##family##_baseline
#define LANES 2
#define TARGET
#include "types.h"

INLINE vec multiply_add(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
INLINE vec at_least(vec v, vec low) { return vmaxnmq_f64(v, low); }
INLINE vec at_most(vec v, vec high) { return vminnmq_f64(v, high); }
INLINE vec load_floats(const char *at) { return vcvt_f64_f32(vld1_f32((const void *)at)); }
INLINE vec widen_ints(ints v) { return vcvtq_f64_s64(vmovl_s32(v)); }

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

INLINE floats floats_at_least(floats v, floats low) { return vmaxnmq_f32(v, low); }
INLINE floats floats_at_most(floats v, floats high) { return vminnmq_f32(v, high); }
INLINE floats multiply_add_floats(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }

INLINE unsigned_shorts greater_shorts(unsigned_shorts a, unsigned_shorts b)
{
    return vmaxq_u16(a, b);
}
INLINE floats load_doubles(const char *at) { return vcvt_high_f32_f64(vcvt_f32_f64(load_pair(at)), load_pair(at + 16)); }

INLINE words load_integers(const char *at, sepcore_type type)
{
    if (type == SEPCORE_INT16)
        return vmovl_s16(vld1_s16((const void *)at));
    if (type == SEPCORE_UINT16)
        return (words)vmovl_u16(vld1_u16((const void *)at));
    uint32_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    int16x8_t wide = type == SEPCORE_INT8 ? vmovl_s8(vcreate_s8(bytes)) : (int16x8_t)vmovl_u8(vcreate_u8(bytes));
    return vmovl_s16(vget_low_s16(wide));
}

INLINE void unzip_narrow(floats u, floats v, floats *even, floats *odd)
{
    *even = vuzp1q_f32(u, v);
    *odd = vuzp2q_f32(u, v);
}

INLINE shorts narrow_floats(floats u, floats v)
{
    return vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(u)), vcvtnq_s32_f32(v));
}

INLINE chars narrow_shorts(shorts u, shorts v) { return (chars)vqmovn_high_s16(vqmovn_s16(u), v); }

INLINE void zip_chars(chars low, chars high, shorts *u, shorts *v)
{
    *u = (shorts)vzip1q_s8((int8x16_t)low, (int8x16_t)high);
    *v = (shorts)vzip2q_s8((int8x16_t)low, (int8x16_t)high);
}

INLINE shorts subtract_shorts(shorts a, shorts b) { return vqsubq_s16(a, b); }
INLINE shorts clamp_shorts(shorts v, shorts low, shorts high) { return vminq_s16(vmaxq_s16(v, low), high); }
INLINE chars greater_chars(chars a, chars b) { return (chars)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

INLINE uint64_t sign_bits(chars v)
{
    const unsigned_chars powers = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    const uint8x16_t set = (uint8x16_t)((unsigned_chars)(v < 0) & powers);
    return vaddv_u8(vget_low_u8(set)) | (uint64_t)vaddv_u8(vget_high_u8(set)) << 8;
}

INLINE chars shuffle_parts(chars v, chars index) { return (chars)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)index); }

/* A table look-up reaches 16 entries, and leaves the lanes that point outside them as they are. */
INLINE chars look_up_chars(const uint8_t *table, int n_entries, chars index)
{
    uint8x16_t found = vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)index);
    UNROLLED for (int first = 16; first < n_entries; first += 16)
        found = vqtbx1q_u8(found, vld1q_u8(table + first), (uint8x16_t)((unsigned_chars)index - (uint8_t)first));
    return (chars)found;
}

#include "vector.h"
