/* Choosing among the systematic errors of terms.h, and taking them from the times: a late trigger,
 * one that changed during the survey, a clock that drifts along the array, or anisotropy.
 *
 * An image can mimic each of them almost exactly, so cross-validation does not notice them. But
 * such an image is an unlikely one. A set of terms is scored by the marginal likelihood of the
 * picks, less a cost for each term. Scores are twice its logarithm. */
#include "frontend/tomography/contacts.h"
#include "frontend/tomography/suspects.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TERMS = MOST_CLAIMS - 2, FEWEST_PATHS = 50 };

/* The costs stand for how rare an error is, and for how easily a medium that the prior does not
 * foresee can feign it. A delay is more often late than early, and more often a shot's. */
enum {
    LATE_COST = 14,
    EARLY_COST = 8, /* this and the next are added to another */
    RECEIVER_COST = 6,
    STEP_COST = 24,
    DRIFT_COST = 30,
    FURTHER_DRIFT_COST = 2,
    ANISOTROPY_COST = 16
};

/* By how much anisotropy must lead the delays to rule them out, and they must lead it. A time zero
 * must lead by more, because a small fault of the prior can tip it against its twin. */
enum { ANISOTROPY_LEAD = 16, DELAY_LEAD = 6, TIME_ZERO_LEAD = 13 };

/* A late trigger is the usual cause only while no delay is over this share of the mean time. */
#define SLIGHT 0.06

/* Two explanations that both change the times by less than this share give much the same image. */
#define NEGLIGIBLE 0.01

typedef struct {
    int count, terms[MOST_TERMS];
    double sizes[MOST_TERMS + 1];
    double scatters[2]; /* of the random delays of each role's groups */
    double score;
} explanation;

/* The products with the groups' random delays integrated out, and the score of no terms. */
typedef struct {
    const gpuspk_terms *t;
    gpuspk_products products;
    double score;
} background;

static double cost_of(const gpuspk_terms *t, const explanation *e) {
    bool drifts[2] = {false, false};
    double cost = 0;
    for (int i = 0; i < e->count; i++) {
        const gpuspk_trend *term = &t->list[e->terms[i]];
        if (term->kind == TERM_ANISOTROPY) {
            cost += term->order == 1 ? 0 : ANISOTROPY_COST;
        } else if (term->kind == TERM_DRIFT) {
            cost +=
                drifts[term->role] ? FURTHER_DRIFT_COST : DRIFT_COST + term->role * RECEIVER_COST;
            drifts[term->role] = true;
        } else {
            /* A subset is the best of all, and pays for that choice. */
            cost += term->kind == TERM_SUBSET ? 2 * M_LN2 * t->groups[term->role] : 0;
            cost += (term->kind == TERM_TIME_ZERO ? LATE_COST : STEP_COST) +
                    (e->sizes[i] < 0) * EARLY_COST + term->role * RECEIVER_COST;
        }
    }
    return cost;
}

/* Sets the sizes and the score. */
static void evaluate(const background *r, explanation *e) {
    const int n = e->count, size = n + 1, groups = r->t->groups[0] + r->t->groups[1];
    double a[(MOST_TERMS + 1) * (MOST_TERMS + 1)] = {0}, precisions[MOST_TERMS] = {0};
    for (int j = 0; j < n; j++) {
        precisions[j] = 1 / pow(r->t->list[e->terms[j]].prior, 2);
        for (int k = j; k <= n; k++) {
            const int64_t p = groups + e->terms[j],
                          q = groups + (k < n ? e->terms[k] : r->t->count);
            a[j * size + k] = r->products.at[min64(p, q) * r->products.size + max64(p, q)];
        }
    }
    const double freedom = gpuspk_marginalise((gpuspk_products){size, a}, n, precisions);
    e->sizes[n] = -1;
    gpuspk_back_substitute((gpuspk_products){size, a}, n, e->sizes);
    e->score = r->score - a[size * size - 1] - freedom - cost_of(r->t, e);
}

