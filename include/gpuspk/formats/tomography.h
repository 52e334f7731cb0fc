/* Travel-time surveys in files: picks, rays and sensors in, and images, tables and pictures out.
 *
 *     gpuspk_survey *survey;
 *     gpuspk_survey_outputs outputs = GPUSPK_SURVEY_OUTPUTS_INIT;
 *     outputs.output = "slowness.npy";
 *     gpuspk_survey_load(ctx, "picks.sgt", NULL, &survey);
 *     gpuspk_survey_invert(survey, NULL, NULL);
 *     gpuspk_survey_save(survey, &outputs, NULL);
 *     gpuspk_survey_destroy(survey);
 *
 * An input is a table, pyGIMLi's .sgt, GSLIB's .eas, an array as in matrix.h, or FILE.mat:NAME.
 * Reading a MATLAB file opens libmatio and replaces its log function. docs/tomography.md describes
 * the files. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_PUBLIC_H
#define GPUSPK_FORMATS_TOMOGRAPHY_PUBLIC_H

#include "../tomography.h"
#include "matrix.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rays with their times, errors, units and grid, and the image of their last inversion. */
typedef struct gpuspk_survey gpuspk_survey;

/* The pointers may all be NULL, and are read only during the call. */
typedef struct gpuspk_survey_options {
    size_t size;
    /* Files of rays, or of both kinds of sensor, for picks that do not have coordinates. Beside the
     * sensors, `rays` gives pairs of their numbers. */
    const char *rays, *emitters, *receivers;
    const char *mask;   /* a file with 0 for each ray to leave out */
    const char *errors; /* a file, or a number such as 0.8, 0.1ms or 2%; replaces the picks' own */
    /* The file of slowness that gpuspk_survey_project() is to read, or that bends the rays of its
     * transpose. NAME.json beside NAME.npy serves as `grid`, unless that, an origin or a spacing is
     * given. */
    const char *volume;
    /* The NAME.json of an earlier image. It gives the grid and the model, and the rays are
     * converted to its unit of length. */
    const char *grid;
    const gpuspk_grid *known_grid; /* without such a file: what is not to be fitted */
    int32_t model;                 /* a gpuspk_ray_model; negative: that of `grid`, or else auto */
    gpuspk_dtype dtype;     /* of the results; auto: f32 if the input is, and otherwise f64 */
    double scale;           /* as in gpuspk_geometry_options */
    gpuspk_warning_fn note; /* is told what the files were taken to mean, if that is news */
    void *note_user;
    int64_t quantity; /* a gpuspk_quantity; attenuation has its own column in a table of picks */
} gpuspk_survey_options;

#define GPUSPK_SURVEY_OPTIONS_INIT                                                                 \
    {                                                                                              \
        sizeof(gpuspk_survey_options), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -1,         \
            GPUSPK_DTYPE_AUTO, 0.0, NULL, NULL, GPUSPK_QUANTITY_SLOWNESS                           \
    }
void gpuspk_survey_options_init(gpuspk_survey_options *options, size_t size);

/* All that this points to is the survey's, and lasts until it is inverted, projected or destroyed.
 */
typedef struct gpuspk_survey_report {
    size_t size;
    int64_t ndim;
    const gpuspk_rays *rays;
    const gpuspk_tensor *times, *errors; /* with the shape of the rays; either may be NULL */
    const gpuspk_grid *grid;             /* complete after an inversion or a projection */
    const gpuspk_image *image;           /* NULL before an inversion */
    const char *length_unit, *time_unit, *velocity_unit; /* such as "m/ms"; empty if unknown */
    /* The last inversion or projection as a JSON object, or NULL. It has the grid, the model and
     * the units, and for an inversion the fit, the delays and the picks that were set aside. */
    const char *description;
} gpuspk_survey_report;

#define GPUSPK_SURVEY_REPORT_INIT                                                                  \
    { sizeof(gpuspk_survey_report), 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL }
