/* Sparse matrices as scipy.sparse.save_npz writes them. */
#ifndef GPUSPK_CLI_FORMATS_SCIPY_H
#define GPUSPK_CLI_FORMATS_SCIPY_H

#include "cli/shell/shell.h"

/* Reads CSR, CSC, COO, BSR and DIA. Without a dtype, f32 stays f32 and the rest becomes f64. */
gpuspk_sparse *load_scipy(cli *c, const char *path, gpuspk_dtype dtype);

/* Writes CSR. */
void save_scipy(cli *c, const gpuspk_sparse *sparse, const char *path);

#endif
