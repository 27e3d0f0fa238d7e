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

INLINE shorts twice_the_entry(shorts index) { return INDEX_STEP == 1 ? index + index : index >> 8; }

/* Scales the tree's cuts. Its padding is infinite, and becomes 32767, which no q + 2 exceeds. */
INLINE void round_cuts(const sepcore_tree *tree, float scale, int16_t *cuts)
{
    for (int node = 0; node < 1 << SEPCORE_MAX_LEVELS; node += SHORT_LANES) {
        floats scaled[2];
        for (int i = 0; i < 2; i++) {
            scaled[i] = (floats)load(tree->cuts + node + i * FLOAT_LANES) * scale;
            const words real = scaled[i] < INT16_MAX;
            scaled[i] = (floats)(((words)scaled[i] & real) | ((words)splat_float(INT16_MAX) & ~real));
        }
        store(cuts + node, (vec)round_to_shorts(scaled[0], scaled[1]));
    }
}

INLINE void rank_in_levels(const sepcore_tree *tree, float scale, ptrdiff_t n_rows, const float *z, int is_first,
                           int16_t *picks, uint16_t *doubts, sepcore_stream ahead, const int n_levels)
{
    /* Each level waits for the one before, so several vectors go through the levels side by side. */
    enum { N_VECTORS = SHORT_LANES < 32 ? 4 : 2 };
    const floats factor = splat_float(scale), two = splat_float(2);
    const int16_t n_ranks = tree->n_ranks, lowest_rank = tree->lowest_rank;
    int16_t cuts[1 << SEPCORE_MAX_LEVELS];
    round_cuts(tree, scale, cuts);
    const shorts root = cuts[1] + (shorts){0};
    for (ptrdiff_t start = 0; start < n_rows; start += N_VECTORS * SHORT_LANES) {
        sepcore_prefetch(&ahead, N_VECTORS * SHORT_LANES);
        shorts raised[N_VECTORS], rank[N_VECTORS] = {{0}};
        /* The greatest c - (q + 2) without its sign, which is -1, -2 or -3 just when c is q + 1, q or q - 1. */
        unsigned_shorts doubt[N_VECTORS];
        UNROLLED for (int i = 0; i < N_VECTORS; i++) {
            const float *at = z + start + i * SHORT_LANES;
            raised[i] = round_to_shorts(multiply_add_floats((floats)load(at), factor, two),
                                        multiply_add_floats((floats)load(at + FLOAT_LANES), factor, two));
        }
        UNROLLED for (int level = 0; level < n_levels; level++)
            UNROLLED for (int i = 0; i < N_VECTORS; i++) {
                const shorts cut = level ? look_up(cuts + (1 << level), 1 << level, rank[i]) : root;
                const unsigned_shorts near = (unsigned_shorts)cut - (unsigned_shorts)raised[i];
                doubt[i] = level ? greater_shorts(doubt[i], near) : near;
                /* A comparison that holds is -1. Until the last level, the rank is kept as `look_up` wants it. */
                if (level < n_levels - 1)
                    rank[i] += rank[i] + ((raised[i] > cut) & (int16_t)INDEX_STEP);
                else
                    rank[i] = twice_the_entry(rank[i]) - (raised[i] > cut);
            }
        if (!n_ranks)
            UNROLLED for (int i = 0; i < N_VECTORS; i++)
                rank[i] = (rank[i] + lowest_rank) & 1;
        if (!is_first)
            UNROLLED for (int i = 0; i < N_VECTORS; i++) {
                const ptrdiff_t row = start + i * SHORT_LANES;
                rank[i] += (shorts)load(picks + row) * (int16_t)(n_ranks ? n_ranks : 1);
                doubt[i] = greater_shorts(doubt[i], (unsigned_shorts)load(doubts + row));
            }
        UNROLLED for (int i = 0; i < N_VECTORS; i++) {
            store(picks + start + i * SHORT_LANES, (vec)rank[i]);
            store(doubts + start + i * SHORT_LANES, (vec)doubt[i]);
        }
    }
}

TARGET static void rank_estimates(const sepcore_tree *tree, float error, ptrdiff_t n_rows, const float *z,
                                  int is_first, int16_t *picks, uint16_t *doubts, sepcore_stream ahead)
{
    const int cuts_fill_the_range = CUT_RANGE * error < ERROR_SHARE * tree->reach;
    const float scale = cuts_fill_the_range ? CUT_RANGE / tree->reach : ERROR_SHARE / error;
    switch (tree->n_levels) {
    case 1: rank_in_levels(tree, scale, n_rows, z, is_first, picks, doubts, ahead, 1); break;
    case 2: rank_in_levels(tree, scale, n_rows, z, is_first, picks, doubts, ahead, 2); break;
    case 3: rank_in_levels(tree, scale, n_rows, z, is_first, picks, doubts, ahead, 3); break;
    case 4: rank_in_levels(tree, scale, n_rows, z, is_first, picks, doubts, ahead, 4); break;
    case 5: rank_in_levels(tree, scale, n_rows, z, is_first, picks, doubts, ahead, 5); break;
    default: rank_in_levels(tree, scale, n_rows, z, is_first, picks, doubts, ahead, SEPCORE_MAX_LEVELS);
    }
}

INLINE int any_in_doubt(const uint16_t *doubts, ptrdiff_t count)
{
    unsigned_shorts greatest = {0};
    for (ptrdiff_t i = 0; i < count; i += SHORT_LANES)
        greatest = greater_shorts(greatest, (unsigned_shorts)load(doubts + i));
    return any_set((bits)(greatest >= (uint16_t)SEPCORE_IN_DOUBT));
}

/* Most blocks have no row in doubt, and most of the others only one. */
TARGET static ptrdiff_t find_unsure(ptrdiff_t n_rows, const uint16_t *doubts, int32_t *rows, ptrdiff_t most)
{
    ptrdiff_t count = 0;
    if (!any_in_doubt(doubts, n_rows))
        return 0;
    for (ptrdiff_t start = 0; start < n_rows; start += SEPCORE_NARROW_ROWS) {
        if (!any_in_doubt(doubts + start, SEPCORE_NARROW_ROWS))
            continue;
        for (ptrdiff_t row = start; row < start + SEPCORE_NARROW_ROWS && row < n_rows; row++)
            if (doubts[row] >= SEPCORE_IN_DOUBT) {
                if (count == most)
                    return -1;
                rows[count++] = (int32_t)row;
            }
    }
    return count;
}

INLINE void bytes_from(const uint8_t *restrict table, ptrdiff_t n_rows, const int16_t *picks, uint8_t *restrict out,
                       const int n_entries)
{
    ptrdiff_t row = 0;
#ifdef HAS_LOOK_UP_BYTES
    for (; row + 2 * SHORT_LANES <= n_rows; row += 2 * SHORT_LANES) {
        const shorts u = (shorts)load(picks + row), v = (shorts)load(picks + row + SHORT_LANES);
        store(out + row, look_up_bytes(table, n_entries, u, v));
    }
#endif
    (void)n_entries;
#pragma GCC unroll 4
    for (; row < n_rows; row++)
        out[row] = table[picks[row]];
}

TARGET static void write_bytes(const uint8_t *table, int n_entries, ptrdiff_t n_rows, const int16_t *picks,
                               uint8_t *out)
{
    if (n_entries <= 16)
        bytes_from(table, n_rows, picks, out, 16);
    else if (n_entries <= 64)
        bytes_from(table, n_rows, picks, out, 64);
    else
        bytes_from(table, n_rows, picks, out, 256);
}
