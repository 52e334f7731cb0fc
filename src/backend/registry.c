#include "backend/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* In the order in which auto tries them. The last needs no special hardware. */
static const struct {
    gpuspk_backend id;
    const char *name;
    gpuspk_status (*open)(gpuspk_context *ctx);
    bool (*has_hardware)(const char *root);
} backends[] = {
    {GPUSPK_BACKEND_CUDA, "cuda", gpuspk_cuda_open, gpuspk_cuda_is_present},
    {GPUSPK_BACKEND_OMP, "omp", gpuspk_omp_open, NULL},
};

enum { LAST = GPUSPK_COUNT(backends) - 1 };

const char *gpuspk_backend_name(gpuspk_backend backend) {
    for (int i = 0; i <= LAST; i++)
        if (backends[i].id == backend)
            return backends[i].name;
    return backend == GPUSPK_BACKEND_AUTO ? "auto" : NULL;
}

static gpuspk_status choice_from_environment(gpuspk_backend *choice) {
    const char *wanted = getenv("GPUSPK_BACKEND");
    char names[256] = "auto";
    *choice = GPUSPK_BACKEND_AUTO;
    if (!wanted || !*wanted || strcasecmp(wanted, "auto") == 0)
        return GPUSPK_OK;
    for (int i = 0; i <= LAST; i++) {
        *choice = backends[i].id;
        if (strcasecmp(wanted, backends[i].name) == 0)
            return GPUSPK_OK;
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s",
                 i < LAST ? ", " : " or ", backends[i].name);
    }
    return FAIL(GPUSPK_ERROR_ARGUMENT, "GPUSPK_BACKEND is \"%s\", not %s", wanted, names);
}

gpuspk_status gpuspk_open_backend(gpuspk_context *ctx, gpuspk_backend choice) {
    if (choice == GPUSPK_BACKEND_DEFAULT)
        TRY(choice_from_environment(&choice));
    for (int i = 0; i < LAST; i++) {
        if (choice != GPUSPK_BACKEND_AUTO && choice != backends[i].id)
            continue;
        if (backends[i].open(ctx) == GPUSPK_OK)
            return GPUSPK_OK;
        if (choice != GPUSPK_BACKEND_AUTO)
            return FAIL(GPUSPK_ERROR_UNAVAILABLE, "the %s backend cannot start: %s",
                        backends[i].name, gpuspk_last_error());
        snprintf(ctx->fallback_reason, sizeof ctx->fallback_reason, "%s", gpuspk_last_error());
        ctx->gpu_unused = backends[i].has_hardware("");
    }
    return backends[LAST].open(ctx);
}

#define BIT(family) (1U << GPUSPK_FAMILY_##family)

/* The tables that a family's frontend can reach, directly or through the families that it calls. */
static const struct {
    const char *name;
    unsigned needs;
} families[GPUSPK_FAMILIES] = {
    [GPUSPK_FAMILY_TENSOR] = {"tensor", 0},
    [GPUSPK_FAMILY_DENSE] = {"dense", BIT(DENSE)},
    [GPUSPK_FAMILY_SPARSE] = {"sparse", BIT(SPARSE)},
    [GPUSPK_FAMILY_SOLVER] = {"solver", BIT(SOLVER) | BIT(DENSE) | BIT(SPARSE)},
    [GPUSPK_FAMILY_NETWORK] = {"network", BIT(NETWORK) | BIT(DENSE) | BIT(SPARSE)},
    [GPUSPK_FAMILY_TOMOGRAPHY] = {"tomography",
                                  BIT(TOMOGRAPHY) | BIT(SOLVER) | BIT(DENSE) | BIT(SPARSE)},
    [GPUSPK_FAMILY_SPIKES] = {"spikes", BIT(SPIKES) | BIT(DENSE)},
};

gpuspk_status gpuspk_check_family(const gpuspk_backend_table *backend, gpuspk_family family) {
    const unsigned absent =
        (backend->dense ? 0 : BIT(DENSE)) | (backend->sparse ? 0 : BIT(SPARSE)) |
        (backend->solver ? 0 : BIT(SOLVER)) | (backend->network ? 0 : BIT(NETWORK)) |
        (backend->tomography ? 0 : BIT(TOMOGRAPHY)) |
        (backend->spikes && backend->live ? 0 : BIT(SPIKES));
    const unsigned missing = absent & families[family].needs;
    if (!missing)
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_UNAVAILABLE,
                "this call needs the %s family, which the %s backend does not have; use a context "
                "on another backend",
                families[__builtin_ctz(missing)].name, backend->name);
}
