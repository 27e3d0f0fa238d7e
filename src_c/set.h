/* Every primitive, compiled for the processor whose file includes this one. */
#include "vector.h"

#include "locate.h"
#include "mix.h"
#include "project.h"
#include "project_pair.h"
#include "sigmoid.h"
#include "units.h"

#include "clearance.h"
#include "convert.h"
#include "estimate.h"
#include "rank.h"
#include "step.h"

#include "soft.h"

#define PRIMITIVES(set_name) { \
    .name = set_name, \
    .project = project, \
    .locate = locate, \
    .clearance = clearance, \
    .to_columns = to_columns, \
    .estimate_columns = estimate_columns, \
    .estimate_pairs = estimate_pairs, \
    .estimate_rows = estimate_rows, \
    .rank = rank_estimates, \
    .find_unsure = find_unsure, \
    .write_bytes = write_bytes, \
    .step = step, \
    .project_pair = project_pair, \
    .add_units = add_units, \
    .weigh = weigh, \
    .chunk_lanes = chunk_lanes, \
    .mix = mix, \
    .project_with_error = project_with_error, \
    .posteriors = posteriors, \
    .log_ratios = log_ratios, \
    .interpolate = interpolate, \
}
