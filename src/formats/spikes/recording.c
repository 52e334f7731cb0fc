#include "formats/spikes/recording.h"
#include "formats/matrix/matrix.h"
#include "formats/spikes/cbin.h"
#include "formats/spikes/flat.h"
#include "formats/spikes/headers.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

PUBLIC_STRUCT(gpuspk_recording_options, GPUSPK_RECORDING_OPTIONS_INIT, warning_user);

enum { HEAD_BYTES = 1 << 16 };

static const double rate_tolerance = 0.01;

/* Unless one is named, it takes the fastest with electrodes, since a slow copy may lie beside it.
 */
static const stream *choose_stream(scope *sc, const char *path, stream_list list,
                                   const char *wanted) {
    const char *names = "";
    const stream *chosen = NULL;
    double fastest = 0;
    int64_t count = 0;
    for (const stream *r = list.streams; r < list.streams + list.count; r++) {
        names = strlen(names) < 999 ? scope_text(sc, "%s%s%s", names, *names ? ", " : "", r->name)
                                    : names;
        fastest = r->neural_count && r->rate > fastest ? r->rate : fastest;
    }
    for (const stream *r = list.streams; r < list.streams + list.count; r++)
        if (wanted ? strcasecmp(wanted, r->name) == 0
                   : r->neural_count && r->rate > 0.5 * fastest) {
            chosen = r;
            count++;
        }
    if (fastest == 0 || (chosen && chosen->neural_count == 0))
        scope_refuse(sc, "%s has no neural channels", chosen ? chosen->name : path);
    if (!chosen || count > 1)
        scope_refuse(sc, "%s: options.stream must name one of %s", path, names);
    return chosen;
}

static gpuspk_status read_samples(void *user, int64_t first, int64_t count, void *samples) {
    const recording_file *file = user;
    const gpuspk_recording *r = &file->samples;
    const int64_t runs = r->by_channel ? r->channels : 1,
                  step = gpuspk_dtype_size(r->dtype) * r->channels / runs;
    char *bytes = samples;
    for (int64_t run = 0; run < runs; run++)
        for (int64_t done = 0, got; done < count * step; done += got, bytes += got)
            if ((got = pread(file->descriptor, bytes, (size_t)(count * step - done),
                             file->offset + (run * r->samples + first) * step + done)) <= 0)
                return FAIL(GPUSPK_ERROR_IO, "%s", got ? strerror(errno) : "it has become shorter");
    for (int64_t i = 0, total = file->is_unsigned ? count * r->channels : 0; i < total; i++)
        ((uint16_t *)samples)[i] ^= 0x8000;
    return GPUSPK_OK;
}

/* A file that is gzipped, or whose elements must be widened, is loaded whole. */
static void open_npy(scope *sc, recording_file *file, char *head, int64_t held, int64_t size) {
    gpuspk_recording *r = &file->samples;
    gpuspk_host_array array = {.dtype = GPUSPK_DTYPE_AUTO};
    gpuspk_tensor *loaded = NULL;
    if (gpuspk_is_npy(head, held))
        scope_check_on(sc, r->name, gpuspk_locate_npy(head, held, &array, &file->offset));
    if (array.dtype == GPUSPK_DTYPE_AUTO) {
        const gpuspk_tensor_report about =
            tensor_info(sc, loaded = load_dense(sc, r->name, GPUSPK_F32));
        array = (gpuspk_host_array){.dtype = GPUSPK_F32,
                                    .ndim = (int)about.ndim,
                                    .shape = {about.shape[0], about.shape[1]}};
    }
    r->dtype = array.dtype;
    r->samples = array.shape[0];
    r->channels = array.ndim == 1 ? 1 : array.shape[1];
    r->by_channel = array.fortran_order;
    if (array.ndim < 1 || array.ndim > 2 || r->channels < 1)
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "%s has %d axes and is not [samples][channels]", r->name,
                   array.ndim);
    const double promised =
        (double)r->samples * (double)r->channels * (double)gpuspk_dtype_size(r->dtype);
    if (!loaded && promised > (double)(size - file->offset))
        scope_refuse(
            sc, "%s is truncated: its header promises %.0f bytes of data, but %" PRId64 " follow",
            r->name, promised, size - file->offset);
    if (loaded) {
        scope_check(
            sc, gpuspk_tensor_reshape(loaded, 2, (int64_t[]){r->samples, r->channels}, &loaded));
        r->tensor = scope_tensor(sc, loaded);
    }
}

/* A header that states another size may belong to another file, so its layout is in doubt too. */
static void open_bare(scope *sc, recording_file *file, const stream *listed, int64_t size,
                      const gpuspk_recording_options *options, const settings *params) {
    gpuspk_recording *r = &file->samples;
    flat_file flat = {r->name, file->descriptor, size, 0, r->channels, GPUSPK_SAMPLE_INT16};
    if (!listed) {
        settle_layout(sc, &flat, options, params);
        r->layout_source = options->channels ? "options.channels" : params->path;
    } else if (listed->stated_bytes && listed->stated_bytes != size) {
        scope_warn(sc, "%s has %" PRId64 " bytes, but its header says %" PRId64, r->name, size,
                   listed->stated_bytes);
        r->layout_source = listed->header;
    }
    file->offset = flat.offset;
    file->is_unsigned = flat.type == GPUSPK_SAMPLE_UINT16;
    r->dtype = streamed_as(flat.type);
    r->channels = flat.channels;
    r->has_header = listed != NULL;
    r->period = r->layout_source && !options->unchecked ? period_of(sc, &flat) : r->channels;
    const int64_t frame = r->channels * gpuspk_dtype_size(r->dtype);
    r->samples = (size - flat.offset) / frame;
    r->loose_bytes = (size - flat.offset) % frame;
}

