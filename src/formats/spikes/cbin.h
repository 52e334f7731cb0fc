/* Recordings that mtscomp has compressed: a .cbin of zlib streams, which the JSON in a .ch lists.
 */
#ifndef GPUSPK_FORMATS_SPIKES_CBIN_H
#define GPUSPK_FORMATS_SPIKES_CBIN_H

#include "formats/files.h"

/* Makes a recording read the open file of its name. What it already has from a header must agree.
 */
void open_cbin(scope *sc, int descriptor, int64_t size, gpuspk_recording *r);

#endif
