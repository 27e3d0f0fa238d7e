/* The primitives of a network, for the processor whose file came before this one. */
#include "../shuffle.h"
#include "primitives.h"

#include "pick.h"

#include "arguments.h"
#include "mix.h"
#include "mix_columns.h"
#include "sigmoid.h"
#include "units.h"

const sepcore_network_primitives IN_SET(network) = {
    .add_units = add_units,
    .weigh = weigh,
    .chunk_lanes = chunk_lanes,
    .mix = mix,
    .mix_columns = mix_columns,
};
