/* Template matching at 30 kHz, with 5 spikes a second from each unit. The floor counts only the
 * multiply-adds of the first scoring, at the rate of SGEMM in the same run. */
#include "bench.h"
#include "spikes/live.h"
#include "support/generate/networks.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RATE = 30000, LENGTH = 61, SUPPORT = 32, BATCH = 60000 };

typedef struct {
    const char *name;
    int64_t channels, templates, rank;
} spike_case;

typedef struct {
    cli *c;
    gpuspk_matcher *matcher;
    gpuspk_tensor *data, *square, *product;
    gpuspk_spikes spikes;
} trial;

static void search(void *argument) {
    trial *t = argument;
    gpuspk_spikes_release(&t->spikes);
    cli_check(t->c, gpuspk_matcher_run(t->matcher, t->data, NULL, &t->spikes));
}

static void multiply(void *argument) {
    const trial *t = argument;
    cli_check(t->c, gpuspk_matmul(1, t->square, t->square, 0, t->product));
}

static gpuspk_tensor *uploaded(cli *c, int ndim, const int64_t *shape, const float *values) {
    gpuspk_tensor *tensor;
    cli_check(c, gpuspk_tensor_create(c->ctx, GPUSPK_F32, ndim, shape, &tensor));
    cli_check(c, gpuspk_tensor_write(tensor, GPUSPK_HOST, values,
                                     4 * shape[0] * shape[1] * (ndim > 2 ? shape[2] : 1)));
    return tensor;
}

typedef struct {
    gpuspk_waveforms templates;
    gpuspk_spike_train planted;
    float *data;
} simulation;

static simulation simulate(cli *c, const spike_case *which, int64_t samples) {
    simulation s = {{which->templates, LENGTH, which->channels,
                     zeroed(which->templates * LENGTH * which->channels, sizeof(float))},
                    .data = zeroed(samples * which->channels, sizeof(float))};
    uint64_t seed = 1;
    cli_check(c, gpuspk_simulate_templates(&s.templates, SUPPORT, which->rank, &seed));
    cli_check(
        c, gpuspk_simulate_recording(&s.templates, samples, 5.0 / RATE, &seed, s.data, &s.planted));
    return s;
}

static void free_simulation(simulation *s) {
    gpuspk_spike_train_release(&s->planted);
    free(s->templates.values);
    free(s->data);
}

/* The lesser of recall and precision. */
static double check_spikes(const trial *t, gpuspk_spike_train planted) {
    const int64_t count = t->spikes.count;
    const gpuspk_spike_train found = {count, zeroed(count, 8), zeroed(count, 4)};
    cli_check(t->c, gpuspk_tensor_read(t->spikes.times, GPUSPK_HOST, found.times, 8 * count));
    cli_check(t->c,
              gpuspk_tensor_read(t->spikes.templates, GPUSPK_HOST, found.templates, 4 * count));
    int64_t agreed;
    cli_check(t->c, gpuspk_count_agreement(&planted, &found, 0, &agreed));
    const double share = (double)agreed / (double)max64(count, planted.count);
    if (!(share > 0.9))
        cli_fail(t->c, "only %.3f of the spikes agree with the planted ones", share);
    free(found.times);
    free(found.templates);
    return share;
}

static void time_search(cli *c, const spike_case *which) {
    const int64_t samples = 3 * (int64_t)BATCH, side = on_gpu(c) ? 8192 : 2048;
    simulation s = simulate(c, which, samples);
    const gpuspk_waveforms w = s.templates;
    gpuspk_tensor *templates = uploaded(c, 3, (int64_t[]){w.count, LENGTH, w.channels}, w.values);
    gpuspk_matcher_options options = GPUSPK_MATCHER_OPTIONS_INIT;
    trial t = {c, .data = uploaded(c, 2, (int64_t[]){samples, w.channels}, s.data),
               .spikes = GPUSPK_SPIKES_INIT};
    const double start = cli_seconds();
    options.rank = which->rank;
    cli_check(c, gpuspk_matcher_create(templates, &options, &t.matcher));
    result r = {which->name, .planning = cli_seconds() - start};
    search(&t);
    const double agreement = check_spikes(&t, s.planted),
                 terms = (double)(samples * w.count * which->rank * (SUPPORT + LENGTH));
    float *numbers = random_floats(side * side);
    t.square = square_matrix(c, side, numbers);
    t.product = square_matrix(c, side, numbers);
    timed calls[] = {{search, &t, 0}, {multiply, &t, 0}};
    median_seconds_in_turn(c, calls, 2);
    r.ours = calls[0].seconds;
    r.floor = calls[1].seconds * terms / pow((double)side, 3);
    r.details = json_pack("{sf sf sf sI}", "times_real_time", (double)samples / RATE / r.ours,
                          "share_of_sgemm", r.floor / r.ours, "agreement", agreement, "passes",
                          (json_int_t)t.spikes.passes);
    report_result(c, &r);
    gpuspk_spikes_release(&t.spikes);
    gpuspk_matcher_destroy(t.matcher);
    gpuspk_tensor *const tensors[] = {templates, t.data, t.square, t.product};
    for (int i = 0; i < GPUSPK_COUNT(tensors); i++)
        gpuspk_tensor_destroy(tensors[i]);
    free_simulation(&s);
    free(numbers);
}

