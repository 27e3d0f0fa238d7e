/* The rank of each row of a tile along one axis. An estimate q is less than 1 from the exact value, in the units of
 * scale.c. The few rows that this leaves in doubt are listed, to be settled one by one. */

/* Each level of a search waits for the one before, so several vectors go through side by side. */
enum { N_CHAINS = 4, CHAIN_ROWS = N_CHAINS * CHAR_LANES };

/* Those of a tile's `n_rows` that are in doubt. */
typedef struct {
    ptrdiff_t n_rows, count;
    uint16_t rows[SEPCORE_MOST_TILE];
} row_list;

INLINE shorts splat_short(int16_t value) { return value + (shorts){0}; }

/* A lane of `doubt` is IN_DOUBT or more, without its sign, if its rank is in doubt. */
enum { IN_DOUBT = 0xfe };

INLINE uint64_t lanes_in_doubt(chars doubt) { return sign_bits((doubt | (int8_t)~IN_DOUBT) == -1); }

INLINE void store_ranks(const unsigned_chars rank[N_CHAINS], const chars doubt[N_CHAINS], ptrdiff_t start,
                        uint8_t *ranks, row_list *unsure)
{
    UNROLLED for (int i = 0; i < N_CHAINS; i++)
        store(ranks + start + i * CHAR_LANES, (vec)chars_in_order((chars)rank[i]));
    const chars greatest = greater_chars(greater_chars(doubt[0], doubt[1]), greater_chars(doubt[2], doubt[3]));
    if (__builtin_expect(!lanes_in_doubt(greatest), 1))
        return;
    uint64_t lanes[CHAIN_ROWS / 64] = {0};
    UNROLLED for (int i = 0; i < N_CHAINS; i++)
        lanes[i * CHAR_LANES / 64] |= lanes_in_doubt(chars_in_order(doubt[i])) << i * CHAR_LANES % 64;
    for (int i = 0; i < CHAIN_ROWS / 64; i++)
        for (; lanes[i] && start + 64 * i + __builtin_ctzll(lanes[i]) < unsure->n_rows; lanes[i] &= lanes[i] - 1)
            unsure->rows[unsure->count++] = (uint16_t)(start + 64 * i + __builtin_ctzll(lanes[i]));
}

/* Even edges lie on the multiples of a power of two. Only a q on one of them is in doubt. */
APART void rank_evenly(const sepcore_filter_axis *axis, const int16_t *q, uint8_t *ranks,
                       row_list *unsure, sepcore_stream ahead, sepcore_stream output)
{
    const ptrdiff_t n_rows = unsure->n_rows;
    const int n_bits = axis->fraction_bits;
    const shorts low = splat_short(axis->low), high = splat_short(axis->high);
    const shorts fraction = splat_short((int16_t)((1 << n_bits) - 1));
    const uint8_t first_rank = (uint8_t)axis->first_rank;
    for (ptrdiff_t start = 0; start < n_rows; start += CHAIN_ROWS) {
        unsigned_chars rank[N_CHAINS];
        chars doubt[N_CHAINS];
        sepcore_prefetch(&ahead, CHAIN_ROWS);
        sepcore_prefetch(&output, CHAIN_ROWS);
        UNROLLED for (int i = 0; i < N_CHAINS; i++) {
            const int16_t *at = q + start + i * CHAR_LANES;
            const shorts u = clamp_shorts((shorts)load(at), low, high);
            const shorts v = clamp_shorts((shorts)load(at + SHORT_LANES), low, high);
            rank[i] = (unsigned_chars)narrow_shorts(u >> n_bits, v >> n_bits) - first_rank;
            doubt[i] = narrow_shorts(u & fraction, v & fraction) == 0;
        }
        store_ranks(rank, doubt, start, ranks, unsure);
    }
}

/* An edge in [c, c + 1) has the node c - 1. It is surely passed if q >= c + 2, and surely not if q <= c - 1. So
 * node - q is negative for every edge that may be passed, and is -1 or -2, which is IN_DOUBT, for one that is not
 * sure. Returns -1 where it is negative. */
