/* The narrow filter's primitives, against long double and plain loops. Part of selftest.c. */

enum { PITCH = 2 * SEPCORE_NARROW_ROWS, WIDEST = 150, N_AXES = 3, N_TYPES = 6 };

static void put(char *at, sepcore_type type, double value)
{
    switch (type) {
    case SEPCORE_FLOAT32: *(float *)at = (float)value; break;
    case SEPCORE_FLOAT64: *(double *)at = value; break;
    case SEPCORE_INT8: case SEPCORE_UINT8: *(uint8_t *)at = (uint8_t)(long)value; break;
    default: *(uint16_t *)at = (uint16_t)(long)value;
    }
}

/* Random elements over the whole range of an integer type, with no spare byte after them. */
static sepcore_block random_block(int n_rows, int d, sepcore_type type, int by_column)
{
    const ptrdiff_t item = sepcore_element_size(type);
    char *data = malloc((size_t)(n_rows * d * item));
    for (int i = 0; i < n_rows * d; i++)
        put(data + i * item, type, uniform(-40000, 40000));
    return (sepcore_block){data, n_rows, d, by_column ? item : d * item, by_column ? n_rows * item : item, type};
}

static void check_sums(const sepcore_axes *axes, const sepcore_block *block, const float *z, float largest,
                       int roundings)
{
    for (int axis = 0; axis < N_AXES; axis++)
        for (int row = 0; row < block->n_rows; row++) {
            long double sum = -axes->origins[axis], size = fabsl(sum);
            int bounded = 1;
            for (int j = 0; j < block->n_features; j++) {
                const float x = (float)sepcore_element(block, row, j);
                sum += (long double)axes->weights[axis * block->n_features + j] * x;
                size += fabsl((long double)axes->weights[axis * block->n_features + j] * x);
                bounded &= fabsf(x) <= largest;
            }
            CHECK(bounded && largest < 65536 && fabsl(z[axis * PITCH + row] - sum) <= roundings * 0x1p-24 * size);
        }
}

static void check_estimates(const sepcore_set *set, int d, sepcore_type type)
{
    static float weights[N_AXES * WIDEST], origins[N_AXES], columns[WIDEST * PITCH], z[N_AXES * PITCH];
    int32_t starts[WIDEST];
    const sepcore_axes axes = {N_AXES, d, weights, origins};
    for (int i = 0; i < N_AXES * d; i++)
        weights[i] = (float)uniform(-1, 1), origins[i / d] = (float)uniform(-9, 9), starts[i % d] = i % d * PITCH;
    for (int by_column = 0; by_column < 2; by_column++) {
        const sepcore_block block = random_block(d == 2 && rand() % 2 ? 48 : ROWS, d, type, by_column);
        const int as_pairs = !by_column && block.n_rows == 48, as_rows = !by_column && d >= SEPCORE_LONG_ROW;
        const float largest = set->decide->to_columns(&block, columns, PITCH);
        set->decide->estimate_columns(&axes, block.n_rows, columns, starts, z, PITCH);
        check_sums(&axes, &block, z, largest, d + 1);
        memset(z, 0, sizeof z);
        if (as_pairs)
            check_sums(&axes, &block, z, set->decide->estimate_pairs(&axes, &block, z, PITCH, 0), d + 1);
        if (as_rows)
            check_sums(&axes, &block, z, set->decide->estimate_rows(&axes, &block, z, PITCH, 0), d / 16 + 12);
        if (!sepcore_is_integer(type)) {
            put((char *)block.data + rand() % (block.n_rows * d) * sepcore_element_size(type), type, -INFINITY);
            CHECK(isnan(set->decide->to_columns(&block, columns, PITCH)));
            CHECK(!as_pairs || isnan(set->decide->estimate_pairs(&axes, &block, z, PITCH, 0)));
            CHECK(!as_rows || isnan(set->decide->estimate_rows(&axes, &block, z, PITCH, 0)));
        }
        free((void *)block.data);
    }
}

