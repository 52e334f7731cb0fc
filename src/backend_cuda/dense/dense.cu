/* Products through cuBLAS and factorisations through cuSOLVER, each opened at first use.
 *
 * Their default math mode does not use TF32, unless NVIDIA_TF32_OVERRIDE forces it on the whole
 * process. Then f32 products run in cuBLAS's pedantic mode. cuSOLVER calls cuBLAS through a handle
 * that we cannot reach, so its f32 work is then done in f64, and rounded. */
#include "backend_cuda/gpu.cuh"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <stdlib.h>

struct gpuspk_cublas {
    cublasHandle_t handle;
    cudaStream_t stream;
    cublasMath_t mode;
    FUNCTION(cublasCreate_v2);
    FUNCTION(cublasDestroy_v2);
    FUNCTION(cublasSetStream_v2);
    FUNCTION(cublasSetMathMode);
    FUNCTION(cublasSgemm_v2);
    FUNCTION(cublasDgemm_v2);
    FUNCTION(cublasSgemv_v2);
    FUNCTION(cublasDgemv_v2);
    FUNCTION(cublasSgemmStridedBatched);
    FUNCTION(cublasDgemmStridedBatched);
    FUNCTION(cublasSgemvStridedBatched);
    FUNCTION(cublasDgemvStridedBatched);
    FUNCTION(cublasDtrsm_v2);
    /* C++ overloads these two names, so their types are spelled out. */
    cublasStatus_t (*cublasGemmEx)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                   int, const void *, const void *, cudaDataType, int, const void *,
                                   cudaDataType, int, const void *, void *, cudaDataType, int,
                                   cublasComputeType_t, cublasGemmAlgo_t);
    cublasStatus_t (*cublasGemmStridedBatchedEx)(cublasHandle_t, cublasOperation_t,
                                                 cublasOperation_t, int, int, int, const void *,
                                                 const void *, cudaDataType, int, long long,
                                                 const void *, cudaDataType, int, long long,
                                                 const void *, void *, cudaDataType, int, long long,
                                                 int, cublasComputeType_t, cublasGemmAlgo_t);
};

struct gpuspk_cusolver {
    cusolverDnHandle_t handle;
    FUNCTION(cusolverDnCreate);
    FUNCTION(cusolverDnDestroy);
    FUNCTION(cusolverDnSetStream);
    FUNCTION(cusolverDnXgetrf_bufferSize);
    FUNCTION(cusolverDnXgetrf);
    FUNCTION(cusolverDnXgetrs);
    FUNCTION(cusolverDnXgeqrf_bufferSize);
    FUNCTION(cusolverDnXgeqrf);
    FUNCTION(cusolverDnDormqr_bufferSize);
    FUNCTION(cusolverDnDormqr);
    FUNCTION(cusolverDnDgesvd_bufferSize);
    FUNCTION(cusolverDnDgesvd);
};

#define BLAS_TRY(call) TRY(gpuspk_vendor_status(blas->call, CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS"))
#define SOLVER_TRY(call)                                                                           \
    TRY(gpuspk_vendor_status(solver->call, CUSOLVER_STATUS_ALLOC_FAILED, "cuSOLVER"))

