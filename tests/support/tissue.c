#include "support/tissue.h"

#include <sys/stat.h>

enum { LENGTH = TISSUE_LENGTH, PEAK = TISSUE_PEAK, MOST_SPIKES = 2000 };

void add_spike(const tissue *t, int32_t unit, int64_t time, double size, double breadth) {
    const double width = breadth * (1.6 + 0.5 * (unit % 3)),
                 depth =
                     (unit + 0.5) / (double)t->units * 10 * (double)(t->channels - 1) + t->shift;
    for (int64_t s = 0; s < LENGTH; s++) {
        const double lag = (double)(s - PEAK) / width,
                     wave = 0.35 * exp(-pow((lag - 3.5) / 2, 2)) - exp(-lag * lag);
        for (int64_t c = 0; c < t->channels; c++) {
            const double across = 16.0 * (double)((c + unit) % 2), along = 10 * (double)c - depth;
            t->counts[(time - PEAK + s) * t->channels + c] +=
                size * wave / (1 + (across * across + along * along) / 700);
        }
    }
}

double *sites_of(const tissue *t) {
    double *sites = test_memory(2 * t->channels, sizeof *sites);
    for (int64_t c = 0; c < t->channels; c++) {
        sites[2 * c] = 16 * (double)(c % 2);
        sites[2 * c + 1] = 10 * (double)c;
    }
    return sites;
}

tissue record_tissue(int64_t channels, int64_t units, int day) {
    return record_drifting(channels, units, day, TISSUE_SAMPLES, NULL);
}

tissue record_drifting(int64_t channels, int64_t units, int day, int64_t samples, drift_fn drift) {
    seed(100 + day);
    tissue t = {channels,
                units,
                samples,
                test_memory(samples * channels, 8),
                {0, test_memory(samples / 20, 8), test_memory(samples / 20, 4)},
                0};
    for (int64_t s = 0; s < t.samples; s++) {
        const double slow = 300 * sin((double)s / 700);
        double noise = random_normal(&rng);
        for (int64_t c = 0; c < channels; c++) {
            noise = 0.5 * noise + 0.866 * random_normal(&rng);
            t.counts[s * channels + c] = 12 * noise + slow + 40 * (double)c;
        }
    }
    /* Spikes of one unit never overlap, and on a tetrode none do. */
    for (int64_t turn = 0, time = 300; time < t.samples - 300; turn++) {
        const int32_t unit = (int32_t)(turn % units);
        t.spikes.times[t.spikes.count] = time;
        t.spikes.templates[t.spikes.count++] = unit;
        t.shift = drift ? drift((double)time / (double)samples, (unit + 0.5) / (double)units) : 0;
        add_spike(&t, unit, time, (200 + 15 * (unit % 4)) * random_between(&rng, 0.9, 1.1), 1);
        time += 25 + random_below(&rng, 1600 / units) + (channels < 8 ? LENGTH : 0);
    }
    return t;
}

void write_flat(const char *path, const tissue *t, gpuspk_sample_type type, int64_t width,
                const int32_t *places) {
    const int64_t count = t->samples * width;
    double *values = test_memory(count, sizeof *values);
    for (int64_t i = 0; i < count && width > t->channels; i++)
        values[i] = random_between(&rng, -20, 20) - 100 * (double)(i % width);
    for (int64_t i = 0; i < t->samples * t->channels; i++)
        values[i / t->channels * width + (places ? places[i % t->channels] : i % t->channels)] =
            t->counts[i];
    void *bytes = test_memory(count, 8);
    for (int64_t i = 0; i < count; i++)
        switch (type) {
        case GPUSPK_SAMPLE_INT16: ((int16_t *)bytes)[i] = (int16_t)lrint(values[i]); break;
        case GPUSPK_SAMPLE_UINT16:
            ((uint16_t *)bytes)[i] = (uint16_t)(lrint(values[i]) + 32768);
            break;
        case GPUSPK_SAMPLE_INT32: ((int32_t *)bytes)[i] = (int32_t)lrint(values[i]); break;
        case GPUSPK_SAMPLE_FLOAT32: ((float *)bytes)[i] = (float)rint(values[i]); break;
        default: ((double *)bytes)[i] = rint(values[i]);
        }
    write_bytes(path, bytes, (size_t)count * (size_t[]){2, 2, 4, 4, 8}[type]);
}

gpuspk_tensor *loaded_tensor(const char *path) {
    gpuspk_tensor *tensor;
    OK(gpuspk_tensor_load(ctx, path, NULL, &tensor));
    return own_tensor(tensor);
}

void save_values(const char *path, gpuspk_dtype dtype, int ndim, const int64_t *shape,
                 const double *values) {
    OK(gpuspk_tensor_save(tensor_of(dtype, ndim, shape, values), path, NULL));
}

static gpuspk_tensor *preprocessed(const tissue *t, const gpuspk_preprocessor_options *options) {
    gpuspk_preprocessor *preprocessor;
    gpuspk_tensor *ready, *raw = matrix_of(GPUSPK_F64, t->samples, t->channels, NULL);
    OK(gpuspk_tensor_write(raw, GPUSPK_HOST, t->counts, 8 * t->samples * t->channels));
    OK(gpuspk_preprocessor_create(ctx, t->channels, options, &preprocessor));
    OK(gpuspk_preprocessor_push(preprocessor, raw, &ready));
    own_tensor(ready);
    OK(gpuspk_preprocessor_flush(preprocessor, &ready));
    gpuspk_preprocessor_destroy(preprocessor);
    return own_tensor(ready);
}

