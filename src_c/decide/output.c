/* Loads and stores at scattered places gain nothing from vectors, so every set shares these loops. */
#include "output.h"

static inline void emit_some(const sepcore_output *output, int32_t *picks, ptrdiff_t first, ptrdiff_t n_rows, char *out)
{
    if (!output->counts) {
        sepcore_write_labels(output->labels, output->item_size, picks, n_rows, out + first * output->item_size);
        return;
    }
    if (output->labels)
        sepcore_copy_items(output->labels, sizeof *picks, picks, n_rows, (char *)picks);
    for (ptrdiff_t row = 0; output->starts && row < n_rows; row++)
        picks[row] += output->starts[first + row];
#pragma GCC unroll 8
    for (ptrdiff_t row = 0; row < n_rows; row++)
        ((int64_t *)out)[picks[row]]++;
}

void sepcore_emit(const sepcore_output *given, int32_t *picks, ptrdiff_t first, ptrdiff_t n_rows, char *out,
                  sepcore_stream ahead)
{
    /* Few enough rows that their share of the stream does not fill the processor's queue of misses. */
    enum { SOME = 128 };
    const sepcore_output output = *given;
    ptrdiff_t row = 0;
    for (; row + SOME <= n_rows; row += SOME) {
        sepcore_prefetch(&ahead, SOME);
        emit_some(&output, picks + row, first + row, SOME, out);
    }
    emit_some(&output, picks + row, first + row, n_rows - row, out);
}
