/* A step function of one integer feature, compared in the feature's own type. */

/* A plain loop, which the compiler turns into vectors of that type: up to 64 rows at a time.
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

INLINE void step_typed(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out, const int n_steps)
{
    const void *x = block->data;
    switch (block->type) {
    case SEPCORE_INT8: step_int8(steps, block->n_rows, x, out, n_steps); break;
    case SEPCORE_UINT8: step_uint8(steps, block->n_rows, x, out, n_steps); break;
    case SEPCORE_INT16: step_int16(steps, block->n_rows, x, out, n_steps); break;
    default: step_uint16(steps, block->n_rows, x, out, n_steps);
    }
}

TARGET static void step(const sepcore_steps *steps, const sepcore_block *block, uint8_t *out)
{
    if (steps->n_steps <= 3)
        step_typed(steps, block, out, 3);
    else if (steps->n_steps <= 7)
        step_typed(steps, block, out, 7);
    else
        step_typed(steps, block, out, SEPCORE_MAX_STEPS);
}
