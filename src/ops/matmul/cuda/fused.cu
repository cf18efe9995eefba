/* The fused product: weights go from memory to the tensor cores still packed, and are decoded on the way. */
#include "ops/matmul/cuda/finish.cuh"
#include "ops/matmul/cuda/pipeline.cuh"

namespace
{
struct fused_slab {
    tw_product product;
    tw_sources sources; /* x starts at the slab's first batch and row. */
    int planes, rows_per_tile;
    int64_t first_batch;
    tw_span rows;
    const tw_row_range *grouped_ranges;
    int64_t ranges_per_batch, column_tiles;
};

__device__ __forceinline__ tw_row_range row_range(const fused_slab &slab, int64_t index)
{
    if (slab.grouped_ranges)
        return slab.grouped_ranges[index];
    const int64_t skipped = index % slab.ranges_per_batch * slab.rows_per_tile;
    return {slab.first_batch + index / slab.ranges_per_batch, slab.rows.first + skipped,
            tw_min64(slab.rows_per_tile, slab.rows.count - skipped)};
}

/* A block for each tile. Neighbouring blocks share their rows of x. */
template <class V>
__global__ void __launch_bounds__(TW_TILE_THREADS, V::BLOCKS_AT_ONCE)
    multiply(const __grid_constant__ fused_slab slab, int64_t first_tile)
{
    constexpr tw_tile TILE = V::tile();
    const int64_t tile = first_tile + blockIdx.x, first_column = tile % slab.column_tiles * TILE.columns;
    const tw_span columns = {first_column, tw_min64(TILE.columns, slab.product.n - first_column)};
    const tw_row_range rows = row_range(slab, tile / slab.column_tiles);
    if (rows.count == 0)
        return;

    tw_patch<V> patch;
    if (rows.batch < slab.product.batches) {
        const tw_bf16_lines &x = slab.sources.x;
        const int64_t x_offset =
            (rows.batch - slab.first_batch) * x.batch_stride + (rows.first - slab.rows.first) * slab.planes * x.pitch;
        tw_accumulate(slab.sources, x_offset, (int)rows.count * slab.planes, rows.batch, columns, patch);
    }
    float *sums = (float *)tw_shared_memory;
    patch.store_sums(sums);
    __syncthreads();

    constexpr int ROWS_EACH = TILE.rows / TILE.slices;
    const int column = threadIdx.x % TILE.columns, skipped = threadIdx.x / TILE.columns * ROWS_EACH;
    const int terms = slab.planes * TILE.slices;
    if (column < columns.count && skipped < rows.count)
        tw_finish_column(slab.product, {rows.batch, rows.first + skipped, tw_min64(ROWS_EACH, rows.count - skipped)},
                         first_column + column, sums + skipped * terms * TILE.sum_pitch + column, terms,
                         TILE.sum_pitch);
}

template <int32_t DTYPE, tw_weight_order ORDER>
auto kernel_of_height(int rows)
{
    return rows == 8    ? multiply<tw_variant<DTYPE, ORDER, 8>>
           : rows == 16 ? multiply<tw_variant<DTYPE, ORDER, 16>>
           : rows == 64 ? multiply<tw_variant<DTYPE, ORDER, 64>>
                        : multiply<tw_variant<DTYPE, ORDER, 128>>;
}

template <int32_t DTYPE>
auto kernel_of_format(const tw_gpu_job &job)
{
    if constexpr (DTYPE != TW_HIFLOAT8)
        if (job.product.w_is_transposed)
            return kernel_of_height<DTYPE, TW_TRANSPOSED>(job.plan.route);
    return job.plan.w.lie_along_k ? kernel_of_height<DTYPE, TW_ALONG_K>(job.plan.route)
                                  : kernel_of_height<DTYPE, TW_ALONG_N>(job.plan.route);
}

tw_status multiply_slab(const tw_gpu_job &job, tw_span batches, tw_span rows)
{
    const tw_product &product = job.product;
    const tw_gpu_plan &plan = job.plan;
    tw_bf16_lines x = {};
    TW_TRY(tw_prepare_activations(job, batches, rows, &x));
    tw_row_range *grouped_ranges = nullptr;
    if (tw_is_present(&product.group_sizes)) {
        grouped_ranges = (tw_row_range *)(job.workspace + plan.ranges_start);
        TW_TRY(tw_divide_groups(job, rows, grouped_ranges));
        x.batch_stride = 0;
    }
    const fused_slab slab = {product,
                             tw_sources_of(job, x),
                             plan.planes,
                             plan.tile.rows / plan.planes,
                             batches.first,
                             rows,
                             grouped_ranges,
                             tw_most_row_ranges(&product, &plan, rows.count),
                             tw_ceil_div(product.n, plan.tile.columns)};

    const int32_t dtype = product.w.elements.dtype;
    const auto kernel = dtype == TW_FLOAT4_E2M1     ? kernel_of_format<TW_FLOAT4_E2M1>(job)
                        : dtype == TW_FLOAT8_E4M3FN ? kernel_of_format<TW_FLOAT8_E4M3FN>(job)
                                                    : kernel_of_format<TW_HIFLOAT8>(job);
    const int64_t tiles = batches.count * slab.ranges_per_batch * slab.column_tiles;
    for (int64_t first = 0; first < tiles; first += INT32_MAX)
        TW_TRY(tw_launch(product.op, job.exec, kernel, {tiles - first, TW_TILE_THREADS, (size_t)plan.tile.shared_bytes},
                         slab, first));
    return TW_OK;
}
} // namespace

tw_status tw_multiply_fused(const tw_gpu_job &job)
{
    const int64_t batches = tw_is_present(&job.product.group_sizes) ? 1 : job.product.batches;
    for (int64_t batch = 0; batch < batches; batch += job.plan.slab_batches)
        for (int64_t row = 0; row < job.product.m; row += job.plan.slab_rows)
            TW_TRY(multiply_slab(job, tw_slab_at(batch, job.plan.slab_batches, batches),
                                 tw_slab_at(row, job.plan.slab_rows, job.product.m)));
    return TW_OK;
}
