#include "formats/tomography/survey.h"
#include "base/dtype.h"
#include "formats/files.h"
#include "formats/tensors.h"
#include "formats/tomography/description.h"

#include <stdlib.h>

PUBLIC_STRUCT(gpuspk_survey_options, GPUSPK_SURVEY_OPTIONS_INIT, quantity);
PUBLIC_STRUCT(gpuspk_survey_report, GPUSPK_SURVEY_REPORT_INIT, description);

void gpuspk_survey_destroy(gpuspk_survey *survey) {
    if (!survey)
        return;
    gpuspk_tensor *const tensors[] = {survey->points[0], survey->points[1], survey->mask,
                                      survey->times, survey->errors};
    for (int i = 0; i < GPUSPK_COUNT(tensors); i++)
        gpuspk_tensor_destroy(tensors[i]);
    for (int i = 0; i < INPUT_FILES; i++)
        free(survey->files[i]);
    gpuspk_image_release(&survey->image);
    free(survey->description);
    free(survey);
}

static void destroy_survey(void *survey) {
    gpuspk_survey_destroy(survey);
}

static gpuspk_survey_options take_options(scope *sc, const gpuspk_survey_options *options) {
    gpuspk_survey_options given = GPUSPK_SURVEY_OPTIONS_INIT;
    SCOPE_REQUIRE(sc, sc->ctx);
    SCOPE_IMPORT(sc, given, options);
    if (!given.emitters != !given.receivers)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "give either options.rays, or both options.emitters and options.receivers");
    if (given.model > GPUSPK_RAY_BENT)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "options.model is %d, which is no model",
                   given.model);
    if (given.dtype != GPUSPK_DTYPE_AUTO && given.dtype != GPUSPK_F32 && given.dtype != GPUSPK_F64)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "options.dtype must be f32 or f64");
    if (given.scale != 0 && (given.model != GPUSPK_RAY_BRESENHAM || !(given.scale > 0)))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "options.scale takes a positive number, and needs options.model bresenham");
    sc->warning = given.note;
    sc->warning_user = given.note_user;
    use_c_locale(sc);
    return given;
}

/* The file that gives the grid, or NULL. */
static const char *grid_file(scope *sc, const gpuspk_survey_options *given, const pick_set *s) {
    if (given->grid || !given->volume)
        return given->grid;
    for (int axis = 0; axis < s->ndim; axis++)
        if (s->grid.origin[axis] != GPUSPK_FITTED || s->grid.spacing[axis] != GPUSPK_FITTED)
            return NULL;
    const char *beside = description_of(sc, given->volume);
    if (!beside || !describes_grid(beside))
        return NULL;
    scope_warn(sc, "the grid is that of %s", beside);
    return beside;
}

static void settle_grid(scope *sc, gpuspk_survey_options *given, pick_set *s) {
    s->grid = (gpuspk_grid)GPUSPK_GRID_UNKNOWN;
    s->weights = (gpuspk_geometry_options)GPUSPK_GEOMETRY_OPTIONS_INIT;
    SCOPE_IMPORT(sc, s->grid, given->known_grid);
    s->weights.model = GPUSPK_RAY_AUTO;
    given->grid = grid_file(sc, given, s);
    if (given->grid)
        read_description(sc, given->grid, given->model >= 0, s);
    if (given->model >= 0)
        s->weights.model = (gpuspk_ray_model)given->model;
    if (given->scale != 0 || (given->model >= 0 && given->model != GPUSPK_RAY_BRESENHAM))
        s->weights.scale = given->scale;
    s->weights.dtype = given->dtype;
    if (given->dtype == GPUSPK_DTYPE_AUTO && s->times.values)
        s->weights.dtype = common_type(s->times.about.dtype, s->times.about.dtype);
}

/* A tensor for the survey to own, or NULL without values. */
static gpuspk_tensor *upload(scope *sc, gpuspk_dtype dtype, const gpuspk_tensor_report *shape,
                             const double *values) {
    return values ? scope_give(sc, tensor_of_values(sc, dtype, shape, values)) : NULL;
}

