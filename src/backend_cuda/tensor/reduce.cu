/* Reductions, as a fixed tree. Each pass cuts the reduced axis into pieces and leaves one partial
 * result for each, until one is left. A piece belongs to a warp where the axis runs along memory,
 * and otherwise to a thread. Main memory bounds the first pass. */
#include "backend_cuda/gpu.cuh"

using namespace tuning::reduce;

template <int OP, typename Real>
static __device__ inline gpuspk_partial as_partial(Real x, int64_t index) {
    return partial_of(OP, x, (double)index);
}

template <int OP>
static __device__ inline gpuspk_partial as_partial(gpuspk_partial x, int64_t) {
    return x;
}

/* Writes [piece][result] to `partials`, or the job's results if that is NULL. */
template <int OP, typename Source>
static __global__ void reduce_pieces(gpuspk_reduce_job job, int team, int length, int64_t pieces,
                                     gpuspk_partial *partials) {
    enum { AT_ONCE = sizeof(Source) > sizeof(double) ? 4 : 16 };
    const int64_t results = job.shape[0] * job.shape[1] * job.shape[2],
                  task = thread_number() / team;
    if (task >= results * pieces)
        return;
    const int64_t result = task % results;
    const int64_t begin = task / results * length, end = min64(begin + length, job.shape[3]);
    const Source *source = (const Source *)job.data + offset_of_result(&job, result);
    gpuspk_partial sum = partial_of_nothing(OP);
    int64_t first = begin + threadIdx.x % team;
    const int64_t step = team * job.strides[3];
    source += first * job.strides[3];
    for (; first + (AT_ONCE - 1) * team < end; first += AT_ONCE * team) {
        Source x[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++, source += step)
            x[i] = *source;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            sum = merge_partials(OP, sum, as_partial<OP>(x[i], first + i * team));
    }
    for (; first < end; first += team, source += step)
        sum = merge_partials(OP, sum, as_partial<OP>(*source, first));
    for (int distance = team / 2; distance > 0; distance /= 2)
        sum = merge_partials(OP, sum,
                             {__shfl_down_sync(ALL_LANES, sum.value, distance),
                              __shfl_down_sync(ALL_LANES, sum.second, distance),
                              __shfl_down_sync(ALL_LANES, sum.third, distance)});
    if (threadIdx.x % team != 0)
        return;
    if (partials)
        partials[task] = sum;
    else
        job.results[result] = result_of(OP, sum);
}

template <int OP>
static gpuspk_status reduce(gpuspk_context *ctx, gpuspk_reduce_job job) {
    const int64_t results = job.shape[0] * job.shape[1] * job.shape[2];
    auto kernel = job.dtype == GPUSPK_F32 ? reduce_pieces<OP, float> : reduce_pieces<OP, double>;
    ctx->path = reduces_along(&job) ? "along" : "across";
    for (int along = ALONG_PIECE;;
         along = PARTIAL_PIECE, kernel = reduce_pieces<OP, gpuspk_partial>) {
        const int team = reduces_along(&job) ? WARP : 1, length = team == 1 ? ACROSS_PIECE : along;
        const int64_t pieces = ceil_div(job.shape[3], length);
        gpuspk_partial *partials = NULL;
        if (pieces > 1)
            TRY(SCRATCH(ctx, pieces * results, partials));
        TRY(launch(ctx, kernel, blocks_for(pieces * results * team, THREADS), THREADS, 0, job, team,
                   length, pieces, partials));
        if (pieces == 1)
            return GPUSPK_OK;
        job = {OP, job.dtype, partials, {1, 1, results, pieces}, {0, 0, 1, results}, job.results};
    }
}

gpuspk_status gpuspk_cuda_reduce(gpuspk_context *ctx, const gpuspk_reduce_job *job) {
#define OP_CASE(OP)                                                                                \
    if (job->op == (OP))                                                                           \
        return reduce<OP>(ctx, *job);
    GPUSPK_EACH_REDUCTION(OP_CASE)
    return GPUSPK_OK;
}
