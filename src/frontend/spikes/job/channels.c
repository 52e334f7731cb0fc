/* Which of a recording's channels the templates' are. A sorter's channel map counts within the file
 * that it read, which may have had other auxiliary channels, or have been its own copy of only the
 * channels that it kept. */
#include "frontend/spikes/job/job.h"
#include "frontend/spikes/sites.h"

#include <stdio.h>

enum { MOST_MAPS = 160, MOST_SHIFTS = 4 };

typedef struct {
    gpuspk_context *ctx;
    const gpuspk_sorting *sorter;
    const gpuspk_recording *recording;
    int64_t wanted;
    int32_t *own;          /* the sorter's map, or the channels in order */
    int32_t *room, *picks; /* each has room for another map */
    bool *marks;           /* one for each of the recording's channels */
    map_list list;
} mapping;

static void add_map(mapping *m, const int32_t *picks) {
    const size_t bytes = (size_t)m->wanted * sizeof *picks;
    for (int64_t i = 0; i < m->list.count; i++)
        if (memcmp(m->list.maps + i * m->wanted, picks, bytes) == 0)
            return;
    if (m->list.count < MOST_MAPS)
        memcpy(m->list.maps + m->list.count++ * m->wanted, picks, bytes);
}

/* Adds a map that counts among the neural channels, from `shift` on, if it stays within them. */
static void add_neural_map(mapping *m, const int32_t *places, int64_t shift) {
    bool fits = true;
    for (int64_t i = 0; i < m->wanted && (fits = places[i] + shift < m->recording->neural_count);
         i++)
        m->picks[i] = m->recording->neural[places[i] + shift];
    if (fits)
        add_map(m, m->picks);
}

static gpuspk_status add_users_map(mapping *m, const gpuspk_match_options *o) {
    const char *name = o->channel_map_name ? o->channel_map_name : "options.channel_map";
    const gpuspk_recording *r = m->recording;
    const double *given;
    TRY(gpuspk_check_handle(m->ctx, o->channel_map, "options.channel_map"));
    const int64_t count = gpuspk_view_elements(&o->channel_map->view);
    if (count != m->wanted)
        return FAIL(GPUSPK_ERROR_SHAPE,
                    "%s lists %" PRId64 " channels, but the templates have %" PRId64, name, count,
                    m->wanted);
    TRY(gpuspk_view_on_host(m->ctx, &o->channel_map->view, GPUSPK_F64, &given));
    for (int64_t i = 0; i < m->wanted; i++) {
        if (!(given[i] >= 0 && given[i] < (double)r->channels) || given[i] != floor(given[i]))
            return FAIL(GPUSPK_ERROR_SHAPE, "%s names channel %g, but %s has 0 to %" PRId64, name,
                        given[i], r->name, r->channels - 1);
        if (m->marks[m->room[i] = (int32_t)given[i]])
            return FAIL(GPUSPK_ERROR_SHAPE, "%s names channel %d twice", name, m->room[i]);
        m->marks[m->room[i]] = true;
    }
    add_map(m, m->room);
    return GPUSPK_OK;
}

/* Whether the heights of a map's sites are the sorter's, but for a common shift. */
static bool has_same_heights(const mapping *m, const int32_t *places) {
    const double *sorted = m->sorter->positions, *sites = m->recording->sites;
    for (int64_t i = 0; i < m->wanted; i++)
        if (places[i] >= m->recording->neural_count ||
            fabs(sites[2 * (int64_t)places[i] + 1] - sites[2 * (int64_t)places[0] + 1] -
                 (sorted[2 * i + 1] - sorted[1])) > 5)
            return false;
    return true;
}

/* A sorter's positions may be made up, such as channels in a line. Real ones lie on the probe's
 * rows. */
