/* A factor as kernels read it: in lines along the axis whose elements lie closest in memory. */
#pragma once

#include "ops/matmul/product.h"

TW_BEGIN_C

enum { TW_CHUNK_BYTES = 16 }; /* The widest access of a thread. */

typedef struct tw_factor_lines {
    tw_factor factor;  /* Its rows are the lines. */
    bool lie_along_k;  /* Otherwise there is a line for each k. */
    bool cross_blocks; /* Scale (line / 32, position) applies, rather than (line, position / 32). */
    bool are_chunked;  /* Every line is made of aligned, contiguous chunks. */
} tw_factor_lines;

tw_factor_lines tw_activation_lines(const tw_product *product);
tw_factor_lines tw_weight_lines(const tw_product *product);

/* Whether the rows of these matrices are made of aligned, contiguous chunks. */
bool tw_rows_are_chunked(const tw_matrices *matrices);

TW_END_C
