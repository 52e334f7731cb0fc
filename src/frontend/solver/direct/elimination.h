/* Left-looking elimination with SuperLU's steps, a panel of columns at a time. SuperLU's own driver
 * cannot be left before its end, whereas this one can be cancelled after any panel. */
#ifndef GPUSPK_FRONTEND_SOLVER_DIRECT_ELIMINATION_H
#define GPUSPK_FRONTEND_SOLVER_DIRECT_ELIMINATION_H

#include "frontend/call.h"
#include "frontend/solver/direct/slu.h"

typedef struct {
    const slu_routines *slu;
    slu_matrix *matrix; /* square and by columns, as SuperLU sees it */
    bool on_diagonal;   /* whether a diagonal element that is not tiny serves as the pivot */
    int *column_places; /* the order of elimination, which may become an equivalent one */
    int *row_places;    /* gets the order of the pivots */
    gpuspk_progress_fn progress; /* counts columns; may be NULL */
    void *progress_user;
} gpuspk_elimination;

/* Fills `factors`, which must be zeros, and which the caller frees however this ends. It gives
 * GPUSPK_ERROR_SINGULAR at the first pivot that is exactly zero. */
gpuspk_status gpuspk_eliminate(gpuspk_context *ctx, const gpuspk_elimination *job,
                               slu_factors *factors);

void gpuspk_free_slu_factors(const slu_routines *slu, slu_factors *factors);

#endif
