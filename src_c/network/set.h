/* The primitives of a network, for the processor whose file came before this one. */
#include "../shuffle.h"
#include "primitives.h"

#include "lanes.h"
#include "sigmoid.h"

#include "arguments.h"
#include "mix_columns.h"
#include "units.h"

#if LANES <= 4
#include "mix.h"
#else
/* Rows of outputs are short and seldom aligned, so AVX2's vectors waste less and straddle fewer cache lines. */
extern const sepcore_network_primitives sepcore_network_avx2;

static ptrdiff_t chunk_lanes(ptrdiff_t n_outputs, sepcore_type type)
{
    return sepcore_network_avx2.chunk_lanes(n_outputs, type);
}

static void mix(const sepcore_mixer *mixer, const sepcore_units *units, char *out, sepcore_stream ahead)
{
    sepcore_network_avx2.mix(mixer, units, out, ahead);
}
#endif

TARGET static int all_between(const double *z, ptrdiff_t n_rows, double low, double high)
{
    vec least = splat(INFINITY), most = -least;
    for (ptrdiff_t row = 0; row < n_rows; row += LANES)
        least = at_most(load(z + row), least), most = at_least(load(z + row), most);
    return !any_set((bits)(least <= low) | (bits)(most >= high));
}

const sepcore_network_primitives IN_SET(network) = {
    .all_between = all_between,
    .add_units = add_units,
    .weigh = weigh,
    .chunk_lanes = chunk_lanes,
    .mix = mix,
    .mix_columns = mix_columns,
};
