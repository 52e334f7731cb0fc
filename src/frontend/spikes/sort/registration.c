/* Registering each second's spikes to a map of their density over height and size, as Steinmetz et
 * al. ("Neuropixels 2.0", 2021) do. A bin is scored on the map of the bins of the other parity, so
 * that its own spikes cannot hold it in place, and Viterbi's algorithm finds the likeliest path. */
#include "frontend/spikes/sort/algebra.h"
#include "frontend/spikes/sort/motion.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum { SIZES = 16, MOST_SHANKS = 4, BLUR = 5, MOST_REACH = 80, LOCAL_REACH = 8, ROUNDS = 4 };

/* A cell's height, and the least distance between the points of a nonrigid motion, in micrometres;
 * and what moving by one cell from a bin to the next costs, in log likelihood. */
static const double cell = 2, point_spacing = 300;
static const float step_cost = 1.5F;

typedef struct {
    const survey *s;
    const raster *raster;
    int64_t rows, cells, reach; /* a row is a size on a shank; the reach is in cells */
    double bottom;
    uint8_t (*row_of)[MOST_IN_A_BIN];
    float *counts, *maps[2]; /* [rows][cells]; the maps hold logarithms */
    float *scores;           /* [bins][2 reach + 1] */
    int16_t *origins;        /* the same */
    double *path;            /* [bins] */
    gpuspk_motion motion;
    double *shifts;
} registration;

/* Without `by_size`, a shank has one row. */
static gpuspk_status assign_rows(registration *r, bool by_size) {
    float *sizes;
    int64_t count = 0, shanks = 1;
    TRY(HOST_SCRATCH(r->s->ctx, r->raster->bins * (MOST_IN_A_BIN / 16), sizes));
    for (int64_t bin = 0; bin < r->raster->bins; bin++)
        for (int i = 0; i < r->raster->counts[bin]; i += 16)
            sizes[count++] = r->raster->spikes[bin][i].size;
    const float smallest = gpuspk_select(sizes, count, 0.02);
    for (int64_t bin = 0; bin < r->raster->bins; bin++)
        for (int i = 0; i < r->raster->counts[bin]; i++) {
            const raster_spike spike = r->raster->spikes[bin][i];
            const float size =
                by_size ? fminf(fmaxf(4 * logf(spike.size / smallest), 0), SIZES - 3) : 0;
            shanks = max64(shanks, spike.shank % MOST_SHANKS + 1);
            r->row_of[bin][i] = (uint8_t)(spike.shank % MOST_SHANKS * SIZES + 1 + (int)size);
        }
    r->rows = shanks * SIZES;
    return GPUSPK_OK;
}

/* A spike's cell once the present motion is taken out, kept so far inside that any shift fits. */
static double cell_of(const registration *r, int64_t bin, double height) {
    const double place = (height - gpuspk_shift_at(&r->motion, bin, height) - r->bottom) / cell,
                 edge = (double)max64(r->reach, BLUR) + 1;
    return fmin(fmax(place, edge), (double)r->cells - edge - 2);
}

static void count_bin(const registration *r, int64_t bin) {
    for (int i = 0; i < r->raster->counts[bin]; i++) {
        const double place = cell_of(r, bin, r->raster->spikes[bin][i].height);
        const float share = (float)(place - floor(place));
        float *at = r->counts + r->row_of[bin][i] * r->cells + (int64_t)place;
        at[0] += 1 - share;
        at[1] += share;
    }
}

/* Blurs the counts, and takes their logarithm over a floor that forgives a spike out of place. */
static void make_map(const registration *r, float *map) {
    memset(map, 0, (size_t)(r->rows * r->cells) * sizeof *map);
    for (int64_t row = 0; row < r->rows; row++) {
        if (row % SIZES == 0 || row % SIZES == SIZES - 1)
            continue;
        float *to = map + row * r->cells, total = 0;
        for (int64_t near = -1; near <= 1; near++)
            for (int64_t apart = -BLUR; apart <= BLUR; apart++)
                add_scaled(to + BLUR, expf(-0.3F * (float)(apart * apart) - (float)(near * near)),
                           r->counts + (row + near) * r->cells + BLUR + apart,
                           r->cells - 2 * (int64_t)BLUR);
        for (int64_t i = 0; i < r->cells; i++)
            total += to[i];
        const float least = 0.5F + 0.3F * total / (float)(r->cells - 4 * r->reach);
        for (int64_t i = 0; i < r->cells; i++)
            to[i] = to[i] > 0 ? logf(1 + to[i] / least) : 0;
    }
}

