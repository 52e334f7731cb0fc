#include "formats/spikes/description.h"
#include "formats/spikes/phy_folder.h"
#include "formats/spikes/sorter.h"
#include "formats/tensors.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

void save_array(scope *sc, const staged *folder, const char *name, gpuspk_dtype dtype, int ndim,
                const int64_t *shape, const void *values) {
    const array_file array = begin_array(sc, staged_name(sc, folder, name), dtype, ndim, shape);
    scope_check(sc, write_rows(&array, 0, shape[0], values));
    end_array(sc, &array);
}

/* Adds the products of the templates over some channels. Few of them are nonzero there, so only
 * those are copied to `rows`, which has room for all. */
static void add_products(scope *sc, const gpuspk_waveforms *w, int64_t first, int64_t width,
                         float *rows, float *products) {
    const int64_t size = w->length * width, mark = scope_mark(sc);
    int64_t *numbers = scope_memory(sc, w->count, sizeof *numbers), count = 0;
    for (int64_t k = 0; k < w->count; k++) {
        int used = 0;
        for (int64_t t = 0; t < w->length; t++)
            for (int64_t i = 0; i < width; i++)
                used |= (rows[count * size + t * width + i] =
                             w->values[(k * w->length + t) * w->channels + first + i]) != 0;
        numbers[count] = k;
        count += used;
    }
    gpuspk_tensor *left = new_tensor(sc, GPUSPK_F32, 2, (int64_t[]){count, size}, rows), *right,
                  *square = new_tensor(sc, GPUSPK_F32, 2, (int64_t[]){count, count}, NULL);
    scope_check(sc, gpuspk_tensor_transpose(left, 0, 1, &right));
    scope_check(sc, gpuspk_matmul(1, left, scope_tensor(sc, right), 0, square));
    const float *values = elements_of(sc, square);
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < count; j++)
            products[numbers[i] * w->count + numbers[j]] += values[i * count + j];
    scope_free_since(sc, mark);
}

/* Phy shows how similar two templates are, which here is the cosine between them. */
void save_templates(scope *sc, const gpuspk_waveforms *w, const staged *folder) {
    const int64_t at_once = min64(w->channels, 64), mark = scope_mark(sc);
    float *similar = scope_memory(sc, w->count * w->count, sizeof *similar),
          *norms = scope_memory(sc, w->count, sizeof *norms),
          *rows = scope_memory(sc, w->count * w->length * at_once, sizeof *rows);
    for (int64_t first = 0; first < w->channels; first += at_once)
        add_products(sc, w, first, min64(w->channels - first, at_once), rows, similar);
    for (int64_t k = 0; k < w->count; k++)
        norms[k] = sqrtf(similar[k * w->count + k]) + 1e-18F;
    for (int64_t k = 0; k < w->count; k++)
        for (int64_t other = 0; other < w->count; other++)
            similar[k * w->count + other] /= norms[k] * norms[other];
    save_array(sc, folder, "templates.npy", GPUSPK_F32, 3,
               (int64_t[]){w->count, w->length, w->channels}, w->values);
    save_array(sc, folder, "similar_templates.npy", GPUSPK_F32, 2, (int64_t[]){w->count, w->count},
               similar);
    scope_free_since(sc, mark);
}

/* Phy inverts the whitening itself if the folder has no inverse, and so cannot open one with a
 * singular matrix. That gets its pseudo-inverse. NULL if rounding leaves the rank unclear. */
static gpuspk_tensor *unwhitening_of(scope *sc, const gpuspk_tensor *whitening,
                                     const gpuspk_tensor *identity) {
    gpuspk_tensor *inverse = inverse_of(sc, whitening);
    if (inverse)
        return inverse;
    inverse = new_tensor(sc, GPUSPK_F64, 2, tensor_info(sc, whitening).shape, NULL);
    const gpuspk_status status = gpuspk_least_squares(whitening, identity, inverse, NULL);
    scope_check(sc, status == GPUSPK_ERROR_SINGULAR ? GPUSPK_OK : status);
    return status == GPUSPK_OK ? inverse : NULL;
}

