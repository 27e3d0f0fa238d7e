/* Log-likelihood ratios from tables, for the type that reals.h names. A first pass, in which each lane is a row, finds
 * the cells. In the second each lane is a column, so the results come out in order whatever the bit map. */

/* Leaves each coordinate's place within its cell in z, and the cell's offset in a further column. */
INLINE void NAME(find_cells)(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows, int cell_bytes)
{
    for (ptrdiff_t dim = 0; dim < stage->n_dims; dim++) {
        real *const z = (real *)work.z + dim * work.pitch, *const size = work.size;
        int32_t *const offsets = (int32_t *)(z + stage->n_dims * work.pitch);
        const reals first = ALL(stage->reaches[2 * dim]), last = ALL(stage->reaches[2 * dim + 1]);
        const reals rounder = ALL(ROUNDER - BIAS);
        for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
            const real_bits is_outside = (real_bits)((AT(z + row) < first) | (AT(z + row) > last));
            AT(size + row) = (reals)((real_bits)AT(size + row) | is_outside);
            const reals rounded = AT_MOST(AT_LEAST(AT(z + row), first), last) + rounder;
            const real_bits cell = (real_bits)rounded - (real_bits)rounder;
            AT(z + row) -= rounded - rounder;
            *(__typeof__(LOW_WORDS(cell)) *)(offsets + row) = LOW_WORDS(cell) * cell_bytes;
        }
    }
}

/* Turns each size into the least |ratio| that makes its row sure, or NaN if none does. Says whether any needs one. */
INLINE int NAME(least_ratios)(const sepcore_stage *stage, const sepcore_soft_work work, ptrdiff_t n_rows)
{
    real *const size = work.size;
    const real largest_size = (real)stage->largest_size, factor = (real)(2 / stage->tolerance);
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
        const reals least = FUSED(AT(size + row), ALL(factor), ALL(-2));
        AT(size + row) = (reals)((real_bits)least | ~(real_bits)(AT(size + row) <= largest_size));
        all_sure &= (real_bits)(AT(size + row) <= 0);
    }
    return any_set((bits)~all_sure);
}

/* Marks the rows whose ratios are all large enough. A ratio from a gap is NaN, and so never is. */
APART int NAME(review)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows, const real *ratios)
{
    const real *const least = work->size;
    const ptrdiff_t n_columns = stage->n_columns, count = n_rows * n_columns;
    reals largest = {0};
    real_bits all_sure = ~(real_bits){0};
    for (ptrdiff_t row = 0; row < n_rows; row += REAL_LANES) {
        /* A ratio that overflows would need more than this. */
        const real_bits sure = (real_bits)(AT(least + row) < (real)(PRECISE ? 1e280 : 1e20));
        largest = AT_LEAST((reals)((real_bits)AT(least + row) & sure), largest);
        all_sure &= NAME(mark)(work->unsure + row, sure);
    }
    int any_unsure = any_set((bits)~all_sure);
    real limit = 0;
    for (int lane = 0; lane < REAL_LANES; lane++)
        limit = largest[lane] > limit ? largest[lane] : limit;
    if (!(limit > 0 || stage->has_gaps))
        return any_unsure;
    /* Few ratios are under the largest that any row needs. */
    const uint64_t last_bytes = PRECISE ? 0x8080808080808080 : 0x8888888888888888;
    for (ptrdiff_t start = 0; start < count; start += REAL_LANES) {
        uint64_t under = start + REAL_LANES <= count ? sign_bits((chars)~(SIZE(load(ratios + start)) >= limit))
                                                     : (1ULL << (count - start) * (ptrdiff_t)sizeof(real)) - 1;
        for (under &= last_bytes; under; under &= under - 1) {
            const uint32_t at = (uint32_t)start + (uint32_t)__builtin_ctzll(under) / (uint32_t)sizeof(real);
            if (!(fabs(ratios[at]) >= least[at / (uint32_t)n_columns]))
                work->unsure[at / (uint32_t)n_columns] = 0, any_unsure = 1;
        }
    }
    return any_unsure;
}

