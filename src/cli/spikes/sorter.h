/* Templates, alone or in a folder of Kilosort or Phy. All of it lasts as long as the command. */
#ifndef GPUSPK_CLI_SPIKES_SORTER_H
#define GPUSPK_CLI_SPIKES_SORTER_H

#include "cli/formats/settings.h"
#include "cli/generate/recordings.h"

typedef struct {
    const char *path, *folder; /* the second is NULL for a file alone */
    waveforms templates;
    settings params;   /* may have no text */
    int32_t *map;      /* each channel's place in a recording, or NULL */
    double *positions; /* x and y of each channel, or NULL */
    bool from_matlab;
    int32_t *clusters; /* for each template */
} sorter;

sorter read_sorter(cli *c, const char *path);

/* The matrix that takes a sample x to W x, in f64. NULL if the folder has none. */
gpuspk_tensor *sorter_whitening(cli *c, const sorter *s);

/* A square matrix for the templates' channels. */
gpuspk_tensor *read_whitening(cli *c, const sorter *s, const char *path);

/* NULL if the matrix is singular. */
gpuspk_tensor *inverse_of(cli *c, const gpuspk_tensor *square);

/* Where a template has its largest magnitude, as sample * channels + channel. */
int64_t peak_of(const waveforms *w, int64_t number);

/* The median over the templates of the sample at which each peaks. */
int64_t peak_sample(cli *c, const waveforms *w);

#endif
