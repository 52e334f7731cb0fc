/* A tour through every public call, in sections, for the tests that disturb all calls alike. */
#ifndef GPUSPK_TESTS_LIBRARY_TOUR_H
#define GPUSPK_TESTS_LIBRARY_TOUR_H

#include "support/support.h"

#include <gpuspk/formats.h>

enum { TOUR_SECTIONS = 25, TOUR_TENSORS = 16 };

/* What becomes of one argument. */
typedef enum { SPOIL_NULL, SPOIL_FOREIGN, SPOIL_TENSOR, SPOIL_HUGE, SPOIL_NEGATIVE, SPOILS } spoil;

typedef struct tour {
    gpuspk_context *ctx;
    const char *name; /* starts the names of its files */
    uint64_t digest;  /* of all results */

    spoil kind;
    int countdown;            /* to the argument that is spoiled; 0: none is */
    const struct tour *other; /* has been through the section on another context */

    gpuspk_tensor *tensors[TOUR_TENSORS], *misfit;
    gpuspk_sparse *matrices[6];
    gpuspk_operator *operators[3];
    gpuspk_solver *solvers[3];
    gpuspk_matcher *matchers[2];
    gpuspk_expr *expr;
    gpuspk_lu *lu;
    gpuspk_triangle *triangle;
    gpuspk_system *system;
    gpuspk_network *network;
    gpuspk_geometry *geometry;
    gpuspk_preprocessor *preprocessor;
    gpuspk_survey *surveys[3];
    gpuspk_spikes spikes;
} tour;

/* Stops at the first failure. It asserts nothing, so any thread may run it. */
gpuspk_status run_section(tour *t, int section);

/* Destroys the handles in a random order, and the context among them if asked. */
void end_tour(tour *t, bool with_context, random_source *order);

/* Of one undisturbed section on a context. */
uint64_t clean_digest(gpuspk_context *on, int section);

#endif
