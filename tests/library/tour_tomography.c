/* The tour's sections for the tomography family. */
#include "library/tour_sections.h"

/* The rows of A are rays. */
gpuspk_status tour_geometry(tour *t) {
    const gpuspk_grid grid = {sizeof grid, N(3), {-2, -2, -2}, {4, 6, 12}, {N(3), 2, 1}};
    const gpuspk_rays rays = {sizeof rays, .segments = T(A)};
    gpuspk_geometry_report about = GPUSPK_GEOMETRY_REPORT_INIT;
    TRY(gpuspk_geometry_create(P(t->ctx), P(&grid), P(&rays), NULL, P(&t->geometry)));
    TRY(gpuspk_geometry_info(P(t->geometry), P(&about)));
    TRY(gpuspk_geometry_to_sparse(P(t->geometry), P(&t->matrices[0])));
    TRY(gpuspk_operator_from_geometry(P(t->geometry), P(&t->operators[0])));
    TRY(gpuspk_operator_apply(1, t->operators[0], GPUSPK_NO_TRANSPOSE, T(X), 0, T(Y)));
    return gpuspk_operator_apply(1, t->operators[0], GPUSPK_TRANSPOSE, T(X), 1, T(Y));
}

/* The slowness also serves as sources, rays and times. */
gpuspk_status tour_bent_rays(tour *t) {
    const double cells[] = {1, 2, 3, 1, 2, 1, 1, 3};
    const gpuspk_grid grid = {sizeof grid, N(2), {0, 0}, {1, 2}, {N(4), 2}};
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_F64, 2, (int64_t[]){2, 4}, &t->tensors[3]));
    TRY(gpuspk_tensor_write(t->tensors[3], GPUSPK_HOST, cells, sizeof cells));
    TRY(gpuspk_tensor_slice(t->tensors[3], 1, 0, 2, 1, &t->tensors[4]));
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_F64, 3, (int64_t[]){2, 2, 4}, &t->tensors[5]));
    TRY(gpuspk_first_arrivals(P(&grid), T(3), T(4), T(5)));
    TRY(look_at(t, t->tensors[5]));
    const gpuspk_rays rays = {sizeof rays, .segments = t->tensors[3]};
    const gpuspk_geometry_options options = {sizeof options, GPUSPK_RAY_BENT, GPUSPK_F64, 0, T(3)};
    TRY(gpuspk_geometry_create(t->ctx, &grid, &rays, &options, &t->geometry));
    TRY(gpuspk_geometry_to_sparse(t->geometry, &t->matrices[0]));
    TRY(gpuspk_geometry_paths(P(t->geometry), P(&t->tensors[6]), P(&t->tensors[7])));
    TRY(look_at(t, t->tensors[7]));
    gpuspk_inversion_options how = GPUSPK_INVERSION_OPTIONS_INIT;
    gpuspk_grid known = grid;
    gpuspk_image image = GPUSPK_IMAGE_INIT;
    how.model = GPUSPK_RAY_BENT;
    how.lambda = 1;
    how.iterations = 1;
    TRY(gpuspk_tensor_slice(t->tensors[3], 1, 1, 2, 1, &t->tensors[8]));
    TRY(gpuspk_invert(&rays, t->tensors[8], &how, &known, &image, NULL));
    const gpuspk_status status = look_at(t, image.slowness);
    gpuspk_image_release(&image);
    return status;
}

