/* The least-squares problem for cells x and delays d together. The solver would smooth the delays
 * along with the cells, so both penalties are rows of the operator:
 *
 *     rows       x    d    weight
 *     paths      A    B    the paths'
 *     edges      D         lambda, times any weight of the edge
 *     stations        I    the stations' damping
 *     pairs           C    the lesser of the two picks'
 *
 * B adds each pick's share of its two stations' delays to its path. A path's mean cannot tell a
 * sensor's delay as a shot from that as a receiver, so C fits the differences between reciprocals.
 */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_JOINT_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_JOINT_H

#include "frontend/tomography/job.h"

/* What a solver is run on. All are temporaries. */
typedef struct {
    gpuspk_operator *op;
    gpuspk_tensor *weights, *b, *x;
} gpuspk_problem;

/* The pairs are given their differences only for job->model, and zeros for a probe. */
gpuspk_status gpuspk_joint_pose(gpuspk_job *job, const double *data, const gpuspk_model *start,
                                gpuspk_problem *problem);

/* Reads the cells and the delays from a solution. */
gpuspk_status gpuspk_joint_read(gpuspk_job *job, const gpuspk_problem *problem,
                                gpuspk_model *model);

#endif
