/* Below, A, x and b are the scaled ones, and the largest element of b is about 1.
 *
 * Least squares solves [u I, A; A', l I] [s; x] = [b; 0] (Bjorck, Iterative refinement of linear
 * least squares solutions I, 1967). With l = 0 that fits a tall A, and with u = 0 it gives the
 * shortest solution for a wide one. With u = -l it is never singular, and gives Tikhonov's
 * solution; repeated on the residual, that tends to the shortest least squares solution. */
#include "frontend/solver/direct/direct.h"
#include "base/random.h"

#include <float.h>
#include <stdlib.h>

enum { MOST_REFINEMENTS = 10, MOST_TIKHONOV_STEPS = 40, MORE_PROBES = 3 };

/* Rounding decides x if the last correction, or the effect of rounding A, is above these shares. */
#define MOST_CORRECTION 1e-3
#define MOST_SENSITIVITY 1e-2

/* The augmented diagonal for full rank. It should be near A's smallest singular value. */
#define FULL_RANK_DIAGONAL 0x1p-26

/* Tikhonov's term would swamp rows that are this much lighter than the heaviest. */
#define LIGHTEST_ROW 1e-4

typedef struct {
    double epsilon;
    double least_singular_value; /* that counts as full rank */
    double tikhonov;
    double residual; /* the most, as a share of b, for a singular system to count as solved */
    double gradient; /* the same, as a share of its terms, for least squares */
} precision;

static const precision in_f32 = {FLT_EPSILON, 1e-6, 0x1p-16, 3e-4, 1e-6},
                       in_f64 = {DBL_EPSILON, 1e-10, 0x1p-27, 1e-8, 1e-12};

struct gpuspk_direct {
    gpuspk_object object;
    gpuspk_direct_options options;
    const precision *of_a, *of_x;
    gpuspk_host_matrix *a, *square; /* the second is a itself, or the augmented matrix */
    gpuspk_factors *factors;        /* of `square` */
};

/* One solve's vectors, each as long as the square matrix. */
typedef struct {
    double *b, *x;       /* of A */
    double *sides, *all; /* of the augmented matrix */
    double *r, *terms, *fitted;
} vectors;

static gpuspk_status new_vectors(const gpuspk_direct *d, vectors *v) {
    double **all[] = {&v->b, &v->x, &v->r, &v->terms, &v->sides, &v->all, &v->fitted};
    for (int i = 0; i < GPUSPK_COUNT(all); i++)
        TRY(HOST_SCRATCH(d->object.ctx, d->square->rows, *all[i]));
    return GPUSPK_OK;
}

/* The backward error element by element (Oettli and Prager, 1964). */
static double backward_error(int count, const vectors *v) {
    double largest = 0;
    for (int i = 0; i < count; i++)
        if (fabs(v->r[i]) > largest * v->terms[i])
            largest = fabs(v->r[i]) / v->terms[i];
    return largest;
}

/* Solves with the square matrix, and refines at least once and while the backward error halves.
 * Gives the last correction's share of x, and leaves the residual and its terms in v. */
static double solve_refined(const gpuspk_direct *d, const vectors *v, const double *b, double *x) {
    const int n = d->square->rows;
    double before = INFINITY, moved = 0;
    memcpy(x, b, (size_t)n * sizeof *x);
    gpuspk_substitute(d->factors, x);
    for (int step = 0;; step++) {
        gpuspk_host_residual(d->square, x, b, v->r, v->terms);
        const double error = backward_error(n, v);
        if (step == MOST_REFINEMENTS ||
            (step > 0 && !(error > 2 * DBL_EPSILON && error < 0.5 * before)))
            return moved;
        before = error;
        gpuspk_substitute(d->factors, v->r);
        for (int i = 0; i < n; i++)
            x[i] += v->r[i];
        moved = share_of(largest_of(n, v->r), largest_of(n, x));
    }
}

/* The largest response, from element `first` on, to random signs times `sizes`, which may be NULL.
 * The signs go to the elements from `first` to `end`. */
static double respond(const gpuspk_direct *d, const double *sizes, int first, int end, int probes,
                      double *work) {
    random_source source = {1};
    double largest = 0;
    for (int probe = 0; probe < probes; probe++) {
        memset(work, 0, (size_t)d->square->rows * sizeof *work);
        for (int i = first; i < end; i++)
            work[i] = random_between(&source, -1, 1) * (sizes ? sizes[i] : 1);
        gpuspk_substitute(d->factors, work);
        largest = fmax(largest, largest_of(end - first, work + first));
    }
    return largest;
}

/* The block of the inverse that faces the zero block is the diagonal over A' A, or over A A'. */
static gpuspk_status check_full_rank(const gpuspk_direct *d) {
    const int m = d->a->rows, size = d->square->rows;
    const bool tall = m > d->a->cols;
    double *work;
    TRY(HOST_SCRATCH(d->object.ctx, size, work));
    const double response = respond(d, NULL, tall ? m : 0, tall ? size : m, MORE_PROBES, work);
    if (!(sqrt(FULL_RANK_DIAGONAL / response) >= d->of_a->least_singular_value))
        return FAIL(GPUSPK_ERROR_SINGULAR, "its %s depend on each other",
                    tall ? "columns" : "rows");
    return GPUSPK_OK;
}

