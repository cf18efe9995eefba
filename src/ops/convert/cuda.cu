/*
 * Where floats and codes are contiguous and aligned in the same direction, a thread moves packs of eight elements.
 * Any other layout goes element by element.
 */
#include "formats/float_pack.cuh"
#include "ops/convert/conversion.h"
#include "ops/convert/formula.h"

namespace
{
constexpr int THREADS = 256, PACK = 8, PACKS_PER_GROUP = TW_MX_GROUP / PACK;

#define KERNEL __global__ __launch_bounds__(THREADS) void
#define DEVICE __device__ __forceinline__

/* Threads are numbered over a grid of planes, lines and steps along a line. */
struct thread_grid {
    int64_t steps, lines, count;
    int step_length, line_width; /* The elements in a step, and the lines that count as one. */
    bool lines_first;            /* Neighbouring threads take neighbouring lines. */
};

struct place {
    tw_offsets at;
    int64_t position;
};

/* Dividing 64-bit integers takes a long routine, which nearly every tensor can do without. */
DEVICE int64_t quotient(int64_t a, int64_t b) { return (a | b) >> 32 ? a / b : (int64_t)((uint32_t)a / (uint32_t)b); }

DEVICE place place_of(const tw_conversion &c, const thread_grid &grid, int64_t thread)
{
    const int64_t inner_count = grid.lines_first ? grid.lines : grid.steps;
    const int64_t outer_count = grid.lines_first ? grid.steps : grid.lines;
    const int64_t rest = thread < inner_count ? 0 : quotient(thread, inner_count);
    const int64_t plane = rest < outer_count ? 0 : quotient(rest, outer_count);
    const int64_t inner = thread - rest * inner_count, outer = rest - plane * outer_count;
    const int64_t position = (grid.lines_first ? outer : inner) * grid.step_length;
    return {tw_locate(&c, plane, (grid.lines_first ? inner : outer) * grid.line_width, position), position};
}

DEVICE int64_t block_at(const tw_conversion &c, int64_t position)
{
    return c.blocksize == TW_MX_GROUP ? (int64_t)((uint64_t)position / TW_MX_GROUP) : quotient(position, c.blocksize);
}

DEVICE float scale_at(const tw_conversion &c, int64_t line_offset, int64_t block)
{
    return tw_decode_e8m0(c.scales[line_offset + tw_scale_offset(&c, block)]);
}

/* Chooses and stores a block's scale, and returns its inverse. */
DEVICE float settle_scale(const tw_conversion &c, int32_t dtype, uint32_t amax, int64_t line_offset, int64_t block,
                          bool stores = true)
{
    const uint32_t code = tw_mx_scale_code(amax, dtype, c.scale_rule);
    if (stores)
        tw_store_scale(&c, line_offset, block, code);
    return tw_mx_inverse_scale(code);
}

using floats = tw_float_pack<TW_FLOAT32, PACK>;

/* The float dtype costs one uniform branch for each pack, which is not worth a kernel apiece. */
template <int DTYPE>
DEVICE floats load_floats_of(const tw_conversion &c, int64_t offset)
{
    const auto stored = tw_float_pack_at<DTYPE, PACK>(c.floats, offset);
    floats wide;
    TW_UNROLL
    for (int i = 0; i < PACK; i++)
        wide.at[i] = tw_load_as_float(stored.at, i, DTYPE);
    return wide;
}

DEVICE floats load_floats(const tw_conversion &c, int64_t offset)
{
    if (c.float_dtype == TW_FLOAT32)
        return load_floats_of<TW_FLOAT32>(c, offset);
    return c.float_dtype == TW_FLOAT16 ? load_floats_of<TW_FLOAT16>(c, offset) : load_floats_of<TW_BFLOAT16>(c, offset);
}

DEVICE void store_floats(const tw_conversion &c, int64_t offset, const floats &wide)
{
    if (c.float_dtype == TW_FLOAT32)
        tw_float_pack_at<TW_FLOAT32, PACK>(c.floats, offset) = wide;
    else if (c.float_dtype == TW_FLOAT16)
        tw_float_pack_at<TW_FLOAT16, PACK>(c.floats, offset) = tw_narrow_pack<TW_FLOAT16>(wide.at);
    else
        tw_float_pack_at<TW_BFLOAT16, PACK>(c.floats, offset) = tw_narrow_pack<TW_BFLOAT16>(wide.at);
}

/* The eight codes of a pack, as one or two words. */
template <int32_t DTYPE>
struct code_pack {
    static constexpr int BITS = DTYPE == TW_FLOAT4_E2M1 || DTYPE == TW_FLOAT4_E1M2 ? 4 : 8, PER_WORD = 32 / BITS;
    using words = tw_pack<uint32_t, PACK / PER_WORD>;

