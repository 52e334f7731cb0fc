/* From a set of choices to the matrices that whiten the data and the templates alike. */
#include "frontend/dense/dense.h"
#include "frontend/spikes/calibration.h"

/* Of the mean variance. A common-average reference leaves a direction with no noise at all, in
 * which a sparse template would otherwise grow without bound. */
static const double floor_share = 2e-3;

/* Within these, whitened noise counts as 1. Spikes are part of a covariance, so it is mostly less.
 */
static const float least_noise = 0.7F, most_noise = 1.15F;

static gpuspk_status new_square(const gpuspk_calibrating *job, gpuspk_tensor **square) {
    return gpuspk_tensor_new(job->ctx, GPUSPK_F64, 2, (int64_t[]){job->channels, job->channels},
                             square);
}

static gpuspk_status product_of(const gpuspk_calibrating *job, const gpuspk_view *a,
                                const gpuspk_view *b, gpuspk_tensor **product) {
    TRY(new_square(job, product));
    return gpuspk_view_matmul(job->ctx, 1, a, b, 0, &(*product)->view);
}

static gpuspk_status add_usable(gpuspk_context *ctx, const gpuspk_filtered *f,
                                const gpuspk_view *sums, int64_t *rows) {
    for (int64_t b = 0, end = 0; b < f->blocks; b = ++end) {
        while (end < f->blocks && f->usable[end])
            end++;
        const gpuspk_view run = gpuspk_view_sliced(f->rows, 0, b * GPUSPK_SAMPLE_BLOCK,
                                                   (end - b) * GPUSPK_SAMPLE_BLOCK);
        TRY(gpuspk_add_products(ctx, &run, sums));
        *rows += run.shape[0];
    }
    return GPUSPK_OK;
}

/* Gives each bad channel the good ones' mean variance, and no covariance. */
static gpuspk_status isolate_bad(const gpuspk_calibrating *job, const int32_t *states,
                                 const gpuspk_view *sums) {
    const int64_t n = job->channels;
    double *values, variance = 0, good = 0;
    TRY(HOST_SCRATCH(job->ctx, n * n, values));
    TRY(gpuspk_view_read(job->ctx, sums, GPUSPK_HOST, values));
    for (int64_t c = 0; c < n; c++) {
        good += !states[c];
        variance += states[c] ? 0 : values[c * n + c];
    }
    for (int64_t c = 0; c < n; c++)
        for (int64_t other = 0; other < n && states[c]; other++)
            values[c * n + other] = values[other * n + c] =
                other == c ? variance / fmax(good, 1) : 0;
    return gpuspk_view_write(job->ctx, sums, GPUSPK_HOST, values);
}

static gpuspk_status estimate(const gpuspk_calibrating *job, int64_t wanted,
                              gpuspk_preparation *p) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_sample *own = &job->sample;
    const int64_t each =
                      GPUSPK_SAMPLE_PARTS * (own->stretch - 2 * own->margin) * GPUSPK_SAMPLE_BLOCK,
                  takes = own->margin ? min64(wanted, job->options.recording->samples) / each : 1;
    gpuspk_tensor *sums;
    int64_t rows = 0;
    TRY(new_square(job, &sums));
    TRY(gpuspk_view_fill(ctx, &sums->view, 0));
    TRY(add_usable(ctx, &p->filtered, &sums->view, &rows));
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t take = 1; take < takes; take++, gpuspk_drop_temporaries(ctx, mark)) {
        gpuspk_sample more;
        gpuspk_filtered filtered;
        TRY(gpuspk_take_sample(job, each, fmod(0.5 + (double)take / (double)takes, 1), &more));
        TRY(gpuspk_filter_sample(job, &more, &p->choices, &filtered));
        TRY(add_usable(ctx, &filtered, &sums->view, &rows));
    }
    TRY(isolate_bad(job, p->states, &sums->view));
    return gpuspk_whitening_from_products(ctx, &sums->view, rows, floor_share, &p->whitening->view);
}

/* A bad channel moves a whitened sample along its column of the whitening, so samples and templates
 * are projected off those columns. That is the same as never having recorded the channel. */