static gpuspk_status open_blas(gpuspk_context *ctx, gpuspk_dtype dtype) {
    TRY(make_state(&gpu_of(ctx)->blas));
    gpuspk_cublas *blas = gpu_of(ctx)->blas;
    if (!blas->handle) {
        TRY(gpuspk_refuse_capture(
            ctx, "a context's first dense product starts cuBLAS; run one before the capture"));
        const gpuspk_symbol symbols[] = {SYMBOL(blas, cublasCreate_v2),
                                         SYMBOL(blas, cublasDestroy_v2),
                                         SYMBOL(blas, cublasSetStream_v2),
                                         SYMBOL(blas, cublasSetMathMode),
                                         SYMBOL(blas, cublasSgemm_v2),
                                         SYMBOL(blas, cublasDgemm_v2),
                                         SYMBOL(blas, cublasSgemv_v2),
                                         SYMBOL(blas, cublasDgemv_v2),
                                         SYMBOL(blas, cublasSgemmStridedBatched),
                                         SYMBOL(blas, cublasDgemmStridedBatched),
                                         SYMBOL(blas, cublasSgemvStridedBatched),
                                         SYMBOL(blas, cublasDgemvStridedBatched),
                                         SYMBOL(blas, cublasDtrsm_v2),
                                         SYMBOL(blas, cublasGemmEx),
                                         SYMBOL(blas, cublasGemmStridedBatchedEx)};
        TRY(gpuspk_library_open(GPUSPK_CUDA_LIBRARIES,
                                "libcublas.so." NUMBER_TEXT(CUBLAS_VER_MAJOR),
                                "the CUDA toolkit's cuBLAS", symbols, GPUSPK_COUNT(symbols)));
        cublasHandle_t handle;
        BLAS_TRY(cublasCreate_v2(&handle));
        blas->handle = handle;
    }
    if (blas->stream != stream_of(ctx))
        BLAS_TRY(cublasSetStream_v2(blas->handle, stream_of(ctx)));
    blas->stream = stream_of(ctx);
    /* cuBLAS would otherwise add the parts of a split sum in the result's half type. */
    const cublasMath_t mode = is_half(dtype) ? CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
                              : dtype == GPUSPK_F32 && gpu_of(ctx)->tf32_forced
                                  ? CUBLAS_PEDANTIC_MATH
                                  : CUBLAS_DEFAULT_MATH;
    if (blas->mode != mode)
        BLAS_TRY(cublasSetMathMode(blas->handle, mode));
    blas->mode = mode;
    return GPUSPK_OK;
}

static gpuspk_status open_solver(gpuspk_context *ctx) {
    TRY(gpuspk_refuse_capture(ctx, "cuSOLVER does not support it"));
    TRY(make_state(&gpu_of(ctx)->solver));
    gpuspk_cusolver *solver = gpu_of(ctx)->solver;
    if (!solver->handle) {
        const gpuspk_symbol symbols[] = {SYMBOL(solver, cusolverDnCreate),
                                         SYMBOL(solver, cusolverDnDestroy),
                                         SYMBOL(solver, cusolverDnSetStream),
                                         SYMBOL(solver, cusolverDnXgetrf_bufferSize),
                                         SYMBOL(solver, cusolverDnXgetrf),
                                         SYMBOL(solver, cusolverDnXgetrs),
                                         SYMBOL(solver, cusolverDnXgeqrf_bufferSize),
                                         SYMBOL(solver, cusolverDnXgeqrf),
                                         SYMBOL(solver, cusolverDnDormqr_bufferSize),
                                         SYMBOL(solver, cusolverDnDormqr),
                                         SYMBOL(solver, cusolverDnDgesvd_bufferSize),
                                         SYMBOL(solver, cusolverDnDgesvd)};
        TRY(gpuspk_library_open(GPUSPK_CUDA_LIBRARIES,
                                "libcusolver.so." NUMBER_TEXT(CUSOLVER_VER_MAJOR),
                                "the CUDA toolkit's cuSOLVER", symbols, GPUSPK_COUNT(symbols)));
        cusolverDnHandle_t handle;
        SOLVER_TRY(cusolverDnCreate(&handle));
        solver->handle = handle;
    }
    SOLVER_TRY(cusolverDnSetStream(solver->handle, stream_of(ctx)));
    return GPUSPK_OK;
}

void gpuspk_cuda_close_dense(gpuspk_gpu *gpu) {
    if (gpu->blas && gpu->blas->handle)
        (void)gpu->blas->cublasDestroy_v2(gpu->blas->handle);
    if (gpu->solver && gpu->solver->handle)
        (void)gpu->solver->cusolverDnDestroy(gpu->solver->handle);
    free(gpu->blas);
    free(gpu->solver);
}

