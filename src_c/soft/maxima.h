/* Max-log ratios as columns of `values`, for the type that reals.h names. Each lane is a row.
 *
 * A factor has one component for each pattern of its bits, at the index that the pattern spells, with the first column
 * lowest. So the lowest bit's sides are the even and the odd terms, and the larger of each pair is a term for the other
 * bits. The first two bits are settled as the scores are formed, since storing a score costs more than forming it. */

/* What turns a gap between scores into a ratio, and the least and the sum of the ratios' sizes. */
typedef struct {
    reals unit[2], least[2], total[2];
} NAME(sizes);

INLINE void NAME(put_ratios)(const reals zero[2], const reals one[2], real *column, NAME(sizes) *sizes)
{
    BOTH(i) {
        const reals ratio = (&AT(column))[i] = (zero[i] - one[i]) * sizes->unit[i];
        sizes->least[i] = NAME(lesser)(SIZE(ratio), sizes->least[i]), sizes->total[i] += SIZE(ratio);
    }
}

/* Leaves the largest score in the first term. `n_dims` is 0 unless it is known, and at most 2. */
INLINE void NAME(maxima_of_factor)(const sepcore_factor factor, NAME(rows) rows, reals (*terms)[2], real *values,
                                   NAME(sizes) *sizes, const sepcore_score_form form, const int n_dims)
{
    const ptrdiff_t pitch = rows.pitch;
    reals z[2][2], gain[2] = {rows.gain[0], rows.gain[1]}, sides[4][2], s[4][2];
    UNROLLED for (int dim = 0; dim < n_dims; dim++)
        BOTH(i) z[dim][i] = (&AT(rows.z + dim * pitch))[i];
    if (n_dims)
        rows = (NAME(rows)){.z = (real *)z, .pitch = 2 * REAL_LANES, .gain = gain};
    FOUR(side) BOTH(i) sides[side][i] = ALL(-INFINITY);
    ptrdiff_t n_terms = 0;
    for (ptrdiff_t k = 0; k < factor.n_components; k += 4, n_terms++) {
        if (n_dims)
            FOUR(j) NAME(score)(&factor, k + j, rows, s[j], form, n_dims, 2);
        else
            _Pragma("GCC unroll 1") for (int j = 0; j < 4; j++)
                NAME(score)(&factor, k + j, rows, s[j], form, factor.n_dims, 2);
        BOTH(i) {
            const reals halves[2] = {AT_LEAST(s[0][i], s[1][i]), AT_LEAST(s[2][i], s[3][i])};
            BOTH(side) sides[side][i] = AT_LEAST(sides[side][i], AT_LEAST(s[side][i], s[2 + side][i]));
            BOTH(side) sides[2 + side][i] = AT_LEAST(sides[2 + side][i], halves[side]);
            terms[n_terms][i] = AT_LEAST(halves[0], halves[1]);
        }
    }
    const int32_t *column = factor.columns;
    BOTH(bit) NAME(put_ratios)(sides[2 * bit], sides[2 * bit + 1], values + *column++ * pitch, sizes);
    while (n_terms /= 2) {
        BOTH(i) sides[0][i] = terms[0][i], sides[1][i] = terms[1][i], terms[0][i] = AT_LEAST(sides[0][i], sides[1][i]);
        for (ptrdiff_t k = 1; k < n_terms; k++)
            BOTH(i) {
                BOTH(side) sides[side][i] = AT_LEAST(sides[side][i], terms[2 * k + side][i]);
                terms[k][i] = AT_LEAST(terms[2 * k][i], terms[2 * k + 1][i]);
            }
        NAME(put_ratios)(sides[0], sides[1], values + *column++ * pitch, sizes);
    }
}

INLINE int NAME(maxima_of)(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows,
                           sepcore_stream ahead, const sepcore_score_form form, const int n_dims)
{
    const NAME(bound) bound = NAME(bound_of)(stage);
    const sepcore_factor *const first = stage->factors;
    const sepcore_factor *const stop = first + (form == SEPCORE_DISTANCE ? stage->n_factors : 1);
    const int scales_ratios = form == SEPCORE_LINEAR && first->n_dims == stage->n_dims;
    reals(*const terms)[2] = work.scratch;
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += 2 * REAL_LANES) {
        sepcore_prefetch(&ahead, 2 * REAL_LANES);
        NAME(rows) rows = NAME(rows_at)(&work, row);
        NAME(sizes) sizes;
        reals leader[2];
        BOTH(i) sizes.unit[i] = (scales_ratios ? rows.gain[i] : ALL(1)) * (real)LN_2;
        BOTH(i) sizes.least[i] = leader[i] = ALL(NAME(trusted)), sizes.total[i] = ALL(0);
        for (const sepcore_factor *factor = first; factor < stop; factor++, rows.z += rows.pitch) {
            NAME(maxima_of_factor)(*factor, rows, terms, (real *)work.values + row, &sizes, form, n_dims);
            BOTH(i) leader[i] = AT_MOST(terms[0][i], leader[i]);
        }
        BOTH(i) {
            const real_bits sure = NAME(are_sure)(&bound, form, rows, i, sizes.least[i], sizes.total[i], leader[i]);
            all_sure &= NAME(mark)(work.unsure + row + i * REAL_LANES, sure);
        }
    }
    return any_set((bits)~all_sure);
}

/* Returns whether any row is unsure. In floats, axes and points in the plane get loops of their own. */
APART int NAME(maxima)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
                       sepcore_stream ahead)
{
    if (LANES > 2 && !PRECISE && stage->form == SEPCORE_DISTANCE)
        return NAME(maxima_of)(stage, *work, n_rows, ahead, SEPCORE_DISTANCE, 1);
    if (LANES > 2 && !PRECISE && stage->form == SEPCORE_LINEAR && stage->factors->n_dims == 2)
        return NAME(maxima_of)(stage, *work, n_rows, ahead, SEPCORE_LINEAR, 2);
    return NAME(maxima_of)(stage, *work, n_rows, ahead, stage->form, 0);
}
