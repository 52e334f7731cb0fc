#include "frontend/spikes/misfits.h"
#include "frontend/spikes/host.h"
#include "frontend/spikes/unit_rule.h"

/* A window is as long as a template, and moves by one of its parts. */
enum { PARTS = 4, LASTING_PARTS = 8, CROWD = 4, PROBES = 63 };

/* Multiples of a channel's usual energy. The background of distant neurons reaches the first for a
 * moment, so a misfit must also reach the second, or last, or have been taken apart into a crowd of
 * spikes. */
static const float loud = 1.6F, very_loud = 2.5F;

/* Blanked samples must not lower the usual energy, and a template that is a little off leaves less
 * than this share of its spike's. */
static const float least_variance = 0.7F, least_share = 0.4F;

typedef struct {
    float of[GPUSPK_FEW_CHANNELS];
} energies;

static energies energies_of(const gpuspk_searched *s, int64_t first, int64_t rows) {
    energies sums = {{0}};
    for (int64_t c = 0; c < s->channels; c++) {
        const float *x = s->residual + first * s->channels + c;
        float sum = 0;
        for (int64_t row = 0; row < rows; row++, x += s->channels)
            sum += *x * *x;
        sums.of[c] = sum;
    }
    return sums;
}

static energies usual_energies(const gpuspk_searched *s, int64_t window) {
    const int64_t count = min64(s->samples / window, PROBES);
    float probes[GPUSPK_FEW_CHANNELS][PROBES];
    energies usual = {{0}};
    for (int64_t i = 0; i < count; i++) {
        const energies probe = energies_of(s, s->samples / count * i, window);
        for (int64_t c = 0; c < s->channels; c++)
            probes[c][i] = probe.of[c];
    }
    for (int64_t c = 0; c < s->channels; c++)
        usual.of[c] = fmaxf(gpuspk_select(probes[c], count, 0.5), least_variance * (float)window);
    return usual;
}

/* The energy above the usual, or 0 unless three quarters of the channels pass the level. */
static float broad_excess(const energies *parts, const energies *usual, int64_t channels,
                          float level) {
    float excess = 0;
    int64_t over = 0;
    for (int64_t c = 0; c < channels; c++) {
        float sum = 0;
        for (int i = 0; i < PARTS; i++)
            sum += parts[i].of[c];
        over += sum > level * usual->of[c];
        excess += sum - usual->of[c];
    }
    return 4 * over >= 3 * channels ? excess : 0;
}

/* Of the spikes that reach into a window. *next is the first that may, and only moves on. */
static float largest_energy(const gpuspk_searched *s, int64_t begin, int64_t end, int64_t *next) {
    float largest = 0;
    while (*next < s->count && s->times[*next] <= s->first + begin - s->length)
        ++*next;
    for (int64_t i = *next; i < s->count && s->times[i] < s->first + end; i++)
        largest = fmaxf(largest, s->amplitudes[i] * s->amplitudes[i]);
    return largest;
}

/* A window stands for its middle half, and for the rest at an end of the residual. */
int64_t gpuspk_find_misfits(const gpuspk_searched *s, int64_t (*stretches)[2]) {
    const int64_t part = ceil_div(s->length, PARTS), window = PARTS * part;
    const energies usual = usual_energies(s, window);
    energies parts[PARTS];
    int64_t count = 0, next = 0;
    bool open = false, certain = false; /* of the stretch after the `count` that are listed */
    for (int64_t end = part, i = 0; end <= s->samples; end += part, i++) {
        const int64_t begin = end - window;
        parts[i % PARTS] = energies_of(s, end - part, part);
        const float excess = begin < 0 ? 0 : broad_excess(parts, &usual, s->channels, loud);
        if (!(excess > 0 && excess > least_share * largest_energy(s, begin, end, &next)))
            continue;
        const int64_t from = s->first + (begin ? begin + part : 0);
        if (!open || stretches[count][1] < from) {
            count += certain;
            stretches[count][0] = from;
            open = true;
            certain = false;
        }
        stretches[count][1] = s->first + (end + part > s->samples ? s->samples : end - part);
        certain |= (next + CROWD <= s->count && s->times[next + CROWD - 1] < s->first + end) ||
                   stretches[count][1] - stretches[count][0] >= LASTING_PARTS * part ||
                   broad_excess(parts, &usual, s->channels, very_loud) > 0;
    }
    return count + certain;
}

