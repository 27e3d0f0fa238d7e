/* The narrow filter. It takes a tile of rows through every step while they are in the first-level cache: to columns
 * of floats, to an exact rank on each axis, to a number, and out. Each step is a short loop over whole vectors, so
 * the places past a short tile's rows hold junk. */

/* The scales hold for elements up to HEADROOM times the largest of a tile, and are made afresh for a tile whose
 * largest is under 1 / STALE of that. So they follow the data, and steady data never changes them. */
static const float HEADROOM = 2, STALE = 8;
/* Settling a rank costs about as much as so many in float64's vectors. */
enum { RANKS_PER_SETTLED = 8 };

static const uint8_t ZEROS[SEPCORE_MOST_TILE] __attribute__((aligned(SEPCORE_CACHE_LINE))) = {0};

typedef struct __attribute__((aligned(SEPCORE_CACHE_LINE))) {
    uint8_t ranks[SEPCORE_MOST_TILE], sums[2][SEPCORE_MOST_TILE];
    int16_t q[SEPCORE_MOST_TILE];
    int32_t wide_ranks[SEPCORE_MOST_TILE], picks[SEPCORE_MOST_TILE];
    row_list unsure;
} tile_arrays;

INLINE void add_entries_of(const uint8_t *restrict table, ptrdiff_t n_rows, const uint8_t *index,
                           const uint8_t *before, uint8_t *after, const int n_entries)
{
#ifdef NO_LOOK_UP
    (void)n_entries;
#pragma GCC unroll 4
    for (ptrdiff_t row = 0; row < n_rows; row++)
        after[row] = (uint8_t)(before[row] + table[index[row]]);
#else
    for (ptrdiff_t row = 0; row < n_rows; row += CHAR_LANES) {
        const chars entry = look_up_chars(table, n_entries, (chars)load(index + row));
        store(after + row, (vec)((unsigned_chars)load(before + row) + (unsigned_chars)entry));
    }
#endif
}

/* after = before + table[index], modulo 256. */
APART void add_entries(const uint8_t *table, int n_entries, ptrdiff_t n_rows, const uint8_t *index,
                       const uint8_t *before, uint8_t *after)
{
    if (n_entries <= 16)
        add_entries_of(table, n_rows, index, before, after, 16);
    else if (n_entries <= 32)
        add_entries_of(table, n_rows, index, before, after, 32);
    else if (n_entries <= 64)
        add_entries_of(table, n_rows, index, before, after, 64);
    else
        add_entries_of(table, n_rows, index, before, after, 256);
}

APART void add_to_picks(const sepcore_filter_axis *axis, int is_first, ptrdiff_t n_rows, tile_arrays *work)
{
    const int32_t multiplier = axis->multiplier, lowest = axis->lowest_rank, mask = axis->mask;
    const int in_bytes = axis->ranking != SEPCORE_BUCKETS;
    for (ptrdiff_t row = 0; row < n_rows; row += FLOAT_LANES) {
        const words rank = in_bytes ? load_integers((const char *)work->ranks + row, SEPCORE_UINT8)
                                    : (words)load(work->wide_ranks + row);
        const words term = (rank + lowest) & mask;
        store(work->picks + row, (vec)(is_first ? term : (words)load(work->picks + row) * multiplier + term));
    }
}

#define JOIN_PLANES(type) \
    for (ptrdiff_t row = 0; row < n_rows; row++) { \
        const type item = (type)(uint16_t)(low[row] | high[row] << 8); \
        memcpy(out + row * (ptrdiff_t)sizeof item, &item, sizeof item); \
    }

APART void join_planes(const uint8_t *restrict low, const uint8_t *restrict high, ptrdiff_t n_rows,
                       ptrdiff_t item_size, char *restrict out)
{
    switch (item_size) {
    case 1: memcpy(out, low, (size_t)n_rows); break;
    case 2: JOIN_PLANES(uint16_t); break;
    case 4: JOIN_PLANES(uint32_t); break;
    default: JOIN_PLANES(uint64_t);
    }
}

