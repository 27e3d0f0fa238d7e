/* Lookups in a table so short that a shuffle reaches it, which spares a load for each row. Each lane is a row. */

INLINE vec splat_entry(const char *at, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)splat_float(*(const float *)at) : splat(*(const double *)at);
}

INLINE ptrdiff_t lanes_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? FLOAT_LANES : LANES; }

/* A table is read as 32-bit words. These hold the entries at the next `lanes_of(type)` starts. */
INLINE words words_at(const int32_t *start, sepcore_type type)
{
    if (type == SEPCORE_FLOAT32)
        return (words)load(start);
    ints starts;
    memcpy(&starts, start, sizeof starts);
    const unsigned_bits wide = (unsigned_bits)__builtin_convertvector(starts, bits);
    return (words)(wide << 1 | wide << 33) + (FLOAT_LANE_NUMBERS & 1);
}

#if LANES == 8
#define PERMUTED(v, index) _mm512_permutexvar_ps((__m512i)(index), v)
#elif LANES == 4
#define PERMUTED(v, index) _mm256_permutevar8x32_ps(v, (__m256i)(index))
#endif

/* Each vector of the table costs a shuffle. A lane whose index is not under `n_words` gets junk. */
INLINE vec pick(const char *table, int32_t n_words, words index)
{
#if LANES == 2
    /* SSE2 has no shuffle by a variable. */
    (void)n_words;
    words found = {0};
    UNROLLED for (int lane = 0; lane < FLOAT_LANES; lane++) {
        int32_t word;
        memcpy(&word, table + (index[lane] & (SEPCORE_PICKED_BYTES / 4 - 1)) * 4, sizeof word);
        found[lane] = word;
    }
#else
    words found = (words)PERMUTED((floats)load(table), index);
    for (int32_t first = FLOAT_LANES; __builtin_expect(first < n_words, 0); first += FLOAT_LANES) {
        const words earlier = index < first;
        found = (earlier & found) | (~earlier & (words)PERMUTED((floats)load(table + 4 * first), index));
    }
#endif
    return (vec)found;
}
