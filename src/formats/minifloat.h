/* The four small floats that are laid out like IEEE's: E4M3FN, E5M2, E2M1 and E1M2. A lane holds one code. */
#pragma once

#include "simd/half.h"
#include "simd/simd.h"

#include <tilewright/core.h>

#define TW_FLOAT_EXPONENT 0x7f800000U

typedef struct tw_minifloat {
    int sign_bit, fraction_bits;
    float smallest_normal, largest;
} tw_minifloat;

/* With a constant dtype, everything in this file folds to that format's own arithmetic. */
TW_INLINE tw_minifloat tw_minifloat_of(int32_t dtype)
{
    const tw_minifloat e4m3 = {7, 3, 0x1p-6f, 448}, e5m2 = {7, 2, 0x1p-14f, 57344};
    const tw_minifloat e2m1 = {3, 1, 1, 6}, e1m2 = {3, 2, 1, 1.75f};
    return dtype == TW_FLOAT8_E4M3FN ? e4m3 : dtype == TW_FLOAT8_E5M2 ? e5m2 : dtype == TW_FLOAT4_E2M1 ? e2m1 : e1m2;
}

TW_INLINE tw_vu tw_magnitude_code(tw_vu code, tw_minifloat format) { return code & ((1U << format.sign_bit) - 1); }

TW_INLINE tw_vf tw_with_code_sign(tw_vf magnitude, tw_vu code, int sign_bit)
{
    return tw_times_sign(magnitude, tw_from_bits(code << (31 - sign_bit)));
}

TW_INLINE tw_vu tw_code_sign(tw_vf x, int sign_bit) { return tw_bits(x) >> (31 - sign_bit) & 1U << sign_bit; }

/* Reads every code as finite. No step meets an fp32 subnormal, which would cost x86 a microcode assist. */
TW_INLINE tw_vf tw_decode_magnitude(tw_vu code, tw_minifloat format)
{
    const tw_vf as_normal = tw_from_bits((tw_magnitude_code(code, format) << (23 - format.fraction_bits)) +
                                         tw_float_bits(format.smallest_normal / 2));
    return tw_lesser(as_normal, as_normal + as_normal - format.smallest_normal);
}

/* The nearest code to a finite magnitude, ties to even. The caller clamps it to the format's range. */
TW_INLINE tw_vu tw_encode_magnitude(tw_vf magnitude, tw_minifloat format)
{
    const int dropped = 23 - format.fraction_bits;
    const uint32_t lowest = tw_float_bits(format.smallest_normal);
    const tw_vu binade = tw_max_u(tw_bits(magnitude) & TW_FLOAT_EXPONENT, tw_splat_u(lowest));
    /* The counter's last place is the format's step in this binade, and its low byte starts at the binade's offset. */
    const tw_vu counter = binade + (binade >> dropped) + (((uint32_t)dropped << 23) + (-(lowest >> dropped) & 0xff));
    return tw_bits(magnitude + tw_from_bits(counter)) & 0x7f;
}

/* NaN counts as larger than any limit. */
TW_INLINE tw_vf tw_clamped_magnitude(tw_vf x, float limit)
{
    return tw_from_bits(tw_min_u(tw_bits(tw_abs(x)), tw_bits(tw_splat(limit))));
}

/* The decoders ignore the bits above a code. */
TW_INLINE tw_vf tw_decode_e4m3(tw_vu code)
{
    const tw_vf magnitude = tw_decode_magnitude(code, tw_minifloat_of(TW_FLOAT8_E4M3FN));
    const tw_vf nan = tw_from_bits(tw_splat_u(0x7fc00000));
    return tw_with_code_sign(tw_select(tw_eq_u(code & 0x7f, tw_splat_u(0x7f)), nan, magnitude), code, 7);
}

TW_INLINE tw_vf tw_decode_e5m2(tw_vu code)
{
    const tw_vu finite = tw_bits(tw_decode_magnitude(code, tw_minifloat_of(TW_FLOAT8_E5M2)));
    const tw_mask is_special = tw_eq_u(code & 0x7c, tw_splat_u(0x7c));
    return tw_with_code_sign(tw_from_bits(tw_select_u(is_special, finite | TW_FLOAT_EXPONENT, finite)), code, 7);
}

TW_INLINE tw_vf tw_decode_e2m1(tw_vu code)
{
#if TW_LANES > 1
    static const float magnitudes[8] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
    return tw_with_code_sign(tw_lookup8(tw_load_table8(magnitudes), code), code, 3);
#else
    return tw_with_code_sign(tw_decode_magnitude(code, tw_minifloat_of(TW_FLOAT4_E2M1)), code, 3);
#endif
}

TW_INLINE tw_vf tw_decode_e1m2(tw_vu code)
{
    return tw_with_code_sign(tw_to_float((tw_vi)(code & 7)) * 0.25f, code, 3);
}

/* A plain cast: E4M3FN overflows to NaN and E5M2 to Inf. The 4-bit formats saturate, and encode NaN as 0. */
TW_INLINE tw_vu tw_encode_minifloat(tw_vf x, int32_t dtype)
{
    const tw_minifloat format = tw_minifloat_of(dtype);
    /* The values that the codes of overflow would have, were they finite. */
    const float limit = dtype == TW_FLOAT8_E4M3FN ? 480 : dtype == TW_FLOAT8_E5M2 ? 65536 : format.largest;
    const tw_vu code = tw_encode_magnitude(tw_clamped_magnitude(x, limit), format) | tw_code_sign(x, format.sign_bit);
    if (dtype == TW_FLOAT8_E4M3FN)
        return code;
    return tw_select_u(tw_is_nan(x), dtype == TW_FLOAT8_E5M2 ? code | 2 : tw_splat_u(0), code);
}
