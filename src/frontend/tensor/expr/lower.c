/* From parsed terms and their types to a backend's program, with every conversion spelled out. */
#include "frontend/tensor/expr/expr.h"

#include <string.h>

typedef struct {
    const gpuspk_expr *expr;
    const gpuspk_fact *facts;
    gpuspk_program *program;
    /* For each input and type: 1 + the term that loads it, or 0 if none does yet. */
    int16_t loaded[GPUSPK_EXPR_MAX_NAMES][GPUSPK_DTYPE_END + 1];
} lowering;

static int append(lowering *l, gpuspk_term term) {
    l->program->terms[l->program->count] = term;
    return l->program->count++;
}

static int convert(lowering *l, int from, gpuspk_dtype dtype) {
    if (l->program->terms[from].dtype == dtype)
        return from;
    return append(l, (gpuspk_term){TERM_CONVERT, 1, {from}, .dtype = dtype});
}

/* The term for a number or an input, in the wanted type or the nearest that it can be loaded in. */
static gpuspk_term leaf(const gpuspk_term *term, const gpuspk_fact *fact, gpuspk_dtype wanted) {
    if (!fact->constant) {
        const gpuspk_dtype dtype = is_real(wanted) ? wanted
                                   : fact->integer ? GPUSPK_I64
                                                   : fact->dtype;
        return (gpuspk_term){TERM_INPUT, 0, {term->arguments[0]}, .dtype = dtype};
    }
    const int64_t state = fact->value.state;
    const bool wide = state == WIDE_UNSURE || (!is_real(wanted) && state != WIDE_REAL);
    const bool fixed = fact->literal || (wide && state != WIDE_EXACT);
    return (gpuspk_term){fixed ? TERM_NUMBER : TERM_SCALAR,
                         .dtype = wide              ? GPUSPK_WIDE
                                  : is_real(wanted) ? wanted
                                                    : GPUSPK_F64,
                         .number = fact->value};
}

static int emit_leaf(lowering *l, int t, gpuspk_dtype wanted) {
    const gpuspk_term *term = &l->expr->terms[t];
    const gpuspk_term made = leaf(term, &l->facts[t], wanted);
    if (term->operation != TERM_INPUT)
        return append(l, made);
    int16_t *known = &l->loaded[term->arguments[0]][made.dtype];
    if (!*known)
        *known = (int16_t)(1 + append(l, made));
    return *known - 1;
}

static int emit(lowering *l, int t, gpuspk_dtype wanted, bool as_real);

static int emit_operation(lowering *l, const gpuspk_term *term, gpuspk_dtype dtype, bool integer) {
    gpuspk_term made = {term->operation, term->arity, .dtype = dtype};
    if (gpuspk_is_square(term, l->facts)) {
        made.operation = TERM_MULTIPLY;
        made.arguments[0] = made.arguments[1] = emit(l, term->arguments[0], dtype, false);
    } else {
        for (int i = 0; i < term->arity; i++)
            made.arguments[i] = emit(l, term->arguments[i], dtype, !integer);
    }
    return append(l, made);
}

/* Emits term t in the wanted type. `as_real` says that it is used as a real, so an integer's -0
 * must become 0. */
static int emit(lowering *l, int t, gpuspk_dtype wanted, bool as_real) {
    const gpuspk_term *term = &l->expr->terms[t];
    const gpuspk_fact *fact = &l->facts[t];
    if (fact->constant || term->operation == TERM_INPUT)
        return convert(l, emit_leaf(l, t, wanted), wanted);
    int made = emit_operation(l, term, fact->dtype, fact->integer);
    if (as_real && fact->signed_zero && fact->dtype != GPUSPK_WIDE)
        made = append(l, (gpuspk_term){TERM_PLUS_ZERO, 1, {made}, .dtype = fact->dtype});
    return convert(l, made, wanted);
}

/* A quotient of integers that goes straight into an integer need not pass through f64. */
static bool is_wide_quotient(const gpuspk_term *term, const gpuspk_fact *facts) {
    const gpuspk_fact *a = &facts[term->arguments[0]], *b = &facts[term->arguments[1]];
    return term->operation == TERM_DIVIDE && a->integer && b->integer && a->dtype == GPUSPK_WIDE;
}

void gpuspk_expr_lower(gpuspk_expr *expr, const gpuspk_typing *typing, gpuspk_dtype target) {
    lowering l;
    l.expr = expr;
    l.facts = typing->facts;
    l.program = &expr->program;
    memset(l.loaded, 0, (size_t)expr->inputs * sizeof l.loaded[0]);
    expr->reusable = false;
    l.program->count = 0;
    l.program->inputs = expr->inputs;
    const int last = expr->count - 1;
    const gpuspk_dtype dtype = l.facts[last].dtype;
    if (is_integer(target) && is_wide_quotient(&expr->terms[last], l.facts))
        convert(&l, emit_operation(&l, &expr->terms[last], GPUSPK_WIDE, true), GPUSPK_I64);
    else if (dtype == GPUSPK_WIDE)
        emit(&l, last, is_floating(target) ? GPUSPK_F64 : GPUSPK_I64, false);
    else
        emit(&l, last, dtype, is_floating(target));
}
