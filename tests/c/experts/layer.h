/* A random experts layer with every operand of both passes. */
#pragma once

#include <tilewright/experts.h>

enum { X, INDICES, WEIGHTS, GRAD_Y, GATE_UP_BIAS, DOWN_BIAS, GATE_UP_SCALE, DOWN_SCALE, GATE_UP, DOWN };
enum { Y = DOWN + 1, SAVED_GATE_UP, SAVED_DOWN, GRAD_X, GRAD_WEIGHTS, GRAD_GATE_UP_BIAS, GRAD_DOWN_BIAS, OPERANDS };

typedef struct layer {
    int64_t tokens, slots, experts, hidden, intermediate;
    tw_tensor t[OPERANDS];
} layer;

/* Some indices choose nothing. The outputs hold garbage. */
layer random_layer(tw_dtype dtype, int64_t tokens, int64_t slots, int64_t experts, int64_t hidden,
                   int64_t intermediate);

tw_mx_experts_args layer_forward_args(const layer *l);
tw_mx_experts_grad_args layer_backward_args(const layer *l);
void run_layer_forward(tw_exec exec, const tw_mx_experts_args *args);
void run_layer_backward(tw_exec exec, const tw_mx_experts_grad_args *args);
