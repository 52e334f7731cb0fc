/* Telling the user, and the report, what a match has chosen and found. */
#ifndef GPUSPK_CLI_SPIKES_FINDINGS_H
#define GPUSPK_CLI_SPIKES_FINDINGS_H

#include "cli/shell/shell.h"

void tell_bad_channels(cli *c, const gpuspk_bad_channel *channels, int64_t count, double rate);
void tell_motion(cli *c, const gpuspk_motion *motion);

/* `reading` is the seconds that it took to read the inputs, and `seconds` those of the whole. */
void tell_matches(cli *c, const gpuspk_matches *matches, const gpuspk_match_paths *paths,
                  const gpuspk_match_options *options, double reading, double seconds);

#endif
