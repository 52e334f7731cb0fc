/* The rays and the grid that the tomography commands read. */
#ifndef GPUSPK_CLI_TOMOGRAPHY_SURVEY_H
#define GPUSPK_CLI_TOMOGRAPHY_SURVEY_H

#include "cli/shell/shell.h"

typedef struct {
    const char *rays, *emitters, *receivers, *mask;
    const char *origin, *spacing, *shape, *grid;
    const char *model;
    double scale;
} geometry_arguments;

#define GEOMETRY_OPTIONS(given)                                                                    \
    {"rays", "FILE", "a row of sx sy [sz] rx ry [rz] for each ray", .text = &(given).rays},        \
        {"emitters", "FILE", "a row of x y [z] for each emitter", .text = &(given).emitters},      \
        {"receivers", "FILE", "the same for receivers; every pair is a ray",                       \
         .text = &(given).receivers},                                                              \
        {"mask", "FILE", "0 for each ray to leave out", .text = &(given).mask},                    \
        {"origin", "X,Y,Z", "the grid's low corner (default: fitted)", .text = &(given).origin},   \
        {"spacing", "H[,H,H]", "the size of a cell (default: fitted)", .text = &(given).spacing},  \
        {"shape", "NX,NY,NZ", "the number of cells (default: fitted)", .text = &(given).shape},    \
        {"grid", "FILE", "the grid of an earlier reconstruction's .json", .text = &(given).grid},  \
        {"model", "NAME", "exact (default) or bresenham", .text = &(given).model}, {               \
        "scale", "S", "bresenham: the weight of every cell of a ray", .number = &(given).scale     \
    }

#define GEOMETRY_FILES(given) (given).rays, (given).emitters, (given).receivers, (given).mask

/* Numbers on the host, in C order. */
typedef struct {
    gpuspk_tensor_report about; /* with the type that they were stored in */
    double *values;
} host_array;

typedef struct {
    const geometry_arguments *given;
    const char *source;   /* the file that the rays are from */
    host_array points[2]; /* the segments alone, or the emitters and the receivers */
    int ndim;
    gpuspk_tensor_report rays; /* their shape */
    double *mask;              /* per ray */
    host_array times;          /* none unless they were asked for */
    double *errors;            /* from the table of times, if it has them */
    gpuspk_grid grid;
} survey;

/* Refuses options that do not go together. `times` is NULL for a command that reads none. */
void check_geometry_arguments(cli *c, const geometry_arguments *given, const char *times);

/* Reads the rays and the mask and, if that is not NULL, a value per ray from `times`. */
survey load_survey(cli *c, const geometry_arguments *given, const char *times);
void free_survey(survey *s);

/* A value per ray, from an array or a table with one column or one of that name. The caller frees
 * the values. */
host_array load_ray_values(cli *c, const survey *s, const char *path, const char *name);

/* Completes what the options say of the grid. `volume` may give its shape, or be NULL. */
void choose_grid(cli *c, survey *s, const gpuspk_tensor_report *volume);
gpuspk_tensor_report volume_shape(const gpuspk_grid *grid);
json_t *grid_as_json(const gpuspk_grid *grid);

/* NAME.json, which describes NAME.npy. NULL for a volume in any other format. */
const char *description_of(cli *c, const char *volume);

/* The rays in use that have an end outside the grid. */
int64_t count_cut_rays(const survey *s);

/* In the order of gpuspk_ray_model, and then NULL. */
extern const char *const model_names[];

/* Refuses a grid that no ray meets. */
gpuspk_operator *survey_operator(cli *c, const survey *s, gpuspk_dtype dtype);

/* A new tensor of that shape with the values, or with zeros if they are NULL. */
gpuspk_tensor *tensor_from_host(cli *c, gpuspk_dtype dtype, const gpuspk_tensor_report *shape,
                                const double *values);

/* The caller frees the values. */
host_array tensor_to_host(cli *c, const gpuspk_tensor *tensor);

#endif
