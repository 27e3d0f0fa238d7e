/* The narrow filter's primitives, against exact arithmetic and plain loops. Part of selftest.c. */

enum { TILE = SEPCORE_LEAST_TILE, FILTERED = TILE + 77, WIDEST = 150, PITCH = TILE + WIDEST };
enum { N_AXES = 3, N_TYPES = 6, MOST_EDGES = 300 };

static void put(char *at, sepcore_type type, double value)
{
    switch (type) {
    case SEPCORE_FLOAT32: *(float *)at = (float)value; break;
    case SEPCORE_FLOAT64: *(double *)at = value; break;
    case SEPCORE_INT8: case SEPCORE_UINT8: *(uint8_t *)at = (uint8_t)(long)value; break;
    default: *(uint16_t *)at = (uint16_t)(long)value;
    }
}

/* Random elements, `row_step` and `feature_step` apart, with no spare byte after them. */
static sepcore_block spaced_block(int n_rows, int d, sepcore_type type, int row_step, int feature_step)
{
    const ptrdiff_t item = sepcore_element_size(type), count = (n_rows - 1) * row_step + (d - 1) * feature_step + 1;
    char *data = malloc((size_t)(count * item));
    for (int i = 0; i < count; i++)
        put(data + i * item, type, uniform(-40000, 40000));
    return (sepcore_block){data, n_rows, d, row_step * item, feature_step * item, type};
}

static sepcore_block random_block(int n_rows, int d, sepcore_type type, int by_column)
{
    return spaced_block(n_rows, d, type, by_column ? 1 : d, by_column ? n_rows : 1);
}

static void spoil(const sepcore_block *block, int row)
{
    const ptrdiff_t at = row * block->row_stride + rand() % block->n_features * block->feature_stride;
    put((char *)block->data + at, block->type, rand() % 2 ? NAN : -INFINITY);
}

static void check_columns(const sepcore_set *set, int d, sepcore_type type)
{
    const int steps[][2] = {{d, 1}, {1, ROWS}, {d + 1, 1}, {2 * d, 2}, {2, 1}};
    for (int layout = 0; layout < 5; layout++) {
        const int n_rows = rand() % 2 ? ROWS : 48;
        const sepcore_block block = spaced_block(n_rows, d, type, steps[layout][0], steps[layout][1]);
        float *columns = malloc((size_t)(n_rows * d) * sizeof(float));
        const float largest = set->decide->to_columns(&block, columns, n_rows);
        for (int i = 0; i < n_rows * d; i++)
            CHECK(columns[i] == (float)sepcore_element(&block, i % n_rows, i / n_rows) && fabsf(columns[i]) <= largest);
        CHECK(largest < 65536);
        if (!sepcore_is_integer(type)) {
            spoil(&block, rand() % n_rows);
            CHECK(isnan(set->decide->to_columns(&block, columns, n_rows)));
        }
        free(columns);
        free((void *)block.data);
    }
}

static int rank_by_definition(const sepcore_edges *edges, const sepcore_block *block, int row)
{
    int low = 0, high = edges->n_edges;
    while (low < high)
        if (sepcore_exact_offset(block, row, edges->a, edges->ends[(low + high) / 2], 0, 0) >= 0)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    return low;
}

/* Each axis has even edges, one of which passes through a row, and is ranked as if they were even, or were not. With
 * more than a byte can count, each has a bucket. The planes, if any, add up random bytes. */
