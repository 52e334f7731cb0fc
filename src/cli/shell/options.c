/* Parsing a command's options, and its --help. */
#include "cli/shell/shell.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_OPTIONS = 48, MOST_BACKENDS = 15, FIRST_CODE = 256 };

int cli_choice(cli *c, const char *option, const char *value, const char *const *choices) {
    const int place = find_choice(value, choices);
    if (place < 0)
        cli_misuse(c, "%s is \"%s\", not %s", option, value, choices_in_words(choices).text);
    return place;
}

static bool is_output(const cli_option *option) {
    return strcmp(option->name, "output") == 0;
}

static void show_help(const cli *c, const cli_syntax *syntax, const cli_option *options) {
    printf("usage: %s %s %s%s[options]\n\n%s\n\n", c->program, c->command, syntax->operands,
           *syntax->operands ? " " : "", syntax->description);
    for (; options->name; options++) {
        char head[64];
        snprintf(head, sizeof head, "%s--%s %s", is_output(options) ? "-o, " : "", options->name,
                 options->value_name ? options->value_name : "");
        printf("  %-24s %s\n", head, options->help);
    }
    printf("\nExample:\n  %s\n", syntax->example);
}

static void set_option(cli *c, const cli_option *option, const char *value) {
    char *end = NULL;
    errno = 0;
    if (option->flag)
        *option->flag = true;
    else if (option->text)
        *option->text = value;
    else if (option->count)
        *option->count = strtoll(value, &end, 10);
    else
        *option->number = strtod(value, &end);
    if (end && (end == value || *end || errno ||
                (option->count ? *option->count < 0 : isnan(*option->number))))
        cli_misuse(c, "--%s is \"%s\", not %s", option->name, value,
                   option->count ? "a whole number from 0 up" : "a number");
}

static void read_options(cli *c, const cli_option *options) {
    struct option known[MOST_OPTIONS + 1] = {{0}};
    int output = -1;
    for (int i = 0; options[i].name; i++) {
        known[i] =
            (struct option){options[i].name, options[i].flag ? no_argument : required_argument,
                            NULL, FIRST_CODE + i};
        if (is_output(&options[i]))
            output = i;
    }
    opterr = 0;
    for (int code;
         (code = getopt_long(c->argc, c->argv, output < 0 ? ":h" : ":ho:", known, NULL)) != -1;) {
        if (code == ':')
            cli_misuse(c, "%s needs a value", c->argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            cli_misuse(c, "there is no option -%c", optopt);
        if (code == '?')
            cli_misuse(c, "there is no option %s", c->argv[optind - 1]);
        int chosen = code == 'o' ? output : code - FIRST_CODE;
        if (code == 'h')
            for (chosen = 0; options[chosen + 1].name;) /* --help is the last */
                chosen++;
        set_option(c, &options[chosen], optarg);
    }
    c->operands = c->argv + optind;
    c->operand_count = c->argc - optind;
}

static int64_t parse_bytes(cli *c, const char *text) {
    static const char units[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end & ~0x20) : NULL;
    if (unit && *unit) {
        bytes = ldexp(bytes, 10 * (int)(unit - units + 1));
        end += strcasecmp(end + 1, "iB") == 0 ? 3 : strcasecmp(end + 1, "B") == 0 ? 2 : 1;
    }
    if (*end || !(bytes >= 1 && bytes < 0x1p62))
        cli_misuse(c, "--memory-limit is \"%s\", not a size such as 500M or 4G", text);
    return (int64_t)bytes;
}

typedef struct {
    const char *backend, *dtype, *memory_limit;
    const char *backends[MOST_BACKENDS + 1];
    int64_t device;
    bool help;
} common_values;

static void apply_common(cli *c, const common_values *given) {
    if (given->backend)
        c->context_options.backend =
            GPUSPK_BACKEND_AUTO +
            (unsigned)cli_choice(c, "--backend", given->backend, given->backends);
    static const gpuspk_dtype dtypes[] = {GPUSPK_F32, GPUSPK_F64, GPUSPK_F16, GPUSPK_BF16};
    const char *const names[] = {"f32", "f64", c->saves_halves ? "f16" : NULL, "bf16", NULL};
    if (given->dtype)
        c->dtype = dtypes[cli_choice(c, "--dtype", given->dtype, names)];
    if (given->memory_limit)
        c->context_options.memory_limit = parse_bytes(c, given->memory_limit);
    c->context_options.device = (int32_t)min64(given->device, INT32_MAX);
}

void cli_parse(cli *c, const cli_syntax *syntax) {
    common_values given = {.device = -1};
    c->context_options = (gpuspk_context_options)GPUSPK_CONTEXT_OPTIONS_INIT;
    for (unsigned i = 0; i < MOST_BACKENDS; i++)
        given.backends[i] = gpuspk_backend_name(GPUSPK_BACKEND_AUTO + i);
    char backends[2 * sizeof(phrase)];
    snprintf(backends, sizeof backends, "%s (default: GPUSPK_BACKEND, else auto)",
             choices_in_words(given.backends).text);
    const cli_option common[] = {
        {"backend", "NAME", backends, .text = &given.backend},
        {"device", "N", "the CUDA device's number", .count = &given.device},
        {"threads", "N", "CPU threads (default: OpenMP's setting)",
         .count = &c->context_options.threads},
        {"memory-limit", "SIZE", "most backend memory to hold, such as 4G",
         .text = &given.memory_limit},
        {"dtype", "TYPE",
         c->saves_halves ? "f32, f64, f16 or bf16" : "f32 or f64, where both exist",
         .text = &given.dtype},
        {"json", NULL, "print one JSON object", .flag = &c->json},
        {"quiet", NULL, "print only warnings and errors", .flag = &c->quiet},
        {"help", NULL, "show this text", .flag = &given.help},
        {0}};
    cli_option options[MOST_OPTIONS + 1];
    int own = 0;
    for (; syntax->options && syntax->options[own].name; own++)
        options[own] = syntax->options[own];
    memcpy(options + own, common, sizeof common);
    read_options(c, options);
    if (given.help) {
        if (cli_leads(c))
            show_help(c, syntax, options);
        json_decref(c->report);
        exit(0);
    }
    c->json &= cli_leads(c);
    c->quiet |= !cli_leads(c);
    apply_common(c, &given);
    if (c->operand_count < syntax->fewest)
        cli_misuse(c, "it needs %s", syntax->operands);
    if (c->operand_count > syntax->most)
        cli_misuse(c, "\"%s\" is one argument too many", c->operands[syntax->most]);
    for (int i = 0; i < own && syntax->needs_output; i++)
        if (is_output(&options[i]) && !*options[i].text)
            cli_misuse(c, "it needs -o %s", options[i].value_name);
}
