#include "../binding.h"

#include <tilewright/lamb.h>

#define ARGS tw_lamb_apply_optimizer_assign_args
BIND_OPERATOR(lamb_apply_optimizer_assign, FIELD(TENSOR, grad), FIELD(OUTPUT, v), FIELD(OUTPUT, m),
              FIELD(TENSOR, param), FIELD(TENSOR, beta1), FIELD(TENSOR, one_minus_beta1), FIELD(TENSOR, beta2),
              FIELD(TENSOR, one_minus_beta2), FIELD(TENSOR, eps), FIELD(TENSOR, step), FIELD(TENSOR, use_decay),
              FIELD(TENSOR, weight_decay), FIELD(OUTPUT, update))

#undef ARGS
#define ARGS tw_lamb_apply_weight_assign_args
BIND_OPERATOR(lamb_apply_weight_assign, FIELD(TENSOR, param_norm), FIELD(TENSOR, update_norm), FIELD(TENSOR, lr),
              FIELD(TENSOR, update), FIELD(OUTPUT, param))

#undef ARGS
#define ARGS tw_lamb_next_m_v_args
#define NEXT_M_V_FIELDS                                                                                                \
    FIELD(TENSOR, grad_squared), FIELD(TENSOR, v), FIELD(TENSOR, correction2), FIELD(TENSOR, grad), FIELD(TENSOR, m),  \
        FIELD(TENSOR, correction1), FIELD(TENSOR, param), FIELD(TENSOR, beta1), FIELD(TENSOR, one_minus_beta1),        \
        FIELD(TENSOR, beta2), FIELD(TENSOR, one_minus_beta2), FIELD(TENSOR, weight_decay), FIELD(TENSOR, eps),         \
        FIELD(OUTPUT, update_eps_inside), FIELD(OUTPUT, m_out), FIELD(OUTPUT, v_out), FIELD(OUTPUT, update)
BIND_OPERATOR(lamb_next_m_v, NEXT_M_V_FIELDS)
BIND_OPERATOR(lamb_next_m_v_with_decay, NEXT_M_V_FIELDS)

#undef ARGS
#define ARGS tw_lamb_next_right_args
BIND_OPERATOR(lamb_next_right, FIELD(TENSOR, grad), FIELD(TENSOR, v), FIELD(TENSOR, beta2),
              FIELD(TENSOR, one_minus_beta2), FIELD(TENSOR, inverse_correction2), FIELD(TENSOR, eps),
              FIELD(OUTPUT, v_out), FIELD(OUTPUT, denominator))

#undef ARGS
#define ARGS tw_lamb_update_with_lr_args
BIND_OPERATOR(lamb_update_with_lr, FIELD(TENSOR, gate), FIELD(TENSOR, param_norm), FIELD(TENSOR, update_norm),
              FIELD(TENSOR, lr), FIELD(TENSOR, update), FIELD(TENSOR, param), FIELD(TENSOR, threshold),
              FIELD(TENSOR, fallback), FIELD(TENSOR, max_ratio), FIELD(OUTPUT, param_out))

#undef ARGS
#define ARGS tw_lamb_update_with_lr_v2_args
BIND_OPERATOR(lamb_update_with_lr_v2, FIELD(TENSOR, param_norm), FIELD(TENSOR, update_norm), FIELD(TENSOR, lr),
              FIELD(TENSOR, update), FIELD(TENSOR, param), FIELD(TENSOR, threshold), FIELD(TENSOR, fallback),
              FIELD(OUTPUT, param_out))
