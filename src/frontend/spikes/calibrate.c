/* The search for the choices under which a sorter's templates fit a recording best. */
#include "frontend/spikes/calibration.h"
#include "runtime/pages.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum { ENOUGH_SPIKES = 40, FEWEST_FOR_A_MEDIAN = 9, LARGE_PROBE = 128 };

/* A perfect fit leaves nothing to gain, and a fair one leaves only the finer choices to try. */
static const double perfect_fit = 0.985, fair_fit = 0.93, poor_fit = 0.9, usual_high_pass = 300;

typedef struct {
    int64_t number, channel;
    double scale, size;
} candidate;

static int by_channel(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return (int)(a->channel != b->channel ? a->channel - b->channel : a->number - b->number);
}

static int by_size(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : by_channel(a, b);
}

/* Takes the largest of each run of neighbouring templates, since the spikes of those that are left
 * out disturb it least. */
static gpuspk_status choose_templates(gpuspk_calibrating *job, const gpuspk_waveforms *all) {
    const int64_t count = min64(all->count, GPUSPK_MOST_TRIED), size = all->length * all->channels;
    candidate *list;
    float *energies;
    TRY(HOST_SCRATCH(job->ctx, all->count, list));
    TRY(HOST_SCRATCH(job->ctx, all->channels, energies));
    for (int64_t k = 0; k < all->count; k++) {
        const double scale = job->options.scales ? job->options.scales[k] : 1;
        list[k] = (candidate){k, 0, scale, scale * sqrt(gpuspk_channel_energies(all, k, energies))};
        if (!(list[k].size >= 0 && isfinite(list[k].size)))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "template %" PRId64 " or its scale is not finite",
                        k);
        for (int64_t c = 1; c < all->channels; c++)
            list[k].channel = energies[c] > energies[list[k].channel] ? c : list[k].channel;
    }
    qsort(list, (size_t)all->count, sizeof *list, by_channel);
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = i * all->count / count;
        qsort(list + first, (size_t)((i + 1) * all->count / count - first), sizeof *list, by_size);
        list[i] = list[first];
    }
    qsort(list, (size_t)count, sizeof *list, by_size);
    job->tried = (gpuspk_waveforms){count, all->length, all->channels, NULL};
    TRY(HOST_SCRATCH(job->ctx, count * size, job->tried.values));
    advise_huge_pages(job->tried.values, 4 * count * size);
    TRY(HOST_SCRATCH(job->ctx, count, job->scales));
    for (int64_t i = 0; i < count; i++) {
        memcpy(job->tried.values + i * size, all->values + list[i].number * size, 4 * (size_t)size);
        job->scales[i] = list[i].scale;
    }
    return GPUSPK_OK;
}

/* The rows of the inverse have the norms that the sorter's channels had as deviations. */
static gpuspk_status invert_whitening(gpuspk_calibrating *job) {
    const int64_t n = job->channels;
    gpuspk_tensor *inverse;
    const double *values;
    TRY(gpuspk_invert_square(job->options.whitening, &inverse));
    if (!inverse)
        return GPUSPK_OK;
    job->unwhitening = inverse->view;
    TRY(gpuspk_view_on_host(job->ctx, &inverse->view, GPUSPK_F64, &values));
    TRY(HOST_SCRATCH(job->ctx, n, job->sorted_noise));
    for (int64_t i = 0; i < n * n; i++)
        job->sorted_noise[i / n] += values[i] * values[i];
    for (int64_t c = 0; c < n; c++)
        job->sorted_noise[c] = sqrt(job->sorted_noise[c]);
    return GPUSPK_OK;
}

/* The best choices so far, and the last preparation, which is theirs if it is `current`. Its
 * filtered sample lies in the temporaries from `mark` to `filtered_mark`, and its matrices after
 * those. */
typedef struct {
    const gpuspk_calibrating *job;
    const gpuspk_object *mark, *filtered_mark;
    gpuspk_verdict best;
    gpuspk_preparation last;
    gpuspk_order_finding order;
    bool started, current, changed, imposes_median;
} contest;

