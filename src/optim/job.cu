#include "optim/job.cuh"

static __global__ void end_steps(const __grid_constant__ tw_batch_steps steps)
{
    tw_end_step(&steps.controls, steps.counters[threadIdx.x]);
}

tw_status tw_end_steps_on_cuda(const tw_step_job *job, const tw_batch_steps &steps, int count)
{
    return job->controls.advance_steps ? tw_launch(job->op, &job->exec, end_steps, {1, count}, steps) : TW_OK;
}
