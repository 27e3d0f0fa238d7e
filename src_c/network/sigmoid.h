/* The logistic function, in doubles and in floats. The result lies in [0, 1], within 4 roundoffs of the true value:
 * 2^-51 or 2^-22. tests/kernels/selftest_network.h checks it.
 *
 * Write exp(-u) = 2^n exp(r), with r = f ln 2 and |f| <= 1/2. The [k/k] Padé approximant is exp(r) ≈ (E + O) /
 * (E - O), where r^i has the coefficient (2k - i)! / (i! (k - i)!), E is the even terms and O the odd. It is off by
 * under 2e-19 for k = 6, and 7e-9 for k = 3. So σ(u) = (E - O) / ((E - O) + 2^n (E + O)): one division, where exp
 * and σ apart would take two.
 */
#include <math.h>

/* The coefficients for f instead of r, divided by that of f^k. Long double, so that each is rounded once. */
#define LOG2_E 1.442695040888963407359924681001892137L
#define LOG2_E_SQUARED (LOG2_E * LOG2_E)
static const double PADE[6] = {
    665280 * LOG2_E_SQUARED * LOG2_E_SQUARED * LOG2_E_SQUARED,
    332640 * LOG2_E_SQUARED * LOG2_E_SQUARED * LOG2_E,
    75600 * LOG2_E_SQUARED * LOG2_E_SQUARED,
    10080 * LOG2_E_SQUARED * LOG2_E,
    840 * LOG2_E_SQUARED,
    42 * LOG2_E,
};
static const float FLOAT_PADE[3] = {120 * LOG2_E_SQUARED * LOG2_E, 60 * LOG2_E_SQUARED, 12 * LOG2_E};

/* Each step of a sigmoid waits for the one before, for longer than the processor looks ahead. So several vectors take
 * each step together, as many as the registers hold. */
enum { TOGETHER = LANES == 8 ? 4 : 3 };
#define EACH for (int i = 0; i < TOGETHER; i++)

/* σ(-40) is 4e-18 and σ(-20) is 2e-9. Beyond these a double or a float is exactly 0 or 1, and never subnormal. */
enum { DOUBLE_LIMIT = 40, FLOAT_LIMIT = 20 };

/* Replaces each v of TOGETHER vectors by σ(-v), or by exp(v). Either treats v as infinite from `limit` on. */
INLINE void double_sigmoids(vec *v, vec limit, int exponentials)
{
    const vec log2_e = splat(LOG2_E);
    /* Adding this rounds to an integer n and leaves n + 1023, the exponent field of 2^n, in the low bits. */
    const vec rounder = splat(0x1.8p52 + 1023);
    vec rounded[TOGETHER], f[TOGETHER], f2[TOGETHER], even[TOGETHER], odd_over_f[TOGETHER];

    EACH f[i] = at_least(v[i], -limit);
    EACH rounded[i] = multiply_add(f[i], log2_e, rounder);
    EACH f[i] = multiply_add(f[i], log2_e, rounder - rounded[i]);
    EACH f2[i] = f[i] * f[i];
    EACH even[i] = multiply_add(f2[i] + PADE[4], f2[i], splat(PADE[2]));
    EACH odd_over_f[i] = multiply_add(splat(PADE[5]), f2[i], splat(PADE[3]));
    EACH even[i] = multiply_add(even[i], f2[i], splat(PADE[0]));
    EACH odd_over_f[i] = multiply_add(odd_over_f[i], f2[i], splat(PADE[1]));
    EACH {
        vec above = multiply_add(odd_over_f[i], f[i], even[i]), below = multiply_add(odd_over_f[i], -f[i], even[i]);
        vec power = (vec)((unsigned_bits)rounded[i] << 52);
        bits within = (bits)(v[i] < limit);
        v[i] = exponentials ? (vec)((within & (bits)(above / below * power)) | (~within & (bits)splat(INFINITY)))
                            : only_where(within, below / multiply_add(power, above, below));
    }
}

INLINE void float_sigmoids(floats *v)
{
    const floats limit = splat_float(FLOAT_LIMIT), log2_e = splat_float(LOG2_E);
    const floats rounder = splat_float(0x1.8p23f + 127);
    floats rounded[TOGETHER], f[TOGETHER], f2[TOGETHER];

    EACH f[i] = floats_at_least(v[i], -limit);
    EACH rounded[i] = multiply_add_floats(f[i], log2_e, rounder);
    EACH f[i] = multiply_add_floats(f[i], log2_e, rounder - rounded[i]);
    EACH f2[i] = f[i] * f[i];
    EACH {
        floats even = multiply_add_floats(splat_float(FLOAT_PADE[2]), f2[i], splat_float(FLOAT_PADE[0]));
        floats odd_over_f = f2[i] + FLOAT_PADE[1];
        floats above = multiply_add_floats(odd_over_f, f[i], even);
        floats below = multiply_add_floats(odd_over_f, -f[i], even);
        floats power = (floats)((unsigned_words)rounded[i] << 23);
        v[i] = (floats)((words)(v[i] < limit) & (words)(below / multiply_add_floats(power, above, below)));
    }
}

/* The exponentials of 2 * TOGETHER vectors of doubles, as floats, which may overwrite them. Sizes up to `limit` <= 80
 * are exact to 3 roundoffs, and from limit + 2 on count as infinite. The argument is reduced to |r| <= ln(2) / 2 in
 * double. Taylor's series is then off by 0.13 roundoffs, the rounding of r by 0.25, and Horner's rule by under 2.5. */
INLINE void float_exponentials(const double *v, float *found, double limit)
{
    static const float TAYLOR[8] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040};
    const vec rounder = splat(0x1.8p52 + 127), most = splat(limit + 2);
    const int32_t largest_exponent = 128 + (int32_t)(limit * (double)LOG2_E);
    floats r[TOGETHER], sum[TOGETHER], exponent[TOGETHER], high_halves;
    EACH {
        vec rounded[2], rest[2];
        UNROLLED for (int half = 0; half < 2; half++) {
            const vec t = at_most(at_least(load(v + (2 * i + half) * LANES), -most), most);
            rounded[half] = multiply_add(t, splat(LOG2_E), rounder);
            rest[half] = multiply_add(rounded[half] - rounder, splat(-1 / LOG2_E), t);
        }
        r[i] = load_doubles((const char *)rest);
        if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
            unzip_narrow((floats)rounded[0], (floats)rounded[1], &exponent[i], &high_halves);
        else
            unzip_narrow((floats)rounded[0], (floats)rounded[1], &high_halves, &exponent[i]);
        sum[i] = splat_float(TAYLOR[7]);
    }
    UNROLLED for (int power = 6; power >= 0; power--)
        EACH sum[i] = multiply_add_floats(sum[i], r[i], splat_float(TAYLOR[power]));
    EACH {
        const words field = (words)exponent[i] | (((words)exponent[i] > largest_exponent) & 255);
        store(found + i * FLOAT_LANES, (vec)(sum[i] * (floats)((unsigned_words)field << 23)));
    }
}

#undef EACH
