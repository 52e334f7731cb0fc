/* A layer as a dense product in cuBLASLt, which is opened at first use. Its epilogue adds the bias
 * and applies ReLU. Other activations take a pass of their own over sums in f32. */
#include "backend_cuda/network/tiles/tiles.cuh"

#include <cublasLt.h>
#include <stdlib.h>

struct gpuspk_cublas_lt {
    cublasLtHandle_t handle;
    FUNCTION(cublasLtCreate);
    FUNCTION(cublasLtDestroy);
    FUNCTION(cublasLtMatmulDescInit_internal);
    FUNCTION(cublasLtMatmulDescSetAttribute);
    FUNCTION(cublasLtMatrixLayoutInit_internal);
    FUNCTION(cublasLtMatmulPreferenceInit_internal);
    FUNCTION(cublasLtMatmulPreferenceSetAttribute);
    FUNCTION(cublasLtMatmulAlgoGetHeuristic);
    FUNCTION(cublasLtMatmul);
};

#define LT_TRY(call) TRY(gpuspk_vendor_status(lt->call, CUBLAS_STATUS_ALLOC_FAILED, "cuBLASLt"))

static gpuspk_status open_library(gpuspk_context *ctx) {
    TRY(make_state(&gpu_of(ctx)->blas_lt));
    gpuspk_cublas_lt *lt = gpu_of(ctx)->blas_lt;
    if (lt->handle)
        return GPUSPK_OK;
    TRY(gpuspk_refuse_capture(
        ctx, "a context's first dense layer starts cuBLASLt; run one before the capture"));
    const gpuspk_symbol symbols[] = {SYMBOL(lt, cublasLtCreate),
                                     SYMBOL(lt, cublasLtDestroy),
                                     SYMBOL(lt, cublasLtMatmulDescInit_internal),
                                     SYMBOL(lt, cublasLtMatmulDescSetAttribute),
                                     SYMBOL(lt, cublasLtMatrixLayoutInit_internal),
                                     SYMBOL(lt, cublasLtMatmulPreferenceInit_internal),
                                     SYMBOL(lt, cublasLtMatmulPreferenceSetAttribute),
                                     SYMBOL(lt, cublasLtMatmulAlgoGetHeuristic),
                                     SYMBOL(lt, cublasLtMatmul)};
    TRY(gpuspk_library_open(GPUSPK_CUDA_LIBRARIES, "libcublasLt.so." NUMBER_TEXT(CUBLAS_VER_MAJOR),
                            "the CUDA toolkit's cuBLAS", symbols, GPUSPK_COUNT(symbols)));
    cublasLtHandle_t handle;
    LT_TRY(cublasLtCreate(&handle));
    lt->handle = handle;
    return GPUSPK_OK;
}

void gpuspk_cuda_close_network(gpuspk_gpu *gpu) {
    if (gpu->blas_lt && gpu->blas_lt->handle)
        (void)gpu->blas_lt->cublasLtDestroy(gpu->blas_lt->handle);
    free(gpu->blas_lt);
}

static cudaDataType_t type_of(gpuspk_dtype dtype) {
    return dtype == GPUSPK_F16 ? CUDA_R_16F : dtype == GPUSPK_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

static uint32_t alignment_of(const void *data, int64_t pitch, gpuspk_dtype dtype) {
    const uintptr_t bits = (uintptr_t)data | (uintptr_t)(pitch * gpuspk_dtype_size(dtype)) | 256;
    return (uint32_t)(bits & -bits);
}

/* Parts of a sum may be added only in f32 and in a fixed order. */
static gpuspk_status state_preference(const gpuspk_cublas_lt *lt, const dense_layer_job *job,
                                      gpuspk_dtype out_type, size_t workspace_bytes,
                                      cublasLtMatmulPreferenceOpaque_t *preference) {
    const uint32_t out = alignment_of(job->out, job->out_pitch, out_type);
    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        uint32_t value;
    } wishes[] = {
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
         alignment_of(job->weights, job->weight_pitch, job->dtype)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
         alignment_of(job->in, job->in_pitch, job->dtype)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out}};
    LT_TRY(cublasLtMatmulPreferenceInit_internal(preference, sizeof *preference));
    for (const auto &wish : wishes)
        LT_TRY(cublasLtMatmulPreferenceSetAttribute(preference, wish.name, &wish.value,
                                                    sizeof wish.value));
    LT_TRY(cublasLtMatmulPreferenceSetAttribute(preference,
                                                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                &workspace_bytes, sizeof workspace_bytes));
    return GPUSPK_OK;
}

