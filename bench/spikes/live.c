/* Live matching at 30 kHz, with 5 spikes a second from each unit. Packets of int16 come at the pace
 * of the clock. A spike's latency is from the moment of its peak to the return of the push that
 * reports it, so it includes any time that the packet waited for earlier ones. */
#include "spikes/live.h"

#include <math.h>
#include <stdlib.h>

enum { RATE = 30000, LENGTH = 61, SUPPORT = 32, CHANNELS = 384, PACKET = 30, SECONDS = 4 };
enum { SAMPLES = SECONDS * RATE };

typedef struct {
    int16_t *counts;
    gpuspk_spike_train planted;
    gpuspk_matches *matches; /* the offline job's */
} matched_recording;

/* With noise of 20 counts. */
static matched_recording record_and_match(cli *c, const gpuspk_waveforms *w, uint64_t *seed) {
    const int64_t values = (int64_t)SAMPLES * CHANNELS;
    matched_recording m = {.counts = cli_memory(c, values, sizeof *m.counts)};
    float *data = cli_memory(c, values, sizeof *data);
    cli_check(c, gpuspk_simulate_recording(w, SAMPLES, 5.0 / RATE, seed, data, &m.planted));
    for (int64_t i = 0; i < values; i++)
        m.counts[i] = (int16_t)lrintf(20 * data[i]);
    gpuspk_tensor *tensor;
    cli_check(c,
              gpuspk_tensor_create(c->ctx, GPUSPK_I16, 2, (int64_t[]){SAMPLES, CHANNELS}, &tensor));
    cli_check(c, gpuspk_tensor_write(tensor, GPUSPK_HOST, m.counts, 2 * values));
    gpuspk_recording recording = GPUSPK_RECORDING_INIT;
    gpuspk_sorting sorting = GPUSPK_SORTING_INIT;
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    recording.tensor = tensor;
    recording.rate = RATE;
    sorting.templates = *w;
    options.highpass = 300; /* it would otherwise find that these samples need no filter */
    options.reference = GPUSPK_REFERENCE_MEDIAN;
    cli_check(c, gpuspk_match(c->ctx, &recording, &sorting, &options, &m.matches));
    gpuspk_tensor_destroy(tensor);
    return m;
}

/* Hits over hits, misses and false spikes. */
static double accuracy_of(cli *c, const gpuspk_spike_train *planted,
                          const gpuspk_spike_train *found, int64_t offset) {
    int64_t hits;
    cli_check(c, gpuspk_count_agreement(planted, found, offset, &hits));
    return (double)hits / (double)(planted->count + found->count - hits);
}

static gpuspk_spike_train room_for(cli *c, int64_t count) {
    return (gpuspk_spike_train){count, cli_memory(c, count, 8), cli_memory(c, count, 4)};
}

typedef struct {
    gpuspk_spike_train found;
    double *latencies; /* of those spikes */
    double busy, slowest_push;
} stream_result;

static stream_result stream(cli *c, gpuspk_live *live, const int16_t *counts, int64_t most) {
    stream_result r = {room_for(c, most), cli_memory(c, most, sizeof(double)), 0, 0};
    const double start = cli_seconds();
    r.found.count = 0;
    for (int64_t at = 0; at < SAMPLES; at += PACKET) {
        const gpuspk_live_spike *spikes;
        int64_t count;
        double before;
        do
            before = cli_seconds();
        while (before < start + (double)(at + PACKET) / RATE);
        cli_check(
            c, gpuspk_live_push(live, GPUSPK_I16, counts + at * CHANNELS, PACKET, &spikes, &count));
        const double after = cli_seconds();
        r.busy += after - before;
        r.slowest_push = fmax(r.slowest_push, after - before);
        if (r.found.count + count > most)
            cli_fail(c, "live matching has found over twice as many spikes as were planted");
        for (int64_t i = 0; i < count; i++, r.found.count++) {
            r.found.times[r.found.count] = spikes[i].time;
            r.found.templates[r.found.count] = spikes[i].template_index;
            r.latencies[r.found.count] = after - start - (double)spikes[i].time / RATE;
        }
    }
    return r;
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void time_live_matching(cli *c, const char *name, int64_t templates) {
    const gpuspk_waveforms w = {templates, LENGTH, CHANNELS,
                                cli_memory(c, templates * LENGTH * CHANNELS, sizeof(float))};
    uint64_t seed = 1;
    cli_check(c, gpuspk_simulate_templates(&w, SUPPORT, 3, &seed));
    matched_recording baseline = record_and_match(c, &w, &seed),
                      later = record_and_match(c, &w, &seed);
    gpuspk_match_report about = GPUSPK_MATCH_REPORT_INIT;
    cli_check(c, gpuspk_matches_info(later.matches, &about));
    const gpuspk_spike_train offline = room_for(c, about.spikes);
    cli_check(c, gpuspk_matches_read(later.matches, 0, about.spikes, offline.times,
                                     offline.templates, NULL, NULL));
    gpuspk_live *live;
    result r = {name, .planning = cli_seconds()};
    cli_check(c, gpuspk_live_create(baseline.matches, NULL, &live));
    r.planning = cli_seconds() - r.planning;
    const stream_result s = stream(c, live, later.counts, 2 * later.planted.count);
    const int64_t count = s.found.count;
    if (count == 0)
        cli_fail(c, "live matching has found no spike");
    qsort(s.latencies, (size_t)count, sizeof *s.latencies, ascending);
    r.ours = s.busy * PACKET / SAMPLES;
    r.details =
        json_pack("{sf sf sf sf sf sf sf}", "times_real_time", SECONDS / s.busy, "slowest_push_ms",
                  1e3 * s.slowest_push, "median_latency_ms", 1e3 * s.latencies[count / 2],
                  "p99_latency_ms", 1e3 * s.latencies[count - 1 - count / 100], "worst_latency_ms",
                  1e3 * s.latencies[count - 1], "accuracy",
                  accuracy_of(c, &later.planted, &s.found, about.time_offset), "offline_accuracy",
                  accuracy_of(c, &later.planted, &offline, about.time_offset));
    report_result(c, &r);
    gpuspk_live_destroy(live);
    gpuspk_matches_destroy(baseline.matches);
    gpuspk_matches_destroy(later.matches);
    gpuspk_spike_train_release(&baseline.planted);
    gpuspk_spike_train_release(&later.planted);
}