static gpuspk_status check_rows_alike(const gpuspk_host_matrix *a) {
    for (int row = 0; row < a->rows; row++) {
        const int length = a->offsets[row + 1] - a->offsets[row];
        if (length > 0 && largest_of(length, a->values + a->offsets[row]) < LIGHTEST_ROW)
            return FAIL(GPUSPK_ERROR_SINGULAR, "its rows are too uneven to tell its rank");
    }
    return GPUSPK_OK;
}

/* Only those scales are used that do not change which solution is wanted. */
static gpuspk_status prepare_matrix(const gpuspk_direct *d, gpuspk_host_matrix **square) {
    gpuspk_host_matrix *a = *square = d->a;
    const bool tall = a->rows > a->cols, wide = a->rows < a->cols;
    if (d->options.any_rank) {
        TRY(gpuspk_equilibrate(a, tall || wide ? SCALE_WHOLE : SCALE_ROWS));
        TRY(tall || wide ? check_rows_alike(a) : GPUSPK_OK);
        return gpuspk_host_matrix_augmented(a, d->of_a->tikhonov, -d->of_a->tikhonov, square);
    }
    TRY(gpuspk_equilibrate(a, tall ? SCALE_COLUMNS : wide ? SCALE_ROWS : SCALE_BOTH));
    if (!tall && !wide)
        return GPUSPK_OK;
    return gpuspk_host_matrix_augmented(a, tall ? FULL_RANK_DIAGONAL : 0,
                                        tall ? 0 : FULL_RANK_DIAGONAL, square);
}

/* Whole numbers that f32 holds with all their digits carry no rounding. */
static bool is_whole(const gpuspk_host_matrix *a) {
    for (int at = 0; at < entries_of(a); at++)
        if (a->values[at] != floor(a->values[at]) || fabs(a->values[at]) > 0x1p24)
            return false;
    return true;
}

static void dispose(void *object) {
    gpuspk_direct *d = object;
    gpuspk_drop(d->a);
    gpuspk_drop(d->square);
    gpuspk_drop(d->factors);
    free(d);
}

gpuspk_status gpuspk_direct_new(const gpuspk_sparse *a, gpuspk_direct_options options,
                                gpuspk_direct **direct) {
    gpuspk_host_matrix *scaled, *square;
    gpuspk_factors *factors;
    TRY(gpuspk_object_new(a->object.ctx, sizeof **direct, dispose, direct));
    gpuspk_direct *d = *direct;
    d->options = options;
    TRY(gpuspk_host_matrix_from(a, &scaled));
    d->of_x = options.dtype == GPUSPK_F32 ? &in_f32 : &in_f64;
    d->of_a = options.dtype == GPUSPK_F32 && !is_whole(scaled) ? &in_f32 : &in_f64;
    d->a = gpuspk_keep(scaled);
    TRY(prepare_matrix(d, &square));
    d->square = gpuspk_keep(square);
    TRY(gpuspk_factorise(square, &options.limits, &factors));
    d->factors = gpuspk_keep(factors);
    return square != scaled && !options.any_rank ? check_full_rank(d) : GPUSPK_OK;
}

/* Adds the augmented system's solution for the residual of b to v->x. Gives how far it moved. */
static double step_augmented(const gpuspk_direct *d, const vectors *v, const double *b) {
    const int m = d->a->rows, n = d->a->cols;
    gpuspk_host_residual(d->a, v->x, b, v->sides, NULL);
    solve_refined(d, v, v->sides, v->all);
    for (int i = 0; i < n; i++)
        v->x[i] += v->all[m + i];
    return largest_of(n, v->all + m);
}

/* Steps go on while they shrink, which they cease to do at the level of rounding. */
static void iterate_tikhonov(const gpuspk_direct *d, const vectors *v, const double *b) {
    double before = INFINITY;
    memset(v->x, 0, (size_t)d->a->cols * sizeof *v->x);
    for (int step = 0; step < MOST_TIKHONOV_STEPS; step++) {
        const double moved = step_augmented(d, v, b);
        if (!(moved < 0.9 * before) || moved <= DBL_EPSILON * largest_of(d->a->cols, v->x))
            break;
        before = moved;
    }
}

/* A residual that stays lets rounding add null vectors to x. A second solve, for the part of b that
 * was fitted, has none. */
static void solve_any_rank(const gpuspk_direct *d, const vectors *v) {
    iterate_tikhonov(d, v, v->b);
    if (d->a->rows == d->a->cols)
        return;
    gpuspk_host_residual(d->a, v->x, v->b, v->r, NULL);
    for (int i = 0; i < d->a->rows; i++)
        v->fitted[i] = v->b[i] - v->r[i];
    iterate_tikhonov(d, v, v->fitted);
}

