/* Dividing a network's input rows among the ranks. */
#ifndef GPUSPK_CLI_TEAM_ROWS_H
#define GPUSPK_CLI_TEAM_ROWS_H

#include "cli/shell/shell.h"

/* As gpuspk_network_infer() for the leader. The others get empty results. */
gpuspk_status infer_as_team(cli *c, gpuspk_network *network, const gpuspk_sparse *inputs,
                            gpuspk_tensor **live, gpuspk_sparse **final);

#endif
