/* Rows of sparse times sparse of any size, a block to each. The block marks a window of columns in
 * a bitmap, whose running count gives each column its place. It then sums the terms in shared
 * memory, for as many places as fit at a time. Terms are loaded many at once, but added one entry
 * of a after the other, so no two threads add to a sum at once, and the order of the additions is
 * fixed. */
#include "backend_cuda/sparse/terms.cuh"

using namespace tuning::bitmap;

typedef struct {
    unsigned bits;
    int before; /* the bits set in earlier words */
} word;

template <typename real>
struct row_state {
    const gpuspk_sparse_product_job &job;
    term_batch<real, THREADS> &batch;
    word *words;
    int word_count;
    int64_t first_entry, end_entry; /* of a */
    int64_t low;                    /* the window's first column */
};

/* Marks the window's columns. Returns the first column after them, or INT32_MAX. */
template <typename real>
static __device__ inline int mark_window(const row_state<real> &row) {
    __shared__ int next;
    __syncthreads();
    for (int i = (int)threadIdx.x; i < row.word_count; i += THREADS)
        row.words[i].bits = 0;
    if (threadIdx.x == 0)
        next = INT32_MAX;
    int beyond = INT32_MAX;
    for (int64_t first = row.first_entry; first < row.end_entry; first += THREADS) {
        const int terms = row.batch.open(row.job, first, row.end_entry, row.low,
                                         row.low + row.word_count * 32, beyond);
        for (int term = (int)threadIdx.x, owner = 0; term < terms; term += AT_ONCE * THREADS) {
            int columns[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (term + i * THREADS < terms) {
                    owner = row.batch.owner(term + i * THREADS, owner);
                    columns[i] =
                        __ldg(row.job.b.columns + row.batch.origins[owner] + term + i * THREADS);
                }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                if (term + i * THREADS < terms)
                    atomicOr(&row.words[(columns[i] - row.low) / 32].bits,
                             1U << (columns[i] - row.low) % 32);
        }
    }
    if (beyond < INT32_MAX)
        atomicMin(&next, beyond);
    __syncthreads();
    return next;
}

/* Sets each word's running count, and returns the total. An odd share keeps threads in different
 * banks. */
template <typename real>
static __device__ inline int count_marks(const row_state<real> &row) {
    const int share = (row.word_count + THREADS - 1) / THREADS | 1;
    const int begin = (int)threadIdx.x * share, end = min(begin + share, row.word_count);
    int own = 0, total;
    for (int i = begin; i < end; i++)
        own += __popc((int)row.words[i].bits);
    typename term_batch<real, THREADS>::scan(row.batch.scan_storage).ExclusiveSum(own, own, total);
    for (int i = begin; i < end; own += __popc((int)row.words[i++].bits))
        row.words[i].before = own;
    __syncthreads();
    return total;
}

/* Adds a batch's terms to their sums. `sums` is indexed by place. */
template <typename real>
static __device__ inline void add_batch(const row_state<real> &row, int terms, real *sums) {
    const term_batch<real, THREADS> &batch = row.batch;
    for (int base = 0, owner = 0, turn = 0; base < terms; base += AT_ONCE * THREADS) {
        int owners[AT_ONCE], columns[AT_ONCE];
        real values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const int term = min(base + i * THREADS + (int)threadIdx.x, terms - 1);
            owner = batch.owner(term, owner);
            owners[i] = base + i * THREADS + (int)threadIdx.x < terms ? owner : -1;
            columns[i] = __ldg(row.job.b.columns + batch.origins[owner] + term);
            values[i] = __ldg((const real *)row.job.b.values + batch.origins[owner] + term);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const unsigned column = (unsigned)(columns[i] - row.low);
            const word found = row.words[column / 32];
            real *sum = sums + found.before + __popc((int)(found.bits & ((1U << column % 32) - 1)));
            const int end = min(base + (i + 1) * THREADS, terms);
            if (base + i * THREADS >= terms)
                break;
            for (;;) {
                if (owners[i] == turn)
                    *sum += term_of(batch.factors[turn], values[i]);
                const int next = batch.firsts[turn + 1];
                if (next > end)
                    break;
                if (next > batch.firsts[turn])
                    __syncthreads();
                turn++;
                if (next == end)
                    break;
            }
        }
    }
}

