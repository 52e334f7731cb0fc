/* Named tensors: a .safetensors file, an .npz archive, or a folder of matrices. */
#ifndef GPUSPK_CLI_FORMATS_STATE_DICT_H
#define GPUSPK_CLI_FORMATS_STATE_DICT_H

#include "cli/formats/matrix.h"

typedef struct {
    const char *name;
    matrix value; /* in f32 if it is dense */
} named_matrix;

typedef struct {
    int64_t count;
    named_matrix *entries;
} state_dict;

/* The caller destroys the values; the rest lasts as long as the command. In a folder, the files
 * named in `others`, where NULL names none, are passed over. */
state_dict read_state_dict(cli *c, const char *path, const char *const *others, int other_count);

#endif
