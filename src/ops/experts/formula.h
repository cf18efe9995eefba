/*
 * The arithmetic of the routing steps, on a chunk of neighbouring features. The file that includes this one defines
 * TW_CHUNK_PARTS before it, and the three functions that reach memory after it.
 */
#pragma once

#include "ops/experts/routing.h"
#include "simd/simd.h"

#ifdef __CUDACC__
#define TW_ROUTING_INLINE static __device__ __forceinline__
#else
#define TW_ROUTING_INLINE TW_INLINE
#endif

enum { TW_CHUNK = TW_CHUNK_PARTS * TW_LANES };

typedef struct tw_chunk {
    tw_vf parts[TW_CHUNK_PARTS];
} tw_chunk;

TW_ROUTING_INLINE tw_chunk tw_load_chunk(const tw_tensor *matrix, int64_t row, int64_t column);
TW_ROUTING_INLINE void tw_store_chunk(const tw_tensor *matrix, int64_t row, int64_t column, tw_chunk chunk);
TW_ROUTING_INLINE tw_vf tw_splat_element(const tw_tensor *matrix, int64_t row, int64_t column);

TW_ROUTING_INLINE tw_chunk tw_splat_chunk(tw_vf value)
{
    tw_chunk chunk;
    TW_UNROLL
    for (int i = 0; i < TW_CHUNK_PARTS; i++)
        chunk.parts[i] = value;
    return chunk;
}

TW_ROUTING_INLINE tw_chunk tw_fma_chunk(tw_chunk a, tw_chunk b, tw_chunk sum)
{
    TW_UNROLL
    for (int i = 0; i < TW_CHUNK_PARTS; i++)
        sum.parts[i] = tw_fma(a.parts[i], b.parts[i], sum.parts[i]);
    return sum;
}

TW_ROUTING_INLINE tw_chunk tw_weight_of_choice(const tw_routing_step *step, int64_t token, int64_t slot)
{
    return tw_splat_chunk(step->weights.rank ? tw_splat_element(&step->weights, token, slot) : tw_splat(1));
}

TW_ROUTING_INLINE int64_t tw_row_of(const tw_routing_step *step, int64_t token, int64_t slot)
{
    return step->routes.row_of_choice[token * step->routes.choices_per_token + slot];
}

TW_ROUTING_INLINE void tw_spread_chunk(const tw_routing_step *step, int64_t token, int64_t column)
{
    const tw_chunk features = tw_load_chunk(&step->input, token, column), nothing = tw_splat_chunk(tw_splat(-0.0f));
    for (int64_t slot = 0; slot < step->routes.choices_per_token; slot++) {
        const int64_t row = tw_row_of(step, token, slot);
        if (row >= 0)
            tw_store_chunk(&step->output, row, column,
                           tw_fma_chunk(tw_weight_of_choice(step, token, slot), features, nothing));
    }
}

TW_ROUTING_INLINE void tw_combine_chunk(const tw_routing_step *step, int64_t token, int64_t column)
{
    tw_chunk sum = tw_splat_chunk(tw_splat(0));
    for (int64_t slot = 0; slot < step->routes.choices_per_token; slot++) {
        const int64_t row = tw_row_of(step, token, slot);
        if (row >= 0)
            sum = tw_fma_chunk(tw_weight_of_choice(step, token, slot), tw_load_chunk(&step->input, row, column), sum);
    }
    tw_store_chunk(&step->output, token, column, sum);
}

/* The products of a choice's features, summed over every `stride`th chunk from `first` on. */
TW_ROUTING_INLINE tw_chunk tw_dot_chunks(const tw_routing_step *step, int64_t token, int64_t slot, int first,
                                         int stride)
{
    const int64_t row = tw_row_of(step, token, slot);
    tw_chunk sum = tw_splat_chunk(tw_splat(0));
    for (int64_t i = first; row >= 0 && i * TW_CHUNK < step->input.shape[1]; i += stride)
        sum = tw_fma_chunk(tw_load_chunk(&step->input, token, i * TW_CHUNK),
                           tw_load_chunk(&step->weights, row, i * TW_CHUNK), sum);
    return sum;
}

/* The sum of every `stride`th row of an expert's, from `first` on. */
TW_ROUTING_INLINE tw_chunk tw_sum_rows(const tw_routing_step *step, int64_t expert, int64_t column, int first,
                                       int stride)
{
    const int64_t start = step->routes.starts[expert], end = start + step->routes.sizes[expert];
    tw_chunk sum = tw_splat_chunk(tw_splat(0));
    for (int64_t row = start + first; row < end; row += stride)
        sum = tw_fma_chunk(tw_splat_chunk(tw_splat(1)), tw_load_chunk(&step->input, row, column), sum);
    return sum;
}
