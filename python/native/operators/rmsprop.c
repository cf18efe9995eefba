#include "../binding.h"

#include <tilewright/rmsprop.h>

#define ARGS tw_rmsprop_args
BIND_OPERATOR(rmsprop, FIELD(TENSOR, param), FIELD(TENSOR, mean), FIELD(TENSOR, square), FIELD(TENSOR, velocity),
              FIELD(TENSOR, lr), FIELD(TENSOR, rho), FIELD(TENSOR, momentum), FIELD(TENSOR, eps), FIELD(TENSOR, grad),
              FIELD(OUTPUT, param_out), FIELD(OUTPUT, mean_out), FIELD(OUTPUT, square_out), FIELD(OUTPUT, velocity_out))
