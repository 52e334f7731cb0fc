/* What a warp does with its sums of a patch: it joins and stores them. */
#ifndef GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_RESULTS_CUH
#define GPUSPK_BACKEND_CUDA_NETWORK_TILES_SM90_RESULTS_CUH

#include "backend_cuda/network/tiles/sm90/patches.cuh"
#include "backend_cuda/network/tiles/sm90/sums.cuh"

/* Adds the second team's sums to the first's, for which it returns true. They pass through the
 * rows of four stages, so this must be the block's only patch. */
template <int WARPS, int COUNT>
static __device__ __forceinline__ bool join_teams(const plan &p, char *stages, int team, int member,
                                                  int lane, float (&sums)[COUNT]) {
    const auto wait_for_teams = [] {
        asm volatile("bar.sync 1, %0;" ::"n"(WARPS * WARP) : "memory");
    };
    float4 *passed =
        (float4 *)(stages + member / 2 * p.stage_bytes) + member % 2 * (COUNT / 4 * WARP) + lane;
    wait_for_teams();
#pragma unroll
    for (int i = 0; team > 0 && i < COUNT; i += 4)
        passed[i / 4 * WARP] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    wait_for_teams();
    if (team > 0)
        return false;
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) {
        const float4 four = passed[i / 4 * WARP];
        sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
    }
    return true;
}

/* Leaves a warp's part of a shared patch in memory. If it is the last, it returns true with the
 * sums of all parts. A cluster's first slot is for the patch that it continues, and its second for
 * the one that it starts. */
template <int COUNT>
static __device__ __forceinline__ bool join_parts(const plan &p, const step_runs &run, int warp,
                                                  int lane, float (&sums)[COUNT]) {
    const int64_t start = (int64_t)run.patch * run.across;
    const int first = (int)(((start + 1) * p.clusters - 1) / p.steps),
              last = (int)(((start + run.across) * p.clusters - 1) / p.steps);
    const int warps = p.block_strips * p.cluster_blocks;
    warp += own_rank(p) * p.block_strips;
    const auto part_of = [&](int cluster) {
        return p.parts + ((cluster * 2 + (cluster == first)) * warps + warp) * (COUNT / 4 * WARP) +
               lane;
    };
    float4 *own = part_of(own_cluster(p));
#pragma unroll
    for (int i = 0; i < COUNT; i += 4)
        own[i / 4 * WARP] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    __syncwarp();
    int earlier = 0;
    if (lane == 0)
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(earlier)
                     : "l"(p.counts + first * warps + warp)
                     : "memory");
    __syncwarp();
    if (__shfl_sync(ALL_LANES, earlier, 0) != last - first)
        return false;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        sums[i] = 0;
#pragma unroll 1
    for (int cluster = first; cluster <= last; cluster++) {
        const float4 *part = part_of(cluster);
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            const float4 four = __ldcg(part + i / 4 * WARP);
            sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
        }
    }
    return true;
}

/* Rounds an output's sums for two rows, and trades them for two outputs of one row. */
template <bool BF16>
static __device__ inline uint32_t transposed_pair(float first, float second) {
    uint32_t pair = rounded_pair<BF16>(first, second);
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

/* In 2:4 a lane's two pairs lie eight outputs apart, so it trades one with its neighbour. */
template <bool SPARSE, bool BF16, int COUNT>
static __device__ __forceinline__ void store_strip(const plan &p, int first_row, int first_output,
                                                   int lane, const float (&sums)[COUNT]) {
    const int output = first_output + (SPARSE ? lane % 2 * 8 + lane / 2 % 2 * 4 : lane % 4 * 4),
              left = p.job.tiles.outputs - output;
    uint16_t *to = (uint16_t *)p.job.out + (first_row + lane / 4) * p.job.out_pitch + output;
#pragma unroll
    for (int i = 0; i < COUNT; i += 4, to += 8 * p.job.out_pitch) {
        uint2 four = {transposed_pair<BF16>(sums[i], sums[i + 1]),
                      transposed_pair<BF16>(sums[i + 2], sums[i + 3])};
        if constexpr (SPARSE)
            trade_words(four.x, four.y, lane, 1);
        const int count = first_row + 2 * i + lane / 4 < p.job.rows ? left : 0;
        if (p.aligned_out && count >= 4) {
            *(uint2 *)to = four;
            continue;
        }
#pragma unroll 1
        for (int k = 0; k < min(count, 4); k++)
            to[k] = (uint16_t)__byte_perm(four.x, four.y, 0x10 + 0x22 * k);
    }
}

/* Mends a strip's outputs in 2:4, for the rows whose inputs are not all finite. */
static __device__ inline void mend_unbounded(const plan &p, int first_row, int first_output,
                                             int lane) {
    const tile_arguments &job = p.job;
    const int end = min(first_row + p.patch_rows, job.rows);
    __syncwarp();
    for (int row = first_row + lane; row < end; row += WARP) {
        const int2 range = __ldcg(p.unbounded + row);
        for (int output = first_output;
             range.y >= 0 && output < min(first_output + 16, job.tiles.outputs); output++)
            mend_output(job, row, output, range);
    }
}

#endif
