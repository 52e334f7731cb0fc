/* A preprocessor's pushes, for a caller that has views and no tensors. */
#ifndef GPUSPK_FRONTEND_SPIKES_PREPROCESSOR_H
#define GPUSPK_FRONTEND_SPIKES_PREPROCESSOR_H

#include "frontend/tensor/tensor.h"
#include "gpuspk/spikes/preprocessor.h"

/* Refuses a chunk of the wrong shape, or one that is not finite in f32. */
gpuspk_status gpuspk_preprocessor_check(const gpuspk_preprocessor *p, const gpuspk_view *chunk,
                                        const char *name);

/* Takes a chunk that has been checked, or flushes if it is NULL. *ready is a temporary. */
gpuspk_status gpuspk_preprocessor_advance(gpuspk_preprocessor *p, const gpuspk_view *chunk,
                                          gpuspk_tensor **ready);

/* As gpuspk_guard_marks(). */
const uint8_t *gpuspk_preprocessor_marks(const gpuspk_preprocessor *p, int64_t begin);

/* As gpuspk_guard_count_blanked(). */
gpuspk_status gpuspk_preprocessor_count_blanked(const gpuspk_preprocessor *p, int64_t *count);

/* Ends the recording, and gives nothing. */
void gpuspk_preprocessor_restart(gpuspk_preprocessor *p);

#endif
