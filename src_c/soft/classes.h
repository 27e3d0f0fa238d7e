/* The most probable class, and the probabilities. Each lane is a row. All return whether any row is unsure. */

/* The class takes the place of a score's last bits, so that the best two need no more than maxima. Linear scores that
 * matter are positive, and the others count as zero. */
INLINE void keep_best_two(floats score, int32_t class, int32_t mask, floats *best, floats *second, const int is_linear)
{
    const floats key = (floats)(((words)score & ~mask) | class);
    *second = is_linear ? greater_float(lesser_float(key, *best), *second)
                        : floats_at_least(floats_at_most(key, *best), *second);
    *best = is_linear ? greater_float(key, *best) : floats_at_least(key, *best);
}

/* A score that overflows needs a larger gap than counts here. */
INLINE unsigned_words pick_best(const sepcore_soft_work *work, ptrdiff_t row, floats best, floats second, floats least_gap,
                                int32_t mask)
{
    const words sure = floats_at_most(best - second, splat_float(1e20f)) > least_gap;
    *(words *)(work->picks + row) = (words)best & mask & sure;
    return mark_float(work->unsure + row, (unsigned_words)sure);
}

INLINE int nearest_of(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows, sepcore_stream ahead,
                      const sepcore_score_form form)
{
    const sepcore_factor factor = stage->factors[0];
    const bound_float bound = bound_of_float(stage);
    const int32_t mask = stage->class_mask;
    unsigned_words all_sure = ~(unsigned_words){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP * FLOAT_LANES) {
        sepcore_prefetch(&ahead, GROUP * FLOAT_LANES);
        const rows_float rows = rows_at_float(&work, row);
        group_float best, second, score, top;
        EACH(i) best[i] = second[i] = splat_float(form == SEPCORE_LINEAR ? 0 : -2 * trusted_float), top[i] = best[i];
        for (ptrdiff_t k = 0; k < factor.n_components; k++) {
            score_float(&factor, k, rows, score, form, factor.n_dims);
            if (k && factor.classes[k - 1] == factor.classes[k])
                EACH(i) score[i] = floats_at_least(score[i], top[i]);
            if (factor.classes[k + 1] == factor.classes[k])
                EACH(i) top[i] = score[i];
            else
                EACH(i) keep_best_two(score[i], factor.classes[k], mask, &best[i], &second[i], form == SEPCORE_LINEAR);
        }
        EACH(i) {
            const floats error = score_error_float(&bound, form, rows.size[i], splat_float(1), second[i]);
            all_sure &= pick_best(&work, row + i * FLOAT_LANES, best[i], second[i], 4 * error + (float)stage->lead, mask);
        }
    }
    return any_set((bits)~all_sure);
}

/* The same for lines in the plane with a class each. Two vectors of rows stay in registers. */
INLINE int nearest_in_plane(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows,
                            sepcore_stream ahead)
{
    const sepcore_factor factor = stage->factors[0];
    const float per_size = (float)(4 * stage->gain_error), least_gap = (float)(4 * stage->error);
    const int32_t mask = stage->class_mask;
    unsigned_words all_sure = ~(unsigned_words){0};
    for (ptrdiff_t row = 0; row < n_rows; row += 2 * FLOAT_LANES) {
        sepcore_prefetch(&ahead, 2 * FLOAT_LANES);
        const floats *const x = (floats *)((float *)work.z + row), *const size = (floats *)((float *)work.size + row);
        const floats *const y = (floats *)((float *)work.z + work.pitch + row);
        const float *line = factor.parameters;
        floats best[2] = {{0}}, second[2] = {{0}};
        for (ptrdiff_t k = 0; k < factor.n_components; k++, line += 3)
            UNROLLED for (int i = 0; i < 2; i++) {
                const floats part = multiply_add_floats(splat_float(line[1]), x[i], splat_float(line[0]));
                keep_best_two(multiply_add_floats(splat_float(line[2]), y[i], part), factor.classes[k], mask, &best[i],
                              &second[i], 1);
            }
        UNROLLED for (int i = 0; i < 2; i++) {
            const floats gap = multiply_add_floats(size[i], splat_float(per_size), splat_float(least_gap));
            all_sure &= pick_best(&work, row + i * FLOAT_LANES, best[i], second[i], gap, mask);
        }
    }
    return any_set((bits)~all_sure);
}

