/* The primitives for soft decisions, as one kernel set. */
#include <float.h>
#include <math.h>

#include "../shuffle.h"
#include "operations.h"
#include "primitives.h"

#define LN_2 0.693147180559945309417232121458176568L
/* An axis has two levels or more, and a mixture at most 2^16 components. */
enum { MOST_AXES = 16 };

typedef vec group_double[GROUP];
typedef floats group_float[GROUP];
#define group NAME(group)
#define GROUP_ROWS (GROUP * REAL_LANES)
#define REAL_TYPE (PRECISE ? SEPCORE_FLOAT64 : SEPCORE_FLOAT32)
/* The vector at an aligned place in a column. */
#define AT(place) (*(reals *)(place))

/* Whether a block's numbers follow one another, and its rows fill whole pairs of vectors. */
INLINE int is_packed(const sepcore_block *block)
{
    const ptrdiff_t item = sepcore_element_size(block->type);
    const int is_whole = block->n_rows % (2 * FLOAT_LANES) == 0;
    return is_whole && block->feature_stride == item && block->row_stride == block->n_features * item;
}

/* These files are compiled for doubles and then for floats. Their names end in the type. */
#define PRECISE 1
#include "../cpu/reals.h"
#include "coordinates.h"
#include "scores.h"
#include "folds.h"
#include "ratios.h"
#include "maxima.h"
#include "tables.h"
#undef PRECISE
#define PRECISE 0
#include "../cpu/reals.h"
#include "coordinates.h"
#include "scores.h"
#include "folds.h"
#include "ratios.h"
#include "maxima.h"
#include "tables.h"
#undef PRECISE

#include "classes.h"
#include "results.h"

/* Turns the marks into a list of rows, and returns its length. */
INLINE ptrdiff_t list_unsure(int32_t *unsure, ptrdiff_t n_rows)
{
    ptrdiff_t count = 0;
    for (int32_t start = 0; start < n_rows; start += FLOAT_LANES)
        if (sign_bits(~(chars)load(unsure + start)))
            for (int32_t row = start; row < start + FLOAT_LANES && row < n_rows; row++) {
                const int is_unsure = !unsure[row];
                unsure[count] = row, count += is_unsure;
            }
    return count;
}

TARGET static ptrdiff_t answer(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                               void *out, sepcore_stream streams[2])
{
#define IN_TYPE(function, ...) (stage->precise ? function##_double(__VA_ARGS__) : function##_float(__VA_ARGS__))
    const ptrdiff_t n_rows = block->n_rows, d = block->n_features;
    const sepcore_soft_method method = stage->method;
    const sepcore_type type = stage->precise ? SEPCORE_FLOAT64 : SEPCORE_FLOAT32;
    const int goes_straight = method == SEPCORE_TABLES && work->out_type == type && work->scale == 1 &&
                              stage->n_columns >= stage->piece_width;
    /* With wide vectors, the quickest methods have loops that read the rows themselves. */
    const int is_plain = LANES > 2 && d == stage->n_dims && !stage->has_long_rows && !stage->precise;
    const int has_pairs = is_plain && d == 2 && is_packed(block);
    int any_unsure;
    if (method == SEPCORE_NEAREST && is_plain && stage->form == SEPCORE_LINEAR && !stage->lead)
        any_unsure = nearest_line(stage, block, work, streams, has_pairs);
    else if (method == SEPCORE_FOLDS && has_pairs && (!work->noise.data || is_packed(&work->noise)))
        any_unsure = folds_of_pairs(stage, block, work, streams);
    else {
        /* The method's pass is the longer one, so it fetches the larger stream. */
        const int swaps = method != SEPCORE_COORDINATES && streams[0].bytes_per_row >= streams[1].bytes_per_row;
        const sepcore_stream ahead = streams[!swaps];
        IN_TYPE(coordinates, stage, block, work, streams[swaps]);
        if (method == SEPCORE_COORDINATES)
            return 0;
        void *const values = goes_straight ? out : work->values;
        any_unsure = method == SEPCORE_TABLES    ? IN_TYPE(tables, stage, work, n_rows, values, ahead)
                     : method == SEPCORE_FOLDS   ? IN_TYPE(folds, stage, work, n_rows, ahead)
                     : method == SEPCORE_MAXIMA  ? IN_TYPE(maxima, stage, work, n_rows, ahead)
                     : method == SEPCORE_SUMS    ? IN_TYPE(sums, stage, work, n_rows, ahead)
                     : method == SEPCORE_NEAREST ? nearest(stage, work, n_rows, ahead)
                                                 : posteriors(stage, work, n_rows, ahead);
    }
    if (stage->label_size)
        write_picks(work->picks, n_rows, stage->label_size, out);
    else if (stage->n_columns && !goes_straight)
        write_results(stage, work, n_rows, method != SEPCORE_TABLES, out);
    return any_unsure ? list_unsure(work->unsure, n_rows) : 0;
}

const sepcore_soft_primitives IN_SET(soft) = {answer};
