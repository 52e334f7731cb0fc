/* A times A through cuSPARSE's three algorithms. Its memory comes from a pool that keeps it. */
#include "peers/cusparse.cuh"

struct square_peer : cusparse_matrix {
    using cusparse_matrix::cusparse_matrix;
    int n = 0;
    cusparseSpGEMMAlg_t method = {};
    sparse_outcome *outcome = NULL;
    cusparseSpMatDescr_t c = NULL;
    cusparseSpGEMMDescr_t plan = NULL;
    std::vector<void *> taken;
    int64_t bytes_taken = 0;

    bool take(size_t bytes, void **data) {
        if (cudaMallocAsync(data, bytes + 1, 0) != cudaSuccess)
            return (void)cudaGetLastError(), false;
        taken.push_back(*data);
        bytes_taken += (int64_t)bytes;
        return true;
    }
};

#define ARGUMENTS(p)                                                                               \
    (p)->handle, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE,               \
        (p)->number(1), (p)->a, (p)->a, (p)->number(0), (p)->c, (p)->type, (p)->method, (p)->plan

static bool compute(square_peer *p, void *offsets) {
    const float chunk = 0.2F;
    size_t sizes[3] = {};
    void *buffers[3] = {}, *columns, *values;
    if (cusparseSpGEMM_workEstimation(ARGUMENTS(p), &sizes[0], NULL) ||
        !p->take(sizes[0], &buffers[0]) ||
        cusparseSpGEMM_workEstimation(ARGUMENTS(p), &sizes[0], buffers[0]))
        return false;
    if (p->method == CUSPARSE_SPGEMM_ALG1
            ? cusparseSpGEMM_compute(ARGUMENTS(p), &sizes[1], NULL) != 0
            : cusparseSpGEMM_estimateMemory(ARGUMENTS(p), chunk, &sizes[2], NULL, NULL) ||
                  !p->take(sizes[2], &buffers[2]) ||
                  cusparseSpGEMM_estimateMemory(ARGUMENTS(p), chunk, &sizes[2], buffers[2],
                                                &sizes[1]))
        return false;
    if (!p->take(sizes[1], &buffers[1]) ||
        cusparseSpGEMM_compute(ARGUMENTS(p), &sizes[1], buffers[1]))
        return false;
    int64_t rows, cols, *entries = &p->outcome->entries;
    MUST(cusparseSpMatGetSize(p->c, &rows, &cols, entries));
    return p->take((size_t)*entries * sizeof(int), &columns) &&
           p->take((size_t)(*entries * p->size), &values) &&
           !cusparseCsrSetPointers(p->c, offsets, columns, values) &&
           !cusparseSpGEMM_copy(ARGUMENTS(p));
}

static bool square(square_peer *p) {
    void *offsets = NULL;
    p->bytes_taken = 0;
    MUST(!p->take(((size_t)p->n + 1) * sizeof(int), &offsets));
    MUST(cusparseCreateCsr(&p->c, p->n, p->n, 0, offsets, NULL, NULL, CUSPARSE_INDEX_32I,
                           CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, p->type));
    MUST(cusparseSpGEMM_createDescr(&p->plan));
    const bool done = compute(p, offsets);
    MUST(cusparseSpGEMM_destroyDescr(p->plan));
    MUST(cusparseDestroySpMat(p->c));
    for (void *data : p->taken)
        MUST(cudaFreeAsync(data, 0));
    p->taken.clear();
    p->outcome->peak_bytes = p->bytes_taken;
    return done;
}

static cudaMemPool_t default_pool(void) {
    int device;
    cudaMemPool_t pool;
    MUST(cudaGetDevice(&device));
    MUST(cudaDeviceGetDefaultMemPool(&pool, device));
    return pool;
}

static void close_peer(void *argument) {
    delete (square_peer *)argument;
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemPoolTrimTo(default_pool(), 0));
}

static void *open_peer(const sparse_task *task, int method, sparse_outcome *outcome) {
    const cusparseSpGEMMAlg_t methods[] = {CUSPARSE_SPGEMM_ALG1, CUSPARSE_SPGEMM_ALG2,
                                           CUSPARSE_SPGEMM_ALG3};
    const char *const names[] = {"cuSPARSE SPGEMM_ALG1", "cuSPARSE SPGEMM_ALG2",
                                 "cuSPARSE SPGEMM_ALG3"};
    if (task->operation != SQUARED)
        return NULL;
    uint64_t all = UINT64_MAX;
    MUST(cudaMemPoolSetAttribute(default_pool(), cudaMemPoolAttrReleaseThreshold, &all));
    square_peer *p = new square_peer(task->matrix);
    p->n = task->matrix->n;
    p->method = methods[method];
    p->outcome = outcome;
    outcome->name = names[method];
    if (square(p))
        return p;
    close_peer(p);
    return NULL;
}

static void run_peer(void *argument) {
    MUST(!square((square_peer *)argument));
}

const sparse_peer cusparse_square = {3, open_peer, run_peer, close_peer};
