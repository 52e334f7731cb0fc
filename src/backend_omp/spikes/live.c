/* Live matching. Threads share the templates' scores if there are many, and one runs the pursuit.
 */
#include "kernels/spikes/live.h"
#include "backend_omp/cpu.h"

typedef struct {
    const gpuspk_cpu_kernels *kernels;
    const gpuspk_live_search *live;
} extending;

static void extend_templates(const void *job, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const extending *j = job;
    for (int32_t place = (int32_t)begin; place < end; place++)
        j->kernels->extend(j->live, place);
}

static gpuspk_status extend(gpuspk_context *ctx, const gpuspk_live_search *live) {
    const int64_t count = live->trial.bank.count;
    gpuspk_parallel_ranges(workers_for(ctx->threads, count, LIVE_GRAIN), count, extend_templates,
                           &(extending){kernels_of(ctx), live});
    return GPUSPK_OK;
}

static gpuspk_status pursue(gpuspk_context *ctx, const gpuspk_live_search *live) {
    kernels_of(ctx)->pursue(live);
    return GPUSPK_OK;
}

const gpuspk_live_table gpuspk_omp_live = {extend, pursue};
