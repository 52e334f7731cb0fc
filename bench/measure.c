#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool on_gpu(cli *c) {
    return cli_backend(c).backend == GPUSPK_BACKEND_CUDA;
}

bool case_selected(const cli *c, const char *name, bool usual) {
    for (int i = 0; i < c->operand_count; i++)
        if (strcmp(c->operands[i], name) == 0)
            return true;
    return usual && c->operand_count == 0;
}

static double seconds_per_call(cli *c, void (*call)(void *), void *argument, int64_t calls) {
    cli_check(c, gpuspk_context_synchronize(c->ctx));
    const double start = cli_seconds();
    for (int64_t i = 0; i < calls; i++)
        call(argument);
    cli_check(c, gpuspk_context_synchronize(c->ctx));
    return (cli_seconds() - start) / (double)calls;
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median_seconds(cli *c, void (*call)(void *), void *argument) {
    enum { FEWEST = 3, MOST = 15 };
    const double shortest_sample = 0.005, budget = 0.5;
    double samples[MOST], estimate = seconds_per_call(c, call, argument, 1);
    if (estimate < budget)
        estimate = seconds_per_call(c, call, argument, 1);
    const int64_t calls = 1 + (int64_t)(shortest_sample / estimate);
    const int count = (int)min64(max64((int64_t)(budget / estimate), FEWEST), MOST) | 1;
    for (int i = 0; i < count; i++)
        samples[i] = seconds_per_call(c, call, argument, calls);
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    return samples[count / 2];
}

void median_seconds_in_turn(cli *c, void (*ours)(void *), void (*peers)(void *), void *argument,
                            result *r) {
    enum { TURNS = 41 };
    double samples[2][TURNS];
    for (int i = 0; i < 2 * TURNS; i++)
        samples[i % 2][i / 2] = seconds_per_call(c, i % 2 ? peers : ours, argument, 1);
    for (int side = 0; side < 2; side++)
        qsort(samples[side], TURNS, sizeof(double), ascending);
    r->ours = samples[0][TURNS / 2];
    r->peer = samples[1][TURNS / 2];
}

typedef struct {
    char text[24];
} cell;

static cell figure(double value, double scale, const char *unit) {
    cell out = {"-"};
    if (value > 0)
        snprintf(out.text, sizeof out.text, "%.4g%s", value * scale, unit);
    return out;
}

static json_t *number_or_null(double value) {
    return value > 0 ? json_real(value) : json_null();
}

void report_result(cli *c, const result *r) {
    if (!json_object_get(c->report, "results")) {
        const gpuspk_context_report about = cli_backend(c);
        cli_report(c, "{sI ss s[]}", "threads", (json_int_t)about.threads, "instruction_set",
                   about.instruction_set, "results");
        cli_say(c, "%s, %s, %" PRId64 " threads; times in ms", about.device_name,
                about.instruction_set, about.threads);
        cli_say(c, "%-28s %10s %10s %8s %10s %10s  %s", "case", "ours", "peer", "ratio", "floor",
                "planning", "peer's method");
    }
    const double ratio = r->peer / r->ours;
    cli_say(c, "%-28s %10s %10s %8s %10s %10s  %s", r->name, figure(r->ours, 1e3, "").text,
            figure(r->peer, 1e3, "").text, figure(ratio, 1, "x").text,
            figure(r->floor, 1e3, "").text, figure(r->planning, 1e3, "").text,
            r->peer_name ? r->peer_name : "");
    json_t *entry = json_pack(
        "{ss sf so ss? so so so}", "case", r->name, "seconds", r->ours, "peer_seconds",
        number_or_null(r->peer), "peer", r->peer_name, "ratio", number_or_null(ratio),
        "floor_seconds", number_or_null(r->floor), "planning_seconds", number_or_null(r->planning));
    if (r->details) {
        char *text = json_dumps(r->details, JSON_EMBED | JSON_REAL_PRECISION(3));
        cli_say(c, "    %s", text);
        free(text);
        json_object_update_new(entry, r->details);
    }
    json_array_append_new(json_object_get(c->report, "results"), entry);
}
