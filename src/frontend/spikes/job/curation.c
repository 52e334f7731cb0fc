/* Carrying a sorter's clusters over to its templates. Phy's merges and splits change only
 * spike_clusters.npy, so a template's spikes may lie in several clusters. */
#include "frontend/spikes/job/parts.h"
#include "runtime/host_memory.h"

#include <stdlib.h>

enum { FEWEST_SPIKES = 10, MOST_AMPLITUDES = 512 };

typedef struct {
    int64_t count, ids; /* of the pieces, and one more than their highest cluster */
    piece *pieces;      /* by template, and then with the largest first */
} piece_list;

static int by_template_and_size(const void *left, const void *right) {
    const piece *a = left, *b = right;
    return a->number != b->number ? a->number - b->number
           : a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                  : a->cluster - b->cluster;
}

/* Adds the pieces of one template, whose spikes are listed in `order`, and sorts those by cluster
 * into `spikes`. `places` has each cluster's latest piece, from 1. With no pieces it only counts.
 */
static void add_pieces(const gpuspk_sorting *s, const int64_t *order, int64_t count,
                       int64_t *places, int64_t *spikes, piece_list *list) {
    const int64_t first = list->count;
    for (int64_t i = 0; i < count; i++) {
        const int32_t cluster = s->spike_clusters[order[i]];
        if (places[cluster] <= first)
            places[cluster] = ++list->count;
        if (!list->pieces)
            continue;
        piece *p = &list->pieces[places[cluster] - 1];
        p->number = s->spike_templates[order[i]];
        p->cluster = cluster;
        p->count++;
    }
    for (int64_t i = first; list->pieces && i < list->count; list->pieces[i++].count = 0)
        spikes = (list->pieces[i].spikes = spikes) + list->pieces[i].count;
    for (int64_t i = 0; list->pieces && i < count; i++) {
        piece *p = &list->pieces[places[s->spike_clusters[order[i]]] - 1];
        p->spikes[p->count++] = order[i];
    }
}

/* Sorts the spikes by template, and then each template's by cluster, both by counting. */
static gpuspk_status find_pieces(gpuspk_context *ctx, const gpuspk_sorting *s, piece_list *list) {
    int64_t *ends, *order, *spikes, *places;
    TRY(HOST_SCRATCH(ctx, s->templates.count + 1, ends));
    TRY(HOST_SCRATCH(ctx, s->spikes, order));
    TRY(HOST_SCRATCH(ctx, s->spikes, spikes));
    for (int64_t i = 0; i < s->spikes; i++) {
        ends[s->spike_templates[i] + 1]++;
        list->ids = max64(list->ids, s->spike_clusters[i] + 1);
    }
    for (int64_t k = 0; k < s->templates.count; k++)
        ends[k + 1] += ends[k];
    for (int64_t i = 0; i < s->spikes; i++)
        order[ends[s->spike_templates[i]]++] = i;
    for (int fills = 0; fills < 2; fills++) {
        TRY(fills ? HOST_SCRATCH(ctx, list->count, list->pieces) : GPUSPK_OK);
        TRY(HOST_SCRATCH(ctx, list->ids, places));
        list->count = 0;
        for (int64_t k = 0, begin = 0; k < s->templates.count; begin = ends[k++])
            add_pieces(s, order + begin, ends[k] - begin, places, spikes + begin, list);
    }
    qsort(list->pieces, (size_t)list->count, sizeof(piece), by_template_and_size);
    return GPUSPK_OK;
}

static void describe_amplitudes(piece *p, const float *amplitudes) {
    float some[MOST_AMPLITUDES];
    int64_t count = 0;
    for (int64_t i = 0, taken = min64(p->count, MOST_AMPLITUDES); i < taken; i++)
        count += isfinite(some[count] = fabsf(amplitudes[p->spikes[i * p->count / taken]])) != 0;
    if (count == 0)
        return;
    p->amplitudes[0] = gpuspk_select_at(some, count, count / 40);
    p->amplitudes[1] = gpuspk_select_at(some, count, count / 2);
    p->amplitudes[2] = gpuspk_select_at(some, count, count - 1 - count / 40);
    p->quartiles[0] = gpuspk_select_at(some, count, count / 4);
    p->quartiles[1] = gpuspk_select_at(some, count, 3 * count / 4);
}

/* Kilosort 1 to 3 scale their templates to about one norm, and keep the sizes in the amplitudes. */
static bool is_normalised(const gpuspk_waveforms *w, piece_list list) {
    double sums[2][2] = {{0}}, count = 0;
    for (const piece *p = list.pieces; p < list.pieces + list.count; p++) {
        if (!(p->amplitudes[1] > 0))
            continue;
        const double logs[] = {log(gpuspk_template_norm(w, p->number)), log(p->amplitudes[1])};
        for (int i = 0; i < 2 && isfinite(logs[0]); i++) {
            sums[i][0] += logs[i];
            sums[i][1] += logs[i] * logs[i];
        }
        count += isfinite(logs[0]) != 0;
    }
    return count > 0 && (sums[0][1] < 0.01 * count ||
                         (count > 4 && sums[0][1] - sums[0][0] * sums[0][0] / count <
                                           0.1 * (sums[1][1] - sums[1][0] * sums[1][0] / count)));
}

