/* Checks a call of the experts layer, and finds its sizes. */
#pragma once

#include <tilewright/experts.h>

#define TW_EXPERTS_FORWARD "mx_experts"
#define TW_EXPERTS_BACKWARD "mx_experts_grad"

typedef struct tw_experts_sizes {
    int64_t tokens, choices_per_token, experts, hidden, intermediate;
} tw_experts_sizes;

tw_status tw_check_experts(const tw_mx_experts_args *args, tw_experts_sizes *sizes);
tw_status tw_check_experts_grad(const tw_mx_experts_grad_args *args, tw_experts_sizes *sizes);