void gpuspk_survey_report_init(gpuspk_survey_report *report, size_t size);

/* The files to save of an inversion. Those that are NULL are left out. */
typedef struct gpuspk_survey_outputs {
    size_t size;
    /* The slowness, in a format of matrix.h. NAME.npy gets its description as NAME.json. A .csv
     * file has each cell's coordinates, velocity and coverage instead, and a .vtk file has those
     * for ParaView. */
    const char *output;
    /* An array with NaN for the picks that were left out, or a table with a line for every pick. */
    const char *residuals;
    const char *png;            /* a picture of the velocity */
    const gpuspk_tensor *truth; /* a slowness on the same grid, to be drawn beside it */
    const char *remarks;        /* a JSON object, whose members are added to NAME.json */
    int64_t depth_down;         /* nonzero: the picture's last axis grows downwards */
    int64_t draw_rays;          /* nonzero: the picture shows up to a thousand rays */
    const char *fit_png;        /* a plot of the picks against the fit */
} gpuspk_survey_outputs;

#define GPUSPK_SURVEY_OUTPUTS_INIT                                                                 \
    { sizeof(gpuspk_survey_outputs), NULL, NULL, NULL, NULL, NULL, 0, 0, NULL }
void gpuspk_survey_outputs_init(gpuspk_survey_outputs *outputs, size_t size);

/* Reads a time for each ray from `picks`, and the other files that the options name. `picks` is
 * NULL for rays without times. GPUSPK_ERROR_ARGUMENT means that the options do not go together, or
 * that nothing gives the rays. Files that do not fit each other give GPUSPK_ERROR_SHAPE. */
gpuspk_status gpuspk_survey_load(gpuspk_context *ctx, const char *picks,
                                 const gpuspk_survey_options *options, gpuspk_survey **survey);

/* Makes a survey of copies of the caller's tensors, so that its results can be saved and drawn.
 * `times` has an element for each ray, or is NULL. The options must name no rays or sensors. */
gpuspk_status gpuspk_survey_create(gpuspk_context *ctx, const gpuspk_rays *rays,
                                   const gpuspk_tensor *times, const gpuspk_survey_options *options,
                                   gpuspk_survey **survey);

/* Frees the survey with its tensors and its image. */
void gpuspk_survey_destroy(gpuspk_survey *survey);

/* Gives the survey's tensors, grid, units and results. */
gpuspk_status gpuspk_survey_info(const gpuspk_survey *survey, gpuspk_survey_report *report);

/* Runs gpuspk_invert() on the survey, which keeps the image. The survey's errors, type and model
 * take the place of those that the options leave at their defaults. `report` may be NULL. */
gpuspk_status gpuspk_survey_invert(gpuspk_survey *survey, const gpuspk_inversion_options *options,
                                   gpuspk_inversion_report *report);

/* Refuses, before the inversion, what gpuspk_survey_save() would refuse after it: a name that gives
 * no format or whose format cannot hold the result, an output that would replace an input or
 * another output, and a NAME.json that describes something else. */
gpuspk_status gpuspk_survey_check_outputs(const gpuspk_survey *survey,
                                          const gpuspk_survey_outputs *outputs);

/* Saves the results of the last inversion. */
gpuspk_status gpuspk_survey_save(const gpuspk_survey *survey, const gpuspk_survey_outputs *outputs,
                                 const gpuspk_save_options *saving);

/* Saves the sums of the options' `volume` along the rays: as an array, or as a table of picks that
 * can be loaded again. GPUSPK_TRANSPOSE saves the backprojection of the survey's times instead. The
 * survey gives up any image that it has. `report` may be NULL. */
gpuspk_status gpuspk_survey_project(gpuspk_survey *survey, gpuspk_orientation orientation,
                                    const char *output, const gpuspk_save_options *saving,
                                    gpuspk_matrix_report *report);

#ifdef __cplusplus
}
#endif
#endif
