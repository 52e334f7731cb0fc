/* Recordings on disk: .npy, flat binary, SpikeGLX and Open Ephys. */
#ifndef GPUSPK_FORMATS_SPIKES_RECORDING_H
#define GPUSPK_FORMATS_SPIKES_RECORDING_H

#include "formats/spikes/settings.h"

typedef struct recording_file {
    gpuspk_recording samples; /* its name is the file's path */
    int descriptor;
    int64_t offset;
    double gain;                       /* as its header gives it, or 0 */
    bool is_unsigned;                  /* uint16, which is read as int16 less 32768 */
    scope *scope;                      /* that holds all this, if it was kept for the caller */
    const struct recording_file *next; /* the file in which the recording goes on, or NULL */
} recording_file;

/* Takes the caller's options, which may be NULL, and the scope's warnings from them. */
gpuspk_recording_options take_recording_options(scope *sc, const gpuspk_recording_options *options);

/* A sorter's params.py, which may have no text, supplies what the options leave unknown. */
recording_file *open_recording(scope *sc, const char *path, const gpuspk_recording_options *options,
                               const settings *params);

#endif
