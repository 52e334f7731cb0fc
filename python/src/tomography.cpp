/* Ray geometries as operators, and the inversion of travel times. */
#include "binding.h"

using Geometry = Handle<gpuspk_geometry, gpuspk_geometry_destroy>;
using Operator = Handle<gpuspk_operator, gpuspk_operator_destroy>;
using Survey = Handle<gpuspk_survey, gpuspk_survey_destroy>;

static const std::vector<const char *> MODELS = {"exact", "bresenham", "bent", "auto"};

static gpuspk_rays rays_of(const Options &given) {
    gpuspk_rays rays = GPUSPK_RAYS_INIT;
    given.take("segments", rays.segments);
    given.take("emitters", rays.emitters);
    given.take("receivers", rays.receivers);
    given.take("mask", rays.mask);
    return rays;
}

/* The options' "axes" has a dict for each axis, with what is known of it. Its "ndim" is 0 if a
 * file is to tell how many of them count. */
static gpuspk_grid grid_of(const Options &given) {
    gpuspk_grid grid = GPUSPK_GRID_UNKNOWN;
    for (const nb::handle axis : given["axes"]) {
        if (grid.ndim == 3)
            refuse("a grid has two or three axes");
        const Options known(nb::cast<nb::dict>(axis));
        known.take("origin", grid.origin[grid.ndim], Options::ANY);
        known.take("spacing", grid.spacing[grid.ndim]);
        known.take("shape", grid.shape[grid.ndim], 1);
        grid.ndim++;
    }
    given.take("ndim", grid.ndim);
    return grid;
}

/* The origin, the spacing and the shape. */
static nb::tuple fields_of(const gpuspk_grid &grid) {
    nb::list origin, spacing, shape;
    for (int64_t axis = 0; axis < grid.ndim; axis++) {
        origin.append(grid.origin[axis]);
        spacing.append(grid.spacing[axis]);
        shape.append(grid.shape[axis]);
    }
    return nb::make_tuple(origin, spacing, shape);
}

static nb::tuple fit_grid(Context &context, const nb::dict &options) {
    const Options given(options);
    const gpuspk_rays rays = rays_of(given);
    gpuspk_grid grid = grid_of(given);
    context.run([&] { return gpuspk_grid_fit(&rays, &grid); });
    return fields_of(grid);
}

static Geometry create(Context &context, const nb::dict &options) {
    const Options given(options);
    const gpuspk_rays rays = rays_of(given);
    const gpuspk_grid grid = grid_of(given);
    gpuspk_geometry_options chosen = GPUSPK_GEOMETRY_OPTIONS_INIT;
    given.choose("model", chosen.model, MODELS);
    given.take("dtype", chosen.dtype);
    given.take("scale", chosen.scale);
    given.take("slowness", chosen.slowness);
    Geometry geometry(context);
    context.run(
        [&] { return gpuspk_geometry_create(context.ptr, &grid, &rays, &chosen, &geometry.ptr); });
    return geometry;
}

static nb::dict paths(const Geometry &geometry) {
    Tensor offsets(geometry.context), points(geometry.context);
    geometry.context.run(
        [&] { return gpuspk_geometry_paths(geometry.ptr, &offsets.ptr, &points.ptr); });
    nb::dict fields;
    fields["offsets"] = std::move(offsets);
    fields["points"] = std::move(points);
    return fields;
}

static nb::dict first_arrivals(const Tensor &slowness, const Tensor &sources,
                               const nb::dict &options) {
    const gpuspk_grid grid = grid_of(Options(options));
    const gpuspk_tensor_report volume = describe(slowness.ptr);
    const int64_t shape[] = {describe(sources.ptr).shape[0], volume.shape[0], volume.shape[1],
                             volume.shape[2]};
    Tensor times(slowness.context);
    slowness.context.run([&] {
        const gpuspk_status status = gpuspk_tensor_create(
            slowness.context.ptr, volume.dtype == GPUSPK_F32 ? GPUSPK_F32 : GPUSPK_F64,
            volume.ndim == 2 ? 3 : 4, shape, &times.ptr);
        return status == GPUSPK_OK
                   ? gpuspk_first_arrivals(&grid, slowness.ptr, sources.ptr, times.ptr)
                   : status;
    });
    nb::dict fields;
    fields["times"] = std::move(times);
    return fields;
}

static Sparse to_sparse(const Geometry &geometry) {
    Sparse matrix(geometry.context);
    geometry.context.run([&] { return gpuspk_geometry_to_sparse(geometry.ptr, &matrix.ptr); });
    return matrix;
}

static Operator to_operator(const Geometry &geometry) {
    Operator op(geometry.context);
    geometry.context.run([&] { return gpuspk_operator_from_geometry(geometry.ptr, &op.ptr); });
    return op;
}

static Tensor column_of(const Tensor &matrix, int64_t column) {
    const int64_t rows = describe(matrix.ptr).shape[0];
    Tensor slice(matrix.context), vector(matrix.context);
    matrix.context.run([&] {
        const gpuspk_status status =
            gpuspk_tensor_slice(matrix.ptr, 1, column, column + 1, 1, &slice.ptr);
        return status == GPUSPK_OK ? gpuspk_tensor_reshape(slice.ptr, 1, &rows, &vector.ptr)
                                   : status;
    });
    return vector;
}

static void apply_once(const Operator &op, bool transposed, const Tensor &x, const Tensor &y) {
    op.context.run([&] {
        return gpuspk_operator_apply(1, op.ptr, transposed ? GPUSPK_TRANSPOSE : GPUSPK_NO_TRANSPOSE,
                                     x.ptr, 0, y.ptr);
    });
}