/* Most choices leave the filtered sample and the channels' states as they are, so those are kept.
 */
static gpuspk_status prepare(contest *c, gpuspk_choices choices, int64_t rows) {
    gpuspk_context *ctx = c->job->ctx;
    gpuspk_preparation *p = &c->last;
    const bool same = c->started && choices.map == p->choices.map &&
                      choices.reference == p->choices.reference &&
                      choices.high_pass == p->choices.high_pass;
    gpuspk_drop_temporaries(ctx, same ? c->filtered_mark : c->mark);
    *p = (gpuspk_preparation){choices, p->filtered, p->states, p->noise, .whitening = NULL};
    if (!same) {
        TRY(gpuspk_filter_sample(c->job, &c->job->sample, &choices, &p->filtered));
        TRY(gpuspk_judge_states(c->job, p));
        c->filtered_mark = ctx->temporaries;
    }
    return gpuspk_prepare(c->job, rows, p);
}

/* A slightly better fit counts only if it keeps much of the spikes' energy. */
static bool is_better(const gpuspk_verdict *a, const gpuspk_verdict *b) {
    if (a->spikes < 4)
        return false;
    return (a->fit > fair_fit && a->fit > b->fit + 0.05 && a->spikes >= 10) ||
           (a->fit > b->fit + fmin(fmax(b->error, 0.005), 0.03) && a->energy > 0.4 * b->energy) ||
           (a->fit > b->fit - 0.02 && a->energy > 2.5 * b->energy);
}

/* It fits no worse and leaves the spikes about as far above the noise, or else it fits clearly
 * better. The second holds only under one kind of whitening, since an estimate changes the fit. */
static bool is_as_good(const gpuspk_verdict *a, const gpuspk_verdict *b) {
    return (a->fit >= b->fit &&
            a->energy * pow(b->score_noise, 2) > 0.8 * b->energy * pow(a->score_noise, 2)) ||
           (a->choices.estimate == b->choices.estimate && a->fit > b->fit + 0.003);
}

static bool is_quieter(const gpuspk_verdict *a, const gpuspk_verdict *b) {
    return a->fit > b->fit - 0.02 && 1.5 * a->score_noise < b->score_noise;
}

typedef bool (*comparison)(const gpuspk_verdict *a, const gpuspk_verdict *b);

static gpuspk_status try_choices(contest *c, gpuspk_choices choices, gpuspk_verdict *verdict) {
    c->current = false;
    TRY(prepare(c, choices, 0));
    return gpuspk_try_templates(c->job, &c->last, &c->last.applied->view, 1, verdict);
}

static gpuspk_status challenge(contest *c, gpuspk_choices choices, comparison wins) {
    gpuspk_verdict verdict;
    TRY(try_choices(c, choices, &verdict));
    c->current = !c->started || wins(&verdict, &c->best);
    c->changed |= c->current && c->started;
    c->started = true;
    if (c->current)
        c->best = verdict;
    return GPUSPK_OK;
}

static gpuspk_status consider(contest *c, gpuspk_choices choices) {
    return challenge(c, choices, is_better);
}

static bool falls_short(const contest *c, double bound) {
    return c->best.fit + fmin(c->best.error, 0.01) < bound;
}

/* On a large probe a trial costs much, the reference hardly changes a spike, and the neurons that
 * are not tried keep the fit from being perfect. So there only a poor fit is worth further trials.
 */
static double bound_for(const contest *c, double bound) {
    return c->job->channels >= LARGE_PROBE ? fmin(bound, poor_fit) : bound;
}

/* Considers the best choices with one of them changed, if the fit is below `bound`. */
#define VARY(c, bound, field, value)                                                               \
    do {                                                                                           \
        gpuspk_choices varied_ = restart((c)->job, (c)->best.choices);                             \
        const bool differs_ = varied_.field != (value);                                            \
        varied_.field = (value);                                                                   \
        if (differs_ && falls_short(c, bound))                                                     \
            TRY(consider(c, varied_));                                                             \
    } while (0)

