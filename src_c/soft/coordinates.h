/* From rows to columns of coordinates, sizes and gains, for the type that reals.h names. Each lane is a row, and
 * every layout does the same arithmetic. */

INLINE reals NAME(numbers)(const char *at, size_t item)
{
    return item == sizeof(double) ? LOAD_DOUBLES(at) : PRECISE ? (reals)load_floats(at) : (reals)load(at);
}

/* Reads short packed rows. The quickest methods use it in their own loops, to save a pass. */
typedef struct {
    reals weights[2][2], origins[2], size_weights[3], least_size;
    const char *data;
    uintptr_t ahead;
} NAME(reader);

INLINE NAME(reader) NAME(reader_of)(const sepcore_stage *stage, const sepcore_block *block, uintptr_t ahead, int d)
{
    NAME(reader) r = {.least_size = ALL(stage->least_size), .data = block->data, .ahead = ahead};
    for (int i = 0; i < d; i++)
        r.size_weights[i] = ALL(stage->size_weights[i]);
    for (int i = 0; d == 2 && stage->weights && i < stage->n_dims; i++)
        BOTH(j) r.weights[i][j] = ALL(stage->weights[2 * i + j]), r.origins[i] = ALL(stage->origins[i]);
    return r;
}

/* A vector of rows with one or two features. */
INLINE void NAME(read)(const NAME(reader) *r, ptrdiff_t row, const int d, const size_t item, reals *x)
{
    const size_t offset = (size_t)(d * row) * item;
    const char *const at = r->data + offset;
    UNROLLED for (size_t line = 0; line < (size_t)d * item * REAL_LANES; line += CACHE_LINE)
        __builtin_prefetch((const void *)(r->ahead + offset + line));
    if (d == 1)
        x[0] = NAME(numbers)(at, item);
#if !PRECISE && LANES == 4
    /* AVX2 is slow to move floats between its halves. */
    else if (item == sizeof(float))
        unzip_parts(load_parts(at, 32), load_parts(at + 16, 32), &x[0], &x[1]);
#endif
    else
        NAME(unzip)(NAME(numbers)(at, item), NAME(numbers)(at + item * REAL_LANES, item), &x[0], &x[1]);
}

INLINE reals NAME(size_of)(const NAME(reader) *r, const reals *x, const int d)
{
    reals size = r->least_size;
    UNROLLED for (int i = 0; i < d; i++)
        size = FUSED(r->size_weights[i], SIZE(x[i]), size);
    return size;
}

INLINE reals NAME(coordinate_of)(const NAME(reader) *r, const reals x[2], int dim)
{
    return FUSED(r->weights[dim][1], x[1], FUSED(r->weights[dim][0], x[0], r->origins[dim]));
}

INLINE void NAME(from_pairs)(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work work,
                             uintptr_t ahead, const size_t item)
{
    const NAME(reader) reader = NAME(reader_of)(stage, block, ahead, 2);
    const int has_weights = !!stage->weights;
    for (ptrdiff_t row = 0, n_rows = block->n_rows; row < n_rows; row += REAL_LANES) {
        reals x[2];
        NAME(read)(&reader, row, 2, item, x);
        AT((real *)work.size + row) = NAME(size_of)(&reader, x, 2);
        BOTH(i) AT((real *)work.z + i * work.pitch + row) = has_weights ? NAME(coordinate_of)(&reader, x, i) : x[i];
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
    IN_SET(decide).to_columns(block, x, pitch);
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
    IN_SET(decide).project(block, stage->size_weights, wide, sizes, ahead);
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES)
        AT(size + row) = LOAD_DOUBLES(sizes + row) + (real)stage->least_size;
    for (ptrdiff_t dim = 0; dim < stage->n_dims; dim++) {
        IN_SET(decide).project(block, stage->weights + dim * block->n_features, wide, NULL, (sepcore_stream){0, 0});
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
    __builtin_prefetch((const void *)((uintptr_t)at + 4096));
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
    if (stage->form != SEPCORE_LINEAR)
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
        block->type == SEPCORE_FLOAT32 ? NAME(from_pairs)(stage, block, *work, ahead.next, 4)
                                       : NAME(from_pairs)(stage, block, *work, ahead.next, 8);
    if (work->noise.data)
        NAME(gains)(stage, work);
}
