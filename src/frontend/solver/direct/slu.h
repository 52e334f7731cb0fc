/* The layouts, numbers and routines of SuperLU 5 to 7, built with 32-bit indices. */
#ifndef GPUSPK_FRONTEND_SOLVER_DIRECT_SLU_H
#define GPUSPK_FRONTEND_SOLVER_DIRECT_SLU_H

#include <stddef.h>

enum { SLU_COLUMNS = 0, SLU_DOUBLE = 1, SLU_GENERAL = 0, SLU_MINIMUM_DEGREE = 2, SLU_COLAMD = 3 };
enum { SLU_NEW_FACTORS = 0, SLU_FILL_RATIO = 6 };

typedef struct {
    int storage, type, shape, rows, cols;
    void *store;
} slu_matrix;

typedef struct {
    int entries;
    double *values;
    int *rows, *offsets;
} slu_columns;

typedef struct {
    int fact, equilibrate, ordering, transposed, refinement;
    double pivot_threshold;
    int symmetric_mode;
    int others[96];
} slu_options;

/* Room for fields that we never read. */
typedef struct {
    max_align_t room[32];
} slu_opaque;

/* L is held by supernodes, which also have the diagonal blocks of U. The rest of U is held by
 * columns. SuperLU allocates the arrays, and moves them as they grow. */
typedef struct {
    int *first_columns, *supernodes; /* of each supernode, and of each column */
    int *lower_rows, *lower_row_offsets;
    double *lower_values;
    int *lower_value_offsets;
    double *upper_values;
    int *upper_rows, *upper_offsets;
    slu_opaque others;
} slu_factors;

typedef struct {
    void (*default_options)(slu_options *);
    int (*setting)(int);
    void (*order)(int, slu_matrix *, int *);
    void (*permute)(slu_options *, slu_matrix *, int *, int *, slu_matrix *);
    void (*free_permuted)(slu_matrix *), (*free_array)(void *);
    void (*start_counts)(slu_opaque *), (*free_counts)(slu_opaque *);

    /* The steps of an elimination. Those that allocate return 0 if they could. */
    int (*allocate)(int, void *, int, int, int, int, int, double, slu_matrix *, slu_matrix *,
                    slu_factors *, int **, double **);
    void (*divide_reals)(int, int, double *, double **, double **);
    void (*free_work)(int *, double *, slu_factors *);
    void (*search_panel)(int, int, int, slu_matrix *, int *, int *, double *, int *, int *, int *,
                         int *, int *, int *, int *, slu_factors *);
    void (*update_panel)(int, int, int, int, double *, double *, int *, int *, slu_factors *,
                         slu_opaque *);
    int (*search_column)(int, int, int *, int *, int *, int *, int *, int *, int *, int *, int *,
                         slu_factors *);
    int (*update_column)(int, int, double *, double *, int *, int *, int, slu_factors *,
                         slu_opaque *);
    int (*store_upper)(int, int, int *, int *, int *, double *, slu_factors *);
    int (*pivot)(int, double, int *, int *, int *, int *, int *, slu_factors *, slu_opaque *);
    void (*prune)(int, const int *, int, int, const int *, const int *, int *, slu_factors *);
    void (*renumber_lower)(int, const int *, slu_factors *);
} slu_routines;

#endif
