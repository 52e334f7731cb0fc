#include "formats/spikes/flat.h"
#include "formats/spikes/headers.h"

#include <unistd.h>

enum { LOOK_BYTES = 1 << 19 };

static const char *const type_names[] = {"int16", "uint16", "int32", "float32", "float64"};

/* Reads a type as NumPy spells it. The first match counts, and -1 cannot be streamed. */
static int sample_type_of(const char *spelling) {
    static const struct {
        const char *name;
        int type;
    } types[] = {{">i", -1},
                 {">u", -1},
                 {">f", -1},
                 {"uint16", GPUSPK_SAMPLE_UINT16},
                 {"u2", GPUSPK_SAMPLE_UINT16},
                 {"uint", -1},
                 {"int16", GPUSPK_SAMPLE_INT16},
                 {"i2", GPUSPK_SAMPLE_INT16},
                 {"int32", GPUSPK_SAMPLE_INT32},
                 {"i4", GPUSPK_SAMPLE_INT32},
                 {"float32", GPUSPK_SAMPLE_FLOAT32},
                 {"f4", GPUSPK_SAMPLE_FLOAT32},
                 {"single", GPUSPK_SAMPLE_FLOAT32},
                 {"float64", GPUSPK_SAMPLE_FLOAT64},
                 {"f8", GPUSPK_SAMPLE_FLOAT64},
                 {"double", GPUSPK_SAMPLE_FLOAT64}};
    for (int i = 0; i < GPUSPK_COUNT(types); i++)
        if (strcasestr(spelling, types[i].name))
            return types[i].type;
    return -1;
}

/* Takes bytes from so many quarters into the file. A recording may begin or end in silence. */
static char *look_at(scope *sc, const flat_file *f, int quarters, int64_t *held) {
    char *bytes = scope_memory(sc, LOOK_BYTES, 1);
    const int64_t first =
        f->offset + max64(f->size - f->offset - LOOK_BYTES, 0) / 32 * quarters * 8;
    *held = max64(pread(f->descriptor, bytes, LOOK_BYTES, first), 0);
    return bytes;
}

static int64_t period_at(scope *sc, const flat_file *f, int quarters) {
    int64_t held, period = f->channels;
    const char *bytes = look_at(sc, f, quarters, &held);
    scope_check(sc, gpuspk_judge_channels(bytes, held, f->type, &period));
    const bool is_silent = held > 8 && memcmp(bytes, bytes + 8, (size_t)held - 8) == 0;
    scope_free(sc, bytes);
    return is_silent ? 0 : period;
}

/* Noise that some channels share for a while can feign a divisor of their number in one place. A
 * place that is silent tells nothing. */
int64_t period_of(scope *sc, const flat_file *f) {
    const int64_t middle = period_at(sc, f, 2);
    const bool holds = middle == 0 || middle == f->channels ||
                       (f->channels % middle == 0 && period_at(sc, f, 1) == f->channels &&
                        period_at(sc, f, 3) == f->channels);
    return holds ? f->channels : middle;
}

static void check_type(scope *sc, flat_file *f, bool is_users) {
    const gpuspk_sample_type said = f->type;
    int64_t held;
    const char *bytes = look_at(sc, f, 2, &held);
    scope_check(sc, gpuspk_judge_sample_type(bytes, held, &f->type));
    scope_free(sc, bytes);
    if (f->type != said && is_users)
        scope_refuse(sc,
                     "options.sample_type is %s, but the samples of %s are %s; options.unchecked "
                     "reads them anyway",
                     type_names[said], f->path, type_names[f->type]);
    if (f->type != said)
        scope_warn(sc, "the samples of %s are %s and not %s, and are read as that", f->path,
                   type_names[f->type], type_names[said]);
}

/* If the sorter read an .npy file, its type and offset say nothing about a flat one. A flat file
 * that it read may also have had a header that this one lacks. */
void settle_layout(scope *sc, flat_file *f, const gpuspk_recording_options *options,
                   const settings *params) {
    const char *sorted = string_setting(sc, params, "dat_path");
    const bool npy = sorted && gpuspk_has_extension(sorted, ".npy");
    const char *spelling = npy ? NULL : setting(sc, params, "dtype");
    const int type = options->sample_type >= 0 ? options->sample_type
                     : spelling                ? sample_type_of(spelling)
                                               : GPUSPK_SAMPLE_INT16;
    const int64_t offset = npy ? 0 : (int64_t)number_setting(sc, params, "offset", true, 0);
    f->channels = options->channels
                      ? options->channels
                      : (int64_t)number_setting(sc, params, "n_channels_dat", true, 0);
    if (type < 0)
        scope_refuse(
            sc,
            "%s gives the dtype %.40s, but a flat file must be little-endian int16, uint16, "
            "int32, float32 or float64; give options.sample_type, or save %s as .npy",
            params->path, spelling, f->path);
    if (f->channels == 0)
        scope_fail(sc, GPUSPK_ERROR_ARGUMENT,
                   "%s has no header, so it needs options.channels and options.rate", f->path);
    check_channel_count(sc, f->path, f->channels);
    f->type = (gpuspk_sample_type)type;
    const int64_t frame = f->channels * gpuspk_dtype_size(streamed_as(f->type));
    f->offset = offset > f->size || (f->size % frame == 0 && offset % frame != 0) ? 0 : offset;
    if (!options->unchecked)
        check_type(sc, f, options->sample_type >= 0);
}
