/* How many of a few cuts lie below each estimate: a binary search in 16-bit lanes, with the cuts in registers.
 *
 * The estimates and the cuts are scaled alike and rounded to whole numbers. Write q and c for the two. Each is
 * within 0.5 of what was rounded, and the scale is chosen so that all other errors add up to less than 1. So if
 * q and c differ by 2 or more, the exact values are in the same order. The search counts the cuts with
 * c < q + 2. The greatest of them is one that it probes, and the count is in doubt only if that has c > q - 2.
 */

/* Estimates further out saturate at ±32767, which is still well beyond every cut. */
static const float CUT_RANGE = 30000;
/* The share of one unit that the estimate's error may take. The rest covers the rounding of the scaling. */
static const float ERROR_SHARE = 0.95f;

INLINE int rank_in_levels(const sepcore_tree *given, float scale, ptrdiff_t n_rows, const float *z,
                          const int16_t *before, int16_t *so_far, int32_t *picks, sepcore_stream ahead,
                          const int n_levels)
{
    const sepcore_tree tree = *given;
    int16_t cuts[2 * (1 << SEPCORE_MAX_LEVELS)] = {0};
    for (int node = 0; node < 1 << n_levels; node += FLOAT_LANES) {
        /* The padding is infinite. It becomes 32767, which no q exceeds. */
        floats scaled = (floats)load(tree.cuts + node) * scale;
        words real = scaled < INT16_MAX, rounded, unused;
        scaled = (floats)(((words)scaled & real) | ((words)splat_float(INT16_MAX) & ~real));
        widen_shorts(round_to_shorts(scaled, scaled), &rounded, &unused);
        for (int lane = 0; lane < FLOAT_LANES; lane++)
            cuts[node + lane] = (int16_t)rounded[lane];
    }
    shorts any_unsure = {0};
    for (ptrdiff_t row = 0; row < n_rows; row += SHORT_LANES) {
        sepcore_prefetch(&ahead, SHORT_LANES);
        const floats factor = splat_float(scale), two = splat_float(2);
        const shorts raised = round_to_shorts(multiply_add_floats((floats)load(z + row), factor, two),
                                              multiply_add_floats((floats)load(z + row + FLOAT_LANES), factor, two));
        /* With this wrap-around, c - shifted is 32767, 32766 or 32765 just when c is q + 1, q or q - 1. */
        const unsigned_shorts shifted = (unsigned_shorts)raised ^ 0x8000;
        shorts rank = {0}, nearness = {0};
        for (int level = 0; level < n_levels; level++) {
            shorts cut = level ? look_up(cuts + (1 << level), 1 << level, rank) : cuts[1] + (shorts){0};
            shorts near = (shorts)((unsigned_shorts)cut - shifted);
            nearness = level ? greater_shorts(nearness, near) : near;
            /* A comparison that holds is -1. */
            rank = rank + rank - (raised > cut);
        }
        shorts unsure = nearness > INT16_MAX - 3;
        rank = (rank + tree.lowest_rank) & tree.mask;
        if (before) {
            const shorts earlier = (shorts)load(before + row);
            rank = (shorts)((unsigned_shorts)rank + (unsigned_shorts)earlier * (uint16_t)tree.factor);
            unsure |= earlier >> 15;
        }
        any_unsure |= unsure;
        if (picks) {
            words first, second;
            widen_shorts(rank | unsure, &first, &second);
            store(picks + row, (vec)first);
            store(picks + row + FLOAT_LANES, (vec)second);
        } else
            store(so_far + row, (vec)(rank | unsure));
    }
    return any_set((bits)any_unsure);
}

TARGET static int rank_estimates(const sepcore_tree *tree, float error, ptrdiff_t n_rows, const float *z,
                                 const int16_t *before, int16_t *so_far, int32_t *picks, sepcore_stream ahead)
{
    const float scale = CUT_RANGE * error < ERROR_SHARE * tree->reach ? CUT_RANGE / tree->reach : ERROR_SHARE / error;
    switch (tree->n_levels) {
    case 1: return rank_in_levels(tree, scale, n_rows, z, before, so_far, picks, ahead, 1);
    case 2: return rank_in_levels(tree, scale, n_rows, z, before, so_far, picks, ahead, 2);
    case 3: return rank_in_levels(tree, scale, n_rows, z, before, so_far, picks, ahead, 3);
    case 4: return rank_in_levels(tree, scale, n_rows, z, before, so_far, picks, ahead, 4);
    case 5: return rank_in_levels(tree, scale, n_rows, z, before, so_far, picks, ahead, 5);
    default: return rank_in_levels(tree, scale, n_rows, z, before, so_far, picks, ahead, SEPCORE_MAX_LEVELS);
    }
}

TARGET static ptrdiff_t find_unsure(ptrdiff_t n_rows, const int32_t *picks, int32_t *rows, ptrdiff_t most)
{
    enum { GROUP = 32 };
    ptrdiff_t count = 0;
    for (ptrdiff_t start = 0; start < n_rows; start += GROUP) {
        words any = {0};
        for (int i = 0; i < GROUP; i += FLOAT_LANES)
            any |= (words)load(picks + start + i);
        if (!any_set((bits)(any >> 31)))
            continue;
        for (ptrdiff_t row = start; row < start + GROUP && row < n_rows; row++)
            if (picks[row] < 0) {
                if (count == most)
                    return -1;
                rows[count++] = (int32_t)row;
            }
    }
    return count;
}
