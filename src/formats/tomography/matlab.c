/* libmatio brings HDF5 and curl with it, which would slow every start of the program, so it is
 * opened only when a .mat file is read. */
#include "formats/tomography/matlab.h"
#include "formats/tensors.h"
#include "runtime/library.h"

#include <endian.h>
#include <errno.h>
#include <matio.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* libmatio's log and HDF5 are global, so one thread at a time reads. The lock guards these too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    __typeof__(Mat_LogInitFunc) *set_log;
    __typeof__(Mat_Open) *open;
    __typeof__(Mat_Close) *close;
    __typeof__(Mat_GetDir) *list;
    __typeof__(Mat_VarRead) *read;
    __typeof__(Mat_VarFree) *free;
    __typeof__(Mat_VarGetStructFieldByName) *field;
} matio;

/* libmatio tells of damage only through its log, which takes no pointer of ours. */
static char complaint[256];

static void note_complaint(int level, char *message) {
    if (level <= MATIO_LOG_LEVEL_CRITICAL && !complaint[0])
        snprintf(complaint, sizeof complaint, "%.*s", (int)strcspn(message, "\n"), message);
}

static void unlock(void *mutex) {
    pthread_mutex_unlock(mutex);
}

static void close_file(void *file) {
    matio.close(file);
}

static void free_variable(void *variable) {
    matio.free(variable);
}

static void open_matio(scope *sc, const char *path) {
    const gpuspk_symbol symbols[] = {{"Mat_LogInitFunc", &matio.set_log},
                                     {"Mat_Open", &matio.open},
                                     {"Mat_Close", &matio.close},
                                     {"Mat_GetDir", &matio.list},
                                     {"Mat_VarRead", &matio.read},
                                     {"Mat_VarFree", &matio.free},
                                     {"Mat_VarGetStructFieldByName", &matio.field}};
    scope_check_on(
        sc, path,
        gpuspk_library_open(NULL, GPUSPK_MATIO_FILE, "libmatio", symbols, GPUSPK_COUNT(symbols)));
    complaint[0] = 0;
    matio.set_log("gpuspk", note_complaint);
}

const char *matlab_file_of(scope *sc, const char *operand) {
    const size_t length = strlen(operand);
    if (length > 4 && strcasecmp(operand + length - 4, ".mat") == 0)
        return operand;
    const char *colon = strrchr(operand, ':');
    if (!colon || colon - operand < 4 || strncasecmp(colon - 4, ".mat", 4) != 0)
        return NULL;
    return scope_text(sc, "%.*s", (int)(colon - operand), operand);
}

static const char *names_in_words(scope *sc, char *const *names, size_t count) {
    const char *words = "none";
    for (size_t i = 0; i < count && i < 30; i++)
        words =
            scope_text(sc, "%s%s%.64s", i ? words : "", i ? ", " : "", names[i] ? names[i] : "?");
    return words;
}

