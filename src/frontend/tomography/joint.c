#include "frontend/tomography/joint.h"
#include "frontend/tensor/assign.h"
#include "kernels/step.h"

typedef struct {
    const gpuspk_job *job;
    gpuspk_sparse *delays; /* B, I and C, with no entries in the rows of the edges */
} joint_operator;

/* The unknown is the delay in this unit, which gives its column a norm like the image's. */
static double delay_unit(const gpuspk_job *job, int64_t station) {
    const gpuspk_station *s = &job->stations[station];
    return !job->free_delays || isinf(s->damping)
               ? 0
               : 0.5 * job->gain / sqrt(s->squares + s->damping * s->damping);
}

/* The volume's shape with one cell less on an axis. */
static gpuspk_view edges_along(const gpuspk_job *job, int axis) {
    gpuspk_view edges = job->volume;
    edges.shape[axis]--;
    return edges;
}

static int64_t edge_count(const gpuspk_job *job) {
    int64_t count = 0;
    for (int axis = 0; axis < job->volume.ndim; axis++) {
        const gpuspk_view edges = edges_along(job, axis);
        count += gpuspk_view_elements(&edges);
    }
    return count;
}

static gpuspk_view shaped_part(const gpuspk_tensor *vector, int64_t start,
                               const gpuspk_view *shape) {
    const gpuspk_view part =
        gpuspk_view_sliced(vector->view, 0, start, gpuspk_view_elements(shape));
    return gpuspk_view_of(part.data, part.dtype, shape->ndim, shape->shape);
}

static gpuspk_status part_of(const gpuspk_tensor *vector, int64_t start, int64_t count,
                             gpuspk_tensor **part) {
    const gpuspk_view view = gpuspk_view_sliced(vector->view, 0, start, count);
    return gpuspk_tensor_around(vector->buffer, &view, part);
}

/* Adds D times the cells to the rows of the edges, or its transpose times those to the cells. */
static gpuspk_status add_differences(const gpuspk_job *job, bool back, const gpuspk_tensor *columns,
                                     const gpuspk_tensor *rows) {
    const gpuspk_view cells = shaped_part(columns, 0, &job->volume);
    for (int64_t axis = 0, start = job->path_count; axis < cells.ndim; axis++) {
        const gpuspk_view shape = edges_along(job, (int)axis);
        const gpuspk_view edges = shaped_part(rows, start, &shape);
        for (int side = 0; side < 2 && shape.shape[axis] > 0; side++) {
            const gpuspk_view ends = gpuspk_view_sliced(cells, (int)axis, side, shape.shape[axis]);
            TRY(gpuspk_view_assign(job->ctx, side ? GPUSPK_ADD : GPUSPK_SUBTRACT,
                                   back ? &edges : &ends, back ? &ends : &edges));
        }
        start += gpuspk_view_elements(&shape);
    }
    return GPUSPK_OK;
}