static void make_maps(const registration *r) {
    for (int parity = 0; parity < 2; parity++) {
        memset(r->counts, 0, (size_t)(r->rows * r->cells) * sizeof *r->counts);
        for (int64_t bin = 1 - parity; bin < r->raster->bins; bin += 2)
            count_bin(r, bin);
        make_map(r, r->maps[parity]);
    }
}

/* Scores each further shift of a bin's spikes, from +reach cells down. With a point of 0 or more,
 * spikes count by how near they are to it. */
static void score_bin(const registration *r, const float *map, int64_t bin, int64_t point,
                      int64_t reach, float *scores) {
    const gpuspk_motion *m = &r->motion;
    memset(scores, 0, (size_t)(2 * reach + 1) * sizeof *scores);
    for (int i = 0; i < r->raster->counts[bin]; i++) {
        const double height = r->raster->spikes[bin][i].height;
        const float weight =
            point < 0
                ? 1
                : (float)(1 - fabs(height - m->heights[point]) / (m->heights[1] - m->heights[0]));
        if (weight <= 0)
            continue;
        const double place = cell_of(r, bin, height);
        const float share = (float)(place - floor(place)),
                    *from = map + r->row_of[bin][i] * r->cells + (int64_t)place - reach;
        add_scaled(scores, weight * (1 - share), from, 2 * reach + 1);
        add_scaled(scores, weight * share, from + 1, 2 * reach + 1);
    }
}

/* A first guess, which no blurred map can mislead: each bin is put on the map of those before. */
static void follow_forward(const registration *r) {
    memset(r->counts, 0, (size_t)(r->rows * r->cells) * sizeof *r->counts);
    for (int64_t bin = 0, next = 0, state = r->reach; bin < r->raster->bins; bin++) {
        if (bin == next) {
            make_map(r, r->maps[0]);
            next += min64(1 + bin / 8, 16);
        }
        score_bin(r, r->maps[0], bin, -1, r->reach, r->scores);
        const int64_t last = state;
        for (int64_t i = 0; i <= 2 * r->reach; i++)
            r->scores[i] -= step_cost * (float)llabs(i - last);
        for (int64_t i = 0; i <= 2 * r->reach; i++)
            state = r->scores[i] > r->scores[state] ? i : state;
        r->shifts[bin] = cell * (double)(r->reach - state);
        count_bin(r, bin);
    }
}

/* Sets the path to the further shifts, between cells, that are likeliest over all bins. */
static void find_path(const registration *r, int64_t reach) {
    const int64_t states = 2 * reach + 1;
    float best[2 * MOST_REACH + 1] = {0};
    int64_t state = reach;
    for (int64_t i = 0; i < states; i++)
        best[i] = -0.01F * (float)llabs(i - reach);
    for (int64_t bin = 0; bin < r->raster->bins; bin++) {
        int16_t *origins = r->origins + bin * states;
        for (int64_t i = 0; i < states; i++)
            origins[i] = (int16_t)i;
        for (int64_t way = 1; way >= -1; way -= 2)
            for (int64_t i = way > 0 ? 1 : states - 2; i >= 0 && i < states; i += way)
                if (best[i - way] - step_cost > best[i]) {
                    best[i] = best[i - way] - step_cost;
                    origins[i] = origins[i - way];
                }
        const float level = best[reach] + r->scores[bin * states + reach];
        for (int64_t i = 0; i < states; i++)
            best[i] += r->scores[bin * states + i] - level;
    }
    for (int64_t i = 0; i < states; i++)
        state = best[i] > best[state] ? i : state;
    for (int64_t bin = r->raster->bins - 1; bin >= 0; state = r->origins[bin-- * states + state]) {
        const float *at = r->scores + bin * states + state;
        const bool inside = state > 0 && state < states - 1;
        const double slope = inside ? (at[1] - at[-1]) / 2 : 0,
                     bend = inside ? fmax(2 * at[0] - at[1] - at[-1], 0) + 2 * step_cost : 1;
        r->path[bin] = cell * ((double)(reach - state) - fmin(fmax(slope / bend, -1), 1));
    }
}

