/* The functions of the spike table that other files define. */
#ifndef GPUSPK_BACKEND_CUDA_SPIKES_CUH
#define GPUSPK_BACKEND_CUDA_SPIKES_CUH

#include "backend_cuda/gpu.cuh"

extern "C" {
gpuspk_status gpuspk_cuda_reference(gpuspk_context *ctx, const gpuspk_reference_job *job);
gpuspk_status gpuspk_cuda_filter(gpuspk_context *ctx, const gpuspk_filter_job *job);
}

#endif
