/* Where a recording's electrodes lie, from a probe's file or from Open Ephys's settings. */
#ifndef GPUSPK_FORMATS_SPIKES_PROBE_H
#define GPUSPK_FORMATS_SPIKES_PROBE_H

#include "formats/files.h"

/* Sets the recording's electrodes and their sites. Returns the shank of each of its channels,
 * counted from 0, or NULL unless the file names several. */
const int32_t *apply_probe(scope *sc, const char *path, gpuspk_recording *recording);

/* ephys_sites.c: the sites of a Neuropixels stream in the settings.xml above its continuous.dat, or
 * NULL if that does not tell them beyond doubt. */
const double *open_ephys_sites(scope *sc, const gpuspk_recording *recording);

#endif