/* cuBLAS stores by columns, so this is out' = weights in'. */
static gpuspk_status multiply(gpuspk_context *ctx, const dense_layer_job *job,
                              gpuspk_dtype out_type, cublasLtEpilogue_t epilogue) {
    const gpuspk_cublas_lt *lt = gpu_of(ctx)->blas_lt;
    const uint64_t rows = (uint64_t)job->rows, inputs = (uint64_t)job->inputs,
                   outputs = (uint64_t)job->outputs;
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const bool forced = job->dtype == GPUSPK_F32 && gpu_of(ctx)->tf32_forced;
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t weights, in, out;
    cublasLtMatmulPreferenceOpaque_t preference;
    LT_TRY(cublasLtMatmulDescInit_internal(&product, sizeof product,
                                           job->tf32 && gpu_of(ctx)->capability >= 80
                                               ? CUBLAS_COMPUTE_32F_FAST_TF32
                                           : forced ? CUBLAS_COMPUTE_32F_PEDANTIC
                                                    : CUBLAS_COMPUTE_32F,
                                           CUDA_R_32F));
    LT_TRY(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                          sizeof transposed));
    LT_TRY(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                          sizeof epilogue));
    if (epilogue != CUBLASLT_EPILOGUE_DEFAULT)
        LT_TRY(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                              &job->typed_biases, sizeof job->typed_biases));
    LT_TRY(cublasLtMatrixLayoutInit_internal(&weights, sizeof weights, type_of(job->dtype), inputs,
                                             outputs, job->weight_pitch));
    LT_TRY(cublasLtMatrixLayoutInit_internal(&in, sizeof in, type_of(job->dtype), inputs, rows,
                                             job->in_pitch));
    LT_TRY(cublasLtMatrixLayoutInit_internal(&out, sizeof out, type_of(out_type), outputs, rows,
                                             job->out_pitch));
    const int64_t room = tuning::tiles::WORKSPACE_BYTES;
    const size_t workspace_bytes = gpuspk_pool_allowance(ctx) < room ? 0 : room;
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    TRY(state_preference(lt, job, out_type, workspace_bytes, &preference));
    LT_TRY(cublasLtMatmulAlgoGetHeuristic(lt->handle, &product, &weights, &in, &out, &out,
                                          &preference, 1, &best, &found));
    if (found == 0)
        return FAIL(GPUSPK_ERROR_UNAVAILABLE, "cuBLASLt has no product in %s for the %s",
                    gpuspk_dtype_name(job->dtype), ctx->device_name);
    char *workspace = NULL;
    if (best.workspaceSize > 0)
        TRY(SCRATCH(ctx, room, workspace));
    const float one = 1, zero = 0;
    LT_TRY(cublasLtMatmul(lt->handle, &product, &one, job->weights, &weights, job->in, &in, &zero,
                          job->out, &out, job->out, &out, &best.algo, workspace,
                          workspace ? workspace_bytes : 0, stream_of(ctx)));
    return GPUSPK_OK;
}

/* A block takes some outputs of one row at a time. Memory bounds it. */
static __global__ void activate_sums(const __grid_constant__ dense_layer_job job,
                                     const float *sums) {
    const int64_t output = thread_number();
    if (output >= job.outputs)
        return;
    const float bias = job.biases[output];
#pragma unroll 4
    for (int64_t row = blockIdx.y; row < job.rows; row += gridDim.y)
        store_activation(job.out, job.dtype, row * job.out_pitch + output,
                         activate(job.rule, sums[row * job.outputs + output], bias, job.cap));
}

/* Some of cuBLASLt's kernels turn NaN into 0 in ReLU, and some round a sum to half before they add
 * the bias. Those for aligned matrices on compute capability 9.0 were found to do neither. */
static bool fuses_activation(const gpuspk_context *ctx, const dense_layer_job *job) {
    const int64_t size = gpuspk_dtype_size(job->dtype);
    const bool aligned = (job->inputs * size) % 16 == 0 && (job->outputs * size) % 16 == 0 &&
                         alignment_of(job->weights, job->weight_pitch, job->dtype) >= 16 &&
                         alignment_of(job->in, job->in_pitch, job->dtype) >= 16 &&
                         alignment_of(job->out, job->out_pitch, job->dtype) >= 16;
    const bool trusted = aligned && gpu_of(ctx)->capability == 90 && (job->tf32 || size == 2);
    if ((uintptr_t)job->typed_biases % 16 != 0 || job->outputs == 1)
        return false;
    return job->rule == GPUSPK_RULE_NONE ? trusted || job->dtype == GPUSPK_F32
                                         : trusted && job->rule == GPUSPK_RULE_RELU;
}

gpuspk_status gpuspk_cuda_dense_layer(gpuspk_context *ctx, const dense_layer_job *job) {
    TRY(open_library(ctx));
    if (fuses_activation(ctx, job))
        return multiply(ctx, job, job->dtype,
                        job->rule == GPUSPK_RULE_RELU ? CUBLASLT_EPILOGUE_RELU_BIAS
                                                      : CUBLASLT_EPILOGUE_BIAS);
    enum { THREADS = 256, ROWS = 8 };
    dense_layer_job bare = *job;
    float *sums;
    TRY(SCRATCH(ctx, job->rows * job->outputs, sums));
    bare.out = sums;
    bare.out_pitch = job->outputs;
    TRY(multiply(ctx, &bare, GPUSPK_F32, CUBLASLT_EPILOGUE_DEFAULT));
    const dim3 blocks(blocks_for(job->outputs, THREADS),
                      (unsigned)min64(ceil_div(job->rows, ROWS), UINT16_MAX));
    return launch(ctx, activate_sums, blocks, THREADS, 0, *job, sums);
}
