/* f16 and bf16: their conversions, and the calls that take them. */
#include "support/support.h"

enum { PATTERNS = 1 << 16 };

static gpuspk_dtype half_type(int round) {
    return round % 2 ? GPUSPK_BF16 : GPUSPK_F16;
}

/* The value of a bit pattern, by the definition of the format. */
static long double value_of_bits(gpuspk_dtype dtype, int bits) {
    const int places = dtype == GPUSPK_F16 ? 10 : 7, top = 0x7fff >> places;
    const int exponent = (bits & 0x7fff) >> places, fraction = bits % (1 << places);
    const long double size = exponent == top ? (fraction ? NAN : INFINITY)
                                             : ldexpl(fraction + (exponent ? 1 << places : 0),
                                                      (exponent ? exponent : 1) - top / 2 - places);
    return bits >> 15 ? -size : size;
}

static bool same_value(long double a, long double b) {
    return close_to(a, b, 0) && (isnan(a) || !signbit(a) == !signbit(b));
}

static gpuspk_tensor *vector_of(gpuspk_dtype dtype, int64_t length) {
    return tensor_of(dtype, 1, &length, NULL);
}

/* Every second element, which takes the paths without vectors. */
static gpuspk_tensor *spaced(gpuspk_dtype dtype, int64_t length) {
    return sliced(vector_of(dtype, 2 * length), 0, 0, 2 * length, 2);
}

START_TEST(every_bit_pattern_widens_exactly) {
    const gpuspk_dtype dtype = half_type(_i);
    uint16_t *bits = test_memory(PATTERNS, sizeof *bits);
    for (int i = 0; i < PATTERNS; i++)
        bits[i] = (uint16_t)i;
    gpuspk_tensor *all = vector_of(dtype, PATTERNS);
    OK(gpuspk_tensor_write(all, GPUSPK_HOST, bits, PATTERNS * sizeof *bits));
    gpuspk_tensor *targets[] = {vector_of(GPUSPK_F32, PATTERNS), spaced(GPUSPK_F32, PATTERNS),
                                vector_of(GPUSPK_F64, PATTERNS), spaced(dtype, PATTERNS)};
    for (int t = 0; t < GPUSPK_COUNT(targets); t++) {
        OK(gpuspk_assign(GPUSPK_SET, all, targets[t]));
        const long double *ours = values_of(targets[t]);
        for (int i = 0; i < PATTERNS; i++)
            EXPECT(same_value(ours[i], value_of_bits(dtype, i)), "%#x became %Lg", i, ours[i]);
    }
}
END_TEST

static void check_narrowed(const gpuspk_tensor *src, gpuspk_tensor *dst) {
    const long double *given = values_of(src), *ours = values_of(dst);
    const gpuspk_tensor_report about = info_of(dst);
    for (int64_t i = 0; i < about.elements; i++)
        EXPECT(same_value(ours[i], reference_convert(about.dtype, given[i])), "%La became %La",
               given[i], ours[i]);
}

/* Each tie between neighbours, and the nearest value of the source's type on either side. Rounding
 * through a type in between would move those onto the tie. */
static gpuspk_tensor *around_ties(gpuspk_dtype half, gpuspk_dtype dtype) {
    gpuspk_tensor *tensor = vector_of(dtype, 3 * (int64_t)PATTERNS);
    long double *values = test_memory(3 * (int64_t)PATTERNS, sizeof *values), *next = values;
    for (int i = 0; i < PATTERNS; i++) {
        const long double x = value_of_bits(half, i), above = value_of_bits(half, (i + 1) & 0xffff);
        const long double tie =
            isfinite(x) ? x + (isinf(above) ? x - value_of_bits(half, i - 1) : above - x) / 2 : x;
        for (int side = -1; side <= 1; side++)
            *next++ = !side                 ? tie
                      : is_integer(dtype)   ? tie + side
                      : dtype == GPUSPK_F32 ? nextafterf((float)tie, (float)side * INFINITY)
                                            : nextafter((double)tie, (float)side * INFINITY);
    }
    set_values(tensor, values);
    return tensor;
}

START_TEST(narrowing_rounds_once_to_the_nearest_even) {
    const gpuspk_dtype half = half_type(_i),
                       from =
                           (gpuspk_dtype[]){GPUSPK_F32, GPUSPK_F64, GPUSPK_I32, GPUSPK_I64}[_i / 2];
    const gpuspk_tensor *src = around_ties(half, from);
    const int64_t length = info_of(src).elements;
    gpuspk_tensor *targets[] = {vector_of(half, length), spaced(half, length)};
    for (int t = 0; t < GPUSPK_COUNT(targets); t++) {
        OK(gpuspk_assign(GPUSPK_SET, src, targets[t]));
        check_narrowed(src, targets[t]);
    }
}
END_TEST

void add_half_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_bit_pattern_widens_exactly, 0, 2);
    tcase_add_loop_test(tests, narrowing_rounds_once_to_the_nearest_even, 0, 8);
}
