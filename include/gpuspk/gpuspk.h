/* The whole public API of gpuspk. The rules that all calls share are in base.h. */
#ifndef GPUSPK_GPUSPK_H
#define GPUSPK_GPUSPK_H

#include "base.h"
#include "context.h"
#include "dense.h"
#include "host.h"
#include "io.h"
#include "network.h"
#include "network/challenge.h"
#include "network/modules.h"
#include "solver.h"
#include "solver/operator.h"
#include "solver/system.h"
#include "sparse.h"
#include "sparse/algebra.h"
#include "sparse/triangle.h"
#include "spikes.h"
#include "spikes/matcher.h"
#include "spikes/preprocessor.h"
#include "spikes/recording.h"
#include "spikes/simulation.h"
#include "spikes/sorter.h"
#include "spikes/sorting.h"
#include "team.h"
#include "tensor.h"
#include "tensor/assign.h"
#include "tensor/expr.h"
#include "tensor/reduce.h"
#include "tomography.h"
#include "tomography/geometry.h"

#endif
