/* Every route of the CUDA products, including those that the planner keeps for sizes too large to emulate. */
#include "problems.h"

#include "ops/matmul/cuda/cublaslt.h"
#include "ops/matmul/cuda/plan.h"
#include "random.h"
#include "test.h"

#include <stdlib.h>
#include <string.h>

#define TOLERANCE 0x1p-18
#define PICK(...) (((int32_t[]){__VA_ARGS__})[random_between(0, TW_COUNT_OF(((int32_t[]){__VA_ARGS__})) - 1)])

enum { E2M1 = TW_FLOAT4_E2M1, E4M3 = TW_FLOAT8_E4M3FN, E5M2 = TW_FLOAT8_E5M2, HIF8 = TW_HIFLOAT8 };
enum { F32 = TW_FLOAT32, F16 = TW_FLOAT16, BF16 = TW_BFLOAT16, ROOMY = 1 << 20 };

static const int routes[] = {8, 16, 64, 128, TW_BY_CUBLASLT};

static tw_exec cuda_exec(void)
{
    if (tw_cuda_device_count() == 0)
        test_skip("there is no CUDA device");
    return (tw_exec){.size = sizeof(tw_exec), .device = TW_DEVICE_CUDA};
}

static bool has_cublaslt(tw_exec exec) { return TW_ON_CUDA(tw_cublaslt_is_usable("test", &exec)); }

/* Says whether this route can run this product here. */
static bool run(const tw_product *product, int route, int64_t slab_bytes)
{
    tw_exec exec = cuda_exec();
    if (route == TW_BY_CUBLASLT && (product->k == 0 || tw_is_present(&product->group_sizes) || !has_cublaslt(exec)))
        return false;
    tw_gpu gpu = {0};
    CHECK_OK(TW_ON_CUDA(tw_describe_gpu("test", &exec, &gpu)));
    const tw_gpu_plan plan = tw_plan_route(product, route, slab_bytes);
    if (plan.tile.shared_bytes > gpu.shared_bytes)
        return false;
    test_give_workspace(&exec, &(tw_plan){.workspace_size = plan.workspace_bytes + 255});
    CHECK_OK(TW_ON_CUDA(tw_run_gpu_plan(&exec, product, &plan)));
    return true;
}

static void check_every_route(const problem *made, int64_t slab_bytes, double tolerance)
{
    for (size_t i = 0; i < TW_COUNT_OF(routes); i++)
        if (run(&made->product, routes[i], slab_bytes))
            check_problem(made, tolerance);
}

static void check_recipe(recipe wanted, int64_t slab_bytes)
{
    cuda_exec();
    const problem made = make_problem(wanted);
    check_every_route(&made, slab_bytes, TOLERANCE);
    test_free_all();
}

TEST(matmul_cuda_loads_cublaslt)
{
    const tw_exec exec = cuda_exec();
    if (getenv("TILEWRIGHT_CUBLASLT"))
        test_skip("TILEWRIGHT_CUBLASLT is set");
    const bool is_usable = has_cublaslt(exec);
#ifdef TEST_REAL_CUDA
    if (!is_usable)
        test_skip("no usable libcublasLt.so.13 or .12 is on the library path, so no test takes that route");
#endif
    CHECK(is_usable);
}

/* Wide enough for two tiles, and deep enough to go round the pipeline of the taller ones. */
TEST(matmul_cuda_every_kernel)
{
    const int32_t formats[] = {E2M1, E4M3, E5M2, HIF8};
    for (int i = 0; i < 4; i++) {
        const int32_t w = formats[i];
        for (storage how = BY_ROWS; how <= BY_COLUMNS; how++)
            check_recipe((recipe){1, 9, 267, i < 2 ? 352 : 277, i < 2 ? BF16 : w, w, F32, .w_storage = how,
                                  .by_channel = i >= 2},
                         ROOMY);
        if (i < 2)
            check_recipe((recipe){1, 9, 288, 331, BF16, w, F32, .transposed = true}, ROOMY);
    }
}

