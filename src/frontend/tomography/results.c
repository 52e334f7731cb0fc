/* The tensors and the report of a finished inversion. */
#include "frontend/tomography/job.h"

static bool is_used(const gpuspk_job *job, const gpuspk_pick *pick) {
    return pick->weight > 0 && job->picks[pick->original].trust > 0;
}

static double whole_delay(const gpuspk_job *job, int64_t station) {
    return job->stations[station].trend + job->model.delays[station];
}

static gpuspk_status make_volumes(gpuspk_job *job, gpuspk_image *image) {
    const gpuspk_inversion_options *given = &job->options;
    const gpuspk_view *volume = &job->volume;
    double *cells, *live;
    TRY(HOST_SCRATCH(job->ctx, job->cell_count, cells));
    TRY(HOST_SCRATCH(job->ctx, job->path_count, live));
    for (int64_t i = 0; i < job->cell_count; i++) {
        const double slowness = given->reference_slowness + job->constant + job->model.cells[i];
        cells[i] =
            job->slowness ? job->slowness[i] : fmin(fmax(slowness, given->lower), given->upper);
    }
    TRY(gpuspk_tensor_of_values(job->ctx, given->dtype, volume->ndim, volume->shape, cells,
                                &image->slowness));
    for (int64_t path = 0; path < job->path_count; path++)
        live[path] = job->weights[path] > 0;
    TRY(gpuspk_apply_to_values(job, GPUSPK_TRANSPOSE, live, cells));
    return gpuspk_tensor_of_values(job->ctx, given->dtype, volume->ndim, volume->shape, cells,
                                   &image->coverage);
}

static gpuspk_status make_per_ray(const gpuspk_job *job, gpuspk_dtype dtype, const double *values,
                                  gpuspk_tensor **tensor) {
    const gpuspk_view *rays = &job->survey.shape;
    return gpuspk_tensor_of_values(job->ctx, dtype, rays->ndim, rays->shape, values, tensor);
}

gpuspk_status gpuspk_make_image(gpuspk_job *job, gpuspk_image *image) {
    const gpuspk_pick *const end = job->picks + job->pick_count;
    const gpuspk_dtype dtype = job->options.dtype;
    double *values;
    TRY(make_volumes(job, image));
    TRY(HOST_SCRATCH(job->ctx, job->survey.count, values));
    for (int role = 0; role < 2; role++) {
        for (const gpuspk_pick *pick = job->picks; pick < end; pick++)
            values[pick->ray] = whole_delay(job, pick->stations[role]);
        TRY(make_per_ray(job, dtype, values, role ? &image->receiver_delays : &image->shot_delays));
    }
    for (const gpuspk_pick *pick = job->picks; pick < end; pick++)
        values[pick->ray] = pick->anisotropy;
    TRY(make_per_ray(job, dtype, values, &image->anisotropy));
    for (int64_t ray = 0; ray < job->survey.count; ray++)
        values[ray] = NAN;
    for (const gpuspk_pick *pick = job->picks; pick < end; pick++)
        if (pick->weight > 0)
            values[pick->ray] = residual_of(job, pick);
    TRY(make_per_ray(job, dtype, values, &image->residuals));
    return make_per_ray(job, GPUSPK_U8, job->uses, &image->uses);
}

double gpuspk_best_constant(const gpuspk_job *job) {
    double squares = 0, along = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (is_used(job, pick)) {
            const double length = pick->weight * job->lengths[pick->path];
            squares += length * length;
            along += length * pick->weight * (pick->time + trend_of(job, pick));
        }
    return along / squares;
}

void gpuspk_describe_fit(gpuspk_job *job, gpuspk_inversion_report *report) {
    const double constant = gpuspk_best_constant(job);
    double before = 0, after = 0, weighted = 0, fastest = 0, slowest = 0;
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        if (pick->weight > 0 && !is_used(job, pick))
            job->uses[pick->ray] = GPUSPK_PICK_WRONG;
        if (!is_used(job, pick))
            continue;
        const double left = residual_of(job, pick), anomaly = pick->time + trend_of(job, pick) -
                                                              constant * job->lengths[pick->path];
        report->picks++;
        fastest = fmin(fastest, pick->anisotropy / travel_time(job, pick));
        slowest = fmax(slowest, pick->anisotropy / travel_time(job, pick));
        before += anomaly * anomaly;
        after += left * left;
        weighted += pick->weight * left * pick->weight * left;
    }
    for (int64_t ray = 0; ray < job->survey.count; ray++) {
        report->missing += job->uses[ray] == GPUSPK_PICK_MISSING;
        report->wrong += job->uses[ray] == GPUSPK_PICK_WRONG;
        report->outside += job->uses[ray] == GPUSPK_PICK_OUTSIDE;
    }
    for (int64_t i = 0; i < job->station_count; i++)
        *(job->stations[i].role ? &report->delayed_receivers : &report->delayed_shots) +=
            whole_delay(job, i) != 0;
    report->anisotropy = slowest - fastest;
    report->stop = job->last.stop;
    report->iterations = job->last.iterations;
    report->lambda = job->lambda;
    report->repeats = report->picks - job->live_paths;
    report->constant_slowness = job->options.reference_slowness + constant;
    report->rms_before = sqrt(before / (double)report->picks);
    report->rms = sqrt(after / (double)report->picks);
    report->chi_square = job->options.errors ? weighted / (double)report->picks : 0;
    report->objective =
        (job->method == GPUSPK_METHOD_TV ? 0.5 : 1) * gpuspk_misfit(job) + gpuspk_roughness(job);
}
