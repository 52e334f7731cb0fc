#include "formats/spikes/sorted_folder.h"
#include "formats/tensors.h"

#include <math.h>

enum { RIVALS = 8, ROW_BYTES = 256 };

static void save_tables(scope *sc, const gpuspk_sort_report *r, const staged *folder) {
    char *groups = scope_memory(sc, r->unit_count + 1, ROW_BYTES), *group = groups,
         *metrics = scope_memory(sc, r->unit_count + 1, ROW_BYTES), *metric = metrics;
    const void *locale = use_c_locale(sc);
    group += snprintf(group, ROW_BYTES, "cluster_id\tgroup\n");
    metric += snprintf(metric, ROW_BYTES,
                       "cluster_id\trate_hz\tsnr\tcontamination\tmissed\tpresence\tx_um\ty_um\n");
    for (int64_t i = 0; i < r->unit_count; i++) {
        const gpuspk_unit *u = r->units + i;
        group += snprintf(group, ROW_BYTES, "%" PRId64 "\t%s\n", i,
                          u->good       ? "good"
                          : u->artefact ? "noise"
                                        : "mua");
        metric +=
            snprintf(metric, ROW_BYTES, "%" PRId64 "\t%.4g\t%.4g\t%.3f\t%.3f\t%.2f\t%.1f\t%.1f\n",
                     i, (double)u->spikes * r->rate / (double)r->samples, u->snr, u->contamination,
                     u->missed, u->presence, u->x, u->y);
    }
    scope_free(sc, locale);
    save_bytes(sc, groups, group - groups, staged_name(sc, folder, "cluster_group.tsv").path);
    save_bytes(sc, metrics, metric - metrics, staged_name(sc, folder, "cluster_metrics.tsv").path);
}

/* The mean features of each template's spikes at unit norm, as [template][component][channel]. */
static float *mean_features(scope *sc, const gpuspk_sort_report *r) {
    const int64_t channels = r->templates.channels, size = r->components * channels;
    float *means = scope_memory(sc, r->templates.count * size, sizeof *means);
    for (int64_t i = 0; i < r->spikes; i++) {
        const int64_t k = r->spike_templates[i];
        for (int64_t p = 0; p < r->components; p++)
            for (int64_t j = 0; j < r->columns; j++)
                means[k * size + p * channels + r->feature_channels[k * r->columns + j]] +=
                    r->features[(i * r->components + p) * r->columns + j];
    }
    for (float *mean = means; mean < means + r->templates.count * size; mean += size) {
        double squares = 1e-30;
        for (int64_t i = 0; i < size; i++)
            squares += (double)mean[i] * mean[i];
        for (int64_t i = 0; i < size; i++)
            mean[i] /= (float)sqrt(squares);
    }
    return means;
}

/* Copies the mean features of `other` on the channels of template k. */
static void take_columns(const gpuspk_sort_report *r, const float *means, int64_t k, int64_t other,
                         float *to) {
    for (int64_t p = 0; p < r->components; p++)
        for (int64_t j = 0; j < r->columns; j++)
            *to++ = means[(other * r->components + p) * r->templates.channels +
                          r->feature_channels[k * r->columns + j]];
}

/* Lists the templates that are most like k, and gives their features as [feature][RIVALS]. */
static void find_rivals(scope *sc, const gpuspk_sort_report *r, const float *means, int64_t k,
                        int64_t count, uint32_t *rivals, float *weights) {
    const int64_t width = r->components * r->columns, mark = scope_mark(sc);
    float *own = scope_memory(sc, 2 * width, sizeof *own), *theirs = own + width,
          *likeness = scope_memory(sc, r->templates.count, sizeof *likeness);
    take_columns(r, means, k, k, own);
    for (int64_t other = 0; other < r->templates.count; other++) {
        take_columns(r, means, k, other, theirs);
        for (int64_t i = 0; i < width; i++)
            likeness[other] += own[i] * theirs[i];
    }
    for (int64_t place = 0, best = k; place < count; place++) {
        for (int64_t other = 0; other < r->templates.count && place > 0; other++)
            best = likeness[other] > likeness[best] ? other : best;
        likeness[rivals[place] = (uint32_t)best] = -INFINITY;
        take_columns(r, means, k, best, theirs);
        for (int64_t i = 0; i < width; i++)
            weights[i * RIVALS + place] = theirs[i];
    }
    scope_free_since(sc, mark);
}

/* Phy's template features are a spike's projections on its own template and those most like it. */
static void save_template_features(scope *sc, const gpuspk_sort_report *r, const staged *folder) {
    const int64_t count = min64(r->templates.count, RIVALS), width = r->components * r->columns,
                  mark = scope_mark(sc);
    const float *means = mean_features(sc, r);
    uint32_t *rivals = scope_memory(sc, r->templates.count * count, sizeof *rivals);
    float *weights = scope_memory(sc, r->templates.count * width * RIVALS, sizeof *weights),
          *values = scope_memory(sc, r->spikes * count, sizeof *values);
    for (int64_t k = 0; k < r->templates.count; k++)
        find_rivals(sc, r, means, k, count, rivals + k * count, weights + k * width * RIVALS);
    for (int64_t i = 0; i < r->spikes; i++) {
        const float *own = weights + r->spike_templates[i] * width * RIVALS;
        float sums[RIVALS] = {0};
        for (int64_t f = 0; f < width; f++)
            for (int place = 0; place < RIVALS; place++)
                sums[place] += r->features[i * width + f] * own[f * RIVALS + place];
        memcpy(values + i * count, sums, (size_t)count * sizeof *sums);
    }
    save_array(sc, folder, "template_features.npy", GPUSPK_F32, 2, (int64_t[]){r->spikes, count},
               values);
    save_array(sc, folder, "template_feature_ind.npy", GPUSPK_I32, 2,
               (int64_t[]){r->templates.count, count}, rivals);
    scope_free_since(sc, mark);
}

void save_sort(scope *sc, const gpuspk_sort_report *r, const staged *folder) {
    const int64_t channels = r->templates.channels;
    save_array(sc, folder, "spike_times.npy", GPUSPK_I64, 1, &r->spikes, r->spike_times);
    save_array(sc, folder, "spike_templates.npy", GPUSPK_I32, 1, &r->spikes, r->spike_templates);
    save_array(sc, folder, "spike_clusters.npy", GPUSPK_I32, 1, &r->spikes, r->spike_units);
    save_array(sc, folder, "amplitudes.npy", GPUSPK_F32, 1, &r->spikes, r->spike_amplitudes);
    save_array(sc, folder, "pc_features.npy", GPUSPK_F32, 3,
               (int64_t[]){r->spikes, r->components, r->columns}, r->features);
    save_array(sc, folder, "pc_feature_ind.npy", GPUSPK_I32, 2,
               (int64_t[]){r->templates.count, r->columns}, r->feature_channels);
    save_array(sc, folder, "template_clusters.npy", GPUSPK_I32, 1, &r->templates.count,
               r->template_units);
    save_array(sc, folder, "channel_shanks.npy", GPUSPK_I32, 1, &channels, r->shanks);
    save_motion(sc, &r->motion, folder);
    save_template_features(sc, r, folder);
    save_templates(sc, &r->templates, folder);
    save_channels(sc, channels, r->channel_map, r->positions,
                  r->whitening
                      ? new_tensor(sc, GPUSPK_F64, 2, (int64_t[]){channels, channels}, r->whitening)
                      : NULL,
                  folder);
    save_tables(sc, r, folder);
}
