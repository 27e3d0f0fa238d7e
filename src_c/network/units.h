/* The units of each row's window, and the weights that they give its places. Each lane is a row. */

INLINE int limit_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? FLOAT_LIMIT : DOUBLE_LIMIT; }

INLINE ptrdiff_t pitch_for(ptrdiff_t n_rows) { return (n_rows + ROWS_AT_ONCE - 1) & -ROWS_AT_ONCE; }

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

/* Takes what belongs to `n_rows` out of a stream, as a stream of `n_shares` rows. */
INLINE sepcore_stream in_shares(sepcore_stream *stream, ptrdiff_t n_rows, ptrdiff_t n_shares)
{
    const ptrdiff_t n_bytes = n_rows * stream->bytes_per_row;
    const sepcore_stream taken = {stream->next, (int32_t)(n_bytes + n_shares - 1) / (int32_t)n_shares};
    stream->next += (uintptr_t)n_bytes;
    return taken;
}

INLINE void activate_typed(const sepcore_window *window, const sepcore_units *units, const double *z,
                           sepcore_stream streams[2], sepcore_type type)
{
    const ptrdiff_t n_groups = (units->pitch / lanes_of(type) * window->width + TOGETHER - 1) / TOGETHER;
    find_arguments(window, units, z, 0);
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

TARGET __attribute__((noinline)) static void activate(const sepcore_window *window, const sepcore_units *units,
                                                      const double *z, sepcore_stream streams[2])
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

/* Each unit stands in the place after it. Rounding could make one larger than the one before. The least so far is as
 * near to the truth, and leaves no weight negative. */
INLINE void take_differences(const sepcore_window *window, sepcore_units units, sepcore_type type)
{
    const ptrdiff_t item = sepcore_element_size(type), step = units.pitch * item, width = window->width;
    const int32_t first_weighted = window->first_weighted;
    char *place = units.values;
    for (ptrdiff_t row = 0; row < units.n_rows; row += lanes_of(type))
        store(place + row * item,
              first_weight(load(place + step + row * item), units.start + row, first_weighted, type));
    for (place += step; place != (char *)units.values + width * step; place += step)
        for (char *at = place; at < place + units.n_rows * item; at += sizeof(vec)) {
            const vec least = load(at), next = load(at + step);
            const vec unit = type == SEPCORE_FLOAT32 ? (vec)floats_at_most((floats)next, (floats)least)
                                                     : at_most(next, least);
            store(at, difference(least, unit, type));
            store(at + step, unit);
        }
}

TARGET __attribute__((noinline)) static void exponentiate(double *values, ptrdiff_t n_rows, double limit)
{
    for (ptrdiff_t row = 0; row < n_rows; row += TOGETHER * LANES)
        double_sigmoids((vec *)(values + row), splat(limit), 1);
}

INLINE vec unit_by_ratio(vec shared, vec ratio, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)(1 / multiply_add_floats((floats)shared, (floats)ratio, splat_float(1)))
                                   : 1 / multiply_add(shared, ratio, splat(1));
}

/* For a long table of ratios: each row loads its own, 16 bytes at a time. */
INLINE void weigh_by_gathered(sepcore_window window, sepcore_units units, const char *shared, sepcore_stream streams[2],
                              sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), item = sepcore_element_size(type);
    sepcore_stream input = streams[0], output = streams[1];
    for (ptrdiff_t row = 0; row < units.n_rows; row += lanes) {
        const char *at[FLOAT_LANES];
        for (int lane = 0; lane < lanes; lane++)
            at[lane] = (const char *)window.ratios + units.start[row + lane] * (window.width * item);
        sepcore_prefetch(&input, lanes);
        sepcore_prefetch(&output, lanes);
        vec exponential = load(shared + row * item), before = {0};
        char *weight = (char *)units.values + row * item;
        for (ptrdiff_t unit = 0; unit < window.width; unit += 16 / item) {
            vec found[4];
            load_sixteen_bytes(at, unit * item, found, type);
            for (int i = 0; i < 16 / item && unit + i < window.width; i++, weight += units.pitch * item) {
                const vec value = unit_by_ratio(exponential, found[i], type);
                store(weight, i || unit ? difference(before, value, type)
                                        : first_weight(value, units.start + row, window.first_weighted, type));
                before = value;
            }
        }
        store(weight, before);
    }
    streams[0] = input, streams[1] = output;
}

