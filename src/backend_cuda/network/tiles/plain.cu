/* The kernels that read tiles on any GPU and in any layout: expansion
 * into a dense matrix, and a product without tensor cores. A warp takes a strip at a time. */
#include "backend_cuda/network/tiles/quads.cuh"

using namespace tuning::tiles;

/* A warp's shared memory, for the largest strip and the loads that run past it. */
typedef struct {
    uint4 units[(GPUSPK_STRIP_WEIGHTS / 8 + 2 * GPUSPK_STRIP_WEIGHTS) / GPUSPK_TILE_UNIT + 1];
} strip_room;

/* A warp expands a strip of singles or of pairs. It first copies all of it, and so waits for global
 * memory only once. */
template <gpuspk_tile_layout LAYOUT, typename Item, typename Mask>
static __device__ __forceinline__ strip_fragments read_items(const char *start, int units, int lane,
                                                             strip_room &room) {
    constexpr int TURNS = sizeof room / GPUSPK_TILE_UNIT / WARP + 1;
    uint4 loaded[TURNS];
#pragma unroll
    for (int i = 0; i < TURNS; i++)
        if (i * WARP + lane < units)
            loaded[i] = __ldg((const uint4 *)start + i * WARP + lane);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < TURNS; i++)
        if (i * WARP + lane < units)
            room.units[i * WARP + lane] = loaded[i];
    __syncwarp();
    const uint32_t copy = (uint32_t)__cvta_generic_to_shared(&room);
    strip_places places = {((const Mask *)&room)[lane], {}};
    four_words bases = {{copy + mask_bytes(LAYOUT), copy + units * GPUSPK_TILE_UNIT}};
#pragma unroll
    for (int i = 0; i < 4 / (int)sizeof(Item); i++)
        places.quads[i] =
            scan_by_shuffles<sizeof(Item)>(quad_counts(LAYOUT, places.mask, 4 * i), bases);
    return take_items<LAYOUT>(places);
}

/* It deals the weights to the lanes as the other layouts do. */
static __device__ inline strip_fragments read_two_of_four(const char *start, int lane) {
    strip_fragments read;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int output = fragment_output(lane, i % 2), input = fragment_input(lane, i / 2);
        set_group(read.pairs[i / 2], i % 2,
                  __ldg((const uint32_t *)(start + pair_of_group(output, input))),
                  places_of_group(start, output, input));
    }
    return read;
}

static __device__ inline strip_fragments read_dense(const gpuspk_tiles &tiles, int across,
                                                    int strip, int lane) {
    const uint16_t *first = (const uint16_t *)tiles.data;
    strip_fragments read;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int64_t output = (int64_t)strip * GPUSPK_STRIP + fragment_output(lane, i % 2);
        const uint2 four =
            __ldg((const uint2 *)(first + (output * tiles.across + across) * GPUSPK_TILE +
                                  fragment_input(lane, i / 2)));
        read.pairs[i / 2][i % 2] = four.x;
        read.pairs[i / 2][i % 2 + 2] = four.y;
    }
    return read;
}

static __device__ __forceinline__ strip_fragments read_strip(const gpuspk_tiles &tiles, int across,
                                                             int strip, strip_room &room) {
    const int lane = (int)threadIdx.x % WARP;
    if (tiles.layout == GPUSPK_TILES_DENSE)
        return read_dense(tiles, across, strip, lane);
    const int64_t *starts = tiles.starts + strip_number(&tiles, across, strip);
    const char *start = tiles.data + __ldg(starts) * GPUSPK_TILE_UNIT;
    const int units = (int)(__ldg(starts + 1) - __ldg(starts));
    if (tiles.layout == GPUSPK_TILES_TWO_OF_FOUR)
        return read_two_of_four(start, lane);
    return tiles.layout == GPUSPK_TILES_PAIRS
               ? read_items<GPUSPK_TILES_PAIRS, uint32_t, uint16_t>(start, units, lane, room)
               : read_items<GPUSPK_TILES_SINGLES, uint16_t, uint32_t>(start, units, lane, room);
}

/* A block takes two tiles. Writing the matrix bounds it, so a strip passes through shared
 * memory and is stored in whole lines. */
static __global__ void __launch_bounds__(8 * WARP)
    expand_tiles(const __grid_constant__ gpuspk_tiles tiles, int first, int count, bool to_f32,
                 void *to) {
    const int lane = (int)threadIdx.x % WARP;
    const unsigned tile = blockIdx.x * 2 + threadIdx.x / (4 * WARP);
    const int down = (int)(tile / (unsigned)tiles.across), across = (int)tile - down * tiles.across,
              strip = down * GPUSPK_TILE_STRIPS + (int)threadIdx.x / WARP % 4;
    if (down >= count)
        return;
    __shared__ strip_room rooms[8];
    strip_room &room = rooms[threadIdx.x / WARP];
    const strip_fragments read =
        read_strip(tiles, across, first * GPUSPK_TILE_STRIPS + strip, room);
    /* Odd outputs trade their halves, which avoids bank conflicts. */
    const auto eight_at = [&](int output, int input) -> uint4 & {
        return room.units[output * 8 + (input / 8 ^ output % 2 * 4)];
    };
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int side = i / 2, fragment = i % 2 * 2;
        eight_at(fragment_output(lane, side), fragment_input(lane, fragment)) = {
            read.pairs[fragment][side], read.pairs[fragment][side + 2],
            read.pairs[fragment + 1][side], read.pairs[fragment + 1][side + 2]};
    }
    __syncwarp();
    const int64_t pitch = (int64_t)tiles.across * GPUSPK_TILE,
                  corner = (int64_t)strip * GPUSPK_STRIP * pitch + (int64_t)across * GPUSPK_TILE;
    if (!to_f32) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int output = i * 4 + lane / 8, input = lane % 8 * 8;
            *(uint4 *)((uint16_t *)to + corner + output * pitch + input) = eight_at(output, input);
        }
        return;
    }
    const bool bf16 = tiles.dtype == GPUSPK_BF16;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int output = i * 2 + lane / 16, input = lane % 16 * 4;
        const uint2 four = ((const uint2 *)&eight_at(output, input))[lane % 2];
        *(float4 *)((float *)to + corner + output * pitch +
                    input) = {widened(four.x, bf16), widened(four.x >> 16, bf16),
                              widened(four.y, bf16), widened(four.y >> 16, bf16)};
    }
}

