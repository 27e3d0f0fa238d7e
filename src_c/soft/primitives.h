/* The primitives for soft decisions. A score is the base-2 logarithm of a Gaussian component's weight times its
 * density, up to a term that all components share. A row's gain g is 1 over its noise scale. */
#ifndef SEPCORE_SOFT_PRIMITIVES_H
#define SEPCORE_SOFT_PRIMITIVES_H

#include "../block.h"

enum {
    /* Rows are taken in groups. One number for each takes this much at most, and so a group has at most 32 floats. */
    SEPCORE_GROUP_BYTES = 128,
    /* A column has room for the rows, rounded up to whole groups (for NEAREST, to 64), and so many more. */
    SEPCORE_SPARE_ROWS = 16,
    /* Of the tables' polynomials. Higher degrees would save few cells. */
    SEPCORE_FLOAT_DEGREE = 2,
    SEPCORE_DOUBLE_DEGREE = 7,
};

/* The polynomial by which logarithms are added (ratios.h) is (((l t + c2)² + c3) l + c4)² + c5, for l = c0 t + c1. It
 * has the degree 10 in five steps, and erred least in a search among such chains. */
#define SEPCORE_SOFTPLUS_ROOT 0.0115118884f, -0.216522381f, 1.45189631f, 0.401513696f, 1.29847217f, -1.57014012f

typedef enum {
    /* Projects, and leaves the rest to the caller. */
    SEPCORE_COORDINATES,
    /* Picks the class of the best score, if that is more than `lead` ahead of every other class's. Floats only. */
    SEPCORE_NEAREST,
    /* A class's share of Σ 2^score, or the class with the largest share. Doubles only. A row is sure if its scores
     * are within the tolerance, or one is far in the lead. */
    SEPCORE_POSTERIORS,
    SEPCORE_MOST_PROBABLE,
    /* The last four give log-likelihood ratios, and a row is sure if error < tolerance * (1 + |ratio|) for each. */
    /* Max-log in closed form, for axes with even levels and a reflected Gray code; see folds.h. */
    SEPCORE_FOLDS,
    /* Max-log, for factors with two bits or more, and one component for each pattern of them; see maxima.h. */
    SEPCORE_MAXIMA,
    /* ln(Σ 2^score where the bit is 0 / the same where it is 1), or with `max_log` the largest terms alone. */
    SEPCORE_SUMS,
    /* A sum of polynomials, one for each coordinate. Rows have no gains. */
    SEPCORE_TABLES,
} sepcore_soft_method;

/* A component's parameters are c and then a vector, b or the mean. Where c <= 0, so is every score. */
typedef enum {
    /* c + b·z. If rows have gains, z becomes g z, and g is one more coordinate. For MAXIMA, the factor may lack that
     * one; g then multiplies the ratios. */
    SEPCORE_LINEAR,
    /* c - g (z - mean)², for one coordinate. */
    SEPCORE_DISTANCE,
    /* c - g ‖W (z - mean)‖² */
    SEPCORE_QUADRATIC,
} sepcore_score_form;

/* Components that are scored on the next `n_dims` coordinates: a whole mixture, or one axis of a grid. */
typedef struct {
    ptrdiff_t n_components, n_dims;
    /* The lower triangles of the distinct W, by rows; `kinds` says which each component has. */
    const void *parameters, *whiteners;
    /* The components are sorted by class, and `classes` ends with one entry more, which is negative. */
    const int32_t *kinds, *classes;
    /* The result's columns that it decides. For SUMS, an axis with `n_odd` is mirrored: its scores are those of |z|,
     * and so many of its first columns then take the sign of z. */
    ptrdiff_t n_bits, n_odd;
    const int32_t *columns;
} sepcore_factor;

/* What one coordinate adds to `piece_width` columns of the result. A row gets the cell nearest to its coordinate,
 * which holds the coefficients from the constant up, a piece for each. A cell with no answer gives NaN. */
typedef struct {
    const char *cell_zero;
    ptrdiff_t dim, first_column;
} sepcore_piece;

/* One way to answer rows. It computes in doubles if it is `precise`, and otherwise in floats, and its parameters and
 * tables have that type. */
typedef struct {
    sepcore_soft_method method;
    sepcore_score_form form;
    int precise, max_log;
    /* Whether SUMS of floats adds logarithms, which is quicker, but errs by 9.3e-5 in a score at every step. */
    int adds_logarithms;
    /* Whether FOLDS has any curvature or tilt. */
    int has_priors;
    ptrdiff_t n_dims, n_columns;
    /* z = weights x + origins, or z = x if these are NULL. A row's size is size_weights·|x| + least_size. */
    const double *weights, *origins, *size_weights;
    double least_size;
    /* Whether z is formed in doubles, and from the rows where they lie, which suits any number of features. */
    int has_long_rows;
    /* A score is off by at most size (root_error √(g depth) + gain_error g) + depth_error depth + error, where
     * depth = shallowest - score; linear ones have no depth. The terms of a sum lie on average at most log2 of their
     * number below the leader, so if `shallowest` is twice that and 2 more, the leader's bound holds for the sum. */
    double root_error, gain_error, depth_error, error, shallowest, tolerance;
    ptrdiff_t n_factors;
    const sepcore_factor *factors;
    /* For SUMS. Terms have places, which are multiples of SEPCORE_GROUP_BYTES, and the factors' components start in the
     * first. Each step is three places: it adds the terms in two and puts the sum in the third. Then `sides` has the
     * places of each column's sides 0 and 1. The steps come in `runs`: a count, a tier, and whether the larger term is
     * known to be in the sum's place. In tier 1 or 2, a row with that one of `far_gains` needs only the larger term. */
    ptrdiff_t n_places, n_steps;
    const int32_t *steps, *sides, *runs;
    double far_gains[2];
    /* For NEAREST. The factor has the classes' bits in `class_mask`, and each of the `runs` is where it ends and its
     * classes' other bits. Classes go straight to the result, as integers of `label_size` bytes, unless that is 0. */
    double lead;
    int32_t class_mask;
    int label_size;
    /* For FOLDS and TABLES, whose error is g size. No row is sure whose size is over `largest_size`. `reaches` has each
     * coordinate's first and last cell. Pieces are sorted by column. */
    ptrdiff_t n_pieces, piece_width;
    const sepcore_piece *pieces;
    const double *reaches;
    double largest_size;
    int has_gaps;
} sepcore_stage;

/* A block's working memory. Each array is aligned for any vector, and is made of columns of `pitch` doubles. */
typedef struct {
    ptrdiff_t pitch;
    /* A column for each feature unless rows are long, two for each coordinate and one more, and one each. */
    void *x, *z, *size, *gain;
    /* A column for each of the result's and 4 more, twice. */
    void *values, *rows;
    /* A group for each component or place, or two if it adds mantissas. */
    void *scratch;
    /* `unsure` first marks the sure rows, and ends up listing the others. */
    int32_t *picks, *unsure;
    /* The rows' noise scales, as a block with one feature; its `data` is NULL if they have none. */
    sepcore_block noise;
    /* Results are multiplied by `scale` and clipped to their type: FLOAT32, FLOAT64, or INT8 within ±127. */
    sepcore_type out_type;
    double scale;
} sepcore_soft_work;

typedef struct sepcore_soft_primitives {
    /* Writes `picks`, or packed rows to `out`, for a block of floats or doubles, and advances two streams. Returns how
     * many rows are unsure, among them all that are not finite or whose noise scale is not positive and finite. */
    ptrdiff_t (*answer)(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                        void *out, sepcore_stream streams[2]);
} sepcore_soft_primitives;

#endif
