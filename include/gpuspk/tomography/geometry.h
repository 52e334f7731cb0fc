/* Straight or bent rays through a grid of cells, as an operator with no stored matrix.
 *
 * A volume is a tensor [z][y][x] or [y][x]. The operator gives each ray's weighted sum of the
 * cells, such as its travel time through their slowness. */
#ifndef GPUSPK_GEOMETRY_H
#define GPUSPK_GEOMETRY_H

#include "../solver/operator.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_geometry gpuspk_geometry;

/* In x, y, z order. Cell i of an axis covers [origin + i spacing, origin + (i + 1) spacing). */
typedef struct gpuspk_grid {
    size_t size;
    int64_t ndim; /* 2 or 3 */
    double origin[3], spacing[3];
    int64_t shape[3]; /* at most 65,535 each; under 2^31 cells, and in 3-D 2^25 in x by y */
} gpuspk_grid;

#define GPUSPK_GRID_INIT                                                                           \
    {                                                                                              \
        sizeof(gpuspk_grid), 3, {0, 0, 0}, {1, 1, 1}, {                                            \
            1, 1, 1                                                                                \
        }                                                                                          \
    }
void gpuspk_grid_init(gpuspk_grid *grid, size_t size);

/* Either segments, or emitters and receivers. Coordinates are x, y(, z), and are read as f64. */
typedef struct gpuspk_rays {
    size_t size;
    const gpuspk_tensor *segments; /* [rays][2 ndim], with the start first */
    /* Both [n][ndim], for [emitters][receivers] rays, or both [positions][n][ndim], for that many
     * in each position. */
    const gpuspk_tensor *emitters, *receivers;
    const gpuspk_tensor *mask; /* broadcasts over the rays; those with 0 give 0. May be NULL */
} gpuspk_rays;

#define GPUSPK_RAYS_INIT                                                                           \
    { sizeof(gpuspk_rays), NULL, NULL, NULL, NULL }
void gpuspk_rays_init(gpuspk_rays *rays, size_t size);

/* The weight of a cell in a ray. */
typedef enum gpuspk_ray_model {
    GPUSPK_RAY_EXACT = 0,     /* the length inside it; a ray in a face belongs to the upper cell */
    GPUSPK_RAY_BRESENHAM = 1, /* the same for each cell of the line between the ends' cells */
    /* Along the first arrival's path, with values interpolated linearly between cells' centres. */
    GPUSPK_RAY_BENT = 2,
    GPUSPK_RAY_AUTO = 3 /* for an inversion: exact, or bent where that matters */
} gpuspk_ray_model;

typedef struct gpuspk_geometry_options {
    size_t size;
    gpuspk_ray_model model;
    gpuspk_dtype dtype; /* the operator's: GPUSPK_F32 or GPUSPK_F64 */
    double scale;       /* Bresenham's weight; 0: the ray's length over the line's cells */
    /* The volume that bends the rays, as for gpuspk_first_arrivals(). Their paths then stay fixed,
     * so the operator gives this volume's times, and is their derivative by the slowness. */
    const gpuspk_tensor *slowness;
} gpuspk_geometry_options;

#define GPUSPK_GEOMETRY_OPTIONS_INIT                                                               \
    { sizeof(gpuspk_geometry_options), GPUSPK_RAY_EXACT, GPUSPK_F32, 0.0, NULL }
void gpuspk_geometry_options_init(gpuspk_geometry_options *options, size_t size);

typedef struct gpuspk_geometry_report {
    size_t size;
    gpuspk_ray_model model;
    gpuspk_dtype dtype;
    int64_t rays, cells;
    int64_t rays_inside; /* those that are not masked, and have a weight in some cell */
    int64_t bytes;       /* of backend memory that it holds */
} gpuspk_geometry_report;

#define GPUSPK_GEOMETRY_REPORT_INIT                                                                \
    { sizeof(gpuspk_geometry_report), GPUSPK_RAY_EXACT, GPUSPK_DTYPE_AUTO, 0, 0, 0, 0 }
void gpuspk_geometry_report_init(gpuspk_geometry_report *report, size_t size);

/* Sorts fewer than 2^31 rays, and keeps no reference to the tensors. A ray that is not masked must
 * have finite coordinates. A bent one must have its ends in the grid, and ground between them.
 * Waits. */
gpuspk_status gpuspk_geometry_create(gpuspk_context *ctx, const gpuspk_grid *grid,
                                     const gpuspk_rays *rays,
                                     const gpuspk_geometry_options *options,
                                     gpuspk_geometry **geometry);

/* Gives up the caller's reference. Enqueued work on the geometry still completes. */
void gpuspk_geometry_destroy(gpuspk_geometry *geometry);

/* Gives the sizes. */
gpuspk_status gpuspk_geometry_info(const gpuspk_geometry *geometry, gpuspk_geometry_report *report);

/* The operator from volumes to rays. Each cell of the transposed product is accurate relative to
 * its own terms. An input that is not finite leaves its ray's cells not finite. With bent
 * rays it leaves all cells so, and each is accurate relative to the largest input. */
gpuspk_status gpuspk_operator_from_geometry(const gpuspk_geometry *geometry, gpuspk_operator **op);

/* A new matrix of the weights, rays x cells. Waits. */
gpuspk_status gpuspk_geometry_to_sparse(const gpuspk_geometry *geometry, gpuspk_sparse **matrix);

/* New tensors with the paths of bent rays. Ray i runs from its start to its end through the rows
 * offsets[i] to offsets[i + 1] - 1 of `points`, and a masked ray has none. `offsets` is i64 [rays +
 * 1], and `points` f64 [n][ndim]. Waits. */
gpuspk_status gpuspk_geometry_paths(const gpuspk_geometry *geometry, gpuspk_tensor **offsets,
                                    gpuspk_tensor **points);

/* Solves the eikonal equation. Sets `times`, [n][z][y][x] or [n][y][x], to the first arrivals at
 * the cells' centres from `sources`, [n][ndim], which may lie anywhere in the grid. `slowness` is
 * positive, or NaN or infinite for air. Air, and cells that it cuts off, get an infinite time. It
 * computes in f32. Waits. */
gpuspk_status gpuspk_first_arrivals(const gpuspk_grid *grid, const gpuspk_tensor *slowness,
                                    const gpuspk_tensor *sources, gpuspk_tensor *times);

#ifdef __cplusplus
}
#endif
#endif
