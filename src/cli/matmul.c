#include "cli/commands.h"
#include "cli/formats/matrix.h"

#include <stdio.h>

static gpuspk_tensor *dense_factor(cli *c, matrix m, bool transposed) {
    gpuspk_tensor *dense = as_dense(c, m), *view;
    destroy_matrix(m);
    if (!transposed || tensor_info(c, dense).ndim != 2)
        return dense;
    cli_check(c, gpuspk_tensor_transpose(dense, 0, 1, &view));
    gpuspk_tensor_destroy(dense);
    return view;
}

void command_matmul(cli *c) {
    const char *output = NULL;
    bool transposed[2] = {false, false};
    const cli_option options[] = {
        {"transpose-a", NULL, "use the transpose of A", .flag = &transposed[0]},
        {"transpose-b", NULL, "use the transpose of B", .flag = &transposed[1]},
        {"output", "FILE", "save the product here", .text = &output},
        {0}};
    cli_parse(c, &(cli_syntax){"A B", 2, 2, "Multiplies two matrices, or a matrix and a vector.",
                               "gpuspk matmul a.npy b.npy --transpose-b -o c.npy", options, true});
    check_matrix_output(c, output);
    cli_start(c);
    const matrix left = load_matrix(c, c->operands[0], c->dtype);
    const matrix right = load_matrix(c, c->operands[1], c->dtype);
    char subject[1024];
    snprintf(subject, sizeof subject, "%s times %s", c->operands[0], c->operands[1]);
    if (left.sparse && right.sparse)
        cli_fail(c, "%s: both are sparse; convert one of them to .npy", subject);
    gpuspk_tensor *a = dense_factor(c, left, transposed[0]),
                  *b = dense_factor(c, right, transposed[1]), *product;
    const gpuspk_tensor_report first = tensor_info(c, a), second = tensor_info(c, b);
    int64_t shape[2];
    int ndim = 0;
    if (first.ndim == 2)
        shape[ndim++] = first.shape[0];
    if (second.ndim == 2)
        shape[ndim++] = second.shape[1];
    if (first.shape[first.ndim == 2] != second.shape[0])
        ndim = 0; /* the product will be refused, and needs no memory */
    cli_check(c, gpuspk_tensor_create(c->ctx, common_type(first.dtype, second.dtype), ndim, shape,
                                      &product));
    cli_check_on(c, subject, gpuspk_matmul(1, a, b, 0, product));
    save_matrix(c, (matrix){.dense = product}, output);
    report_matrix(c, (matrix){.dense = product}, output);
    gpuspk_tensor_destroy(a);
    gpuspk_tensor_destroy(b);
    gpuspk_tensor_destroy(product);
}