static void check_filter(const sepcore_set *set, int d, sepcore_type type, int n_edges, int is_even, int n_planes)
{
    static double a[N_AXES][WIDEST], ends[N_AXES][MOST_EDGES], places[N_AXES][MOST_EDGES];
    static float weights[N_AXES * WIDEST], scaled[N_AXES][WIDEST], columns[WIDEST * PITCH];
    static int32_t starts[WIDEST];
    static uint8_t addends[N_AXES][2][SEPCORE_BYTE_RANKS], table[2][SEPCORE_BYTE_RANKS];
    static sepcore_bucket buckets[N_AXES][MOST_EDGES];
    static const double one = 1;
    sepcore_locator locators[N_AXES];
    sepcore_filter_axis axes[N_AXES] = {0};
    const int in_buckets = n_edges >= SEPCORE_BYTE_RANKS, has_table = n_planes && rand() % 2;
    const int n_readings = d >= SEPCORE_LONG_ROW ? 3 : d >= 4 ? 2 : 1;
    const int by_column = !in_buckets && rand() % 3 == 0;
    const sepcore_reading reading = by_column               ? SEPCORE_FORTRAN
                                    : d == 2 && !in_buckets ? SEPCORE_PAIRS
                                                            : (sepcore_reading)(rand() % n_readings);
    const int by_terms = reading != SEPCORE_ALONG_ROWS;
    const sepcore_block block = reading == SEPCORE_WINDOWS ? spaced_block(FILTERED, d, type, 2, 1)
                                                           : random_block(FILTERED, d, type, by_column);
    const double gap = (sepcore_element_size(type) == 1 ? 300 : 90000) * sqrt(d) / n_edges;
    for (int j = 0; j < d; j++)
        starts[j] = reading == SEPCORE_WINDOWS ? j % 2 * PITCH + j / 2 : j * PITCH;
    for (int i = 0; i < N_AXES; i++) {
        double z = 0, weight_sum = 0;
        const int on_edge = rand() % FILTERED;
        for (int j = 0; j < d; j++) {
            weights[i * d + j] = (float)(a[i][j] = uniform(0.5, 1) * (rand() % 2 ? 1 : -1));
            z += a[i][j] * sepcore_element(&block, on_edge, j), weight_sum += fabs(a[i][j]);
        }
        for (int edge = 0; edge < n_edges; edge++) {
            places[i][edge] = (edge - n_edges / 2) * gap, ends[i][edge] = z + places[i][edge];
            buckets[i][edge] = (sepcore_bucket){places[i][edge], edge};
        }
        for (int rank = 0; rank < 2 * SEPCORE_BYTE_RANKS; rank++)
            addends[i][rank % 2][rank / 2] = (uint8_t)rand(), table[rank % 2][rank / 2] = (uint8_t)rand();
        locators[i] = (sepcore_locator){.origin = places[i][0] - gap / 2, .density = 1 / gap, .slack = 0.4 * gap,
                                        .last_bucket = n_edges - 1, .buckets = buckets[i]};
        axes[i] = (sepcore_filter_axis){
            .edges = {a[i], ends[i], NULL, n_edges, (d + 2) * DBL_EPSILON, DBL_MIN},
            .first_column = by_terms ? 0 : i * PITCH, .weights = by_terms ? a[i] : &one,
            .weight_sum = weight_sum, .ranking = in_buckets ? SEPCORE_BUCKETS : SEPCORE_TREE, .places = places[i],
            .origin = z, .gap = is_even ? gap : 0, .locator = &locators[i], .addends = addends[i][0],
            .multiplier = n_edges + 1, .mask = -1, .scaled = scaled[i],
        };
    }
    sepcore_filter filter = {
        .n_axes = N_AXES, .axes = axes, .reading = reading, .tile_rows = TILE, .pitch = PITCH, .columns = columns,
        .weights = weights, .n_series = 2, .n_terms = by_terms ? d : 1, .starts = starts,
        .n_planes = n_planes, .n_entries = SEPCORE_BYTE_RANKS,
        .table = has_table ? table[0] : NULL, .output = {.item_size = n_planes ? n_planes : 4}, .limit = -1,
    };
    char *out = malloc((size_t)(FILTERED * filter.output.item_size));
    CHECK(set->decide->filter(&filter, &block, out) == FILTERED && filter.n_settled >= N_AXES);
    for (int row = 0; row < FILTERED; row++) {
        int pick = 0;
        uint8_t low = 0, high = 0;
        for (int i = 0; i < N_AXES; i++) {
            const int rank = rank_by_definition(&axes[i].edges, &block, row);
            pick = pick * (n_edges + 1) + rank;
            low += addends[i][0][rank % SEPCORE_BYTE_RANKS], high += addends[i][1][rank % SEPCORE_BYTE_RANKS];
        }
        const int number = has_table ? table[0][low] | table[1][low] << 8 : low | high << 8;
        CHECK(n_planes == 1   ? ((uint8_t *)out)[row] == (uint8_t)number
              : n_planes == 2 ? ((uint16_t *)out)[row] == number
                              : ((int32_t *)out)[row] == pick);
    }
    if (!sepcore_is_integer(type)) {
        spoil(&block, FILTERED - 1);
        CHECK(set->decide->filter(&filter, &block, out) == TILE && filter.has_stopped);
    }
    free(out);
    free((void *)block.data);
}

static void check_step(const sepcore_set *set, int n_steps, sepcore_type type)
{
    const sepcore_block block = random_block(601, 1, type, 0);
    sepcore_steps steps = {.n_steps = n_steps};
    uint8_t out[601];
    for (int i = 0; i <= SEPCORE_MAX_STEPS; i++)
        steps.values[i] = i <= n_steps ? (uint8_t)rand() : steps.values[n_steps];
    for (int i = 0; i < n_steps; i++) {
        int at = i;
        const float value = (float)sepcore_element(&block, rand() % 601, 0);
        for (; at && steps.after[at - 1] > value; at--)
            steps.after[at] = steps.after[at - 1];
        steps.after[at] = value;
    }
    CHECK(set->decide->step(&steps, &block, 1, (char *)out));
    for (int row = 0; row < 601; row++) {
        int passed_steps = 0;
        for (int i = 0; i < n_steps; i++)
            passed_steps += sepcore_element(&block, row, 0) > steps.after[i];
        CHECK(out[row] == steps.values[passed_steps]);
    }
    if (type == SEPCORE_FLOAT32) {
        spoil(&block, rand() % 601);
        CHECK(!set->decide->step(&steps, &block, 1, (char *)out));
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
    const int widths[] = {1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 17, 79, WIDEST};
    const int edge_counts[] = {1, 2, 3, 7, 15, 16, 31, 40, 100, 255, MOST_EDGES};
    for (int round = 0; round < 2 * 13 * N_TYPES; round++) {
        const sepcore_type type = (sepcore_type)(round % N_TYPES);
        const int n_edges = edge_counts[round % 11], n_planes = n_edges < SEPCORE_BYTE_RANKS ? rand() % 3 : 0;
        check_columns(set, widths[round % 13], type);
        check_filter(set, widths[round % 13], type, n_edges, n_edges > 1 && rand() % 2, n_planes);
        check_clearance(set);
        if (type != SEPCORE_FLOAT64)
            check_step(set, rand() % (SEPCORE_MAX_STEPS + 1), type);
    }
}
