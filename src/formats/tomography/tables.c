#include "formats/tomography/tables.h"
#include "formats/matrix/matrix.h"

#include <math.h>

typedef struct {
    const pick_set *s;
    const double *slowness, *coverage;
} cell_table;

static gpuspk_status write_cells(gpuspk_output *output, const void *content) {
    const cell_table *table = content;
    const gpuspk_grid *grid = &table->s->grid;
    const int64_t cells = volume_shape(grid).elements;
    const phrase in = velocity_unit(table->s);
    for (int axis = 0; axis < grid->ndim; axis++)
        TRY(gpuspk_output_text(output, "%c,", table->s->axes[axis]));
    TRY(gpuspk_output_text(output, "%s,coverage%s\n", quantity_name(table->s),
                           *in.text ? ",velocity_unit" : ""));
    for (int64_t i = 0; i < cells; i++) {
        for (int64_t axis = 0, rest = i; axis < grid->ndim; rest /= grid->shape[axis++])
            TRY(gpuspk_output_text(output, "%.15g,",
                                   grid->origin[axis] + ((double)(rest % grid->shape[axis]) + 0.5) *
                                                            grid->spacing[axis]));
        TRY(gpuspk_output_text(output, "%.9g,%.9g%s%s\n", shown_value(table->s, table->slowness[i]),
                               table->coverage[i], *in.text ? "," : "", in.text));
        if (i % 4096 == 0)
            TRY(gpuspk_output_progress(output, i, cells));
    }
    return GPUSPK_OK;
}

void save_cells(scope *sc, const pick_set *s, const gpuspk_image *found, const char *path) {
    const cell_table table = {s, array_of_tensor(sc, found->slowness).values,
                              array_of_tensor(sc, found->coverage).values};
    save_file(sc, path, write_cells, &table);
}

static const char *name_with_unit(scope *sc, const char *name, unit in) {
    return in.kind == UNIT_NONE ? name : scope_text(sc, "%s [%s]", name, in.name);
}

/* Each ray's ends, and then a value from each of `count` arrays. */
static void save_ray_table(scope *sc, const pick_set *s, const char *const *names,
                           const double *const *values, int count, const char *path) {
    const int ends = 2 * s->ndim, cols = ends + count;
    const char **header = scope_memory(sc, cols, sizeof *header);
    double *rows = scope_memory(sc, s->rays.elements * cols, sizeof *rows);
    for (int i = 0; i < cols; i++) {
        header[i] = i >= ends ? names[i - ends]
                              : name_with_unit(sc,
                                               scope_text(sc, "%c%c", i < s->ndim ? 's' : 'r',
                                                          s->axes[i % s->ndim]),
                                               s->length_unit);
        for (int64_t ray = 0; ray < s->rays.elements; ray++)
            rows[ray * cols + i] =
                i < ends ? ray_point(s, ray, i / s->ndim)[i % s->ndim] : values[i - ends][ray];
    }
    gpuspk_tensor *table = new_tensor(sc, GPUSPK_F64, 2, (int64_t[]){s->rays.elements, cols}, rows);
    scope_free(sc, rows);
    save_columns(sc, table, header, path);
}

void save_residuals(scope *sc, const pick_set *s, const gpuspk_image *found, const char *path) {
    const host_array residuals = array_of_tensor(sc, found->residuals);
    double *used = array_of_tensor(sc, found->uses).values;
    for (int64_t ray = 0; ray < s->rays.elements; ray++)
        used[ray] = used[ray] == GPUSPK_PICK_USED;
    if (!is_table_output(path)) {
        for (int64_t ray = 0; ray < s->rays.elements; ray++)
            residuals.values[ray] = used[ray] != 0 ? residuals.values[ray] : NAN;
        gpuspk_tensor *array =
            tensor_of_values(sc, residuals.about.dtype, &s->rays, residuals.values);
        save_matrix(sc, (matrix){.dense = array}, path);
        return;
    }
    double *delays = array_of_tensor(sc, found->shot_delays).values;
    const double *late = array_of_tensor(sc, found->receiver_delays).values;
    const double *anisotropy = array_of_tensor(sc, found->anisotropy).values;
    bool isotropic = true;
    for (int64_t ray = 0; ray < s->rays.elements; ray++) {
        delays[ray] += late[ray];
        isotropic &= anisotropy[ray] == 0;
    }
    const char *const names[] = {name_with_unit(sc, "time", s->time_unit), "valid",
                                 name_with_unit(sc, "delay", s->time_unit),
                                 name_with_unit(sc, "residual", s->time_unit),
                                 name_with_unit(sc, "anisotropy", s->time_unit)};
    const double *const values[] = {s->times.values, used, delays, residuals.values, anisotropy};
    save_ray_table(sc, s, names, values, GPUSPK_COUNT(names) - isotropic, path);
}

void save_times(scope *sc, const pick_set *s, const gpuspk_tensor *times, const char *path) {
    double *values = array_of_tensor(sc, times).values;
    for (int64_t ray = 0; s->mask && ray < s->rays.elements; ray++)
        values[ray] = s->mask[ray] != 0 ? values[ray] : NAN;
    save_ray_table(sc, s, (const char *[]){name_with_unit(sc, "time", s->time_unit)},
                   (const double *[]){values}, 1, path);
}
