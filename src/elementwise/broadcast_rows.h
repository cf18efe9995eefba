/* The CPU half of the engine: cuts a layout into dense rows, and hands them to an operator's kernel. */
#pragma once

#include "elementwise/broadcast_layout.h"

/* Kernels have no tails: a row's length is a multiple of this, and so of every ISA's lanes. */
enum { TW_ROW_MULTIPLE = 16 };

/* Element i of operand k is at index i & masks[k]. The mask is all ones, or 0 for one vector of a repeated value. */
typedef struct tw_row {
    int64_t length;
    int32_t dtype;
    bool coefficients_vary;
    char *data[TW_MAX_OPERANDS];
    int64_t masks[TW_MAX_OPERANDS];
} tw_row;

typedef void tw_row_kernel(const tw_row *row);

/* The layout must not be empty. */
void tw_run_rows(const tw_layout *layout, tw_row_kernel *kernel, int32_t threads);
