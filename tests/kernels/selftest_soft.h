/* The primitives for soft decisions, against long double. Part of selftest.c. */

enum { SOFT_PITCH = SEPCORE_SOFT_ROWS, N_COMPONENTS = 6, N_CELLS = 9 };
#define ALIGNED __attribute__((aligned(64)))

static double soft_z[2 * SOFT_PITCH] ALIGNED, soft_error[SOFT_PITCH] ALIGNED, soft_values[8 * SOFT_PITCH] ALIGNED;
static char soft_scratch[(2 * N_COMPONENTS + 2) * SEPCORE_GROUP_BYTES] ALIGNED;
static int32_t soft_unsure[SOFT_PITCH] ALIGNED;

static double value_at(int precise, int at)
{
    const char *values = (const char *)soft_values;
    return precise ? soft_values[at] : sepcore_value(values + 4 * at, SEPCORE_FLOAT32);
}

/* Parameters and coordinates have so few bits that every score is exact. What is left is the error of the exponential
 * and the logarithm. Row 0 alone has a large error of its own. */
static void check_soft_sums(const sepcore_set *set, int is_quadratic, int precise, double steepness)
{
    const int width = is_quadratic ? 6 : 3;
    const int32_t ends[] = {1, 1, 4, 6}, column = 1, n_zeros = 2, order[] = {4, 1, 0, 2, 3, 5};
    double doubles[6 * N_COMPONENTS];
    float floats[6 * N_COMPONENTS];
    long double scores[ROWS][N_COMPONENTS];
    sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    for (int i = 0; i < width * N_COMPONENTS; i++) {
        const double scale = is_quadratic && i % width <= 2 ? 1 : steepness;
        doubles[i] = floats[i] = (float)(i % width ? (rand() % 9 - 4) / 4.0 * scale : -(rand() % 1024) / 256.0);
    }
    for (int row = 0; row < ROWS; row++) {
        const double x = soft_z[row] = (rand() % 33 - 16) / 8.0;
        const double y = soft_z[SOFT_PITCH + row] = (rand() % 33 - 16) / 8.0;
        soft_error[row] = row ? 0 : 1e9;
        for (int k = 0; k < N_COMPONENTS; k++) {
            const double *p = doubles + k * width;
            const double u = x - p[1], v = y - p[2];
            scores[row][k] = is_quadratic ? p[0] - pow(p[3] * u, 2) - pow(p[4] * u + p[5] * v, 2)
                                          : p[0] + p[1] * x + p[2] * y;
        }
    }
    sepcore_factor factor = {N_COMPONENTS, 0, 2, is_quadratic, doubles, 0};
    const sepcore_soft_block block = {
        ROWS, SOFT_PITCH, soft_z, soft_error, soft_scratch, soft_values, soft_unsure, 1e-9, precise,
    };
    CHECK(set->soft->posteriors(&factor, 4, ends, &block, nothing));
    for (int row = 0; row < ROWS; row++) {
        long double sums[4] = {0}, total = 0;
        for (int k = 0; k < N_COMPONENTS; k++)
            sums[k < 1 ? 0 : k < 4 ? 2 : 3] += exp2l(scores[row][k]), total += exp2l(scores[row][k]);
        for (int class = 0; class < 4; class++)
            CHECK(fabsl(soft_values[class * SOFT_PITCH + row] - sums[class] / total) <=
                  2 * (precise ? 4e-13 : 2e-7) * sums[class] / total + (precise ? 1e-300 : 1e-36));
        CHECK(!soft_unsure[row] == (row > 0));
    }
    factor.parameters = precise ? (const void *)doubles : floats;
    for (int max_log = 0; max_log < 2; max_log++) {
        const sepcore_bits map = {1, &column, &n_zeros, order, max_log, DBL_MAX};
        CHECK(set->soft->log_ratios(&factor, &map, &block, nothing));
        for (int row = 0; row < ROWS; row++) {
            long double sums[2] = {0};
            for (int i = 0; i < N_COMPONENTS; i++) {
                const long double term = exp2l(scores[row][order[i]]), sum = sums[i >= n_zeros];
                sums[i >= n_zeros] = max_log ? fmaxl(sum, term) : sum + term;
            }
            const long double expected = logl(sums[0] / sums[1]), rounding = precise ? DBL_EPSILON : FLT_EPSILON;
            const double series = max_log ? 1e-18 : precise ? 2 * 4e-13 + 2e-13 : 2 * 6e-5 + 4e-6;
            CHECK(fabsl(value_at(precise, SOFT_PITCH + row) - expected) <= series + 2 * rounding * fabsl(expected));
            CHECK(!soft_unsure[row] == (row > 0));
        }
    }
}