void save_channels(scope *sc, int64_t channels, const int32_t *map, const double *positions,
                   const gpuspk_tensor *whitening, const staged *folder) {
    const int64_t shape[] = {channels, channels};
    gpuspk_tensor *identity = new_tensor(sc, GPUSPK_F64, 2, shape, NULL);
    scope_check(sc, gpuspk_identity(identity));
    const gpuspk_tensor *inverse = whitening ? unwhitening_of(sc, whitening, identity) : identity;
    save_array(sc, folder, "channel_map.npy", GPUSPK_I32, 1, shape, map);
    save_array(sc, folder, "channel_positions.npy", GPUSPK_F64, 2, (int64_t[]){channels, 2},
               positions);
    save_array(sc, folder, "whitening_mat.npy", GPUSPK_F64, 2, shape,
               elements_of(sc, whitening ? whitening : identity));
    if (inverse)
        save_array(sc, folder, "whitening_mat_inv.npy", GPUSPK_F64, 2, shape,
                   elements_of(sc, inverse));
    else
        scope_warn(sc, "the whitening is singular, so there is no whitening_mat_inv.npy");
}

static const char *path_in_python(scope *sc, const char *path) {
    const char *whole = scope_hold(sc, realpath(path, NULL), free);
    return python_string(sc, whole ? whole : path);
}

void save_params(scope *sc, const recording_file *file, bool filtered, const staged *folder) {
    const gpuspk_recording *r = &file->samples;
    const char *type = gpuspk_dtype_name(r->dtype), *paths = path_in_python(sc, r->name);
    for (const recording_file *part = file->next; part; part = part->next)
        paths = scope_text(sc, "%s, %s", paths, path_in_python(sc, part->samples.name));
    const void *locale = use_c_locale(sc); /* Python needs a decimal point */
    const char *params =
        scope_text(sc,
                   "dat_path = %s\nn_channels_dat = %" PRId64 "\ndtype = '%s%s'\noffset = %" PRId64
                   "\nsample_rate = %#.17g\nhp_filtered = %s\n",
                   file->next ? scope_text(sc, "[%s]", paths) : paths, r->channels,
                   *type == 'f'                        ? "float"
                   : *type == 'u' || file->is_unsigned ? "uint"
                                                       : "int",
                   type + 1, file->offset, r->rate, filtered ? "True" : "False");
    scope_free(sc, locale);
    save_bytes(sc, params, (int64_t)strlen(params), staged_name(sc, folder, "params.py").path);
}

void save_motion(scope *sc, const gpuspk_motion *m, const staged *folder) {
    save_array(sc, folder, "drift.npy", GPUSPK_F64, 2, (int64_t[]){m->bins, m->points}, m->shifts);
    save_array(sc, folder, "drift_heights.npy", GPUSPK_F64, 1, &m->points, m->heights);
}

static void copy_cluster_tables(scope *sc, const char *from, const staged *folder) {
    const char *const *names = list_folder(sc, from);
    if (!names)
        scope_fail(sc, GPUSPK_ERROR_IO, "%s: cannot list: %s", from, strerror(errno));
    for (const int64_t mark = scope_mark(sc); *names; names++, scope_free_since(sc, mark)) {
        const char *path = join_path(sc, from, *names);
        int64_t size;
        if (!is_cluster_table(*names) || is_folder(path))
            continue;
        const char *bytes = read_bytes(sc, path, &size);
        save_bytes(sc, bytes, size, staged_name(sc, folder, *names).path);
    }
}

void save_description(scope *sc, const gpuspk_match_report *r, const recording_file *recording,
                      const char *sorter_folder, const staged *folder) {
    save_templates(sc, &r->templates, folder);
    save_array(sc, folder, "template_clusters.npy", GPUSPK_I32, 1, &r->templates.count,
               r->clusters);
    save_array(sc, folder, "artefacts.npy", GPUSPK_I64, 2, (int64_t[]){r->artefact_count, 2},
               r->artefacts);
    save_motion(sc, &r->motion, folder);
    save_channels(sc, r->templates.channels, r->channel_map, r->positions, r->whitening, folder);
    save_params(sc, recording, r->preparing->high_pass == 0, folder);
    if (sorter_folder)
        copy_cluster_tables(sc, sorter_folder, folder);
}
