/* The register tile of float32 panels. */
#include "ops/matmul/host/vectors.h"

TW_INLINE void multiply(const tw_register_tile *tile, int rows, int vectors)
{
    tw_vf sums[TW_PANEL_ROWS][TW_PANEL_VECTORS];
    TW_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        sums[i / vectors][i % vectors] = tw_splat(0);
        __builtin_prefetch(tile->sums + i / vectors * tile->sum_pitch + i % vectors * TW_LANES, 1);
    }

    const float *vector = tile->vectors;
    const int64_t vector_pitch = tile->vector_pitch;
    for (const float *scalar = tile->scalars, *end = scalar + tile->depth; scalar < end; scalar++) {
        TW_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const int row = i / vectors, v = i % vectors;
            sums[row][v] =
                tw_multiply_add(tw_splat(scalar[row * TW_STRIP_PITCH]), tw_load(vector + v * TW_LANES), sums[row][v]);
        }
        vector += vector_pitch;
    }
    tw_add_to_sums(tile, tile->sums, sums, rows, vectors);
}

#define WITH_ROWS(count)                                                                                               \
    case count:                                                                                                        \
        tile->vector_count == 1 ? multiply(tile, count, 1) : multiply(tile, count, TW_PANEL_VECTORS);                  \
        break

static void multiply_floats(const tw_register_tile *tile)
{
    switch (tile->rows) {
        WITH_ROWS(1);
        WITH_ROWS(2);
        WITH_ROWS(3);
        WITH_ROWS(4);
        WITH_ROWS(5);
        WITH_ROWS(6);
#if TW_PANEL_ROWS == 12
        WITH_ROWS(7);
        WITH_ROWS(8);
        WITH_ROWS(9);
        WITH_ROWS(10);
        WITH_ROWS(11);
        WITH_ROWS(12);
#endif
    default:
        break;
    }
}

const tw_arithmetic TW_PER_ISA(tw_float_arithmetic) = {TW_RUN, TW_PER_ISA(tw_unpack_floats),
                                                       TW_PER_ISA(tw_unpack_floats), multiply_floats};
