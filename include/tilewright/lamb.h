/**
 * The seven element-wise pieces of the LAMB optimizer in CANN. None computes a norm.
 *
 * Operands are in CANN's order, inputs first. All are required, may have any strides, and share one dtype:
 * float32, float16 or bfloat16. Every input broadcasts by NumPy's rules, with rank 0 counting as [1]. Every
 * output, and every input that is updated in place, has exactly the broadcast shape. If that is empty, the call
 * succeeds and does nothing.
 *
 * An output is either the very view of an input or shares no memory with it. Whatever is written shares no
 * memory with anything else that is.
 *
 * Arithmetic is float32, grouped as written and never fused. A comparison with NaN is false, and min and max
 * keep a NaN. Each output is rounded once, when it is stored. The bits are the same on every ISA, thread count
 * and GPU (NaN payloads aside).
 *
 * infer describes each written operand as a dense view without data; all have the same dtype and shape. It
 * reads only the inputs' dtypes and shapes, in which an extent or the rank may be unknown. No operator needs a
 * workspace. The functions return TW_OK; TW_ERROR_NULL, TW_ERROR_DTYPE, TW_ERROR_SHAPE, TW_ERROR_LAYOUT,
 * TW_ERROR_VALUE or TW_ERROR_DEVICE with nothing written; or TW_ERROR_CUDA if a launch fails.
 */
#ifndef TILEWRIGHT_LAMB_H
#define TILEWRIGHT_LAMB_H

#include <tilewright/core.h>

TW_BEGIN_C

/**
 * LambApplyOptimizerAssign updates v and m in place:
 *
 *     v      = v * beta2 + (grad * grad) * one_minus_beta2
 *     m      = m * beta1 + grad * one_minus_beta1
 *     update = (m / c(beta1)) / (sqrt(v / c(beta2)) + eps) + (param * weight_decay) * use_decay
 *
 * c(beta) is 1 - beta^step, computed as -expm1(log(beta) * step); for beta in [0, 1] it is within 4 ulp.
 */
typedef struct tw_lamb_apply_optimizer_assign_args {
    size_t size;
    const tw_tensor *grad, *v, *m, *param;
    const tw_tensor *beta1, *one_minus_beta1, *beta2, *one_minus_beta2, *eps, *step, *use_decay, *weight_decay;
    const tw_tensor *update;
} tw_lamb_apply_optimizer_assign_args;

TW_API tw_status tw_lamb_apply_optimizer_assign_infer(const tw_lamb_apply_optimizer_assign_args *args,
                                                      tw_tensor outputs[3]);
TW_API tw_status tw_lamb_apply_optimizer_assign_plan(const tw_exec *exec,
                                                     const tw_lamb_apply_optimizer_assign_args *args, tw_plan *plan);
TW_API tw_status tw_lamb_apply_optimizer_assign_run(const tw_exec *exec,
                                                    const tw_lamb_apply_optimizer_assign_args *args);

/**
 * LambApplyWeightAssign updates param in place:
 *
 *     ratio = param_norm / update_norm if both are above 0, otherwise 1
 *     param = param - ratio * (update * lr)
 */
typedef struct tw_lamb_apply_weight_assign_args {
    size_t size;
    const tw_tensor *param_norm, *update_norm, *lr, *update, *param;
} tw_lamb_apply_weight_assign_args;

TW_API tw_status tw_lamb_apply_weight_assign_infer(const tw_lamb_apply_weight_assign_args *args, tw_tensor outputs[1]);
TW_API tw_status tw_lamb_apply_weight_assign_plan(const tw_exec *exec, const tw_lamb_apply_weight_assign_args *args,
                                                  tw_plan *plan);
TW_API tw_status tw_lamb_apply_weight_assign_run(const tw_exec *exec, const tw_lamb_apply_weight_assign_args *args);

/**
 * LambNextMV:
 *
 *     v_out             = v * beta2 + grad_squared * one_minus_beta2
 *     m_out             = m * beta1 + grad * one_minus_beta1
 *     update_eps_inside = param * weight_decay + (m_out / correction1) / sqrt(v_out / correction2 + eps)
 *     update            = (m_out / correction1) / (sqrt(v_out / correction2) + eps)
 */
