/* The sums of mix.h with a row in each lane, for rows of outputs too short to fill a vector. A term is again rounded at
 * most width + 1 times. Weights that are formed here from a shared exponential have the bits of those in units.h.
 * tests/kernels/selftest_network.h checks both. */

/* Stores `n` outputs of a vector of rows, which are `size` bytes apart. Every move is within 16 bytes, which then hold
 * whole rows or a piece of one. Three floats spill one into the next row, so the rows are stored in order. */
INLINE void store_rows(char *out, ptrdiff_t size, vec *outputs, int n, sepcore_type type)
{
    const int per_piece = 16 / (int)sepcore_element_size(type), n_vectors = n == 3 ? 4 : n;
    if (n == 1) {
        store(out, outputs[0]);
        return;
    }
    type == SEPCORE_FLOAT32 ? interleave(&outputs[0], &outputs[1]) : exchange(&outputs[0], &outputs[1], 1);
    if (n > 2) {
        vec low = outputs[2], high = outputs[n - 1];
        interleave(&low, &high);
        outputs[2] = outputs[1], outputs[1] = low, outputs[3] = high;
        exchange(&outputs[0], &outputs[1], 1);
        exchange(&outputs[2], &outputs[3], 1);
    }
    typedef double piece __attribute__((vector_size(16), aligned(4), may_alias));
    UNROLLED for (int at = 0; at < LANES / 2; at++)
        UNROLLED for (int i = 0; i < n_vectors; i++) {
            const union {
                vec whole;
                piece pieces[LANES / 2];
            } rows = {outputs[i]};
            *(piece *)(out + (at * per_piece + i * per_piece / n_vectors) * size) = rows.pieces[at];
        }
}

/* How a row finds its start's entry of a table: there is only one; by a shuffle within 16 bytes; or by slower ones. */
enum motion { FIXED, WITHIN_PART, ANY_WINDOW };

/* The places of the entries at the next `lanes_of(type)` starts: in bytes within a part, and otherwise in words. */
INLINE words index_at(const int32_t *start, enum motion motion, sepcore_type type)
{
    words index;
    if (type == SEPCORE_FLOAT32) {
        index = (words)load(start);
    } else {
        const unsigned_bits wide = (unsigned_bits)__builtin_convertvector(load_ints(start), bits);
        index = (words)(wide << 1 | wide << 33) + (FLOAT_LANE_NUMBERS & 1);
    }
#ifndef NO_LOOK_UP
    if (motion == WITHIN_PART)
        return (words)shuffle_parts((chars)(index << 2), (chars)((FLOAT_LANE_NUMBERS & 3) * 0x04040404)) + 0x03020100;
#endif
    (void)motion;
    return index;
}

#if LANES == 8
#define PERMUTED(v, index) _mm512_permutexvar_ps((__m512i)(index), v)
#elif LANES == 4
#define PERMUTED(v, index) _mm256_permutevar8x32_ps(v, (__m256i)(index))
#endif

/* Shuffles spare a load for each row. Each vector of the table costs one. */
INLINE vec entry_of(const char *table, int32_t n_words, words index, enum motion motion)
{
    if (motion == FIXED)
        return load(table);
#ifndef NO_LOOK_UP
    if (motion == WITHIN_PART)
        return (vec)shuffle_parts((chars)load(table), (chars)index);
#endif
#if LANES == 2
    /* A spare lane may hold any index. */
    words found = {0};
    index &= (unsigned_words)index < (uint32_t)n_words;
    UNROLLED for (int lane = 0; lane < FLOAT_LANES; lane++) {
        int32_t word;
        memcpy(&word, table + index[lane] * 4, sizeof word);
        found[lane] = word;
    }
#else
    words found = (words)PERMUTED((floats)load(table), index);
#pragma GCC unroll 1
    for (int32_t first = FLOAT_LANES; __builtin_expect(first < n_words, 0); first += FLOAT_LANES) {
        const words earlier = index < first;
        found = (earlier & found) | (~earlier & (words)PERMUTED((floats)load(table + 4 * first), index));
    }
#endif
    return (vec)found;
}

#define ENTRY(offset) entry_of(place + (offset), n_words, index, motion)