/* Six picks, of which one is a reciprocal and one is missing. */
gpuspk_status tour_inversions(tour *t) {
    const double ends[] = {0, 0, 4, 0, 0, 0, 4, 3, 0, 3, 4, 0, 0, 3, 4, 3, 4, 3, 0, 3, 0, 1, 4, 1};
    const double times[SIDE] = {8, 10.5, 10.4, 8.8, 8.8, -1};
    gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
    gpuspk_image image = GPUSPK_IMAGE_INIT;
    gpuspk_inversion_report about = GPUSPK_INVERSION_REPORT_INIT;
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_F64, 2, (int64_t[]){SIDE, 4}, &t->tensors[3]));
    TRY(gpuspk_tensor_write(t->tensors[3], GPUSPK_HOST, ends, sizeof ends));
    TRY(gpuspk_tensor_write(t->tensors[Y], GPUSPK_HOST, times, sizeof times));
    const gpuspk_rays fitted = {sizeof fitted, .segments = LONE(3)};
    grid.shape[0] = N(2);
    grid.shape[1] = 2;
    TRY(gpuspk_grid_fit(P(&fitted), P(&grid)));
    const gpuspk_rays rays = {sizeof rays, .segments = T(3)};
    TRY(gpuspk_invert(P(&rays), T(Y), NULL, P(&grid), P(&image), &about));
    const gpuspk_status status = look_at(t, image.slowness);
    gpuspk_image_release(&image);
    TRY(status);
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_F32, 3, (int64_t[]){2, 3, 4}, &t->tensors[4]));
    TRY(gpuspk_phantom(2, LONE(4)));
    return look_at(t, t->tensors[4]);
}

/* Picks from tensors go through a table of residuals, an image and its description. */
gpuspk_status tour_surveys(tour *t) {
    const double ends[] = {0, 0, 4, 0, 0, 0, 4, 3, 0, 3, 4, 0, 0, 3, 4, 3},
                 times[] = {8, 10.5, -1, 8.8};
    char table[32], volume[32], cells[32];
    snprintf(table, sizeof table, "%s-picks.csv", t->name);
    snprintf(volume, sizeof volume, "%s-slowness.npy", t->name);
    snprintf(cells, sizeof cells, "%s-cells.csv", t->name);
    gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
    gpuspk_survey_options options = GPUSPK_SURVEY_OPTIONS_INIT;
    gpuspk_inversion_options how = GPUSPK_INVERSION_OPTIONS_INIT;
    gpuspk_survey_outputs to = {sizeof to, cells, .residuals = table};
    gpuspk_survey_report about = GPUSPK_SURVEY_REPORT_INIT;
    grid.shape[0] = grid.shape[1] = 2;
    options.known_grid = &grid;
    options.errors = "0.5";
    how.lambda = 1;
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_F64, 2, (int64_t[]){4, 4}, &t->tensors[3]));
    TRY(gpuspk_tensor_create(t->ctx, GPUSPK_F64, 1, (int64_t[]){4}, &t->tensors[4]));
    TRY(gpuspk_tensor_write(t->tensors[3], GPUSPK_HOST, ends, sizeof ends));
    TRY(gpuspk_tensor_write(t->tensors[4], GPUSPK_HOST, times, sizeof times));
    const gpuspk_rays rays = {sizeof rays, .segments = LONE(3)};
    TRY(gpuspk_survey_create(P(t->ctx), P(&rays), LONE(4), &options, P(&t->surveys[0])));
    TRY(gpuspk_survey_check_outputs(P(t->surveys[0]), P(&to)));
    TRY(gpuspk_survey_invert(P(t->surveys[0]), &how, NULL));
    TRY(gpuspk_survey_save(P(t->surveys[0]), P(&to), NULL));
    TRY(gpuspk_survey_save(t->surveys[0], &(gpuspk_survey_outputs){sizeof to, .output = volume},
                           NULL));
    options.volume = volume;
    TRY(gpuspk_survey_load(P(t->ctx), P(table), &options, P(&t->surveys[1])));
    TRY(gpuspk_survey_project(P(t->surveys[1]), GPUSPK_NO_TRANSPOSE, P(cells), NULL, NULL));
    TRY(gpuspk_survey_load(t->ctx, cells, NULL, &t->surveys[2]));
    TRY(gpuspk_survey_info(P(t->surveys[2]), P(&about)));
    TRY(look_at(t, about.times));
    TRY(gpuspk_survey_info(t->surveys[0], &about));
    absorb(t, about.description, (int64_t)strlen(about.description));
    return GPUSPK_OK;
}
