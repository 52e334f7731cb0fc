/* The picture of a search: a raster, the amplitudes, and a stretch of data with the fit over it. */
#ifndef GPUSPK_CLI_SPIKES_SUMMARY_H
#define GPUSPK_CLI_SPIKES_SUMMARY_H

#include "cli/spikes/job.h"

/* It has the same size for any number of spikes, and lasts as long as the command. */
typedef struct summary summary;

summary *start_summary(cli *c, const match_job *job);
void add_to_summary(summary *s, const found_spikes *found);
void save_summary(cli *c, const summary *s, gpuspk_matcher *matcher, const char *path);

#endif
