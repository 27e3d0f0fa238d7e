/* The primitives that evaluate a network. */
#ifndef SEPCORE_NETWORK_PRIMITIVES_H
#define SEPCORE_NETWORK_PRIMITIVES_H

#include "../block.h"

enum {
    /* Rows are taken up to so many at a time. */
    SEPCORE_ROW_GROUP = 2 * SEPCORE_MAX_LANES,
    /* The most outputs that `mix_columns` takes. */
    SEPCORE_MOST_COLUMNS = 8,
};

/* Increasing knots, of which each row evaluates `width` in floats or doubles. Place i lies between knots i - 1 and i;
 * those before `first_weighted` get no weight.
 * NULL stands for the knots -1/2, 1/2, 3/2, ... of a flat cell index. The primitives then find the starts themselves,
 * from 0 to `last_start`, and all of them have the first one's ratios. */
typedef struct {
    const double *knots;
    /* Unless this is NULL, the primitives find the starts here too: a row's is the number of handovers at or below it.
     * That costs a comparison for each handover and unit, or for each handover if the units share an exponential. */
    const double *handovers;
    double scale;
    ptrdiff_t width;
    int32_t first_weighted, last_start;
    sepcore_type type;
    /* Unless `ratios` is NULL, ratios[start][i] is exp(scale * (knots[start + i] - anchors[start])), in `type`, and
     * `spread` bounds the size of these arguments. The ratios have 16 spare bytes at the end. */
    const double *anchors;
    const void *ratios;
    double spread;
} sepcore_window;

/* Some rows, each with the first knot of its window. Value i of a row is at
 * values[i * pitch + row]. `values` starts on a cache line, and has room for width + 3 doubles a row. For this and
 * every other array the rows count up to a multiple of SEPCORE_ROW_GROUP, and every `start` among them is valid. */
typedef struct {
    ptrdiff_t n_rows, pitch;
    int32_t *start;
    void *values;
    /* If so, a row's only value is its shared exponential, from which `mix_columns` forms the weights. */
    int are_exponentials;
} sepcore_units;

/* A place's class, and how many places back the same class last stood. */
typedef struct {
    int32_t target, back;
} sepcore_place;

/* What the weights multiply: arrays of `type`, whose last axis has `n_outputs` numbers. */
typedef struct {
    ptrdiff_t n_outputs, width, order;
    const sepcore_place *places;
    /* One for each class; or NULL, to leave the codes out. */
    const void *codes;
    /* Unless `order` is 0, the first and the last weight multiply no code. Each is the variable of a polynomial with no
     * constant term: series[start][i][chunk][0 or 1] is a chunk of its coefficient for the power order - i. */
    const void *series;
    /* Or, for at least SEPCORE_MAX_LANES outputs: bumps[chunk] has chunks of a, b and c, and an output is
     * 1 / (a + b * the first value + c * the second). Only `n_outputs` and `type` matter then. */
    const void *bumps;
    sepcore_type type;
    /* For `mix_columns`: columns[i][1 + output][start] is the code of place start + i, and columns[i][0][start] the
     * ratio of the unit after it. Each table of starts fills whole cache lines; one of up to 16 bytes by repeating. */
    const void *columns;
    ptrdiff_t n_starts;
} sepcore_mixer;

typedef struct sepcore_network_primitives {
    /* Whether low < z < high for every row, and for the spare places of the last vector. */
    int (*all_between)(const double *z, ptrdiff_t n_rows, double low, double high);

    /* The next two evaluate the units σ(scale * (z - knots[start + i])), for finite z. This is arithmetic that
     * leaves the memory bus idle, so they also advance two streams.
     *
     * Adds stride * (start + the sum of the units) to each row's total. For doubles only. */
    void (*add_units)(const sepcore_window *window, sepcore_units *units, const double *z, double stride,
                      double *totals, sepcore_stream streams[2]);

    /* Sets the pitch, and a row's values to the weights of the width + 1 places from `start` on: each unit is taken
     * from the one before it. The unit before the window counts as 1, and the one after as 0. None is negative.
     * A window of width 0 is for bumps: the two values are exp(scale * (anchors[0] - z)) and its reciprocal. */
    void (*weigh)(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2]);

    /* `mix` takes a row in chunks of so many outputs. The last chunk ends where the row does. */
    ptrdiff_t (*chunk_lanes)(ptrdiff_t n_outputs, sepcore_type type);

    /* Writes the rows' outputs, in the type of their weights. It prefetches at most a cache line for each. */
    void (*mix)(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead);

    /* The same for few outputs and places, with no series. It may read a further SEPCORE_ROW_GROUP starts. */
    void (*mix_columns)(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead);
} sepcore_network_primitives;

#endif
