/* How far down each unit is searched. Noise that is correlated in time gives the scores of a broad
 * template a larger deviation than those of a narrow one, so each small unit has its own measured.
 */
#include "frontend/spikes/job/job.h"
#include "runtime/parallel.h"

enum { ROWS = 16384, BLOCK = GPUSPK_SAMPLE_BLOCK, STRIDE = 4, MOST_PASSES = 16 };

/* A unit is small if the first share of its size is under the usual threshold. It is then searched
 * down to the second, which shows the foot of its mode even if it has shrunk. */
static const double small_share = 0.5, least_share = 0.35;

/* In deviations of a score. Below the first, noise outnumbers the spikes of any unit. A unit
 * smaller than the second is not searched for among the noise at all, and noise does not reach the
 * third. */
static const double least_threshold = 3.3, least_size = 4, clear = 5.5;

typedef struct {
    match_job *job;
    int64_t rows;
    const float *data;       /* whitened, [channel][rows] */
    int64_t stretch, margin; /* in rows */
    float *room;
} survey;

static bool is_small(const match_job *job, int64_t k) {
    const double threshold = job->matching.threshold, lowest = small_share * expected_size(job, k);
    return job->scored.norms[k] > 0 &&
           ((lowest > 0 && lowest < threshold) ||
            fmax(lowest, threshold) < clear * job->calibration.score_noise);
}

/* Channels with a thousandth of the factor's energy or less are left out. */
static void mix_channels(const survey *s, const float *spatial, float *mixed) {
    memset(mixed, 0, (size_t)s->rows * sizeof *mixed);
    for (int64_t c = 0; c < s->job->scored.channels; c++) {
        const float weight = spatial[c], *x = s->data + c * s->rows;
        if (weight * weight > 1e-3F)
            for (int64_t t = 0; t < s->rows; t++)
                mixed[t] += weight * x[t];
    }
}

/* Scores at every STRIDE-th place, with the samples first sorted by their phase so that the loop
 * over the places is contiguous. */
static void add_scores(const survey *s, const float *temporal, const float *mixed, float *phase,
                       float *scores) {
    const int64_t length = s->job->scored.length, places = (s->rows - length) / STRIDE;
    for (int64_t first = 0; first < STRIDE; first++) {
        for (int64_t i = 0; i < s->rows / STRIDE; i++)
            phase[i] = mixed[i * STRIDE + first];
        for (int64_t t = first; t < length; t += STRIDE) {
            const float weight = temporal[t], *x = phase + t / STRIDE;
            for (int64_t i = 0; i < places; i++)
                scores[i] += weight * x[i];
        }
    }
}

/* From the median magnitude, outside the margins and outside silence and its fading edges. */
static double deviation_of(const survey *s, float *scores) {
    const int64_t length = s->job->scored.length;
    int64_t count = 0;
    for (int64_t first = 0; first < s->rows; first += s->stretch)
        for (int64_t at = first + s->margin; at + length + STRIDE < first + s->stretch - s->margin;
             at += STRIDE)
            count += fabsf(scores[count] = scores[at / STRIDE]) > 1e-4F;
    return count >= BLOCK ? gpuspk_deviation(scores, count, 1, scores) : 0;
}

static void measure(const void *user, int64_t begin, int64_t end, int worker) {
    const survey *s = user;
    const gpuspk_factors *f = &s->job->scored;
    float *mixed = s->room + 2 * s->rows * worker, *scores = mixed + s->rows;
    for (int64_t k = begin; k < end; k++) {
        double likeness = 0; /* of the scores at neighbouring places */
        if (!is_small(s->job, k))
            continue;
        memset(scores, 0, (size_t)s->rows / STRIDE * sizeof *scores);
        for (int64_t row = k * f->rank; row < (k + 1) * f->rank; row++) {
            const float *temporal = f->temporal + row * f->length;
            mix_channels(s, f->spatial + row * f->channels, mixed);
            add_scores(s, temporal, mixed, scores + s->rows / STRIDE, scores);
            for (int64_t t = 1; t < f->length; t++)
                likeness += temporal[t - 1] * temporal[t];
        }
        const double signs = s->job->matching.polarity == GPUSPK_POLARITY_SIGNED ? 2 : 1;
        s->job->noises[k].deviation = deviation_of(s, scores);
        s->job->noises[k].crossings = signs * (double)s->job->recording.samples *
                                      acos(fmin(fmax(likeness, -1), 1)) / (2 * M_PI);
    }
}

/* The search meets a small spike only after it has subtracted the larger ones. */
static gpuspk_status take_out_spikes(const match_job *job, gpuspk_tensor *white) {
    gpuspk_matcher_options options = job->matching;
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    gpuspk_matcher *matcher;
    options.passes = MOST_PASSES;
    TRY(gpuspk_matcher_of_factors(job->ctx, &job->scored, &job->drawn, &options, &matcher));
    TRY(gpuspk_matcher_run(matcher, white, white, &spikes));
    gpuspk_spikes_release(&spikes);
    return GPUSPK_OK;
}

static gpuspk_status measure_noises(match_job *job) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_calibrating source = {
        ctx, {.recording = &job->recording}, job->matching, .channels = 0};
    const int64_t count = job->templates.count,
                  room = gpuspk_pool_allowance(ctx) / 64 / job->recording.channels;
    const int workers = workers_for(ctx->threads, count, 4);
    gpuspk_sample sample;
    gpuspk_tensor *white;
    TRY(gpuspk_take_sample(&source, max64(min64(ROWS, room), 1), 0.25, &sample));
    survey s = {job, sample.raw->view.shape[0], .stretch = sample.stretch * BLOCK,
                .margin = sample.margin * BLOCK};
    if (s.rows > job->templates.length) {
        TRY(gpuspk_preprocess_alone(job->calibration.preparing, sample.raw, &white));
        TRY(take_out_spikes(job, white));
        const gpuspk_view by_channel = gpuspk_view_transposed(white->view, 0, 1);
        TRY(gpuspk_view_on_host(ctx, &by_channel, GPUSPK_F32, &s.data));
        TRY(HOST_SCRATCH(ctx, 2 * s.rows * workers, s.room));
        gpuspk_parallel_queue(workers, count, 4, measure, &s);
    }
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_choose_thresholds(match_job *job) {
    const int64_t count = job->templates.count;
    const double usual = job->matching.threshold;
    bool any = false;
    for (int64_t k = 0; k < count && chooses_thresholds(job); k++)
        any |= is_small(job, k);
    if (!any)
        return GPUSPK_OK;
    double *thresholds;
    gpuspk_tensor *tensor;
    TRY(HOST_SCRATCH(job->ctx, count, job->noises));
    TRY(gpuspk_blame(job->recording.name, measure_noises(job)));
    TRY(HOST_SCRATCH(job->ctx, count, thresholds));
    for (int64_t k = 0; k < count; k++) {
        const double size = expected_size(job, k), deviation = job->noises[k].deviation;
        job->noises[k].threshold = thresholds[k] =
            deviation > 0 && fmin(size, 0.9 * usual) > least_size * deviation
                ? fmin(fmax(least_threshold * deviation, least_share * size), usual)
                : usual;
    }
    TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_F64, 1, &count, thresholds, &tensor));
    job->matching.thresholds = tensor;
    return GPUSPK_OK;
}
