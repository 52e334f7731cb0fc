/* The sorter's steps: the features and the places of spikes, and the weights that undo drift. */
#ifndef GPUSPK_KERNELS_SPIKES_FEATURES_H
#define GPUSPK_KERNELS_SPIKES_FEATURES_H

#include "kernels/step.h"

/* A spike's features are its inner products with so many waveforms, on so many channels. */
enum { GPUSPK_COMPONENTS = 16, GPUSPK_NEIGHBOURS = 32 };

/* The channels nearest to one, itself first. Only the first `near` can see its spikes. */
typedef struct {
    int32_t near, channels[GPUSPK_NEIGHBOURS];
} gpuspk_neighbourhood;

/* Where a spike's samples start, and the channel around which it is described. */
typedef struct {
    int32_t position, home;
} gpuspk_spike_place;

typedef struct {
    float height, size;
} gpuspk_spike_source;

/* Per sample: limits the magnitude of each channel. */
typedef struct {
    float *rows;
    const float *limits;
    int64_t channels;
} step_clip_samples;

GPUSPK_INLINE void clip_samples(const step_clip_samples *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++)
        for (int64_t c = 0; c < s->channels; c++) {
            const float x = s->rows[i * s->channels + c], limit = s->limits[c],
                        below = x > limit ? limit : x;
            s->rows[i * s->channels + c] = below < -limit ? -limit : below;
        }
}

/* Per spike and each of its first `width` neighbours: the features on that channel. */
typedef struct {
    const float *data;  /* [channel][pitch] */
    const float *basis; /* [length][GPUSPK_COMPONENTS] */
    int64_t pitch, length, width;
    const gpuspk_neighbourhood *neighbourhoods;
    const gpuspk_spike_place *places;
    float *features;
} step_project_spikes;

GPUSPK_INLINE void project_spikes(const step_project_spikes *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        const gpuspk_spike_place place = s->places[i / s->width];
        const gpuspk_neighbourhood *around = s->neighbourhoods + place.home;
        const float *from = s->data + around->channels[i % s->width] * s->pitch + place.position;
        const int64_t length = i % s->width < around->near ? s->length : 0;
        float sums[GPUSPK_COMPONENTS] = {0};
        for (int64_t t = 0; t < length; t++)
            for (int p = 0; p < GPUSPK_COMPONENTS; p++)
                sums[p] += from[t] * s->basis[t * GPUSPK_COMPONENTS + p];
        for (int p = 0; p < GPUSPK_COMPONENTS; p++)
            s->features[i * GPUSPK_COMPONENTS + p] = sums[p];
    }
}

/* The centre of mass, along one axis, of a spike's voltage above a quarter of its peak. Whitening
 * sharpens a spike and would pull it towards the nearest electrode, so it is undone first. */
GPUSPK_INLINE gpuspk_spike_source source_of(const float *features,
                                            const gpuspk_neighbourhood *around,
                                            const float *unwhitening, int64_t channels,
                                            const float *coordinates) {
    float white[GPUSPK_NEIGHBOURS] = {0}, plain[GPUSPK_NEIGHBOURS] = {0};
    for (int64_t j = 0; j < around->near; j++)
        for (int p = 0; p < GPUSPK_COMPONENTS / 4; p++)
            white[j] += features[j * GPUSPK_COMPONENTS + p] * features[p];
    float peak = 0, mass = 0, moment = 0, squares = 0;
    for (int i = 0; i < around->near; i++) {
        for (int j = 0; j < around->near; j++)
            plain[i] +=
                unwhitening[around->channels[i] * channels + around->channels[j]] * white[j];
        peak = plain[i] > peak ? plain[i] : peak;
    }
    for (int i = 0; i < around->near; i++) {
        const float weight = plain[i] > 0.25F * peak ? plain[i] - 0.25F * peak : 0;
        mass += weight;
        moment += weight * coordinates[around->channels[i]];
        squares += weight > 0 ? plain[i] * plain[i] : 0;
    }
    gpuspk_spike_source source = {coordinates[around->channels[0]], 0};
    if (mass > 0 && white[0] > 0) {
        source.height = moment / mass;
        source.size = sqrtf(squares / white[0]);
    }
    return source;
}

/* Per spike: its height on the probe, and its size before the whitening. */
typedef struct {
    const float *features; /* on all neighbours */
    const gpuspk_neighbourhood *neighbourhoods;
    const gpuspk_spike_place *places;
    const float *unwhitening, *heights;
    int64_t channels;
    gpuspk_spike_source *sources;
} step_locate_spikes;

GPUSPK_INLINE void locate_spikes(const step_locate_spikes *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++)
        s->sources[i] = source_of(s->features + i * GPUSPK_NEIGHBOURS * GPUSPK_COMPONENTS,
                                  s->neighbourhoods + s->places[i].home, s->unwhitening,
                                  s->channels, s->heights);
}

/* Per pair of sites: the covariance between the voltage at the first, once it is shifted, and at
 * the second. It is Matern's of order 3/2, which unlike a Gaussian does not ring near a neuron. */
typedef struct {
    const float *sites, *shifts; /* x and y of each, and what is added to its y */
    int64_t channels;
    float range;
    float *weights;
} step_weigh_sites;

GPUSPK_INLINE void weigh_sites(const step_weigh_sites *s, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t to = i / s->channels, from = i % s->channels;
        const float across = s->sites[2 * to] - s->sites[2 * from],
                    along = s->sites[2 * to + 1] - s->sites[2 * from + 1] + s->shifts[to],
                    apart = sqrtf(across * across + along * along) / s->range;
        s->weights[i] = apart < 30 ? (1 + apart) * expf(-apart) : 0;
    }
}

#endif
