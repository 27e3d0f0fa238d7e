/* The distance from each z to the nearest cut. It changes no faster than z does, so an error in z is an error of
 * at most that size in the distance, whichever cut is nearest. */
#include <float.h>

TARGET static int clearance(const sepcore_locator *locator, const sepcore_ruler *given, ptrdiff_t n_rows,
                            const double *z, const double *size, int32_t *index, double *least)
{
    const sepcore_ruler ruler = *given;
    const double *pairs = ruler.bucket_ends ? ruler.bucket_ends : ruler.boundaries;
    if (ruler.bucket_ends)
        find_buckets(locator, n_rows, z, index);
    else
        locate(locator, n_rows, z, NULL, 0, 0, index);
    bits any_unsure = {0};
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        const char *at[LANES];
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = (const char *)(pairs + index[row + lane]);
        vec lower, upper, value = load(z + row);
        load_pairs(at, &lower, &upper);
        vec along = at_most(absolute_value(value - lower), absolute_value(upper - value));
        vec error = multiply_add(load(size + row), splat(ruler.relative), splat(ruler.absolute));
        /* As a difference, which is NaN, and so fails, if both have overflowed or z is not finite. */
        bits sure = (bits)(multiply_add(along, splat(ruler.tolerance), -error) + (along - along) >= 0);
        /* A subnormal result is rounded by more than `inverse_norm` allows for. */
        vec distance = multiply_add(along - error, splat(ruler.inverse_norm), splat(-DBL_MIN));
        distance = at_most(at_least(distance, splat(0)), splat(DBL_MAX));
        vec before = load(least + row);
        store(least + row, (vec)((sure & (bits)at_most(distance, before)) | (~sure & (bits)before)));
        store_ints(index + row, low_halves((vec)sure));
        any_unsure |= ~sure;
    }
    return any_set(any_unsure);
}
