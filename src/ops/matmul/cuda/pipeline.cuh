/* A tile's walk along k. Elements are requested stages - 1 turns before they are multiplied, and scales one turn
 * before. */
#pragma once

#include "ops/matmul/cuda/patch.cuh"

/* What all tiles of a launch read. The host works out the strides, so that they are constants to the kernel. */
struct tw_sources {
    tw_bf16_lines x;
    tw_factor_lines w;
    int64_t k;
    tw_strides x_strides, w_strides, scale_strides;
};

static inline tw_sources tw_sources_of(const tw_gpu_job &job, tw_bf16_lines x)
{
    const tw_tile &tile = job.plan.tile;
    const tw_factor_lines &w = job.plan.w;
    const tw_matrices &elements = w.factor.elements, &scales = w.factor.scales;
    const auto bytes = [&](tw_axis axis, int count) {
        return tw_axis_offset(axis, count) * tw_dtype_bits(elements.dtype) / 8;
    };
    const tw_axis scale_depths = w.lie_along_k ? scales.columns : scales.rows;
    const int scales_per_stage = job.product.w_is_transposed ? tile.depth : tile.depth / TW_PRODUCT_BLOCK;
    return {x,
            w,
            job.product.k,
            {2 * x.pitch * tw_lines_per_pass(tile.x), tile.x.line_bytes},
            {bytes(elements.rows, tw_lines_per_pass(tile.w)),
             bytes(w.lie_along_k ? elements.columns : elements.rows, tile.depth)},
            {tw_axis_offset(scale_depths, 1), tw_axis_offset(scale_depths, scales_per_stage)}};
}

/* This thread's first chunk of weights. */
template <class V>
static __device__ __forceinline__ const char *tw_first_chunk(const tw_matrices &w, int64_t batch, int64_t column)
{
    constexpr tw_panel PANEL = V::tile().w;
    const int64_t line = tw_panel_copier::line(PANEL) + (V::ORDER == TW_ALONG_K ? column : 0);
    const int64_t position = tw_panel_copier::byte(PANEL) * 8 / V::BITS + (V::ORDER == TW_ALONG_K ? 0 : column);
    return (const char *)w.data + (tw_matrix_offset(&w, batch, line, position) * V::BITS >> 3);
}

/* Sums over all of k, for the lines of x that start at x_offset. Ends with a barrier that frees the shared memory. */
template <class V>
static __device__ __forceinline__ void tw_accumulate(const tw_sources &from, int64_t x_offset, int x_lines,
                                                     int64_t batch, tw_span columns, tw_patch<V> &patch)
{
    constexpr tw_tile TILE = V::tile();
    constexpr bool ALONG_K = V::ORDER == TW_ALONG_K;
    constexpr int AHEAD = TILE.stages - 1;
    const tw_matrices &w = from.w.factor.elements;
    const auto bytes = [](int64_t elements) { return ((int)elements * V::BITS + 7) >> 3; };

    uint16_t *table = (uint16_t *)(tw_shared_memory + TILE.stages * TILE.stage_bytes);
    if (V::USES_TABLE)
        table[threadIdx.x] = (uint16_t)(tw_bits(tw_decode_code(threadIdx.x, w.dtype)) >> 16);

    const uint16_t *x =
        from.x.data + x_offset + tw_panel_copier::line(TILE.x) * from.x.pitch + tw_panel_copier::byte(TILE.x) / 2;
    tw_panel_copier x_copier(TILE.x, x, x_lines, TILE.x.line_bytes);
    tw_panel_copier w_copier(TILE.w, tw_first_chunk<V>(w, batch, columns.first),
                             ALONG_K ? (int)columns.count : TILE.depth, bytes(ALONG_K ? TILE.depth : columns.count));
    tw_scale_copier<V> scale_copier(from.w.factor.scales, batch, columns);
    const bool has_whole_chunks =
        from.w.are_chunked && (ALONG_K || columns.count * V::BITS % (8 * TW_CHUNK_BYTES) == 0);
    const int idle_depth = tw_pinned(patch.first_column() < columns.count ? patch.first_depth() : TILE.depth);

    /* Where this turn's stage starts and the last turn's did, and the depths in this one and those that follow. */
    int current = TILE.stage_bytes, freed = 0, depths[TILE.stages] = {};
#pragma unroll 1
    for (int64_t unrequested = from.k; unrequested > -AHEAD * TILE.depth; unrequested -= TILE.depth) {
        tw_wait_for_copies<AHEAD - 1>();
        __syncthreads();

        unsigned char *filled = tw_shared_memory + freed;
        depths[AHEAD] = (int)tw_min64(unrequested, TILE.depth);
        if (has_whole_chunks && depths[AHEAD] == TILE.depth) {
            w_copier.copy_whole(TILE.w, from.w_strides, filled + TILE.w_start);
            x_copier.copy_whole(TILE.x, from.x_strides, filled);
        } else if (depths[AHEAD] > 0) {
            const tw_span ahead = {from.k - unrequested, depths[AHEAD]};
            const tw_span lines = ALONG_K ? columns : ahead, positions = ALONG_K ? ahead : columns;
            if (from.w.are_chunked)
                w_copier.copy_part(TILE.w, from.w_strides, filled + TILE.w_start, (int)lines.count,
                                   bytes(positions.count));
            else
                tw_gather_panel<V::BITS>(TILE.w, filled + TILE.w_start, w, batch, lines, positions);
            x_copier.copy_part(TILE.x, from.x_strides, filled, x_lines, 2 * depths[AHEAD]);
        }
        tw_end_copy_group();

        const int next = current == AHEAD * TILE.stage_bytes ? 0 : current + TILE.stage_bytes;
        if (!V::USES_TABLE && depths[1] > 0)
            scale_copier.load(from.scale_strides, depths[1]);
        if (depths[0] > idle_depth)
            patch.multiply(tw_shared_memory + current, table);
        if (!V::USES_TABLE && depths[1] > 0)
            scale_copier.store(tw_shared_memory + next + TILE.scales_start);

        freed = current, current = next;
        TW_UNROLL
        for (int i = 0; i < AHEAD; i++)
            depths[i] = depths[i + 1];
    }
    __syncthreads();
}
