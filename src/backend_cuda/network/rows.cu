/* Moving rows into and out of the activation buffers, and listing the live ones. */
#include "backend_cuda/network/network.cuh"

enum { THREADS = 256, WARPS = THREADS / WARP };

/* Rows and neurons pass through shared memory in windows of this size. */
enum { WINDOW_ROWS = 32, WINDOW_NEURONS = 256 };
typedef float window[WINDOW_ROWS][WINDOW_NEURONS + 1];

/* Calls visit(row, neuron) over a window, with neighbouring threads along rows or along neurons. */
template <typename Visit>
static __device__ inline void sweep(bool along_rows, int rows, int neurons, Visit visit) {
#pragma unroll 8
    for (int i = 0; i < WINDOW_ROWS; i++) {
        const int row = along_rows ? (int)threadIdx.x % WINDOW_ROWS : i;
        const int neuron =
            along_rows ? i * WARPS + (int)threadIdx.x / WINDOW_ROWS : (int)threadIdx.x;
        if (row < rows && neuron < neurons)
            visit(row, neuron);
    }
}

/* Copies the rows at the positions from `first` on, as far as this block's windows go. */
static __global__ void __launch_bounds__(THREADS)
    copy_rows(const __grid_constant__ pass p, const int *row_numbers, int neurons) {
    __shared__ window staged;
    __shared__ const float *from[WINDOW_ROWS];
    __shared__ float *to[WINDOW_ROWS];
    const int first = (int)blockIdx.x * WINDOW_ROWS, rows = min(live_count(p) - first, WINDOW_ROWS);
    if (rows <= 0)
        return;
    if ((int)threadIdx.x < rows) {
        const int position = first + (int)threadIdx.x;
        from[threadIdx.x] = source_row(p, position);
        to[threadIdx.x] = row_at(p.out, row_numbers ? row_numbers[position] : position);
        if (p.out.panel_stride && blockIdx.y == 0)
            to[threadIdx.x][neurons * p.out.neuron_stride] = 0;
    }
    for (int64_t start = (int64_t)blockIdx.y * WINDOW_NEURONS; start < neurons;
         start += (int64_t)gridDim.y * WINDOW_NEURONS) {
        const int width = (int)min64(neurons - start, WINDOW_NEURONS);
        __syncthreads();
        sweep(p.in.row_stride == 1, rows, width, [&](int row, int neuron) {
            staged[row][neuron] = from[row][(start + neuron) * p.in.neuron_stride];
        });
        __syncthreads();
        sweep(p.out.row_stride == 1, rows, width, [&](int row, int neuron) {
            to[row][(start + neuron) * p.out.neuron_stride] = staged[row][neuron];
        });
    }
}

