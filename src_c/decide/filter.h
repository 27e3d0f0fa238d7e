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
    estimates q[2];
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

/* Adds up a plane whose numbers are under `n_numbers`. An increment waits for the last one at the same place, so a
 * few numbers are counted by a pass of comparisons each. */
APART void count_plane(const uint8_t *plane, ptrdiff_t n_rows, int32_t n_numbers, int64_t *counts, sepcore_stream ahead)
{
    enum { FEW_NUMBERS = 16 };
    const ptrdiff_t whole = n_rows & -CHAR_LANES;
    for (int number = 0; number < n_numbers && n_numbers <= FEW_NUMBERS; number++) {
        unsigned_chars found = {0};
        int total = 0;
        sepcore_prefetch(&ahead, n_rows / n_numbers);
        for (ptrdiff_t row = 0; row < whole; row += CHAR_LANES)
            found -= (unsigned_chars)((unsigned_chars)load(plane + row) == (uint8_t)number);
        const unsigned_bits pairs = ((unsigned_bits)found & 0x00ff00ff00ff00ff) + ((unsigned_bits)found >> 8 & 0x00ff00ff00ff00ff);
        for (int lane = 0; lane < LANES; lane++)
            total += (int)(pairs[lane] * 0x0001000100010001 >> 48);
        counts[number] += total;
    }
    for (ptrdiff_t row = 0; row < whole && n_numbers > FEW_NUMBERS; row += 16) {
        prefetch_lines(&ahead, 16, CACHE_LINE);
        UNROLLED for (int i = 0; i < 16; i += 4) {
            uint32_t four;
            memcpy(&four, plane + row + i, sizeof four);
            counts[four & 255]++, counts[four >> 8 & 255]++, counts[four >> 16 & 255]++, counts[four >> 24]++;
        }
    }
    for (ptrdiff_t row = whole; row < n_rows; row++)
        counts[plane[row]]++;
}

/* Memory stays busy only if every step fetches a share of the rows to come. */
typedef struct {
    sepcore_stream read, axes, emit, output;
    ptrdiff_t n_reads;
} shares;

/* Reading makes a pass for each 16 bytes of a row, and each axis makes two, of which pairs have only the second.
 * Columns and long rows see to their own. */
INLINE shares share_prefetching(const sepcore_filter *filter, const sepcore_block *block, int emits)
{
    const ptrdiff_t item = sepcore_element_size(block->type), stride = block->row_stride, n_axes = filter->n_axes;
    const ptrdiff_t d = filter->reading == SEPCORE_WINDOWS ? filter->n_series : block->n_features;
    shares each = {.n_reads = (d * item + 15) / 16};
    each.output.bytes_per_row = filter->output.item_size <= 8 ? (filter->output.item_size + n_axes - 1) / n_axes : 0;
    if (filter->reading == SEPCORE_ALONG_ROWS || stride <= item || stride > 16 * each.n_reads + CACHE_LINE)
        return each;
    each.emit.bytes_per_row = emits ? (stride < 8 ? stride / 2 : 4) : 0;
    const ptrdiff_t left = stride - each.emit.bytes_per_row, n_passes = filter->reading == SEPCORE_PAIRS ? n_axes : 2 * n_axes;
    each.read.bytes_per_row = left < 32 * each.n_reads ? left / 2 / each.n_reads : 16;
    each.axes.bytes_per_row = (left - each.read.bytes_per_row * each.n_reads - 1) / n_passes + 1;
    return each;
}

INLINE void aim_prefetching(shares *each, const sepcore_block *tile, const char *results)
{
    each->read.next = (uintptr_t)tile->data + (uintptr_t)(tile->n_rows * tile->row_stride + PREFETCH_BYTES / 4);
    each->axes.next = each->read.next + (uintptr_t)(tile->n_rows * each->read.bytes_per_row * each->n_reads);
    each->emit.next = each->read.next + (uintptr_t)(tile->n_rows * (tile->row_stride - each->emit.bytes_per_row));
    each->output.next = (uintptr_t)results + PREFETCH_BYTES / 4;
}

INLINE sepcore_stream take_shares(sepcore_stream *stream, ptrdiff_t n_rows, int count)
{
    const sepcore_stream taken = {stream->next, count * stream->bytes_per_row};
    stream->next += (uintptr_t)(n_rows * taken.bytes_per_row);
    return taken;
}

/* Overlapping windows are copied once, as rows that do not overlap. */
INLINE float windows_to_columns(const sepcore_filter *filter, const sepcore_block *tile, sepcore_stream ahead)
{
    sepcore_block series = *tile;
    series.n_features = filter->n_series;
    series.n_rows += tile->n_features / filter->n_series - 1;
    const float largest = to_columns(&series, 0, filter->columns, filter->pitch, ahead);
    /* The last window may end partway through a row. */
    float *rest = filter->columns + series.n_rows;
    series.data = (const char *)((uintptr_t)series.data + (uintptr_t)(series.n_rows * series.row_stride));
    series.n_rows = 1, series.n_features = tile->n_features % filter->n_series;
    return series.n_features ? greater_bound(largest, to_columns(&series, 0, rest, filter->pitch, ahead)) : largest;
}

/* Fills the columns, or for pairs the first two axes' estimates, under scales that hold for the tile. Returns 0 if
 * there are none. */