static gpuspk_survey *new_survey(scope *sc, const char *picks, gpuspk_survey_options given,
                                 pick_set s) {
    settle_grid(sc, &given, &s);
    gpuspk_survey *survey = scope_give(sc, scope_memory(sc, 1, sizeof *survey));
    scope_undo(sc, survey, destroy_survey);
    const char *const files[INPUT_FILES] = {picks,      given.volume,   given.grid,
                                            given.rays, given.emitters, given.receivers,
                                            given.mask, given.errors};
    for (int i = 0; i < INPUT_FILES; i++)
        survey->files[i] = files[i] ? scope_give(sc, scope_text(sc, "%s", files[i])) : NULL;
    for (int i = 0; i < 2; i++)
        survey->points[i] = upload(sc, GPUSPK_F64, &s.points[i].about, s.points[i].values);
    survey->mask = upload(sc, GPUSPK_U8, &s.rays, s.mask);
    survey->times = upload(sc, GPUSPK_F64, &s.rays, s.times.values);
    survey->errors = upload(sc, GPUSPK_F64, &s.rays, s.errors);
    gpuspk_tensor *const *points = survey->points;
    survey->rays = (gpuspk_rays){sizeof(gpuspk_rays), points[1] ? NULL : points[0],
                                 points[1] ? points[0] : NULL, points[1], survey->mask};
    survey->ctx = sc->ctx;
    survey->known_grid = s.grid;
    survey->weights = s.weights;
    survey->named_depth = s.depth_down;
    survey->velocity_unit = velocity_unit(&s);
    s.points[0].values = s.points[1].values = s.mask = s.times.values = s.errors = NULL;
    s.source = given.rays       ? survey->files[RAYS_FILE]
               : given.emitters ? survey->files[EMITTERS_FILE]
               : picks          ? survey->files[PICKS_FILE]
                                : "the survey";
    survey->about = s;
    return survey;
}

static void load(scope *sc, const char *picks, const gpuspk_survey_options *options,
                 gpuspk_survey **survey) {
    SCOPE_REQUIRE(sc, survey);
    const gpuspk_survey_options given = take_options(sc, options);
    *survey = new_survey(sc, picks, given, read_picks(sc, &given, picks));
}

gpuspk_status gpuspk_survey_load(gpuspk_context *ctx, const char *picks,
                                 const gpuspk_survey_options *options, gpuspk_survey **survey) {
    FORMATS_CALL(ctx, load(sc, picks, options, survey));
}

static void create(scope *sc, const gpuspk_rays *rays, const gpuspk_tensor *times,
                   const gpuspk_survey_options *options, gpuspk_survey **survey) {
    gpuspk_rays ours = GPUSPK_RAYS_INIT;
    SCOPE_REQUIRE(sc, rays);
    SCOPE_REQUIRE(sc, survey);
    SCOPE_IMPORT(sc, ours, rays);
    const gpuspk_survey_options given = take_options(sc, options);
    if (given.rays || given.emitters || !ours.emitters != !ours.receivers ||
        !ours.segments == !ours.emitters)
        scope_fail(
            sc, GPUSPK_ERROR_ARGUMENT,
            "the rays need either segments, or emitters and receivers, and no files of those");
    *survey = new_survey(sc, NULL, given, copy_picks(sc, &given, &ours, times));
}

gpuspk_status gpuspk_survey_create(gpuspk_context *ctx, const gpuspk_rays *rays,
                                   const gpuspk_tensor *times, const gpuspk_survey_options *options,
                                   gpuspk_survey **survey) {
    FORMATS_CALL(ctx, create(sc, rays, times, options, survey));
}

static void give_info(scope *sc, const gpuspk_survey *survey, gpuspk_survey_report *report) {
    SCOPE_REQUIRE(sc, survey);
    SCOPE_REQUIRE(sc, report);
    const pick_set *s = &survey->about;
    gpuspk_survey_report about = {sizeof about,
                                  s->ndim,
                                  &survey->rays,
                                  survey->times,
                                  survey->errors,
                                  &s->grid,
                                  survey->image.slowness ? &survey->image : NULL,
                                  s->length_unit.name,
                                  s->time_unit.name,
                                  survey->velocity_unit.text,
                                  survey->description};
    SCOPE_EXPORT(sc, about, report);
}

