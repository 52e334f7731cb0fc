#include "frontend/spikes/sort/clusters.h"

#include <stdlib.h>

void gpuspk_average_cluster(cluster *c) {
    memset(c->mean, 0, sizeof c->mean);
    for (const snippet *spike = c->first; spike; spike = spike->next)
        add_scaled((float *)c->mean, 1 / (float)c->count, (const float *)spike->features, FEATURES);
}

void gpuspk_match_neighbours(const probe *p, int32_t from, int32_t to, int places[NEIGHBOURS]) {
    for (int j = 0; j < NEIGHBOURS; j++) {
        places[j] = -1;
        for (int i = 0; j < p->around[to].near && i < p->around[from].near; i++)
            places[j] = p->around[from].channels[i] == p->around[to].channels[j] ? i : places[j];
    }
}

float gpuspk_align_clusters(const survey *s, const cluster *a, const cluster *b, int32_t *delay) {
    const int64_t reach = s->basis.most_lag;
    float cross[COMPONENTS][COMPONENTS] = {0}, best = 0;
    int places[NEIGHBOURS];
    gpuspk_match_neighbours(&s->probe, b->home, a->home, places);
    for (int j = 0; j < NEIGHBOURS; j++)
        for (int q = 0; q < COMPONENTS && places[j] >= 0; q++)
            add_scaled(cross[q], b->mean[places[j]][q], a->mean[j], COMPONENTS);
    *delay = 0;
    for (int64_t lag = -reach; lag <= reach; lag++) {
        const float inner = dot_of((float *)cross, (float *)s->basis.delays[lag + reach],
                                   (int64_t)COMPONENTS * COMPONENTS);
        *delay = inner > best ? (int32_t)lag : *delay;
        best = fmaxf(best, inner);
    }
    return best > 0 ? best / (norm_of(a) * norm_of(b)) : 0;
}

void gpuspk_move_cluster(const survey *s, cluster *c, int32_t home, int64_t lag,
                         const cluster *filling) {
    int places[NEIGHBOURS];
    if (home == c->home && lag == 0)
        return;
    gpuspk_match_neighbours(&s->probe, c->home, home, places);
    c->home = home;
    for (snippet *spike = c->first; spike; spike = spike->next) {
        feature_rows moved = {0};
        for (int j = 0; j < NEIGHBOURS; j++) {
            if (places[j] >= 0 && lag != 0)
                for (int q = 0; q < COMPONENTS; q++)
                    add_scaled(moved[j], spike->features[places[j]][q],
                               s->basis.delays[lag + s->basis.most_lag][q], COMPONENTS);
            else if (places[j] >= 0 || filling)
                memcpy(moved[j], places[j] >= 0 ? spike->features[places[j]] : filling->mean[j],
                       sizeof moved[j]);
        }
        memcpy(spike->features, moved, sizeof moved);
    }
}

int64_t gpuspk_peak_of(const basis *b, const float *components) {
    int64_t peak = 0;
    float largest = 0;
    for (int64_t t = 0; t < b->length; t++) {
        float value = 0;
        for (int p = 0; p < COMPONENTS; p++)
            value += components[p] * b->waveforms[p * b->length + t];
        peak = fabsf(value) > largest ? t : peak;
        largest = fmaxf(largest, fabsf(value));
    }
    return peak;
}

/* A move loses a little at the edges, so a cluster that is nearly centred stays. */
void gpuspk_centre_cluster(const survey *s, cluster *c) {
    int best = 0;
    float most = 1.5F * dot_of(c->mean[0], c->mean[0], COMPONENTS);
    for (int j = 1; j < s->probe.around[c->home].near; j++) {
        const float energy = dot_of(c->mean[j], c->mean[j], COMPONENTS);
        best = energy > most ? j : best;
        most = fmaxf(most, energy);
    }
    const int64_t reach = s->basis.most_lag,
                  early = s->basis.peak - gpuspk_peak_of(&s->basis, c->mean[best]),
                  lag = 3 * llabs(early) < reach ? 0 : max64(min64(early, reach), -reach);
    if (best == 0 && lag == 0)
        return;
    gpuspk_move_cluster(s, c, s->probe.around[c->home].channels[best], lag, NULL);
    gpuspk_average_cluster(c);
}
