#include "formats/files.h"
#include "formats/table/table.h"
#include "formats/tensors.h"
#include "io/entries.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *remark;
    const char *const *names;
    gpuspk_entry_list list;
    const char *last_line;
} table_content;

/* Quotes a name that would otherwise not be one field, as RFC 4180 does. */
static gpuspk_status write_name(gpuspk_output *output, const char *name, char separator) {
    if (!strchr(name, separator) && !strpbrk(name, "\"\r\n"))
        return gpuspk_output_bytes(output, name, (int64_t)strlen(name));
    TRY(gpuspk_output_text(output, "\""));
    for (; *name; name++)
        TRY(gpuspk_output_text(output, *name == '"' ? "%c\"" : "%c",
                               strchr("\r\n", *name) ? ' ' : *name));
    return gpuspk_output_text(output, "\"");
}

static gpuspk_status write_table(gpuspk_output *output, const void *content) {
    const table_content *table = content;
    const gpuspk_entry_list *list = &table->list;
    if (table->remark)
        TRY(gpuspk_output_text(output, "%s\n", table->remark));
    for (int64_t i = 0; table->names && i < list->per_line; i++) {
        TRY(write_name(output, table->names[i], list->separator));
        TRY(gpuspk_output_text(output, "%c", i + 1 < list->per_line ? list->separator : '\n'));
    }
    TRY(gpuspk_write_entries(output, list));
    return table->last_line ? gpuspk_output_text(output, "%s\n", table->last_line) : GPUSPK_OK;
}

static void save_content(scope *sc, table_content table, const char *path) {
    table.list.separator = (char)(gpuspk_has_extension(path, ".csv")   ? ','
                                  : gpuspk_has_extension(path, ".txt") ? ' '
                                                                       : '\t');
    table.list.threads = (int)backend_info(sc).threads;
    save_file(sc, path, write_table, &table);
}

void save_lines(scope *sc, gpuspk_entry_list list, const char *path) {
    save_content(sc, (table_content){.list = list}, path);
}

/* Other programs take the size from the largest indices, so a zero in the corner keeps it. */
void save_triplets(scope *sc, const gpuspk_mtx_content *entries, const char *path) {
    table_content table = {.list = entries->list};
    int64_t reached[2] = {0, 0};
    for (int axis = 0; axis < 2; axis++)
        for (int64_t i = 0; i < table.list.count; i++)
            reached[axis] = max64(reached[axis], load_index(table.list.indices[axis], i) + 1);
    const bool smaller = reached[0] < entries->rows || reached[1] < entries->cols;
    if (smaller && entries->rows > 0 && entries->cols > 0)
        table.last_line =
            scope_text(sc, "%" PRId64 "\t%" PRId64 "\t0", entries->rows, entries->cols);
    if (smaller || !gpuspk_has_extension(path, ".tsv") || !is_like_the_challenge(&table.list))
        table.remark = scope_text(sc, TRIPLETS_REMARK "(%" PRId64 ", %" PRId64 ")", entries->rows,
                                  entries->cols);
    save_content(sc, table, path);
}

static double value_at(const gpuspk_entry_list *list, int64_t i) {
    return list->value_type == GPUSPK_I64 ? (double)((const int64_t *)list->values)[i]
                                          : load_real(list->values, list->value_type, i);
}

static bool could_be_triplets(const gpuspk_entry_list *list) {
    for (int64_t i = 0; list->per_line == 3 && i < list->count; i++)
        if (i % 3 < 2 && (value_at(list, i) < 0 || value_at(list, i) != trunc(value_at(list, i))))
            return false;
    return list->per_line == 3;
}

static bool starts_like_a_header(const gpuspk_entry_list *list) {
    for (int64_t i = 0; i < list->per_line; i++)
        if (value_at(list, i) != (double)i)
            return false;
    return list->per_line > 1 && list->value_type == GPUSPK_I64;
}

/* One column reads as a vector. Most tables need no remark, and any program can read those. */
static const char *shape_remark(scope *sc, gpuspk_tensor_report about,
                                const gpuspk_entry_list *list) {
    if (about.ndim == 0)
        return DENSE_REMARK "()";
    if (about.ndim == 1)
        return list->count ? NULL : DENSE_REMARK "(0,)";
    if (list->count > 0 && list->per_line > 1 && !could_be_triplets(list) &&
        !starts_like_a_header(list))
        return NULL;
    return scope_text(sc, DENSE_REMARK "(%" PRId64 ", %" PRId64 ")", about.shape[0],
                      about.shape[1]);
}

void save_dense_table(scope *sc, const gpuspk_tensor *tensor, const char *const *names,
                      const char *path) {
    const gpuspk_tensor_report about = tensor_info(sc, tensor);
    const gpuspk_dtype dtype = is_integer(about.dtype) ? GPUSPK_I64 : computed_as(about.dtype);
    gpuspk_tensor *wide = NULL;
    if (dtype != about.dtype) {
        wide = new_tensor(sc, dtype, (int)about.ndim, about.shape, NULL);
        scope_check(sc, gpuspk_assign(GPUSPK_SET, tensor, wide));
    }
    void *values = elements_of(sc, wide ? wide : tensor);
    scope_free(sc, wide);
    table_content table = {.names = names,
                           .list = {.count = about.elements,
                                    .values = values,
                                    .value_type = dtype,
                                    .per_line = about.ndim == 2 ? about.shape[1] : 1,
                                    .marks_reals = !names}};
    table.remark = names ? NULL : shape_remark(sc, about, &table.list);
    save_content(sc, table, path);
    scope_free(sc, values);
}
