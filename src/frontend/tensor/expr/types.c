/* Type inference and constant folding. Each integer term has bounds, which follow from the tensors'
 * types by interval arithmetic. An integer that a floating type holds exactly is computed in that
 * type, which is fast, and only the others need wide numbers. */
#include "frontend/tensor/expr/expr.h"

double gpuspk_real_operation(gpuspk_operation operation, double a, double b, double c) {
    switch (operation) {
    case TERM_NEGATE: return -a;
    case TERM_ABS: return fabs(a);
    case TERM_SQRT: return sqrt(a);
    case TERM_EXP: return exp(a);
    case TERM_LOG: return log(a);
    case TERM_SIN: return sin(a);
    case TERM_COS: return cos(a);
    case TERM_TANH: return tanh(a);
    case TERM_FLOOR: return floor(a);
    case TERM_CEIL: return ceil(a);
    case TERM_ROUND: return rint(a);
    case TERM_ISNAN: return a != a;
    case TERM_MIN: return f64_combine(GPUSPK_MINIMUM, a, b);
    case TERM_MAX: return f64_combine(GPUSPK_MAXIMUM, a, b);
    case TERM_POW: return pow(a, b);
    case TERM_WHERE: return a != 0 ? b : c;
    case TERM_EQUAL: return a == b;
    case TERM_UNEQUAL: return a != b;
    case TERM_AT_MOST: return a <= b;
    case TERM_AT_LEAST: return a >= b;
    case TERM_LESS: return a < b;
    case TERM_GREATER: return a > b;
    case TERM_ADD: return a + b;
    case TERM_SUBTRACT: return a - b;
    case TERM_MULTIPLY: return a * b;
    case TERM_DIVIDE: return a / b;
    default: return real_remainder(a, b);
    }
}

static const struct {
    double low, high;
} ranges[] = {[GPUSPK_F32] = {-0x1p24, 0x1p24},      [GPUSPK_F64] = {1 - 0x1p53, 0x1p53 - 1},
              [GPUSPK_U8] = {0, UINT8_MAX},          [GPUSPK_I16] = {INT16_MIN, INT16_MAX},
              [GPUSPK_I32] = {INT32_MIN, INT32_MAX}, [GPUSPK_I64] = {-0x1p63, 0x1p63},
              [GPUSPK_F16] = {-0x1p11, 0x1p11},      [GPUSPK_BF16] = {-0x1p8, 0x1p8}};

static bool half_holds(gpuspk_dtype half, double x) {
    return x ==
           (half == GPUSPK_F16 ? f16_to_real(f16_from_real(x)) : bf16_to_real(bf16_from_real(x)));
}

bool gpuspk_type_holds(gpuspk_dtype dtype, const gpuspk_fact *fact) {
    if (!fact->integer && fact->constant && is_half(dtype))
        return half_holds(dtype, fact->value.rough);
    if (!fact->integer)
        return dtype == GPUSPK_F64 || dtype == fact->dtype || dtype == fact->half;
    return dtype == GPUSPK_I64 ||
           (fact->low >= ranges[dtype].low && fact->high <= ranges[dtype].high);
}

static gpuspk_dtype wider(gpuspk_dtype a, gpuspk_dtype b) {
    return a > b ? a : b;
}

static gpuspk_dtype type_for_bounds(const gpuspk_fact *integer) {
    return gpuspk_type_holds(GPUSPK_F32, integer)   ? GPUSPK_F32
           : gpuspk_type_holds(GPUSPK_F64, integer) ? GPUSPK_F64
                                                    : GPUSPK_WIDE;
}

static void set_bounds(gpuspk_fact *fact, double low, double high) {
    fact->low = low < -0x1p64 ? -0x1p64 : low > 0x1p64 ? 0x1p64 : low;
    fact->high = high < -0x1p64 ? -0x1p64 : high > 0x1p64 ? 0x1p64 : high;
}

static gpuspk_fact of_constant(gpuspk_wide value, bool integer, bool literal, gpuspk_dtype real) {
    gpuspk_fact fact = {real, integer, true, literal, .value = value};
    if (!integer)
        return fact;
    const bool sure = value.state != WIDE_UNSURE;
    set_bounds(&fact, sure ? wide_to_real(value) : -INFINITY,
               sure ? wide_to_real(value) : INFINITY);
    fact.dtype = wider(real, type_for_bounds(&fact));
    return fact;
}

static gpuspk_fact of_input(const gpuspk_operands *operands, int operand, gpuspk_dtype real) {
    const gpuspk_dtype dtype = operands->views[operand].dtype;
    const gpuspk_wide number = operands->numbers[operand];
    if (dtype == GPUSPK_DTYPE_AUTO)
        return of_constant(number, number.state == WIDE_EXACT, false, real);
    if (is_floating(dtype))
        return (gpuspk_fact){.dtype = real, .half = is_half(dtype) ? dtype : GPUSPK_DTYPE_AUTO};
    gpuspk_fact fact = {
        .integer = true, .low = ranges[dtype].low, .high = ranges[dtype].high, .source = dtype};
    fact.dtype = wider(real, type_for_bounds(&fact));
    return fact;
}

