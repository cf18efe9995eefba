/**
 * Conversions between floats and the 8-bit and 4-bit formats, MX quantization, and the layouts of quantized weights.
 *
 * "Float" below means float32, float16 or bfloat16. Every operator here takes any strides and empty tensors, needs no
 * workspace, and gives the same bits on every ISA, thread count and GPU (NaN payloads aside). An output must not share
 * memory with another operand.
 *
 * A 4-bit tensor must hold whole bytes: its last axis has an even extent and stride 1, and its other strides are even.
 *
 * The infer functions read only the inputs' dtypes and shapes and the attributes, and describe dense outputs:
 * y in outputs[0], and a quantization's mxscale in outputs[1].
 */
#ifndef TILEWRIGHT_FORMATS_H
#define TILEWRIGHT_FORMATS_H

#include <tilewright/core.h>

TW_BEGIN_C

/** Decodes every element, exactly in float32 and bfloat16, and to nearest even in float16. */
typedef struct tw_decode_args {
    size_t size;
    const tw_tensor *x; /**< E4M3FN, E5M2, E8M0, HiFloat8, E2M1 or E1M2. */
    const tw_tensor *y; /**< Output: a float tensor of x's shape. */
    int32_t dst_type;   /**< y's dtype. If it is 0, run takes y's own, and infer gives float32. */
} tw_decode_args;

TW_API tw_status tw_decode_infer(const tw_decode_args *args, tw_tensor *outputs);
TW_API tw_status tw_decode_plan(const tw_exec *exec, const tw_decode_args *args, tw_plan *plan);
TW_API tw_status tw_decode_run(const tw_exec *exec, const tw_decode_args *args);

/**
 * Casts every element, without scaling:
 *
 *     E4M3FN       to nearest even; magnitudes above 464 become NaN
 *     E5M2         to nearest even; magnitudes from 61440 become Inf
 *     E2M1, E1M2   to nearest even; saturating, and NaN becomes 0
 *     HiFloat8     to nearest, ties away from zero; magnitudes from 40960 become Inf
 */
typedef struct tw_encode_args {
    size_t size;
    const tw_tensor *x; /**< A float tensor. */
    const tw_tensor *y; /**< Output, of x's shape. */
    int32_t dst_type;   /**< y's dtype. If it is 0, run takes y's own; infer needs it. */
} tw_encode_args;

TW_API tw_status tw_encode_infer(const tw_encode_args *args, tw_tensor *outputs);
TW_API tw_status tw_encode_plan(const tw_exec *exec, const tw_encode_args *args, tw_plan *plan);
TW_API tw_status tw_encode_run(const tw_exec *exec, const tw_encode_args *args);

typedef enum tw_mx_rounding {
    TW_MX_RINT = 0,  /**< To nearest, ties to even. */
    TW_MX_ROUND = 1, /**< To nearest, ties away from zero. 4-bit types only. */
    TW_MX_FLOOR = 2, /**< Toward -Inf. 4-bit types only. */
} tw_mx_rounding;

/** How a block's scale follows from amax, its largest magnitude, and from the element type's largest value. */
typedef enum tw_mx_scale_rule {
    TW_MX_SCALE_FLOOR = 0, /**< OCP MX v1.0: 2^(floor(log2(amax)) - floor(log2(largest))). amax may saturate. */
    TW_MX_SCALE_CEIL = 1,  /**< The float32 quotient amax / largest, rounded up to a power of two. 8-bit types only. */
} tw_mx_scale_rule;

/**
 * MX quantization. Each run of blocksize elements along axis, the last of which may be short, shares one E8M0 scale
 * of at least 2^-127. An element is x / scale, rounded and saturated. A block that holds NaN or Inf gets scale code
 * 255 (NaN) and element codes 0.
 *
 * mxscale has one of two layouts, told apart by its rank:
 *
 *     paired   x's shape with ceil(blocks / 2) on axis, and a further last axis of 2. Block j is at j / 2 on axis and
 *              j % 2 on the last axis; an odd count is padded with code 0. This is what infer describes.
 *     flat     x's shape with the number of blocks on axis.
 */
