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

/* Floats have too few lanes for that. Counting the steps and looking the count up takes half the work. Returns
 * whether all are finite. */
INLINE int step_floats(const sepcore_steps *steps, ptrdiff_t n_rows, const float *x, uint8_t *out,
                       sepcore_stream input, sepcore_stream output, const int n_steps)
{
    enum { GROUP = SEPCORE_NARROW_ROWS };
    float at[SEPCORE_MAX_STEPS], last_rows[GROUP];
    uint8_t values[64] = {0};
    memcpy(values, steps->values, sizeof steps->values);
    for (int i = 0; i < n_steps; i++)
        at[i] = i < steps->n_steps ? steps->after[i] : FLT_MAX;
    /* Zero times infinity or NaN is NaN. */
    floats nothing[2] = {{0}, {0}};
    for (ptrdiff_t start = 0; start < n_rows; start += GROUP) {
        const ptrdiff_t count = n_rows - start < GROUP ? n_rows - start : GROUP;
        const float *group = x + start;
        if (count < GROUP)
            group = memcpy(memset(last_rows, 0, sizeof last_rows), group, (size_t)count * sizeof(float));
        for (size_t byte = 0; byte < GROUP * sizeof(float); byte += CACHE_LINE)
            __builtin_prefetch((const void *)(input.next + (uintptr_t)start * sizeof(float) + byte));
        __builtin_prefetch((const void *)(output.next + (uintptr_t)start));
        int16_t ranks[GROUP];
        UNROLLED for (int row = 0; row < GROUP; row += SHORT_LANES) {
            floats passed[2];
            UNROLLED for (int half = 0; half < 2; half++) {
                const floats v = (floats)load(group + row + half * FLOAT_LANES);
                words rank = {0};
                UNROLLED for (int i = 0; i < n_steps; i++)
                    rank -= v > at[i];
                passed[half] = __builtin_convertvector(rank, floats);
                nothing[half] = multiply_add_floats(v, splat_float(0), nothing[half]);
            }
            store(ranks + row, (vec)round_to_shorts(passed[0], passed[1]));
        }
        if (count == GROUP)
            bytes_from(values, GROUP, ranks, out + start, 16);
        else
            bytes_from(values, count, ranks, out + start, 16);
    }
    return !any_set((bits)(nothing[0] + nothing[1] != 0));
}

INLINE int step_typed(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out,
                      const sepcore_stream streams[2], const int n_steps)
{
    const void *x = block->data;
    switch (block->type) {
    case SEPCORE_INT8: step_int8(steps, block->n_rows, x, out, n_steps); return 1;
    case SEPCORE_UINT8: step_uint8(steps, block->n_rows, x, out, n_steps); return 1;
    case SEPCORE_INT16: step_int16(steps, block->n_rows, x, out, n_steps); return 1;
    case SEPCORE_UINT16: step_uint16(steps, block->n_rows, x, out, n_steps); return 1;
    default: return step_floats(steps, block->n_rows, x, out, streams[0], streams[1], n_steps);
    }
}

TARGET static int step(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out,
                       const sepcore_stream streams[2])
{
    if (steps->n_steps <= 3)
        return step_typed(steps, block, out, streams, 3);
    if (steps->n_steps <= 7)
        return step_typed(steps, block, out, streams, 7);
    return step_typed(steps, block, out, streams, SEPCORE_MAX_STEPS);
}
