/* Networks on the host, for the reference and the library to run side by side. */
#ifndef GPUSPK_TESTS_SUPPORT_NETWORK_H
#define GPUSPK_TESTS_SUPPORT_NETWORK_H

#include "support/support.h"

enum { MOST_LAYERS = 128 };

typedef struct {
    int count;
    reference_layer layers[MOST_LAYERS];
    host_csr inputs;
} model;

/* Runs of about `sharing` outputs, dealt out at random, have the same inputs. Lengths vary from 0
 * to `longest`, and weights of both signs keep the activations' size. */
host_csr uneven_layer(int64_t inputs, int64_t outputs, int64_t sharing, int64_t longest);
reference_layer *append_layer(model *m, host_csr weights, gpuspk_activation activation,
                              double bias);
void append_random(model *m, int64_t inputs, int64_t outputs, int64_t sharing, int64_t longest);
/* Gives the layers the smooth activations in turn, but for every fifth. */
void smoothen(model *m);
/* Every fifth row is empty, and the others differ in size. */
host_csr random_inputs(int64_t rows, int64_t cols);
gpuspk_network *network_of(const model *m, const gpuspk_network_options *options);
void free_model(model *m);
gpuspk_sparse *uploaded_inputs(const model *m);
/* Rows die at all depths, and a fifth live on. Weights are perturbed, so that no two are equal. */
void dying_network(model *m, int side, int64_t rows, int layers);

/* What gpuspk_network_infer() gives for the model's inputs, as dense rows. */
long double *final_values(gpuspk_network *network, const model *m, gpuspk_tensor **live);
/* Checks infer against the reference, and both kinds of forward against infer bit for bit. */
void check_network(gpuspk_network *network, const model *m, double tolerance);
bool has_sm90_kernels(void);

/* What gpuspk_challenge_inputs() makes, on the host. */
host_csr pen_drawings(int64_t count, int side, uint32_t seed);

#endif
