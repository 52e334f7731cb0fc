/* An image in VTK's legacy format, which ParaView opens. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_VTK_H
#define GPUSPK_FORMATS_TOMOGRAPHY_VTK_H

#include "formats/tomography/picks.h"

/* The grid's cells, with the velocity or attenuation and the coverage. */
void save_vtk(scope *sc, const pick_set *s, const gpuspk_image *found, const char *path);

#endif