static __device__ inline int64_t first_entry_from(const pass &p, int row, int64_t column) {
    int64_t low = p.offsets[row], high = p.offsets[row + 1];
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (p.columns[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Eight threads follow each sparse row through the block's stretch of windows. */
static __global__ void __launch_bounds__(THREADS)
    expand_rows(const __grid_constant__ pass p, int neurons, int stretch) {
    enum { TEAM = THREADS / WINDOW_ROWS };
    __shared__ window staged;
    const int first = (int)blockIdx.x * WINDOW_ROWS, rows = min(p.rows - first, WINDOW_ROWS);
    const int own = (int)threadIdx.x / TEAM;
    const int64_t begin = (int64_t)blockIdx.y * stretch,
                  end = min64(begin + stretch, neurons + (int64_t)1);
    int64_t entry = own < rows ? first_entry_from(p, first + own, begin) + threadIdx.x % TEAM : 0;
    const int64_t last = own < rows ? p.offsets[first + own + 1] : 0;
    float *to = row_at(p.out, first);
    sweep(false, WINDOW_ROWS, WINDOW_NEURONS,
          [&](int row, int neuron) { staged[row][neuron] = 0; });
    for (int64_t start = begin; start < end; start += WINDOW_NEURONS) {
        __syncthreads();
        for (; entry < last && p.columns[entry] < start + WINDOW_NEURONS; entry += TEAM)
            staged[own][p.columns[entry] - start] = p.values[entry];
        __syncthreads();
        sweep(true, rows, (int)min64(end - start, WINDOW_NEURONS), [&](int row, int neuron) {
            to[(start + neuron) * PANEL_ROWS + row] = staged[row][neuron];
            staged[row][neuron] = 0;
        });
    }
}

gpuspk_status gpuspk_cuda_emit_rows(gpuspk_context *ctx, const pass *p, const int *row_numbers,
                                    int neurons) {
    const dim3 blocks(blocks_for(p->rows, WINDOW_ROWS),
                      (unsigned)min64(blocks_for(neurons, WINDOW_NEURONS), 32));
    return launch(ctx, copy_rows, blocks, THREADS, 0, *p, row_numbers, neurons);
}

gpuspk_status gpuspk_cuda_fill_panels(gpuspk_context *ctx, const pass *p, int neurons) {
    if (p->in.data)
        return gpuspk_cuda_emit_rows(ctx, p, NULL, neurons);
    const int64_t padded = neurons + (int64_t)1;
    const int64_t stretch = round_up(max64(2048, padded / 1024), WINDOW_NEURONS);
    const dim3 blocks(blocks_for(p->rows, WINDOW_ROWS), blocks_for(padded, stretch));
    return launch(ctx, expand_rows, blocks, THREADS, 0, *p, neurons, (int)stretch);
}

enum { LIST_THREADS = 1024, FLAGS_AT_ONCE = 16 };

/* One block: each thread takes 16 flags, and a scan of their counts places its live rows. */
static __global__ void __launch_bounds__(LIST_THREADS)
    list_live(const __grid_constant__ pass p, const int *__restrict__ old_numbers, live_list list,
              float *live) {
    __shared__ int warp_totals[WARP];
    const int count = live_count(p), lane = (int)threadIdx.x % WARP, warp = (int)threadIdx.x / WARP;
    int listed = 0;
    for (int base = 0; base < count; base += LIST_THREADS * FLAGS_AT_ONCE) {
        /* A warp takes 16 runs of 32 flags, so that its accesses coalesce. */
        const int first = base + warp * WARP * FLAGS_AT_ONCE + lane;
        unsigned votes[FLAGS_AT_ONCE];
        int numbers[FLAGS_AT_ONCE], total = 0;
#pragma unroll
        for (int i = 0; i < FLAGS_AT_ONCE; i++) {
            const int position = first + i * WARP;
            votes[i] = position < count ? p.flags[position] : 0;
            numbers[i] = old_numbers && position < count ? old_numbers[position] : position;
        }
#pragma unroll
        for (unsigned &vote : votes) {
            vote = __ballot_sync(ALL_LANES, (int)vote);
            total += __popc((int)vote);
        }
        __syncthreads();
        if (lane == 0)
            warp_totals[warp] = total;
        __syncthreads();
        int through = warp_totals[lane];
        for (int distance = 1; distance < WARP; distance *= 2) {
            const int before = __shfl_up_sync(ALL_LANES, through, distance);
            through += lane >= distance ? before : 0;
        }
        int at = listed + __shfl_sync(ALL_LANES, through, warp) - total;
        listed += __shfl_sync(ALL_LANES, through, WARP - 1);
#pragma unroll
        for (int i = 0; i < FLAGS_AT_ONCE; i++) {
            if (total > 0 && votes[i] >> lane & 1) {
                const int place = at + __popc((int)(votes[i] & ((1U << lane) - 1)));
                p.flags[first + i * WARP] = 0;
                list.sources[place] = first + i * WARP;
                list.row_numbers[place] = numbers[i];
                if (live)
                    live[numbers[i]] = 1;
            }
            at += __popc((int)votes[i]);
        }
    }
    if (threadIdx.x == 0)
        *list.count = listed;
}

gpuspk_status gpuspk_cuda_list_live(gpuspk_context *ctx, const pass *p, const int *old_numbers,
                                    live_list list, float *live) {
    return launch(ctx, list_live, 1, LIST_THREADS, 0, *p, old_numbers, list, live);
}
