/* Contacts, lenses and beds stand for the sharp parts of a body, and the random field of kriging.h
 * for the rest. They are chosen by orthogonal matching pursuit. Scores are twice the logarithm of
 * the marginal likelihood. */
#include "frontend/tomography/contacts.h"
#include "frontend/tomography/kriging.h"
#include "frontend/tomography/outlines.h"

/* The bodies from which the search starts at a site. */
enum {
    SHIFTS = 5,
    DIPS = 7,
    WIDTHS = 12,
    SIZES = 2,
    BED_DIPS = 15,
    BED_PLACES = 4,
    FIRST_BED = (SHIFTS * DIPS + 2 * WIDTHS) * SIZES,
    PER_SITE = FIRST_BED + BED_DIPS * BED_PLACES
};
enum { MOST_SITES = 8, SITES_PER_CLAIM = 4, MOST_BODIES = 8, LOOSE_REACH = 4, MOST_LOOSE = 32 };
enum { MOST_CHOSEN = MOST_BODIES + MOST_CLAIMS + 1, MOST_JUDGED = MOST_CHOSEN + MOST_LOOSE };

/* A body is the best of thousands, and must gain a little more than that choice explains. */
#define BODY_COST 20

/* The prior scatter of a body's contrast, and of a delay as a share of the mean time. */
#define WIDE 0.15

/* The other errors are scaled to have this size, which that prior hardly shrinks. */
#define TYPICAL_DELAY 0.02

/* Near a site, a rough claim may be off by this share of its peak. Bodies would otherwise be kept
 * to mend it. */
#define LOOSENESS 0.07

typedef struct {
    int64_t station;
    int claim;
} loose_station;

typedef struct {
    gpuspk_job *job;
    const gpuspk_claims *claims;
    double time, peaks[MOST_CLAIMS]; /* the mean travel time, and each claim's largest delay */
    bool doubted[MOST_CLAIMS];
    int site_count;
    gpuspk_site sites[MOST_SITES];
    int loose_count;
    loose_station loose[MOST_LOOSE];
    gpuspk_kriging fit;
    /* The columns are the claims, the other errors, the bodies and the times. Those of the
     * loose stations follow them. */
    int count, first_body;
    gpuspk_outline *outlines; /* per column; that of a body which is taken has no site */
    double *columns; /* each has its weighted rows, and then the part that the field takes */
} trial;

gpuspk_status gpuspk_list_in_line(gpuspk_job *job, const double *places, int role, int64_t **line,
                                  int64_t *count) {
    *count = 0;
    for (int64_t i = 0; i < job->station_count; i++)
        *count += job->stations[i].role == role && job->stations[i].place;
    TRY(HOST_SCRATCH(job->ctx, *count, *line));
    for (int64_t i = 0; i < job->station_count; i++)
        if (job->stations[i].role == role && job->stations[i].place)
            (*line)[(int64_t)(places[i] * (double)*count)] = i;
    return GPUSPK_OK;
}

static void loosen(trial *t, int64_t station, int claim) {
    for (int i = 0; i < t->loose_count; i++)
        if (t->loose[i].station == station)
            return;
    if (t->loose_count < MOST_LOOSE)
        t->loose[t->loose_count++] = (loose_station){station, claim};
}

/* Adds a site at each of a claim's largest jumps. If those are not most of it, a few contacts could
 * not feign it. Nor can one lie in a long gap, such as that from one borehole to the next. */
