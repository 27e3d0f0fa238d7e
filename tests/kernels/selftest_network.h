/* The checks of the primitives behind net(X). Part of selftest.c. */

enum { N_KNOTS = 14, MOST_UNITS = 9, PADDED_ROWS = 64, MOST_OUTPUTS = 47, HIGHEST_ORDER = 3 };

/* A shared exponential rounds its argument once more, and so does the constant that it multiplies it by. */
static const double EXP_ROUNDING = 1.2 * 0x1p-53;

static double roundoff_of(sepcore_type type) { return type == SEPCORE_FLOAT32 ? 0x1p-24 : 0x1p-53; }

static double number_at(const void *array, ptrdiff_t i, sepcore_type type)
{
    return sepcore_value((const char *)array + i * sepcore_element_size(type), type);
}

/* Stores `value`, and returns it as it was rounded. */
static double set_number(void *array, ptrdiff_t i, sepcore_type type, long double value)
{
    return type == SEPCORE_FLOAT32 ? (((float *)array)[i] = (float)value) : (((double *)array)[i] = (double)value);
}

/* Exactly as much as primitives.h asks for, so that a sanitizer sees any use of more. */
static void *room_for_values(ptrdiff_t width)
{
    const size_t size = (size_t)((width + 3) * PADDED_ROWS) * sizeof(double);
    return memset(aligned_alloc(64, size), 0, size);
}

static long double true_sigmoid(long double u) { return 1 / (1 + expl(-u)); }

/* Mixing a row's weights, and mixing from the shared exponential, must give the same bits. */
static void check_mix_columns(const sepcore_set *set, const sepcore_window *window, sepcore_units units,
                              const double *z)
{
    const sepcore_type type = window->type;
    const int m = 1 + rand() % SEPCORE_MOST_COLUMNS, item = (int)sepcore_element_size(type), width = (int)window->width;
    const int n_starts = window->last_start + 1, length = (n_starts * item + 63) / 64 * 64 / item;
    double codes[N_KNOTS + 1][SEPCORE_MOST_COLUMNS];
    for (int i = 0; i < (N_KNOTS + 1) * m; i++)
        codes[i / m][i % m] = (float)uniform(-1, 1);
    void *columns = malloc((size_t)((width + 1) * (m + 1) * length * item));
    for (int i = 0; i < (width + 1) * (m + 1) * length; i++) {
        const int at = i % length % (n_starts * item <= 16 ? 16 / item : length), start = at < n_starts ? at : 0;
        const int column = i / length % (m + 1), place = i / length / (m + 1);
        set_number(columns, i, type,
                   column ? codes[start + place][column - 1]
                          : number_at(window->ratios, start * width + place % width, type));
    }
    const sepcore_mixer mixer = {m, width, .type = type, .columns = columns, .n_starts = n_starts};
    sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    sepcore_window weighted = *window;
    weighted.first_weighted = 0, units.n_rows = 1 + rand() % ROWS;
    const size_t size = (size_t)(units.n_rows * m * item);
    void *out[2] = {malloc(size), malloc(size)};
    for (int way = 2; way--;) {
        units.are_exponentials = way;
        set->network->weigh(&weighted, &units, z, nothing);
        set->network->mix_columns(&mixer, &units, out[way], nothing[0]);
    }
    CHECK(!memcmp(out[0], out[1], size));
    for (int i = 0; i < units.n_rows * m; i++) {
        long double sum = 0;
        for (int place = 0; place <= width; place++)
            sum += (long double)number_at(units.values, place * units.pitch + i / m, type) *
                   codes[units.start[i / m] + place][i % m];
        CHECK(fabsl(number_at(out[0], i, type) - sum) <= (width + 1) * roundoff_of(type));
    }
    free(columns), free(out[0]), free(out[1]);
}

enum starts { GIVEN, COMPARED, FLAT };

