/* From the features of spikes to templates: pool.c collects them in groups, split.c splits each
 * group, merge.c joins the clusters of one neuron, model.c fits a template to each, and
 * collisions.c drops those that are two neurons at once. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_CLUSTERS_H
#define GPUSPK_FRONTEND_SPIKES_SORT_CLUSTERS_H

#include "frontend/spikes/sort/algebra.h"
#include "frontend/spikes/sort/motion.h"

enum { MOST_IN_A_GROUP = 768, FEWEST_IN_A_CLUSTER = 12, SCORED_RANK = 3, DRAWN_RANK = 6 };

/* Clusters are told apart by the leading components on the nearest channels. */
enum { LEADING = 8, CLOSEST = 16, MOST_REDUCED = LEADING * CLOSEST };

typedef float feature_rows[NEIGHBOURS][COMPONENTS];

/* Interpolation undoes drift only in part, so a waveform still changes with the shift. It is taken
 * to be linear between knots. Without drift there is one knot. */
typedef struct {
    int count;
    double lowest, spacing;
} knots;

static inline float place_among(const knots *k, double shift) {
    return k->count > 1 ? (float)fmin(fmax((shift - k->lowest) / k->spacing, 0), k->count - 1) : 0;
}

typedef struct snippet {
    feature_rows features;
    float place;   /* among the knots */
    int32_t label; /* its cluster within its group, or -1 */
    struct snippet *next;
} snippet;

/* An even sample of the spikes of one template, or of the detections on one channel. */
typedef struct {
    int32_t home, labels;
    int64_t seen, stride, count, capacity;
    snippet *snippets;
} group;

typedef struct {
    gpuspk_object object;
    int64_t count;
    group groups[];
} pool;

typedef struct {
    int32_t home;
    int64_t count;  /* 0 once it is merged into another */
    int64_t spikes; /* how many of the sweep's these stand for */
    snippet *first;
    feature_rows mean;
} cluster;

typedef struct {
    const survey *s;
    knots knots;
    float scales[LEADING]; /* that give the components a noise of 1 */
    int64_t count;
    cluster *clusters;
} clustering;

/* How a template's spikes spread over the probe. A neuron is seen on the sites near it and on no
 * others. Where all sites are near, it can be as even as an artefact. */
typedef enum { UNTOLD, EVEN, LOCAL, NOT_NEURAL } footprint;

/* A template: the sum over r of the waveform temporal[r] times spatial[knot][r]. */
typedef struct {
    int32_t home;
    float spikes;                           /* about how many it was learnt from */
    float temporal[DRAWN_RANK][COMPONENTS]; /* orthonormal */
    float spatial[MOST_KNOTS][DRAWN_RANK][NEIGHBOURS], usual[DRAWN_RANK][NEIGHBOURS];
    float noise;         /* the deviation of its score */
    float size;          /* its norm at the scored rank, less what noise adds */
    float spread;        /* its spikes' median squared distance from its shape, less the noise's */
    footprint footprint; /* it is known after the last sweep */
    float drowned;       /* the same: the share of the time in which surges hide its spikes */
} model;

typedef struct {
    int64_t count;
    model *models;
} model_list;

/* pool.c: a pool is a temporary. A snippet is NULL if the spike is not part of the sample. */
gpuspk_status gpuspk_new_pool(gpuspk_context *ctx, int64_t groups, pool **out);
gpuspk_status gpuspk_next_snippet(group *g, int32_t home, snippet **out);

static inline int64_t reduced_width(const clustering *c, int32_t home) {
    return LEADING * min64(c->s->probe.around[home].near, CLOSEST);
}

static inline void reduce_features(const clustering *c, const feature_rows features, int64_t width,
                                   float *row) {
    for (int64_t j = 0; j < width / LEADING; j++)
        for (int p = 0; p < LEADING; p++)
            row[j * LEADING + p] = features[j][p] * c->scales[p];
}

/* frames.c: a cluster's features are those around its home, at one alignment in time. */
void gpuspk_average_cluster(cluster *c);

/* For each neighbour of `to`, its place among those of `from`, or -1. */
void gpuspk_match_neighbours(const probe *p, int32_t from, int32_t to, int places[NEIGHBOURS]);

static inline float norm_of(const cluster *c) {
    return sqrtf(dot_of((const float *)c->mean, (const float *)c->mean, FEATURES));
}

/* The cosine between the means, at the best delay of the second. */
float gpuspk_align_clusters(const survey *s, const cluster *a, const cluster *b, int32_t *delay);

/* Delays a cluster's spikes, and describes them around another home. Channels that they lack get
 * `filling`, or zeros if that is NULL. */
void gpuspk_move_cluster(const survey *s, cluster *c, int32_t home, int64_t lag,
                         const cluster *filling);

/* Moves a cluster so that it peaks at its home and at the basis's peak. */
void gpuspk_centre_cluster(const survey *s, cluster *c);

/* The sample at which a waveform has its largest magnitude. */
int64_t gpuspk_peak_of(const basis *b, const float *components);

/* The steps in their order. The clusters and the models are temporaries. */
gpuspk_status gpuspk_split_groups(clustering *c, pool *spikes);
gpuspk_status gpuspk_merge_clusters(clustering *c);
gpuspk_status gpuspk_fit_models(const clustering *c, model_list *list);
gpuspk_status gpuspk_drop_collisions(const survey *s, double overlap_chance, model_list *list);

/* The strength from which a spike of this size is likelier than noise. */
static inline double threshold_for(double size, double noise) {
    const double usual = fmax(size, 4 * noise);
    return usual / 2 + 7.6 * noise * noise / usual;
}

#endif