/* x and y are vectors, or have a vector in each column. */
static void apply(const Operator &op, bool transposed, const Tensor &x, Tensor &y) {
    const gpuspk_tensor_report about = describe(x.ptr);
    if (about.ndim == 1)
        return apply_once(op, transposed, x, y);
    for (int64_t column = 0; column < about.shape[1]; column++) {
        if (PyErr_CheckSignals() != 0)
            throw nb::python_error();
        apply_once(op, transposed, column_of(x, column), column_of(y, column));
    }
}

static gpuspk_inversion_options inversion_options(const Options &given, Watch &watch) {
    gpuspk_inversion_options chosen = GPUSPK_INVERSION_OPTIONS_INIT;
    given.choose("method", chosen.method, {nullptr, "lsqr", "tv"});
    given.choose("variation", chosen.variation, {"isotropic", "anisotropic"});
    given.choose("model", chosen.model, MODELS);
    given.choose("medium", chosen.medium, {nullptr, "isotropic", "anisotropic"});
    given.take("dtype", chosen.dtype);
    given.take("scale", chosen.scale);
    given.take("lambda_", chosen.lambda);
    given.take("lower", chosen.lower, Options::ANY);
    given.take("upper", chosen.upper, Options::ANY);
    given.take("reference_slowness", chosen.reference_slowness);
    given.take("errors", chosen.errors);
    given.take("tolerance", chosen.tolerance);
    given.take("iterations", chosen.iterations);
    given.take("vertical_weight", chosen.vertical_weight);
    given.take("depth_down", chosen.depth_down);
    given.choose("quantity", chosen.quantity, {"slowness", "attenuation"});
    chosen.progress = Watch::progress;
    chosen.progress_user = &watch;
    return chosen;
}

/* A reference of our own to a tensor that someone else will destroy. */
static Tensor keep(Context &context, const gpuspk_tensor *tensor) {
    const gpuspk_tensor_report about = describe(tensor);
    Tensor view(context);
    context.run([&] {
        return gpuspk_tensor_reshape(tensor, static_cast<int>(about.ndim), about.shape, &view.ptr);
    });
    return view;
}

static nb::dict fields_of(Context &context, const gpuspk_grid &grid, const gpuspk_image &image,
                          const gpuspk_inversion_report &report) {
    nb::dict fields;
    fields["grid"] = fields_of(grid);
    fields["slowness"] = keep(context, image.slowness);
    fields["coverage"] = keep(context, image.coverage);
    fields["uses"] = keep(context, image.uses);
    fields["residuals"] = keep(context, image.residuals);
    fields["shot_delays"] = keep(context, image.shot_delays);
    fields["receiver_delays"] = keep(context, image.receiver_delays);
    fields["lambda_"] = report.lambda;
    fields["iterations"] = report.iterations;
    fields["converged"] = report.stop == GPUSPK_STOP_CONVERGED;
    fields["model"] = MODELS.at(static_cast<size_t>(report.model));
    fields["rms"] = report.rms;
    fields["chi_square"] = report.chi_square;
    return fields;
}

static nb::dict invert(const Tensor &times, const nb::dict &options) {
    const Options given(options);
    Watch watch(given["progress"]);
    const gpuspk_inversion_options chosen = inversion_options(given, watch);
    const gpuspk_rays rays = rays_of(given);
    gpuspk_grid grid = grid_of(given);
    gpuspk_inversion_report report = GPUSPK_INVERSION_REPORT_INIT;
    struct Result {
        gpuspk_image image = GPUSPK_IMAGE_INIT;
        ~Result() {
            gpuspk_image_release(&image);
        }
    } result;
    times.context.run(
        [&] { return gpuspk_invert(&rays, times.ptr, &chosen, &grid, &result.image, &report); },
        &watch);
    return fields_of(times.context, grid, result.image, report);
}

static nb::dict invert_file(Context &context, const nb::dict &options) {
    const Options given(options);
    Watch watch(given["progress"]);
    const gpuspk_inversion_options chosen = inversion_options(given, watch);
    const gpuspk_grid known = grid_of(given);
    gpuspk_survey_options reading = GPUSPK_SURVEY_OPTIONS_INIT;
    gpuspk_inversion_report report = GPUSPK_INVERSION_REPORT_INIT;
    gpuspk_survey_report found = GPUSPK_SURVEY_REPORT_INIT;
    const char *path = nullptr;
    given.take("path", path);
    reading.known_grid = &known;
    reading.dtype = chosen.dtype;
    reading.quantity = chosen.quantity;
    reading.note = Watch::warning;
    reading.note_user = &watch;
    Survey survey(context);
    context.run(
        [&] {
            gpuspk_status status = gpuspk_survey_load(context.ptr, path, &reading, &survey.ptr);
            if (status == GPUSPK_OK)
                status = gpuspk_survey_invert(survey.ptr, &chosen, &report);
            return status == GPUSPK_OK ? gpuspk_survey_info(survey.ptr, &found) : status;
        },
        &watch);
    nb::dict fields = fields_of(context, *found.grid, *found.image, report);
    fields["length_unit"] = text_of(found.length_unit);
    fields["velocity_unit"] = text_of(found.velocity_unit);
    return fields;
}

void bind_tomography(nb::module_ &module) {
    nb::class_<Geometry>(module, "Geometry")
        .def_static("create", create)
        .def("paths", paths)
        .def("to_sparse", to_sparse)
        .def("to_operator", to_operator);
    nb::class_<Operator>(module, "Operator").def("apply", apply);
    module.def("fit_grid", fit_grid);
    module.def("first_arrivals", first_arrivals);
    module.def("invert", invert);
    module.def("invert_file", invert_file);
}
