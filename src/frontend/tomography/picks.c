/* Telling the picks from the values that stand for a missing one. */
#include "frontend/tomography/job.h"

/* Beside -1, loggers and spreadsheets write rows of nines, or the end of a type's range. */
static bool looks_like_marker(double time) {
    static const double nines[] = {99,        999,     9999,    99999,    999999, 9999999, 99999999,
                                   999999999, 99.9,    99.99,   999.9,    999.99, 999.25,  9999.9,
                                   9999.99,   9999.25, 99999.9, 99999.99, 32767,  32768,   65535};
    const double size = fabs(time);
    if (size < 99)
        return time == -1;
    for (int i = 0; i < GPUSPK_COUNT(nines); i++)
        if (size == nines[i] || size == (float)nines[i])
            return true;
    return size >= 1e20;
}

typedef struct {
    const gpuspk_job *job;
    const double *times;
    double *sorted; /* room for a value per ray */
} screening;

static bool is_open(const screening *s, int64_t ray) {
    return s->job->uses[ray] == GPUSPK_PICK_USED;
}

static double apparent_slowness(const screening *s, int64_t ray) {
    return s->times[ray] / gpuspk_ray_length(&s->job->survey, ray);
}

/* The apparent slownesses that the picks without a marker's value span, with a margin. */
static void plausible_range(const screening *s, double range[2]) {
    int64_t count = 0;
    for (int64_t ray = 0; ray < s->job->survey.count; ray++)
        if (is_open(s, ray) && !looks_like_marker(s->times[ray]))
            s->sorted[count++] = apparent_slowness(s, ray);
    const double low = gpuspk_quantile(s->sorted, count, 0.01),
                 high = gpuspk_quantile(s->sorted, count, 0.99);
    const double margin = 0.5 * (high - low) + 1e-3 * fabs(high);
    range[0] = count > 0 ? low - margin : -INFINITY;
    range[1] = count > 0 ? high + margin : INFINITY;
}

/* In microseconds, 9999 can be a time. It is a marker unless it suits every ray that has it, and
 * is about as common as its neighbours 9998 and 10000. */
static bool is_marker(const screening *s, double value, const double range[2]) {
    int64_t same = 0, near = 0;
    for (int64_t ray = 0; ray < s->job->survey.count; ray++) {
        if (!is_open(s, ray))
            continue;
        const double time = s->times[ray];
        if (time == value &&
            !(apparent_slowness(s, ray) >= range[0] && apparent_slowness(s, ray) <= range[1]))
            return true;
        same += time == value;
        near += time != value && fabs(time - value) <= 3;
    }
    return same > 2 + near;
}

