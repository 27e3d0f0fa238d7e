/* From rows to columns of coordinates, sizes and gains, for the type that reals.h names. Each lane is a row, and
 * every layout does the same arithmetic. */

INLINE void NAME(unzip)(const char *at, size_t item, reals *even, reals *odd)
{
#if PRECISE
    item == sizeof(float) ? unzip_floats(load(at), even, odd) : unzip(load(at), load(at + sizeof(vec)), even, odd);
#else
    (void)item;
    unzip_narrow((floats)load(at), (floats)load(at + sizeof(vec)), even, odd);
#endif
}

/* Packed rows of two features that fill whole groups: the work of `from_columns` in one pass. */
INLINE void NAME(from_pairs)(const sepcore_stage *stage, const sepcore_block *block, const sepcore_soft_work *work,
                             uintptr_t ahead, const int is_plain)
{
    const double *const w = stage->weights, *const s = stage->size_weights;
    const reals s0 = ALL(s[0]), s1 = ALL(s[1]), least = ALL(stage->least_size);
    reals a[6] = {{0}};
    for (int i = 0; !is_plain && i < 6; i++)
        a[i] = ALL(i < 4 ? w[i] : stage->origins[i - 4]);
    real *const first = work->z, *const second = first + work->pitch, *const size = work->size;
    const char *const data = block->data;
    const size_t item = PRECISE ? (size_t)block->feature_stride : sizeof(float);
    for (ptrdiff_t row = 0, n_rows = block->n_rows; row < n_rows; row += REAL_LANES) {
        const size_t at = 2 * item * (size_t)row;
        for (size_t line = 0; line < 2 * sizeof(vec); line += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + at + line));
        reals x, y;
        NAME(unzip)(data + at, item, &x, &y);
        AT(first + row) = is_plain ? x : FUSED(a[1], y, FUSED(a[0], x, a[4]));
        AT(second + row) = is_plain ? y : FUSED(a[3], y, FUSED(a[2], x, a[5]));
        AT(size + row) = FUSED(s1, SIZE(y), FUSED(s0, SIZE(x), least));
    }
}

/* One column: start + weights·x, where `mask` picks the bits of x that count. */
OUT_OF_LINE void NAME(combine)(const real *x, ptrdiff_t pitch, const sepcore_block *block, const double *weights,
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

OUT_OF_LINE void NAME(copy_columns)(const sepcore_block *block, real *x, ptrdiff_t pitch)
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
INLINE void NAME(gains)(const sepcore_stage *stage, ptrdiff_t n_rows, const sepcore_soft_work *work)
{
    const real limit = PRECISE ? 0x1p900 : 0x1p60;
    real *const gain = work->gain, *const size = work->size, *const z = work->z;
    const char *noise = work->noise.data;
    if (work->noise.type != REAL_TYPE || work->noise.row_stride != sizeof(real) || n_rows % REAL_LANES) {
        NAME(copy_columns)(&work->noise, gain, work->pitch);
        noise = (const char *)gain;
    }
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
        __builtin_prefetch((const void *)((uintptr_t)noise + sizeof(real) * (size_t)(row + 4 * n_rows)));
        const reals scale = (reals)load(noise + sizeof(real) * (size_t)row);
        AT(gain + row) = (reals)((real_bits)(1 / scale) | ~(real_bits)((scale > 1 / limit) & (scale < limit)));
    }
    if (stage->form != SEPCORE_LINEAR)
        return;
    const ptrdiff_t n_dims = stage->n_dims, pitch = work->pitch;
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
        const reals g = AT(z + n_dims * pitch + row) = AT(gain + row);
        for (ptrdiff_t dim = 0; dim < n_dims; dim++)
            AT(size + row) = FUSED(AT(z + dim * pitch + row) *= g, ALL(0), AT(size + row));
    }
}

OUT_OF_LINE void NAME(coordinates)(const sepcore_stage *stage, const sepcore_block *block,
                                   const sepcore_soft_work *work, sepcore_stream ahead)
{
    const ptrdiff_t item = sepcore_element_size(block->type);
    const int is_pairs = item <= (ptrdiff_t)sizeof(real) && block->n_features == 2 && stage->n_dims == 2 &&
                         block->feature_stride == item && block->row_stride == 2 * item;
    if (stage->has_long_rows)
        NAME(from_long_rows)(stage, block, work, ahead);
    else if (!is_pairs || block->n_rows % REAL_LANES)
        NAME(from_columns)(stage, block, work, ahead);
    else if (stage->weights)
        NAME(from_pairs)(stage, block, work, ahead.next, 0);
    else
        NAME(from_pairs)(stage, block, work, ahead.next, 1);
    if (work->noise.data)
        NAME(gains)(stage, block->n_rows, work);
}
