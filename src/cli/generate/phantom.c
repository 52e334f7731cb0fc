#include "cli/generate/phantom.h"

/* In a box from 0 to 1 that is half as deep as it is wide. Later balls cover earlier ones. */
static const struct {
    double centre[3], radius, contrast;
} balls[] = {{{0.5, 0.5, 0.1}, 0.36, 0.015},
             {{0.38, 0.5, 0.45}, 0.09, -0.05},
             {{0.64, 0.54, 0.5}, 0.07, 0.05},
             {{0.52, 0.34, 0.48}, 0.06, -0.025}};

double *phantom_volume(const int64_t shape[3], double background) {
    const int64_t cells = shape[0] * shape[1] * shape[2];
    double *volume = zeroed(cells, sizeof *volume);
    for (int64_t i = 0; i < cells; i++)
        for (int ball = 0; ball < GPUSPK_COUNT(balls); ball++) {
            double squares = 0;
            for (int64_t axis = 0, rest = i; axis < 3; rest /= shape[axis++]) {
                const double place = ((double)(rest % shape[axis]) + 0.5) / (double)shape[axis];
                const double apart = (place - balls[ball].centre[axis]) * (axis == 2 ? 0.5 : 1);
                squares += apart * apart;
            }
            if (squares < balls[ball].radius * balls[ball].radius)
                volume[i] = background * balls[ball].contrast;
        }
    return volume;
}
