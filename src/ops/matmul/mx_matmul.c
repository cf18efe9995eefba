/* The checks of tw_mx_matmul and its gradient. */
#include "core/call.h"
#include "ops/matmul/operands.h"

#include <tilewright/matmul.h>

static const char FORWARD[] = "mx_matmul", GRAD[] = "mx_matmul_grad";

#define E8M0 TW_DTYPE_SET(TW_FLOAT8_E8M0)

/* Activations and results have a batch axis unless their rows are grouped. */
#define ROWS_FORM(args, product, name, columns)                                                                        \
    ((args)->group_sizes ? TW_FORM("[M, " name "]", &(product)->m, columns)                                            \
                         : TW_FORM("[B, M, " name "]", &(product)->batches, &(product)->m, columns))

static tw_matrices rows_of(const tw_tensor *tensor)
{
    return tensor && tensor->rank == 2 ? tw_matrices_of(tensor, TW_NO_AXIS, 0, 1) : tw_matrices_of(tensor, 0, 1, 2);
}

typedef struct weights {
    tw_operand elements, scales, group_sizes;
} weights;

#define WEIGHTS(op, args)                                                                                              \
    ((weights){TW_OPERAND(op, args, weight), TW_OPERAND(op, args, weight_scale), TW_OPERAND(op, args, group_sizes)})

static tw_status match_weights(tw_operand_check *check, weights given, int64_t *batches, int64_t *n, int64_t *k)
{
    TW_TRY(tw_match(check, given.elements, TW_MX_DTYPES, TW_FORM("[B, N, K]", batches, n, k)));
    TW_TRY(tw_require_whole_blocks(given.elements, *k));
    int64_t blocks = tw_runs_in(*k, TW_PRODUCT_BLOCK);
    TW_TRY(tw_match(check, given.scales, E8M0, TW_FORM("[B, N, K / 32]", batches, n, &blocks)));
    if (!given.group_sizes.tensor)
        return TW_OK;
    return tw_match(check, given.group_sizes, TW_DTYPE_SET(TW_INT32) | TW_DTYPE_SET(TW_INT64), TW_FORM("[B]", batches));
}

static void view_weights(weights given, tw_product *product)
{
    product->w = (tw_factor){rows_of(given.elements.tensor), rows_of(given.scales.tensor)};
    product->group_sizes = tw_matrices_of(given.group_sizes.tensor, 0, TW_NO_AXIS, TW_NO_AXIS);
}

static bool is_mx(const tw_tensor *x) { return TW_DTYPE_SET(x->dtype) & TW_MX_DTYPES; }

static tw_status match_forward(tw_operand_check *check, const tw_mx_matmul_args *args, tw_product *product)
{
    const tw_operand x = TW_OPERAND(FORWARD, args, x), x_scale = TW_OPERAND(FORWARD, args, x_scale);
    *product = tw_unknown_product(FORWARD);
    TW_TRY(match_weights(check, WEIGHTS(FORWARD, args), &product->batches, &product->n, &product->k));
    TW_TRY(tw_match(check, x, TW_FLOAT_DTYPES | TW_MX_DTYPES, ROWS_FORM(args, product, "K", &product->k)));
    TW_TRY(tw_require_whole_blocks(x, product->k));
    int64_t blocks = tw_runs_in(product->k, TW_PRODUCT_BLOCK);
    TW_TRY(is_mx(args->x) ? tw_match(check, x_scale, E8M0, ROWS_FORM(args, product, "K / 32", &blocks))
                          : tw_require_absent(x_scale, "when x has a float dtype"));
    return tw_match_bias(check, TW_OPERAND(FORWARD, args, bias), product);
}