OUT_OF_LINE int nearest(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
                        sepcore_stream ahead)
{
    if (stage->form != SEPCORE_LINEAR)
        return nearest_of(stage, *work, n_rows, ahead, SEPCORE_QUADRATIC);
    return stage->n_dims == 2 && !stage->lead ? nearest_in_plane(stage, *work, n_rows, ahead)
                                              : nearest_of(stage, *work, n_rows, ahead, SEPCORE_LINEAR);
}

/* Fills a column of `values` for each class, or `picks`. */
INLINE int posteriors_of(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows,
                         sepcore_stream ahead, const int degree)
{
    const sepcore_factor factor = stage->factors[0];
    const bound_double bound = bound_of_double(stage);
    const int is_picking = stage->method == SEPCORE_MOST_PROBABLE;
    /* A term under the results' least normal number counts as zero. */
    const vec least = splat(degree == 10 ? -1021 : -125);
    /* A lead of so many powers of two leaves all other components under 2^-40 together. */
    const double decisive = 60, rounder = 0x1.8p52 + 1023;
    const ptrdiff_t n_classes = is_picking ? factor.classes[factor.n_components - 1] + 1 : stage->n_columns;
    group_double *const scores = work.scratch;
    unsigned_bits all_sure = ~(unsigned_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP * LANES) {
        sepcore_prefetch(&ahead, GROUP * LANES);
        const rows_double rows = rows_at_double(&work, row);
        double *const values = (double *)work.values + row;
        score_all_double(stage->form, &factor, &rows, scores);
        group_double top, second, total, pick = {{0}};
        EACH(i) top[i] = second[i] = splat(-trusted_double), total[i] = splat(0);
        for (ptrdiff_t k = 0; k < factor.n_components; k++)
            EACH(i) {
                second[i] = at_least(second[i], at_most(top[i], scores[k][i]));
                top[i] = at_least(top[i], scores[k][i]);
            }
        EACH(i) {
            const vec error = score_error_double(&bound, stage->form, rows.size[i], rows.gain[i], second[i]);
            const vec allowed = at_least((top[i] - second[i] - decisive) / 4, splat(bound.tolerance));
            const bits sure = (error <= allowed) & (error < trusted_double) & (top[i] > -trusted_double);
            all_sure &= mark_double(work.unsure + row + i * LANES, (unsigned_bits)sure);
        }
        for (ptrdiff_t class = 0, k = 0; class < n_classes; class++) {
            group_double sum = {{0}};
            for (; factor.classes[k] == class; k++)
                EACH(i) {
                    const vec below = at_least(scores[k][i] - top[i], least), rounded = below + rounder;
                    const vec power = only_where(below > least, (vec)((unsigned_bits)rounded << 52));
                    sum[i] = multiply_add(exp2_near_zero_double(below - (rounded - rounder), degree), power, sum[i]);
                }
            if (is_picking)
                EACH(i) {
                    pick[i] = at_least(only_where(sum[i] > total[i], splat((double)class)), pick[i]);
                    total[i] = at_least(sum[i], total[i]);
                }
            else
                EACH(i) store(values + class * work.pitch + i * LANES, sum[i]), total[i] += sum[i];
        }
        if (is_picking) {
            EACH(i) store_ints(work.picks + row + i * LANES, low_halves(pick[i] + 0x1.8p52));
            continue;
        }
        EACH(i) total[i] = 1 / total[i];
        for (double *column = values; column < values + n_classes * work.pitch; column += work.pitch)
            EACH(i) store(column + i * LANES, load(column + i * LANES) * total[i]);
    }
    return any_set((bits)~all_sure);
}

OUT_OF_LINE int posteriors(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows,
                           sepcore_stream ahead)
{
    return stage->method == SEPCORE_POSTERIORS && work->out_type == SEPCORE_FLOAT32
               ? posteriors_of(stage, *work, n_rows, ahead, 6)
               : posteriors_of(stage, *work, n_rows, ahead, 10);
}
