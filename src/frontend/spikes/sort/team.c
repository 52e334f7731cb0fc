/* A team shares out the batches of each sweep. Its first process gets what the others have found,
 * and gives them the motion and the templates. The only means is a sum, so bytes travel as words of
 * 32 bits in f64, to which the other processes add zeros. */
#include "frontend/spikes/sort/team.h"

enum { WORDS_AT_ONCE = 1 << 16 };

gpuspk_status gpuspk_add_over_team(const survey *s, double *values, int64_t count) {
    const gpuspk_sort_options *o = &s->options;
    const gpuspk_status status =
        o->processes > 1 ? o->sum(o->sum_user, GPUSPK_F64, values, count) : GPUSPK_OK;
    return status == GPUSPK_OK ? status : FAIL(status, "a sum over the team has failed");
}

gpuspk_status gpuspk_broadcast(const survey *s, int64_t from, void *bytes, int64_t size) {
    const gpuspk_sort_options *o = &s->options;
    const gpuspk_object *mark = s->ctx->temporaries;
    double *room;
    if (o->processes == 1)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(s->ctx, min64(size / 4, WORDS_AT_ONCE), room));
    for (int64_t first = 0; first < size / 4; first += WORDS_AT_ONCE) {
        const int64_t count = min64(size / 4 - first, WORDS_AT_ONCE);
        char *at = (char *)bytes + 4 * first;
        uint32_t word = 0;
        for (int64_t i = 0; i < count; i++) {
            if (o->process == from)
                memcpy(&word, at + 4 * i, sizeof word);
            room[i] = word;
        }
        TRY(gpuspk_add_over_team(s, room, count));
        for (int64_t i = 0; i < count; i++) {
            word = (uint32_t)room[i];
            memcpy(at + 4 * i, &word, sizeof word);
        }
    }
    gpuspk_drop_temporaries(s->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_gather_pool(const survey *s, pool *spikes) {
    snippet *room;
    if (s->options.processes == 1)
        return GPUSPK_OK;
    TRY(HOST_SCRATCH(s->ctx, MOST_IN_A_GROUP, room));
    for (int64_t from = 1; from < s->options.processes; from++)
        for (group *g = spikes->groups; g < spikes->groups + spikes->count; g++) {
            int64_t about[] = {g->count, g->home, g->stride};
            TRY(gpuspk_broadcast(s, from, about, sizeof about));
            TRY(gpuspk_broadcast(s, from, s->options.process == from ? g->snippets : room,
                                 about[0] * (int64_t)sizeof *room));
            /* Each stands for as many spikes as its stride, and is taken at most once. */
            for (int64_t i = 0; i < about[0] && s->options.process == 0; i++) {
                snippet *taken = NULL;
                int64_t left = about[2];
                for (; left > 0 && !taken; left--)
                    TRY(gpuspk_next_snippet(g, (int32_t)about[1], &taken));
                g->seen += left;
                if (taken)
                    *taken = room[i];
            }
        }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_gather_raster(const survey *s, raster *located) {
    for (int64_t from = 1; from < s->options.processes; from++) {
        const int64_t first = share_of(s, located->bins, from),
                      count = share_of(s, located->bins, from + 1) - first;
        TRY(gpuspk_broadcast(s, from, located->counts + first, 4 * count));
        TRY(gpuspk_broadcast(s, from, located->spikes + first,
                             count * (int64_t)sizeof *located->spikes));
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_share_motion(survey *s) {
    gpuspk_motion *m = &s->motion;
    int64_t about[] = {m->bins, m->points, m->bin_samples};
    TRY(gpuspk_broadcast(s, 0, about, sizeof about));
    *m = (gpuspk_motion){about[0], about[1], about[2], m->heights, m->shifts};
    TRY(gpuspk_broadcast(s, 0, (double *)m->heights, 8 * m->points));
    return gpuspk_broadcast(s, 0, (double *)m->shifts, 8 * m->bins * m->points);
}
