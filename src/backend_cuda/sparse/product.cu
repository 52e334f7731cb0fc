/* Sparse times sparse. Tiny rows are merged, and rows with few entries are hashed. A thread to each
 * of the others then puts it in a class, by its number of terms, and each class has its kernel. */
#include "backend_cuda/sparse/terms.cuh"

typedef struct {
    int counts[LISTED_CLASSES];
} class_counts;

static __device__ inline int class_of(const gpuspk_sparse_product_job &job, int64_t row) {
    const int64_t begin = job.a.offsets[row], end = job.a.offsets[row + 1];
    if (end - begin > SORT_MANY / 4)
        return HEAVIEST;
    int64_t terms = 0;
#pragma unroll 8
    for (int64_t i = begin; i < end; i++)
        terms +=
            __ldg(job.b.offsets + job.a.columns[i] + 1) - __ldg(job.b.offsets + job.a.columns[i]);
    if (terms <= SORT_SOME)
        return terms <= SORT_FEW ? FEW : SOME;
    /* A bitmap pays if it has not many more words than the row has terms. */
    return terms <= SORT_MANY && BITMAP_COLUMNS_PER_TERM * terms < job.b.cols ? MANY
           : terms < HEAVIEST_TERMS                                           ? HEAVY
                                                                              : HEAVIEST;
}

/* Gives each lane the next place in its class's list, with one atomic addition per class and warp.
 */
static __device__ inline int take_place(int own_class, class_counts *taken) {
    const unsigned peers = __match_any_sync(ALL_LANES, own_class), lane = threadIdx.x % WARP;
    const int leader = __ffs((int)peers) - 1;
    int first = 0;
    if ((int)lane == leader && own_class < LISTED_CLASSES)
        first = atomicAdd(&taken->counts[own_class], __popc((int)peers));
    return __shfl_sync(ALL_LANES, first, leader) + __popc((int)(peers & ((1U << lane) - 1)));
}

static __global__ void find_classes(const __grid_constant__ gpuspk_sparse_product_job job,
                                    uint8_t *classes, class_counts *counts) {
    const int64_t row = thread_number();
    const bool pending = row < job.a.rows && classes[row] == PENDING;
    const int own_class = pending ? class_of(job, row) : DONE;
    if (pending)
        classes[row] = (uint8_t)own_class;
    if (__any_sync(ALL_LANES, pending))
        take_place(own_class, counts);
}

static __global__ void list_rows(int64_t rows, const uint8_t *classes,
                                 const __grid_constant__ class_counts starts, class_counts *taken,
                                 int32_t *list) {
    const int64_t row = thread_number();
    const int own_class = row < rows ? (int)classes[row] : DONE,
              place = take_place(own_class, taken);
    if (own_class < LISTED_CLASSES)
        list[starts.counts[own_class] + place] = (int32_t)row;
}

/* Sets every row's class to DONE or PENDING. Merging is not tried if b's rows are long. */
static gpuspk_status merge_first(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                 uint8_t *classes, int *pending) {
    *pending = 1;
    if (job->b.entries > MERGED_TERMS / MERGED_ENTRIES * job->b.rows) {
        CUDA_TRY(cudaMemsetAsync(classes, PENDING, (size_t)job->a.rows, stream_of(ctx)));
        return GPUSPK_OK;
    }
    int *flag;
    TRY(SCRATCH(ctx, 1, flag));
    CUDA_TRY(cudaMemsetAsync(flag, 0, sizeof *flag, stream_of(ctx)));
    TRY(gpuspk_cuda_merge_rows(ctx, job, classes, flag));
    return gpuspk_cuda_memory.copy(ctx, GPUSPK_HOST, pending, GPUSPK_DEVICE, flag, sizeof *flag);
}

gpuspk_status gpuspk_cuda_sparse_product(gpuspk_context *ctx,
                                         const gpuspk_sparse_product_job *job) {
    uint8_t *classes;
    class_counts *counters, found, starts;
    TRY(SCRATCH(ctx, job->a.rows, classes));
    int pending;
    TRY(merge_first(ctx, job, classes, &pending));
    ctx->path = "merging";
    if (!pending)
        return GPUSPK_OK;
    TRY(SCRATCH(ctx, 2, counters));
    CUDA_TRY(cudaMemsetAsync(counters, 0, 2 * sizeof *counters, stream_of(ctx)));
    TRY(gpuspk_cuda_hash_rows(ctx, job, classes));
    const unsigned blocks = blocks_for(job->a.rows, CLASS_THREADS);
    TRY(launch(ctx, find_classes, blocks, CLASS_THREADS, 0, *job, classes, counters));
    TRY(gpuspk_cuda_memory.copy(ctx, GPUSPK_HOST, &found, GPUSPK_DEVICE, counters, sizeof found));
    int listed = 0;
    for (int i = 0; i < LISTED_CLASSES; listed += found.counts[i++])
        starts.counts[i] = listed;
    ctx->path = starts.counts[MANY] > 0 ? "bitmaps" : listed > 0 ? "sorting" : "hashing";
    if (listed == 0)
        return GPUSPK_OK;
    int32_t *list;
    TRY(SCRATCH(ctx, listed, list));
    TRY(launch(ctx, list_rows, blocks, CLASS_THREADS, 0, job->a.rows, classes, starts, counters + 1,
               list));
    if (starts.counts[MANY] > 0)
        TRY(gpuspk_cuda_mark_rows(ctx, job, {list, starts.counts[MANY]}));
    for (int i = MANY; i <= FEW; i++)
        if (found.counts[i] > 0)
            TRY(gpuspk_cuda_sort_rows(ctx, job, {list + starts.counts[i], found.counts[i]},
                                      i == MANY   ? SORT_MANY
                                      : i == SOME ? SORT_SOME
                                                  : SORT_FEW));
    return GPUSPK_OK;
}
