/* Copies between any two element types. Each pair of C's types has a loop of its own. The half
 * types have loops to and from f32, and from the types that f32 would round; their other pairs go
 * through a short run of f32 or f64 on the stack. */
#include "backend_omp/simd/simd.h"

typedef void (*row_converter)(int64_t count, void *to, int64_t to_stride, const void *from,
                              int64_t from_stride);

#define DEFINE_CONVERTER(to_name, to_type, from_name, from_type, kind)                             \
    static void from_name##_to_##to_name##_row(int64_t count, void *to, int64_t to_stride,         \
                                               const void *from, int64_t from_stride) {            \
        typedef to_type target;                                                                    \
        target *out = to;                                                                          \
        const from_type *in = from;                                                                \
        if (to_stride == 1 && from_stride == 1) {                                                  \
            for (int64_t i = 0; i < count; i++)                                                    \
                out[i] = to_name##_from_##kind(in[i]);                                             \
        } else if (to_stride == 1 && from_stride == 0) {                                           \
            const target value = to_name##_from_##kind(*in);                                       \
            for (int64_t i = 0; i < count; i++)                                                    \
                out[i] = value;                                                                    \
        } else {                                                                                   \
            for (int64_t i = 0; i < count; i++)                                                    \
                out[i * to_stride] = to_name##_from_##kind(in[i * from_stride]);                   \
        }                                                                                          \
    }

#define DEFINE_CONVERTERS(tag, name, type)                                                         \
    DEFINE_CONVERTER(name, type, f32, float, real)                                                 \
    DEFINE_CONVERTER(name, type, f64, double, real)                                                \
    DEFINE_CONVERTER(name, type, u8, uint8_t, integer)                                             \
    DEFINE_CONVERTER(name, type, i16, int16_t, integer)                                            \
    DEFINE_CONVERTER(name, type, i32, int32_t, integer)                                            \
    DEFINE_CONVERTER(name, type, i64, int64_t, integer)
GPUSPK_EACH_C_DTYPE(DEFINE_CONVERTERS)

#define f32_from_f16 f16_to_f32
#define f32_from_bf16 bf16_to_f32
#define DEFINE_HALF_CONVERTERS(name)                                                               \
    DEFINE_CONVERTER(f32, float, name, gpuspk_##name, name)                                        \
    DEFINE_CONVERTER(name, gpuspk_##name, f32, float, f32)                                         \
    DEFINE_CONVERTER(name, gpuspk_##name, f64, double, real)                                       \
    DEFINE_CONVERTER(name, gpuspk_##name, i64, int64_t, integer)
DEFINE_HALF_CONVERTERS(f16)
DEFINE_HALF_CONVERTERS(bf16)

/* The compiler does not use the processor's own conversions of f16 by itself. */
static void widen_f16(int64_t count, void *to, int64_t to_stride, const void *from,
                      int64_t from_stride) {
    float *out = to;
    const gpuspk_f16 *in = from;
    int64_t i = 0;
#if VECTOR_BYTES > 16
    for (; to_stride == 1 && from_stride == 1 && i + 8 <= count; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + i))));
#endif
    f16_to_f32_row(count - i, out + i, to_stride, in + i, from_stride);
}

static void narrow_to_f16(int64_t count, void *to, int64_t to_stride, const void *from,
                          int64_t from_stride) {
    gpuspk_f16 *out = to;
    const float *in = from;
    int64_t i = 0;
#if VECTOR_BYTES > 16
    for (; to_stride == 1 && from_stride == 1 && i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(out + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
#endif
    f32_to_f16_row(count - i, out + i, to_stride, in + i, from_stride);
}

#define CONVERTERS_TO(tag, name, type)                                                             \
    [tag][GPUSPK_F32] = f32_to_##name##_row, [tag][GPUSPK_F64] = f64_to_##name##_row,              \
    [tag][GPUSPK_U8] = u8_to_##name##_row, [tag][GPUSPK_I16] = i16_to_##name##_row,                \
    [tag][GPUSPK_I32] = i32_to_##name##_row, [tag][GPUSPK_I64] = i64_to_##name##_row,

/* By the destination's type, and then the source's. */
static const row_converter converters[GPUSPK_DTYPE_END][GPUSPK_DTYPE_END] = {
    [GPUSPK_F32][GPUSPK_F16] = widen_f16,        [GPUSPK_F16][GPUSPK_F32] = narrow_to_f16,
    [GPUSPK_F16][GPUSPK_F64] = f64_to_f16_row,   [GPUSPK_F16][GPUSPK_I64] = i64_to_f16_row,
    [GPUSPK_F16][GPUSPK_F16] = i16_to_i16_row,   [GPUSPK_F32][GPUSPK_BF16] = bf16_to_f32_row,
    [GPUSPK_BF16][GPUSPK_F32] = f32_to_bf16_row, [GPUSPK_BF16][GPUSPK_F64] = f64_to_bf16_row,
    [GPUSPK_BF16][GPUSPK_I64] = i64_to_bf16_row, [GPUSPK_BF16][GPUSPK_BF16] = i16_to_i16_row,
    GPUSPK_EACH_C_DTYPE(CONVERTERS_TO)};

static void convert_in_two_steps(int64_t count, gpuspk_dtype to_type, char *to, int64_t to_stride,
                                 gpuspk_dtype from_type, const char *from, int64_t from_stride) {
    enum { RUN = 512 };
    union {
        float singles[RUN];
        double doubles[RUN];
    } held;
    const gpuspk_dtype middle = fits_in_f32(from_type) ? GPUSPK_F32 : GPUSPK_F64;
    const int64_t to_step = to_stride * gpuspk_dtype_size(to_type);
    const int64_t from_step = from_stride * gpuspk_dtype_size(from_type);
    for (int64_t done = 0; done < count; done += RUN) {
        const int64_t run = min64(RUN, count - done);
        converters[middle][from_type](run, &held, 1, from + done * from_step, from_stride);
        converters[to_type][middle](run, to + done * to_step, to_stride, &held, 1);
    }
}

void ISA_NAME(convert)(int64_t rows, int64_t cols, gpuspk_dtype to_type, gpuspk_patch to,
                       gpuspk_dtype from_type, gpuspk_patch from) {
    const row_converter direct = converters[to_type][from_type];
    const int64_t to_step = to.row_stride * gpuspk_dtype_size(to_type);
    const int64_t from_step = from.row_stride * gpuspk_dtype_size(from_type);
    for (int64_t row = 0; row < rows; row++) {
        char *out = (char *)to.data + row * to_step;
        const char *in = (const char *)from.data + row * from_step;
        if (direct)
            direct(cols, out, to.col_stride, in, from.col_stride);
        else
            convert_in_two_steps(cols, to_type, out, to.col_stride, from_type, in, from.col_stride);
    }
}
