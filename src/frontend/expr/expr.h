/* The expression handle. */
#ifndef GPUSPK_FRONTEND_EXPR_H
#define GPUSPK_FRONTEND_EXPR_H

#include "frontend/call.h"

typedef struct {
    int name; /* among the handle's names */
    bool transposed;
} gpuspk_name_use;

struct gpuspk_expr {
    gpuspk_object object;
    gpuspk_program program;
    gpuspk_name_use uses[GPUSPK_MOST_OPERANDS]; /* the target, then the inputs */
    bool needs_old_target;                      /* for more than adding to it */
    int name_count;
    const char *names[GPUSPK_MOST_OPERANDS];
    char spellings[GPUSPK_EXPR_MAX_LENGTH + GPUSPK_MOST_OPERANDS + 1];
    gpuspk_expr_plan plan;
};

/* Fills a zeroed handle from the text. */
gpuspk_status gpuspk_parse_expression(const char *text, gpuspk_expr *expr);

#endif
