/* Contamination is measured as by Hill, Mehta and Kleinfeld, "Quality metrics to accompany spike
 * sorting of extracellular signals", 2011, but against the rate at which the unit fires just then.
 */
#include "frontend/spikes/sort/trains.h"
enum { STRETCHES = 20, LEVELS = 256 };

/* The cosines from which two templates look like one neuron, and from which two neurons seldom do,
 * so that less is asked of their trains. */
static const float alike_from = 0.9F, same_from = 0.98F;

/* In milliseconds. Nearer spikes hide each other. */
static const double hidden = 0.5, refractory = 2, shoulder[2] = {5, 50}, burst = 15;

gpuspk_status gpuspk_gather_trains(const sort_job *job, const int32_t *labels, int64_t count,
                                   trains *t) {
    gpuspk_context *ctx = job->s.ctx;
    TRY(HOST_SCRATCH(ctx, count + 2, t->starts));
    TRY(HOST_SCRATCH(ctx, job->count, t->times));
    TRY(HOST_SCRATCH(ctx, job->count, t->spikes));
    TRY(HOST_SCRATCH(ctx, job->count, t->amplitudes));
    TRY(HOST_SCRATCH(ctx, job->count, t->relatives));
    for (const sorted_spike *spike = job->spikes; spike < job->spikes + job->count; spike++)
        if (spike->number >= 0 && labels[spike->number] >= 0)
            t->starts[labels[spike->number] + 2]++;
    for (int64_t i = 0; i < count; i++)
        t->starts[i + 2] += t->starts[i + 1];
    for (const sorted_spike *spike = job->spikes; spike < job->spikes + job->count; spike++)
        if (spike->number >= 0 && labels[spike->number] >= 0) {
            const int64_t at = t->starts[labels[spike->number] + 1]++;
            t->times[at] = spike->time;
            t->spikes[at] = spike - job->spikes;
            t->amplitudes[at] = spike->amplitude;
            t->relatives[at] = spike->relative;
        }
    return GPUSPK_OK;
}

/* The pairs in which b's spike comes from `from` to `to` milliseconds after a's. */
static double count_pairs(const survey *s, const trains *t, int64_t a, int64_t b, double from,
                          double to) {
    const int64_t first = llround(1e-3 * from * s->recording.rate),
                  last = llround(1e-3 * to * s->recording.rate), end = t->starts[b + 1];
    int64_t low = t->starts[b], high = low, pairs = 0;
    for (int64_t i = t->starts[a]; i < t->starts[a + 1]; i++) {
        while (low < end && t->times[low] < t->times[i] + first)
            low++;
        while (high < end && t->times[high] < t->times[i] + last)
            high++;
        pairs += high - low;
    }
    return (double)pairs;
}

/* The pairs within a refractory period, and as many as the shoulders would put there. */
typedef struct {
    double seen, expected;
} violations;

static violations violations_of(const survey *s, const trains *t, int64_t a, int64_t b) {
    return (violations){count_pairs(s, t, a, b, hidden, refractory),
                        count_pairs(s, t, a, b, shoulder[0], shoulder[1]) * (refractory - hidden) /
                            (shoulder[1] - shoulder[0])};
}

static int64_t level_at(const survey *s, int64_t bin, double height) {
    const double level = gpuspk_shift_at(&s->motion, bin, height) / 1.5 + LEVELS / 2.0;
    return (int64_t)fmin(fmax(level, 0), LEVELS - 1);
}

/* Whether train b is nearly silent at the shifts of the probe at which train a fires. A neuron that
 * is close to one site can change too sharply with the shift for one template to follow it. */
static bool part_by_drift(const survey *s, const trains *t, const int64_t labels[2],
                          double height) {
    double shares[2][LEVELS] = {0}, stays[LEVELS] = {0}, together = 0, crowding = 0;
    for (int64_t bin = 0; bin < s->batches; bin++)
        stays[level_at(s, bin, height)] += 1 / (double)s->batches;
    for (int side = 0; side < 2; side++)
        for (int64_t i = t->starts[labels[side]]; i < t->starts[labels[side] + 1]; i++)
            shares[side][level_at(s, t->times[i] / s->batch, height)] +=
                1 / (double)spikes_in(t, labels[side]);
    for (int level = 0; level < LEVELS; level++)
        if (stays[level] > 0) {
            together += shares[0][level] * shares[1][level] / stays[level];
            crowding += shares[0][level] * shares[0][level] / stays[level];
        }
    /* For two neurons the first is 1, with a variance of the second over b's spikes. */
    return together < 0.5 && 1 - together > 2.5 * sqrt(crowding / (double)spikes_in(t, labels[1]));
}

static double mean_amplitude(const trains *t, int64_t label) {
    double sum = 0;
    for (int64_t i = t->starts[label]; i < t->starts[label + 1]; i++)
        sum += t->amplitudes[i];
    return sum / (double)spikes_in(t, label);
}

