/* The primitives for exact decisions, for the processor whose file came before this one. */
#include "primitives.h"

#include "locate.h"
#include "project.h"

#include "../columns.h"
#include "clearance.h"
#include "combine.h"
#include "estimate.h"
#include "quantise.h"
#include "rank.h"
#include "shares.h"
#include "step.h"

#include "filter.h"

TARGET static float block_to_columns(const sepcore_block *block, float *columns, ptrdiff_t pitch)
{
    /* There is nothing to prefetch, and an address that is not mapped would cost a walk of the page tables. */
    return to_columns(block, 0, columns, pitch, (sepcore_stream){(uintptr_t)columns, 0});
}

const sepcore_decide_primitives IN_SET(decide) = {
    .project = project,
    .locate = locate,
    .clearance = clearance,
    .to_columns = block_to_columns,
    .filter = filter_rows,
    .most_tree_edges = MOST_TREE_EDGES,
    .step = step,
    .emit = sepcore_emit,
    .exact_rank = sepcore_exact_rank,
};
