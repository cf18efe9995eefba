/* The steps of a planned product. Each queues work on the call's stream. */
#pragma once

#include "core/launch.cuh"
#include "ops/matmul/cuda/plan.h"

struct tw_span {
    int64_t first, count;
};

/* The part of `total` that starts at `first`. */
static inline tw_span tw_slab_at(int64_t first, int64_t extent, int64_t total)
{
    return {first, tw_min64(extent, total - first)};
}

/* Chunked lines of bf16. */
struct tw_bf16_lines {
    const uint16_t *data;
    int64_t batch_stride, pitch;
};

/* A product on its way. */
struct tw_gpu_job {
    const tw_exec *exec;
    const tw_product &product;
    const tw_gpu_plan &plan;
    char *workspace;
};

/* Gives the planes of these rows of x, as they are or expanded into the workspace. */
tw_status tw_prepare_activations(const tw_gpu_job &job, tw_span batches, tw_span rows, tw_bf16_lines *x);

/* Decodes the weights of these columns into the workspace, keeping the direction of their lines. */
tw_status tw_expand_weights(const tw_gpu_job &job, int64_t batch, tw_span columns, tw_bf16_lines *w);

/* Cuts these rows into tiles that stay within one group. Of tw_most_row_ranges, the last ones may be empty. */
tw_status tw_divide_groups(const tw_gpu_job &job, tw_span rows, tw_row_range *ranges);

tw_status tw_multiply_fused(const tw_gpu_job &job);
tw_status tw_multiply_by_cublaslt(const tw_gpu_job &job);
