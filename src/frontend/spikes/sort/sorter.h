/* The state of gpuspk_sort(), which becomes its result, and the steps of the job in their order. */
#ifndef GPUSPK_FRONTEND_SPIKES_SORT_SORTER_H
#define GPUSPK_FRONTEND_SPIKES_SORT_SORTER_H

#include "frontend/spikes/sort/clusters.h"
#include "frontend/spikes/sort/sweep.h"

/* Of the features that are kept for each spike of the result. */
enum { SHOWN_COMPONENTS = 3, SHOWN_CHANNELS = 12 };

typedef struct {
    int64_t time;
    int32_t number; /* its template's, or -1 once it is removed */
    float amplitude;
    float relative; /* its amplitude over its template's norm at that time */
} sorted_spike;

typedef struct gpuspk_units {
    gpuspk_object object;
    gpuspk_object *owned; /* the temporaries of a job that has ended, into which the rest points */
    survey s;
    knots knots;

    /* The handle frees these arrays, which change their size while temporaries come and go. */
    model_list templates;
    int64_t count, capacity;
    sorted_spike *spikes;
    float *features; /* [spike][SHOWN_COMPONENTS][report.columns] */

    gpuspk_sort_report report;
} sort_job;

/* learn.c: an empty job, as a temporary. */
gpuspk_status gpuspk_new_sort_job(gpuspk_context *ctx, sort_job **job);

/* Clusters a small sample once. It estimates the drift too, from the whole recording if the sample
 * shows any. */
gpuspk_status gpuspk_glance(sort_job *job);

/* Estimates the drift, learns the templates, and finds their spikes in the whole recording. */
gpuspk_status gpuspk_find_spikes(sort_job *job);

/* echoes.c: removes the spikes that are what a template left of a larger one. */
gpuspk_status gpuspk_remove_echoes(sort_job *job);

/* units.c: joins templates into units, measures these, and puts all in the report. */
gpuspk_status gpuspk_report_units(sort_job *job);

#endif
