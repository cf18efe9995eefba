#include "elementwise/broadcast.h"
#include "ops/rmsprop/operator.h"

#include <tilewright/rmsprop.h>

TW_DEFINE_OPERATOR(rmsprop, TW_SHAPES_EQUAL, 4)