gpuspk_status gpuspk_survey_info(const gpuspk_survey *survey, gpuspk_survey_report *report) {
    SURVEY_CALL(survey, give_info(sc, survey, report));
}

pick_set survey_on_host(scope *sc, const gpuspk_survey *survey) {
    pick_set s = survey->about;
    for (int i = 0; i < 2 && survey->points[i]; i++)
        s.points[i].values = elements_of(sc, survey->points[i]);
    s.mask = survey->mask ? array_of_tensor(sc, survey->mask).values : NULL;
    s.times.values = survey->times ? elements_of(sc, survey->times) : NULL;
    return s;
}

void keep_result(scope *sc, gpuspk_survey *survey, const pick_set *s, const gpuspk_image *image,
                 char *description) {
    gpuspk_image_release(&survey->image);
    if (image)
        survey->image = *image;
    free(survey->description);
    survey->description = scope_give(sc, description);
    survey->about.grid = s->grid;
    survey->about.weights = s->weights;
    survey->about.depth_down = s->depth_down;
    survey->about.attenuation = s->attenuation;
    survey->about.on_surface = s->on_surface;
    survey->velocity_unit = velocity_unit(s);
}

void spare_inputs(scope *sc, const gpuspk_survey *survey, const char *const *outputs, int count) {
    const char *paths[5 + INPUT_FILES];
    for (int i = 0; i < count + INPUT_FILES; i++)
        paths[i] = i < count ? outputs[i] : survey->files[i - count];
    scope_check(sc, gpuspk_check_outputs(paths, count, count + INPUT_FILES));
}

static void release_image(void *image) {
    gpuspk_image_release(image);
}

static void invert(scope *sc, gpuspk_survey *survey, const gpuspk_inversion_options *options,
                   gpuspk_inversion_report *report) {
    gpuspk_inversion_options chosen = GPUSPK_INVERSION_OPTIONS_INIT;
    gpuspk_inversion_report about = GPUSPK_INVERSION_REPORT_INIT;
    SCOPE_REQUIRE(sc, survey);
    SCOPE_IMPORT(sc, chosen, options);
    if (!survey->times)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "the survey has no times");
    if (!chosen.errors && survey->about.relative_errors && chosen.reference_slowness != 0)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "the errors are shares, which may be of the differences or of the whole times; "
                   "give them as times");
    chosen.errors = chosen.errors ? chosen.errors : survey->errors;
    chosen.dtype = chosen.dtype != GPUSPK_DTYPE_AUTO ? chosen.dtype : survey->weights.dtype;
    /* Exact rays were the default of options that ended before the vertical weight. */
    const bool early =
        options && options->size <= offsetof(gpuspk_inversion_options, vertical_weight);
    if (chosen.scale == 0 &&
        (chosen.model == GPUSPK_RAY_AUTO || (early && chosen.model == GPUSPK_RAY_EXACT))) {
        chosen.model = survey->weights.model;
        chosen.scale = survey->weights.scale;
    }
    chosen.depth_down |= survey->named_depth;
    gpuspk_grid grid = survey->known_grid;
    gpuspk_image *found = scope_memory(sc, 1, sizeof *found);
    *found = (gpuspk_image)GPUSPK_IMAGE_INIT;
    scope_undo(sc, found, release_image);
    scope_check_on(sc, survey->files[PICKS_FILE],
                   gpuspk_invert(&survey->rays, survey->times, &chosen, &grid, found, &about));
    pick_set s = survey_on_host(sc, survey);
    s.grid = grid;
    s.depth_down = chosen.depth_down;
    s.attenuation = chosen.quantity == GPUSPK_QUANTITY_ATTENUATION;
    s.on_surface = about.on_surface;
    s.weights = (gpuspk_geometry_options){sizeof s.weights, (gpuspk_ray_model)about.model,
                                          chosen.dtype, chosen.scale, NULL};
    char *description = describe_inversion(sc, &s, &chosen, found, &about);
    SCOPE_EXPORT(sc, about, report);
    keep_result(sc, survey, &s, found, description);
}

gpuspk_status gpuspk_survey_invert(gpuspk_survey *survey, const gpuspk_inversion_options *options,
                                   gpuspk_inversion_report *report) {
    SURVEY_CALL(survey, invert(sc, survey, options, report));
}