typedef struct tw_lamb_next_m_v_args {
    size_t size;
    const tw_tensor *grad_squared, *v, *correction2, *grad, *m, *correction1, *param;
    const tw_tensor *beta1, *one_minus_beta1, *beta2, *one_minus_beta2, *weight_decay, *eps;
    const tw_tensor *update_eps_inside, *m_out, *v_out, *update;
} tw_lamb_next_m_v_args;

TW_API tw_status tw_lamb_next_m_v_infer(const tw_lamb_next_m_v_args *args, tw_tensor outputs[4]);
TW_API tw_status tw_lamb_next_m_v_plan(const tw_exec *exec, const tw_lamb_next_m_v_args *args, tw_plan *plan);
TW_API tw_status tw_lamb_next_m_v_run(const tw_exec *exec, const tw_lamb_next_m_v_args *args);

/** LambNextMVWithDecay is LambNextMV with param * weight_decay added to update as well. */
typedef tw_lamb_next_m_v_args tw_lamb_next_m_v_with_decay_args;

TW_API tw_status tw_lamb_next_m_v_with_decay_infer(const tw_lamb_next_m_v_with_decay_args *args, tw_tensor outputs[4]);
TW_API tw_status tw_lamb_next_m_v_with_decay_plan(const tw_exec *exec, const tw_lamb_next_m_v_with_decay_args *args,
                                                  tw_plan *plan);
TW_API tw_status tw_lamb_next_m_v_with_decay_run(const tw_exec *exec, const tw_lamb_next_m_v_with_decay_args *args);

/**
 * LambNextRight:
 *
 *     v_out       = v * beta2 + (grad * grad) * one_minus_beta2
 *     denominator = sqrt(v_out * inverse_correction2) + eps
 */
typedef struct tw_lamb_next_right_args {
    size_t size;
    const tw_tensor *grad, *v, *beta2, *one_minus_beta2, *inverse_correction2, *eps;
    const tw_tensor *v_out, *denominator;
} tw_lamb_next_right_args;

TW_API tw_status tw_lamb_next_right_infer(const tw_lamb_next_right_args *args, tw_tensor outputs[2]);
TW_API tw_status tw_lamb_next_right_plan(const tw_exec *exec, const tw_lamb_next_right_args *args, tw_plan *plan);
TW_API tw_status tw_lamb_next_right_run(const tw_exec *exec, const tw_lamb_next_right_args *args);

/**
 * LambUpdateWithLr:
 *
 *     ratio     = param_norm / update_norm if gate and param_norm are above threshold, otherwise fallback
 *     param_out = param - (max(min(ratio, max_ratio), threshold) * lr) * update
 */
typedef struct tw_lamb_update_with_lr_args {
    size_t size;
    const tw_tensor *gate, *param_norm, *update_norm, *lr, *update, *param, *threshold, *fallback, *max_ratio;
    const tw_tensor *param_out;
} tw_lamb_update_with_lr_args;

TW_API tw_status tw_lamb_update_with_lr_infer(const tw_lamb_update_with_lr_args *args, tw_tensor outputs[1]);
TW_API tw_status tw_lamb_update_with_lr_plan(const tw_exec *exec, const tw_lamb_update_with_lr_args *args,
                                             tw_plan *plan);
TW_API tw_status tw_lamb_update_with_lr_run(const tw_exec *exec, const tw_lamb_update_with_lr_args *args);

/**
 * LambUpdateWithLrV2:
 *
 *     ratio     = param_norm / update_norm if both are above threshold, otherwise fallback
 *     param_out = param - (lr * ratio) * update
 */
typedef struct tw_lamb_update_with_lr_v2_args {
    size_t size;
    const tw_tensor *param_norm, *update_norm, *lr, *update, *param, *threshold, *fallback;
    const tw_tensor *param_out;
} tw_lamb_update_with_lr_v2_args;

TW_API tw_status tw_lamb_update_with_lr_v2_infer(const tw_lamb_update_with_lr_v2_args *args, tw_tensor outputs[1]);
TW_API tw_status tw_lamb_update_with_lr_v2_plan(const tw_exec *exec, const tw_lamb_update_with_lr_v2_args *args,
                                                tw_plan *plan);
TW_API tw_status tw_lamb_update_with_lr_v2_run(const tw_exec *exec, const tw_lamb_update_with_lr_v2_args *args);

TW_END_C

#endif
