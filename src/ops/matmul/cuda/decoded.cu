/* The large product: cuBLASLt multiplies slabs that were decoded into the workspace. */
#include "ops/matmul/cuda/cublaslt.h"
#include "ops/matmul/cuda/finish.cuh"
#include "ops/matmul/cuda/steps.cuh"

namespace
{
constexpr int THREADS = 256, ROWS_PER_BLOCK = 2 * TW_FINISHED_ROWS;

__global__ void __launch_bounds__(THREADS) finish(const __grid_constant__ tw_product product, tw_row_range rows,
                                                  tw_span columns, const float *sums, int planes)
{
    const unsigned across = (unsigned)tw_ceil_div(columns.count, THREADS);
    const int64_t column = blockIdx.x % across * THREADS + threadIdx.x, skipped = blockIdx.x / across * ROWS_PER_BLOCK;
    const int pitch = (int)tw_padded_length(columns.count);
    if (column < columns.count)
        tw_finish_column(product, {rows.batch, rows.first + skipped, tw_min64(ROWS_PER_BLOCK, rows.count - skipped)},
                         columns.first + column, sums + skipped * planes * pitch + column, planes, pitch);
}

char *address(const tw_matrices &matrices, int64_t batch, int64_t row, int64_t column)
{
    return (char *)matrices.data + tw_matrix_offset(&matrices, batch, row, column) * tw_float_bytes(matrices.dtype);
}

tw_status multiply_slab(const tw_gpu_job &job, tw_row_range rows, tw_span columns, tw_bf16_lines x, tw_bf16_lines w)
{
    const tw_product &product = job.product;
    const tw_gpu_plan &plan = job.plan;
    tw_dense_product dense = {};
    dense.rows = rows.count * plan.planes, dense.columns = columns.count, dense.depth = product.k;
    dense.x = x.data, dense.x_pitch = x.pitch;
    dense.w = w.data, dense.w_pitch = w.pitch, dense.w_lies_along_k = plan.w.lie_along_k;
    dense.scratch = job.workspace + plan.scratch_start, dense.scratch_bytes = plan.scratch_bytes;

    if (!plan.needs_sums) {
        dense.y = address(product.y, rows.batch, rows.first, columns.first);
        dense.y_pitch = product.y.rows.stride, dense.y_dtype = product.y.dtype;
        dense.bias = tw_is_present(&product.bias) ? address(product.bias, rows.batch, 0, columns.first) : nullptr;
        return tw_cublaslt_multiply(product.op, job.exec, &dense);
    }
    dense.y = job.workspace + plan.sums_start;
    dense.y_pitch = tw_padded_length(columns.count), dense.y_dtype = TW_FLOAT32;
    TW_TRY(tw_cublaslt_multiply(product.op, job.exec, &dense));
    const int64_t blocks = tw_ceil_div(rows.count, ROWS_PER_BLOCK) * tw_ceil_div(columns.count, THREADS);
    return tw_launch(product.op, job.exec, finish, {blocks, THREADS}, product, rows, columns, (const float *)dense.y,
                     plan.planes);
}
} // namespace

tw_status tw_multiply_by_cublaslt(const tw_gpu_job &job)
{
    const tw_product &product = job.product;
    const tw_gpu_plan &plan = job.plan;
    tw_bf16_lines x = {}, w = {};
    for (int64_t batch = 0; batch < product.batches; batch++)
        for (int64_t column = 0; column < product.n; column += plan.slab_columns) {
            const tw_span columns = tw_slab_at(column, plan.slab_columns, product.n);
            TW_TRY(tw_expand_weights(job, batch, columns, &w));
            for (int64_t row = 0; row < product.m; row += plan.slab_rows) {
                const tw_span rows = tw_slab_at(row, plan.slab_rows, product.m);
                if (column == 0 || rows.count < product.m)
                    TW_TRY(tw_prepare_activations(job, {batch, 1}, rows, &x));
                TW_TRY(multiply_slab(job, {batch, rows.first, rows.count}, columns, x, w));
            }
        }
    return TW_OK;
}
