/* The files of the Phy folder that holds a sort. */
#ifndef GPUSPK_FORMATS_SPIKES_SORTED_FOLDER_H
#define GPUSPK_FORMATS_SPIKES_SORTED_FOLDER_H

#include "formats/spikes/description.h"

/* Saves all but params.py and the picture. */
void save_sort(scope *sc, const gpuspk_sort_report *report, const staged *folder);

#endif
