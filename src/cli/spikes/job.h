/* A recording and templates that fit each other, and the way from one to the other. */
#ifndef GPUSPK_CLI_SPIKES_JOB_H
#define GPUSPK_CLI_SPIKES_JOB_H

#include "cli/formats/staging.h"
#include "cli/spikes/recording.h"
#include "cli/spikes/sorter.h"

typedef struct {
    const char *recording, *templates, *stream, *whitening, *output, *residual;
    int64_t channels, time_offset, rounds; /* the first two are -1 if they are not given */
    double rate;                           /* 0 if it is not given */
    bool as_it_is, force;
    gpuspk_matcher_options matching;
} match_request;

typedef struct {
    match_request request;
    sorter sorter;
    recording recording;
    int32_t *picks; /* the recording's channel for each of the templates' */
    double *positions;
    gpuspk_preprocessor_options preparing;
} match_job;

/* Reads and checks the inputs. The caller closes the recording's descriptor. */
match_job plan_match(cli *c, const match_request *request);

/* A new tensor of samples that are preprocessed apart from the rest. */
gpuspk_tensor *prepare_stretch(cli *c, const match_job *job, int64_t first, int64_t count);

/* From the job's templates as they are now. */
gpuspk_matcher *make_matcher(cli *c, const match_job *job, bool gradients);

typedef struct {
    spike_train train; /* at the templates' first samples */
    float *amplitudes, *residual;
    int64_t first, samples; /* of the stretch */
} found_spikes;

/* What a search adds up. */
typedef struct {
    int64_t spikes, passes, cut_short;
    double energy; /* of the residual */
    double noise;  /* of the first batch that has any; a search does not change it once set */
} search_totals;

/* Takes the spikes of a stretch, and may change them. */
typedef struct {
    void (*take)(cli *c, void *user, const found_spikes *found);
    void *user;
    bool wants_residual;
} spike_sink;

/* Each rank searches its own batches, as one alone would. The leader gets the totals. */
void search_recording(cli *c, const match_job *job, gpuspk_matcher *matcher, spike_sink sink,
                      search_totals *totals);

/* One round: searches the recording, and moves the job's templates toward what it found. */
void refine_templates(cli *c, match_job *job, search_totals *totals);

/* All of `gpuspk match` after its options. */
void match_recording(cli *c, const match_request *request);

#endif
