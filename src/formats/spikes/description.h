/* The files of a Phy folder that describe the search, and not its spikes. */
#ifndef GPUSPK_FORMATS_SPIKES_DESCRIPTION_H
#define GPUSPK_FORMATS_SPIKES_DESCRIPTION_H

#include "formats/spikes/recording.h"
#include "formats/spikes/staging.h"

void save_array(scope *sc, const staged *folder, const char *name, gpuspk_dtype dtype, int ndim,
                const int64_t *shape, const void *values);

/* The first also saves the templates' cosines. The whitening may be NULL. */
void save_templates(scope *sc, const gpuspk_waveforms *w, const staged *folder);
void save_channels(scope *sc, int64_t channels, const int32_t *map, const double *positions,
                   const gpuspk_tensor *whitening, const staged *folder);
void save_motion(scope *sc, const gpuspk_motion *m, const staged *folder);
void save_params(scope *sc, const recording_file *file, bool filtered, const staged *folder);

/* Saves the templates, the channels, the artefacts and params.py. It copies the cluster tables from
 * the sorter's folder, unless that is NULL. */
void save_description(scope *sc, const gpuspk_match_report *report, const recording_file *recording,
                      const char *sorter_folder, const staged *folder);

#endif