/* Writes the entries of the words [begin, end), whose places are [first, first + count). */
template <typename real>
static __device__ inline void fill_words(const row_state<real> &row, int begin, int end, int count,
                                         real *sums, int64_t at) {
    const int first = row.words[begin].before;
    int *columns = (int *)sums;
    __syncthreads();
    for (int i = begin + (int)threadIdx.x; i < end; i += THREADS) {
        int place = row.words[i].before - first;
        for (unsigned bits = row.words[i].bits; bits; bits &= bits - 1)
            columns[place++] = (int)(row.low + 32 * i) + __ffs((int)bits) - 1;
    }
    __syncthreads();
    for (int i = (int)threadIdx.x; i < count; i += THREADS)
        __stcs(row.job.columns + at + first + i, columns[i]);
    __syncthreads();
    for (int i = (int)threadIdx.x; i < count; i += THREADS)
        sums[i] = 0;
    int beyond = 0;
    for (int64_t entry = row.first_entry; entry < row.end_entry; entry += THREADS)
        add_batch(row,
                  row.batch.open(row.job, entry, row.end_entry, row.low + 32 * begin,
                                 row.low + 32 * end, beyond),
                  sums - first);
    __syncthreads();
    for (int i = (int)threadIdx.x; i < count; i += THREADS)
        __stcs((real *)row.job.values + at + first + i, sums[i]);
}

/* Writes the window's `total` entries from `at` on. */
template <typename real>
static __device__ inline void fill_window(const row_state<real> &row, int total, real *sums,
                                          int64_t at) {
    constexpr int ROOM = SUM_BYTES / sizeof(real);
    for (int begin = 0, done = 0; done < total;) {
        int end = row.word_count, stop = total;
        if (total - done > ROOM) {
            end = begin;
            for (int step = MOST_WORDS / 2; step > 0; step /= 2)
                end += end + step < row.word_count && row.words[end + step].before - done <= ROOM
                           ? step
                           : 0;
            stop = row.words[end].before;
        }
        fill_words(row, begin, end, stop - done, sums, at);
        begin = end;
        done = stop;
    }
}

template <typename real, bool FILL>
static __global__ void __launch_bounds__(THREADS)
    multiply_rows(const __grid_constant__ gpuspk_sparse_product_job job, const int32_t *rows,
                  int word_count) {
    extern __shared__ word words[];
    __shared__ term_batch<real, THREADS> batch;
    const int64_t number = rows[blockIdx.x];
    row_state<real> row = {job, batch, words, 0, job.a.offsets[number], job.a.offsets[number + 1],
                           0};
    int64_t at = FILL ? job.offsets[number] - job.base : 0;
    if (job.b.cols > 32 * word_count) /* an empty window finds the first column */
        row.low = mark_window(row);
    row.word_count = word_count;
    while (row.low < INT32_MAX) {
        const int next = mark_window(row), total = count_marks(row);
        if (FILL)
            fill_window(row, total, (real *)(words + word_count), at);
        at += total;
        row.low = next;
    }
    if (!FILL && threadIdx.x == 0)
        job.offsets[number] = at;
}

gpuspk_status gpuspk_cuda_mark_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                    row_list list) {
    const int64_t words = min64(ceil_div(job->b.cols, 32), MOST_WORDS);
    return launch(ctx,
                  !job->columns                ? multiply_rows<float, false>
                  : job->a.dtype == GPUSPK_F32 ? multiply_rows<float, true>
                                               : multiply_rows<double, true>,
                  (unsigned)list.count, THREADS,
                  words * (int64_t)sizeof(word) + (job->columns ? SUM_BYTES : 0), *job, list.rows,
                  (int)words);
}
