/* What the experts layer does around its products: it moves between tokens and rows, which are sorted by expert. */
#pragma once

#include "core/cpu.h"
#include "core/tensor.h"

TW_BEGIN_C

/* A choice is an element of indices, and has a row if it names an expert. An expert's rows are in order of choice. */
typedef struct tw_routes {
    int64_t tokens, choices_per_token, experts;
    int64_t *row_of_choice;  /* Or -1. */
    int64_t *starts, *sizes; /* Of each expert's rows. */
} tw_routes;

typedef enum tw_routing_kind {
    TW_SORT_CHOICES, /* The routes, from the indices in `input`. */
    TW_SPREAD,       /* output[row] = weights[choice] * input[token] */
    TW_COMBINE,      /* output[token] = sum of weights[choice] * input[row] */
    TW_DOT_ROWS,     /* output[choice] = input[token] . weights[row] */
    TW_SUM_GROUPS,   /* output[expert] = sum of input[row] */
} tw_routing_kind;

/* Three matrices. Weights of rank 0 are all 1. Those that hold features are a multiple of 32 wide. */
typedef struct tw_routing_step {
    tw_routing_kind kind;
    tw_routes routes;
    tw_tensor input, weights, output;
} tw_routing_step;

TW_INLINE int64_t tw_choice_count(const tw_routes *routes) { return routes->tokens * routes->choices_per_token; }

/* The expert that a choice names, or routes.experts if it names none. */
TW_INLINE int64_t tw_chosen_expert(const tw_routing_step *step, int64_t choice)
{
    const int64_t offset = tw_element_offset(&step->input, choice);
    const int64_t index = step->input.dtype == TW_INT32 ? ((const int32_t *)step->input.data)[offset]
                                                        : ((const int64_t *)step->input.data)[offset];
    return index >= 0 && index < step->routes.experts ? index : step->routes.experts;
}

typedef void tw_routing_cpu_kernel(const tw_exec *exec, const tw_routing_step *step);
TW_DECLARE_PER_ISA(tw_routing_cpu_kernel, tw_routing_cpu);

tw_status tw_routing_cuda(const char *op, const tw_exec *exec, const tw_routing_step *step);

TW_END_C
