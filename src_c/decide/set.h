/* The primitives for exact decisions, for the processor whose file came before this one. */
#include "primitives.h"

#include "locate.h"
#include "project.h"

#include "clearance.h"
#include "convert.h"
#include "estimate.h"
#include "rank.h"
#include "step.h"

const sepcore_decide_primitives IN_SET(decide) = {
    .project = project,
    .locate = locate,
    .clearance = clearance,
    .to_columns = to_columns,
    .estimate_columns = estimate_columns,
    .estimate_pairs = estimate_pairs,
    .estimate_rows = estimate_rows,
    .rank = rank_estimates,
    .find_unsure = find_unsure,
    .write_bytes = write_bytes,
    .step = step,
};