static bool describes_this_probe(const mapping *m) {
    const double *sorted = m->sorter->positions, *sites = m->recording->sites;
    if (!sorted || !sites)
        return false;
    double pitch = INFINITY;
    for (int64_t i = 1; i < m->recording->neural_count; i++)
        if (fabs(sites[2 * i + 1] - sites[1]) > 1)
            pitch = fmin(pitch, fabs(sites[2 * i + 1] - sites[1]));
    bool on_rows = isfinite(pitch), has_columns = false;
    for (int64_t i = 1; i < m->wanted; i++) {
        on_rows &= fabs(remainder(sorted[2 * i + 1] - sorted[1], pitch)) < 1;
        has_columns |= fabs(sorted[2 * i] - sorted[0]) > 5;
    }
    return (on_rows && has_columns) || has_same_heights(m, m->own);
}

static gpuspk_status add_by_position(mapping *m, bool unchecked) {
    const gpuspk_recording *r = m->recording;
    const double *sorted = m->sorter->positions;
    gpuspk_find_sites(m->wanted, sorted, r->neural_count, r->sites, m->room);
    bool *taken = m->marks, twice = false;
    int64_t missing = 0, first = 0;
    for (int64_t i = m->wanted - 1; i >= 0; i--)
        if (m->room[i] < 0) {
            missing++;
            first = i;
        } else {
            twice |= taken[m->room[i]];
            taken[m->room[i]] = true;
        }
    if (missing && !unchecked)
        return FAIL(
            GPUSPK_ERROR_SHAPE,
            "the templates are for another probe, shank or bank: %" PRId64 " of their %" PRId64
            " electrodes, such as the one at (%g, %g) um, are not among those of %s. If the "
            "sorter's positions are wrong, options.channel_map names the channels",
            missing, m->wanted, sorted[2 * first], sorted[2 * first + 1], r->name);
    if (has_same_heights(m, m->own))
        add_neural_map(m, m->own, 0);
    if (!missing && !twice)
        add_neural_map(m, m->room, 0);
    return GPUSPK_OK;
}

/* Kilosort 2.5 and 3 number the channels of their copy, but its positions show the gaps. */
static void add_by_gaps(mapping *m) {
    if (!m->sorter->positions)
        return;
    gpuspk_number_sites(m->wanted, m->sorter->positions, m->room);
    const int64_t span = m->room[m->wanted - 1] + 1, spare = m->recording->neural_count - span;
    for (int64_t shift = 0; span > m->wanted && shift <= min64(spare, MOST_SHIFTS); shift++)
        add_neural_map(m, m->room, shift);
    if (spare == 0 || spare == is_flat(m->recording)) /* for a sync channel */
        m->list.certain = span > m->wanted ? m->list.count : m->list.certain;
}

/* Adds the sorter's map as it stands, and as it would be if one of the two files had auxiliary
 * channels that the other lacks. */
static void add_direct(mapping *m) {
    const gpuspk_recording *r = m->recording;
    bool *neural = memset(m->marks, 0, (size_t)r->channels * sizeof *neural), fits = true;
    for (int64_t i = 0; i < r->neural_count; i++)
        neural[r->neural[i]] = true;
    for (int64_t i = 0; i < m->wanted; i++)
        fits = fits && m->own[i] < r->channels && neural[m->own[i]];
    if (fits)
        add_map(m, m->own);
    add_neural_map(m, m->own, 0);
    if (m->list.count > 0 || r->neural_count != m->wanted)
        return;
    for (int64_t i = 0; i < m->wanted; i++) {
        m->room[i] = 0;
        for (int64_t other = 0; other < m->wanted; other++)
            m->room[i] += m->own[other] < m->own[i];
    }
    add_neural_map(m, m->room, 0);
}

/* Guesses that the recording's extra channels come first, or that one of them lies anywhere. */
static void add_guesses(mapping *m, int64_t extra) {
    add_neural_map(m, m->own, extra);
    for (int64_t dropped = 0; extra <= 2 && m->wanted <= 128 && dropped < m->wanted; dropped++) {
        for (int64_t i = 0; i < m->wanted; i++)
            m->room[i] = m->own[i] + (m->own[i] >= dropped);
        add_neural_map(m, m->room, 0);
    }
}

