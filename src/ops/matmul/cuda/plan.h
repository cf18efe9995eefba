/*
 * How a product runs on a GPU. Planning is a pure function of the product and a description of the GPU.
 *
 * Tensor cores multiply bf16, which holds every decoded and scaled element exactly. A row of fp16 or fp32 activations
 * becomes two or three rows of bf16, its planes, which add up to it. Activations that are not already aligned bf16 are
 * expanded into the workspace one slab at a time, and so are the weights that cuBLASLt multiplies.
 */
#pragma once

#include "core/cuda.h"
#include "ops/matmul/cuda/tile.h"

TW_BEGIN_C

enum {
    TW_SLAB_BYTES = 64 << 20, /* The bound on each buffer in the workspace, unless one line is longer. */
    TW_BY_CUBLASLT = 0,       /* A route. Every other is the rows of a fused tile. */
};

TW_INLINE TW_CONSTEXPR int tw_planes_of(int32_t dtype) { return dtype == TW_FLOAT32 ? 3 : dtype == TW_FLOAT16 ? 2 : 1; }

/* Lines of bf16 or sums in the workspace are padded to whole chunks. */
TW_INLINE int64_t tw_padded_length(int64_t length) { return tw_round_up(length, TW_CHUNK_BYTES / 2); }

typedef struct tw_gpu_plan {
    int route;
    tw_tile tile; /* Of a fused route. */
    tw_factor_lines x, w;
    int planes;
    bool expands_x;
    bool needs_sums; /* cuBLASLt cannot write y itself. */
    int64_t slab_batches, slab_rows, slab_columns;
    size_t x_start, w_start, sums_start, ranges_start, scratch_start, scratch_bytes, workspace_bytes;
} tw_gpu_plan;

/* Whether the product is large enough to repay decoding its weights into memory. */
bool tw_prefers_cublaslt(const tw_product *product);

/* The fused route that should be fastest, among those that fit the GPU's shared memory. */
int tw_choose_tile(const tw_product *product, const tw_gpu *gpu);

/* TW_BY_CUBLASLT needs k > 0 and no groups. */
tw_gpu_plan tw_plan_route(const tw_product *product, int route, int64_t slab_bytes);

/* The most tiles that `rows` rows of one batch, or of all groups together, can need. */
int64_t tw_most_row_ranges(const tw_product *product, const tw_gpu_plan *plan, int64_t rows);

tw_status tw_run_gpu_plan(const tw_exec *exec, const tw_product *product, const tw_gpu_plan *plan);

TW_END_C