static _Noreturn void give_up(cli *c, const char *recording, const char *reason) {
    unlink(recording);
    cli_check_saved(c, GPUSPK_OK);
    cli_fail(c, "%s: %s", recording, reason);
}

/* Two seconds over and over, with noise of 20 counts. Returns the number of spikes. */
static int64_t write_files(cli *c, const char *recording, const char *templates, int64_t seconds) {
    simulation s = simulate(c, &(spike_case){"file", 384, 1000, 3}, BATCH);
    const gpuspk_waveforms w = s.templates;
    const size_t count = (size_t)(BATCH * w.channels);
    int16_t *counts = cli_memory(c, (int64_t)count, sizeof *counts);
    for (size_t i = 0; i < count; i++)
        counts[i] = (int16_t)lrintf(20 * s.data[i]);
    cli_check(c, gpuspk_tensor_save(
                     cli_own_tensor(
                         c, uploaded(c, 3, (int64_t[]){w.count, LENGTH, w.channels}, w.values)),
                     templates, NULL));
    FILE *file = fopen(recording, "wbx");
    if (!file)
        cli_fail(c, "%s: %s", recording, strerror(errno));
    cli_catch_signals(); /* so that the large file is removed */
    for (int64_t i = 0; i < seconds / 2 && !cli_is_interrupted(); i++)
        fwrite(counts, sizeof *counts, count, file);
    if (ferror(file) || fclose(file) != 0 || cli_is_interrupted())
        give_up(c, recording, strerror(errno));
    const int64_t planted = s.planted.count * (seconds / 2);
    free_simulation(&s);
    return planted;
}

/* NULL if it fails. */
static json_t *json_from_program(char *const *arguments) {
    FILE *output = tmpfile();
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status;
    if (!output || posix_spawn_file_actions_init(&actions) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO) != 0 ||
        posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ) != 0 ||
        waitpid(child, &status, 0) < 0 || status != 0 || fseek(output, 0, SEEK_SET) != 0)
        return NULL;
    json_t *report = json_loadf(output, 0, NULL);
    posix_spawn_file_actions_destroy(&actions);
    fclose(output);
    return report;
}

/* The whole program from start to exit, with the default flags. */
static void time_program(cli *c, const char *folder, int64_t seconds) {
    char self[PATH_MAX] = "", *recording = cli_text(c, "%s/recording.dat", folder),
         *templates = cli_text(c, "%s/templates.npy", folder),
         *output = cli_text(c, "%s/phy", folder);
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        cli_fail(c, "cannot find the program: %s", strerror(errno));
    const int64_t planted = write_files(c, recording, templates, seconds);
    char *arguments[] = {cli_text(c, "%.*s/gpuspk", (int)(strrchr(self, '/') - self), self),
                         "match",
                         recording,
                         "--templates",
                         templates,
                         "--channels",
                         "384",
                         "--rate",
                         "30000",
                         "--backend",
                         (char *)cli_backend(c).backend_name,
                         "--json",
                         "--force",
                         "-o",
                         output,
                         NULL};
    result r = {.name = "file", .ours = cli_seconds()};
    json_t *told = json_from_program(arguments);
    r.ours = cli_seconds() - r.ours;
    if (!told)
        give_up(c, recording, "gpuspk match has failed");
    unlink(recording);
    cli_check_saved(c, GPUSPK_OK);
    r.details = json_pack("{sf sI}", "times_real_time", (double)seconds / r.ours, "planted",
                          (json_int_t)planted);
    const char *const kept[] = {"spikes", "preparing_seconds", "searching_seconds", "peak_bytes"};
    for (int i = 0; i < GPUSPK_COUNT(kept); i++)
        json_object_set(r.details, kept[i], json_object_get(told, kept[i]));
    json_decref(told);
    report_result(c, &r);
}

void bench_spikes(cli *c) {
    static const spike_case cases[] = {
        {"384x1000", 384, 1000, 3}, {"384x1000-rank6", 384, 1000, 6}, {"128x256", 128, 256, 1}};
    const char *folder = NULL;
    int64_t seconds = 600;
    const cli_option options[] = {
        {"file", "DIR", "time gpuspk match on a file made in this folder instead", .text = &folder},
        {"seconds", "N", "that file's length (default 600, which is 14 GB)", .count = &seconds},
        {0}};
    cli_parse(c, &(cli_syntax){"[384x1000|384x1000-rank6|128x256|live-384x250|live-384x1000]...", 0,
                               5, "Times the search for spikes.", "gpuspk-bench spikes 128x256",
                               options, false});
    cli_start(c);
    if (folder)
        time_program(c, folder, round_up(seconds, 2));
    for (int i = 0; i < GPUSPK_COUNT(cases); i++)
        if (case_selected(c, cases[i].name, !folder))
            time_search(c, &cases[i]);
    if (case_selected(c, "live-384x250", !folder))
        time_live_matching(c, "live-384x250", 250);
    if (case_selected(c, "live-384x1000", !folder))
        time_live_matching(c, "live-384x1000", 1000);
}
