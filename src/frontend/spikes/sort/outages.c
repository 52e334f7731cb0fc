#include "frontend/spikes/sort/outages.h"
#include "frontend/spikes/sort/team.h"

bool gpuspk_is_near_outage(const survey *s, const batch *b, gpuspk_spike_place place) {
    const gpuspk_neighbourhood *around = s->probe.around + place.home;
    const int64_t time = b->origin + place.position + s->basis.peak;
    for (int64_t i = 0; i < b->outage_count; i++) {
        const fault *f = b->outages + i;
        for (int j = 0; j < around->near && f->begin <= time && time < f->end; j++)
            if (around->channels[j] == f->channel)
                return true;
    }
    return false;
}

void gpuspk_total_outages(const survey *s, const batch *b, double *totals) {
    const int64_t begin = b->number * s->batch, end = begin + s->batch;
    for (int64_t i = 0; i < b->outage_count; i++) {
        const fault *f = b->outages + i;
        totals[2 * f->channel + f->dead] +=
            (double)max64(min64(f->end, end) - max64(f->begin, begin), 0);
    }
}

gpuspk_status gpuspk_list_outages(survey *s, double *totals) {
    TRY(gpuspk_add_over_team(s, totals, 2 * s->probe.channels));
    for (int64_t c = 0; c < s->probe.channels; c++, totals += 2)
        if (totals[0] + totals[1] > 0)
            s->bad[s->bad_count++] =
                (gpuspk_bad_channel){s->probe.map[c],
                                     totals[1] > totals[0] ? GPUSPK_CHANNEL_DEAD_AT_TIMES
                                                           : GPUSPK_CHANNEL_NOISY_AT_TIMES,
                                     (int64_t)(totals[0] + totals[1])};
    return GPUSPK_OK;
}
