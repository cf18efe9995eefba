/* Every operator against its reference, over shapes, strides and special values. */
#include "operators.h"

#include "random.h"
#include "tensors.h"
#include "test.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const tw_dtype dtypes[] = {TW_FLOAT32, TW_FLOAT16, TW_BFLOAT16};

/* Makes operand k, with a shape that broadcasts to the result's. */
typedef tw_tensor operand_maker(const elementwise_operator *op, int k, const tw_tensor *result);

static tw_tensor like(const tw_tensor *model) { return test_tensor(model->dtype, model->rank, model->shape); }

static int64_t broadcast_index(const tw_tensor *operand, const tw_tensor *result, int64_t index)
{
    int64_t own = 0, step = 1;
    for (int back = 1; back <= operand->rank && back <= result->rank; back++) {
        const int64_t extent = operand->shape[operand->rank - back], whole = result->shape[result->rank - back];
        own += index % whole % extent * step;
        step *= extent;
        index /= whole;
    }
    return own;
}

static void fill(const elementwise_operator *op, int k, const tw_tensor *tensor)
{
    /* The tolerance for bias correction holds for a beta up to 1. Its special values have their own test. */
    const bool corrects = op == &operators[OPTIMIZER_ASSIGN] && (k == 4 || k == 6 || k == 9);
    if (corrects || (op->roles[k] == 'c' && test_count(tensor) < 4))
        test_fill_uniform(tensor, 0.1F, k == 9 ? 9 : 0.99F);
    else
        test_fill_awkward(tensor);
}

static void compute_expected(const elementwise_operator *op, const tw_tensor *operands, const tw_tensor *result,
                             tw_tensor *expected)
{
    for (int k = 0; op->roles[k]; k++)
        expected[k] = is_written(op->roles[k]) ? like(&operands[k]) : test_clone(&operands[k]);
    for (int64_t i = 0, count = test_count(result); i < count; i++) {
        float values[MAX_OPERANDS];
        for (int k = 0; op->roles[k]; k++)
            values[k] = (float)test_get(&operands[k], broadcast_index(&operands[k], result, i));
        op->reference(values);
        for (int k = 0; op->roles[k]; k++)
            if (is_written(op->roles[k]))
                test_set(&expected[k], i, values[k]);
    }
}

/* The one inexact output, OptimizerAssign's update: a few ulp of its two terms, which can cancel. */
static void check_update(const tw_tensor *operands, const tw_tensor *expected)
{
    const tw_tensor *update = &operands[12];
    const double rounding = update->dtype == TW_FLOAT32 ? 0 : update->dtype == TW_FLOAT16 ? 0x1p-10 : 0x1p-7;
    const double smallest = update->dtype == TW_FLOAT16 ? 0x1p-24 : 0x1p-126;
    for (int64_t i = 0, count = test_count(update); i < count; i++) {
        double decay = 1;
        for (const int *k = (const int[]){3, 10, 11, 0}; *k; k++)
            decay *= test_get(&operands[*k], broadcast_index(&operands[*k], update, i));
        const double got = test_get(update, i), want = test_get(expected, i);
        const double bound = 0x1p-19 * (fabs(want) + fabs(decay)) + rounding * fabs(want) + smallest;
        CHECK_THAT(got == want || (isnan(got) && isnan(want)) || (isfinite(want) && fabs(got - want) <= bound),
                   "update is %.9g at element %" PRId64 ", but should be %.9g", got, i, want);
    }
}

static void restore(const tw_tensor *tensor, const tw_tensor *saved)
{
    for (int64_t i = 0, count = test_count(tensor); i < count; i++)
        memcpy(test_address(tensor, i), test_address(saved, i), (size_t)tw_dtype_bits(tensor->dtype) / 8);
}