/* Two steps that are close together are the statics of the stations between them. */
static bool may_join(const gpuspk_terms *t, const explanation *e, int term, bool anisotropic) {
    const gpuspk_trend *new = &t->list[term];
    bool may =
        e->count < MOST_TERMS && new->kind != (anisotropic ? TERM_TIME_ZERO : TERM_ANISOTROPY);
    for (int i = 0; i < e->count; i++) {
        const gpuspk_trend *old = &t->list[e->terms[i]];
        may &= old != new && !(new->kind == TERM_STEP && old->kind == TERM_STEP &&
                               old->role == new->role &&abs(old->order - new->order) < 3);
    }
    return may;
}

/* Stepwise regression: the best removal, addition or exchange of a term, for as long as one gains.
 */
static explanation search(const background *r, bool anisotropic) {
    const int fixed = anisotropic ? AXIAL_TERMS : 0;
    explanation best = {fixed, .terms = {1, 2}}, from;
    evaluate(r, &best);
    do {
        from = best;
        for (int out = fixed; out <= from.count; out++) {
            explanation rest = from;
            if (out < from.count)
                rest.terms[out] = rest.terms[--rest.count];
            for (int in = -1; in < r->t->count; in++) {
                explanation e = rest;
                if (in >= 0 && !may_join(r->t, &rest, in, anisotropic))
                    continue;
                if (in >= 0)
                    e.terms[e.count++] = in;
                evaluate(r, &e);
                best = e.score > best.score ? e : best;
            }
        }
    } while (best.score > from.score + 0.01);
    return best;
}

static gpuspk_status set_background(gpuspk_job *job, const double scatters[2], background *r) {
    const gpuspk_terms *t = r->t;
    const int groups = t->groups[0] + t->groups[1], elements = t->products.size * t->products.size;
    double precisions[2 * MOST_GROUPS];
    for (int i = 0; i < groups; i++)
        precisions[i] = pow(scatters[i >= t->groups[0]], -2);
    if (!r->products.at)
        TRY(HOST_SCRATCH(job->ctx, elements, r->products.at));
    memcpy(r->products.at, t->products.at, (size_t)elements * sizeof *r->products.at);
    r->products.size = t->products.size;
    r->score = -gpuspk_marginalise(r->products, groups, precisions);
    r->score -= r->products.at[elements - 1];
    return GPUSPK_OK;
}

/* Finds the best explanation by delays alone, and the best with anisotropy. Terms take the place of
 * random delays, so each smaller scatter of those is tried, for both roles and for either. */
static gpuspk_status explain(gpuspk_job *job, background *r, explanation best[2]) {
    const gpuspk_terms *t = r->t;
    const double least = 0.1 * t->fit.noise;
    best[0] = best[1] = (explanation){.score = -INFINITY};
    for (int k = 0; ldexp(t->fit.scatter, 1 - k / 3) > least; k++) {
        const double scatter = ldexp(t->fit.scatter, 1 - k / 3),
                     scatters[] = {k % 3 == 1 ? least : scatter, k % 3 == 2 ? least : scatter};
        TRY(set_background(job, scatters, r));
        for (int anisotropic = 0; anisotropic <= (t->directions > 0); anisotropic++) {
            explanation e = search(r, anisotropic);
            memcpy(e.scatters, scatters, sizeof scatters);
            best[anisotropic] = e.score > best[anisotropic].score ? e : best[anisotropic];
        }
    }
    return GPUSPK_OK;
}

/* Statics that most stations of a role have are best told from the image here. The others, and
 * those within a group, are left to statics.c. */
