/* The units of each row's window, and the weights that they give its places. Each lane is a row. */

/* Sets the pitch, and divides the prefetching among so many passes over the rows. */
INLINE portions start_passes(sepcore_units *units, sepcore_stream streams[2], ptrdiff_t n_passes)
{
    units->pitch = (units->n_rows + ROWS_AT_ONCE - 1) & -ROWS_AT_ONCE;
    return take_portions(streams, units->n_rows, units->pitch / ROWS_AT_ONCE * n_passes);
}

/* A pass, one vector of rows at a time. */
#define FOR_EACH_VECTOR(row, pitch, ahead, type) \
    for (ptrdiff_t group = 0; group < (pitch) && (prefetch_share(&(ahead)), 1); group += ROWS_AT_ONCE) \
        UNROLLED for (ptrdiff_t i = 0, row = group; i < ROWS_AT_ONCE / lanes_of(type); i++, row += lanes_of(type))

TARGET static void add_units(const sepcore_window *window, sepcore_units *units, const double *z, double stride,
                             double *totals, sepcore_stream streams[2])
{
    portions passed = start_passes(units, streams, 2 * window->width);
    const ptrdiff_t pitch = units->pitch;
    const int32_t *start = units->start;
    double *reduced = units->values, *sums = reduced + 2 * pitch;
    for (ptrdiff_t unit = 0; unit < window->width; unit++) {
        const int is_last = unit + 1 == window->width;
        reduce(window, unit, units, z, reduced, &passed);
        portions ahead = passed;
        FOR_EACH_VECTOR(row, pitch, ahead, SEPCORE_FLOAT64) {
            vec sum = function_at(reduced, pitch, row, 1, SEPCORE_FLOAT64);
            if (unit)
                sum += load(sums + row);
            if (is_last)
                sum = multiply_add(widen_ints(load_ints(start + row)) + sum, splat(stride), load(totals + row));
            store((is_last ? totals : sums) + row, sum);
        }
        passed = ahead;
    }
}

/* The weight of the first place is 0 if that is one that gets none. */
INLINE vec if_weighted(vec weight, const int32_t *start, int32_t first_weighted, sepcore_type type)
{
    return type == SEPCORE_FLOAT32 ? (vec)((words)weight & ((words)load(start) >= first_weighted))
                                   : only_where((bits)(widen_ints(load_ints(start)) >= (double)first_weighted), weight);
}

/* Each unit has an exponential of its own, and waits in the place after it. Rounding could make it larger than the one
 * before. The least so far is as near to the truth, and leaves no weight negative. */
INLINE void weigh_apart(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2],
                        sepcore_type type)
{
    portions passed = start_passes(units, streams, 2 * window->width);
    const ptrdiff_t item = sepcore_element_size(type), pitch = units->pitch;
    const int32_t *start = units->start, first_weighted = window->first_weighted;
    double *reduced = (double *)units->values + (window->width + 1) * pitch;
    for (ptrdiff_t unit = 0; unit < window->width; unit++) {
        char *place = (char *)units->values + unit * pitch * item;
        reduce(window, unit, units, z, reduced, &passed);
        portions ahead = passed;
        FOR_EACH_VECTOR(row, pitch, ahead, type) {
            const vec least = unit ? load(place + row * item) : ones(type);
            const vec next = lesser(function_at(reduced, pitch, row, 1, type), least, type);
            const vec weight = difference(least, next, type);
            store(place + row * item, unit ? weight : if_weighted(weight, start + row, first_weighted, type));
            store(place + (pitch + row) * item, next);
        }
        passed = ahead;
    }
}

/* Each row's first value becomes the exponential at its anchor. */
INLINE void exponentiate(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2],
                         sepcore_type type)
{
    portions passed = start_passes(units, streams, 2);
    const ptrdiff_t pitch = units->pitch;
    double *values = units->values;
    reduce(window, ANCHOR, units, z, values, &passed);
    portions ahead = passed;
    FOR_EACH_VECTOR(row, pitch, ahead, type)
        store((char *)values + row * sepcore_element_size(type), function_at(values, pitch, row, 0, type));
}

