/* Fitting a template of low rank to each cluster, at each knot. */
#include "frontend/spikes/sort/clusters.h"
#include "runtime/parallel.h"

/* The least size of a template, in deviations of its score. Noise alone makes clusters of 4.8. */
static const float least_size = 5.2F;

/* How much of a waveform is expected to change from a knot to the next. */
static const double usual_change = 0.15;

typedef struct {
    feature_rows knots[MOST_KNOTS];
    float weights[MOST_KNOTS]; /* the share of the spikes at each */
    float scatter[NEIGHBOURS]; /* of the mean, in a leading component on each channel */
} fit;

/* The steps between knots have a normal prior, which is wide where the waveform is large. */
static void fit_knots(const clustering *c, const cluster *k, fit *f) {
    trend t = {.knots = c->knots.count};
    float on_channel[NEIGHBOURS], in_component[COMPONENTS] = {0}, total = 1e-6F;
    for (const snippet *spike = k->first; spike; spike = spike->next) {
        gpuspk_add_to_trend(&t, spike->place, (const float *)spike->features, FEATURES,
                            (float *)f->knots);
        const knot_pair around = knots_around(t.knots, spike->place);
        f->weights[around.low] += (1 - around.share) / (float)k->count;
        f->weights[around.high] += around.share / (float)k->count;
    }
    for (int j = 0; j < NEIGHBOURS; j++) {
        total += on_channel[j] = dot_of(k->mean[j], k->mean[j], COMPONENTS);
        for (int p = 0; p < COMPONENTS; p++)
            in_component[p] += k->mean[j][p] * k->mean[j][p];
    }
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int p = 0; p < COMPONENTS; p++) {
            const double prior = usual_change * usual_change *
                                 (0.5 * on_channel[j] + total / (j < CLOSEST ? 24.0F : 200.0F)) *
                                 (in_component[p] / total + 0.003);
            gpuspk_solve_trend(&t, fmin(fmax(c->s->basis.noise[p][p], 0.1) / prior, 1e5),
                               (float *)f->knots + (int64_t)j * COMPONENTS + p, FEATURES);
        }
}

/* Returns the model's `spread`. */
static float measure_scatter(const clustering *c, const cluster *k, fit *f) {
    enum { SAMPLED = 64 };
    float distances[SAMPLED], noise = 0;
    int64_t count = 0;
    for (const snippet *spike = k->first; spike; spike = spike->next) {
        const knot_pair around = knots_around(c->knots.count, spike->place);
        float squares = 0, along = 0, energy = 1e-12F;
        for (int j = 0; j < NEIGHBOURS; j++)
            for (int p = 0; p < SCORED_RANK; p++) {
                const float usual = (1 - around.share) * f->knots[around.low][j][p] +
                                    around.share * f->knots[around.high][j][p],
                            off = spike->features[j][p] - usual;
                f->scatter[j] += off * off;
                squares += off * off;
                along += off * usual;
                energy += usual * usual;
            }
        if (count < SAMPLED)
            distances[count++] = squares - along * along / energy;
    }
    for (int j = 0; j < NEIGHBOURS; j++)
        f->scatter[j] /= (float)(SCORED_RANK * k->count * (k->count - 1));
    for (int p = 0; p < SCORED_RANK; p++)
        noise += (float)(c->s->probe.around[k->home].near * c->s->basis.noise[p][p]);
    return gpuspk_select(distances, count, 0.5) - noise;
}

