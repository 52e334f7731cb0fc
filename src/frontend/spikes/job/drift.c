/* Correcting the drift of a recording that is matched. The samples are moved to where the templates
 * are, so a shift is the motion within the recording plus an offset between the two days. */
#include "frontend/spikes/job/drift.h"
#include "frontend/spikes/sort/follow.h"
#include "frontend/spikes/sort/motion.h"

/* In micrometres. Interpolation loses more than a smaller offset does. */
static const double least_offset = 4;

/* Two fits to the same few spikes can differ by this much by chance. */
static const double least_gain = 0.01;

static int is_cancelled(void *job, const char *stage, int64_t done, int64_t total) {
    (void)stage, (void)done, (void)total;
    return gpuspk_job_progress(job) != GPUSPK_OK;
}

/* Calibrates again, with the templates moved by the offset, and keeps the better calibration. Among
 * so many offsets one may fit another shank's neurons fairly well, so an offset must fit very well
 * to save a recording that would be refused. */
static gpuspk_status try_offset(match_job *job, double *offset) {
    const gpuspk_calibration before = job->calibration;
    const gpuspk_waveforms own = job->templates;
    const map_list maps = job->maps;
    const int32_t *map = job->report.channel_map;
    gpuspk_waveforms moved = own;
    gpuspk_tensor *matrix;
    TRY(HOST_SCRATCH(job->ctx, own.count * own.length * own.channels, moved.values));
    memcpy(moved.values, own.values, (size_t)(own.count * own.length * own.channels) * 4);
    TRY(gpuspk_kriging_matrix(job->correction, -*offset, &matrix));
    TRY(gpuspk_transform_templates(job->ctx, &moved, 0, 0, matrix));
    job->templates = moved;
    const gpuspk_status status = gpuspk_choose_preparation(job);
    job->templates = own;
    TRY(status);
    const gpuspk_calibration *after = &job->calibration;
    const bool trusted =
        job->options.unchecked || after->fitting >= least_fitting_a_guess ||
        (before.order.outcome == GPUSPK_ORDER_HOLDS && before.fitting >= least_fitting);
    if (trusted && after->map == before.map && after->spikes >= GPUSPK_TELLING_SPIKES &&
        after->fit > before.fit + least_gain && after->fitting >= before.fitting)
        return GPUSPK_OK;
    job->calibration = before;
    job->maps = maps;
    job->report.channel_map = map;
    *offset = 0;
    return GPUSPK_OK;
}

/* Then the first calibration has seen the templates in their place, and a second tells nothing. */
static bool passes_templates(const gpuspk_motion *m, double offset) {
    bool passes = false;
    for (int64_t i = 0; i < m->bins * m->points; i++)
        passes |= fabs(m->shifts[i] + offset) < 1.5 * least_offset;
    return passes;
}

static gpuspk_status add_offset(match_job *job, survey *s, double offset) {
    gpuspk_motion *m = &s->motion;
    if (m->bins == 0 && offset != 0) {
        *m = (gpuspk_motion){1, 1, s->recording.samples, m->heights, m->shifts};
        *(double *)m->heights = (s->probe.lowest + s->probe.highest) / 2;
        *(double *)m->shifts = 0;
    }
    for (int64_t i = 0; i < m->bins * m->points; i++)
        ((double *)m->shifts)[i] += offset;
    job->report.motion = *m;
    if (m->bins > 0)
        return gpuspk_whiten_correction(job->correction, job->calibration.preparing.whitening,
                                        job->calibration.whitening);
    job->correction = NULL;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_find_drift(match_job *job) {
    const gpuspk_calibration *c = &job->calibration;
    const gpuspk_drift_choice choice = job->options.drift;
    following f = {
        &job->recording,       &c->preparing,           c->whitening,    job->report.channel_map,
        job->report.positions, c->score_noise,          &job->templates, c->plain,
        (double)c->sign,       GPUSPK_SORT_OPTIONS_INIT};
    survey *s = NULL;
    double offset = 0;
    f.options.drift = choice;
    f.options.progress = is_cancelled;
    f.options.progress_user = job;
    if (choice != GPUSPK_DRIFT_NONE && job->options.preprocess != GPUSPK_PREPROCESS_NONE &&
        job->knows_positions)
        TRY(gpuspk_follow_drift(job->ctx, &f, &s, &offset));
    if (!s && choice > GPUSPK_DRIFT_NONE)
        return FAIL(GPUSPK_ERROR_ARGUMENT,
                    "options.drift needs half a second of raw samples at 10 kHz or more, and sites "
                    "that span 100 um of y, at most 55 um apart");
    offset = fabs(offset) < least_offset ? 0 : offset;
    if (!s || (s->motion.bins == 0 && offset == 0))
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(job->ctx, 1, job->correction));
    TRY(gpuspk_start_correction(s, job->correction));
    if (offset != 0 && !passes_templates(&s->motion, offset))
        TRY(try_offset(job, &offset));
    return add_offset(job, s, offset);
}

gpuspk_status gpuspk_undo_drift(const match_job *job, int64_t first, gpuspk_tensor **ready) {
    const gpuspk_view *from = &(*ready)->view;
    const int64_t bin = job->report.motion.bin_samples;
    if (!job->correction)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_new(job->ctx, GPUSPK_F32, 2, from->shape, ready));
    for (int64_t at = 0, count; at < from->shape[0]; at += count) {
        count = min64(bin - (first + at) % bin, from->shape[0] - at);
        const gpuspk_view rows = gpuspk_view_sliced(*from, 0, at, count),
                          moved = gpuspk_view_sliced((*ready)->view, 0, at, count);
        TRY(gpuspk_correct_samples(job->correction, (first + at) / bin, &rows, &moved));
    }
    return GPUSPK_OK;
}
