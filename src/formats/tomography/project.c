/* Projecting a volume in a file along a survey's rays, and backprojecting its times. */
#include "base/dtype.h"
#include "formats/matrix/matrix.h"
#include "formats/tomography/description.h"
#include "formats/tomography/survey.h"
#include "formats/tomography/tables.h"

/* The table of cells that an inversion saves would pass for a volume with four columns. */
static gpuspk_tensor *load_volume(scope *sc, const char *path, gpuspk_dtype dtype) {
    if (gpuspk_has_extension(path, ".csv")) {
        const table_layout layout = find_layout(sc, read_text(sc, path));
        for (int i = 0; layout.names && i < layout.cols; i++)
            if (gpuspk_span_is(layout.names[i], "coverage"))
                scope_refuse(sc,
                             "%s lists the velocities of cells; project the slowness that "
                             "reconstruct saves as .npy",
                             path);
    }
    return load_array(sc, path, dtype);
}

static void adopt_volume(scope *sc, const gpuspk_survey *survey, gpuspk_tensor_report volume,
                         pick_set *s) {
    const char *grid = survey->files[GRID_FILE];
    for (int axis = 0; axis < s->ndim; axis++) {
        const int64_t known = s->grid.shape[axis], cells = volume.shape[s->ndim - 1 - axis];
        if (volume.ndim != s->ndim || cells == 0 || (known != 0 && known != cells))
            scope_fail(sc, GPUSPK_ERROR_SHAPE, "%s has shape %s, which is not the grid's %s%s%s",
                       survey->files[VOLUME_FILE], shape_in_words(volume).text,
                       s->ndim == 2 ? "[y][x]" : "[z][y][x]", grid ? " in " : "", grid ? grid : "");
        s->grid.shape[axis] = cells;
    }
    if (s->weights.dtype == GPUSPK_DTYPE_AUTO)
        s->weights.dtype = common_type(volume.dtype, volume.dtype);
}

/* What the core takes for a wrong argument is here the content of the rays' file. */
static void check_rays(scope *sc, const pick_set *s, gpuspk_status status) {
    scope_check_on(sc, s->source, status == GPUSPK_ERROR_ARGUMENT ? GPUSPK_ERROR_FORMAT : status);
}

static void destroy_geometry(void *geometry) {
    gpuspk_geometry_destroy(geometry);
}

static void destroy_operator(void *op) {
    gpuspk_operator_destroy(op);
}

/* Completes the grid, and refuses one that no ray meets. */
static gpuspk_operator *make_operator(scope *sc, const gpuspk_rays *rays, pick_set *s,
                                      int64_t *rays_inside) {
    gpuspk_rays all = *rays;
    gpuspk_geometry *geometry;
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    gpuspk_operator *op;
    /* A mask does not move the grid, unless it hides coordinates that are not finite. */
    all.mask = NULL;
    const gpuspk_status fitted = gpuspk_grid_fit(&all, &s->grid);
    check_rays(sc, s, fitted == GPUSPK_ERROR_ARGUMENT ? gpuspk_grid_fit(rays, &s->grid) : fitted);
    check_rays(sc, s, gpuspk_geometry_create(sc->ctx, &s->grid, rays, &s->weights, &geometry));
    scope_check(sc, gpuspk_geometry_info(scope_hold(sc, geometry, destroy_geometry), &about));
    if (about.rays_inside == 0)
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "no ray of %s meets the grid; check its origin, spacing and shape, and the mask",
                   s->source);
    *rays_inside = about.rays_inside;
    scope_check(sc, gpuspk_operator_from_geometry(geometry, &op));
    return scope_hold(sc, op, destroy_operator);
}

static void project(scope *sc, gpuspk_survey *survey, gpuspk_orientation orientation,
                    const char *output, const gpuspk_save_options *saving,
                    gpuspk_matrix_report *report) {
    const bool back = orientation == GPUSPK_TRANSPOSE;
    SCOPE_REQUIRE(sc, survey);
    if (back ? !survey->times : orientation != GPUSPK_NO_TRANSPOSE || !survey->files[VOLUME_FILE])
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "a projection needs a survey with a volume, and its transpose one with times");
    take_save_options(sc, saving);
    check_matrix_output(sc, output);
    spare_inputs(sc, survey, &output, 1);
    pick_set s = survey_on_host(sc, survey);
    s.grid = survey->known_grid;
    s.weights = survey->weights;
    const gpuspk_tensor *in = back ? tensor_of_values(sc, s.weights.dtype, &s.rays, s.times.values)
                                   : load_volume(sc, survey->files[VOLUME_FILE], s.weights.dtype);
    if (!back)
        adopt_volume(sc, survey, tensor_info(sc, in), &s);
    s.weights.model = s.weights.model == GPUSPK_RAY_AUTO ? GPUSPK_RAY_EXACT : s.weights.model;
    if (s.weights.model == GPUSPK_RAY_BENT && !survey->files[VOLUME_FILE])
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "the transpose along bent rays needs the slowness that bends them; give "
                   "options.volume, or options.model exact");
    if (s.weights.model == GPUSPK_RAY_BENT)
        s.weights.slowness =
            back ? load_volume(sc, survey->files[VOLUME_FILE], s.weights.dtype) : in;
    if (back && s.weights.slowness)
        adopt_volume(sc, survey, tensor_info(sc, s.weights.slowness), &s);
    int64_t rays_inside;
    gpuspk_operator *op = make_operator(sc, &survey->rays, &s, &rays_inside);
    gpuspk_tensor_report result = back ? volume_shape(&s.grid) : s.rays;
    const bool as_picks = !back && is_table_output(output);
    result.dtype = s.weights.dtype;
    if (!as_picks)
        check_output_holds(sc, output, result, false);
    const matrix out = {.dense = tensor_of_values(sc, result.dtype, &result, NULL)};
    scope_check(sc, gpuspk_operator_apply(1, op, orientation, in, 0, out.dense));
    char *description = describe_projection(sc, &s, rays_inside);
    const gpuspk_matrix_report about = describe_matrix(sc, out);
    SCOPE_EXPORT(sc, about, report);
    if (as_picks)
        save_times(sc, &s, out.dense, output);
    else
        save_matrix(sc, out, output);
    s.weights.slowness = NULL;
    keep_result(sc, survey, &s, NULL, description);
}

gpuspk_status gpuspk_survey_project(gpuspk_survey *survey, gpuspk_orientation orientation,
                                    const char *output, const gpuspk_save_options *saving,
                                    gpuspk_matrix_report *report) {
    SURVEY_CALL(survey, project(sc, survey, orientation, output, saving, report));
}
