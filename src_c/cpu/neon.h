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

INLINE void unzip_floats(vec v, vec *even, vec *odd)
{
    *even = vcvt_f64_f32(vget_low_f32(vuzp1q_f32((floats)v, (floats)v)));
    *odd = vcvt_f64_f32(vget_low_f32(vuzp2q_f32((floats)v, (floats)v)));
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

INLINE shorts round_to_shorts(floats u, floats v)
{
    return vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(u)), vcvtnq_s32_f32(v));
}

/* An index is kept in both bytes of its lane, as the place of the entry's first byte. */
enum { INDEX_STEP = 0x0202 };

/* A table look-up reaches eight entries, and leaves the lanes that point outside them as they are. */
INLINE shorts look_up(const int16_t *table, int n_entries, shorts index)
{
    uint8x16_t bytes = (uint8x16_t)(index | 0x0100), found = {0};
    for (int first = 0; first < n_entries; first += 8, bytes -= 16)
        found = vqtbx1q_u8(found, vld1q_u8((const void *)(table + first)), bytes);
    return (shorts)found;
}

#include "vector.h"
