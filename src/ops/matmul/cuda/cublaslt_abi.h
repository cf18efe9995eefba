/* The few values and structs of cublasLt.h that the loader needs, so that building does not. A test compares them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    TW_LT_NOT_SUPPORTED = 15,

    TW_LT_FLOAT32 = 0,
    TW_LT_BFLOAT16 = 14,
    TW_LT_COMPUTE_IN_FLOAT32 = 68,

    TW_LT_TRANSPOSE_A = 3,
    TW_LT_EPILOGUE = 7,
    TW_LT_BIAS = 8,
    TW_LT_TRANSPOSED = 1,
    TW_LT_ADD_BIAS = 4,

    TW_LT_MOST_WORKSPACE = 1,
    TW_LT_REDUCTIONS = 3,
    TW_LT_ALIGNMENT_OF_A = 5, /* Those of B, C and D follow. */
    TW_LT_ALIGNMENT_OF_D = 8,
    TW_LT_REDUCE_IN_COMPUTE_TYPE = 2,
};

typedef struct tw_lt_suggestion {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} tw_lt_suggestion;
