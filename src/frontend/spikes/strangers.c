/* The features of a unit's own spikes scatter around zero, and those of another neuron around
 * another point. So k-means cuts a template's spikes into too many clusters, and those with no gap
 * between them are merged again, as in ISO-SPLIT (Magland and Barnett, 2015). */
#include "frontend/spikes/strangers.h"
#include "frontend/spikes/host.h"

#include <stdlib.h>

enum { D = GPUSPK_FEATURES, POINTS = GPUSPK_MOST_SHAPES, CLUSTERS = GPUSPK_MOST_CLUSTERS };
enum { FEWEST = 5, ROUNDS = 4, NEAR = 4 };

/* Clusters are apart if their centres are this many deviations from each other. Halving a normal
 * distribution gives 2.7. */
static const float least_gap = 3.2F;

/* A cluster nearer to the template than this, at a cosine of 0.96, may be the unit's own spikes,
 * after a slight drift or in collisions. Those late in a burst are broader, and may be twice as
 * far. */
static const float least_distance = 0.3F * GPUSPK_FEATURE_STEPS;

typedef struct {
    int count, clusters;
    const bool *in_burst;
    float points[POINTS][D], centres[CLUSTERS][D];
    int labels[POINTS], sizes[CLUSTERS]; /* the sizes leave outliers out */
    float distances[POINTS];             /* squared, to the nearest centre */
    float freedom, variance;             /* the features in use, and the variance of each */
} clustering;

static float dot(const float *a, const float *b) {
    float sum = 0;
    for (int i = 0; i < D; i++)
        sum += a[i] * b[i];
    return sum;
}

static float distance(const float *a, const float *b) {
    float sums[2] = {0};
    for (int i = 0; i < D; i++)
        sums[i % 2] += (a[i] - b[i]) * (a[i] - b[i]);
    return sums[0] + sums[1];
}

static float distance_at(const clustering *c, double share) {
    float room[POINTS];
    memcpy(room, c->distances, (size_t)c->count * sizeof *room);
    return gpuspk_select(room, c->count, share);
}

static void offer_centre(clustering *c, int j) {
    for (int i = 0; i < c->count; i++) {
        const float d = distance(c->points[i], c->centres[j]);
        c->labels[i] = j == 0 || d < c->distances[i] ? j : c->labels[i];
        c->distances[i] = c->labels[i] == j ? d : c->distances[i];
    }
}

/* The first centre is the template. Each further one is a point that lies far from the others, but
 * not so far as to be an outlier. */
static void seed(clustering *c) {
    offer_centre(c, 0);
    for (c->clusters = 1; c->clusters < min64(c->count / (2 * (int64_t)FEWEST) + 1, CLUSTERS);
         c->clusters++) {
        const float far = distance_at(c, 0.94);
        int i = 0;
        while (i + 1 < c->count && c->distances[i] != far)
            i++;
        memcpy(c->centres[c->clusters], c->points[i], sizeof *c->centres);
        offer_centre(c, c->clusters);
    }
}

/* Moves each centre to the mean of its points, and drops those that have too few. */
static void move_centres(clustering *c) {
    const float limit = 4 * distance_at(c, 0.6);
    float sums[CLUSTERS][D] = {{0}};
    int sizes[CLUSTERS] = {0}, kept = 0;
    for (int i = 0; i < c->count; i++) {
        for (int f = 0; f < D && c->distances[i] <= limit; f++)
            sums[c->labels[i]][f] += c->points[i][f];
        sizes[c->labels[i]] += c->distances[i] <= limit;
    }
    for (int j = 0; j < c->clusters; j++) {
        for (int f = 0; f < D && sizes[j] >= FEWEST; f++)
            c->centres[kept][f] = sums[j][f] / (float)sizes[j];
        kept += sizes[j] >= FEWEST;
    }
    c->clusters = kept;
}

/* One step of k-means. */
static void settle(clustering *c) {
    move_centres(c);
    memset(c->sizes, 0, sizeof c->sizes);
    for (int j = 0; j < c->clusters; j++)
        offer_centre(c, j);
    const float usual = distance_at(c, 0.6);
    for (int i = 0; i < c->count; i++)
        c->sizes[c->labels[i]] += c->distances[i] <= 4 * usual;
    c->variance = fmaxf(usual / c->freedom, 1);
}

