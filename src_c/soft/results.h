/* From a method's values to packed rows of the result's type. Nothing is written past the rows. */

OUT_OF_LINE void rows_of_doubles(const double *columns, ptrdiff_t pitch, ptrdiff_t n_columns, ptrdiff_t n_rows,
                                 double *restrict out)
{
    for (ptrdiff_t column = 0; column < n_columns; column++)
        _Pragma("GCC unroll 4") for (ptrdiff_t row = 0; row < n_rows; row++)
            out[row * n_columns + column] = columns[column * pitch + row];
}

/* Transposes four by four floats. The steps between rows are in floats. */
INLINE void transpose_four(const float *from, ptrdiff_t from_step, float *to, ptrdiff_t to_step)
{
    four_floats v[4];
    UNROLLED for (int i = 0; i < 4; i++)
        memcpy(&v[i], from + i * from_step, sizeof v[i]);
    const four_floats early_ab = SHUFFLE_FOUR(v[0], v[1], 0, 4, 1, 5), late_ab = SHUFFLE_FOUR(v[0], v[1], 2, 6, 3, 7);
    const four_floats early_cd = SHUFFLE_FOUR(v[2], v[3], 0, 4, 1, 5), late_cd = SHUFFLE_FOUR(v[2], v[3], 2, 6, 3, 7);
    v[0] = SHUFFLE_FOUR(early_ab, early_cd, 0, 1, 4, 5), v[1] = SHUFFLE_FOUR(early_ab, early_cd, 2, 3, 6, 7);
    v[2] = SHUFFLE_FOUR(late_ab, late_cd, 0, 1, 4, 5), v[3] = SHUFFLE_FOUR(late_ab, late_cd, 2, 3, 6, 7);
    UNROLLED for (int i = 0; i < 4; i++)
        memcpy(to + i * to_step, &v[i], sizeof v[i]);
}

/* Transposes four rows of four columns at a time. The last four columns may overlap the ones before. With three, a
 * fourth spills into the next row, which is written later. */
OUT_OF_LINE void rows_of_floats(const float *columns, ptrdiff_t pitch, ptrdiff_t n_columns, ptrdiff_t n_rows,
                                float *restrict out)
{
    const ptrdiff_t whole = n_columns == 1 ? 0 : (n_rows - (n_columns == 3)) / 4 * 4;
    if (n_columns == 2)
        _Pragma("GCC unroll 2") for (ptrdiff_t row = 0; row < whole; row += 4) {
            const four_floats u = *(const four_floats *)(columns + row), v = *(const four_floats *)(columns + pitch + row);
            const four_floats early = SHUFFLE_FOUR(u, v, 0, 4, 1, 5), late = SHUFFLE_FOUR(u, v, 2, 6, 3, 7);
            memcpy(out + 2 * row, &early, sizeof early), memcpy(out + 2 * row + 4, &late, sizeof late);
        }
    for (ptrdiff_t next = 0; n_columns > 2 && next < n_columns; next += 4) {
        const ptrdiff_t first = next && next + 4 > n_columns ? n_columns - 4 : next;
        for (ptrdiff_t row = 0; row < whole; row += 4)
            transpose_four(columns + first * pitch + row, pitch, out + row * n_columns + first, n_columns);
    }
    if (n_columns == 1)
        memcpy(out, columns, sizeof(float) * (size_t)n_rows);
    for (ptrdiff_t row = whole; n_columns > 1 && row < n_rows; row++)
        for (ptrdiff_t column = 0; column < n_columns; column++)
            out[row * n_columns + column] = columns[column * pitch + row];
}

/* Columns straight to rows of int8, for four columns or more. Four of a row's make one word, so nothing moves between
 * lanes. Adding 1.5 * 2^23 rounds a float, and leaves it in the low bits. */
OUT_OF_LINE void rows_of_bytes(float *columns, ptrdiff_t pitch, ptrdiff_t n_columns, ptrdiff_t n_rows, float scale,
                               int32_t *spare, char *out)
{
    for (ptrdiff_t next = 0; next < n_columns; next += 4) {
        const ptrdiff_t first = next + 4 > n_columns ? n_columns - 4 : next;
        char *const packed = n_columns == 4 && n_rows % FLOAT_LANES == 0 ? out : (char *)spare;
        for (ptrdiff_t row = 0; row < n_rows; row += FLOAT_LANES) {
            unsigned_words four = {0};
            UNROLLED for (int i = 0; i < 4; i++) {
                const floats scaled = *(floats *)(columns + (first + i) * pitch + row) * scale;
                const floats within = floats_at_least(lesser_float(scaled, splat_float(127)), splat_float(-127));
                const int place = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? i : 3 - i;
                four |= ((unsigned_words)(within + 0x1.8p23f) & 255) << 8 * place;
            }
            store(packed + 4 * row, (vec)four);
        }
        if (packed == out)
            return;
        _Pragma("GCC unroll 4") for (ptrdiff_t row = 0; row < n_rows; row++)
            memcpy(out + row * n_columns + first, spare + row, 4);
    }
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

OUT_OF_LINE void convert(void *from, sepcore_type given, ptrdiff_t count, double scale, void *to, sepcore_type wanted)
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
    if (in_columns && work->out_type == SEPCORE_INT8 && n_columns >= 4) {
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

INLINE void narrow_picks(const int32_t *restrict picks, ptrdiff_t n_rows, uint8_t *restrict out)
{
    for (ptrdiff_t row = 0; row < n_rows; row++)
        out[row] = (uint8_t)picks[row];
}
