#include "core/call.h"
#include "core/check.h"
#include "core/cuda.h"
#include "core/parallel.h"
#include "ops/trans_quant_param/formula.h"

#include <tilewright/formats.h>

static const char op[] = "trans_quant_param";

enum { TASK_SCALES = 16384 };

static tw_status read_args(tw_trans_quant_param_args *args, const tw_trans_quant_param_args *given)
{
    TW_TRY(TW_COPY_ARGS(op, args, given));
    if (args->round_mode != 0 && args->round_mode != 1)
        return tw_fail(TW_ERROR_VALUE, "%s: round_mode is %d, but must be 0 (truncate) or 1 (nearest even)", op,
                       args->round_mode);
    return TW_OK;
}

static tw_status check(const tw_exec *given_exec, const tw_trans_quant_param_args *given, tw_exec *exec,
                       tw_trans_quant_param_args *args)
{
    TW_TRY(tw_resolve_exec(op, exec, given_exec));
    TW_TRY(read_args(args, given));
    const tw_operand scale = TW_OPERAND(op, args, scale), offset = TW_OPERAND(op, args, offset),
                     y = TW_OPERAND(op, args, y);
    TW_TRY(tw_check_tensor(scale, TW_DTYPE_SET(TW_FLOAT32)));
    if (args->offset) {
        TW_TRY(tw_check_tensor(offset, TW_DTYPE_SET(TW_FLOAT32)));
        if (tw_element_count(args->offset) != 1)
            TW_TRY(tw_check_like(offset, TW_DTYPE_SET(TW_FLOAT32), scale));
    }
    TW_TRY(tw_check_like(y, TW_DTYPE_SET(TW_INT64) | TW_DTYPE_SET(TW_UINT64), scale));
    return tw_check_outputs((tw_operand[]){y, scale, offset}, 1, 3);
}

static void pack_scales(void *context, int64_t task, int32_t worker)
{
    (void)worker;
    const tw_scale_packing *packing = context;
    for (int64_t index = task * TASK_SCALES, end = tw_min64(index + TASK_SCALES, packing->count); index < end; index++)
        tw_pack_scale_at(packing, index);
}

tw_status tw_trans_quant_param_infer(const tw_trans_quant_param_args *given, tw_tensor *outputs)
{
    tw_trans_quant_param_args args;
    TW_TRY(read_args(&args, given));
    TW_TRY(tw_check_description(TW_OPERAND(op, &args, scale), TW_DTYPE_SET(TW_FLOAT32)));
    TW_TRY(tw_check_room_for_outputs(op, outputs));
    outputs[0] = tw_dense_tensor(NULL, TW_UINT64, args.scale->rank, args.scale->shape);
    return TW_OK;
}

tw_status tw_trans_quant_param_plan(const tw_exec *given_exec, const tw_trans_quant_param_args *given, tw_plan *plan)
{
    tw_exec exec;
    tw_trans_quant_param_args args;
    TW_TRY(check(given_exec, given, &exec, &args));
    return tw_report_plan(op, &exec, &(tw_plan){.kernel = "pack_scales"}, plan);
}

tw_status tw_trans_quant_param_run(const tw_exec *given_exec, const tw_trans_quant_param_args *given)
{
    tw_exec exec;
    tw_trans_quant_param_args args;
    TW_TRY(check(given_exec, given, &exec, &args));
    tw_scale_packing packing = {.scale = tw_collapsed(args.scale),
                                .y = tw_collapsed(args.y),
                                .rounds = args.round_mode == 1,
                                .count = tw_element_count(args.y)};
    if (args.offset) {
        packing.offset = tw_collapsed(args.offset);
        if (tw_element_count(args.offset) == 1)
            packing.offset.rank = 0;
    }
    if (exec.device == TW_DEVICE_CUDA)
        return TW_ON_CUDA(tw_pack_scales_on_cuda(op, &exec, &packing));
    tw_parallel_for(exec.threads, tw_ceil_div(packing.count, TASK_SCALES), pack_scales, &packing);
    return TW_OK;
}
