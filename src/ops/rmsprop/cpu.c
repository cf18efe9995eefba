#include "elementwise/broadcast_kernel.h"
#include "ops/rmsprop/operator.h"

TW_DEFINE_CPU_KERNEL(rmsprop)
