/* A checked call, forward or backward, as the backends see it. */
#pragma once

#include "core/cpu.h"
#include "core/tensor.h"

TW_BEGIN_C

/* A clamp that the mode lacks is infinite. */
typedef struct tw_swiglu_coeffs {
    float alpha, bias, gate_limit, activation_limit, linear_limit;
} tw_swiglu_coeffs;

/* x or grad_x. If interleaved, pair i is elements 2i and 2i + 1 of the view. Otherwise the view holds the gates. */
typedef struct tw_swiglu_pairs {
    tw_tensor view;
    int64_t linear_offset; /* From a gate to its linear value, in elements, when not interleaved. */
} tw_swiglu_pairs;

/* The views are collapsed, and not empty. */
typedef struct tw_swiglu_problem {
    const char *op;
    bool backward, interleaved;
    tw_swiglu_coeffs coeffs;
    tw_swiglu_pairs x, grad_x;
    tw_tensor y;          /* Or grad_y. */
    int64_t rows, width;  /* P and H. */
    const int64_t *group; /* The counts, if there are any. */
    int64_t groups, group_stride;
} tw_swiglu_problem;

/* A count, cut to more rows than any memory holds, so that a sum of them cannot overflow. */
TW_INLINE int64_t tw_swiglu_group_rows(const tw_swiglu_problem *problem, int64_t group)
{
    const int64_t most = INT64_C(1) << 49;
    return tw_max64(tw_min64(problem->group[group * problem->group_stride], most), -most);
}

/* The pairs that are computed, given the sum of the counts. */
TW_INLINE int64_t tw_swiglu_active_pairs(const tw_swiglu_problem *problem, int64_t sum)
{
    return (problem->groups ? tw_max64(tw_min64(sum, problem->rows), 0) : problem->rows) * problem->width;
}

typedef void tw_swiglu_cpu_kernel(const tw_exec *exec, const tw_swiglu_problem *problem);
TW_DECLARE_PER_ISA(tw_swiglu_cpu_kernel, tw_swiglu_cpu);

tw_status tw_swiglu_cuda(const tw_exec *exec, const tw_swiglu_problem *problem);

TW_END_C