static void check_operator(const elementwise_operator *op, tw_tensor result, operand_maker *make)
{
    tw_tensor operands[MAX_OPERANDS] = {0}, before[MAX_OPERANDS], expected[MAX_OPERANDS];
    for (int k = 0; op->roles[k]; k++) {
        operands[k] = make(op, k, &result);
        fill(op, k, &operands[k]);
        before[k] = test_clone(&operands[k]);
    }
    compute_expected(op, operands, &result, expected);
    const any_args args = args_for(op, operands);
    FOR_EACH_BACKEND (exec) {
        CHECK_OK(op->run(&exec, &args));
        if (op == &operators[OPTIMIZER_ASSIGN] && exec.isa == TW_ISA_SCALAR && exec.device == TW_DEVICE_CPU) {
            check_update(operands, &expected[12]);
            expected[12] = test_clone(&operands[12]);
        }
        for (int k = 0; op->roles[k]; k++) {
            if (!is_written(op->roles[k]))
                continue;
            test_check_same(__FILE__, __LINE__, op->names[k], &operands[k], &expected[k]);
            restore(&operands[k], &before[k]);
        }
    }
    for (int k = 0; op->roles[k]; k++)
        test_check_same(__FILE__, __LINE__, op->names[k], &operands[k], &before[k]);
    test_free_all();
}

static tw_tensor result_of(tw_dtype dtype, int32_t rank, const int64_t *shape)
{
    return tw_dense_tensor(NULL, dtype, rank, shape);
}

static tw_tensor with_scalars(const elementwise_operator *op, int k, const tw_tensor *result)
{
    return op->roles[k] == 'c' ? test_tensor(result->dtype, 0, NULL) : like(result);
}

static tw_tensor with_a_coefficient_per_row(const elementwise_operator *op, int k, const tw_tensor *result)
{
    const bool per_row = op->roles[k] == 'c' && op != &operators[RMSPROP];
    return per_row ? test_tensor(result->dtype, SHAPE(result->shape[0], 1)) : with_scalars(op, k, result);
}

static tw_tensor with_some_transposed(const elementwise_operator *op, int k, const tw_tensor *result)
{
    tw_tensor operand = with_scalars(op, k, result);
    if (operand.rank && random_between(0, 1))
        for (int64_t axis = 0, stride = 1; axis < operand.rank; stride *= operand.shape[axis++])
            operand.strides[axis] = stride;
    return operand;
}

/* The first input has the whole shape, and the others any that broadcasts to it. */
static tw_tensor with_anything(const elementwise_operator *op, int k, const tw_tensor *result)
{
    tw_tensor operand = with_scalars(op, k, result);
    if (op != &operators[RMSPROP] && !is_written(op->roles[k]) && (k == 0 || random_between(0, 1))) {
        const int dropped = k ? (int)random_between(0, result->rank / 2) : 0;
        int64_t shape[TW_MAX_RANK];
        for (int axis = dropped; axis < result->rank; axis++)
            shape[axis - dropped] = k && random_between(0, 1) ? 1 : result->shape[axis];
        operand = test_tensor(result->dtype, result->rank - dropped, shape);
    }
    return random_between(0, 2) ? operand : test_scattered(&operand);
}

TEST(elementwise_dense_operands_of_every_length)
{
    static const int64_t lengths[] = {0, 1, 7, 32, 33, 95, 2111};
    FOR_EACH_OPERATOR (op)
        for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++)
            for (int d = 0; d < 3; d++)
                check_operator(op, result_of(dtypes[d], SHAPE(lengths[i])), with_scalars);
}

