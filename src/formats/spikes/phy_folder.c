#include "formats/spikes/phy_folder.h"
#include "formats/spikes/staging.h"
#include "io/output.h"

#include <errno.h>
#include <fnmatch.h>

static const char *const result_names[] = {
    "amplitudes.npy",      "channel_map.npy",       "channel_positions.npy",
    "params.py",           "similar_templates.npy", "spike_clusters.npy",
    "spike_templates.npy", "spike_times.npy",       "summary.png",
    "templates.npy",       "whitening_mat.npy",     "whitening_mat_inv.npy",
    "artefacts.npy",       "template_clusters.npy", "drift.npy",
    "drift_heights.npy"};

/* Phy reads these beside the results, and would show another sort's features for our spikes. */
static const char *const sorters_patterns[] = {"pc_feature*.npy", "template_feature*.npy",
                                               "template*_ind.npy", "spike_*.npy"};

/* Phy makes the last one too, where the results have none. */
static const char *const cache_names[] = {
    ".phy", "_phy_spikes_subset.channels.npy", "_phy_spikes_subset.spikes.npy",
    "_phy_spikes_subset.waveforms.npy", "whitening_mat_inv.npy"};

static bool matches(const char *name, const char *const *patterns, int count) {
    for (int i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

bool is_cluster_table(const char *name) {
    return fnmatch("cluster_*.[ct]sv", name, 0) == 0;
}

static void check_entry(scope *sc, const char *folder, const char *name, const char *sorter) {
    const char *path = join_path(sc, folder, name);
    const char *theirs = sorter ? file_in(sc, sorter, name) : NULL;
    const bool result = matches(name, result_names, GPUSPK_COUNT(result_names));
    if (!result && !is_cluster_table(name) &&
        !matches(name, sorters_patterns, GPUSPK_COUNT(sorters_patterns)))
        return;
    const bool ours = file_in(sc, folder, "summary.png") && file_in(sc, folder, "params.py");
    if (!ours || is_folder(path) || (!result && !is_cluster_table(name)))
        scope_fail(sc, GPUSPK_ERROR_IO,
                   "%s is not from an earlier match, so --force leaves it; name another folder",
                   path);
    if (!result && !theirs)
        scope_fail(sc, GPUSPK_ERROR_IO,
                   "%s is curation of the earlier results; move it, or name another folder", path);
    if (is_same_file(path, theirs))
        scope_fail(sc, GPUSPK_ERROR_IO, "%s is the sorter's own %s; name another folder", path,
                   theirs);
    gpuspk_destination to;
    scope_check_on(sc, path, gpuspk_find_destination(path, &to));
}

/* A folder that cannot be listed is new, or else its fault is reported when it is written to. */
void check_phy_folder(scope *sc, const char *folder, const char *sorter) {
    for (const char *const *name = list_folder(sc, folder); name && *name; name++)
        check_entry(sc, folder, *name, sorter);
}

/* Phy writes cluster_info.tsv whenever it saves, and that is none of a sort's own tables. */
void check_sorted_folder(scope *sc, const char *folder) {
    static const char *const own_names[] = {
        "cluster_group.tsv",  "cluster_metrics.tsv",   "pc_features.npy",
        "pc_feature_ind.npy", "template_features.npy", "template_feature_ind.npy",
        "units.png",          "channel_shanks.npy"};
    const bool ours = file_in(sc, folder, "units.png") && file_in(sc, folder, "params.py");
    for (const char *const *name = list_folder(sc, folder); name && *name; name++) {
        const char *path = join_path(sc, folder, *name);
        const bool result = matches(*name, result_names, GPUSPK_COUNT(result_names)) ||
                            matches(*name, own_names, GPUSPK_COUNT(own_names));
        if (!result && !is_cluster_table(*name) &&
            !matches(*name, sorters_patterns, GPUSPK_COUNT(sorters_patterns)))
            continue;
        if (!ours || !result || is_folder(path))
            scope_fail(sc, GPUSPK_ERROR_IO, "%s is %s, so --force leaves it; name another folder",
                       path,
                       ours && is_cluster_table(*name) ? "curation of the earlier results"
                                                       : "not from an earlier sort");
        gpuspk_destination to;
        scope_check_on(sc, path, gpuspk_find_destination(path, &to));
    }
}

void remove_phy_caches(scope *sc, const char *folder) {
    for (int i = 0; i < GPUSPK_COUNT(cache_names); i++) {
        const char *path = file_in(sc, folder, cache_names[i]);
        if (path && !remove_tree(path))
            scope_fail(sc, GPUSPK_ERROR_IO,
                       "%s: cannot remove Phy's cache of the earlier results: %s", path,
                       strerror(errno));
    }
}
