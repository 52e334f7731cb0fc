/* Assignment, compiled ahead of time for every pair of C's types, and between f32 and the half
 * types. Their other pairs share one kernel. walk.cuh maps the elements to threads, and memory
 * bandwidth bounds it. */
#include "backend_cuda/tensor/walk_plan.cuh"

#include <type_traits>

#define DEFINE_CONVERSION(tag, name, type)                                                         \
    template <typename From>                                                                       \
    static __device__ inline void convert(From x, type(&y)) {                                      \
        if constexpr (std::is_same<From, type>::value)                                             \
            y = x;                                                                                 \
        else if constexpr (std::is_floating_point<From>::value)                                    \
            y = name##_from_real(x);                                                               \
        else                                                                                       \
            y = name##_from_integer(x);                                                            \
    }
GPUSPK_EACH_C_DTYPE(DEFINE_CONVERSION)

#define DEFINE_HALF_CONVERSIONS(name)                                                              \
    static __device__ inline void convert(gpuspk_##name x, float &y) {                             \
        y = name##_to_f32(x);                                                                      \
    }                                                                                              \
    static __device__ inline void convert(float x, gpuspk_##name &y) {                             \
        y = name##_from_f32(x);                                                                    \
    }
DEFINE_HALF_CONVERSIONS(f16)
DEFINE_HALF_CONVERSIONS(bf16)

/* The Body of walk.cuh. A source with no address is the scalar. The operators on i64 share the
 * kernels of GPUSPK_ADD, and are told apart by `op`. */
template <typename To, typename From, gpuspk_assign_op OP>
struct assignment {
    static constexpr int COUNT = 2;
    static constexpr int PACK = 16 / (sizeof(To) > sizeof(From) ? sizeof(To) : sizeof(From));
    static constexpr int SIDE = sizeof(From) > 4 ? MEDIUM_SIDE : LARGE_SIDE,
                         TILE_THREADS = WALK_THREADS;
    struct Element {
        To old;
        From source;
    };
    struct Tiles {
        From source[SIDE][WALK_HALO + SIDE + 1];
    };

    To *to;
    const From *from;
    bool from_is_flat; /* whether it is broadcast along the inner axis */
    From scalar;
    gpuspk_assign_op op;

    __device__ void fetch(const offsets<2> &at, Element &e) const {
        e.source = from[at.of[1]];
    }
    __device__ void load_straight(const offsets<2> &at, Element &e) const {
        if constexpr (OP != GPUSPK_SET)
            e.old = to[at.of[0]];
    }
    __device__ void load(const offsets<2> &at, Element &e) const {
        e.source = from ? from[at.of[1]] : scalar;
        load_straight(at, e);
    }
    __device__ void put(Tiles &tiles, int row, int col, const Element &e) const {
        tiles.source[row][col] = e.source;
    }
    __device__ void take(const Tiles &tiles, int row, int col, Element &e) const {
        e.source = tiles.source[row][col];
    }
    __device__ To result(const Element &e) const {
        To y;
        if constexpr (OP == GPUSPK_SET)
            convert(e.source, y);
        else if constexpr (std::is_integral<From>::value)
            y = i64_combine(op, e.old, wide_of_integer(e.source));
        else if constexpr (std::is_integral<To>::value)
            y = i64_combine(op, e.old, wide_of_real(e.source));
        else if constexpr (sizeof(To) == sizeof(float))
            y = f32_combine(OP, e.old, e.source);
        else
            y = f64_combine(OP, e.old, e.source);
        return y;
    }
    __device__ void store(offset_t at, const Element &e) const {
        to[at] = result(e);
    }
    __device__ void load_pack(const offsets<2> &at, Element *e) const {
        pack<From, PACK> sources;
        pack<To, PACK> olds = {};
        if (from_is_flat) {
            const From x = from ? from[at.of[1]] : scalar;
            for (From &lane : sources.lane)
                lane = x;
        } else {
            sources = *(const pack<From, PACK> *)(from + at.of[1]);
        }
        if constexpr (OP != GPUSPK_SET)
            olds = *(const pack<To, PACK> *)(to + at.of[0]);
#pragma unroll
        for (int i = 0; i < PACK; i++)
            e[i] = {olds.lane[i], sources.lane[i]};
    }
    __device__ void store_pack(offset_t at, const Element *e) const {
        pack<To, PACK> results;
#pragma unroll
        for (int i = 0; i < PACK; i++)
            results.lane[i] = result(e[i]);
        *(pack<To, PACK> *)(to + at) = results;
    }
};

/* The Body for a pair of types that are known only at run time, of which one is a half type. */
struct any_conversion {
    static constexpr int COUNT = 2, SIDE = MEDIUM_SIDE, TILE_THREADS = WALK_THREADS;
    typedef double Element;
    struct Tiles {
        double source[SIDE][WALK_HALO + SIDE + 1];
    };

    void *to;
    const void *from;
    gpuspk_dtype to_type, from_type;

    __device__ void fetch(const offsets<2> &at, Element &e) const {
        e = from_type == GPUSPK_I64 ? f64_rounded_to_odd(((const int64_t *)from)[at.of[1]])
                                    : load_number(from, from_type, at.of[1]);
    }
    __device__ void load_straight(const offsets<2> &, Element &) const {}
    __device__ void load(const offsets<2> &at, Element &e) const {
        fetch(at, e);
    }
    __device__ void put(Tiles &tiles, int row, int col, const Element &e) const {
        tiles.source[row][col] = e;
    }
    __device__ void take(const Tiles &tiles, int row, int col, Element &e) const {
        e = tiles.source[row][col];
    }
    __device__ void store(offset_t at, const Element &e) const {
        store_real(to, to_type, at, e);
    }
};