/* The options may repeat what a header says, but not contradict it. */
static void apply_options(scope *sc, gpuspk_recording *r, bool is_flat,
                          const gpuspk_recording_options *o, const settings *params) {
    if (o->channels && o->channels != r->channels)
        scope_fail(sc, GPUSPK_ERROR_SHAPE,
                   "options.channels is %" PRId64 ", but the header of %s says %" PRId64,
                   o->channels, r->name, r->channels);
    if (o->sample_type >= 0 && !is_flat)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "options.sample_type is for a flat file, but %s has a header", r->name);
    if (o->rate > 0 && r->rate > 0 && fabs(o->rate / r->rate - 1) > rate_tolerance)
        scope_fail(sc, GPUSPK_ERROR_SHAPE, "options.rate is %g Hz, but the header of %s says %g Hz",
                   o->rate, r->name, r->rate);
    r->rate = o->rate > 0   ? o->rate
              : r->rate > 0 ? r->rate
                            : number_setting(sc, params, "sample_rate", false, 0);
    if (r->rate == 0)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT, "%s %s, so it needs options.rate", r->name,
                   is_flat ? "has no header" : "does not hold its sampling rate");
}

recording_file *open_recording(scope *sc, const char *path, const gpuspk_recording_options *options,
                               const settings *params) {
    const stream_list list = find_streams(sc, path = scope_text(sc, "%s", path));
    const stream *listed = list.count ? choose_stream(sc, path, list, options->stream) : NULL,
                 known = listed ? *listed : (stream){.path = path};
    recording_file *file = scope_memory(sc, 1, sizeof *file);
    gpuspk_recording *r = &file->samples;
    *r = (gpuspk_recording){sizeof *r,
                            .rate = known.rate,
                            .name = known.path,
                            .read = read_samples,
                            .read_user = file,
                            .channels = known.channels,
                            .concurrent = true,
                            .neural = known.neural,
                            .neural_count = known.neural_count,
                            .sites = known.sites};
    struct stat about;
    file->gain = known.gain;
    if ((file->descriptor = open_descriptor(sc, r->name, O_RDONLY | O_NONBLOCK)) < 0 ||
        fstat(file->descriptor, &about) != 0)
        scope_fail(sc, GPUSPK_ERROR_IO, "%s: cannot open: %s", r->name, strerror(errno));
    if (!S_ISREG(about.st_mode))
        scope_fail(sc, GPUSPK_ERROR_IO, "%s is not a regular file", r->name);
    char *head = scope_memory(sc, HEAD_BYTES, 1);
    const int64_t held = pread(file->descriptor, head, HEAD_BYTES, 0);
    const bool npy = !listed && (gpuspk_is_npy(head, held) || gpuspk_has_extension(path, ".npy"));
    const bool compressed = gpuspk_has_extension(r->name, ".cbin");
    if (npy)
        open_npy(sc, file, head, held, about.st_size);
    else if (strcasecmp(strrchr(path, '.') ? strrchr(path, '.') : "", ".gz") == 0)
        scope_refuse(sc, "%s is compressed; unpack it first", path);
    else if (compressed)
        open_cbin(sc, file->descriptor, about.st_size, r);
    else
        open_bare(sc, file, listed, about.st_size, options, params);
    check_channel_count(sc, r->name, r->channels);
    apply_options(sc, r, !npy && !listed && !compressed, options, params);
    return file;
}

gpuspk_recording_options take_recording_options(scope *sc,
                                                const gpuspk_recording_options *options) {
    gpuspk_recording_options o = GPUSPK_RECORDING_OPTIONS_INIT;
    SCOPE_IMPORT(sc, o, options);
    if (o.channels < 0 || !(o.rate >= 0 && isfinite(o.rate)) || o.sample_type < -1 ||
        o.sample_type > GPUSPK_SAMPLE_FLOAT64)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "options.channels, options.rate or options.sample_type is out of range");
    sc->warning = o.warning;
    sc->warning_user = o.warning_user;
    return o;
}

static void open_for_caller(scope *sc, const char *path, const gpuspk_recording_options *options,
                            const gpuspk_recording **recording) {
    SCOPE_REQUIRE(sc, sc->ctx);
    SCOPE_REQUIRE(sc, path);
    SCOPE_REQUIRE(sc, recording);
    const gpuspk_recording_options chosen = take_recording_options(sc, options);
    recording_file *file = open_recording(sc, path, &chosen, &(settings){0});
    file->scope = scope_keep(sc);
    *recording = &file->samples;
}

gpuspk_status gpuspk_recording_open(gpuspk_context *ctx, const char *path,
                                    const gpuspk_recording_options *options,
                                    const gpuspk_recording **recording) {
    FORMATS_CALL(ctx, open_for_caller(sc, path, options, recording));
}

void gpuspk_recording_close(const gpuspk_recording *recording) {
    scope_release(recording ? ((const recording_file *)recording)->scope : NULL);
}