static gpuspk_status multiply(const joint_operator *joint, gpuspk_orientation orientation,
                              const gpuspk_tensor *in, gpuspk_tensor *out) {
    const gpuspk_job *job = joint->job;
    const gpuspk_object *mark = job->ctx->temporaries;
    const bool back = orientation == GPUSPK_TRANSPOSE;
    const gpuspk_tensor *columns = back ? out : in, *rows = back ? in : out;
    gpuspk_tensor *cells, *delays, *paths;
    TRY(part_of(columns, 0, job->cell_count, &cells));
    TRY(part_of(columns, job->cell_count, job->station_count, &delays));
    TRY(part_of(rows, 0, job->path_count, &paths));
    TRY(gpuspk_sparse_matmul(1, joint->delays, orientation, back ? in : delays, 0,
                             back ? delays : out));
    TRY(gpuspk_operator_apply(1, job->op, orientation, back ? paths : cells, !back,
                              back ? cells : paths));
    TRY(add_differences(job, back, columns, rows));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status forward(void *joint, const gpuspk_tensor *x, gpuspk_tensor *y) {
    return multiply(joint, GPUSPK_NO_TRANSPOSE, x, y);
}

static gpuspk_status backward(void *joint, const gpuspk_tensor *y, gpuspk_tensor *x) {
    return multiply(joint, GPUSPK_TRANSPOSE, y, x);
}

double gpuspk_pair_weight(const gpuspk_job *job, const gpuspk_pick *pick) {
    if (pick->reciprocal < 0 || pick->share == 0)
        return 0;
    const gpuspk_pick *other = &job->picks[pick->reciprocal];
    return fmin(sqrt(pick->trust) * pick->weight, sqrt(other->trust) * other->weight) / 2;
}

static int64_t pair_count(const gpuspk_job *job) {
    int64_t count = 0;
    for (int64_t i = 0; i < job->pick_count; i++)
        count += gpuspk_pair_weight(job, &job->picks[i]) > 0;
    return count;
}

typedef struct {
    int64_t *rows, count;
    int32_t *columns;
    void *values;        /* of the job's type */
    const double *units; /* per station */
} entry_list;

static void add_entry(const gpuspk_job *job, entry_list *list, int64_t row, int64_t station,
                      double factor) {
    list->rows[list->count] = row;
    list->columns[list->count] = (int32_t)station;
    store_float(list->values, job->options.dtype, list->count, factor * list->units[station]);
    list->count += factor * list->units[station] != 0;
}

static gpuspk_status list_entries(const gpuspk_job *job, entry_list *list) {
    const int64_t most = 2 * job->pick_count + job->station_count + 4 * pair_count(job);
    TRY(HOST_SCRATCH(job->ctx, most, list->rows));
    TRY(HOST_SCRATCH(job->ctx, most, list->columns));
    double *values, *units;
    TRY(HOST_SCRATCH(job->ctx, most, values));
    TRY(HOST_SCRATCH(job->ctx, job->station_count, units));
    for (int64_t station = 0; station < job->station_count; station++)
        units[station] = delay_unit(job, station);
    list->values = values;
    list->units = units;
    int64_t row = job->path_count + edge_count(job);
    for (int64_t station = 0; station < job->station_count; station++)
        add_entry(job, list, row++, station, 1);
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        const bool paired = gpuspk_pair_weight(job, pick) > 0;
        for (int role = 0; role < 2; role++) {
            add_entry(job, list, pick->path, pick->stations[role], pick->share);
            if (paired) {
                add_entry(job, list, row, pick->stations[role], 1);
                add_entry(job, list, row, job->picks[pick->reciprocal].stations[role], -1);
            }
        }
        row += paired;
    }
    return GPUSPK_OK;
}

static gpuspk_status make_delay_matrix(const gpuspk_job *job, int64_t rows,
                                       gpuspk_sparse **matrix) {
    entry_list list = {0};
    TRY(list_entries(job, &list));
    const gpuspk_sparse_arrays arrays = {.size = sizeof arrays,
                                         .rows = rows,
                                         .cols = job->station_count,
                                         .entries = list.count,
                                         .row_index = list.rows,
                                         .col_index = list.columns,
                                         .values = list.values,
                                         .row_type = GPUSPK_I64,
                                         .col_type = GPUSPK_I32,
                                         .value_type = job->options.dtype};
    TRY(gpuspk_sparse_create(job->ctx, &arrays, matrix));
    gpuspk_make_temporary(*matrix);
    return GPUSPK_OK;
}

static gpuspk_status make_operator(const gpuspk_job *job, int64_t rows, gpuspk_operator **op) {
    joint_operator *joint;
    TRY(HOST_SCRATCH(job->ctx, 1, joint));
    joint->job = job;
    TRY(make_delay_matrix(job, rows, &joint->delays));
    const gpuspk_operator_callbacks callbacks = {.size = sizeof callbacks,
                                                 .dtype = job->options.dtype,
                                                 .rows = rows,
                                                 .cols = job->cell_count + job->station_count,
                                                 .apply = forward,
                                                 .apply_transposed = backward,
                                                 .user = joint};
    TRY(gpuspk_operator_from_callback(job->ctx, &callbacks, op));
    gpuspk_make_temporary(*op);
    return GPUSPK_OK;
}

static gpuspk_status write_part(const gpuspk_tensor *vector, int64_t start, int64_t count,
                                const double *values) {
    gpuspk_context *ctx = vector->object.ctx;
    const gpuspk_object *mark = ctx->temporaries;
    const gpuspk_view part = gpuspk_view_sliced(vector->view, 0, start, count);
    gpuspk_tensor *fresh;
    if (count == 0)
        return GPUSPK_OK;
    TRY(gpuspk_tensor_of_values(ctx, part.dtype, 1, &count, values, &fresh));
    TRY(gpuspk_view_assign(ctx, GPUSPK_SET, &fresh->view, &part));
    gpuspk_drop_temporaries(ctx, mark);
    return GPUSPK_OK;
}

