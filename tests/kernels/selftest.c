/* Checks every set of primitives that this processor has, with no Python, so that it also runs under qemu. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decide/primitives.h"
#include "network/primitives.h"
#include "soft/primitives.h"

enum { ROWS = 61, ROOM = ROWS + SEPCORE_MAX_LANES, MOST_FEATURES = 11, N_CUTS = 40 };

static long passed, failed;
#define CHECK(condition) \
    ((condition) ? (void)passed++ : (void)(failed++ < 20 && printf("line %d: %s\n", __LINE__, #condition)))

static double uniform(double low, double high) { return low + (high - low) * (rand() / (RAND_MAX + 1.0)); }

/* A copy with no spare byte, so that a sanitizer sees any read past the end. */
static sepcore_block lay_out(const double *x, int n_features, sepcore_type type, int row_step, int feature_step)
{
    const ptrdiff_t item = sepcore_element_size(type);
    char *data = calloc((size_t)((ROWS - 1) * row_step + (n_features - 1) * feature_step + 1), (size_t)item);
    for (int i = 0; i < ROWS * n_features; i++) {
        float narrow = (float)x[i];
        ptrdiff_t at = i / n_features * row_step + i % n_features * feature_step;
        memcpy(data + at * item, item == sizeof narrow ? (const void *)&narrow : (const void *)&x[i], (size_t)item);
    }
    return (sepcore_block){data, ROWS, n_features, row_step * item, feature_step * item, type};
}

static void check_project(const sepcore_set *set, int d, sepcore_type type)
{
    double a[MOST_FEATURES], x[ROWS * MOST_FEATURES], first[ROOM], z[ROOM], size[ROOM];
    const int steps[][2] = {{d, 1}, {1, ROWS}, {d + 3, 1}, {2 * d, 2}};
    const sepcore_stream nothing = {0, 0};
    for (int j = 0; j < d; j++)
        a[j] = uniform(-2, 2);
    for (int i = 0; i < ROWS * d; i++)
        x[i] = (float)ldexp(uniform(-1, 1), rand() % 40);
    for (int layout = 0; layout < 4; layout++) {
        sepcore_block block = lay_out(x, d, type, steps[layout][0], steps[layout][1]);
        CHECK(set->decide->project(&block, a, z, size, nothing));
        if (layout == 0)
            set->decide->project(&block, a, first, NULL, nothing);
        CHECK(!memcmp(z, first, ROWS * sizeof(double)));
        for (int row = 0; row < ROWS; row++) {
            double expected = 0;
            for (int j = 0; j < d; j++)
                expected += fabs(a[j] * x[row * d + j]);
            CHECK(fabs(size[row] - expected) <= 1e-14 * expected);
            CHECK(fabs(sepcore_exact_offset(&block, row, a, z[row], 0, 0)) <= (d + 1) * DBL_EPSILON / 2 * expected);
        }
        free((void *)block.data);
    }
    x[rand() % (ROWS * d)] = NAN;
    sepcore_block block = lay_out(x, d, type, d, 1);
    CHECK(!set->decide->project(&block, a, z, NULL, nothing));
    free((void *)block.data);
}

/* Cuts at 0, 1, 2, ..., once with a bucket for each and once with a search through buckets of four. */
static void check_locate(const sepcore_set *set)
{
    sepcore_bucket buckets[N_CUTS];
    double cuts[1 + N_CUTS + 8] = {-INFINITY}, z[ROOM] = {0}, size[ROOM] = {0};
    int32_t ranks[N_CUTS / 4], rank[ROOM];
    for (int i = 0; i < N_CUTS + 8; i++)
        cuts[1 + i] = i < N_CUTS ? i : INFINITY;
    for (int i = 0; i < N_CUTS; i++)
        buckets[i] = (sepcore_bucket){i, i}, ranks[i / 4] = i - i % 4;
    const sepcore_locator locators[] = {
        {-0.5, 1, N_CUTS - 1, buckets, 0.4, NULL, NULL, 0},
        {0, 0.25, N_CUTS / 4 - 1, NULL, DBL_MAX, ranks, cuts + 1, 4},
    };
    for (int row = 0; row < ROWS; row++)
        z[row] = rand() % (4 * N_CUTS + 40) / 4.0 - 5, size[row] = 1;
    z[0] = NAN, z[1] = INFINITY, z[2] = -INFINITY, size[0] = size[1] = size[2] = INFINITY;
    for (int which = 0; which < 2; which++) {
        CHECK(set->decide->locate(&locators[which], ROWS, z, size, 0.1, 0, rank));
        for (int row = 0; row < ROWS; row++) {
            int32_t expected = (int32_t)fmin(fmax(floor(z[row]) + 1, 0), N_CUTS);
            int on_cut = z[row] == floor(z[row]) && z[row] >= 0 && z[row] < N_CUTS;
            CHECK(row < 3 ? rank[row] < 0 && ~rank[row] <= N_CUTS : rank[row] == (on_cut ? ~expected : expected));
        }
    }
}

static double offset(double a0, double x0, double a1, double x1, double first, double second)
{
    const double a[] = {a0, a1}, x[] = {x0, x1};
    const sepcore_block block = {(const char *)x, 1, 2, sizeof x, sizeof x[0], SEPCORE_FLOAT64};
    return sepcore_exact_offset(&block, 0, a, first, second, 0);
}

static void check_exact(void)
{
    const double least = 0x1p-1074;
    CHECK(offset(3, 5, -2, 4, 6, 1) == 0);
    CHECK(offset(1 + 0x1p-52, 1 - 0x1p-52, 0, 9, 1, 0) == -0x1p-104);
    CHECK(offset(DBL_MAX, DBL_MAX, -DBL_MAX, DBL_MAX, -0.25, 0) == 0.25);
    CHECK(offset(DBL_MAX, 2, 0, 0, 0, 0) == DBL_MAX);
    CHECK(offset(least, -least, 1, 1, 1, 0) == -least);
    CHECK(offset(least, -least, 1, 1, 0, 0) == 1 - 0x1p-53);
    CHECK(offset(least, 2.75, 0, 0, 0, 0) == 2 * least);
}

#include "selftest_narrow.h"
#include "selftest_network.h"
#include "selftest_soft.h"

int main(void)
{
    const sepcore_set *set;
    check_exact();
    for (int position = 0; (set = sepcore_supported(position)); position++) {
        printf("%s\n", set->name);
        check_narrow(set);
        check_soft(set);
        for (int round = 0; round < 2000; round++) {
            check_project(set, 1 + round % MOST_FEATURES, round % 2 ? SEPCORE_FLOAT32 : SEPCORE_FLOAT64);
            check_locate(set);
            check_network(set, round);
        }
    }
    printf("%ld checks hold, %ld do not\n", passed, failed);
    return failed != 0;
}
