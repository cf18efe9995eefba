#include "formats/floats.h"
#include "ops/convert/formula.h"
#include "ops/convert/kernels.h"

enum { CACHE_LINE = 64 };

/* Calls a function with the dtype as a constant, for its last argument. */
#define WITH_FLOAT_DTYPE(dtype, function, ...)                                                                         \
    ((dtype) == TW_FLOAT32   ? function(__VA_ARGS__, TW_FLOAT32)                                                       \
     : (dtype) == TW_FLOAT16 ? function(__VA_ARGS__, TW_FLOAT16)                                                       \
                             : function(__VA_ARGS__, TW_BFLOAT16))

TW_INLINE tw_vu load_bits(const uint32_t *from)
{
    tw_vu bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

TW_INLINE void store_bits(uint32_t *to, tw_vu bits) { memcpy(to, &bits, sizeof bits); }

/* The even and the odd among 2 * TW_LANES elements. Two bf16 fill a lane, so they part without a shuffle. */
TW_INLINE void load_even_and_odd(const void *data, int64_t index, int32_t dtype, tw_vf *even, tw_vf *odd)
{
    if (dtype == TW_BFLOAT16 && TW_LANES > 1) {
        tw_vu pairs;
        memcpy(&pairs, (const uint16_t *)data + index, sizeof pairs);
        *even = tw_from_bits(pairs << 16);
        *odd = tw_from_bits(pairs & 0xffff0000);
    } else {
        tw_deinterleave(tw_load_as_float(data, index, dtype), tw_load_as_float(data, index + TW_LANES, dtype), even,
                        odd);
    }
}

/* 2 * TW_LANES elements by the quickest way, which for bf16 gives the even and the odd ones. */
TW_INLINE void load_two(const void *data, int64_t index, int32_t dtype, tw_vf *a, tw_vf *b)
{
    if (dtype == TW_BFLOAT16)
        load_even_and_odd(data, index, dtype, a, b);
    else
        *a = tw_load_as_float(data, index, dtype), *b = tw_load_as_float(data, index + TW_LANES, dtype);
}

TW_INLINE tw_vu lane_maxima(const void *floats, int64_t first, int32_t dtype)
{
    tw_vu amax = tw_splat_u(0);
    TW_UNROLL
    for (int i = 0; i < TW_MX_GROUP; i += 2 * TW_LANES) {
        tw_vf a, b;
        load_two(floats, first + i, dtype, &a, &b);
        amax = tw_mx_widen_amax(i ? tw_mx_widen_amax(amax, a) : tw_bits(tw_abs(a)), b);
    }
    return amax;
}

/* Reduces TW_LANES vectors at once, which costs three operations each: lane i of the result is vector i's maximum. */
TW_INLINE tw_vu largest_of_each(tw_vu *vectors)
{
    TW_UNROLL
    for (int left = TW_LANES / 2; left > 0; left /= 2) {
        TW_UNROLL
        for (int i = 0; i < left; i++) {
            tw_vf even, odd;
            tw_deinterleave(tw_from_bits(vectors[2 * i]), tw_from_bits(vectors[2 * i + 1]), &even, &odd);
            vectors[i] = tw_max_u(tw_bits(even), tw_bits(odd));
        }
    }
    return vectors[0];
}

TW_INLINE void measure_groups_of(const void *floats, int64_t count, uint32_t *amax, int32_t dtype)
{
    const int64_t groups = count / TW_MX_GROUP;
    for (int64_t first = 0; first < groups; first += TW_LANES) {
        tw_vu maxima[TW_LANES];
        TW_UNROLL
        for (int i = 0; i < TW_LANES; i++)
            maxima[i] = lane_maxima(floats, tw_min64(first + i, groups - 1) * TW_MX_GROUP, dtype);
        store_bits(amax + first, largest_of_each(maxima));
    }
}

static void measure_groups(const tw_conversion *c, const void *floats, int64_t count, uint32_t *amax)
{
    WITH_FLOAT_DTYPE(c->float_dtype, measure_groups_of, floats, count, amax);
}

TW_INLINE void measure_columns_of(const void *floats, int64_t pitch, int64_t rows, int64_t count, uint32_t *amax,
                                  int32_t dtype)
{
    for (int64_t i = 0; i < count; i += 2 * TW_LANES) {
        tw_vu first = tw_splat_u(0), second = first;
        for (int64_t row = 0; row < rows; row++) {
            tw_vf a, b;
            load_two(floats, row * pitch + i, dtype, &a, &b);
            first = tw_mx_widen_amax(first, a), second = tw_mx_widen_amax(second, b);
        }
        tw_vf a = tw_from_bits(first), b = tw_from_bits(second);
        if (dtype == TW_BFLOAT16)
            tw_interleave(a, b, &a, &b);
        store_bits(amax + i, tw_bits(a));
        store_bits(amax + i + TW_LANES, tw_bits(b));
    }
}

static void measure_columns(const tw_conversion *c, const void *floats, int64_t rows, int64_t count, uint32_t *amax)
{
    WITH_FLOAT_DTYPE(c->float_dtype, measure_columns_of, floats, c->along.stride.floats, rows, count, amax);
}

static void choose_scales(const tw_conversion *c, const uint32_t *amax, int64_t count, uint8_t *scales, float *factors)
{
    const int32_t dtype = c->code_dtype, rule = c->scale_rule;
    for (int64_t first = 0; first < count; first += 4 * TW_LANES) {
        tw_vi codes[4] = {0};
        for (int64_t part = 0, i = first; part < 4 && i < count; part++, i += TW_LANES) {
            const tw_vu code = tw_mx_scale_code(load_bits(amax + i), dtype, rule);
            tw_store(factors + i, tw_mx_inverse_scale(code));
            codes[part] = (tw_vi)code;
        }
        tw_store4_u8(scales + first, codes);
    }
}

static void decode_scales(const uint8_t *scales, int64_t count, float *factors)
{
    for (int64_t i = 0; i < count; i += TW_LANES)
        tw_store(factors + i, tw_decode_e8m0(tw_load_u8(scales + i)));
}

/* What a loop is compiled for. */
typedef struct variant {
    bool to_codes;
    tw_scaling scaling;
    int32_t code_dtype, rounding;
} variant;

/* The factors of a vector that is `offset` elements past `first`, a multiple of the group or within one. */
TW_INLINE tw_vf factors_at(const tw_convert_run *run, uint64_t first, uint64_t offset, tw_scaling scaling)
{
    if (scaling == TW_UNSCALED)
        return tw_splat(1);
    return scaling == TW_BY_GROUP ? tw_splat(run->factors[first / TW_MX_GROUP + offset / TW_MX_GROUP])
                                  : tw_load(run->factors + first + offset);
}

TW_INLINE tw_vu code_of(tw_vf x, tw_vf factor, variant v)
{
    return v.scaling == TW_UNSCALED ? tw_encode_code(x, v.code_dtype)
                                    : tw_mx_element_code(x, factor, v.code_dtype, v.rounding);
}

/* A byte of codes in each lane. */
TW_INLINE tw_vu encode_bytes(const tw_convert_run *run, int64_t first, int64_t offset, variant v, int32_t dtype)
{
    tw_vf even, odd, even_factor = factors_at(run, first, offset, v.scaling), odd_factor = even_factor;
    if (!tw_is_4bit(v.code_dtype))
        return code_of(tw_load_as_float(run->floats, first + offset, dtype), even_factor, v);
    load_even_and_odd(run->floats, first + offset, dtype, &even, &odd);
    if (v.scaling == TW_BY_ELEMENT)
        load_even_and_odd(run->factors, first + offset, TW_FLOAT32, &even_factor, &odd_factor);
    return code_of(even, even_factor, v) | code_of(odd, odd_factor, v) << 4;
}

/* Asks for a later run's floats, so that memory stays busy while this one works from the cache. */
TW_INLINE void prefetch_ahead(const tw_convert_run *run, int64_t first, int64_t count, int32_t dtype)
{
    if (TW_LANES == 1)
        return;
    const uintptr_t start =
        (uintptr_t)run->floats + (uintptr_t)(run->lookahead + first) * (uintptr_t)tw_float_bytes(dtype);
    TW_UNROLL
    for (int64_t byte = 0; byte < count * tw_float_bytes(dtype); byte += CACHE_LINE)
        __builtin_prefetch((const void *)(start + (uintptr_t)byte), 0, 2);
}

/* Only runs across the blocks leave gaps between their codes, at which the hardware's prefetcher stops. */
TW_INLINE void prefetch_codes(const tw_convert_run *run, const uint8_t *codes, variant v)
{
    if (TW_LANES > 1 && v.scaling == TW_BY_ELEMENT)
        __builtin_prefetch((const void *)((uintptr_t)codes + (uintptr_t)run->code_lookahead));
}

TW_INLINE void encode(const tw_convert_run *run, variant v, int32_t dtype)
{
    const int per_byte = tw_is_4bit(v.code_dtype) ? 2 : 1, per_vector = per_byte * TW_LANES;
    uint8_t *to = run->codes;
    for (int64_t first = 0; first < run->count; first += 4 * per_vector, to += 4 * TW_LANES) {
        prefetch_ahead(run, first, 4 * per_vector, dtype);
        prefetch_codes(run, to, v);
        tw_vi bytes[4];
        TW_UNROLL
        for (int part = 0; part < 4; part++)
            bytes[part] = (tw_vi)encode_bytes(run, first, part * per_vector, v, dtype);
        tw_store4_u8(to, bytes);
    }
}

/* A value has at most four significant bits, so a NaN has nothing in its lower half for rounding to carry from. */
TW_INLINE void store_decoded(void *floats, int64_t index, int32_t dtype, tw_vf x)
{
    if (dtype == TW_BFLOAT16)
        tw_store_high_u16((uint16_t *)floats + index, tw_bits(x) + 0x7fff + (tw_bits(x) >> 16 & 1));
    else
        tw_store_from_float(floats, index, dtype, x);
}

TW_INLINE void decode(const tw_convert_run *run, variant v, int32_t dtype)
{
    const uint8_t *from = run->codes;
    for (int64_t first = 0; first < run->count; first += 2 * TW_LANES) {
        prefetch_ahead(run, first, 2 * TW_LANES, dtype);
        prefetch_codes(run, from, v);
        tw_vf values[2];
        tw_load_decoded_pair(from, v.code_dtype, &values[0], &values[1]);
        from += tw_is_4bit(v.code_dtype) ? TW_LANES : 2 * TW_LANES;
        TW_UNROLL
        for (int part = 0; part < 2; part++) {
            if (v.scaling != TW_UNSCALED)
                values[part] *= factors_at(run, first, part * TW_LANES, v.scaling);
            store_decoded(run->floats, first + part * TW_LANES, dtype, values[part]);
        }
    }
}

TW_INLINE void convert_floats(const tw_conversion *c, tw_convert_run run, variant v)
{
    if (v.to_codes)
        WITH_FLOAT_DTYPE(c->float_dtype, encode, &run, v);
    else
        WITH_FLOAT_DTYPE(c->float_dtype, decode, &run, v);
}

TW_INLINE void convert_4bit(const tw_conversion *c, const tw_convert_run *run, variant v)
{
    if (!v.to_codes || v.scaling == TW_UNSCALED || c->rounding == TW_MX_RINT)
        convert_floats(c, *run, v);
    else /* The rarer roundings share one loop. */
        convert_floats(c, *run, (variant){true, v.scaling, v.code_dtype, c->rounding});
}

TW_INLINE void convert_codes(const tw_conversion *c, const tw_convert_run *run, bool to_codes, tw_scaling scaling)
{
    if (c->code_dtype == TW_FLOAT8_E4M3FN)
        convert_floats(c, *run, (variant){to_codes, scaling, TW_FLOAT8_E4M3FN, TW_MX_RINT});
    else if (c->code_dtype == TW_FLOAT8_E5M2)
        convert_floats(c, *run, (variant){to_codes, scaling, TW_FLOAT8_E5M2, TW_MX_RINT});
    else if (c->code_dtype == TW_FLOAT4_E2M1)
        convert_4bit(c, run, (variant){to_codes, scaling, TW_FLOAT4_E2M1, TW_MX_RINT});
    else if (c->code_dtype == TW_FLOAT4_E1M2 || scaling != TW_UNSCALED)
        convert_4bit(c, run, (variant){to_codes, scaling, TW_FLOAT4_E1M2, TW_MX_RINT});
    else if (c->code_dtype == TW_HIFLOAT8 || to_codes)
        convert_floats(c, *run, (variant){to_codes, scaling, TW_HIFLOAT8, TW_MX_RINT});
    else
        convert_floats(c, *run, (variant){to_codes, scaling, TW_FLOAT8_E8M0, TW_MX_RINT});
}

TW_INLINE void convert_scaled(const tw_conversion *c, const tw_convert_run *run, bool to_codes)
{
    if (run->scaling == TW_UNSCALED)
        convert_codes(c, run, to_codes, TW_UNSCALED);
    else if (run->scaling == TW_BY_GROUP)
        convert_codes(c, run, to_codes, TW_BY_GROUP);
    else
        convert_codes(c, run, to_codes, TW_BY_ELEMENT);
}

static void convert(const tw_conversion *c, const tw_convert_run *run)
{
    if (c->to_codes)
        convert_scaled(c, run, true);
    else
        convert_scaled(c, run, false);
}

const tw_convert_kernels TW_PER_ISA(tw_convert) = {measure_groups, measure_columns, choose_scales, decode_scales,
                                                   convert};
