/* The units of each row's window, and the weights that they give its places. Each lane is a row. */

INLINE ptrdiff_t lanes_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? FLOAT_LANES : LANES; }

INLINE int limit_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? FLOAT_LIMIT : DOUBLE_LIMIT; }

/* The two doubles or four floats at `offset` from each lane's address. */
INLINE void load_sixteen_bytes(const char *const *lanes, ptrdiff_t offset, vec *found, sepcore_type type)
{
    const char *at[FLOAT_LANES];
    for (int lane = 0; lane < lanes_of(type); lane++)
        at[lane] = lanes[lane] + offset;
    load_pairs(at, &found[0], &found[1]);
    if (type == SEPCORE_FLOAT32) {
        vec later[2];
        floats sorted[4];
        load_pairs(at + LANES, &later[0], &later[1]);
        for (int i = 0; i < 2; i++)
            unzip_narrow((floats)found[i], (floats)later[i], &sorted[2 * i], &sorted[2 * i + 1]);
        for (int i = 0; i < 4; i++)
            found[i] = (vec)sorted[i];
    }
}

INLINE void store_as(char *at, vec v, sepcore_type type)
{
    typedef float narrowed __attribute__((vector_size(4 * LANES)));
    if (type == SEPCORE_FLOAT32)
        *(narrowed *)at = __builtin_convertvector(v, narrowed);
    else
        *(vec *)at = v;
}

/* Where the knots are those of a flat cell index: sets the starts, and returns each first knot less z. */
INLINE vec find_start(const sepcore_window *window, vec z, int32_t *start)
{
    const vec position = at_most(at_least(z + (1.5 - 0.5 * (double)window->width), splat(0)), splat(window->last_start));
    const ints found = __builtin_convertvector(position, ints);
    store_ints(start, found);
    return widen_ints(found) - 0.5 - z;
}

INLINE void load_knots(const double *knots, const int32_t *start, vec *first, vec *second)
{
    const char *at[LANES];
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = (const char *)(knots + start[lane]);
    load_pairs(at, first, second);
}

/* Leaves each unit's negated argument in its place. The difference is taken in double whatever the type, since it
 * may be tiny beside z. */
INLINE void find_arguments(sepcore_window window, sepcore_units units, const double *z, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), step = units.pitch * item;
    char *values = units.values;
    for (ptrdiff_t row = 0; !window.knots && row < units.n_rows; row += LANES) {
        const vec first = find_start(&window, load(z + row), units.start + row);
        vec further = {0};
        for (ptrdiff_t unit = 0; unit < window.width; unit++, further += 1)
            store_as(values + row * item + unit * step, (first + further) * window.scale, type);
    }
    for (ptrdiff_t unit = 0; window.knots && unit < window.width; unit += 2, values += 2 * step)
        for (ptrdiff_t row = 0; row < units.n_rows; row += LANES) {
            vec lower, upper, value = load(z + row);
            load_knots(window.knots + unit, units.start + row, &lower, &upper);
            store_as(values + row * item, (lower - value) * window.scale, type);
            if (unit + 1 < window.width)
                store_as(values + row * item + step, (upper - value) * window.scale, type);
        }
}

/* Takes what belongs to `n_rows` out of a stream, as a stream of `n_shares` rows. */
INLINE sepcore_stream in_shares(sepcore_stream *stream, ptrdiff_t n_rows, ptrdiff_t n_shares)
{
    const ptrdiff_t n_bytes = n_rows * stream->bytes_per_row;
    const sepcore_stream taken = {stream->next, (int32_t)(n_bytes + n_shares - 1) / (int32_t)n_shares};
    stream->next += (uintptr_t)n_bytes;
    return taken;
}

INLINE void activate_typed(const sepcore_window *window, sepcore_units *units, const double *z,
                           sepcore_stream streams[2], sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), per_unit = (units->n_rows + lanes - 1) / lanes;
    const ptrdiff_t n_groups = (per_unit * window->width + TOGETHER - 1) / TOGETHER;
    units->pitch = per_unit * lanes;
    find_arguments(*window, *units, z, type);
    sepcore_stream input = in_shares(&streams[0], units->n_rows, n_groups);
    sepcore_stream output = in_shares(&streams[1], units->n_rows, n_groups);
    char *group = units->values;
    for (ptrdiff_t left = n_groups; left; left--, group += TOGETHER * sizeof(vec)) {
        sepcore_prefetch(&input, 1);
        sepcore_prefetch(&output, 1);
        if (type == SEPCORE_FLOAT32)
            float_sigmoids((floats *)group);
        else
            double_sigmoids((vec *)group, splat(DOUBLE_LIMIT), 0);
    }
}

