/* What the operators refuse, infer and plan. */
#include "operators.h"

#include "tensors.h"
#include "test.h"

#include <string.h>

enum { ANY = TW_UNKNOWN_EXTENT };

typedef struct call {
    const elementwise_operator *op;
    tw_tensor operands[MAX_OPERANDS];
} call;

/* Operands of shape [2, 1, 100], and coefficients of shape [1], all full of sevens. */
static call valid_call(const elementwise_operator *op)
{
    call made = {.op = op};
    for (int k = 0; op->roles[k]; k++) {
        made.operands[k] = op->roles[k] == 'c' ? test_scalar(TW_FLOAT32, 7) : test_tensor(TW_FLOAT32, SHAPE(2, 1, 100));
        test_fill_uniform(&made.operands[k], 7, 7);
    }
    return made;
}

/* With operand k replaced, plan and run fail with this status and text after its name, and nothing is written. */
static void check_refused(const call *valid, int k, const tw_tensor *replacement, tw_status status, const char *text)
{
    any_args args = args_for(valid->op, valid->operands);
    args.operands[k] = replacement;
    tw_plan plan = {.size = sizeof plan};
    CHECK_REFUSED(valid->op->plan(NULL, &args, &plan), status, text);
    CHECK_REFUSED(valid->op->run(NULL, &args), status, text);
    CHECK_THAT(strstr(tw_last_error(), valid->op->names[k]), "%s is not in: %s", valid->op->names[k], tw_last_error());
    for (int other = 0; valid->op->roles[other]; other++)
        CHECK(test_get(&valid->operands[other], 0) == 7);
}

static tw_tensor reshaped(const tw_tensor *tensor, int32_t rank, const int64_t *shape)
{
    return tw_dense_tensor(tensor->data, tensor->dtype, rank, shape);
}

TEST(elementwise_refuses_each_bad_operand_by_name)
{
    FOR_EACH_OPERATOR (op) {
        const call valid = valid_call(op);
        for (int k = 0; op->roles[k]; k++) {
            tw_tensor bad = valid.operands[k];
            check_refused(&valid, k, NULL, TW_ERROR_NULL, "is null");
            bad.dtype = TW_INT32;
            check_refused(&valid, k, &bad, TW_ERROR_DTYPE, "has dtype int32");
            bad.dtype = TW_FLOAT16;
            check_refused(&valid, k, &bad, TW_ERROR_DTYPE, "must have the dtype of");
            bad = valid.operands[k], bad.rank = 9;
            check_refused(&valid, k, &bad, TW_ERROR_SHAPE, "has rank 9");
            bad = valid.operands[k], bad.shape[0] = ANY;
            check_refused(&valid, k, &bad, TW_ERROR_SHAPE, "negative");
            bad = valid.operands[k], bad.data = NULL;
            check_refused(&valid, k, &bad, TW_ERROR_NULL, "its data is null");
        }
    }
}

TEST(elementwise_refuses_to_write_where_it_must_not)
{
    FOR_EACH_OPERATOR (op) {
        const call valid = valid_call(op);
        const int last = (int)strlen(op->roles) - 1;
        const tw_tensor *input = &valid.operands[strchr(op->roles, 'i') - op->roles];
        for (int k = 0; op->roles[k]; k++) {
            if (!is_written(op->roles[k]))
                continue;
            tw_tensor bad = reshaped(&valid.operands[k], SHAPE(100));
            check_refused(&valid, k, &bad, TW_ERROR_SHAPE, "must have the shape of the result");
            bad = reshaped(&valid.operands[k], SHAPE(1, 1, 100));
            check_refused(&valid, k, &bad, TW_ERROR_SHAPE, "[2, 1, 100]");
            bad = valid.operands[k], bad.strides[0] = 0;
            check_refused(&valid, k, &bad, TW_ERROR_LAYOUT, "must not overlap itself");
            bad = *input, bad.strides[0] = 1, bad.strides[2] = 2;
            check_refused(&valid, k, &bad, TW_ERROR_LAYOUT, "in part");
            if (k != last)
                check_refused(&valid, k, &valid.operands[last], TW_ERROR_LAYOUT, "must not share memory");
        }
    }
}

