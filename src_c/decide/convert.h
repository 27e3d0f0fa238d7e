/* Elements of any type as floats, and a bound on their size. Only doubles are rounded. */

INLINE floats load_as_floats(const char *at, sepcore_type type)
{
    if (sepcore_is_integer(type))
        return __builtin_convertvector(load_integers(at, type), floats);
    return type == SEPCORE_FLOAT32 ? (floats)load(at) : load_doubles(at);
}

/* Sizes of floats are ordered as their bits are, with infinity and NaN last. The upper 16 bits give a bound
 * that is close enough, and every processor can compare those. Integers need none: their type has one. */
INLINE unsigned_shorts track_largest(unsigned_shorts largest, floats x, sepcore_type type)
{
    return sepcore_is_integer(type) ? largest : greater_shorts(largest, (unsigned_shorts)((words)x & 0x7fff0000));
}

/* No less than any size that was tracked; NaN if one was not finite. */
INLINE float bound_on_sizes(unsigned_shorts largest, sepcore_type type)
{
    if (sepcore_is_integer(type))
        return type == SEPCORE_INT8 ? 128 : type == SEPCORE_UINT8 ? 255 : type == SEPCORE_INT16 ? 32768 : 65535;
    floats v = (floats)largest, even, odd;
    for (int lanes = FLOAT_LANES; lanes > 1; lanes /= 2) {
        unzip_narrow(v, v, &even, &odd);
        v = (floats)greater_shorts((unsigned_shorts)even, (unsigned_shorts)odd);
    }
    return ((floats)((words)v | 0xffff))[0];
}

/* The two features of FLOAT_LANES packed rows. Returns `largest`, brought up to date. */
INLINE unsigned_shorts load_pairs_as_floats(const char *at, floats *first, floats *second, unsigned_shorts largest,
                                            sepcore_type type)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    /* A row fills a word, so shifts take it apart, which is cheaper than moving anything between lanes. */
    if (type == SEPCORE_INT16 || type == SEPCORE_UINT16) {
        const words rows = (words)load(at);
        const words low = (words)((unsigned_words)rows << 16) >> 16, high = rows >> 16;
        *first = __builtin_convertvector(type == SEPCORE_INT16 ? low : rows & 0xffff, floats);
        *second = __builtin_convertvector(type == SEPCORE_INT16 ? high : high & 0xffff, floats);
        return largest;
    }
#endif
    const floats u = load_as_floats(at, type), v = load_as_floats(at + FLOAT_LANES * sepcore_element_size(type), type);
    unzip_narrow(u, v, first, second);
    return track_largest(track_largest(largest, u, type), v, type);
}

INLINE float to_columns_typed(const sepcore_block *given, float *columns, ptrdiff_t pitch, sepcore_type type)
{
    const sepcore_block block = *given;
    const ptrdiff_t item = sepcore_element_size(type), whole = block.n_rows - block.n_rows % FLOAT_LANES;
    unsigned_shorts largest = {0};
    ptrdiff_t done = 0;
    if (block.n_features == 2 && block.feature_stride == item && block.row_stride == 2 * item)
        for (; done < whole; done += FLOAT_LANES) {
            floats even, odd;
            largest = load_pairs_as_floats(block.data + 2 * item * done, &even, &odd, largest, type);
            store(columns + done, (vec)even);
            store(columns + pitch + done, (vec)odd);
        }
    for (ptrdiff_t feature = 0; feature < block.n_features && done < block.n_rows; feature++) {
        const char *from = block.data + feature * block.feature_stride;
        float *column = columns + feature * pitch;
        ptrdiff_t row = done;
        for (; block.row_stride == item && row < whole; row += FLOAT_LANES) {
            floats x = load_as_floats(from + row * item, type);
            largest = track_largest(largest, x, type);
            store(column + row, (vec)x);
        }
        const ptrdiff_t singly = row;
#pragma GCC unroll 4
        for (; row < block.n_rows; row++)
            column[row] = (float)sepcore_value(from + row * block.row_stride, type);
        if (sepcore_is_integer(type))
            continue;
        store(column + row, splat(0));
        for (row = singly; row < block.n_rows; row += FLOAT_LANES)
            largest = track_largest(largest, (floats)load(column + row), type);
    }
    return bound_on_sizes(largest, type);
}

TARGET static float to_columns(const sepcore_block *block, float *columns, ptrdiff_t pitch)
{
    return FOR_TYPE(block->type, to_columns_typed, block, columns, pitch);
}