typedef struct {
    const registration *r;
    int64_t point, reach;
} scoring;

static void score_bins(const void *job, int64_t begin, int64_t end, int worker) {
    const scoring *j = job;
    (void)worker;
    for (int64_t bin = begin; bin < end; bin++)
        score_bin(j->r, j->r->maps[bin % 2], bin, j->point, j->reach,
                  j->r->scores + bin * (2 * j->reach + 1));
}

static void score_all(const registration *r, int64_t point, int64_t reach) {
    gpuspk_parallel_ranges(workers_for(r->s->ctx->threads, r->raster->bins, 16), r->raster->bins,
                           score_bins, &(scoring){r, point, reach});
}

/* Averages each shift with its neighbours in time, unless the probe jumps between them. */
static void smooth_point(const registration *r, int64_t point) {
    const int64_t bins = r->raster->bins, points = r->motion.points;
    for (int64_t bin = 0; bin < bins; bin++)
        r->path[bin] += r->shifts[bin * points + point];
    for (int64_t bin = 0; bin < bins; bin++) {
        const double bend =
            bin > 0 && bin + 1 < bins ? r->path[bin - 1] + r->path[bin + 1] - 2 * r->path[bin] : 0;
        r->shifts[bin * points + point] = r->path[bin] + (fabs(bend) < 3 * cell ? bend / 4 : 0);
    }
}

static gpuspk_status improve(const registration *r) {
    const int64_t points = r->motion.points;
    for (int round = 0; round < (points > 1 ? 2 : 1) * ROUNDS; round++) {
        const int64_t reach = points == 1 && round < 2 ? r->reach : LOCAL_REACH;
        TRY(tell_progress(r->s, round + (points > 1 ? ROUNDS : 0), 3 * (int64_t)ROUNDS));
        make_maps(r);
        for (int64_t point = 0; point < points; point++) {
            score_all(r, points > 1 ? point : -1, reach);
            find_path(r, reach);
            smooth_point(r, point);
        }
    }
    return GPUSPK_OK;
}

/* The log likelihood of the spikes under the present motion, up to a constant. */
static double likelihood_of(const registration *r) {
    double sum = 0;
    make_maps(r);
    score_all(r, -1, 0);
    for (int64_t bin = 0; bin < r->raster->bins; bin++)
        sum += r->scores[bin];
    return sum;
}

/* Takes each point's median off its shifts, and returns the largest range of any. */
static double centre(const registration *r) {
    const int64_t bins = r->raster->bins, points = r->motion.points;
    double range = 0;
    for (int64_t point = 0; point < points; point++) {
        for (int64_t bin = 0; bin < bins; bin++)
            r->scores[bin] = (float)r->shifts[bin * points + point];
        const double median = gpuspk_select(r->scores, bins, 0.5);
        range = fmax(range, gpuspk_select(r->scores, bins, 1) - gpuspk_select(r->scores, bins, 0));
        for (int64_t bin = 0; bin < bins; bin++)
            r->shifts[bin * points + point] -= median;
    }
    return range;
}

/* Goes on from the present motion, which is rigid or none, with one of so many points. */
static gpuspk_status spread_motion(registration *r, int64_t points) {
    const probe *p = &r->s->probe;
    const int64_t bins = r->raster->bins;
    double *heights;
    TRY(HOST_SCRATCH(r->s->ctx, points, heights));
    TRY(HOST_SCRATCH(r->s->ctx, bins * points, r->shifts));
    for (int64_t i = 0; i < points; i++)
        heights[i] = p->lowest + (p->highest - p->lowest) *
                                     (points > 1 ? (double)i / (double)(points - 1) : 0.5);
    for (int64_t i = 0; i < bins * points; i++)
        r->shifts[i] = gpuspk_shift_at(&r->motion, i / points, 0);
    r->motion = (gpuspk_motion){bins, points, r->s->batch, heights, r->shifts};
    return GPUSPK_OK;
}

