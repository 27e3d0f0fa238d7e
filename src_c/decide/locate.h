/* How many cuts lie at or below each z: by a bucket table and one comparison, or a search within the bucket. */

/* Twice the bucket: an address can scale an index by 8 for nothing, but not by the 16 bytes of a bucket. */
INLINE void find_buckets(const sepcore_locator *locator, ptrdiff_t n_rows, const double *z, int32_t *twice)
{
    const vec origin = splat(locator->origin), density = splat(locator->density);
    const vec last = splat(locator->last_bucket);
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        vec position = at_most(at_least((load(z + row) - origin) * density, splat(0)), last);
        store_ints(twice + row, 2 * __builtin_convertvector(position, ints));
    }
}

INLINE int compare_once(const sepcore_locator *locator, ptrdiff_t n_rows, const double *z, const double *size,
                        double relative, double absolute, int32_t *rank)
{
    const char *buckets = (const char *)locator->buckets;
    const vec slack = splat(locator->slack);
    bits any_unsure = {0};
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        const char *at[LANES];
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = buckets + rank[row + lane] * (ptrdiff_t)(sizeof(sepcore_bucket) / 2);
        vec cut, below, value = load(z + row);
        load_pairs(at, &cut, &below);
        /* A comparison that holds is -1. */
        bits found = (bits)below - (bits)(value >= cut);
        if (size) {
            /* z is not finite only if its size is not, and then the comparison fails. */
            vec error = multiply_add(load(size + row), splat(relative), splat(absolute));
            bits unsure = ~(at_most(absolute_value(value - cut), slack) >= error);
            found ^= unsure;
            any_unsure |= unsure;
        }
        store_ints(rank + row, low_halves((vec)found));
    }
    return any_set(any_unsure);
}

/* Step by step over the whole block, so that the rows' loads overlap and no branch depends on the data. */
INLINE int search(const sepcore_locator *locator, ptrdiff_t n_rows, const double *z, const double *size,
                  double relative, double absolute, int32_t *rank)
{
    const double *cuts = locator->cuts;
    const ptrdiff_t padded = (n_rows + LANES - 1) / LANES * LANES;
    for (ptrdiff_t row = 0; row < padded; row++)
        rank[row] = locator->ranks[rank[row] / 2];
    for (int32_t step = locator->first_step; step; step /= 2)
        for (ptrdiff_t row = 0; row < padded; row++)
            /* As a difference, so that an infinite z stops at the padding. */
            rank[row] += step & -(int32_t)(z[row] - cuts[rank[row] + step - 1] >= 0);
    int32_t any_unsure = 0;
    for (ptrdiff_t row = 0; size && row < n_rows; row++) {
        double error = size[row] * relative + absolute;
        int32_t sure = (z[row] - cuts[rank[row] - 1] >= error) & (cuts[rank[row]] - z[row] >= error) &
                       (error <= locator->slack);
        rank[row] ^= sure - 1;
        any_unsure |= !sure;
    }
    return any_unsure;
}

APART int locate(const sepcore_locator *locator, ptrdiff_t n_rows, const double *z, const double *size,
                         double relative, double absolute, int32_t *rank)
{
    find_buckets(locator, n_rows, z, rank);
    if (!locator->buckets)
        return search(locator, n_rows, z, size, relative, absolute, rank);
    if (size)
        return compare_once(locator, n_rows, z, size, relative, absolute, rank);
    return compare_once(locator, n_rows, z, NULL, 0, 0, rank);
}
