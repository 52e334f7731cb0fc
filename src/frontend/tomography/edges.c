/* The steps between neighbouring cells, which the regulariser weighs. */
#include "frontend/tomography/job.h"

/* A cell's place, which follows its number without a division. */
typedef struct {
    int64_t number, at[3];
} cursor;

static void advance(const gpuspk_grid *grid, cursor *c) {
    c->number++;
    for (int axis = 0; axis < grid->ndim && ++c->at[axis] == grid->shape[axis]; axis++)
        c->at[axis] = 0;
}

/* The next cell along an axis, or the cell itself at the grid's end. */
static int64_t next_cell(const gpuspk_grid *grid, const cursor *c, int axis) {
    const int64_t stride = axis == 0 ? 1 : grid->shape[0] * (axis == 2 ? grid->shape[1] : 1);
    return c->number + (c->at[axis] + 1 < grid->shape[axis] ? stride : 0);
}

void gpuspk_weigh_edges(gpuspk_job *job, const double *ground, double vertical, double corner) {
    const gpuspk_grid *grid = &job->grid;
    const int ndim = (int)grid->ndim;
    const bool apart = job->options.variation == GPUSPK_VARIATION_ANISOTROPIC;
    for (cursor c = {0}; job->edge_weights && c.number < job->cell_count; advance(grid, &c)) {
        double *weights = job->edge_weights + c.number * ndim, steps[3] = {0};
        for (int axis = 0; axis < ndim; axis++) {
            const int64_t next = next_cell(grid, &c, axis);
            const bool in_air = ground && isnan(ground[c.number] + ground[next]);
            weights[axis] = in_air ? 0 : axis == ndim - 1 ? vertical : 1;
            steps[axis] = weights[axis] * (job->model.cells[next] - job->model.cells[c.number]);
        }
        for (int axis = 0; axis < ndim && corner > 0; axis++) {
            const double squares = apart ? steps[axis] * steps[axis] : dot(steps, steps, ndim);
            weights[axis] *= sqrt(corner / sqrt(squares + corner * corner));
        }
    }
}

void gpuspk_scale_edges(const gpuspk_job *job, double *edges) {
    const gpuspk_grid *grid = &job->grid;
    for (int axis = (int)grid->ndim - 1; axis >= 0 && job->edge_weights; axis--)
        for (cursor c = {0}; c.number < job->cell_count; advance(grid, &c))
            if (c.at[axis] + 1 < grid->shape[axis])
                *edges++ *= job->edge_weights[c.number * grid->ndim + axis];
}

/* The usual case, without the cursor, which would take most of the time in a volume. */
static double squared_steps(const gpuspk_job *job) {
    const double *cells = job->model.cells;
    double sum = 0;
    for (int64_t axis = 0, stride = 1; axis < job->grid.ndim; stride *= job->grid.shape[axis++]) {
        const int64_t block = stride * job->grid.shape[axis];
        for (int64_t first = 0; first < job->cell_count; first += block)
            for (int64_t i = first; i < first + block - stride; i++)
                sum += (cells[i + stride] - cells[i]) * (cells[i + stride] - cells[i]);
    }
    return sum;
}

double gpuspk_roughness(const gpuspk_job *job) {
    if (job->method == GPUSPK_METHOD_LSQR && !job->edge_weights)
        return job->lambda * job->lambda * squared_steps(job);
    const gpuspk_grid *grid = &job->grid;
    const double *cells = job->model.cells;
    const bool anisotropic = job->options.variation == GPUSPK_VARIATION_ANISOTROPIC;
    double sum = 0;
    for (cursor c = {0}; c.number < job->cell_count; advance(grid, &c)) {
        double squares = 0, sizes = 0;
        for (int axis = 0; axis < grid->ndim; axis++) {
            double step = cells[next_cell(grid, &c, axis)] - cells[c.number];
            step *= job->edge_weights ? job->edge_weights[c.number * grid->ndim + axis] : 1;
            squares += step * step;
            sizes += fabs(step);
        }
        sum += job->method == GPUSPK_METHOD_LSQR ? job->lambda * squares
               : anisotropic                     ? sizes
                                                 : sqrt(squares);
    }
    return job->lambda * sum;
}
