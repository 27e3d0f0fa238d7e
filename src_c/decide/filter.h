/* The narrow filter. It takes a tile of rows through every step while they are in the first-level cache: to columns
 * of floats, to an exact rank on each axis, to a number, and out. Each step is a short loop over whole vectors, so
 * the places past a short tile's rows hold junk. */

/* The scales hold for elements up to HEADROOM times the largest of a tile, and are made afresh for a tile whose
 * largest is under 1 / STALE of that. So they follow the data, and steady data never changes them. */
static const float HEADROOM = 2, STALE = 8;
/* Settling a rank costs about as much as so many in float64's vectors. */
enum { RANKS_PER_SETTLED = 8 };

typedef struct __attribute__((aligned(SEPCORE_CACHE_LINE))) {
    uint8_t ranks[SEPCORE_MOST_TILE], sums[2][SEPCORE_MOST_TILE];
    estimates q[2];
    int32_t wide_ranks[SEPCORE_MOST_TILE], picks[SEPCORE_MOST_TILE];
    row_list unsure;
} tile_arrays;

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

/* Whether the tile's rows go straight to the estimates. */
INLINE int needs_no_columns(const sepcore_filter *filter, const sepcore_block *tile)
{
    return filter->reading == SEPCORE_PAIRS || (filter->reading == SEPCORE_FORTRAN && tile->n_rows % FORTRAN_ROWS == 0);
}

/* For such a tile: the estimates of axis i, and of the next if there is one. Returns what `to_columns` would. */
INLINE float quantise_rows(const sepcore_filter *filter, ptrdiff_t i, const sepcore_block *tile, estimates *q,
                           sepcore_stream ahead)
{
    const int count = i + 1 < filter->n_axes ? 2 : 1;
    return filter->reading == SEPCORE_PAIRS ? quantise_pairs(filter->axes + i, count, tile, q, ahead)
                                            : quantise_fortran(filter, filter->axes + i, count, tile, q);
}

/* Fills the columns, or if it needs none the first two axes' estimates, and sees that the scales hold for the tile.
 * Returns 0 if none can. */
INLINE int read_tile(sepcore_filter *filter, const sepcore_block *tile, ptrdiff_t n_following, tile_arrays *work,
                     sepcore_stream ahead)
{
    float largest;
    if (needs_no_columns(filter, tile))
        largest = quantise_rows(filter, 0, tile, work->q, ahead);
    else if (filter->reading == SEPCORE_ALONG_ROWS)
        largest = estimate_rows(filter, tile);
    else if (filter->reading == SEPCORE_WINDOWS)
        largest = windows_to_columns(filter, tile, ahead);
    else
        largest = to_columns(tile, n_following, filter->columns, filter->pitch, ahead);
    if (largest <= filter->limit && largest * STALE >= filter->limit)
        return 1;
    if (!sepcore_rescale(filter, tile->n_features, sepcore_is_integer(tile->type) ? largest : HEADROOM * largest))
        return 0;
    if (needs_no_columns(filter, tile))
        quantise_rows(filter, 0, tile, work->q, ahead);
    return 1;
}

/* Makes the estimates of axis i, and of the next if they can share the work. Returns how many axes that is. */
INLINE int estimate_axes(const sepcore_filter *filter, ptrdiff_t i, const sepcore_block *tile, tile_arrays *work,
                         shares *ahead)
{
    const sepcore_filter_axis *axes = filter->axes + i;
    const int count = 1 + (i + 1 < filter->n_axes && filter->reading != SEPCORE_ALONG_ROWS &&
                           axes[0].ranking != SEPCORE_BUCKETS && axes[1].ranking != SEPCORE_BUCKETS);
    if (needs_no_columns(filter, tile)) {
        if (i)
            quantise_rows(filter, i, tile, work->q, (sepcore_stream){ahead->axes.next, 0});
    } else if (axes->ranking != SEPCORE_BUCKETS)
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
        const ptrdiff_t row = work->unsure.rows[i], item = tile->row_stride;
        for (ptrdiff_t j = 0; filter->table_columns && j < tile->n_features; j++)
            memcpy((char *)tile->data + j * tile->feature_stride + row * item,
                   filter->table_columns[j] + filter->table_offset + row * item, (size_t)item);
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
            add_to_picks(axis, !i, tile->n_rows, work->ranks, work->wide_ranks, work->picks);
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
    const int counts_planes = filter->n_planes && output->counts && !output->labels;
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
        uint8_t *low = is_direct ? (uint8_t *)results : work.sums[0];
        const ptrdiff_t n_settled = combine_axes(filter, &tile, &work, low, &ahead);
        int32_t n_counted = counts_planes ? filter->n_numbers : 0;
        if (counts_planes && output->starts)
            n_counted = add_starts(low, tile.n_rows, n_counted, output->starts + first);
        if (n_counted > SEPCORE_BYTE_RANKS)
            join_planes(low, work.sums[1], tile.n_rows, 2, (char *)work.picks);
        if (n_counted)
            count_numbers(n_counted > SEPCORE_BYTE_RANKS ? (uint8_t *)work.picks : low, tile.n_rows, n_counted,
                          (int64_t *)out, ahead.emit);
        else if (filter->n_planes && !is_direct)
            join_planes(work.sums[0], filter->n_planes > 1 ? work.sums[1] : ZEROS, tile.n_rows,
                        emits ? 4 : output->item_size, emits ? (char *)work.picks : results);
        if (emits && !n_counted)
            sepcore_emit(output, work.picks, first, tile.n_rows, out, ahead.emit);
        filter->n_settled += n_settled, filter->table_offset += tile.n_rows * tile.row_stride;
        if (n_settled * RANKS_PER_SETTLED > filter->tile_rows * filter->n_axes)
            return first + tile.n_rows;
    }
    filter->has_stopped = 0;
    return block->n_rows;
}