/* An operation with its arguments, of which the last is repeated to make three. `first_value` is 1
 * for where(), whose first argument is only the condition, and otherwise 0. */
typedef struct {
    gpuspk_operation operation;
    gpuspk_fact of[3];
    int first_value;
    gpuspk_dtype real;
} application;

static bool gives_truth(gpuspk_operation operation) {
    return is_comparison(operation) || operation == TERM_ISNAN;
}

static bool gives_integer(const application *a) {
    if (gives_truth(a->operation))
        return true;
    if ((a->operation >= TERM_SQRT && a->operation <= TERM_TANH) || a->operation == TERM_DIVIDE ||
        (a->operation == TERM_POW && a->of[1].high < 0))
        return false;
    return a->of[a->first_value].integer && a->of[2].integer;
}

/* Next to an integer that f64 would round, a whole number such as 1e9 counts as an integer.
 * Products and powers are exempt, because multiplying by 1.0 is how a user asks for floating
 * point. */
static void adopt_whole_number(application *a) {
    if (a->operation == TERM_MULTIPLY || a->operation == TERM_POW)
        return;
    for (int i = a->first_value; i < 3; i++) {
        gpuspk_fact *number = &a->of[i];
        const gpuspk_fact *other = &a->of[i == a->first_value ? 2 : a->first_value];
        if (!number->constant || number->value.state != WIDE_REAL || other->dtype != GPUSPK_WIDE)
            continue;
        const gpuspk_wide whole = wide_of_real(number->value.rough);
        if (whole.state == WIDE_EXACT)
            *number = of_constant(whole, true, number->literal, a->real);
    }
}

static gpuspk_fact fold(const application *a) {
    const gpuspk_wide x = a->of[0].value, y = a->of[1].value, z = a->of[2].value;
    const bool integer = gives_integer(a);
    const gpuspk_wide value =
        integer ? wide_operate(a->operation, x, y, z)
                : wide_inexact(gpuspk_real_operation(a->operation, wide_to_real(x), wide_to_real(y),
                                                     wide_to_real(z)),
                               max64(x.state, worse_state(y, z)));
    return of_constant(value, integer && value.state != WIDE_REAL,
                       a->of[0].literal && a->of[1].literal && a->of[2].literal, a->real);
}

/* The half type of an operation's arguments, if the operation never needs more digits than they
 * have. */
static gpuspk_dtype half_kept_by(const application *a) {
    const gpuspk_fact *x = &a->of[a->first_value], *y = &a->of[2];
    const gpuspk_dtype half = x->half ? x->half : y->half;
    switch (a->operation) {
    case TERM_NEGATE:
    case TERM_ABS:
    case TERM_FLOOR:
    case TERM_CEIL:
    case TERM_ROUND:
    case TERM_MIN:
    case TERM_MAX:
    case TERM_WHERE:
        return half && gpuspk_type_holds(half, x) && gpuspk_type_holds(half, y) ? half
                                                                                : GPUSPK_DTYPE_AUTO;
    default: return GPUSPK_DTYPE_AUTO;
    }
}

/* A constant takes the other argument's type. An integer that f32 would round forces f64. */
static gpuspk_fact of_real_operation(const application *a) {
    gpuspk_fact fact = {.dtype = a->real, .half = half_kept_by(a)};
    for (int i = 0; i < 3; i++) {
        const gpuspk_fact *x = &a->of[i];
        if (!x->integer)
            fact.dtype = wider(fact.dtype, x->dtype);
        else if (i >= a->first_value && !x->constant && !gpuspk_type_holds(GPUSPK_F32, x))
            fact.dtype = GPUSPK_F64;
    }
    return fact;
}

static void bound_power(const gpuspk_fact *base, const gpuspk_fact *exponent, gpuspk_fact *fact) {
    const double size = fmax(fmax(-base->low, base->high), 1);
    /* The bound is found by repeated products, which are exact, but only for exponents up to 64. */
    double most = size == 1 || exponent->high <= 64 ? 1 : INFINITY;
    for (int i = 0; i < exponent->high && i < 64; i++)
        most *= size;
    const bool even = exponent->constant && exponent->value.whole % 2 == 0;
    set_bounds(fact, base->low >= 0 || even ? 0 : -most, most);
    fact->fractional |= exponent->low < 0;
    if (fact->fractional)
        set_bounds(fact, -INFINITY, INFINITY);
}

