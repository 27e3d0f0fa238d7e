/* q = scale * (u·x - origin) + shift, rounded to 16 bits, for one axis or two. Loads cost more than products, so two
 * axes share each. A term is rounded at most n_terms + 1 times; scale.c has the bound. */

/* So many independent sums hide the latency of an addition. */
enum { N_SUMS = 8 };

typedef int16_t estimates[SEPCORE_MOST_TILE];

/* GCC would otherwise load the vector again for each product. */
INLINE floats load_once(const float *at)
{
    typedef float unaligned __attribute__((vector_size(sizeof(floats)), aligned(4), may_alias));
    return *(const volatile unaligned *)at;
}

/* For N_SUMS / n_axes vectors of rows from `start` on. `z` has the first axis's, and then the second's. */
INLINE void add_terms(const sepcore_filter *filter, const sepcore_filter_axis *axes, ptrdiff_t start, floats z[N_SUMS],
                      const int n_axes)
{
    const int each = N_SUMS / n_axes;
    const float *columns = filter->columns + axes->first_column + start;
    UNROLLED for (int i = 0; i < N_SUMS; i++)
        z[i] = splat_float(axes[i / each].bias);
    for (ptrdiff_t term = 0; term < filter->n_terms; term++) {
        const float *column = hidden(columns + filter->starts[term]);
        UNROLLED for (int i = 0; i < each; i++) {
            const floats x = n_axes > 1 ? load_once(column + i * FLOAT_LANES) : (floats)load(column + i * FLOAT_LANES);
            UNROLLED for (int axis = 0; axis < n_axes; axis++)
                z[axis * each + i] = multiply_add_floats(splat_float(axes[axis].scaled[term]), x, z[axis * each + i]);
        }
    }
}

INLINE void quantise_many(const sepcore_filter *filter, const sepcore_filter_axis *axes, ptrdiff_t n_rows,
                          estimates *restrict q, sepcore_stream ahead, const int n_axes)
{
    const int each = N_SUMS / n_axes;
    for (ptrdiff_t start = 0; start < n_rows; start += each * FLOAT_LANES) {
        floats z[N_SUMS];
        sepcore_prefetch(&ahead, each * FLOAT_LANES);
        add_terms(filter, axes, start, z, n_axes);
        UNROLLED for (int i = 0; i < N_SUMS; i += 2)
            store(q[i / each] + start + i % each * FLOAT_LANES, (vec)narrow_floats(z[i], z[i + 1]));
    }
}

/* Up to so many terms, the weights of two axes stay in registers. */
enum { FEW_TERMS = 4 };

typedef struct {
    floats bias, weights[FEW_TERMS];
} few_terms;

INLINE few_terms few_terms_of(const sepcore_filter_axis *axis, const int n_terms)
{
    few_terms terms = {.bias = splat_float(axis->bias)};
    UNROLLED for (int term = 0; term < n_terms; term++)
        terms.weights[term] = splat_float(axis->scaled[term]);
    return terms;
}

/* For two vectors of rows. */
INLINE void store_estimates(const few_terms *terms, floats x[2][FEW_TERMS], int16_t *q, const int n_terms)
{
    floats z[2] = {terms->bias, terms->bias};
    UNROLLED for (int term = 0; term < n_terms; term++)
        UNROLLED for (int i = 0; i < 2; i++)
            z[i] = multiply_add_floats(terms->weights[term], x[i][term], z[i]);
    store(q, (vec)narrow_floats(z[0], z[1]));
}

INLINE void quantise_few(const sepcore_filter *filter, const sepcore_filter_axis *axes, ptrdiff_t n_rows,
                         estimates *restrict q, sepcore_stream ahead, const int n_axes, const int n_terms)
{
    const few_terms terms[2] = {few_terms_of(axes, n_terms), few_terms_of(axes + n_axes - 1, n_terms)};
    const float *columns[FEW_TERMS];
    UNROLLED for (int term = 0; term < n_terms; term++)
        columns[term] = filter->columns + axes->first_column + filter->starts[term];
    for (ptrdiff_t row = 0; row < n_rows; row += SHORT_LANES) {
        floats x[2][FEW_TERMS];
        prefetch_lines(&ahead, SHORT_LANES, 4 * SHORT_LANES);
        UNROLLED for (int i = 0; i < 2 * n_terms; i++)
            x[i % 2][i / 2] = load_once(columns[i / 2] + row + i % 2 * FLOAT_LANES);
        UNROLLED for (int axis = 0; axis < n_axes; axis++)
            store_estimates(&terms[axis], x, q[axis] + row, n_terms);
    }
}

INLINE void quantise_axes(const sepcore_filter *filter, const sepcore_filter_axis *axes, ptrdiff_t n_rows, estimates *q,
                          sepcore_stream ahead, const int n_axes)
{
    switch (filter->n_terms) {
    case 1: quantise_few(filter, axes, n_rows, q, ahead, n_axes, 1); break;
    case 2: quantise_few(filter, axes, n_rows, q, ahead, n_axes, 2); break;
    case 3: quantise_few(filter, axes, n_rows, q, ahead, n_axes, 3); break;
    case 4: quantise_few(filter, axes, n_rows, q, ahead, n_axes, 4); break;
    default: quantise_many(filter, axes, n_rows, q, ahead, n_axes);
    }
}

