/* Finding the picks that share a path or a station, and merging those of a path.
 *
 * A path counts as one pick however often it is listed. Most of a pick's error comes from what
 * straight rays leave out, which a repeat shares; and cross-validation would take two copies for
 * two witnesses that agree, and conclude that there is no noise. */
#include "frontend/tomography/job.h"
#include "frontend/tomography/numbering.h"

#include <string.h>

/* The same for a pick and its reciprocal. */
static gpuspk_key path_key(const uint64_t *places, int64_t pick) {
    const uint64_t from = places[2 * pick], to = places[2 * pick + 1];
    return from < to ? (gpuspk_key){from, to} : (gpuspk_key){to, from};
}

static gpuspk_status number_paths(gpuspk_job *job, const uint64_t *places, int64_t *distinct) {
    gpuspk_numbering paths;
    TRY(gpuspk_start_numbering(job->ctx, job->pick_count, &paths));
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        const int32_t path = gpuspk_number_of(&paths, path_key(places, pick - job->picks));
        pick->path = chooses_lambda(job) ? path : pick->path;
    }
    *distinct = paths.count;
    return GPUSPK_OK;
}

/* A copy may have been saved with fewer digits, or through f32. */
static gpuspk_status find_copies(gpuspk_job *job) {
    gpuspk_numbering times;
    int32_t *firsts;
    TRY(gpuspk_start_numbering(job->ctx, job->pick_count, &times));
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, firsts));
    for (int32_t i = 0; i < job->pick_count; i++) {
        gpuspk_pick *pick = &job->picks[i];
        const float rounded = (float)pick->time;
        const int64_t before = times.count;
        uint32_t bits;
        memcpy(&bits, &rounded, sizeof bits);
        const int32_t number = gpuspk_number_of(&times, (gpuspk_key){(uint64_t)pick->path, bits});
        if (times.count > before)
            firsts[number] = i;
        pick->original = firsts[number];
        job->picks[pick->original].weight = fmax(job->picks[pick->original].weight, pick->weight);
    }
    return GPUSPK_OK;
}

static gpuspk_status number_stations(gpuspk_job *job, const uint64_t *places) {
    gpuspk_numbering stations;
    TRY(gpuspk_start_numbering(job->ctx, 2 * job->pick_count, &stations));
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        for (int end = 0; end < 2; end++)
            pick->stations[end] =
                is_measured(job, pick)
                    ? gpuspk_number_of(
                          &stations,
                          (gpuspk_key){places[2 * (pick - job->picks) + end], (uint64_t)end})
                    : job->picks[pick->original].stations[end];
    job->station_count = stations.count;
    return GPUSPK_OK;
}

static gpuspk_status pair_reciprocals(gpuspk_job *job) {
    int32_t *firsts; /* per path, a pick's number plus 1 */
    TRY(HOST_SCRATCH(job->ctx, job->path_count, firsts));
    for (int32_t i = 0; i < job->pick_count; i++) {
        gpuspk_pick *pick = &job->picks[i];
        if (firsts[pick->path] == 0)
            firsts[pick->path] = i + 1;
        const int32_t first = firsts[pick->path] - 1;
        if (job->picks[first].stations[0] != pick->stations[0])
            pick->reciprocal = first;
    }
    return GPUSPK_OK;
}

static gpuspk_status allocate_paths(gpuspk_job *job, const uint64_t *places) {
    gpuspk_context *ctx = job->ctx;
    TRY(HOST_SCRATCH(ctx, job->station_count, job->stations));
    TRY(HOST_SCRATCH(ctx, job->path_count, job->rays));
    TRY(HOST_SCRATCH(ctx, job->path_count, job->lengths));
    TRY(HOST_SCRATCH(ctx, job->path_count, job->offsets));
    TRY(HOST_SCRATCH(ctx, job->path_count, job->weights));
    TRY(HOST_SCRATCH(ctx, job->path_count, job->anomalies));
    TRY(HOST_SCRATCH(ctx, job->path_count, job->residuals));
    TRY(HOST_SCRATCH(ctx, chooses_lambda(job) ? job->path_count : 0, job->rademacher));
    for (int64_t i = job->pick_count - 1; i >= 0; i--) {
        const gpuspk_pick *pick = &job->picks[i];
        job->rays[pick->path] = pick->ray;
        if (!chooses_lambda(job))
            continue;
        job->rademacher[pick->path] = gpuspk_hash_of(path_key(places, i)) >> 63 ? 1 : -1;
        for (int role = 0; role < 2 && is_measured(job, pick); role++)
            job->stations[pick->stations[role]] =
                (gpuspk_station){ray_end(&job->survey, pick->ray, role), role, .damping = INFINITY};
    }
    return GPUSPK_OK;
}

