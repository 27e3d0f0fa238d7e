/* Rows of any type and layout as columns of floats, with a bound on their size. Only doubles are rounded. */

/* How far ahead to prefetch: more than memory delivers in the time that a load takes. */
enum { PREFETCH_BYTES = 4096 };

static const int32_t LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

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

/* No less than either bound; NaN if one is. */
INLINE float greater_bound(float first, float second) { return second <= first ? first : first + second; }

/* Prefetches the share of a stream that belongs to `n_rows`, or its first `most` bytes. */
INLINE void prefetch_lines(sepcore_stream *stream, const ptrdiff_t n_rows, const ptrdiff_t most)
{
    UNROLLED for (ptrdiff_t at = 0; at < most; at += CACHE_LINE)
        __builtin_prefetch((const void *)(stream->next + (uintptr_t)at));
    stream->next += (uintptr_t)(n_rows * stream->bytes_per_row);
}

/* Integer i of those that each word holds, little-endian. Shifts are cheaper than moving anything between lanes. */
INLINE floats integer_in(unsigned_words word, int i, sepcore_type type)
{
    const int width = 8 * (int)sepcore_element_size(type), is_signed = type == SEPCORE_INT8 || type == SEPCORE_INT16;
    const unsigned_words top = word << (32 - (i + 1) * width);
    return __builtin_convertvector(is_signed ? (words)top >> (32 - width) : (words)(top >> (32 - width)), floats);
}

/* The two features of FLOAT_LANES packed rows. */
INLINE void load_pairs_as_floats(const char *at, floats *first, floats *second, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type);
    if (item < 4 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
        const unsigned_words rows = (unsigned_words)(item == 2 ? (words)load(at) : load_integers(at, SEPCORE_UINT16));
        *first = integer_in(rows, 0, type), *second = integer_in(rows, 1, type);
    } else if (item == 4 && LANES == 4)
        /* AVX2 loads half vectors faster than it moves them across. */
        unzip_parts(load_parts(at, 32), load_parts(at + 16, 32), first, second);
    else
        unzip_narrow(load_as_floats(at, type), load_as_floats(at + FLOAT_LANES * item, type), first, second);
}

/* Where the copy of some whole vectors of rows stands. */
typedef struct {
    const char *data;
    ptrdiff_t n_rows, row_stride, pitch;
    float *columns;
    sepcore_stream ahead;
    unsigned_shorts largest;
} copying;

INLINE void put_column(copying *copy, ptrdiff_t feature, ptrdiff_t row, floats x, sepcore_type type)
{
    copy->largest = track_largest(copy->largest, x, type);
    store(copy->columns + feature * copy->pitch + row, (vec)x);
}

/* Fortran order. Of several columns, each is a stream of its own. */
INLINE void copy_columns(copying *copy, ptrdiff_t d, ptrdiff_t feature_stride, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), distance = (copy->n_rows + CACHE_LINE) * item;
    for (ptrdiff_t feature = 0; feature < d; feature++) {
        const char *from = copy->data + feature * feature_stride;
        sepcore_stream ahead = d > 1 ? (sepcore_stream){(uintptr_t)from + (uintptr_t)distance, item} : copy->ahead;
        for (ptrdiff_t row = 0; row < copy->n_rows; row += FLOAT_LANES) {
            prefetch_lines(&ahead, FLOAT_LANES, FLOAT_LANES * item);
            put_column(copy, feature, row, load_as_floats(from + row * item, type), type);
        }
    }
}

/* Packed rows of two elements. */
INLINE void copy_pairs(copying *copy, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type);
    for (ptrdiff_t row = 0; row < copy->n_rows; row += FLOAT_LANES) {
        const char *at = copy->data + 2 * item * row;
        floats even, odd;
        prefetch_lines(&copy->ahead, FLOAT_LANES, 2 * FLOAT_LANES * item);
        load_pairs_as_floats(at, &even, &odd, type);
        put_column(copy, 0, row, even, type);
        put_column(copy, 1, row, odd, type);
    }
}

