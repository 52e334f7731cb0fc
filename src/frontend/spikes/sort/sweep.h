/* Streaming a recording through the preparation, and finding the spikes in its batches. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_SWEEP_H
#define GPUSPK_FRONTEND_SPIKES_SORT_SWEEP_H

#include "frontend/spikes/job/job.h"
#include "frontend/spikes/sort/survey.h"

/* Whitened samples with the drift undone, and with margins. */
typedef struct {
    gpuspk_window window;
    int64_t number;     /* in the recording */
    int64_t turn;       /* among the batches of the sweep */
    int64_t origin;     /* the recording's sample at the window's position 0 */
    int64_t begin, end; /* the positions at which the batch's own spikes start */
    /* Of single channels, in the recording's samples: those that meet the window, and later ones.
     */
    const fault *outages;
    int64_t outage_count;
} batch;

/* Its temporaries are dropped after it. */
typedef gpuspk_status (*batch_fn)(void *user, const batch *b);

enum { RUNS = 16 };

/* Visits about `wanted` batches, at least RUNS, in runs that are spread over the recording. In a
 * team each process visits its share of them. */
int64_t gpuspk_batches_visited(const survey *s, int64_t wanted);
gpuspk_status gpuspk_sweep(const survey *s, int64_t wanted, batch_fn visit, void *user);

/* Has the sweeps of so many batches read the recording only once, if there is ample room. */
gpuspk_status gpuspk_hold_samples(survey *s, int64_t wanted);

typedef struct {
    gpuspk_spike_place place;
    int32_t number; /* its template's, or -1 if the detector found it */
    float strength;
    bool hidden; /* a larger spike is so near that this one may be a part or an echo of it */
} event;

/* In the order of their positions. */
typedef struct {
    int64_t count;
    event *events;
} event_list;

/* events.c. The first searches a batch with templates that have these homes. It changes the batch
 * to the residual, in which a spike that is nearly in the same place as a larger one stays unless
 * `subtracts_all`. The second adds what the detector finds in the batch. */
gpuspk_status gpuspk_match_events(const survey *s, gpuspk_matcher *matcher, const int32_t *homes,
                                  bool subtracts_all, batch *b, event_list *list);
gpuspk_status gpuspk_detect_events(const survey *s, const batch *b, event_list *list);

/* Keeps the batch's own events, and the hidden ones only if asked. Near an outage it never keeps
 * those, since a template then leaves much of its spike. */
void gpuspk_keep_own_events(const survey *s, const batch *b, bool keeps_hidden, event_list *list);

/* Gives, on the host, the features of each event on `width` neighbours. Unless `sources` is NULL it
 * also locates them, which takes all neighbours. */
gpuspk_status gpuspk_describe_events(const survey *s, const batch *b, const event_list *list,
                                     int64_t width, const float **features,
                                     const gpuspk_spike_source **sources);

#endif