/* A path has the ray of its first pick, and those of the others may be a little longer or shorter.
 */
static void scale_to_paths(gpuspk_job *job) {
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        const int32_t own = job->picks[pick->original].ray, first = job->rays[pick->path];
        if (own != first)
            pick->time *=
                gpuspk_ray_length(&job->survey, first) / gpuspk_ray_length(&job->survey, own);
    }
}

gpuspk_status gpuspk_find_paths(gpuspk_job *job, int64_t *distinct) {
    gpuspk_context *ctx = job->ctx;
    const bool counts =
        chooses_lambda(job) || gpuspk_grid_needs_count(&job->grid, job->survey.ndim);
    uint64_t *places;
    if (counts && job->pick_count > INT32_MAX / 2)
        return FAIL(GPUSPK_ERROR_LIMIT,
                    "lambda and the grid are chosen only for fewer than 2^30 picks");
    TRY(HOST_SCRATCH(ctx, counts ? 2 * job->pick_count : 0, places));
    const gpuspk_object *mark = ctx->temporaries;
    *distinct = job->path_count = job->pick_count;
    job->station_count = 1; /* with a given lambda, all picks share one that has no delay */
    if (counts) {
        TRY(gpuspk_find_places(job, places));
        TRY(number_paths(job, places, distinct));
        gpuspk_drop_temporaries(ctx, mark);
    }
    if (chooses_lambda(job)) {
        job->path_count = *distinct;
        TRY(find_copies(job));
        gpuspk_drop_temporaries(ctx, mark);
        TRY(number_stations(job, places));
        TRY(pair_reciprocals(job));
        gpuspk_drop_temporaries(ctx, mark);
    }
    TRY(allocate_paths(job, places));
    scale_to_paths(job);
    return GPUSPK_OK;
}

static double squared_weight(const gpuspk_job *job, const gpuspk_pick *pick) {
    return is_measured(job, pick) ? pick->trust * pick->weight * pick->weight : 0;
}

void gpuspk_merge_picks(gpuspk_job *job) {
    const gpuspk_pick *const end = job->picks + job->pick_count;
    double *sums = job->weights;
    for (int64_t path = 0; path < job->path_count; path++)
        sums[path] = job->anomalies[path] = 0;
    for (const gpuspk_pick *pick = job->picks; pick < end; pick++)
        sums[pick->path] += squared_weight(job, pick);
    for (gpuspk_pick *pick = job->picks; pick < end; pick++)
        pick->share = sums[pick->path] > 0 ? squared_weight(job, pick) / sums[pick->path] : 0;
    memset(job->weights, 0, (size_t)job->path_count * sizeof *job->weights);
    for (int64_t i = 0; i < job->station_count; i++) {
        job->stations[i].picks = 0;
        job->stations[i].squares = 0;
    }
    job->live_paths = 0;
    for (const gpuspk_pick *pick = job->picks; pick < end; pick++) {
        if (pick->share == 0)
            continue;
        const int64_t path = pick->path;
        const double weight = sqrt(pick->trust) * pick->weight;
        job->live_paths += job->weights[path] == 0;
        job->weights[path] = weight > job->weights[path] ? weight : job->weights[path];
        job->anomalies[path] +=
            pick->share * (pick->time - job->constant * job->lengths[path] - job->offsets[path]);
        for (int role = 0; role < 2; role++) {
            job->stations[pick->stations[role]].picks++;
            job->stations[pick->stations[role]].squares += pick->share * squared_weight(job, pick);
        }
    }
}