/* Loads the 16 bytes at `offset` in each row, and keeps `count` of their words, `spacing` columns apart. */
INLINE void copy_words(copying *copy, ptrdiff_t offset, ptrdiff_t first, ptrdiff_t spacing, const int count,
                       sepcore_type tracked)
{
    const ptrdiff_t stride = copy->row_stride;
    for (ptrdiff_t row = 0; row < copy->n_rows; row += FLOAT_LANES) {
        const char *at = copy->data + row * stride + offset;
        floats even[2], odd[2], word[4];
        prefetch_lines(&copy->ahead, FLOAT_LANES, 16 * FLOAT_LANES);
        UNROLLED for (int i = 0; i < 2; i++)
            unzip_parts(load_parts(at + 2 * i * stride, 4 * stride), load_parts(at + (2 * i + 1) * stride, 4 * stride),
                        &even[i], &odd[i]);
        unzip_parts(even[0], even[1], &word[0], &word[2]);
        unzip_parts(odd[0], odd[1], &word[1], &word[3]);
        UNROLLED for (int i = 0; i < count; i++)
            put_column(copy, first + i * spacing, row, word[i], tracked);
    }
}

INLINE void copy_all_words(copying *copy, ptrdiff_t n_words, ptrdiff_t spacing, sepcore_type tracked)
{
    ptrdiff_t word = 0;
    for (; word + 4 <= n_words; word += 4)
        copy_words(copy, 4 * word, word * spacing, spacing, 4, tracked);
    switch (n_words - word) {
    case 1: copy_words(copy, 4 * word, word * spacing, spacing, 1, tracked); break;
    case 2: copy_words(copy, 4 * word, word * spacing, spacing, 2, tracked); break;
    case 3: copy_words(copy, 4 * word, word * spacing, spacing, 3, tracked);
    }
}

/* Each word at `from` holds a row's next integers, of which `count` are left. */
INLINE void split_words(copying *copy, const char *from, ptrdiff_t first, ptrdiff_t count, sepcore_type type)
{
    for (ptrdiff_t row = 0; row < copy->n_rows; row += FLOAT_LANES) {
        const unsigned_words word = (unsigned_words)load(from + 4 * row);
        UNROLLED for (int i = 0; i < 4 / sepcore_element_size(type); i++)
            if (i < count)
                put_column(copy, first + i, row, integer_in(word, i, type), type);
    }
}

/* Two features at a time. The last of an odd number is loaded with the one before. */
INLINE void copy_doubles(copying *copy, ptrdiff_t d)
{
    for (ptrdiff_t next = 0; next < d; next += 2) {
        const ptrdiff_t feature = next + 1 < d ? next : d - 2;
        for (ptrdiff_t row = 0; row < copy->n_rows; row += FLOAT_LANES) {
            const char *at[FLOAT_LANES];
            vec first[2], second[2];
            prefetch_lines(&copy->ahead, FLOAT_LANES, 16 * FLOAT_LANES);
            UNROLLED for (int lane = 0; lane < FLOAT_LANES; lane++)
                at[lane] = copy->data + (row + lane) * copy->row_stride + 8 * feature;
            load_pairs(at, &first[0], &second[0]);
            load_pairs(at + LANES, &first[1], &second[1]);
            put_column(copy, feature, row, load_doubles((const char *)first), SEPCORE_FLOAT64);
            put_column(copy, feature + 1, row, load_doubles((const char *)second), SEPCORE_FLOAT64);
        }
    }
}