static gpuspk_status find_statics(gpuspk_job *job, background *r, const explanation *e,
                                  gpuspk_claims *found) {
    const gpuspk_terms *t = r->t;
    const int groups = t->groups[0] + t->groups[1], size = t->products.size;
    double *delays, sizes[MOST_GROUPS];
    TRY(HOST_SCRATCH(job->ctx, size, delays));
    TRY(set_background(job, e->scatters, r));
    for (int i = 0; i < e->count; i++)
        delays[groups + e->terms[i]] = e->sizes[i];
    delays[size - 1] = -1;
    gpuspk_back_substitute(r->products, groups, delays);
    for (int role = 0; role < 2; role++) {
        const double *own = delays + (role ? t->groups[0] : 0);
        for (int i = 0; i < t->groups[role]; i++)
            sizes[i] = fabs(own[i]);
        const double median = gpuspk_quantile(sizes, t->groups[role], 0.5);
        if (t->groups[role] < t->stations[role] ||
            median < fmax(0.3 * e->scatters[role], t->fit.noise))
            continue;
        double **statics = &found->delays[found->count++];
        TRY(HOST_SCRATCH(job->ctx, job->station_count, *statics));
        for (int64_t i = 0; i < job->station_count; i++)
            if (job->stations[i].role == role)
                (*statics)[i] = t->time * own[(int)(t->places[i] * t->groups[role])];
    }
    return GPUSPK_OK;
}

static double delay_by(const gpuspk_terms *t, const explanation *e, int64_t station) {
    double delay = 0;
    for (int i = 0; i < e->count; i++)
        delay += e->sizes[i] * gpuspk_term_delay(t, e->terms[i], station);
    return delay;
}

static double share_by(const gpuspk_terms *t, const explanation *e, const gpuspk_pick *pick) {
    double share = 0;
    for (int i = 0; i < e->count; i++)
        share += e->sizes[i] * gpuspk_term_share(t, e->terms[i], pick);
    return share;
}

/* The largest delay of the one explanation, and the anisotropy of the other. */
static gpuspk_rivals measure_rivals(const gpuspk_terms *t, const explanation best[2]) {
    const gpuspk_job *job = t->job;
    double largest = 0, least = 0, most = 0;
    for (int64_t i = 0; i < job->station_count; i++) {
        const double delay = delay_by(t, &best[0], i) - delay_by(t, &best[1], i);
        largest = fabs(delay) > fabs(largest) ? delay : largest;
    }
    for (const gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        const double share = pick->share > 0 ? share_by(t, &best[1], pick) : 0;
        least = fmin(least, share);
        most = fmax(most, share);
    }
    return (gpuspk_rivals){largest, most - least};
}

/* The mean square of the part of an anisotropy's times that no likely image has, over the noise's
 * variance. */
static double unmatched_anisotropy(const gpuspk_terms *t, const explanation *e) {
    const int64_t groups = t->groups[0] + t->groups[1];
    double squares = 0;
    for (int i = 0; i < e->count; i++)
        for (int j = 0; j < e->count; j++) {
            const int64_t p = min64(e->terms[i], e->terms[j]), q = max64(e->terms[i], e->terms[j]);
            if (t->list[p].kind == TERM_ANISOTROPY && t->list[q].kind == TERM_ANISOTROPY)
                squares += e->sizes[i] * e->sizes[j] *
                           t->products.at[(groups + p) * t->products.size + groups + q];
        }
    return squares / (double)t->fit.count;
}

/* Rays bend in a medium with strong contrasts, and field picks are biased by the angle at which
 * they reach the sensor. Both feign some anisotropy. It is believed only if it stands out from
 * those contrasts, or far out from the picks' noise, or if no image could take it up. */
static bool is_faint(const gpuspk_terms *t, const explanation *e, double anisotropy) {
    const gpuspk_job *job = t->job;
    double squares = 0;
    for (int64_t path = 0; path < job->path_count; path++)
        squares += pow(job->model.times[path] / t->time, 2) / (double)job->path_count;
    return t->fit.noise > 0.005 && anisotropy < 12 * t->fit.noise &&
           anisotropy < 1.25 * sqrt(squares) && unmatched_anisotropy(t, e) < 1;
}