/* Sets the bounds of an integer operation's result from those of its arguments. */
static void bound(const application *a, gpuspk_fact *fact) {
    const gpuspk_fact *x = &a->of[a->first_value], *y = &a->of[2];
    if (gives_truth(a->operation)) {
        set_bounds(fact, 0, 1);
    } else if (a->operation == TERM_POW) {
        bound_power(x, y, fact);
    } else if (a->operation == TERM_REMAINDER) {
        set_bounds(fact, fmin(y->low + 1, 0), fmax(y->high - 1, 0));
    } else if (a->operation == TERM_WHERE) {
        set_bounds(fact, fmin(x->low, y->low), fmax(x->high, y->high));
    } else if (a->operation == TERM_ABS) {
        set_bounds(fact, 0, fmax(-x->low, x->high));
    } else if (x->dtype == GPUSPK_WIDE && y->dtype == GPUSPK_WIDE &&
               (a->operation == TERM_ADD || a->operation == TERM_SUBTRACT) &&
               !(gpuspk_type_holds(GPUSPK_F64, x) && gpuspk_type_holds(GPUSPK_F64, y))) {
        set_bounds(fact, -INFINITY, INFINITY); /* bounds this large are rounded, and may cancel */
    } else {
        double low = INFINITY, high = -INFINITY;
        for (int corner = 0; corner < 4; corner++) {
            const double value = gpuspk_real_operation(a->operation, corner & 1 ? x->high : x->low,
                                                       corner & 2 ? y->high : y->low, 0);
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        set_bounds(fact, low, high);
    }
}

/* The type that an integer operation needs in order to see an argument unrounded. */
static gpuspk_dtype type_to_read(const gpuspk_fact *x, const gpuspk_fact *other) {
    if (x->integer)
        return x->dtype == GPUSPK_WIDE ? GPUSPK_WIDE : type_for_bounds(x);
    const bool rounded = x->constant && other->integer && (float)x->value.rough != x->value.rough;
    return rounded ? GPUSPK_F64 : x->dtype;
}

static gpuspk_fact of_integer_operation(const application *a, bool square) {
    const gpuspk_operation operation = a->operation;
    const gpuspk_fact *x = &a->of[a->first_value], *y = &a->of[2];
    gpuspk_fact fact = {.integer = true, .source = wider(x->source, y->source)};
    if (gives_truth(operation)) {
        fact.source = fact.source ? GPUSPK_U8 : GPUSPK_DTYPE_AUTO;
    } else {
        fact.source = wider(fact.source, a->of[0].source ? GPUSPK_U8 : GPUSPK_DTYPE_AUTO);
        fact.fractional = x->fractional || y->fractional;
        const bool flips =
            operation == TERM_NEGATE || (operation == TERM_MULTIPLY && (x->low < 0 || y->low < 0));
        fact.signed_zero = x->signed_zero || y->signed_zero || (flips && fact.source);
    }
    bound(a, &fact);
    fact.dtype = wider(wider(a->real, type_for_bounds(&fact)),
                       wider(type_to_read(x, y), type_to_read(y, x)));
    if (operation == TERM_WHERE && !a->of[0].integer)
        fact.dtype = wider(fact.dtype, a->of[0].dtype);
    if (operation == TERM_REMAINDER || (operation == TERM_POW && !square))
        fact.dtype = GPUSPK_WIDE;
    return fact;
}

bool gpuspk_is_square(const gpuspk_term *term, const gpuspk_fact *facts) {
    const gpuspk_fact *exponent = &facts[term->arguments[1]];
    return term->operation == TERM_POW && exponent->literal && wide_to_real(exponent->value) == 2;
}

static gpuspk_fact of_operation(const gpuspk_term *term, const gpuspk_typing *typing) {
    application a;
    a.operation = term->operation;
    a.first_value = term->operation == TERM_WHERE;
    a.real = typing->real;
    for (int i = 0; i < 3; i++)
        a.of[i] = typing->facts[term->arguments[i < term->arity ? i : term->arity - 1]];
    adopt_whole_number(&a);
    if (a.of[0].constant && a.of[1].constant && a.of[2].constant)
        return fold(&a);
    return gives_integer(&a) ? of_integer_operation(&a, gpuspk_is_square(term, typing->facts))
                             : of_real_operation(&a);
}

void gpuspk_expr_type(const gpuspk_expr *expr, const gpuspk_operands *operands, gpuspk_dtype real,
                      gpuspk_typing *typing) {
    typing->real = real;
    for (int t = 0; t < expr->count; t++) {
        const gpuspk_term *term = &expr->terms[t];
        if (term->operation == TERM_INPUT)
            typing->facts[t] = of_input(operands, 1 + term->arguments[0], real);
        else if (term->operation == TERM_NUMBER)
            typing->facts[t] =
                of_constant(term->number, term->number.state != WIDE_REAL, true, real);
        else
            typing->facts[t] = of_operation(term, typing);
    }
}
