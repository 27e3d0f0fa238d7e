/* The exponential and the logistic function, in doubles and in floats. A sigmoid lies in [0, 1], within 4 roundoffs of
 * the true value: 2^-51 or 2^-22. tests/kernels/selftest_network.h checks it.
 *
 * An argument is first *reduced*: exp(v) = 2^n 2^f, with |f| <= 1/2. The rest is a pass of its own, since the whole
 * chain of steps is longer than the processor looks ahead. */
#include <math.h>

#define LOG2_E 1.442695040888963407359924681001892137L
#define LOG2_E_SQUARED (LOG2_E * LOG2_E)

/* σ(-40) is 4e-18 and σ(-20) is 2e-9. Beyond these a double or a float is exactly 0 or 1, and never subnormal. */
INLINE int limit_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? 20 : 40; }

/* Gives f and 2^n, which is infinite from `limit` on. */
INLINE void reduce_doubles(vec v, double limit, vec *f, vec *power)
{
    /* Adding this rounds to an integer n and leaves n + 1023, the exponent field of 2^n, in the low bits. */
    const vec rounder = splat(0x1.8p52 + 1023), within = at_least(at_most(v, splat(limit)), splat(-limit));
    const vec rounded = multiply_add(within, splat(LOG2_E), rounder);
    *f = multiply_add(within, splat(LOG2_E), rounder - rounded);
    *power = (vec)(((unsigned_bits)rounded | ((unsigned_bits)(within >= limit) & 2047)) << 52);
}

/* With r = f ln 2, the [6/6] Padé approximant is exp(r) ≈ (E + O) / (E - O), where r^i has the coefficient
 * (12 - i)! / (i! (6 - i)!), E is the even terms and O the odd. It is off by under 2e-19. So σ(-v) = (E - O) /
 * ((E - O) + 2^n (E + O)): one division, where exp and σ apart would take two. */
INLINE vec double_function(vec f, vec power, const int is_sigmoid)
{
    /* The coefficients for f, divided by that of f^6. Long double, so that each is rounded once. */
    static const double C[6] = {
        665280 * LOG2_E_SQUARED * LOG2_E_SQUARED * LOG2_E_SQUARED,
        332640 * LOG2_E_SQUARED * LOG2_E_SQUARED * LOG2_E,
        75600 * LOG2_E_SQUARED * LOG2_E_SQUARED,
        10080 * LOG2_E_SQUARED * LOG2_E,
        840 * LOG2_E_SQUARED,
        42 * LOG2_E,
    };
    const vec f2 = f * f, even = multiply_add(multiply_add(f2 + C[4], f2, splat(C[2])), f2, splat(C[0]));
    const vec odd_over_f = multiply_add(multiply_add(splat(C[5]), f2, splat(C[3])), f2, splat(C[1]));
    const vec above = multiply_add(odd_over_f, f, even), below = multiply_add(odd_over_f, -f, even);
    return is_sigmoid ? below / multiply_add(power, above, below) : above / below * power;
}

/* Gives a float's fields for each double of u and v: n + 127 as the exponent, and f + 1/2 as the fraction. From
 * limit + 1 <= 81 on the exponent is infinity's. */
INLINE words reduce_to_floats(vec u, vec v, double limit)
{
    const double rounder = 0x1.8p29 + 127.5, most = (limit + 1) * (double)LOG2_E;
    vec both[2] = {u, v};
    UNROLLED for (int i = 0; i < 2; i++) {
        both[i] = multiply_add(both[i], splat(LOG2_E), splat(rounder));
        both[i] = at_least(at_most(both[i], splat(rounder + most)), splat(rounder - most));
    }
    const words fields = low_words(both[0], both[1]);
    return fields | (fields > (int32_t)((127 + most) * 0x1p23));
}

/* Exact to 4.4 roundoffs. Rounding f to 23 bits gave 0.7 of those. The minimax polynomial for 2^f and its arithmetic
 * give at most 3.7 at any such f, fused or not. */
INLINE floats float_exponential(words fields)
{
    static const float C[6] = {1, 0.693147f, 0.24022242f, 0.055507336f, 0.009671513f, 0.0013264733f};
    const floats f = (floats)((fields & 0x007fffff) | 0x3f800000) - 1.5f, f2 = f * f;
    floats sum = multiply_add_floats(f, splat_float(C[5]), splat_float(C[4]));
    sum = multiply_add_floats(sum, f2, multiply_add_floats(f, splat_float(C[3]), splat_float(C[2])));
    sum = multiply_add_floats(sum, f2, multiply_add_floats(f, splat_float(C[1]), splat_float(C[0])));
    return sum * (floats)(fields & 0x7f800000);
}

/* exp(v) or σ(-v) for a vector of rows, whose reduced arguments stand as floats or doubles at `row`. For doubles the
 * powers follow, `pitch` later. */
INLINE vec function_at(const double *reduced, ptrdiff_t pitch, ptrdiff_t row, const int is_sigmoid, sepcore_type type)
{
    if (type == SEPCORE_FLOAT64)
        return double_function(load(reduced + row), load(reduced + pitch + row), is_sigmoid);
    const floats exponential = float_exponential((words)load((const float *)reduced + row));
    return (vec)(is_sigmoid ? 1 / (1 + exponential) : exponential);
}

/* Neighbouring units can share one exponential: each is 1 / (1 + exponential * ratio). The ratios increase and rounding
 * keeps order, so the units decrease. The exponential is off by at most 4.4 roundoffs and a ratio by 2, of which a
 * quarter reaches the unit; its own three operations bring that to under 4. The exponential also rounds its argument,
 * by 1.2 roundoffs of a double, which is the same as moving z. */
INLINE vec unit_by_ratio(vec exponential, vec ratio, sepcore_type type)
{
    const vec sum = sum_of_product(exponential, ratio, ones(type), type);
    return type == SEPCORE_FLOAT32 ? (vec)(1 / (floats)sum) : 1 / sum;
}