/* The role of the first term of that kind, or -1. */
static int role_with(const gpuspk_terms *t, const explanation *e, gpuspk_trend_kind kind) {
    for (int i = 0; i < e->count; i++)
        if (t->list[e->terms[i]].kind == kind)
            return t->list[e->terms[i]].role;
    return -1;
}

/* Between boreholes, anisotropy has almost the times of a delay of all shots. Where the picks
 * cannot tell them apart, a slight, late delay is the usual latency of a trigger, while its twin, a
 * medium that is faster across its layers, is rare. Other such pairs are noted as `rivals`. */
static explanation choose(const gpuspk_terms *t, const explanation best[2], gpuspk_rivals *rivals) {
    const gpuspk_rivals both = measure_rivals(t, best);
    const double lead = best[1].score - best[0].score;
    if (t->job->options.medium == GPUSPK_MEDIUM_ANISOTROPIC)
        return best[1];
    const bool time_zero = role_with(t, &best[0], TERM_TIME_ZERO) >= 0,
               usual = both.delay > -t->fit.noise * t->time && both.delay < SLIGHT * t->time;
    if (usual ? lead < (time_zero ? TIME_ZERO_LEAD : 0) + ANISOTROPY_LEAD
              : lead < -(time_zero ? TIME_ZERO_LEAD : DELAY_LEAD))
        return best[0];
    explanation e = best[1];
    if (is_faint(t, &e, both.anisotropy)) {
        for (int i = 0; i < e.count; i++)
            e.sizes[i] = t->list[e.terms[i]].kind == TERM_ANISOTROPY ? 0 : e.sizes[i];
    } else if (lead < ANISOTROPY_LEAD &&
               fmax(fabs(both.delay) / t->time, both.anisotropy) > NEGLIGIBLE) {
        *rivals = both;
    }
    return e;
}

static void subtract(gpuspk_job *job, const gpuspk_terms *t, const explanation *e) {
    for (int64_t i = 0; i < job->station_count; i++)
        job->stations[i].trend += delay_by(t, e, i);
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        pick->anisotropy = pick->weight > 0 ? travel_time(job, pick) * share_by(t, e, pick) : 0;
        pick->time -= trend_of(job, pick);
    }
    /* A term is the best of many, and that choice counts as much as its size. */
    for (int i = 0; i < e->count; i++)
        job->trend_count += 2 * (e->sizes[i] != 0);
    gpuspk_merge_picks(job);
}

void gpuspk_restore_trends(gpuspk_job *job) {
    for (gpuspk_pick *pick = job->picks; pick < job->picks + job->pick_count; pick++) {
        pick->time += trend_of(job, pick);
        pick->anisotropy = 0;
    }
    for (int64_t i = 0; i < job->station_count; i++)
        job->stations[i].trend = 0;
    job->rivals = (gpuspk_rivals){0};
    job->trend_count = 0;
    gpuspk_merge_picks(job);
}

static bool has_jumps(const gpuspk_trend *term) {
    return term->kind == TERM_STEP || term->kind == TERM_SUBSET;
}

/* Adds a claim for each term with jumps. */
static gpuspk_status list_claims(gpuspk_job *job, const gpuspk_terms *t, const explanation *e,
                                 gpuspk_claims *claims) {
    explanation smooth = *e;
    double *others;
    TRY(HOST_SCRATCH(job->ctx, job->pick_count, others));
    for (int k = 0; k < e->count; k++) {
        if (!has_jumps(&t->list[e->terms[k]]))
            continue;
        double **delays = &claims->delays[claims->count++];
        TRY(HOST_SCRATCH(job->ctx, job->station_count, *delays));
        for (int64_t i = 0; i < job->station_count; i++)
            (*delays)[i] = e->sizes[k] * gpuspk_term_delay(t, e->terms[k], i);
        smooth.sizes[k] = 0;
    }
    for (int64_t i = 0; i < job->pick_count && claims->count > 0; i++) {
        const gpuspk_pick *pick = &job->picks[i];
        if (pick->share > 0)
            others[i] = delay_by(t, &smooth, pick->stations[0]) +
                        delay_by(t, &smooth, pick->stations[1]) +
                        share_by(t, &smooth, pick) * t->smooth[pick->path];
    }
    claims->others = others;
    return GPUSPK_OK;
}

