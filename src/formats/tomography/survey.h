/* The handle of a survey. It holds its arrays as tensors, which also keep its context alive. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_SURVEY_H
#define GPUSPK_FORMATS_TOMOGRAPHY_SURVEY_H

#include "formats/tomography/picks.h"

/* The files that a survey was read from. */
enum {
    PICKS_FILE,
    VOLUME_FILE,
    GRID_FILE,
    RAYS_FILE,
    EMITTERS_FILE,
    RECEIVERS_FILE,
    MASK_FILE,
    ERRORS_FILE,
    INPUT_FILES
};

struct gpuspk_survey {
    gpuspk_context *ctx;
    char *files[INPUT_FILES]; /* any may be NULL */
    gpuspk_tensor *points[2], *mask, *times, *errors;
    gpuspk_rays rays;
    pick_set about; /* without its arrays, and with the grid and the model of the last result */
    gpuspk_grid known_grid;
    gpuspk_geometry_options weights; /* its dtype is auto if only a volume can tell it */
    bool named_depth;
    phrase velocity_unit;
    gpuspk_image image;
    char *description;
};

#define SURVEY_CALL(survey, work) FORMATS_CALL((survey) ? (survey)->ctx : NULL, work)

/* The survey with its coordinates, mask and times on the host. */
pick_set survey_on_host(scope *sc, const gpuspk_survey *survey);

/* Replaces the last result, and takes the description from the scope. `image` may be NULL. */
void keep_result(scope *sc, gpuspk_survey *survey, const pick_set *s, const gpuspk_image *image,
                 char *description);

/* Refuses outputs, of which there are at most five, that would replace each other or an input. */
void spare_inputs(scope *sc, const gpuspk_survey *survey, const char *const *outputs, int count);

#endif
