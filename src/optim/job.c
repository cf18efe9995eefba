#include "optim/job.h"

#include "core/call.h"

static tw_status take_scalar(tw_operand operand, const float **data)
{
    if (operand.tensor) {
        TW_TRY(tw_check_scalar(operand, TW_DTYPE_SET(TW_FLOAT32)));
        *data = operand.tensor->data;
    }
    return TW_OK;
}

tw_status tw_begin_job(tw_step_job *job, const char *op, const tw_exec *exec, const tw_step_controls *controls)
{
    *job = (tw_step_job){.op = op, .ids = controls->ids, .seed = controls->seed};
    job->controls = (tw_controls){.lr = (float)controls->lr,
                                  .maximize = controls->maximize,
                                  .stochastic_rounding = controls->stochastic_rounding,
                                  .advance_steps = controls->advance_steps};
    TW_TRY(tw_resolve_exec(op, &job->exec, exec));
    TW_TRY(take_scalar(TW_OPERAND(op, controls, lr_tensor), &job->controls.lr_on_device));
    TW_TRY(take_scalar(TW_OPERAND(op, controls, grad_scale), &job->controls.grad_scale));
    return take_scalar(TW_OPERAND(op, controls, found_inf), &job->controls.found_inf);
}

tw_status tw_check_param_and_grad(const tw_operand *operands)
{
    TW_TRY(tw_check_tensor(operands[TW_PARAM], TW_FLOAT_DTYPES));
    return tw_check_like(operands[TW_GRAD], TW_DTYPE_SET(operands[TW_PARAM].tensor->dtype), operands[TW_PARAM]);
}

tw_status tw_check_entry_overlap(const tw_step_job *job, const tw_step_controls *controls, const tw_operand *operands,
                                 size_t count, uint32_t written)
{
    enum { MOST = 16 };
    tw_operand ordered[MOST];
    size_t outputs = 0;
    for (size_t i = 0; i < count; i++)
        if (written >> i & 1)
            ordered[outputs++] = operands[i];
    size_t all = outputs;
    for (size_t i = 0; i < count; i++)
        if (!(written >> i & 1))
            ordered[all++] = operands[i];
    ordered[all++] = TW_OPERAND(job->op, controls, lr_tensor);
    ordered[all++] = TW_OPERAND(job->op, controls, grad_scale);
    ordered[all++] = TW_OPERAND(job->op, controls, found_inf);
    return tw_check_outputs(ordered, outputs, all);
}

tw_status tw_check_below(const char *op, const char *name, double value, double limit)
{
    /* Kernels round to float32, where a huge value would become infinite. */
    if (value >= 0 && value < limit && isfinite((float)value))
        return TW_OK;
    if (isinf(limit))
        return tw_fail(TW_ERROR_VALUE, "%s: %s is %g, but must be finite and 0 or more", op, name, value);
    return tw_fail(TW_ERROR_VALUE, "%s: %s is %g, but must be at least 0 and below %g", op, name, value, limit);
}

tw_status tw_infer_params(const char *op, const tw_tensor *params, size_t count, tw_tensor *outputs)
{
    if (count)
        TW_TRY(tw_check_room_for_outputs(op, outputs));
    for (size_t i = 0; i < count; i++)
        TW_TRY(
            tw_check_description((tw_operand){op, "params", (int64_t)i, params ? &params[i] : NULL}, TW_FLOAT_DTYPES));
    for (size_t i = 0; i < count; i++) {
        outputs[i] = params[i];
        outputs[i].data = NULL;
    }
    return TW_OK;
}

tw_counter tw_counter_of(const tw_step_job *job, size_t entry)
{
    const tw_tensor *steps = &job->steps[job->shares_step ? 0 : entry];
    const uint64_t seed = (uint64_t)job->seed, id = job->ids ? (uint64_t)job->ids[entry] : entry;
    const uint32_t mixed = tw_hash((uint32_t)seed + tw_hash((uint32_t)(seed >> 32)));
    return (tw_counter){steps->data, mixed + (uint32_t)id + tw_hash((uint32_t)(id >> 32)), steps->dtype == TW_INT64};
}

void tw_end_steps(const tw_step_job *job)
{
    for (size_t i = 0; i < (job->shares_step ? 1 : job->list.count); i++)
        tw_end_step(&job->controls, (tw_counter){job->steps[i].data, 0, job->steps[i].dtype == TW_INT64});
}
