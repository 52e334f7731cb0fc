#include "cli/tomography/inversion.h"
#include "cli/generate/random.h"

#include <math.h>
#include <stdlib.h>

/* Lambda is halved at most this often, from where the image is nearly flat. */
enum { HALVINGS = 20, REFINEMENTS = 6 };

double *apply_to(const inversion *v, bool transposed, const double *values) {
    const gpuspk_tensor_report volume = volume_shape(&v->s->grid);
    gpuspk_tensor *in =
        tensor_from_host(v->c, v->dtype, transposed ? &v->s->rays : &volume, values);
    gpuspk_tensor *out = tensor_from_host(v->c, v->dtype, transposed ? &volume : &v->s->rays, NULL);
    if (!values)
        cli_check(v->c, gpuspk_assign_scalar(GPUSPK_SET, 1, in));
    cli_check(v->c, gpuspk_operator_apply(
                        1, v->op, transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE, in, 0, out));
    double *result = tensor_to_host(v->c, out).values;
    gpuspk_tensor_destroy(in);
    gpuspk_tensor_destroy(out);
    return result;
}

void start_inversion(inversion *v, double reference) {
    const survey *s = v->s;
    const gpuspk_tensor_report volume = volume_shape(&s->grid);
    double *lengths = apply_to(v, false, NULL), squares = 0, along = 0;
    v->weights = cli_allocate(v->c, s->rays.elements, sizeof *v->weights);
    v->anomaly = cli_allocate(v->c, s->rays.elements, sizeof *v->anomaly);
    int64_t missed = 0;
    for (int64_t i = 0; i < s->rays.elements; i++) {
        missed += s->mask[i] != 0 && lengths[i] == 0;
        if (lengths[i] == 0)
            continue;
        const double weight = v->weights[i] = s->errors ? 1 / s->errors[i] : 1;
        squares += weight * weight * lengths[i] * lengths[i];
        along += weight * weight * lengths[i] * s->times.values[i];
        v->picks++;
    }
    if (missed > 0)
        cli_warn(v->c, "%" PRId64 " rays miss the grid or have no length, and are left out",
                 missed);
    for (int64_t i = 0; i < s->rays.elements; i++)
        v->anomaly[i] = v->weights[i] > 0 ? s->times.values[i] - along / squares * lengths[i] : 0;
    v->constant = reference + along / squares;
    v->gain = sqrt(squares / (double)volume.elements);
    v->change = tensor_from_host(v->c, v->dtype, &volume, NULL);
    free(lengths);
}

void end_inversion(inversion *v) {
    free(v->weights);
    free(v->anomaly);
    gpuspk_tensor_destroy(v->change);
    gpuspk_operator_destroy(v->op);
}

static gpuspk_solve_report solve_for(const inversion *v, const double *times, gpuspk_tensor *x) {
    cli *c = v->c;
    gpuspk_solver_options options = v->options;
    gpuspk_tensor *b = tensor_from_host(c, v->dtype, &v->s->rays, times),
                  *weights = tensor_from_host(c, v->dtype, &v->s->rays, v->weights);
    gpuspk_solver *solver;
    gpuspk_solve_report report = GPUSPK_SOLVE_REPORT_INIT;
    options.weights = weights;
    options.lower -= v->constant;
    options.upper -= v->constant;
    cli_check(c, gpuspk_solver_create(v->op, &options, &solver));
    cli_check(c, gpuspk_solver_run(solver, b, x));
    cli_check(c, gpuspk_solver_report(solver, &report));
    if (report.stop == GPUSPK_STOP_NOT_FINITE)
        cli_fail(c, "%s: the numbers overflow %s", c->operands[0], gpuspk_dtype_name(v->dtype));
    gpuspk_solver_destroy(solver);
    gpuspk_tensor_destroy(b);
    gpuspk_tensor_destroy(weights);
    return report;
}

void invert(inversion *v, double lambda) {
    v->options.lambda = lambda;
    v->last = solve_for(v, v->anomaly, v->change);
}

