/* What becomes of each row's *pick*: its label is written out, or it is counted. */
#ifndef SEPCORE_OUTPUT_H
#define SEPCORE_OUTPUT_H

#include <string.h>

#include "../block.h"

typedef struct {
    /* Items of `item_size` bytes. Without labels a pick stands for itself. */
    const char *labels;
    ptrdiff_t item_size;
    /* If `counts` is set, the labels are int32, and the output is an array of int64 counts at those places. Each row
     * may have a start to add to its place, as in a confusion matrix. */
    int counts;
    const int32_t *starts;
} sepcore_output;

static inline __attribute__((always_inline)) void sepcore_copy_items(const char *labels, size_t size,
                                                                     const int32_t *picks, ptrdiff_t n_rows, char *out)
{
#pragma GCC unroll 8
    for (ptrdiff_t row = 0; row < n_rows; row++)
        memcpy(out + (size_t)row * size, labels + (size_t)picks[row] * size, size);
}

/* A constant size turns each memcpy into a move or two. */
static inline void sepcore_write_labels(const char *labels, ptrdiff_t size, const int32_t *picks, ptrdiff_t n_rows,
                                        char *out)
{
    switch (labels ? size : 0) {
    case 0: memcpy(out, picks, (size_t)n_rows * sizeof *picks); break;
    case 1: sepcore_copy_items(labels, 1, picks, n_rows, out); break;
    case 2: sepcore_copy_items(labels, 2, picks, n_rows, out); break;
    case 4: sepcore_copy_items(labels, 4, picks, n_rows, out); break;
    case 8: sepcore_copy_items(labels, 8, picks, n_rows, out); break;
    default: sepcore_copy_items(labels, (size_t)size, picks, n_rows, out);
    }
}

/* For the rows from `first` on. Counting leaves each row's place among the counts in `picks`. */
void sepcore_emit(const sepcore_output *output, int32_t *picks, ptrdiff_t first, ptrdiff_t n_rows, char *out,
                  sepcore_stream ahead);

#endif