INLINE sepcore_stream take_share(sepcore_stream *stream, ptrdiff_t n_rows)
{
    const sepcore_stream share = *stream;
    stream->next += (uintptr_t)(n_rows * stream->bytes_per_row);
    return share;
}

/* Fills `ranks` or `wide_ranks`, exactly. Returns how many it had to settle. */
INLINE ptrdiff_t rank_tile(const sepcore_filter_axis *axis, const float *columns, const sepcore_block *tile,
                           tile_arrays *work, sepcore_stream *ahead, sepcore_stream output)
{
    const ptrdiff_t padded = (tile->n_rows + CHAIN_ROWS - 1) & -CHAIN_ROWS;
    const sepcore_stream first = take_share(ahead, tile->n_rows), second = take_share(ahead, tile->n_rows);
    work->unsure.count = 0;
    if (axis->ranking == SEPCORE_BUCKETS) {
        const sepcore_stream both = {first.next, 2 * first.bytes_per_row};
        rank_in_buckets(axis, columns, padded, work->wide_ranks, &work->unsure, both);
    } else {
        quantise(axis, columns, padded, work->q, first);
        (axis->ranking == SEPCORE_EVEN ? rank_evenly : rank_in_tree)(axis, padded, work->q, work->ranks, &work->unsure,
                                                                     second, output);
    }
    ptrdiff_t i = 0;
    for (; i < work->unsure.count && work->unsure.rows[i] < tile->n_rows; i++) {
        const ptrdiff_t row = work->unsure.rows[i];
        if (axis->ranking == SEPCORE_BUCKETS)
            work->wide_ranks[row] = sepcore_settle_row(&axis->edges, tile, row, work->wide_ranks[row]);
        else
            work->ranks[row] = (uint8_t)sepcore_settle_row(&axis->edges, tile, row, work->ranks[row]);
    }
    return i;
}

/* Memory stays busy only if every step fetches a share of the rows to come. */
typedef struct {
    sepcore_stream copy, axes, emit;
    ptrdiff_t n_copies;
} shares;

/* The copy makes a pass for each 16 bytes of a row, and each axis makes two. Columns and long rows see to their own. */
INLINE shares share_prefetching(const sepcore_filter *filter, const sepcore_block *block, int emits)
{
    const ptrdiff_t item = sepcore_element_size(block->type), stride = block->row_stride;
    const ptrdiff_t d = filter->reading == SEPCORE_WINDOWS ? filter->n_series : block->n_features;
    shares each = {.n_copies = (d * item + 15) / 16};
    if (filter->reading == SEPCORE_ALONG_ROWS || stride <= item || stride > 16 * each.n_copies + CACHE_LINE)
        return each;
    each.emit.bytes_per_row = emits ? (stride < 8 ? stride / 2 : 4) : 0;
    const ptrdiff_t left = stride - each.emit.bytes_per_row;
    each.copy.bytes_per_row = left < 32 * each.n_copies ? left / 2 / each.n_copies : 16;
    each.axes.bytes_per_row = (left - each.copy.bytes_per_row * each.n_copies - 1) / (2 * filter->n_axes) + 1;
    return each;
}

INLINE void aim_prefetching(shares *each, const sepcore_block *tile)
{
    each->copy.next = (uintptr_t)tile->data + (uintptr_t)(tile->n_rows * tile->row_stride + PREFETCH_BYTES / 4);
    each->axes.next = each->copy.next + (uintptr_t)(tile->n_rows * each->copy.bytes_per_row * each->n_copies);
    each->emit.next = each->copy.next + (uintptr_t)(tile->n_rows * (tile->row_stride - each->emit.bytes_per_row));
}

/* Ranks the tile on every axis, and makes up its planes or its picks. The low plane goes to `low`. Returns how many
 * ranks it had to settle. */
