/* Max-log ratios in closed form, as columns of `values`, for the type that reals.h names. Each lane is a row.
 *
 * An axis's coordinate u is in steps from the middle of its levels. The first bit changes at 0. For u > 0 its ratio is
 * (j + 1) (u - j / 2) times a unit, with j = floor(u) up to the top level, and it is odd in u. Folding the axis at 0
 * gives the next bit the same form on half as many levels.
 *
 * An axis's parameters are the unit, a curvature and a tilt; then for each fold the top level, and the next u as a
 * slope and an intercept. Priors whose logarithm is a parabola act as one more reading: they add the curvature to the
 * gain g, and the tilt to g u. */

/* Writes the ratios of two vectors of rows, and lowers `least` to a bound on their sizes. */
INLINE void NAME(fold_axis)(const sepcore_factor *axis, ptrdiff_t n_folds, int has_priors, reals u[2],
                            const reals gain[2], real *values, ptrdiff_t pitch, reals least[2])
{
    const real *const own = axis->parameters;
    const int32_t *const columns = axis->columns;
    reals unit[2] = {gain[0], gain[1]};
    if (has_priors)
        BOTH(i) unit[i] += own[1], u[i] = FUSED(u[i], gain[i], ALL(own[2])) / unit[i];
    BOTH(i) unit[i] *= own[0];
    for (ptrdiff_t bit = 0; bit < n_folds; bit++) {
        const reals top = ALL(own[3 * bit + 3]), slope = ALL(own[3 * bit + 4]), intercept = ALL(own[3 * bit + 5]);
        reals *const column = &AT(values + columns[bit] * pitch);
        BOTH(i) {
            const reals v = SIZE(u[i]), j = NAME(whole_part)(NAME(lesser)(v, top));
            const reals with_sign = (reals)((real_bits)u[i] ^ (real_bits)v ^ (real_bits)unit[i]);
            column[i] = FUSED(j, with_sign, with_sign) * FUSED(j, ALL(-0.5), v);
            u[i] = FUSED(v, slope, intercept);
        }
    }
    /* Now every bit changes at 0 or at ±1, and no ratio is under the unit times the distance from there. */
    reals *const column = &AT(values + columns[n_folds] * pitch);
    BOTH(i) column[i] = u[i] *= unit[i], least[i] = NAME(size_within)(u[i], least[i]);
    if (n_folds)
        BOTH(i) least[i] = NAME(size_within)(SIZE(u[i]) - unit[i], least[i]);
}

/* With a `reader`, there are two features and two axes, and `n_folds` may be known.
 * Returns whether any row is unsure. */
INLINE int NAME(folds_of)(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows,
                          sepcore_stream ahead, const NAME(reader) *reader, const int n_folds, int has_priors)
{
    const sepcore_factor *const axes = stage->factors;
    const real tolerance = (real)stage->tolerance, largest_size = (real)stage->largest_size;
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += 2 * REAL_LANES) {
        sepcore_prefetch(&ahead, 2 * REAL_LANES);
        NAME(rows) rows = NAME(rows_at)(&work, row);
        real *const values = (real *)work.values + row;
        reals x[2][2], u[2], size[2], gain[2], least[2];
        /* A ratio that overflows has a larger error than this allows. */
        BOTH(i) least[i] = ALL(PRECISE ? 1e280 : 1e20);
        if (reader)
            NAME(read)(reader, row, x);
        BOTH(i) size[i] = reader ? NAME(size_of)(reader, x[i]) : rows.size[i];
        BOTH(i) gain[i] = reader && work.noise.data ? NAME(gain_at)(&work.noise, row + i * REAL_LANES) : rows.gain[i];
        if (reader)
            BOTH(axis) {
                const ptrdiff_t count = n_folds < 0 ? axes[axis].n_bits - 1 : n_folds;
                BOTH(i) u[i] = NAME(coordinate_of)(reader, x[i], axis);
                NAME(fold_axis)(axes + axis, count, has_priors, u, gain, values, work.pitch, least);
            }
        else
            for (const sepcore_factor *axis = axes; axis < axes + stage->n_factors; axis++, rows.z += work.pitch) {
                BOTH(i) u[i] = (&AT(rows.z))[i];
                NAME(fold_axis)(axis, axis->n_bits - 1, has_priors, u, gain, values, work.pitch, least);
            }
        BOTH(i) {
            const reals allowed = FUSED(least[i], ALL(tolerance / 2), ALL(tolerance));
            const real_bits sure = (real_bits)((size[i] * gain[i] < allowed) & (size[i] <= largest_size));
            all_sure &= NAME(mark)(work.unsure + row + i * REAL_LANES, sure);
        }
    }
    return any_set((bits)~all_sure);
}

APART int NAME(folds)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows, sepcore_stream ahead)
{
    return NAME(folds_of)(stage, *work, n_rows, ahead, NULL, -1, stage->has_priors);
}

#if !PRECISE
APART int folds_of_pairs(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                         const sepcore_stream streams[2])
{
    const reader_float reader = reader_of_float(stage, block, streams[0].next);
    const ptrdiff_t n_rows = block->n_rows, n_bits = stage->factors[0].n_bits;
    if (stage->has_priors || reader.has_doubles)
        return folds_of_float(stage, *work, n_rows, streams[1], &reader, -1, stage->has_priors);
    /* QPSK and 16-QAM have so little arithmetic that the loop over bits would cost as much. */
    if (n_bits > 2 || n_bits != stage->factors[1].n_bits)
        return folds_of_float(stage, *work, n_rows, streams[1], &reader, -1, 0);
    return n_bits == 1 ? folds_of_float(stage, *work, n_rows, streams[1], &reader, 0, 0)
                       : folds_of_float(stage, *work, n_rows, streams[1], &reader, 1, 0);
}
#endif
