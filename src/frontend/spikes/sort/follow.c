/* A sample of the recording is clustered as for a sort. Each pair of a cluster and a template that
 * look alike then votes for the distance between their heights. */
#include "frontend/spikes/sort/follow.h"
#include "frontend/spikes/sort/sorter.h"
#include "frontend/spikes/templates.h"
#include "frontend/tensor/assign.h"

/* The offsets that are tried reach so many micrometres each way. */
enum { REACH = 100, MOST_VOTERS = 256 };

typedef struct {
    float x, y;
    float shape[COMPONENTS]; /* on its strongest channel, at unit norm */
} landmark;

static landmark landmark_of(const survey *s, const feature_rows features, int32_t home,
                            const float *unwhitening) {
    const probe *p = &s->probe;
    const float *values = (const float *)features;
    landmark found = {
        source_of(values, p->around + home, unwhitening, p->channels, p->across).height,
        source_of(values, p->around + home, unwhitening, p->channels, p->heights).height,
        {0}};
    add_scaled(found.shape, 1 / (sqrtf(dot_of(values, values, COMPONENTS)) + 1e-30F), values,
               COMPONENTS);
    return found;
}

static landmark mark_template(const survey *s, const gpuspk_waveforms *w, int64_t k,
                              const float *unwhitening) {
    const int64_t peak = gpuspk_template_peak(w, k), first = peak / w->channels - s->basis.peak;
    const int32_t home = (int32_t)(peak % w->channels);
    const gpuspk_neighbourhood *around = s->probe.around + home;
    const float *values = w->values + k * w->length * w->channels;
    feature_rows features = {0};
    for (int j = 0; j < around->near && values[peak] != 0; j++)
        for (int64_t t = max64(-first, 0); t < min64(s->basis.length, w->length - first); t++)
            for (int p = 0; p < COMPONENTS; p++)
                features[j][p] += values[(first + t) * w->channels + around->channels[j]] /
                                  fabsf(values[peak]) * s->basis.waveforms[p * s->basis.length + t];
    return landmark_of(s, features, home, unwhitening);
}

static landmark mark_model(const survey *s, const model *m, const float *unwhitening) {
    feature_rows features = {0};
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int r = 0; r < DRAWN_RANK; r++)
            add_scaled(features[j], m->usual[r][j], m->temporal[r], COMPONENTS);
    return landmark_of(s, features, m->home, unwhitening);
}

/* At each offset, a template votes with the cluster that is most like it there. */
static void add_votes(landmark own, const landmark *found, int64_t count,
                      float votes[2 * REACH + 1]) {
    float best[2 * REACH + 1] = {0};
    for (const landmark *other = found; other < found + count; other++) {
        const float across = (other->x - own.x) / 8, along = other->y - own.y;
        if (!(fabsf(along) <= REACH && fabsf(across) < 4))
            continue;
        const float weight = expf(-across * across / 2 -
                                  20 * (1 - fabsf(dot_of(own.shape, other->shape, COMPONENTS))));
        for (int i = 0; i <= 2 * REACH; i++) {
            const float miss = ((float)(i - REACH) - along) / 4;
            best[i] = fabsf(miss) < 4 ? fmaxf(best[i], weight * expf(-miss * miss / 2)) : best[i];
        }
    }
    add_scaled(votes, 1, best, 2 * REACH + 1);
}

static gpuspk_status find_offset(const sort_job *job, const following *f, double *offset) {
    const survey *s = &job->s;
    const int64_t n = s->probe.channels, count = f->templates->count;
    float votes[2 * REACH + 1] = {0}, *theirs;
    landmark *found;
    TRY(HOST_SCRATCH(s->ctx, n * n, theirs));
    TRY(HOST_SCRATCH(s->ctx, job->templates.count, found));
    for (int64_t i = 0; i < n * n; i++)
        theirs[i] = f->plain ? (float)(i % (n + 1) == 0) : s->unwhitening[i];
    for (int64_t i = 0; i < job->templates.count; i++)
        found[i] = mark_model(s, job->templates.models + i, s->unwhitening);
    for (int64_t k = 0; k < count; k += ceil_div(count, MOST_VOTERS))
        add_votes(mark_template(s, f->templates, k, theirs), found, job->templates.count, votes);
    int best = REACH;
    for (int i = 0; i <= 2 * REACH; i++)
        best = votes[i] > votes[best] ? i : best;
    *offset = votes[best] > 1.1F * votes[REACH] ? best - REACH : 0;
    return GPUSPK_OK;
}

/* The survey's own matrices have no sign, so that a spike's voltage peaks where it does whitened.
 */
static gpuspk_status adopt_preparation(survey *s, const following *f, bool *usable) {
    const int64_t n = s->probe.channels;
    gpuspk_tensor *unsigned_whitening, *inverse;
    TRY(gpuspk_tensor_new(s->ctx, GPUSPK_F64, 2, (int64_t[]){n, n}, &unsigned_whitening));
    TRY(gpuspk_view_assign(s->ctx, GPUSPK_SET, &f->whitening->view, &unsigned_whitening->view));
    TRY(gpuspk_view_assign_scalar(s->ctx, GPUSPK_MULTIPLY, f->sign, &unsigned_whitening->view));
    TRY(gpuspk_view_on_host(s->ctx, &unsigned_whitening->view, GPUSPK_F64, &s->whitening));
    for (int64_t c = 0; c < n; c++)
        *usable &= s->whitening[c * n + c] > 0;
    TRY(gpuspk_invert_square(unsigned_whitening, &inverse));
    if (!inverse || !*usable) {
        *usable = false;
        return GPUSPK_OK;
    }
    s->preparing = *f->preparing;
    s->whole_whitening = f->whitening;
    gpuspk_size_basis(s);
    TRY(HOST_SCRATCH(s->ctx, s->basis.length, s->basis.correlations));
    s->basis.correlations[0] = pow(fmax(f->score_noise > 0 ? f->score_noise : 1.5, 1), 2);
    return gpuspk_view_on_host(s->ctx, &inverse->view, GPUSPK_F32, &s->unwhitening);
}

gpuspk_status gpuspk_follow_drift(gpuspk_context *ctx, const following *f, survey **out,
                                  double *offset) {
    sort_job *job;
    *out = NULL;
    TRY(gpuspk_new_sort_job(ctx, &job));
    survey *s = &job->s;
    s->recording = *f->recording;
    s->options = f->options;
    if (!is_sortable(s->recording.rate) || f->templates->channels > MOST_ELECTRODES ||
        (double)s->recording.samples < s->recording.rate / 2)
        return GPUSPK_OK;
    TRY(gpuspk_describe_probe(ctx, f->templates->channels, f->map, f->sites, &s->probe));
    bool usable = can_follow_drift(&s->probe);
    if (usable)
        TRY(adopt_preparation(s, f, &usable));
    if (!usable)
        return GPUSPK_OK;
    TRY(gpuspk_make_basis(s));
    TRY(gpuspk_make_detector(s));
    TRY(gpuspk_glance(job));
    *out = s;
    return find_offset(job, f, offset);
}
