/* Recordings, the folders of spike sorters, and the Phy folder that holds the result of a match.
 *
 * A recording is an .npy file, a flat file, a SpikeGLX .bin or .meta, or a file or folder of Open
 * Ephys's binary format. Templates are an .npy file, or a folder of Kilosort, Phy or
 * SpikeInterface. docs/formats.md describes them all. */
#ifndef GPUSPK_FORMATS_SPIKES_PUBLIC_H
#define GPUSPK_FORMATS_SPIKES_PUBLIC_H

#include "../io.h"
#include "../spikes.h"
#include "../spikes/sorter.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One stream of samples, as a header describes it. The pointers last until the callback returns. */
typedef struct gpuspk_stream_report {
    size_t size;
    const char *name;
    int64_t channels, neural_channels, sync_channels;
    double rate;             /* in Hz */
    const double *positions; /* x and y of each neural channel in micrometres, or NULL */
} gpuspk_stream_report;

typedef void (*gpuspk_stream_fn)(void *user, const gpuspk_stream_report *stream);

/* Calls `visit` for each stream that the SpikeGLX or Open Ephys header at, in or beside a path
 * lists. The samples need not be there. A path with no such header is GPUSPK_ERROR_FORMAT. */
gpuspk_status gpuspk_list_streams(const char *path, gpuspk_stream_fn visit, void *user);

/* What the user says of a recording. A header that says otherwise is refused. */
typedef struct gpuspk_recording_options {
    size_t size;
    const char *stream;  /* of Open Ephys; NULL: the fastest with electrodes */
    int64_t channels;    /* 0: not known */
    double rate;         /* in Hz; 0: not known */
    int32_t sample_type; /* the gpuspk_sample_type of a flat file; -1: judged from its samples */
    int32_t unchecked;   /* nonzero: the layout is not checked against the samples */
    gpuspk_warning_fn warning; /* may be NULL */
    void *warning_user;
} gpuspk_recording_options;

#define GPUSPK_RECORDING_OPTIONS_INIT                                                              \
    { sizeof(gpuspk_recording_options), NULL, 0, 0.0, -1, 0, NULL, NULL }
void gpuspk_recording_options_init(gpuspk_recording_options *options, size_t size);

/* Opens a recording for gpuspk_match(), which then streams it from the disk. A rate or a number of
 * channels that neither the file nor the options give is GPUSPK_ERROR_ARGUMENT. */
gpuspk_status gpuspk_recording_open(gpuspk_context *ctx, const char *path,
                                    const gpuspk_recording_options *options,
                                    const gpuspk_recording **recording);

/* Closes a recording that gpuspk_recording_open() gave. It takes NULL. */
void gpuspk_recording_close(const gpuspk_recording *recording);

/* Reads templates, or a sorter's folder, for gpuspk_match(). `sorted` names the recording that was
 * sorted, which is opened only if a cluster was split; NULL means the one that params.py names. */
gpuspk_status gpuspk_sorting_open(gpuspk_context *ctx, const char *path, const char *sorted,
                                  const gpuspk_sorting **sorting);

/* Closes a sorting that gpuspk_sorting_open() gave. It takes NULL. */
void gpuspk_sorting_close(const gpuspk_sorting *sorting);

/* The files of a job. All but the first two may be NULL. */
typedef struct gpuspk_match_paths {
    size_t size;
    const char *recording, *templates;
    const char *output;      /* the Phy folder to make */
    const char *residual;    /* an .npy file to make as well; it needs an output */
    const char *whitening;   /* a matrix to use in place of the sorter's, without judging it */
    const char *channel_map; /* a list of the recording's channel for each of the templates' */
    const char *sorted;      /* as for gpuspk_sorting_open() */
    int64_t force;           /* nonzero: replace the results of an earlier match in the output */
} gpuspk_match_paths;

#define GPUSPK_MATCH_PATHS_INIT                                                                    \
    { sizeof(gpuspk_match_paths), NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0 }
void gpuspk_match_paths_init(gpuspk_match_paths *paths, size_t size);

/* Runs gpuspk_match() on files, and saves a folder that Phy and SpikeInterface open. The sorter's
 * params.py supplies what `layout` leaves unknown. The options' `unchecked` and `warning` serve for
 * the recording too. `layout`, `options` and `matches` may be NULL.
 *
 * The results appear only once all are whole, and a call that fails or is cancelled leaves nothing
 * behind. The progress callback is first called before anything is created. In a team, process 0
 * saves the folder, and all must reach the residual by the same path. */
gpuspk_status gpuspk_match_files(gpuspk_context *ctx, const gpuspk_match_paths *paths,
                                 const gpuspk_recording_options *layout,
                                 const gpuspk_match_options *options, gpuspk_matches **matches);

/* Saves a PNG picture of a job's result: a raster of the spikes, their amplitudes, and a stretch of
 * the job's recording with the fit over it. */
gpuspk_status gpuspk_matches_draw(gpuspk_matches *matches, const gpuspk_recording *recording,
                                  const char *path, const gpuspk_save_options *options);

/* The files of a sort. */
typedef struct gpuspk_sort_paths {
    size_t size;
    const char *const *recordings; /* with the same layout, taken end to end as one */
    int64_t recording_count;
    /* probeinterface's JSON, Kilosort's .mat, or a matrix with each electrode's x and y in
     * micrometres. NULL: what the recording's own files tell. */
    const char *probe;
    const char *output; /* the Phy folder to make; may be NULL */
    int64_t force;      /* nonzero: replace the results of an earlier sort in the output */
} gpuspk_sort_paths;

#define GPUSPK_SORT_PATHS_INIT                                                                     \
    { sizeof(gpuspk_sort_paths), NULL, 0, NULL, NULL, 0 }
void gpuspk_sort_paths_init(gpuspk_sort_paths *paths, size_t size);

/* Runs gpuspk_sort() on files, and saves a folder that Phy and SpikeInterface open and that serves
 * gpuspk_match_files() as templates. The options' `unchecked` and `warning` serve for the recording
 * too. `layout`, `options` and `units` may be NULL.
 *
 * The results appear only once all are whole, and a call that fails or is cancelled leaves nothing
 * behind. The progress callback is first called before anything is created. In a team, process 0
 * saves the folder. */
gpuspk_status gpuspk_sort_files(gpuspk_context *ctx, const gpuspk_sort_paths *paths,
                                const gpuspk_recording_options *layout,
                                const gpuspk_sort_options *options, gpuspk_units **units);

/* Saves a PNG picture of a sort: its spikes over time and height, the drift, and the units. */
gpuspk_status gpuspk_units_draw(const gpuspk_units *units, const char *path,
                                const gpuspk_save_options *options);

#ifdef __cplusplus
}
#endif
#endif
