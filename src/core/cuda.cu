#include "core/launch.cuh"

bool tw_cuda_built(void) { return true; }

int32_t tw_cuda_device_count(void)
{
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

tw_status tw_describe_gpu(const char *op, const tw_exec *exec, tw_gpu *gpu)
{
    const auto read = [&](int *value, cudaDeviceAttr attribute) {
        return tw_cuda_status(op, cudaDeviceGetAttribute(value, attribute, exec->device_index));
    };
    int major = 0, minor = 0;
    TW_TRY(read(&gpu->multiprocessors, cudaDevAttrMultiProcessorCount));
    TW_TRY(read(&gpu->shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin));
    TW_TRY(read(&major, cudaDevAttrComputeCapabilityMajor));
    TW_TRY(read(&minor, cudaDevAttrComputeCapabilityMinor));
    gpu->capability = 10 * major + minor;
    return TW_OK;
}
