/* What all commands share: options, the context, messages, progress and the JSON report.
 * A failure ends the program, so these functions return only on success. */
#ifndef GPUSPK_CLI_SHELL_H
#define GPUSPK_CLI_SHELL_H

#include "base/words.h"

#include <gpuspk/formats.h>
#include <jansson.h>

/* An option sets the one of its four targets that is not NULL. */
typedef struct {
    const char *name;
    const char *value_name; /* NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    int64_t *count; /* a whole number from 0 */
    double *number;
} cli_option;

typedef struct {
    const char *operands; /* as the usage line shows them */
    int fewest, most;
    const char *description, *example;
    const cli_option *options; /* the last has no name; one named "output" is also -o */
    bool needs_output;
} cli_syntax;

/* The processes that share a command. Each makes the same calls of these functions, which are NULL
 * for a team of one. The first leads: it alone speaks, and saves the results. */
typedef struct {
    int rank, size, local_rank, local_size; /* the last two are on this machine */
    void (*sum)(gpuspk_dtype real, void *values, int64_t count);
    /* Copies bytes from one rank to the leader, or from the leader to all. */
    void (*send)(int from, void *bytes, int64_t size);
    /* Waits until all ranks have come. It returns false as soon as a signal has been caught. */
    bool (*meet)(void);
} cli_team;

typedef struct {
    const char *program, *command;
    cli_team team;
    int argc;
    char **argv;

    /* Set by cli_parse(). */
    char **operands;
    int operand_count;
    gpuspk_context_options context_options;
    gpuspk_dtype dtype;
    bool saves_halves; /* set before cli_parse(), if --dtype may be f16 or bf16 */
    bool json, quiet;

    gpuspk_context *ctx; /* set by cli_start() */
    json_t *report;
    int exit_status;
    double last_progress;
    gpuspk_save_options saving;
    struct cli_holding *holdings;
    bool stdout_taken; /* by an output, so that messages go to stderr */
} cli;

typedef struct {
    const char *name, *summary;
    void (*run)(cli *c);
} cli_command;

/* The whole of main(). The last command has no name. `team` is NULL for a process alone. */
int cli_main(const char *program, const char *description, const cli_command *commands,
             const cli_team *team, int argc, char **argv);

static inline bool cli_leads(const cli *c) {
    return c->team.rank == 0;
}

/* Where a rank's share of some items starts. */
static inline int64_t cli_share(const cli *c, int64_t items, int rank) {
    return items / c->team.size * rank + min64(items % c->team.size, rank);
}

/* Replaces each rank's values by the sums over the team. */
void cli_sum(cli *c, gpuspk_dtype real, void *values, int64_t count);

/* A gpuspk_sum_fn that takes the cli as its user pointer. */
gpuspk_status cli_sum_callback(void *user, gpuspk_dtype dtype, void *values, int64_t count);

/* Gives the leader all ranks' items one after another, in memory that lasts as long as the command,
 * and sets *count to their number. The others get none. */
void *cli_gather(cli *c, const void *items, int64_t *count, size_t size);

void cli_parse(cli *c, const cli_syntax *syntax);

/* The place of `value` among the choices, which end in NULL. Anything else is wrong usage. */
int cli_choice(cli *c, const char *option, const char *value, const char *const *choices);

/* Makes c->ctx, and names its backend in the report. */
void cli_start(cli *c);
gpuspk_context_report cli_backend(cli *c);

/* Exit with status 1 and 2. */
_Noreturn void cli_fail(cli *c, const char *format, ...) GPUSPK_PRINTF(2);
_Noreturn void cli_misuse(cli *c, const char *format, ...) GPUSPK_PRINTF(2);

/* Fail with the library's message, after `subject` if that is not NULL. */
void cli_check(cli *c, gpuspk_status status);
void cli_check_on(cli *c, const char *subject, gpuspk_status status);

/* As cli_check(), but GPUSPK_ERROR_ARGUMENT is wrong usage. */
void cli_check_usage(cli *c, gpuspk_status status);

/* The library's last message without the name of the call, and with options.some_name written as
 * --some-name. It lasts until the next call. */
const char *cli_library_error(cli *c);

void *cli_allocate(cli *c, int64_t count, size_t size);

/* These are let go when the command ends: zeroed memory, a text, and what is given. */
void *cli_memory(cli *c, int64_t count, size_t size);
char *cli_text(cli *c, const char *format, ...) GPUSPK_PRINTF(2);
void *cli_own(cli *c, void *memory);
gpuspk_tensor *cli_own_tensor(cli *c, gpuspk_tensor *tensor);
void cli_let_go(cli *c);

/* A line for people, left out under --json and --quiet. */
void cli_say(cli *c, const char *format, ...) GPUSPK_PRINTF(2);

/* A line on stderr, and in the report's "warnings". */
void cli_warn(cli *c, const char *format, ...) GPUSPK_PRINTF(2);

/* Adds the members of an object, written for json_pack(), to the report. */
void cli_report(cli *c, const char *format, ...);

/* A gpuspk_warning_fn that takes the cli as its user pointer. */
void cli_warning_callback(void *c, const char *text);

json_t *finite_or_null(double value);

/* Shows progress on a terminal. cli_progress_callback takes the cli as its user pointer. */
bool cli_shows_progress(const cli *c);
void cli_progress(cli *c, const char *what, int64_t done, int64_t total);
int cli_progress_callback(void *c, int64_t done, int64_t total);

/* As gpuspk_check_outputs(). It also keeps messages off an output that is the standard output. */
void cli_check_files(cli *c, const char *const *paths, int outputs, int count);

/* From the first call of cli_catch_signals() or of these options' callback, a signal no longer ends
 * the program at once. The callbacks cancel the library's call, so that it leaves no partial file.
 * cli_check_saved() then ends the program by that signal, or else is cli_check_usage(). */
const gpuspk_save_options *cli_saving(cli *c);
void cli_catch_signals(void);
bool cli_is_interrupted(void);
void cli_check_saved(cli *c, gpuspk_status status);

double cli_seconds(void);

#endif
