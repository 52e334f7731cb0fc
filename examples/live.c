/* Prints the spikes of a sorter's units in int16 samples as they arrive on the standard input.
 *
 *     cc live.c $(pkg-config --cflags --libs gpuspk-formats)
 *     acquire | ./a.out baseline_g0_t0.imec0.ap.bin sorted */
#include <gpuspk/formats.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gpuspk_status status) {
    if (status != GPUSPK_OK) {
        fprintf(stderr, "%s\n", gpuspk_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s BASELINE TEMPLATES < SAMPLES\n", argv[0]);
        return 2;
    }
    gpuspk_match_paths paths = GPUSPK_MATCH_PATHS_INIT;
    paths.recording = argv[1];
    paths.templates = argv[2];

    gpuspk_context *ctx;
    gpuspk_matches *matches;
    gpuspk_live *live;
    gpuspk_live_report about = GPUSPK_LIVE_REPORT_INIT;
    check(gpuspk_context_create(NULL, &ctx));
    check(gpuspk_match_files(ctx, &paths, NULL, NULL, &matches));
    check(gpuspk_live_create(matches, NULL, &live));
    gpuspk_matches_destroy(matches);
    check(gpuspk_live_info(live, &about));

    const size_t sample_bytes = (size_t)about.channels * sizeof(int16_t);
    int16_t *packet = malloc((size_t)about.batch * sample_bytes);
    if (!packet)
        return 1;
    for (int64_t samples = 1; samples > 0;) {
        const gpuspk_live_spike *spikes;
        int64_t count;
        samples = (int64_t)fread(packet, sample_bytes, (size_t)about.batch, stdin);
        check(samples > 0 ? gpuspk_live_push(live, GPUSPK_I16, packet, samples, &spikes, &count)
                          : gpuspk_live_flush(live, &spikes, &count));
        for (int64_t i = 0; i < count; i++)
            printf("unit %d at sample %ld\n", spikes[i].unit, (long)spikes[i].time);
        fflush(stdout);
    }
    free(packet);
    gpuspk_live_destroy(live);
    gpuspk_context_destroy(ctx);
    return 0;
}
