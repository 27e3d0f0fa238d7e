/* A step function of one feature, compared in the feature's own type. */

/* Loads are cheap beside a loop over the steps, so that takes several vectors at a time. */
enum { STEP_VECTORS = 4, STEP_BYTES = STEP_VECTORS * sizeof(vec) };

/* The steps that a row has passed are counted, and the count is looked up. With no shuffle for that, each adds its
 * change to the value. Vectors compare signed integers, so unsigned ones have their top bit flipped. */
typedef struct {
    vec after[SEPCORE_MAX_STEPS], drop[SEPCORE_MAX_STEPS], first, flip;
    uint8_t values[64];
} step_vectors;

#ifdef NO_LOOK_UP
#define PASS(lanes, sum, passed, step) sum = (vec)((lanes)sum - (lanes)((bits)(passed) & (bits)all->drop[step]))
#else
#define PASS(lanes, sum, passed, step) sum = (vec)((lanes)sum - (lanes)(passed))
#endif

INLINE vec splat_lanes(int32_t value, ptrdiff_t item)
{
    const uint32_t word = (uint32_t)value;
    return (vec)((item == 1 ? (word & 255) * 0x01010101 : item == 2 ? (word & 0xffff) * 0x10001 : word) +
                 (unsigned_words){0});
}

/* Writes STEP_BYTES / item results. */
INLINE void step_some(const step_vectors *all, int n_steps, const char *x, uint8_t *out, unsigned_shorts *largest,
                      const ptrdiff_t item)
{
    vec v[STEP_VECTORS], sum[STEP_VECTORS];
    UNROLLED for (int i = 0; i < STEP_VECTORS; i++) {
        /* Narrowing takes a part from each of two vectors by turns. */
        v[i] = item == 2 ? (vec)load_parts(x + i / 2 * 2 * sizeof(vec) + i % 2 * 16, 32) : load(x + i * sizeof(vec));
        if (item == 4)
            *largest = track_largest(*largest, (floats)v[i], SEPCORE_FLOAT32);
        else
            v[i] = (vec)((bits)v[i] ^ (bits)all->flip);
        sum[i] = all->first;
    }
    for (int step = 0; step < n_steps; step++)
        UNROLLED for (int i = 0; i < STEP_VECTORS; i++)
            if (item == 1)
                PASS(unsigned_chars, sum[i], (chars)v[i] > (chars)all->after[step], step);
            else if (item == 2)
                PASS(shorts, sum[i], (shorts)v[i] > (shorts)all->after[step], step);
            else
                PASS(words, sum[i], (floats)v[i] > (floats)all->after[step], step);
    UNROLLED for (int i = 0; i < STEP_VECTORS && item == 4; i++)
        sum[i] = (vec)__builtin_convertvector((words)sum[i], floats);
    UNROLLED for (int i = 0; i < STEP_VECTORS / item; i++) {
        chars found = item == 1   ? (chars)sum[i]
                      : item == 2 ? narrow_shorts((shorts)sum[2 * i], (shorts)sum[2 * i + 1])
                                  : chars_in_order(narrow_shorts(narrow_floats((floats)sum[0], (floats)sum[1]),
                                                                 narrow_floats((floats)sum[2], (floats)sum[3])));
#ifndef NO_LOOK_UP
        found = look_up_chars(all->values, 16, found);
#endif
        store(out + i * CHAR_LANES, (vec)found);
    }
}

INLINE int step_sized(const step_vectors *all, int n_steps, const char *x, ptrdiff_t n_rows, uint8_t *out,
                      const ptrdiff_t item)
{
    const ptrdiff_t whole = n_rows & -(STEP_BYTES / item);
    vec last_rows[STEP_VECTORS], last_results[STEP_VECTORS];
    unsigned_shorts largest = {0};
    if (whole < n_rows)
        memcpy(memset(last_rows, 0, STEP_BYTES), x + whole * item, (size_t)((n_rows - whole) * item));
    for (ptrdiff_t row = 0; row < n_rows; row += STEP_BYTES / item) {
        prefetch_lines(&(sepcore_stream){(uintptr_t)(x + row * item) + PREFETCH_BYTES, 0}, 0, STEP_BYTES);
        step_some(all, n_steps, row < whole ? x + row * item : (char *)last_rows,
                  row < whole ? out + row : (uint8_t *)last_results, &largest, item);
    }
    if (whole < n_rows)
        memcpy(out + whole, last_results, (size_t)(n_rows - whole));
    return bound_on_sizes(largest, SEPCORE_FLOAT32) >= 0;
}

TARGET static int step(const sepcore_steps *steps, const sepcore_block *block, ptrdiff_t item_size, char *out)
{
    const ptrdiff_t item = sepcore_element_size(block->type);
    const int32_t flip = block->type == SEPCORE_UINT8 ? 0x80 : block->type == SEPCORE_UINT16 ? 0x8000 : 0;
    const int8_t *values = (const int8_t *)steps->values;
    step_vectors all;
    memcpy(memset(all.values, 0, sizeof all.values), values, sizeof steps->values);
    all.flip = splat_lanes(flip, item), all.first = splat(0);
    for (int i = 0; i < steps->n_steps; i++) {
        const float after = steps->after[i];
        all.after[i] = item == 4 ? (vec)splat_float(after) : splat_lanes((int32_t)after ^ flip, item);
    }
#ifdef NO_LOOK_UP
    all.first = splat_lanes(values[0], item);
    for (int i = 0; i < steps->n_steps; i++)
        all.drop[i] = splat_lanes(values[i] - values[i + 1], item);
#endif
    /* Wider results are written a few at a time, so that reading and writing overlap. */
    uint8_t bytes[SEPCORE_LEAST_TILE];
    const ptrdiff_t most = item_size == 1 ? block->n_rows : SEPCORE_LEAST_TILE;
    int all_finite = 1;
    for (ptrdiff_t first = 0; first < block->n_rows; first += most) {
        const ptrdiff_t n_rows = block->n_rows - first < most ? block->n_rows - first : most;
        const char *x = block->data + first * item;
        uint8_t *found = item_size == 1 ? (uint8_t *)out : bytes;
        all_finite &= item == 1   ? step_sized(&all, steps->n_steps, x, n_rows, found, 1)
                      : item == 2 ? step_sized(&all, steps->n_steps, x, n_rows, found, 2)
                                  : step_sized(&all, steps->n_steps, x, n_rows, found, 4);
        if (item_size > 1)
            join_planes(bytes, ZEROS, n_rows, item_size, out + first * item_size);
    }
    return all_finite;
}

#undef PASS