INLINE ptrdiff_t combine_axes(const sepcore_filter *filter, const sepcore_block *tile, tile_arrays *work, uint8_t *low,
                              sepcore_stream ahead, sepcore_stream output)
{
    const int n_sums = filter->table ? 1 : filter->n_planes;
    ptrdiff_t n_settled = 0;
    for (ptrdiff_t i = 0; i < filter->n_axes; i++) {
        const sepcore_filter_axis *axis = filter->axes + i;
        const int is_final = i == filter->n_axes - 1 && !filter->table;
        n_settled += rank_tile(axis, filter->columns, tile, work, &ahead, take_share(&output, tile->n_rows));
        for (int plane = 0; plane < n_sums; plane++)
            add_entries(axis->addends + plane * SEPCORE_BYTE_RANKS, axis->edges.n_edges + 1, tile->n_rows, work->ranks,
                        i ? work->sums[plane] : ZEROS, is_final && !plane ? low : work->sums[plane]);
        if (!n_sums)
            add_to_picks(axis, !i, tile->n_rows, work);
    }
    /* The high plane first, since the low one may take the index's place. */
    for (int plane = filter->table ? filter->n_planes : 0; plane--;)
        add_entries(filter->table + plane * SEPCORE_BYTE_RANKS, filter->n_entries, tile->n_rows, work->sums[0], ZEROS,
                    plane ? work->sums[plane] : low);
    return n_settled;
}

TARGET static ptrdiff_t filter_rows(sepcore_filter *filter, const sepcore_block *block, char *out)
{
    const sepcore_output *output = &filter->output;
    const int emits = !filter->n_planes || output->labels || output->counts;
    const ptrdiff_t item_size = output->item_size;
    const ptrdiff_t output_share = item_size <= 8 ? (item_size + filter->n_axes - 1) / filter->n_axes : 0;
    shares ahead = share_prefetching(filter, block, emits);
    sepcore_block tile = *block;
    tile_arrays work;
    filter->has_stopped = 1;
    for (ptrdiff_t first = 0; first < block->n_rows; first += tile.n_rows) {
        const ptrdiff_t left = block->n_rows - first;
        tile.data = block->data + first * block->row_stride;
        tile.n_rows = left < filter->tile_rows ? left : filter->tile_rows;
        aim_prefetching(&ahead, &tile);
        const float largest = filter->reading == SEPCORE_FEATURES
                                  ? to_columns(&tile, left - tile.n_rows, filter->columns, filter->pitch, ahead.copy)
                              : filter->reading == SEPCORE_WINDOWS ? estimate_windows(filter, &tile, ahead.copy)
                                                                   : estimate_rows(filter, &tile);
        if (!(largest <= filter->limit && largest * STALE >= filter->limit) &&
            !sepcore_rescale(filter, tile.n_features, sepcore_is_integer(tile.type) ? largest : HEADROOM * largest))
            return first;

        char *results = out + first * item_size;
        const int is_direct = !emits && item_size == 1 && tile.n_rows % CHAR_LANES == 0;
        const sepcore_stream to_write = {(uintptr_t)results + PREFETCH_BYTES / 4, output_share};
        const ptrdiff_t n_settled =
            combine_axes(filter, &tile, &work, is_direct ? (uint8_t *)results : work.sums[0], ahead.axes, to_write);
        if (filter->n_planes && !is_direct)
            join_planes(work.sums[0], filter->n_planes > 1 ? work.sums[1] : ZEROS, tile.n_rows, emits ? 4 : item_size,
                        emits ? (char *)work.picks : results);
        if (emits)
            sepcore_emit(output, work.picks, first, tile.n_rows, out, ahead.emit);
        filter->n_settled += n_settled;
        if (n_settled * RANKS_PER_SETTLED > filter->tile_rows * filter->n_axes)
            return first + tile.n_rows;
    }
    filter->has_stopped = 0;
    return block->n_rows;
}
