/* Log-likelihood ratios from scores, as columns of `values`, for the type that reals.h names. Each lane is a row.
 * Both methods return whether any row is unsure. */

INLINE int NAME(lines_of)(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows,
                          sepcore_stream ahead, const ptrdiff_t n_dims)
{
    const sepcore_factor factor = stage->factors[0];
    const NAME(bound) bound = NAME(bound_of)(stage);
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP_ROWS) {
        sepcore_prefetch(&ahead, GROUP_ROWS);
        const NAME(rows) rows = NAME(rows_at)(&work, row);
        group least, ratio;
        /* A ratio that overflows has a larger error than this allows. */
        EACH(i) least[i] = ALL(PRECISE ? 1e280 : 1e20);
        for (ptrdiff_t k = 0; k < factor.n_components; k++) {
            NAME(score)(&factor, k, rows, ratio, SEPCORE_LINEAR, n_dims);
            EACH(i) (&AT((real *)work.values + k * work.pitch + row))[i] = ratio[i];
            EACH(i) least[i] = NAME(lesser)(SIZE(ratio[i]), least[i]);
        }
        EACH(i) {
            const reals error = NAME(score_error)(&bound, SEPCORE_LINEAR, rows.size[i], rows.gain[i], least[i]);
            const real_bits sure = (real_bits)(error < FUSED(least[i], ALL(bound.tolerance), ALL(bound.tolerance)));
            all_sure &= NAME(mark)(work.unsure + row + i * REAL_LANES, sure);
        }
    }
    return any_set((bits)~all_sure);
}

OUT_OF_LINE int NAME(lines)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
                            sepcore_stream ahead)
{
    const ptrdiff_t n_dims = stage->factors[0].n_dims;
    return !PRECISE && n_dims == 2 ? NAME(lines_of)(stage, *work, n_rows, ahead, 2)
                                   : NAME(lines_of)(stage, *work, n_rows, ahead, n_dims);
}

/* A term is mantissa * 2^exponent, so one exponential for each component serves every bit, and no sum underflows,
 * however unlikely its side is. */
INLINE void NAME(split)(group *restrict exponents, group *restrict mantissas, ptrdiff_t n_terms)
{
    for (ptrdiff_t k = 0; k < n_terms; k++)
        EACH(i) {
            const reals whole = (exponents[k][i] + ROUNDER) - ROUNDER, rest = exponents[k][i] - whole;
            const reals fraction = PRECISE ? AT_MOST(AT_LEAST(rest, ALL(-0.5)), ALL(0.5)) : rest;
            exponents[k][i] = whole, mantissas[k][i] = NAME(exp2_near_zero)(fraction, PRECISE ? 10 : 4);
        }
}

/* 2^exponent for a whole exponent up to 0; or 0 where that is not a normal number. */
INLINE reals NAME(power)(reals exponent)
{
    return (reals)((real_bits)NAME(greater)(exponent + ROUNDER, ALL(ROUNDER - BIAS)) << FRACTION_BITS);
}

INLINE void NAME(add_mantissas)(group *exponents, group *mantissas, const int32_t *step, const int32_t *stop)
{
    for (; step < stop; step += 3) {
        const ptrdiff_t a = step[0], b = step[1], to = step[2];
        EACH(i) {
            const reals top = AT_LEAST(exponents[a][i], exponents[b][i]);
            const reals first = mantissas[a][i] * NAME(power)(exponents[a][i] - top);
            mantissas[to][i] = FUSED(mantissas[b][i], NAME(power)(exponents[b][i] - top), first);
            exponents[to][i] = top;
        }
    }
}

INLINE void NAME(keep_larger)(group *terms, const int32_t *step, const int32_t *stop)
{
    for (; step < stop; step += 3) {
        const reals *const a = terms[step[0]], *const b = terms[step[1]];
        reals *const to = terms[step[2]];
        EACH(i) to[i] = AT_LEAST(a[i], b[i]);
    }
}

/* log2(2^a + 2^b) is the larger plus log2(1 + 2^-t) for t = |a - b|. That is within 7.5e-5 of the eighth power of a
 * polynomial in min(t, 14). Where `is_near` is given, only those lanes get it. */
INLINE void NAME(add_logarithms)(group *terms, const int32_t *step, const int32_t *stop, const real_bits *is_near)
{
    static const real c[] = {SEPCORE_SOFTPLUS_ROOT};
    for (; step < stop; step += 3) {
        const reals *const a = terms[step[0]], *const b = terms[step[1]];
        reals *const to = terms[step[2]];
        group t, root;
        EACH(i) t[i] = NAME(lesser)(SIZE(a[i] - b[i]), ALL(14)), root[i] = ALL(c[5]);
        UNROLLED for (int power = 4; power >= 0; power--)
            EACH(i) root[i] = FUSED(root[i], t[i], ALL(c[power]));
        EACH(i) root[i] *= root[i], root[i] *= root[i];
        EACH(i) to[i] = FUSED(is_near ? (reals)((real_bits)root[i] & is_near[i]) : root[i], root[i], AT_LEAST(a[i], b[i]));
    }
}

