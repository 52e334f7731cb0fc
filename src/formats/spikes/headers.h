/* The headers of SpikeGLX (.meta) and of Open Ephys's binary format (structure.oebin). */
#ifndef GPUSPK_FORMATS_SPIKES_HEADERS_H
#define GPUSPK_FORMATS_SPIKES_HEADERS_H

#include "formats/scope.h"

enum { MOST_CHANNELS = 1 << 24 };

static inline void check_channel_count(scope *sc, const char *path, int64_t channels) {
    if (channels > MOST_CHANNELS)
        scope_fail(sc, GPUSPK_ERROR_LIMIT, "%s has %" PRId64 " channels, more than 2^24", path,
                   channels);
}

/* Its samples are int16. */
typedef struct {
    const char *name, *path, *header; /* of the stream, of its samples and of their description */
    int64_t channels, neural_count, sync_count;
    int32_t *neural;   /* the channels that are electrodes */
    double *positions; /* x and y of each of those in micrometres, or NULL */
    double *sites;     /* the same, or as far as their rows, columns and shanks tell */
    double rate;
    double gain; /* of the first electrode, up to a factor of the format's; 0 if it is unknown */
    int64_t stated_bytes; /* 0 if the header does not give the size of the file */
} stream;

typedef struct {
    int64_t count;
    stream *streams;
} stream_list;

/* What the header at, in or beside a path lists. The list is empty if there is no header. */
stream_list find_streams(scope *sc, const char *path);

#endif
