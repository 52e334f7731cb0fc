/* A dense layer through cuBLASLt, with the bias and the ReLU in its epilogue. Each algorithm that
 * its heuristic proposes is one method. */
#include "peers/gpu.cuh"
#include "peers/half_layer.h"

#include <algorithm>
#include <cublasLt.h>
#include <cuda_fp16.h>

enum { METHODS = 6, WORKSPACE_BYTES = 32 << 20 };

typedef struct {
    dense_layer layer;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t weights, x, y;
    cublasLtMatmulAlgo_t algorithm;
} prepared;

static cublasLtHandle_t handle;
static char *workspace;
static cudaStream_t stream;

static void close_layer(void *peer) {
    prepared *p = (prepared *)peer;
    MUST(cublasLtMatmulDescDestroy(p->product));
    MUST(cublasLtMatrixLayoutDestroy(p->weights));
    MUST(cublasLtMatrixLayoutDestroy(p->x));
    MUST(cublasLtMatrixLayoutDestroy(p->y));
    free(p);
}

template <cudaDataType_t TYPE, cublasComputeType_t COMPUTE = CUBLAS_COMPUTE_32F>
static void *open_layer(const dense_layer *l, int method) {
    if (!handle) {
        MUST(cublasLtCreate(&handle));
        workspace = device_array<char>(WORKSPACE_BYTES);
    }
    prepared *p = (prepared *)zeroed(1, sizeof *p);
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const cublasLtEpilogue_t epilogue =
        l->relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const size_t room = WORKSPACE_BYTES;
    p->layer = *l;
    MUST(cublasLtMatmulDescCreate(&p->product, COMPUTE, CUDA_R_32F));
    MUST(cublasLtMatmulDescSetAttribute(p->product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                        sizeof transposed));
    MUST(cublasLtMatmulDescSetAttribute(p->product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                        sizeof epilogue));
    MUST(cublasLtMatmulDescSetAttribute(p->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &l->biases,
                                        sizeof l->biases));
    MUST(cublasLtMatrixLayoutCreate(&p->weights, TYPE, l->inputs, l->outputs, l->inputs));
    MUST(cublasLtMatrixLayoutCreate(&p->x, TYPE, l->inputs, l->rows, l->inputs));
    MUST(cublasLtMatrixLayoutCreate(&p->y, TYPE, l->outputs, l->rows, l->outputs));
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t guesses[METHODS];
    int count = 0;
    MUST(cublasLtMatmulPreferenceCreate(&preference));
    MUST(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                              &room, sizeof room));
    MUST(cublasLtMatmulAlgoGetHeuristic(handle, p->product, p->weights, p->x, p->y, p->y,
                                        preference, METHODS, guesses, &count));
    MUST(cublasLtMatmulPreferenceDestroy(preference));
    if (method >= count) {
        close_layer(p);
        return NULL;
    }
    p->algorithm = guesses[method].algo;
    return p;
}

static void run_layer(void *peer) {
    const prepared *p = (const prepared *)peer;
    const float one = 1, zero = 0;
    MUST(cublasLtMatmul(handle, p->product, &one, p->layer.weights, p->weights, p->layer.x, p->x,
                        &zero, p->layer.y, p->y, p->layer.y, p->y, &p->algorithm, workspace,
                        WORKSPACE_BYTES, stream));
}

const layer_peer cublas_layer = {"cuBLASLt", METHODS, open_layer<CUDA_R_32F>, run_layer,
                                 close_layer};
const layer_peer cublas_half_layer = {"cuBLASLt, f16", METHODS, open_layer<CUDA_R_16F>, run_layer,
                                      close_layer};
const layer_peer cublas_tf32_layer = {"cuBLASLt, TF32", METHODS,
                                      open_layer<CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32>,
                                      run_layer, close_layer};

void *gpu_layer_stream(void) {
    if (!stream)
        MUST(cudaStreamCreate(&stream));
    return stream;
}

static __device__ uint64_t scrambled(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
}

static __global__ void draw(void *to, bool half, int64_t count, float density, float size) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count)
        return;
    const uint64_t bits = scrambled(count + i), group = scrambled(i / 4) >> 32;
    const bool kept = density < 0 ? i % 4 == group % 4 || i % 4 == (group + 1 + group / 4 % 3) % 4
                                  : (float)(bits >> 40) * 0x1p-24F < density;
    const float value = kept ? size * ((float)(bits & 0xffffff) * 0x1p-23F - 1) : 0;
    if (half)
        ((__half *)to)[i] = value;
    else
        ((float *)to)[i] = value;
}

void gpu_draw(void *to, bool half, int64_t count, double density, double size) {
    draw<<<(unsigned)ceil_div(count, 256), 256, 0, stream>>>(to, half, count, (float)density,
                                                             (float)size);
    MUST(cudaGetLastError());
}

void gpu_seconds_in_graphs(graph_call calls[2], int repeats) {
    enum { SAMPLES = 5 };
    cudaGraphExec_t graphs[2];
    cudaEvent_t events[2];
    float milliseconds[2][SAMPLES];
    for (int i = 0; i < 2; i++) {
        cudaGraph_t graph;
        calls[i].call(calls[i].argument);
        MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int repeat = 0; repeat < repeats; repeat++)
            calls[i].call(calls[i].argument);
        MUST(cudaStreamEndCapture(stream, &graph));
        MUST(cudaGraphInstantiateWithFlags(&graphs[i], graph, 0));
        MUST(cudaGraphDestroy(graph));
        MUST(cudaEventCreate(&events[i]));
    }
    for (int turn = 0; turn < 2 * SAMPLES; turn++) {
        MUST(cudaGraphLaunch(graphs[turn % 2], stream)); /* which hides the next launch */
        MUST(cudaEventRecord(events[0], stream));
        MUST(cudaGraphLaunch(graphs[turn % 2], stream));
        MUST(cudaEventRecord(events[1], stream));
        MUST(cudaEventSynchronize(events[1]));
        MUST(cudaEventElapsedTime(&milliseconds[turn % 2][turn / 2], events[0], events[1]));
    }
    for (int i = 0; i < 2; i++) {
        std::sort(milliseconds[i], milliseconds[i] + SAMPLES);
        calls[i].seconds = 1e-3 * milliseconds[i][SAMPLES / 2] / repeats;
        MUST(cudaGraphExecDestroy(graphs[i]));
        MUST(cudaEventDestroy(events[i]));
    }
}

template <typename From, typename To>
static __global__ void convert(const From *from, To *to, int64_t count) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        to[i] = (To)from[i];
}

void gpu_to_half(const float *from, void *to, int64_t count) {
    convert<<<(unsigned)ceil_div(count, 256), 256>>>(from, (__half *)to, count);
    MUST(cudaGetLastError());
}

void gpu_from_half(const void *from, float *to, int64_t count) {
    convert<<<(unsigned)ceil_div(count, 256), 256>>>((const __half *)from, to, count);
    MUST(cudaGetLastError());
}