/* For a short one: unit by unit, so that no inner loop is short. Each leaves its value in the place after it. */
INLINE void weigh_by_picked(sepcore_window window, sepcore_units units, const char *shared, sepcore_stream streams[2],
                            sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), item = sepcore_element_size(type), step = units.pitch * item;
    const int32_t n_starts = window.knots ? window.last_start + 1 : 1, n_words = n_starts * (int32_t)item / 4;
    const ptrdiff_t n_vectors = (units.n_rows + lanes - 1) / lanes * window.width;
    sepcore_stream input = in_shares(&streams[0], units.n_rows, n_vectors);
    sepcore_stream output = in_shares(&streams[1], units.n_rows, n_vectors);
    for (ptrdiff_t unit = 0; unit < window.width; unit++) {
        const char *ratios = (const char *)window.ratios + unit * n_starts * item;
        char *place = (char *)units.values + unit * step;
        for (ptrdiff_t row = 0; row < units.n_rows; row += lanes, place += sizeof(vec)) {
            const vec ratio =
                n_starts == 1 ? splat_entry(ratios, type) : pick(ratios, n_words, words_at(units.start + row, type));
            const vec value = unit_by_ratio(load(shared + row * item), ratio, type);
            sepcore_prefetch(&input, 1);
            sepcore_prefetch(&output, 1);
            store(place, unit ? difference(load(place), value, type)
                              : first_weight(value, units.start + row, window.first_weighted, type));
            store(place + step, value);
        }
    }
}

/* Neighbouring units share one exponential: each is 1 / (1 + exponential * ratio). The ratios increase and rounding
 * keeps order, so no weight is negative. The exponential is off by 3 roundoffs and a ratio by 2, of which a quarter
 * reaches the unit; its own three operations bring that to under 4. The exponential also rounds its argument, by 1.2
 * roundoffs of a double, which is the same as moving z. tests/kernels/selftest_network.h checks it. */
INLINE void weigh_by_ratios(const sepcore_window *window, const sepcore_units *units, const double *z,
                            sepcore_stream streams[2], sepcore_type type)
{
    const ptrdiff_t n_rows = units->n_rows;
    const double limit = window->spread + limit_of(type);
    double *shared = (double *)units->values + (window->width + 1) * units->pitch;
    find_arguments(window, &(sepcore_units){n_rows, units->pitch, units->start, shared}, z, 1);
    for (ptrdiff_t row = 0; type == SEPCORE_FLOAT32 && row < n_rows; row += TOGETHER * FLOAT_LANES)
        float_exponentials(shared + row, (float *)shared + row, limit);
    if (type == SEPCORE_FLOAT64)
        exponentiate(shared, n_rows, limit);
    if (window->knots && !window->handovers)
        weigh_by_gathered(*window, *units, (const char *)shared, streams, type);
    else
        weigh_by_picked(*window, *units, (const char *)shared, streams, type);
}

/* Past the limit every bump is 0 or 1 to rounding. Stopping there keeps both values finite and positive. */
INLINE void find_bump_values(const sepcore_window *window, sepcore_units *units, const double *z,
                             sepcore_stream streams[2], sepcore_type type)
{
    const ptrdiff_t n_rows = units->n_rows, pitch = units->pitch, item = sepcore_element_size(type);
    const double anchor = window->anchors[0], scale = window->scale;
    const vec limit = splat(window->spread + limit_of(type) + 1);
    char *values = units->values;
    double *found = (double *)values + 2 * pitch;
    sepcore_stream input = streams[0], output = streams[1];
    for (ptrdiff_t row = 0; row < n_rows; row += LANES)
        store(found + row, at_most((anchor - load(z + row)) * scale, limit - 1));
    exponentiate(found, n_rows, limit[0]);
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
    units->pitch = pitch_for(units->n_rows);
    if (window->width == 0) {
        find_bump_values(window, units, z, streams, type);
    } else if (window->ratios) {
        weigh_by_ratios(window, units, z, streams, type);
    } else {
        char *after_first = (char *)units->values + units->pitch * sepcore_element_size(type);
        activate(window, &(sepcore_units){units->n_rows, units->pitch, units->start, after_first}, z, streams);
        take_differences(window, *units, type);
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
    const ptrdiff_t n_rows = units->n_rows, pitch = units->pitch = pitch_for(n_rows);
    const int32_t *start = units->start;
    double *sums = units->values;
    activate(window, units, z, streams);
    for (const double *unit = sums + pitch; unit != sums + window->width * pitch; unit += pitch)
        for (ptrdiff_t row = 0; row < n_rows; row += LANES)
            store(sums + row, load(sums + row) + load(unit + row));
    for (ptrdiff_t row = 0; row < n_rows; row += LANES) {
        ints starts;
        memcpy(&starts, start + row, sizeof starts);
        store(totals + row, load(totals + row) + stride * (widen_ints(starts) + load(sums + row)));
    }
}
