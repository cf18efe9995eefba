#include "operators.h"

#include <tilewright/lamb.h>
#include <tilewright/rmsprop.h>

#include <math.h>
#include <string.h>

static float smaller(float a, float b) { return isnan(a) || a < b ? a : b; }
static float larger(float a, float b) { return isnan(a) || a > b ? a : b; }
static float correction(float beta, float step) { return (float)-expm1(log((double)beta) * step); }

static void optimizer_assign(float *x)
{
    const float g = x[0], w = x[3], b1 = x[4], a1 = x[5], b2 = x[6], a2 = x[7], eps = x[8], t = x[9];
    x[1] = x[1] * b2 + (g * g) * a2;
    x[2] = x[2] * b1 + g * a1;
    x[12] = (x[2] / correction(b1, t)) / (sqrtf(x[1] / correction(b2, t)) + eps) + (w * x[11]) * x[10];
}

static void weight_assign(float *x) { x[4] -= (x[0] > 0 && x[1] > 0 ? x[0] / x[1] : 1) * (x[3] * x[2]); }

static void next_m_v(float *x)
{
    const float v = x[1] * x[9] + x[0] * x[10], m = x[4] * x[7] + x[3] * x[8], eps = x[12];
    x[13] = x[6] * x[11] + m / x[5] / sqrtf(v / x[2] + eps);
    x[14] = m;
    x[15] = v;
    x[16] = m / x[5] / (sqrtf(v / x[2]) + eps);
}

static void next_m_v_with_decay(float *x)
{
    next_m_v(x);
    x[16] += x[6] * x[11];
}

static void next_right(float *x)
{
    x[6] = x[1] * x[2] + (x[0] * x[0]) * x[3];
    x[7] = sqrtf(x[6] * x[4]) + x[5];
}

static void with_lr(float *x)
{
    const float ratio = x[0] > x[6] && x[1] > x[6] ? x[1] / x[2] : x[7];
    x[9] = x[5] - (larger(smaller(ratio, x[8]), x[6]) * x[3]) * x[4];
}

static void with_lr_v2(float *x) { x[7] = x[4] - (x[2] * (x[0] > x[5] && x[1] > x[5] ? x[0] / x[1] : x[6])) * x[3]; }

static void rmsprop(float *x)
{
    const float lr = x[4], rho = x[5], momentum = x[6], eps = x[7], g = x[8];
    x[10] = x[1] * rho + g * (1 - rho);
    x[11] = x[2] * rho + (g * g) * (1 - rho);
    x[12] = (g / sqrtf(larger(x[11] - x[10] * x[10], 0) + eps)) * lr + x[3] * momentum;
    x[9] = x[0] - x[12];
}

#define WRAP(op)                                                                                                       \
    static tw_status op##_infer(const any_args *args, tw_tensor *outputs)                                              \
    {                                                                                                                  \
        return tw_##op##_infer((const void *)args, outputs);                                                           \
    }                                                                                                                  \
    static tw_status op##_plan(const tw_exec *exec, const any_args *args, tw_plan *plan)                               \
    {                                                                                                                  \
        return tw_##op##_plan(exec, (const void *)args, plan);                                                         \
    }                                                                                                                  \
    static tw_status op##_run(const tw_exec *exec, const any_args *args)                                               \
    {                                                                                                                  \
        return tw_##op##_run(exec, (const void *)args);                                                                \
    }
#define FUNCTIONS(op) op##_infer, op##_plan, op##_run

WRAP(lamb_apply_optimizer_assign)
WRAP(lamb_apply_weight_assign)
WRAP(lamb_next_m_v)
WRAP(lamb_next_m_v_with_decay)
WRAP(lamb_next_right)
WRAP(lamb_update_with_lr)
WRAP(lamb_update_with_lr_v2)
WRAP(rmsprop)

#define BETAS "beta1", "one_minus_beta1", "beta2", "one_minus_beta2"
#define NEXT_M_V_NAMES                                                                                                 \
    "grad_squared", "v", "correction2", "grad", "m", "correction1", "param", BETAS, "weight_decay", "eps",             \
        "update_eps_inside", "m_out", "v_out", "update"

const elementwise_operator operators[OPERATOR_COUNT] = {
    {"iuuicccccccco",
     {"grad", "v", "m", "param", BETAS, "eps", "step", "use_decay", "weight_decay", "update"},
     optimizer_assign,
     FUNCTIONS(lamb_apply_optimizer_assign)},
    {"ccciu",
     {"param_norm", "update_norm", "lr", "update", "param"},
     weight_assign,
     FUNCTIONS(lamb_apply_weight_assign)},
    {"iiciiciccccccoooo", {NEXT_M_V_NAMES}, next_m_v, FUNCTIONS(lamb_next_m_v)},
    {"iiciiciccccccoooo", {NEXT_M_V_NAMES}, next_m_v_with_decay, FUNCTIONS(lamb_next_m_v_with_decay)},
    {"iiccccoo",
     {"grad", "v", "beta2", "one_minus_beta2", "inverse_correction2", "eps", "v_out", "denominator"},
     next_right,
     FUNCTIONS(lamb_next_right)},
    {"cccciiccco",
     {"gate", "param_norm", "update_norm", "lr", "update", "param", "threshold", "fallback", "max_ratio", "param_out"},
     with_lr,
     FUNCTIONS(lamb_update_with_lr)},
    {"ccciicco",
     {"param_norm", "update_norm", "lr", "update", "param", "threshold", "fallback", "param_out"},
     with_lr_v2,
     FUNCTIONS(lamb_update_with_lr_v2)},
    {"iiiiccccioooo",
     {"param", "mean", "square", "velocity", "lr", "rho", "momentum", "eps", "grad", "param_out", "mean_out",
      "square_out", "velocity_out"},
     rmsprop,
     FUNCTIONS(rmsprop)},
};

any_args args_for(const elementwise_operator *op, const tw_tensor *operands)
{
    any_args args = {.size = sizeof args.size + strlen(op->roles) * sizeof(void *)};
    for (int k = 0; op->roles[k]; k++)
        args.operands[k] = &operands[k];
    return args;
}
