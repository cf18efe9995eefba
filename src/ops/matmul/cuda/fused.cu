/* The fused product: weights go from memory to the tensor cores still packed, and are decoded on the way. */
#include "ops/matmul/cuda/finish.cuh"
#include "ops/matmul/cuda/patch.cuh"

namespace
{
struct fused_slab {
    tw_product product;
    tw_lines w;
    tw_bf16_lines x; /* From the slab's first batch and row. */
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

/* Elements are requested stages - 1 turns before they are multiplied, and scales one turn before. */
template <class V>
__device__ __forceinline__ void accumulate(const fused_slab &slab, tw_row_range rows, tw_span columns,
                                           tw_patch<V> &patch)
{
    constexpr tw_tile TILE = V::tile();
    constexpr int AHEAD = TILE.stages - 1;
    const tw_matrices &w = slab.w.factor.elements;
    uint16_t *table = (uint16_t *)(tw_shared_memory + TILE.stages * TILE.stage_bytes);
    if (V::USES_TABLE)
        table[threadIdx.x] = (uint16_t)(tw_bits(tw_decode_code(threadIdx.x, w.dtype)) >> 16);

    const uint16_t *x = slab.x.data + (rows.batch - slab.first_batch) * slab.x.batch_stride +
                        (rows.first - slab.rows.first) * slab.planes * slab.x.pitch;
    tw_panel_copier x_copier = tw_activation_copier<V>(x, slab.x.pitch);
    tw_panel_copier w_copier = tw_weight_copier<V>(w, rows.batch, columns.first);
    tw_scale_copier<V> scale_copier(slab.w.factor.scales, rows.batch, columns);

    /* The depths in this turn's stage and the following ones, and where those stages lie. */
    int depths[TILE.stages] = {}, starts[TILE.stages];
    TW_UNROLL
    for (int i = 0; i < TILE.stages; i++)
        starts[i] = i * TILE.stage_bytes;

#pragma unroll 1
    for (int64_t requested = 0; requested < slab.product.k + AHEAD * TILE.depth; requested += TILE.depth) {
        tw_wait_for_copies<AHEAD - 1>();
        __syncthreads();

        depths[AHEAD] = (int)tw_min64(slab.product.k - requested, TILE.depth);
        if (depths[AHEAD] > 0) {
            unsigned char *stage = tw_shared_memory + starts[AHEAD];
            const tw_span ahead = {requested, depths[AHEAD]};
            const tw_span lines = V::ORDER == TW_ALONG_K ? columns : ahead;
            const tw_span positions = V::ORDER == TW_ALONG_K ? ahead : columns;
            if (slab.w.are_chunked)
                w_copier.copy_next(TILE.w, stage + TILE.w_start, (int)lines.count,
                                   ((int)positions.count * V::BITS + 7) >> 3);
            else
                tw_gather_weights<V>(stage + TILE.w_start, w, rows.batch, lines, positions);
            x_copier.copy_next(TILE.x, stage, (int)rows.count * slab.planes, 2 * depths[AHEAD]);
        }
        tw_end_copy_group();

        const bool copies_scales = !V::USES_TABLE && depths[1] > 0;
        if (copies_scales)
            scale_copier.load_next(depths[1]);
        if (patch.first_depth() < depths[0] && patch.first_column() < (int)columns.count)
            patch.multiply(tw_shared_memory + starts[0], table);
        if (copies_scales)
            scale_copier.store(tw_shared_memory + starts[1] + TILE.scales_start);

        const int freed = starts[0];
        TW_UNROLL
        for (int i = 0; i < AHEAD; i++)
            depths[i] = depths[i + 1], starts[i] = starts[i + 1];
        starts[AHEAD] = freed;
    }
    __syncthreads();
}

/* A block for each tile. Neighbouring blocks share their rows of x. */
template <class V>
__global__ void __launch_bounds__(TW_TILE_THREADS, V::ROWS <= 16 ? 3 : 1)
    multiply(const __grid_constant__ fused_slab slab, int64_t first_tile)
{
    constexpr tw_tile TILE = V::tile();
    const int64_t tile = first_tile + blockIdx.x, first_column = tile % slab.column_tiles * TILE.columns;
    const tw_span columns = {first_column, tw_min64(TILE.columns, slab.product.n - first_column)};
    const tw_row_range rows = row_range(slab, tile / slab.column_tiles);
    if (rows.count == 0)
        return;

    tw_patch<V> patch;
    if (rows.batch < slab.product.batches)
        accumulate(slab, rows, columns, patch);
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
    fused_slab slab = {product,
                       plan.w,
                       {},
                       plan.planes,
                       plan.tile.rows / plan.planes,
                       batches.first,
                       rows,
                       nullptr,
                       tw_most_row_ranges(&product, &plan, rows.count),
                       tw_ceil_div(product.n, plan.tile.columns)};
    TW_TRY(tw_prepare_activations(job, batches, rows, &slab.x));
    if (tw_is_present(&product.group_sizes)) {
        tw_row_range *ranges = (tw_row_range *)(job.workspace + plan.ranges_start);
        TW_TRY(tw_divide_groups(job, rows, ranges));
        slab.grouped_ranges = ranges;
        slab.x.batch_stride = 0;
    }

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
