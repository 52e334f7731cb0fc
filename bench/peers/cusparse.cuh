/* A matrix as cuSPARSE takes it. */
#ifndef GPUSPK_BENCH_PEERS_CUSPARSE_CUH
#define GPUSPK_BENCH_PEERS_CUSPARSE_CUH

#include "peers/gpu.cuh"

#include <cusparse.h>
#include <vector>

struct cusparse_matrix {
    cusparseHandle_t handle = NULL;
    cusparseSpMatDescr_t a = NULL;
    cudaDataType type;
    int64_t size;
    int *offsets, *columns;
    char *values;
    std::vector<void *> arrays; /* freed with it */
    float singles[2] = {0, 1};
    double doubles[2] = {0, 1};

    explicit cusparse_matrix(const peer_matrix *m)
        : type(m->dtype == GPUSPK_F32 ? CUDA_R_32F : CUDA_R_64F),
          size(gpuspk_dtype_size(m->dtype)) {
        offsets = array(m->n + 1, m->offsets);
        columns = array(m->entries, m->columns);
        values = array(m->entries * size, (const char *)m->values);
        MUST(cusparseCreate(&handle));
        MUST(cusparseCreateCsr(&a, m->n, m->cols, m->entries, offsets, columns, values,
                               CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                               type));
    }

    ~cusparse_matrix() {
        MUST(cusparseDestroySpMat(a));
        MUST(cusparseDestroy(handle));
        for (void *data : arrays)
            MUST(cudaFree(data));
    }

    template <typename T>
    T *array(int64_t count, const T *from = NULL) {
        arrays.push_back(device_array(count, from));
        return (T *)arrays.back();
    }

    /* 0 or 1, on the host. */
    const void *number(int value) const {
        return type == CUDA_R_32F ? (const void *)&singles[value] : &doubles[value];
    }
};

#endif