static double chi_square(const inversion *v) {
    return v->last.residual * v->last.residual / (double)v->picks;
}

/* The size of the weighted times that the constant leaves. */
static double typical_anomaly(const inversion *v) {
    double squares = 0;
    for (int64_t i = 0; i < v->s->rays.elements; i++)
        squares += pow(v->weights[i] * v->anomaly[i], 2);
    return sqrt(squares / (double)v->picks);
}

static double largest_lambda(const inversion *v) {
    return v->gain * (v->options.method == GPUSPK_METHOD_TV ? 4 * typical_anomaly(v) : 32);
}

/* Halves lambda until chi-square is 1 or less, and then bisects. False if it never gets there. */
static bool aim_at_chi_square(inversion *v) {
    double low = largest_lambda(v), high = low;
    invert(v, low);
    for (int i = 0; chi_square(v) > 1; i++) {
        const double before = chi_square(v);
        high = low;
        invert(v, low /= 2);
        if (chi_square(v) > 1 &&
            (i == HALVINGS || (i > HALVINGS / 3 && chi_square(v) > 0.98 * before)))
            return false;
    }
    for (int i = 0; i < REFINEMENTS && low < high && fabs(chi_square(v) - 1) > 0.01; i++) {
        invert(v, sqrt(low * high));
        *(chi_square(v) > 1 ? &high : &low) = v->options.lambda;
    }
    return true;
}

/* The share of a random nudge of the times that the image follows, which is that of the data that
 * it spends on fitting. `nudged` is scratch. */
static double followed_share(const inversion *v, gpuspk_tensor *nudged) {
    const int64_t rays = v->s->rays.elements;
    const double size = 0.3 * sqrt(chi_square(v));
    double *times = cli_allocate(v->c, rays, sizeof *times), followed = 0;
    random_source signs = {1};
    for (int64_t i = 0; i < rays; i++)
        times[i] = v->weights[i] > 0
                       ? v->anomaly[i] + (random_below(&signs, 2) ? size : -size) / v->weights[i]
                       : 0;
    cli_check(v->c, gpuspk_assign(GPUSPK_SET, v->change, nudged));
    solve_for(v, times, nudged);
    cli_check(v->c, gpuspk_assign(GPUSPK_SUBTRACT, v->change, nudged));
    double *cells = tensor_to_host(v->c, nudged).values, *response = apply_to(v, false, cells);
    for (int64_t i = 0; i < rays; i++)
        followed += v->weights[i] * v->weights[i] * response[i] * (times[i] - v->anomaly[i]);
    free(times);
    free(cells);
    free(response);
    return size > 0 ? followed / (size * size * (double)v->picks) : 0;
}

/* Generalised cross-validation. The share counts 1.4 times, which guards against too rough an
 * image. */
static void cross_validate(inversion *v) {
    const gpuspk_tensor_report volume = volume_shape(&v->s->grid);
    gpuspk_tensor *nudged = tensor_from_host(v->c, v->dtype, &volume, NULL);
    double best = INFINITY, chosen = largest_lambda(v);
    for (int i = 0, worse = 0; i < HALVINGS && worse < 2; i++) {
        invert(v, ldexp(largest_lambda(v), -i));
        const double score = chi_square(v) / pow(fmax(1 - 1.4 * followed_share(v, nudged), 0), 2);
        if (score < 0.99 * best) {
            best = score;
            chosen = v->options.lambda;
            worse = 0;
        } else if (score > 1.01 * best || i > HALVINGS / 3) {
            worse++;
        }
    }
    invert(v, chosen);
    gpuspk_tensor_destroy(nudged);
}

const char *invert_with_chosen_lambda(inversion *v) {
    if (v->s->errors && aim_at_chi_square(v))
        return "chi-square";
    if (v->s->errors)
        cli_warn(v->c, "no lambda brings chi-square down to 1, so the errors are too small for "
                       "straight rays on this grid");
    cross_validate(v);
    return "cross-validation";
}