static void add_sites(trial *t, int claim, const int64_t *line, int64_t count, double *room) {
    const double *delays = t->claims->delays[claim];
    for (int64_t i = 0; i + 1 < count; i++)
        room[i] = gpuspk_site_between(t->job, line + i).gap;
    const double usual_gap = gpuspk_quantile(room, count - 1, 0.5);
    double all = 0, taken = 0, largest = 0;
    for (int64_t i = 0; i + 1 < count; i++) {
        room[i] = pow(delays[line[i + 1]] - delays[line[i]], 2);
        all += room[i];
    }
    int64_t places[MOST_SITES];
    int added = t->site_count;
    while (count > 1 && added < min64(t->site_count + SITES_PER_CLAIM, MOST_SITES)) {
        int64_t at = 0;
        for (int64_t i = 0; i + 1 < count; i++)
            at = room[i] > room[at] ? i : at;
        largest = fmax(largest, room[at]);
        const gpuspk_site s = gpuspk_site_between(t->job, line + at);
        if (!(room[at] > 0.1 * largest) || s.gap > 3 * usual_gap)
            break;
        places[added] = at;
        t->sites[added++] = s;
        taken += room[at];
        room[at] = 0;
    }
    if (!(taken > 0.6 * all))
        return;
    t->doubted[claim] = true;
    for (; t->site_count < added; t->site_count++)
        for (int64_t i = 0; i < count && claim < t->claims->rough; i++)
            if (abs64(2 * (i - places[t->site_count]) - 1) < 2 * (int64_t)LOOSE_REACH)
                loosen(t, line[i], claim);
}

static gpuspk_status find_sites(trial *t, const double *places) {
    double *room;
    TRY(HOST_SCRATCH(t->job->ctx, t->job->station_count, room));
    for (int role = 0; role < 2; role++) {
        int64_t *line, count;
        TRY(gpuspk_list_in_line(t->job, places, role, &line, &count));
        for (int claim = 0; claim < t->claims->count; claim++) {
            add_sites(t, claim, line, count, room);
            for (int64_t i = 0; i < count; i++)
                t->peaks[claim] = fmax(t->peaks[claim], fabs(t->claims->delays[claim][line[i]]));
        }
    }
    return GPUSPK_OK;
}

static void fill_claims(const void *user, const gpuspk_pick *pick, double *row) {
    const trial *t = user;
    const gpuspk_claims *c = t->claims;
    for (int i = 0; i < c->count; i++)
        if (t->peaks[i] > 0)
            row[i] =
                (c->delays[i][pick->stations[0]] + c->delays[i][pick->stations[1]]) / t->peaks[i];
    row[c->count] = c->others ? c->others[pick - t->job->picks] / (TYPICAL_DELAY * t->time) : 0;
}

static double *column_of(const trial *t, int column) {
    return t->columns + column * (t->fit.count + t->fit.waves);
}

/* The product of two columns, with the field integrated out. */
static double product(const trial *t, int a, int b) {
    const int64_t rows = t->fit.count;
    const double *x = column_of(t, a), *y = column_of(t, b);
    return dot(x, y, rows) - dot(x + rows, y + rows, t->fit.waves);
}

static void fill_body(const trial *t, int body) {
    double *column = column_of(t, body);
    gpuspk_integrate_outline(t->job, &t->outlines[body], t->fit.picks, t->fit.count, column);
    for (int64_t i = 0; i < t->fit.count; i++)
        column[i] *= t->fit.scales[i] * typical_slowness(t->job) / t->time;
    gpuspk_part_in_field(&t->fit, column, column + t->fit.count);
}

/* It is one or two gaps thick, lies to either side of the site, and reaches across the survey. */
static gpuspk_outline starting_bed(const gpuspk_job *job, const gpuspk_site *site, int number) {
    static const double thicknesses[BED_PLACES] = {-2, -1, 1, 2};
    const int dip = number / BED_PLACES;
    double extent = 0;
    for (int axis = 0; axis < job->survey.ndim; axis++)
        extent += (job->bounds.high[axis] - job->bounds.low[axis]) * fabs(site->inwards[axis]);
    return (gpuspk_outline){site,
                            SHAPE_BED,
                            {log2(1 + extent / site->gap), 0, 8 * (dip - (BED_DIPS - 1) / 2.0),
                             thicknesses[number % BED_PLACES]}};
}

