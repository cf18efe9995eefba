/* The operators on the broadcasting engine, behind one signature, each with a reference in plain C. */
#pragma once

#include <tilewright/core.h>

enum { MAX_OPERANDS = 17, OPERATOR_COUNT = 8 };

/* Every argument struct has this layout, and ends after its last operand. */
typedef struct any_args {
    size_t size;
    const tw_tensor *operands[MAX_OPERANDS];
} any_args;

typedef struct elementwise_operator {
    const char *roles; /* A letter for each operand: input, coefficient, updated or output. */
    const char *names[MAX_OPERANDS];
    void (*reference)(float *operands);
    tw_status (*infer)(const any_args *args, tw_tensor *outputs);
    tw_status (*plan)(const tw_exec *exec, const any_args *args, tw_plan *plan);
    tw_status (*run)(const tw_exec *exec, const any_args *args);
} elementwise_operator;

enum { OPTIMIZER_ASSIGN, WEIGHT_ASSIGN, NEXT_M_V, NEXT_M_V_WITH_DECAY, NEXT_RIGHT, WITH_LR, WITH_LR_V2, RMSPROP };
extern const elementwise_operator operators[OPERATOR_COUNT];

#define FOR_EACH_OPERATOR(op)                                                                                          \
    for (const elementwise_operator *(op) = operators; (op) < operators + OPERATOR_COUNT; (op)++)

static inline bool is_written(char role) { return role == 'u' || role == 'o'; }

any_args args_for(const elementwise_operator *op, const tw_tensor *operands);