/* Five columns: the first piece adds both axes, and the second has one alone. */
static void check_interpolate(const sepcore_set *set, int precise, int n_rows, int by_column)
{
    const sepcore_type type = precise ? SEPCORE_FLOAT64 : SEPCORE_FLOAT32;
    const int item = (int)sepcore_element_size(type);
    const int n_terms = 1 + (precise ? SEPCORE_DOUBLE_DEGREE : SEPCORE_FLOAT_DEGREE);
    const int cell_size = n_terms * SEPCORE_PIECE_COLUMNS;
    const double weights[] = {1 / 16384.0, 0, 1 / 32768.0, -1 / 16384.0};
    static double cells[N_CELLS * (SEPCORE_DOUBLE_DEGREE + 1) * SEPCORE_PIECE_COLUMNS] ALIGNED;
    for (int i = 0; i < N_CELLS * cell_size; i++)
        put((char *)cells + i * item, type, i / cell_size % (N_CELLS - 1) ? uniform(-1, 1) : NAN);
    const char *middle = (char *)cells + N_CELLS / 2 * cell_size * item;
    const char *both[] = {middle, middle}, *first[] = {middle, NULL};
    const sepcore_table tables[] = {{both, weights, 0.25, N_CELLS / 2}, {first, weights + 2, -1, N_CELLS / 2}};
    const sepcore_block rows = random_block(n_rows, 2, type, by_column);
    /* Whole numbers, so that the positions are exact. */
    for (int i = 0; i < 2 * n_rows; i++)
        put((char *)rows.data + i * item, type, i ? 2 * (rand() % 40000) - 39999 : NAN);
    const sepcore_soft_block block = {n_rows, SOFT_PITCH, NULL, NULL, soft_scratch, soft_values, NULL, 0, precise};
    sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    CHECK(set->soft->interpolate(tables, 5, &rows, &block, nothing));
    CHECK(isnan(value_at(precise, 0)));
    for (int at = 5; at < 5 * n_rows; at++) {
        const int row = at / 5, column = at % 5;
        long double expected = 0, size = 0;
        int is_on_an_edge = 0;
        for (int axis = 0; axis < (column < 4 ? 2 : 1); axis++) {
            const double position = tables[axis].weights[0] * sepcore_element(&rows, row, 0) +
                                    tables[axis].weights[1] * sepcore_element(&rows, row, 1) - tables[axis].origin;
            const double cell = fmax(fmin(round(position), N_CELLS / 2), -(N_CELLS / 2));
            is_on_an_edge |= fabs(position - cell) == 0.5;
            for (int power = 0; power < n_terms; power++) {
                const int offset = (int)cell * cell_size + power * SEPCORE_PIECE_COLUMNS + column % 4;
                const long double term = sepcore_value(middle + offset * item, type) * powl(position - cell, power);
                expected += term, size += fabsl(term);
            }
        }
        const double found = value_at(precise, at);
        const long double bound = n_terms * (precise ? DBL_EPSILON : FLT_EPSILON) * size;
        CHECK(is_on_an_edge || (isnan(expected) ? isnan(found) : fabsl(found - expected) <= bound));
    }
    free((void *)rows.data);
}

static void check_project_with_error(const sepcore_set *set, sepcore_type type, int n_rows)
{
    const double weights[] = {uniform(-1, 1), uniform(-1, 1), 1e305, uniform(-1, 1), 1e-9, 1e-12};
    const sepcore_block rows = random_block(n_rows, 2, type, 0);
    double z[3][ROOM], size[ROOM];
    set->soft->project_with_error(&rows, 2, weights, soft_z, soft_error, SOFT_PITCH);
    for (int i = 0; i < 3; i++)
        set->decide->project(&rows, weights + 2 * i, z[i], size, (sepcore_stream){0, 0});
    for (int row = 0; row < n_rows; row++) {
        CHECK(soft_z[row] == z[0][row] && soft_z[SOFT_PITCH + row] == z[1][row]);
        CHECK(isfinite(z[1][row]) ? soft_error[row] == size[row] : isnan(soft_error[row]));
    }
    free((void *)rows.data);
}

static void check_soft(const sepcore_set *set)
{
    for (int round = 0; round < 96; round++) {
        const int precise = round & 1, other = round >> 1 & 1, n_rows = round & 4 ? ROWS : 48;
        check_soft_sums(set, other, precise, (double[]){1, 4, other ? 8 : 512}[round % 3]);
        check_interpolate(set, precise, n_rows, other);
        check_project_with_error(set, precise ? SEPCORE_FLOAT64 : SEPCORE_FLOAT32, n_rows);
    }
}
