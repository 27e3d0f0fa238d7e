/* The logistic function. The result lies in [0, 1], within 2^-51 of the true value; tests/kernels/selftest.c checks it.
 *
 * Write exp(-u) = 2^n exp(r), with r = f ln 2 and |f| <= 1/2. The [6/6] Padé approximant exp(r) ≈ (E + O) /
 * (E - O) is off by under 2e-19; r^i has the coefficient (12 - i)! / (i! (6 - i)!), E is the even terms and O
 * the odd. So σ(u) = (E - O) / ((E - O) + 2^n (E + O)): one division, where exp and σ apart would take two.
 */

/* The coefficients for f instead of r, divided by that of f^6. Long double, so that each is rounded once. */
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

INLINE vec sigmoid_of_negated(vec v)
{
    /* σ(-40) is 4e-18. Beyond it the result is exactly 0 or 1, and never subnormal. */
    const vec limit = splat(40), log2_e = splat(LOG2_E);
    /* Adding this rounds to an integer n and leaves n + 1023, the exponent field of 2^n, in the low bits. */
    const vec rounder = splat(0x1.8p52 + 1023);

    vec clamped = at_least(v, -limit);
    vec rounded = multiply_add(clamped, log2_e, rounder);
    vec f = multiply_add(clamped, log2_e, rounder - rounded), f2 = f * f;
    vec even = multiply_add(multiply_add(f2 + PADE[4], f2, splat(PADE[2])), f2, splat(PADE[0]));
    vec odd_over_f = multiply_add(multiply_add(splat(PADE[5]), f2, splat(PADE[3])), f2, splat(PADE[1]));
    vec above = multiply_add(odd_over_f, f, even), below = multiply_add(odd_over_f, -f, even);
    vec power = (vec)((unsigned_bits)rounded << 52);
    return only_where(v < limit, below / multiply_add(power, above, below));
}

TARGET static void sigmoid_pair(ptrdiff_t n_rows, const double *z, const int32_t *start, const double *knots,
                                double scale, double *before, double *first, double *second,
                                sepcore_stream streams[2])
{
    sepcore_stream input = streams[0], output = streams[1];
    /* The arguments first: in one loop with the sigmoids, too long a chain waits for the knots. */
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        const char *at[LANES];
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = (const char *)(knots + start[row + lane]);
        vec lower, upper, value = load(z + row);
        load_pairs(at, &lower, &upper);
        store(first + row, (lower - value) * scale);
        store(second + row, (upper - value) * scale);
    }
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        advance(&input);
        advance(&output);
        vec lower = sigmoid_of_negated(load(first + row)), upper = sigmoid_of_negated(load(second + row));
        if (before) {
            store(before + row, at_least(load(before + row) - lower, splat(0)));
            lower = at_least(lower - upper, splat(0));
        }
        store(first + row, lower);
        store(second + row, upper);
    }
    streams[0] = input, streams[1] = output;
}
