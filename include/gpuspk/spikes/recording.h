/* Describing a recording to the library, wherever its samples lie. */
#ifndef GPUSPK_SPIKES_RECORDING_PUBLIC_H
#define GPUSPK_SPIKES_RECORDING_PUBLIC_H

#include "../tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Copies `count` samples of every channel, from sample `first` on, to host memory. They have the
 * recording's type and order. A reader that fails says why with gpuspk_set_last_error(). */
typedef gpuspk_status (*gpuspk_read_samples_fn)(void *user, int64_t first, int64_t count,
                                                void *samples);

/* The samples come from `tensor`, or from `read` if that is NULL. */
typedef struct gpuspk_recording {
    size_t size;
    const gpuspk_tensor *tensor; /* [samples][channels], of any type and layout */
    double rate;                 /* in Hz */
    const char *name;            /* for messages; may be NULL */

    /* These describe what `read` gives, and are ignored if there is a tensor. */
    gpuspk_read_samples_fn read;
    void *read_user;
    int64_t samples, channels;
    gpuspk_dtype dtype;
    int32_t by_channel; /* nonzero: it gives [channels][count], and not [count][channels] */
    /* Nonzero: the library may call it from several threads of its own at once, so as to read ahead
     * of the search. Otherwise it is called only on the caller's thread. */
    int64_t concurrent;

    /* The channels that are electrodes, as opposed to sync and auxiliary ones. NULL: all are. */
    const int32_t *neural;
    int64_t neural_count;
    const double *sites; /* each electrode's x and y in micrometres; may be NULL */

    /* These are for a file whose number of channels is in doubt, such as one without a header. A
     * job refuses it unless its samples or the templates confirm that number. */
    const char *layout_source; /* names who stated the number; NULL if there is no doubt */
    int64_t has_header;        /* nonzero if that is a header, which the user cannot overrule */
    int64_t period;            /* the number that gpuspk_judge_channels() gives */
    int64_t loose_bytes;       /* that are left over after the last whole sample */
} gpuspk_recording;

#define GPUSPK_RECORDING_INIT                                                                      \
    {                                                                                              \
        sizeof(gpuspk_recording), NULL, 0.0, NULL, NULL, NULL, 0, 0, GPUSPK_I16, 0, 0, NULL, 0,    \
            NULL, NULL, 0, 0, 0                                                                    \
    }
void gpuspk_recording_init(gpuspk_recording *recording, size_t size);

/* How the tissue may move along the probe's y. */
typedef enum gpuspk_drift_choice {
    GPUSPK_DRIFT_AUTO = 0, /* the simplest of the others that the spikes bear out */
    GPUSPK_DRIFT_NONE = 1,
    GPUSPK_DRIFT_RIGID = 2,   /* by the same distance everywhere */
    GPUSPK_DRIFT_NONRIGID = 3 /* by distances that are linear between points 300 um or more apart */
} gpuspk_drift_choice;

/* A drift that was corrected, in host memory. This struct never grows. */
typedef struct gpuspk_motion {
    int64_t bins, points; /* 0 bins: there was none; 1 point: it was rigid */
    int64_t bin_samples;
    const double *heights; /* each point's y in micrometres */
    const double *shifts;  /* [bins][points]: what is at y in the templates was at y + shift */
} gpuspk_motion;

/* The type of the samples in a flat file, which is little-endian. */
typedef enum gpuspk_sample_type {
    GPUSPK_SAMPLE_INT16 = 0,
    GPUSPK_SAMPLE_UINT16 = 1,
    GPUSPK_SAMPLE_INT32 = 2,
    GPUSPK_SAMPLE_FLOAT32 = 3,
    GPUSPK_SAMPLE_FLOAT64 = 4
} gpuspk_sample_type;

/* Checks the type that a flat file is said to have against the sizes of its values, and changes
 * *type only if they contradict it. The bytes are in host memory, and start at a multiple of 8 from
 * the first sample. 512 KB are enough. */
gpuspk_status gpuspk_judge_sample_type(const void *bytes, int64_t size, gpuspk_sample_type *type);

/* Checks the number of channels in the same way. It relies on each value being most like the next
 * one of the same channel, so white noise contradicts no number. */
gpuspk_status gpuspk_judge_channels(const void *bytes, int64_t size, gpuspk_sample_type type,
                                    int64_t *channels);

#ifdef __cplusplus
}
#endif
#endif
