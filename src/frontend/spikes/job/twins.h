/* The search takes a slow artefact, such as that of a light pulse, apart into several spikes of one
 * template. They explain it well, but no neuron fires so. */
#ifndef GPUSPK_FRONTEND_SPIKES_JOB_TWINS_H
#define GPUSPK_FRONTEND_SPIKES_JOB_TWINS_H

#include "frontend/spikes/job/job.h"

/* Adds a fault for each pair of twins in the spool, of the templates that have far more than chance
 * gives. Sets for each template whether its twins are false: it has that many, or is slow and has
 * few, as the template of a single neuron. */
gpuspk_status gpuspk_find_twins(match_job *job, bool *are_false);

#endif