static gpuspk_outline starting_outline(const trial *t, int number) {
    static const double widths[WIDTHS] = {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20};
    const gpuspk_site *site = &t->sites[number / PER_SITE];
    if (number % PER_SITE >= FIRST_BED)
        return starting_bed(t->job, site, number % PER_SITE - FIRST_BED);
    const int shape = number % PER_SITE / SIZES, lens = shape - SHIFTS * DIPS, dip = shape / SHIFTS;
    const double size = 0.3 + 1.6 * (number % SIZES);
    if (lens >= 0)
        return (gpuspk_outline){
            site, SHAPE_LENS, {size, [SECOND_SHIFT] = (lens % 2 ? 1 : -1) * widths[lens / 2]}};
    return (gpuspk_outline){
        site,
        SHAPE_CONTACT,
        {size, 0.4 * (shape % SHIFTS - (SHIFTS - 1) / 2.0), 24 * (dip - (DIPS - 1) / 2.0)}};
}

static gpuspk_status fill_columns(trial *t) {
    const gpuspk_kriging *k = &t->fit;
    t->count = t->first_body + t->site_count * PER_SITE + 1;
    TRY(HOST_SCRATCH(t->job->ctx, (t->count + t->loose_count) * (k->count + k->waves), t->columns));
    TRY(HOST_SCRATCH(t->job->ctx, t->count, t->outlines));
    for (int j = 0; j <= t->first_body; j++) {
        double *column = column_of(t, j < t->first_body ? j : t->count - 1);
        for (int64_t i = 0; i < k->count; i++)
            column[i] = k->design[i * k->factor.size + k->waves + j];
        gpuspk_part_in_field(k, column, column + k->count);
    }
    for (int j = t->first_body; j < t->count - 1; j++) {
        t->outlines[j] = starting_outline(t, j - t->first_body);
        fill_body(t, j);
    }
    for (int j = 0; j < t->loose_count; j++) {
        const loose_station *own = &t->loose[j];
        const int role = t->job->stations[own->station].role;
        double *column = column_of(t, t->count + j);
        for (int64_t i = 0; i < k->count; i++)
            if (k->picks[i]->stations[role] == own->station)
                column[i] = k->scales[i] * LOOSENESS * t->peaks[own->claim] / t->time / WIDE;
        gpuspk_part_in_field(k, column, column + k->count);
    }
    return GPUSPK_OK;
}

static double noise_variance(const trial *t, double squares) {
    return fmax(squares, 0) / (double)t->fit.count + LEAST_NOISE * LEAST_NOISE;
}

typedef struct {
    int count, columns[MOST_JUDGED];
} selection;

/* The state of the pursuit. Each chosen column adds a row to a Cholesky factor of all products. */
typedef struct {
    selection chosen;
    double pivots[MOST_CHOSEN];
    double *factor, *squares, *overlaps; /* the last two: with itself, and with the times */
} pursuit;

static double precision_of(const trial *t, const pursuit *p) {
    return noise_variance(t, p->squares[t->count - 1]) / (WIDE * WIDE);
}

static void take(const trial *t, pursuit *p, int column) {
    double *row = p->factor + (int64_t)p->chosen.count * t->count;
    const double pivot = sqrt(fmax(p->squares[column], 0) + precision_of(t, p));
    for (int j = 0; j < t->count; j++) {
        row[j] = product(t, column, j);
        for (const double *earlier = p->factor; earlier < row; earlier += t->count)
            row[j] -= earlier[column] * earlier[j];
        row[j] /= pivot;
    }
    for (int j = 0; j < t->count; j++) {
        p->squares[j] -= row[j] * row[j];
        p->overlaps[j] -= row[j] * row[t->count - 1];
    }
    p->pivots[p->chosen.count] = pivot;
    p->chosen.columns[p->chosen.count++] = column;
}

