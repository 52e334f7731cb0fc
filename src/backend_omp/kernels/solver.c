/* The sweeps of common/sweeps.h, on a range of elements. */
#include "backend_omp/kernels/simd.h"

#include "common/sweeps.h"

/* The bodies work on copies of the job and the state, which their stores then cannot alias. */
#define DEFINE_SWEEP(name)                                                                         \
    static gpuspk_sums sweep_##name(const gpuspk_sweep_job *shared, int64_t begin, int64_t end) {  \
        const gpuspk_sweep_job job = *shared;                                                      \
        const gpuspk_solver_state state = *job.state;                                              \
        double first = 0, second = 0, third = 0;                                                   \
        _Pragma("omp simd reduction(+ : first, second, third)") for (int64_t i = begin; i < end;   \
                                                                     i++) {                        \
            const gpuspk_sums terms = name(&job, &state, i);                                       \
            first += terms.first;                                                                  \
            second += terms.second;                                                                \
            third += terms.third;                                                                  \
        }                                                                                          \
        return sums_of(first, second, third);                                                      \
    }
GPUSPK_EACH_SWEEP(DEFINE_SWEEP)

gpuspk_sums KERNEL_NAME(sweep)(gpuspk_sweep sweep, const gpuspk_sweep_job *job, int64_t begin,
                               int64_t end) {
#define SWEEP_BODY(name) sweep_##name,
    static gpuspk_sums (*const bodies[])(const gpuspk_sweep_job *, int64_t,
                                         int64_t) = {GPUSPK_EACH_SWEEP(SWEEP_BODY)};
    return bodies[sweep](job, begin, end);
}

void KERNEL_NAME(finish_sweep)(gpuspk_sweep sweep, const gpuspk_sweep_job *job,
                               const gpuspk_sums *parts, int64_t count) {
    gpuspk_sums sums = {0};
    for (int64_t i = 0; i < count; i++)
        sums = plus(sums, parts[i]);
#define FINISH_CASE(name)                                                                          \
    case SWEEP_##name: name##_finish(job, job->state, sums); break;
    switch (sweep) { GPUSPK_EACH_SWEEP(FINISH_CASE) }
}
