/* Inference with sparse networks.
 *
 * Inputs are the rows of a matrix Y. Each layer computes Z = Y W and applies its activation.
 * A row's result does not depend on the other rows' values. */
#ifndef GPUSPK_NETWORK_H
#define GPUSPK_NETWORK_H

#include "sparse.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuspk_network gpuspk_network;

/* The activations, as functions of z = Z + bias. All but the Graph Challenge's pass NaN on. */
typedef enum gpuspk_activation {
    GPUSPK_ACTIVATION_NONE = 0,      /* z */
    GPUSPK_ACTIVATION_RELU = 1,      /* max(z, 0) */
    GPUSPK_ACTIVATION_CHALLENGE = 2, /* z clipped to [0, cap] where abs(Z) > 1e-6, else 0 */
    GPUSPK_ACTIVATION_GELU = 3,      /* z (1 + erf(z / sqrt(2))) / 2 */
    GPUSPK_ACTIVATION_SILU = 4,      /* z / (1 + exp(-z)) */
    GPUSPK_ACTIVATION_TANH = 5,
    GPUSPK_ACTIVATION_SIGMOID = 6 /* 1 / (1 + exp(-z)) */
} gpuspk_activation;

/* The kernels that gpuspk_network_forward() may use. It chooses one for each layer, by a fixed rule
 * on the layer's pattern and the number of rows. Different kernels round differently. */
typedef enum gpuspk_kernel_choice {
    GPUSPK_KERNELS_FASTEST = 0, /* all; a layer in f32 that may run dense keeps a dense copy */
    GPUSPK_KERNELS_SPARSE = 1,  /* all but the dense product */
    /* Only the layer's own sparse kernel, which gpuspk_network_infer() always uses. A row's result
     * then depends on neither the number of rows nor the number of threads. */
    GPUSPK_KERNELS_FIXED = 2
} gpuspk_kernel_choice;

/* The type of the numbers that are multiplied. Sums are always in f32. In f16 and bf16 the inputs,
 * the weights and each layer's outputs are rounded to that type, and may overflow in it. */
typedef enum gpuspk_precision {
    GPUSPK_PRECISION_AUTO = 0, /* that of the inputs if they are f16 or bf16, and otherwise f32 */
    GPUSPK_PRECISION_F32 = 1,
    GPUSPK_PRECISION_TF32 = 2, /* f32, but a GPU's dense products may round their factors to TF32 */
    GPUSPK_PRECISION_F16 = 3,
    GPUSPK_PRECISION_BF16 = 4
} gpuspk_precision;

typedef struct gpuspk_network_options {
    size_t size;
    int64_t batch_rows;          /* most rows in flight at once; 0: chosen to fit memory */
    gpuspk_progress_fn progress; /* counts input rows; with one, each batch is waited for */
    void *progress_user;
    gpuspk_kernel_choice kernels;
    gpuspk_precision precision;
} gpuspk_network_options;

#define GPUSPK_NETWORK_OPTIONS_INIT                                                                \
    { sizeof(gpuspk_network_options), 0, NULL, NULL, GPUSPK_KERNELS_FASTEST, GPUSPK_PRECISION_AUTO }
void gpuspk_network_options_init(gpuspk_network_options *options, size_t size);

typedef struct gpuspk_layer_options {
    size_t size;
    gpuspk_activation activation;
    int32_t reserved; /* must be 0 */
    double bias;      /* added to every output, on top of the bias tensor */
    double cap;       /* of GPUSPK_ACTIVATION_CHALLENGE; positive, and may be infinite */
    /* Scales and shifts, such as a batch norm's, that are folded into the weights and the bias. The
     * activation then gets ((Y * input_scale + input_shift) W + bias) * output_scale +
     * output_shift. Each is NULL, or holds one number or one per neuron. */
    const gpuspk_tensor *input_scale, *input_shift, *output_scale, *output_shift;
} gpuspk_layer_options;

#define GPUSPK_LAYER_OPTIONS_INIT                                                                  \
    { sizeof(gpuspk_layer_options), GPUSPK_ACTIVATION_RELU, 0, 0.0, 32.0, NULL, NULL, NULL, NULL }
void gpuspk_layer_options_init(gpuspk_layer_options *options, size_t size);

typedef struct gpuspk_network_report {
    size_t size;
    int64_t layers;
    int64_t inputs, outputs; /* of the first and of the last layer; 0 with no layers */
    int64_t weights;         /* stored weights of all layers */
    int64_t packed_bytes;    /* backend memory that the layers hold */
} gpuspk_network_report;

#define GPUSPK_NETWORK_REPORT_INIT                                                                 \
    { sizeof(gpuspk_network_report), 0, 0, 0, 0, 0 }
void gpuspk_network_report_init(gpuspk_network_report *report, size_t size);

typedef struct gpuspk_layer_report {
    size_t size;
    int64_t inputs, outputs, weights, packed_bytes;
    const char *kernel; /* for people to read; later versions may use other names */
    gpuspk_activation activation;
    gpuspk_dtype dtype; /* of the weights: f32, f16 or bf16 */
    double cap;         /* of GPUSPK_ACTIVATION_CHALLENGE */
} gpuspk_layer_report;

#define GPUSPK_LAYER_REPORT_INIT                                                                   \
    { sizeof(gpuspk_layer_report), 0, 0, 0, 0, NULL, GPUSPK_ACTIVATION_NONE, GPUSPK_F32, 0.0 }
void gpuspk_layer_report_init(gpuspk_layer_report *report, size_t size);

