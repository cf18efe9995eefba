/* The GPU's planner, which needs no GPU. */
#include "ops/matmul/cuda/plan.h"
#include "random.h"
#include "test.h"

static const tw_gpu h100 = {132, 232448, 90}, a100 = {108, 166912, 80}, rtx4090 = {128, 101376, 89};

/* A dense linear layer. Planning reads no data. */
static tw_product linear(int32_t x, int32_t w, int64_t batches, int64_t m, int64_t n, int64_t k)
{
    return (tw_product){"test",
                        batches,
                        m,
                        n,
                        k,
                        .x.elements = {NULL, x, m * k, {.stride = k}, {.stride = 1}},
                        .w.elements = {NULL, w, n * k, {.stride = k}, {.stride = 1}},
                        .y = {NULL, TW_BFLOAT16, m * n, {.stride = n}, {.stride = 1}}};
}

static tw_product experts(int64_t tokens)
{
    tw_product product = linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 32, 4 * tokens, 5760, 2880);
    product.group_sizes.dtype = TW_INT32;
    return product;
}

static int tile_rows(tw_product product, const tw_gpu *gpu) { return tw_choose_tile(&product, gpu); }

TEST(matmul_cuda_planner_fits_tiles_to_rows_and_gpus)
{
    CHECK(tile_rows(linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 32, 1, 5760, 2880), &h100) == 8);
    CHECK(tile_rows(linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 32, 16, 5760, 2880), &h100) == 16);
    CHECK(tile_rows(linear(TW_FLOAT32, TW_FLOAT8_E4M3FN, 32, 16, 5760, 2880), &h100) == 64);
    CHECK(tile_rows(linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 1, 64, 5760, 2880), &h100) ==
          16); /* 64 would make 23 blocks. */
    CHECK(tile_rows(experts(1), &h100) == 8);
    CHECK(tile_rows(experts(4096), &h100) == 128);
    CHECK(tile_rows(experts(4096), &a100) == 128);
    CHECK(tile_rows(experts(4096), &rtx4090) == 64);
}

TEST(matmul_cuda_planner_keeps_cublaslt_for_large_plain_products)
{
    const tw_product large = linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 4, 4096, 5760, 2880), grouped = experts(4096);
    const tw_product low = linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 4, 128, 57600, 2880);
    const tw_product many_small = linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 10000, 512, 64, 64);
    CHECK(tw_prefers_cublaslt(&large));
    CHECK(!tw_prefers_cublaslt(&grouped) && !tw_prefers_cublaslt(&low) && !tw_prefers_cublaslt(&many_small));

    const tw_gpu_plan plan = tw_plan_route(&large, TW_BY_CUBLASLT, TW_SLAB_BYTES);
    CHECK(!plan.expands_x && !plan.needs_sums && plan.slab_rows == 4096 && plan.slab_columns == 5760);
    CHECK(tw_plan_route(&low, 128, TW_SLAB_BYTES).workspace_bytes == 0);
}

TEST(matmul_cuda_planner_ignores_the_stride_of_a_single_row)
{
    tw_product product = linear(TW_BFLOAT16, TW_FLOAT4_E2M1, 3, 1, 1, 64);
    product.x.elements.rows.stride = product.w.elements.rows.stride = 0;
    const tw_gpu_plan plan = tw_plan_route(&product, 8, TW_SLAB_BYTES);
    CHECK(plan.w.lie_along_k && plan.w.are_chunked && !plan.expands_x);
}

static int64_t random_extent(int most_bits) { return random_between(1, INT64_C(1) << random_between(0, most_bits)); }

TEST(matmul_cuda_planner_bounds_workspace_and_shared_memory)
{
    static const int32_t activations[] = {TW_FLOAT32, TW_FLOAT16, TW_BFLOAT16, TW_FLOAT4_E2M1};
    for (int trial = 0; trial < 20000; trial++) {
        tw_product product = linear(activations[trial % 4], random_bits() % 2 ? TW_FLOAT4_E2M1 : TW_FLOAT8_E4M3FN,
                                    random_extent(8), random_extent(24), random_extent(24), 32 * random_extent(17));
        product.w_is_transposed = random_bits() % 2;
        product.group_sizes.dtype = random_bits() % 2 ? TW_INT64 : TW_DTYPE_NONE;
        const tw_gpu *gpu = random_bits() % 2 ? &h100 : &rtx4090;
        const int route = tw_prefers_cublaslt(&product) ? TW_BY_CUBLASLT : tw_choose_tile(&product, gpu);
        const tw_gpu_plan plan = tw_plan_route(&product, route, TW_SLAB_BYTES);
        CHECK(plan.tile.shared_bytes <= gpu->shared_bytes);
        CHECK(plan.workspace_bytes <= (size_t)TW_SLAB_BYTES / 2 * 7 + 1024);
        CHECK(plan.slab_batches >= 1 && plan.slab_rows >= 1 && plan.slab_columns >= 1);
    }
}