/* Knots and z lie on a grid that makes every argument exact in double, which leaves the sigmoids' own error. */
static void check_units(const sepcore_set *set, sepcore_type type, int width, enum starts starts, int shares,
                        double reach)
{
    const int is_flat = starts == FLAT, last_start = rand() % 2 ? N_KNOTS - width : rand() % 4;
    double knots[N_KNOTS + 1], anchors[N_KNOTS + 2] = {0}, handovers[N_KNOTS];
    double ratios[N_KNOTS * MOST_UNITS + 2] = {0};
    double z[PADDED_ROWS] = {0}, totals[PADDED_ROWS] = {0};
    int32_t start[PADDED_ROWS] = {0};
    sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    sepcore_window window = {
        is_flat ? NULL : knots, starts == COMPARED ? handovers : NULL, 4, width, rand() % 2, last_start, type, anchors,
        shares ? ratios : NULL, 0,
    };
    for (int i = 0; i <= N_KNOTS; i++)
        knots[i] = is_flat ? i - 0.5 : (i ? knots[i - 1] : 0) + (1 + rand() % (1 << 20)) * 0x1p-20;
    for (int first = 0; first <= last_start; first++) {
        handovers[first] = (knots[first] + knots[first + width]) / 2;
        anchors[first] = (knots[first] + knots[first + width - 1]) / 2;
        window.spread = fmax(window.spread, shares * 4 * (anchors[first] - knots[first]));
        for (int i = 0; i < width; i++)
            set_number(ratios, first * width + i, type, expl(4 * (knots[first + i] - anchors[first])));
    }
    for (int row = 0; row < ROWS; row++) {
        start[row] = rand() % (last_start + 1);
        z[row] = anchors[start[row]] + reach * (rand() % (1 << 26) - (1 << 25)) * 0x1p-25;
    }
    z[0] = starts == COMPARED ? handovers[0] : z[0];
    sepcore_units units = {ROWS, 0, start, room_for_values(width), 0};
    set->network->weigh(&window, &units, z, nothing);
    const double u = roundoff_of(type);
    for (int row = 0; row < ROWS; row++) {
        const double *own = knots + start[row];
        if (is_flat)
            CHECK(start[row] == fmin(fmax(floor(z[row] + 1.5 - width / 2.0), 0), last_start));
        for (int i = 0; starts == COMPARED && i < last_start; i++)
            CHECK((start[row] > i) == (z[row] >= handovers[i]));
        /* The weights after a unit add up to it, but for the rounding of their differences. */
        long double unit = 0;
        for (int i = width; i; i--) {
            const double weight = number_at(units.values, i * units.pitch + row, type);
            unit += weight;
            const long double truth = true_sigmoid(4 * ((long double)z[row] - own[i - 1]));
            const double shift = shares ? EXP_ROUNDING * fmin(4 * fabs(z[row] - anchors[start[row]]), 100) : 0;
            CHECK(weight >= 0 && fabsl(unit - truth) <= 4 * u + truth * (1 - truth) * shift);
            if (z[row] < own[0] - 30 || z[row] > own[width - 1] + 30)
                CHECK(unit == (z[row] > own[0]));
        }
        const double first = number_at(units.values, row, type);
        CHECK(start[row] < window.first_weighted ? first == 0 : first >= 0 && fabsl(first + unit - 1) <= u);
    }
    if (shares && !is_flat)
        check_mix_columns(set, &window, units, z);
    if (type == SEPCORE_FLOAT64 && !is_flat) {
        window.spread = 0;
        set->network->add_units(&window, &units, z, 2, totals, nothing);
        for (int row = 0; row < ROWS; row++) {
            long double sum = start[row];
            for (int i = 0; i < width; i++)
                sum += true_sigmoid(4 * ((long double)z[row] - knots[start[row] + i]));
            CHECK(fabsl(totals[row] / 2 - sum) <= u * width * (4 + sum));
        }
    }
    free(units.values);
}

/* Where output `column` stands in an array of [chunk][term][lane]. Two chunks may both hold it. */
static void set_in_chunks(void *array, ptrdiff_t before, int n_terms, int term, int column, int m, int lanes,
                          sepcore_type type, double value)
{
    for (int chunk = 0; chunk * lanes < m; chunk++) {
        const int lane = column - (chunk * lanes < m - lanes ? chunk * lanes : m - lanes);
        if (lane >= 0 && lane < lanes)
            set_number(array, before + (chunk * n_terms + term) * lanes + lane, type, value);
    }
}

