/* A list of parameters with state, for any of the optimizers. */
#pragma once

#include "tensors.h"
#include "test.h"

#include <tilewright/optimizer.h>

enum { PARAM, GRAD, FIRST, SECOND, THIRD, FOURTH, STEP, ROLES, MOST_ENTRIES = 80 };

/* An entry of a role that is not used has no dtype. */
typedef struct model {
    size_t count;
    tw_tensor lists[ROLES][MOST_ENTRIES];
} model;

/* Adds a parameter of [rows, columns] with its gradient, its step count, and this many float32 states. */
void add_parameter(model *to, tw_dtype dtype, int64_t rows, int64_t columns, int states);

/* Every dtype; empty, short and ragged parameters; one of several chunks; and more than a CUDA batch holds. */
model *mixed_model(int states);

model *copy_model(const model *from, bool scatters);
void check_same_model(const model *got, const model *want);

/* Every backend, with dense and with scattered tensors, gives the scalar kernel's bits. Returns those. */
typedef void stepper(const tw_exec *exec, const model *stepped, const void *options);
model *check_backends_agree(const model *start, stepper *step, const void *options);