TEST(elementwise_any_shape_and_strides)
{
    for (int trial = 0; trial < 160; trial++) {
        const int32_t rank = (int32_t)random_between(1, TW_MAX_RANK);
        int64_t shape[TW_MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            shape[axis] = trial % 23 == axis + 15 ? 0 : random_between(1, (int64_t)pow(6600, 1.0 / (rank + 0.3)) + 1);
        check_operator(&operators[trial % OPERATOR_COUNT], result_of(dtypes[trial % 3], rank, shape), with_anything);
    }
}

TEST(elementwise_rows_of_every_kind_over_several_tasks)
{
    static const int64_t shapes[][2] = {{7001, 3}, {290, 63}, {70, 257}, {9, 2053}, {2, 16411}};
    for (int i = 0; i < 5; i++) {
        const tw_tensor result = result_of(dtypes[i % 3], 2, shapes[i]);
        check_operator(&operators[i % 2 ? WEIGHT_ASSIGN : WITH_LR_V2], result, with_a_coefficient_per_row);
        check_operator(&operators[i % 2 ? NEXT_RIGHT : WEIGHT_ASSIGN], result, with_anything);
    }
    check_operator(&operators[OPTIMIZER_ASSIGN], result_of(TW_FLOAT32, SHAPE(5, 300)), with_a_coefficient_per_row);
}

TEST(elementwise_transposed_operands)
{
    check_operator(&operators[NEXT_M_V], result_of(TW_FLOAT32, SHAPE(37, 301)), with_some_transposed);
    check_operator(&operators[RMSPROP], result_of(TW_BFLOAT16, SHAPE(35, 2, 259)), with_some_transposed);
    check_operator(&operators[NEXT_RIGHT], result_of(TW_FLOAT16, SHAPE(260, 9, 3, 3)), with_some_transposed);
}

/* A large output bypasses the cache, and makes CUDA's threads loop. Its inputs repeat, so its values must too. */
TEST(elementwise_large_outputs)
{
    enum { PERIOD = 251, ROWS = 3, COLUMNS = 5600 * PERIOD };
    const elementwise_operator *op = &operators[WITH_LR_V2];
    for (int d = 0; d < 2; d++) {
        const int64_t width = tw_dtype_bits(dtypes[d]) / 8, columns = COLUMNS * 2 / width;
        tw_tensor small[MAX_OPERANDS] = {0}, large[MAX_OPERANDS], expected[MAX_OPERANDS];
        const tw_tensor result = result_of(dtypes[d], SHAPE(PERIOD));
        for (int k = 0; op->roles[k]; k++) {
            large[k] = small[k] = with_scalars(op, k, &result);
            fill(op, k, &small[k]);
            if (op->roles[k] != 'c')
                large[k] = test_tensor(dtypes[d], SHAPE(d && k == 3 ? 1 : ROWS, columns));
            for (int64_t i = 0; op->roles[k] == 'i' && i < test_count(&large[k]); i += PERIOD)
                memcpy((char *)large[k].data + i * width, small[k].data, (size_t)(PERIOD * width));
        }
        compute_expected(op, small, &result, expected);
        const any_args args = args_for(op, large);
        FOR_EACH_BACKEND (exec) {
            char *out = memset(large[7].data, 0x55, (size_t)(ROWS * columns * width));
            CHECK_OK(op->run(&exec, &args));
            for (int64_t i = 0; i < ROWS * columns; i += PERIOD)
                if (i == 0 || memcmp(out, out + i * width, (size_t)(PERIOD * width)) != 0) {
                    const tw_tensor period = tw_dense_tensor(out + i * width, dtypes[d], SHAPE(PERIOD));
                    CHECK_SAME(&period, &expected[7]);
                }
        }
    }
}

TEST(elementwise_outputs_may_be_inputs)
{
    const elementwise_operator *op = &operators[RMSPROP];
    const tw_tensor result = result_of(TW_FLOAT32, SHAPE(9, 300));
    FOR_EACH_BACKEND (exec) {
        tw_tensor operands[MAX_OPERANDS] = {0}, expected[MAX_OPERANDS];
        for (int k = 0; op->roles[k]; k++) {
            operands[k] = k < 9 ? with_anything(op, k, &result) : operands[k - 9];
            fill(op, k, &operands[k]);
        }
        compute_expected(op, operands, &result, expected);
        const any_args args = args_for(op, operands);
        CHECK_OK(op->run(&exec, &args));
        for (int k = 0; k < 4; k++)
            CHECK_SAME(&operands[k], &expected[9 + k]);
    }
}

TEST(elementwise_ignores_the_callers_rounding_mode)
{
    const elementwise_operator *op = &operators[NEXT_RIGHT];
    const tw_tensor result = result_of(TW_FLOAT32, SHAPE(100));
    tw_tensor operands[MAX_OPERANDS] = {0}, expected[MAX_OPERANDS];
    for (int k = 0; op->roles[k]; k++) {
        operands[k] = with_scalars(op, k, &result);
        fill(op, k, &operands[k]);
    }
    compute_expected(op, operands, &result, expected);
    const any_args args = args_for(op, operands);
    fesetround(FE_UPWARD);
    const tw_status status = op->run(NULL, &args);
    fesetround(FE_TONEAREST);
    CHECK_OK(status);
    CHECK_SAME(&operands[7], &expected[7]);
}