/* The steps between cells are most of a volume's rows, so the host lists them only if they differ.
 */
static gpuspk_status weigh_steps(gpuspk_job *job, const gpuspk_tensor *weights) {
    const int64_t count = edge_count(job);
    const gpuspk_view steps = gpuspk_view_sliced(weights->view, 0, job->path_count, count);
    double *values;
    if (!job->edge_weights)
        return gpuspk_view_fill(job->ctx, &steps, job->lambda);
    TRY(HOST_SCRATCH(job->ctx, count, values));
    for (int64_t i = 0; i < count; i++)
        values[i] = job->lambda;
    gpuspk_scale_edges(job, values);
    return write_part(weights, job->path_count, count, values);
}

/* Sets the last `count` rows, which are those of the stations and the pairs. */
static gpuspk_status pose_delays(gpuspk_job *job, bool with_times, int64_t first, int64_t count,
                                 gpuspk_problem *problem) {
    double *weights, *times;
    TRY(HOST_SCRATCH(job->ctx, count, weights));
    TRY(HOST_SCRATCH(job->ctx, count, times));
    int64_t row = 0;
    for (; row < job->station_count; row++)
        weights[row] = delay_unit(job, row) > 0 ? job->stations[row].damping : 0;
    for (const gpuspk_pick *pick = job->picks; row < count; pick++)
        if (gpuspk_pair_weight(job, pick) > 0) {
            times[row] = with_times ? pick->time - job->picks[pick->reciprocal].time : 0;
            weights[row++] = gpuspk_pair_weight(job, pick);
        }
    TRY(write_part(problem->b, first, count, times));
    return write_part(problem->weights, first, count, weights);
}

gpuspk_status gpuspk_joint_pose(gpuspk_job *job, const double *data, const gpuspk_model *start,
                                gpuspk_problem *problem) {
    gpuspk_context *ctx = job->ctx;
    const gpuspk_dtype dtype = job->options.dtype;
    const int64_t first_station = job->path_count + edge_count(job),
                  rows = first_station + job->station_count + pair_count(job),
                  cols = job->cell_count + job->station_count;
    double *delays;
    TRY(make_operator(job, rows, &problem->op));
    TRY(gpuspk_tensor_of_values(ctx, dtype, 1, &rows, NULL, &problem->b));
    TRY(gpuspk_tensor_new(ctx, dtype, 1, &rows, &problem->weights));
    TRY(gpuspk_tensor_new(ctx, dtype, 1, &cols, &problem->x));
    TRY(write_part(problem->b, 0, job->path_count, data));
    TRY(write_part(problem->weights, 0, job->path_count, job->weights));
    TRY(weigh_steps(job, problem->weights));
    TRY(pose_delays(job, job->free_delays && start == &job->model, first_station,
                    rows - first_station, problem));
    TRY(HOST_SCRATCH(ctx, job->station_count, delays));
    for (int64_t i = 0; i < job->station_count; i++)
        delays[i] = delay_unit(job, i) > 0 ? start->delays[i] / delay_unit(job, i) : 0;
    TRY(write_part(problem->x, 0, job->cell_count, start->cells));
    return write_part(problem->x, job->cell_count, job->station_count, delays);
}

gpuspk_status gpuspk_joint_read(gpuspk_job *job, const gpuspk_problem *problem,
                                gpuspk_model *model) {
    const gpuspk_view cells = gpuspk_view_sliced(problem->x->view, 0, 0, job->cell_count);
    const gpuspk_view delays =
        gpuspk_view_sliced(problem->x->view, 0, job->cell_count, job->station_count);
    TRY(gpuspk_read_values(job->ctx, &cells, model->cells));
    if (!job->free_delays)
        return GPUSPK_OK;
    TRY(gpuspk_read_values(job->ctx, &delays, model->delays));
    for (int64_t i = 0; i < job->station_count; i++)
        model->delays[i] *= delay_unit(job, i);
    return GPUSPK_OK;
}
