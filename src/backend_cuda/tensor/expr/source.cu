/* Writing the Body of walk.cuh for an expression. Operand i is called v<i> and term t is t<t>, and
 * numbers are given by their bits, so nothing that a user wrote appears in the source. */
#include "backend_cuda/tensor/expr/expr.cuh"

#include <stdio.h>
#include <string.h>

/* The text of tuning.h, walk.cuh, arithmetic.h and half.h, which cmake/Cuda.cmake quotes. */
static const char headers[] =
#include "nvrtc_headers.inc"
    ;

static const char helpers[] = R"(
template <typename T> __device__ inline T min_of(T a, T b) { return a < b || a != a ? a : b; }
template <typename T> __device__ inline T max_of(T a, T b) { return a > b || a != a ? a : b; }
template <typename T> __device__ inline T where_of(T c, T a, T b) { return c != 0 ? a : b; }
template <typename T> __device__ inline void convert(T x, float &y) { y = (float)x; }
template <typename T> __device__ inline void convert(T x, double &y) { y = (double)x; }
__device__ inline void convert(float x, gpuspk_f16 &y) { y = f16_from_f32(x); }
__device__ inline void convert(double x, gpuspk_f16 &y) { y = f16_from_real(x); }
__device__ inline void convert(float x, gpuspk_bf16 &y) { y = bf16_from_f32(x); }
__device__ inline void convert(double x, gpuspk_bf16 &y) { y = bf16_from_real(x); }
template <typename T> __device__ inline T number_of(T x) { return x; }
__device__ inline float number_of(gpuspk_f16 x) { return f16_to_f32(x); }
__device__ inline float number_of(gpuspk_bf16 x) { return bf16_to_f32(x); }
template <typename T, typename Integer> __device__ inline void convert(T x, Integer &y) {
    const long long high = sizeof y == 1 ? 255 : (long long)(~0ULL >> (65 - 8 * sizeof y));
    const long long low = sizeof y == 1 ? 0 : -high - 1;
    y = (Integer)(x >= (T)high ? high : x <= (T)low ? low : x == x ? (long long)x : 0);
}
__device__ inline gpuspk_wide noted(gpuspk_wide x, int least, long long *sticky_flags) {
    if (x.state >= least && sticky_flags)
        sticky_flags[x.state] = 1;
    return x;
}
)";

static const char *type_name(int dtype) {
    static const char *const names[] = {
        "",    "float",     "double",     "unsigned char", "short",
        "int", "long long", "gpuspk_f16", "gpuspk_bf16",   "gpuspk_wide"};
    static_assert(GPUSPK_COUNT(names) == GPUSPK_WIDE + 1, "every type needs its name here");
    return names[dtype];
}

static void write_number(FILE *out, const gpuspk_term *term, int *scalars) {
    const bool wide = term->dtype == GPUSPK_WIDE;
    if (term->operation == TERM_SCALAR)
        fprintf(out, "%s(scalars[%d])", wide ? "wide_of_integer" : "__longlong_as_double",
                (*scalars)++);
    else if (wide)
        fprintf(out, "{(long long)0x%" PRIx64 "ULL, __longlong_as_double(0x%" PRIx64 "LL), %d}",
                (uint64_t)term->number.whole, (uint64_t)bits_of(term->number.rough),
                (int)term->number.state);
    else
        fprintf(out, "__longlong_as_double(0x%" PRIx64 "LL)", (uint64_t)scalar_bits(term));
}

static void write_conversion(FILE *out, gpuspk_dtype to, gpuspk_dtype from, int argument) {
    if (to == GPUSPK_WIDE)
        fprintf(out, "wide_of_%s(t%d)", is_real(from) ? "real" : "integer", argument);
    else if (from != GPUSPK_WIDE)
        fprintf(out, "t%d", argument);
    else if (is_real(to))
        fprintf(out, "wide_to_real(noted(t%d, WIDE_UNSURE, sticky_flags))", argument);
    else
        fprintf(out, "wide_to_integer(noted(t%d, WIDE_ROUNDED, sticky_flags))", argument);
}

static const char *function_name(gpuspk_operation operation) {
    switch (operation) {
    case TERM_NEGATE: return "-";
    case TERM_PLUS_ZERO: return "0 + ";
    case TERM_ABS: return "fabs";
    case TERM_ROUND: return "rint";
    case TERM_MIN: return "min_of";
    case TERM_MAX: return "max_of";
    case TERM_WHERE: return "where_of";
    case TERM_REMAINDER: return "real_remainder";
    default: break;
    }
#define FIND_FUNCTION(OPERATION, arity, spelling)                                                  \
    if (operation == (OPERATION))                                                                  \
        return spelling;
    GPUSPK_EACH_FUNCTION(FIND_FUNCTION)
    return NULL;
}

static void write_real_operation(FILE *out, const gpuspk_term *term) {
    const int *a = term->arguments;
    if (const char *function = function_name(term->operation)) {
        fputs(function, out);
        for (int i = 0; i < term->arity; i++)
            fprintf(out, "%st%d%s", i ? ", " : "(", a[i], i + 1 < term->arity ? "" : ")");
        return;
    }
#define WRITE_OPERATOR(OPERATION, precedence, spelling)                                            \
    if (term->operation == (OPERATION))                                                            \
        fprintf(out, "t%d %s t%d", a[0], spelling, a[1]);
    GPUSPK_EACH_OPERATOR(WRITE_OPERATOR)
}