static gpuspk_status drop_markers(gpuspk_job *job, const double *times) {
    enum { MOST_GENUINE = 128 }; /* more than looks_like_marker() knows below 1e20 */
    const gpuspk_object *mark = job->ctx->temporaries;
    screening s = {job, times, NULL};
    double range[2] = {0}, genuine[MOST_GENUINE];
    int genuine_count = 0;
    for (int64_t ray = 0; ray < job->survey.count; ray++) {
        const double value = times[ray];
        bool judged = !is_open(&s, ray) || !looks_like_marker(value);
        for (int i = 0; i < genuine_count && !judged; i++)
            judged = genuine[i] == value;
        if (judged)
            continue;
        if (fabs(value) >= 1e20) {
            job->uses[ray] = GPUSPK_PICK_MISSING;
            continue;
        }
        if (!s.sorted) {
            TRY(HOST_SCRATCH(job->ctx, job->survey.count, s.sorted));
            plausible_range(&s, range);
        }
        if (!is_marker(&s, value, range)) {
            genuine[genuine_count++] = value;
            continue;
        }
        for (int64_t other = ray; other < job->survey.count; other++)
            if (is_open(&s, other) && times[other] == value)
                job->uses[other] = GPUSPK_PICK_MISSING;
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

/* No whole travel time is zero or negative. Many different negative ones are no markers, though,
 * but differences from a reference that was not given. */
static gpuspk_status drop_nonpositive(gpuspk_job *job, const double *times) {
    int64_t listed = 0, negative = 0;
    double previous = 0;
    for (int64_t ray = 0; ray < job->survey.count; ray++) {
        if (job->uses[ray] != GPUSPK_PICK_USED)
            continue;
        listed++;
        if (times[ray] < 0 && times[ray] != previous && !looks_like_marker(times[ray])) {
            previous = times[ray];
            negative++;
        }
        if (times[ray] <= 0)
            job->uses[ray] = GPUSPK_PICK_MISSING;
    }
    if (negative > 3 && negative > listed / 20)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "%" PRId64 " of %" PRId64 " times are negative; if they are differences from a "
                    "uniform medium, give its reference velocity",
                    negative, listed);
    return GPUSPK_OK;
}

static bool reaches_beyond(const gpuspk_host_rays *s, int64_t ray, const gpuspk_bounds *b) {
    double size = 0, beyond = 0;
    for (int axis = 0; axis < s->ndim; axis++) {
        size = fmax(size, b->high[axis] - b->low[axis]);
        for (int end = 0; end < 2; end++) {
            const double place = ray_end(s, ray, end)[axis];
            beyond = fmax(beyond, fmax(b->low[axis] - place, place - b->high[axis]));
        }
    }
    return beyond > 0.1 * size;
}

/* A mistyped coordinate stretches the grid, and no other ray is there to contradict it. Its ray is
 * far faster than the others, and ends well outside them. */
static gpuspk_status drop_stray_sensors(gpuspk_job *job, const double *times) {
    const gpuspk_object *mark = job->ctx->temporaries;
    screening s = {job, times, NULL};
    int64_t count = 0;
    TRY(HOST_SCRATCH(job->ctx, job->survey.count, s.sorted));
    for (int64_t ray = 0; ray < job->survey.count; ray++)
        if (is_open(&s, ray))
            s.sorted[count++] = apparent_slowness(&s, ray);
    const double least = gpuspk_quantile(s.sorted, count, 0.05) / 1.3;
    gpuspk_bounds others = GPUSPK_NO_BOUNDS;
    for (int64_t ray = 0; ray < job->survey.count; ray++)
        if (is_open(&s, ray) && !(apparent_slowness(&s, ray) < least))
            TRY(gpuspk_bounds_include(&job->survey, ray, &others));
    for (int64_t ray = 0; ray < job->survey.count; ray++)
        if (is_open(&s, ray) && apparent_slowness(&s, ray) < least &&
            reaches_beyond(&job->survey, ray, &others))
            job->uses[ray] = GPUSPK_PICK_WRONG;
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

static gpuspk_status sort_out_rays(gpuspk_job *job, const double *times) {
    const gpuspk_host_rays *s = &job->survey;
    TRY(HOST_SCRATCH(job->ctx, s->count, job->uses));
    for (int64_t ray = 0; ray < s->count; ray++)
        job->uses[ray] = s->mask && s->mask[ray] == 0     ? GPUSPK_PICK_MASKED
                         : !isfinite(times[ray])          ? GPUSPK_PICK_MISSING
                         : gpuspk_ray_length(s, ray) == 0 ? GPUSPK_PICK_OUTSIDE
                                                          : GPUSPK_PICK_USED;
    const bool whole_times = images_slowness(job) && job->options.reference_slowness == 0;
    if (whole_times)
        TRY(drop_nonpositive(job, times));
    TRY(drop_markers(job, times));
    if (whole_times && chooses_lambda(job))
        TRY(drop_stray_sensors(job, times));
    return GPUSPK_OK;
}

static gpuspk_status read_per_ray(gpuspk_job *job, const gpuspk_tensor *tensor, const char *name,
                                  bool may_be_one, double **values) {
    TRY(gpuspk_check_handle(job->ctx, tensor, name));
    const gpuspk_view *view = &tensor->view, *rays = &job->survey.shape;
    const int64_t count = gpuspk_view_elements(view);
    const bool crossed = view->ndim == rays->ndim && view->shape[view->ndim - 1] != 1 &&
                         view->shape[0] != 1 && !gpuspk_same_shape(view, rays);
    if ((count != job->survey.count || crossed) && !(may_be_one && count == 1))
        return FAIL(GPUSPK_ERROR_SHAPE, "%s has shape %s, but the rays have shape %s", name,
                    SHAPE_TEXT(view), SHAPE_TEXT(rays));
    return gpuspk_host_values(job->ctx, view, values);
}

gpuspk_status gpuspk_gather_picks(gpuspk_job *job, const gpuspk_tensor *times) {
    const gpuspk_tensor *stated = job->options.errors;
    double *values, *errors = NULL;
    TRY(read_per_ray(job, times, "times", false, &values));
    if (stated)
        TRY(read_per_ray(job, stated, "errors", true, &errors));
    TRY(sort_out_rays(job, values));
    int64_t count = 0;
    for (int64_t ray = 0; ray < job->survey.count; ray++)
        count += job->uses[ray] == GPUSPK_PICK_USED;
    if (count == 0)
        return FAIL(GPUSPK_ERROR_NO_SOLUTION,
                    "there is no pick that is not missing or masked, and whose ray has a length");
    TRY(HOST_SCRATCH(job->ctx, count, job->picks));
    job->bounds = GPUSPK_NO_BOUNDS;
    const int64_t error_stride = stated && gpuspk_view_elements(&stated->view) > 1;
    for (int32_t ray = 0; ray < job->survey.count; ray++) {
        if (job->uses[ray] != GPUSPK_PICK_USED)
            continue;
        const double error = errors ? errors[ray * error_stride] : 1;
        if (!(error > 0) || isinf(error))
            return FAIL(GPUSPK_ERROR_ARGUMENT, "the error of pick %d is %g, not a positive number",
                        ray + 1, error);
        TRY(gpuspk_bounds_include(&job->survey, ray, &job->bounds));
        const int32_t number = (int32_t)job->pick_count++;
        job->picks[number] = (gpuspk_pick){.ray = ray,
                                           .path = number,
                                           .original = number,
                                           .reciprocal = -1,
                                           .time = values[ray],
                                           .weight = 1 / error,
                                           .trust = 1};
    }
    return GPUSPK_OK;
}
