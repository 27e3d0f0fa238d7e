/* The sums of mix.h with a row in each lane, for rows of outputs too short to fill a vector. A term is again rounded at
 * most width + 1 times. tests/kernels/selftest_network.h checks it. */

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

/* What the compiler may know of a window: that it has one or two units and its starts fill no more than a vector, so
 * that all its codes stay in registers; or that it never moves. */
enum motion { ANY_WINDOW, ONE_UNIT = 1, TWO_UNITS = 2, FIXED };

/* A fixed window's loop over places does too little for one vector of one or two outputs. */
INLINE int vectors_together(enum motion motion, ptrdiff_t n) { return motion == FIXED && n <= 2 ? 2 : 1; }

/* Writes the `n` outputs from `column` on. The rows from `whole` on go to `tail` instead of `out`. */
INLINE void mix_some_columns(const sepcore_mixer *mixer, sepcore_units units, char *out, ptrdiff_t whole, char *tail,
                             sepcore_stream ahead, ptrdiff_t column, int n, enum motion motion, sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), item = sepcore_element_size(type);
    const int holds = motion == ONE_UNIT || motion == TWO_UNITS;
    const ptrdiff_t width = holds ? (ptrdiff_t)motion : mixer->width;
    const ptrdiff_t size = (n * item < 16 ? n : mixer->n_outputs) * item, length = mixer->n_places * item;
    const int32_t n_words = (int32_t)((mixer->n_places - width) * item / 4);
    const char *const columns = (const char *)mixer->columns + column * length;
    vec held[3][4];
    const int n_held = holds ? (int)motion + 1 : 0;
    UNROLLED for (int place = 0; place < n_held; place++)
        UNROLLED for (int i = 0; i < n; i++)
            held[place][i] = load(columns + i * length + place * item);
    const int together = vectors_together(motion, n);
    ahead.next += (uintptr_t)(column * together * lanes * item);
    for (ptrdiff_t row = 0; row < units.n_rows; row += together * lanes) {
        const words index = words_at(units.start + row, type);
        const char *weights = (const char *)units.values + row * item;
        vec sums[4] = {{0}};
        for (size_t at = 0; at < (size_t)(together * n) * sizeof(vec); at += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead.next + at));
        ahead.next += (uintptr_t)(together * lanes * ahead.bytes_per_row);
        for (ptrdiff_t place = 0; place <= width; place++, weights += units.pitch * item)
            UNROLLED for (int i = 0; i < together * n; i++) {
                const char *codes = columns + i % n * length + place * item;
                const vec weight = load(weights + i / n * sizeof(vec));
                const vec code = motion == FIXED ? splat_entry(codes, type)
                                 : holds         ? pick((const char *)&held[place][i], 1, index)
                                                 : pick(codes, n_words, index);
                sums[i] = type == SEPCORE_FLOAT32
                              ? (vec)multiply_add_floats((floats)weight, (floats)code, (floats)sums[i])
                              : multiply_add(weight, code, sums[i]);
            }
        char *rows = (row == whole ? tail : out + row * size) + column * item;
        UNROLLED for (int i = 0; i < together; i++)
            store_rows(rows + i * lanes * size, size, sums + i * n, n, type);
    }
}

#define IN_MOTION(n, motion, type) \
    mix_some_columns(mixer, *units, out, whole, (char *)tail, ahead, next + n < m ? next : m - n, n, motion, type)
#define MIX(n, type) \
    (LANES > 2 && motion == ONE_UNIT    ? IN_MOTION(n, ONE_UNIT, type) \
     : LANES > 2 && motion == TWO_UNITS ? IN_MOTION(n, TWO_UNITS, type) \
     : motion == FIXED                  ? IN_MOTION(n, FIXED, type) \
                                        : IN_MOTION(n, ANY_WINDOW, type))

TARGET static void mix_columns(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead)
{
    const ptrdiff_t m = mixer->n_outputs, item = sepcore_element_size(mixer->type), size = m * item;
    const ptrdiff_t n_starts = mixer->n_places - mixer->width;
    const int fits = LANES > 2 && mixer->width <= 2 && n_starts <= lanes_of(mixer->type);
    const enum motion motion = fits ? (enum motion)mixer->width : n_starts == 1 ? FIXED : ANY_WINDOW;
    /* The last vector may have too few rows, or spill. */
    const ptrdiff_t at_once = vectors_together(motion, item == 8 ? 2 : m) * lanes_of(mixer->type);
    const ptrdiff_t whole = (units->n_rows - (size == 12)) & -at_once;
    vec tail[2 * SEPCORE_MOST_COLUMNS];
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

#undef IN_MOTION
#undef MIX
