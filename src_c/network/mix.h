/* A row's outputs, as the sum of its weights times their codes. Here the lanes run along the outputs.
 *
 * A row is covered by *chunks*: vectors of the widest size that fits in it, the last of which may overlap the one
 * before. So nothing is read or written past a row's end.
 *
 * A term is rounded at most width + 1 times, and the weights add up to at most 1. So the sum is off by at most
 * width + 1 roundoffs of the largest code, and by one more for the series, whose terms are small.
 * tests/kernels/selftest_network.h checks it.
 */

/* Chunks that are summed side by side. The two series keep twice as many in registers, of which there may be 16. */
enum { MOST_CHUNKS = 5 };

INLINE ptrdiff_t chunk_start(ptrdiff_t chunk, ptrdiff_t lanes, ptrdiff_t n_outputs)
{
    return (chunk + 1) * lanes < n_outputs ? chunk * lanes : n_outputs - lanes;
}

#define EACH for (int i = 0; i < n_chunks; i++)
#define CHUNK_AT(numbers) (*(chunk *)((numbers) + (i + 1 < n_chunks || !i ? i * sizeof(chunk) : (size_t)last)))
#define UNFUSED(a, b, c) ((a) * (b) + (c))

/* Defines `name`, which writes `n_chunks` of each row, from the chunk `first` on. A chunk is `lanes` of `real`. */
#define DEFINE_MIX(name, real, lanes, multiply_add) \
    INLINE void name(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead, \
                     ptrdiff_t first, int has_series, int has_codes, int n_chunks) \
    { \
        typedef real chunk __attribute__((vector_size(lanes * sizeof(real)), aligned(4))); \
        const ptrdiff_t m = mixer->n_outputs, item = sizeof(real), size = m * item; \
        const ptrdiff_t column = chunk_start(first, lanes, m); \
        const ptrdiff_t last = (chunk_start(first + n_chunks - 1, lanes, m) - column) * item; \
        const ptrdiff_t per_power = 2 * ((m + lanes - 1) / lanes), per_start = mixer->order * per_power; \
        const ptrdiff_t pitch = units->pitch, end = mixer->width * pitch, n_terms = mixer->width + 1 - 2 * has_series; \
        /* Or GCC compiles each loop a second time, for a pitch of 1. */ \
        if (pitch < LANES) \
            __builtin_unreachable(); \
        const char *const codes = has_codes ? (const char *)mixer->codes + column * item : NULL; \
        const chunk *const series = has_series ? (const chunk *)mixer->series + 2 * first : NULL; \
        const sepcore_place *const places = mixer->places + has_series; \
        const int32_t *start = units->start, *const past = start + units->n_rows; \
        const real *weights = units->values; \
        for (out += column * item; start != past; start++, weights++, out += size) { \
            const sepcore_place *place = places + *start, *const stop = place + n_terms; \
            const real *weight = weights; \
            chunk sum[MOST_CHUNKS], upper[MOST_CHUNKS]; \
            sepcore_prefetch_line(&ahead); \
            if (has_series) { \
                const chunk below = weights[0] - (chunk){0}, above = weights[end] - (chunk){0}; \
                const chunk *term = series + *start * per_start, *const no_more = term + per_start; \
                EACH sum[i] = term[2 * i], upper[i] = term[2 * i + 1]; \
                while ((term += per_power) != no_more) { \
                    EACH sum[i] = multiply_add(sum[i], below, term[2 * i]); \
                    EACH upper[i] = multiply_add(upper[i], above, term[2 * i + 1]); \
                } \
                EACH sum[i] = multiply_add(upper[i], above, sum[i] * below); \
            } else { \
                const char *code = codes + place++->target * size; \
                EACH sum[i] = *weight * CHUNK_AT(code); \
            } \
            while (has_codes) { \
                const char *code = codes + place->target * size; \
                weight += pitch; \
                EACH sum[i] = multiply_add(*weight - (chunk){0}, CHUNK_AT(code), sum[i]); \
                if (++place == stop) \
                    break; \
            } \
            EACH CHUNK_AT(out) = sum[i]; \
        } \
    }

/* Defines `name` for bumps. All terms are positive, so a bump is off by at most 4 roundoffs of itself, beside those of
 * its inputs. One that is as small as a saturated unit is 0. */
#define DEFINE_BUMPS(name, real, lanes, multiply_add, negligible) \
    INLINE void name(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead) \
    { \
        typedef real chunk __attribute__((vector_size(lanes * sizeof(real)), aligned(4))); \
        const ptrdiff_t m = mixer->n_outputs, n_rows = units->n_rows, pitch = units->pitch; \
        const chunk *const bumps = mixer->bumps; \
        const real *const values = units->values; \
        real *outputs = (real *)out; \
        for (ptrdiff_t row = 0; row < n_rows; row++, outputs += m) { \
            const chunk falling = values[row] - (chunk){0}, rising = values[pitch + row] - (chunk){0}; \
            const chunk *terms = bumps; \
            sepcore_prefetch_line(&ahead); \
            for (ptrdiff_t column = 0; column < m; column += lanes, terms += 3) { \
                const chunk bump = 1 / multiply_add(terms[2], rising, multiply_add(terms[1], falling, terms[0])); \
                const __typeof__(bump > 0) counts = bump > (real)negligible; \
                *(chunk *)(outputs + (column < m - lanes ? column : m - lanes)) = \
                    (chunk)(counts & (__typeof__(counts))bump); \
            } \
        } \
    }

