#include "frontend/spikes/job/warm_up.h"
#include "gpuspk/dense.h"

#include <pthread.h>
#include <stdlib.h>

enum { ROWS = 1024 };

struct gpuspk_warm_up {
    gpuspk_object object;
    gpuspk_context_options options;
    int64_t channels;
    pthread_t thread;
    bool started;
};

static void multiply_zeros(gpuspk_context *ctx, gpuspk_dtype dtype, int64_t channels) {
    const int64_t tall[] = {ROWS, channels}, square[] = {channels, channels};
    gpuspk_tensor *samples = NULL, *matrix = NULL, *transposed = NULL, *product = NULL;
    if (gpuspk_tensor_create(ctx, dtype, 2, tall, &samples) == GPUSPK_OK &&
        gpuspk_tensor_create(ctx, dtype, 2, square, &matrix) == GPUSPK_OK &&
        gpuspk_tensor_transpose(matrix, 0, 1, &transposed) == GPUSPK_OK &&
        gpuspk_tensor_create(ctx, dtype, 2, tall, &product) == GPUSPK_OK)
        (void)gpuspk_matmul(1, samples, transposed, 0, product);
    gpuspk_tensor_destroy(samples);
    gpuspk_tensor_destroy(matrix);
    gpuspk_tensor_destroy(transposed);
    gpuspk_tensor_destroy(product);
}

static void *run(void *user) {
    const gpuspk_warm_up *w = user;
    gpuspk_context *ctx;
    if (gpuspk_context_create(&w->options, &ctx) != GPUSPK_OK)
        return NULL;
    multiply_zeros(ctx, GPUSPK_F64, w->channels);
    multiply_zeros(ctx, GPUSPK_F32, w->channels);
    gpuspk_context_destroy(ctx);
    return NULL;
}

static void dispose(void *object) {
    gpuspk_warm_up *w = object;
    if (w->started)
        pthread_join(w->thread, NULL);
    free(w);
}

gpuspk_status gpuspk_warm_up_products(gpuspk_context *ctx, int64_t channels, gpuspk_warm_up **out) {
    gpuspk_context_report about = GPUSPK_CONTEXT_REPORT_INIT;
    gpuspk_warm_up *w;
    TRY(gpuspk_context_info(ctx, &about));
    TRY(gpuspk_object_new(ctx, sizeof *w, dispose, &w));
    w->options = (gpuspk_context_options){sizeof w->options,     about.backend,
                                          (int32_t)about.device, 1,
                                          about.memory_limit,    GPUSPK_STREAM_PER_THREAD};
    w->channels = channels;
    w->started = pthread_create(&w->thread, NULL, run, w) == 0;
    *out = gpuspk_keep(w);
    return GPUSPK_OK;
}