    static DEVICE words &at(const tw_conversion &c, int64_t offset) { return ((words *)c.codes)[offset >> 3]; }

    static DEVICE float decode(const words &pack, int i)
    {
        return tw_decode_code(pack.at[i / PER_WORD] >> i % PER_WORD * BITS & 0xff, DTYPE);
    }

    template <class CodeOf>
    static DEVICE void store(const tw_conversion &c, int64_t offset, CodeOf code_of)
    {
        words pack = {};
        TW_UNROLL
        for (int i = 0; i < PACK; i++)
            pack.at[i / PER_WORD] |= code_of(i) << i % PER_WORD * BITS;
        at(c, offset) = pack;
    }

    static DEVICE void quantize(const tw_conversion &c, int64_t offset, const floats &x, const floats &inverse_scales)
    {
        if (BITS == 8 || c.rounding == TW_MX_RINT)
            store(c, offset,
                  [&](int i) { return tw_mx_element_code(x.at[i], inverse_scales.at[i], DTYPE, TW_MX_RINT); });
        else
            store(c, offset,
                  [&](int i) { return tw_mx_element_code(x.at[i], inverse_scales.at[i], DTYPE, c.rounding); });
    }
};

DEVICE floats repeated(float x) { return {{x, x, x, x, x, x, x, x}}; }

template <int32_t DTYPE>
KERNEL decode_packs(const __grid_constant__ tw_conversion c, const thread_grid grid)
{
    for (int64_t thread = tw_thread_index(); thread < grid.count; thread += tw_thread_count()) {
        const place here = place_of(c, grid, thread);
        const auto pack = code_pack<DTYPE>::at(c, here.at.codes);
        floats y = repeated(1);
        if (c.scales && !grid.lines_first) {
            y = repeated(scale_at(c, here.at.scales, block_at(c, here.position)));
        } else if (c.scales) {
            const int64_t block = block_at(c, here.position);
            TW_UNROLL
            for (int i = 0; i < PACK; i++)
                y.at[i] = scale_at(c, here.at.scales + i * c.across.stride.scales, block);
        }
        TW_UNROLL
        for (int i = 0; i < PACK; i++)
            y.at[i] *= code_pack<DTYPE>::decode(pack, i);
        store_floats(c, here.at.floats, y);
    }
}

template <int32_t DTYPE>
KERNEL encode_packs(const __grid_constant__ tw_conversion c, const thread_grid grid)
{
    for (int64_t thread = tw_thread_index(); thread < grid.count; thread += tw_thread_count()) {
        const place here = place_of(c, grid, thread);
        const floats x = load_floats(c, here.at.floats);
        code_pack<DTYPE>::store(c, here.at.codes, [&](int i) { return tw_encode_code(x.at[i], DTYPE); });
    }
}

/* Four neighbouring threads share a block of 32. A warp loops as one, so that all its lanes reach the shuffles. */
template <int32_t DTYPE>
KERNEL quantize_packs_along(const __grid_constant__ tw_conversion c, const thread_grid grid)
{
    for (int64_t thread = tw_thread_index(); thread - threadIdx.x % TW_WARP < grid.count; thread += tw_thread_count()) {
        const place here = place_of(c, grid, tw_min64(thread, grid.count - 1));
        const bool has_elements = thread < grid.count && here.position < c.along.extent;
        const floats x = has_elements ? load_floats(c, here.at.floats) : repeated(0);
        uint32_t amax = 0;
        TW_UNROLL
        for (int i = 0; i < PACK; i++)
            amax = tw_mx_widen_amax(amax, x.at[i]);
        TW_UNROLL
        for (int flipped = 1; flipped < PACKS_PER_GROUP; flipped *= 2)
            amax = tw_max_u(amax, __shfl_xor_sync(TW_WHOLE_WARP, amax, flipped));
        if (!has_elements)
            continue;
        const float inverse = settle_scale(c, DTYPE, amax, here.at.scales, here.position / TW_MX_GROUP,
                                           threadIdx.x % PACKS_PER_GROUP == 0);
        code_pack<DTYPE>::quantize(c, here.at.codes, x, repeated(inverse));
    }
}

/* A thread has a block of each of eight lines, or one long block, and reads them twice: the second time from cache. */
template <int32_t DTYPE>
KERNEL quantize_packs_twice(const __grid_constant__ tw_conversion c, const thread_grid grid)
{
    const int step = grid.lines_first ? 1 : PACK;
    for (int64_t thread = tw_thread_index(); thread < grid.count; thread += tw_thread_count()) {
        const place here = place_of(c, grid, thread);
        const int length = (int)tw_min64(c.blocksize, c.along.extent - here.position);
        uint32_t amax[PACK] = {};
#pragma unroll 4
        for (int row = 0; row < length; row += step) {
            const floats x = load_floats(c, here.at.floats + row * c.along.stride.floats);
            TW_UNROLL
            for (int i = 0; i < PACK; i++)
                amax[i] = tw_mx_widen_amax(amax[i], x.at[i]);
        }
        const int64_t block = block_at(c, here.position);
        floats inverses;
        if (grid.lines_first) {
            TW_UNROLL
            for (int i = 0; i < PACK; i++)
                inverses.at[i] = settle_scale(c, DTYPE, amax[i], here.at.scales + i * c.across.stride.scales, block);
        } else {
            TW_UNROLL
            for (int i = 1; i < PACK; i++)
                amax[0] = tw_max_u(amax[0], amax[i]);
            inverses = repeated(settle_scale(c, DTYPE, amax[0], here.at.scales, block));
        }
        for (int row = 0; row < length; row += step) {
            const tw_offsets at = tw_advance(here.at, c.along.stride, row);
            code_pack<DTYPE>::quantize(c, at.codes, load_floats(c, at.floats), inverses);
        }
    }
}

KERNEL decode_elements(const __grid_constant__ tw_conversion c, const thread_grid grid)
{
    for (int64_t thread = tw_thread_index(); thread < grid.count; thread += tw_thread_count()) {
        const place here = place_of(c, grid, thread);
        const float scale = c.scales ? scale_at(c, here.at.scales, block_at(c, here.position)) : 1;
        const float value = tw_decode_code(tw_code_at(c.codes, here.at.codes, c.code_dtype), c.code_dtype);
        tw_store_from_float(c.floats, here.at.floats, c.float_dtype, value * scale);
    }
}

/* A thread has a block of one line, or of the two that share bytes, so it meets each low nibble before the high one. */
KERNEL encode_blocks(const __grid_constant__ tw_conversion c, const thread_grid grid)
{
    for (int64_t thread = tw_thread_index(); thread < grid.count; thread += tw_thread_count()) {
        const place here = place_of(c, grid, thread);
        const int length = (int)tw_min64(c.blocksize, c.along.extent - here.position);
        for (int line = 0; line < grid.line_width; line++) {
            const tw_offsets start = tw_advance(here.at, c.across.stride, line);
            const auto element = [&](int i) {
                return tw_load_as_float(c.floats, start.floats + i * c.along.stride.floats, c.float_dtype);
            };
            uint32_t amax = 0;
            for (int i = 0; c.scales && i < length; i++)
                amax = tw_mx_widen_amax(amax, element(i));
            const float inverse =
                c.scales ? settle_scale(c, c.code_dtype, amax, start.scales, block_at(c, here.position)) : 1;
            for (int i = 0; i < length; i++) {
                const uint32_t code = c.scales ? tw_mx_element_code(element(i), inverse, c.code_dtype, c.rounding)
                                               : tw_encode_code(element(i), c.code_dtype);
                const int64_t offset = start.codes + i * c.along.stride.codes;
                if (!tw_is_4bit(c.code_dtype))
                    c.codes[offset] = (uint8_t)code;
                else
                    c.codes[offset >> 1] = (uint8_t)(offset & 1 ? c.codes[offset >> 1] | code << 4 : code);
            }
        }
    }
}

bool steps_by_packs(const tw_conversion_axis &axis)
{
    return axis.stride.floats % PACK == 0 && axis.stride.codes % PACK == 0;
}

bool has_packs(const tw_conversion &c, const tw_conversion_axis &inner, const tw_conversion_axis &other)
{
    bool aligned = (uintptr_t)c.floats % 16 == 0 && (uintptr_t)c.codes % (uintptr_t)tw_dtype_bits(c.code_dtype) == 0;
    for (int axis = 0; axis < c.outer_rank; axis++)
        aligned &= steps_by_packs(c.outer[axis]);
    return aligned && tw_is_contiguous_axis(&inner) && inner.extent % PACK == 0 && steps_by_packs(other);
}

struct launch {
    void (*kernel)(tw_conversion, thread_grid);
    int step_length, line_width;
    bool lines_first;
    int steps_together = 1; /* A line's steps are rounded up to a multiple of this. */
};

template <int32_t DTYPE>
launch launch_on_packs(const tw_conversion &c, bool across)
{
    if (!c.to_codes)
        return {decode_packs<DTYPE>, across ? 1 : PACK, across ? PACK : 1, across};
    if constexpr (DTYPE != TW_HIFLOAT8 && DTYPE != TW_FLOAT8_E8M0) {
        if (c.scales && !across && c.blocksize == TW_MX_GROUP)
            return {quantize_packs_along<DTYPE>, PACK, 1, false, PACKS_PER_GROUP};
        if (c.scales)
            return {quantize_packs_twice<DTYPE>, c.blocksize, across ? PACK : 1, across};
    }
    return {encode_packs < DTYPE == TW_FLOAT8_E8M0 ? TW_HIFLOAT8 : DTYPE >, PACK, 1, false};
}

launch choose_launch(const tw_conversion &c)
{
    const bool across = c.scales && has_packs(c, c.across, c.along);
    if (!across && !has_packs(c, c.along, c.across)) {
        const bool lines_first =
            c.across.extent > 1 && tw_abs64(c.across.stride.floats) < tw_abs64(c.along.stride.floats);
        const bool lines_share_bytes = tw_is_4bit(c.code_dtype) && c.along.stride.codes != 1;
        return c.to_codes ? launch{encode_blocks, c.blocksize, lines_share_bytes ? 2 : 1, lines_first}
                          : launch{decode_elements, 1, 1, lines_first};
    }
    switch (c.code_dtype) {
    case TW_FLOAT8_E4M3FN:
        return launch_on_packs<TW_FLOAT8_E4M3FN>(c, across);
    case TW_FLOAT8_E5M2:
        return launch_on_packs<TW_FLOAT8_E5M2>(c, across);
    case TW_FLOAT4_E2M1:
        return launch_on_packs<TW_FLOAT4_E2M1>(c, across);
    case TW_FLOAT4_E1M2:
        return launch_on_packs<TW_FLOAT4_E1M2>(c, across);
    case TW_HIFLOAT8:
        return launch_on_packs<TW_HIFLOAT8>(c, across);
    default:
        return launch_on_packs<TW_FLOAT8_E8M0>(c, across);
    }
}
} // namespace

tw_status tw_convert_on_cuda(const char *op, const tw_exec *exec, const tw_conversion *c)
{
    const launch chosen = choose_launch(*c);
    const int64_t steps = tw_round_up(tw_ceil_div(c->along.extent, chosen.step_length), chosen.steps_together);
    const int64_t lines = c->across.extent / chosen.line_width;
    const thread_grid grid = {
        steps, lines, steps * lines * c->planes, chosen.step_length, chosen.line_width, chosen.lines_first};
    return tw_launch(op, exec, chosen.kernel, {tw_ceil_div(grid.count, THREADS), THREADS}, *c, grid);
}
