/* The commands of the gpuspk program, one to a file. */
#ifndef GPUSPK_CLI_COMMANDS_H
#define GPUSPK_CLI_COMMANDS_H

#include "cli/shell/shell.h"

void command_info(cli *c);
void command_demo(cli *c);
void command_dnn(cli *c);
void command_mlp(cli *c);
void command_eval(cli *c);
void command_matmul(cli *c);
void command_solve(cli *c);
void command_project(cli *c);
void command_reconstruct(cli *c);
void command_sort(cli *c);
void command_match(cli *c);
void command_convert(cli *c);

/* Saves its picture in `folder`, or in the current one if that is NULL. */
void demo_tomography(cli *c, const char *folder);

/* Saves its files in `folder`, unless that is NULL. */
void demo_spikes(cli *c, const char *folder);

/* Runs inputs through a network, and says how many categories there are and how fast that was.
 * Returns the categories, which last as long as the command. `final` may be NULL. */
gpuspk_tensor *run_challenge(cli *c, gpuspk_network *network, const gpuspk_sparse *inputs,
                             const char *subject, gpuspk_sparse **final);

#endif