template <walk_kind KIND, typename Body>
static __global__ void __launch_bounds__(WALK_THREADS) walk(walk_layout<2> layout, Body body) {
    if constexpr (KIND == WALK_BY_PACKS)
        walk_packs(layout, body);
    else
        walk_elements(layout, body);
}

template <typename Body>
static __global__ void __launch_bounds__(WALK_THREADS, TRANSPOSING_BLOCKS)
    walk_transposed(walk_layout<2> layout, Body body) {
    walk_tiles(layout, body);
}

template <typename To, typename From, gpuspk_assign_op OP>
static gpuspk_status run(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    typedef assignment<To, From, OP> Body;
    const gpuspk_operand operands[2] = {job->dst, job->src};
    walk_layout<2> layout;
    fill_layout(job->shape, operands, 2, &layout);
    Body body = {(To *)job->dst.data,
                 (const From *)job->src.data,
                 !job->src.data || job->src.strides[GPUSPK_INNER] == 0,
                 {},
                 job->op};
    double scalar = 0;
    store_real(&scalar, job->src.dtype, 0, job->scalar);
    memcpy(&body.scalar, &scalar, sizeof body.scalar);
    const walk_kind kind = choose_walk(ctx, job->shape, operands, 2, Body::PACK);
    const auto kernel = kind == WALK_BY_TILES   ? walk_transposed<Body>
                        : kind == WALK_BY_PACKS ? walk<WALK_BY_PACKS, Body>
                                                : walk<WALK_BY_ELEMENTS, Body>;
    return launch(ctx, kernel, walk_blocks(kind, layout, Body::PACK, Body::SIDE), WALK_THREADS, 0,
                  layout, body);
}

template <typename To>
static gpuspk_status set(gpuspk_context *ctx, const gpuspk_assign_job *job) {
#define FROM_CASE(tag, name, type)                                                                 \
    if (job->src.dtype == (tag))                                                                   \
        return run<To, type, GPUSPK_SET>(ctx, job);
    GPUSPK_EACH_C_DTYPE(FROM_CASE)
    return GPUSPK_OK;
}

static gpuspk_status convert_any(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    const gpuspk_operand operands[2] = {job->dst, job->src};
    walk_layout<2> layout;
    fill_layout(job->shape, operands, 2, &layout);
    const any_conversion body = {job->dst.data, job->src.data, job->dst.dtype, job->src.dtype};
    const walk_kind kind = job->src.transposed ? WALK_BY_TILES : WALK_BY_ELEMENTS;
    const auto kernel = kind == WALK_BY_TILES ? walk_transposed<any_conversion>
                                              : walk<WALK_BY_ELEMENTS, any_conversion>;
    ctx->path = kind == WALK_BY_TILES ? "tiles" : "elements";
    return launch(ctx, kernel, walk_blocks(kind, layout, 1, any_conversion::SIDE), WALK_THREADS, 0,
                  layout, body);
}

/* A scalar has the destination's type, so it is copied as bits too. */
static gpuspk_status set_with_halves(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    const gpuspk_dtype to = job->dst.dtype, from = job->src.dtype;
    if (to == from)
        return run<int16_t, int16_t, GPUSPK_SET>(ctx, job);
    if (to == GPUSPK_F32)
        return from == GPUSPK_F16 ? run<float, gpuspk_f16, GPUSPK_SET>(ctx, job)
                                  : run<float, gpuspk_bf16, GPUSPK_SET>(ctx, job);
    if (from == GPUSPK_F32)
        return to == GPUSPK_F16 ? run<gpuspk_f16, float, GPUSPK_SET>(ctx, job)
                                : run<gpuspk_bf16, float, GPUSPK_SET>(ctx, job);
    return convert_any(ctx, job);
}

template <typename Real>
static gpuspk_status combine(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    switch (job->op) {
    case GPUSPK_ADD: return run<Real, Real, GPUSPK_ADD>(ctx, job);
    case GPUSPK_SUBTRACT: return run<Real, Real, GPUSPK_SUBTRACT>(ctx, job);
    case GPUSPK_MULTIPLY: return run<Real, Real, GPUSPK_MULTIPLY>(ctx, job);
    case GPUSPK_DIVIDE: return run<Real, Real, GPUSPK_DIVIDE>(ctx, job);
    case GPUSPK_MINIMUM: return run<Real, Real, GPUSPK_MINIMUM>(ctx, job);
    default: return run<Real, Real, GPUSPK_MAXIMUM>(ctx, job);
    }
}

static gpuspk_status assign(gpuspk_context *ctx, const gpuspk_assign_job *job) {
    if (job->op != GPUSPK_SET && job->dst.dtype == GPUSPK_I64)
        return job->src.dtype == GPUSPK_I64 ? run<int64_t, int64_t, GPUSPK_ADD>(ctx, job)
                                            : run<int64_t, double, GPUSPK_ADD>(ctx, job);
    if (job->op != GPUSPK_SET)
        return job->dst.dtype == GPUSPK_F32 ? combine<float>(ctx, job) : combine<double>(ctx, job);
    if (is_half(job->dst.dtype) || is_half(job->src.dtype))
        return set_with_halves(ctx, job);
#define TO_CASE(tag, name, type)                                                                   \
    if (job->dst.dtype == (tag))                                                                   \
        return set<type>(ctx, job);
    GPUSPK_EACH_C_DTYPE(TO_CASE)
    return GPUSPK_OK;
}

const gpuspk_tensor_table gpuspk_cuda_tensor = {assign, gpuspk_cuda_evaluate, gpuspk_cuda_reduce};
