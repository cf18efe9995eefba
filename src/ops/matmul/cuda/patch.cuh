/*
 * One warp's share of a tile: it decodes a patch of weights in registers and multiplies it on the tensor cores.
 *
 * The weights are the instruction's 16-row operand, so that as few as 8 rows of x fill the other. Any order of depths
 * and columns will do if both operands and the result agree on it. So lane 4g + t takes what it can read whole:
 * depths 16t to 16t + 15 of four columns that depend on g, and the same depths of every eighth row of x from row g.
 */
#pragma once

#include "ops/matmul/cuda/stages.cuh"

template <class V>
class tw_patch
{
  public:
    static __device__ __forceinline__ int first_column() { return threadIdx.x / TW_WARP % PATCHES * TW_PATCH_COLUMNS; }
    static __device__ __forceinline__ int first_depth() { return slice() * TW_PATCH_DEPTH; }

    __device__ __forceinline__ tw_patch()
    {
        constexpr tw_tile TILE = V::tile();
        const int depth = first_depth() + 16 * t();
        x_offset = tw_pinned(g() * TILE.x.pitch + 2 * depth);

        /* Across lines, row r of a transposed matrix is at depth 16 (r / 2) + r % 2, and each matrix two further on. */
        const int row = threadIdx.x % 8,
                  line = first_depth() + 16 * (row / 2) + row % 2 + threadIdx.x % TW_WARP / 8 * 2;
        w_offset = tw_pinned(TILE.w_start + (V::ORDER == TW_ALONG_K
                                                 ? lane_column() * TILE.w.pitch + depth * V::BITS / 8
                                                 : tw_line_start(TILE.w, line) + first_column() * V::BITS / 8));
        scale_offset =
            tw_pinned(TILE.scales_start + (V::ORDER == TW_TRANSPOSED
                                               ? 2 * (first_column() / TW_PATCH_COLUMNS * TILE.depth + depth)
                                               : 4 * (slice() * TILE.columns + lane_column()) + t() / 2 * 2));
    }

    __device__ __forceinline__ void multiply(const unsigned char *stage, const uint16_t *table)
    {
        constexpr int X_PITCH = V::tile().x.pitch;
        run runs[4 / NEIGHBOURS];
        TW_UNROLL
        for (int i = 0; i < 4; i += NEIGHBOURS)
            runs[i / NEIGHBOURS] = load_run(stage + w_offset, column_offset(i));

        TW_UNROLL
        for (int half = 0; half < 2; half++) {
            uint32_t w[4][4];
            TW_UNROLL
            for (int i = 0; i < 16; i++)
                w[i / 4][i % 4] = tw_decode_pair<V::DTYPE>(spread_pair(runs, i / 4, 4 * half + i % 4), table);
            if (!V::USES_TABLE)
                apply_scales(stage + scale_offset, half, w);

            TW_UNROLL
            for (int group = 0; group < ROW_GROUPS; group++) {
                const chunk x = ((const chunk *)(stage + x_offset + 8 * group * X_PITCH))[half];
                TW_UNROLL
                for (int step = 0; step < 4; step++) {
                    const int i = step % 2 * 2, j = step / 2 * 2;
                    tw_mma(sums[group][i / 2], {w[i][j], w[i + 1][j], w[i][j + 1], w[i + 1][j + 1]},
                           {x.at[j], x.at[j + 1]});
                }
            }
        }
    }

    /* To [rows][slices] lines. */
    __device__ __forceinline__ void store_sums(float *to) const
    {
        constexpr tw_tile TILE = V::tile();
        TW_UNROLL
        for (int group = 0; group < ROW_GROUPS; group++) {
            TW_UNROLL
            for (int i = 0; i < 8; i++) {
                const int row = 8 * group + 2 * t() + i % 2, column = lane_column() + column_offset(i / 2);
                to[(row * TILE.slices + slice()) * TILE.sum_pitch + column] = sums[group][i / 4][i % 4];
            }
        }
    }

  private:
    static constexpr int PATCHES = TW_TILE_WARPS / V::tile().slices, ROW_GROUPS = V::ROWS / 8;
    /* Across lines, a lane gets all the columns in a 16-bit unit. */
    static constexpr int NEIGHBOURS = V::ORDER == TW_ALONG_K ? 1 : 16 / V::BITS;
    using chunk = tw_pack<uint32_t, 4>;

    float sums[ROW_GROUPS][2][4] = {};
    int x_offset, w_offset, scale_offset; /* Of this lane's first reads in a stage. */

    static __device__ __forceinline__ int slice() { return threadIdx.x / TW_WARP / PATCHES; }
    static __device__ __forceinline__ int g() { return threadIdx.x % TW_WARP / 4; }
    static __device__ __forceinline__ int t() { return threadIdx.x % 4; }
    static __device__ __forceinline__ int lane_column() { return first_column() + g() * NEIGHBOURS; }
    static __device__ __forceinline__ int column_offset(int i)
    {
        return i / NEIGHBOURS * NEIGHBOURS * 8 + i % NEIGHBOURS;
    }

    /* The codes of NEIGHBOURS columns at this lane's 16 depths. */
    using run = tw_pack<uint32_t, 16 * NEIGHBOURS * V::BITS / 32>;

    static __device__ __forceinline__ run load_run(const unsigned char *w, int column)
    {
        constexpr int PITCH = V::tile().w.pitch;
        run words;
        if constexpr (V::ORDER == TW_ALONG_K) {
            words = *(const run *)(w + column * PITCH);
        } else {
            tw_load_transposed(&words.at[0], w + column * V::BITS / 8);
            tw_load_transposed(&words.at[4], w + column * V::BITS / 8 + 8 * PITCH);
        }
        return words;
    }

    static __device__ __forceinline__ uint32_t spread_pair(const run *runs, int i, int pair)
    {
        return V::ORDER == TW_ALONG_K ? tw_spread_neighbours<V::BITS>(runs[i].at, pair)
                                      : tw_spread_halves<V::BITS>(runs[i / NEIGHBOURS].at[pair], i % NEIGHBOURS);
    }

    /* Exact wherever the scaled element is a normal float, since bf16 has the same exponents. */
    static __device__ __forceinline__ void apply_scales(const unsigned char *scales, int half, uint32_t (&pairs)[4][4])
    {
        TW_UNROLL
        for (int i = 0; i < 4; i++) {
            chunk factors;
            if constexpr (V::ORDER == TW_TRANSPOSED) {
                factors = ((const chunk *)scales)[half];
            } else {
                const uint32_t twice = *(const uint16_t *)(scales + 4 * column_offset(i)) * 0x10001U;
                factors = {twice, twice, twice, twice};
            }
            TW_UNROLL
            for (int j = 0; j < 4; j++)
                pairs[i][j] = tw_multiply_bf16x2(pairs[i][j], factors.at[j]);
        }
    }
};
