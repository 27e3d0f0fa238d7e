/* A step function of one feature, compared in the feature's own type. */

/* Integers take a plain loop, which the compiler turns into vectors of their type: up to 64 rows at a time.
 * `lane` is unsigned and as wide as `element`, so that the result is narrowed to a byte only once. The loop
 * is so short that the processor's own prefetcher does better than ours. */
#define DEFINE_STEP(name, element, lane) \
    INLINE void name(const sepcore_steps *steps, ptrdiff_t n_rows, const element *restrict x, \
                     uint8_t *restrict out, const int n_steps) \
    { \
        element at[SEPCORE_MAX_STEPS]; \
        lane change[SEPCORE_MAX_STEPS], first = steps->values[0]; \
        for (int i = 0; i < n_steps; i++) { \
            at[i] = (element)steps->after[i]; \
            change[i] = steps->values[i] ^ steps->values[i + 1]; \
        } \
        for (ptrdiff_t row = 0; row < n_rows; row++) { \
            lane value = first; \
            UNROLLED for (int i = 0; i < n_steps; i++) \
                value ^= x[row] > at[i] ? change[i] : 0; \
            out[row] = (uint8_t)value; \
        } \
    }

DEFINE_STEP(step_int8, int8_t, uint8_t)
DEFINE_STEP(step_uint8, uint8_t, uint8_t)
DEFINE_STEP(step_int16, int16_t, uint16_t)
DEFINE_STEP(step_uint16, uint16_t, uint16_t)

/* Floats have too few lanes for that. Counting the steps and looking the count up takes less work. Returns whether
 * all are finite. */
APART int step_floats(const sepcore_steps *steps, ptrdiff_t n_rows, const float *x, uint8_t *out)
{
    uint8_t values[64] = {0};
    float last_rows[CHAR_LANES] = {0};
    unsigned_shorts largest = {0};
    memcpy(values, steps->values, sizeof steps->values);
    const ptrdiff_t whole = n_rows & -CHAR_LANES;
    memcpy(last_rows, x + whole, (size_t)(n_rows - whole) * sizeof(float));
    uint8_t last_results[CHAR_LANES];
    for (ptrdiff_t row = 0; row < n_rows; row += CHAR_LANES) {
        const float *group = row < whole ? x + row : last_rows;
        sepcore_stream ahead = {(uintptr_t)group + PREFETCH_BYTES, 0};
        floats v[4];
        words rank[4] = {{0}};
        prefetch_lines(&ahead, 0, CHAR_LANES * sizeof(float));
        UNROLLED for (int i = 0; i < 4; i++) {
            v[i] = (floats)load(group + i * FLOAT_LANES);
            largest = track_largest(largest, v[i], SEPCORE_FLOAT32);
        }
        for (int step = 0; step < steps->n_steps; step++)
            UNROLLED for (int i = 0; i < 4; i++)
                rank[i] -= v[i] > steps->after[step];
        UNROLLED for (int i = 0; i < 4; i++)
            v[i] = __builtin_convertvector(rank[i], floats);
        const chars ranks = chars_in_order(narrow_shorts(narrow_floats(v[0], v[1]), narrow_floats(v[2], v[3])));
        store(row < whole ? out + row : last_results, (vec)look_up_chars(values, 16, ranks));
    }
    memcpy(out + whole, last_results, (size_t)(n_rows - whole));
    return bound_on_sizes(largest, SEPCORE_FLOAT32) >= 0;
}

INLINE void step_integers(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out, const int n_steps)
{
    const void *x = block->data;
    switch (block->type) {
    case SEPCORE_INT8: step_int8(steps, block->n_rows, x, out, n_steps); break;
    case SEPCORE_UINT8: step_uint8(steps, block->n_rows, x, out, n_steps); break;
    case SEPCORE_INT16: step_int16(steps, block->n_rows, x, out, n_steps); break;
    default: step_uint16(steps, block->n_rows, x, out, n_steps);
    }
}

TARGET static int step(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out)
{
    if (block->type == SEPCORE_FLOAT32)
        return step_floats(steps, block->n_rows, (const float *)block->data, out);
    if (steps->n_steps <= 3)
        step_integers(steps, block, out, 3);
    else if (steps->n_steps <= 7)
        step_integers(steps, block, out, 7);
    else
        step_integers(steps, block, out, SEPCORE_MAX_STEPS);
    return 1;
}
