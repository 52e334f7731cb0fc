/* How well templates fit a prepared sample. Any template finds something, so a count of spikes says
 * little. A right one is told by the mean waveform of its spikes being the template itself. */
#include "frontend/dense/dense.h"
#include "frontend/spikes/amplitudes.h"
#include "frontend/spikes/calibration.h"
#include "frontend/spikes/matcher.h"
#include "runtime/pages.h"

enum { MOST_SPIKES = 24, CORE_CHANNELS = 12 };

static const double good_fit = 0.9;

typedef struct {
    const gpuspk_calibrating *job;
    gpuspk_waveforms templates; /* as searched: of unit norm, and cut to the rank */
    double *expected, *ranges;  /* [template][3] */
    gpuspk_matcher *matcher;
    const float *data; /* whitened */
    int64_t count;
    const int64_t *times;
    const int32_t *numbers;
    const float *amplitudes;
    float *room, *sums; /* for a template's channels, and for its core's samples */
    float *heights;     /* [template + 1][channel]: what the spikes reach */
} trial;

static gpuspk_status adapt_templates(trial *t, const gpuspk_preparation *p) {
    const gpuspk_calibrating *job = t->job;
    gpuspk_waveforms *w = &t->templates;
    const int64_t values = job->tried.count * job->tried.length * job->channels;
    *w = job->tried;
    TRY(HOST_SCRATCH(job->ctx, values, w->values));
    TRY(HOST_SCRATCH(job->ctx, 3 * w->count, t->expected));
    TRY(HOST_SCRATCH(job->ctx, w->channels, t->room));
    advise_huge_pages(w->values, 4 * values);
    memcpy(w->values, job->tried.values, (size_t)values * sizeof(float));
    TRY(gpuspk_transform_templates(job->ctx, w,
                                   p->choices.filter_templates ? p->choices.high_pass : 0,
                                   job->options.recording->rate, p->template_whitening));
    return gpuspk_transform_templates(job->ctx, w, 0, 0, p->projection);
}

static void draw_waveforms(const gpuspk_factors *f, float *values) {
    memset(values, 0, (size_t)(f->count * f->length * f->channels) * sizeof(float));
    for (int64_t row = 0; row < f->count * f->rank; row++)
        for (int64_t s = 0; s < f->length; s++) {
            float *sample = values + (row / f->rank * f->length + s) * f->channels;
            const float weight = f->temporal[row * f->length + s];
            for (int64_t c = 0; c < f->channels; c++)
                sample[c] += weight * f->spatial[row * f->channels + c];
        }
}

static gpuspk_status start_trial(trial *t, const gpuspk_preparation *p) {
    gpuspk_context *ctx = t->job->ctx;
    gpuspk_factors f;
    TRY(adapt_templates(t, p));
    TRY(gpuspk_factorise_waveforms(ctx, &t->templates, t->job->matching.rank, &f));
    TRY(gpuspk_matcher_of_factors(ctx, &f, &f, &t->job->matching, &t->matcher));
    draw_waveforms(&f, t->templates.values);
    for (int64_t k = 0; k < f.count; k++) {
        const double size = t->job->scales[k] * f.norms[k];
        t->expected[3 * k + 1] = isfinite(size) ? size : 0;
    }
    TRY(HOST_SCRATCH(ctx, 3 * f.count, t->ranges));
    TRY(HOST_SCRATCH(ctx, (f.count + 1) * f.channels, t->heights));
    return HOST_SCRATCH(ctx, f.length * CORE_CHANNELS, t->sums);
}

/* One pass, so that each event gives only its strongest spike. */
static gpuspk_status search(trial *t, const gpuspk_filtered *f, const gpuspk_view *whitening) {
    gpuspk_context *ctx = t->job->ctx;
    gpuspk_tensor *white;
    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    gpuspk_view transposed = gpuspk_view_transposed(*whitening, 0, 1);
    TRY(gpuspk_view_as(ctx, &transposed, GPUSPK_F32, &transposed));
    TRY(gpuspk_tensor_new(ctx, GPUSPK_F32, 2, f->rows.shape, &white));
    TRY(gpuspk_view_matmul(ctx, 1, &f->rows, &transposed, 0, &white->view));
    TRY(gpuspk_matcher_run(t->matcher, white, NULL, &spikes));
    gpuspk_make_temporary(spikes.times);
    gpuspk_make_temporary(spikes.templates);
    gpuspk_make_temporary(spikes.amplitudes);
    t->count = spikes.count;
    TRY(gpuspk_view_on_host(ctx, &spikes.times->view, GPUSPK_I64, &t->times));
    TRY(gpuspk_view_on_host(ctx, &spikes.templates->view, GPUSPK_I32, &t->numbers));
    TRY(gpuspk_view_on_host(ctx, &spikes.amplitudes->view, GPUSPK_F32, &t->amplitudes));
    float *copy = t->job->whitened;
    t->data = copy ? copy : white->view.data;
    return copy ? gpuspk_view_read(ctx, &white->view, GPUSPK_HOST, copy) : GPUSPK_OK;
}

