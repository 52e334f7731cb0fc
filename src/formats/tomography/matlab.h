/* Arrays in MATLAB's .mat files of any version, through libmatio. */
#ifndef GPUSPK_FORMATS_TOMOGRAPHY_MATLAB_H
#define GPUSPK_FORMATS_TOMOGRAPHY_MATLAB_H

#include "formats/scope.h"

/* FILE.mat, if the operand is that or FILE.mat:NAME; else NULL. Lasts as long as the scope. */
const char *matlab_file_of(scope *sc, const char *operand);

/* A tensor with the shape that MATLAB shows: f32 for a single array, and otherwise f64. NAME
 * may be left out if the file has one variable. NAME.FIELD is a structure's field, and in an array
 * of structures it is all their fields, one below the other. */
gpuspk_tensor *load_matlab(scope *sc, const char *operand);

bool has_matlab_variable(scope *sc, const char *path, const char *name);

#endif
