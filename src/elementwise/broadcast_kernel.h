/* The loop around a formula on the CPU, for an operator's cpu.c. */
#pragma once

#include "core/cpu.h"
#include "elementwise/broadcast_formula.h"
#include "elementwise/broadcast_rows.h"
#include "formats/floats.h"

typedef void tw_formula(tw_vf *values, tw_phase phase);

enum { TW_PREFETCH_BYTES = 1024 };

TW_INLINE void tw_load_operands(tw_vf *values, const tw_row *row, uint32_t set, int64_t i, int32_t dtype)
{
    TW_UNROLL
    for (int k = 0; k < TW_MAX_OPERANDS; k++)
        if (tw_has(set, k))
            values[k] = tw_load_as_float(row->data[k], i & row->masks[k], dtype);
}

TW_INLINE void tw_prefetch_operands(const tw_row *row, uint32_t set, int64_t bytes)
{
    TW_UNROLL
    for (int k = 0; k < TW_MAX_OPERANDS; k++)
        if (tw_has(set, k))
            __builtin_prefetch((void *)((uintptr_t)row->data[k] + (uintptr_t)bytes + TW_PREFETCH_BYTES));
}

TW_INLINE void tw_apply_along_row(const tw_row *restrict row, tw_roles roles, tw_formula *formula, int32_t dtype)
{
    tw_vf values[TW_MAX_VALUES] = {0};
    for (int64_t i = 0; i < row->length; i += TW_LANES) {
        if (i == 0 || row->coefficients_vary) {
            tw_load_operands(values, row, roles.coefficients, i, dtype);
            formula(values, TW_PREPARE);
        }
        if (i * tw_float_bytes(dtype) % 64 == 0)
            tw_prefetch_operands(row, roles.streamed | roles.written, i * tw_float_bytes(dtype));
        tw_load_operands(values, row, roles.streamed, i, dtype);
        formula(values, TW_APPLY);
        TW_UNROLL
        for (int k = 0; k < TW_MAX_OPERANDS; k++)
            if (tw_has(roles.written, k))
                tw_store_from_float(row->data[k], i, dtype, values[k]);
    }
}

#define TW_DEFINE_CPU_KERNEL(op)                                                                                       \
    void TW_PER_ISA(tw_##op##_row)(const tw_row *restrict row)                                                         \
    {                                                                                                                  \
        if (row->dtype == TW_FLOAT32)                                                                                  \
            tw_apply_along_row(row, tw_##op##_roles(), tw_##op##_evaluate, TW_FLOAT32);                                \
        else if (row->dtype == TW_FLOAT16)                                                                             \
            tw_apply_along_row(row, tw_##op##_roles(), tw_##op##_evaluate, TW_FLOAT16);                                \
        else                                                                                                           \
            tw_apply_along_row(row, tw_##op##_roles(), tw_##op##_evaluate, TW_BFLOAT16);                               \
    }