static void check_mix(const sepcore_set *set, sepcore_type type, int m, int width, int order, int has_codes)
{
    enum { N_CODES = 5, N_STARTS = 4 };
    static double series[N_STARTS * HIGHEST_ORDER * 2 * (MOST_OUTPUTS + 8)];
    double terms[N_STARTS][HIGHEST_ORDER][2][MOST_OUTPUTS];
    const int lanes = (int)set->network->chunk_lanes(m, type), per_power = 2 * ((m + lanes - 1) / lanes) * lanes;
    const size_t item = (size_t)sepcore_element_size(type);
    void *codes = malloc(N_CODES * (size_t)m * item), *out = malloc(ROWS * (size_t)m * item);
    sepcore_place places[N_STARTS + MOST_UNITS];
    int32_t start[PADDED_ROWS] = {0};
    const sepcore_units units = {ROWS, PADDED_ROWS, start, room_for_values(width), 0};
    for (int i = 0; i < N_CODES * m; i++)
        set_number(codes, i, type, uniform(-1, 1));
    for (int i = 0; i < N_STARTS + MOST_UNITS; i++)
        places[i].target = rand() % N_CODES;
    for (int i = 0; i < N_STARTS * order * 2 * m; i++) {
        const int column = i % m, side = i / m % 2, power = i / m / 2 % order, first = i / m / 2 / order;
        const double term = terms[first][power][side][column] = (float)uniform(-1, 1);
        set_in_chunks(series, (first * order + power) * per_power, 2, side, column, m, lanes, type, term);
    }
    for (int row = 0; row < ROWS; row++) {
        double left = 1;
        start[row] = rand() % N_STARTS;
        for (int i = 0; i <= width; i++) {
            const double most = order && (i == 0 || i == width) ? 0.03 : 1;
            left -= set_number(units.values, i * PADDED_ROWS + row, type, left * uniform(0, most));
        }
    }
    const sepcore_mixer mixer = {
        m, width, order, places, has_codes ? codes : NULL, order ? series : NULL, NULL, type, NULL, 0,
    };
    set->network->mix(&mixer, &units, out, (sepcore_stream){0, 0});
    for (int i = 0; i < ROWS * m; i++) {
        const int row = i / m, column = i % m;
        long double sum = 0;
        for (int place = 0; place <= width; place++) {
            const long double weight = number_at(units.values, place * PADDED_ROWS + row, type);
            long double factor = 0;
            if (order && (place == 0 || place == width))
                for (int power = 0; power < order; power++)
                    factor = factor * weight + terms[start[row]][power][place > 0][column];
            else if (has_codes)
                factor = number_at(codes, places[start[row] + place].target * m + column, type);
            sum += weight * factor;
        }
        CHECK(fabsl(number_at(out, i, type) - sum) <= (width + 1 + (order > 0)) * roundoff_of(type));
    }
    free(codes), free(out), free(units.values);
}

/* Output i is the unit at i - m / 2 less the one at the next whole number. */
static void check_bumps(const sepcore_set *set, sepcore_type type, int m, double reach)
{
    double bumps[3 * (MOST_OUTPUTS + 8)], z[PADDED_ROWS] = {0}, anchor = 0;
    int32_t start[PADDED_ROWS] = {0};
    sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    void *out = malloc(ROWS * (size_t)m * (size_t)sepcore_element_size(type));
    for (int i = 0; i < 3 * m; i++) {
        const int column = i / 3, lower = column - m / 2;
        const long double term = (long double[]){1 + expl(-1), expl(lower), expl(-lower - 1)}[i % 3] / -expm1l(-1);
        set_in_chunks(bumps, 0, 3, i % 3, column, m, (int)set->network->chunk_lanes(m, type), type, (double)term);
    }
    for (int row = 0; row < ROWS; row++)
        z[row] = reach * uniform(-1, 1);
    const sepcore_window window = {.scale = 1, .type = type, .anchors = &anchor, .spread = m / 2 + 1};
    const sepcore_mixer mixer = {.n_outputs = m, .bumps = bumps, .type = type};
    sepcore_units units = {ROWS, 0, start, room_for_values(0), 0};
    set->network->weigh(&window, &units, z, nothing);
    set->network->mix(&mixer, &units, out, nothing[0]);
    for (int i = 0; i < ROWS * m; i++) {
        const long double u = (long double)z[i / m] - (i % m - m / 2), truth = true_sigmoid(u) - true_sigmoid(u - 1);
        const double found = number_at(out, i, type), roundings = type == SEPCORE_FLOAT32 ? 6 : 10;
        const double shift = EXP_ROUNDING * fmin(fabs(z[i / m]), 100);
        CHECK(found >= 0 && fabsl(found - truth) <= (roundings * truth + 0.13) * roundoff_of(type) + truth * shift);
        CHECK(fabsl(u) < 41 || found == 0);
    }
    free(out), free(units.values);
}

static void check_network(const sepcore_set *set, int round)
{
    const sepcore_type type = rand() % 2 ? SEPCORE_FLOAT32 : SEPCORE_FLOAT64;
    const double reach = (double[]){0.5, 2, 16, 1024, 0x1p1000}[round % 5];
    const int order = rand() % (HIGHEST_ORDER + 1), narrowest = order ? 3 : 1;
    check_units(set, type, 1 + rand() % MOST_UNITS, (enum starts)(rand() % 3), rand() % 2, reach);
    if (round % 4)
        return;
    check_mix(set, type, 1 + round / 4 % MOST_OUTPUTS, narrowest + rand() % 7, order, !order || rand() % 2);
    check_bumps(set, type, SEPCORE_MAX_LANES + rand() % 30, reach);
}