TEST(lamb_refuses_shapes_that_do_not_broadcast)
{
    const call right = valid_call(&operators[NEXT_RIGHT]), assign = valid_call(&operators[WEIGHT_ASSIGN]);
    tw_tensor bad = test_tensor(TW_FLOAT32, SHAPE(3));
    check_refused(&right, 5, &bad, TW_ERROR_SHAPE, "has shape [3], but must broadcast against the inputs before it");
    bad = test_tensor(TW_FLOAT32, SHAPE(0));
    check_refused(&right, 5, &bad, TW_ERROR_SHAPE, "has shape [0]");
    bad = reshaped(&assign.operands[4], SHAPE(1, 100));
    check_refused(&assign, 4, &bad, TW_ERROR_SHAPE, "in place");

    /* A coefficient that is one element of an output would change during the call. */
    bad = reshaped(&right.operands[6], SHAPE(1));
    check_refused(&right, 5, &bad, TW_ERROR_LAYOUT, "v_out overlaps eps");
}

TEST(rmsprop_does_not_broadcast)
{
    call valid = valid_call(&operators[RMSPROP]);
    for (int k = 1; valid.op->roles[k]; k++) {
        const tw_tensor same_count = test_tensor(TW_FLOAT32, SHAPE(2, 100)), empty = test_tensor(TW_FLOAT32, SHAPE(0));
        const char *text = valid.op->roles[k] == 'c' ? "exactly one element" : "must have the shape of";
        check_refused(&valid, k, &same_count, TW_ERROR_SHAPE, text);
        check_refused(&valid, k, &empty, TW_ERROR_SHAPE, text);
    }
    for (int k = 0; valid.op->roles[k]; k++)
        if (valid.op->roles[k] != 'c')
            valid.operands[k].shape[1] = 0;
    const any_args args = args_for(valid.op, valid.operands);
    CHECK_OK(valid.op->run(NULL, &args));
    valid.operands[4].shape[0] = 0;
    CHECK_REFUSED(valid.op->run(NULL, &args), TW_ERROR_SHAPE, "lr has shape [0]");
}

TEST(elementwise_plans_the_flat_kernel_despite_odd_strides_on_axes_of_one)
{
    FOR_EACH_OPERATOR (op) {
        call valid = valid_call(op);
        for (int k = 0; op->roles[k]; k++)
            valid.operands[k].strides[op->roles[k] != 'c'] = 12345 + k;
        const any_args args = args_for(op, valid.operands);
        FOR_EACH_BACKEND (exec) {
            tw_plan plan = {.size = sizeof plan};
            CHECK_OK(op->plan(&exec, &args, &plan));
            CHECK(strncmp(plan.kernel, "flat/", 5) == 0 && plan.workspace_size == 0);
        }
    }
}

static tw_tensor described(int32_t rank, const int64_t *shape)
{
    return tw_dense_tensor(NULL, TW_FLOAT16, rank, shape);
}
#define DESCRIBED(...) described(SHAPE(__VA_ARGS__))
#define SCALAR described(0, NULL)
#define ANY_RANK described(TW_UNKNOWN_RANK, NULL)

/* Infers with two inputs described like this. Other coefficients are scalars, and so are LAMB's other inputs. */
static tw_status infer(int number, int k, tw_tensor first, int other, tw_tensor second, tw_tensor *outputs)
{
    const elementwise_operator *op = &operators[number];
    const tw_tensor scalar = SCALAR, unknown = ANY_RANK;
    any_args args = args_for(op, (tw_tensor[MAX_OPERANDS]){0});
    for (int i = 0; op->roles[i]; i++)
        args.operands[i] = op->roles[i] == 'o' ? NULL : number == RMSPROP && op->roles[i] == 'i' ? &unknown : &scalar;
    args.operands[k] = &first;
    args.operands[other] = &second;
    return op->infer(&args, outputs);
}

