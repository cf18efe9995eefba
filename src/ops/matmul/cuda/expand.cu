/* Any factor, in any layout, to dense lines of bf16. */
#include "ops/matmul/cuda/steps.cuh"
#include "ops/matmul/cuda/words.cuh"

namespace
{
/* A thread takes one chunk of output from each of a few neighbouring lines. */
constexpr int THREADS = 256, PIECE = TW_CHUNK_BYTES / 2, LINES = 4;

struct expansion {
    tw_factor_lines from;
    tw_span batches, lines, positions; /* Positions start on a whole block, and so do lines that cross blocks. */
    uint16_t *to;
    int64_t pieces, line_groups;
};

template <int BITS>
using piece_words = tw_pack<uint32_t, PIECE * BITS / 32>;

template <int BITS>
__device__ __forceinline__ piece_words<BITS> load_piece(const tw_factor_lines &from, int64_t offset, int count)
{
    const tw_matrices &elements = from.factor.elements;
    if (from.are_chunked && count == PIECE)
        return *(const piece_words<BITS> *)((const char *)elements.data + (offset * BITS >> 3));
    const int64_t step = tw_axis_offset(elements.columns, 1);
    piece_words<BITS> words;
    TW_UNROLL
    for (int i = 0; i < PIECE; i += 32 / BITS)
        words.at[i * BITS / 32] = tw_gather_word<BITS>(elements.data, offset + i * step, step, count - i);
    return words;
}

template <int32_t DTYPE>
__device__ __forceinline__ float decode_element(const uint32_t *words, int index)
{
    const uint32_t bits = words[index * tw_bits_of<DTYPE> / 32] >> index * tw_bits_of<DTYPE> % 32;
    if (DTYPE == TW_FLOAT32 || DTYPE == TW_BFLOAT16)
        return tw_from_bits(bits << (32 - tw_bits_of<DTYPE>));
    return DTYPE == TW_FLOAT16 ? tw_half_to_float((uint16_t)bits) : tw_decode_code(bits, DTYPE);
}

/* Stores the leading bf16 of each value, and leaves the remainder. An infinity leaves zero. */
__device__ __forceinline__ void store_plane(uint16_t *to, float (&values)[PIECE])
{
    tw_pack<uint32_t, PIECE / 2> pairs;
    TW_UNROLL
    for (int i = 0; i < PIECE; i += 2)
        pairs.at[i / 2] = tw_bf16_pair(values[i], values[i + 1]);
    *(decltype(pairs) *)to = pairs;
    TW_UNROLL
    for (int i = 0; i < PIECE; i++) {
        const float stored = tw_from_bits(tw_bits(values[i]) & 0xffff0000);
        values[i] = values[i] == stored ? 0 : values[i] - stored;
    }
}

template <int32_t DTYPE>
__global__ void __launch_bounds__(THREADS) expand(const __grid_constant__ expansion work)
{
    constexpr int BITS = tw_bits_of<DTYPE>, PLANES = tw_planes_of(DTYPE);
    constexpr bool MAY_BE_SCALED = DTYPE == TW_FLOAT8_E4M3FN || DTYPE == TW_FLOAT4_E2M1;
    const tw_matrices &elements = work.from.factor.elements, &scales = work.from.factor.scales;
    const uint8_t *scale_codes = (const uint8_t *)scales.data;

    const int64_t line_group = tw_thread_index() / work.pieces, piece = tw_thread_index() % work.pieces;
    const int64_t batch_index = line_group / work.line_groups, line_index = line_group % work.line_groups * LINES;
    if (batch_index >= work.batches.count)
        return;
    const int64_t batch = work.batches.first + batch_index, line = work.lines.first + line_index;
    const int64_t position = work.positions.first + piece * PIECE;
    const int lines = (int)tw_min64(LINES, work.lines.count - line_index);
    const int count = (int)tw_min64(PIECE, work.positions.count - piece * PIECE);

    /* Every load comes before the first use, so that they overlap. */
    const bool is_scaled = MAY_BE_SCALED && tw_is_present(&scales);
    piece_words<BITS> words[LINES];
    uint32_t line_scales[LINES], position_scales[PIECE];
    TW_UNROLL
    for (int i = 0; i < LINES; i++) {
        words[i] =
            load_piece<BITS>(work.from, tw_matrix_offset(&elements, batch, line + i, position), i < lines ? count : 0);
        line_scales[i] = is_scaled && !work.from.cross_blocks && i < lines
                             ? scale_codes[tw_matrix_offset(&scales, batch, line + i, position / TW_PRODUCT_BLOCK)]
                             : TW_UNIT_SCALE_CODE;
    }
    TW_UNROLL
    for (int j = 0; j < PIECE; j++)
        position_scales[j] = TW_UNIT_SCALE_CODE;
    if (is_scaled && work.from.cross_blocks) {
        const uint8_t *codes = scale_codes + tw_matrix_offset(&scales, batch, line / TW_PRODUCT_BLOCK, position);
        TW_UNROLL
        for (int j = 0; j < PIECE; j++)
            if (j < count)
                position_scales[j] = codes[j * scales.columns.stride];
    }

    const int64_t pitch = work.pieces * PIECE;
    uint16_t *to = work.to + (batch_index * work.lines.count + line_index) * PLANES * pitch + piece * PIECE;
    TW_UNROLL
    for (int i = 0; i < LINES; i++) {
        if (i >= lines)
            break;
        float values[PIECE];
        TW_UNROLL
        for (int j = 0; j < PIECE; j++) {
            values[j] = decode_element<DTYPE>(words[i].at, j);
            if (MAY_BE_SCALED)
                values[j] *= tw_decode_e8m0(line_scales[i]) * tw_decode_e8m0(position_scales[j]);
        }
        TW_UNROLL
        for (int plane = 0; plane < PLANES; plane++, to += pitch)
            store_plane(to, values);
    }
}

auto kernel_for(int32_t dtype)
{
    switch (dtype) {
    case TW_FLOAT32:
        return expand<TW_FLOAT32>;
    case TW_FLOAT16:
        return expand<TW_FLOAT16>;
    case TW_BFLOAT16:
        return expand<TW_BFLOAT16>;
    case TW_FLOAT8_E4M3FN:
        return expand<TW_FLOAT8_E4M3FN>;
    case TW_FLOAT8_E5M2:
        return expand<TW_FLOAT8_E5M2>;
    case TW_HIFLOAT8:
        return expand<TW_HIFLOAT8>;
    default:
        return expand<TW_FLOAT4_E2M1>;
    }
}

tw_status launch(const tw_gpu_job &job, const tw_factor_lines &from, tw_span batches, tw_span lines, tw_span positions,
                 size_t start, tw_bf16_lines *result)
{
    const int32_t dtype = from.factor.elements.dtype;
    const int64_t pitch = tw_padded_length(positions.count);
    const expansion work = {from,
                            batches,
                            lines,
                            positions,
                            (uint16_t *)(job.workspace + start),
                            pitch / PIECE,
                            tw_ceil_div(lines.count, LINES)};
    *result = {work.to, lines.count * tw_planes_of(dtype) * pitch, pitch};
    const int64_t threads = batches.count * work.line_groups * work.pieces;
    return tw_launch(job.product.op, job.exec, kernel_for(dtype), {tw_ceil_div(threads, THREADS), THREADS}, work);
}
} // namespace

tw_status tw_prepare_activations(const tw_gpu_job &job, tw_span batches, tw_span rows, tw_bf16_lines *x)
{
    if (job.plan.expands_x)
        return launch(job, job.plan.x, batches, rows, {0, job.product.k}, job.plan.x_start, x);
    const tw_matrices &given = job.product.x.elements;
    *x = {(const uint16_t *)given.data + tw_matrix_offset(&given, batches.first, rows.first, 0), given.batch_stride,
          given.rows.stride};
    return TW_OK;
}

tw_status tw_expand_weights(const tw_gpu_job &job, int64_t batch, tw_span columns, tw_bf16_lines *w)
{
    const tw_span depths = {0, job.product.k};
    const bool along_k = job.plan.w.lie_along_k;
    return launch(job, job.plan.w, {batch, 1}, along_k ? columns : depths, along_k ? depths : columns, job.plan.w_start,
                  w);
}