/* A given whitening that did not suit one reference or filter may suit another. */
static gpuspk_choices restart(const gpuspk_calibrating *job, gpuspk_choices choices) {
    if (choices.form == GPUSPK_FORM_REWHITENED &&
        job->options.whitening_choice == GPUSPK_WHITENING_JUDGED) {
        choices.estimate = false;
        choices.form = GPUSPK_FORM_WHITENED;
    }
    return choices;
}

static gpuspk_status vary_form(contest *c) {
    const gpuspk_calibration_options *o = &c->job->options;
    const gpuspk_template_form forms[] = {GPUSPK_FORM_WHITENED, GPUSPK_FORM_PLAIN};
    for (int i = 0; i < GPUSPK_COUNT(forms); i++) {
        gpuspk_choices other = c->best.choices;
        const double bound = o->whitening && !other.estimate ? bound_for(c, fair_fit) : perfect_fit;
        other.estimate = o->whitening_choice != GPUSPK_WHITENING_GIVEN;
        other.form = forms[i];
        if (falls_short(c, bound) &&
            (other.form != c->best.choices.form || other.estimate != c->best.choices.estimate))
            TRY(consider(c, other));
    }
    return GPUSPK_OK;
}

/* Plain templates without the median can lose to the presumed choices by each change alone. */
static gpuspk_status vary_form_and_reference(contest *c) {
    const gpuspk_calibration_options *o = &c->job->options;
    gpuspk_choices other = c->best.choices;
    if (o->reference >= 0 || o->whitening_choice == GPUSPK_WHITENING_GIVEN ||
        other.reference == GPUSPK_REFERENCE_NONE || other.form == GPUSPK_FORM_PLAIN ||
        !falls_short(c, bound_for(c, 0.96)))
        return GPUSPK_OK;
    other.reference = GPUSPK_REFERENCE_NONE;
    other.form = GPUSPK_FORM_PLAIN;
    other.estimate = true;
    return consider(c, other);
}

static gpuspk_status vary_each(contest *c, gpuspk_band band) {
    const gpuspk_calibration_options *o = &c->job->options;
    const gpuspk_choices start = c->best.choices;
    for (int64_t map = 0; map < o->map_count; map++)
        if (map != start.map)
            VARY(c, perfect_fit, map, map);
    if (o->sign == 0 && c->job->matching.polarity == GPUSPK_POLARITY_POSITIVE)
        VARY(c, bound_for(c, fair_fit), sign, -start.sign);
    /* A given whitening suits only the sorter's reference, so that must be found first. */
    if (!o->whitening)
        TRY(vary_form(c));
    if (o->reference < 0 && c->job->channels > 2)
        VARY(c, bound_for(c, perfect_fit), reference, (gpuspk_reference)!start.reference);
    if (o->whitening)
        TRY(vary_form(c));
    TRY(vary_form_and_reference(c));
    if (o->high_pass < 0 && band != GPUSPK_BAND_WIDE)
        VARY(c, bound_for(c, perfect_fit), high_pass, start.high_pass > 0 ? 0 : usual_high_pass);
    if (c->best.choices.high_pass > 0)
        VARY(c, c->best.choices.form == GPUSPK_FORM_PLAIN ? perfect_fit : bound_for(c, fair_fit),
             filter_templates, !start.filter_templates);
    if (o->high_pass < 0 && c->best.choices.high_pass > 0 && !c->best.choices.filter_templates)
        VARY(c, bound_for(c, fair_fit), high_pass, usual_high_pass / 2); /* Kilosort 2's */
    return GPUSPK_OK;
}