static void write_terms(FILE *out, const gpuspk_program *program) {
    for (int t = 0, scalars = 0; t < program->count; t++) {
        const gpuspk_term *term = &program->terms[t];
        const int *a = term->arguments;
        fprintf(out, "const %s t%d = ", type_name(term->dtype), t);
        if (term->operation == TERM_INPUT)
            fprintf(out, "number_of(e.v%d)", 1 + a[0]);
        else if (term->arity == 0)
            write_number(out, term, &scalars);
        else if (term->operation == TERM_CONVERT)
            write_conversion(out, term->dtype, program->terms[a[0]].dtype, a[0]);
        else if (term->dtype == GPUSPK_WIDE)
            fprintf(out, "wide_operate((gpuspk_operation)%d, t%d, t%d, t%d)", term->operation, a[0],
                    a[term->arity > 1], a[term->arity - 1]);
        else
            write_real_operation(out, term);
        fputs(";\n", out);
    }
}

static int count_scalars(const gpuspk_program *program) {
    int count = 0;
    for (int t = 0; t < program->count; t++)
        count += program->terms[t].operation == TERM_SCALAR;
    return count;
}

enum {
    STRAIGHT = 1 << READ_STRAIGHT,
    FLAT = 1 << READ_FLAT,
    TRANSPOSED = 1 << READ_TRANSPOSED,
    ANY = STRAIGHT | FLAT | TRANSPOSED
};

/* The Body's members. The line of each is written once for every input that is read in one of the
 * given ways, with # for its number. */
static const struct {
    const char *head;
    int reads;
    const char *line, *tail;
} members[] = {
    {"struct Element {", ANY, "V# v#;", "};"},
    {"struct Tiles {", TRANSPOSED, "V# v#[SIDE][WALK_HALO + SIDE + 1];", "};"},
    {"__device__ void fetch(const offsets<COUNT> &at, Element &e) const {", TRANSPOSED,
     "e.v# = ((const V# *)data[#])[at.of[#]];", "}"},
    {"__device__ void load_straight(const offsets<COUNT> &at, Element &e) const {", STRAIGHT | FLAT,
     "e.v# = ((const V# *)data[#])[at.of[#]];", "}"},
    {"__device__ void put(Tiles &tiles, int row, int col, const Element &e) const {", TRANSPOSED,
     "tiles.v#[row][col] = e.v#;", "}"},
    {"__device__ void take(const Tiles &tiles, int row, int col, Element &e) const {", TRANSPOSED,
     "e.v# = tiles.v#[row][col];", "}"},
    {"__device__ void load_pack(const offsets<COUNT> &at, Element *e) const {", STRAIGHT,
     "const auto v# = *(const pack<V#, PACK> *)((const V# *)data[#] + at.of[#]);\n"
     "for (int i = 0; i < PACK; i++) e[i].v# = v#.lane[i];",
     ""},
    {"", FLAT, "for (int i = 0; i < PACK; i++) e[i].v# = ((const V# *)data[#])[at.of[#]];", "}"}};

static const char common_members[] = R"(
void *data[COUNT];
long long *sticky_flags;
long long scalars[SCALARS];
__device__ void load(const offsets<COUNT> &at, Element &e) const { load_straight(at, e); }
__device__ void store(offset_t at, const Element &e) const { convert(result(e), ((V0 *)data[0])[at]); }
__device__ void store_pack(offset_t at, const Element *e) const {
    pack<V0, PACK> results;
    for (int i = 0; i < PACK; i++) convert(result(e[i]), results.lane[i]);
    *(pack<V0, PACK> *)((V0 *)data[0] + at) = results;
}
)";

static void write_line(FILE *out, const char *line, int operand) {
    for (; *line; line++)
        if (*line == '#')
            fprintf(out, "%d", operand);
        else
            fputc(*line, out);
    fputc('\n', out);
}

static void write_kernel(FILE *out, const gpuspk_program *program, const kernel_variant *variant) {
    static const char *const walks[] = {"elements", "packs", "tiles"};
    fprintf(out, "%s%sconstexpr int SCALARS = %d;\n", headers, helpers,
            (int)max64(count_scalars(program), 1));
    for (int i = 0; i <= program->inputs; i++)
        if (variant->reads[i] != READ_SCALAR)
            fprintf(out, "typedef %s V%d;\n", type_name(variant->dtypes[i]), i);
    fprintf(out,
            "struct Body {\nstatic constexpr int COUNT = %d, PACK = %d, SIDE = %d, TILE_THREADS = "
            "%d;\n",
            1 + program->inputs, variant->pack, variant->side, threads_of(variant));
    for (const auto &member : members) {
        fprintf(out, "%s\n", member.head);
        for (int i = 1; i <= program->inputs; i++)
            if (member.reads >> variant->reads[i] & 1)
                write_line(out, member.line, i);
        fprintf(out, "%s\n", member.tail);
    }
    fprintf(out, "%s__device__ %s result(const Element &e) const {\n", common_members,
            type_name(program->terms[program->count - 1].dtype));
    write_terms(out, program);
    /* Two large blocks at once leave a thread the registers to have all its loads in flight. */
    const char *bound = threads_of(variant) > WALK_THREADS ? ", 2" : "";
    fprintf(out,
            "return t%d;\n}\n};\n"
            "extern \"C\" __global__ void __launch_bounds__(%d%s)\n"
            "evaluate(walk_layout<Body::COUNT> layout, Body body) { walk_%s(layout, body); }\n",
            program->count - 1, threads_of(variant), bound, walks[variant->walk]);
}

gpuspk_status gpuspk_cuda_write_source(const gpuspk_program *program, const kernel_variant *variant,
                                       char **source) {
    size_t length;
    *source = NULL;
    FILE *out = open_memstream(source, &length);
    if (out) {
        write_kernel(out, program, variant);
        const bool failed = ferror(out);
        if (fclose(out) == 0 && !failed)
            return GPUSPK_OK;
    }
    return FAIL(GPUSPK_ERROR_MEMORY, "out of host memory for a kernel's source");
}
