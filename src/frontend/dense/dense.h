/* Dense algebra on views, for the rest of the frontend. */
#ifndef GPUSPK_FRONTEND_DENSE_H
#define GPUSPK_FRONTEND_DENSE_H

#include "frontend/view.h"

/* As gpuspk_matmul(), on three matrices whose shapes fit. */
gpuspk_status gpuspk_view_matmul(gpuspk_context *ctx, double alpha, const gpuspk_view *a,
                                 const gpuspk_view *b, double beta, const gpuspk_view *c);

gpuspk_view gpuspk_view_diagonal(const gpuspk_view *matrix);
gpuspk_status gpuspk_view_identity(gpuspk_context *ctx, const gpuspk_view *matrix);

struct gpuspk_lu {
    gpuspk_object object;
    gpuspk_buffer *factors, *pivots;
    gpuspk_lu_job job;
    double norm; /* the matrix's 1-norm */
};

#endif