/* The distance of two centres, less what chance adds to it, in deviations along their axis. */
static float gap_between(const clustering *c, int a, int b) {
    const float apart = distance(c->centres[a], c->centres[b]),
                chance =
                    c->freedom * c->variance * (1 / (float)c->sizes[a] + 1 / (float)c->sizes[b]);
    if (!(apart > chance))
        return 0;
    float axis[D], along[2][POINTS], variance = 0;
    int counts[2] = {0};
    for (int f = 0; f < D; f++)
        axis[f] = (c->centres[b][f] - c->centres[a][f]) / sqrtf(apart);
    const float middles[] = {dot(c->centres[a], axis), dot(c->centres[b], axis)};
    for (int i = 0; i < c->count; i++) {
        const int side = c->labels[i] == b;
        if (side || c->labels[i] == a)
            along[side][counts[side]++] = dot(c->points[i], axis) - middles[side];
    }
    for (int side = 0; side < 2; side++)
        variance += powf(gpuspk_deviation(along[side], counts[side], 1, along[side]), 2) / 2;
    return sqrtf((apart - chance) / fmaxf(variance, c->variance));
}

/* Returns false if all are apart. */
static bool merge_nearest(clustering *c) {
    float narrowest = least_gap;
    int into = -1, from = -1;
    for (int a = 0; a < c->clusters; a++)
        for (int b = a + 1; b < c->clusters; b++) {
            const float gap = gap_between(c, a, b);
            if (gap < narrowest) {
                narrowest = gap;
                into = a;
                from = b;
            }
        }
    for (int i = 0; i < c->count; i++)
        c->labels[i] = c->labels[i] == from ? into : c->labels[i];
    return from >= 0;
}

/* Two neurons take turns, whereas a unit that drifts has one shape after the other. By chance the
 * turns number 2 a b / (a + b), as in the runs test of Wald and Wolfowitz. */
static bool take_turns(const clustering *c, int a, int b) {
    int turns = 0, last = -1;
    for (int i = 0; i < c->count; i++)
        if (c->labels[i] == a || c->labels[i] == b) {
            turns += last >= 0 && last != c->labels[i];
            last = c->labels[i];
        }
    return 5 * turns * (c->sizes[a] + c->sizes[b]) > 6 * c->sizes[a] * c->sizes[b];
}

/* Whether some cluster consists of the later spikes of bursts. */
static bool has_bursts(const clustering *c) {
    int members[CLUSTERS] = {0}, late[CLUSTERS] = {0};
    bool any = false;
    for (int i = 0; i < c->count; i++) {
        members[c->labels[i]]++;
        late[c->labels[i]] += c->in_burst[i];
    }
    for (int j = 0; j < c->clusters; j++)
        any |= 4 * late[j] > 3 * members[j];
    return any;
}

/* The template of a cluster that held both at the sort lies between them, at their mean. */
static bool is_foreign(const clustering *c, int own, int other) {
    const float *ours = c->centres[own], *theirs = c->centres[other],
                apart = sqrtf(distance(ours, theirs)),
                share = (float)c->sizes[other] / (float)(c->sizes[own] + c->sizes[other]),
                between = (dot(ours, ours) - dot(ours, theirs)) / apart,
                error = sqrtf(c->variance / (float)c->sizes[own]),
                least = has_bursts(c) ? 2 * least_distance : least_distance;
    return dot(theirs, theirs) - 4 * dot(ours, ours) > least * least &&
           between < 0.2F * share * apart + 2 * error && take_turns(c, own, other);
}

/* Whether the template is more like one cluster than like the mean of all. */
static bool singles_out(const clustering *c, int own) {
    float mean[D] = {0}, total = 0;
    for (int j = 0; j < c->clusters; j++) {
        total += (float)c->sizes[j];
        for (int f = 0; f < D; f++)
            mean[f] += (float)c->sizes[j] * c->centres[j][f];
    }
    return dot(c->centres[own], c->centres[own]) - c->freedom * c->variance / (float)c->sizes[own] <
           dot(mean, mean) / (total * total);
}

