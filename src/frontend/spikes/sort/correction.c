/* Undoing drift by kriging between the sites, as in Steinmetz et al., "Neuropixels 2.0", 2021. The
 * voltage is interpolated before the whitening, since channels differ in their noise. */
#include "frontend/dense/dense.h"
#include "frontend/spikes/sort/motion.h"
#include "frontend/tensor/assign.h"

/* A change of fewer micrometres is not worth a new matrix. */
static const float tolerance = 0.25F;

double gpuspk_shift_at(const gpuspk_motion *m, int64_t bin, double height) {
    if (m->bins == 0)
        return 0;
    const double *row = m->shifts + min64(bin, m->bins - 1) * m->points;
    if (m->points == 1)
        return row[0];
    const double place = (height - m->heights[0]) / (m->heights[1] - m->heights[0]),
                 within = fmin(fmax(place, 0), (double)m->points - 1);
    const int64_t low = min64((int64_t)within, m->points - 2);
    return row[low] + (within - (double)low) * (row[low + 1] - row[low]);
}

static gpuspk_status weigh(const correction *c) {
    gpuspk_context *ctx = c->s->ctx;
    const int64_t n = c->s->probe.channels;
    TRY(gpuspk_copy_in(ctx, c->backend_shifts, GPUSPK_HOST, c->shifts, 4 * n));
    return RUN_STEP(ctx, weigh_sites, n * n, c->sites, c->backend_shifts, n,
                    (float)fmax(c->s->probe.pitch, 15), c->weights.data);
}

gpuspk_status gpuspk_start_correction(const survey *s, correction *c) {
    gpuspk_context *ctx = s->ctx;
    const int64_t n = s->probe.channels, shape[] = {n, n};
    gpuspk_tensor *sites, *covariance, *inverse;
    gpuspk_view narrow;
    *c = (correction){.s = s};
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F64, 1, (int64_t[]){2 * n}, s->probe.sites, &sites));
    TRY(gpuspk_view_as(ctx, &sites->view, GPUSPK_F32, &narrow));
    c->sites = narrow.data;
    TRY(HOST_SCRATCH(ctx, n, c->shifts));
    TRY(SCRATCH(ctx, n, c->backend_shifts));
    gpuspk_view *const squares[] = {&c->unmixing, &c->weights, &c->half, &c->matrix};
    for (int i = 0; i < GPUSPK_COUNT(squares); i++)
        TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, shape, squares[i]));
    TRY(weigh(c));
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F64, 2, shape, &covariance));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &c->weights, &covariance->view));
    const gpuspk_view diagonal = gpuspk_view_diagonal(&covariance->view);
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_ADD, 1e-3, &diagonal));
    TRY(gpuspk_invert_square(covariance, &inverse));
    if (!inverse)
        return FAIL(GPUSPK_ERROR_FORMAT, "the probe's sites allow no interpolation");
    return gpuspk_view_as(ctx, &inverse->view, GPUSPK_F32, &c->precision);
}

gpuspk_status gpuspk_kriging_matrix(correction *c, double shift, gpuspk_tensor **matrix) {
    for (int64_t i = 0; i < c->s->probe.channels; i++)
        c->shifts[i] = (float)shift;
    c->is_set = false;
    TRY(weigh(c));
    TRY(gpuspk_tensor_new(c->s->ctx, GPUSPK_F32, 2, c->weights.shape, matrix));
    return gpuspk_view_matmul(c->s->ctx, 1, &c->weights, &c->precision, 0, &(*matrix)->view);
}

gpuspk_status gpuspk_whiten_correction(correction *c, const gpuspk_tensor *applied,
                                       const gpuspk_tensor *whole) {
    gpuspk_context *ctx = c->s->ctx;
    gpuspk_tensor *inverse;
    gpuspk_view unwhitening;
    TRY(gpuspk_invert_square(whole, &inverse));
    if (!inverse)
        return FAIL(GPUSPK_ERROR_FORMAT, "the whitening is singular, so drift cannot be corrected");
    TRY(gpuspk_view_as(ctx, &inverse->view, GPUSPK_F32, &unwhitening));
    TRY(gpuspk_view_as(ctx, &applied->view, GPUSPK_F32, &c->whitening));
    return gpuspk_view_matmul(ctx, 1, &c->precision, &unwhitening, 0, &c->unmixing);
}

gpuspk_status gpuspk_correct_samples(correction *c, int64_t bin, const gpuspk_view *from,
                                     const gpuspk_view *to) {
    const survey *s = c->s;
    for (int64_t i = 0; i < s->probe.channels; i++) {
        const float shift =
            tolerance *
            roundf((float)gpuspk_shift_at(&s->motion, bin, s->probe.heights[i]) / tolerance);
        c->is_set &= shift == c->shifts[i];
        c->shifts[i] = shift;
    }
    if (!c->is_set) {
        TRY(weigh(c));
        TRY(gpuspk_view_matmul(s->ctx, 1, &c->weights, &c->unmixing, 0, &c->half));
        TRY(gpuspk_view_matmul(s->ctx, 1, &c->whitening, &c->half, 0, &c->matrix));
        c->is_set = true;
    }
    const gpuspk_view turned = gpuspk_view_transposed(c->matrix, 0, 1);
    return gpuspk_view_matmul(s->ctx, 1, from, &turned, 0, to);
}
