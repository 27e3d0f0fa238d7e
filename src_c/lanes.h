/* z = a·x for one vector of rows. Each lane is a row, and the loaders differ only in how they fetch the
 * features, so every layout does the same arithmetic: even and odd features are summed apart, in order. */

enum layout { ANY_STRIDES, FEATURES_ADJACENT, ROWS_ADJACENT, PACKED_PAIRS };

typedef struct {
    vec z[2], size[2];
} partial_sums;

INLINE void add_term(partial_sums *sums, int parity, double weight, vec x)
{
    sums->z[parity] = multiply_add(splat(weight), x, sums->z[parity]);
    sums->size[parity] = multiply_add(absolute_value(splat(weight)), absolute_value(x), sums->size[parity]);
}

/* One feature of LANES rows. */
INLINE vec load_feature(const char *const *rows, ptrdiff_t offset, enum layout layout, sepcore_type type)
{
    if (layout == ROWS_ADJACENT)
        return type == SEPCORE_FLOAT32 ? load_floats(rows[0] + offset) : load(rows[0] + offset);
    vec x = {0};
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sepcore_value(rows[lane] + offset, type);
    return x;
}

/* Adds as many features as 16-byte loads can reach, and returns their number. */
INLINE ptrdiff_t add_adjacent(partial_sums *sums, const char *const *rows, const double *a,
                              ptrdiff_t n_features, sepcore_type type)
{
    const int per_load = 16 / (int)sepcore_element_size(type);
    ptrdiff_t feature = 0;
    for (ptrdiff_t offset = 0; feature + per_load <= n_features; feature += per_load, offset += 16) {
        const char *at[LANES];
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = rows[lane] + offset;
        vec x[4];
        load_pairs(at, &x[0], &x[1]);
        if (type == SEPCORE_FLOAT32) {
            unzip_floats(x[1], &x[2], &x[3]);
            unzip_floats(x[0], &x[0], &x[1]);
        }
        for (int i = 0; i < per_load; i++)
            add_term(sums, i & 1, a[feature + i], x[i]);
    }
    return feature;
}

INLINE partial_sums project_lanes(const sepcore_block *block, const char *const *rows, const double *a,
                                  enum layout layout, sepcore_type type)
{
    partial_sums sums = {{{0}}, {{0}}};
    if (layout == PACKED_PAIRS) {
        vec even, odd;
        if (type == SEPCORE_FLOAT32)
            unzip_floats(load(rows[0]), &even, &odd);
        else
            unzip(load(rows[0]), load(rows[0] + sizeof(vec)), &even, &odd);
        add_term(&sums, 0, a[0], even);
        add_term(&sums, 1, a[1], odd);
        return sums;
    }
    const ptrdiff_t n_features = block->n_features, stride = block->feature_stride;
    ptrdiff_t feature = layout == FEATURES_ADJACENT ? add_adjacent(&sums, rows, a, n_features, type) : 0;
    for (; feature + 2 <= n_features; feature += 2) {
        add_term(&sums, 0, a[feature], load_feature(rows, feature * stride, layout, type));
        add_term(&sums, 1, a[feature + 1], load_feature(rows, (feature + 1) * stride, layout, type));
    }
    if (feature < n_features)
        add_term(&sums, 0, a[feature], load_feature(rows, feature * stride, layout, type));
    return sums;
}

/* The rows from `start` to `stop`. Only ANY_STRIDES may stop short of a full vector: it repeats a row. */
