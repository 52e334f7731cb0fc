#include "frontend/spikes/sort/footprints.h"
#include "frontend/dense/dense.h"
#include "frontend/spikes/sort/team.h"
#include "frontend/tensor/assign.h"

enum { FEWEST_SPIKES = 8, ENOUGH_SPIKES = 24, MOST_PLACES = 4095, FEWEST_FAR = 4 };

/* Without sites, no neuron is seen on most of so many channels. */
enum { MANY_CHANNELS = 12 };

/* In micrometres from a spike's largest channel. */
static const float adjacent = 35, near = 50, distant = 70, far = 100;

gpuspk_status gpuspk_start_footprints(const survey *s, model_list templates, footprints *f) {
    const int64_t channels = s->probe.channels;
    gpuspk_neighbourhood *blocks;
    *f = (footprints){templates, .block_count = ceil_div(channels, NEIGHBOURS)};
    TRY(HOST_SCRATCH(s->ctx, templates.count, f->counts));
    TRY(HOST_SCRATCH(s->ctx, templates.count * 2 * channels, f->sums));
    TRY(HOST_SCRATCH(s->ctx, f->block_count, blocks));
    for (int32_t c = 0; c < channels; c++)
        blocks[c / NEIGHBOURS].channels[blocks[c / NEIGHBOURS].near++] = c;
    return gpuspk_on_backend(s->ctx, GPUSPK_HOST, blocks, f->block_count * (int64_t)sizeof *blocks,
                             &f->blocks);
}

/* A neuron's template can also match the ringing of an artefact. */
static bool is_overshadowed(const survey *s, const event_list *list, int64_t at) {
    const event *own = list->events + at;
    for (int64_t way = -1; way <= 1; way += 2)
        for (int64_t i = at + way; i >= 0 && i < list->count; i += way) {
            const event *other = list->events + i;
            if (way * (other->place.position - own->place.position) >= 3 * s->basis.length)
                break;
            if (other->strength > 4 * own->strength &&
                distance_between(&s->probe, own->place.home, other->place.home) < 2 * far)
                return true;
        }
    return false;
}

/* Gives the leading features at some places, as [place][NEIGHBOURS][LEADING] on the host. */
static gpuspk_status project_blocks(const survey *s, const batch *b, const footprints *f,
                                    const gpuspk_spike_place *places, int64_t count,
                                    const float **features) {
    gpuspk_context *ctx = s->ctx;
    const int64_t room = (int64_t)1 << bits_for(count + 1);
    gpuspk_spike_place *uploaded;
    float *values;
    TRY(SCRATCH(ctx, room, uploaded));
    TRY(SCRATCH(ctx, room * FEATURES, values));
    TRY(gpuspk_copy_in(ctx, uploaded, GPUSPK_HOST, places, count * (int64_t)sizeof *places));
    TRY(RUN_STEP(ctx, project_spikes, count * NEIGHBOURS, b->window.rows.data, s->backend.basis,
                 b->window.rows.strides[1], s->basis.length, NEIGHBOURS, f->blocks, uploaded,
                 values));
    const gpuspk_view leading = gpuspk_view_sliced(
        gpuspk_view_of(values, GPUSPK_F32, 2, (int64_t[]){count * NEIGHBOURS, COMPONENTS}), 1, 0,
        LEADING);
    return gpuspk_view_on_host(ctx, &leading, GPUSPK_F32, features);
}

/* Each spike counts alike, so that a few within artefacts cannot outweigh the others. */
static void add_at_unit_norm(const float *features, const float *waveform, int64_t channels,
                             float *room, double *sums) {
    double squares = 1e-30;
    for (int64_t c = 0; c < channels; c++) {
        room[c] = dot_of(features + c * LEADING, waveform, LEADING);
        squares += (double)room[c] * room[c];
    }
    const double scale = 1 / sqrt(squares);
    for (int64_t c = 0; c < channels; c++)
        sums[c] += scale * room[c];
}

gpuspk_status gpuspk_add_footprints(const survey *s, const batch *b, const event_list *list,
                                    const footprints *f) {
    const int64_t channels = s->probe.channels, blocks = f->block_count,
                  most = min64(list->count, MOST_PLACES / blocks);
    gpuspk_spike_place *places;
    int64_t count = 0, *rows;
    const float *features;
    float *room;
    TRY(HOST_SCRATCH(s->ctx, most * blocks, places));
    TRY(HOST_SCRATCH(s->ctx, most, rows));
    TRY(HOST_SCRATCH(s->ctx, channels, room));
    for (int64_t i = 0; i < list->count && count < most; i++) {
        const event e = list->events[i];
        if (f->counts[e.number] >= ENOUGH_SPIKES || is_overshadowed(s, list, i))
            continue;
        for (int32_t block = 0; block < blocks; block++)
            places[count * blocks + block] = (gpuspk_spike_place){e.place.position, block};
        rows[count++] = 2 * (int64_t)e.number + (int64_t)f->counts[e.number]++ % 2;
    }
    if (count == 0)
        return GPUSPK_OK;
    TRY(project_blocks(s, b, f, places, count * blocks, &features));
    for (int64_t i = 0; i < count; i++)
        add_at_unit_norm(features + i * blocks * NEIGHBOURS * LEADING,
                         f->templates.models[rows[i] / 2].temporal[0], channels, room,
                         f->sums + rows[i] * channels);
    return GPUSPK_OK;
}

/* The mean of each sum and of their product, on the channels within a range of distances. */
typedef struct {
    double count, means[2], energy;
} ring;

