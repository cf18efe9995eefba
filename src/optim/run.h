/* What the optimizers' CPU kernels share. */
#pragma once

#include "optim/job.h"

/* Defines `name`, which holds for each dtype a tw_run_kernel that calls body(state, run, dtype, ...). */
#define TW_KERNEL_FOR(dtype, name, body, ...)                                                                          \
    static void name##_##dtype(void *state, const tw_run *run) { body(state, run, dtype, __VA_ARGS__); }
#define TW_KERNELS(name, body, ...)                                                                                    \
    TW_KERNEL_FOR(TW_FLOAT32, name, body, __VA_ARGS__)                                                                 \
    TW_KERNEL_FOR(TW_FLOAT16, name, body, __VA_ARGS__)                                                                 \
    TW_KERNEL_FOR(TW_BFLOAT16, name, body, __VA_ARGS__)                                                                \
    static tw_run_kernel *const name[] = {NULL, name##_TW_FLOAT32, name##_TW_FLOAT16, name##_TW_BFLOAT16}

TW_INLINE int32_t tw_param_dtype(const tw_chunk *chunk) { return chunk->list->operands[TW_PARAM][chunk->entry].dtype; }

/*
 * Asks for the element some way past `at`. The hardware's prefetcher stops at each page and falls behind while a
 * kernel computes. A prefetch cannot fault, so the end of the array does not matter.
 */
TW_INLINE void tw_prefetch_ahead(const void *data, int64_t at, int64_t element_bytes)
{
    enum { ELEMENTS_AHEAD = 512 };
    if (TW_LANES > 1)
        __builtin_prefetch((const void *)((uintptr_t)data + (uintptr_t)((at + ELEMENTS_AHEAD) * element_bytes)));
}

/* For the parameter, its gradient and this many float32 states. */
TW_INLINE void tw_prefetch_run(const tw_run *run, int64_t at, int32_t dtype, int states)
{
    TW_UNROLL
    for (int operand = 0; operand < TW_FIRST_STATE + states; operand++)
        tw_prefetch_ahead(run->at[operand], at, operand < TW_FIRST_STATE ? tw_float_bytes(dtype) : 4);
}