typedef struct tw_dynamic_mx_quant_args {
    size_t size;
    const tw_tensor *x;       /**< A float tensor of rank 1 to 7. */
    const tw_tensor *y;       /**< Output: E4M3FN, E5M2, E2M1 or E1M2, of x's shape. */
    const tw_tensor *mxscale; /**< Output: E8M0. */
    int32_t axis;             /**< A negative one counts from the end. */
    int32_t round_mode;       /**< A tw_mx_rounding. */
    int32_t dst_type;         /**< y's dtype. If it is 0, run takes y's own; infer needs it. */
    int32_t blocksize;        /**< A multiple of 32, from 32 to 1024. The matmul takes 32. */
    int32_t scale_alg;        /**< A tw_mx_scale_rule. */
} tw_dynamic_mx_quant_args;

TW_API tw_status tw_dynamic_mx_quant_infer(const tw_dynamic_mx_quant_args *args, tw_tensor *outputs);
TW_API tw_status tw_dynamic_mx_quant_plan(const tw_exec *exec, const tw_dynamic_mx_quant_args *args, tw_plan *plan);
TW_API tw_status tw_dynamic_mx_quant_run(const tw_exec *exec, const tw_dynamic_mx_quant_args *args);

/**
 * The inverse: y = x * scale, rounded to nearest even. Scale code 0 is 2^-127, and 255 makes its whole block NaN.
 *
 * A gpt-oss checkpoint's blocks [..., K/32, 16] are an E2M1 x of [..., K], and its scales a flat mxscale.
 */
typedef struct tw_mx_dequant_args {
    size_t size;
    const tw_tensor *x;       /**< E4M3FN, E5M2, E2M1 or E1M2, of rank 1 to 7. */
    const tw_tensor *mxscale; /**< E8M0, paired or flat. */
    const tw_tensor *y;       /**< Output: a float tensor of x's shape. */
    int32_t axis;             /**< A negative one counts from the end. */
    int32_t blocksize;        /**< A multiple of 32, from 32 to 1024. */
    int32_t dst_type;         /**< y's dtype. If it is 0, run takes y's own, and infer gives float32. */
} tw_mx_dequant_args;

TW_API tw_status tw_mx_dequant_infer(const tw_mx_dequant_args *args, tw_tensor *outputs);
TW_API tw_status tw_mx_dequant_plan(const tw_exec *exec, const tw_mx_dequant_args *args, tw_plan *plan);
TW_API tw_status tw_mx_dequant_run(const tw_exec *exec, const tw_mx_dequant_args *args);

/**
 * Copies [..., R, C] to FRACTAL_NZ, [..., ceil(C / C0), ceil(R / 16), 16, C0], where C0 elements fill 32 bytes.
 * Element (r, c) goes to [c / C0, r / 16, r % 16, c % C0], and the padding is zero.
 */
typedef struct tw_nz_pack_args {
    size_t size;
    const tw_tensor *x; /**< uint8, E4M3FN, E5M2, HiFloat8, E2M1 or E1M2, of rank 2 to 6. */
    const tw_tensor *y; /**< Output, of x's dtype. */
} tw_nz_pack_args;

TW_API tw_status tw_nz_pack_infer(const tw_nz_pack_args *args, tw_tensor *outputs);
TW_API tw_status tw_nz_pack_plan(const tw_exec *exec, const tw_nz_pack_args *args, tw_plan *plan);
TW_API tw_status tw_nz_pack_run(const tw_exec *exec, const tw_nz_pack_args *args);

/**
 * Packs scales, as the HiFloat8 matmul reads them:
 *
 *     bits 31..13   the scale's sign, exponent and top 10 fraction bits
 *     bits 45..37   the offset, rounded to nearest even and clamped to -256..255. NaN becomes 0
 *     bit 46        1
 */
typedef struct tw_trans_quant_param_args {
    size_t size;
    const tw_tensor *scale;  /**< float32. */
    const tw_tensor *offset; /**< Optional: float32, of scale's shape or with one element. */
    const tw_tensor *y;      /**< Output: uint64 or int64, of scale's shape. */
    int32_t round_mode;      /**< 0 truncates the scale; 1 rounds it to nearest even. */
} tw_trans_quant_param_args;

TW_API tw_status tw_trans_quant_param_infer(const tw_trans_quant_param_args *args, tw_tensor *outputs);
TW_API tw_status tw_trans_quant_param_plan(const tw_exec *exec, const tw_trans_quant_param_args *args, tw_plan *plan);
TW_API tw_status tw_trans_quant_param_run(const tw_exec *exec, const tw_trans_quant_param_args *args);

TW_END_C

#endif