/* Whether train b holds the later spikes of a's bursts, which are smaller than the first. */
static bool ends_bursts(const survey *s, const trains *t, int64_t a, int64_t b, double violated) {
    const double after = count_pairs(s, t, a, b, refractory, burst),
                 before = count_pairs(s, t, b, a, refractory, burst),
                 later = count_pairs(s, t, a, b, 2 * burst, 3 * burst - refractory);
    return after > 3 * fmax(before, later) + 10 &&
           3 * after > (double)min64(spikes_in(t, a), spikes_in(t, b)) &&
           violated < 0.03 * after + 1 && mean_amplitude(t, a) > mean_amplitude(t, b);
}

turns gpuspk_turns_of(const trains *t, int64_t a, int64_t b) {
    double changes = 0, growth = 0;
    for (int64_t i = t->starts[a], j = t->starts[b], last = -1;
         i < t->starts[a + 1] || j < t->starts[b + 1];) {
        const bool in_a =
            j == t->starts[b + 1] || (i < t->starts[a + 1] && t->times[i] < t->times[j]);
        const int64_t at = in_a ? i++ : j++;
        if (last >= 0 && in_a != (last >= t->starts[a] && last < t->starts[a + 1])) {
            growth += (in_a ? 1.0F : -1.0F) * logf(t->amplitudes[at] / t->amplitudes[last]);
            changes++;
        }
        last = at;
    }
    return (turns){changes, fabs(growth) < 0.25 * changes};
}

/* A neuron that drifts from one template to another keeps its size as it does, and for a while its
 * spikes go to either. One that stops as another starts does neither. */
static bool hands_over(const trains *t, int64_t a, int64_t b, bool same) {
    const turns taken = gpuspk_turns_of(t, a, b);
    return (same || taken.changes >= 4) && taken.keep_size;
}

bool gpuspk_are_one_train(const survey *s, const trains *t, int64_t a, int64_t b, double height,
                          float cosine) {
    const bool alike = cosine > alike_from;
    const violations after = violations_of(s, t, a, b), before = violations_of(s, t, b, a);
    const double seen = after.seen + before.seen, expected = after.expected + before.expected;
    const double margin = cosine > same_from ? 2.3 : 6;
    if (seen + 2.5 * sqrt(seen) + margin < expected && seen < 0.2 * expected)
        return true;
    if (alike && (ends_bursts(s, t, a, b, seen) || ends_bursts(s, t, b, a, seen)))
        return true;
    if (s->motion.bins > 0 && part_by_drift(s, t, (int64_t[]){a, b}, height))
        return true;
    const double reach = 1e3 * (double)s->recording.samples / s->recording.rate / (2 * STRETCHES),
                 by_chance = (double)spikes_in(t, a) * (double)spikes_in(t, b) / STRETCHES;
    return alike && count_pairs(s, t, a, b, -reach, reach) < 0.3 * by_chance &&
           hands_over(t, a, b, cosine > same_from);
}

static double presence_of(const survey *s, const trains *t, int64_t label) {
    int64_t present = 0;
    for (int64_t i = t->starts[label], last = -1; i < t->starts[label + 1]; i++) {
        const int64_t stretch = t->times[i] * STRETCHES / s->recording.samples;
        present += stretch != last;
        last = stretch;
    }
    return (double)present / STRETCHES;
}

static double share_above(double z) {
    return 0.5 * erfc(z / sqrt(2));
}

/* The inverse of that, by bisection. */
static double deviate_with(double share) {
    double z = -8;
    for (int bit = 3; bit > -12; bit--)
        z += share_above(z + ldexp(1, bit)) > share ? ldexp(1, bit) : 0;
    return z;
}

/* The threshold cuts off the lower amplitudes, which raises the median and narrows the spread. This
 * finds the cut at which a normal distribution has the same two upper quantiles. */
static double missed_share(float *relatives, int64_t count, double cut) {
    const double middle = gpuspk_select(relatives, count, 0.5),
                 upper = gpuspk_select(relatives, count, 0.9);
    double kept = 1;
    for (int step = -80; step <= 20; step++) {
        kept = share_above(0.05 * step);
        const double half = deviate_with(0.5 * kept), tenth = deviate_with(0.1 * kept);
        if ((middle - cut) * (tenth - half) >= (upper - middle) * (half - 0.05 * step))
            break;
    }
    return 1 - kept;
}

void gpuspk_judge_train(const survey *s, const trains *t, int64_t label, const model *m,
                        gpuspk_unit *unit) {
    const violations v = violations_of(s, t, label, label);
    const int64_t first = t->starts[label], count = unit->spikes = spikes_in(t, label);
    unit->contamination = v.seen > 0 ? v.seen / fmax(v.expected, 0.1) : 0;
    unit->presence = presence_of(s, t, label);
    unit->snr = gpuspk_select(t->amplitudes + first, count, 0.5) / m->noise;
    const double under =
        missed_share(t->relatives + first, count, threshold_for(m->size, m->noise) / m->size);
    unit->missed = under + (1 - under) * m->drowned;
    /* One violation can be chance in a clean unit, and a short train cannot show any. */
    unit->good = v.seen <= 0.2 * v.expected + 1 && unit->missed < 0.15 && count >= 30;
}
