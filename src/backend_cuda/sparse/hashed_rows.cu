/* Rows of sparse times sparse that have few entries. A team of lanes takes a row, and adds the rows
 * of b that it selects to a hash table in shared memory, one after the other (Nagasaka, Nukada and
 * Matsuoka, "High-performance and memory-saving sparse general matrix-matrix multiplication for
 * NVIDIA Pascal GPU", 2017). The columns in a row of b differ, so the sums need no atomics and have
 * a fixed order. A warp's teams advance together. Shared memory's throughput bounds the kernel. */
#include "backend_cuda/sparse/terms.cuh"

constexpr unsigned EMPTY = ~0U;

template <typename real, bool FILL, int TEAM>
struct row_table {
    unsigned *keys;
    real *sums;
    int bits, count;

    static __device__ int lane() {
        return (int)threadIdx.x % TEAM;
    }

    /* A bit for each lane of this team that votes yes. */
    static __device__ unsigned votes(bool yes) {
        return __ballot_sync(ALL_LANES, yes) >> (threadIdx.x % WARP - lane()) &
               ALL_LANES >> (WARP - TEAM);
    }

    /* A table may get one term from each lane beyond this, and still has an empty slot. */
    __device__ int room() const {
        return 3 << (bits - 2);
    }

    __device__ void add(bool present, unsigned column, real term) {
        unsigned found = column, slot = column * 0x9E3779B1U >> (32 - bits);
        if (present && (FILL || count <= room()))
            while ((found = atomicCAS(keys + slot, EMPTY, column)) != EMPTY && found != column)
                slot = (slot + 1) & ((1U << bits) - 1);
        if (FILL) {
            if (present)
                sums[slot] = found == EMPTY ? term : sums[slot] + term;
            __syncwarp();
        } else {
            count += __popc((int)votes(found == EMPTY));
        }
    }

    /* Moves the entries to the front, and follows them with enough empty keys for a vector. */
    __device__ void compact() {
        for (int first = 0, kept = 0; first < 1 << bits; first += TEAM) {
            const unsigned key = keys[first + lane()], filled = votes(key != EMPTY);
            const real sum = key != EMPTY ? sums[first + lane()] : 0;
            const int place = kept + __popc((int)(filled & ((1U << lane()) - 1)));
            __syncwarp();
            if (key != EMPTY) {
                keys[place] = key;
                sums[place] = sum;
            }
            kept += __popc((int)filled);
        }
        __syncwarp();
        if (lane() < 4)
            keys[count + lane()] = EMPTY;
        __syncwarp();
    }

    /* An entry's place in its row is the number of keys below its own. */
    __device__ void write_sorted(int32_t *columns, real *values) const {
        for (int i = lane(); i < count; i += 2 * TEAM) {
            const unsigned own[] = {keys[i], keys[min(i + TEAM, count)]};
            int places[2] = {};
            for (int j = 0; j < count; j += 4) {
                const uint4 others = *(const uint4 *)(keys + j);
#pragma unroll
                for (int k = 0; k < 2; k++)
                    places[k] += (others.x < own[k]) + (others.y < own[k]) + (others.z < own[k]) +
                                 (others.w < own[k]);
            }
#pragma unroll
            for (int k = 0; k < 2; k++)
                if (own[k] != EMPTY) {
                    columns[places[k]] = (int32_t)own[k];
                    values[places[k]] = sums[i + k * TEAM];
                }
        }
    }
};

/* Each lane brings an entry of a, and the team adds their rows of b. It loads the start of several
 * rows before it needs the first. */
template <typename real, bool FILL, int TEAM>
static __device__ inline void add_rows(const gpuspk_csr &b, row_table<real, FILL, TEAM> &table,
                                       int64_t own_start, int own_length, real own_factor) {
    enum { AHEAD = 4 };
    const int lane = table.lane();
    const real *b_values = (const real *)b.values;
    for (int first = 0; first < TEAM && __any_sync(ALL_LANES, lane >= first && own_length > 0);
         first += AHEAD) {
        int lengths[AHEAD], columns[AHEAD];
        real values[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const int64_t at = __shfl_sync(ALL_LANES, own_start, first + i, TEAM) + lane;
            lengths[i] = __shfl_sync(ALL_LANES, own_length, first + i, TEAM);
            columns[i] = lane < lengths[i] ? __ldg(b.columns + at) : 0;
            values[i] = FILL && lane < lengths[i] ? __ldg(b_values + at) : 0;
        }
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const real factor = FILL ? __shfl_sync(ALL_LANES, own_factor, first + i, TEAM) : 0;
            table.add(lane < lengths[i], (unsigned)columns[i], term_of(factor, values[i]));
            for (int next = lane + TEAM; __any_sync(ALL_LANES, next < lengths[i]); next += TEAM) {
                const int64_t at = __shfl_sync(ALL_LANES, own_start, first + i, TEAM) + next;
                const bool present = next < lengths[i];
                table.add(present, present ? (unsigned)__ldg(b.columns + at) : 0,
                          FILL && present ? term_of(factor, __ldg(b_values + at)) : 0);
            }
        }
    }
}

