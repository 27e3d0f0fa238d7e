/* The primitives for soft decisions, against long double. Part of selftest.c.
 *
 * Parameters and rows have so few bits that every score is exact. What is left is the error of the exponential and
 * the logarithm. Row 0 alone holds a NaN. */

enum { SOFT_PITCH = 64 + SEPCORE_SPARE_ROWS, N_COMPONENTS = 6, N_CELLS = 9, MOST_COLUMNS = 11 };

typedef struct {
    sepcore_stage stage;
    sepcore_block rows;
    sepcore_soft_work work;
    char *out;
    void *owned[24];
    int n_owned;
} soft_case;

/* No more than the contract asks for, so that a sanitizer sees any use beyond it. */
static void *soft_memory(soft_case *c, size_t n_bytes)
{
    char *memory = c->owned[c->n_owned++] = calloc(n_bytes + 64, 1);
    return memory + (-(uintptr_t)memory & 63);
}

static double eighths(int most) { return (rand() % (2 * most + 1) - most) / 8.0; }

static const void *in_type(soft_case *c, const double *values, int count)
{
    const sepcore_type type = c->stage.precise ? SEPCORE_FLOAT64 : SEPCORE_FLOAT32;
    char *copy = soft_memory(c, (size_t)(count * sepcore_element_size(type)));
    for (int i = 0; i < count; i++)
        put(copy + i * sepcore_element_size(type), type, values[i]);
    return copy;
}

static void begin_soft(soft_case *c, sepcore_soft_method method, int precise, int n_columns, int has_gain)
{
    static const double sizes[] = {1e-12, 1e-12}, identity[] = {1, 0, 0, 1}, zeros[] = {0, 0};
    const int n_rows = rand() % 2 ? ROWS : 64, reading = rand() % 3;
    const sepcore_type type = rand() % 2 ? SEPCORE_FLOAT32 : SEPCORE_FLOAT64;
    const size_t column = 8 * SOFT_PITCH;
    *c = (soft_case){.rows = random_block(n_rows, 2, type, rand() % 4 == 0)};
    c->owned[c->n_owned++] = (void *)c->rows.data;
    for (int i = 0; i < 2 * n_rows; i++)
        put((char *)c->rows.data + i * sepcore_element_size(type), type, i ? eighths(16) : NAN);
    c->stage = (sepcore_stage){
        .method = method, .precise = precise, .n_dims = 2, .n_columns = n_columns, .size_weights = sizes,
        .weights = reading ? identity : NULL, .origins = zeros, .has_long_rows = reading == 2, .gain_error = 1,
        .shallowest = 8, .tolerance = 1e-4, .n_factors = 1, .largest_size = 1,
    };
    sepcore_soft_work *w = &c->work;
    w->pitch = SOFT_PITCH, w->x = soft_memory(c, 2 * column), w->z = soft_memory(c, 5 * column);
    w->size = soft_memory(c, column), w->gain = soft_memory(c, column);
    w->values = soft_memory(c, (size_t)(n_columns + 4) * column), w->rows = soft_memory(c, (size_t)(n_columns + 4) * column);
    w->scratch = soft_memory(c, 2 * (N_COMPONENTS + 1) * SEPCORE_GROUP_BYTES);
    w->picks = soft_memory(c, column / 2), w->unsure = soft_memory(c, column / 2);
    w->out_type = (sepcore_type[]){SEPCORE_FLOAT32, SEPCORE_INT8, SEPCORE_FLOAT64}[rand() % (2 + precise)];
    w->scale = rand() % 2 ? 1 : -4;
    if (method == SEPCORE_POSTERIORS)
        w->out_type = rand() % 2 ? SEPCORE_FLOAT32 : SEPCORE_FLOAT64, w->scale = 1;
    if (has_gain) {
        w->noise = random_block(n_rows, 1, rand() % 2 ? SEPCORE_FLOAT32 : SEPCORE_FLOAT64, 0);
        c->owned[c->n_owned++] = (void *)w->noise.data;
        for (int row = 0; row < n_rows; row++)
            put((char *)w->noise.data + row * w->noise.row_stride, w->noise.type, ldexp(1, rand() % 3));
    }
    c->out = c->owned[c->n_owned++] = malloc((size_t)(n_rows * n_columns * sepcore_element_size(w->out_type)) + !n_columns);
}

