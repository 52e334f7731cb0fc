#include "frontend/spikes/job/twins.h"
#include "frontend/spikes/unit_rule.h"

enum { BLOCK = 1 << 16, FEWEST = 12 };

static const double few = 0.05, many = 0.2; /* of a template's spikes */

typedef struct {
    spooled latest;
    double spikes, counted, twins;
    bool is_suspect, is_spoilt; /* it has more than a few twins, and far more than chance gives */
} history;

/* Whether a spike may be only what a far larger one has left, as many are where large ones overlap.
 */
static bool is_dwarfed(const spooled *s, const spooled *begin, const spooled *end, int64_t length) {
    const float least = 5 * fabsf(s->amplitude);
    for (const spooled *other = s + 1; other < end && other->time < s->time + length; other++)
        if (fabsf(other->amplitude) > least)
            return true;
    for (const spooled *other = s; other > begin && other[-1].time > s->time - length; other--)
        if (fabsf(other[-1].amplitude) > least)
            return true;
    return false;
}

/* Counts the twins, but not a suspect's small spikes that are dwarfed, and notes those of the
 * spoilt templates. */
static gpuspk_status walk(match_job *job, spooled *block, history *all) {
    const int64_t length = job->templates.length;
    for (int64_t first = 0; first < job->spool->count; first += BLOCK) {
        const int64_t count = min64(job->spool->count - first, BLOCK);
        TRY(gpuspk_spool_read(job->spool, first, count, block));
        for (const spooled *s = block; s < block + count; s++) {
            history *h = all + s->number;
            const bool twin = h->spikes++ > 0 && are_twins(s->time - h->latest.time, length,
                                                           s->amplitude, h->latest.amplitude);
            const bool counts = !h->is_suspect || fabsf(s->amplitude) >= job->matching.threshold ||
                                !is_dwarfed(s, block, block + count, length);
            h->counted += counts;
            h->twins += twin && counts;
            if (twin && h->is_spoilt)
                TRY(gpuspk_note_fault(&job->faults,
                                      (fault){max64(h->latest.time - length / 3, 0),
                                              min64(s->time + length, job->recording.samples),
                                              TWINS, 0}));
            h->latest = *s;
        }
    }
    return GPUSPK_OK;
}

static gpuspk_status count_twins(match_job *job, spooled *block, history *all) {
    bool any = false;
    TRY(walk(job, block, all));
    for (history *h = all; h < all + job->templates.count; h++)
        any |= h->is_suspect = h->twins >= FEWEST && h->twins >= few * h->spikes;
    for (history *h = all; any && h < all + job->templates.count; h++)
        *h = (history){.is_suspect = h->is_suspect};
    return any ? walk(job, block, all) : GPUSPK_OK;
}

gpuspk_status gpuspk_find_twins(match_job *job, bool *are_false) {
    const gpuspk_object *mark = job->ctx->temporaries;
    spooled *block;
    history *all;
    bool any = false;
    TRY(HOST_SCRATCH(job->ctx, min64(job->spool->count, BLOCK), block));
    TRY(HOST_SCRATCH(job->ctx, job->templates.count, all));
    TRY(count_twins(job, block, all));
    for (history *h = all; h < all + job->templates.count; h++) {
        const double share = h->twins / fmax(h->counted, 1),
                     by_chance = (h->spikes - h->twins) * (double)job->templates.length / 2 /
                                 (double)job->recording.samples;
        *h = (history){.is_spoilt = h->twins >= FEWEST && share > fmax(many, 8 * by_chance)};
        are_false[h - all] = h->is_spoilt || (share < few && by_chance < 0.02);
        any |= h->is_spoilt;
    }
    TRY(any ? walk(job, block, all) : GPUSPK_OK);
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}