/* Sets a column's entries in the pursuit from its values. */
static void enter(const trial *t, pursuit *p, int column) {
    p->squares[column] = product(t, column, column);
    p->overlaps[column] = product(t, column, t->count - 1);
    for (int n = 0; n < p->chosen.count; n++) {
        const int chosen = p->chosen.columns[n];
        double *row = p->factor + (int64_t)n * t->count;
        row[column] = product(t, column, chosen);
        for (const double *earlier = p->factor; earlier < row; earlier += t->count)
            row[column] -= earlier[column] * earlier[chosen];
        row[column] /= p->pivots[n];
        p->squares[column] -= row[column] * row[column];
        p->overlaps[column] -= row[column] * row[t->count - 1];
    }
}

static double gain_of(const trial *t, const pursuit *p, int column) {
    const double left = p->squares[t->count - 1], precision = precision_of(t, p),
                 pivot = fmax(p->squares[column], 0) + precision,
                 after = noise_variance(t, left - pow(p->overlaps[column], 2) / pivot);
    return (double)t->fit.count * log(noise_variance(t, left) / after) - log(pivot / precision);
}

/* A shape is refined in its first parameters, by up to `reach` steps to either side. The steps are
 * halved so many times in all. A bed is long, so its dip must be found closely. */
static const struct {
    int parameters, reach, halvings;
    double steps[OUTLINE_PARAMETERS];
} searches[SHAPES] = {[SHAPE_CONTACT] = {SECOND_SHIFT, 1, 3, {0.6, 0.3, 24}},
                      [SHAPE_LENS] = {OUTLINE_PARAMETERS, 2, 3, {0.6, 0.3, 24, 0.3, 24, 24}},
                      [SHAPE_BED] = {SECOND_DIP, 1, 6, {0.6, 0.4, 4, 0.4}}};

static void refine(const trial *t, pursuit *p, int body) {
    enum { ROUNDS = 6 };
    gpuspk_outline *outline = &t->outlines[body];
    const int count = searches[outline->shape].parameters, reach = searches[outline->shape].reach;
    double most = gain_of(t, p, body);
    for (int move = 0; move < ROUNDS * count; move++) {
        double *parameter = &outline->parameters[move % count], best = *parameter;
        const double start = best,
                     step = ldexp(searches[outline->shape].steps[move % count],
                                  -searches[outline->shape].halvings * (move / count) / ROUNDS);
        for (int k = -reach; k <= reach; k += 1 + (k == -1)) {
            *parameter = start + k * step;
            fill_body(t, body);
            enter(t, p, body);
            best = gain_of(t, p, body) > most ? *parameter : best;
            most = fmax(most, gain_of(t, p, body));
        }
        *parameter = best;
    }
    fill_body(t, body);
    enter(t, p, body);
}

/* Refines the body of that shape that gains most. */
static int best_body(const trial *t, pursuit *p, gpuspk_body_shape shape) {
    int best = -1;
    for (int j = t->first_body; j < t->count - 1; j++)
        if (t->outlines[j].site && t->outlines[j].shape == shape &&
            (best < 0 || gain_of(t, p, j) > gain_of(t, p, best)))
            best = j;
    refine(t, p, best);
    return best;
}

/* Adds the body that gains most, if it repays its cost. */
static bool take_best(const trial *t, pursuit *p) {
    int best = -1;
    for (gpuspk_body_shape shape = 0; shape < SHAPES; shape++) {
        const int body = best_body(t, p, shape);
        best = best < 0 || gain_of(t, p, body) > gain_of(t, p, best) ? body : best;
    }
    if (!(gain_of(t, p, best) > BODY_COST))
        return false;
    take(t, p, best);
    t->outlines[best].site = NULL;
    return true;
}

/* Explains the times by bodies, in place of the claims that are in doubt. */
static gpuspk_status pursue(const trial *t, selection *chosen) {
    pursuit p = {0};
    TRY(HOST_SCRATCH(t->job->ctx, MOST_CHOSEN * t->count, p.factor));
    TRY(HOST_SCRATCH(t->job->ctx, t->count, p.squares));
    TRY(HOST_SCRATCH(t->job->ctx, t->count, p.overlaps));
    for (int j = 0; j < t->count; j++)
        enter(t, &p, j);
    for (int j = 0; j < t->first_body; j++)
        if (j == t->claims->count || !t->doubted[j])
            take(t, &p, j);
    for (int bodies = 0; bodies < MOST_BODIES && take_best(t, &p);)
        bodies++;
    *chosen = p.chosen;
    return GPUSPK_OK;
}

