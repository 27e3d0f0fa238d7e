/* From rows to columns of coordinates, sizes and gains, for the type that reals.h names. Each lane is a row, and
 * every layout does the same arithmetic. */

INLINE reals NAME(numbers)(const char *at, size_t item)
{
    return item == sizeof(double) ? LOAD_DOUBLES(at) : PRECISE ? (reals)load_floats(at) : (reals)load(at);
}

/* Reads packed rows of two features. The quickest methods use it in their own loops, to save a pass. */
typedef struct {
    reals weights[2][2], origins[2], size_weights[2], least_size;
    const char *data;
    uintptr_t ahead;
    int has_doubles;
} NAME(reader);

INLINE NAME(reader) NAME(reader_of)(const sepcore_stage *stage, const sepcore_block *block, uintptr_t ahead)
{
    NAME(reader) r = {.data = block->data, .ahead = ahead, .has_doubles = block->type == SEPCORE_FLOAT64};
    r.least_size = ALL(stage->least_size);
    BOTH(i) r.size_weights[i] = ALL(stage->size_weights[i]);
    for (int i = 0; stage->weights && i < stage->n_dims; i++)
        BOTH(j) r.weights[i][j] = ALL(stage->weights[2 * i + j]), r.origins[i] = ALL(stage->origins[i]);
    return r;
}

INLINE void NAME(read_items)(const NAME(reader) *r, ptrdiff_t row, const size_t item, reals x[2])
{
    const size_t offset = 2 * (size_t)row * item;
    const char *const at = r->data + offset;
    UNROLLED for (size_t line = 0; line < 2 * item * REAL_LANES; line += CACHE_LINE)
        __builtin_prefetch((const void *)(r->ahead + offset + line));
#if !PRECISE && LANES == 4
    /* AVX2 is slow to move floats between its halves. */
    if (item == sizeof(float))
        unzip_parts(load_parts(at, 32), load_parts(at + 16, 32), &x[0], &x[1]);
    else
#endif
        NAME(unzip)(NAME(numbers)(at, item), NAME(numbers)(at + item * REAL_LANES, item), &x[0], &x[1]);
}

/* Reads two vectors of rows. */
INLINE void NAME(read)(const NAME(reader) *r, ptrdiff_t row, reals x[2][2])
{
    if (r->has_doubles)
        BOTH(i) NAME(read_items)(r, row + i * REAL_LANES, sizeof(double), x[i]);
    else
        BOTH(i) NAME(read_items)(r, row + i * REAL_LANES, sizeof(float), x[i]);
}

INLINE reals NAME(size_of)(const NAME(reader) *r, const reals x[2])
{
    return FUSED(r->size_weights[1], SIZE(x[1]), FUSED(r->size_weights[0], SIZE(x[0]), r->least_size));
}

INLINE reals NAME(coordinate_of)(const NAME(reader) *r, const reals x[2], int dim)
{
    return FUSED(r->weights[dim][1], x[1], FUSED(r->weights[dim][0], x[0], r->origins[dim]));
}

INLINE void NAME(from_pairs)(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work work,
                             uintptr_t ahead)
{
    const NAME(reader) reader = NAME(reader_of)(stage, block, ahead);
    const int has_weights = !!stage->weights;
    for (ptrdiff_t row = 0, n_rows = block->n_rows; row < n_rows; row += 2 * REAL_LANES) {
        reals x[2][2];
        NAME(read)(&reader, row, x);
        BOTH(i) (&AT((real *)work.size + row))[i] = NAME(size_of)(&reader, x[i]);
        BOTH(dim) {
            reals *const z = &AT((real *)work.z + dim * work.pitch + row);
            BOTH(i) z[i] = has_weights ? NAME(coordinate_of)(&reader, x[i], dim) : x[i][dim];
        }
    }
}

/* One column: start + weights·x, where `mask` picks the bits of x that count. */
APART void NAME(combine)(const real *x, ptrdiff_t pitch, const sepcore_block *block, const double *weights,
                         double start, const real_bits *mask, real *out, sepcore_stream ahead)
{
    for (ptrdiff_t row = 0; row < block->n_rows; row += GROUP_ROWS) {
        sepcore_prefetch(&ahead, GROUP_ROWS);
        group sum;
        EACH(i) sum[i] = ALL(start);
        for (ptrdiff_t feature = 0; feature < block->n_features; feature++) {
            const reals weight = ALL(weights[feature]), *column = &AT(x + feature * pitch + row);
            EACH(i) sum[i] = FUSED(weight, (reals)((real_bits)column[i] & *mask), sum[i]);
        }
        EACH(i) (&AT(out + row))[i] = sum[i];
    }
}

