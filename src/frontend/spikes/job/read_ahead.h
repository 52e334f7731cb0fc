/* Hands out ranges of samples in chunks. If the recording allows it, threads meanwhile read and
 * upload the next chunks. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_READ_AHEAD_H
#define GPUSPK_FRONTEND_SPIKES_JOB_READ_AHEAD_H

#include "frontend/spikes/recording.h"

typedef struct gpuspk_read_ahead gpuspk_read_ahead;

typedef struct {
    int64_t begin, end;
} sample_range;

/* The reader is a temporary, and dropping it ends its threads. No range may be empty. */
gpuspk_status gpuspk_start_reading(gpuspk_context *ctx, const gpuspk_recording *r,
                                   const sample_range *ranges, int64_t count,
                                   gpuspk_read_ahead **out);

/* A temporary whose samples last until the next call, or NULL at the end of each range. */
gpuspk_status gpuspk_next_chunk(gpuspk_read_ahead *reader, gpuspk_tensor **chunk);

#endif
