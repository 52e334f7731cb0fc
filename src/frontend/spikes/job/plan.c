/* Fitting a recording to a sorter's templates. The sorting and the options say what to presume, and
 * the samples decide. */
#include "frontend/dense/dense.h"
#include "frontend/spikes/fill.h"
#include "frontend/spikes/job/job.h"

#include <stdio.h>

static const double rate_tolerance = 0.01;

/* Kilosort 2.5 and 3 store a multiple of the identity, and Phy the identity where it finds none. */
static bool is_placeholder(const double *values, int64_t side) {
    bool same = side > 1;
    for (int64_t i = 0; i < side * side; i++)
        same &= values[i] == (i % (side + 1) ? 0 : values[0]);
    return same;
}

/* Gives the sorting's whitening, or NULL if it has none that means anything. */
static gpuspk_status offered_whitening(const match_job *job, const gpuspk_tensor **whitening) {
    const bool demanded = job->options.whitening == GPUSPK_WHITENING_GIVEN;
    const int64_t side = job->templates.channels;
    const double *values;
    if (!(*whitening = job->sorting.whitening))
        return demanded ? FAIL(GPUSPK_ERROR_FORMAT, "%s has no whitening matrix", job->sorting.name)
                        : GPUSPK_OK;
    TRY(gpuspk_check_handle(job->ctx, *whitening, "sorting.whitening"));
    const gpuspk_view *view = &(*whitening)->view;
    if (view->ndim != 2 || view->shape[0] != side || view->shape[1] != side)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "sorting.whitening has shape %s, but the templates have %" PRId64 " channels",
                    SHAPE_TEXT(view), side);
    TRY(gpuspk_view_on_host(job->ctx, view, GPUSPK_F64, &values));
    *whitening = !demanded && is_placeholder(values, side) ? NULL : *whitening;
    return GPUSPK_OK;
}

static gpuspk_status calibrate(match_job *job) {
    const gpuspk_match_options *o = &job->options;
    gpuspk_calibration_options options = {&job->recording,
                                          job->maps.maps,
                                          job->maps.count,
                                          .whitening_choice = o->whitening,
                                          .reference = o->reference,
                                          .high_pass = o->highpass,
                                          .sign = o->invert ? -1 : 0,
                                          .scales = job->scales,
                                          .matching = &job->matching,
                                          .unchecked = o->unchecked};
    TRY(offered_whitening(job, &options.whitening));
    return gpuspk_blame(job->recording.name,
                        gpuspk_calibrate(job->ctx, &job->templates, &options, &job->calibration));
}

static gpuspk_status take_as_it_is(match_job *job) {
    const int64_t channels = job->templates.channels;
    gpuspk_calibration *c = &job->calibration;
    gpuspk_tensor *picks;
    TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_I32, 1, &channels, job->maps.maps, &picks));
    *c = (gpuspk_calibration){GPUSPK_PREPROCESSOR_OPTIONS_INIT,
                              .sign = job->options.invert ? -1 : 1};
    c->preparing.sample_rate = job->recording.rate;
    c->preparing.high_pass = 0;
    c->preparing.reference = GPUSPK_REFERENCE_NONE;
    c->preparing.channels = picks;
    if (!job->options.invert)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_new(job->ctx, GPUSPK_F64, 2, (int64_t[]){channels, channels}, &c->whitening));
    c->preparing.whitening = c->whitening;
    TRY(gpuspk_view_identity(job->ctx, &c->whitening->view));
    return gpuspk_view_assign_scalar(job->ctx, GPUSPK_MULTIPLY, -1, &c->whitening->view);
}

gpuspk_status gpuspk_choose_preparation(match_job *job) {
    const gpuspk_recording *r = &job->recording;
    const gpuspk_sorting *s = &job->sorting;
    if (s->rate > 0 && fabs(r->rate / s->rate - 1) > rate_tolerance)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "the templates are for a sampling rate of %g Hz (%s), but %s has %g Hz",
                    s->rate, s->rate_source, r->name, r->rate);
    TRY(gpuspk_list_maps(job));
    TRY(job->options.preprocess == GPUSPK_PREPROCESS_NONE ? take_as_it_is(job) : calibrate(job));
    job->report.channel_map = job->maps.maps + job->calibration.map * job->templates.channels;
    return GPUSPK_OK;
}

