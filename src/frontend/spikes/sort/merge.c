/* Merging clusters that are one neuron: found on other channels, at other lags, or at other shifts
 * of the probe. Two clusters are compared along the line between their means at equal shifts. */
#include "frontend/spikes/sort/clusters.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum { SAMPLED = 192, MOST_ROUNDS = 12 };

/* Pairs under this cosine are not tested. Those closer than so many deviations cannot be told
 * apart, and those further than the next always can. */
static const float least_cosine = 0.4F, inseparable = 2.8F, separable = 5;

typedef struct {
    int32_t larger, smaller, lag;
    float distance; /* under 1 if they are to merge */
} pair;

typedef struct {
    float rows[2 * SAMPLED * MOST_REDUCED], trend[MOST_KNOTS * MOST_REDUCED];
    float places[2 * SAMPLED], labels[2 * SAMPLED], contrasts[2 * SAMPLED], values[2 * SAMPLED];
    float room[2 * SAMPLED];
    int64_t count, firsts, width; /* the first rows are the larger cluster's */
    int columns[NEIGHBOURS];      /* the smaller's neighbour for each of the larger's */
} workspace;

/* Appends an even sample of a cluster, on the channels that both have. */
static void take_sample(const clustering *c, workspace *w, const cluster *from, bool is_smaller,
                        int64_t lag) {
    const int64_t wanted = min64(from->count, SAMPLED);
    int64_t seen = 0;
    for (const snippet *spike = from->first; spike; spike = spike->next, seen++) {
        if (seen * wanted % from->count >= wanted)
            continue;
        float *row = w->rows + w->count * w->width;
        memset(row, 0, (size_t)w->width * sizeof *row);
        for (int64_t j = 0; j < w->width / LEADING; j++, row += LEADING) {
            if (w->columns[j] < 0)
                continue;
            const float *own = spike->features[is_smaller ? w->columns[j] : j];
            for (int q = 0; q < COMPONENTS && lag != 0; q++)
                add_scaled(row, own[q], c->s->basis.delays[lag + c->s->basis.most_lag][q], LEADING);
            for (int p = 0; p < LEADING; p++)
                row[p] = (lag != 0 ? row[p] : own[p]) * c->scales[p];
        }
        w->places[w->count] = spike->place;
        w->contrasts[w->count] = w->labels[w->count] = is_smaller;
        w->count++;
    }
}

/* Spikes fall anywhere between two samples, so a difference along the waveform's slope is none. */
static void remove_slope(const clustering *c, workspace *w, const cluster *larger) {
    const basis *b = &c->s->basis;
    float slope[MOST_REDUCED] = {0};
    for (int64_t j = 0; j < w->width / LEADING; j++)
        for (int q = 0; q < COMPONENTS && w->columns[j] >= 0; q++)
            for (int p = 0; p < LEADING; p++)
                slope[j * LEADING + p] +=
                    larger->mean[j][q] * c->scales[p] *
                    (b->delays[b->most_lag + 1][q][p] - b->delays[b->most_lag - 1][q][p]);
    const float squares = dot_of(slope, slope, w->width) + 1e-12F;
    for (float *row = w->rows; row < w->rows + w->count * w->width; row += w->width)
        add_scaled(row, -dot_of(row, slope, w->width) / squares, slope, w->width);
}

typedef struct {
    float gap, spread; /* between the clusters and within them, along the line that joins them */
    float together;    /* from 0 if they never have the same shift, to 1 if they always do */
    float clarity;     /* of the valley between them */
} contrast;

/* Regresses the rows on the labels and on a trend over the knots. A spike's own part in the line is
 * taken out of its place on it, since that would part any two small samples. */
static contrast contrast_of(const clustering *c, workspace *w) {
    const int64_t n = w->count, width = w->width;
    float line[MOST_REDUCED] = {0}, weight = 0, squares = 0;
    gpuspk_remove_trend(c->knots.count, w->places, w->contrasts, n, 1, w->trend);
    for (int64_t i = 0; i < n; i++) {
        add_scaled(line, w->contrasts[i], w->rows + i * width, width);
        weight += w->contrasts[i] * w->labels[i];
    }
    gpuspk_remove_trend(c->knots.count, w->places, w->rows, n, width, w->trend);
    for (int64_t d = 0; d < width; d++)
        line[d] /= weight;
    const float length = sqrtf(dot_of(line, line, width)) + 1e-6F;
    float bias = 0;
    for (int64_t i = 0; i < n; i++) {
        float *row = w->rows + i * width;
        add_scaled(row, -w->contrasts[i], line, width);
        const float own = w->contrasts[i] / weight * dot_of(row, row, width);
        bias += own * w->contrasts[i] / weight;
        w->values[i] = (dot_of(row, line, width) - own) / length + length * w->contrasts[i];
        w->room[i] = w->values[i];
    }
    const float gap = fmaxf(length - bias / length, 0);
    for (int64_t i = 0; i < n; i++) {
        const float off = w->values[i] - gap * w->contrasts[i];
        squares += fminf(off * off, 9 + gap * gap);
        w->values[i] = off + gap * w->labels[i];
    }
    return (contrast){gap, fmaxf(sqrtf(squares / (float)n), 0.7F),
                      weight * (float)n / (float)(w->firsts * (n - w->firsts)),
                      gpuspk_find_valley(w->values, n, w->room).clarity};
}

