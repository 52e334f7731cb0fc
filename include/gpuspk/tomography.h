/* From travel times along straight or bent rays to an image of slowness, as one job.
 *
 *     gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
 *     gpuspk_image image = GPUSPK_IMAGE_INIT;
 *     gpuspk_invert(&rays, times, NULL, &grid, &image, NULL);
 *     gpuspk_tensor_save(image.slowness, "slowness.npy", NULL);
 *     gpuspk_image_release(&image);
 *
 * Without a lambda the job also merges repeated and reciprocal picks, sets wrong picks aside, and
 * estimates anisotropy and the delays of shots and receivers. With one it minimises the objective
 * of solver.h over every pick that is not missing. docs/tomography.md describes the rules. */
#ifndef GPUSPK_TOMOGRAPHY_H
#define GPUSPK_TOMOGRAPHY_H

#include "solver.h"
#include "team.h"
#include "tomography/geometry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An origin or a spacing of this value, and a shape of 0, are left to be fitted. */
#define GPUSPK_FITTED DBL_MAX

#define GPUSPK_GRID_UNKNOWN                                                                        \
    {                                                                                              \
        sizeof(gpuspk_grid), 0, {GPUSPK_FITTED, GPUSPK_FITTED, GPUSPK_FITTED},                     \
            {GPUSPK_FITTED, GPUSPK_FITTED, GPUSPK_FITTED}, {                                       \
            0, 0, 0                                                                                \
        }                                                                                          \
    }

/* What is known of the medium. Between boreholes, anisotropy has almost the times of a delay that
 * all shots share. */
typedef enum gpuspk_medium {
    GPUSPK_MEDIUM_AUTO = 0,       /* the picks decide, and are refused where they cannot */
    GPUSPK_MEDIUM_ISOTROPIC = 1,  /* no anisotropy is estimated */
    GPUSPK_MEDIUM_ANISOTROPIC = 2 /* no delay of all shots is estimated */
} gpuspk_medium;

/* What the data are sums of. */
typedef enum gpuspk_quantity {
    GPUSPK_QUANTITY_SLOWNESS = 0,
    /* Or anything else that adds up along straight rays. Data and cells may have either sign. */
    GPUSPK_QUANTITY_ATTENUATION = 1
} gpuspk_quantity;

typedef struct gpuspk_inversion_options {
    size_t size;
    gpuspk_method method; /* GPUSPK_METHOD_LSQR or GPUSPK_METHOD_TV */
    gpuspk_variation variation;
    gpuspk_ray_model model;      /* GPUSPK_RAY_AUTO is exact if lambda is given */
    gpuspk_dtype dtype;          /* GPUSPK_DTYPE_AUTO: f32 if the times are, and otherwise f64 */
    double scale;                /* as in gpuspk_geometry_options */
    double lambda;               /* negative: choose it */
    double lower, upper;         /* for TV or bent rays: bounds on the slowness */
    double reference_slowness;   /* the times are differences from this uniform medium; 0: none */
    const gpuspk_tensor *errors; /* the picks' standard errors, one for each or for all; or NULL */
    double tolerance;            /* of the last solution, as in gpuspk_solver_options */
    int64_t iterations;          /* the most for the last solution; negative: it must converge */
    gpuspk_progress_fn progress; /* counts thousandths of the job; may be NULL */
    void *progress_user;
    /* Processes that make the same call divide the rays among them, and all get the result. */
    int64_t rank, ranks;
    gpuspk_sum_fn sum; /* needed if ranks is above 1 */
    void *sum_user;
    int64_t medium; /* a gpuspk_medium */
    /* The weight of the steps along the last axis, beside 1 for the others. 0: 1, or less below a
     * surface. Straight rays take one only with LSQR. */
    double vertical_weight;
    int64_t depth_down; /* nonzero: the ground below a surface has the larger last coordinates */
    int64_t quantity;   /* a gpuspk_quantity */
} gpuspk_inversion_options;

#define GPUSPK_INVERSION_OPTIONS_INIT                                                              \
    {                                                                                              \
        sizeof(gpuspk_inversion_options), GPUSPK_METHOD_LSQR, GPUSPK_VARIATION_ISOTROPIC,          \
            GPUSPK_RAY_AUTO, GPUSPK_DTYPE_AUTO, 0.0, -1.0, -DBL_MAX, DBL_MAX, 0.0, NULL, 1e-6, -1, \
            NULL, NULL, 0, 1, NULL, NULL, GPUSPK_MEDIUM_AUTO, 0.0, 0, GPUSPK_QUANTITY_SLOWNESS     \
    }
void gpuspk_inversion_options_init(gpuspk_inversion_options *options, size_t size);