/* A good fit overrules the period, which a tone on all channels can feign. But on a few channels,
 * templates also fit a file whose channels rotate. There it overrules only a multiple of the true
 * period, as hum gives, or a divisor, as twin channels do. A flat file that ends inside a sample
 * was cut off, or has another layout. */
static gpuspk_status check_layout(const gpuspk_recording *r, const gpuspk_calibration *found) {
    const bool may_deceive = r->channels >= 16 || r->period % r->channels == 0 ||
                             r->channels % r->period == 0,
               overruled = may_deceive && found->spikes >= GPUSPK_TELLING_SPIKES &&
                           found->fitting >= least_fitting_a_guess;
    if (r->period != r->channels && !overruled)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s says %" PRId64 " channels, but the samples of %s repeat after %" PRId64
                    " values; %sgive options.channels %" PRId64 ", or options.unchecked",
                    r->layout_source, r->channels, r->name, r->period,
                    r->has_header ? "move that header away and " : "", r->period);
    if (r->loose_bytes && !r->has_header && !(found->spikes > 0 && found->fitting >= least_fitting))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s: its bytes are no whole number of samples with %" PRId64
                    " channels, and the templates do not bear that layout out; see "
                    "options.channels and options.sample_type, or options.unchecked",
                    r->name, r->channels);
    return GPUSPK_OK;
}

static gpuspk_status refuse_order(const match_job *job) {
    const gpuspk_order_finding *found = &job->calibration.order;
    char order[64] = "reverse order";
    for (int c = 0, at = 0; c < job->templates.channels && !found->reversed; c++)
        at += snprintf(order + at, sizeof order - (size_t)at, "%s%d", c ? ", " : "the order ",
                       job->report.channel_map[found->order[c]]);
    return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                "the templates fit the channels of %s better in %s than as they are; "
                "options.channel_map gives the order, and options.unchecked searches anyway",
                job->recording.name, order);
}

static gpuspk_status check_fit(const match_job *job) {
    const gpuspk_calibration *found = &job->calibration;
    const gpuspk_recording *r = &job->recording;
    if (r->layout_source)
        TRY(check_layout(r, found));
    if (found->map >= job->maps.certain && job->options.preprocess != GPUSPK_PREPROCESS_NONE &&
        found->fitting < least_fitting_a_guess)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the templates may be for another probe: their %" PRId64
                    " channels are not found among the %" PRId64
                    " of %s; options.channel_map names them",
                    job->templates.channels, r->neural_count, r->name);
    if (found->order.outcome == GPUSPK_ORDER_BEATEN)
        return refuse_order(job);
    if (found->spikes >= GPUSPK_TELLING_SPIKES && !(found->fitting >= least_fitting))
        return FAIL(
            GPUSPK_ERROR_NO_SOLUTION,
            "the templates do not fit %s: only %.0f%% of them match their spikes' "
            "waveforms. They may be for another probe, shank, bank or order of channels (see "
            "options.channel_map%s), or the probe has moved. options.unchecked searches anyway",
            r->name, 100 * found->fitting,
            is_flat(r) ? ", options.channels, options.sample_type" : "");
    if (found->order.outcome == GPUSPK_ORDER_IMMATERIAL)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "the templates do not fit %s: they match it about as well with its channels in "
                    "a wrong order, so its neurons only resemble theirs. They may be for another "
                    "probe, shank, bank or order of channels (see options.channel_map), or the "
                    "probe has moved. options.unchecked searches anyway",
                    r->name);
    return GPUSPK_OK;
}

