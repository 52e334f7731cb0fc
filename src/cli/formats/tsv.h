/* The Graph Challenge's tables: a matrix as lines of row, column and value, and a list of rows.
 * In the files indices count from 1. */
#ifndef GPUSPK_CLI_FORMATS_TSV_H
#define GPUSPK_CLI_FORMATS_TSV_H

#include "cli/shell/shell.h"

/* The size is the largest index on each axis, unless `cols` is not 0. */
gpuspk_sparse *load_table(cli *c, const char *path, gpuspk_dtype dtype, int64_t cols);
void save_table(cli *c, const gpuspk_sparse *sparse, const char *path);

/* Distinct row numbers from 0, ascending. The caller frees them. */
typedef struct {
    int64_t count;
    int64_t *rows;
} row_list;

row_list row_list_of(cli *c, const gpuspk_tensor *rows);

/* From a table with one column, or the rows that have an entry in a Matrix Market file. */
row_list load_row_list(cli *c, const char *path);
void save_row_list(cli *c, row_list list, const char *path);

#endif
