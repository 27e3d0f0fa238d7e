/* The distance from each z to the nearest cut. It changes no faster than z does, so an error in z is an error of
 * at most that size in the distance, whichever cut is nearest. */
#include <float.h>

TARGET static int clearance(const sepcore_locator *locator, const sepcore_ruler *given, ptrdiff_t n_rows,
                            const double *z, const double *size, int32_t *index, const double *before,
                            double *after, int64_t *unsure, sepcore_stream output)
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
        __builtin_prefetch((const void *)(output.next + (uintptr_t)(row * output.bytes_per_row)));
        vec lower, upper, value = load(z + row);
        load_pairs(at, &lower, &upper);
        vec along = at_most(absolute_value(value - lower), absolute_value(upper - value));
        vec error = multiply_add(load(size + row), splat(ruler.relative), splat(ruler.absolute));
        /* As a difference, which is NaN, and so fails, if z is not finite. */
        bits fails = ~(bits)(multiply_add(along, splat(ruler.tolerance), -error) >= 0);
        /* A subnormal result is rounded by more than `inverse_norm` allows for. */
        vec distance = at_least(multiply_add(along - error, splat(ruler.inverse_norm), splat(-DBL_MIN)), splat(0));
        /* All ones are a NaN, which leaves the bound as it was. */
        store(after + row, at_most((vec)((bits)distance | fails), before ? load(before + row) : splat(DBL_MAX)));
        store(unsure + row, (vec)fails);
        any_unsure |= fails;
    }
    return any_set(any_unsure);
}