/* The gap after each table puts a warp's teams in different banks. */
template <typename real, bool FILL, int TEAM>
static __global__ void __launch_bounds__(HASH_THREADS)
    hash_rows(const __grid_constant__ gpuspk_sparse_product_job job, int bits, uint8_t *classes) {
    extern __shared__ __align__(16) unsigned memory[];
    const int stride = (1 << bits) + TEAM, team = (int)threadIdx.x / TEAM;
    row_table<real, FILL, TEAM> table = {
        memory + team * stride, (real *)(memory + HASH_THREADS / TEAM * stride) + team * stride,
        bits, 0};
    const int64_t row = thread_number() / TEAM;
    const bool exists = row < job.a.rows && classes[row] == PENDING;
    if (!__any_sync(ALL_LANES, exists))
        return;
    const int64_t begin = exists ? job.a.offsets[row] : 0,
                  end = exists ? job.a.offsets[row + 1] : 0;
    const int64_t out = FILL && exists ? job.offsets[row] : 0,
                  count = FILL && exists ? job.offsets[row + 1] - out : 0;
    bool fits = end - begin <= HASHED_ENTRIES_PER_LANE * TEAM && count <= table.room();
    for (int i = table.lane(); i < 1 << (bits - 2); i += TEAM)
        ((uint4 *)table.keys)[i] = {EMPTY, EMPTY, EMPTY, EMPTY};
    __syncwarp();
    for (int64_t entry = begin + table.lane(); __any_sync(ALL_LANES, fits && entry < end);
         entry += TEAM) {
        int64_t start = 0, length = 0;
        real factor = 0;
        if (fits && entry < end) {
            const int64_t *offsets = job.b.offsets + __ldg(job.a.columns + entry);
            start = __ldg(offsets);
            length = __ldg(offsets + 1) - start;
            factor = FILL ? __ldg((const real *)job.a.values + entry) : 0;
        }
        if (!FILL)
            fits &= !table.votes(length > table.room());
        add_rows(job.b, table, start, fits ? (int)length : 0, factor);
        fits &= table.count <= table.room();
    }
    if (exists && fits && table.lane() == 0) {
        classes[row] = DONE;
        if (!FILL)
            job.offsets[row] = table.count;
    }
    if (FILL && __any_sync(ALL_LANES, fits)) {
        table.count = fits ? (int)count : 0;
        table.compact();
        table.write_sorted(job.columns + (out - job.base), (real *)job.values + (out - job.base));
    }
}

/* The table has a slot for each term of an average row, within bounds. */
template <int TEAM>
static gpuspk_status run(gpuspk_context *ctx, const gpuspk_sparse_product_job *job, double terms,
                         uint8_t *classes) {
    static_assert(FEWEST_SLOTS_PER_LANE > 4, "a quarter of the table is more than a team");
    const int bits = bits_for(
        (int64_t)fmin(fmax(terms, FEWEST_SLOTS_PER_LANE * TEAM), MOST_SLOTS_PER_LANE * TEAM));
    const int64_t slot_bytes = 4 + (job->columns ? gpuspk_dtype_size(job->a.dtype) : 0);
    return launch(ctx,
                  !job->columns                ? hash_rows<float, false, TEAM>
                  : job->a.dtype == GPUSPK_F32 ? hash_rows<float, true, TEAM>
                                               : hash_rows<double, true, TEAM>,
                  blocks_for(job->a.rows, HASH_THREADS / TEAM), HASH_THREADS,
                  HASH_THREADS / TEAM * ((1 << bits) + TEAM) * slot_bytes, *job, bits, classes);
}

/* A team takes an average row of b in one step. */
gpuspk_status gpuspk_cuda_hash_rows(gpuspk_context *ctx, const gpuspk_sparse_product_job *job,
                                    uint8_t *classes) {
    const double length = (double)job->b.entries / (double)job->b.rows;
    const double terms = length * (double)job->a.entries / (double)job->a.rows;
    return (length <= 4    ? run<4>
            : length <= 8  ? run<8>
            : length <= 16 ? run<16>
                           : run<32>)(ctx, job, terms, classes);
}