/* The two doubles or four floats at `offset` from each lane's address. */
INLINE void load_sixteen_bytes(const char *const *lanes, ptrdiff_t offset, vec *found, sepcore_type type)
{
    const char *at[FLOAT_LANES];
    UNROLLED for (int lane = 0; lane < lanes_of(type); lane++)
        at[lane] = lanes[lane] + offset;
    load_pairs(at, &found[0], &found[1]);
    if (type == SEPCORE_FLOAT32) {
        vec later[2];
        floats sorted[4];
        load_pairs(at + LANES, &later[0], &later[1]);
        UNROLLED for (int i = 0; i < 2; i++)
            unzip_narrow((floats)found[i], (floats)later[i], &sorted[2 * i], &sorted[2 * i + 1]);
        UNROLLED for (int i = 0; i < 4; i++)
            found[i] = (vec)sorted[i];
    }
}

/* From the shared exponentials, which stand in the first place. Unless all starts have the same ratios, each row loads
 * its own, 16 bytes at a time. */
INLINE void weigh_by_ratios(sepcore_window window, sepcore_units units, sepcore_stream streams[2], const int gathers,
                            sepcore_type type)
{
    const ptrdiff_t lanes = lanes_of(type), item = sepcore_element_size(type), at_once = gathers ? 16 / item : 1;
    portions ahead = take_portions(streams, units.n_rows, (units.n_rows + lanes - 1) / lanes);
    for (ptrdiff_t row = 0; row < units.n_rows; row += lanes) {
        const char *at[FLOAT_LANES], *ratios = window.ratios;
        char *const first = (char *)units.values + row * item, *place = first;
        UNROLLED for (int lane = 0; lane < lanes; lane++)
            at[lane] = gathers ? ratios + units.start[row + lane] * (window.width * item) : ratios;
        prefetch_share(&ahead);
        vec exponential = load(first), before = ones(type);
        for (ptrdiff_t unit = 0; unit < window.width; unit += at_once) {
            vec found[4] = {splat_entry(ratios + unit * item, type)};
            if (gathers)
                load_sixteen_bytes(at, unit * item, found, type);
            UNROLLED for (int i = 0; i < at_once; i++)
                if (unit + i < window.width) {
                    const vec value = unit_by_ratio(exponential, found[i], type);
                    store(place, difference(before, value, type));
                    before = value, place += units.pitch * item;
                }
        }
        store(place, before);
        store(first, if_weighted(load(first), units.start + row, window.first_weighted, type));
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

/* Past the limit every bump is 0 or 1 to rounding. Stopping there keeps both values finite and positive. */
TARGET static void find_bump_values(const sepcore_window *window, sepcore_units *units, const double *z,
                                    sepcore_stream streams[2])
{
    portions ahead = start_passes(units, streams, 2);
    const sepcore_type type = window->type;
    const ptrdiff_t item = sepcore_element_size(type), pitch = units->pitch;
    const double limit = window->spread + limit_of(type), anchor = window->anchors[0], scale = window->scale;
    char *values = units->values;
    double *reduced = (double *)values + pitch;
    FOR_EACH_VECTOR(row, pitch, ahead, SEPCORE_FLOAT64) {
        vec f, power;
        reduce_doubles(at_most((anchor - load(z + row)) * scale, splat(limit)), limit + 1, &f, &power);
        store(reduced + row, f), store(reduced + pitch + row, power);
    }
    FOR_EACH_VECTOR(row, pitch, ahead, SEPCORE_FLOAT64) {
        const vec exponential = function_at(reduced, pitch, row, 0, SEPCORE_FLOAT64);
        store_as(values + row * item, exponential, type);
        store_as(values + (pitch + row) * item, 1 / exponential, type);
    }
}

INLINE void weigh_typed(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2],
                        sepcore_type type)
{
    if (!window->ratios) {
        weigh_apart(window, units, z, streams, type);
        return;
    }
    sepcore_stream none[2] = {{0, 0}, {0, 0}};
    exponentiate(window, units, z, units->are_exponentials ? streams : none, type);
    if (units->are_exponentials)
        return;
    if (window->knots && window->last_start && window->width > 1)
        weigh_by_ratios(*window, *units, streams, 1, type);
    else
        weigh_by_ratios(*window, *units, streams, 0, type);
}

TARGET static void weigh(const sepcore_window *window, sepcore_units *units, const double *z, sepcore_stream streams[2])
{
    if (window->width == 0)
        find_bump_values(window, units, z, streams);
    else if (window->type == SEPCORE_FLOAT32)
        weigh_typed(window, units, z, streams, SEPCORE_FLOAT32);
    else
        weigh_typed(window, units, z, streams, SEPCORE_FLOAT64);
}

#undef FOR_EACH_VECTOR
#undef EACH