TEST(matmul_cuda_many_rows_or_stages)
{
    check_recipe((recipe){2, 131, 40, 96, BF16, E2M1, BF16, .bias = BF16}, ROOMY);
    check_recipe((recipe){1, 90, 33, 64, F32, E4M3, .y = F32}, ROOMY);
    check_recipe((recipe){1, 3, 34, 2880, F32, E2M1, .y = F32}, ROOMY);
    check_recipe((recipe){1, 3, 32, 1100, F16, E4M3, F32, .transposed = true}, ROOMY);
}

static recipe random_recipe(void)
{
    recipe r = {random_between(1, 3),
                random_between(1, 12),
                random_between(1, 70),
                32 * random_between(0, 5),
                .x = PICK(F32, F16, BF16),
                .w = PICK(E2M1, E4M3),
                .y = PICK(F32, F16, BF16),
                .bias = PICK(0, F32, F16, BF16),
                .x_storage = PICK(BY_ROWS, BY_ROWS, BY_COLUMNS, RAGGED),
                .w_storage = (storage)random_between(BY_ROWS, RAGGED),
                .y_storage = PICK(BY_ROWS, BY_ROWS, BY_COLUMNS, RAGGED)};
    switch (random_between(0, 4)) {
    case 0:
        r.x = PICK(E2M1, E4M3);
        break;
    case 1:
        r.x = PICK(E4M3, E5M2), r.w = PICK(E4M3, E5M2), r.by_channel = true, r.k = PICK(1, 7, 48, 75);
        break;
    case 2:
        r.x = r.w = HIF8, r.y = PICK(HIF8, BF16), r.by_channel = true, r.k = PICK(1, 7, 48, 75);
        break;
    case 3:
        r.transposed = true, r.bias = 0, r.n = 32 * random_between(1, 5), r.k = PICK(0, 1, 13, 70);
        r.w_storage = PICK(BY_ROWS, BY_COLUMNS, RAGGED);
        break;
    default:
        r.n = PICK(1, 150);
    }
    return r;
}

TEST(matmul_cuda_random_products)
{
    cuda_exec();
    for (int trial = 0; trial < 300; trial++) {
        const problem made = make_problem(random_recipe());
        if (run(&made.product, PICK(8, 8, 16, 64, TW_BY_CUBLASLT, TW_BY_CUBLASLT), PICK(1024, 4096, ROOMY)))
            check_problem(&made, TOLERANCE);
        test_free_all();
    }
}

TEST(matmul_cuda_groups_of_any_size)
{
    static const int64_t sizes[][4] = {
        {3, 0, 17, 1}, {0, 0, 0, 21}, {0, 0, 0, 0}, {-5, 9, INT64_MAX, INT64_MAX}, {2, INT64_MIN, 1, 0}};
    for (size_t i = 0; i < TW_COUNT_OF(sizes); i++) {
        check_recipe((recipe){4, 21, 20, 64, i % 2 ? F32 : BF16, E2M1, F32, BF16, .group_sizes = sizes[i]},
                     i % 2 ? 4096 : ROOMY);
        check_recipe((recipe){4, 21, 32, 19, BF16, E4M3, F32, .transposed = true, .group_sizes = sizes[i]}, 256);
    }
    check_recipe((recipe){0, 5, 3, 32, BF16, E2M1, F32, F32, .group_sizes = sizes[0]}, ROOMY);

    int64_t many[75];
    for (int i = 0; i < 75; i++)
        many[i] = i % 5 == 1 ? i % 4 : 0;
    check_recipe((recipe){75, 25, 8, 32, BF16, E2M1, F32, .group_sizes = many}, ROOMY);
}