/* Returns whether each row is sure. */
static const char *run_soft(const sepcore_set *set, soft_case *c)
{
    sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    char *is_sure = memset(soft_memory(c, 64), 1, 64);
    for (ptrdiff_t n = set->soft->answer(&c->stage, &c->rows, &c->work, c->out, nothing); n--;)
        is_sure[c->work.unsure[n]] = 0;
    CHECK(!is_sure[0]);
    return is_sure;
}

static void end_soft(soft_case *c)
{
    while (c->n_owned)
        free(c->owned[--c->n_owned]);
}

static double gain_of(const soft_case *c, int row)
{
    return c->work.noise.data ? 1 / sepcore_element(&c->work.noise, row, 0) : 1;
}

static void check_result(const soft_case *c, int row, int column, long double expected, double error)
{
    const sepcore_type type = c->work.out_type;
    const double found = sepcore_value(c->out + (row * c->stage.n_columns + column) * sepcore_element_size(type), type);
    expected *= c->work.scale, error *= fabs(c->work.scale);
    if (type == SEPCORE_INT8)
        expected = fminl(fmaxl(expected, -127), 127), error += 0.5;
    CHECK(fabsl(found - expected) <= error + 2 * (type == SEPCORE_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) * fabsl(expected));
}

static void check_scores(const sepcore_set *set, sepcore_soft_method method, int precise, sepcore_score_form form)
{
    const int is_picking = method == SEPCORE_NEAREST || method == SEPCORE_MOST_PROBABLE, max_log = rand() % 2;
    const int has_gain = !is_picking && rand() % 2, is_shared = rand() % 2;
    const int n_dims = form == SEPCORE_DISTANCE ? 1 : form == SEPCORE_LINEAR ? 2 + has_gain : 2;
    const int q = N_COMPONENTS;
    const double steepness = (double[]){1, 4, 32}[rand() % 3], whiteners[] = {1, 0.5, 2, 0.5, -1, 0.25};
    const int32_t kinds[] = {0, 1, 1, 0, 1, 0}, classes[] = {0, 2, 2 + !is_shared, 4, 5, 6, -1};
    /* The first step's sum serves both bits. */
    int32_t steps[] = {1, 4, 1, 0, 1, 0, 2, 3, 2, 2, 5, 6, 0, 2, 2}, sides[] = {5, 2, 0, 6}, runs[] = {5, 0, 0};
    const int32_t columns[] = {1, 0}, last_bits[] = {0, 2, 2 + !is_shared, 0, 1, 2}, class_runs[] = {3, 0, 6, 4};
    const int is_one[2][N_COMPONENTS] = {{1, 1, 1, 1, 1, 0}, {0, 0, 1, 1, 0, 1}};
    double p[4 * N_COMPONENTS];
    for (int i = 0; i < 15; i++)
        steps[i] *= SEPCORE_GROUP_BYTES, sides[i % 4] *= i < 4 ? SEPCORE_GROUP_BYTES : 1;
    soft_case c;
    begin_soft(&c, method, precise, is_picking ? 0 : method == SEPCORE_SUMS ? 2 : 7, has_gain);
    for (int i = 0; i < (1 + n_dims) * q; i++)
        p[i] = i % (1 + n_dims) ? eighths(8) * (form == SEPCORE_LINEAR ? steepness : 2) : -(rand() % 1024) / 256.0;
    const sepcore_factor factor = {
        q, n_dims, in_type(&c, p, (1 + n_dims) * q), in_type(&c, whiteners, 6), kinds,
        method == SEPCORE_NEAREST ? last_bits : classes, 2, 0, columns,
    };
    c.stage.n_places = 7, c.stage.n_steps = 5, c.stage.steps = steps, c.stage.sides = sides;
    c.stage.runs = method == SEPCORE_NEAREST ? class_runs : runs;
    c.stage.form = form, c.stage.factors = &factor, c.stage.max_log = max_log, c.stage.adds_logarithms = is_shared;
    c.stage.lead = is_shared, c.stage.class_mask = 3, c.stage.error = is_picking && !precise ? 1e-3 : 0;
    const char *is_sure = run_soft(set, &c);
    for (int row = 1; row < c.rows.n_rows; row++) {
        const double x = sepcore_element(&c.rows, row, 0), y = sepcore_element(&c.rows, row, 1), g = gain_of(&c, row);
        long double sums[7] = {0}, halves[2][2] = {{0}}, total = 0, best = 0, second = 0;
        for (int k = 0; k < q; k++) {
            const double *own = p + k * (1 + n_dims), *w = whiteners + 3 * kinds[k];
            const double u = x - own[1], v = n_dims > 1 ? y - own[2] : 0;
            const long double score =
                own[0] + g * (form == SEPCORE_LINEAR     ? own[1] * x + own[2] * y + (has_gain ? own[3] : 0)
                              : form == SEPCORE_DISTANCE ? -u * u
                                                         : -pow(w[0] * u, 2) - pow(w[1] * u + w[2] * v, 2));
            sums[classes[k]] += exp2l(score), total += exp2l(score);
            for (int bit = 0; bit < 2; bit++) {
                long double *side = &halves[bit][is_one[bit][k]];
                *side = max_log ? fmaxl(*side, exp2l(score)) : *side + exp2l(score);
            }
        }
        for (int class = 0; class < 7; class++) {
            const int is_narrow = c.work.out_type == SEPCORE_FLOAT32;
            second = fmaxl(second, fminl(best, sums[class])), best = fmaxl(best, sums[class]);
            if (method == SEPCORE_POSTERIORS)
                check_result(&c, row, class, sums[class] / total,
                             (double)(2 * (is_narrow ? 2e-7 : 4e-13) * sums[class] / total) + (is_narrow ? 1e-36 : 1e-300));
        }
        for (int bit = 0; method == SEPCORE_SUMS && bit < 2; bit++) {
            const long double expected = logl(halves[bit][0] / halves[bit][1]);
            const double series = max_log ? 1e-18 : precise ? 2 * 4e-13 + 2e-13 : is_shared ? 4 * 9.3e-5 : 2 * 6e-5 + 4e-6;
            check_result(&c, row, bit, expected, series + (precise ? 0 : FLT_EPSILON * (double)fabsl(expected)));
        }
        if (is_picking && is_sure[row])
            CHECK(sums[c.work.picks[row]] >= best * (1 - 1e-12));
        /* Only NEAREST may leave a row: one near a tie, or whose best linear score is not clearly positive. */
        CHECK(is_sure[row] || (method == SEPCORE_NEAREST && (best < 5 * second || (form == SEPCORE_LINEAR && best < 5))));
    }
    end_soft(&c);
}