static gpuspk_status start(registration *r) {
    gpuspk_context *ctx = r->s->ctx;
    const double extent = r->s->probe.highest - r->s->probe.lowest;
    const int64_t bins = r->raster->bins;
    r->reach = min64((int64_t)(extent / 3 / cell), MOST_REACH);
    r->cells = (int64_t)(extent / cell) + 4 * r->reach + 4;
    r->bottom = r->s->probe.lowest - cell * (double)(2 * r->reach + 1);
    TRY(HOST_SCRATCH(ctx, bins, r->row_of));
    TRY(assign_rows(r, true));
    TRY(HOST_SCRATCH(ctx, r->rows * r->cells, r->counts));
    TRY(HOST_SCRATCH(ctx, r->rows * r->cells, r->maps[0]));
    TRY(HOST_SCRATCH(ctx, r->rows * r->cells, r->maps[1]));
    TRY(HOST_SCRATCH(ctx, bins * (2 * r->reach + 1), r->scores));
    TRY(HOST_SCRATCH(ctx, bins * (2 * r->reach + 1), r->origins));
    return HOST_SCRATCH(ctx, bins, r->path);
}

static int64_t most_points(const probe *p) {
    return (int64_t)((p->highest - p->lowest) / point_spacing) + 1;
}

gpuspk_status gpuspk_reserve_motion(survey *s) {
    const int64_t points = most_points(&s->probe);
    TRY(HOST_SCRATCH(s->ctx, points, s->motion.heights));
    return HOST_SCRATCH(s->ctx, s->batches * points, s->motion.shifts);
}

static void adopt(const gpuspk_motion *found, gpuspk_motion *motion) {
    *motion = (gpuspk_motion){found->bins, found->points, found->bin_samples, motion->heights,
                              motion->shifts};
    memcpy((double *)motion->heights, found->heights, (size_t)found->points * sizeof(double));
    memcpy((double *)motion->shifts, found->shifts,
           (size_t)(found->bins * found->points) * sizeof(double));
}

static gpuspk_status fit_rigid(registration *r) {
    r->motion.bins = 0;
    TRY(spread_motion(r, 1));
    follow_forward(r);
    return improve(r);
}

static bool has_jump(const registration *r) {
    for (int64_t bin = 2; bin < r->raster->bins; bin++)
        if (fabs(r->shifts[bin] - r->shifts[bin - 2]) > 5 * cell)
            return true;
    return false;
}

/* If all spikes change their size at once, each neuron fits a larger one elsewhere, and the probe
 * seems to jump. The sizes are given up if the heights alone contradict that. */
static gpuspk_status check_jumps(registration *r) {
    const gpuspk_motion by_size = r->motion;
    TRY(assign_rows(r, false));
    const double likelihood = likelihood_of(r);
    TRY(fit_rigid(r));
    if (likelihood_of(r) > likelihood + 2 * (double)r->raster->bins + 30)
        return GPUSPK_OK;
    r->motion = by_size;
    r->shifts = (double *)by_size.shifts;
    return assign_rows(r, true);
}

/* Fitting noise gains about half a unit of likelihood for each shift, so a motion must gain more.
 */
gpuspk_status gpuspk_estimate_motion(const survey *s, const raster *spikes, gpuspk_motion *motion) {
    const gpuspk_drift_choice choice = s->options.drift;
    const int64_t points = most_points(&s->probe);
    const double bins = (double)spikes->bins;
    registration r = {s, spikes, .rows = 0};
    TRY(start(&r));
    TRY(fit_rigid(&r));
    if (has_jump(&r))
        TRY(check_jumps(&r));
    registration still = r;
    still.motion.bins = 0;
    double best = likelihood_of(&still);
    double range = centre(&r), likelihood = likelihood_of(&r);
    if (choice != GPUSPK_DRIFT_AUTO || (range > 2 * cell && likelihood > best + bins + 30)) {
        adopt(&r.motion, motion);
        best = likelihood;
    }
    if (choice == GPUSPK_DRIFT_RIGID || points < 2)
        return GPUSPK_OK;
    TRY(spread_motion(&r, points));
    TRY(improve(&r));
    range = centre(&r);
    if (choice == GPUSPK_DRIFT_NONRIGID ||
        (range > 2 * cell && likelihood_of(&r) > best + bins * (double)points + 30))
        adopt(&r.motion, motion);
    return GPUSPK_OK;
}