INLINE unsigned_chars probe(shorts first, shorts second, const int16_t *q, chars *doubt, int is_root)
{
    const chars offset = narrow_shorts(subtract_shorts(first, (shorts)load(q)),
                                       subtract_shorts(second, (shorts)load(q + SHORT_LANES)));
    *doubt = is_root ? offset : greater_chars(*doubt, offset);
    return (unsigned_chars)(offset < 0);
}

#ifdef NO_LOOK_UP
/* Past this many edges, buckets are faster than a probe of each. */
enum { MOST_TREE_EDGES = 31 };
#else
enum { MOST_TREE_EDGES = SEPCORE_BYTE_RANKS - 1 };

INLINE void descend(const sepcore_filter_axis *axis, int level, const int16_t *q, unsigned_chars path[N_CHAINS],
                    chars doubt[N_CHAINS], const int n_entries)
{
    UNROLLED for (int i = 0; i < N_CHAINS; i++) {
        shorts first, second;
        zip_chars(look_up_chars(axis->tree[0] + (1 << level), n_entries, (chars)path[i]),
                  look_up_chars(axis->tree[1] + (1 << level), n_entries, (chars)path[i]), &first, &second);
        path[i] += path[i] - probe(first, second, q + i * CHAR_LANES, &doubt[i], 0);
    }
}
#endif

/* A binary search with the nodes in registers. It probes the last edge that may be passed, so if that one is sure
 * the rank is. */
APART void rank_in_tree(const sepcore_filter_axis *axis, const int16_t *q, uint8_t *ranks,
                        row_list *unsure, sepcore_stream ahead, sepcore_stream output)
{
    const shorts root = splat_short(axis->nodes[1]);
    const ptrdiff_t n_rows = unsure->n_rows;
    const int n_levels = axis->n_levels;
    for (ptrdiff_t start = 0; start < n_rows; start += CHAIN_ROWS, q += CHAIN_ROWS) {
        unsigned_chars path[N_CHAINS];
        chars doubt[N_CHAINS];
        sepcore_prefetch(&ahead, CHAIN_ROWS);
        sepcore_prefetch(&output, CHAIN_ROWS);
        UNROLLED for (int i = 0; i < N_CHAINS; i++)
            path[i] = -probe(root, root, q + i * CHAR_LANES, &doubt[i], 1);
#ifdef NO_LOOK_UP
        for (int node = 2; node < 1 << n_levels; node++) {
            const shorts edge = splat_short(axis->nodes[node]);
            UNROLLED for (int i = 0; i < N_CHAINS; i++)
                path[i] -= probe(edge, edge, q + i * CHAR_LANES, &doubt[i], 0);
        }
#else
#pragma GCC unroll 1
        for (int level = 1; level < n_levels && level < 5; level++)
            descend(axis, level, q, path, doubt, 16);
        if (n_levels > 5)
            descend(axis, 5, q, path, doubt, 32);
#pragma GCC unroll 1
        for (int level = 6; level < n_levels; level++)
            descend(axis, level, q, path, doubt, 128);
#endif
        store_ranks(path, doubt, start, ranks, unsure);
    }
}

/* More edges than a byte can count go to float64's tables, with no rounding to 16 bits. */
APART void rank_in_buckets(const sepcore_filter *filter, const sepcore_filter_axis *axis, int32_t *ranks,
                           row_list *unsure, sepcore_stream ahead)
{
    enum { N_ROWS = N_SUMS * FLOAT_LANES };
    for (ptrdiff_t start = 0; start < unsure->n_rows; start += N_ROWS) {
        floats z[N_SUMS];
        double wide[N_ROWS];
        sepcore_prefetch(&ahead, N_ROWS);
        add_terms(filter, axis, start, z, 1);
        for (int row = 0; row < N_ROWS; row += LANES)
            store(wide + row, load_floats((const char *)z + row * sizeof(float)));
        if (locate(axis->locator, N_ROWS, wide, wide, 0, axis->error, ranks + start))
            for (ptrdiff_t row = start; row < start + N_ROWS; row++)
                if (ranks[row] < 0) {
                    ranks[row] = ~ranks[row], unsure->rows[unsure->count] = (uint16_t)row;
                    unsure->count += row < unsure->n_rows;
                }
    }
}
