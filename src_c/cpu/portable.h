/* The baseline everywhere else: the compiler's vector operators alone, in either byte order. */

#define IN_SET(family) sepcore_##family##_baseline
#define LANES 2
#define TARGET
#include "types.h"

INLINE vec select_where(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }

INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec at_least(vec v, vec low) { return select_where((bits)(v > low), v, low); }
INLINE vec at_most(vec v, vec high) { return select_where((bits)(v < high), v, high); }
INLINE vec load_floats(const char *at) { return (vec){((const float *)at)[0], ((const float *)at)[1]}; }
INLINE vec widen_ints(ints v) { return (vec){v[0], v[1]}; }

INLINE ints low_halves(vec v) { return (ints){(int32_t)((bits)v)[0], (int32_t)((bits)v)[1]}; }

/* As integers, because the places may hold other bits than a double's. */
INLINE void unzip(vec u, vec v, vec *even, vec *odd)
{
    *even = (vec)(bits){((bits)u)[0], ((bits)v)[0]};
    *odd = (vec)(bits){((bits)u)[1], ((bits)v)[1]};
}

INLINE void load_pairs(const char *const *at, vec *first, vec *second)
{
    vec u, v;
    memcpy(&u, at[0], sizeof u);
    memcpy(&v, at[1], sizeof v);
    unzip(u, v, first, second);
}

INLINE floats select_floats(words mask, floats yes, floats no)
{
    return (floats)select_where((bits)mask, (vec)yes, (vec)no);
}

INLINE floats floats_at_least(floats v, floats low) { return select_floats(v > low, v, low); }
INLINE floats floats_at_most(floats v, floats high) { return select_floats(v < high, v, high); }
INLINE floats multiply_add_floats(floats a, floats b, floats c) { return a * b + c; }

INLINE unsigned_shorts greater_shorts(unsigned_shorts a, unsigned_shorts b)
{
    return a ^ ((a ^ b) & (unsigned_shorts)(b > a));
}

INLINE floats load_doubles(const char *at)
{
    const double *x = (const double *)at;
    return (floats){(float)x[0], (float)x[1], (float)x[2], (float)x[3]};
}

INLINE words load_integers(const char *at, sepcore_type type)
{
    words v = {0};
    for (int lane = 0; lane < FLOAT_LANES; lane++)
        v[lane] = (int32_t)sepcore_value(at + lane * sepcore_element_size(type), type);
    return v;
}

INLINE void unzip_narrow(floats u, floats v, floats *even, floats *odd)
{
    *even = (floats){u[0], u[2], v[0], v[2]};
    *odd = (floats){u[1], u[3], v[1], v[3]};
}

/* Adding 1.5 * 2^23 leaves a float no bits after the point. */
INLINE int16_t round_to_short(float x)
{
    return x > INT16_MAX ? INT16_MAX : x > INT16_MIN ? (int16_t)((float)(x + 0x1.8p23f) - 0x1.8p23f) : INT16_MIN;
}

INLINE shorts narrow_floats(floats u, floats v)
{
    shorts s = {0};
    for (int lane = 0; lane < FLOAT_LANES; lane++)
        s[lane] = round_to_short(u[lane]), s[FLOAT_LANES + lane] = round_to_short(v[lane]);
    return s;
}

INLINE shorts select_shorts(shorts mask, shorts yes, shorts no) { return (mask & yes) | (~mask & no); }

INLINE shorts clamp_shorts(shorts v, shorts low, shorts high)
{
    return select_shorts(v < low, low, select_shorts(v > high, high, v));
}

INLINE chars narrow_shorts(shorts u, shorts v)
{
    const shorts low = INT8_MIN + (shorts){0}, high = INT8_MAX + (shorts){0};
    chars c = {0};
    u = clamp_shorts(u, low, high), v = clamp_shorts(v, low, high);
    for (int lane = 0; lane < SHORT_LANES; lane++)
        c[lane] = (int8_t)u[lane], c[SHORT_LANES + lane] = (int8_t)v[lane];
    return c;
}

/* The difference overflows if a and b differ in sign, and it has b's. */
INLINE shorts subtract_shorts(shorts a, shorts b)
{
    const shorts wrapped = (shorts)((unsigned_shorts)a - (unsigned_shorts)b);
    return select_shorts(((a ^ b) & (a ^ wrapped)) < 0, (a < 0) ^ INT16_MAX, wrapped);
}

INLINE chars greater_chars(chars a, chars b) { return a ^ ((a ^ b) & (chars)((unsigned_chars)b > (unsigned_chars)a)); }

INLINE uint64_t sign_bits(chars v)
{
    uint64_t signs = 0;
    for (int lane = 0; lane < CHAR_LANES; lane++)
        signs |= (uint64_t)(v[lane] < 0) << lane;
    return signs;
}

#define NO_LOOK_UP

#include "vector.h"
