#include "formats/tomography/vtk.h"
#include "formats/files.h"

#include <string.h>

typedef struct {
    const pick_set *s;
    double *arrays[2];
} cell_data;

/* The values are binary, since not all readers take NaN as text. The format is big-endian. */
static void to_big_endian(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        uint8_t bytes[sizeof bits];
        memcpy(&bits, values + i, sizeof bits);
        for (int k = 0; k < GPUSPK_COUNT(bytes); k++)
            bytes[k] = (uint8_t)(bits >> (56 - 8 * k));
        memcpy(values + i, bytes, sizeof bytes);
    }
}

static gpuspk_status write_grid(gpuspk_output *output, const void *content) {
    const cell_data *data = content;
    const gpuspk_grid *g = &data->s->grid;
    const int64_t cells = volume_shape(g).elements;
    const char *const names[] = {quantity_name(data->s), "coverage"};
    TRY(gpuspk_output_text(output,
                           "# vtk DataFile Version 3.0\n%s %s\nBINARY\nDATASET STRUCTURED_POINTS\n"
                           "DIMENSIONS %" PRId64 " %" PRId64 " %" PRId64 "\n",
                           names[0], velocity_unit(data->s).text, g->shape[0] + 1, g->shape[1] + 1,
                           g->ndim == 3 ? g->shape[2] + 1 : 1));
    for (int i = 0; i < 2; i++) {
        const double *point = i ? g->spacing : g->origin;
        TRY(gpuspk_output_text(output, "%s %.17g %.17g %.17g\n", i ? "SPACING" : "ORIGIN", point[0],
                               point[1], point[2]));
    }
    TRY(gpuspk_output_text(output, "CELL_DATA %" PRId64 "\n", cells));
    for (int i = 0; i < 2; i++) {
        TRY(gpuspk_output_text(output, "SCALARS %s double 1\nLOOKUP_TABLE default\n", names[i]));
        TRY(gpuspk_output_bytes(output, data->arrays[i], cells * (int64_t)sizeof(double)));
        TRY(gpuspk_output_text(output, "\n"));
    }
    return GPUSPK_OK;
}

void save_vtk(scope *sc, const pick_set *s, const gpuspk_image *found, const char *path) {
    const cell_data data = {
        s,
        {array_of_tensor(sc, found->slowness).values, array_of_tensor(sc, found->coverage).values}};
    const int64_t cells = volume_shape(&s->grid).elements;
    for (int64_t i = 0; i < cells; i++)
        data.arrays[0][i] = shown_value(s, data.arrays[0][i]);
    for (int i = 0; i < 2; i++)
        to_big_endian(data.arrays[i], cells);
    save_file(sc, path, write_grid, &data);
}
