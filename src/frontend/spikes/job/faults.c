/* Artefacts and bad channels: collecting them during a search, and listing them in the report. */
#include "frontend/spikes/job/job.h"
#include "frontend/spikes/misfits.h"
#include "runtime/host_memory.h"

#include <stdlib.h>

enum { LOOK_BACK = 16 };

gpuspk_status gpuspk_last_faults(gpuspk_context *ctx, const gpuspk_preprocessor *preprocessor,
                                 const fault **faults, int64_t *count) {
    gpuspk_tensor *list;
    TRY(gpuspk_preprocessor_faults(preprocessor, &list));
    gpuspk_make_temporary(list);
    *count = list->view.shape[0];
    return gpuspk_view_on_host(ctx, &list->view, GPUSPK_I64, faults);
}

/* A fault that continues one of the latest only makes that one longer. */
gpuspk_status gpuspk_note_fault(fault_list *list, fault found) {
    for (int64_t i = list->count - 1; i >= max64(list->count - LOOK_BACK, 0); i--)
        if (list->faults[i].channel == found.channel && list->faults[i].dead == found.dead &&
            list->faults[i].end == found.begin) {
            list->faults[i].end = found.end;
            return GPUSPK_OK;
        }
    if (list->count == list->capacity) {
        TRY(gpuspk_host_resize(2 * list->capacity + 64, sizeof found, &list->faults));
        list->capacity = 2 * list->capacity + 64;
    }
    list->faults[list->count++] = found;
    return GPUSPK_OK;
}

static int by_first(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Sorts the stretches, and joins those that meet. Returns how many are left. */
static int64_t join_stretches(int64_t (*rows)[2], int64_t count) {
    int64_t kept = 0;
    qsort(rows, (size_t)count, sizeof *rows, by_first);
    for (int64_t i = 0; i < count; i++) {
        if (kept > 0 && rows[i][0] <= rows[kept - 1][1])
            rows[kept - 1][1] = max64(rows[kept - 1][1], rows[i][1]);
        else
            memmove(rows[kept++], rows[i], sizeof *rows);
    }
    return kept;
}

gpuspk_status gpuspk_widen_artefacts(match_job *job) {
    fault_list *list = &job->faults;
    const int64_t lasting = GPUSPK_LASTING * job->templates.length;
    int64_t(*rows)[2], found = 0, others = 0, count = 0;
    TRY(HOST_SCRATCH(job->ctx, list->count, rows));
    for (int64_t i = 0; i < list->count; i++) {
        const fault *f = &list->faults[i];
        if (f->channel == BLANKED || f->channel <= MISFIT)
            memcpy(rows[found++], (int64_t[]){f->begin, f->end}, sizeof *rows);
    }
    found = join_stretches(rows, found);
    for (int64_t i = 0; i < found; i++) {
        const int64_t length = rows[i][1] - rows[i][0], margin = min64(length / 3, 4 * lasting);
        if (length >= lasting)
            memcpy(rows[count++],
                   (int64_t[]){max64(rows[i][0] - margin, 0),
                               min64(rows[i][1] + margin, job->recording.samples)},
                   sizeof *rows);
    }
    for (const fault *f = list->faults; f < list->faults + list->count; f++)
        if (f->channel == TWINS)
            memcpy(rows[count++], (int64_t[]){f->begin, f->end}, sizeof *rows);
        else if (f->channel != MISFIT)
            list->faults[others++] = *f;
    list->count = others;
    count = join_stretches(rows, count);
    for (int64_t i = 0; i < count; i++)
        TRY(gpuspk_note_fault(list, (fault){rows[i][0], rows[i][1], MISFIT, 0}));
    return GPUSPK_OK;
}

static gpuspk_status list_artefacts(match_job *job) {
    const fault_list *list = &job->faults;
    int64_t(*rows)[2], count = 0;
    TRY(HOST_SCRATCH(job->ctx, list->count, rows));
    for (int64_t i = 0; i < list->count; i++)
        if (list->faults[i].channel == BLANKED || list->faults[i].channel == HARMFUL_MISFIT)
            memcpy(rows[count++], (int64_t[]){list->faults[i].begin, list->faults[i].end},
                   sizeof *rows);
    job->report.artefacts = (int64_t *)rows;
    job->report.artefact_count = join_stretches(rows, count);
    for (int64_t i = 0; i < job->report.artefact_count; i++)
        job->report.artefact_samples += rows[i][1] - rows[i][0];
    return GPUSPK_OK;
}

gpuspk_status gpuspk_report_faults(match_job *job) {
    const int32_t *states = job->calibration.states;
    const fault *faults = job->faults.faults;
    gpuspk_bad_channel *bad;
    int64_t *dead;
    TRY(HOST_SCRATCH(job->ctx, job->templates.channels, bad));
    TRY(HOST_SCRATCH(job->ctx, job->templates.channels, dead));
    for (int64_t i = 0; i < job->faults.count; i++)
        if (faults[i].channel >= 0) {
            bad[faults[i].channel].samples += faults[i].end - faults[i].begin;
            dead[faults[i].channel] += faults[i].dead * (faults[i].end - faults[i].begin);
        }
    for (int64_t c = 0; c < job->templates.channels; c++) {
        const bool always = states && states[c] != GPUSPK_CHANNEL_GOOD;
        if (always || bad[c].samples > 0)
            bad[job->report.bad_channel_count++] =
                (gpuspk_bad_channel){job->report.channel_map[c],
                                     always ? (gpuspk_channel_state)states[c]
                                     : 2 * dead[c] > bad[c].samples ? GPUSPK_CHANNEL_DEAD_AT_TIMES
                                                                    : GPUSPK_CHANNEL_NOISY_AT_TIMES,
                                     always ? job->recording.samples : bad[c].samples};
    }
    job->report.bad_channels = bad;
    return list_artefacts(job);
}
