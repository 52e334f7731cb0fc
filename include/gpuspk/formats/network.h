/* Networks from files: the state dicts of PyTorch and Keras, and the Graph Challenge's folders of
 * layers and lists of categories. docs/network.md says how layers are recognised and ordered.
 * The loaders put the calling thread in the C locale until they return, so a progress callback runs
 * in that locale too. */
#ifndef GPUSPK_FORMATS_NETWORK_PUBLIC_H
#define GPUSPK_FORMATS_NETWORK_PUBLIC_H

#include "../io.h"
#include "../network.h"

#include <math.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The activations that gpuspk_model_options can name, for messages. */
#define GPUSPK_ACTIVATION_NAMES "relu, gelu, silu, tanh, sigmoid or none"

/* What a state dict does not say. The texts are written as the options of `gpuspk mlp` are, and are
 * NULL when not given. Nothing is guessed: a load that needs one of them fails, and names it. */
typedef struct gpuspk_model_options {
    size_t size;
    const char *activation;      /* one for all hidden layers, or a list such as "gelu,tanh" */
    const char *last_activation; /* "none" by default */
    const char *layers;          /* their names in order, such as "fc1,hidden.0,fc2" */
    const char *layout;          /* the axes of the weights: "out-in" or "in-out" */
    const char *batch_norm;      /* "before" or "after" the activation: one for all, or a list */
    double batch_norm_eps;       /* NaN: 1e-5 with PyTorch's names, and 1e-3 with Keras's */
    /* The width of the inputs, or 0 if it is unknown. It tells where a chain starts whose widths
     * form a cycle, as an autoencoder's do. gpuspk_model_load_with_inputs() ignores it. */
    int64_t width;
    /* The files in which the caller will save the outputs and the labels, or NULL. In a model's
     * folder they are not read as layers, and the load fails if one might replace a layer. */
    const char *output, *labels;
    const gpuspk_network_options *network; /* may be NULL */
    gpuspk_progress_fn progress;           /* counts the tensors that are read; may be NULL */
    void *progress_user;
} gpuspk_model_options;

#define GPUSPK_MODEL_OPTIONS_INIT                                                                  \
    {                                                                                              \
        sizeof(gpuspk_model_options), NULL, NULL, NULL, NULL, NULL, NAN, 0, NULL, NULL, NULL,      \
            NULL, NULL                                                                             \
    }
void gpuspk_model_options_init(gpuspk_model_options *options, size_t size);

/* How a model was read. Its arrays and texts last until gpuspk_model_report_release(). */
typedef struct gpuspk_model_report {
    size_t size;
    void *storage;                  /* the library's own */
    int64_t layers;                 /* as many as the network has, in its order */
    const char *const *layer_names; /* those of their weights */
    const char *const *activations; /* such as "relu" */
    int64_t batch_norms;
    const char *const *norm_names;
    /* "on the inputs", "before the activation" or "after the activation" */
    const char *const *norm_places;
    const double *norm_eps;
    const char *not_run; /* NULL, or in words the layers of the heads that were not listed */
    gpuspk_activation last_activation; /* for gpuspk_label_rows() */
    int32_t triplets; /* nonzero if the inputs were a table of rows, columns and values */
} gpuspk_model_report;

#define GPUSPK_MODEL_REPORT_INIT                                                                   \
    {                                                                                              \
        sizeof(gpuspk_model_report), NULL, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL,               \
            GPUSPK_ACTIVATION_NONE, 0                                                              \
    }
void gpuspk_model_report_init(gpuspk_model_report *report, size_t size);

typedef struct gpuspk_challenge_options {
    size_t size;
    int64_t depth; /* load only so many layers; 0: all */
    double cap;    /* the largest activation */
    double bias;   /* of every neuron; NaN: gpuspk_challenge_bias() of the first layer's inputs */
    const char *bias_folder; /* NULL, or a numbered vector for each layer, in place of `bias` */
    /* The caller's other files, which may lie in the folders but are no layers. Any may be NULL.
     * The last two are to be written, and the load fails if one would replace a layer. */
    const char *inputs, *truth, *activations, *output;
    const gpuspk_network_options *network; /* NULL: the defaults, with GPUSPK_KERNELS_FIXED */
    gpuspk_progress_fn progress;           /* counts layers; may be NULL */
    void *progress_user;
} gpuspk_challenge_options;

#define GPUSPK_CHALLENGE_OPTIONS_INIT                                                              \
    {                                                                                              \
        sizeof(gpuspk_challenge_options), 0, 32.0, NAN, NULL, NULL, NULL, NULL, NULL, NULL, NULL,  \
            NULL                                                                                   \
    }
void gpuspk_challenge_options_init(gpuspk_challenge_options *options, size_t size);

/* Loads a chain of linear layers and batch norms as a network. `path` is a .safetensors file, an
 * .npz archive, or a folder with a matrix file for each tensor. Masks are applied, batch norms are
 * folded into the weights, and any other kind of tensor is refused by name with
 * GPUSPK_ERROR_FORMAT. The report may be NULL. */
gpuspk_status gpuspk_model_load(gpuspk_context *ctx, const char *path,
                                const gpuspk_model_options *options, gpuspk_network **network,
                                gpuspk_model_report *report);

/* Loads a model together with a file of its inputs, since each helps to read the other: the inputs'
 * width tells which layer is the first, and the layers tell whether three columns are triplets.
 * Sets one of *dense and *sparse to rows that the network takes, and the other to NULL. They are
 * f32, or f16 if stored so. Images are flattened, and a single row stays a vector. The report may
 * be NULL. */
gpuspk_status gpuspk_model_load_with_inputs(gpuspk_context *ctx, const char *path,
                                            const char *inputs, const gpuspk_model_options *options,
                                            gpuspk_network **network, gpuspk_tensor **dense,
                                            gpuspk_sparse **sparse, gpuspk_model_report *report);

/* Frees a report's arrays and texts, and empties it. It takes NULL and an empty report. */
void gpuspk_model_report_release(gpuspk_model_report *report);

/* Loads a folder of matrices, each inputs x outputs, as layers with GPUSPK_ACTIVATION_CHALLENGE.
 * They are ordered by the last number in their names, which must run from 0 or 1 without a gap.
 * Only one file is in memory at a time. */
gpuspk_status gpuspk_challenge_load(gpuspk_context *ctx, const char *folder,
                                    const gpuspk_challenge_options *options,
                                    gpuspk_network **network);

/* Loads categories in the form that gpuspk_network_infer() gives: an i64 vector of distinct rows
 * from 0, ascending. The file holds row numbers from 1, or a 0 or 1 for each row, or a sparse
 * matrix with an entry in each such row. */
gpuspk_status gpuspk_categories_load(gpuspk_context *ctx, const char *path, gpuspk_tensor **rows);

/* Saves an i64 vector of rows from 0 as row numbers from 1, in any format of matrices. A table has
 * one number on each line. */
gpuspk_status gpuspk_categories_save(gpuspk_context *ctx, const gpuspk_tensor *rows,
                                     const char *path, const gpuspk_save_options *options);

#ifdef __cplusplus
}
#endif
#endif
