/* Scores and log-likelihood ratios, for the type that reals.h names. Each lane is a row. */

typedef reals NAME(group)[GROUP];
#define group NAME(group)

/* 2^f for |f| <= 1/2, by Taylor's series. The relative error is under 6e-5 for degree 4, 2e-7 for degree 6 and 4e-13
 * for degree 10. */
INLINE reals NAME(exp2_near_zero)(reals f, const int degree)
{
    long double terms[11] = {1};
    for (int n = 1; n <= degree; n++)
        terms[n] = terms[n - 1] * LN_2 / n;
    reals sum = ALL(terms[degree]);
    for (int n = degree - 1; n >= 0; n--)
        sum = FUSED(sum, f, ALL(terms[n]));
    return sum;
}

/* ln(a / b) + ln 2 * shift, for a and b within 2^±50. The error is under 2e-13 for doubles and 4e-6 for floats,
 * besides the rounding of the result. Scaling b by a power of two puts a / b within [2/3, 3/2], and the logarithm is
 * then 2 atanh(s) for s = (a - b) / (a + b), a short series since |s| <= 1/5. */
INLINE reals NAME(log_of_ratio)(reals a, reals b, reals shift)
{
    const real_bits one = (real_bits)ALL(1);
    const real_bits power = ((real_bits)a - (real_bits)b + (real_bits)ALL(1.5)) >> FRACTION_BITS;
    b = (reals)((real_bits)b - one + (power << FRACTION_BITS));
    shift += (reals)(power | (real_bits)ALL(ROUNDER - BIAS)) - ROUNDER;
    const reals s = (a - b) / (a + b), square = s * s;
    const int n_terms = PRECISE ? 8 : 3;
    reals sum = ALL(2.0 / (2 * n_terms - 1));
    for (int n = n_terms - 2; n >= 0; n--)
        sum = FUSED(sum, square, ALL(2.0 / (2 * n + 1)));
    return FUSED(shift, ALL(LN_2), s * sum);
}

INLINE void NAME(score_linear)(const sepcore_factor *factor, const group *restrict z, group *restrict scores,
                               const ptrdiff_t n_dims)
{
    const real *next = factor->parameters;
    for (ptrdiff_t k = 0, q = factor->n_components; k < q; k++, next += 1 + n_dims) {
        group sum;
        EACH(i) sum[i] = ALL(next[0]);
        for (ptrdiff_t dim = 0; dim < n_dims; dim++)
            EACH(i) sum[i] = FUSED(ALL(next[1 + dim]), z[dim][i], sum[i]);
        EACH(i) scores[k][i] = sum[i];
    }
}

INLINE void NAME(score_quadratic)(const sepcore_factor *factor, const group *restrict z, group *restrict scores,
                                  const ptrdiff_t n_dims)
{
    /* A score that overflows is raised to this, which is too low to be trusted. */
    const reals lowest = ALL(PRECISE ? -1e300 : -0x1p21);
    const real *next = factor->parameters;
    for (ptrdiff_t k = 0, q = factor->n_components; k < q; k++) {
        group sum;
        EACH(i) sum[i] = ALL(next[0]);
        const real *mean = next + 1;
        next += 1 + n_dims;
        for (ptrdiff_t last = 0; last < n_dims; last++) {
            group white;
            EACH(i) white[i] = *next * (z[0][i] - mean[0]);
            for (ptrdiff_t dim = 1; dim <= last; dim++)
                EACH(i) white[i] = FUSED(ALL(next[dim]), z[dim][i] - mean[dim], white[i]);
            EACH(i) sum[i] = FUSED(-white[i], white[i], sum[i]);
            next += last + 1;
        }
        EACH(i) scores[k][i] = AT_LEAST(sum[i], lowest);
    }
}

/* Scores the rows whose first coordinate is at `z`. The usual numbers of dimensions get loops of their own. */
INLINE void NAME(score)(const sepcore_factor *factor, const double *z, ptrdiff_t pitch, group *scores)
{
    const ptrdiff_t n = factor->n_dims;
    group *const rounded = scores + factor->n_components;
    for (ptrdiff_t dim = 0; dim < n; dim++)
        EACH(i) rounded[dim][i] = LOAD_DOUBLES(z + dim * pitch + i * REAL_LANES);
#define FOR_DIMS(function) \
    (n == 1   ? function(factor, rounded, scores, 1) \
     : n == 2 ? function(factor, rounded, scores, 2) \
              : function(factor, rounded, scores, n))
    factor->is_quadratic ? FOR_DIMS(NAME(score_quadratic)) : FOR_DIMS(NAME(score_linear));
}