gpuspk_status gpuspk_cuda_expand_tiles(gpuspk_context *ctx, const gpuspk_tiles *tiles, int first,
                                       int count, gpuspk_dtype dtype, void *to) {
    return launch(ctx, expand_tiles, blocks_for((int64_t)tiles->across * count, 2), 8 * WARP, 0,
                  *tiles, first, count, dtype == GPUSPK_F32, to);
}

/* Four consecutive inputs of a row, with zeros past its end. */
static __device__ inline float4 four_inputs(const tile_arguments &job, bool aligned, int64_t row,
                                            int input) {
    const int64_t at = row * job.in_pitch + input;
    const bool bf16 = job.dtype == GPUSPK_BF16;
    if (aligned && input + 4 <= job.tiles.inputs) {
        if (job.dtype == GPUSPK_F32)
            return __ldg((const float4 *)((const float *)job.in + at));
        const uint2 bits = __ldg((const uint2 *)((const uint16_t *)job.in + at));
        return {widened(bits.x, bf16), widened(bits.x >> 16, bf16), widened(bits.y, bf16),
                widened(bits.y >> 16, bf16)};
    }
    const auto one = [&](int i) {
        return input + i < job.tiles.inputs ? load_activation(job.in, job.dtype, at + i) : 0.0F;
    };
    return {one(0), one(1), one(2), one(3)};
}

/* A block takes the 16 outputs of a strip on a few rows, and its warps share the inputs. The
 * instructions that expand and widen the weights bound it. Missing rows repeat the last one. */
template <int ROWS>
static __global__ void __launch_bounds__(PLAIN_WARPS *WARP)
    multiply_plainly(const __grid_constant__ tile_arguments job, bool aligned) {
    __shared__ strip_room rooms[PLAIN_WARPS];
    __shared__ float of_warps[PLAIN_WARPS][ROWS][16];
    const int lane = (int)threadIdx.x % WARP, warp = (int)threadIdx.x / WARP;
    const bool bf16 = job.tiles.dtype == GPUSPK_BF16;
    for (int first = (int)blockIdx.y * ROWS; first < job.rows; first += (int)gridDim.y * ROWS) {
        float sums[ROWS][2] = {};
        for (int across = warp; across < job.tiles.across; across += PLAIN_WARPS) {
            const strip_fragments read =
                read_strip(job.tiles, across, (int)blockIdx.x, rooms[warp]);
#pragma unroll
            for (int i = 0; i < 4 * ROWS; i++) {
                const int fragment = i / ROWS, row = i % ROWS;
                const float4 x = four_inputs(job, aligned, min(first + row, job.rows - 1),
                                             across * GPUSPK_TILE + fragment_input(lane, fragment));
#pragma unroll
                for (int side = 0; side < 2; side++) {
                    const uint32_t low = read.pairs[fragment][side],
                                   high = read.pairs[fragment][side + 2];
                    float &sum = sums[row][side];
                    sum = fmaf(widened(low >> 16, bf16), x.y, fmaf(widened(low, bf16), x.x, sum));
                    sum = fmaf(widened(high >> 16, bf16), x.w, fmaf(widened(high, bf16), x.z, sum));
                }
            }
        }
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) {
            float sum = sums[i / 2][i % 2];
            sum += __shfl_xor_sync(ALL_LANES, sum, 1);
            sum += __shfl_xor_sync(ALL_LANES, sum, 2);
            if (lane % 4 == 0)
                of_warps[warp][i / 2][fragment_output(lane, i % 2)] = sum;
        }
        __syncthreads();
        const int row = (int)threadIdx.x / 16, output = (int)blockIdx.x * 16 + lane % 16;
        if (row < min(ROWS, job.rows - first) && output < job.tiles.outputs) {
            float sum = 0;
            for (int i = 0; i < PLAIN_WARPS; i++)
                sum += of_warps[i][row][lane % 16];
            store_activation(job.out, job.dtype, (first + row) * job.out_pitch + output,
                             activate(job.rule, sum, job.tiles.biases[output], job.cap));
        }
        __syncthreads();
    }
}

gpuspk_status gpuspk_cuda_plain_tiles(gpuspk_context *ctx, const gpuspk_tile_job *job) {
    const int rows = job->rows == 1 ? 1 : PLAIN_ROWS;
    const bool aligned = (uintptr_t)job->in % (uintptr_t)(4 * gpuspk_dtype_size(job->dtype)) == 0 &&
                         (job->rows == 1 || job->in_pitch % 4 == 0);
    const dim3 blocks(blocks_for(job->tiles->outputs, 16),
                      (unsigned)min64(ceil_div(job->rows, rows), UINT16_MAX));
    return launch(ctx, rows == 1 ? multiply_plainly<1> : multiply_plainly<PLAIN_ROWS>, blocks,
                  PLAIN_WARPS * WARP, 0, arguments_of(job), aligned);
}
