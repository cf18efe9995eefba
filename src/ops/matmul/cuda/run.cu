/* The CUDA backend of the products. */
#include "core/call.h"
#include "ops/matmul/cuda/cublaslt.h"
#include "ops/matmul/cuda/steps.cuh"

#include <stdio.h>

static tw_status plan_for_device(const tw_exec *exec, const tw_product *product, tw_gpu_plan *plan)
{
    tw_gpu gpu = {};
    TW_TRY(tw_describe_gpu(product->op, exec, &gpu));
    const bool by_cublaslt = tw_prefers_cublaslt(product) && tw_cublaslt_is_usable(product->op, exec);
    *plan = tw_plan_route(product, by_cublaslt ? TW_BY_CUBLASLT : tw_choose_tile(product, &gpu), TW_SLAB_BYTES);
    return TW_OK;
}

tw_status tw_product_plan_cuda(const tw_exec *exec, const tw_product *product, tw_plan *report)
{
    tw_gpu_plan plan;
    TW_TRY(plan_for_device(exec, product, &plan));
    const bool is_fused = plan.route != TW_BY_CUBLASLT;
    snprintf(report->kernel, sizeof report->kernel, "%s",
             !is_fused            ? "cublaslt"
             : plan.w.are_chunked ? "fused"
                                  : "fused_strided");
    report->workspace_size = plan.workspace_bytes;
    report->tile_m = is_fused ? plan.tile.rows / plan.planes : plan.slab_rows;
    report->tile_n = is_fused ? plan.tile.columns : plan.slab_columns;
    report->tile_k = is_fused ? plan.tile.depth : product->k;
    return TW_OK;
}

tw_status tw_run_gpu_plan(const tw_exec *exec, const tw_product *product, const tw_gpu_plan *plan)
{
    void *workspace = nullptr;
    TW_TRY(tw_take_workspace(product->op, exec, plan->workspace_bytes, &workspace));
    const tw_gpu_job job = {exec, *product, *plan, (char *)workspace};
    return plan->route == TW_BY_CUBLASLT ? tw_multiply_by_cublaslt(job) : tw_multiply_fused(job);
}

tw_status tw_product_run_cuda(const tw_exec *exec, const tw_product *product)
{
    tw_gpu_plan plan;
    TW_TRY(plan_for_device(exec, product, &plan));
    return tw_run_gpu_plan(exec, product, &plan);
}
