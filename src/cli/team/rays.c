#include "cli/team/rays.h"
#include "cli/formats/matrix.h"

double *own_rays(cli *c, const double *mask, int64_t count) {
    double *own = cli_allocate(c, count, sizeof *own);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        kept += mask[i] != 0;
    const int64_t begin = cli_share(c, kept, c->team.rank),
                  end = cli_share(c, kept, c->team.rank + 1);
    for (int64_t i = 0, seen = 0; i < count; seen += mask[i++] != 0)
        own[i] = seen >= begin && seen < end ? mask[i] : 0;
    return own;
}

typedef struct {
    cli *c;
    gpuspk_operator *own;
    void *values; /* room for either product */
} summing;

static gpuspk_status multiply(const summing *s, gpuspk_orientation orientation,
                              const gpuspk_tensor *x, gpuspk_tensor *y) {
    const gpuspk_tensor_report about = tensor_info(s->c, y);
    const int64_t bytes = about.elements * gpuspk_dtype_size(about.dtype);
    cli_check(s->c, gpuspk_operator_apply(1, s->own, orientation, x, 0, y));
    cli_check(s->c, gpuspk_tensor_read(y, GPUSPK_HOST, s->values, bytes));
    cli_sum(s->c, about.dtype, s->values, about.elements);
    return gpuspk_tensor_write(y, GPUSPK_HOST, s->values, bytes);
}

static gpuspk_status project(void *user, const gpuspk_tensor *x, gpuspk_tensor *y) {
    return multiply(user, GPUSPK_NO_TRANSPOSE, x, y);
}

static gpuspk_status spread(void *user, const gpuspk_tensor *x, gpuspk_tensor *y) {
    return multiply(user, GPUSPK_TRANSPOSE, x, y);
}

static void release(void *user) {
    gpuspk_operator_destroy(((summing *)user)->own);
}

gpuspk_operator *sum_over_team(cli *c, gpuspk_operator *own) {
    if (c->team.size == 1)
        return own;
    gpuspk_operator_report about = GPUSPK_OPERATOR_REPORT_INIT;
    cli_check(c, gpuspk_operator_info(own, &about));
    summing *s = cli_memory(c, 1, sizeof *s);
    *s = (summing){c, own, cli_memory(c, max64(about.rows, about.cols), sizeof(double))};
    const gpuspk_operator_callbacks callbacks = {
        sizeof callbacks, about.dtype, true, about.rows, about.cols,
        project,          spread,      NULL, release,    s};
    gpuspk_operator *sum;
    cli_check(c, gpuspk_operator_from_callback(c->ctx, &callbacks, &sum));
    return sum;
}