static void add_by_number(mapping *m, int64_t sorted, bool in_order) {
    const gpuspk_recording *r = m->recording;
    const bool copy = in_order && m->sorter->file_is_copy && sorted <= m->wanted;
    int64_t needed = 0;
    for (int64_t i = 0; i < m->wanted; i++)
        needed = max64(needed, m->own[i] + 1);
    const int64_t extra = r->neural_count - max64(sorted, needed);
    if (copy && extra > 0)
        add_by_gaps(m);
    add_direct(m);
    if (extra <= 0 || (!copy && (extra == 1 || (!sorted && !in_order && 4 * extra < needed))))
        m->list.certain = m->list.count;
    if (in_order && !copy && extra > 0)
        add_by_gaps(m);
    if (extra > 0 && (in_order || sorted))
        add_guesses(m, extra);
}

static gpuspk_status refuse_probe(const mapping *m) {
    const gpuspk_recording *r = m->recording;
    char of_all[32] = "";
    if (m->sorter->file_channels > m->wanted)
        snprintf(of_all, sizeof of_all, " of %" PRId64, m->sorter->file_channels);
    return FAIL(GPUSPK_ERROR_SHAPE,
                "the templates are for another probe: they have %" PRId64
                " channels%s, but %s has %" PRId64 "%s%s",
                m->wanted, of_all, r->name, r->neural_count,
                r->neural_count < r->channels ? " neural ones" : "",
                r->channels >= m->wanted ? "; options.channel_map names the channels to use" : "");
}

gpuspk_status gpuspk_list_maps(match_job *job) {
    const gpuspk_match_options *o = &job->options;
    const gpuspk_sorting *s = &job->sorting;
    mapping m = {job->ctx, s, &job->recording, .wanted = job->templates.channels};
    TRY(HOST_SCRATCH(m.ctx, m.wanted, m.own));
    TRY(HOST_SCRATCH(m.ctx, m.wanted, m.room));
    TRY(HOST_SCRATCH(m.ctx, m.wanted, m.picks));
    TRY(HOST_SCRATCH(m.ctx, job->recording.channels, m.marks));
    TRY(HOST_SCRATCH(m.ctx, MOST_MAPS * m.wanted, m.list.maps));
    bool in_order = true;
    for (int32_t i = 0; i < m.wanted; i++)
        in_order &= (m.own[i] = s->channel_map ? s->channel_map[i] : i) == i;
    if (o->channel_map)
        TRY(add_users_map(&m, o));
    else if (describes_this_probe(&m))
        TRY(add_by_position(&m, o->unchecked));
    m.list.certain = m.list.count;
    if (m.list.count == 0)
        add_by_number(&m, s->file_channels, in_order);
    else if (!o->channel_map)
        add_direct(&m);
    job->maps = m.list;
    const bool may_guess = o->preprocess != GPUSPK_PREPROCESS_NONE || o->unchecked;
    return (may_guess ? m.list.count : m.list.certain) > 0 ? GPUSPK_OK : refuse_probe(&m);
}

/* With neither the sorter's positions nor the recording's, the channels stand in a line. */
gpuspk_status gpuspk_place_channels(match_job *job) {
    const gpuspk_recording *r = &job->recording;
    const int64_t count = job->templates.channels;
    const int32_t *picks = job->report.channel_map;
    double *own;
    int64_t *sites; /* for each of the recording's channels, its site from 1, or 0 */
    TRY(HOST_SCRATCH(job->ctx, 2 * count, own));
    TRY(HOST_SCRATCH(job->ctx, r->channels, sites));
    for (int64_t i = 0; i < r->neural_count; i++)
        sites[r->neural[i]] = i + 1;
    bool known = r->sites;
    for (int64_t i = 0; i < count; i++)
        known = known && sites[picks[i]] > 0;
    for (int64_t i = 0; i < count; i++)
        memcpy(own + 2 * i,
               job->sorting.positions ? job->sorting.positions + 2 * i
               : known                ? r->sites + 2 * (sites[picks[i]] - 1)
                                      : (double[]){0, 20 * (double)i},
               2 * sizeof *own);
    job->report.positions = own;
    job->knows_positions = job->sorting.positions || known;
    return GPUSPK_OK;
}
