/* A step function of one feature, compared in the feature's own type. These are plain loops, which the compiler
 * turns into vectors of that type: up to 64 rows at a time. */

/* Rows between prefetches: few enough to spread them out, and a whole number of vectors. */
enum { STEP_ROWS = 128 };

/* `lane` is an integer as wide as `element`, so that the result is narrowed to a byte only once. */
#define DEFINE_STEP(name, element, lane) \
    INLINE void name(const sepcore_steps *steps, ptrdiff_t n_rows, const element *restrict x, \
                     uint8_t *restrict out, sepcore_stream input, sepcore_stream output, const int n_steps) \
    { \
        element at[SEPCORE_MAX_STEPS]; \
        lane change[SEPCORE_MAX_STEPS], first = steps->values[0]; \
        for (int i = 0; i < n_steps; i++) { \
            at[i] = (element)steps->after[i]; \
            change[i] = steps->values[i] ^ steps->values[i + 1]; \
        } \
        for (ptrdiff_t start = 0; start < n_rows; start += STEP_ROWS) { \
            sepcore_prefetch(&input, STEP_ROWS); \
            sepcore_prefetch(&output, STEP_ROWS); \
            const ptrdiff_t stop = start + STEP_ROWS < n_rows ? start + STEP_ROWS : n_rows; \
            for (ptrdiff_t row = start; row < stop; row++) { \
                lane value = first; \
                UNROLLED for (int i = 0; i < n_steps; i++) \
                    value ^= x[row] > at[i] ? change[i] : 0; \
                out[row] = (uint8_t)value; \
            } \
        } \
    }

DEFINE_STEP(step_int8, int8_t, uint8_t)
DEFINE_STEP(step_uint8, uint8_t, uint8_t)
DEFINE_STEP(step_int16, int16_t, uint16_t)
DEFINE_STEP(step_uint16, uint16_t, uint16_t)
DEFINE_STEP(step_float32, float, uint32_t)

INLINE void step_typed(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out,
                       const sepcore_stream streams[2], const int n_steps)
{
    const void *x = block->data;
    switch (block->type) {
    case SEPCORE_INT8: step_int8(steps, block->n_rows, x, out, streams[0], streams[1], n_steps); break;
    case SEPCORE_UINT8: step_uint8(steps, block->n_rows, x, out, streams[0], streams[1], n_steps); break;
    case SEPCORE_INT16: step_int16(steps, block->n_rows, x, out, streams[0], streams[1], n_steps); break;
    case SEPCORE_UINT16: step_uint16(steps, block->n_rows, x, out, streams[0], streams[1], n_steps); break;
    default: step_float32(steps, block->n_rows, x, out, streams[0], streams[1], n_steps);
    }
}

/* Adding 1 to the exponent carries into the sign bit only for infinity and NaN. */
INLINE int are_finite(const char *floats_at, ptrdiff_t count)
{
    uint32_t carries = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint32_t x;
        memcpy(&x, floats_at + 4 * i, sizeof x);
        carries |= (x & 0x7f800000) + 0x00800000;
    }
    return !(carries >> 31);
}

TARGET static int step(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out,
                       const sepcore_stream streams[2])
{
    if (steps->n_steps <= 3)
        step_typed(steps, block, out, streams, 3);
    else if (steps->n_steps <= 7)
        step_typed(steps, block, out, streams, 7);
    else
        step_typed(steps, block, out, streams, SEPCORE_MAX_STEPS);
    return block->type != SEPCORE_FLOAT32 || are_finite(block->data, block->n_rows);
}