/* Writes the `n` outputs from `column` on. The rows from `whole` on go to `tail` instead of `out`. */
INLINE void mix_some_columns(const sepcore_mixer *mixer, sepcore_units units, char *out, ptrdiff_t whole, char *tail,
                             sepcore_stream ahead, ptrdiff_t column, int n, enum motion motion, sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), item = sepcore_element_size(type);
    const ptrdiff_t size = (n * item < 16 ? n : mixer->n_outputs) * item;
    const int32_t n_words = (int32_t)(mixer->n_starts * item / 4);
    const ptrdiff_t length = motion == ANY_WINDOW ? (4 * n_words + CACHE_LINE - 1) & -CACHE_LINE : CACHE_LINE;
    const ptrdiff_t step = (n * item < 16 ? n + 1 : mixer->n_outputs + 1) * length;
    const ptrdiff_t skipped = (n * item < 16 ? 1 : column + 1) * length;
    const char *const first = mixer->columns, *const last = first + mixer->width * step;
    const int shares = motion != ANY_WINDOW || units.are_exponentials;
    ahead.next += (uintptr_t)(column * lanes * item);
    for (ptrdiff_t row = 0; row < units.n_rows; row += lanes) {
        const words index = index_at(units.start + row, motion, type);
        const char *weights = (const char *)units.values + row * item, *place = first;
        const vec exponential = load(weights);
        vec sums[4] = {{0}}, before = ones(type);
        UNROLLED for (size_t at = 0; at < n * sizeof(vec); at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead.next + at));
        ahead.next += (uintptr_t)(lanes * ahead.bytes_per_row);
        do {
            const vec unit = shares ? unit_by_ratio(exponential, ENTRY(0), type) : before;
            const vec weight = shares ? difference(before, unit, type) : load(weights);
            UNROLLED for (int i = 0; i < n; i++)
                sums[i] = sum_of_product(weight, ENTRY(skipped + i * length), sums[i], type);
            before = unit, weights += units.pitch * item;
        } while ((place += step) != last);
        before = shares ? before : load(weights);
        UNROLLED for (int i = 0; i < n; i++)
            sums[i] = sum_of_product(before, ENTRY(skipped + i * length), sums[i], type);
        store_rows((row == whole ? tail : out + row * size) + column * item, size, sums, n, type);
    }
}

#define IN_MOTION(n, motion, type) \
    mix_some_columns(mixer, *units, out, whole, (char *)tail, ahead, next + n < m ? next : m - n, n, motion, type)
#ifdef NO_LOOK_UP
#define MIX(n, type) (motion == FIXED ? IN_MOTION(n, FIXED, type) : IN_MOTION(n, ANY_WINDOW, type))
#else
#define MIX(n, type) \
    (motion == FIXED ? IN_MOTION(n, FIXED, type) \
                     : motion == WITHIN_PART ? IN_MOTION(n, WITHIN_PART, type) : IN_MOTION(n, ANY_WINDOW, type))
#endif

TARGET static void mix_columns(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead)
{
    const ptrdiff_t m = mixer->n_outputs, item = sepcore_element_size(mixer->type), size = m * item;
    const enum motion motion = !units->are_exponentials || mixer->n_starts * item > 16 ? ANY_WINDOW
                               : mixer->n_starts > 1                                   ? WITHIN_PART
                                                                                       : FIXED;
    /* The last vector may have too few rows, or spill. */
    const ptrdiff_t whole = (units->n_rows - (size == 12)) & -lanes_of(mixer->type);
    vec tail[SEPCORE_MOST_COLUMNS];
    /* Longer rows are written 16 bytes at a time. The last piece ends where the row does. */
    for (ptrdiff_t next = 0; next < m; next += item == 4 ? 4 : 2)
        if (mixer->type == SEPCORE_FLOAT64)
            m == 1 ? MIX(1, SEPCORE_FLOAT64) : MIX(2, SEPCORE_FLOAT64);
        else
            m == 1   ? MIX(1, SEPCORE_FLOAT32)
            : m == 2 ? MIX(2, SEPCORE_FLOAT32)
            : m == 3 ? MIX(3, SEPCORE_FLOAT32)
                     : MIX(4, SEPCORE_FLOAT32);
    if (whole < units->n_rows)
        memcpy(out + whole * size, tail, (size_t)((units->n_rows - whole) * size));
}

#undef ENTRY
#undef IN_MOTION
#undef MIX
