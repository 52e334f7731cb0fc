#include "cli/formats/folder.h"
#include "cli/formats/matrix.h"
#include "io/file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *join_path(cli *c, const char *folder, const char *name) {
    const size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = cli_allocate(c, (int64_t)size, 1);
    snprintf(path, size, "%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
    return path;
}

const char *file_in(cli *c, const char *folder, const char *name) {
    const char *path = cli_own(c, join_path(c, folder, name));
    return access(path, F_OK) == 0 ? path : NULL;
}

const char *folder_of(cli *c, const char *path) {
    return dirname(cli_text(c, "%s", path));
}

bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool is_same_file(const char *a, const char *b) {
    struct stat ours, theirs;
    return a && b && stat(a, &ours) == 0 && stat(b, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

gpuspk_text read_text(cli *c, const char *path) {
    char *bytes;
    int64_t size;
    gpuspk_text text;
    cli_check_on(c, path, gpuspk_read_file(path, &bytes, &size));
    cli_check_on(c, path, gpuspk_text_open(cli_own(c, bytes), size, &text));
    return text;
}

void make_folder(cli *c, const char *folder) {
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        cli_fail(c, "%s: cannot create the folder: %s", folder, strerror(errno));
}

void check_output_folder(cli *c, const char *path) {
    struct stat about;
    const bool exists = stat(path, &about) == 0;
    if (exists && S_ISDIR(about.st_mode))
        cli_fail(c, "%s is a folder, not a file", path);
    char *copy = join_path(c, "", path);
    if ((!exists || S_ISREG(about.st_mode)) && access(dirname(copy), W_OK) != 0)
        cli_fail(c, "%s: cannot write in its folder: %s", path, strerror(errno));
    free(copy);
}

/* A device may be named twice. */
static bool is_same_target(cli *c, const char *output, const char *other) {
    struct stat about;
    if (stat(output, &about) == 0)
        return S_ISREG(about.st_mode) && is_same_file(output, other);
    return strcmp(basename(cli_text(c, "%s", output)), basename(cli_text(c, "%s", other))) == 0 &&
           is_same_file(folder_of(c, output), folder_of(c, other));
}

void check_outputs_apart(cli *c, const char *const *paths, int outputs, int count) {
    for (int i = 0; i < outputs; i++)
        for (int j = i + 1; paths[i] && j < count; j++)
            if (paths[j] && is_same_target(c, paths[i], paths[j]))
                cli_misuse(c, "the output %s would replace the %s %s", paths[i],
                           j < outputs ? "output" : "input", paths[j]);
}

static int is_archive_entry(const struct dirent *entry) {
    return entry->d_name[0] != '.' && gpuspk_has_extension(entry->d_name, ".npz");
}

static int is_plain_matrix_entry(const struct dirent *entry) {
    return entry->d_name[0] != '.' && is_matrix_name(entry->d_name) && !is_archive_entry(entry);
}

/* -1 if there is none. */
static int64_t last_number(const char *name) {
    const char *at = name + strlen(name);
    while (at > name && !isdigit((unsigned char)at[-1]))
        at--;
    while (at > name && isdigit((unsigned char)at[-1]))
        at--;
    return isdigit((unsigned char)*at) ? strtoll(at, NULL, 10) : -1;
}

bool is_among(const char *path, const char *const *others, int count) {
    for (int i = 0; i < count; i++)
        if (is_same_file(path, others[i]))
            return true;
    return false;
}

static int by_number(const void *left, const void *right) {
    const numbered_file *a = left, *b = right;
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number)
                                  : strcmp(a->path, b->path);
}

static void check_numbers(cli *c, const char *folder, file_list list, int64_t wanted) {
    if (list.count == 0)
        cli_fail(c, "%s has no numbered files in the formats " MATRIX_FORMATS, folder);
    const int64_t first = min64(list.files[0].number, 1);
    for (int64_t i = 0; i < min64(wanted, list.count); i++) {
        const numbered_file *file = &list.files[i];
        if (file->number != first + i)
            cli_fail(c, "%s has no file for layer %" PRId64 "; the next one is %s", folder,
                     first + i, file->path);
        if (i + 1 < list.count && file[1].number == file->number)
            cli_fail(c, "%s and %s are both layer %" PRId64, file->path, file[1].path,
                     file->number);
    }
    if (wanted > list.count)
        cli_fail(c, "%s has only %" PRId64 " layers, not %" PRId64, folder, list.count, wanted);
}

static file_list list_entries(cli *c, const char *folder, int (*filter)(const struct dirent *),
                              const char *const *others, int other_count) {
    struct dirent **entries;
    const int count = scandir(folder, &entries, filter, NULL);
    if (count < 0)
        cli_fail(c, "%s: cannot open the folder: %s", folder, strerror(errno));
    file_list list = {0, cli_allocate(c, count, sizeof *list.files)};
    for (int i = 0; i < count; i++) {
        const numbered_file file = {join_path(c, folder, entries[i]->d_name),
                                    last_number(entries[i]->d_name)};
        const bool other = is_among(file.path, others, other_count);
        if (!other && file.number < 0)
            cli_warn(c, "%s has no number in its name, and is left out", file.path);
        if (!other && file.number >= 0)
            list.files[list.count++] = file;
        else
            free(file.path);
        free(entries[i]);
    }
    free(entries);
    return list;
}

/* An .npz file may hold anything, so those count only in a folder with no other matrices. */
file_list list_numbered_files(cli *c, const char *folder, int64_t wanted, const char *const *others,
                              int other_count) {
    file_list list = list_entries(c, folder, is_plain_matrix_entry, others, other_count);
    if (list.count == 0) {
        free(list.files);
        list = list_entries(c, folder, is_archive_entry, others, other_count);
    }
    qsort(list.files, (size_t)list.count, sizeof *list.files, by_number);
    check_numbers(c, folder, list, wanted > 0 ? wanted : list.count);
    while (wanted > 0 && list.count > wanted)
        free(list.files[--list.count].path);
    return list;
}

void free_file_list(file_list list) {
    for (int64_t i = 0; i < list.count; i++)
        free(list.files[i].path);
    free(list.files);
}

typedef struct {
    const void *bytes;
    int64_t size;
} byte_range;

static gpuspk_status write_range(gpuspk_output *output, const void *content) {
    const byte_range *range = content;
    return gpuspk_output_bytes(output, range->bytes, range->size);
}

void save_bytes(cli *c, const void *bytes, int64_t size, const char *path) {
    const gpuspk_save_options options = cli_begin_saving(c);
    cli_end_saving(c, path,
                   gpuspk_write_file(path, write_range, &(byte_range){bytes, size},
                                     options.progress, options.progress_user));
}