static ring ring_of(const probe *p, const double *sums, int64_t centre, float from, float to) {
    ring r = {0};
    for (int64_t c = 0; c < p->channels; c++) {
        const float distance = distance_between(p, centre, c);
        if (distance <= from || distance > to)
            continue;
        r.count++;
        r.means[0] += (sums[c] - r.means[0]) / r.count;
        r.means[1] += (sums[p->channels + c] - r.means[1]) / r.count;
        r.energy += (sums[c] * sums[p->channels + c] - r.energy) / r.count;
    }
    return r;
}

/* What one footprint shows. Some signs count only beside those of the other templates. */
typedef struct {
    footprint kind;
    bool isolated; /* the adjacent sites see nothing of it */
    bool compact;  /* its second largest channel is near its largest */
    bool torn;     /* that one is elsewhere, although most channels see nothing */
} signs;

static footprint kind_around(const survey *s, const double *sums, int64_t top, float *energies) {
    const probe *p = &s->probe;
    const float most = energies[top];
    if (!s->recording.sites && p->channels >= MANY_CHANNELS)
        return gpuspk_select(energies, p->channels, 0.25) > 0.1F * most ? NOT_NEURAL : LOCAL;
    const ring beyond = ring_of(p, sums, top, far, INFINITY);
    if (beyond.count < FEWEST_FAR) {
        const float least = gpuspk_select(energies, p->channels, 0);
        if (least > 0.5F * most && ring_of(p, sums, top, distant, INFINITY).count > 0)
            return NOT_NEURAL;
        return p->channels > 1 && least > 0.25F * most ? EVEN : UNTOLD;
    }
    /* A common reference, which the file may already have, puts a spike's negative everywhere. */
    const double common = beyond.means[0] * sums[top] < 0 ? beyond.means[0] * beyond.means[1] : 0;
    return beyond.energy - common > 0.25 * ring_of(p, sums, top, -1, near).energy &&
                   gpuspk_select(energies, p->channels, 0.5) > 0.02F * most
               ? NOT_NEURAL
               : LOCAL;
}

static signs signs_of(const survey *s, const double *sums, int32_t home, float *energies) {
    const probe *p = &s->probe;
    int64_t top = home, second = -1;
    for (int64_t c = 0; c < p->channels; c++)
        energies[c] = (float)(sums[c] * sums[p->channels + c]);
    for (int j = 0; j < p->around[home].near; j++)
        if (energies[p->around[home].channels[j]] > energies[top])
            top = p->around[home].channels[j];
    const float most = energies[top];
    if (!(most > 0))
        return (signs){.kind = UNTOLD};
    for (int64_t c = 0; c < p->channels; c++)
        if (c != top && energies[c] > (second < 0 ? 0.1F * most : energies[second]))
            second = c;
    const ring beside = ring_of(p, sums, top, 0, adjacent);
    const bool is_dense = s->recording.sites && beside.count > 0,
               compact = second >= 0 && distance_between(p, top, second) <= distant;
    const footprint kind = kind_around(s, sums, top, energies);
    return (signs){kind, is_dense && beside.count >= 2 && beside.energy < 5e-4 * most, compact,
                   is_dense && second >= 0 && !compact &&
                       gpuspk_select(energies, p->channels, 0.5) < 0.02F * most};
}

/* A fault of one electrode leaves its neighbours untouched. But so do all neurons if the sites are
 * further apart than the probe's file says. */
static gpuspk_status weigh_signs(const survey *s, const signs *found, model_list templates) {
    int64_t compact = 0, torn = 0;
    for (int64_t k = 0; k < templates.count; k++) {
        compact += found[k].compact && found[k].kind != NOT_NEURAL;
        torn += found[k].torn;
    }
    for (int64_t k = 0; k < templates.count; k++)
        templates.models[k].footprint =
            found[k].isolated && 2 * compact > templates.count ? NOT_NEURAL : found[k].kind;
    if (torn >= 3 && 2 * torn > compact && !s->options.unchecked)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%s: many spikes appear on sites that are far apart and not on those between; "
                    "check the probe's order of channels, or give options.unchecked",
                    s->recording.name);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_judge_footprints(const survey *s, const footprints *f) {
    const model_list templates = f->templates;
    gpuspk_context *ctx = s->ctx;
    const int64_t n = s->probe.channels, shape[] = {2 * templates.count, n};
    const gpuspk_view unwhitening = gpuspk_view_transposed(
        gpuspk_view_of(s->backend.unwhitening, GPUSPK_F32, 2, (int64_t[]){n, n}), 0, 1);
    gpuspk_tensor *sums;
    gpuspk_view white, plain;
    const double *values;
    signs *found;
    float *room;
    TRY(gpuspk_add_over_team(s, f->counts, templates.count));
    TRY(gpuspk_add_over_team(s, f->sums, shape[0] * n));
    TRY(gpuspk_tensor_of_host(ctx, GPUSPK_F64, 2, shape, f->sums, &sums));
    TRY(gpuspk_view_as(ctx, &sums->view, GPUSPK_F32, &white));
    TRY(gpuspk_view_scratch(ctx, GPUSPK_F32, 2, shape, &plain));
    TRY(gpuspk_view_matmul(ctx, 1, &white, &unwhitening, 0, &plain));
    TRY(gpuspk_view_on_host(ctx, &plain, GPUSPK_F64, &values));
    TRY(HOST_SCRATCH(ctx, n, room));
    TRY(HOST_SCRATCH(ctx, templates.count, found));
    for (int64_t k = 0; k < templates.count; k++)
        if (f->counts[k] >= FEWEST_SPIKES)
            found[k] = signs_of(s, values + 2 * k * n, templates.models[k].home, room);
    return weigh_signs(s, found, templates);
}
