/* Writing new results into a Phy folder that exists, without loss to what else it holds. */
#ifndef GPUSPK_FORMATS_SPIKES_PHY_FOLDER_H
#define GPUSPK_FORMATS_SPIKES_PHY_FOLDER_H

#include "formats/scope.h"

/* Refuses a folder in which the results would replace files that `match` did not write, read-only
 * ones, or those of the sorter's folder (which may be NULL), or would be mixed with cluster tables
 * that the sorter's do not replace. */
void check_phy_folder(scope *sc, const char *folder, const char *sorter);

/* The same for a sort, whose results replace only those of an earlier one that was not curated. */
void check_sorted_folder(scope *sc, const char *folder);

bool is_cluster_table(const char *name);

/* Removes what Phy has cached of earlier results. */
void remove_phy_caches(scope *sc, const char *folder);

#endif
