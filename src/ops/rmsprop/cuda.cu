#include "elementwise/broadcast.cuh"
#include "ops/rmsprop/operator.h"

TW_DEFINE_CUDA_KERNELS(rmsprop)