/* Lists a template's strongest channels, and returns their number. */
static int core_of(const trial *t, int64_t k, int64_t *core) {
    int count = 0;
    gpuspk_channel_energies(&t->templates, k, t->room);
    for (; count < CORE_CHANNELS; t->room[core[count++]] = 0) {
        core[count] = 0;
        for (int64_t c = 1; c < t->templates.channels; c++)
            core[count] = t->room[c] > t->room[core[count]] ? c : core[count];
        if (t->room[core[count]] == 0)
            break;
    }
    return count;
}

/* Lists spikes near a template's usual amplitude. A recording that replays a stretch repeats its
 * noise too, so no two may have the same amplitude. */
static int64_t choose_spikes(const trial *t, int64_t k, int64_t *chosen) {
    int64_t count = 0;
    for (int64_t i = 0; i < t->count && count < MOST_SPIKES; i++) {
        const float size = fabsf(t->amplitudes[i]);
        bool wanted = t->numbers[i] == k && fabs(size / t->ranges[3 * k + 1] - 1) <= 0.3;
        for (int64_t j = 0; j < count && wanted; j++)
            wanted = fabsf(fabsf(t->amplitudes[chosen[j]]) - size) > 5e-4F * size;
        if (wanted)
            chosen[count++] = i;
    }
    return count;
}

/* The mean of a template's spikes has a part along the template, and a part across it. */
typedef struct {
    int64_t spikes;
    double excess, error; /* the second's energy over the first's, and its standard error */
} misfit;

/* On the template's core, around its peak. The mean's energy comes from the products of different
 * spikes, in which noise and other neurons cancel. */
static misfit misfit_of(const trial *t, int64_t k) {
    const int64_t length = t->templates.length, channels = t->templates.channels;
    const float *own = t->templates.values + k * length * channels;
    int64_t core[CORE_CHANNELS], chosen[MOST_SPIKES], peak = 0;
    const int64_t width = core_of(t, k, core), n = choose_spikes(t, k, chosen);
    if (n < 2 || width == 0)
        return (misfit){0};
    for (int64_t s = 0; s < length; s++)
        peak =
            fabsf(own[s * channels + core[0]]) > fabsf(own[peak * channels + core[0]]) ? s : peak;
    const int64_t first = max64(peak - length / 4, 0), end = min64(peak + length / 3 + 1, length);
    double squares = 0, crossed = 0, along = 0, norm = 0;
    for (int64_t s = first; s < end; s++)
        for (int64_t c = 0; c < width; c++) {
            double sum = 0;
            for (int64_t i = 0; i < n; i++) {
                const double x = t->data[(t->times[chosen[i]] + s) * channels + core[c]];
                sum += t->amplitudes[chosen[i]] < 0 ? -x : x;
                squares += x * x;
            }
            crossed += sum * sum;
            along += own[s * channels + core[c]] * sum / (double)n;
            norm += pow(own[s * channels + core[c]], 2);
        }
    const double pairs = (double)(n * (n - 1)), energy = (crossed - squares) / pairs,
                 explained = fmax(along * along / norm, 1e-30),
                 freedom =
                     fmax((double)((end - first) * width) / 4, 1); /* samples are correlated */
    return (misfit){
        n, fmin(fmax(energy / explained - 1, -0.5), 3),
        fmin((squares / (double)n - energy) * sqrt(2 / pairs / freedom) / explained, 1)};
}

/* From the median magnitude of some templates' scores on their cores, at places all over the
 * sample. */
