/* Neighbouring fp32, fp16 or bf16 elements that a CUDA thread moves in one access, and sees as fp32. */
#pragma once

#include "core/launch.cuh"
#include "formats/floats.h"

#include <type_traits>

template <int DTYPE>
using tw_float_storage = std::conditional_t<DTYPE == TW_FLOAT32, float, uint16_t>;

template <int DTYPE, int COUNT>
using tw_float_pack = tw_pack<tw_float_storage<DTYPE>, COUNT>;

/* The pack that starts at this element, which must be aligned for it. */
template <int DTYPE, int COUNT>
static __device__ __forceinline__ tw_float_pack<DTYPE, COUNT> &tw_float_pack_at(void *data, int64_t index)
{
    return *reinterpret_cast<tw_float_pack<DTYPE, COUNT> *>(static_cast<tw_float_storage<DTYPE> *>(data) + index);
}

/* Rounds to nearest even. */
template <int DTYPE, int COUNT>
static __device__ __forceinline__ tw_float_pack<DTYPE, COUNT> tw_narrow_pack(const float (&values)[COUNT])
{
    tw_float_pack<DTYPE, COUNT> pack;
#ifdef __CUDA_ARCH__
    if constexpr (DTYPE != TW_FLOAT32 && COUNT % 2 == 0) {
        uint32_t pairs[COUNT / 2];
        TW_UNROLL
        for (int i = 0; i < COUNT / 2; i++)
            if (DTYPE == TW_BFLOAT16)
                asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(values[2 * i + 1]), "f"(values[2 * i]));
            else
                asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(values[2 * i + 1]), "f"(values[2 * i]));
        memcpy(&pack, pairs, sizeof pack);
    } else
#endif
    {
        TW_UNROLL
        for (int i = 0; i < COUNT; i++)
            tw_store_from_float(pack.at, i, DTYPE, values[i]);
    }
    return pack;
}

/* Calls `work` with the dtype as a compile-time constant. */
template <class Work>
static tw_status tw_with_float_dtype(int32_t dtype, Work work)
{
    if (dtype == TW_FLOAT32)
        return work(std::integral_constant<int, TW_FLOAT32>());
    if (dtype == TW_FLOAT16)
        return work(std::integral_constant<int, TW_FLOAT16>());
    return work(std::integral_constant<int, TW_BFLOAT16>());
}