static void write_spikes(const tissue *t, const int32_t *numbers, const gpuspk_tensor *ready) {
    const int64_t channels = info_of(ready).shape[1], size = LENGTH * channels;
    float *data = test_memory(t->samples * channels, sizeof *data);
    double *means = test_memory(t->units * size, 8), *counts = test_memory(t->units, 8),
           (*columns)[MOST_SPIKES] = test_memory(3, sizeof *columns);
    int64_t count = 0, templates = 0;
    OK(gpuspk_tensor_read(ready, GPUSPK_HOST, data, 4 * t->samples * channels));
    for (int64_t i = 0; i < t->spikes.count; i++) {
        const int32_t unit = t->spikes.templates[i], k = numbers ? numbers[unit] : unit;
        if (k < 0)
            continue;
        counts[k]++;
        for (int64_t j = 0; j < size; j++)
            means[k * size + j] +=
                (data[(t->spikes.times[i] - PEAK) * channels + j] - means[k * size + j]) /
                counts[k];
        templates = k < templates ? templates : k + 1;
        columns[0][count] = (double)t->spikes.times[i];
        columns[1][count] = k;
        columns[2][count++] = unit;
    }
    save_values("k/templates.npy", GPUSPK_F32, 3, (int64_t[]){templates, LENGTH, channels}, means);
    save_values("k/spike_times.npy", GPUSPK_I64, 1, &count, columns[0]);
    save_values("k/spike_templates.npy", GPUSPK_I32, 1, &count, columns[1]);
    save_values("k/spike_clusters.npy", GPUSPK_I32, 1, &count, columns[2]);
}

void write_sorter(const tissue *t, sorter_habits habits) {
    const int64_t kept = t->channels - (habits.dropped > 0);
    double *picks = test_memory(kept, 8), *map = test_memory(kept, 8),
           *positions = test_memory(2 * kept, 8);
    for (int64_t i = 0; i < kept; i++) {
        picks[i] = (map[i] = (double)i) + (habits.dropped > 0 && i >= habits.dropped);
        positions[2 * i] = 16 * fmod(picks[i], 2);
        positions[2 * i + 1] = 10 * picks[i];
    }
    mkdir("k", 0777);
    save_values("k/channel_map.npy", GPUSPK_I32, 1, &kept, map);
    save_values("k/channel_positions.npy", GPUSPK_F64, 2, (int64_t[]){kept, 2}, positions);
    gpuspk_preprocessor_options options = GPUSPK_PREPROCESSOR_OPTIONS_INIT;
    options.reference = habits.no_median ? GPUSPK_REFERENCE_NONE : GPUSPK_REFERENCE_MEDIAN;
    options.channels = tensor_of(GPUSPK_I32, 1, &kept, picks);
    if (!habits.no_whitening) {
        gpuspk_tensor *whitening;
        OK(gpuspk_estimate_whitening(preprocessed(t, &options), &whitening));
        options.whitening = own_tensor(whitening);
        if (!habits.dropped)
            OK(gpuspk_tensor_save(whitening, "k/whitening_mat.npy", NULL));
    }
    write_spikes(t, habits.numbers, preprocessed(t, &options));
    char params[200];
    snprintf(params, sizeof params,
             "dat_path = 'day1.dat'\nn_channels_dat = %" PRId64
             "\ndtype = 'int16'\noffset = 0\nsample_rate = 30000.\nhp_filtered = %s\n",
             kept, habits.dropped ? "True" : "False");
    write_text("k/params.py", params);
}

/* Those of a cluster in the folder out. */
static spike_train found_for(int32_t unit) {
    const gpuspk_tensor *all = loaded_tensor("out/spike_times.npy");
    const long double *times = values_of(all),
                      *clusters = values_of(loaded_tensor("out/spike_clusters.npy"));
    spike_train found = {0, test_memory(info_of(all).elements, 8),
                         test_memory(info_of(all).elements, 4)};
    for (int64_t i = 0, count = info_of(all).elements; i < count; i++)
        if (clusters[i] == unit) {
            found.times[found.count] = (int64_t)times[i];
            found.templates[found.count++] = unit;
        }
    return found;
}

int64_t found_among(const tissue *t, spike_train spikes) {
    int64_t count = 0;
    for (int32_t unit = 0; unit < t->units; unit++)
        count += spikes_in_agreement(spikes, found_for(unit), 0);
    return count;
}

int64_t false_spikes(const tissue *t) {
    int64_t count = 0;
    for (int32_t unit = 0; unit < t->units; unit++) {
        const spike_train found = found_for(unit);
        count += found.count - spikes_in_agreement(t->spikes, found, 0);
    }
    return count;
}

double accuracy_of(const tissue *t, int32_t unit) {
    const spike_train found = found_for(unit);
    int64_t planted = 0;
    for (int64_t i = 0; i < t->spikes.count; i++)
        planted += t->spikes.templates[i] == unit;
    const int64_t hits = spikes_in_agreement(t->spikes, found, 0);
    return (double)hits / (double)(planted + found.count - hits);
}

void expect_units(const tissue *t, double least) {
    for (int32_t unit = 0; unit < t->units; unit++) {
        const double accuracy = accuracy_of(t, unit);
        EXPECT(accuracy >= least, "unit %d has an accuracy of %.3f", unit, accuracy);
    }
}
