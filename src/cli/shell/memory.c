/* Host memory, and what lasts as long as the command. */
#include "cli/shell/shell.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct cli_holding {
    void *memory;
    gpuspk_tensor *tensor;
    struct cli_holding *next;
};

void *cli_allocate(cli *c, int64_t count, size_t size) {
    void *memory = calloc((size_t)max64(count, 1), size);
    if (!memory)
        cli_fail(c, "out of host memory: %.0f bytes are needed", (double)count * (double)size);
    return memory;
}

static void hold(cli *c, void *memory, gpuspk_tensor *tensor) {
    struct cli_holding *fresh = cli_allocate(c, 1, sizeof *fresh);
    *fresh = (struct cli_holding){memory, tensor, c->holdings};
    c->holdings = fresh;
}

void *cli_own(cli *c, void *memory) {
    if (!memory)
        cli_fail(c, "out of host memory");
    hold(c, memory, NULL);
    return memory;
}

gpuspk_tensor *cli_own_tensor(cli *c, gpuspk_tensor *tensor) {
    hold(c, NULL, tensor);
    return tensor;
}

void *cli_memory(cli *c, int64_t count, size_t size) {
    return cli_own(c, cli_allocate(c, count, size));
}

char *cli_text(cli *c, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return cli_own(c, length < 0 ? NULL : text);
}

void cli_let_go(cli *c) {
    for (struct cli_holding *at; (at = c->holdings); free(at)) {
        c->holdings = at->next;
        gpuspk_tensor_destroy(at->tensor);
        free(at->memory);
    }
}