/* From the filter's columns, which two axes must have in common. */
APART void quantise(const sepcore_filter *filter, const sepcore_filter_axis *axes, int n_axes, ptrdiff_t n_rows,
                    estimates *q, sepcore_stream ahead)
{
    if (n_axes == 2)
        quantise_axes(filter, axes, n_rows, q, ahead, 2);
    else
        quantise_axes(filter, axes, n_rows, q, ahead, 1);
}

INLINE unsigned_shorts quantise_pairs_typed(const sepcore_filter_axis *axes, int n_axes, const char *at,
                                            ptrdiff_t start, ptrdiff_t stop, estimates *restrict q,
                                            sepcore_stream ahead, sepcore_type type)
{
    const ptrdiff_t row_bytes = 2 * sepcore_element_size(type);
    const few_terms terms[2] = {few_terms_of(axes, 2), few_terms_of(axes + n_axes - 1, 2)};
    unsigned_shorts largest[2] = {{0}, {0}};
    for (ptrdiff_t row = start; row < stop; row += SHORT_LANES, at += SHORT_LANES * row_bytes) {
        floats x[2][FEW_TERMS];
        /* The stream's share is at most half. */
        prefetch_lines(&ahead, SHORT_LANES, SHORT_LANES * row_bytes / 2);
        UNROLLED for (int i = 0; i < 2; i++) {
            load_pairs_as_floats(at + i * FLOAT_LANES * row_bytes, &x[i][0], &x[i][1], type);
            largest[i] = track_largest(track_largest(largest[i], x[i][0], type), x[i][1], type);
        }
        store_estimates(&terms[0], x, q[0] + row, 2);
        if (__builtin_expect(n_axes == 2, 1))
            store_estimates(&terms[1], x, q[1] + row, 2);
    }
    return greater_shorts(largest[0], largest[1]);
}

APART float quantise_whole_pairs(const sepcore_filter_axis *axes, int n_axes, const char *at, sepcore_type type,
                                 ptrdiff_t start, ptrdiff_t stop, estimates *q, sepcore_stream ahead)
{
    return bound_on_sizes(FOR_TYPE(type, quantise_pairs_typed, axes, n_axes, at, start, stop, q, ahead), type);
}

/* Packed rows of two features, such as I and Q, need no columns. Returns what `to_columns` would. */
APART float quantise_pairs(const sepcore_filter_axis *axes, int n_axes, const sepcore_block *tile, estimates *q,
                           sepcore_stream ahead)
{
    const ptrdiff_t whole = tile->n_rows & -SHORT_LANES;
    const float largest = quantise_whole_pairs(axes, n_axes, tile->data, tile->type, 0, whole, q, ahead);
    if (whole == tile->n_rows)
        return largest;
    double rest[2 * SHORT_LANES] = {0};
    memcpy(rest, tile->data + whole * tile->row_stride, (size_t)((tile->n_rows - whole) * tile->row_stride));
    return greater_bound(largest,
                         quantise_whole_pairs(axes, n_axes, (char *)rest, tile->type, whole, tile->n_rows, q, ahead));
}

enum { FORTRAN_VECTORS = N_SUMS / 2, FORTRAN_ROWS = FORTRAN_VECTORS * FLOAT_LANES };

INLINE float quantise_fortran_typed(const sepcore_filter *filter, const sepcore_filter_axis *axes, int n_axes,
                                    const sepcore_block *tile, estimates *restrict q, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), d = tile->n_features, stride = tile->feature_stride;
    const sepcore_filter_axis *both[2] = {axes, axes + n_axes - 1};
    const char *const *table = filter->table_columns;
    unsigned_shorts largest = {0};
    for (ptrdiff_t start = 0; start < tile->n_rows; start += FORTRAN_ROWS) {
        floats z[2][FORTRAN_VECTORS];
        UNROLLED for (int i = 0; i < N_SUMS; i++)
            z[i % 2][i / 2] = splat_float(both[i % 2]->bias);
        for (ptrdiff_t term = 0; term < d; term++) {
            const char *first = table ? table[term] + filter->table_offset : tile->data + term * stride;
            const char *column = hidden(first + start * item);
            const floats weights[2] = {splat_float(both[0]->scaled[term]), splat_float(both[1]->scaled[term])};
            UNROLLED for (int i = 0; i < FORTRAN_VECTORS; i++) {
                const char *at = column + i * FLOAT_LANES * item;
                const floats x = type == SEPCORE_FLOAT32 ? load_once((const float *)at) : load_as_floats(at, type);
                largest = track_largest(largest, x, type);
                UNROLLED for (int axis = 0; axis < 2; axis++)
                    z[axis][i] = multiply_add_floats(weights[axis], x, z[axis][i]);
            }
        }
        UNROLLED for (int axis = 0; axis < 2; axis++)
            UNROLLED for (int i = 0; i < FORTRAN_VECTORS; i += 2)
                store(q[axis] + start + i * FLOAT_LANES, (vec)narrow_floats(z[axis][i], z[axis][i + 1]));
    }
    return bound_on_sizes(largest, type);
}

/* For a multiple of FORTRAN_ROWS. Memory delivers columns that are read side by side faster than it does one after
 * another, and fastest by the processor's own prefetcher. Waiting for it hides the work of a second axis where there is
 * none. Returns what `to_columns` would. */
APART float quantise_fortran(const sepcore_filter *filter, const sepcore_filter_axis *axes, int n_axes,
                             const sepcore_block *tile, estimates *q)
{
    return FOR_TYPE(tile->type, quantise_fortran_typed, filter, axes, n_axes, tile, q);
}
