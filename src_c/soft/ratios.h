/* Log-likelihood ratios from sums, as columns of `values`, for the type that reals.h names. Each lane is a row. */

/* The group at a place, which is counted in the bytes of the largest groups. */
#define PLACE(terms, place) ((reals *)((char *)(terms) + (size_t)(place) / (SEPCORE_GROUP_BYTES / sizeof(group))))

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
        const reals *const a = PLACE(exponents, step[0]), *const b = PLACE(exponents, step[1]);
        const reals *const of_a = PLACE(mantissas, step[0]), *const of_b = PLACE(mantissas, step[1]);
        reals *const to = PLACE(exponents, step[2]), *const of_sum = PLACE(mantissas, step[2]);
        EACH(i) {
            const reals top = AT_LEAST(a[i], b[i]);
            of_sum[i] = FUSED(of_b[i], NAME(power)(b[i] - top), of_a[i] * NAME(power)(a[i] - top)), to[i] = top;
        }
    }
}

/* log2(2^a + 2^b) is the larger plus log2(1 + 2^-t) for t = |a - b|. That is within 9.3e-5 of the square of a
 * polynomial in min(t, 14). Where `is_near` is given, only those lanes get it. */
INLINE void NAME(add_logarithms)(group *terms, const int32_t *step, const int32_t *stop, const real_bits *is_near)
{
    static const real c[] = {SEPCORE_SOFTPLUS_ROOT};
    for (; step < stop; step += 3) {
        const reals *const a = hidden(PLACE(terms, step[0])), *const b = hidden(PLACE(terms, step[1]));
        reals *const to = PLACE(terms, step[2]);
        UNROLLED for (int pair = 0; pair < GROUP; pair += 2) {
            reals top[2], t[2], line[2], root[2];
            BOTH(i) {
                reals x = a[pair + i], y = b[pair + i];
#if SEPCORE_X86 && LANES > 2
                /* GCC would load each twice. */
                __asm__("" : "+v"(x), "+v"(y));
#endif
                top[i] = AT_LEAST(x, y), t[i] = NAME(size_within)(x - y, ALL(14));
            }
            BOTH(i) line[i] = FUSED(t[i], ALL(c[0]), ALL(c[1]));
            BOTH(i) root[i] = FUSED(t[i], line[i], ALL(c[2]));
            BOTH(i) root[i] = FUSED(root[i], root[i], ALL(c[3]));
            BOTH(i) root[i] = FUSED(root[i], line[i], ALL(c[4]));
            BOTH(i) root[i] = FUSED(root[i], root[i], ALL(c[5]));
            BOTH(i) root[i] = is_near ? (reals)((real_bits)root[i] & is_near[pair + i]) : root[i];
            BOTH(i) to[pair + i] = FUSED(root[i], root[i], top[i]);
        }
    }
}

INLINE void NAME(keep_larger)(group *terms, const int32_t *step, const int32_t *stop)
{
    for (; step < stop; step += 3) {
        const reals *const a = PLACE(terms, step[0]), *const b = hidden(PLACE(terms, step[1]));
        reals *const to = PLACE(terms, step[2]);
        EACH(i) to[i] = AT_LEAST(a[i], b[i]);
    }
}

INLINE void NAME(add_sides)(const sepcore_stage *stage, ptrdiff_t n_components, const reals *gain,
                            const real far_gains[2], group *terms)
{
    const int32_t *step = stage->steps, *const stop = step + 3 * stage->n_steps;
    if (stage->max_log)
        NAME(keep_larger)(terms, step, stop);
    else if (PRECISE || !stage->adds_logarithms) {
        NAME(split)(terms, terms + stage->n_places, n_components);
        NAME(add_mantissas)(terms, terms + stage->n_places, step, stop);
    } else {
        reals least = ALL(INFINITY);
        EACH(i) least = AT_MOST(gain[i], least);
        for (const int32_t *run = stage->runs; step < stop; run += 3) {
            const int32_t *const start = step, tier = run[1];
            step += 3 * run[0];
            if (!tier)
                NAME(add_logarithms)(terms, start, step, NULL);
            else if (!sign_bits((chars)(least < far_gains[tier - 1])))
                NAME(keep_larger)(terms, run[2] ? step : start, step);
            else {
                real_bits is_near[GROUP];
                EACH(i) is_near[i] = (real_bits)(gain[i] < far_gains[tier - 1]);
                NAME(add_logarithms)(terms, start, step, is_near);
            }
        }
    }
}

