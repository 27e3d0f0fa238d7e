/* The arguments scale * (knot - z) of the units in each row's window. Each lane is a row. The difference is taken in
 * double whatever the type, since it may be tiny beside z. */

/* So many vectors of rows go through each inner loop together. Its own counting would cost as much as one of them. */
enum { AT_ONCE = LANES == 8 ? 2 : 4, ROWS_AT_ONCE = AT_ONCE * LANES };
#define EACH UNROLLED for (int i = 0; i < AT_ONCE; i++)

INLINE void store_as(char *at, vec v, sepcore_type type)
{
    typedef float narrowed __attribute__((vector_size(4 * LANES)));
    if (type == SEPCORE_FLOAT32)
        *(narrowed *)at = __builtin_convertvector(v, narrowed);
    else
        *(vec *)at = v;
}

/* The knots of a flat cell index lie 1 apart from `first_knot` on, so arithmetic finds the starts. */
INLINE void flat_arguments(sepcore_window window, sepcore_units units, const double *z, double first_knot,
                           ptrdiff_t n_units, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type);
    const vec ahead = splat(1.5 - 0.5 * (double)window.width), last = splat(window.last_start);
    for (ptrdiff_t row = 0; row < units.n_rows; row += ROWS_AT_ONCE) {
        char *values = (char *)units.values + row * item;
        vec gap[AT_ONCE];
        EACH {
            const vec value = load(z + row + i * LANES);
            const ints start = __builtin_convertvector(at_most(at_least(value + ahead, splat(0)), last), ints);
            store_ints(units.start + row + i * LANES, start);
            gap[i] = widen_ints(start) + first_knot - value;
        }
        for (ptrdiff_t left = n_units; left; left--, values += units.pitch * item)
            EACH store_as(values + i * LANES * item, gap[i] * window.scale, type), gap[i] += 1;
    }
}

/* A row moves on to the next knot at each handover that it has reached. */
INLINE void compared_arguments(sepcore_window window, sepcore_units units, const double *z, const double *knots,
                               int sets_starts, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type);
    for (ptrdiff_t row = 0; row < units.n_rows; row += ROWS_AT_ONCE) {
        vec value[AT_ONCE], knot[AT_ONCE];
        /* Both halves of a lane count. */
        words start[AT_ONCE];
        EACH value[i] = load(z + row + i * LANES), knot[i] = splat(knots[0]), start[i] = (words){0};
        for (int32_t step = 0; step < window.last_start; step++)
            EACH {
                const bits reached = (bits)(value[i] >= window.handovers[step]);
                knot[i] = (vec)((reached & (bits)splat(knots[step + 1])) | (~reached & (bits)knot[i]));
                start[i] -= (words)reached;
            }
        EACH store_as((char *)units.values + (row + i * LANES) * item, (knot[i] - value[i]) * window.scale, type);
        for (int i = 0; sets_starts && i < AT_ONCE; i += 2) {
            floats halves[2];
            unzip_narrow((floats)start[i], (floats)start[i + 1], &halves[0], &halves[1]);
            store(units.start + row + i * LANES, (vec)halves[0]);
        }
    }
}

INLINE void gathered_arguments(sepcore_window window, sepcore_units units, const double *z, const double *knots,
                               int takes_two, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type);
    char *values = units.values;
    for (ptrdiff_t row = 0; row < units.n_rows; row += LANES) {
        const char *at[LANES];
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = (const char *)(knots + units.start[row + lane]);
        vec lower, upper, value = load(z + row);
        load_pairs(at, &lower, &upper);
        store_as(values + row * item, (lower - value) * window.scale, type);
        if (takes_two)
            store_as(values + (units.pitch + row) * item, (upper - value) * window.scale, type);
    }
}

INLINE void arguments_typed(sepcore_window window, sepcore_units units, const double *z, int at_anchors,
                            sepcore_type type)
{
    const ptrdiff_t n_units = at_anchors ? 1 : window.width, per_pass = window.handovers ? 1 : 2;
    const double *knots = at_anchors ? window.anchors : window.knots;
    if (!window.knots)
        flat_arguments(window, units, z, at_anchors ? 0.5 * (double)window.width - 1 : -0.5, n_units, type);
    for (ptrdiff_t unit = 0; window.knots && unit < n_units; unit += per_pass) {
        if (window.handovers)
            compared_arguments(window, units, z, knots + unit, unit == 0, type);
        else
            gathered_arguments(window, units, z, knots + unit, unit + 1 < n_units, type);
        units.values = (char *)units.values + per_pass * units.pitch * sepcore_element_size(type);
    }
}

/* Sets the starts, unless the caller has, and each unit's value to its argument. Or, `at_anchors`, only the first
 * value, to the anchor's argument in double. */
TARGET __attribute__((noinline)) static void find_arguments(const sepcore_window *window, const sepcore_units *units,
                                                            const double *z, int at_anchors)
{
    if (window->type == SEPCORE_FLOAT32 && !at_anchors)
        arguments_typed(*window, *units, z, 0, SEPCORE_FLOAT32);
    else
        arguments_typed(*window, *units, z, at_anchors, SEPCORE_FLOAT64);
}

#undef EACH
