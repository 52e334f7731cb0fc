/* The geometry of a probe: neighbourhoods, shanks and pitch. */
#include "frontend/spikes/sort/survey.h"

/* In micrometres: the furthest that a spike is seen, and the least gap between two shanks. */
static const float sight = 170, shank_gap = 100;

static void find_neighbours(const probe *p, int32_t c, gpuspk_neighbourhood *around) {
    float distances[NEIGHBOURS] = {0};
    int count = 1;
    for (int i = 0; i < NEIGHBOURS; i++)
        around->channels[i] = c;
    for (int32_t other = 0; other < p->channels; other++) {
        const float distance = distance_between(p, c, other);
        if (other == c || (count == NEIGHBOURS && distance >= distances[count - 1]))
            continue;
        int at = count < NEIGHBOURS ? count++ : count - 1;
        for (; at > 1 && distances[at - 1] > distance; at--) {
            distances[at] = distances[at - 1];
            around->channels[at] = around->channels[at - 1];
        }
        distances[at] = distance;
        around->channels[at] = other;
    }
    for (int i = 0; i < count; i++)
        around->near += distances[i] <= sight;
}

/* A site's shank is the number of gaps to its left. `room` has a value for each site. */
static void find_shanks(const probe *p, float *room) {
    int64_t edges = 0;
    for (int64_t c = 0; c < p->channels; c++) {
        bool is_edge = true;
        for (int64_t other = 0; other < p->channels; other++) {
            const float left = p->across[c] - p->across[other];
            is_edge &= !(left < shank_gap && (left > 0 || (left == 0 && other < c)));
        }
        if (is_edge)
            room[edges++] = p->across[c];
    }
    for (int64_t c = 0; c < p->channels; c++) {
        p->shanks[c] = -1;
        for (int64_t i = 0; i < edges; i++)
            p->shanks[c] += room[i] <= p->across[c];
    }
}

static double find_pitch(const probe *p, float *room) {
    int64_t count = 0;
    for (int64_t c = 0; c < p->channels; c++)
        for (int i = 1; i < p->around[c].near; i++) {
            const int32_t other = p->around[c].channels[i];
            if (fabsf(p->heights[other] - p->heights[c]) > 1) {
                room[count++] = distance_between(p, c, other);
                break;
            }
        }
    return 2 * count > p->channels ? gpuspk_select(room, count, 0.5) : 0;
}

gpuspk_status gpuspk_describe_probe(gpuspk_context *ctx, int64_t channels, const int32_t *map,
                                    const double *sites, probe *out) {
    probe p = {channels, .lowest = INFINITY, .highest = -INFINITY};
    float *room;
    TRY(HOST_SCRATCH(ctx, channels, p.map));
    TRY(HOST_SCRATCH(ctx, 2 * channels, p.sites));
    TRY(HOST_SCRATCH(ctx, channels, p.across));
    TRY(HOST_SCRATCH(ctx, channels, p.heights));
    TRY(HOST_SCRATCH(ctx, channels, p.shanks));
    TRY(HOST_SCRATCH(ctx, channels, p.around));
    TRY(HOST_SCRATCH(ctx, channels, room));
    for (int64_t c = 0; c < channels; c++) {
        const double angle = 2 * M_PI * (double)c / (double)channels,
                     x = sites ? sites[2 * c] : 20 * cos(angle),
                     y = sites ? sites[2 * c + 1] : 20 * sin(angle);
        if (!(fabs(x) <= 1e6 && fabs(y) <= 1e6))
            return FAIL(GPUSPK_ERROR_FORMAT,
                        "the site of channel %d is (%g, %g), which is no place in micrometres",
                        map[c], x, y);
        p.map[c] = map[c];
        p.across[c] = (float)(p.sites[2 * c] = x);
        p.heights[c] = (float)(p.sites[2 * c + 1] = y);
        p.lowest = fmin(p.lowest, y);
        p.highest = fmax(p.highest, y);
    }
    for (int32_t c = 0; c < channels; c++)
        find_neighbours(&p, c, p.around + c);
    find_shanks(&p, room);
    p.pitch = find_pitch(&p, room);
    *out = p;
    return GPUSPK_OK;
}
