/* Sorting a recording with known spikes through the library. */
#ifndef GPUSPK_TESTS_SUPPORT_SORTED_TISSUE_H
#define GPUSPK_TESTS_SUPPORT_SORTED_TISSUE_H

#include "support/tissue.h"

enum { RATE = 15000 };

static inline gpuspk_recording recording_of(const tissue *t) {
    gpuspk_recording r = GPUSPK_RECORDING_INIT;
    gpuspk_tensor *samples;
    OK(gpuspk_tensor_create(ctx, GPUSPK_F64, 2, (int64_t[]){t->samples, t->channels}, &samples));
    OK(gpuspk_tensor_write(samples, GPUSPK_HOST, t->counts, 8 * t->samples * t->channels));
    r.tensor = own_tensor(samples);
    r.rate = RATE;
    r.sites = sites_of(t);
    return r;
}

static inline gpuspk_units *sort_tissue(const tissue *t, const gpuspk_sort_options *options,
                                        gpuspk_sort_report *report) {
    const gpuspk_recording r = recording_of(t);
    gpuspk_units *units;
    *report = (gpuspk_sort_report)GPUSPK_SORT_REPORT_INIT;
    OK(gpuspk_sort(ctx, &r, options, &units));
    OK(gpuspk_units_info(units, report));
    return units;
}

/* Units are numbered by height, as the true ones are. */
static inline void expect_truth(const tissue *t, const gpuspk_sort_report *r, double least) {
    const spike_train found = {r->spikes, (int64_t *)r->spike_times, (int32_t *)r->spike_units};
    ck_assert_int_eq(r->unit_count, t->units);
    ck_assert_ptr_null(r->reason);
    for (int64_t i = 1; i < r->spikes; i++)
        EXPECT(r->spike_times[i - 1] <= r->spike_times[i], "spike %" PRId64 " is early", i);
    const int64_t hits = spikes_in_agreement(t->spikes, found, 0);
    ck_assert_double_ge((double)hits / (double)(t->spikes.count + r->spikes - hits), least);
}

#endif
