#include "binding.h"

#include <tilewright/swiglu.h>

#define SHARED_FIELDS                                                                                                  \
    FIELD(TENSOR, x), FIELD(TENSOR, group_index), FIELD(INTEGER, dim), FIELD(FLOAT, alpha), FIELD(FLOAT, limit),       \
        FIELD(FLOAT, bias), FIELD(BOOL, interleaved), FIELD(INTEGER, clamp_mode)

#define ARGS tw_clipped_swiglu_args
BIND_OPERATOR(clipped_swiglu, SHARED_FIELDS, FIELD(OUTPUT, y))
#undef ARGS

#define ARGS tw_clipped_swiglu_grad_args
BIND_OPERATOR(clipped_swiglu_grad, SHARED_FIELDS, FIELD(TENSOR, grad_y), FIELD(OUTPUT, grad_x))
