/** Centered RMSProp on one tensor: CANN's ApplyCenteredRMSProp. */
#ifndef TILEWRIGHT_RMSPROP_H
#define TILEWRIGHT_RMSPROP_H

#include <tilewright/core.h>

TW_BEGIN_C

/**
 *     mean_out     = mean * rho + grad * (1 - rho)
 *     square_out   = square * rho + (grad * grad) * (1 - rho)
 *     velocity_out = (grad / sqrt(max(square_out - mean_out * mean_out, 0) + eps)) * lr + velocity * momentum
 *     param_out    = param - velocity_out
 *
 * Every operand is required and has the dtype of param: float32, float16 or bfloat16. lr, rho, momentum
 * and eps hold exactly one element each, on the device of the call. The others have the shape of param
 * and any strides; if that shape is empty, the call succeeds and does nothing.
 *
 * An output is either the very view of an input, which is then updated in place, or shares no memory with
 * it. Outputs share no memory with one another.
 *
 * Arithmetic is float32, grouped as written and never fused, and max keeps a NaN. Each output is rounded
 * once, when it is stored. The bits are the same on every ISA, thread count and GPU (NaN payloads aside).
 */
typedef struct tw_rmsprop_args {
    size_t size;
    const tw_tensor *param;    /**< CANN's var. */
    const tw_tensor *mean;     /**< mg: the running mean of the gradient. */
    const tw_tensor *square;   /**< ms: the running mean of its square. */
    const tw_tensor *velocity; /**< mom: the momentum buffer, with lr folded in. */
    const tw_tensor *lr, *rho, *momentum, *eps;
    const tw_tensor *grad;
    const tw_tensor *param_out, *mean_out, *square_out, *velocity_out;
} tw_rmsprop_args;

/**
 * Describes the four outputs, in the order of the struct, as dense views without data. It reads only the
 * inputs' dtypes and shapes, in which an extent or the rank may be unknown.
 */
TW_API tw_status tw_rmsprop_infer(const tw_rmsprop_args *args, tw_tensor outputs[4]);

/** The operator needs no workspace. */
TW_API tw_status tw_rmsprop_plan(const tw_exec *exec, const tw_rmsprop_args *args, tw_plan *plan);

/**
 * @return TW_OK; TW_ERROR_NULL, TW_ERROR_DTYPE, TW_ERROR_SHAPE, TW_ERROR_LAYOUT, TW_ERROR_VALUE or
 *         TW_ERROR_DEVICE with nothing written; TW_ERROR_CUDA if a launch fails. tw_last_error() says why.
 */
TW_API tw_status tw_rmsprop_run(const tw_exec *exec, const tw_rmsprop_args *args);

TW_END_C

#endif
