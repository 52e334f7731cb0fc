/* Finds two units in a stream of samples that arrives a millisecond at a time.
 *
 *     cc spikes.c $(pkg-config --cflags --libs gpuspk) */
#include <gpuspk/gpuspk.h>
#include <stdio.h>
#include <stdlib.h>

enum { UNITS = 2, LENGTH = 5, CHANNELS = 3, CHUNK = 30, SAMPLES = 10 * CHUNK };

static void check(gpuspk_status status) {
    if (status != GPUSPK_OK) {
        fprintf(stderr, "%s\n", gpuspk_last_error());
        exit(1);
    }
}

/* Shows the spikes that have become final, and returns their number. */
static int64_t show(gpuspk_spikes *spikes) {
    int64_t times[SAMPLES];
    int32_t units[SAMPLES];
    check(gpuspk_tensor_read(spikes->times, GPUSPK_HOST, times, spikes->count * 8));
    check(gpuspk_tensor_read(spikes->templates, GPUSPK_HOST, units, spikes->count * 4));
    for (int64_t i = 0; i < spikes->count; i++)
        printf("unit %d at sample %ld\n", units[i], (long)times[i]);
    gpuspk_spikes_release(spikes);
    return spikes->count;
}

int main(void) {
    const float waveforms[UNITS][LENGTH][CHANNELS] = {
        {{0, 0, 0}, {-9, -3, 0}, {-4, -1, 0}, {3, 1, 0}, {1, 0, 0}},
        {{0, 1, 2}, {0, -2, -8}, {0, -3, -7}, {0, 1, 2}, {0, 1, 3}}};
    const int planted[][2] = {{40, 0}, {149, 1}, {151, 0}}; /* the last two overlap */
    float recording[SAMPLES][CHANNELS] = {{0}};
    for (int i = 0; i < 3; i++)
        for (int t = 0; t < LENGTH; t++)
            for (int c = 0; c < CHANNELS; c++)
                recording[planted[i][0] + t][c] += waveforms[planted[i][1]][t][c];

    gpuspk_context *ctx;
    gpuspk_tensor *templates, *chunk;
    check(gpuspk_context_create(NULL, &ctx));
    check(
        gpuspk_tensor_create(ctx, GPUSPK_F32, 3, (int64_t[]){UNITS, LENGTH, CHANNELS}, &templates));
    check(gpuspk_tensor_create(ctx, GPUSPK_F32, 2, (int64_t[]){CHUNK, CHANNELS}, &chunk));
    check(gpuspk_tensor_write(templates, GPUSPK_HOST, waveforms, sizeof waveforms));

    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    gpuspk_matcher_report about = GPUSPK_MATCHER_REPORT_INIT;
    gpuspk_matcher *matcher;
    options.batch = CHUNK; /* a short batch gives a short latency */
    check(gpuspk_matcher_create(templates, &options, &matcher));
    check(gpuspk_matcher_info(matcher, &about));
    printf("a spike is final after %ld samples\n", (long)about.latency);

    gpuspk_spikes spikes = GPUSPK_SPIKES_INIT;
    int64_t found = 0;
    for (int first = 0; first < SAMPLES; first += CHUNK) {
        check(gpuspk_tensor_write(chunk, GPUSPK_HOST, recording[first], CHUNK * sizeof *recording));
        check(gpuspk_matcher_push(matcher, chunk, NULL, &spikes));
        found += show(&spikes);
    }
    check(gpuspk_matcher_flush(matcher, NULL, &spikes));
    found += show(&spikes);

    gpuspk_matcher_destroy(matcher);
    gpuspk_tensor_destroy(chunk);
    gpuspk_tensor_destroy(templates);
    gpuspk_context_destroy(ctx);
    return found == 3 ? 0 : 1;
}
