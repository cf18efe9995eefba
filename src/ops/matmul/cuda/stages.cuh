/* Filling the stages of the fused kernel's pipeline. */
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
    /* As many as an H100 multiprocessor has the shared memory and, without spills, the registers for. */
    static constexpr int BLOCKS_AT_ONCE = ROWS > 16 ? 1 : BITS == 4 ? 3 : 2;

    static __host__ __device__ constexpr tw_tile tile() { return tw_tile_of(ROWS, BITS, ORDER == TW_ALONG_K); }
};

/* Keeps a value in a register. ptxas would work it out from threadIdx again in every turn of a loop. */
static __device__ __forceinline__ int tw_pinned(int value)
{
    return __shfl_sync(TW_WHOLE_WARP, value, (int)threadIdx.x % TW_WARP);
}

/* The bytes from one of a thread's reads to its next within a stage, and from one stage to the next. */
struct tw_strides {
    int64_t within_stage, between_stages;
};

TW_INLINE constexpr int tw_lines_per_pass(tw_panel panel)
{
    return TW_TILE_THREADS * TW_CHUNK_BYTES / panel.line_bytes;
}

/* Copies panels of chunked lines, one stage after another. A thread keeps its chunk of every few lines. */
class tw_panel_copier
{
  public:
    static __device__ __forceinline__ int line(tw_panel panel)
    {
        return threadIdx.x * TW_CHUNK_BYTES / panel.line_bytes;
    }
    static __device__ __forceinline__ int byte(tw_panel panel)
    {
        return threadIdx.x * TW_CHUNK_BYTES % panel.line_bytes;
    }

    /* `first` is this thread's first chunk. A whole stage has this many lines of this many bytes. */
    __device__ __forceinline__ tw_panel_copier(tw_panel panel, const void *first, int lines, int line_bytes)
        : from((const char *)first), offset(tw_pinned(tw_line_start(panel, line(panel)) + byte(panel))),
          lines_left(tw_pinned(byte(panel) < line_bytes ? lines - line(panel) : 0))
    {
    }

    /* For a stage of full depth and whole chunks. What lies outside is left alone: it only reaches unused sums. */
    __device__ __forceinline__ void copy_whole(tw_panel panel, tw_strides strides, unsigned char *to)
    {
        const char *source = from;
        TW_UNROLL
        for (int skipped = 0; skipped < panel.lines;
             skipped += tw_lines_per_pass(panel), source += strides.within_stage)
            if (skipped < lines_left)
                tw_copy_async(to + offset + tw_line_start(panel, skipped), source, TW_CHUNK_BYTES);
        from += strides.between_stages;
    }

    /* For any stage. What lies outside becomes zero. */
    __device__ __forceinline__ void copy_part(tw_panel panel, tw_strides strides, unsigned char *to, int lines,
                                              int line_bytes)
    {
        const int bytes = tw_min_i(tw_max_i(line_bytes - byte(panel), 0), TW_CHUNK_BYTES);
        const char *source = from;
        TW_UNROLL
        for (int skipped = 0; skipped < panel.lines;
             skipped += tw_lines_per_pass(panel), source += strides.within_stage)
            tw_copy_async(to + offset + tw_line_start(panel, skipped), source,
                          line(panel) + skipped < lines ? bytes : 0);
        from += strides.between_stages;
    }

  private:
    const char *from;
    const int offset, lines_left;
};

/* The slow way to fill a panel, for lines that are not chunked. What lies outside becomes zero. */
template <int BITS>
static __device__ __noinline__ void tw_gather_panel(tw_panel panel, unsigned char *to, const tw_matrices &from,
                                                    int64_t batch, tw_span lines, tw_span positions)
{
    const int words = panel.line_bytes / 4, word = threadIdx.x % words, skipped = word * 32 / BITS;
#pragma unroll 1
    for (int line = threadIdx.x / words; line < panel.lines; line += TW_TILE_THREADS / words)
        ((uint32_t *)(to + tw_line_start(panel, line)))[word] = tw_gather_word<BITS>(
            from.data, tw_matrix_offset(&from, batch, lines.first + line, positions.first + skipped),
            tw_axis_offset(from.columns, 1), line < lines.count ? (int)positions.count - skipped : 0);
}

/*
 * Each thread brings two scales that follow one another along k, with ordinary loads, because rows of scales are
 * seldom aligned. A stage holds them as bf16 pairs, at [slice][column], or if transposed at [patch][depth / 2].
 * What lies outside becomes one.
 */
template <class V>
class tw_scale_copier
{
  public:
    __device__ __forceinline__ tw_scale_copier(const tw_matrices &scales, int64_t batch, tw_span columns)
    {
        /* Neighbouring threads follow the lines of the usual layouts. */
        const int pair = IS_TRANSPOSED ? threadIdx.x / PLACES : threadIdx.x % PAIRS;
        const int place = IS_TRANSPOSED ? threadIdx.x % PLACES : threadIdx.x / PAIRS;
        const int64_t along_n = columns.first / COLUMNS_EACH + place;
        from = (const uint8_t *)scales.data + (V::ORDER == TW_ALONG_K
                                                   ? tw_matrix_offset(&scales, batch, along_n, 2 * pair)
                                                   : tw_matrix_offset(&scales, batch, 2 * pair, along_n));
        offset = tw_pinned(4 * (IS_TRANSPOSED ? place * PAIRS + pair : pair * PLACES + place));
        const bool is_inside = tw_is_present(&scales) && place * COLUMNS_EACH < columns.count;
        depth = tw_pinned(is_inside ? 2 * pair * DEPTHS_EACH : V::tile().depth);
    }

    __device__ __forceinline__ void load(tw_strides strides, int depths)
    {
        TW_UNROLL
        for (int i = 0; i < 2; i++)
            codes[i] = depth + i * DEPTHS_EACH < depths ? from[i * strides.within_stage] : TW_UNIT_SCALE_CODE;
        from += strides.between_stages;
    }

    __device__ __forceinline__ void store(unsigned char *to) const
    {
        *(uint32_t *)(to + offset) = tw_bf16_pair(tw_decode_e8m0(codes[0]), tw_decode_e8m0(codes[1]));
    }

  private:
    static constexpr bool IS_TRANSPOSED = V::ORDER == TW_TRANSPOSED;
    static constexpr int DEPTHS_EACH = IS_TRANSPOSED ? 1 : TW_PRODUCT_BLOCK,
                         COLUMNS_EACH = TW_PRODUCT_BLOCK / DEPTHS_EACH;
    static constexpr int PAIRS = V::tile().depth / DEPTHS_EACH / 2, PLACES = TW_TILE_THREADS / PAIRS;

    const uint8_t *from;
    int offset, depth;
    uint32_t codes[2];
};