DEFINE_BUMPS(double_bumps, double, LANES, multiply_add, 0x1p-56)
DEFINE_BUMPS(float_bumps, float, FLOAT_LANES, multiply_add_floats, 0x1p-27)

DEFINE_MIX(mix_doubles, double, LANES, multiply_add)
DEFINE_MIX(mix_2_doubles, double, 2, UNFUSED)
DEFINE_MIX(mix_1_double, double, 1, UNFUSED)
DEFINE_MIX(mix_floats, float, FLOAT_LANES, multiply_add_floats)
DEFINE_MIX(mix_4_floats, float, 4, UNFUSED)
DEFINE_MIX(mix_2_floats, float, 2, UNFUSED)
DEFINE_MIX(mix_1_float, float, 1, UNFUSED)

/* Constant arguments keep the sums in registers. A row narrower than a whole vector has two chunks at most. A series
 * with no codes gets loops of its own only where it is common, for the sake of the build. */
#define WITH(function, n) \
    (!mixer->order                           ? function(mixer, units, out, ahead, first, 0, 1, n) \
     : LANES > 2 && n > 1 && !mixer->codes   ? function(mixer, units, out, ahead, first, 1, 0, n) \
                                             : function(mixer, units, out, ahead, first, 1, \
                                                        (LANES > 2 && n > 1) || mixer->codes, n))
#define PART(function) (n_chunks == 1 ? WITH(function, 1) : WITH(function, 2))
#define WHOLE(function) \
    (n_chunks <= 2 ? PART(function) : n_chunks == 3 ? WITH(function, 3) : n_chunks == 4 ? WITH(function, 4) \
                                                                                        : WITH(function, MOST_CHUNKS))

TARGET static ptrdiff_t chunk_lanes(ptrdiff_t n_outputs, sepcore_type type)
{
    ptrdiff_t lanes = type == SEPCORE_FLOAT32 ? FLOAT_LANES : LANES;
    while (lanes > n_outputs)
        lanes /= 2;
    return lanes;
}

TARGET __attribute__((noinline)) static void mix_chunks(const sepcore_mixer *mixer, const sepcore_units *units,
                                                        char *out, sepcore_stream ahead, ptrdiff_t first,
                                                        ptrdiff_t n_chunks)
{
    const ptrdiff_t m = mixer->n_outputs;
    if (mixer->type == SEPCORE_FLOAT32)
        m >= FLOAT_LANES      ? WHOLE(mix_floats)
        : LANES > 2 && m >= 4 ? PART(mix_4_floats)
        : m >= 2              ? PART(mix_2_floats)
                              : WITH(mix_1_float, 1);
    else
        m >= LANES ? WHOLE(mix_doubles) : LANES > 2 && m >= 2 ? PART(mix_2_doubles) : WITH(mix_1_double, 1);
}

TARGET static void mix(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead)
{
    const ptrdiff_t m = mixer->n_outputs, item = sepcore_element_size(mixer->type);
    if (mixer->bumps) {
        mixer->type == SEPCORE_FLOAT32 ? float_bumps(mixer, units, out, ahead) : double_bumps(mixer, units, out, ahead);
        return;
    }
    const int lanes = (int)chunk_lanes(m, mixer->type), n_chunks = ((int)m + lanes - 1) / lanes;
    /* Long rows are written in parts, a few rows at a time, so that the writes stay nearly in order. */
    const ptrdiff_t most_rows = n_chunks <= MOST_CHUNKS ? units->n_rows : SEPCORE_MAX_LANES;
    for (ptrdiff_t row = 0; row < units->n_rows; row += most_rows) {
        const ptrdiff_t n_rows = units->n_rows - row < most_rows ? units->n_rows - row : most_rows;
        const sepcore_units some = {n_rows, units->pitch, units->start + row, (char *)units->values + row * item, 0};
        for (ptrdiff_t first = 0; first < n_chunks; first += MOST_CHUNKS)
            mix_chunks(mixer, &some, out + row * m * item, ahead, first,
                       n_chunks - first < MOST_CHUNKS ? n_chunks - first : MOST_CHUNKS);
        ahead.next += (uintptr_t)(n_rows * ahead.bytes_per_row);
    }
}

#undef EACH
#undef CHUNK_AT
#undef UNFUSED
#undef DEFINE_MIX
#undef DEFINE_BUMPS
#undef WITH
#undef WHOLE
#undef PART