/* What Kilosort does, but nothing to a copy that is filtered already. */
static gpuspk_choices presumed(const gpuspk_calibrating *job, gpuspk_band band) {
    const gpuspk_calibration_options *o = &job->options;
    const bool estimate = !o->whitening || o->whitening_choice == GPUSPK_WHITENING_ESTIMATED;
    return (gpuspk_choices){
        .sign = o->sign ? o->sign : 1,
        .reference = o->reference >= 0 ? (gpuspk_reference)o->reference
                     : job->channels < FEWEST_FOR_A_MEDIAN || band == GPUSPK_BAND_HIGH
                         ? GPUSPK_REFERENCE_NONE
                         : GPUSPK_REFERENCE_MEDIAN,
        .high_pass = o->high_pass >= 0          ? o->high_pass
                     : band == GPUSPK_BAND_HIGH ? 0
                                                : usual_high_pass,
        .estimate = estimate,
        .form = estimate && job->unwhitening.data ? GPUSPK_FORM_REWHITENED : GPUSPK_FORM_WHITENED};
}

static void clear_range(const void *values, int64_t begin, int64_t end, int worker) {
    (void)worker;
    memset((float *)values + begin, 0, (size_t)(end - begin) * sizeof(float));
}

/* Many threads fault its pages in sooner than a copy from the device does. */
static gpuspk_status make_room_for_whitened(gpuspk_calibrating *job) {
    const int64_t count = job->sample.raw->view.shape[0] * job->channels;
    TRY(HOST_SCRATCH(job->ctx, count, job->whitened));
    advise_huge_pages(job->whitened, 4 * count);
    gpuspk_parallel_ranges(workers_for(job->ctx->threads, count, GPUSPK_HUGE_PAGE / 4), count,
                           clear_range, job->whitened);
    return GPUSPK_OK;
}

/* The median stays before the filter, as in Kilosort, unless that adds a tenth to the noise. */
static gpuspk_status place_median(gpuspk_calibrating *job, gpuspk_choices choices) {
    const gpuspk_object *mark = job->ctx->temporaries;
    float levels[2];
    choices.reference = GPUSPK_REFERENCE_MEDIAN;
    for (int late = 0; late < 2; late++, gpuspk_drop_temporaries(job->ctx, mark)) {
        gpuspk_filtered filtered;
        job->filter_first = late;
        TRY(gpuspk_filter_sample(job, &job->sample, &choices, &filtered));
        levels[late] = filtered.level;
    }
    job->filter_first = levels[0] > 1.1F * levels[1];
    return GPUSPK_OK;
}

/* Whether the median at times takes most channels well below the quietest, as it does with chewing
 * or a stimulus and not with spikes. That can be seldom, so it takes further samples. Noise that is
 * nearly always there does not count, since the whitening sees it. */
static gpuspk_status find_shared_noise(const gpuspk_calibrating *job, gpuspk_choices choices,
                                       bool *found) {
    enum { TAKES = 6, ROWS = 12288 };
    const gpuspk_object *mark = job->ctx->temporaries;
    int64_t blocks = 0, helped = 0;
    for (int take = 0; take < TAKES; take++, gpuspk_drop_temporaries(job->ctx, mark)) {
        gpuspk_sample sample;
        gpuspk_filtered with, without;
        TRY(gpuspk_take_sample(job, ROWS, (take + 0.5) / TAKES, &sample));
        choices.reference = GPUSPK_REFERENCE_MEDIAN;
        TRY(gpuspk_filter_sample(job, &sample, &choices, &with));
        choices.reference = GPUSPK_REFERENCE_NONE;
        TRY(gpuspk_filter_sample(job, &sample, &choices, &without));
        for (int64_t b = 0; b < with.blocks; b++) {
            blocks += with.levels[b] > 0;
            helped += without.floors[b] > 1.5F * with.levels[b];
        }
    }
    *found = 100 * helped > blocks && 4 * helped < 3 * blocks;
    return GPUSPK_OK;
}

/* The median copies a part of each spike to the other channels. If the templates lack that part,
 * the fit hardly shows it, but the small units there get it as spikes. Shared noise costs more. */