/* Points in the plane, or two axes, with 2 to 5 bits each. The columns are in reverse. */
static void check_maxima(const sepcore_set *set, int precise, sepcore_score_form form)
{
    const int n_factors = form == SEPCORE_DISTANCE ? 2 : 1, n_bits = 2 + rand() % 4, has_gain = rand() % 2;
    const int q = 1 << n_bits, n_dims = form == SEPCORE_DISTANCE ? 1 : 2 + (has_gain && rand() % 2);
    const int32_t columns[] = {9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    double p[2][4 * 32];
    sepcore_factor factors[2];
    soft_case c;
    begin_soft(&c, SEPCORE_MAXIMA, precise, n_factors * n_bits, has_gain);
    for (int f = 0; f < n_factors; f++) {
        for (int i = 0; i < (1 + n_dims) * q; i++)
            p[f][i] = i % (1 + n_dims) ? eighths(16) : -(rand() % 1024) / 256.0;
        const void *parameters = in_type(&c, p[f], (1 + n_dims) * q);
        factors[f] = (sepcore_factor){q, n_dims, parameters, .columns = columns + 10 - (f + 1) * n_bits};
    }
    c.stage.form = form, c.stage.factors = factors, c.stage.n_factors = n_factors;
    const char *is_sure = run_soft(set, &c);
    for (int row = 1; row < c.rows.n_rows; row++)
        for (int column = 0; column < n_factors * n_bits; column++) {
            const int f = column / n_bits, bit = n_bits - 1 - column % n_bits;
            const double x = sepcore_element(&c.rows, row, f), y = sepcore_element(&c.rows, row, 1);
            double best[2] = {-INFINITY, -INFINITY};
            for (int k = 0; k < q; k++) {
                const double *own = p[f] + k * (1 + n_dims);
                const double rest = n_dims == 1 ? -pow(x - own[1], 2) : own[1] * x + own[2] * y + (n_dims > 2 ? own[3] : 0);
                const double g = gain_of(&c, row);
                best[k >> bit & 1] = fmax(best[k >> bit & 1], (n_dims == 2 ? g : 1) * own[0] + g * rest);
            }
            CHECK(is_sure[row]);
            check_result(&c, row, column, (best[0] - best[1]) * logl(2), precise ? 0 : FLT_EPSILON * fabs(best[0] - best[1]));
        }
    end_soft(&c);
}

/* Two axes with up to 64 levels, against the nearest level on each side of a reflected Gray code. */
static void check_folds(const sepcore_set *set, int precise)
{
    const int n_bits[] = {1 + rand() % 6, rand() % 2 ? 1 + rand() % 6 : 0}, b = n_bits[0] + n_bits[!!n_bits[1]];
    const double weights[] = {16, 2, -1, 4}, origins[] = {0.25, 0}, curvature = rand() % 4 ? 0 : 0.5, tilt = 3 * curvature;
    const int32_t columns[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    sepcore_factor axes[2];
    soft_case c;
    begin_soft(&c, SEPCORE_FOLDS, precise, b, rand() % 2);
    for (int axis = 0; axis < 2; axis++) {
        const int n = axis ? b - n_bits[0] : n_bits[0];
        double p[3 * 6] = {2, curvature, tilt};
        for (int bit = 1, half = 1 << (n - 1); bit < n; bit++, half /= 2)
            p[3 * bit] = half - 0.5, p[3 * bit + 1] = 1, p[3 * bit + 2] = -half / 2;
        axes[axis] = (sepcore_factor){.parameters = in_type(&c, p, 3 * n), .n_bits = n, .columns = columns + axis * n_bits[0]};
    }
    c.stage.form = SEPCORE_DISTANCE, c.stage.weights = weights, c.stage.origins = origins;
    c.stage.factors = axes, c.stage.n_factors = 2, c.stage.has_priors = curvature != 0;
    const char *is_sure = run_soft(set, &c);
    for (int row = 1; row < c.rows.n_rows; row++)
        for (int column = 0; column < b; column++) {
            const int axis = column >= n_bits[0], n = (int)axes[axis].n_bits, shift = n - 1 - column + axis * n_bits[0];
            const double *w = weights + 2 * axis;
            const double z = w[0] * sepcore_element(&c.rows, row, 0) + w[1] * sepcore_element(&c.rows, row, 1) + origins[axis];
            double best[2] = {-INFINITY, -INFINITY};
            for (int k = 0; k < 1 << n; k++) {
                const double place = ((1 << n) - 1) / 2.0 - k, prior = (2 * tilt - curvature * place) * place;
                double *side = &best[(k ^ k >> 1) >> shift & 1];
                *side = fmax(*side, prior - gain_of(&c, row) * (z - place) * (z - place));
            }
            CHECK(is_sure[row]);
            check_result(&c, row, column, best[0] - best[1], curvature * 4096 * (precise ? DBL_EPSILON : FLT_EPSILON));
        }
    end_soft(&c);
}

/* Every other piece adds both coordinates. One cell has no answer. */
static void check_tables(const sepcore_set *set, int precise)
{
    enum { MOST_NUMBERS = N_CELLS * (SEPCORE_DOUBLE_DEGREE + 1) * 8 };
    const int n_columns = 1 + rand() % MOST_COLUMNS, width = !precise && n_columns > 4 && rand() % 2 ? 8 : 4;
    const int n_terms = 1 + (precise ? SEPCORE_DOUBLE_DEGREE : SEPCORE_FLOAT_DEGREE);
    const int cell_size = n_terms * width, item = precise ? 8 : 4;
    const double weights[] = {2, 0.5, -1, 1}, origins[] = {1 / 32.0, -1 / 32.0}, reaches[] = {-4, 4, -4, 4};
    double numbers[MOST_NUMBERS];
    sepcore_piece pieces[6];
    soft_case c;
    begin_soft(&c, SEPCORE_TABLES, precise, n_columns, 0);
    for (int i = 0; i < N_CELLS * cell_size; i++)
        numbers[i] = i / cell_size == 2 ? NAN : (float)uniform(-9, 9);
    const char *middle = (const char *)in_type(&c, numbers, N_CELLS * cell_size) + N_CELLS / 2 * cell_size * item;
    for (int start = 0; start < n_columns; start += width)
        for (int dim = 0; dim < 2 - start / width % 2; dim++) {
            const int first = start && start + width > n_columns ? n_columns - width : start;
            pieces[c.stage.n_pieces++] = (sepcore_piece){middle, dim, first};
        }
    c.stage.form = SEPCORE_DISTANCE, c.stage.weights = weights, c.stage.origins = origins;
    c.stage.pieces = pieces, c.stage.piece_width = width, c.stage.reaches = reaches, c.stage.has_gaps = 1;
    const char *is_sure = run_soft(set, &c);
    for (int row = 1; row < c.rows.n_rows; row++) {
        long double expected[MOST_COLUMNS] = {0}, sizes[MOST_COLUMNS] = {0};
        int has_answer = 1;
        for (const sepcore_piece *piece = pieces; piece < pieces + c.stage.n_pieces; piece++) {
            const double *w = weights + 2 * piece->dim;
            const double z = w[0] * sepcore_element(&c.rows, row, 0) + w[1] * sepcore_element(&c.rows, row, 1) + origins[piece->dim];
            const int cell = (int)fmax(fmin(round(z), N_CELLS / 2), -(N_CELLS / 2));
            has_answer &= cell + N_CELLS / 2 != 2 && fabs(z) <= N_CELLS / 2;
            for (int lane = 0, at = (int)piece->first_column; lane < width; lane++, at++) {
                if (!piece->dim)
                    expected[at] = sizes[at] = 0;
                for (int power = 0; power < n_terms; power++) {
                    const long double term = numbers[(cell + N_CELLS / 2) * cell_size + power * width + lane] * powl(z - cell, power);
                    expected[at] += term, sizes[at] += fabsl(term);
                }
            }
        }
        CHECK(is_sure[row] == has_answer);
        for (int at = 0; has_answer && at < n_columns; at++)
            check_result(&c, row, at, expected[at], (double)((n_terms + 1) * (precise ? DBL_EPSILON : FLT_EPSILON) * sizes[at]));
    }
    end_soft(&c);
}

/* A number, and a bound on what rounding in float32 has done to it. */
typedef struct {
    double value, error;
} rounded;

/* a b + c, with the product rounded too, as where there is no FMA. */
static rounded multiplied_and_added(rounded a, rounded b, double c)
{
    const double product = a.value * b.value, carried = fabs(a.value) * b.error + (fabs(b.value) + b.error) * a.error;
    return (rounded){product + c, carried + FLT_EPSILON / 2 * (fabs(product) + fabs(product + c) + 2 * carried)};
}

/* Both functions have second derivatives under 1, so between these points they part by under 1e-7 more. */
static void check_softplus(void)
{
    const double c[] = {SEPCORE_SOFTPLUS_ROOT};
    double worst = 0, rounding = 0;
    for (double t = 0; t <= 14; t += 1 / 2048.0) {
        const rounded gap = {t, t * FLT_EPSILON / 2}, line = multiplied_and_added(gap, (rounded){c[0], 0}, c[1]);
        rounded r = multiplied_and_added(gap, line, c[2]);
        r = multiplied_and_added(multiplied_and_added(r, r, c[3]), line, c[4]);
        r = multiplied_and_added(r, r, c[5]);
        r = multiplied_and_added(r, r, 0);
        /* Past 14 the truth falls to 0, and the polynomial stays. */
        worst = fmax(worst, fmax(fabs(r.value - log2(1 + exp2(-t))), t == 14 ? r.value : 0));
        rounding = fmax(rounding, r.error);
    }
    CHECK(worst + 1e-7 + 1.01 * rounding < 9.3e-5);
}

static void check_soft(const sepcore_set *set)
{
    check_softplus();
    for (int round = 0; round < 96; round++) {
        const int precise = round & 1;
        const sepcore_score_form either = round & 2 ? SEPCORE_LINEAR : SEPCORE_QUADRATIC;
        check_scores(set, SEPCORE_SUMS, precise, round % 3 ? either : SEPCORE_DISTANCE);
        check_maxima(set, precise, round % 3 ? SEPCORE_LINEAR : SEPCORE_DISTANCE);
        check_folds(set, precise);
        check_scores(set, precise ? SEPCORE_MOST_PROBABLE : SEPCORE_NEAREST, precise, either);
        check_scores(set, SEPCORE_POSTERIORS, 1, either);
        check_tables(set, precise);
    }
}
