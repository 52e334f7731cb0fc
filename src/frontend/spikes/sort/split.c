/* Splitting a group of spikes again and again, wherever their density has a valley along some
 * direction. The directions come from 2-means in the leading principal components. Pachitariu et
 * al. ("Spike sorting with Kilosort4", 2024) and Magland and Barnett ("Unimodal clustering using
 * isotonic regression", 2015) judge clusters by such valleys too. */
#include "base/random.h"
#include "frontend/spikes/sort/clusters.h"
#include "runtime/parallel.h"

enum { AXES = 8, KEPT_AXES = 5, POWER_STEPS = 4, MEANS_STEPS = 6 };

/* In standard errors. */
static const float least_clarity = 3.2F;

typedef struct {
    snippet *members[MOST_IN_A_GROUP];
    float rows[MOST_IN_A_GROUP * MOST_REDUCED], trend[MOST_KNOTS * MOST_REDUCED];
    float points[MOST_IN_A_GROUP][AXES];
    float places[MOST_IN_A_GROUP], squares[MOST_IN_A_GROUP], values[MOST_IN_A_GROUP];
    float best_values[MOST_IN_A_GROUP], room[MOST_IN_A_GROUP];
    int64_t count, width;
    float usual; /* the median of the rows' squares */
    valley best;
} workspace;

/* Takes some members' reduced features, less their trend over so many knots. */
static void load_rows(const clustering *c, workspace *w, snippet *const *members, int64_t count,
                      int knot_count) {
    w->count = count;
    for (int64_t i = 0; i < count; i++) {
        reduce_features(c, members[i]->features, w->width, w->rows + i * w->width);
        w->places[i] = members[i]->place;
    }
    gpuspk_remove_trend(knot_count, w->places, w->rows, count, w->width, w->trend);
    for (int64_t i = 0; i < count; i++)
        w->room[i] = w->squares[i] =
            dot_of(w->rows + i * w->width, w->rows + i * w->width, w->width);
    w->usual = gpuspk_select(w->room, count, 0.5);
}

static void orthonormalise(float axes[KEPT_AXES][MOST_REDUCED], int64_t width) {
    for (int a = 0; a < KEPT_AXES; a++) {
        for (int pass = 0; pass < 2; pass++)
            for (int b = 0; b < a; b++)
                add_scaled(axes[a], -dot_of(axes[a], axes[b], width), axes[b], width);
        const float norm = sqrtf(dot_of(axes[a], axes[a], width));
        for (int64_t d = 0; d < width; d++)
            axes[a][d] = norm > 0 ? axes[a][d] / norm : 0;
    }
}

/* Subspace iteration. A far row counts as if it were nearer, or a few spikes that overlap a large
 * one would take all the axes. */
static void project_rows(workspace *w) {
    float axes[KEPT_AXES][MOST_REDUCED], next[KEPT_AXES][MOST_REDUCED];
    random_source random = {1};
    for (int a = 0; a < KEPT_AXES; a++)
        for (int64_t d = 0; d < w->width; d++)
            axes[a][d] = (float)random_between(&random, -1, 1) / (float)(1 + d % LEADING);
    for (int step = 0; step <= POWER_STEPS; step++) {
        orthonormalise(axes, w->width);
        memset(next, 0, sizeof next);
        for (int64_t i = 0; i < w->count; i++) {
            const float *row = w->rows + i * w->width,
                        weight = w->squares[i] > 2 * w->usual ? 2 * w->usual / w->squares[i] : 1;
            for (int a = 0; a < KEPT_AXES; a++) {
                w->points[i][a] = dot_of(row, axes[a], w->width);
                if (step < POWER_STEPS)
                    add_scaled(next[a], weight * w->points[i][a], row, w->width);
            }
        }
        memcpy(axes, next, sizeof axes);
    }
}

static void try_direction(workspace *w, const float direction[AXES]) {
    const float norm = sqrtf(dot_of(direction, direction, AXES));
    if (!(norm > 0))
        return;
    for (int64_t i = 0; i < w->count; i++)
        w->values[i] = dot_of(w->points[i], direction, AXES) / norm;
    const valley found = gpuspk_find_valley(w->values, w->count, w->room);
    if (found.clarity > w->best.clarity) {
        w->best = found;
        memcpy(w->best_values, w->values, (size_t)w->count * sizeof *w->values);
    }
}