TARGET static void activate(const sepcore_window *window, sepcore_units *units, const double *z,
                            sepcore_stream streams[2])
{
    if (window->type == SEPCORE_FLOAT32)
        activate_typed(window, units, z, streams, SEPCORE_FLOAT32);
    else
        activate_typed(window, units, z, streams, SEPCORE_FLOAT64);
}

/* The weight of the first place: 1 less the first unit, unless the place is one that gets none. */
INLINE vec first_weight(vec unit, const int32_t *start, int32_t first_weighted, sepcore_type type)
{
    if (type == SEPCORE_FLOAT32)
        return (vec)((words)(1 - (floats)unit) & ((words)load(start) >= first_weighted));
    ints starts;
    memcpy(&starts, start, sizeof starts);
    return only_where((bits)(widen_ints(starts) >= (double)first_weighted), 1 - unit);
}

INLINE vec difference(vec a, vec b, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)((floats)a - (floats)b) : a - b;
}

/* Rounding could make a unit larger than the one before it. The least so far is as near to the truth, and leaves no
 * weight negative. */
INLINE void take_differences(const sepcore_window *window, const sepcore_units *units, sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), step = units->pitch / lanes * (ptrdiff_t)sizeof(vec);
    const ptrdiff_t n_rows = units->n_rows, end = window->width * step;
    const int32_t first_weighted = window->first_weighted, *start = units->start;
    char *values = units->values;
    for (ptrdiff_t row = 0; row < n_rows; row += lanes, values += sizeof(vec)) {
        vec least = load(values);
        store(values, first_weight(least, start + row, first_weighted, type));
        for (ptrdiff_t at = step; at < end; at += step) {
            vec unit = load(values + at);
            unit = type == SEPCORE_FLOAT32 ? (vec)floats_at_most((floats)unit, (floats)least) : at_most(unit, least);
            store(values + at, difference(least, unit, type));
            least = unit;
        }
        store(values + end, least);
    }
}

/* exp(scale * (anchor - z)) for each row. */
INLINE void find_exponentials(sepcore_window window, sepcore_units units, const double *z, double *found, int limit)
{
    for (ptrdiff_t row = 0; !window.knots && row < units.n_rows; row += LANES) {
        const vec first = find_start(&window, load(z + row), units.start + row);
        store(found + row, (first + 0.5 * (double)(window.width - 1)) * window.scale);
    }
    for (ptrdiff_t row = 0; window.knots && row < units.n_rows; row += LANES) {
        vec anchor, next;
        load_knots(window.anchors, units.start + row, &anchor, &next);
        store(found + row, (anchor - load(z + row)) * window.scale);
    }
    for (ptrdiff_t row = 0; row < units.n_rows; row += TOGETHER * LANES)
        double_sigmoids((vec *)(found + row), splat(window.spread + limit), 1);
}

/* Neighbouring units share one exponential: each is 1 / (1 + exponential * ratio). The ratios increase and rounding
 * keeps order, so no weight is negative. The exponential is off by 3 roundoffs and a ratio by 2, of which a quarter
 * reaches the unit; its own three operations bring that to under 4. The exponential also rounds its argument, by 1.2
 * roundoffs of a double, which is the same as moving z. tests/kernels/selftest.c checks it. */
