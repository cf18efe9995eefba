#include "tensors.h"
#include "test.h"

#include <tilewright/swiglu.h>

#include <math.h>
#include <string.h>

#define DESCRIBED(dtype, ...) ((const tw_tensor[]){tw_dense_tensor(NULL, dtype, SHAPE(__VA_ARGS__))})
#define NEW(dtype, ...) ((const tw_tensor[]){test_tensor(dtype, SHAPE(__VA_ARGS__))})

/* Refused by plan and run alike, with one field of `good` changed. */
#define REFUSED(op, field, value, status, text)                                                                        \
    do {                                                                                                               \
        tw_##op##_args bad = good;                                                                                     \
        bad.field = value;                                                                                             \
        CHECK_REFUSED(tw_##op##_plan(NULL, &bad, &(tw_plan){.size = sizeof(tw_plan)}), status, text);                  \
        CHECK_REFUSED(tw_##op##_run(NULL, &bad), status, text);                                                        \
    } while (0)

TEST(swiglu_refuses_bad_calls_and_writes_nothing)
{
    const tw_tensor x = test_tensor(TW_FLOAT32, SHAPE(3, 8)), y = test_tensor(TW_FLOAT32, SHAPE(3, 4));
    test_fill_uniform(&x, 1, 2);
    const tw_tensor scalar = {x.data, TW_FLOAT32, 0, {0}, {0}}, deep = {x.data, TW_FLOAT32, 9, {0}, {0}};
    const tw_tensor folded = {y.data, TW_FLOAT32, 2, {3, 4}, {0, 1}}, within = {x.data, TW_FLOAT32, 2, {3, 4}, {8, 1}};
    const tw_clipped_swiglu_args good = {.size = sizeof good, .x = &x, .dim = -1, .alpha = 1, .limit = 7, .y = &y};

    REFUSED(clipped_swiglu, size, 0, TW_ERROR_VALUE, "args->size");
    REFUSED(clipped_swiglu, x, NULL, TW_ERROR_NULL, "x is null");
    REFUSED(clipped_swiglu, x, &scalar, TW_ERROR_SHAPE, "x has rank 0");
    REFUSED(clipped_swiglu, x, &deep, TW_ERROR_SHAPE, "x has rank 9");
    REFUSED(clipped_swiglu, x, NEW(TW_INT32, 3, 8), TW_ERROR_DTYPE, "x has dtype int32");
    REFUSED(clipped_swiglu, y, NULL, TW_ERROR_NULL, "y is null");
    REFUSED(clipped_swiglu, y, NEW(TW_FLOAT16, 3, 4), TW_ERROR_DTYPE, "y has dtype float16");
    REFUSED(clipped_swiglu, y, NEW(TW_FLOAT32, 4, 3), TW_ERROR_SHAPE, "y has shape [4, 3]");
    REFUSED(clipped_swiglu, y, &folded, TW_ERROR_LAYOUT, "overlap itself");
    REFUSED(clipped_swiglu, y, &within, TW_ERROR_LAYOUT, "y overlaps x");
    REFUSED(clipped_swiglu, dim, 0, TW_ERROR_SHAPE, "must be even");
    REFUSED(clipped_swiglu, dim, 2, TW_ERROR_VALUE, "dim is 2");
    REFUSED(clipped_swiglu, dim, -3, TW_ERROR_VALUE, "dim is -3");
    REFUSED(clipped_swiglu, limit, 0, TW_ERROR_VALUE, "limit is 0");
    REFUSED(clipped_swiglu, limit, NAN, TW_ERROR_VALUE, "limit is nan");
    REFUSED(clipped_swiglu, clamp_mode, 2, TW_ERROR_VALUE, "clamp_mode is 2");
    REFUSED(clipped_swiglu, group_index, NEW(TW_INT32, 2), TW_ERROR_DTYPE, "group_index has dtype int32");
    REFUSED(clipped_swiglu, group_index, NEW(TW_INT64, 1, 2), TW_ERROR_SHAPE, "group_index has shape [1, 2]");
    REFUSED(clipped_swiglu, group_index, NEW(TW_INT64, 0), TW_ERROR_SHAPE, "group_index has shape [0]");
    REFUSED(clipped_swiglu, group_index, NEW(TW_INT64, 8193), TW_ERROR_SHAPE, "group_index has shape [8193]");
    CHECK_SAME(&y, NEW(TW_FLOAT32, 3, 4));
}

TEST(swiglu_grad_refuses_bad_calls_and_writes_nothing)
{
    const tw_tensor x = test_tensor(TW_FLOAT32, SHAPE(3, 8)), grad_y = test_tensor(TW_FLOAT32, SHAPE(3, 4));
    const tw_tensor grad_x = test_clone(&x);
    test_fill_uniform(&x, 1, 2);
    test_fill_uniform(&grad_y, 1, 2);
    const tw_clipped_swiglu_grad_args good = {
        .size = sizeof good, .grad_y = &grad_y, .x = &x, .dim = 1, .limit = 7, .grad_x = &grad_x};

    REFUSED(clipped_swiglu_grad, grad_y, NULL, TW_ERROR_NULL, "grad_y is null");
    REFUSED(clipped_swiglu_grad, grad_y, NEW(TW_BFLOAT16, 3, 4), TW_ERROR_DTYPE, "grad_y has dtype bfloat16");
    REFUSED(clipped_swiglu_grad, grad_y, &x, TW_ERROR_SHAPE, "grad_y has shape [3, 8]");
    REFUSED(clipped_swiglu_grad, grad_x, NULL, TW_ERROR_NULL, "grad_x is null");
    REFUSED(clipped_swiglu_grad, grad_x, NEW(TW_FLOAT16, 3, 8), TW_ERROR_DTYPE, "grad_x has dtype float16");
    REFUSED(clipped_swiglu_grad, grad_x, &grad_y, TW_ERROR_SHAPE, "grad_x has shape [3, 4]");
    REFUSED(clipped_swiglu_grad, grad_x, &x, TW_ERROR_LAYOUT, "grad_x overlaps x");
    REFUSED(clipped_swiglu_grad, limit, -1, TW_ERROR_VALUE, "limit is -1");
    CHECK_SAME(&grad_x, NEW(TW_FLOAT32, 3, 8));
}

TEST(swiglu_of_nothing_succeeds)
{
    const tw_clipped_swiglu_args args = {
        .size = sizeof args, .x = DESCRIBED(TW_FLOAT16, 0, 6), .dim = 1, .limit = 7, .y = DESCRIBED(TW_FLOAT16, 0, 3)};
    FOR_EACH_BACKEND (exec)
        CHECK_OK(tw_clipped_swiglu_run(&exec, &args));
}

static bool describes(const tw_tensor *got, const tw_tensor *want)
{
    return got->dtype == want->dtype && got->rank == want->rank &&
           memcmp(got->shape, want->shape, sizeof got->shape) == 0;
}

static const tw_tensor unranked = {.dtype = TW_BFLOAT16, .rank = TW_UNKNOWN_RANK};

TEST(swiglu_inference_carries_what_is_unknown)
{
    tw_tensor y;
    tw_clipped_swiglu_args args = {.size = sizeof args, .x = DESCRIBED(TW_BFLOAT16, -1, 6, 5), .dim = -2, .limit = 7};
    args.group_index = DESCRIBED(TW_INT64, -1);
    CHECK(tw_clipped_swiglu_infer(&args, &y) == TW_OK && describes(&y, DESCRIBED(TW_BFLOAT16, -1, 3, 5)));
    args.dim = 0;
    CHECK(tw_clipped_swiglu_infer(&args, &y) == TW_OK && describes(&y, args.x));
    args.dim = 2;
    CHECK_REFUSED(tw_clipped_swiglu_infer(&args, &y), TW_ERROR_SHAPE, "must be even");
    args.x = &unranked;
    CHECK(tw_clipped_swiglu_infer(&args, &y) == TW_OK && describes(&y, &unranked));
    CHECK_REFUSED(tw_clipped_swiglu_infer(&args, NULL), TW_ERROR_NULL, "outputs");
}

TEST(swiglu_grad_inference_joins_both_inputs)
{
    tw_tensor grad_x;
    tw_clipped_swiglu_grad_args args = {.size = sizeof args, .dim = 1, .limit = 7};
    args.x = DESCRIBED(TW_BFLOAT16, 4, -1, -1);
    args.grad_y = DESCRIBED(TW_BFLOAT16, -1, 3, -1);
    CHECK(tw_clipped_swiglu_grad_infer(&args, &grad_x) == TW_OK &&
          describes(&grad_x, DESCRIBED(TW_BFLOAT16, 4, 6, -1)));
    args.grad_y = &unranked;
    CHECK(tw_clipped_swiglu_grad_infer(&args, &grad_x) == TW_OK && describes(&grad_x, args.x));
    args.grad_y = DESCRIBED(TW_BFLOAT16, 5, 3, 1);
    CHECK_REFUSED(tw_clipped_swiglu_grad_infer(&args, &grad_x), TW_ERROR_SHAPE, "grad_y has shape [5, 3, 1]");
    args.x = &unranked;
    CHECK(tw_clipped_swiglu_grad_infer(&args, &grad_x) == TW_OK && describes(&grad_x, DESCRIBED(TW_BFLOAT16, 5, 6, 1)));
    args.dim = 3;
    CHECK_REFUSED(tw_clipped_swiglu_grad_infer(&args, &grad_x), TW_ERROR_VALUE, "dim is 3");
}
