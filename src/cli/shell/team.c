/* Sums and messages among the ranks of a team, which may be of one. */
#include "cli/shell/shell.h"

#include <string.h>

void cli_sum(cli *c, gpuspk_dtype real, void *values, int64_t count) {
    if (c->team.size > 1)
        c->team.sum(real, values, count);
}

void *cli_gather(cli *c, const void *items, int64_t *count, size_t size) {
    double *counts = cli_memory(c, c->team.size, sizeof *counts), total = 0;
    counts[c->team.rank] = (double)*count;
    cli_sum(c, GPUSPK_F64, counts, c->team.size);
    for (int rank = 0; rank < c->team.size && cli_leads(c); rank++)
        total += counts[rank];
    char *all = cli_memory(c, (int64_t)total, size), *next = all;
    if (cli_leads(c) && *count > 0)
        memcpy(all, items, (size_t)*count * size);
    for (int rank = 1; rank < c->team.size; rank++) {
        next += cli_leads(c) ? (size_t)counts[rank - 1] * size : 0;
        c->team.send(rank, cli_leads(c) ? next : (void *)items,
                     (int64_t)counts[rank] * (int64_t)size);
    }
    *count = (int64_t)total;
    return all;
}

/* When a rank fails, the launcher signals the others, which may be waiting for it here. */
gpuspk_status cli_sum_callback(void *user, gpuspk_dtype dtype, void *values, int64_t count) {
    const cli *c = user;
    if (!c->team.meet())
        return GPUSPK_ERROR_CANCELLED;
    c->team.sum(dtype, values, count);
    return GPUSPK_OK;
}