INLINE void weigh_by_ratios(const sepcore_window *window, sepcore_units *units, const double *z,
                            sepcore_stream streams[2], int has_knots, sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), item = sepcore_element_size(type), n_rows = units->n_rows;
    const ptrdiff_t width = window->width, pitch = units->pitch = (n_rows + lanes - 1) / lanes * lanes;
    const int32_t first_weighted = window->first_weighted, *start = units->start;
    const char *ratios = window->ratios;
    double *exponentials = (double *)units->values + (width + 1) * ((n_rows + LANES - 1) / LANES * LANES);
    char *values = units->values;
    sepcore_stream input = streams[0], output = streams[1];
    find_exponentials(*window, *units, z, exponentials, limit_of(type));
    for (ptrdiff_t row = 0; row < n_rows; row += lanes, values += sizeof(vec)) {
        const char *at[FLOAT_LANES];
        for (int lane = 0; has_knots && lane < lanes; lane++)
            at[lane] = ratios + start[row + lane] * (width * item);
        sepcore_prefetch(&input, lanes);
        sepcore_prefetch(&output, lanes);
        const char *own = (const char *)(exponentials + row);
        vec shared = type == SEPCORE_FLOAT32 ? (vec)load_doubles(own) : load(own), before = {0};
        char *weight = values;
        for (ptrdiff_t unit = 0; unit < width; unit += 16 / item) {
            vec found[4];
            if (has_knots)
                load_sixteen_bytes(at, unit * item, found, type);
            for (int i = 0; !has_knots && i < 16 / item; i++)
                found[i] = type == SEPCORE_FLOAT32 ? (vec)splat_float(((const float *)ratios)[unit + i])
                                                   : splat(((const double *)ratios)[unit + i]);
            for (int i = 0; i < 16 / item && unit + i < width; i++, weight += pitch * item) {
                vec value = type == SEPCORE_FLOAT32
                                ? (vec)(1 / multiply_add_floats((floats)shared, (floats)found[i], splat_float(1)))
                                : 1 / multiply_add(shared, found[i], splat(1));
                store(weight, i || unit ? difference(before, value, type)
                                        : first_weight(value, start + row, first_weighted, type));
                before = value;
            }
        }
        store(weight, before);
    }
    streams[0] = input, streams[1] = output;
}

/* Past the limit every bump is 0 or 1 to rounding. Stopping there keeps both values finite and positive. */
INLINE void find_bump_values(const sepcore_window *window, sepcore_units *units, const double *z,
                             sepcore_stream streams[2], sepcore_type type)
{
    const ptrdiff_t n_rows = units->n_rows, item = sepcore_element_size(type);
    const ptrdiff_t pitch = units->pitch = (n_rows + LANES - 1) / LANES * LANES;
    const double anchor = window->anchors[0], scale = window->scale;
    const vec limit = splat(window->spread + limit_of(type) + 1);
    char *values = units->values;
    double *found = (double *)values + 2 * pitch;
    sepcore_stream input = streams[0], output = streams[1];
    for (ptrdiff_t row = 0; row < n_rows; row += LANES)
        store(found + row, at_most((anchor - load(z + row)) * scale, limit - 1));
    for (ptrdiff_t row = 0; row < n_rows; row += TOGETHER * LANES)
        double_sigmoids((vec *)(found + row), limit, 1);
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        advance(&input);
        advance(&output);
        store_as(values + row * item, load(found + row), type);
        store_as(values + (pitch + row) * item, 1 / load(found + row), type);
    }
    streams[0] = input, streams[1] = output;
}

INLINE void weigh_typed(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2],
                        sepcore_type type)
{
    if (window->width == 0) {
        find_bump_values(window, units, z, streams, type);
    } else if (window->ratios && window->knots) {
        weigh_by_ratios(window, units, z, streams, 1, type);
    } else if (window->ratios) {
        weigh_by_ratios(window, units, z, streams, 0, type);
    } else {
        activate(window, units, z, streams);
        take_differences(window, units, type);
    }
}

TARGET static void weigh(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2])
{
    if (window->type == SEPCORE_FLOAT32)
        weigh_typed(window, units, z, streams, SEPCORE_FLOAT32);
    else
        weigh_typed(window, units, z, streams, SEPCORE_FLOAT64);
}

TARGET static void add_units(const sepcore_window *window, sepcore_units *units, const double *z, double stride,
                             double *totals, sepcore_stream streams[2])
{
    activate(window, units, z, streams);
    const ptrdiff_t n_rows = units->n_rows, pitch = units->pitch, width = window->width;
    const double *values = units->values;
    const int32_t *start = units->start;
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        vec sum = load(values + row);
        for (ptrdiff_t unit = 1; unit < width; unit++)
            sum += load(values + unit * pitch + row);
        ints starts;
        memcpy(&starts, start + row, sizeof starts);
        store(totals + row, load(totals + row) + stride * (widen_ints(starts) + sum));
    }
}
