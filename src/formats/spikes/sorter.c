#include "formats/spikes/sorter.h"
#include "formats/matrix/matrix.h"

#include <math.h>

enum { MOST_INDICES = 1 << 24 };

/* Templates are large, so elements that need no conversion are used where the file's bytes lie. */
void *read_elements(scope *sc, const char *path, gpuspk_dtype dtype, gpuspk_tensor_report *about) {
    stored_matrix stored =
        read_matrix(sc, path, (matrix_request){dtype, .keeps_integers = !is_floating(dtype)});
    const gpuspk_host_array *array = stored.array;
    if (!stored.built && !array->sparse && array->dtype == dtype && !array->fortran_order) {
        *about =
            (gpuspk_tensor_report){.ndim = array->ndim, .elements = gpuspk_host_elements(array)};
        for (int axis = 0; axis < GPUSPK_MAX_AXES; axis++)
            about->shape[axis] = axis < array->ndim ? array->shape[axis] : 1;
        return (void *)array->data;
    }
    gpuspk_tensor *tensor = upload_matrix(sc, &stored, GPUSPK_AS_DENSE).dense;
    void *values = elements_of(sc, tensor);
    *about = tensor_info(sc, tensor);
    scope_free(sc, tensor);
    return values;
}

int32_t *read_indices(scope *sc, const char *path, int32_t lowest, gpuspk_tensor_report *about) {
    int32_t *indices = read_elements(sc, path, GPUSPK_I32, about);
    for (int64_t i = 0; i < about->elements; i++)
        if (indices[i] < lowest || indices[i] >= MOST_INDICES)
            scope_refuse(sc, "%s: element %" PRId64 " is %d, outside %d to 2^24", path, i,
                         indices[i], lowest);
    return indices;
}

/* A template may list its own channels, with -1 for a column that is not used. */
static void spread_columns(scope *sc, const char *path, int64_t channels, gpuspk_waveforms *w) {
    gpuspk_tensor_report about;
    const int32_t *columns = read_indices(sc, path, -1, &about);
    if (about.shape[0] != w->count || about.elements != w->count * w->channels)
        scope_refuse(sc, "%s is %s, but there are %" PRId64 " templates of %" PRId64 " columns",
                     path, shape_in_words(about).text, w->count, w->channels);
    int64_t needed = 1;
    for (int64_t i = 0; i < about.elements; i++)
        needed = max64(needed, columns[i] + 1);
    if (channels && needed > channels)
        scope_refuse(sc, "%s names channel %" PRId64 ", but the channel map has %" PRId64, path,
                     needed - 1, channels);
    const gpuspk_waveforms narrow = *w;
    w->channels = channels ? channels : needed;
    w->values = scope_memory(sc, w->count * w->length, (size_t)w->channels * sizeof(float));
    for (int64_t row = 0; row < w->count * w->length; row++)
        for (int64_t i = 0; i < narrow.channels; i++) {
            const int32_t column = columns[row / w->length * narrow.channels + i];
            if (column >= 0)
                w->values[row * w->channels + column] += narrow.values[row * narrow.channels + i];
        }
}

static void read_channels(scope *sc, sorter *s) {
    const char *map = file_in(sc, s->folder, "channel_map.npy"),
               *positions = file_in(sc, s->folder, "channel_positions.npy"),
               *columns = file_in(sc, s->folder, "templates_ind.npy");
    gpuspk_tensor_report about = {0};
    if (map)
        s->sorting.channel_map = read_indices(sc, map, 0, &about);
    s->from_matlab = about.ndim == 2; /* MATLAB has no arrays of one axis */
    if (columns || (columns = file_in(sc, s->folder, "template_ind.npy")))
        spread_columns(sc, columns, about.elements, &s->sorting.templates);
    const int64_t channels = s->sorting.templates.channels;
    if (map && about.elements != channels)
        scope_refuse(sc, "%s has %" PRId64 " channels, but the templates have %" PRId64, map,
                     about.elements, channels);
    if (positions)
        s->sorting.positions = read_elements(sc, positions, GPUSPK_F64, &about);
    if (positions && (about.shape[0] != channels || about.elements != 2 * channels))
        scope_refuse(sc, "%s is %s, not %" PRId64 " x 2", positions, shape_in_words(about).text,
                     channels);
}

/* The file's elements if it exists and has so many, and else NULL. */
static void *read_optional(scope *sc, const sorter *s, const char *name, gpuspk_dtype dtype,
                           int64_t count) {
    const char *path = file_in(sc, s->folder, name);
    gpuspk_tensor_report about;
    void *values = !path                 ? NULL
                   : dtype == GPUSPK_I32 ? read_indices(sc, path, 0, &about)
                                         : read_elements(sc, path, dtype, &about);
    return path && about.elements == count ? values : NULL;
}

