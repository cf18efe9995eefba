/* Decodes a patch of any factor to lines of floats. */
#include "ops/matmul/host/decode.h"

/* With `lane_scales`, those multiply every line, in place of a scale for each. */
TW_INLINE void decode_runs(tw_runs runs, int64_t lines, int32_t dtype, const float *lane_scales, int64_t ahead,
                           float *restrict to, int64_t pitch)
{
    for (int64_t line = 0; line < lines; line++, to += pitch) {
        const uint8_t *run = runs.elements + line * runs.element_pitch;
        const uint32_t scale = lane_scales ? TW_UNIT_SCALE : runs.scales[line * runs.scale_pitch];
        tw_prefetch(run, ahead);
        if (dtype == TW_FLOAT32)
            tw_prefetch(run, ahead + 64);
        TW_UNROLL_PAIRS
        for (int i = 0; i < TW_RUN_PAIRS; i++) {
            tw_pair pair = tw_decode_pair(run, i, dtype, scale, false);
            TW_UNROLL
            for (int half = 0; half < 2; half++) {
                const int at = i * TW_PAIR + half * TW_LANES;
                if (lane_scales)
                    pair.at[half] *= tw_load(lane_scales + at);
                tw_store(to + at, pair.at[half]);
            }
        }
    }
}

static void decode_lane_scales(const tw_patch *patch, tw_range positions, float *scales)
{
    const uint8_t *codes = tw_scale_address(patch->source, patch->batch, patch->lines.begin / TW_RUN, positions.begin);
    const int64_t stride = patch->source->scales.columns.stride;
    for (int64_t i = 0; i < positions.count; i++)
        scales[i] = tw_codes.e8m0[codes[i * stride]];
    for (int64_t i = positions.count; i < TW_RUN; i++)
        scales[i] = 1;
}

/* The lines lie within one block of TW_RUN lines. */
TW_INLINE void unpack_block(const tw_patch *patch, int32_t dtype, int64_t lines_ahead, float *to, int64_t pitch)
{
    _Alignas(64) uint8_t gathered[TW_RUN * TW_GATHER_PITCH];
    _Alignas(64) float lane_scales[TW_RUN];
    const tw_source *source = patch->source;
    for (int64_t done = 0; done < patch->positions.count; done += TW_RUN) {
        const tw_range positions = tw_subrange(patch->positions, done, TW_RUN);
        tw_runs runs = tw_runs_at(source, patch->batch, patch->lines.begin, positions.begin, dtype);
        const int64_t ahead = (int64_t)((uint64_t)runs.element_pitch * (uint64_t)lines_ahead);
        if (!source->is_dense || positions.count < TW_RUN) {
            tw_gather_runs(patch, positions.begin, gathered);
            runs.elements = gathered;
            runs.element_pitch = TW_GATHER_PITCH;
        }
        if ((dtype == TW_FLOAT4_E2M1 || dtype == TW_FLOAT8_E4M3FN) && source->blocks_cross_lines) {
            decode_lane_scales(patch, positions, lane_scales);
            decode_runs(runs, patch->lines.count, dtype, lane_scales, ahead, to + done, pitch);
        } else {
            decode_runs(runs, patch->lines.count, dtype, NULL, ahead, to + done, pitch);
        }
    }
}

#define UNPACK_AS(dtype)                                                                                               \
    case dtype:                                                                                                        \
        unpack_block(&block, dtype, patch->lines.count, to + done * pitch, pitch);                                     \
        break

/* Callers go on to the lines that follow, so those are prefetched. */
void TW_PER_ISA(tw_unpack_floats)(const tw_patch *patch, float *to, int64_t pitch)
{
    tw_patch block = *patch;
    for (int64_t done = 0; done < patch->lines.count; done += block.lines.count) {
        const int64_t into_block = patch->source->blocks_cross_lines ? (patch->lines.begin + done) % TW_RUN : 0;
        block.lines = tw_subrange(patch->lines, done, TW_RUN - into_block);
        switch (patch->source->elements.dtype) {
            UNPACK_AS(TW_FLOAT32);
            UNPACK_AS(TW_FLOAT16);
            UNPACK_AS(TW_BFLOAT16);
            UNPACK_AS(TW_FLOAT8_E4M3FN);
            UNPACK_AS(TW_FLOAT8_E5M2);
            UNPACK_AS(TW_HIFLOAT8);
            UNPACK_AS(TW_FLOAT4_E2M1);
        default:
            break;
        }
    }
}
