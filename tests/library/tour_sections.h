/* What the tour's sections share. */
#ifndef GPUSPK_TESTS_LIBRARY_TOUR_SECTIONS_H
#define GPUSPK_TESTS_LIBRARY_TOUR_SECTIONS_H

#include "library/tour.h"
#include "runtime/error.h"

static inline bool spoils(tour *t, spoil kind) {
    return t->kind == kind && t->countdown > 0 && --t->countdown == 0;
}

/* Each argument is marked with the ways in which it can be wrong: a pointer, one of several
 * handles, a tensor that must fit, one of several such tensors, and a size. */
#define P(pointer) (spoils(t, SPOIL_NULL) ? NULL : (pointer))
#define H(field) P(spoils(t, SPOIL_FOREIGN) ? t->other->field : t->field)
#define LONE(i) P(spoils(t, SPOIL_TENSOR) ? t->misfit : t->tensors[i])
#define T(i) (spoils(t, SPOIL_TENSOR) ? t->misfit : H(tensors[i]))
#define N(size)                                                                                    \
    (spoils(t, SPOIL_HUGE) ? INT64_MAX : spoils(t, SPOIL_NEGATIVE) ? -2 : (int64_t)(size))
#define NEW(i) P(&t->tensors[i])

/* Every section finds a matrix A of SIDE x SIDE, and the vectors X and Y, among the tensors. */
enum { SIDE = 6, ELEMENTS = SIDE * SIDE, A = 0, X = 1, Y = 2 };

/* These add bytes, or a tensor's elements, to the digest. */
void absorb(tour *t, const void *bytes, int64_t size);
gpuspk_status look_at(tour *t, const gpuspk_tensor *tensor);

#define EACH_SECTION(X)                                                                            \
    X(tensors)                                                                                     \
    X(expressions)                                                                                 \
    X(dense)                                                                                       \
    X(sparse)                                                                                      \
    X(files_and_wrapping)                                                                          \
    X(new_results)                                                                                 \
    X(sparse_algebra)                                                                              \
    X(any_products)                                                                                \
    X(matrix_files)                                                                                \
    X(solvers)                                                                                     \
    X(preconditioners)                                                                             \
    X(checked_solutions)                                                                           \
    X(networks)                                                                                    \
    X(modules_and_categories)                                                                      \
    X(model_files)                                                                                 \
    X(geometry)                                                                                    \
    X(bent_rays)                                                                                   \
    X(inversions)                                                                                  \
    X(surveys)                                                                                     \
    X(matchers)                                                                                    \
    X(preprocessors)                                                                               \
    X(matching_jobs)                                                                               \
    X(sorting_jobs)                                                                                \
    X(sort_files)                                                                                  \
    X(spike_files)

#define DECLARE_SECTION(name) gpuspk_status tour_##name(tour *t);
EACH_SECTION(DECLARE_SECTION)

#endif
