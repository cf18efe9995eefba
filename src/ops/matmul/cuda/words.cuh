/* 32-bit words of codes, and of bf16 pairs. */
#pragma once

#include "formats/codes.h"
#include "ops/matmul/cuda/ptx.cuh"

#include <type_traits>

template <int32_t DTYPE>
constexpr int tw_bits_of = DTYPE == TW_FLOAT32                           ? 32
                           : DTYPE == TW_FLOAT16 || DTYPE == TW_BFLOAT16 ? 16
                           : DTYPE == TW_FLOAT4_E2M1                     ? 4
                                                                         : 8;

constexpr uint32_t TW_UNIT_SCALE_CODE = 127;

/* The word that the first `count` of these elements would make if they were contiguous, filled up with zeros. */
template <int BITS>
static __device__ __forceinline__ uint32_t tw_gather_word(const void *data, int64_t offset, int64_t step, int count)
{
    using element = std::conditional_t<BITS == 32, uint32_t, std::conditional_t<BITS == 16, uint16_t, uint8_t>>;
    uint32_t word = 0;
    TW_UNROLL
    for (int i = 0; i < 32 / BITS; i++, offset += step)
        if (i < count)
            word |= (BITS == 4 ? tw_code_at(data, offset, TW_FLOAT4_E2M1) : ((const element *)data)[offset])
                    << i * BITS;
    return word;
}

/* Truncates. */
static __device__ __forceinline__ uint32_t tw_bf16_pair(float low, float high)
{
    return tw_permute(tw_bits(low), tw_bits(high), 0x7632);
}

/* Two bytes, from the eight of `low` and `high`, sign-extended into the halves of a word. */
static __device__ __forceinline__ uint32_t tw_spread_bytes(uint32_t low, uint32_t high, int first, int second)
{
    return tw_permute(low, high, 0x8080 | first * 0x11 | second * 0x1100);
}

/* Codes 2 * pair and 2 * pair + 1 of consecutive words, spread for tw_decode_pair. */
template <int BITS>
static __device__ __forceinline__ uint32_t tw_spread_neighbours(const uint32_t *words, int pair)
{
    if (BITS == 8)
        return tw_spread_bytes(words[pair / 2], 0, pair % 2 * 2, pair % 2 * 2 + 1);
    return tw_spread_bytes(words[pair / 4] & 0x0f0f0f0f, words[pair / 4] >> 4 & 0x0f0f0f0f, pair % 4, pair % 4 + 4);
}

/* Code `index` of each half of a word, spread for tw_decode_pair. */
template <int BITS>
static __device__ __forceinline__ uint32_t tw_spread_halves(uint32_t word, int index)
{
    return BITS == 8 ? tw_spread_bytes(word, 0, index, index + 2) : word >> 4 * index & 0x000f000f;
}

/*
 * The exact bf16 values of two codes. E2M1 and E4M3FN move their fields to bf16's places, which keeps subnormals
 * subnormal, and a multiplication then corrects the bias. Other formats look their codes up.
 */
template <int32_t DTYPE>
static __device__ __forceinline__ uint32_t tw_decode_pair(uint32_t spread, const uint16_t *table)
{
    if (DTYPE == TW_FLOAT4_E2M1) /* One copy of the code gives the sign, and the other the rest. */
        return tw_multiply_bf16x2(spread * (1 << 12 | 1 << 6) & 0x81c081c0, (127 + 126) * 0x00800080);
    if (DTYPE == TW_FLOAT8_E4M3FN) {
        const uint32_t fields = spread << 4 & 0x87f087f0, nan_carries = (fields + 0x00100010) & 0x08000800;
        return tw_multiply_bf16x2(fields + nan_carries * 15, (127 + 120) * 0x00800080);
    }
    return table[spread & 0xff] | (uint32_t)table[spread >> 16 & 0xff] << 16;
}
