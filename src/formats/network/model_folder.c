/* Telling a model's files from the others in its folder. A file that may be part of the model is
 * read or refused, and only the rest are passed over. */
#include "formats/network/model_folder.h"
#include "formats/matrix/matrix.h"
#include "formats/network/layers.h"
#include "formats/network/loading.h"

#include <math.h>
#include <unistd.h>

typedef struct {
    const char *path;
    const char *stem; /* the name without its extension */
} model_file;

typedef struct {
    int count;
    model_file *files;
} folder_listing;

static folder_listing list_files(scope *sc, const char *folder) {
    const name_list found = visible_names(sc, folder);
    const folder_listing list = {found.count, scope_memory(sc, found.count, sizeof *list.files)};
    for (int i = 0; i < found.count; i++) {
        char *stem = scope_text(sc, "%s", found.names[i]), *dot = strrchr(stem, '.');
        list.files[i] = (model_file){join_path(sc, folder, stem), stem};
        if (dot && strcasecmp(dot, ".gz") == 0) {
            *dot = 0;
            dot = strrchr(stem, '.');
        }
        if (dot && kind_of_name(dot + 1) != SAYS_ROLE)
            *dot = 0;
    }
    return list;
}

static bool is_named_like_a_layer(const model_file *file) {
    return kind_of_name(file->stem) != SAYS_NOTHING || strpbrk(file->stem, "0123456789");
}

static bool is_for_people(const char *path) {
    static const char *const extensions[] = {".md",  ".rst", ".pdf", ".html", ".png",  ".jpg",
                                             ".svg", ".log", ".py",  ".sh",   ".ipynb"};
    for (int i = 0; i < GPUSPK_COUNT(extensions); i++)
        if (gpuspk_has_extension(path, extensions[i]))
            return true;
    return false;
}

/* Tells a table from notes, either of which a .txt file may hold. */
static bool is_mostly_numbers(scope *sc, const char *path) {
    int64_t size, balance = 0;
    const char *bytes = read_bytes(sc, path, &size);
    for (int64_t i = 0; i < size; i++)
        balance += (bytes[i] >= '0' && bytes[i] <= '9') - (bytes[i] >= 'A');
    scope_free(sc, bytes);
    return balance > 0;
}

/* Unpacking an archive can put tensors in subfolders, as in dense/kernel.npy. */
static void check_subfolder(scope *sc, const char *path) {
    if (access(path, R_OK) != 0)
        return;
    const folder_listing inner = list_files(sc, path);
    for (int i = 0; i < inner.count; i++)
        if (kind_of_name(inner.files[i].stem) == SAYS_ROLE)
            scope_refuse(sc, "%s looks like part of the model, whose files must lie in one folder",
                         inner.files[i].path);
}

/* An input named x1.npy is only the input. One named layer1.npy, beside layer2.npy, is a layer too.
 */
static bool is_only_the_input(folder_listing list, const model_file *file) {
    for (int i = 0; i < list.count; i++)
        if (compare_numbered(file->stem, list.files[i].stem) != 0)
            return false;
    return kind_of_name(file->stem) == SAYS_NOTHING;
}

static bool is_an_output(const char *path, const model_neighbours *neighbours) {
    return is_among(path, neighbours->outputs, GPUSPK_COUNT(neighbours->outputs));
}

static bool is_part_of_model(scope *sc, folder_listing list, const model_file *file,
                             const model_neighbours *neighbours) {
    const char *path = file->path;
    if (is_folder(path)) {
        check_subfolder(sc, path);
        return false;
    }
    if (is_named_like_a_layer(file) && is_an_output(path, neighbours))
        scope_fail(sc, GPUSPK_ERROR_IO,
                   "the output would replace %s, which is named like a part of the model", path);
    if (is_for_people(path) ||
        (is_same_file(path, neighbours->input) && is_only_the_input(list, file)))
        return false;
    if (is_table_name(path) && !is_named_like_a_layer(file))
        return !strcasestr(file->stem, "label") && is_mostly_numbers(sc, path);
    if (is_matrix_name(path) || is_table_name(path))
        return true;
    if (is_named_like_a_layer(file))
        scope_refuse(
            sc, "%s is named like a part of the model, but the formats are " GPUSPK_MATRIX_FORMATS,
            path);
    return false;
}

/* Whether what was read as triplets might be three dense columns of weights. Their first two
 * columns are whole numbers, so the third would be too. A wrong reading would go unnoticed only if
 * it gave an axis the same length as the right one. */
static bool may_be_dense(const gpuspk_host_array *triplets) {
    const gpuspk_entries *entries = &triplets->entries;
    for (int64_t i = 0; !entries->integers && i < entries->count; i++)
        if (entries->values[i] != trunc(entries->values[i]))
            return false;
    return triplets->shape[0] == entries->count || triplets->shape[1] == 3;
}

/* The user cannot add :triplets to the name of a file in a folder, so triplets are assumed unless
 * the table may be dense. */
static matrix load_layer_file(scope *sc, const char *path) {
    stored_matrix stored = read_matrix(
        sc, path, (matrix_request){GPUSPK_F32, .table.challenge = true, .keeps_half = true});
    if (!stored.array->sparse || !is_table_name(path) || !may_be_dense(stored.array))
        return upload_matrix(sc, &stored, GPUSPK_AS_STORED);
    free_stored(sc, &stored);
    return load_matrix(sc, path, GPUSPK_F32);
}

/* A table of one column may be the weights of a layer. */
static matrix load_tensor(scope *sc, const char *path) {
    matrix m = load_layer_file(sc, path);
    const gpuspk_tensor_report about = matrix_info(sc, m);
    if (is_table_name(path) && about.ndim < 2)
        reshape_tensor(sc, 2, (int64_t[]){about.elements, 1}, &m.dense);
    return m;
}

state_dict read_model_folder(scope *sc, const char *folder, const model_neighbours *neighbours,
                             const char *replaced[2]) {
    const folder_listing list = list_files(sc, folder);
    model_file *wanted = scope_memory(sc, list.count, sizeof *wanted);
    state_dict dict = {.entries = scope_memory(sc, list.count, sizeof *dict.entries)};
    for (const model_file *file = list.files; file < list.files + list.count; file++) {
        if (!is_part_of_model(sc, list, file, neighbours))
            continue;
        for (int i = 0; i < GPUSPK_COUNT(neighbours->outputs); i++)
            if (is_among(file->path, &neighbours->outputs[i], 1))
                replaced[i] = file->path;
        if (!is_an_output(file->path, neighbours))
            wanted[dict.count++] = *file;
    }
    bool bare = false;
    for (int64_t i = 0; i < dict.count; i++) {
        dict.entries[i] = (named_matrix){wanted[i].stem, load_tensor(sc, wanted[i].path)};
        bare |= kind_of_name(wanted[i].stem) != SAYS_ROLE;
        report_reading(sc, folder, i + 1, dict.count);
    }
    if (!bare) /* beside fc1.weight.npy, a layer would be out.weight.npy */
        replaced[0] = replaced[1] = NULL;
    return dict;
}
