/* A row of results as a sum of piecewise polynomials, one for each axis, in the type that reals.h names. */

#define DEGREE (PRECISE ? SEPCORE_DOUBLE_DEGREE : SEPCORE_FLOAT_DEGREE)

/* One axis's share in a piece of the result. */
typedef struct {
    const char *middle_cell;
    const int32_t *starts;
    const real *places;
} NAME(term);

/* Feature j of the rows from `row` on. Past the block's end it repeats the last row. */
INLINE reals NAME(load_coordinate)(const sepcore_block *block, ptrdiff_t row, ptrdiff_t j, enum layout layout)
{
    const char *at = block->data + j * block->feature_stride;
    if (layout == ROWS_ADJACENT)
        return (reals)load(at + row * (ptrdiff_t)sizeof(real));
    if (layout == PACKED_PAIRS) {
        floats parts[2];
        at = block->data + row * 2 * (ptrdiff_t)sizeof(float);
        unzip_narrow((floats)load(at), (floats)load(at + sizeof(floats)), parts, parts + 1);
        return (reals)parts[j];
    }
    reals x = {0};
    for (int lane = 0; lane < REAL_LANES; lane++) {
        const ptrdiff_t source = row + lane < block->n_rows ? row + lane : block->n_rows - 1;
        x[lane] = *(const real *)(at + source * block->row_stride);
    }
    return x;
}

/* For each axis and row, the byte at which its cell starts, and its place in the cell, from -1/2 to 1/2. Each lane is
 * a row. A term of the position is rounded at most n_axes + 2 times, and the rest is exact. */
INLINE void NAME(find_cells)(const sepcore_table *restrict tables, const sepcore_block *given, real *restrict places,
                             int32_t *restrict starts, ptrdiff_t pitch, enum layout layout, const ptrdiff_t n_axes)
{
    const int32_t cell_bytes = (DEGREE + 1) * SEPCORE_PIECE_COLUMNS * sizeof(real);
    const sepcore_block block = *given;
    real weights[SEPCORE_MAX_TABLES][SEPCORE_MAX_TABLES], origins[SEPCORE_MAX_TABLES], reach[SEPCORE_MAX_TABLES];
    for (ptrdiff_t axis = 0; axis < n_axes; axis++) {
        origins[axis] = (real)tables[axis].origin, reach[axis] = (real)tables[axis].reach;
        for (ptrdiff_t j = 0; j < n_axes; j++)
            weights[axis][j] = (real)tables[axis].weights[j];
    }
    for (ptrdiff_t row = 0; row < block.n_rows; row += REAL_LANES) {
        reals x[SEPCORE_MAX_TABLES];
        for (ptrdiff_t j = 0; j < n_axes; j++)
            x[j] = NAME(load_coordinate)(&block, row, j, layout);
        for (ptrdiff_t axis = 0; axis < n_axes; axis++) {
            reals position = ALL(-origins[axis]);
            for (ptrdiff_t j = 0; j < n_axes; j++)
                position = FUSED(ALL(weights[axis][j]), x[j], position);
            position = AT_MOST(AT_LEAST(position, ALL(-reach[axis])), ALL(reach[axis]));
            const reals rounded = position + ROUNDER;
            __typeof__(LOW_WORDS(rounded)) start = LOW_WORDS((real_bits)rounded - (real_bits)ALL(ROUNDER)) * cell_bytes;
            *(__typeof__(start) *)(starts + axis * pitch + row) = start;
            *(reals *)(places + axis * pitch + row) = position - (rounded - ROUNDER);
        }
    }
}

/* One piece of each row: the sum of `n_terms` tables. Here a lane is a column of the result, so a row needs no shuffle
 * and no gather. Horner's rule rounds a term at most twice for each degree. Returns whether any result is NaN. */
INLINE int NAME(add_polynomials)(const NAME(term) *restrict terms, ptrdiff_t n_rows, ptrdiff_t n_columns,
                                 real *restrict out, sepcore_stream streams[2], const ptrdiff_t n_terms)
{
    typedef real piece __attribute__((vector_size(SEPCORE_PIECE_COLUMNS * sizeof(real))));
    typedef piece unaligned_piece __attribute__((aligned(sizeof(real))));
    enum { STEP = SEPCORE_MAX_LANES };
    sepcore_stream input = streams[0], output = streams[1];
    piece seen = {0};
    for (ptrdiff_t first = 0; first < n_rows; first += STEP) {
        prefetch_outer(&input, STEP), prefetch_outer(&output, STEP);
        piece sum = {0};
        UNROLLED for (int i = 0; i < STEP; i++, out += n_columns) {
            piece total = {0};
            for (ptrdiff_t t = 0; t < n_terms; t++) {
                const piece *cell = (const piece *)(terms[t].middle_cell + terms[t].starts[first + i]);
                const piece place = terms[t].places[first + i] - (piece){0};
                piece value = cell[DEGREE];
                for (int power = DEGREE - 1; power >= 0; power--)
                    value = NAME(multiply_add_piece)(value, place, cell[power]);
                total = t ? total + value : value;
            }
            *(unaligned_piece *)out = total;
            sum = i ? sum + total : total;
        }
        seen += sum;
    }
    streams[0] = input, streams[1] = output;
    return seen[0] != seen[0];
}

/* Constant arguments give the usual cases loops of their own. */
INLINE int NAME(interpolate)(const sepcore_table *tables, ptrdiff_t n_columns, const sepcore_block *coordinates,
                             const sepcore_soft_block *block, sepcore_stream streams[2])
{
    const ptrdiff_t n_axes = coordinates->n_features, n_rows = coordinates->n_rows, pitch = block->pitch;
    const ptrdiff_t item = sizeof(real), row_stride = n_rows % REAL_LANES ? 0 : coordinates->row_stride;
    real *const places = block->scratch;
    int32_t *const starts = (int32_t *)(places + n_axes * pitch);
#define FIND(layout, n) NAME(find_cells)(tables, coordinates, places, starts, pitch, layout, n)
    if (row_stride == item)
        n_axes == 1 ? FIND(ROWS_ADJACENT, 1) : n_axes == 2 ? FIND(ROWS_ADJACENT, 2) : FIND(ROWS_ADJACENT, n_axes);
    else if (!PRECISE && n_axes == 2 && coordinates->feature_stride == item && row_stride == 2 * item)
        FIND(PACKED_PAIRS, 2);
    else
        FIND(ANY_STRIDES, n_axes);
    int any_nan = 0;
    /* Backwards, because a row's last piece may reach into the next row. */
    for (ptrdiff_t piece = (n_columns - 1) / SEPCORE_PIECE_COLUMNS; piece >= 0; piece--) {
        NAME(term) terms[SEPCORE_MAX_TABLES];
        ptrdiff_t n = 0;
        for (ptrdiff_t axis = 0, at = 0; axis < n_axes; axis++, at += pitch)
            if (tables[axis].middle_cells[piece])
                terms[n++] = (NAME(term)){tables[axis].middle_cells[piece], starts + at, places + at};
        real *const out = (real *)block->values + piece * SEPCORE_PIECE_COLUMNS;
#define ADD(n) NAME(add_polynomials)(terms, n_rows, n_columns, out, streams, n)
        any_nan |= n == 1 ? ADD(1) : n == 2 ? ADD(2) : ADD(n);
    }
    return any_nan;
}