static cublasOperation_t operation(bool transposed) {
    return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

template <typename Real, typename Gemm, typename Gemv>
static cublasStatus_t call_blas(cublasHandle_t handle, Gemm gemm, Gemv gemv,
                                const gpuspk_product_job *job) {
    const Real alpha = (Real)job->alpha, beta = (Real)job->beta;
    const gpuspk_blas_operand &a = job->a, &b = job->b, &c = job->c;
    if (job->n == 1)
        return gemv(handle, operation(a.transposed), a.transposed ? job->k : job->m,
                    a.transposed ? job->m : job->k, &alpha, (const Real *)a.data, a.stride,
                    (const Real *)b.data, b.stride, &beta, (Real *)c.data, c.stride);
    return gemm(handle, operation(a.transposed), operation(b.transposed), job->m, job->n, job->k,
                &alpha, (const Real *)a.data, a.stride, (const Real *)b.data, b.stride, &beta,
                (Real *)c.data, c.stride);
}

template <typename Real, typename Gemm, typename Gemv>
static cublasStatus_t call_batched(cublasHandle_t handle, Gemm gemm, Gemv gemv,
                                   const gpuspk_product_job *job) {
    const Real alpha = (Real)job->alpha, beta = (Real)job->beta;
    const gpuspk_blas_operand &a = job->a, &b = job->b, &c = job->c;
    if (job->n == 1)
        return gemv(handle, operation(a.transposed), a.transposed ? job->k : job->m,
                    a.transposed ? job->m : job->k, &alpha, (const Real *)a.data, a.stride, a.step,
                    (const Real *)b.data, b.stride, b.step, &beta, (Real *)c.data, c.stride, c.step,
                    job->batch);
    return gemm(handle, operation(a.transposed), operation(b.transposed), job->m, job->n, job->k,
                &alpha, (const Real *)a.data, a.stride, a.step, (const Real *)b.data, b.stride,
                b.step, &beta, (Real *)c.data, c.stride, c.step, job->batch);
}

static gpuspk_status multiply_batch(const gpuspk_cublas *blas, const gpuspk_product_job *job) {
    return gpuspk_vendor_status(
        job->dtype == GPUSPK_F32
            ? call_batched<float>(blas->handle, blas->cublasSgemmStridedBatched,
                                  blas->cublasSgemvStridedBatched, job)
            : call_batched<double>(blas->handle, blas->cublasDgemmStridedBatched,
                                   blas->cublasDgemvStridedBatched, job),
        CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS");
}

static bool multiplies_half(gpuspk_context *ctx, gpuspk_dtype half) {
    return half == GPUSPK_F16 || gpu_of(ctx)->capability >= 80;
}

/* There is no gemv for the half types. Vectors become columns, or if their elements are apart, the
 * rows of c' = b' a'. */
static gpuspk_product_job with_matrices_for_vectors(gpuspk_product_job job) {
    if (job.b.stride == 1 && job.c.stride == 1) {
        job.b.stride = job.k;
        job.c.stride = job.m;
        return job;
    }
    const gpuspk_blas_operand matrix = job.a;
    job.a = job.b;
    job.b = matrix;
    job.b.transposed = !matrix.transposed;
    job.n = job.m;
    job.m = 1;
    return job;
}

static gpuspk_status multiply_halves(const gpuspk_cublas *blas, gpuspk_product_job job) {
    if (job.n == 1)
        job = with_matrices_for_vectors(job);
    const float alpha = (float)job.alpha, beta = (float)job.beta;
    const gpuspk_blas_operand &a = job.a, &b = job.b, &c = job.c;
    const cudaDataType factors = job.half == GPUSPK_F16 ? CUDA_R_16F : CUDA_R_16BF;
    const cudaDataType result = job.dtype == GPUSPK_F32 ? CUDA_R_32F : factors;
    if (job.batch == 1)
        BLAS_TRY(cublasGemmEx(blas->handle, operation(a.transposed), operation(b.transposed), job.m,
                              job.n, job.k, &alpha, a.data, factors, a.stride, b.data, factors,
                              b.stride, &beta, c.data, result, c.stride, CUBLAS_COMPUTE_32F,
                              CUBLAS_GEMM_DEFAULT));
    else
        BLAS_TRY(cublasGemmStridedBatchedEx(
            blas->handle, operation(a.transposed), operation(b.transposed), job.m, job.n, job.k,
            &alpha, a.data, factors, a.stride, a.step, b.data, factors, b.stride, b.step, &beta,
            c.data, result, c.stride, c.step, job.batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    return GPUSPK_OK;
}

static gpuspk_status product(gpuspk_context *ctx, const gpuspk_product_job *job) {
    TRY(open_blas(ctx, job->half ? job->half : job->dtype));
    const gpuspk_cublas *blas = gpu_of(ctx)->blas;
    if (job->half)
        return multiply_halves(blas, *job);
    if (job->batch > 1)
        return multiply_batch(blas, job);
    return gpuspk_vendor_status(
        job->dtype == GPUSPK_F32
            ? call_blas<float>(blas->handle, blas->cublasSgemm_v2, blas->cublasSgemv_v2, job)
            : call_blas<double>(blas->handle, blas->cublasDgemm_v2, blas->cublasDgemv_v2, job),
        CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS");
}

static cudaDataType type_of(const gpuspk_lu_job *job) {
    return job->dtype == GPUSPK_F32 ? CUDA_R_32F : CUDA_R_64F;
}

static gpuspk_status getrf(gpuspk_context *ctx, const gpuspk_lu_job *job, int *zero_pivot) {
    TRY(open_solver(ctx));
    const gpuspk_cusolver *solver = gpu_of(ctx)->solver;
    const cudaDataType type = type_of(job);
    size_t device_bytes, host_bytes;
    char *device_work, *host_work;
    int *info;
    SOLVER_TRY(cusolverDnXgetrf_bufferSize(solver->handle, NULL, job->n, job->n, type, job->factors,
                                           job->n, type, &device_bytes, &host_bytes));
    TRY(SCRATCH(ctx, (int64_t)device_bytes, device_work));
    TRY(HOST_SCRATCH(ctx, (int64_t)host_bytes, host_work));
    TRY(SCRATCH(ctx, 1, info));
    SOLVER_TRY(cusolverDnXgetrf(solver->handle, NULL, job->n, job->n, type, job->factors, job->n,
                                (int64_t *)job->pivots, type, device_work, device_bytes, host_work,
                                host_bytes, info));
    return ctx->memory->copy(ctx, GPUSPK_HOST, zero_pivot, GPUSPK_DEVICE, info, sizeof *info);
}

static gpuspk_status getrs(gpuspk_context *ctx, const gpuspk_lu_job *job, bool transposed,
                           int columns, void *sides) {
    TRY(open_solver(ctx));
    const gpuspk_cusolver *solver = gpu_of(ctx)->solver;
    int *info;
    TRY(SCRATCH(ctx, 1, info));
    SOLVER_TRY(cusolverDnXgetrs(solver->handle, NULL, operation(transposed), job->n, columns,
                                type_of(job), job->factors, job->n, (const int64_t *)job->pivots,
                                type_of(job), sides, job->n, info));
    return GPUSPK_OK;
}

/* Points *data to a temporary copy in f64 of its f32 elements. */
static gpuspk_status widen(gpuspk_context *ctx, void **data, int64_t count) {
    void *narrow = *data;
    TRY(gpuspk_scratch(ctx, count, sizeof(double), data));
    return convert_elements(ctx, *data, GPUSPK_F64, narrow, GPUSPK_F32, count);
}

static gpuspk_status factorise(gpuspk_context *ctx, const gpuspk_lu_job *job, int *zero_pivot) {
    if (job->dtype != GPUSPK_F32 || !gpu_of(ctx)->tf32_forced)
        return getrf(ctx, job, zero_pivot);
    const int64_t elements = (int64_t)job->n * job->n;
    gpuspk_lu_job wide = {GPUSPK_F64, job->n, job->factors, job->pivots};
    TRY(widen(ctx, &wide.factors, elements));
    TRY(getrf(ctx, &wide, zero_pivot));
    return convert_elements(ctx, job->factors, GPUSPK_F32, wide.factors, GPUSPK_F64, elements);
}

static gpuspk_status solve(gpuspk_context *ctx, const gpuspk_lu_job *job, bool transposed,
                           int columns, void *sides) {
    if (job->dtype != GPUSPK_F32 || !gpu_of(ctx)->tf32_forced)
        return getrs(ctx, job, transposed, columns, sides);
    const gpuspk_object *mark = ctx->temporaries;
    const int64_t elements = (int64_t)job->n * columns;
    gpuspk_lu_job wide = {GPUSPK_F64, job->n, job->factors, job->pivots};
    void *wide_sides = sides;
    TRY(widen(ctx, &wide.factors, (int64_t)job->n * job->n));
    TRY(widen(ctx, &wide_sides, elements));
    TRY(getrs(ctx, &wide, transposed, columns, wide_sides));
    TRY(convert_elements(ctx, sides, GPUSPK_F32, wide_sides, GPUSPK_F64, elements));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status factorise_qr(gpuspk_context *ctx, const gpuspk_qr_job *job) {
    TRY(open_solver(ctx));
    const gpuspk_cusolver *solver = gpu_of(ctx)->solver;
    size_t device_bytes, host_bytes;
    char *device_work, *host_work;
    int *info;
    SOLVER_TRY(cusolverDnXgeqrf_bufferSize(solver->handle, NULL, job->m, job->n, CUDA_R_64F,
                                           job->factors, job->m, CUDA_R_64F, job->reflectors,
                                           CUDA_R_64F, &device_bytes, &host_bytes));
    TRY(SCRATCH(ctx, (int64_t)device_bytes, device_work));
    TRY(HOST_SCRATCH(ctx, (int64_t)host_bytes, host_work));
    TRY(SCRATCH(ctx, 1, info));
    SOLVER_TRY(cusolverDnXgeqrf(solver->handle, NULL, job->m, job->n, CUDA_R_64F, job->factors,
                                job->m, CUDA_R_64F, job->reflectors, CUDA_R_64F, device_work,
                                device_bytes, host_work, host_bytes, info));
    return ctx->memory->synchronize(ctx); /* the host's workspace is a temporary */
}

static gpuspk_status reflect(gpuspk_context *ctx, const gpuspk_qr_job *job, bool transposed,
                             int columns, double *sides) {
    TRY(open_solver(ctx));
    const gpuspk_cusolver *solver = gpu_of(ctx)->solver;
    int length, *info;
    double *work;
    SOLVER_TRY(cusolverDnDormqr_bufferSize(solver->handle, CUBLAS_SIDE_LEFT, operation(transposed),
                                           job->m, columns, job->n, job->factors, job->m,
                                           job->reflectors, sides, job->m, &length));
    TRY(SCRATCH(ctx, length, work));
    TRY(SCRATCH(ctx, 1, info));
    SOLVER_TRY(cusolverDnDormqr(solver->handle, CUBLAS_SIDE_LEFT, operation(transposed), job->m,
                                columns, job->n, job->factors, job->m, job->reflectors, sides,
                                job->m, work, length, info));
    return GPUSPK_OK;
}

static gpuspk_status solve_triangle(gpuspk_context *ctx, const gpuspk_qr_job *job, bool transposed,
                                    int columns, double *sides) {
    TRY(open_blas(ctx, GPUSPK_F64));
    const gpuspk_cublas *blas = gpu_of(ctx)->blas;
    const double one = 1;
    BLAS_TRY(cublasDtrsm_v2(blas->handle, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER,
                            operation(transposed), CUBLAS_DIAG_NON_UNIT, job->n, columns, &one,
                            job->factors, job->m, sides, job->m));
    return GPUSPK_OK;
}

static gpuspk_status decompose(gpuspk_context *ctx, const gpuspk_svd_job *job, int *unconverged) {
    TRY(open_solver(ctx));
    const gpuspk_cusolver *solver = gpu_of(ctx)->solver;
    int length, *info;
    double *work, *remainder;
    SOLVER_TRY(cusolverDnDgesvd_bufferSize(solver->handle, job->n, job->n, &length));
    TRY(SCRATCH(ctx, length, work));
    TRY(SCRATCH(ctx, job->n, remainder));
    TRY(SCRATCH(ctx, 1, info));
    SOLVER_TRY(cusolverDnDgesvd(solver->handle, 'A', 'A', job->n, job->n, job->matrix, job->n,
                                job->values, job->left, job->n, job->right, job->n, work, length,
                                remainder, info));
    return ctx->memory->copy(ctx, GPUSPK_HOST, unconverged, GPUSPK_DEVICE, info, sizeof *info);
}

const gpuspk_dense_table gpuspk_cuda_dense = {GPUSPK_I64,     tuning::dense::PANEL_ELEMENTS,
                                              product,        factorise,
                                              solve,          nullptr,
                                              factorise_qr,   reflect,
                                              solve_triangle, decompose,
                                              nullptr,        multiplies_half};
