#include "cli/team/rows.h"
#include "cli/formats/matrix.h"

#include <stdlib.h>

/* In f32, by rows. */
typedef struct {
    int64_t count;
    int32_t *rows, *cols;
    float *values;
} entry_list;

static entry_list entries_of(cli *c, const gpuspk_sparse *sparse) {
    const int64_t count = sparse_info(c, sparse).entries;
    const entry_list list = {count, cli_memory(c, count, 4), cli_memory(c, count, 4),
                             cli_memory(c, count, 4)};
    cli_check(c, gpuspk_sparse_read(sparse, GPUSPK_COO, GPUSPK_I32, GPUSPK_HOST, list.rows,
                                    list.cols, list.values));
    return list;
}

static gpuspk_sparse *matrix_from(cli *c, int64_t rows, int64_t cols, entry_list list) {
    const gpuspk_sparse_arrays arrays = {
        sizeof arrays, GPUSPK_COO,  GPUSPK_HOST, rows,       cols,       list.count, list.rows,
        list.cols,     list.values, GPUSPK_I32,  GPUSPK_I32, GPUSPK_F32, 0};
    gpuspk_sparse *sparse;
    cli_check(c, gpuspk_sparse_create(c->ctx, &arrays, &sparse));
    return sparse;
}

static gpuspk_sparse *some_rows(cli *c, const gpuspk_sparse *all, int64_t begin, int64_t end) {
    const entry_list list = entries_of(c, all);
    int64_t first = 0, last;
    while (first < list.count && list.rows[first] < begin)
        first++;
    for (last = first; last < list.count && list.rows[last] < end; last++)
        list.rows[last] -= (int32_t)begin;
    return matrix_from(
        c, end - begin, sparse_info(c, all).cols,
        (entry_list){last - first, list.rows + first, list.cols + first, list.values + first});
}

static void gather_activations(cli *c, int64_t begin, int64_t rows, gpuspk_sparse **final) {
    const entry_list own = entries_of(c, *final);
    const int64_t cols = sparse_info(c, *final).cols;
    int64_t counts[] = {own.count, own.count, own.count};
    for (int64_t i = 0; i < own.count; i++)
        own.rows[i] += (int32_t)begin;
    entry_list all;
    all.rows = cli_gather(c, own.rows, &counts[0], 4);
    all.cols = cli_gather(c, own.cols, &counts[1], 4);
    all.values = cli_gather(c, own.values, &counts[2], 4);
    all.count = counts[0];
    gpuspk_sparse_destroy(*final);
    *final = matrix_from(c, rows, cols, all);
}

gpuspk_status infer_as_team(cli *c, gpuspk_network *network, const gpuspk_sparse *inputs,
                            gpuspk_tensor **live, gpuspk_sparse **final) {
    if (c->team.size == 1)
        return gpuspk_network_infer(network, inputs, live, final);
    const int64_t rows = sparse_info(c, inputs).rows, begin = cli_share(c, rows, c->team.rank);
    gpuspk_sparse *own = some_rows(c, inputs, begin, cli_share(c, rows, c->team.rank + 1));
    const gpuspk_status status = gpuspk_network_infer(network, own, live, final);
    gpuspk_sparse_destroy(own);
    if (status != GPUSPK_OK)
        return status;
    int64_t count = tensor_info(c, *live).elements,
            *numbers = cli_own(c, elements_of(c, cli_own_tensor(c, *live)));
    for (int64_t i = 0; i < count; i++)
        numbers[i] += begin;
    const int64_t *all = cli_gather(c, numbers, &count, sizeof *numbers);
    *live = new_tensor(c, GPUSPK_I64, 1, &count, all);
    if (final)
        gather_activations(c, begin, rows, final);
    return GPUSPK_OK;
}
