/* Saving the results of an inversion, and checking their names beforehand. */
#include "formats/matrix/matrix.h"
#include "formats/tomography/description.h"
#include "formats/tomography/fit_plot.h"
#include "formats/tomography/picture.h"
#include "formats/tomography/survey.h"
#include "formats/tomography/tables.h"
#include "formats/tomography/vtk.h"

#include <unistd.h>

PUBLIC_STRUCT(gpuspk_survey_outputs, GPUSPK_SURVEY_OUTPUTS_INIT, fit_png);

static void check_picture(scope *sc, const char *option, const char *path) {
    if (path && !gpuspk_has_extension(path, ".png") && !is_stream(path))
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "options.%s writes a PNG picture, so its name must end in .png, unlike %s",
                   option, path);
}

/* Before an inversion, an axis of the grid whose length is still to be fitted counts as one cell.
 */
static void check_formats(scope *sc, const pick_set *s, const gpuspk_survey_outputs *to) {
    gpuspk_tensor_report volume = {.dtype = s->weights.dtype, .ndim = s->ndim}, rays = s->rays;
    for (int axis = 0; axis < s->ndim; axis++)
        volume.shape[s->ndim - 1 - axis] = max64(s->grid.shape[axis], 1);
    rays.dtype = s->weights.dtype;
    const bool as_matrix = to->output && !gpuspk_has_extension(to->output, ".vtk");
    if (as_matrix)
        check_matrix_output(sc, to->output);
    if (as_matrix && !gpuspk_has_extension(to->output, ".csv"))
        check_output_holds(sc, to->output, volume, false);
    if (to->residuals)
        check_matrix_output(sc, to->residuals);
    if (to->residuals && !is_table_output(to->residuals))
        check_output_holds(sc, to->residuals, rays, false);
    check_picture(sc, "png", to->png);
    check_picture(sc, "fit_png", to->fit_png);
}

static gpuspk_survey_outputs checked_outputs(scope *sc, const gpuspk_survey *survey,
                                             const gpuspk_survey_outputs *outputs) {
    gpuspk_survey_outputs to = GPUSPK_SURVEY_OUTPUTS_INIT;
    SCOPE_REQUIRE(sc, survey);
    SCOPE_REQUIRE(sc, outputs);
    SCOPE_IMPORT(sc, to, outputs);
    const char *description = to.output ? description_of(sc, to.output) : NULL;
    spare_inputs(sc, survey,
                 (const char *[]){to.output, description, to.residuals, to.png, to.fit_png}, 5);
    check_formats(sc, &survey->about, &to);
    if (description && access(description, F_OK) == 0 && !describes_reconstruction(description))
        scope_fail(sc, GPUSPK_ERROR_IO,
                   "%s describes no reconstruction, and would be replaced along with %s; choose "
                   "another name",
                   description, to.output);
    return to;
}

gpuspk_status gpuspk_survey_check_outputs(const gpuspk_survey *survey,
                                          const gpuspk_survey_outputs *outputs) {
    SURVEY_CALL(survey, (void)checked_outputs(sc, survey, outputs));
}

static void destroy_geometry(void *geometry) {
    gpuspk_geometry_destroy(geometry);
}

/* An even sample of the rays that were used. */
static polylines sample_rays(scope *sc, const pick_set *s, const gpuspk_image *found) {
    enum { MOST_RAYS = 1000 };
    const uint8_t *uses = elements_of(sc, found->uses);
    const int64_t every = ceil_div(s->rays.elements, MOST_RAYS), width = 2 * (int64_t)s->ndim;
    double *ends = scope_memory(sc, MOST_RAYS * width, sizeof *ends);
    int64_t *offsets = scope_memory(sc, MOST_RAYS + 1, sizeof *offsets), count = 0;
    for (int64_t ray = 0, used = 0; ray < s->rays.elements; ray++)
        if (uses[ray] == GPUSPK_PICK_USED && used++ % every == 0) {
            for (int i = 0; i < width; i++)
                ends[count * width + i] = ray_point(s, ray, i / s->ndim)[i % s->ndim];
            count++;
            offsets[count] = 2 * count;
        }
    if (s->weights.model != GPUSPK_RAY_BENT)
        return (polylines){count, offsets, ends};
    const gpuspk_rays rays = {
        sizeof rays, .segments = new_tensor(sc, GPUSPK_F64, 2, (int64_t[]){count, width}, ends)};
    const gpuspk_geometry_options options = {sizeof options, GPUSPK_RAY_BENT, GPUSPK_F32, 0,
                                             found->slowness};
    gpuspk_geometry *geometry;
    matrix paths[2] = {{0}};
    scope_check(sc, gpuspk_geometry_create(sc->ctx, &s->grid, &rays, &options, &geometry));
    scope_check(sc, gpuspk_geometry_paths(scope_hold(sc, geometry, destroy_geometry),
                                          &paths[0].dense, &paths[1].dense));
    hold_matrix(sc, paths[0]);
    hold_matrix(sc, paths[1]);
    return (polylines){count, elements_of(sc, paths[0].dense), elements_of(sc, paths[1].dense)};
}

static void draw(scope *sc, const pick_set *s, const gpuspk_image *found,
                 const gpuspk_survey_outputs *to) {
    const double *coverage = array_of_tensor(sc, found->coverage).values;
    const bool down = to->depth_down || s->depth_down;
    const image shown[] = {
        {s, to->truth ? array_of_tensor(sc, to->truth).values : NULL, coverage, down, "truth", {0}},
        {s, array_of_tensor(sc, found->slowness).values, coverage, down, to->truth ? "found" : NULL,
         to->draw_rays ? sample_rays(sc, s, found) : (polylines){0}}};
    draw_images(sc, to->truth ? shown : shown + 1, to->truth ? 2 : 1, to->png);
}

static void save(scope *sc, const gpuspk_survey *survey, const gpuspk_survey_outputs *outputs,
                 const gpuspk_save_options *saving) {
    const gpuspk_survey_outputs to = checked_outputs(sc, survey, outputs);
    const gpuspk_image *found = &survey->image;
    take_save_options(sc, saving);
    use_c_locale(sc);
    if (!found->slowness)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "the survey has not been inverted");
    const pick_set s = survey_on_host(sc, survey);
    if (to.truth && tensor_info(sc, to.truth).elements != volume_shape(&s.grid).elements)
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "the truth has shape %s, and the image %s",
                   shape_in_words(tensor_info(sc, to.truth)).text,
                   shape_in_words(volume_shape(&s.grid)).text);
    const char *text = with_remarks(sc, survey->description, to.remarks);
    if (to.output && gpuspk_has_extension(to.output, ".csv"))
        save_cells(sc, &s, found, to.output);
    else if (to.output && gpuspk_has_extension(to.output, ".vtk"))
        save_vtk(sc, &s, found, to.output);
    else if (to.output)
        save_matrix(sc, (matrix){.dense = found->slowness}, to.output);
    if (to.output && description_of(sc, to.output))
        save_bytes(sc, text, (int64_t)strlen(text), description_of(sc, to.output));
    if (to.residuals)
        save_residuals(sc, &s, found, to.residuals);
    if (to.png)
        draw(sc, &s, found, &to);
    if (to.fit_png)
        draw_fit(sc, &s, found, to.fit_png);
}

gpuspk_status gpuspk_survey_save(const gpuspk_survey *survey, const gpuspk_survey_outputs *outputs,
                                 const gpuspk_save_options *saving) {
    SURVEY_CALL(survey, save(sc, survey, outputs, saving));
}
