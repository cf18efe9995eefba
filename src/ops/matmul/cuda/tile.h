/*
 * The tiles of the fused kernel and their shared memory, for the kernel and its planner alike.
 *
 * A block has eight warps. In each stage of its pipeline a warp decodes its own patch of 32 columns by 64 depths,
 * and multiplies it by every row of the tile. Low tiles put warps one behind another along k, so that a product
 * with few rows still has blocks for every multiprocessor.
 */
#pragma once

#include "ops/matmul/cuda/lines.h"

#ifdef __cplusplus
#define TW_CONSTEXPR constexpr
#else
#define TW_CONSTEXPR
#endif

enum {
    TW_TILE_WARPS = 8,
    TW_TILE_THREADS = 32 * TW_TILE_WARPS,
    TW_PATCH_COLUMNS = 32,
    TW_PATCH_DEPTH = 64,
    TW_CODE_TABLE_BYTES = 256 * 2,
};

/* Line i starts at i * pitch + i / 16 * skew. The padding spreads the reads of a warp over all banks. */
typedef struct tw_panel {
    int lines, line_bytes, pitch, skew;
} tw_panel;

TW_INLINE TW_CONSTEXPR int tw_line_start(tw_panel panel, int line)
{
    return line * panel.pitch + line / 16 * panel.skew;
}

typedef struct tw_tile {
    int rows, columns, depth;
    int slices; /* Warps along k. */
    int stages;
    tw_panel x, w; /* A stage holds x in bf16, w as it is stored, and then two bf16 scales for each thread. */
    int w_start, scales_start, stage_bytes;
    int sum_pitch; /* In floats. After the last stage, the same memory holds [rows][slices] lines of sums. */
    int shared_bytes;
} tw_tile;

/* rows is 8, 16, 64 or 128. */
TW_INLINE TW_CONSTEXPR tw_tile tw_tile_of(int rows, int weight_bits, bool lines_lie_along_k)
{
    const int slices = rows < 32 ? 32 / rows : 1, stages = weight_bits == 4 ? 4 : 3;
    const int columns = TW_PATCH_COLUMNS * TW_TILE_WARPS / slices, depth = TW_PATCH_DEPTH * slices;
    const int k_bytes = depth * weight_bits / 8, n_bytes = columns * weight_bits / 8;

    const tw_panel x = {rows, 2 * depth, 2 * depth + TW_CHUNK_BYTES, 0};
    const tw_panel along_k = {columns, k_bytes, k_bytes | TW_PATCH_DEPTH * weight_bits / 8, 0};
    const tw_panel along_n = {depth, n_bytes, n_bytes + TW_CHUNK_BYTES, 2 * TW_CHUNK_BYTES};
    const tw_panel w = lines_lie_along_k ? along_k : along_n;

    const int w_start = tw_line_start(x, x.lines), scales_start = w_start + tw_line_start(w, w.lines);
    const int stage_bytes = scales_start + 4 * TW_TILE_THREADS, sum_pitch = columns + 4 / slices;
    const int pipeline_bytes = stages * stage_bytes + TW_CODE_TABLE_BYTES, sum_bytes = 4 * rows * slices * sum_pitch;
    const int shared_bytes = pipeline_bytes > sum_bytes ? pipeline_bytes : sum_bytes;
    const tw_tile tile = {rows, columns, depth,        slices,      stages,    x,
                          w,    w_start, scales_start, stage_bytes, sum_pitch, shared_bytes};
    return tile;
}

/* The rows of y that a tile computes. A batch past the last stands for the rows that no group took. */
typedef struct tw_row_range {
    int64_t batch, first, count;
} tw_row_range;
