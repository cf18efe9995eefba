#include <tilewright/core.h>

#if !TW_WITH_CUDA
bool tw_cuda_built(void) { return false; }

int32_t tw_cuda_device_count(void) { return 0; }
#endif
