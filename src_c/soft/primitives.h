/* The primitives for soft decisions. */
#ifndef SEPCORE_SOFT_PRIMITIVES_H
#define SEPCORE_SOFT_PRIMITIVES_H

#include "../block.h"

enum {
    /* They take so many rows at a time at most, so a block's `pitch` is a multiple of it. */
    SEPCORE_SOFT_ROWS = 64,
    /* The scores of one component on those rows take this much at most. */
    SEPCORE_GROUP_BYTES = 256,
    /* Depths count from this far above the highest possible score. Then an error bound for the leading term of a sum
     * also holds for the sum: on average, its 2^16 terms or fewer lie at most 16 below the leader. */
    SEPCORE_SHALLOWEST = 17,
    /* A table's coefficients come in pieces, with one number for each of so many columns of the result. */
    SEPCORE_PIECE_COLUMNS = 4,
    /* An axis has two levels or more, and a mixture at most 2^16 components. */
    SEPCORE_MAX_TABLES = 16,
    /* Higher degrees would save few cells. */
    SEPCORE_FLOAT_DEGREE = 2,
    SEPCORE_DOUBLE_DEGREE = 7,
};

/* Components that are scored on `n_dims` of a block's coordinates z, from `first_dim` on. With e for the row's error:
 *
 *   linear      score = c + b·z, off by at most e + error. A component's parameters are c and b.
 *   quadratic   score = c - ‖W (z - mean)‖² with c <= 0, off by at most e √depth + error * depth, where depth is
 *               SEPCORE_SHALLOWEST - score. The parameters are c, the mean and W's lower triangle, by rows.
 *
 * The parameters are doubles, except that `log_ratios` takes floats for a block that is not `precise`. */
typedef struct {
    ptrdiff_t n_components, first_dim, n_dims;
    int is_quadratic;
    const void *parameters;
    double error;
} sepcore_factor;

/* For each bit: its column, and all of a factor's components, first the `n_zeros` for which it is 0. Neither side
 * is empty. */
typedef struct {
    ptrdiff_t n_bits;
    const int32_t *columns, *n_zeros, *components;
    int max_log;
    /* The largest number of the type in which the ratios will be kept. */
    double largest;
} sepcore_bits;

/* Polynomials on the cells from -reach to reach, of which a row with the coordinates u gets the one nearest to
 * weights·u - origin. Each piece of the result has cells of its own, or NULL if it does not depend on this axis. A
 * cell holds the coefficients from the constant up, and is aligned for a piece. One that has no answer is all NaN, as
 * are the first and the last. */
typedef struct {
    const char *const *middle_cells;
    const double *weights;
    double origin, reach;
} sepcore_table;

/* A block's working memory. Each array is made of columns of `pitch` rows, and is aligned for any vector. */
typedef struct {
    ptrdiff_t n_rows, pitch;
    const double *z, *error;
    /* SEPCORE_GROUP_BYTES twice for each component and once for each coordinate; or two columns for each table. */
    void *scratch;
    void *values;
    /* Not zero for a row whose scores may be off by more than `tolerance`, where that could matter. */
    int32_t *unsure;
    double tolerance;
    /* Whether the results are for doubles rather than floats. */
    int precise;
} sepcore_soft_block;

typedef struct sepcore_soft_primitives {
    /* `project` for `n_dims` rows of weights, and then the size alone for one row more, which goes to `error`.
     * That is NaN if a z is not finite. */
    void (*project_with_error)(const sepcore_block *block, ptrdiff_t n_dims, const double *weights, double *z,
                               double *error, ptrdiff_t pitch);

    /* These three return whether any row is unsure, and advance two streams. */

    /* A column of `values` for each class: its share of Σ 2^score. Class i has the components from ends[i - 1] up to
     * ends[i]. Sets `unsure`; a row that is sure has scores within the tolerance, or one far in the lead. */
    int (*posteriors)(const sepcore_factor *factor, ptrdiff_t n_classes, const int32_t *ends,
                      const sepcore_soft_block *block, sepcore_stream streams[2]);

    /* A column of `values` for each bit: ln(Σ 2^score where it is 0 / the same where it is 1), or with `max_log` the
     * largest terms alone. A row is unsure if its scores may be off by tolerance * (1 + |result|). The first
     * factor sets `unsure`, and the others add to it. */
    int (*log_ratios)(const sepcore_factor *factor, const sepcore_bits *bits, const sepcore_soft_block *block,
                      sepcore_stream streams[2]);

    /* Fills `values` with packed rows of floats or doubles: the sum of the tables, one for each of the coordinates,
     * which have the same type. It writes whole pieces, and rows up to a multiple of SEPCORE_MAX_LANES. An unsure row
     * has a piece of NaN. */
    int (*interpolate)(const sepcore_table *tables, ptrdiff_t n_columns, const sepcore_block *coordinates,
                       const sepcore_soft_block *block, sepcore_stream streams[2]);
} sepcore_soft_primitives;

#endif