/* Returns how many components stand above those of a matrix of noise. */
static int factorise(const clustering *c, const cluster *k, const fit *f, model *m) {
    double gram[COMPONENTS * COMPONENTS] = {0}, vectors[COMPONENTS * COMPONENTS],
                             values[COMPONENTS];
    const int near = c->s->probe.around[k->home].near;
    for (int knot = 0; knot < c->knots.count; knot++)
        for (int j = 0; j < near; j++)
            for (int p = 0; p < COMPONENTS; p++)
                for (int q = 0; q < COMPONENTS; q++)
                    gram[p * COMPONENTS + q] +=
                        (double)f->weights[knot] * f->knots[knot][j][p] * f->knots[knot][j][q];
    gpuspk_eigenvectors(gram, COMPONENTS, vectors, values);
    const double edge =
        pow(sqrt(near) + sqrt(COMPONENTS), 2) * c->s->basis.noise[0][0] / (double)k->count;
    int rank = 1;
    while (rank < DRAWN_RANK && values[rank] > 1.2 * edge)
        rank++;
    /* Subtracting much more than was scored could give rise to spikes without end. */
    if (4 * (values[3] + values[4] + values[5]) > values[0] + values[1] + values[2])
        rank = (int)min64(rank, SCORED_RANK);
    for (int r = 0; r < rank; r++) {
        for (int p = 0; p < COMPONENTS; p++)
            m->temporal[r][p] = (float)vectors[r * COMPONENTS + p];
        for (int knot = 0; knot < c->knots.count; knot++)
            for (int j = 0; j < near; j++)
                m->spatial[knot][r][j] = dot_of(f->knots[knot][j], m->temporal[r], COMPONENTS);
    }
    return rank;
}

/* Drops the channels that hold only noise or next to nothing, and measures what is left. */
static void prune(const clustering *c, const fit *f, int rank, model *m) {
    const int64_t scored = min64(rank, SCORED_RANK);
    float energies[NEIGHBOURS] = {0}, total = 0, signal = 0, variance = 0, whole = 1e-12F;
    for (int j = 0; j < NEIGHBOURS; total += energies[j++])
        for (int knot = 0; knot < c->knots.count; knot++)
            for (int r = 0; r < scored; r++)
                energies[j] += f->weights[knot] * m->spatial[knot][r][j] * m->spatial[knot][r][j];
    for (int j = 0; j < NEIGHBOURS; j++) {
        const float noise = (float)scored * f->scatter[j];
        const bool kept =
            energies[j] > noise + 3 * f->scatter[j] && energies[j] > fminf(0.002F * total, 1);
        signal += kept ? energies[j] - noise : 0;
        for (int knot = 0; knot < c->knots.count; knot++)
            for (int r = 0; r < rank; r++) {
                m->spatial[knot][r][j] *= kept ? 1.0F : 0.0F;
                m->usual[r][j] += f->weights[knot] * m->spatial[knot][r][j];
            }
    }
    for (int r = 0; r < scored; r++) {
        const float energy = dot_of(m->usual[r], m->usual[r], NEIGHBOURS);
        whole += energy;
        for (int p = 0; p < COMPONENTS; p++)
            for (int q = 0; q < COMPONENTS; q++)
                variance +=
                    energy * m->temporal[r][p] * (float)c->s->basis.noise[p][q] * m->temporal[r][q];
    }
    m->noise = sqrtf(fmaxf(variance / whole, 0.25F));
    m->size = sqrtf(signal);
}

typedef struct {
    const clustering *c;
    model *models;
} fitting;

static void fit_range(const void *job, int64_t begin, int64_t end, int worker) {
    const fitting *j = job;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        const cluster *k = j->c->clusters + i;
        if (k->count < FEWEST_IN_A_CLUSTER)
            continue;
        fit f = {0};
        fit_knots(j->c, k, &f);
        j->models[i].spread = measure_scatter(j->c, k, &f);
        j->models[i].home = k->home;
        j->models[i].spikes = (float)k->spikes;
        prune(j->c, &f, factorise(j->c, k, &f, j->models + i), j->models + i);
    }
}

gpuspk_status gpuspk_fit_models(const clustering *c, model_list *list) {
    gpuspk_context *ctx = c->s->ctx;
    *list = (model_list){0};
    TRY(HOST_SCRATCH(ctx, c->count, list->models));
    gpuspk_parallel_queue(workers_for(ctx->threads, c->count, 2), c->count, 1, fit_range,
                          &(fitting){c, list->models});
    for (int64_t i = 0; i < c->count; i++)
        if (list->models[i].size > least_size * list->models[i].noise)
            list->models[list->count++] = list->models[i];
    return GPUSPK_OK;
}
