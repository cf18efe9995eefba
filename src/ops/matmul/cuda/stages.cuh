/* Filling the stages of the fused kernel's pipeline. What lies outside the product is filled with zeros. */
#pragma once

#include "ops/matmul/cuda/steps.cuh"
#include "ops/matmul/cuda/words.cuh"

enum tw_weight_order {
    TW_ALONG_K,   /* Lines and MX blocks lie along k. */
    TW_ALONG_N,   /* Lines lie along n, and blocks along k. */
    TW_TRANSPOSED /* Both lie along n. */
};

/* What one instance of the kernel is compiled for. HiFloat8 stands for E5M2 too: both are decoded by table. */
template <int32_t WEIGHT_DTYPE, tw_weight_order WEIGHT_ORDER, int TILE_ROWS>
struct tw_variant {
    static constexpr int32_t DTYPE = WEIGHT_DTYPE;
    static constexpr tw_weight_order ORDER = WEIGHT_ORDER;
    static constexpr int ROWS = TILE_ROWS, BITS = tw_bits_of<DTYPE>;
    static constexpr bool USES_TABLE = DTYPE == TW_HIFLOAT8;

    static __host__ __device__ constexpr tw_tile tile() { return tw_tile_of(ROWS, BITS, ORDER == TW_ALONG_K); }
};

/* Copies panels of chunked lines, one stage after another. A thread keeps its chunk of every few lines. */
struct tw_panel_copier {
    const char *from;
    int64_t pass_bytes, stage_bytes;

    static __device__ __forceinline__ int line(tw_panel panel) { return threadIdx.x / chunks(panel); }
    static __device__ __forceinline__ int byte(tw_panel panel) { return threadIdx.x % chunks(panel) * TW_CHUNK_BYTES; }
    static __device__ __forceinline__ int lines_per_pass(tw_panel panel) { return TW_TILE_THREADS / chunks(panel); }
    static __device__ __forceinline__ unsigned chunks(tw_panel panel) { return panel.line_bytes / TW_CHUNK_BYTES; }

    __device__ __forceinline__ void copy_next(tw_panel panel, unsigned char *to, int lines, int line_bytes)
    {
        const int bytes = tw_min_i(tw_max_i(line_bytes - byte(panel), 0), TW_CHUNK_BYTES);
        to += tw_line_start(panel, line(panel)) + byte(panel);
        TW_UNROLL
        for (int pass = 0; pass < panel.lines / lines_per_pass(panel); pass++) {
            const int skipped = pass * lines_per_pass(panel);
            tw_copy_async(to + tw_line_start(panel, skipped), from + pass * pass_bytes,
                          line(panel) + skipped < lines ? bytes : 0);
        }
        from += stage_bytes;
    }
};

template <class V>
static __device__ __forceinline__ tw_panel_copier tw_activation_copier(const uint16_t *first_line, int64_t pitch)
{
    constexpr tw_panel PANEL = V::tile().x;
    using copier = tw_panel_copier;
    return {(const char *)(first_line + copier::line(PANEL) * pitch) + copier::byte(PANEL),
            2 * pitch * copier::lines_per_pass(PANEL), PANEL.line_bytes};
}

template <class V>
static __device__ __forceinline__ tw_panel_copier tw_weight_copier(const tw_matrices &w, int64_t batch, int64_t column)
{
    constexpr tw_tile TILE = V::tile();
    using copier = tw_panel_copier;
    const auto bytes = [](int64_t elements) { return V::BITS == 4 ? elements >> 1 : elements; };
    const int64_t line = copier::line(TILE.w) + (V::ORDER == TW_ALONG_K ? column : 0);
    const int64_t position = copier::byte(TILE.w) * 8 / V::BITS + (V::ORDER == TW_ALONG_K ? 0 : column);
    return {(const char *)w.data + bytes(tw_matrix_offset(&w, batch, line, position)),
            bytes(tw_axis_offset(w.rows, copier::lines_per_pass(TILE.w))),
            bytes(tw_axis_offset(V::ORDER == TW_ALONG_K ? w.columns : w.rows, TILE.depth))};
}

/* The slow way to fill a panel, for lines that are not chunked. */
template <class V>
static __device__ __forceinline__ void tw_gather_weights(unsigned char *to, const tw_matrices &w, int64_t batch,
                                                         tw_span lines, tw_span positions)
{
    constexpr tw_panel PANEL = V::tile().w;
    constexpr int WORDS = PANEL.line_bytes / 4;
    const int word = threadIdx.x % WORDS, skipped = word * 32 / V::BITS;
#pragma unroll 1
    for (int line = threadIdx.x / WORDS; line < PANEL.lines; line += TW_TILE_THREADS / WORDS)
        ((uint32_t *)(to + tw_line_start(PANEL, line)))[word] = tw_gather_word<V::BITS>(
            w.data, tw_matrix_offset(&w, batch, lines.first + line, positions.first + skipped),
            tw_axis_offset(w.columns, 1), line < lines.count ? (int)positions.count - skipped : 0);
}

/*
 * Each thread brings two scales that follow one another along k, with ordinary loads, because rows of scales are
 * seldom aligned. A stage holds them as bf16 pairs, at [slice][column], or if transposed at [patch][depth / 2].
 */
template <class V>
struct tw_scale_copier {
    static constexpr bool IS_TRANSPOSED = V::ORDER == TW_TRANSPOSED;
    static constexpr int DEPTHS_EACH = IS_TRANSPOSED ? 1 : TW_PRODUCT_BLOCK;
    static constexpr int COLUMNS_EACH = TW_PRODUCT_BLOCK / DEPTHS_EACH;
    static constexpr int PAIRS = V::tile().depth / DEPTHS_EACH / 2, PLACES = TW_TILE_THREADS / PAIRS;

    const uint8_t *from;
    int64_t step, stage_step;
    bool is_inside;
    uint32_t codes[2];

    /* Neighbouring threads follow the lines of the usual layouts. */
    static __device__ __forceinline__ int pair() { return IS_TRANSPOSED ? threadIdx.x / PLACES : threadIdx.x % PAIRS; }
    static __device__ __forceinline__ int place() { return IS_TRANSPOSED ? threadIdx.x % PLACES : threadIdx.x / PAIRS; }

    __device__ __forceinline__ tw_scale_copier(const tw_matrices &scales, int64_t batch, tw_span columns)
    {
        const tw_axis along_k = V::ORDER == TW_ALONG_K ? scales.columns : scales.rows;
        const tw_axis along_n = V::ORDER == TW_ALONG_K ? scales.rows : scales.columns;
        from = (const uint8_t *)scales.data + batch * scales.batch_stride + tw_axis_offset(along_k, 2 * pair()) +
               tw_axis_offset(along_n, columns.first / COLUMNS_EACH + place());
        step = tw_axis_offset(along_k, 1);
        stage_step = tw_axis_offset(along_k, 2 * PAIRS);
        is_inside = tw_is_present(&scales) && place() * COLUMNS_EACH < columns.count;
    }

    __device__ __forceinline__ void load_next(int depths)
    {
        TW_UNROLL
        for (int i = 0; i < 2; i++)
            codes[i] = is_inside && (2 * pair() + i) * DEPTHS_EACH < depths ? from[i * step] : TW_UNIT_SCALE_CODE;
        from += stage_step;
    }

    __device__ __forceinline__ void store(unsigned char *to) const
    {
        ((uint32_t *)to)[IS_TRANSPOSED ? place() * PAIRS + pair() : pair() * PLACES + place()] =
            tw_bf16_pair(tw_decode_e8m0(codes[0]), tw_decode_e8m0(codes[1]));
    }
};
