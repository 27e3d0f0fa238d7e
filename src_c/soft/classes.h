/* The most probable class, and the probabilities. Each lane is a row. All return whether any row is unsure. */

/* A class's last bits take the place of a score's, so that the best two need no more than maxima. Linear scores that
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

/* Components come in runs whose classes share their other bits. Those are noted if the run has changed the best. */
INLINE void end_run(words best, words *before, words *noted, int32_t bits)
{
    *noted ^= (*noted ^ bits) & (best != *before);
    *before = best;
}

/* A score that overflows needs a larger gap than counts here. */
INLINE unsigned_words pick_best(const sepcore_soft_work *work, ptrdiff_t row, words best, words second, words noted,
                                floats least_gap, int32_t mask)
{
    *(words *)(work->picks + row) = (best & mask) | noted;
    const floats gap = floats_at_most((floats)best - (floats)second, splat_float(1e20f));
    return mark_float(work->unsure + row, (unsigned_words)(gap > least_gap));
}

APART int nearest(const sepcore_stage *stage, const sepcore_soft_work *given, ptrdiff_t n_rows, sepcore_stream ahead)
{
    const sepcore_soft_work work = *given;
    const sepcore_factor factor = stage->factors[0];
    const sepcore_score_form form = stage->form == SEPCORE_LINEAR ? SEPCORE_LINEAR : SEPCORE_QUADRATIC;
    const bound_float bound = bound_of_float(stage);
    const int32_t mask = stage->class_mask, *const classes = factor.classes;
    const float lead = (float)stage->lead;
    unsigned_words all_sure = ~(unsigned_words){0};
    for (ptrdiff_t row = 0; row < n_rows; row += GROUP * FLOAT_LANES) {
        sepcore_prefetch(&ahead, GROUP * FLOAT_LANES);
        const rows_float rows = rows_at_float(&work, row);
        group_float score, top;
        words best[GROUP], second[GROUP], before[GROUP], noted[GROUP] = {{0}};
        EACH(i) top[i] = splat_float(-2 * trusted_float), best[i] = second[i] = before[i] = (words)top[i];
        const int32_t *run = stage->runs;
        for (ptrdiff_t k = 0; k < factor.n_components; run += 2) {
            for (const ptrdiff_t first = k, stop = run[0]; k < stop; k++) {
                score_float(&factor, k, rows, score, form, factor.n_dims, GROUP);
                if (k > first && classes[k - 1] == classes[k])
                    EACH(i) score[i] = floats_at_least(score[i], top[i]);
                if (k + 1 < stop && classes[k + 1] == classes[k])
                    EACH(i) top[i] = score[i];
                else
                    EACH(i) keep_best_two(with_class(score[i], classes[k], mask), best + i, second + i, 0);
            }
            EACH(i) end_run(best[i], before + i, noted + i, run[1]);
        }
        EACH(i) {
            const floats error = score_error_float(&bound, form, rows.size[i], splat_float(1), (floats)second[i]);
            all_sure &= pick_best(&work, row + i * FLOAT_LANES, best[i], second[i], noted[i], 4 * error + lead, mask);
        }
    }
    return any_set((bits)~all_sure);
}

/* The same for lines with a class each, on the features themselves: packed pairs, or any rows by columns. `n_dims` is
 * 2, 3, or 0 for any. Those last do not stay in registers, and come four vectors at a time. */
INLINE int nearest_line_of(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work work,
                           const sepcore_stream streams[2], const int n_dims, const int has_runs)
{
#define ALONG(i) UNROLLED for (int i = 0; i < n_vectors; i++)
    const int n_vectors = n_dims ? 2 : 4, has_pairs = n_dims == 2;
    const sepcore_factor factor = stage->factors[0];
    const ptrdiff_t d = n_dims ? n_dims : factor.n_dims;
    const int32_t mask = stage->class_mask;
    const floats per_size = splat_float((float)(4 * stage->gain_error));
    const floats least_gap = splat_float((float)(4 * stage->error));
    const reader_float reader = has_pairs ? reader_of_float(stage, block, streams[0].next) : (reader_float){0};
    sepcore_stream input = streams[0], output = streams[1];
    float *const size_weights = work.x;
    if (!has_pairs) {
        copy_columns_float(block, work.z, work.pitch);
        for (ptrdiff_t dim = 0; dim < d; dim++)
            size_weights[dim] = (float)stage->size_weights[dim];
    }
    unsigned_words all_sure = ~(unsigned_words){0};
    for (ptrdiff_t row = 0, n_rows = block->n_rows; row < n_rows; row += n_vectors * FLOAT_LANES) {
        floats x[2][2], z[3][2], size[4], score[4];
        words best[4] = {{0}}, second[4] = {{0}}, before[4] = {{0}}, noted[4] = {{0}};
        rows_float rows = {.z = (float *)work.z + row, .pitch = work.pitch};
        sepcore_prefetch(&output, n_vectors * FLOAT_LANES);
        if (has_pairs) {
            read_float(&reader, row, x);
            BOTH(i) size[i] = size_of_float(&reader, x[i]), z[0][i] = x[i][0], z[1][i] = x[i][1];
        } else {
            sepcore_prefetch(&input, n_vectors * FLOAT_LANES);
            ALONG(i) size[i] = ALL(stage->least_size);
            for (ptrdiff_t dim = 0; dim < d; dim++)
                ALONG(i) size[i] = FUSED(ALL(size_weights[dim]), SIZE((&AT(rows.z + dim * rows.pitch))[i]), size[i]);
            UNROLLED for (int dim = 0; dim < n_dims; dim++)
                BOTH(i) z[dim][i] = (&AT(rows.z + dim * rows.pitch))[i];
        }
        if (n_dims)
            rows = (rows_float){.z = (float *)z, .pitch = 2 * FLOAT_LANES};
        score_float(&factor, 0, rows, score, SEPCORE_LINEAR, d, n_vectors);
        ALONG(i) best[i] = with_class(score[i], factor.classes[0], mask);
        ptrdiff_t k = 1;
        for (const int32_t *run = stage->runs;; run += 2) {
            for (const ptrdiff_t stop = has_runs ? run[0] : factor.n_components; k < stop; k++) {
                score_float(&factor, k, rows, score, SEPCORE_LINEAR, d, n_vectors);
                ALONG(i) keep_best_two(with_class(score[i], factor.classes[k], mask), best + i, second + i, 1);
            }
            if (has_runs)
                ALONG(i) end_run(best[i], before + i, noted + i, run[1]);
            if (!has_runs || k == factor.n_components)
                break;
        }
        ALONG(i) all_sure &= pick_best(&work, row + i * FLOAT_LANES, best[i], second[i], noted[i],
                                       FUSED(size[i], per_size, least_gap), mask);
    }
    return any_set((bits)~all_sure);
#undef ALONG
}

APART int nearest_line(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                       const sepcore_stream streams[2], int has_pairs)
{
    const int has_runs = stage->runs[0] < stage->factors->n_components || stage->runs[1];
    if (has_pairs)
        return has_runs ? nearest_line_of(stage, block, *work, streams, 2, 1)
                        : nearest_line_of(stage, block, *work, streams, 2, 0);
    return block->n_features == 3 && !has_runs ? nearest_line_of(stage, block, *work, streams, 3, 0)
                                               : nearest_line_of(stage, block, *work, streams, 0, has_runs);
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
        score_all_double(stage->form, &factor, rows, scores);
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