static double element_of(const matvar_t *array, size_t i) {
    const void *data = array->data;
    switch (array->data_type) {
    case MAT_T_DOUBLE: return ((const double *)data)[i];
    case MAT_T_SINGLE: return ((const float *)data)[i];
    case MAT_T_INT8: return ((const int8_t *)data)[i];
    case MAT_T_INT16: return ((const int16_t *)data)[i];
    case MAT_T_UINT16: return ((const uint16_t *)data)[i];
    case MAT_T_INT32: return ((const int32_t *)data)[i];
    case MAT_T_UINT32: return ((const uint32_t *)data)[i];
    case MAT_T_INT64: return (double)((const int64_t *)data)[i];
    case MAT_T_UINT64: return (double)((const uint64_t *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

/* The parts of a variable that a name has led to so far. */
typedef struct {
    matvar_t **parts;
    int64_t count;
} selection;

static int64_t elements_in(const matvar_t *array) {
    double count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= (double)array->dims[axis];
    return count < 0x1p62 ? (int64_t)count : INT64_MAX;
}

static selection select_field(scope *sc, const char *operand, selection from, const char *name) {
    selection to = {NULL, 0};
    for (int64_t i = 0; i < from.count; i++) {
        const matvar_t *part = from.parts[i];
        if (part->class_type != MAT_C_STRUCT || !part->data ||
            elements_in(part) > (int64_t)(part->nbytes / sizeof part))
            scope_refuse(sc, "%s: there is no structure with a field %s", operand, name);
        to.count += elements_in(part);
    }
    to.parts = scope_memory(sc, to.count, sizeof *to.parts);
    for (int64_t i = 0, next = 0; i < from.count; i++)
        for (int64_t j = 0; j < elements_in(from.parts[i]); j++)
            if (!(to.parts[next++] = matio.field(from.parts[i], name, (size_t)j)))
                scope_refuse(sc, "%s: the structure has no field %s", operand, name);
    return to;
}

/* The shape of the arrays, one below the other. */
static gpuspk_tensor_report stacked_shape(scope *sc, const char *operand, selection chosen) {
    gpuspk_tensor_report about = {.shape = {0, 1, 1, 1}};
    for (int64_t i = 0; i < chosen.count; i++) {
        const matvar_t *array = chosen.parts[i], *first = chosen.parts[0];
        if (array->class_type == MAT_C_STRUCT)
            scope_refuse(sc, "%s is a structure; name an array in it, as in %s.FIELD", operand,
                         operand);
        if (array->class_type < MAT_C_DOUBLE || array->class_type > MAT_C_UINT64 ||
            array->isComplex || array->rank < 1 || array->rank > GPUSPK_MAX_AXES)
            scope_refuse(sc, "%s is not a full array of real numbers with at most %d axes", operand,
                         GPUSPK_MAX_AXES);
        if (!array->data || array->data_size < 1 || elements_in(array) < 1 ||
            elements_in(array) > (int64_t)(array->nbytes / (size_t)array->data_size))
            scope_refuse(sc, "%s is empty, or its data cannot be read", operand);
        if (array->rank != first->rank || memcmp(array->dims + 1, first->dims + 1,
                                                 (size_t)(first->rank - 1) * sizeof(size_t)) != 0)
            scope_refuse(sc, "%s has other columns in structure %" PRId64 " than in the first",
                         operand, i + 1);
        about.ndim = array->rank;
        about.elements += elements_in(array);
        for (int axis = 0; axis < array->rank; axis++)
            about.shape[axis] = (axis ? 0 : about.shape[0]) + (int64_t)array->dims[axis];
    }
    if (chosen.count == 0)
        scope_refuse(sc, "%s is empty", operand);
    return about;
}

/* MATLAB's first axis runs fastest. */
static double *copy_in_c_order(const matvar_t *array, double *out) {
    const size_t count = (size_t)elements_in(array);
    for (size_t i = 0; i < count; i++) {
        size_t place = 0, rest = i;
        for (int axis = 0; axis < array->rank; rest /= array->dims[axis++])
            place = place * array->dims[axis] + rest % array->dims[axis];
        out[place] = element_of(array, i);
    }
    return out + count;
}

static gpuspk_tensor *tensor_of_selection(scope *sc, const char *operand, selection chosen) {
    const gpuspk_tensor_report about = stacked_shape(sc, operand, chosen);
    double *values = scope_memory(sc, about.elements, sizeof *values), *next = values;
    for (int64_t i = 0; i < chosen.count; i++)
        next = copy_in_c_order(chosen.parts[i], next);
    gpuspk_tensor *tensor = new_tensor(sc, GPUSPK_F64, (int)about.ndim, about.shape, values);
    if (chosen.parts[0]->class_type == MAT_C_SINGLE)
        convert_tensor(sc, GPUSPK_F32, &tensor);
    return tensor;
}

static void close_stream(void *file) {
    fclose(file);
}

/* libmatio gives zeros for what a version 5 file has lost at its end. Such a file is a header and
 * then elements, each of which starts with its type and its size. */
static void check_whole(scope *sc, const char *path) {
    enum { HEADER_BYTES = 128, TAG_BYTES = 8 };
    struct stat about;
    FILE *file = scope_hold(sc, fopen(path, "rbe"), close_stream);
    if (!file || fstat(fileno(file), &about) != 0)
        scope_fail(sc, GPUSPK_ERROR_IO, "%s: cannot open: %s", path, strerror(errno));
    unsigned char header[HEADER_BYTES] = {0};
    const bool has_header = fread(header, sizeof header, 1, file) == 1;
    const bool little = has_header && memcmp(header + 124, "\0\1IM", 4) == 0,
               big = has_header && memcmp(header + 124, "\1\0MI", 4) == 0;
    int64_t end = little || big ? HEADER_BYTES : 0;
    for (uint32_t tag[2];
         end > 0 && fseeko(file, end, SEEK_SET) == 0 && fread(tag, sizeof tag, 1, file) == 1;)
        end += TAG_BYTES + (int64_t)(little ? le32toh(tag[1]) : be32toh(tag[1]));
    scope_free(sc, file);
    if (end > about.st_size)
        scope_refuse(sc, "%s is cut off: it has %" PRId64 " bytes of at least %" PRId64, path,
                     (int64_t)about.st_size, end);
}

static matvar_t *read_variable(scope *sc, const char *path, const char *name) {
    check_whole(sc, path);
    mat_t *file = scope_hold(sc, matio.open(path, MAT_ACC_RDONLY), close_file);
    if (!file)
        scope_refuse(sc, "%s is not a MATLAB file; in Octave, save it with -v7", path);
    size_t count = 0;
    char *const *names = matio.list(file, &count);
    count = names ? count : 0;
    if (!name && count == 1 && names[0])
        name = scope_text(sc, "%s", names[0]); /* closing the file frees its names */
    matvar_t *variable = scope_hold(sc, name ? matio.read(file, name) : NULL, free_variable);
    const char *known = names_in_words(sc, names, count);
    scope_free(sc, file);
    if (complaint[0])
        scope_refuse(sc, "%s is damaged: %s", path, complaint);
    if (!variable && name)
        scope_refuse(sc, "%s has no variable %s that can be read; it has %s", path, name, known);
    if (!variable)
        scope_refuse(sc, "name one of the variables of %s as %s:NAME; it has %s", path, path,
                     known);
    return variable;
}

gpuspk_tensor *load_matlab(scope *sc, const char *operand) {
    const char *path = matlab_file_of(sc, operand);
    pthread_mutex_lock(&lock);
    scope_hold(sc, &lock, unlock);
    open_matio(sc, path);
    char *fields = path == operand ? NULL : scope_text(sc, "%s", operand + strlen(path) + 1);
    matvar_t *variable = read_variable(sc, path, strsep(&fields, "."));
    selection chosen = {&variable, 1};
    while (fields)
        chosen = select_field(sc, operand, chosen, strsep(&fields, "."));
    gpuspk_tensor *tensor = tensor_of_selection(sc, operand, chosen);
    scope_free(sc, variable);
    scope_free(sc, &lock);
    return tensor;
}

bool has_matlab_variable(scope *sc, const char *path, const char *name) {
    pthread_mutex_lock(&lock);
    scope_hold(sc, &lock, unlock);
    open_matio(sc, path);
    mat_t *file = scope_hold(sc, matio.open(path, MAT_ACC_RDONLY), close_file);
    size_t count = 0;
    char *const *names = file ? matio.list(file, &count) : NULL;
    bool found = false;
    for (size_t i = 0; names && i < count; i++)
        found |= names[i] && strcmp(names[i], name) == 0;
    scope_free(sc, file);
    scope_free(sc, &lock);
    return found;
}