/* x picks one weight from each column, so every result is exact. */
static void check_every_code(int32_t dtype, storage how, bool transposed)
{
    const bool by_channel = dtype == E5M2 || dtype == HIF8;
    problem made = make_problem((recipe){1, 2, 256, 32, BF16, dtype, F32, .w_storage = how, .by_channel = by_channel,
                                         .transposed = transposed});
    tw_product *p = &made.product;
    p->row_scale.dtype = p->column_scale.dtype = TW_DTYPE_NONE;
    for (int64_t k = 0; k < 32; k++) {
        put_code(&p->x.elements, 0, 0, k, k == 4 ? 0x3f80 : 0);
        put_code(&p->x.elements, 0, 1, k, k == 19 ? 0x3f80 : 0);
        for (int64_t n = 0; n < 256; n++) {
            const uint32_t code = (uint32_t)(k == 4 ? n : k == 19 ? n * 77 + 128 : 0) % (1U << tw_dtype_bits(dtype));
            put_code(&p->w.elements, 0, transposed ? k : n, transposed ? n : k, code);
        }
    }
    check_every_route(&made, ROOMY, 0);
}

TEST(matmul_cuda_decodes_every_code)
{
    cuda_exec();
    const int32_t formats[] = {E2M1, E4M3, E5M2, HIF8};
    for (int i = 0; i < 4; i++) {
        check_every_code(formats[i], BY_ROWS, false);
        check_every_code(formats[i], BY_COLUMNS, false);
        if (i < 2)
            check_every_code(formats[i], BY_ROWS, true);
    }
}

/* Column n has scale code n, and one element that keeps the product a normal float. The last has only zeros. */
TEST(matmul_cuda_applies_every_scale)
{
    cuda_exec();
    for (int narrow = 0; narrow < 2; narrow++) {
        const problem made = make_problem((recipe){1, 1, 256, 32, BF16, narrow ? E2M1 : E4M3, .y = F32});
        const tw_product *p = &made.product;
        const uint32_t large = narrow ? 0x7 : 0x7e, small = 0x1;
        for (int64_t k = 0; k < 32; k++) {
            put_code(&p->x.elements, 0, 0, k, 0x3f80);
            for (uint32_t n = 0; n < 256; n++) {
                put_code(&p->w.elements, 0, n, k, k != n % 32 || n == 255 ? 0 : n < 128 ? large : small);
                put_code(&p->w.scales, 0, n, 0, n);
            }
        }
        check_every_route(&made, ROOMY, 0);
    }
}

TEST(matmul_cuda_keeps_every_bit_of_activations)
{
    static const uint32_t f32[] = {0x3fffffff, 0xbf800001, 0x7f7fffff, 0x7f800000, 0xff800000, 0x7f800001, 0x10abcdef};
    static const uint32_t f16[] = {0x3fff, 0xbc01, 0x7bff, 0x7c00, 0xfc00, 0x7c01, 0x0001};
    cuda_exec();
    for (int wide = 0; wide < 2; wide++) {
        const problem made = make_problem((recipe){1, 7, 1, 32, wide ? F32 : F16, E2M1, .y = F32});
        const tw_product *p = &made.product;
        put_code(&p->w.scales, 0, 0, 0, 127);
        for (int64_t k = 0; k < 32; k++) {
            put_code(&p->w.elements, 0, 0, k, 2);
            for (int64_t m = 0; m < 7; m++)
                put_code(&p->x.elements, 0, m, k, k != m ? 0 : wide ? f32[m] : f16[m]);
        }
        check_every_route(&made, ROOMY, -0x1p-25); /* Takes back half of the allowance for rounding. */
    }
}

TEST(matmul_cuda_repeats_its_bits)
{
    cuda_exec();
    const problem made = make_problem((recipe){2, 5, 70, 608, F32, E2M1, .y = F32});
    for (size_t i = 0; i < TW_COUNT_OF(routes); i++) {
        if (!run(&made.product, routes[i], ROOMY))
            continue;
        const void *first = test_copy(made.y_memory, made.y_bytes);
        memset(made.y_memory, 0xff, made.y_bytes);
        run(&made.product, routes[i], ROOMY);
        CHECK(memcmp(first, made.y_memory, made.y_bytes) == 0);
    }
}
