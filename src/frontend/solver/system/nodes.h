/* Multigrid needs to know how many consecutive unknowns share a node. In elasticity the matrix
 * shows that: moving every node alike in one direction takes no force, except near the supports. */
#ifndef GPUSPK_FRONTEND_SOLVER_SYSTEM_NODES_H
#define GPUSPK_FRONTEND_SOLVER_SYSTEM_NODES_H

#include "frontend/solver/operator.h"

/* Gives 3 or 2 if most rows of a sparse operator map such a motion to 0, and else 0. Waits. */
gpuspk_status gpuspk_find_block_size(const gpuspk_operator *op, int64_t *block_size);

#endif
