/**
 * Clipped SwiGLU, the activation of gpt-oss, and its gradient.
 *
 * x is seen as a matrix [P, 2H]: P is the product of the extents before `dim`, and 2H the product of the rest. Each
 * element [p, h] of y, seen as [P, H], comes from a gate a and a linear value b:
 *
 *     interleaved:  a = x[p, 2h]    b = x[p, 2h + 1]    (neighbours in row-major order, whatever dim is)
 *     otherwise:    a = x[p, h]     b = x[p, H + h]
 *
 * With group_index, only the first min(max(sum of its entries, 0), P) rows are computed. The other rows of the
 * output become +0, whatever their inputs hold. The entries are read on the device.
 *
 * Tensors may have any strides, and an output shares no memory with an input. Arithmetic is float32, rounded once on
 * store, with the same bits on every ISA, thread count and GPU (NaN payloads aside). No workspace is needed.
 */
#ifndef TILEWRIGHT_SWIGLU_H
#define TILEWRIGHT_SWIGLU_H

#include <tilewright/core.h>

TW_BEGIN_C

enum { TW_SWIGLU_MAX_GROUPS = 8192 };

/** With B = max(min(b, limit), -limit), and clamps that keep NaN: */
typedef enum tw_swiglu_clamp {
    TW_SWIGLU_CLAMP_GATE = 0,       /**< y = A * sigmoid(alpha * A) * (B + bias), where A = min(a, limit). */
    TW_SWIGLU_CLAMP_ACTIVATION = 1, /**< y = min(a * sigmoid(a), limit) * B; alpha and bias are ignored. */
} tw_swiglu_clamp;

/** No attribute has a default here. gpt-oss uses dim -1, alpha 1.702, limit 7, bias 1, interleaved and mode 0. */
typedef struct tw_clipped_swiglu_args {
    size_t size;
    const tw_tensor *x;           /**< float32, float16 or bfloat16; rank 1 to 8; an even extent along dim. */
    const tw_tensor *group_index; /**< Optional: int64, rank 1, with 1 to TW_SWIGLU_MAX_GROUPS counts of rows. */
    int64_t dim;                  /**< From -rank to rank - 1. */
    float alpha, limit, bias;     /**< limit is above 0, and may be infinite. */
    bool interleaved;
    int64_t clamp_mode; /**< A tw_swiglu_clamp. */
    const tw_tensor *y; /**< Output: the dtype and shape of x, with the extent along dim halved. */
} tw_clipped_swiglu_args;

/** Describes y in outputs[0], as a dense view without data. args->y is ignored. */
TW_API tw_status tw_clipped_swiglu_infer(const tw_clipped_swiglu_args *args, tw_tensor *outputs);
TW_API tw_status tw_clipped_swiglu_plan(const tw_exec *exec, const tw_clipped_swiglu_args *args, tw_plan *plan);
TW_API tw_status tw_clipped_swiglu_run(const tw_exec *exec, const tw_clipped_swiglu_args *args);

/**
 * The gradient of x, given that of y; the other fields are the forward call's.
 *
 * A value exactly at its limit has a gradient. Beyond it, or if it is NaN, its gradient is +0 whatever grad_y holds.
 */
typedef struct tw_clipped_swiglu_grad_args {
    size_t size;
    const tw_tensor *grad_y; /**< The dtype and shape of y. */
    const tw_tensor *x;
    const tw_tensor *group_index;
    int64_t dim;
    float alpha, limit, bias;
    bool interleaved;
    int64_t clamp_mode;
    const tw_tensor *grad_x; /**< Output: the dtype and shape of x. */
} tw_clipped_swiglu_grad_args;

/** Describes grad_x in outputs[0], with what grad_y tells of the unknown extents of x. args->grad_x is ignored. */
TW_API tw_status tw_clipped_swiglu_grad_infer(const tw_clipped_swiglu_grad_args *args, tw_tensor *outputs);
TW_API tw_status tw_clipped_swiglu_grad_plan(const tw_exec *exec, const tw_clipped_swiglu_grad_args *args,
                                             tw_plan *plan);
TW_API tw_status tw_clipped_swiglu_grad_run(const tw_exec *exec, const tw_clipped_swiglu_grad_args *args);

TW_END_C

#endif