static gpuspk_status doubt_median(contest *c) {
    gpuspk_choices plain = restart(c->job, c->best.choices);
    bool is_needed = c->job->options.reference == GPUSPK_REFERENCE_MEDIAN;
    if (plain.reference == GPUSPK_REFERENCE_NONE)
        return GPUSPK_OK;
    plain.reference = GPUSPK_REFERENCE_NONE;
    TRY(is_needed ? GPUSPK_OK : find_shared_noise(c->job, plain, &is_needed));
    if (!is_needed)
        return challenge(c, plain, is_as_good);
    if (c->job->channels < 16)
        return GPUSPK_OK; /* their mean is too much of each spike to be taken from its template */
    gpuspk_verdict verdict;
    TRY(try_choices(c, plain, &verdict));
    c->imposes_median = is_as_good(&verdict, &c->best);
    return GPUSPK_OK;
}

/* Noise that the channels share, and that the sorter did not see, hardly shows in a whitened
 * channel or in the fit. But it adds up in the scores. */
static gpuspk_status doubt_whitening(contest *c) {
    gpuspk_choices own = c->best.choices;
    if (own.estimate || c->job->options.whitening_choice != GPUSPK_WHITENING_JUDGED ||
        c->best.score_noise < 1.4)
        return GPUSPK_OK;
    own.estimate = true;
    own.form = own.form == GPUSPK_FORM_WHITENED ? GPUSPK_FORM_REWHITENED : own.form;
    return challenge(c, own, is_quieter);
}

static gpuspk_status hold_contest(gpuspk_calibrating *job, int64_t rows, contest *c) {
    gpuspk_band band;
    TRY(gpuspk_take_sample(job, rows, 0.5, &job->sample));
    TRY(gpuspk_judge_band(job, &band));
    if (band == GPUSPK_BAND_WIDE && job->options.reference != GPUSPK_REFERENCE_NONE &&
        job->channels >= FEWEST_FOR_A_MEDIAN)
        TRY(place_median(job, presumed(job, band)));
    if (job->ctx->backend->space != GPUSPK_HOST)
        TRY(make_room_for_whitened(job));
    *c = (contest){job, job->ctx->temporaries, .started = false};
    TRY(consider(c, presumed(job, band)));
    /* The median changes a few channels so much that nothing else can be judged with the wrong one.
     */
    for (int64_t i = 0;
         i < 2 && job->channels > 2 && job->channels < 16 && job->options.reference < 0; i++) {
        gpuspk_choices other = presumed(job, band);
        other.reference = (gpuspk_reference)!other.reference;
        other.sign *= i ? -1 : 1;
        if (falls_short(c, fair_fit) && (i == 0 || job->options.sign == 0))
            TRY(consider(c, other));
    }
    c->changed = true;
    for (int round = 0;
         round < 3 && c->changed && (round == 0 || falls_short(c, bound_for(c, 0.96))); round++) {
        c->changed = false;
        TRY(vary_each(c, band));
    }
    if (job->channels < LARGE_PROBE) {
        TRY(doubt_median(c));
        TRY(doubt_whitening(c));
    }
    if (job->options.unchecked || !gpuspk_order_is_in_doubt(job, &c->best))
        return GPUSPK_OK;
    if (!c->current)
        TRY(prepare(c, c->best.choices, 0));
    c->current = true;
    return gpuspk_try_other_orders(job, &c->last, &c->best, &c->order);
}

