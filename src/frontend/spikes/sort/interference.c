#include "frontend/spikes/sort/interference.h"
#include "frontend/dense/dense.h"
#include "frontend/spikes/calibration.h"
#include "frontend/tensor/assign.h"

#include <float.h>

enum { STEPS = 8 };

/* On a larger probe, the hum's direction holds too little of a spike to matter. */
enum { MOST_FOR_HUM = 64 };

/* The hum's harmonics lie where a spike's leading components do, so they disturb those more than
 * their variance says, and their phases split a unit. */
static const double hum_weight = 10;

/* Of a source, the share that one direction must hold. More than the second, in multiples of the
 * usual noise's trace, would raise the whitening's floor. */
static const double least_share = 0.75, most_added = 50;

/* By the power method, from the direction of a common signal. Returns the eigenvalue. */
static double leading_direction(const double *matrix, int64_t n, double *vector, double *room) {
    double value = 0;
    for (int64_t c = 0; c < n; c++)
        vector[c] = 1;
    for (int step = 0; step < STEPS; step++) {
        double squares = DBL_MIN;
        for (int64_t a = 0; a < n; a++) {
            room[a] = 0;
            for (int64_t b = 0; b < n; b++)
                room[a] += matrix[a * n + b] * vector[b];
            squares += room[a] * room[a];
        }
        value = sqrt(squares);
        for (int64_t c = 0; c < n; c++)
            vector[c] = room[c] / value;
    }
    return value;
}

/* Sets `excess` to the loud stretches' products, for as many rows as `sums` has, less those. */
static gpuspk_status find_excess(const survey *s, gpuspk_tensor *const *loud, int64_t count,
                                 int64_t margin, int64_t rows, const gpuspk_view *sums,
                                 const gpuspk_view *excess) {
    const gpuspk_object *mark = s->ctx->temporaries;
    const int64_t length = loud[0]->view.shape[0] - 2 * margin;
    TRY(gpuspk_view_fill(s->ctx, excess, 0));
    for (int64_t i = 0; i < count; i++, gpuspk_drop_temporaries(s->ctx, mark)) {
        gpuspk_tensor *ready;
        TRY(gpuspk_preprocess_alone(s->preparing, loud[i], &ready));
        const gpuspk_view inner = gpuspk_view_sliced(ready->view, 0, margin, length);
        TRY(gpuspk_add_products(s->ctx, &inner, excess));
    }
    TRY(gpuspk_view_assign_scalar(s->ctx, GPUSPK_MULTIPLY, (double)rows / (double)(count * length),
                                  excess));
    return gpuspk_view_assign(s->ctx, GPUSPK_SUBTRACT, sums, excess);
}

static double trace_of(const double *matrix, int64_t n) {
    double sum = 0;
    for (int64_t c = 0; c < n; c++)
        sum += matrix[c * n + c];
    return sum;
}

/* Adds a multiple of a source's products to the sums, along its leading direction. That must hold
 * most of them, and so much of the sums' trace. */
static gpuspk_status add_source(gpuspk_context *ctx, const gpuspk_view *source, double least,
                                double multiple, const gpuspk_view *sums) {
    const int64_t n = sums->shape[0];
    const double *products;
    double *usual, *direction;
    TRY(gpuspk_view_on_host(ctx, source, GPUSPK_F64, &products));
    TRY(HOST_SCRATCH(ctx, n * n, usual));
    TRY(HOST_SCRATCH(ctx, 2 * n, direction));
    TRY(gpuspk_view_read(ctx, sums, GPUSPK_HOST, usual));
    const double strength = leading_direction(products, n, direction, direction + n),
                 own = trace_of(products, n), all = trace_of(usual, n);
    if (n < 3 || strength < least_share * own || fmin(strength, own) < least * all)
        return GPUSPK_OK;
    for (int64_t i = 0; i < n * n; i++)
        usual[i] +=
            fmin(multiple * strength, most_added * all) * direction[i / n] * direction[i % n];
    return gpuspk_view_write(ctx, sums, GPUSPK_HOST, usual);
}

gpuspk_status gpuspk_add_interference(const survey *s, gpuspk_tensor *const *loud, int64_t count,
                                      int64_t margin, int64_t rows, const gpuspk_view *sums) {
    gpuspk_view excess;
    TRY(gpuspk_view_scratch(s->ctx, GPUSPK_F64, 2, sums->shape, &excess));
    TRY(find_excess(s, loud, count, margin, rows, sums, &excess));
    return add_source(s->ctx, &excess, 0, 1, sums);
}

/* Only the hum is correlated with itself a period later. */
gpuspk_status gpuspk_add_hum(const survey *s, const gpuspk_view *filtered,
                             const gpuspk_view *sums) {
    gpuspk_view products;
    TRY(gpuspk_view_scratch(s->ctx, GPUSPK_F32, 2, sums->shape, &products));
    for (int mains = 50; mains <= 60 && s->probe.channels <= MOST_FOR_HUM; mains += 10) {
        const int64_t period = llround(s->recording.rate / mains),
                      rows = filtered->shape[0] - period;
        if (rows < 8 * period)
            continue;
        const gpuspk_view early = gpuspk_view_transposed(gpuspk_view_sliced(*filtered, 0, 0, rows),
                                                         0, 1),
                          late = gpuspk_view_sliced(*filtered, 0, period, rows);
        TRY(gpuspk_view_matmul(s->ctx, 1, &early, &late, 0, &products));
        TRY(add_source(s->ctx, &products, 0.1, hum_weight, sums));
    }
    return GPUSPK_OK;
}
