#include "frontend/spikes/sort/bank.h"

#include <stdlib.h>

/* A search that needs more passes is taking an artefact apart. */
enum { MOST_PASSES = 24 };

/* In knots: a template that has moved less is left as it is. */
static const float tolerance = 0.12F;

static void dispose(void *object) {
    moving_bank *bank = object;
    gpuspk_drop(bank->matcher);
    free(bank);
}

gpuspk_status gpuspk_new_bank(const survey *s, knots k, model_list templates, moving_bank **out) {
    TRY(gpuspk_object_new(s->ctx, sizeof **out, dispose, out));
    moving_bank *bank = *out;
    bank->s = s;
    bank->knots = k;
    bank->templates = templates;
    TRY(HOST_SCRATCH(s->ctx, templates.count, bank->homes));
    TRY(HOST_SCRATCH(s->ctx, templates.count, bank->places));
    TRY(HOST_SCRATCH(s->ctx, templates.count, bank->norms));
    for (int64_t i = 0; i < templates.count; i++)
        bank->homes[i] = templates.models[i].home;
    return HOST_SCRATCH(s->ctx, templates.count, bank->features);
}

static gpuspk_status make_factors(const moving_bank *bank, int64_t rank, gpuspk_factors *f) {
    const survey *s = bank->s;
    *f = (gpuspk_factors){bank->templates.count, rank, s->basis.length, s->probe.channels,
                          .temporal = NULL};
    TRY(HOST_SCRATCH(s->ctx, f->count * rank * f->length, f->temporal));
    TRY(HOST_SCRATCH(s->ctx, f->count * rank * f->channels, f->spatial));
    TRY(HOST_SCRATCH(s->ctx, f->count * f->channels, f->supports));
    return HOST_SCRATCH(s->ctx, f->count, f->norms);
}

/* Both sets of factors get the scale at which the scored ones have unit norm. */
static void draw_template(const moving_bank *bank, int64_t k, const gpuspk_factors factors[2]) {
    const model *m = bank->templates.models + k;
    const basis *b = &bank->s->basis;
    const gpuspk_neighbourhood *around = bank->s->probe.around + m->home;
    const knot_pair at = knots_around(bank->knots.count, bank->places[k]);
    float spatial[DRAWN_RANK][NEIGHBOURS] = {0};
    add_scaled((float *)spatial, 1 - at.share, (const float *)m->spatial[at.low],
               (int64_t)DRAWN_RANK * NEIGHBOURS);
    add_scaled((float *)spatial, at.share, (const float *)m->spatial[at.high],
               (int64_t)DRAWN_RANK * NEIGHBOURS);
    const float norm = bank->norms[k] =
        sqrtf(dot_of((float *)spatial, (float *)spatial, (int64_t)SCORED_RANK * NEIGHBOURS)) +
        1e-6F;
    memset(bank->features[k], 0, sizeof bank->features[k]);
    for (const gpuspk_factors *f = factors; f < factors + 2; f++)
        for (int64_t r = 0; r < f->rank; r++) {
            for (int p = 0; p < COMPONENTS; p++)
                add_scaled(f->temporal + (k * f->rank + r) * f->length, m->temporal[r][p],
                           b->waveforms + p * b->length, b->length);
            for (int j = 0; j < around->near; j++) {
                f->spatial[(k * f->rank + r) * f->channels + around->channels[j]] =
                    spatial[r][j] / norm;
                f->supports[k * f->channels + around->channels[j]] |= spatial[r][j] != 0;
                if (f > factors)
                    add_scaled(bank->features[k][j], spatial[r][j] / norm, m->temporal[r],
                               COMPONENTS);
            }
        }
}

static gpuspk_status rebuild(moving_bank *bank) {
    gpuspk_context *ctx = bank->s->ctx;
    const int64_t count = bank->templates.count;
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    gpuspk_factors factors[2];
    gpuspk_tensor *ranges, *thresholds;
    gpuspk_matcher *matcher;
    float *values;
    TRY(make_factors(bank, SCORED_RANK, &factors[0]));
    TRY(make_factors(bank, DRAWN_RANK, &factors[1]));
    TRY(HOST_SCRATCH(ctx, 4 * count, values));
    for (int64_t k = 0; k < count; k++) {
        draw_template(bank, k, factors);
        values[3 * k + 1] = bank->norms[k];
        values[3 * k + 2] = INFINITY;
        values[3 * count + k] =
            (float)threshold_for(bank->norms[k], bank->templates.models[k].noise);
    }
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F32, 2, (int64_t[]){count, 3}, values, &ranges));
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F32, 1, &count, values + 3 * count, &thresholds));
    options.amplitudes = ranges;
    options.thresholds = thresholds;
    options.passes = MOST_PASSES;
    gpuspk_drop(bank->matcher);
    bank->matcher = NULL;
    TRY(gpuspk_matcher_of_factors(ctx, &factors[0], &factors[1], &options, &matcher));
    bank->matcher = gpuspk_keep(matcher);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_move_bank(moving_bank *bank, int64_t bin) {
    const survey *s = bank->s;
    const gpuspk_object *mark = s->ctx->temporaries;
    bool stale = !bank->matcher;
    for (int turn = 0; turn < 2; turn++)
        for (int64_t k = 0; k < bank->templates.count && (turn == 0 || stale); k++) {
            const float place = place_among(
                &bank->knots, gpuspk_shift_at(&s->motion, bin, s->probe.heights[bank->homes[k]]));
            stale |= fabsf(place - bank->places[k]) > tolerance;
            bank->places[k] = turn ? place : bank->places[k];
        }
    if (stale)
        TRY(rebuild(bank));
    gpuspk_drop_temporaries(s->ctx, mark);
    return GPUSPK_OK;
}