/* Keeps the largest piece of each template, and the others that need a template of their own. A
 * cluster's largest piece does, however small. Its others do not if they are a few stray spikes, or
 * a small share of their template. */
static gpuspk_status find_splits(const match_job *job, piece_list *list, split *splits,
                                 int64_t *count) {
    const bool joins = job->options.splits == GPUSPK_SPLITS_JOIN;
    int64_t kept = 0, *largest;
    TRY(HOST_SCRATCH(job->ctx, list->ids, largest));
    for (const piece *p = list->pieces; p < list->pieces + list->count; p++)
        largest[p->cluster] = max64(largest[p->cluster], p->count);
    for (int64_t i = 0, first = 0; i < list->count; i++) {
        const piece p = list->pieces[i];
        const bool leads = kept == 0 || list->pieces[kept - 1].number != p.number,
                   alone = p.count == largest[p.cluster];
        first = leads ? kept : first;
        const bool strays = p.count < FEWEST_SPIKES || 10 * p.count < list->pieces[first].count;
        if (!leads && (joins || (strays && !alone)))
            continue;
        list->pieces[kept++] = p;
        if (kept - first == 2)
            splits[(*count)++].pieces = list->pieces + first;
        if (kept - first >= 2)
            splits[*count - 1].count = kept - first;
    }
    list->count = kept;
    return GPUSPK_OK;
}

/* A template with no spikes keeps the cluster that an earlier match gave it. Otherwise its cluster
 * is its own number, unless another cluster has that. */
static gpuspk_status name_idle_templates(const match_job *job, piece_list list) {
    const int32_t *stored = job->sorting.template_clusters;
    int32_t unused = (int32_t)max64(job->templates.count, list.ids);
    bool *taken;
    TRY(HOST_SCRATCH(job->ctx, unused, taken));
    for (int64_t i = 0; i < list.count; i++)
        taken[list.pieces[i].cluster] = true;
    for (int64_t i = 0; i < list.count; i++)
        taken[list.pieces[i].number] = false;
    for (int32_t k = 0; k < job->templates.count; k++)
        job->clusters[k] = stored ? stored[k] : taken[k] ? unused++ : k;
    return GPUSPK_OK;
}

/* The largest piece of a template takes its place, and the others follow the last template. */
static gpuspk_status give_templates(match_job *job, piece_list list, int64_t added) {
    gpuspk_waveforms *w = &job->templates;
    const int64_t size = w->length * w->channels;
    const bool normalised = is_normalised(w, list), trusted = !job->sorting.amplitudes_are_mixed;
    if (added > 0)
        TRY(gpuspk_host_resize((w->count + added) * size, sizeof(float), &w->values));
    for (int64_t k = 0; k < w->count + added; k++)
        job->scales[k] = !normalised;
    for (const piece *p = list.pieces; p < list.pieces + list.count; p++) {
        const int64_t k = p > list.pieces && p[-1].number == p->number ? w->count++ : p->number;
        if (p->waveform)
            memcpy(w->values + k * size, p->waveform, 4 * (size_t)size);
        job->clusters[k] = p->cluster;
        job->hints[k].by_amplitude = job->hints[p->number].by_amplitude;
        if (normalised)
            job->scales[k] = p->amplitudes[1] / fmax(gpuspk_template_norm(w, k), 1e-30);
        for (int64_t i = 0; i < 2 && trusted && p->count >= 40 && p->amplitudes[1] > 0; i++)
            job->hints[k].spread[i] = p->amplitudes[2 * i] / p->amplitudes[1];
    }
    return GPUSPK_OK;
}

gpuspk_status gpuspk_apply_curation(match_job *job) {
    const gpuspk_object *mark = job->ctx->temporaries;
    piece_list list = {0};
    split *splits;
    int64_t count = 0, added = 0;
    TRY(find_pieces(job->ctx, &job->sorting, &list));
    for (int64_t i = 0; job->sorting.spike_amplitudes && i < list.count; i++)
        describe_amplitudes(&list.pieces[i], job->sorting.spike_amplitudes);
    const int64_t most = job->templates.count + list.count;
    TRY(gpuspk_host_zeros(most, sizeof *job->clusters, &job->clusters));
    TRY(gpuspk_host_zeros(most, sizeof *job->scales, &job->scales));
    TRY(gpuspk_host_zeros(most, sizeof *job->hints, &job->hints));
    TRY(name_idle_templates(job, list));
    TRY(HOST_SCRATCH(job->ctx, list.count, splits));
    TRY(find_splits(job, &list, splits, &count));
    if (count > 0)
        TRY(gpuspk_shape_parts(job, splits, count));
    for (int64_t i = 0; i < count; i++)
        added += splits[i].count - 1;
    TRY(give_templates(job, list, added));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}
