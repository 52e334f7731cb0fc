#include "frontend/spikes/sort/clusters.h"
#include "runtime/host_memory.h"

#include <stdlib.h>

static void dispose(void *object) {
    pool *p = object;
    for (int64_t i = 0; i < p->count; i++)
        free(p->groups[i].snippets);
    free(p);
}

gpuspk_status gpuspk_new_pool(gpuspk_context *ctx, int64_t groups, pool **out) {
    TRY(gpuspk_object_new(ctx, sizeof **out + (size_t)groups * sizeof(group), dispose, out));
    (*out)->count = groups;
    for (int64_t i = 0; i < groups; i++)
        (*out)->groups[i].stride = 1;
    return GPUSPK_OK;
}

/* A full group drops every other spike, and takes half as many from then on. */
gpuspk_status gpuspk_next_snippet(group *g, int32_t home, snippet **out) {
    *out = NULL;
    g->home = home;
    if (g->seen++ % g->stride != 0)
        return GPUSPK_OK;
    if (g->count == MOST_IN_A_GROUP) {
        g->count /= 2;
        g->stride *= 2;
        for (int64_t i = 1; i < g->count; i++)
            g->snippets[i] = g->snippets[2 * i];
    }
    if (g->count == g->capacity) {
        const int64_t larger = g->capacity ? MOST_IN_A_GROUP : MOST_IN_A_GROUP / 16;
        TRY(gpuspk_host_resize(larger, sizeof(snippet), &g->snippets));
        g->capacity = larger;
    }
    *out = g->snippets + g->count++;
    return GPUSPK_OK;
}
