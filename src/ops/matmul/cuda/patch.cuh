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
struct tw_patch {
    static constexpr int PATCHES = TW_TILE_WARPS / V::tile().slices, ROW_GROUPS = V::ROWS / 8;
    using chunk = tw_pack<uint32_t, 4>;

    float sums[ROW_GROUPS][2][4] = {};

    static __device__ __forceinline__ int slice() { return threadIdx.x / TW_WARP / PATCHES; }
    static __device__ __forceinline__ int first_column() { return threadIdx.x / TW_WARP % PATCHES * TW_PATCH_COLUMNS; }
    static __device__ __forceinline__ int first_depth() { return slice() * TW_PATCH_DEPTH; }
    static __device__ __forceinline__ int g() { return threadIdx.x % TW_WARP / 4; }
    static __device__ __forceinline__ int t() { return threadIdx.x % 4; }

    /* Across lines, a lane gets the columns that share a 16-bit unit. */
    static __device__ __forceinline__ int column(int i)
    {
        constexpr int SHARING = V::ORDER == TW_ALONG_K ? 1 : 16 / V::BITS;
        return first_column() + (i / SHARING * 8 + g()) * SHARING + i % SHARING;
    }

    /* The codes of this lane's four columns, at the first or the second eight of its depths. */
    static __device__ __forceinline__ void load_codes(const unsigned char *w, int half, uint32_t (&pairs)[4][4])
    {
        constexpr tw_panel PANEL = V::tile().w;
        if constexpr (V::ORDER == TW_ALONG_K) {
            TW_UNROLL
            for (int i = 0; i < 4; i++) {
                using run = tw_pack<uint32_t, 16 * V::BITS / 32>;
                const run words = ((const run *)(w + column(i) * PANEL.pitch))[4 * slice() + t()];
                TW_UNROLL
                for (int j = 0; j < 4; j++)
                    pairs[i][j] = tw_spread_neighbours<V::BITS>(words.at, 4 * half + j);
            }
        } else {
            constexpr int SHARING = 16 / V::BITS;
            const int matrix = threadIdx.x % TW_WARP / 8, row = threadIdx.x % 8;
            w += tw_line_start(PANEL, first_depth() + 16 * (row / 2)) + (8 * half + 2 * matrix + row % 2) * PANEL.pitch;
            TW_UNROLL
            for (int i = 0; i < 4; i += SHARING) {
                uint32_t words[4];
                tw_load_transposed(words, w + (first_column() + 8 * i) * V::BITS / 8);
                TW_UNROLL
                for (int j = 0; j < 4 * SHARING; j++)
                    pairs[i + j / 4][j % 4] = tw_spread_halves<V::BITS>(words[j % 4], j / 4);
            }
        }
    }

    /* Exact wherever the scaled element is a normal float, since bf16 has the same exponents. */
    static __device__ __forceinline__ void apply_scales(const uint32_t *scales, int half, uint32_t (&pairs)[4][4])
    {
        constexpr tw_tile TILE = V::tile();
        TW_UNROLL
        for (int i = 0; i < 4; i++) {
            chunk factors;
            if constexpr (V::ORDER == TW_TRANSPOSED) {
                const int depth = first_depth() + 16 * t() + 8 * half;
                factors = *(const chunk *)&scales[(first_column() / TW_PATCH_COLUMNS * TILE.depth + depth) / 2];
            } else {
                const uint32_t both =
                    ((const uint16_t *)&scales[slice() * TILE.columns + column(i)])[t() / 2] * 0x10001U;
                factors = {both, both, both, both};
            }
            TW_UNROLL
            for (int j = 0; j < 4; j++)
                pairs[i][j] = tw_multiply_bf16x2(pairs[i][j], factors.at[j]);
        }
    }

    __device__ __forceinline__ void multiply(const unsigned char *stage, const uint16_t *table)
    {
        constexpr tw_tile TILE = V::tile();
        TW_UNROLL
        for (int half = 0; half < 2; half++) {
            uint32_t w[4][4];
            load_codes(stage + TILE.w_start, half, w);
            TW_UNROLL
            for (int i = 0; i < 16; i++)
                w[i / 4][i % 4] = tw_decode_pair<V::DTYPE>(w[i / 4][i % 4], table);
            if (!V::USES_TABLE)
                apply_scales((const uint32_t *)(stage + TILE.scales_start), half, w);

            const unsigned char *x = stage + g() * TILE.x.pitch + 2 * (first_depth() + 16 * t() + 8 * half);
            TW_UNROLL
            for (int group = 0; group < ROW_GROUPS; group++) {
                const chunk row = *(const chunk *)(x + 8 * group * TILE.x.pitch);
                TW_UNROLL
                for (int step = 0; step < 4; step++) {
                    const int i = step % 2 * 2, j = step / 2 * 2;
                    tw_mma(sums[group][i / 2], {w[i][j], w[i + 1][j], w[i][j + 1], w[i + 1][j + 1]},
                           {row.at[j], row.at[j + 1]});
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
                const int row = 8 * group + 2 * t() + i % 2;
                to[(row * TILE.slices + slice()) * TILE.sum_pitch + column(i / 2)] = sums[group][i / 4][i % 4];
            }
        }
    }
};
