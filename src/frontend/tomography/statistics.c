/* Quantiles, and robust estimates of the noise in the picks. */
#include "frontend/tomography/job.h"

/* Quickselect (Hoare, "Algorithm 65: Find", 1961). */
double gpuspk_quantile(double *values, int64_t count, double share) {
    const int64_t wanted = llround(share * (double)(count - 1));
    for (int64_t low = 0, high = count - 1; low < high;) {
        const double pivot = values[wanted];
        int64_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i <= j) {
                const double moved = values[i];
                values[i++] = values[j];
                values[j--] = moved;
            }
        }
        low = j < wanted ? i : low;
        high = wanted < i ? j : high;
    }
    return count > 0 ? values[wanted] : 0;
}

double gpuspk_typical_time(const gpuspk_job *job) {
    return typical_slowness(job) * job->gain *
           sqrt((double)job->cell_count / (double)job->path_count);
}

/* The stated errors come first. Exact synthetic times have no scatter by which to judge them. */
double gpuspk_least_noise(const gpuspk_job *job) {
    return job->options.errors ? 1 : fmax(LEAST_NOISE * gpuspk_typical_time(job), job->least_error);
}

gpuspk_status gpuspk_measure_scatter(gpuspk_job *job, double least_trust, double spare,
                                     double *scatter) {
    const gpuspk_object *mark = job->ctx->temporaries;
    double *sizes;
    int64_t count = 0;
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, sizes));
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++)
        if (is_measured(job, pick) && pick->trust >= least_trust)
            sizes[count++] = fabs(pick->weight * residual_of(job, pick));
    *scatter =
        fmax(MAD_TO_SIGMA * gpuspk_quantile(sizes, count, 0.5) / spare, gpuspk_least_noise(job));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

/* The participation ratio, times the kurtosis of a normal distribution. */
double gpuspk_effective_count(const double *values, int64_t count) {
    double nonzero = 0, squares = 0, fourth_powers = 0;
    for (int64_t i = 0; i < count; i++) {
        nonzero += values[i] != 0;
        squares += pow(values[i], 2);
        fourth_powers += pow(values[i], 4);
    }
    return fourth_powers > 0 ? fmin(3 * squares * squares / fourth_powers, nonzero) : nonzero;
}
