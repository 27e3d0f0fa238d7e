/* Scores, their error bound, exponentials and logarithms, for the type that reals.h names. Each lane is a row. */

/* No score or error beyond this is trusted. Sums of doubles then cannot overflow, and floats still have a fraction. */
static const real NAME(trusted) = PRECISE ? 1e280 : 0x1p20;

/* The coordinates, sizes and gains of one group of rows. */
typedef struct {
    const real *z;
    ptrdiff_t pitch;
    const reals *size, *gain;
} NAME(rows);

INLINE NAME(rows) NAME(rows_at)(const sepcore_soft_work *work, ptrdiff_t row)
{
    static const union {
        real numbers[4 * REAL_LANES];
        reals vectors[4];
    } ones = {{[0 ... 4 * REAL_LANES - 1] = 1}};
    const reals *gain = work->noise.data ? &AT((real *)work->gain + row) : ones.vectors;
    return (NAME(rows)){(real *)work->z + row, work->pitch, &AT((real *)work->size + row), gain};
}

#define Z(dim, i) (&AT(rows.z + (dim) * rows.pitch))[i]
#define ALONG(i) UNROLLED for (int i = 0; i < n_vectors; i++)

/* For up to four vectors of rows. */
INLINE void NAME(score)(const sepcore_factor *factor, ptrdiff_t k, NAME(rows) rows, reals *restrict score,
                        const sepcore_score_form form, const ptrdiff_t n_dims, const int n_vectors)
{
    const real *const own = (const real *)factor->parameters + k * (1 + n_dims), *const vector = own + 1;
    ALONG(i) score[i] = ALL(own[0]);
    if (form == SEPCORE_LINEAR) {
        for (ptrdiff_t dim = 0; dim < n_dims; dim++)
            ALONG(i) score[i] = FUSED(ALL(vector[dim]), Z(dim, i), score[i]);
        return;
    }
    if (form == SEPCORE_DISTANCE) {
        ALONG(i) score[i] = FUSED(-((Z(0, i) - vector[0]) * (Z(0, i) - vector[0])), rows.gain[i], score[i]);
        return;
    }
    reals squares[4] = {{0}}, white[4];
    const real *w = (const real *)factor->whiteners + factor->kinds[k] * (n_dims * (n_dims + 1) / 2);
    for (ptrdiff_t last = 0; last < n_dims; w += ++last) {
        ALONG(i) white[i] = w[0] * (Z(0, i) - vector[0]);
        for (ptrdiff_t dim = 1; dim <= last; dim++)
            ALONG(i) white[i] = FUSED(ALL(w[dim]), Z(dim, i) - vector[dim], white[i]);
        ALONG(i) squares[i] = FUSED(white[i], white[i], squares[i]);
    }
    /* A score that overflows, perhaps to NaN, is raised to one that is too low to be trusted. */
    ALONG(i) score[i] = AT_LEAST(FUSED(-squares[i], rows.gain[i], score[i]), ALL(-2 * NAME(trusted)));
}

#undef Z
#undef ALONG

INLINE void NAME(score_each)(sepcore_factor factor, NAME(rows) rows, group *restrict scores,
                             const sepcore_score_form form, const ptrdiff_t n_dims)
{
    for (ptrdiff_t k = 0; k < factor.n_components; k++) {
        group score;
        NAME(score)(&factor, k, rows, score, form, n_dims, GROUP);
        EACH(i) scores[k][i] = score[i];
    }
}

/* For an axis of a grid. */
INLINE void NAME(score_levels)(const sepcore_factor *axis, NAME(rows) rows, group *scores)
{
    group z, gain;
    EACH(i) z[i] = axis->n_odd ? SIZE((&AT(rows.z))[i]) : (&AT(rows.z))[i], gain[i] = rows.gain[i];
    NAME(score_each)(*axis, (NAME(rows)){.z = (real *)z, .gain = gain}, scores, SEPCORE_DISTANCE, 1);
}

APART void NAME(score_all)(sepcore_score_form form, const sepcore_factor *factor, NAME(rows) rows, group *scores)
{
    const ptrdiff_t n_dims = factor->n_dims;
    /* Points in the plane get loops of their own. */
    if (LANES > 2 && n_dims == 2)
        form == SEPCORE_LINEAR ? NAME(score_each)(*factor, rows, scores, SEPCORE_LINEAR, 2)
                               : NAME(score_each)(*factor, rows, scores, SEPCORE_QUADRATIC, 2);
    else
        form == SEPCORE_LINEAR ? NAME(score_each)(*factor, rows, scores, SEPCORE_LINEAR, n_dims)
                               : NAME(score_each)(*factor, rows, scores, SEPCORE_QUADRATIC, n_dims);
}

/* The numbers of a stage's error bound, in its own type. */
typedef struct {
    real root_error, gain_error, depth_error, error, shallowest, tolerance;
} NAME(bound);

INLINE NAME(bound) NAME(bound_of)(const sepcore_stage *s)
{
    return (NAME(bound)){(real)s->root_error, (real)s->gain_error, (real)s->depth_error,
                         (real)s->error,      (real)s->shallowest, (real)s->tolerance};
}

/* For the scores from `lowest` upwards; see sepcore_stage. */
INLINE reals NAME(score_error)(const NAME(bound) *bound, sepcore_score_form form, reals size, reals gain, reals lowest)
{
    const reals linear = FUSED(size * bound->gain_error, gain, ALL(bound->error));
    if (form == SEPCORE_LINEAR)
        return linear;
    const reals depth = bound->shallowest - lowest;
    /* Halving the exponent gives a number between the square root and 1.07 times it. */
    const reals root = (reals)(((real_bits)(gain * depth) >> 1) + ((real_bits)ALL(1) >> 1));
    return FUSED(size * bound->root_error, root, FUSED(depth, ALL(bound->depth_error), linear));
}

/* 2^f for |f| <= 1/2, by Taylor's series. The relative error is under 6e-5 for degree 4, 2e-7 for degree 6 and 4e-13
 * for degree 10. */
INLINE reals NAME(exp2_near_zero)(reals f, const int degree)
{
    long double terms[11] = {1};
    UNROLLED for (int n = 1; n <= degree; n++)
        terms[n] = terms[n - 1] * LN_2 / n;
    reals sum = ALL(terms[degree]);
    UNROLLED for (int n = degree - 1; n >= 0; n--)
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
    UNROLLED for (int n = n_terms - 2; n >= 0; n--)
        sum = FUSED(sum, square, ALL(2.0 / (2 * n + 1)));
    return FUSED(shift, ALL(LN_2), s * sum);
}

/* Notes which rows of a vector are `sure`, and returns it. */
INLINE real_bits NAME(mark)(int32_t *marks, real_bits sure)
{
    *(__typeof__(LOW_WORDS(sure)) *)marks = LOW_WORDS(sure);
    return sure;
}
