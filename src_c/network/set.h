/* The primitives of a network, for the processor whose file came before this one. */
#include "../lanes.h"
#include "primitives.h"

#include "mix.h"
#include "project_pair.h"
#include "sigmoid.h"
#include "units.h"

const sepcore_network_primitives IN_SET(network) = {
    .project_pair = project_pair,
    .add_units = add_units,
    .weigh = weigh,
    .chunk_lanes = chunk_lanes,
    .mix = mix,
};
