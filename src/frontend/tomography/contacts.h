/* Telling delays from a sharp body that touches the sensors.
 *
 * Where the edge of a body crosses the array, the times jump from one station to the next, as they
 * do at a delay. Neither the cells nor a smooth random field can follow that jump, so a delay that
 * takes up part of it always seems to be needed. But a delay is the same in all directions, and a
 * contact's jump is not. So the image gets the first claim: contacts are fitted where the delays
 * change, and a delay is real only if it keeps its size beside them. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_CONTACTS_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_CONTACTS_H

#include "frontend/tomography/job.h"

enum { MOST_CLAIMS = 14 };

/* Patterns of delays that the picks' times still hold. Each stands or falls as a whole. */
typedef struct {
    int count;
    int rough; /* so many of the first were estimated station by station, and are a little off */
    double *delays[MOST_CLAIMS]; /* per station */
    const double *others;        /* per pick, the errors that have no jumps; or NULL */
    bool feigned[MOST_CLAIMS];
    bool others_feigned; /* they only made up for a claim that was feigned */
} gpuspk_claims;

/* Gives the verdicts. The times must be those of straight rays, and `places` are from
 * gpuspk_line_up().
 */
gpuspk_status gpuspk_test_claims(gpuspk_job *job, const double *places, gpuspk_claims *claims);

/* Lists the stations of a role in the order of their places, in new scratch. */
gpuspk_status gpuspk_list_in_line(gpuspk_job *job, const double *places, int role, int64_t **line,
                                  int64_t *count);

#endif
