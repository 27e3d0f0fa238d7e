/* The logistic function. The result lies in [0, 1], within 2^-51 of the true value; selftest.c enforces it.
 *
 * With -u = n ln 2 + r and |r| <= ln(2) / 2, the [6/6] Padé approximant exp(r) ≈ (E + O) / (E - O) is off by
 * under 2e-19. Its coefficients are the integers (12 - i)! / (i! (6 - i)!), E the even terms and O the odd.
 * So σ(u) = (E - O) / ((E - O) + 2^n (E + O)), which takes one division where exp and σ apart would take two.
 */

INLINE vec sigmoid_of_negated(vec v)
{
    /* σ(-40) is 4e-18. Beyond it the result is exactly 0 or 1, and never subnormal. */
    const vec limit = splat(40);
    const vec log2_e = splat(0x1.71547652b82fep0), ln2_high = splat(0x1.62e42fee00000p-1);
    const vec ln2_low = splat(0x1.a39ef35793c76p-33);
    /* Adding this rounds to an integer n and leaves n + 1023, the exponent field of 2^n, in the low bits. */
    const vec rounder = splat(0x1.8p52 + 1023);

    vec clamped = at_most(at_least(v, -limit), limit);
    vec rounded = multiply_add(clamped, log2_e, rounder), n = rounded - rounder;
    vec r = multiply_add(n, -ln2_low, multiply_add(n, -ln2_high, clamped)), r2 = r * r;
    vec even = multiply_add(multiply_add(r2 + 840, r2, splat(75600)), r2, splat(665280));
    vec odd = r * multiply_add(multiply_add(splat(42), r2, splat(10080)), r2, splat(332640));
    vec power = (vec)((unsigned_bits)rounded << 52), below = even - odd;
    return only_where(v < limit, below / multiply_add(power, even + odd, below));
}

TARGET static void sigmoid_pair(ptrdiff_t n_rows, const double *z, const int32_t *start, const double *knots,
                                double scale, double *first, double *second)
{
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        const char *at[LANES];
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = (const char *)(knots + start[row + lane]);
        vec lower, upper, value = load(z + row);
        load_pairs(at, &lower, &upper);
        store(first + row, sigmoid_of_negated((lower - value) * scale));
        store(second + row, sigmoid_of_negated((upper - value) * scale));
    }
}
