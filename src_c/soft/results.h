/* From a method's values to packed rows of the result's type. Nothing is written past the rows. */

/* Transposes two rows of two columns at a time. The last two columns may overlap the ones before. */
APART void rows_of_doubles(const double *columns, ptrdiff_t pitch, ptrdiff_t n_columns, ptrdiff_t n_rows,
                           double *restrict out)
{
    typedef double two __attribute__((vector_size(16)));
    const ptrdiff_t whole = n_columns == 1 ? 0 : n_rows & -2;
    for (ptrdiff_t next = 0; next < n_columns; next += 2) {
        const ptrdiff_t first = next + 1 < n_columns ? next : next - 1;
        _Pragma("GCC unroll 2") for (ptrdiff_t row = 0; row < whole; row += 2) {
            const two u = *(const two *)(columns + first * pitch + row);
            const two v = *(const two *)(columns + (first + 1) * pitch + row);
            BOTH(i) {
                const two both = {u[i], v[i]};
                memcpy(out + (row + i) * n_columns + first, &both, sizeof both);
            }
        }
    }
    for (ptrdiff_t column = 0; column < n_columns; column++)
        for (ptrdiff_t row = whole; row < n_rows; row++)
            out[row * n_columns + column] = columns[column * pitch + row];
}

/* Transposes four columns at a time, within each 16 bytes of a vector. The last four may overlap the ones before. With
 * three, a fourth spills into the next row, which is written later. Items need not be numbers, nor `out` aligned. */
APART void rows_of_floats(const float *columns, ptrdiff_t pitch, ptrdiff_t n_columns, ptrdiff_t n_rows,
                          char *restrict out)
{
    if (n_columns == 1) {
        memcpy(out, columns, 4 * (size_t)n_rows);
        return;
    }
    const ptrdiff_t whole = n_rows & -FLOAT_LANES;
    for (ptrdiff_t row = 0; n_columns == 2 && row < whole; row += FLOAT_LANES) {
        const words lane = FLOAT_LANE_NUMBERS, from = (lane >> 1) + (lane & 1) * FLOAT_LANES;
        const floats u = *(const floats *)(columns + row), v = *(const floats *)(columns + pitch + row);
        store(out + 8 * row, (vec)SHUFFLED(u, v, from));
        store(out + 8 * row + sizeof(vec), (vec)SHUFFLED(u, v, from + LANES));
    }
    for (ptrdiff_t next = 0; n_columns > 2 && next < n_columns; next += 4) {
        const ptrdiff_t first = next && next + 4 > n_columns ? n_columns - 4 : next;
        char *to = out + 4 * first;
        for (ptrdiff_t row = 0; row < whole; row += FLOAT_LANES) {
            vec v[4];
            FOUR(i) v[i] = load(columns + (first + i) * pitch + row);
            interleave(&v[0], &v[2]), interleave(&v[1], &v[3]), interleave(&v[0], &v[1]), interleave(&v[2], &v[3]);
            UNROLLED for (int i = 0; i < FLOAT_LANES; i++, to = hidden(to + 4 * n_columns)) {
                four_floats four;
                memcpy(&four, (char *)&v[i % 4] + i / 4 * sizeof four, sizeof four);
                i + 1 == FLOAT_LANES && n_columns == 3 ? memcpy(to, &four, 12) : memcpy(to, &four, 16);
            }
        }
    }
    for (ptrdiff_t row = whole; row < n_rows; row++)
        for (ptrdiff_t column = 0; column < n_columns; column++)
            memcpy(out + 4 * (row * n_columns + column), columns + column * pitch + row, 4);
}

/* So many columns as the bytes of one column of words, which moves nothing between lanes. Adding 1.5 * 2^23 + 128
 * rounds a float, and leaves it in the low byte with the top bit turned over. */
INLINE void pack_bytes(const float *columns, ptrdiff_t pitch, ptrdiff_t n_rows, float scale, char *packed, int count)
{
    const floats zero = splat_float(0x1.8p23f + 128);
    for (ptrdiff_t row = 0; row < n_rows; row += FLOAT_LANES) {
        unsigned_words word = {0}, zeros = {0};
        UNROLLED for (int i = 0; i < count; i++) {
            const floats ratio = *(const floats *)(columns + i * pitch + row);
            const floats rounded = multiply_add_floats(ratio, splat_float(scale), zero);
            const int shift = 8 * (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? i : 3 - i);
            word ^= (unsigned_words)greater_float(lesser_float(rounded, zero + 127), zero - 127) << shift;
            zeros ^= (unsigned_words)zero << shift;
        }
        store(packed + 4 * row, (vec)(word ^ zeros));
    }
}