/* Here a spike is loud if the residual under it has more energy above the noise than it has. */
static bool is_loud(const gpuspk_searched *s, const gpuspk_shape *shapes, double threshold,
                    int64_t i) {
    return shapes[i].misfit > GPUSPK_MISFIT_STEPS && fabsf(s->amplitudes[i]) >= threshold;
}

/* Loud spikes per sample, from the share of the time that lies further than a gap after any. A few
 * crowds hardly change that. */
static double usual_loudness(const gpuspk_searched *s, const gpuspk_shape *shapes, double threshold,
                             int64_t gap) {
    int64_t quiet = 1, last = s->first - gap;
    for (int64_t i = 0; i < s->count; i++)
        if (is_loud(s, shapes, threshold, i)) {
            quiet += max64(s->times[i] - last - gap, 0);
            last = s->times[i];
        }
    quiet += max64(s->first + s->samples - last - gap, 0);
    return log((double)(s->samples + 1) / (double)quiet) / (double)gap;
}

static bool is_clean(const gpuspk_searched *s, const gpuspk_shape *shapes, double threshold,
                     int64_t i) {
    return (float)shapes[i].misfit < least_share * (float)GPUSPK_MISFIT_STEPS &&
           fabsf(s->amplitudes[i]) >= threshold;
}

/* Whether a crowd brings more spikes that fit well than loud ones, above their usual number. On
 * single sites noise can do that too, but it keeps no refractory period. */
static bool is_burst(const gpuspk_searched *s, const gpuspk_shape *shapes, double threshold,
                     int64_t first, int64_t last, double least) {
    int64_t clean = 0, too_soon = 0;
    for (int64_t i = first; i < last; i++) {
        if (!is_clean(s, shapes, threshold, i))
            continue;
        bool repeats = false;
        for (int64_t j = i - 1; j >= first && s->times[j] > s->times[i] - s->length / 2; j--)
            repeats |= s->numbers[j] == s->numbers[i] &&
                       are_twins(0, s->length, s->amplitudes[j], s->amplitudes[i]);
        clean++;
        too_soon += repeats;
    }
    return (double)clean > least && 10 * too_soon < clean;
}

/* Neurons without templates are taken apart into loud spikes too, but those last only as long as
 * one spike, and come all the time. So are the overlaps in a burst of many neurons. The distances
 * are in templates' lengths. */
int64_t gpuspk_find_crowds(const gpuspk_searched *s, const gpuspk_shape *shapes, double threshold,
                           int64_t (*stretches)[2]) {
    enum { FEWEST = 6, OVER_USUAL = 8, WIDEST_GAP = 8 };
    const int64_t gap = WIDEST_GAP * s->length;
    const double usual = usual_loudness(s, shapes, threshold, gap);
    double usually_clean = 0;
    for (int64_t i = 0; i < s->count; i++)
        usually_clean += is_clean(s, shapes, threshold, i) / (double)s->samples;
    int64_t count = 0;
    for (int64_t first = 0, last = 0; first < s->count && usual > 0; first = ++last) {
        if (!is_loud(s, shapes, threshold, first))
            continue;
        int64_t members = 0, all = 0, seen = 0;
        for (int64_t i = first; i < s->count && s->times[i] <= s->times[last] + gap; i++) {
            seen += fabsf(s->amplitudes[i]) >= threshold;
            if (is_loud(s, shapes, threshold, i)) {
                members++;
                all = seen;
                last = i;
            }
        }
        const int64_t span = s->times[last] - s->times[first];
        if (span < GPUSPK_LASTING * s->length || 4 * members < all ||
            (double)members < FEWEST + OVER_USUAL * usual * (double)(span + gap) ||
            is_burst(s, shapes, threshold, first, last,
                     (double)members + usually_clean * (double)span))
            continue;
        stretches[count][0] = s->times[first];
        stretches[count++][1] = s->times[last] + s->length;
    }
    return count;
}
