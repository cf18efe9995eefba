/* What operators ask of a tensor of 8-bit or 4-bit codes. */
#pragma once

#include "core/check.h"

#define TW_MX_ELEMENT_DTYPES                                                                                           \
    (TW_DTYPE_SET(TW_FLOAT8_E4M3FN) | TW_DTYPE_SET(TW_FLOAT8_E5M2) | TW_DTYPE_SET(TW_FLOAT4_E2M1) |                    \
     TW_DTYPE_SET(TW_FLOAT4_E1M2))
#define TW_ELEMENT_DTYPES (TW_MX_ELEMENT_DTYPES | TW_DTYPE_SET(TW_HIFLOAT8))

/* A 4-bit tensor, whose rank and extents may be unknown, has a last axis of even extent. Other dtypes pass. */
tw_status tw_check_even_extent(tw_operand operand);

/* That, and each pair along the last axis is one byte. The operand has passed tw_check_tensor. */
tw_status tw_check_whole_bytes(tw_operand operand);