/* Three columns or more to rows of int8. Rows that are no whole number of words are padded at first. */
APART void rows_of_bytes(float *columns, ptrdiff_t pitch, ptrdiff_t n_columns, ptrdiff_t n_rows, float scale,
                         float *spare, char *out)
{
    const ptrdiff_t n_words = (n_columns + 3) / 4;
    const int is_direct = n_columns == 4 && n_rows % FLOAT_LANES == 0;
    for (ptrdiff_t word = 0; word < n_words; word++) {
        char *const packed = is_direct ? out : (char *)(spare + word * pitch);
        n_columns - 4 * word > 2 ? pack_bytes(columns + 4 * word * pitch, pitch, n_rows, scale, packed, 4)
                                 : pack_bytes(columns + 4 * word * pitch, pitch, n_rows, scale, packed, 2);
    }
    if (!is_direct)
        rows_of_floats(spare, pitch, n_words, n_rows, n_columns % 4 ? (char *)columns : out);
    if (n_columns % 4 == 0)
        return;
    const float *padded = columns;
    ptrdiff_t left = n_rows;
#ifndef NO_LOOK_UP
    /* By the number of columns, where the bytes of the short rows in 16 padded ones are. */
    static const char unpadded[8][16] = {
        [3] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}, [5] = {0, 1, 2, 3, 4, 8, 9, 10, 11, 12},
        [6] = {0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13}, [7] = {0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14},
    };
    const chars places = (chars)load_parts(unpadded[n_columns & 7], 0);
    const ptrdiff_t per_part = n_words == 1 ? 4 : 2, per_vector = per_part * LANES / 2;
    for (; n_words <= 2 && left >= per_vector + 2; left -= per_vector, padded += FLOAT_LANES) {
        const chars rows = shuffle_parts((chars)load(padded), places);
        UNROLLED for (int part = 0; part < LANES / 2; part++, out += per_part * n_columns)
            memcpy(out, (const char *)&rows + 16 * part, 16);
    }
#endif
    if (n_words <= 2)
        for (; left > 2; left--, padded += n_words, out += n_columns)
            memcpy(out, padded, 8);
    else if (n_words <= 4)
        _Pragma("GCC unroll 4") for (; left > 1; left--, padded += n_words, out += n_columns)
            memcpy(out, padded, 16);
    for (; left; left--, padded += n_words, out += n_columns)
        memcpy(out, padded, (size_t)n_columns);
}

/* One vector of results, scaled and clipped, from the numbers at `from`. Returns the bytes that it read. */
INLINE size_t convert_vector(const char *from, sepcore_type given, double scale, sepcore_type wanted, void *to)
{
    if (given == SEPCORE_FLOAT64 && wanted == SEPCORE_FLOAT64) {
        store(to, at_most(at_least(load(from) * scale, splat(-DBL_MAX)), splat(DBL_MAX)));
        return sizeof(vec);
    }
    const size_t step = given == SEPCORE_FLOAT64 ? 2 * sizeof(vec) : sizeof(vec);
    const int count = wanted == SEPCORE_INT8 ? 4 : 1;
    floats v[4];
    UNROLLED for (int i = 0; i < count; i++, from += step)
        if (given == SEPCORE_FLOAT64) {
            const vec scaled[2] = {load(from) * scale, load(from + sizeof(vec)) * scale};
            v[i] = load_doubles((const char *)scaled);
        } else
            v[i] = (floats)load(from) * (float)scale;
    const floats largest = splat_float(FLT_MAX);
    store(to, count == 4 ? round_to_bytes(v) : (vec)floats_at_most(floats_at_least(v[0], -largest), largest));
    return (size_t)count * step;
}

/* `from` is working memory, and may be `to`. Up to four vectors past its `count` numbers are read. */
INLINE void convert_as(char *from, ptrdiff_t count, double scale, char *to, const sepcore_type given,
                       const sepcore_type wanted)
{
    size_t left = (size_t)(count * sepcore_element_size(wanted));
    for (; left >= sizeof(vec); left -= sizeof(vec), to += sizeof(vec))
        from += convert_vector(from, given, scale, wanted, to);
    if (left)
        convert_vector(from, given, scale, wanted, from), memmove(to, from, left);
}

APART void convert(void *from, sepcore_type given, ptrdiff_t count, double scale, void *to, sepcore_type wanted)
{
    if (given == SEPCORE_FLOAT64)
        wanted == given ? convert_as(from, count, scale, to, SEPCORE_FLOAT64, SEPCORE_FLOAT64)
                        : convert_as(from, count, scale, to, SEPCORE_FLOAT64, SEPCORE_FLOAT32);
    else
        wanted == given ? convert_as(from, count, scale, to, SEPCORE_FLOAT32, SEPCORE_FLOAT32)
                        : convert_as(from, count, scale, to, SEPCORE_FLOAT32, SEPCORE_INT8);
}

/* `work->values` holds columns, or else packed rows. */
INLINE void write_results(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows, int in_columns,
                          void *out)
{
    const ptrdiff_t n_columns = stage->n_columns, pitch = work->pitch;
    sepcore_type type = stage->precise ? SEPCORE_FLOAT64 : SEPCORE_FLOAT32;
    double scale = work->scale;
    void *values = work->values;
    if (stage->precise && work->out_type != type) {
        convert(values, type, n_columns * (in_columns ? pitch : n_rows), scale, values, SEPCORE_FLOAT32);
        type = SEPCORE_FLOAT32, scale = 1;
    }
    if (in_columns && work->out_type == SEPCORE_INT8 && n_columns >= 3) {
        rows_of_bytes(values, pitch, n_columns, n_rows, (float)scale, work->rows, out);
        return;
    }
    if (in_columns) {
        void *const rows = type == work->out_type && scale == 1 ? out : work->rows;
        type == SEPCORE_FLOAT64 ? rows_of_doubles(values, pitch, n_columns, n_rows, rows)
                                : rows_of_floats(values, pitch, n_columns, n_rows, rows);
        values = rows;
    }
    if (values != out)
        convert(values, type, n_rows * n_columns, scale, out, work->out_type);
}

/* The picks themselves, as integers of so many bytes. */
APART void write_picks(const int32_t *restrict picks, ptrdiff_t n_rows, int size, void *restrict out)
{
#define AS(type) \
    for (ptrdiff_t row = 0; size == sizeof(type) && row < n_rows; row++) \
        ((type *)out)[row] = (type)picks[row]
    AS(uint8_t);
    AS(uint16_t);
    AS(int32_t);
    AS(int64_t);
#undef AS
}