static void find_clusters(const gpuspk_shape_sample *sample, gpuspk_shape_rule *rule) {
    clustering c = {.count = (int)sample->count, .in_burst = sample->in_burst};
    for (int f = 0; f < D; f++) {
        bool used = false;
        for (int i = 0; i < c.count; i++)
            used |= (c.points[i][f] = sample->shapes[i].features[f]) != 0;
        c.freedom += used ? 1.0F : 0.0F;
    }
    c.freedom = fmaxf(c.freedom - 1, 1); /* the amplitude has taken one */
    seed(&c);
    for (int round = 0; round < ROUNDS && c.clusters > 1; round++)
        settle(&c);
    while (c.clusters > 1 && merge_nearest(&c)) {
        settle(&c);
        if (c.clusters > 1)
            settle(&c);
    }
    int own = 0;
    for (int j = 1; j < c.clusters; j++)
        own = dot(c.centres[j], c.centres[j]) < dot(c.centres[own], c.centres[own]) ? j : own;
    for (int j = 0; j < c.clusters && c.clusters > 1 && singles_out(&c, own); j++) {
        memcpy(rule->centres[j], c.centres[j], sizeof *c.centres);
        rule->head_starts[j] = 2 * c.variance * logf((float)c.sizes[j]);
        if ((rule->foreign[j] = j != own && is_foreign(&c, own, j)))
            rule->clusters = c.clusters;
    }
}

/* An artefact need not repeat its shape, but it leaves a loud residual. So does a true spike that
 * overlaps a neuron without a template, and the controls tell how often that happens by chance. A
 * unit loses its loud spikes if it has over four times as many. Only those count that stand out
 * from the spikes around them, which those of a unit that has drifted do not. */
static int misfit_limit(const gpuspk_shape_sample *sample, const gpuspk_shape_rule *rule) {
    float misfits[POINTS];
    int64_t count = 0, loud = 0, checked = 0, controls = 0;
    for (const gpuspk_shape *s = sample->shapes; s < sample->shapes + sample->count; s++) {
        if (gpuspk_has_own_shape(rule, s))
            misfits[count++] = s->misfit;
        checked += s->misfit > GPUSPK_LOUD ? GPUSPK_CONTROLS : 0;
        controls += s->controls;
    }
    for (int64_t i = 0; i < count; i++) {
        float near[2 * NEAR + 1];
        const int64_t first = max64(i - NEAR, 0), width = min64(i + NEAR + 1, count) - first;
        memcpy(near, misfits + first, (size_t)width * sizeof *near);
        loud += misfits[i] > GPUSPK_LOUD &&
                misfits[i] > GPUSPK_LOUD + 3 * gpuspk_select(near, width, 0.35);
    }
    const int limit = GPUSPK_LOUD + (int)(3 * gpuspk_select(misfits, count, 0.3));
    return (loud - 1) * (checked + 200) > 4 * (controls + 1) * count ? limit : 0;
}

static bool are_copies(const gpuspk_shape *a, const gpuspk_shape *b) {
    int apart = 0;
    for (int f = 0; f < D; f++)
        apart += abs(a->features[f] - b->features[f]);
    return apart <= 3;
}

/* A recording that replays a stretch repeats its noise too, which would make each spike a cluster.
 */
static void drop_repeats(gpuspk_shape_sample *sample) {
    int64_t kept = 0;
    for (int64_t i = 0; i < sample->count; i++) {
        int64_t twin = 0;
        while (twin < kept && !are_copies(sample->shapes + twin, sample->shapes + i))
            twin++;
        if (twin == kept) {
            sample->in_burst[kept] = sample->in_burst[i];
            sample->shapes[kept++] = sample->shapes[i];
        }
    }
    sample->count = kept;
}

void gpuspk_learn_shapes(gpuspk_shape_sample *sample, gpuspk_shape_rule *rule) {
    drop_repeats(sample);
    *rule = (gpuspk_shape_rule){0};
    if (sample->count >= 2 * (int64_t)FEWEST)
        find_clusters(sample, rule);
    rule->misfit_limit = misfit_limit(sample, rule);
}

bool gpuspk_has_own_shape(const gpuspk_shape_rule *rule, const gpuspk_shape *shape) {
    float point[D], least = INFINITY;
    bool own = true;
    for (int f = 0; f < D; f++)
        point[f] = shape->features[f];
    for (int j = 0; j < rule->clusters; j++) {
        const float cost = distance(point, rule->centres[j]) - rule->head_starts[j];
        own = cost < least ? !rule->foreign[j] : own;
        least = fminf(cost, least);
    }
    return own && !(rule->misfit_limit > 0 && shape->misfit > rule->misfit_limit);
}
