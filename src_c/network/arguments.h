/* The reduced argument scale * (knot - z) of one unit in each row's window. Each lane is a row. The difference is taken
 * in double whatever the type, since it may be tiny beside z. */

/* So many vectors of doubles go through each loop together. Its own counting would cost as much as one of them. */
enum { AT_ONCE = LANES == 8 ? 2 : 4, ROWS_AT_ONCE = AT_ONCE * LANES };
#define EACH UNROLLED for (int i = 0; i < AT_ONCE; i++)

/* The input and the output to come, of which each step of some loops prefetches an equal share. */
typedef struct {
    sepcore_stream input, output;
} portions;

INLINE portions take_portions(sepcore_stream streams[2], ptrdiff_t n_rows, ptrdiff_t n_steps)
{
    sepcore_stream taken[2];
    UNROLLED for (int i = 0; i < 2; i++) {
        const ptrdiff_t n_bytes = n_rows * streams[i].bytes_per_row;
        taken[i] = (sepcore_stream){streams[i].next, (int32_t)(n_bytes + n_steps - 1) / (int32_t)n_steps};
        streams[i].next += (uintptr_t)n_bytes;
    }
    return (portions){taken[0], taken[1]};
}

INLINE void prefetch_share(portions *next) { sepcore_prefetch(&next->input, 1), sepcore_prefetch(&next->output, 1); }

/* How a row finds its start. */
enum starts { FIRST, COMPARED, GIVEN, FLAT };

INLINE vec gathered(const double *knots, const int32_t *start)
{
    vec found = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        found[lane] = knots[start[lane]];
    return found;
}

/* A row moves on to the next knot at each handover that it has reached. */
INLINE void compare(const sepcore_window *window, const double *knots, const vec z[AT_ONCE], int32_t *start,
                    vec knot[AT_ONCE])
{
    unsigned_bits count[AT_ONCE] = {{0}};
    for (int32_t step = 0; step < window->last_start; step++)
        EACH {
            const bits reached = (bits)(z[i] >= window->handovers[step]);
            knot[i] = (vec)((reached & (bits)splat(knots[step + 1])) | (~reached & (bits)knot[i]));
            count[i] -= (unsigned_bits)reached;
        }
    UNROLLED for (int i = 0; i < AT_ONCE; i += 2)
        store(start + i * LANES, (vec)low_words((vec)count[i], (vec)count[i + 1]));
}

/* A row's knot is knots[start], or in a flat cell index first_knot + start. */
INLINE void reduce_typed(sepcore_window window, const double *knots, double first_knot, sepcore_units units,
                         const double *z, double *reduced, portions *given, enum starts starts, sepcore_type type)
{
    const double limit = window.spread + limit_of(type);
    const vec before = splat(1.5 - 0.5 * (double)window.width), last = splat(window.last_start);
    portions ahead = *given;
    for (ptrdiff_t row = 0; row < units.pitch; row += ROWS_AT_ONCE) {
        int32_t *start = units.start + row;
        vec v[AT_ONCE], knot[AT_ONCE];
        prefetch_share(&ahead);
        EACH v[i] = load(z + row + i * LANES), knot[i] = splat(first_knot);
        if (starts == FIRST)
            memset(start, 0, ROWS_AT_ONCE * sizeof *start);
        if (starts == COMPARED)
            compare(&window, knots, v, start, knot);
        EACH {
            if (starts == GIVEN)
                knot[i] = gathered(knots, start + i * LANES);
            if (starts == FLAT) {
                const ints found = __builtin_convertvector(at_most(at_least(v[i] + before, splat(0)), last), ints);
                store_ints(start + i * LANES, found);
                knot[i] += widen_ints(found);
            }
            v[i] = (knot[i] - v[i]) * window.scale;
            if (type == SEPCORE_FLOAT64) {
                vec f, power;
                reduce_doubles(v[i], limit, &f, &power);
                store(reduced + row + i * LANES, f);
                store(reduced + units.pitch + row + i * LANES, power);
            } else if (i % 2) {
                store((float *)reduced + row + (i - 1) * LANES, (vec)reduce_to_floats(v[i - 1], v[i], limit));
            }
        }
    }
    *given = ahead;
}

enum { ANCHOR = -1 };

#define REDUCE(starts) \
    (type == SEPCORE_FLOAT32 \
         ? reduce_typed(*window, knots, first_knot, *units, z, reduced, ahead, starts, SEPCORE_FLOAT32) \
         : reduce_typed(*window, knots, first_knot, *units, z, reduced, ahead, starts, SEPCORE_FLOAT64))

/* For a unit, or for the ANCHOR. Sets the starts, unless the caller has. Takes a share for each ROWS_AT_ONCE rows. */
APART void reduce(const sepcore_window *window, ptrdiff_t unit, const sepcore_units *units, const double *z,
                  double *reduced, portions *ahead)
{
    const sepcore_type type = window->type;
    const double *knots = !window->knots ? NULL : unit == ANCHOR ? window->anchors : window->knots + unit;
    const double first_knot = knots ? knots[0] : unit == ANCHOR ? 0.5 * (double)window->width - 1 : (double)unit - 0.5;
    !window->last_start ? REDUCE(FIRST) : !knots ? REDUCE(FLAT) : window->handovers ? REDUCE(COMPARED) : REDUCE(GIVEN);
}

#undef REDUCE
