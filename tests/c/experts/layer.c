#include "layer.h"

#include "random.h"
#include "tensors.h"
#include "test.h"

static tw_tensor uniform(tw_dtype dtype, float low, float high, int32_t rank, const int64_t *shape)
{
    const tw_tensor tensor = test_tensor(dtype, rank, shape);
    test_fill_uniform(&tensor, low, high);
    return tensor;
}

static tw_tensor random_codes(int64_t experts, int64_t outputs, int64_t inputs)
{
    const tw_tensor bytes = uniform(TW_UINT8, 0, 255.9f, SHAPE(experts, outputs, inputs / 2));
    return tw_dense_tensor(bytes.data, TW_FLOAT4_E2M1, SHAPE(experts, outputs, inputs));
}

layer random_layer(tw_dtype dtype, int64_t tokens, int64_t slots, int64_t experts, int64_t hidden, int64_t intermediate)
{
    const tw_dtype other = (tw_dtype)random_between(TW_FLOAT32, TW_BFLOAT16);
    const tw_dtype integer = (tw_dtype)random_between(TW_INT32, TW_INT64);
    layer l = {tokens, slots, experts, hidden, intermediate, {{0}}};
    l.t[X] = uniform(dtype, -1, 1, SHAPE(tokens, hidden));
    l.t[INDICES] = uniform(integer, -1.3f, (float)experts + 0.3f, SHAPE(tokens, slots));
    l.t[WEIGHTS] = uniform(other, 0, 1, SHAPE(tokens, slots));
    l.t[GATE_UP_BIAS] = uniform(other, -1, 1, SHAPE(experts, 2 * intermediate));
    l.t[DOWN_BIAS] = uniform(dtype, -1, 1, SHAPE(experts, hidden));
    l.t[GATE_UP] = random_codes(experts, 2 * intermediate, hidden);
    l.t[DOWN] = random_codes(experts, hidden, intermediate);
    l.t[GATE_UP_SCALE] = uniform(TW_FLOAT8_E8M0, 122, 125, SHAPE(experts, 2 * intermediate, hidden / 32));
    l.t[DOWN_SCALE] = uniform(TW_FLOAT8_E8M0, 122, 125, SHAPE(experts, hidden, intermediate / 32));
    l.t[GRAD_Y] = uniform(dtype, -1, 1, SHAPE(tokens, hidden));
    l.t[Y] = test_clone(&l.t[X]);
    l.t[SAVED_GATE_UP] = uniform(dtype, 8, 9, SHAPE(tokens * slots, 2 * intermediate));
    l.t[SAVED_DOWN] = uniform(dtype, 8, 9, SHAPE(tokens * slots, hidden));
    l.t[GRAD_X] = test_clone(&l.t[X]);
    l.t[GRAD_WEIGHTS] = uniform(dtype, 8, 9, SHAPE(tokens, slots));
    l.t[GRAD_GATE_UP_BIAS] = uniform(TW_FLOAT32, 8, 9, SHAPE(experts, 2 * intermediate));
    l.t[GRAD_DOWN_BIAS] = test_clone(&l.t[DOWN_BIAS]);
    return l;
}

#define SHARED(t)                                                                                                      \
    .indices = &(t)[INDICES], .routing_weights = &(t)[WEIGHTS], .gate_up_weight = &(t)[GATE_UP],                       \
    .gate_up_scale = &(t)[GATE_UP_SCALE], .down_weight = &(t)[DOWN], .down_scale = &(t)[DOWN_SCALE],                   \
    .saved_gate_up = &(t)[SAVED_GATE_UP], .saved_down = &(t)[SAVED_DOWN], .alpha = 1.702f, .limit = 2

tw_mx_experts_args layer_forward_args(const layer *l)
{
    return (tw_mx_experts_args){.size = sizeof(tw_mx_experts_args),
                                SHARED(l->t),
                                .x = &l->t[X],
                                .gate_up_bias = &l->t[GATE_UP_BIAS],
                                .down_bias = &l->t[DOWN_BIAS],
                                .y = &l->t[Y]};
}

tw_mx_experts_grad_args layer_backward_args(const layer *l)
{
    return (tw_mx_experts_grad_args){.size = sizeof(tw_mx_experts_grad_args),
                                     SHARED(l->t),
                                     .grad_y = &l->t[GRAD_Y],
                                     .grad_x = &l->t[GRAD_X],
                                     .grad_routing_weights = &l->t[GRAD_WEIGHTS],
                                     .grad_gate_up_bias = &l->t[GRAD_GATE_UP_BIAS],
                                     .grad_down_bias = &l->t[GRAD_DOWN_BIAS]};
}

void run_layer_forward(tw_exec exec, const tw_mx_experts_args *args)
{
    tw_plan plan = {.size = sizeof plan};
    CHECK_OK(tw_mx_experts_plan(&exec, args, &plan));
    test_give_workspace(&exec, &plan);
    CHECK_OK(tw_mx_experts_run(&exec, args));
}

void run_layer_backward(tw_exec exec, const tw_mx_experts_grad_args *args)
{
    tw_plan plan = {.size = sizeof plan};
    CHECK_OK(tw_mx_experts_grad_plan(&exec, args, &plan));
    test_give_workspace(&exec, &plan);
    CHECK_OK(tw_mx_experts_grad_run(&exec, args));
}
