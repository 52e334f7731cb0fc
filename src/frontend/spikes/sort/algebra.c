#include "frontend/spikes/sort/algebra.h"
#include "frontend/spikes/host.h"

static void rotate(double *a, double *b, int64_t stride, int64_t count, double cosine,
                   double sine) {
    for (int64_t k = 0; k < count * stride; k += stride) {
        const double x = a[k], y = b[k];
        a[k] = cosine * x - sine * y;
        b[k] = sine * x + cosine * y;
    }
}

/* Jacobi's cyclic method. */
void gpuspk_eigenvectors(double *m, int64_t n, double *vectors, double *values) {
    double trace = 0;
    for (int64_t i = 0; i < n * n; i++) {
        vectors[i] = i % (n + 1) == 0;
        trace += vectors[i] * fabs(m[i]);
    }
    for (int sweep = 0, turned = 1; turned && sweep < 30; sweep++) {
        turned = 0;
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = i + 1; j < n; j++) {
                if (!(fabs(m[i * n + j]) > 1e-10 * trace))
                    continue;
                const double ratio = (m[j * n + j] - m[i * n + i]) / (2 * m[i * n + j]),
                             tangent = copysign(1, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio)),
                             cosine = 1 / sqrt(1 + tangent * tangent);
                rotate(m + i * n, m + j * n, 1, n, cosine, cosine * tangent);
                rotate(m + i, m + j, n, n, cosine, cosine * tangent);
                rotate(vectors + i * n, vectors + j * n, 1, n, cosine, cosine * tangent);
                turned = 1;
            }
    }
    for (int64_t i = 0; i < n; i++)
        values[i] = m[i * n + i];
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i + 1; j < n; j++)
            if (values[j] > values[i]) {
                const double smaller = values[i];
                values[i] = values[j];
                values[j] = smaller;
                rotate(vectors + i * n, vectors + j * n, 1, n, 0, 1);
            }
}

void gpuspk_add_to_trend(trend *t, float place, const float *values, int64_t width, float *sums) {
    const knot_pair k = knots_around(t->knots, place);
    t->diagonal[k.low] += (1 - k.share) * (1 - k.share);
    t->diagonal[k.high] += k.share * k.share;
    t->beside[k.low] += k.share * (1 - k.share);
    add_scaled(sums + k.low * width, 1 - k.share, values, width);
    if (k.share != 0)
        add_scaled(sums + k.high * width, k.share, values, width);
}

void gpuspk_solve_trend(const trend *t, double stiffness, float *column, int64_t width) {
    double ratios[MOST_KNOTS] = {0}, sides[MOST_KNOTS] = {0}, next = 0;
    for (int j = 0; j < t->knots; j++) {
        const double before = j ? t->beside[j - 1] - stiffness : 0,
                     pivot = t->diagonal[j] + stiffness * ((j > 0) + (j + 1 < t->knots)) -
                             (j ? before * ratios[j - 1] : 0);
        ratios[j] = (t->beside[j] - stiffness) / pivot;
        sides[j] = (column[j * width] - (j ? before * sides[j - 1] : 0)) / pivot;
    }
    for (int j = t->knots - 1; j >= 0; j--)
        column[j * width] = (float)(next = sides[j] - ratios[j] * next);
}

void gpuspk_remove_trend(int knots, const float *places, float *rows, int64_t count, int64_t width,
                         float *room) {
    trend t = {.knots = knots};
    memset(room, 0, (size_t)(knots * width) * sizeof *room);
    for (int64_t i = 0; i < count; i++)
        gpuspk_add_to_trend(&t, places[i], rows + i * width, width, room);
    for (int64_t d = 0; d < width; d++)
        gpuspk_solve_trend(&t, 1, room + d, width);
    for (int64_t i = 0; i < count; i++) {
        const knot_pair k = knots_around(knots, places[i]);
        add_scaled(rows + i * width, k.share - 1, room + k.low * width, width);
        if (k.share != 0)
            add_scaled(rows + i * width, -k.share, room + k.high * width, width);
    }
}

enum { BINS = 160, STRAYS = 3 };

/* `below` counts the values under each edge. A window of `span` bins is a dip if it holds clearly
 * fewer than the fullest on each side of it. Of equal dips in a row, the middle one is taken. */
static valley find_dip(const float *below, int span) {
    const int windows = BINS - span + 1;
    float right[BINS + 1] = {0}, left = 0;
    valley best = {0, 0};
    for (int i = windows - 1; i >= 0; i--)
        right[i] = fmaxf(right[i + 1], below[i + span] - below[i]);
    for (int i = span, first = 0, last = 0; i + span < windows; i++) {
        left = fmaxf(left, below[i] - below[i - span]);
        const float peak = fminf(left, right[i + span]), own = below[i + span] - below[i],
                    clarity = own < 0.7F * peak ? (peak - own) / sqrtf(peak + own) : 0;
        if (clarity > best.clarity)
            first = i;
        else if (clarity < best.clarity || last != i - 1)
            continue;
        last = i;
        best = (valley){0.5F * (float)(first + last + span), clarity};
    }
    return best;
}

valley gpuspk_find_valley(const float *values, int64_t count, float *room) {
    valley best = {0, 0};
    if (count <= 4 * (int64_t)STRAYS)
        return best;
    memcpy(room, values, (size_t)count * sizeof *room);
    const float low = gpuspk_select_at(room, count, STRAYS),
                high = gpuspk_select_at(room, count, count - 1 - STRAYS),
                step = 1.2F * (high - low) / BINS, start = low - 0.1F * (high - low);
    if (!(high - low > 2))
        return best;
    float below[BINS + 1] = {0};
    for (int64_t i = 0; i < count; i++) {
        const float bin = (values[i] - start) / step;
        if (bin >= 0 && bin < BINS)
            below[(int)bin + 1]++;
    }
    for (int i = 0; i < BINS; i++)
        below[i + 1] += below[i];
    for (int span = (int)fmaxf(0.9F / step, 2); 3 * span < BINS; span += (span + 1) / 2) {
        const valley dip = find_dip(below, span);
        best = dip.clarity > best.clarity ? dip : best;
    }
    best.at = start + step * best.at;
    return best;
}