#ifndef NO_LOOK_UP
/* For rows at most 4 * n_words bytes apart: one load has several of them, and a shuffle gives each its words. */
INLINE void spread_words(copying *copy, ptrdiff_t spacing, const int n_words)
{
    const ptrdiff_t stride = copy->row_stride;
    const words place = (words)load(LANE_NUMBERS) & 3;
    const words start = n_words == 1 ? place * (int32_t)stride : (place >> 1) * (int32_t)stride + (place & 1) * 4;
    const chars places = (chars)(start * 0x01010101 + 0x03020100);
#pragma GCC unroll 2
    for (ptrdiff_t row = 0; row < copy->n_rows; row += FLOAT_LANES) {
        const char *at = copy->data + row * stride;
        floats word[2];
        prefetch_lines(&copy->ahead, FLOAT_LANES, 4 * n_words * FLOAT_LANES);
        UNROLLED for (int i = 0; i < n_words; i++)
            word[i] = (floats)shuffle_parts((chars)load_parts(at + 2 * i * stride, 4 * stride), places);
        if (n_words == 2)
            unzip_parts(word[0], word[1], &word[0], &word[1]);
        UNROLLED for (int i = 0; i < n_words; i++)
            put_column(copy, i * spacing, row, word[i], SEPCORE_INT16);
    }
}
#endif

/* Integers move as whole words, each to the column of its first feature, where it is then split. */
APART void transpose_integers(copying copy, ptrdiff_t n_words, ptrdiff_t per_word)
{
#ifndef NO_LOOK_UP
    if (n_words == 1 && copy.row_stride <= 4) {
        spread_words(&copy, per_word, 1);
        return;
    }
    if (n_words == 2 && copy.row_stride <= 8) {
        spread_words(&copy, per_word, 2);
        return;
    }
#endif
    copy_all_words(&copy, n_words, per_word, SEPCORE_INT16);
}

INLINE float to_columns_typed(const sepcore_block *given, ptrdiff_t n_following, float *columns, ptrdiff_t pitch,
                              sepcore_stream ahead, sepcore_type type)
{
    const sepcore_block block = *given;
    const ptrdiff_t item = sepcore_element_size(type), d = block.n_features, stride = block.row_stride;
    copying copy = {block.data, block.n_rows & -FLOAT_LANES, stride, pitch, columns, ahead, {0}};
    const int adjacent = block.feature_stride == item || d == 1, is_packed = stride == d * item;
    const int has_words = item == 4 || (item < 4 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    if (stride == item)
        copy_columns(&copy, d, block.feature_stride, type);
    else if (adjacent && is_packed && d == 2)
        copy_pairs(&copy, type);
    else if (adjacent && item == 8 && d > 1)
        copy_doubles(&copy, d);
    else if (adjacent && has_words && stride > 0) {
        /* A load may reach 15 bytes past its row, so the last rows of all are left to the plain loop. */
        while (copy.n_rows && (block.n_rows + n_following - copy.n_rows) * stride < (-d * item & 15))
            copy.n_rows -= FLOAT_LANES;
        if (item == 4)
            copy_all_words(&copy, d, 1, type);
        else {
            transpose_integers(copy, (d * item + 3) / 4, 4 / item);
            for (ptrdiff_t first = 0; first < d; first += 4 / item)
                split_words(&copy, (const char *)(columns + first * pitch), first, d - first, type);
        }
    } else
        copy.n_rows = 0;

    for (ptrdiff_t feature = 0; feature < d && copy.n_rows < block.n_rows; feature++) {
        const char *from = block.data + feature * block.feature_stride;
        uint32_t largest = 0;
        for (ptrdiff_t row = copy.n_rows; row < block.n_rows; row++) {
            const float x = columns[feature * pitch + row] = (float)sepcore_value(from + row * stride, type);
            uint32_t size;
            memcpy(&size, &x, sizeof size);
            largest = size << 1 > largest ? size << 1 : largest;
        }
        copy.largest = track_largest(copy.largest, (floats)((largest >> 1) + (unsigned_words){0}), type);
    }
    return bound_on_sizes(copy.largest, type);
}

/* Copies feature j to columns + j * pitch. Returns a bound on the size of every copy, or NaN if one is not finite.
 * The block's array has `n_following` more rows, which may be read. */
APART float to_columns(const sepcore_block *block, ptrdiff_t n_following, float *columns, ptrdiff_t pitch,
                               sepcore_stream ahead)
{
    return FOR_TYPE(block->type, to_columns_typed, block, n_following, columns, pitch, ahead);
}