/* Writes the ratios. Notes the least size of one, and the sum of the sizes. */
INLINE void NAME(take_ratios)(const sepcore_stage *stage, const group *terms, const int has_mantissas, real *values,
                              ptrdiff_t pitch, reals *restrict least, reals *restrict total)
{
    const group *const mantissas = terms + stage->n_places;
    const int32_t *side = stage->sides;
    for (const int32_t *const stop = side + 2 * stage->n_columns; side < stop; side += 2, values += pitch) {
        const reals *const zero = PLACE(terms, side[0]), *const one = PLACE(terms, side[1]);
        const reals *const of_zero = PLACE(mantissas, side[0]), *const of_one = PLACE(mantissas, side[1]);
        EACH(i) {
            const reals gap = zero[i] - one[i];
            const reals ratio = has_mantissas ? NAME(log_of_ratio)(of_zero[i], of_one[i], gap) : gap * (real)LN_2;
            (&AT(values))[i] = ratio, least[i] = NAME(lesser)(SIZE(ratio), least[i]), total[i] += SIZE(ratio);
        }
    }
}

/* For vector i of the rows: `least` and `total` are of their ratios' sizes, and `leader` is the least of the factors'
 * best scores. A side lies |ratio| / ln 2 below that. The bound is concave in the depth, so if the smallest ratio
 * allows it, the others do too. */
INLINE real_bits NAME(are_sure)(const NAME(bound) *bound, sepcore_score_form form, NAME(rows) rows, int i, reals least,
                                reals total, reals leader)
{
    /* A linear score that is not trusted has a larger error than this. */
    const reals largest_error = ALL(PRECISE ? NAME(trusted) : 0.125), tolerance = ALL(bound->tolerance);
    const reals lowest = FUSED(least, ALL(-1 / LN_2), leader);
    const reals error = NAME(score_error)(bound, form, rows.size[i], rows.gain[i], lowest);
    const reals allowed = AT_MOST(FUSED(least, tolerance, tolerance), largest_error);
    return (real_bits)((error < allowed) & (total - leader < NAME(trusted)));
}

/* Returns whether any row is unsure. */
APART int NAME(sums)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
                     sepcore_stream ahead)
{
    const NAME(bound) bound = NAME(bound_of)(stage);
    const int has_mantissas = !stage->max_log && (PRECISE || !stage->adds_logarithms);
    const sepcore_factor *const first = stage->factors, *const stop = first + stage->n_factors;
    const real far_gains[] = {(real)stage->far_gains[0], (real)stage->far_gains[1]};
    group *const terms = work->scratch;
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP_ROWS) {
        sepcore_prefetch(&ahead, GROUP_ROWS);
        NAME(rows) rows = NAME(rows_at)(work, row);
        real *const values = (real *)work->values + row;
        group least, total, leader;
        ptrdiff_t n_components = 0;
        for (const sepcore_factor *factor = first; factor < stop; rows.z += factor++->n_dims * rows.pitch) {
            stage->form == SEPCORE_DISTANCE ? NAME(score_levels)(factor, rows, terms + n_components)
                                            : NAME(score_all)(stage->form, factor, rows, terms + n_components);
            n_components += factor->n_components;
        }
        NAME(add_sides)(stage, n_components, rows.gain, far_gains, terms);
        EACH(i) least[i] = leader[i] = ALL(NAME(trusted)), total[i] = ALL(0);
        if (has_mantissas)
            NAME(take_ratios)(stage, terms, 1, values, rows.pitch, least, total);
        else
            NAME(take_ratios)(stage, terms, 0, values, rows.pitch, least, total);
        const real *z = (real *)work->z + row;
        for (const sepcore_factor *factor = first; factor < stop; factor++, z += rows.pitch) {
            const int32_t *const side = stage->sides + 2 * factor->columns[0];
            EACH(i) leader[i] = AT_MOST(AT_LEAST(PLACE(terms, side[0])[i], PLACE(terms, side[1])[i]), leader[i]);
            for (ptrdiff_t bit = 0; bit < factor->n_odd; bit++) {
                real_bits *const column = (real_bits *)(values + factor->columns[bit] * rows.pitch);
                EACH(i) column[i] ^= (real_bits)(&AT(z))[i] & (real_bits)ALL(-0.0);
            }
        }
        EACH(i) all_sure &= NAME(mark)(work->unsure + row + i * REAL_LANES,
                                       NAME(are_sure)(&bound, stage->form, rows, i, least[i], total[i], leader[i]));
    }
    return any_set((bits)~all_sure);
}
