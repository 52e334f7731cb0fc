/* Artefacts can be large, alike and far apart in time, as a good unit's spikes are. Most probes
 * show them by their footprint. On a tetrode they show only by their timing. */
#include "frontend/spikes/sort/artefacts.h"
#include "frontend/spikes/job/job.h"

#include <stdlib.h>

enum { INSPECTED = 7, PARTS = 16 };

/* In milliseconds. */
static const double jitter = 0.07, shortest_flat = 0.5, ringing = 4, elsewhere = 60,
                    part_length = 0.2;

static int64_t samples_in(const survey *s, double milliseconds) {
    return llround(1e-3 * milliseconds * s->recording.rate);
}

/* Whether most intervals repeat the one before, as the mains' and a stimulator's do. */
static bool is_clocked(const survey *s, const int64_t *times, int64_t count) {
    int64_t repeats = 0;
    for (int64_t i = 2; i < count; i++)
        repeats += llabs(times[i] - 2 * times[i - 1] + times[i - 2]) <= samples_in(s, jitter) + 1;
    return 2 * repeats > count;
}

/* Whether most channels stand still somewhere near a sample, as in a gap or in saturation. */
static gpuspk_status is_near_flat(const survey *s, int64_t time, bool *found) {
    const gpuspk_recording *r = &s->recording;
    const gpuspk_object *mark = s->ctx->temporaries;
    const int64_t count = samples_in(s, 2 * ringing),
                  first = max64(min64(time - count / 2, r->samples - count), 0);
    gpuspk_tensor *raw;
    const double *values;
    TRY(gpuspk_blame(r->name, gpuspk_load_samples(s->ctx, r, first, count, &raw)));
    TRY(gpuspk_view_on_host(s->ctx, &raw->view, GPUSPK_F64, &values));
    *found = false;
    for (int64_t i = 1, run = 0; i < count; i++) {
        const double *row = values + i * r->channels;
        int64_t still = 0;
        for (int64_t c = 0; c < s->probe.channels; c++)
            still += row[s->probe.map[c]] == row[s->probe.map[c] - r->channels];
        run = 2 * still > s->probe.channels ? run + 1 : 0;
        *found |= run >= samples_in(s, shortest_flat);
    }
    gpuspk_drop_temporaries(s->ctx, mark);
    return GPUSPK_OK;
}

/* Coarse samples stand still everywhere, which a look at another time shows. A gap can be long, so
 * that is the side on which there is none. */
static gpuspk_status follows_flats(const survey *s, const int64_t *times, int64_t count,
                                   bool *found) {
    int64_t edges = 0;
    for (int64_t i = 0; i < INSPECTED; i++) {
        const int64_t time = times[(2 * i + 1) * count / INSPECTED / 2];
        bool here, before = true, after = true;
        TRY(is_near_flat(s, time, &here));
        if (here) {
            TRY(is_near_flat(s, time - samples_in(s, elsewhere), &before));
            TRY(is_near_flat(s, time + samples_in(s, elsewhere), &after));
        }
        edges += !(before && after);
    }
    *found = 2 * edges > INSPECTED;
    return GPUSPK_OK;
}

/* Adds a channel's raw samples around a time, as the means of PARTS equal parts. */
static gpuspk_status add_course(const survey *s, int64_t time, int64_t channel, double *course) {
    const gpuspk_recording *r = &s->recording;
    const gpuspk_object *mark = s->ctx->temporaries;
    const int64_t part = samples_in(s, part_length), count = PARTS * part,
                  first = max64(min64(time - count / 2, r->samples - count), 0);
    gpuspk_tensor *raw;
    const double *values;
    TRY(gpuspk_blame(r->name, gpuspk_load_samples(s->ctx, r, first, count, &raw)));
    const gpuspk_view column = gpuspk_view_sliced(raw->view, 1, channel, 1);
    TRY(gpuspk_view_on_host(s->ctx, &column, GPUSPK_F64, &values));
    for (int64_t i = 0; i < count; i++)
        course[i / part] += values[i];
    gpuspk_drop_temporaries(s->ctx, mark);
    return GPUSPK_OK;
}

/* The filter leaves a step about as high on each side of 0. Few neurons are, so few need a look at
 * the recording. */
static bool swings_both_ways(const basis *b, const model *m) {
    float highest = 0, lowest = 0;
    for (int64_t t = 0; t < b->length; t++) {
        float value = 0;
        for (int p = 0; p < COMPONENTS; p++)
            value += m->temporal[0][p] * b->waveforms[p * b->length + t];
        highest = fmaxf(highest, value);
        lowest = fmaxf(lowest, -value);
    }
    return fminf(highest, lowest) > 0.65F * fmaxf(highest, lowest);
}

/* Whether the raw voltage changes abruptly and stays there, as at the edges of a pulse of light or
 * a gap. A spike swings back, and a slow wave under it is not abrupt. */
static gpuspk_status is_step(const survey *s, const int64_t *times, int64_t count, int64_t channel,
                             bool *found) {
    double course[PARTS] = {0}, travel = 0, steepest = 0;
    for (int64_t i = 0; i < INSPECTED; i++)
        TRY(add_course(s, times[(2 * i + 1) * count / INSPECTED / 2], channel, course));
    const double change = course[PARTS - 1] - course[0];
    for (int i = 1; i < PARTS; i++) {
        travel += fabs(course[i] - course[i - 1]);
        steepest = fmax(steepest, (course[i] - course[max64(i - 2, 0)]) / change);
    }
    *found = fabs(change) > 0.6 * travel && steepest > 0.7;
    return GPUSPK_OK;
}

gpuspk_status gpuspk_find_artefact(const survey *s, const trains *t, int64_t label, const model *m,
                                   bool *found) {
    const int64_t *times = t->times + t->starts[label], count = spikes_in(t, label);
    *found = m->footprint == NOT_NEURAL || (m->footprint == EVEN && is_clocked(s, times, count));
    if (!*found && count >= FEWEST_IN_A_CLUSTER && swings_both_ways(&s->basis, m))
        TRY(is_step(s, times, count, s->probe.map[m->home], found));
    return *found || m->footprint == LOCAL || count < FEWEST_IN_A_CLUSTER
               ? GPUSPK_OK
               : follows_flats(s, times, count, found);
}
