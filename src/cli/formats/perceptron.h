/* Reading a state dict as a chain of linear layers. */
#ifndef GPUSPK_CLI_FORMATS_PERCEPTRON_H
#define GPUSPK_CLI_FORMATS_PERCEPTRON_H

#include "cli/formats/state_dict.h"

typedef struct {
    int64_t count;
    const char **names; /* of the layers; they last as long as the command */
    gpuspk_network *network;
} perceptron;

/* With ReLU after each layer but the last. It destroys the dict's values. */
perceptron make_perceptron(cli *c, const char *path, state_dict dict, bool out_in,
                           const gpuspk_network_options *options);

#endif
