/* What every optimizer's kernel works out before its elements, and how it stores a parameter. */
#pragma once

#include "formats/floats.h"

#include <math.h>

/* tw_step_controls, checked, with pointers to the device's data in place of tensors. */
typedef struct tw_controls {
    const float *lr_on_device, *grad_scale, *found_inf;
    float lr;
    bool maximize, stochastic_rounding, advance_steps;
} tw_controls;

/* A parameter's step count, and the seed of its dither. */
typedef struct tw_counter {
    void *steps;
    uint32_t seed;
    bool is_wide;
} tw_counter;

typedef struct tw_step {
    bool is_skipped, stochastic_rounding;
    float lr, grad_factor;
    uint64_t number; /* 1 for the first. */
    uint32_t dither_m, dither_v, dither_param;
} tw_step;

TW_INLINE uint32_t tw_hash(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

TW_INLINE bool tw_is_skipped(const tw_controls *controls) { return controls->found_inf && *controls->found_inf != 0; }

TW_INLINE tw_step tw_begin_step(const tw_controls *controls, tw_counter counter)
{
    tw_step step;
    step.is_skipped = tw_is_skipped(controls);
    step.stochastic_rounding = controls->stochastic_rounding;
    step.lr = controls->lr_on_device ? *controls->lr_on_device : controls->lr;
    step.grad_factor = (controls->maximize ? -1.0F : 1.0F) / (controls->grad_scale ? *controls->grad_scale : 1.0F);
    step.number = (uint64_t)(counter.is_wide ? *(const int64_t *)counter.steps : *(const int32_t *)counter.steps) + 1;

    /* Adding an irrational share of 2^32 at each step spreads an element's draws evenly over time. */
    step.dither_m = tw_hash(3 * counter.seed + 1) + (uint32_t)step.number * 0x6a09e667U;
    step.dither_v = tw_hash(3 * counter.seed + 2) + (uint32_t)step.number * 0x9e3779b9U;
    step.dither_param = tw_hash(3 * counter.seed + 3) + (uint32_t)step.number * 0xbb67ae85U;
    return step;
}

TW_INLINE void tw_end_step(const tw_controls *controls, tw_counter counter)
{
    if (!controls->advance_steps || tw_is_skipped(controls))
        return;
    if (counter.is_wide)
        *(int64_t *)counter.steps += *(int64_t *)counter.steps < INT64_MAX;
    else
        *(int32_t *)counter.steps += *(int32_t *)counter.steps < INT32_MAX;
}

/* 1 - beta^steps, by squaring: pow differs between C libraries and CUDA. */
TW_INLINE double tw_bias_correction(double beta, uint64_t steps)
{
    double power = 1;
    for (; steps; steps >>= 1, beta *= beta)
        power *= steps & 1 ? beta : 1;
    return 1 - power;
}

/* Adding one of a step's dithers to this gives random bits for the lanes from element `index` on; use the upper ones.
 */
#define TW_DITHER_SPACING 0xc13fa9a9U
TW_INLINE tw_vu tw_spread(uint32_t index) { return tw_lane_numbers() * TW_DITHER_SPACING + index * TW_DITHER_SPACING; }
TW_INLINE tw_vu tw_next_spread(tw_vu spread) { return spread + TW_LANES * TW_DITHER_SPACING; }

/* Both keep NaN, infinities, and finite values finite. */
TW_INLINE tw_vu tw_round_to_bf16_randomly(tw_vf x, tw_vu random)
{
    /* Arithmetic yields quiet NaNs, whose upper half is a NaN too. */
    const tw_mask has_room = tw_lt(tw_abs(x), tw_from_bits(tw_splat_u(0x7f7f0000)));
    return tw_select_u(has_room, tw_bits(x) + (random >> 16), tw_bits(x));
}

TW_INLINE tw_vf tw_round_to_f16_randomly(tw_vf x, tw_vu random)
{
    /* Subnormals are spaced as the first normal binade is, so they are rounded there. */
    const tw_vf size = tw_abs(x), smallest_normal = tw_splat(0x1p-14F);
    const tw_vf lift = tw_select(tw_lt(size, smallest_normal), smallest_normal, tw_splat(0));
    const tw_vf rounded = tw_from_bits((tw_bits(size + lift) + (random >> 19)) & ~0x1fffU) - lift;
    return tw_select(tw_lt(size, tw_splat(INFINITY)), tw_times_sign(tw_lesser(rounded, tw_splat(65504)), x), x);
}

TW_INLINE void tw_store_param(const tw_step *step, void *data, int64_t at, int32_t dtype, tw_vf value, tw_vu spread)
{
    if (dtype == TW_FLOAT32 || !step->stochastic_rounding)
        tw_store_from_float(data, at, dtype, value);
    else if (dtype == TW_FLOAT16)
        tw_store_f16((uint16_t *)data + at, tw_round_to_f16_randomly(value, spread + step->dither_param));
    else
        tw_store_high_u16((uint16_t *)data + at, tw_round_to_bf16_randomly(value, spread + step->dither_param));
}