/* Drops the terms that were feigned. The claims of those with jumps follow the rough ones. */
static void drop_terms(const background *r, const gpuspk_claims *claims, explanation *e) {
    const explanation all = *e;
    int first = claims->rough;
    bool any = false;
    for (int k = first; k < claims->count; k++)
        any |= claims->feigned[k];
    if (!any)
        return;
    e->count = 0;
    for (int k = 0; k < all.count; k++)
        if (has_jumps(&r->t->list[all.terms[k]]) ? !claims->feigned[first++]
                                                 : !claims->others_feigned && all.sizes[k] != 0)
            e->terms[e->count++] = all.terms[k];
    evaluate(r, e);
}

/* Subtracts as much of an explanation and its statics as no body beside the sensors has feigned. */
static gpuspk_status subtract_real(gpuspk_job *job, background *r, explanation e, bool *changed) {
    gpuspk_claims claims = {0};
    TRY(find_statics(job, r, &e, &claims));
    claims.rough = claims.count;
    TRY(list_claims(job, r->t, &e, &claims));
    TRY(gpuspk_test_claims(job, r->t->places, &claims));
    drop_terms(r, &claims, &e);
    *changed = dot(e.sizes, e.sizes, e.count) > 0;
    if (e.count == 0)
        job->rivals = (gpuspk_rivals){0};
    for (int k = 0; k < claims.rough; k++) {
        if (claims.feigned[k])
            continue;
        for (int64_t i = 0; i < job->station_count; i++)
            job->stations[i].trend += claims.delays[k][i];
        job->trend_count += gpuspk_effective_count(claims.delays[k], job->station_count);
        *changed = true;
    }
    subtract(job, r->t, &e);
    return GPUSPK_OK;
}

/* Junk and drifts both make the image's spectrum too rough, so it is fitted again without them. */
static gpuspk_status subtract_best(gpuspk_job *job, bool *changed) {
    const gpuspk_object *mark = job->ctx->temporaries;
    gpuspk_terms t;
    background r = {.t = &t};
    explanation best[2];
    bool junk;
    TRY(gpuspk_measure_terms(job, -1, &t));
    TRY(gpuspk_judge_by_kriging(job, &t, &junk));
    if (junk) {
        TRY(gpuspk_cross_validate(job, false, false));
        TRY(gpuspk_measure_terms(job, -1, &t));
    }
    TRY(explain(job, &r, best));
    const int drifting = role_with(&t, &best[best[1].score > best[0].score], TERM_DRIFT);
    if (drifting >= 0) {
        TRY(gpuspk_measure_terms(job, drifting, &t));
        r = (background){.t = &t};
        TRY(explain(job, &r, best));
    }
    TRY(subtract_real(job, &r, choose(&t, best, &job->rivals), changed));
    gpuspk_drop_temporaries(job->ctx, mark);
    return GPUSPK_OK;
}

gpuspk_status gpuspk_remove_trends(gpuspk_job *job) {
    bool changed = false;
    if (job->live_paths >= FEWEST_PATHS)
        TRY(subtract_best(job, &changed));
    if (!changed)
        return GPUSPK_OK;
    /* Removing a real error never makes the picks much harder to predict. */
    const double before = job->gcv;
    TRY(gpuspk_cross_validate(job, false, false));
    if (job->gcv < before + 0.3)
        return GPUSPK_OK;
    gpuspk_restore_trends(job);
    return gpuspk_cross_validate(job, false, false);
}