OUT_OF_LINE void NAME(add_sides)(const sepcore_stage *stage, const sepcore_factor *factor, const reals *gain, group *terms)
{
    const int32_t *const steps = factor->steps, *const near = steps + 3 * factor->n_far, *const stop = steps + 3 * factor->n_steps;
    if (stage->max_log)
        NAME(keep_larger)(terms, steps, stop);
    else if (PRECISE || !stage->adds_logarithms) {
        NAME(split)(terms, terms + factor->n_places, factor->n_components);
        NAME(add_mantissas)(terms, terms + factor->n_places, steps, stop);
    } else {
        real_bits is_near[GROUP], any_near = {0};
        EACH(i) any_near |= is_near[i] = (real_bits)(gain[i] < (real)stage->far_gain);
        if (steps < near && any_set((bits)any_near))
            NAME(add_logarithms)(terms, steps, near, is_near);
        else
            NAME(keep_larger)(terms, steps, near);
        NAME(add_logarithms)(terms, near, stop, NULL);
    }
}

/* Writes a factor's ratios. Notes the smallest size of one, the sum of the sizes, and the lowest leading side. */
INLINE void NAME(take_ratios)(const sepcore_factor *factor, const group *terms, int has_mantissas, real *values,
                              ptrdiff_t pitch, reals *restrict least, reals *restrict total, reals *restrict leader)
{
    const group *const mantissas = terms + factor->n_places;
    EACH(i) leader[i] = AT_MOST(AT_LEAST(terms[factor->sides[0]][i], terms[factor->sides[1]][i]), leader[i]);
    for (ptrdiff_t bit = 0; bit < factor->n_bits; bit++) {
        reals *const column = &AT(values + factor->columns[bit] * pitch);
        const ptrdiff_t zero = factor->sides[2 * bit], one = factor->sides[2 * bit + 1];
        EACH(i) {
            const reals gap = terms[zero][i] - terms[one][i];
            const reals ratio = has_mantissas ? NAME(log_of_ratio)(mantissas[zero][i], mantissas[one][i], gap) : gap * (real)LN_2;
            column[i] = ratio, least[i] = NAME(lesser)(SIZE(ratio), least[i]), total[i] += SIZE(ratio);
        }
    }
}

OUT_OF_LINE int NAME(sums)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
                           sepcore_stream ahead)
{
    const NAME(bound) bound = NAME(bound_of)(stage);
    const int has_mantissas = !stage->max_log && (PRECISE || !stage->adds_logarithms);
    /* A linear score that is not trusted has a larger error than this. */
    const reals largest_error = ALL(PRECISE ? NAME(trusted) : 0.125);
    group *const terms = work->scratch;
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP_ROWS) {
        sepcore_prefetch(&ahead, GROUP_ROWS);
        NAME(rows) rows = NAME(rows_at)(work, row);
        real *const values = (real *)work->values + row;
        group least, total, leader;
        EACH(i) least[i] = leader[i] = ALL(NAME(trusted)), total[i] = ALL(0);
        for (const sepcore_factor *factor = stage->factors; factor < stage->factors + stage->n_factors; factor++) {
            NAME(score_all)(stage->form, factor, &rows, terms);
            NAME(add_sides)(stage, factor, rows.gain, terms);
            if (has_mantissas)
                NAME(take_ratios)(factor, terms, 1, values, rows.pitch, least, total, leader);
            else
                NAME(take_ratios)(factor, terms, 0, values, rows.pitch, least, total, leader);
            rows.z += factor->n_dims * rows.pitch;
        }
        /* A side lies |ratio| / ln 2 below the leader. The bound is concave in the depth, so if the smallest ratio
         * allows it, the others do too. */
        EACH(i) {
            const reals lowest = FUSED(least[i], ALL(-1 / LN_2), leader[i]);
            const reals error = NAME(score_error)(&bound, stage->form, rows.size[i], rows.gain[i], lowest);
            const reals allowed = AT_MOST(FUSED(least[i], ALL(bound.tolerance), ALL(bound.tolerance)), largest_error);
            const real_bits sure = (real_bits)((error < allowed) & (total[i] - leader[i] < NAME(trusted)));
            all_sure &= NAME(mark)(work->unsure + row + i * REAL_LANES, sure);
        }
    }
    return any_set((bits)~all_sure);
}