/* What became of a pick. */
typedef enum gpuspk_pick_use {
    GPUSPK_PICK_USED = 0,
    GPUSPK_PICK_MASKED = 1,
    GPUSPK_PICK_MISSING = 2, /* not finite, or a marker such as 0, -1 or 9999 */
    GPUSPK_PICK_OUTSIDE = 3, /* its ray has no length in the grid */
    GPUSPK_PICK_WRONG = 4    /* the other picks contradict it */
} gpuspk_pick_use;

/* A call overwrites the tensors with new ones, which gpuspk_image_release() gives up. */
typedef struct gpuspk_image {
    size_t size;
    gpuspk_tensor *slowness, *coverage; /* volumes; the latter is the length of ray in each cell */
    /* These have the shape of the rays. */
    gpuspk_tensor *uses;      /* a gpuspk_pick_use, as u8 */
    gpuspk_tensor *residuals; /* the time less its fitted parts; NaN if the ray has none */
    gpuspk_tensor *shot_delays, *receiver_delays; /* the part of the time that each end adds */
    gpuspk_tensor *anisotropy;                    /* the part that the ray's direction adds */
} gpuspk_image;

#define GPUSPK_IMAGE_INIT                                                                          \
    { sizeof(gpuspk_image), NULL, NULL, NULL, NULL, NULL, NULL, NULL }
void gpuspk_image_init(gpuspk_image *image, size_t size);

/* What set lambda. */
typedef enum gpuspk_lambda_rule {
    GPUSPK_LAMBDA_GIVEN = 0,
    GPUSPK_LAMBDA_CROSS_VALIDATION = 1,
    GPUSPK_LAMBDA_CHI_SQUARE = 2, /* the image fits the picks as well as their errors say */
    GPUSPK_LAMBDA_POSITIVITY = 3  /* a smaller one leaves some cell with hardly any slowness */
} gpuspk_lambda_rule;

typedef struct gpuspk_inversion_report {
    size_t size;
    gpuspk_lambda_rule lambda_from;
    gpuspk_stop stop;   /* of the last solution */
    int64_t iterations; /* of the last solution */
    double lambda;
    int64_t picks, missing, outside, wrong; /* by their use; `picks` are those used */
    int64_t repeats;                        /* used picks that were merged with another */
    int64_t delayed_shots, delayed_receivers;
    double constant_slowness; /* the one that fits the used picks best */
    double rms_before, rms;   /* the misfit of the used picks, at that constant and in the end */
    double chi_square;        /* the mean square of the residuals over the errors; 0 without them */
    double objective;         /* the method's, as in solver.h */
    double anisotropy;  /* the range of the slowness over the rays' directions, as a share; or 0 */
    int64_t model;      /* the gpuspk_ray_model of the image */
    int64_t on_surface; /* 1 if the sensors lie on a surface, above which the slowness is NaN */
    /* With GPUSPK_RAY_AUTO: by how many times the picks' errors bending changes the times through
     * the straight-ray image. 0 if that was not measured. */
    double bending;
} gpuspk_inversion_report;

#define GPUSPK_INVERSION_REPORT_INIT                                                               \
    {                                                                                              \
        sizeof(gpuspk_inversion_report), GPUSPK_LAMBDA_GIVEN, GPUSPK_STOP_NONE, 0, 0.0, 0, 0, 0,   \
            0, 0, 0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, GPUSPK_RAY_EXACT, 0, 0.0                     \
    }
void gpuspk_inversion_report_init(gpuspk_inversion_report *report, size_t size);

/* Completes a grid that started as GPUSPK_GRID_UNKNOWN, so that it holds the ends of all rays that
 * are not masked. Fitted cells are square, and about as many as those rays, from 100 to 128^3.
 * Waits. */
gpuspk_status gpuspk_grid_fit(const gpuspk_rays *rays, gpuspk_grid *grid);

/* Fits slowness to `times`, which has an element for each ray. What `grid` leaves unknown is fitted
 * around the distinct picks that are not missing, and written back. `report` may be NULL. Waits.
 *
 * GPUSPK_ERROR_NO_SOLUTION means that the picks have no such image, and the message says why: the
 * sensors lie along a surface but the rays are straight, the fit stays ten times above the errors,
 * over a quarter of the picks are wrong, delays and anisotropy explain them equally well, or a
 * given lambda leaves a slowness that is not positive. */
gpuspk_status gpuspk_invert(const gpuspk_rays *rays, const gpuspk_tensor *times,
                            const gpuspk_inversion_options *options, gpuspk_grid *grid,
                            gpuspk_image *image, gpuspk_inversion_report *report);

/* Destroys the tensors, and sets them to NULL. `image` may be NULL. */
void gpuspk_image_release(gpuspk_image *image);

/* Fills a volume [z][y][x] with a phantom for trials: a body with three round inclusions, in a box
 * half as deep as it is wide. The values are differences of up to 5% from `background`, and 0
 * outside the body. Waits. */
gpuspk_status gpuspk_phantom(double background, gpuspk_tensor *volume);

#ifdef __cplusplus
}
#endif
#endif
