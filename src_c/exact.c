/* Dot products without error, in a fixed-point accumulator wide enough for any product of two doubles. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "block.h"

__extension__ typedef unsigned __int128 uint128;

/* Bit 0 is worth 2^-2150. Limbs hold 32 bits each in 64, so carries can wait for 2^30 terms. */
enum { LOWEST_EXPONENT = -2150, LIMB_BITS = 32, LIMBS_PER_TERM = 5, N_LIMBS = 4092 / LIMB_BITS + 7 };
static const int64_t LIMB_MASK = 0xffffffff;

/* Only the limbs from `low` up to `high` have been cleared: real data touches few of them. */
typedef struct {
    int64_t limbs[N_LIMBS];
    int low, high;
} accumulator;

/* |value| = significand * 2^(exponent - 1075) */
static inline uint64_t split(double value, int *exponent)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int biased = (int)(bits >> 52 & 0x7ff);
    *exponent = biased ? biased : 1;
    return (bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(biased != 0) << 52;
}

static inline void add_product(accumulator *sum, double a, double b)
{
    int exponent_a, exponent_b;
    uint128 product = (uint128)split(a, &exponent_a) * split(b, &exponent_b);
    if (!product)
        return;
    int limb = (exponent_a + exponent_b) / LIMB_BITS, shift = (exponent_a + exponent_b) % LIMB_BITS;
    if (sum->low == sum->high)
        sum->low = sum->high = limb;
    while (sum->low > limb)
        sum->limbs[--sum->low] = 0;
    while (sum->high < limb + LIMBS_PER_TERM)
        sum->limbs[sum->high++] = 0;

    int64_t sign = 1 - 2 * (!signbit(a) != !signbit(b));
    sum->limbs[limb] += sign * (int64_t)(uint32_t)(product << shift);
    product >>= LIMB_BITS - shift;
    for (int i = 1; i < LIMBS_PER_TERM; i++, product >>= LIMB_BITS)
        sum->limbs[limb + i] += sign * (int64_t)(uint32_t)product;
}

/* Multiplies by `sign` and brings every limb into [0, 2^32); returns the carry out of the last. */
static int64_t carry_through(accumulator *sum, int64_t sign, int64_t top)
{
    int64_t carry = 0;
    for (int i = sum->low; i < sum->high; i++) {
        carry += sign * sum->limbs[i];
        sum->limbs[i] = carry & LIMB_MASK;
        carry >>= LIMB_BITS;
    }
    return carry + sign * top;
}

static double towards_zero(accumulator *sum, int shift)
{
    int64_t top = carry_through(sum, 1, 0);
    double sign = top < 0 ? -1.0 : 1.0;
    sum->limbs[sum->high] = top < 0 ? carry_through(sum, -1, top) : top;

    int limb = sum->high;
    while (limb >= sum->low && !sum->limbs[limb])
        limb--;
    if (limb < sum->low)
        return 0.0;

    uint128 leading = 0;
    for (int i = limb; i > limb - 3; i--)
        leading = leading << LIMB_BITS | (uint64_t)(i >= sum->low ? sum->limbs[i] : 0);
    int dropped = 128 - __builtin_clzll((uint64_t)(leading >> 64)) - DBL_MANT_DIG;
    int exponent = (limb - 2) * LIMB_BITS + LOWEST_EXPONENT + shift;
    /* A subnormal result has fewer bits; dropping them here keeps ldexp from rounding up. */
    if (exponent + dropped < -1074)
        dropped = -1074 - exponent;
    uint64_t significand = dropped < 128 ? (uint64_t)(leading >> dropped) : 0;
    double size = ldexp((double)(significand ? significand : 1), exponent + dropped);
    return sign * (size < DBL_MAX ? size : DBL_MAX);
}

double sepcore_exact_offset(const sepcore_block *block, ptrdiff_t row, const double *a, double first,
                            double second, int shift)
{
    accumulator sum;
    sum.low = sum.high = 0;
    for (ptrdiff_t feature = 0; feature < block->n_features; feature++)
        add_product(&sum, a[feature], sepcore_element(block, row, feature));
    add_product(&sum, first, -1.0);
    add_product(&sum, second, -1.0);
    return towards_zero(&sum, shift);
}