static gpuspk_status leave_out_bad(const gpuspk_calibrating *job, gpuspk_preparation *p) {
    const int64_t n = job->channels;
    const double *w = NULL;
    double *projection = NULL, *left = NULL;
    for (int64_t bad = 0; bad < n; bad++) {
        if (!p->states[bad])
            continue;
        if (!projection) {
            TRY(gpuspk_view_on_host(job->ctx, &p->whitening->view, GPUSPK_F64, &w));
            TRY(HOST_SCRATCH(job->ctx, n * n, projection));
            TRY(HOST_SCRATCH(job->ctx, n, left));
            for (int64_t c = 0; c < n; c++)
                projection[c * n + c] = 1;
        }
        double squares = 0, whole = 0;
        for (int64_t i = 0; i < n; i++) {
            left[i] = 0;
            for (int64_t c = 0; c < n; c++)
                left[i] += projection[i * n + c] * w[c * n + bad];
            squares += left[i] * left[i];
            whole += w[i * n + bad] * w[i * n + bad];
        }
        for (int64_t i = 0; i < n && squares > 1e-20 * whole; i++)
            for (int64_t c = 0; c < n; c++)
                projection[i * n + c] -= left[i] * left[c] / squares;
    }
    p->applied = p->whitening;
    if (!projection)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_F64, 2, (int64_t[]){n, n}, projection,
                              &p->projection));
    return product_of(job, &p->projection->view, &p->whitening->view, &p->applied);
}

/* The whitened noise of the median good channel, and of the noisiest. */
static gpuspk_status measure_noise(const gpuspk_calibrating *job, const gpuspk_preparation *p,
                                   float *usual, float *most) {
    gpuspk_context *ctx = job->ctx;
    const int64_t rows = min64(p->filtered.some_count, 1024), n = job->channels;
    gpuspk_tensor *some;
    gpuspk_view white, transposed = gpuspk_view_transposed(p->applied->view, 0, 1);
    const float *values;
    float *levels, *room;
    int64_t good = 0;
    *usual = *most = 0;
    if (rows == 0)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F32, 2, (int64_t[]){p->filtered.some_count, n},
                              p->filtered.some, &some));
    gpuspk_view spaced = gpuspk_view_sliced(some->view, 0, 0, rows);
    spaced.strides[0] *= p->filtered.some_count / rows;
    TRY(gpuspk_view_as(ctx, &transposed, GPUSPK_F32, &transposed));
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, spaced.shape, &white));
    TRY(gpuspk_view_matmul(ctx, 1, &spaced, &transposed, 0, &white));
    TRY(gpuspk_view_on_host(ctx, &white, GPUSPK_F32, &values));
    TRY(HOST_SCRATCH(ctx, n, levels));
    TRY(HOST_SCRATCH(ctx, rows, room));
    for (int64_t c = 0; c < n; c++)
        if (!p->states[c])
            *most =
                fmaxf(*most, levels[good++] = gpuspk_channel_deviation(values + c, rows, n, room));
    *usual = gpuspk_select(levels, good, 0.5);
    return GPUSPK_OK;
}

/* Sets *stale if the whitening has another scale than the data need, or suits only some channels.
 */
static gpuspk_status whiten(const gpuspk_calibrating *job, int64_t rows, gpuspk_preparation *p,
                            bool *stale) {
    gpuspk_context *ctx = job->ctx;
    float usual, most;
    TRY(new_square(job, &p->whitening));
    TRY(p->choices.estimate ? estimate(job, rows, p)
                            : gpuspk_view_assign(ctx, GPUSPK_SET, &job->options.whitening->view,
                                                 &p->whitening->view));
    TRY(leave_out_bad(job, p));
    TRY(measure_noise(job, p, &usual, &most));
    const bool off = usual > 0 && (usual < least_noise || usual > most_noise);
    *stale = (off && (usual < least_noise || usual > 1 / least_noise)) || most > 2 * usual;
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, off ? usual : 1, &p->whitening->view));
    return p->projection
               ? gpuspk_view_assign_scalar(ctx, GPUSPK_DIVIDE, off ? usual : 1, &p->applied->view)
               : GPUSPK_OK;
}

gpuspk_status gpuspk_prepare(const gpuspk_calibrating *job, int64_t rows, gpuspk_preparation *p) {
    gpuspk_context *ctx = job->ctx;
    bool stale;
    TRY(whiten(job, rows, p, &stale));
    if (stale && !p->choices.estimate && job->unwhitening.data &&
        job->options.whitening_choice == GPUSPK_WHITENING_JUDGED) {
        p->choices.estimate = true;
        p->choices.form = GPUSPK_FORM_REWHITENED;
        TRY(whiten(job, rows, p, &stale));
    }
    if (p->choices.form == GPUSPK_FORM_REWHITENED) {
        TRY(product_of(job, &p->whitening->view, &job->unwhitening, &p->template_whitening));
    } else if (p->choices.form == GPUSPK_FORM_PLAIN) {
        TRY(new_square(job, &p->template_whitening));
        TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &p->whitening->view, &p->template_whitening->view));
    }
    const double sign = (double)p->choices.sign;
    TRY(gpuspk_view_assign_scalar(ctx, GPUSPK_MULTIPLY, sign, &p->whitening->view));
    return p->projection ? gpuspk_view_assign_scalar(ctx, GPUSPK_MULTIPLY, sign, &p->applied->view)
                         : GPUSPK_OK;
}
