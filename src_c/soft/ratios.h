/* Log-likelihood ratios from sums, as columns of `values`, for the type that reals.h names. Each lane is a row. */

/* A term is mantissa * 2^exponent, so one exponential for each component serves every bit, and no sum underflows,
 * however unlikely its side is. */
INLINE void NAME(split)(group *restrict exponents, group *restrict mantissas, ptrdiff_t n_terms)
{
    for (ptrdiff_t k = 0; k < n_terms; k++)
        EACH(i) {
            const reals score = AT_LEAST(exponents[k][i], ALL(-2 * NAME(trusted)));
            const reals whole = (score + ROUNDER) - ROUNDER, rest = score - whole;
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

/* log2(2^a + 2^b) is the larger plus log2(1 + 2^-t) for t = |a - b|. That is within 7.5e-5 of the eighth power of a
 * polynomial in min(t, 14). Where `is_near` is given, only those lanes get it. */
INLINE void NAME(add_logarithms)(group *terms, const int32_t *step, const int32_t *stop, const real_bits *is_near)
{
    static const real c[] = {SEPCORE_SOFTPLUS_ROOT};
    for (; step < stop; step += 3) {
        const reals *const a = terms[step[0]], *const b = terms[step[1]];
        reals *const to = terms[step[2]];
        group s, root;
        EACH(i) s[i] = NAME(lesser)(SIZE(a[i] - b[i]), ALL(14)) + c[0];
        EACH(i) root[i] = FUSED(s[i], s[i], ALL(c[1]));
        EACH(i) root[i] = FUSED(root[i], root[i], ALL(c[2]));
        EACH(i) root[i] = FUSED(root[i], FUSED(s[i], ALL(c[3]), ALL(c[4])), ALL(c[5]));
        EACH(i) root[i] *= root[i];
        EACH(i) root[i] *= root[i];
        EACH(i) s[i] = is_near ? (reals)((real_bits)root[i] & is_near[i]) : root[i];
        EACH(i) to[i] = FUSED(s[i], root[i], AT_LEAST(a[i], b[i]));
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

APART void NAME(add_sides)(const sepcore_stage *stage, const sepcore_factor *factor, const reals *gain, group *terms)
{
    const int32_t *step = factor->steps, *const stop = step + 3 * factor->n_steps;
    if (stage->max_log)
        NAME(keep_larger)(terms, step, stop);
    else if (PRECISE || !stage->adds_logarithms) {
        NAME(split)(terms, terms + factor->n_places, factor->n_components);
        NAME(add_mantissas)(terms, terms + factor->n_places, step, stop);
    } else
        for (const double *run = factor->runs; step < stop; run += 2) {
            const int32_t *const start = step;
            real_bits is_near[GROUP], any_near = {0};
            step += 3 * (ptrdiff_t)run[0];
            if (run[1] == INFINITY) {
                NAME(add_logarithms)(terms, start, step, NULL);
                continue;
            }
            EACH(i) any_near |= is_near[i] = (real_bits)(gain[i] < (real)run[1]);
            if (sign_bits((chars)any_near))
                NAME(add_logarithms)(terms, start, step, is_near);
            else
                NAME(keep_larger)(terms, start, step);
        }
}

/* Writes a factor's ratios, and lowers `leader` to its leading side. */
INLINE void NAME(take_ratios)(const sepcore_factor factor, const group *terms, const int has_mantissas, real *values,
                              ptrdiff_t pitch, reals *restrict leader)
{
    const group *const mantissas = terms + factor.n_places;
    EACH(i) leader[i] = AT_MOST(AT_LEAST(terms[factor.sides[0]][i], terms[factor.sides[1]][i]), leader[i]);
    for (ptrdiff_t bit = 0; bit < factor.n_bits; bit++) {
        reals *const column = &AT(values + factor.columns[bit] * pitch);
        const ptrdiff_t zero = factor.sides[2 * bit], one = factor.sides[2 * bit + 1];
        EACH(i) {
            const reals gap = terms[zero][i] - terms[one][i];
            column[i] = has_mantissas ? NAME(log_of_ratio)(mantissas[zero][i], mantissas[one][i], gap)
                                      : gap * (real)LN_2;
        }
    }
}

/* Returns whether any row is unsure. */
APART int NAME(sums)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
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
        EACH(i) leader[i] = ALL(NAME(trusted));
        for (const sepcore_factor *factor = stage->factors; factor < stage->factors + stage->n_factors; factor++) {
            NAME(score_all)(stage->form, factor, &rows, terms);
            NAME(add_sides)(stage, factor, rows.gain, terms);
            if (has_mantissas)
                NAME(take_ratios)(*factor, terms, 1, values, rows.pitch, leader);
            else
                NAME(take_ratios)(*factor, terms, 0, values, rows.pitch, leader);
            rows.z += factor->n_dims * rows.pitch;
        }
        EACH(i) least[i] = total[i] = SIZE((&AT(values))[i]);
        for (ptrdiff_t column = 1; column < stage->n_columns; column++)
            EACH(i) {
                const reals size = SIZE((&AT(values + column * rows.pitch))[i]);
                least[i] = NAME(lesser)(size, least[i]), total[i] += size;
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
