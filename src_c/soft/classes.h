/* The most probable class, and the probabilities. Each lane is a row. All return whether any row is unsure. */

/* The class takes the place of a score's last bits, so that the best two need no more than maxima. Linear scores that
 * matter are positive, and the others count as zero. */
INLINE words with_class(floats score, int32_t class, int32_t mask) { return ((words)score & ~mask) | class; }

/* These are kept as words, or GCC would hold a register for each type. */
INLINE void keep_best_two(words given, words *best, words *second, const int is_linear)
{
    const floats key = (floats)given, old = (floats)*best;
    *second = (words)(is_linear ? greater_float(lesser_float(key, old), (floats)*second)
                                : floats_at_least(floats_at_most(key, old), (floats)*second));
    *best = (words)(is_linear ? greater_float(key, old) : floats_at_least(key, old));
}

/* A score that overflows needs a larger gap than counts here. */
INLINE unsigned_words pick_best(const sepcore_soft_work *work, ptrdiff_t row, words best, words second,
                                floats least_gap, int32_t mask)
{
    *(words *)(work->picks + row) = best & mask;
    const floats gap = floats_at_most((floats)best - (floats)second, splat_float(1e20f));
    return mark_float(work->unsure + row, (unsigned_words)(gap > least_gap));
}

INLINE int nearest_of(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows, sepcore_stream ahead,
                      const sepcore_score_form form)
{
    const sepcore_factor factor = stage->factors[0];
    const bound_float bound = bound_of_float(stage);
    const int32_t mask = stage->class_mask;
    const int is_linear = form == SEPCORE_LINEAR;
    const float lead = (float)stage->lead;
    unsigned_words all_sure = ~(unsigned_words){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP * FLOAT_LANES) {
        sepcore_prefetch(&ahead, GROUP * FLOAT_LANES);
        const rows_float rows = rows_at_float(&work, row);
        group_float score, top;
        words best[GROUP], second[GROUP];
        EACH(i) top[i] = splat_float(is_linear ? 0 : -2 * trusted_float), best[i] = second[i] = (words)top[i];
        for (ptrdiff_t k = 0; k < factor.n_components; k++) {
            score_float(&factor, k, rows, score, form, factor.n_dims);
            if (k && factor.classes[k - 1] == factor.classes[k])
                EACH(i) score[i] = floats_at_least(score[i], top[i]);
            if (factor.classes[k + 1] == factor.classes[k])
                EACH(i) top[i] = score[i];
            else
                EACH(i) keep_best_two(with_class(score[i], factor.classes[k], mask), best + i, second + i, is_linear);
        }
        EACH(i) {
            const floats error = score_error_float(&bound, form, rows.size[i], splat_float(1), (floats)second[i]);
            all_sure &= pick_best(&work, row + i * FLOAT_LANES, best[i], second[i], 4 * error + lead, mask);
        }
    }
    return any_set((bits)~all_sure);
}

APART int nearest(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows, sepcore_stream ahead)
{
    return stage->form == SEPCORE_LINEAR ? nearest_of(stage, *work, n_rows, ahead, SEPCORE_LINEAR)
                                         : nearest_of(stage, *work, n_rows, ahead, SEPCORE_QUADRATIC);
}

INLINE floats on_line(const float *line, const floats *z, const int d)
{
    floats sum = splat_float(line[0]);
    UNROLLED for (int dim = 0; dim < d; dim++)
        sum = multiply_add_floats(splat_float(line[1 + dim]), z[dim], sum);
    return sum;
}

/* The same for lines with a class each, with the rows in registers. Up to two features come straight from packed
 * floats, and three from columns. */
INLINE int nearest_of_short(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work work,
                            const sepcore_stream streams[2], const int d)
{
    const sepcore_factor factor = stage->factors[0];
    const int32_t mask = stage->class_mask;
    const floats per_size = splat_float((float)(4 * stage->gain_error));
    const floats least_gap = splat_float((float)(4 * stage->error));
    const reader_float reader = reader_of_float(stage, block, streams[0].next, d);
    sepcore_stream input = streams[0], output = streams[1];
    if (d == 3)
        copy_columns_float(block, work.z, work.pitch);
    unsigned_words all_sure = ~(unsigned_words){0};
    for (ptrdiff_t row = 0, n_rows = block->n_rows; row < n_rows; row += 2 * FLOAT_LANES) {
        const float *line = factor.parameters;
        floats z[2][3], size[2];
        words best[2], second[2] = {{0}};
        sepcore_prefetch(&output, 2 * FLOAT_LANES);
        if (d == 3) {
            sepcore_prefetch(&input, 2 * FLOAT_LANES);
            UNROLLED for (int dim = 0; dim < d; dim++)
                BOTH(i) z[i][dim] = ((floats *)((float *)work.z + dim * work.pitch + row))[i];
        } else
            BOTH(i) read_float(&reader, row + i * FLOAT_LANES, d, sizeof(float), z[i]);
        BOTH(i) size[i] = size_of_float(&reader, z[i], d);
        BOTH(i) best[i] = with_class(on_line(line, z[i], d), factor.classes[0], mask);
        for (ptrdiff_t k = 1; k < factor.n_components; k++) {
            line += d + 1;
            BOTH(i) keep_best_two(with_class(on_line(line, z[i], d), factor.classes[k], mask), best + i, second + i, 1);
        }
        BOTH(i) all_sure &= pick_best(&work, row + i * FLOAT_LANES, best[i], second[i],
                                      multiply_add_floats(size[i], per_size, least_gap), mask);
    }
    return any_set((bits)~all_sure);
}

APART int nearest_of_rows(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                          const sepcore_stream streams[2])
{
    return block->n_features == 1   ? nearest_of_short(stage, block, *work, streams, 1)
           : block->n_features == 2 ? nearest_of_short(stage, block, *work, streams, 2)
                                    : nearest_of_short(stage, block, *work, streams, 3);
}

/* Fills a column of `values` for each class, or `picks`. */
APART int posteriors(const sepcore_stage *stage, const sepcore_soft_work *given, ptrdiff_t n_rows, sepcore_stream ahead)
{
    const sepcore_soft_work work = *given;
    const sepcore_factor factor = stage->factors[0];
    const bound_double bound = bound_of_double(stage);
    const int is_picking = stage->method == SEPCORE_MOST_PROBABLE;
    const int is_precise = is_picking || work.out_type == SEPCORE_FLOAT64;
    /* A term under the results' least normal number counts as zero. */
    const vec least = splat(is_precise ? -1021 : -125);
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
            for (; factor.classes[k] == class; k++) {
                group_double fraction, power;
                EACH(i) {
                    const vec below = at_least(scores[k][i] - top[i], least), rounded = below + rounder;
                    power[i] = only_where(below > least, (vec)((unsigned_bits)rounded << 52));
                    fraction[i] = below - (rounded - rounder);
                }
                if (is_precise)
                    EACH(i) fraction[i] = exp2_near_zero_double(fraction[i], 10);
                else
                    EACH(i) fraction[i] = exp2_near_zero_double(fraction[i], 6);
                EACH(i) sum[i] = multiply_add(fraction[i], power[i], sum[i]);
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
