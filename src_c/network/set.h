/* The primitives of a network, for the processor whose file came before this one. */
#include "../shuffle.h"
#include "primitives.h"

#include "pick.h"

#include "arguments.h"
#include "mix.h"
#include "mix_columns.h"
#include "sigmoid.h"
#include "units.h"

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
