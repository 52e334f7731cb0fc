/* The solvers' passes. A fixed grid strides over the elements. The block that finishes last adds
 * the blocks' sums in order, and one of its threads runs the scalar program, so a pass is one
 * launch. Memory bandwidth bounds it. */
#include "backend_cuda/gpu.cuh"
#include "kernels/solver/program.h"
#include "kernels/solver/proximal.h"
#include "kernels/solver/scales.h"

using namespace tuning::solver;

static __device__ inline gpuspk_sums sums_of_warp(gpuspk_sums sums) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        sums = plus(sums, {__shfl_xor_sync(ALL_LANES, sums.first, distance),
                           __shfl_xor_sync(ALL_LANES, sums.second, distance),
                           __shfl_xor_sync(ALL_LANES, sums.third, distance)});
    return sums;
}

static __device__ inline gpuspk_sums sums_of_block(gpuspk_sums sums) {
    __shared__ gpuspk_sums of_warps[THREADS / WARP];
    const unsigned lane = threadIdx.x % WARP;
    sums = sums_of_warp(sums);
    if (lane == 0)
        of_warps[threadIdx.x / WARP] = sums;
    __syncthreads();
    return sums_of_warp(lane < THREADS / WARP ? of_warps[lane] : gpuspk_sums{});
}

/* A program travels among the kernel's parameters, so that a captured graph holds its own copy. */
struct program_by_value {
    int length;
    gpuspk_scalar_instruction instructions[GPUSPK_MOST_INSTRUCTIONS];
};

/* The last block to arrive gets the sums of all. It runs the program on a copy of the registers in
 * shared memory, since each instruction may wait for the one before. */
static __device__ inline void finish_pass(const gpuspk_pass_job &job,
                                          const program_by_value &program, gpuspk_sums sums,
                                          gpuspk_sums *of_blocks) {
    extern __shared__ double registers[];
    sums = sums_of_block(sums);
    bool last = false;
    if (threadIdx.x == 0) {
        of_blocks[blockIdx.x] = sums;
        __threadfence();
        last = atomicInc(&job.state->arrivals, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    if (!__syncthreads_or(last))
        return;
    for (int i = (int)threadIdx.x; i < job.registers; i += THREADS)
        registers[i] = job.state->registers[i];
    sums = {};
    for (unsigned i = threadIdx.x; i < gridDim.x; i += THREADS) {
        const volatile gpuspk_sums *part = of_blocks + i;
        sums = plus(sums, {part->first, part->second, part->third});
    }
    sums = sums_of_block(sums); /* its barrier also completes the copy */
    if (last)
        run_program(&job, program.instructions, program.length, sums, registers);
    __syncthreads();
    for (int i = (int)threadIdx.x; i < job.registers; i += THREADS)
        job.state->registers[i] = registers[i];
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a template
#define DEFINE_PASS(name, sum_count, backwards)                                                    \
    template <typename real>                                                                       \
    static __global__ void __launch_bounds__(                                                      \
        THREADS,                                                                                   \
        resident_blocks(THREADS, sizeof(real) == 4 ? BLOCKS_PER_MULTIPROCESSOR : F64_BLOCKS))      \
        pass_##name(int64_t count, const __grid_constant__ gpuspk_pass_job job,                    \
                    const __grid_constant__ program_by_value program, gpuspk_sums *of_blocks) {    \
        const gpuspk_coefficients k = coefficients_of(&job);                                       \
        if (!pass_runs(&job))                                                                      \
            return;                                                                                \
        gpuspk_sums sums = {};                                                                     \
        for (int64_t i = thread_number(); i < count; i += thread_count())                          \
            sums = plus(sums, name<real>(&job, k, backwards ? count - 1 - i : i));                 \
        sums = {sum_count > 0 ? sums.first : 0, sum_count > 1 ? sums.second : 0,                   \
                sum_count > 2 ? sums.third : 0}; /* so that the others take no registers */        \
        if (program.length > 0)                                                                    \
            finish_pass(job, program, sums, of_blocks);                                            \
    }
// NOLINTEND(bugprone-macro-parentheses)
GPUSPK_EACH_PASS(DEFINE_PASS)

static gpuspk_status run_pass(gpuspk_context *ctx, gpuspk_pass pass, int64_t count,
                              const gpuspk_pass_job *job, gpuspk_scalar_program program) {
#define BOTH_TYPES(name, sum_count, backwards) {pass_##name<float>, pass_##name<double>},
    static void (*const kernels[][2])(int64_t, gpuspk_pass_job, program_by_value,
                                      gpuspk_sums *) = {GPUSPK_EACH_PASS(BOTH_TYPES)};
    const int64_t blocks = min64(blocks_for(count, THREADS),
                                 (int64_t)BLOCKS_PER_MULTIPROCESSOR * gpu_of(ctx)->multiprocessors);
    program_by_value copy = {program.length, {}};
    for (int i = 0; i < program.length; i++)
        copy.instructions[i] = program.instructions[i];
    gpuspk_sums *of_blocks;
    TRY(SCRATCH(ctx, blocks, of_blocks));
    return launch(ctx, kernels[pass][job->dtype == GPUSPK_F64], (unsigned)blocks, THREADS,
                  job->registers * (int64_t)sizeof(double), count, *job, copy, of_blocks);
}

const gpuspk_solver_table gpuspk_cuda_solver = {
    ITERATIONS_PER_SYNC,   false, FEW_ENTRIES, LAUNCH_BOUND_ENTRIES, run_pass, NULL, NULL,
    gpuspk_cuda_substitute};