static double score_noise_of(const trial *t, const gpuspk_filtered *f) {
    enum { TEMPLATES = 16, PLACES = 256 };
    const int64_t length = t->templates.length, channels = t->templates.channels,
                  last = f->rows.shape[0] - length;
    float scores[PLACES], deviations[TEMPLATES];
    int64_t core[CORE_CHANNELS], measured = 0;
    for (int64_t k = 0; k < t->templates.count && last >= 0;
         k += ceil_div(t->templates.count, TEMPLATES)) {
        const int width = core_of(t, k, core);
        const float *own = t->templates.values + k * length * channels;
        double norm = 0;
        int64_t count = 0;
        for (int64_t s = 0; s < length; s++)
            for (int i = 0; i < width; i++)
                norm += pow(t->sums[s * width + i] = own[s * channels + core[i]], 2);
        for (int64_t place = 0; place < PLACES && norm > 0; place++) {
            const int64_t at = (place * last / PLACES + 37 * k) % (last + 1);
            float score = 0;
            if (!f->usable[at / GPUSPK_SAMPLE_BLOCK] ||
                !f->usable[(at + length - 1) / GPUSPK_SAMPLE_BLOCK])
                continue;
            for (int64_t s = 0; s < length; s++)
                for (int i = 0; i < width; i++)
                    score += t->sums[s * width + i] * t->data[(at + s) * channels + core[i]];
            scores[count++] = score / (float)sqrt(norm);
        }
        if (count > 0)
            deviations[measured++] = gpuspk_deviation(scores, count, 1, scores);
    }
    return gpuspk_select(deviations, measured, 0.7);
}

/* Leaves in `room` how much a spike of unit amplitude reaches on each channel. */
static void find_heights(const trial *t, int64_t k) {
    const gpuspk_waveforms *w = &t->templates;
    const float *own = w->values + k * w->length * w->channels;
    memset(t->room, 0, (size_t)w->channels * sizeof *t->room);
    for (int64_t s = 0; s < w->length; s++, own += w->channels)
        for (int64_t c = 0; c < w->channels; c++)
            t->room[c] = fabsf(own[c]) > t->room[c] ? fabsf(own[c]) : t->room[c];
}

/* What a template's spikes reach on most channels in the sample itself. A template may have only
 * the near channels, while a reference in the file has copied its spikes to all. */
static float height_seen(const trial *t, int64_t k) {
    enum { SPIKES = 5 };
    const int64_t length = t->templates.length, channels = t->templates.channels;
    const float *own = t->templates.values + k * length * channels;
    int64_t chosen[MOST_SPIKES], peak = 0;
    const int64_t count = min64(choose_spikes(t, k, chosen), SPIKES);
    float heights[SPIKES];
    for (int64_t i = 1; i < length * channels; i++)
        peak = fabsf(own[i]) > fabsf(own[peak]) ? i : peak;
    for (int64_t i = 0; i < count; i++) {
        for (int64_t c = 0; c < channels; c++)
            t->room[c] = fabsf(t->data[(t->times[chosen[i]] + peak / channels) * channels + c]);
        heights[i] = gpuspk_select(t->room, channels, 0.45);
    }
    return count < 2 ? 0 : gpuspk_select_at(heights, count, (count - 1) / 2);
}

/* Below the least, distances are no longer told apart, and beyond the greatest a template has found
 * nothing of its own. Sizes that the sample does not confirm count as a fifth off. */
static void note_distance(const trial *t, int64_t k, misfit m, gpuspk_verdict *v) {
    const double least = 0.01, greatest = 0.6, size = v->gain * t->expected[3 * k + 1],
                 off = size > 0 && m.spikes > 0 ? pow(log(t->ranges[3 * k + 1] / size), 2) : 0,
                 distance = least + fmax(m.excess, 0) + m.error + (size > 0 ? off : 0.04);
    int64_t place = k;
    v->distances[k] = m.spikes > 0 ? fmin(distance, greatest) : greatest;
    for (const double own = v->distances[k]; place > 0 && v->distances[place - 1] > own; place--) {
        v->distances[place] = v->distances[place - 1];
        v->distances[place - 1] = own;
    }
    v->heard += m.spikes > 0;
    v->doubt += m.spikes > 0 ? log(fmin(least + fmax(m.excess - m.error, 0) + off, greatest)) : 0;
}

/* What two units that fire at once reach on half of the channels, as on different tetrodes. Each is
 * the one that adds most to those before it, and the roots favour channels that are still low. */
