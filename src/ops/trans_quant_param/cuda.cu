#include "core/launch.cuh"
#include "ops/trans_quant_param/formula.h"

constexpr int THREADS = 256;

static __global__ void pack_scales(const __grid_constant__ tw_scale_packing packing)
{
    for (int64_t index = tw_thread_index(); index < packing.count; index += tw_thread_count())
        tw_pack_scale_at(&packing, index);
}

tw_status tw_pack_scales_on_cuda(const char *op, const tw_exec *exec, const tw_scale_packing *packing)
{
    return tw_launch(op, exec, pack_scales, {tw_ceil_div(packing->count, THREADS), THREADS}, *packing);
}