static void report_choices(match_job *job) {
    const gpuspk_calibration *found = &job->calibration;
    const gpuspk_recording *r = &job->recording;
    gpuspk_match_report *report = &job->report;
    if (r->loose_bytes)
        gpuspk_job_warn(job, "%s was cut off inside a sample, whose %" PRId64 " bytes are left out",
                        r->name, r->loose_bytes);
    if (found->sign < 0 && !job->options.invert)
        gpuspk_job_warn(job, "%s has the opposite sign to the templates, so it is inverted",
                        r->name);
    report->preparing = &found->preparing;
    report->whitening = found->whitening;
    report->inverted = found->sign < 0;
    report->whitening_estimated = found->estimated;
    report->templates_whitened = found->template_whitening != NULL;
    report->fit = found->spikes ? found->fit : NAN;
    report->fitting = found->spikes ? found->fitting : NAN;
    report->score_noise = found->score_noise;
}

/* A spike's amplitude is its template's norm at the rank. That also leaves out most of the noise in
 * a mean of few spikes. */
static gpuspk_status expect_amplitudes(match_job *job) {
    double *norms;
    TRY(gpuspk_measure_templates(job->ctx, &job->templates, &norms, NULL));
    for (int64_t k = 0; k < job->templates.count; k++)
        if (!isfinite(job->scales[k] * norms[k]))
            return FAIL(GPUSPK_ERROR_FORMAT, "%s: template %" PRId64 " is not finite",
                        job->sorting.templates_name, k);
    for (int64_t k = 0; k < job->templates.count && chooses_thresholds(job); k++) {
        const double size = job->calibration.gain * job->scales[k] * norms[k];
        if (size > 0 && size < job->matching.threshold)
            TRY(gpuspk_fade_noise(job->ctx, &job->templates, k));
    }
    TRY(gpuspk_factorise_templates(job));
    TRY(HOST_SCRATCH(job->ctx, 3 * job->templates.count, job->expected));
    for (int64_t k = 0; k < job->templates.count; k++) {
        const double usual = job->scales[k] * job->scored.norms[k];
        job->expected[3 * k] = usual * job->hints[k].spread[0];
        job->expected[3 * k + 1] = usual;
        job->expected[3 * k + 2] = usual * job->hints[k].spread[1];
    }
    return GPUSPK_OK;
}

/* The median copies a part of each large spike to all channels, which a small unit's template then
 * finds. Templates that are projected off the median's direction are blind to those copies. */
static gpuspk_status project_off_median(match_job *job) {
    const int64_t n = job->templates.channels;
    const float *direction;
    double *values, squares = 0;
    gpuspk_tensor *projection;
    TRY(gpuspk_direction_of_median(job, &direction));
    TRY(HOST_SCRATCH(job->ctx, n * n, values));
    for (int64_t c = 0; direction && c < n; c++)
        squares += pow(direction[c], 2);
    if (!direction || !(squares > 0))
        return GPUSPK_OK;
    for (int64_t i = 0; i < n * n; i++)
        values[i] = (i / n == i % n) - direction[i / n] / squares * direction[i % n];
    TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_F64, 2, (int64_t[]){n, n}, values, &projection));
    return gpuspk_transform_templates(job->ctx, &job->templates, 0, 0, projection);
}

gpuspk_status gpuspk_adapt_templates(match_job *job) {
    const gpuspk_calibration *found = &job->calibration;
    const gpuspk_object *mark = job->ctx->temporaries;
    if (!job->options.unchecked)
        TRY(check_fit(job));
    report_choices(job);
    if (found->plain && found->gain > 0)
        TRY(gpuspk_fill_templates(job->ctx, &job->templates, found->template_whitening, found->gain,
                                  job->scales));
    TRY(gpuspk_transform_templates(job->ctx, &job->templates, found->template_high_pass,
                                   job->recording.rate, found->template_whitening));
    TRY(gpuspk_transform_templates(job->ctx, &job->templates, 0, 0, found->projection));
    TRY(found->imposes_median ? project_off_median(job) : GPUSPK_OK);
    gpuspk_drop_temporaries(job->ctx, mark);
    TRY(expect_amplitudes(job));
    return gpuspk_choose_thresholds(job);
}