/* Whether rounding leaves x alone. A residual that is not small earns a closer look. */
static bool solve_square(const gpuspk_direct *d, const vectors *v) {
    const int n = d->a->rows;
    const double moved = solve_refined(d, v, v->b, v->x), size = largest_of(n, v->x);
    const double residual = largest_of(n, v->r);
    const double response = respond(d, v->terms, 0, n, residual > 1e-12 ? MORE_PROBES : 1, v->all);
    return moved <= MOST_CORRECTION && residual <= 1e-13 * largest_of(n, v->terms) &&
           0.25 * d->of_a->epsilon * response <= MOST_SENSITIVITY * size;
}

/* Whether each element of A' r is small against its terms, given r and those of r in v. */
static bool is_stationary(const gpuspk_direct *d, const vectors *v) {
    const gpuspk_host_matrix *a = d->a;
    double *gradient = v->all, *terms = v->sides;
    const double typical = largest_of(a->rows, v->terms);
    memset(gradient, 0, (size_t)a->cols * sizeof *gradient);
    memset(terms, 0, (size_t)a->cols * sizeof *terms);
    for (int row = 0; row < a->rows; row++)
        for (int at = a->offsets[row]; at < a->offsets[row + 1]; at++) {
            gradient[a->columns[at]] += a->values[at] * v->r[row];
            terms[a->columns[at]] += fabs(a->values[at]) * typical;
        }
    for (int column = 0; column < a->cols; column++)
        if (!(fabs(gradient[column]) <= d->of_x->gradient * terms[column]))
            return false;
    return true;
}

/* The 2-norm of a scaled vector with an element per row, without its scales. */
static double plain_norm(const gpuspk_host_matrix *a, const double *scaled, double *work) {
    double sum = 0;
    for (int i = 0; i < a->rows; i++)
        work[i] = scaled[i] / a->row_scales[i];
    const double largest = largest_of(a->rows, work);
    for (int i = 0; i < a->rows && largest > 0; i++)
        sum += (work[i] / largest) * (work[i] / largest);
    return largest * sqrt(sum);
}

/* Judges x as the caller gets it, rounded to its type. */
static gpuspk_status judge(const gpuspk_direct *d, const vectors *v, gpuspk_direct_report *report) {
    const gpuspk_host_matrix *a = d->a;
    for (int i = 0; i < a->cols && d->options.dtype == GPUSPK_F32; i++) {
        int exponent;
        const float fraction = (float)frexp(v->x[i], &exponent);
        v->x[i] = ldexp(fraction, exponent);
    }
    gpuspk_host_residual(a, v->x, v->b, v->r, v->terms);
    report->relative_residual = share_of(plain_norm(a, v->r, v->all), plain_norm(a, v->b, v->all));
    if (a->rows != a->cols)
        return is_stationary(d, v)
                   ? GPUSPK_OK
                   : FAIL(GPUSPK_ERROR_SINGULAR, "rounding in %s leaves its rank unclear",
                          gpuspk_dtype_name(d->options.dtype));
    /* Tikhonov's term may have cut off a direction that only heavy rows show. */
    const double plain = d->options.any_rank ? report->relative_residual : 0;
    if (report->unique || fmax(largest_of(a->rows, v->r), plain) <= d->of_x->residual)
        return GPUSPK_OK;
    return FAIL(GPUSPK_ERROR_SINGULAR,
                "the matrix is singular or too ill-conditioned in %s, and no solution was found",
                gpuspk_dtype_name(d->options.dtype));
}

/* The exponent of the largest scaled element of b, found without overflow. */
static int unit_of(const gpuspk_host_matrix *a, const double *b) {
    int largest = INT32_MIN;
    for (int i = 0; i < a->rows; i++)
        if (b[i] != 0)
            largest = (int)max64(largest, ilogb(b[i]) + ilogb(a->row_scales[i]));
    return largest == INT32_MIN ? 0 : largest;
}

gpuspk_status gpuspk_direct_solve(const gpuspk_direct *d, const double *b, double *x,
                                  gpuspk_direct_report *report) {
    const gpuspk_host_matrix *a = d->a;
    const int unit = unit_of(a, b);
    vectors v;
    TRY(new_vectors(d, &v));
    for (int i = 0; i < a->rows; i++)
        v.b[i] = ldexp(b[i], ilogb(a->row_scales[i]) - unit);
    report->unique = !d->options.any_rank;
    if (d->options.any_rank)
        solve_any_rank(d, &v);
    else if (a->rows == a->cols)
        report->unique = solve_square(d, &v);
    else
        step_augmented(d, &v, v.b);
    TRY(judge(d, &v, report));
    for (int i = 0; i < a->cols; i++)
        x[i] = ldexp(v.x[i], ilogb(a->column_scales[i]) + unit);
    if (largest_of(a->cols, x) > (d->options.dtype == GPUSPK_F32 ? FLT_MAX : DBL_MAX))
        return FAIL(GPUSPK_ERROR_NO_SOLUTION, "the solution overflows %s",
                    gpuspk_dtype_name(d->options.dtype));
    return GPUSPK_OK;
}
