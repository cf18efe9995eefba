/* The LAMB pieces, the RMSProp operator and SwiGLU. */
#include "call.h"

#include <tilewright/lamb.h>
#include <tilewright/rmsprop.h>
#include <tilewright/swiglu.h>

#include <string.h>

OPERATOR(lamb_apply_optimizer_assign);
OPERATOR(lamb_apply_weight_assign);
OPERATOR(lamb_next_m_v);
OPERATOR(lamb_next_m_v_with_decay);
OPERATOR(lamb_next_right);
OPERATOR(lamb_update_with_lr);
OPERATOR(lamb_update_with_lr_v2);
OPERATOR(rmsprop);
OPERATOR(clipped_swiglu);
OPERATOR(clipped_swiglu_grad);

static tw_tensor broadcasting_to(tw_tensor whole)
{
    const int32_t kind = choose(3);
    if (kind < 2)
        return kind == 0 ? one_element(whole.dtype) : whole;
    tw_tensor form = {.dtype = whole.dtype, .rank = choose(whole.rank + 1)};
    for (int axis = 0; axis < form.rank; axis++)
        form.shape[axis] = choose(2) ? 1 : whole.shape[whole.rank - form.rank + axis];
    return form;
}

/*
 * These operators' structs are a size and then only tensors, with a letter each: w is an input of the whole shape,
 * b one that broadcasts, s one of one element, u is updated in place, and o is an output, which may be the latest w.
 */
static void fuzz_tensors_only(void)
{
    static const struct {
        const operator_functions *op;
        const char *letters;
    } operators[] = {
        {&lamb_apply_optimizer_assign, "buubbbbbbbbbo"},
        {&lamb_apply_weight_assign, "bbbbu"},
        {&lamb_next_m_v, "bbbwbbbbbbbbboooo"},
        {&lamb_next_m_v_with_decay, "bbbbbbwbbbbbboooo"},
        {&lamb_next_right, "bwbbbboo"},
        {&lamb_update_with_lr, "bbbbbwbbbo"},
        {&lamb_update_with_lr_v2, "bbbwbbbo"},
        {&rmsprop, "wwwwsssswoooo"},
    };
    const __auto_type chosen = ONE_OF(operators);
    const tw_tensor whole = any_form(float_dtype(), 1, TW_MAX_RANK), *in_place = NULL;
    const tw_tensor *fields[20] = {0}, **field = fields + 1;
    const role role_of_whole = choose(2) ? WRITTEN : READ;
    size_t outputs = 0;
    for (const char *letter = chosen.letters; *letter; letter++, field++) {
        outputs += *letter == 'u' || *letter == 'o';
        if (*letter == 'b' || *letter == 's') {
            *field = input(*letter == 'b' ? broadcasting_to(whole) : one_element(whole.dtype));
        } else if (*letter == 'w') {
            const role role = strchr(letter + 1, 'w') ? READ : role_of_whole;
            *field = operands(role, 1, &whole);
            in_place = role == WRITTEN ? *field : NULL;
        } else {
            *field = in_place ? in_place : output(whole);
            in_place = NULL;
        }
    }
    call(chosen.op, fields, (size_t)(field - fields) * sizeof(void *), outputs);
}

static void fuzz_swiglu(void)
{
    const tw_tensor y = any_form(float_dtype(), 1, TW_MAX_RANK);
    const int32_t axis = choose(y.rank);
    tw_tensor x = y;
    x.shape[axis] *= 2;
    tw_clipped_swiglu_args args = {.x = input(x),
                                   .group_index = optional(READ, FORM(TW_INT64, integer(1 + choose(9)))),
                                   .dim = integer(axis - choose(2) * y.rank),
                                   .alpha = (float)real(1.702),
                                   .limit = (float)real(7),
                                   .bias = (float)real(1),
                                   .interleaved = choose(2),
                                   .clamp_mode = integer(choose(2))};
    if (choose(2)) {
        args.y = output(y);
        CALL(clipped_swiglu, args, 1);
        return;
    }
    const tw_clipped_swiglu_grad_args grad = {0,          input(y),   args.x,    args.group_index, args.dim,
                                              args.alpha, args.limit, args.bias, args.interleaved, args.clamp_mode,
                                              output(x)};
    CALL(clipped_swiglu_grad, grad, 1);
}

void fuzz_elementwise(void) { choose(3) ? fuzz_tensors_only() : fuzz_swiglu(); }