static float height_together(const trial *t) {
    enum { UNITS = 2 };
    const int64_t count = t->templates.count, channels = t->templates.channels;
    float *together = t->heights + count * channels;
    memset(together, 0, (size_t)channels * sizeof *together);
    for (int round = 0; round < UNITS; round++) {
        const float *best = t->heights;
        float most = 0;
        for (const float *own = t->heights; own < together; own += channels) {
            float cover = 0;
            for (int64_t c = 0; c < channels; c++)
                cover += sqrtf(fmaxf(together[c], own[c]));
            best = cover > most ? own : best;
            most = fmaxf(cover, most);
        }
        for (int64_t c = 0; c < channels; c++)
            together[c] = fmaxf(together[c], best[c]);
    }
    return gpuspk_select(together, channels, 0.5);
}

/* An artefact is well above what the noise, any unit, or two neighbours at once reach on most
 * channels. With few channels and no known amplitude, it cannot be told from a spike. */
static void give_verdict(const trial *t, gpuspk_verdict *v) {
    double weights = 0, reached = 0, by_two = 0, excess = 0, variance = 0;
    for (int64_t k = 0; k < t->templates.count; k++) {
        const misfit m = misfit_of(t, k);
        const double usual = t->ranges[3 * k + 1],
                     weight = (double)min64(max64(m.spikes - 1, 0), 8) * usual;
        const double size = fmax(usual, v->gain * t->expected[3 * k + 1]);
        find_heights(t, k);
        for (int64_t c = 0; c < t->templates.channels; c++)
            t->heights[k * t->templates.channels + c] = (float)size * t->room[c];
        reached = fmax(reached, size * gpuspk_select(t->room, t->templates.channels, 0.45));
        by_two = fmax(by_two, size * gpuspk_select(t->room, t->templates.channels, 0.7));
        reached = fmax(reached, m.excess < 1 ? height_seen(t, k) : 0);
        note_distance(t, k, m, v);
        v->spikes += m.spikes;
        v->fitting += m.excess - m.error <= 1 / (good_fit * good_fit) - 1 ? weight : 0;
        excess += weight * m.excess;
        variance += pow(weight * m.error, 2);
        weights += weight;
    }
    v->doubt = v->heard > 0 ? exp(v->doubt / (double)v->heard) : 0;
    if (weights > 0) {
        v->fit = 1 / sqrt(1 + excess / weights);
        v->error = 0.5 * sqrt(variance) / weights;
        v->fitting /= weights;
    }
    for (int64_t i = 0; i < t->count; i++)
        v->energy += pow(t->amplitudes[i], 2) - pow(t->job->matching.threshold, 2);
    v->artefact_level = t->templates.channels >= 16 ? fmax(3 * fmax(reached, 1), 1.5 * by_two)
                        : v->spikes > 0             ? 1.3 * reached + 3.5
                                                    : 0;
    v->pair_level = v->artefact_level > 0 ? 1.2 * height_together(t) : 0;
}

static gpuspk_status judge(trial *t, const gpuspk_preparation *p, const gpuspk_view *whitening,
                           gpuspk_verdict *verdict) {
    const gpuspk_object *mark = t->job->ctx->temporaries;
    double *tally;
    TRY(search(t, &p->filtered, whitening));
    TRY(HOST_SCRATCH(t->job->ctx, t->templates.count * GPUSPK_AMPLITUDE_BINS, tally));
    for (int64_t i = 0; i < t->count; i++)
        gpuspk_tally_amplitude(tally, t->numbers[i], t->amplitudes[i]);
    verdict->gain = gpuspk_amplitude_ranges(t->templates.count, tally, t->expected, t->ranges);
    give_verdict(t, verdict);
    verdict->score_noise = score_noise_of(t, &p->filtered);
    gpuspk_drop_temporaries(t->job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_try_templates(const gpuspk_calibrating *job, const gpuspk_preparation *p,
                                   const gpuspk_view *whitenings, int64_t count,
                                   gpuspk_verdict *verdicts) {
    trial t = {.job = job};
    for (int64_t i = 0; i < count; i++)
        verdicts[i] = (gpuspk_verdict){.choices = p->choices};
    if (p->filtered.usable_count == 0)
        return GPUSPK_OK;
    TRY(start_trial(&t, p));
    for (int64_t i = 0; i < count; i++)
        TRY(judge(&t, p, whitenings + i, verdicts + i));
    return GPUSPK_OK;
}