INLINE int read_tile(sepcore_filter *filter, const sepcore_block *tile, ptrdiff_t n_following, tile_arrays *work,
                     sepcore_stream ahead)
{
    const int n_first = filter->n_axes > 1 ? 2 : 1, is_pairs = filter->reading == SEPCORE_PAIRS;
    const float largest = is_pairs                                ? quantise_pairs(filter->axes, n_first, tile, work->q, ahead)
                          : filter->reading == SEPCORE_ALONG_ROWS ? estimate_rows(filter, tile)
                          : filter->reading == SEPCORE_WINDOWS    ? windows_to_columns(filter, tile, ahead)
                                                                  : to_columns(tile, n_following, filter->columns, filter->pitch, ahead);
    if (largest <= filter->limit && largest * STALE >= filter->limit)
        return 1;
    if (!sepcore_rescale(filter, tile->n_features, sepcore_is_integer(tile->type) ? largest : HEADROOM * largest))
        return 0;
    if (is_pairs)
        quantise_pairs(filter->axes, n_first, tile, work->q, ahead);
    return 1;
}

/* Makes the estimates of axis i, and of the next if they can share the work. Returns how many axes that is. */
INLINE int estimate_axes(const sepcore_filter *filter, ptrdiff_t i, const sepcore_block *tile, tile_arrays *work,
                         shares *ahead)
{
    const sepcore_filter_axis *axes = filter->axes + i;
    const int count = i + 1 < filter->n_axes && filter->reading != SEPCORE_ALONG_ROWS &&
                              axes[0].ranking != SEPCORE_BUCKETS && axes[1].ranking != SEPCORE_BUCKETS ? 2 : 1;
    if (filter->reading == SEPCORE_PAIRS && i)
        quantise_pairs(axes, count, tile, work->q, (sepcore_stream){ahead->axes.next, 0});
    else if (filter->reading != SEPCORE_PAIRS && axes->ranking != SEPCORE_BUCKETS)
        quantise(filter, axes, count, tile->n_rows, work->q, take_shares(&ahead->axes, tile->n_rows, count));
    return count;
}

/* Fills `ranks` or `wide_ranks`, exactly. Returns how many it had to settle. */
INLINE ptrdiff_t rank_axis(const sepcore_filter *filter, const sepcore_filter_axis *axis, const int16_t *q,
                           const sepcore_block *tile, tile_arrays *work, shares *ahead)
{
    const int in_buckets = axis->ranking == SEPCORE_BUCKETS;
    const sepcore_stream input = take_shares(&ahead->axes, tile->n_rows, 1 + in_buckets);
    const sepcore_stream output = take_shares(&ahead->output, tile->n_rows, 1);
    work->unsure.n_rows = tile->n_rows, work->unsure.count = 0;
    if (in_buckets)
        rank_in_buckets(filter, axis, work->wide_ranks, &work->unsure, input);
    else if (axis->ranking == SEPCORE_EVEN)
        rank_evenly(axis, q, work->ranks, &work->unsure, input, output);
    else
        rank_in_tree(axis, q, work->ranks, &work->unsure, input, output);
    for (ptrdiff_t i = 0; i < work->unsure.count; i++) {
        const ptrdiff_t row = work->unsure.rows[i];
        if (in_buckets)
            work->wide_ranks[row] = sepcore_settle_row(&axis->edges, tile, row, work->wide_ranks[row]);
        else
            work->ranks[row] = (uint8_t)sepcore_settle_row(&axis->edges, tile, row, work->ranks[row]);
    }
    return work->unsure.count;
}

/* Ranks the tile on every axis, and makes up its planes or its picks. The low plane goes to `low`. Returns how many
 * ranks it had to settle. */
INLINE ptrdiff_t combine_axes(const sepcore_filter *filter, const sepcore_block *tile, tile_arrays *work, uint8_t *low,
                              shares *ahead)
{
    const int n_sums = filter->table ? 1 : filter->n_planes;
    ptrdiff_t n_settled = 0;
    for (ptrdiff_t i = 0, first = 0, stop = 0; i < filter->n_axes; i++) {
        const sepcore_filter_axis *axis = filter->axes + i;
        const int is_final = i == filter->n_axes - 1 && !filter->table;
        if (i == stop)
            first = i, stop += estimate_axes(filter, i, tile, work, ahead);
        n_settled += rank_axis(filter, axis, work->q[i - first], tile, work, ahead);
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
    const int counts_plane = filter->n_planes == 1 && output->counts && !output->labels && !output->truth;
    shares ahead = share_prefetching(filter, block, emits);
    sepcore_block tile = *block;
    tile_arrays work;
    filter->has_stopped = 1;
    for (ptrdiff_t first = 0; first < block->n_rows; first += tile.n_rows) {
        const ptrdiff_t left = block->n_rows - first;
        char *results = out + first * output->item_size;
        tile.data = block->data + first * block->row_stride;
        tile.n_rows = left < filter->tile_rows ? left : filter->tile_rows;
        aim_prefetching(&ahead, &tile, results);
        if (!read_tile(filter, &tile, left - tile.n_rows, &work, ahead.read))
            return first;
        const int is_direct = !emits && output->item_size == 1 && tile.n_rows % CHAR_LANES == 0;
        const ptrdiff_t n_settled = combine_axes(filter, &tile, &work, is_direct ? (uint8_t *)results : work.sums[0], &ahead);
        if (counts_plane)
            count_plane(work.sums[0], tile.n_rows, filter->n_numbers, (int64_t *)out, ahead.emit);
        else if (filter->n_planes && !is_direct)
            join_planes(work.sums[0], filter->n_planes > 1 ? work.sums[1] : ZEROS, tile.n_rows,
                        emits ? 4 : output->item_size, emits ? (char *)work.picks : results);
        if (emits && !counts_plane)
            sepcore_emit(output, work.picks, first, tile.n_rows, out, ahead.emit);
        filter->n_settled += n_settled;
        if (n_settled * RANKS_PER_SETTLED > filter->tile_rows * filter->n_axes)
            return first + tile.n_rows;
    }
    filter->has_stopped = 0;
    return block->n_rows;
}