/* Defines the second pass for one piece of each row, from the `n_parts` coordinates that it depends on. */
#define DEFINE_PIECES(type) \
    INLINE void type##_of(const sepcore_stage *stage, const sepcore_piece *parts, const sepcore_soft_work *work, \
                          ptrdiff_t n_rows, real *out, sepcore_stream ahead, const ptrdiff_t n_parts) \
    { \
        const ptrdiff_t pitch = work->pitch, to_offsets = stage->n_dims * pitch, n_columns = stage->n_columns; \
        const real *z[MOST_AXES]; \
        const char *middles[MOST_AXES]; \
        typedef type __attribute__((aligned(4))) unaligned; \
        _Pragma("GCC unroll 2") for (ptrdiff_t part = 0; part < n_parts; part++) \
            middles[part] = parts[part].cell_zero, z[part] = (real *)work->z + parts[part].dim * pitch; \
        for (ptrdiff_t row = 0; row < n_rows; row++, out += n_columns) { \
            if (!(row & 15)) \
                sepcore_prefetch(&ahead, 16); \
            type total = {0}; \
            _Pragma("GCC unroll 2") for (ptrdiff_t part = 0; part < n_parts; part++) { \
                const unaligned *const cell = \
                    (const void *)(middles[part] + ((int32_t *)(z[part] + to_offsets))[row]); \
                const type place = z[part][row] - (type){0}; \
                /* Tables of doubles outgrow the caches. */ \
                for (int line = 0; PRECISE && line < 4; line++) \
                    __builtin_prefetch((const void *)((uintptr_t)middles[part] + (uintptr_t)line * CACHE_LINE + \
                                                      (uintptr_t)((int32_t *)(z[part] + to_offsets))[row + 8])); \
                type value = cell[DEGREE]; \
                for (int power = DEGREE - 1; power >= 0; power--) \
                    value = fuse_##type(value, place, cell[power]); \
                total = part ? total + value : value; \
            } \
            memcpy(out, &total, sizeof total); \
        } \
    } \
    APART void type##_from(const sepcore_stage *stage, const sepcore_piece *parts, ptrdiff_t n_parts, \
                           const sepcore_soft_work *work, ptrdiff_t n_rows, real *out, sepcore_stream ahead) \
    { \
        n_parts == 1   ? type##_of(stage, parts, work, n_rows, out, ahead, 1) \
        : n_parts == 2 ? type##_of(stage, parts, work, n_rows, out, ahead, 2) \
                       : type##_of(stage, parts, work, n_rows, out, ahead, n_parts); \
    }

#if PRECISE
#define DEGREE SEPCORE_DOUBLE_DEGREE
DEFINE_PIECES(four_doubles)
#define PIECES_FROM(width) four_doubles_from
#else
#define DEGREE SEPCORE_FLOAT_DEGREE
DEFINE_PIECES(four_floats)
DEFINE_PIECES(eight_floats)
#define PIECES_FROM(width) (width == 8 ? eight_floats_from : four_floats_from)
#endif

/* Writes packed rows, and past them if a row is shorter than a piece. Returns whether any row is unsure. */
APART int NAME(tables)(const sepcore_stage *stage, const sepcore_soft_work *work, ptrdiff_t n_rows, real *out,
                       sepcore_stream ahead)
{
    const ptrdiff_t width = stage->piece_width, n_passes = (stage->n_columns + width - 1) / width;
    NAME(find_cells)(stage, *work, n_rows, (int)((DEGREE + 1) * width) * (int)sizeof(real));
    const int any_in_doubt = NAME(least_ratios)(stage, *work, n_rows);
    /* Each pass fetches its share. */
    ahead.bytes_per_row = (ahead.bytes_per_row + n_passes - 1) / n_passes;
    for (const sepcore_piece *first = stage->pieces, *next = first, *stop = first + stage->n_pieces; first < stop;
         first = next, ahead.next += (uintptr_t)(n_rows * ahead.bytes_per_row)) {
        while (next < stop && next->first_column == first->first_column)
            next++;
        PIECES_FROM(width)(stage, first, next - first, work, n_rows, out + first->first_column, ahead);
    }
    return (any_in_doubt || stage->has_gaps) && NAME(review)(stage, work, n_rows, out);
}

#undef DEFINE_PIECES
#undef DEGREE
#undef PIECES_FROM