/* Drops the temporaries since `mark`, except the tensors of the result. */
static gpuspk_status deliver(const contest *c, const gpuspk_object *mark, gpuspk_calibration *out) {
    const gpuspk_calibrating *job = c->job;
    const gpuspk_preparation *p = &c->last;
    const gpuspk_choices *chosen = &p->choices;
    gpuspk_tensor *picks, *noise;
    TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_I32, 1, &job->channels,
                              job->options.maps + chosen->map * job->channels, &picks));
    TRY(gpuspk_tensor_of_host(job->ctx, GPUSPK_F32, 1, &job->channels, p->noise, &noise));
    *out = (gpuspk_calibration){
        .preparing = GPUSPK_PREPROCESSOR_OPTIONS_INIT,
        .whitening = p->whitening,
        .states = memcpy(out->states, p->states, (size_t)job->channels * sizeof *p->states),
        .template_high_pass = chosen->filter_templates ? chosen->high_pass : 0,
        .template_whitening = p->template_whitening,
        .projection = p->projection,
        .order = c->order,
        .map = chosen->map,
        .sign = chosen->sign,
        .estimated = chosen->estimate,
        .plain = chosen->form == GPUSPK_FORM_PLAIN,
        .imposes_median = c->imposes_median,
        .fit = fmin(c->best.fit, 1),
        .fitting = c->best.fitting,
        .spikes = c->best.spikes,
        .gain = c->best.gain,
        .score_noise = c->best.score_noise};
    out->preparing.reference = chosen->reference;
    out->preparing.sample_rate = job->options.recording->rate;
    out->preparing.high_pass = chosen->high_pass;
    out->preparing.filter_first = job->filter_first;
    out->preparing.channels = picks;
    out->preparing.whitening = p->applied;
    out->preparing.noise = noise;
    out->preparing.artefact_level = fmax(c->best.artefact_level, c->best.pair_level);
    out->eager_level = c->best.artefact_level;
    gpuspk_tensor *const kept[] = {picks,         noise,
                                   p->whitening,  p->template_whitening,
                                   p->projection, p->projection ? p->applied : NULL};
    for (int i = 0; i < GPUSPK_COUNT(kept); i++)
        gpuspk_keep(kept[i]);
    gpuspk_drop_temporaries(job->ctx, mark);
    for (int i = 0; i < GPUSPK_COUNT(kept); i++)
        if (kept[i])
            gpuspk_make_temporary(kept[i]);
    return GPUSPK_OK;
}

/* A hundredth of the recording, within bounds that keep it both telling and quick. Only if that has
 * too few spikes, or fits badly, does it take six times as much. */
static gpuspk_status find_best(gpuspk_calibrating *job, contest *c) {
    const gpuspk_recording *r = job->options.recording;
    const int64_t room = gpuspk_pool_allowance(job->ctx) / 64 / r->channels,
                  most = min64(min64(((int64_t)1 << 25) / r->channels, 600000), room),
                  least = max64(min64((1 << 20) / r->channels, 120000), 12288),
                  rows =
                      min64(max64(min64(r->samples / 100, (1 << 22) / r->channels), least), room);
    const gpuspk_object *mark = job->ctx->temporaries;
    TRY(hold_contest(job, max64(rows, 1), c));
    if (job->sample.margin == 0 || most < 2 * rows ||
        (c->best.spikes >= ENOUGH_SPIKES && c->best.fitting >= 0.4 &&
         c->order.outcome == GPUSPK_ORDER_HOLDS))
        return GPUSPK_OK;
    gpuspk_drop_temporaries(job->ctx, mark);
    return hold_contest(job, min64(6 * rows, most), c);
}

gpuspk_status gpuspk_calibrate(gpuspk_context *ctx, const gpuspk_waveforms *templates,
                               const gpuspk_calibration_options *options,
                               gpuspk_calibration *calibration) {
    gpuspk_calibrating job = {ctx, *options, GPUSPK_MATCHER_OPTIONS_INIT,
                              .channels = templates->channels};
    contest c;
    job.matching.threshold = options->matching->threshold;
    job.matching.rank = options->matching->rank;
    job.matching.polarity = options->matching->polarity;
    job.matching.progress = options->matching->progress;
    job.matching.progress_user = options->matching->progress_user;
    job.matching.passes = 1;
    TRY(HOST_SCRATCH(ctx, job.channels, calibration->states));
    const gpuspk_object *mark = ctx->temporaries;
    TRY(choose_templates(&job, templates));
    if (job.options.whitening)
        TRY(invert_whitening(&job));
    TRY(find_best(&job, &c));
    /* A covariance needs many more rows than it has channels. */
    const int64_t rows = min64(200 * job.channels, 150000);
    if (!c.current || (c.best.choices.estimate && rows > job.sample.raw->view.shape[0]))
        TRY(prepare(&c, c.best.choices, rows));
    return deliver(&c, mark, calibration);
}