static tw_status check_forward(const tw_mx_matmul_args *given, tw_product *product)
{
    tw_mx_matmul_args args;
    TW_TRY(TW_COPY_ARGS(FORWARD, &args, given));
    TW_TRY(match_forward(tw_check_tensor, &args, product));
    const weights w = WEIGHTS(FORWARD, &args);
    const tw_operand operands[] = {TW_OPERAND(FORWARD, &args, y),
                                   TW_OPERAND(FORWARD, &args, x),
                                   TW_OPERAND(FORWARD, &args, x_scale),
                                   TW_OPERAND(FORWARD, &args, bias),
                                   w.elements,
                                   w.scales,
                                   w.group_sizes};
    TW_TRY(tw_match(tw_check_tensor, operands[0], TW_FLOAT_DTYPES, ROWS_FORM(&args, product, "N", &product->n)));
    TW_TRY(tw_check_outputs(operands, 1, TW_COUNT_OF(operands)));

    view_weights(w, product);
    product->x = (tw_factor){rows_of(args.x), rows_of(args.x_scale)};
    product->bias = tw_bias_of(args.bias);
    product->y = rows_of(args.y);
    return TW_OK;
}

tw_status tw_mx_matmul_infer(const tw_mx_matmul_args *given, tw_tensor *outputs)
{
    tw_mx_matmul_args args;
    tw_product product;
    TW_TRY(TW_COPY_ARGS(FORWARD, &args, given));
    TW_TRY(match_forward(tw_check_description, &args, &product));
    return tw_describe_output(FORWARD, outputs, is_mx(args.x) ? TW_FLOAT32 : args.x->dtype,
                              ROWS_FORM(&args, &product, "N", &product.n));
}

tw_status tw_mx_matmul_plan(const tw_exec *exec, const tw_mx_matmul_args *args, tw_plan *plan)
{
    tw_product product;
    TW_TRY(check_forward(args, &product));
    return tw_plan_product(exec, &product, plan);
}

tw_status tw_mx_matmul_run(const tw_exec *exec, const tw_mx_matmul_args *args)
{
    tw_product product;
    TW_TRY(check_forward(args, &product));
    return tw_run_product(exec, &product);
}

/* The sum runs over the weights' N, so that is the product's k, and their K is its n. */
static tw_status match_grad(tw_operand_check *check, const tw_mx_matmul_grad_args *args, tw_product *product)
{
    *product = tw_unknown_product(GRAD);
    TW_TRY(match_weights(check, WEIGHTS(GRAD, args), &product->batches, &product->k, &product->n));
    return tw_match(check, TW_OPERAND(GRAD, args, grad_y), TW_FLOAT_DTYPES, ROWS_FORM(args, product, "N", &product->k));
}

static tw_status check_grad(const tw_mx_matmul_grad_args *given, tw_product *product)
{
    tw_mx_matmul_grad_args args;
    TW_TRY(TW_COPY_ARGS(GRAD, &args, given));
    TW_TRY(match_grad(tw_check_tensor, &args, product));
    const weights w = WEIGHTS(GRAD, &args);
    const tw_operand operands[] = {TW_OPERAND(GRAD, &args, grad_x), TW_OPERAND(GRAD, &args, grad_y), w.elements,
                                   w.scales, w.group_sizes};
    TW_TRY(tw_match(tw_check_tensor, operands[0], TW_FLOAT_DTYPES, ROWS_FORM(&args, product, "K", &product->n)));
    TW_TRY(tw_check_outputs(operands, 1, TW_COUNT_OF(operands)));

    view_weights(w, product);
    product->w_is_transposed = true;
    product->x.elements = rows_of(args.grad_y);
    product->y = rows_of(args.grad_x);
    return TW_OK;
}

tw_status tw_mx_matmul_grad_infer(const tw_mx_matmul_grad_args *given, tw_tensor *outputs)
{
    tw_mx_matmul_grad_args args;
    tw_product product;
    TW_TRY(TW_COPY_ARGS(GRAD, &args, given));
    TW_TRY(match_grad(tw_check_description, &args, &product));
    return tw_describe_output(GRAD, outputs, args.grad_y->dtype, ROWS_FORM(&args, &product, "K", &product.n));
}

tw_status tw_mx_matmul_grad_plan(const tw_exec *exec, const tw_mx_matmul_grad_args *args, tw_plan *plan)
{
    tw_product product;
    TW_TRY(check_grad(args, &product));
    return tw_plan_product(exec, &product, plan);
}

tw_status tw_mx_matmul_grad_run(const tw_exec *exec, const tw_mx_matmul_grad_args *args)
{
    tw_product product;
    TW_TRY(check_grad(args, &product));
    return tw_run_product(exec, &product);
}
