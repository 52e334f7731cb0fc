#include "formats/spikes/cbin.h"
#include "formats/spikes/headers.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

/* Deflate cannot shrink its input further than this. */
enum { MOST_RATIO = 1032 };

typedef struct {
    int descriptor;
    int64_t chunks, channels;
    int64_t *bounds, *offsets; /* of each chunk and of the end, in samples and in bytes */
    bool by_channel, over_time, over_channels;
} cbin_file;

static gpuspk_status inflate_chunk(const cbin_file *f, int64_t chunk, unsigned char *packed,
                                   uint16_t *values) {
    const int64_t size = f->offsets[chunk + 1] - f->offsets[chunk];
    const uLongf expected = (uLongf)(2 * (f->bounds[chunk + 1] - f->bounds[chunk]) * f->channels);
    uLongf unpacked = expected;
    for (int64_t done = 0, got; done < size; done += got)
        if ((got = pread(f->descriptor, packed + done, (size_t)(size - done),
                         f->offsets[chunk] + done)) <= 0)
            return FAIL(GPUSPK_ERROR_IO, "%s", got ? strerror(errno) : "it has become shorter");
    const int outcome = uncompress((Bytef *)values, &unpacked, packed, (uLong)size);
    if (outcome == Z_MEM_ERROR)
        return FAIL(GPUSPK_ERROR_MEMORY, "out of host memory");
    return outcome == Z_OK && unpacked == expected
               ? GPUSPK_OK
               : FAIL(GPUSPK_ERROR_FORMAT, "the chunk from sample %" PRId64 " on is damaged",
                      f->bounds[chunk]);
}

/* Sums up the differences, which wrap around, and copies the chunk's rows from `first` to `end`. */
static void restore_rows(const cbin_file *f, const uint16_t *values, int64_t rows, int64_t first,
                         int64_t end, uint16_t *row, uint16_t *to) {
    const int64_t down = f->by_channel ? 1 : f->channels, across = f->by_channel ? rows : 1;
    for (int64_t t = 0; t < end; t++) {
        uint16_t value = 0;
        for (int64_t c = 0; c < f->channels; c++) {
            value = (uint16_t)(values[t * down + c * across] + (f->over_channels ? value : 0));
            row[c] = (uint16_t)(value + (f->over_time && t > 0 ? row[c] : 0));
        }
        if (t >= first)
            memcpy(to + (t - first) * f->channels, row, (size_t)f->channels * sizeof *row);
    }
}

/* It keeps no state, so several threads may read at once. */
static gpuspk_status read_samples(void *user, int64_t first, int64_t count, void *samples) {
    const cbin_file *f = user;
    gpuspk_status status = GPUSPK_OK;
    for (int64_t i = 0; i < f->chunks && f->bounds[i] < first + count && status == GPUSPK_OK; i++) {
        if (f->bounds[i + 1] <= first)
            continue;
        const int64_t start = f->bounds[i], rows = f->bounds[i + 1] - start,
                      begin = max64(first, start), room = (rows + 1) * f->channels;
        uint16_t *values = malloc((size_t)(2 * room + f->offsets[i + 1] - f->offsets[i]));
        if (!values)
            return FAIL(GPUSPK_ERROR_MEMORY, "out of host memory");
        status = inflate_chunk(f, i, (unsigned char *)(values + room), values);
        if (status == GPUSPK_OK)
            restore_rows(f, values, rows, begin - start, min64(first + count - start, rows),
                         values + rows * f->channels,
                         (uint16_t *)samples + (begin - first) * f->channels);
        free(values);
    }
    return status;
}

static void drop_json(void *json) {
    json_decref(json);
}

static int64_t *read_rising(scope *sc, const char *path, const json_t *list, int64_t chunks) {
    int64_t *values = scope_memory(sc, chunks + 1, sizeof *values);
    for (int64_t i = 0; i <= chunks; i++) {
        const json_t *item = json_array_get(list, (size_t)i);
        values[i] = json_integer_value(item);
        if (!json_is_integer(item) || (i ? values[i] <= values[i - 1] : values[i] != 0))
            scope_refuse(sc, "%s: the chunks' bounds or offsets do not rise from 0", path);
    }
    return values;
}

static cbin_file *read_index(scope *sc, const char *path, double *rate) {
    const gpuspk_span text = read_text(sc, path).rest;
    json_error_t error;
    json_t *bounds, *offsets,
        *all = scope_hold(sc, json_loadb(text.begin, (size_t)(text.end - text.begin), 0, &error),
                          drop_json);
    const char *algorithm, *type, *order;
    json_int_t channels;
    int over_time, over_channels;
    if (!all ||
        json_unpack_ex(all, &error, 0, "{ss ss ss sI sF sb sb so so}", "algorithm", &algorithm,
                       "dtype", &type, "chunk_order", &order, "n_channels", &channels,
                       "sample_rate", rate, "do_time_diff", &over_time, "do_spatial_diff",
                       &over_channels, "chunk_bounds", &bounds, "chunk_offsets", &offsets) != 0)
        scope_refuse(sc, "%s: %s", path, error.text);
    if (strcmp(algorithm, "zlib") != 0 || strcmp(type, "int16") != 0 ||
        (strcmp(order, "F") != 0 && strcmp(order, "C") != 0))
        scope_refuse(sc, "%s describes %.20s in the order %.20s by %.20s, not int16 by zlib", path,
                     type, order, algorithm);
    const int64_t chunks = (int64_t)json_array_size(bounds) - 1;
    if (channels < 1 || !(*rate > 0) || chunks < 0 ||
        json_array_size(offsets) != json_array_size(bounds))
        scope_refuse(sc, "%s lacks its channels, its rate or its chunks", path);
    check_channel_count(sc, path, channels);
    cbin_file *f = scope_memory(sc, 1, sizeof *f);
    *f = (cbin_file){-1, chunks, channels, .by_channel = *order == 'F', over_time, over_channels};
    f->bounds = read_rising(sc, path, bounds, chunks);
    f->offsets = read_rising(sc, path, offsets, chunks);
    scope_free(sc, all);
    return f;
}

void open_cbin(scope *sc, int descriptor, int64_t size, gpuspk_recording *r) {
    const char *path = scope_text(sc, "%.*s.ch", (int)(strrchr(r->name, '.') - r->name), r->name);
    double rate = 0;
    if (access(path, F_OK) != 0)
        scope_refuse(sc, "%s is compressed, and needs mtscomp's %s beside it", r->name, path);
    cbin_file *f = read_index(sc, path, &rate);
    f->descriptor = descriptor;
    if (f->offsets[f->chunks] != size)
        scope_refuse(sc, "%s has %" PRId64 " bytes, but %s says %" PRId64, r->name, size, path,
                     f->offsets[f->chunks]);
    for (int64_t i = 0; i < f->chunks; i++)
        if (2 * (double)(f->bounds[i + 1] - f->bounds[i]) * (double)f->channels >
            MOST_RATIO * (double)(f->offsets[i + 1] - f->offsets[i]))
            scope_refuse(sc, "%s: chunk %" PRId64 " cannot hold so many samples", path, i);
    if (r->channels && (r->channels != f->channels || fabs(r->rate / rate - 1) > 0.01))
        scope_refuse(sc, "%s and the header of %s differ in their channels or rate", path, r->name);
    r->rate = r->channels ? r->rate : rate;
    r->channels = r->period = f->channels;
    r->samples = f->bounds[f->chunks];
    r->dtype = GPUSPK_I16;
    r->has_header = true;
    r->read = read_samples;
    r->read_user = f;
}