/* Cuts at -n/2 + 1, -n/2 + 2, ..., and the same estimates along two axes. */
static void check_rank(const sepcore_set *set, int n_cuts, float error)
{
    sepcore_tree tree = {.reach = n_cuts / 2.0f, .n_ranks = (int16_t)(n_cuts + 1)};
    while (1 << tree.n_levels <= n_cuts)
        tree.n_levels++;
    for (int level = 0; level < tree.n_levels; level++)
        for (int node = 0; node < 1 << level; node++) {
            const int count = (2 * node + 1) << (tree.n_levels - 1 - level);
            tree.cuts[(1 << level) + node] = count <= n_cuts ? count - tree.reach : INFINITY;
        }
    float z[PITCH] = {0};
    int16_t picks[PITCH];
    uint16_t doubts[PITCH];
    int32_t listed[PITCH];
    uint8_t table[256], out[PITCH] = {0};
    const int n_rows = PITCH - 3, n_axes = n_cuts < 16 ? 2 : 1;
    for (int row = 0; row < n_rows; row++)
        z[row] = (float)(rand() % (n_cuts + 9) - 4 - tree.reach + uniform(-1, 1) * (row % 2 ? 3 * error : 1));
    for (int axis = 0; axis < n_axes; axis++)
        set->decide->rank(&tree, error, n_rows, z, axis == 0, picks, doubts, (sepcore_stream){0, 0});
    const ptrdiff_t n_listed = set->decide->find_unsure(n_rows, doubts, listed, PITCH);
    for (int i = 0; i < 256; i++)
        table[i] = (uint8_t)rand();
    set->decide->write_bytes(table, n_axes == 2 ? tree.n_ranks * tree.n_ranks : tree.n_ranks, n_rows, picks, out);
    int n_unsure = 0;
    for (int row = 0; row < n_rows; row++) {
        const double place = (double)z[row] + tree.reach, distance = fabs(place - fmin(fmax(round(place), 1), n_cuts));
        const int rank = (int)fmin(fmax(floor(place), 0), n_cuts);
        if (doubts[row] >= SEPCORE_IN_DOUBT)
            CHECK(distance < 3 * fmax(error, tree.reach / 30000) && listed[n_unsure++] == row);
        else
            CHECK(distance > error && picks[row] == (n_axes == 2 ? rank * tree.n_ranks + rank : rank));
        CHECK(out[row] == table[picks[row]]);
    }
    CHECK(n_unsure == n_listed && !out[n_rows]);
    CHECK(!n_listed || set->decide->find_unsure(n_rows, doubts, listed, n_listed - 1) == -1);
}

static void check_step(const sepcore_set *set, int n_steps, sepcore_type type)
{
    const sepcore_block block = random_block(301, 1, type, 0);
    const sepcore_stream nothing[2] = {{0, 0}, {0, 0}};
    sepcore_steps steps = {.n_steps = n_steps};
    uint8_t out[301];
    for (int i = 0; i <= SEPCORE_MAX_STEPS; i++)
        steps.values[i] = i <= n_steps ? (uint8_t)rand() : steps.values[n_steps];
    for (int i = 0; i < n_steps; i++) {
        int at = i;
        const float value = (float)sepcore_element(&block, rand() % 301, 0);
        for (; at && steps.after[at - 1] > value; at--)
            steps.after[at] = steps.after[at - 1];
        steps.after[at] = value;
    }
    CHECK(set->decide->step(&steps, &block, out, nothing));
    for (int row = 0; row < 301; row++) {
        int passed_steps = 0;
        for (int i = 0; i < n_steps; i++)
            passed_steps += sepcore_element(&block, row, 0) > steps.after[i];
        CHECK(out[row] == steps.values[passed_steps]);
    }
    if (type == SEPCORE_FLOAT32) {
        put((char *)block.data + 4 * (rand() % 301), type, NAN);
        CHECK(!set->decide->step(&steps, &block, out, nothing));
    }
    free((void *)block.data);
}

/* Cuts at 0 and 1, with a bucket for each. */
static void check_clearance(const sepcore_set *set)
{
    const double boundaries[] = {-INFINITY, 0, 1, INFINITY}, ends[] = {0, 1, 1, INFINITY};
    const sepcore_bucket buckets[] = {{0, 0}, {1, 1}};
    const sepcore_locator locator = {0, 1 / 0.9, 1, buckets, 0.03, NULL, NULL, 0};
    double z[ROOM] = {0}, size[ROOM] = {0}, before[ROOM] = {0}, after[ROOM];
    int32_t index[ROOM];
    int64_t unsure[ROOM];
    for (int row = 0; row < ROWS; row++)
        z[row] = rand() % 48 / 16.0 - 1, size[row] = 1, before[row] = uniform(0, 2);
    z[0] = NAN, z[1] = size[1] = INFINITY;
    const sepcore_ruler ruler = {0x1p-20, 0, 0x1p-10, 0.5, boundaries, rand() % 2 ? ends : NULL};
    CHECK(set->decide->clearance(&locator, &ruler, ROWS, z, size, index, before, after, unsure, (sepcore_stream){0, 0}));
    for (int row = 0; row < ROWS; row++) {
        const double along = fmin(fabs(z[row]), fabs(z[row] - 1));
        CHECK(!unsure[row] == (row > 1 && along > 0));
        CHECK(after[row] == (unsure[row] ? before[row] : fmin(before[row], (along - 0x1p-20) / 2)));
    }
}

static void check_narrow(const sepcore_set *set)
{
    const int widths[] = {1, 2, 2, 3, 15, 16, 17, 33, 64, 79, WIDEST};
    for (int round = 0; round < 2 * 11 * N_TYPES; round++) {
        const sepcore_type type = (sepcore_type)(round % N_TYPES);
        check_estimates(set, widths[round % 11], type);
        check_rank(set, 1 + round % 63, (float[]){1e-5f, 1e-4f, 1e-3f, 0.02f}[round % 4]);
        check_clearance(set);
        if (type != SEPCORE_FLOAT64)
            check_step(set, rand() % (SEPCORE_MAX_STEPS + 1), type);
    }
}