/* A bound on the error of the scores from `lowest` upwards; see sepcore_factor. */
INLINE reals NAME(score_error)(const sepcore_factor *factor, reals row_error, reals lowest)
{
    if (!factor->is_quadratic)
        return row_error + (real)factor->error;
    const reals depth = (real)SEPCORE_SHALLOWEST - lowest;
    /* Halving the exponent gives a number between the square root and 1.07 times it. */
    const reals root = (reals)(((real_bits)depth + (real_bits)ALL(1)) >> 1);
    return FUSED(row_error, root, depth * (real)factor->error);
}

/* The largest of the listed values, and Σ mantissa * 2^(value - largest) unless `mantissas` is NULL. Each sum has
 * its own scale, so none underflows, however unlikely its side of the bit is. */
INLINE void NAME(add_side)(const group *values, const group *mantissas, const int32_t *first, const int32_t *stop,
                           reals *restrict largest, reals *restrict sum)
{
    EACH(i) largest[i] = values[*first][i], sum[i] = ALL(0);
    for (const int32_t *k = first + 1; k < stop; k++)
        EACH(i) largest[i] = AT_LEAST(largest[i], values[*k][i]);
    for (const int32_t *k = first; mantissas && k < stop; k++)
        EACH(i) {
            /* The floats that are trusted are small enough for the shorter form. */
            const reals exponent =
                PRECISE ? (values[*k][i] - largest[i]) + ROUNDER : values[*k][i] + (ROUNDER - largest[i]);
            const reals power = (reals)((real_bits)AT_LEAST(exponent, ALL(ROUNDER - BIAS)) << FRACTION_BITS);
            sum[i] = FUSED(mantissas[*k][i], power, sum[i]);
        }
}

INLINE int NAME(log_ratios)(const sepcore_factor *given_factor, const sepcore_bits *map,
                            const sepcore_soft_block *given_block, sepcore_stream streams[2], const int max_log)
{
    /* Copies, which no store can change. */
    const sepcore_factor factor = *given_factor;
    const sepcore_soft_block block = *given_block;
    const ptrdiff_t q = factor.n_components;
    /* A score that has overflowed, or is beyond 2^21 as a float, has a larger error than this. */
    const reals largest_error = ALL(PRECISE ? LARGEST_TRUSTED : 0.25), tolerance = ALL(block.tolerance);
    group *const scores = block.scratch, *const mantissas = scores + q;
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < block.n_rows; row += GROUP * REAL_LANES) {
        sepcore_prefetch(streams, GROUP * REAL_LANES), sepcore_prefetch(streams + 1, GROUP * REAL_LANES);
        NAME(score)(&factor, block.z + factor.first_dim * block.pitch + row, block.pitch, scores);
        /* One exponential for each component serves every bit: 2^score is a mantissa and a whole power. */
        for (ptrdiff_t k = 0; !max_log && k < q; k++)
            EACH(i) {
                const reals whole = (scores[k][i] + ROUNDER) - ROUNDER, rest = scores[k][i] - whole;
                const reals fraction = PRECISE ? AT_MOST(AT_LEAST(rest, ALL(-0.5)), ALL(0.5)) : rest;
                scores[k][i] = whole, mantissas[k][i] = NAME(exp2_near_zero)(fraction, PRECISE ? 10 : 4);
            }
        group row_error;
        real_bits sure[GROUP];
        EACH(i) row_error[i] = LOAD_DOUBLES(block.error + row + i * REAL_LANES), sure[i] = ~(real_bits){0};
        for (ptrdiff_t bit = 0; bit < map->n_bits; bit++) {
            const int32_t *zeros = map->components + bit * q, *ones = zeros + map->n_zeros[bit];
            reals *const column = (reals *)((real *)block.values + map->columns[bit] * block.pitch + row);
            group top[2], sum[2];
            NAME(add_side)(scores, max_log ? NULL : mantissas, zeros, ones, top[0], sum[0]);
            NAME(add_side)(scores, max_log ? NULL : mantissas, ones, zeros + q, top[1], sum[1]);
            EACH(i) {
                const reals gap = top[0][i] - top[1][i];
                const reals ratio = max_log ? gap * (real)LN_2 : NAME(log_of_ratio)(sum[0][i], sum[1][i], gap);
                column[i] = PRECISE ? AT_MOST(AT_LEAST(ratio, ALL(-map->largest)), ALL(map->largest)) : ratio;
                const reals allowed = AT_MOST(FUSED(SIZE(ratio), tolerance, tolerance), largest_error);
                const reals error = NAME(score_error)(&factor, row_error[i], AT_MOST(top[0][i], top[1][i]));
                sure[i] &= (real_bits)(error < allowed);
            }
        }
        EACH(i) {
            __typeof__(LOW_WORDS(sure[i])) *const unsure = (void *)(block.unsure + row + i * REAL_LANES);
            *unsure = factor.first_dim ? *unsure | ~LOW_WORDS(sure[i]) : ~LOW_WORDS(sure[i]);
            all_sure &= sure[i];
        }
    }
    return any_set((bits)~all_sure);
}

#undef group
