/* Memory stays busy only if every step fetches a share of the rows to come. */

typedef struct {
    sepcore_stream read, axes, emit, output;
    ptrdiff_t n_reads;
} shares;

/* Reading makes a pass for each 16 bytes of a row, and each axis makes two, of which pairs have only the second.
 * Fortran order needs no prefetching, and long rows see to their own. */
INLINE shares share_prefetching(const sepcore_filter *filter, const sepcore_block *block, int emits)
{
    const ptrdiff_t item = sepcore_element_size(block->type), stride = block->row_stride, n_axes = filter->n_axes;
    const ptrdiff_t d = filter->reading == SEPCORE_WINDOWS ? filter->n_series : block->n_features;
    shares each = {.n_reads = (d * item + 15) / 16};
    each.output.bytes_per_row = filter->output.item_size <= 8 ? (filter->output.item_size + n_axes - 1) / n_axes : 0;
    if (filter->reading == SEPCORE_ALONG_ROWS || stride < d * item || stride > 16 * each.n_reads + CACHE_LINE)
        return each;
    each.emit.bytes_per_row = emits ? (stride < 8 ? stride / 2 : 4) : 0;
    const ptrdiff_t left = stride - each.emit.bytes_per_row;
    const ptrdiff_t n_passes = filter->reading == SEPCORE_PAIRS ? n_axes : 2 * n_axes;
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