static void judge_pair(const clustering *c, workspace *w, pair *p) {
    const cluster *a = c->clusters + p->larger, *b = c->clusters + p->smaller;
    const float first = norm_of(a), second = norm_of(b), norm = (first + second) / 2;
    p->distance = INFINITY;
    if (fmaxf(first, second) > 3 * fminf(first, second) ||
        gpuspk_align_clusters(c->s, a, b, &p->lag) < least_cosine)
        return;
    gpuspk_match_neighbours(&c->s->probe, b->home, a->home, w->columns);
    w->count = 0;
    w->width = reduced_width(c, a->home);
    take_sample(c, w, a, false, 0);
    w->firsts = w->count;
    take_sample(c, w, b, true, p->lag);
    remove_slope(c, w, a);
    const contrast found = contrast_of(c, w);
    /* What a delay or the trend gets wrong grows with the size, and not with the noise. */
    const float slack = 0.08F + 0.34F * fmaxf(1 - 2.5F * found.together, 0),
                apart =
                    found.clarity < 2.8F && w->count - w->firsts >= 40 ? separable : inseparable;
    p->distance = found.gap / fmaxf(apart * found.spread, slack * norm * c->scales[0]);
}

typedef struct {
    const clustering *c;
    pair *pairs;
    workspace *workspaces;
} merging;

static void judge_range(const void *job, int64_t begin, int64_t end, int worker) {
    const merging *m = job;
    for (int64_t i = begin; i < end; i++)
        judge_pair(m->c, m->workspaces + worker, m->pairs + i);
}

static void join_range(const void *job, int64_t begin, int64_t end, int worker) {
    const merging *m = job;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        cluster *a = m->c->clusters + m->pairs[i].larger, *b = m->c->clusters + m->pairs[i].smaller;
        gpuspk_move_cluster(m->c->s, b, a->home, m->pairs[i].lag, a);
        snippet *last = a->first;
        while (last->next)
            last = last->next;
        last->next = b->first;
        a->count += b->count;
        a->spikes += b->spikes;
        *b = (cluster){0};
        gpuspk_average_cluster(a);
    }
}

/* Counts the neighbouring pairs of which one has changed, and lists them unless `pairs` is NULL. */
static int64_t list_pairs(const clustering *c, const bool *changed, pair *pairs) {
    const probe *p = &c->s->probe;
    const float reach = (float)fmin(fmax(2.6 * p->pitch, 50), 100);
    int64_t count = 0;
    for (int32_t i = 0; i < c->count; i++)
        for (int32_t j = 0; j < i && c->clusters[i].count > 0; j++) {
            const cluster *a = c->clusters + i, *b = c->clusters + j;
            if (!(changed[i] || changed[j]) || b->count == 0 ||
                distance_between(p, a->home, b->home) > reach)
                continue;
            if (pairs)
                pairs[count] = a->count > b->count ? (pair){i, j, 0, 0} : (pair){j, i, 0, 0};
            count++;
        }
    return count;
}

static int by_distance(const void *left, const void *right) {
    const pair *a = left, *b = right;
    return a->distance != b->distance ? (a->distance > b->distance) - (a->distance < b->distance)
           : a->larger != b->larger   ? a->larger - b->larger
                                      : a->smaller - b->smaller;
}

/* Each round merges the closest pairs that share no cluster. */
gpuspk_status gpuspk_merge_clusters(clustering *c) {
    gpuspk_context *ctx = c->s->ctx;
    const int workers = workers_for(ctx->threads, c->count, 2);
    merging m = {c, NULL, NULL};
    bool *changed;
    TRY(HOST_SCRATCH(ctx, workers, m.workspaces));
    TRY(HOST_SCRATCH(ctx, c->count, changed));
    memset(changed, true, (size_t)c->count);
    const gpuspk_object *mark = ctx->temporaries;
    for (int64_t round = 0, joined = 1; joined > 0 && round < MOST_ROUNDS; round++) {
        const int64_t count = list_pairs(c, changed, NULL);
        TRY(HOST_SCRATCH(ctx, count + 1, m.pairs));
        list_pairs(c, changed, m.pairs);
        gpuspk_parallel_queue(workers, count, 4, judge_range, &m);
        qsort(m.pairs, (size_t)count, sizeof *m.pairs, by_distance);
        memset(changed, false, (size_t)c->count);
        joined = 0;
        for (int64_t i = 0; i < count && m.pairs[i].distance < 1; i++) {
            const pair p = m.pairs[i];
            if (!changed[p.larger] && !changed[p.smaller]) {
                changed[p.larger] = changed[p.smaller] = true;
                m.pairs[joined++] = p;
            }
        }
        gpuspk_parallel_queue(workers, joined, 1, join_range, &m);
        gpuspk_drop_temporaries(ctx, mark);
    }
    return GPUSPK_OK;
}