/* Fits some of a set of columns, whose products end with the times. Gives their score and sizes. */
static double fit_some(const trial *t, gpuspk_products all, const bool *used, double *sizes) {
    const int n = all.size - 1;
    double room[(MOST_JUDGED + 1) * (MOST_JUDGED + 1)], precisions[MOST_JUDGED];
    for (int j = 0; j < n; j++)
        precisions[j] = pow(t->fit.noise / WIDE, 2);
    for (int j = 0; j <= n; j++)
        for (int k = 0; k <= n; k++)
            room[j * all.size + k] = used[j] && used[k] ? all.at[j * all.size + k] : 0;
    const gpuspk_products some = {all.size, room};
    const double freedom = gpuspk_marginalise(some, n, precisions);
    sizes[n] = -1;
    gpuspk_back_substitute(some, n, sizes);
    return -freedom - (double)t->fit.count * log(noise_variance(t, room[n * all.size + n]));
}

/* The claims join the bodies. Those that only mimicked a real delay are then of no more
 * use, and leave it its whole size. */
static void judge(const trial *t, selection s, gpuspk_claims *claims) {
    const int first_claim = s.count;
    for (int claim = 0; claim < t->claims->count; claim++)
        if (t->doubted[claim])
            s.columns[s.count++] = claim;
    const int first_loose = s.count;
    for (int j = 0; j < t->loose_count; j++)
        s.columns[s.count++] = t->count + j;
    double products[(MOST_JUDGED + 1) * (MOST_JUDGED + 1)] = {0}, sizes[MOST_JUDGED + 1];
    const gpuspk_products all = {s.count + 1, products};
    bool used[MOST_JUDGED + 1] = {false};
    for (int j = 0; j <= s.count; j++) {
        used[j] = true;
        for (int k = j; k <= s.count; k++)
            products[j * all.size + k] = product(t, j < s.count ? s.columns[j] : t->count - 1,
                                                 k < s.count ? s.columns[k] : t->count - 1);
    }
    for (int idle = 0; idle >= 0;) {
        double best = fit_some(t, all, used, sizes) - BODY_COST;
        idle = -1;
        for (int j = 0; j < first_claim; j++)
            if (used[j] && s.columns[j] >= t->first_body) {
                used[j] = false;
                const double score = fit_some(t, all, used, sizes);
                used[j] = true;
                idle = score > best ? j : idle;
                best = fmax(best, score);
            }
        if (idle >= 0)
            used[idle] = false;
    }
    fit_some(t, all, used, sizes);
    for (int j = first_claim; j < first_loose; j++)
        claims->feigned[s.columns[j]] = sizes[j] * t->time < t->peaks[s.columns[j]] / 2;
    for (int j = 0; j < first_claim; j++)
        if (s.columns[j] == claims->count)
            claims->others_feigned = sizes[j] < TYPICAL_DELAY / 2;
}

gpuspk_status gpuspk_test_claims(gpuspk_job *job, const double *places, gpuspk_claims *claims) {
    const gpuspk_object *mark = job->ctx->temporaries;
    trial t = {job, claims, .first_body = claims->count + 1};
    for (int64_t path = 0; path < job->path_count; path++)
        t.time += typical_slowness(job) * job->lengths[path] / (double)job->path_count;
    TRY(find_sites(&t, places));
    if (t.site_count > 0) {
        selection chosen;
        TRY(gpuspk_krige(job, &(gpuspk_regressors){0, t.first_body, fill_claims, &t}, t.time,
                         &t.fit));
        TRY(fill_columns(&t));
        TRY(pursue(&t, &chosen));
        judge(&t, chosen, claims);
    }
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}