static bool infers(int number, int k, tw_tensor first, int other, tw_tensor second, tw_tensor want)
{
    tw_tensor outputs[5] = {0};
    bool right = infer(number, k, first, other, second, outputs) == TW_OK;
    const tw_tensor *got = outputs;
    for (const char *role = operators[number].roles; *role; got += is_written(*role++))
        if (is_written(*role))
            right &= got->dtype == TW_FLOAT16 && got->rank == want.rank &&
                     (want.rank < 0 || memcmp(got->shape, want.shape, (size_t)want.rank * sizeof(int64_t)) == 0);
    return right && got->dtype == TW_DTYPE_NONE;
}

TEST(lamb_infers_through_unknown_extents_and_ranks)
{
    CHECK(infers(NEXT_M_V, 0, SCALAR, 12, SCALAR, DESCRIBED(1)));
    CHECK(infers(NEXT_M_V, 0, DESCRIBED(3, 1, 0), 12, DESCRIBED(4, 1), DESCRIBED(3, 4, 0)));
    CHECK(infers(NEXT_RIGHT, 0, DESCRIBED(ANY, ANY, ANY, ANY), 5, DESCRIBED(1, 5, 0, ANY), DESCRIBED(ANY, 5, 0, ANY)));
    CHECK(infers(WITH_LR, 0, DESCRIBED(1, 5), 5, DESCRIBED(ANY, ANY), DESCRIBED(ANY, 5)));
    CHECK(infers(WITH_LR_V2, 0, ANY_RANK, 3, DESCRIBED(2, 3), ANY_RANK));

    /* An operand that is updated in place has the result's shape, whatever is unknown of the others. */
    CHECK(infers(WEIGHT_ASSIGN, 3, ANY_RANK, 4, DESCRIBED(2, 3), DESCRIBED(2, 3)));
    CHECK(infers(WEIGHT_ASSIGN, 3, DESCRIBED(ANY, 3), 4, DESCRIBED(1, ANY), DESCRIBED(1, 3)));
    CHECK(infers(WEIGHT_ASSIGN, 3, DESCRIBED(3), 4, ANY_RANK, ANY_RANK));
    CHECK(infers(OPTIMIZER_ASSIGN, 1, ANY_RANK, 2, DESCRIBED(ANY, 3), DESCRIBED(ANY, 3)));

    tw_tensor outputs[4];
    CHECK_REFUSED(infer(NEXT_RIGHT, 0, DESCRIBED(ANY, 2), 1, DESCRIBED(3), outputs), TW_ERROR_SHAPE, "v has shape [3]");
    CHECK_REFUSED(infer(WEIGHT_ASSIGN, 3, DESCRIBED(ANY, 3), 4, DESCRIBED(3), outputs), TW_ERROR_SHAPE, "in place");
    CHECK_REFUSED(infer(NEXT_RIGHT, 0, DESCRIBED(1LL << 40, 1), 1, DESCRIBED(1LL << 40), outputs), TW_ERROR_SHAPE,
                  "2^56");
    CHECK_REFUSED(infer(NEXT_RIGHT, 0, SCALAR, 1, SCALAR, NULL), TW_ERROR_NULL, "outputs is null");
}

TEST(rmsprop_infers_through_unknown_extents_and_ranks)
{
    CHECK(infers(RMSPROP, 0, SCALAR, 4, DESCRIBED(1), SCALAR));
    CHECK(infers(RMSPROP, 0, DESCRIBED(ANY, 3, ANY), 8, DESCRIBED(1, ANY, ANY), DESCRIBED(1, 3, ANY)));
    CHECK(infers(RMSPROP, 0, ANY_RANK, 4, DESCRIBED(ANY), ANY_RANK));
    CHECK(infers(RMSPROP, 8, DESCRIBED(4), 4, ANY_RANK, DESCRIBED(4)));

    tw_tensor outputs[4];
    CHECK_REFUSED(infer(RMSPROP, 0, DESCRIBED(ANY, 3), 8, DESCRIBED(2, 1), outputs), TW_ERROR_SHAPE, "grad has shape");
    CHECK_REFUSED(infer(RMSPROP, 0, SCALAR, 8, DESCRIBED(1), outputs), TW_ERROR_SHAPE, "grad has shape [1]");
}