/* Phy's merges and splits change only spike_clusters.npy. */
static void read_spikes(scope *sc, sorter *s) {
    const char *first = file_in(sc, s->folder, "spike_templates.npy"),
               *second = file_in(sc, s->folder, "spike_clusters.npy");
    gpuspk_sorting *all = &s->sorting;
    gpuspk_tensor_report about;
    if (!first)
        return;
    all->spike_templates = read_indices(sc, first, 0, &about);
    all->spikes = about.elements;
    all->spike_clusters = second ? read_indices(sc, second, 0, &about) : NULL;
    if (about.elements != all->spikes)
        scope_refuse(sc, "%s has %" PRId64 " spikes, but %s has %" PRId64, first, all->spikes,
                     second, about.elements);
    for (int64_t i = 0; i < all->spikes; i++)
        if (all->spike_templates[i] >= all->templates.count)
            scope_refuse(sc, "%s names template %d, but %s has %" PRId64, first,
                         all->spike_templates[i], all->templates_name, all->templates.count);
    all->spike_amplitudes = read_optional(sc, s, "amplitudes.npy", GPUSPK_F32, all->spikes);
    all->amplitudes_are_mixed =
        file_in(sc, s->folder, "summary.png") != NULL; /* so a match made it */
}

static void read_params(scope *sc, sorter *s) {
    if (!(s->sorting.rate_source = s->params.path = file_in(sc, s->folder, "params.py")))
        return;
    s->params.text = read_text(sc, s->params.path);
    const char *filtered = setting(sc, &s->params, "hp_filtered");
    s->sorting.file_is_copy =
        filtered && (strcasestr(filtered, "True") || strcmp(filtered, "1") == 0);
    s->sorting.file_channels = (int64_t)number_setting(sc, &s->params, "n_channels_dat", true, 0);
    s->sorting.rate = number_setting(sc, &s->params, "sample_rate", false, 0);
}

sorter read_sorter(scope *sc, const char *path) {
    sorter s = {GPUSPK_SORTING_INIT, sc->ctx, .folder = is_folder(path) ? path : NULL};
    const char *file = s.folder ? file_in(sc, path, "templates.npy") : path;
    if (!file)
        scope_fail(sc, GPUSPK_ERROR_IO, "%s has no templates.npy", path);
    gpuspk_tensor_report about;
    float *values = read_elements(sc, file, GPUSPK_F32, &about);
    if (about.ndim != 3 || about.elements == 0)
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "%s is %s, not templates x samples x channels", file,
                   shape_in_words(about).text);
    s.sorting.templates =
        (gpuspk_waveforms){about.shape[0], about.shape[1], about.shape[2], values};
    s.sorting.name = path;
    s.sorting.templates_name = file;
    if (!s.folder)
        return s;
    read_params(sc, &s);
    read_channels(sc, &s);
    read_spikes(sc, &s);
    s.sorting.template_clusters =
        read_optional(sc, &s, "template_clusters.npy", GPUSPK_I32, about.shape[0]);
    return s;
}

gpuspk_tensor *read_whitening(scope *sc, const sorter *s, const char *path) {
    gpuspk_tensor *square = load_dense(sc, path, GPUSPK_F64);
    const gpuspk_tensor_report about = tensor_info(sc, square);
    if (about.ndim != 2 || about.shape[0] != s->sorting.templates.channels ||
        about.shape[1] != about.shape[0])
        scope_refuse(sc, "%s is %s, but the templates have %" PRId64 " channels", path,
                     shape_in_words(about).text, s->sorting.templates.channels);
    const double *values = elements_of(sc, square);
    for (int64_t i = 0; i < about.elements; i++)
        if (!isfinite(values[i]))
            scope_refuse(sc, "%s holds NaN or an infinity", path);
    scope_free(sc, values);
    return square;
}

gpuspk_tensor *inverse_of(scope *sc, const gpuspk_tensor *square) {
    gpuspk_tensor *inverse = new_tensor(sc, GPUSPK_F64, 2, tensor_info(sc, square).shape, NULL);
    gpuspk_lu *lu = NULL;
    gpuspk_status status = gpuspk_lu_create(square, &lu);
    status = status == GPUSPK_OK ? gpuspk_lu_inverse(lu, inverse) : status;
    gpuspk_lu_destroy(lu);
    scope_check(sc, status == GPUSPK_ERROR_SINGULAR ? GPUSPK_OK : status);
    return status == GPUSPK_OK ? inverse : NULL;
}

/* The MATLAB versions multiply a row of samples by their matrix. */
gpuspk_tensor *sorter_whitening(scope *sc, const sorter *s) {
    const char *const names[] = {"whitening_mat_dat.npy", "whitening_mat.npy",
                                 "whitening_mat_inv.npy"};
    for (int i = 0; i < GPUSPK_COUNT(names) && s->folder; i++) {
        const char *path = file_in(sc, s->folder, names[i]);
        if (!path)
            continue;
        gpuspk_tensor *stored = read_whitening(sc, s, path), *turned;
        if (i == 2 && !(stored = inverse_of(sc, stored)))
            scope_refuse(sc, "%s is singular", path);
        scope_check(sc, gpuspk_tensor_transpose(stored, 0, s->from_matlab, &turned));
        return scope_tensor(sc, turned);
    }
    return NULL;
}