typedef struct gpuspk_method_report {
    size_t size;
    const char *kernel;         /* for people to read; later versions may use other names */
    gpuspk_precision precision; /* never GPUSPK_PRECISION_AUTO */
    /* 1 if the kernel should beat a dense product of the same weights in that precision, and else
     * 0. It follows from a fixed rule, and nothing is timed. */
    int32_t faster_than_dense;
} gpuspk_method_report;

#define GPUSPK_METHOD_REPORT_INIT                                                                  \
    { sizeof(gpuspk_method_report), NULL, GPUSPK_PRECISION_F32, 0 }
void gpuspk_method_report_init(gpuspk_method_report *report, size_t size);

/* Creates a network with no layers. `options` may be NULL for the defaults. */
gpuspk_status gpuspk_network_create(gpuspk_context *ctx, const gpuspk_network_options *options,
                                    gpuspk_network **network);

/* Gives up the caller's reference. Enqueued work on the network still completes. */
void gpuspk_network_destroy(gpuspk_network *network);

/* Appends a layer. `weights` is inputs x outputs. `bias` is NULL, or holds one number or one per
 * output. Both must be finite in f32, and in the network's precision. The network keeps its own
 * packed copy of them. Waits. */
gpuspk_status gpuspk_network_add_layer(gpuspk_network *network, const gpuspk_sparse *weights,
                                       const gpuspk_tensor *bias,
                                       const gpuspk_layer_options *options);

/* As gpuspk_network_add_layer(), from a tensor of any type and layout whose zeros are dropped.
 * Weights in f16 or bf16 keep that type, unless the network's precision is the other of the two or
 * the options give scales or shifts. They are then packed on the backend, with no copy to the host.
 */
gpuspk_status gpuspk_network_add_dense_layer(gpuspk_network *network, const gpuspk_tensor *weights,
                                             const gpuspk_tensor *bias,
                                             const gpuspk_layer_options *options);

/* Fills the report with the sizes of the whole network. */
gpuspk_status gpuspk_network_info(const gpuspk_network *network, gpuspk_network_report *report);

/* Fills the report with one layer's sizes, its activation and its own sparse kernel. Layers are
 * counted from 0. */
gpuspk_status gpuspk_network_layer_info(const gpuspk_network *network, int64_t layer,
                                        gpuspk_layer_report *report);

/* Creates f32 copies of a layer's weights, inputs x outputs, and of its bias for each output, with
 * all scales and shifts folded in. With the activation and the cap of the layer's report,
 * gpuspk_network_add_layer() makes the same layer from them. Waits. */
gpuspk_status gpuspk_network_read_layer(const gpuspk_network *network, int64_t layer,
                                        gpuspk_sparse **weights, gpuspk_tensor **bias);

/* Replaces the progress callback of the network's options. It may be NULL. */
gpuspk_status gpuspk_network_set_progress(gpuspk_network *network, gpuspk_progress_fn progress,
                                          void *progress_user);

/* Names the kernel that gpuspk_network_forward() uses for a layer when it is given `rows` rows of
 * the type of the layer's weights. */
gpuspk_status gpuspk_network_layer_kernel(const gpuspk_network *network, int64_t layer,
                                          int64_t rows, const char **name);

/* Says how gpuspk_network_forward() runs a layer on `rows` rows of type `dtype`. Like the first
 * such run, it may have to pack the layers for that type, and then waits. */
gpuspk_status gpuspk_network_layer_method(gpuspk_network *network, int64_t layer,
                                          gpuspk_dtype dtype, int64_t rows,
                                          gpuspk_method_report *report);

/* Runs the network on dense inputs. x is rows x inputs and y is rows x outputs, or both are
 * vectors. They may have any types and layouts, and may overlap. A cancelled call leaves y partly
 * written. The first call in a half precision that is not the weights' type makes a second copy of
 * the layers, and waits. */
gpuspk_status gpuspk_network_forward(gpuspk_network *network, const gpuspk_tensor *x,
                                     gpuspk_tensor *y);

/* Runs the network on sparse inputs, with dense outputs. x is rows x inputs, and is never made
 * dense. y is rows x outputs, of any type and layout, and must not overlap the arrays of x. If at
 * most 1 in 32 of x's elements are stored, the first layer's time is proportional to their number,
 * unless the kernels are GPUSPK_KERNELS_FIXED. The first such call makes a second copy of the first
 * layer, and waits. That layer computes in f32. */
gpuspk_status gpuspk_network_forward_sparse(gpuspk_network *network, const gpuspk_sparse *x,
                                            gpuspk_tensor *y);

/* Runs the network on sparse inputs, as the Graph Challenge does. *live_rows becomes a new i64
 * vector that lists, in ascending order, the rows whose result is not all zero. If `final` is not
 * NULL, *final becomes a new matrix of the result's nonzero entries, with a row for every input.
 * It computes in f32, and so makes a second copy of layers that are held in half precision. Waits.
 */
gpuspk_status gpuspk_network_infer(gpuspk_network *network, const gpuspk_sparse *inputs,
                                   gpuspk_tensor **live_rows, gpuspk_sparse **final);

/* As gpuspk_network_infer(), but runs only the input rows from `begin` to `end` - 1, so that a
 * large input can be worked through in parts or shared among processes. *live_rows numbers the rows
 * as `inputs` does. *final has end - begin rows. Waits. */
gpuspk_status gpuspk_network_infer_rows(gpuspk_network *network, const gpuspk_sparse *inputs,
                                        int64_t begin, int64_t end, gpuspk_tensor **live_rows,
                                        gpuspk_sparse **final);

#ifdef __cplusplus
}
#endif
#endif