APART void NAME(copy_columns)(const sepcore_block *block, real *x, ptrdiff_t pitch)
{
#if PRECISE
    const sepcore_block rows = *block;
    for (ptrdiff_t feature = 0; feature < rows.n_features; feature++)
        for (ptrdiff_t row = 0; row < rows.n_rows; row++)
            x[feature * pitch + row] = sepcore_element(&rows, row, feature);
#else
    block_to_columns(block, x, pitch);
#endif
}

INLINE void NAME(from_columns)(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                               sepcore_stream ahead)
{
    const ptrdiff_t pitch = work->pitch;
    const real_bits whole = ~(real_bits){0}, no_sign = (real_bits)SIZE(whole);
    real *const x = stage->weights ? work->x : work->z;
    NAME(copy_columns)(block, x, pitch);
    NAME(combine)(x, pitch, block, stage->size_weights, stage->least_size, &no_sign, work->size, ahead);
    for (ptrdiff_t dim = 0; stage->weights && dim < stage->n_dims; dim++)
        NAME(combine)(x, pitch, block, stage->weights + dim * block->n_features, stage->origins[dim], &whole,
                      (real *)work->z + dim * pitch, (sepcore_stream){0, 0});
}

/* A coordinate that overflows makes the size NaN. */
INLINE void NAME(from_long_rows)(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                                 sepcore_stream ahead)
{
    const ptrdiff_t n_rows = block->n_rows;
    double *const wide = work->values, *const sizes = work->rows;
    real *const size = work->size;
    project(block, stage->size_weights, wide, sizes, ahead);
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES)
        AT(size + row) = LOAD_DOUBLES(sizes + row) + (real)stage->least_size;
    for (ptrdiff_t dim = 0; dim < stage->n_dims; dim++) {
        project(block, stage->weights + dim * block->n_features, wide, NULL, (sepcore_stream){0, 0});
        for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
            for (int part = 0; part < REAL_LANES; part += LANES)
                store(wide + row + part, load(wide + row + part) + stage->origins[dim]);
            const reals z = AT((real *)work->z + dim * work->pitch + row) = LOAD_DOUBLES(wide + row);
            AT(size + row) = FUSED(z, ALL(0), AT(size + row));
        }
    }
}

/* A gain is NaN outside a range within which none of its products can underflow or overflow unseen. */
INLINE reals NAME(gain_at)(const sepcore_block *noise, ptrdiff_t row)
{
    const real limit = PRECISE ? 0x1p900 : 0x1p60;
    const char *const at = noise->data + row * noise->row_stride;
    const reals scale = NAME(numbers)(at, (size_t)noise->row_stride);
    UNROLLED for (size_t line = 0; line < sizeof(double) * REAL_LANES; line += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)at + 4096 + line));
    /* Negative numbers and NaN have larger bits than any in the range. */
    const real_bits least = (real_bits)ALL(1 / limit), range = (real_bits)ALL(limit) - least;
    return (reals)((real_bits)(1 / scale) | (real_bits)((real_bits)scale - least >= range));
}

INLINE void NAME(gains)(const sepcore_stage *stage, const sepcore_soft_work *work)
{
    real *const gain = work->gain, *const size = work->size, *const z = work->z;
    sepcore_block noise = work->noise;
    const ptrdiff_t n_rows = noise.n_rows;
    if (!is_packed(&noise)) {
        NAME(copy_columns)(&work->noise, gain, work->pitch);
        noise.data = (const char *)gain, noise.row_stride = sizeof(real);
    }
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES)
        AT(gain + row) = NAME(gain_at)(&noise, row);
    if (stage->form != SEPCORE_LINEAR || stage->factors->n_dims == stage->n_dims)
        return;
    const ptrdiff_t n_dims = stage->n_dims, pitch = work->pitch;
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
        const reals g = AT(z + n_dims * pitch + row) = AT(gain + row);
        for (ptrdiff_t dim = 0; dim < n_dims; dim++)
            AT(size + row) = FUSED(AT(z + dim * pitch + row) *= g, ALL(0), AT(size + row));
    }
}

APART void NAME(coordinates)(const sepcore_stage *stage, const sepcore_block *block,
                             const sepcore_soft_work *work, sepcore_stream ahead)
{
    if (stage->has_long_rows)
        NAME(from_long_rows)(stage, block, work, ahead);
    else if (block->n_features != 2 || !is_packed(block))
        NAME(from_columns)(stage, block, work, ahead);
    else
        NAME(from_pairs)(stage, block, *work, ahead.next);
    if (work->noise.data)
        NAME(gains)(stage, work);
}