/* 2-means with each axis weighted. With the inverse variances that is Fisher's discriminant. */
static void try_two_means(workspace *w, int axis, const float weights[AXES]) {
    float direction[AXES] = {0}, middle = 0;
    direction[axis] = 1;
    for (int step = 0; step < MEANS_STEPS; step++) {
        float sums[2][AXES] = {0}, counts[2] = {0};
        for (int64_t i = 0; i < w->count; i++) {
            const int side = dot_of(w->points[i], direction, AXES) > middle;
            add_scaled(sums[side], 1, w->points[i], AXES);
            counts[side]++;
        }
        if (counts[0] == 0 || counts[1] == 0)
            return;
        middle = 0;
        for (int a = 0; a < AXES; a++) {
            const float low = sums[0][a] / counts[0], high = sums[1][a] / counts[1];
            direction[a] = (high - low) * weights[a];
            middle += direction[a] * (high + low) / 2;
        }
    }
    try_direction(w, direction);
}

static bool find_cut(workspace *w) {
    float even[AXES] = {0}, inverse[AXES] = {0};
    w->best = (valley){0, 0};
    project_rows(w);
    for (int a = 0; a < KEPT_AXES; a++) {
        float direction[AXES] = {0}, squares = 1;
        for (int64_t i = 0; i < w->count; i++)
            squares += w->points[i][a] * w->points[i][a];
        direction[a] = even[a] = 1;
        inverse[a] = 1 / squares;
        try_direction(w, direction);
    }
    try_two_means(w, 0, even);
    for (int a = 0; a < 3; a++)
        try_two_means(w, a, inverse);
    return w->best.clarity >= least_clarity;
}

/* Puts the members below the cut first, and returns their number. */
static int64_t cut_members(workspace *w, snippet **members) {
    int64_t low = 0;
    for (int64_t i = 0; i < w->count; i++)
        if (w->best_values[i] < w->best.at) {
            snippet *const held = members[low];
            members[low++] = members[i];
            members[i] = held;
        }
    return low;
}

static void split_group(const clustering *c, workspace *w, group *g) {
    int64_t ends[MOST_IN_A_GROUP], pending = 1, begin = 0;
    ends[0] = g->count;
    w->width = reduced_width(c, g->home);
    for (int64_t i = 0; i < g->count; i++)
        (w->members[i] = g->snippets + i)->label = -1;
    while (pending > 0) {
        snippet **members = w->members + begin;
        const int64_t count = ends[pending - 1] - begin;
        bool cut = false;
        for (int turn = 0; count >= FEWEST_IN_A_CLUSTER && !cut && turn < min64(c->knots.count, 2);
             turn++) {
            load_rows(c, w, members, count, turn ? c->knots.count : 1);
            cut = count >= 2 * (int64_t)FEWEST_IN_A_CLUSTER && find_cut(w);
        }
        const int64_t low = cut ? cut_members(w, members) : 0;
        if (low > 0 && low < count) {
            ends[pending++] = begin + low;
            continue;
        }
        for (int64_t i = 0; i < count && count >= FEWEST_IN_A_CLUSTER; i++)
            members[i]->label = w->squares[i] <= 2.5F * w->usual ? g->labels : -1;
        g->labels += count >= FEWEST_IN_A_CLUSTER;
        begin = ends[--pending];
    }
}

typedef struct {
    const clustering *c;
    pool *spikes;
    workspace *workspaces;
} splitting;

static void split_range(const void *job, int64_t begin, int64_t end, int worker) {
    const splitting *j = job;
    for (int64_t i = begin; i < end; i++)
        split_group(j->c, j->workspaces + worker, j->spikes->groups + i);
}

static void centre_range(const void *job, int64_t begin, int64_t end, int worker) {
    const clustering *c = job;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        gpuspk_average_cluster(c->clusters + i);
        gpuspk_centre_cluster(c->s, c->clusters + i);
    }
}

gpuspk_status gpuspk_split_groups(clustering *c, pool *spikes) {
    gpuspk_context *ctx = c->s->ctx;
    const int workers = workers_for(ctx->threads, spikes->count, 2);
    splitting job = {c, spikes, NULL};
    TRY(HOST_SCRATCH(ctx, workers, job.workspaces));
    gpuspk_parallel_queue(workers, spikes->count, 1, split_range, &job);
    c->count = 0;
    for (int64_t i = 0; i < spikes->count; i++)
        c->count += spikes->groups[i].labels;
    TRY(HOST_SCRATCH(ctx, c->count, c->clusters));
    cluster *own = c->clusters;
    for (const group *g = spikes->groups; g < spikes->groups + spikes->count; own += g++->labels)
        for (int64_t i = g->count - 1; i >= 0; i--) {
            snippet *spike = g->snippets + i;
            if (spike->label < 0)
                continue;
            spike->next = own[spike->label].first;
            own[spike->label].first = spike;
            own[spike->label].home = g->home;
            own[spike->label].count++;
            own[spike->label].spikes += g->stride;
        }
    gpuspk_parallel_queue(workers, c->count, 1, centre_range, c);
    return GPUSPK_OK;
}
