/* A thread takes packs of PAIRS neighbouring pairs: 16 bytes of x where the layout allows, and else a single pair. */
#include "formats/float_pack.cuh"
#include "ops/swiglu/formula.h"

namespace
{
constexpr int THREADS = 256;
constexpr int PACKS = 2; /* Loaded before any is used, to keep enough bytes in flight. */

/* Every warp sums the counts for itself. With them, the grid is small enough for that to cost little. */
__device__ __forceinline__ int64_t active_pairs(const tw_swiglu_problem &problem)
{
    int64_t rows = 0;
    for (int64_t group = threadIdx.x % TW_WARP; group < problem.groups; group += TW_WARP)
        rows += tw_swiglu_group_rows(&problem, group);
    return tw_swiglu_active_pairs(&problem, problem.groups ? tw_warp_sum(rows) : 0);
}

/* The gates and linear values of a pack: in one access if they alternate within it, and otherwise in two. */
template <int DTYPE, int PAIRS, bool INTERLEAVED>
struct pair_pack {
    static constexpr int PARTS = INTERLEAVED && PAIRS > 1 ? 1 : 2, LENGTH = 2 * PAIRS / PARTS;
    tw_float_pack<DTYPE, LENGTH> parts[PARTS];

    static __device__ __forceinline__ int part_of(int side) { return PARTS == 1 ? 0 : side; }
    static __device__ __forceinline__ int place_of(int pair, int side) { return PARTS == 1 ? 2 * pair + side : pair; }

    static __device__ __forceinline__ auto &in_memory(const tw_swiglu_pairs &pairs, int64_t first, int part)
    {
        const int64_t offset = INTERLEAVED ? tw_element_offset(&pairs.view, 2 * first + part)
                                           : tw_element_offset(&pairs.view, first) + part * pairs.linear_offset;
        return tw_float_pack_at<DTYPE, LENGTH>(pairs.view.data, offset);
    }

    __device__ __forceinline__ void load(const tw_swiglu_pairs &pairs, int64_t first)
    {
        TW_UNROLL
        for (int part = 0; part < PARTS; part++)
            parts[part] = in_memory(pairs, first, part);
    }

    __device__ __forceinline__ float get(int pair, int side) const
    {
        return tw_load_as_float(parts[part_of(side)].at, place_of(pair, side), DTYPE);
    }
};

template <int DTYPE, int PAIRS>
__device__ __forceinline__ auto &y_pack(const tw_swiglu_problem &problem, int64_t first)
{
    return tw_float_pack_at<DTYPE, PAIRS>(problem.y.data, tw_element_offset(&problem.y, first));
}

__device__ __forceinline__ float sigmoid_of(float a, const tw_swiglu_problem &problem)
{
    return 1.0f / tw_swiglu_denominator(a, &problem.coeffs);
}

/* Pairs from `live` on are in rows past the groups. */
template <int DTYPE, int PAIRS, bool INTERLEAVED>
__device__ __forceinline__ void forward(const tw_swiglu_problem &problem, int64_t first, int live,
                                        const pair_pack<DTYPE, PAIRS, INTERLEAVED> &x)
{
    float y[PAIRS];
    TW_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        const float value = tw_swiglu(x.get(i, 0), x.get(i, 1), sigmoid_of(x.get(i, 0), problem), &problem.coeffs);
        y[i] = i < live ? value : 0;
    }
    y_pack<DTYPE, PAIRS>(problem, first) = tw_narrow_pack<DTYPE>(y);
}

template <int DTYPE, int PAIRS, bool INTERLEAVED>
__device__ __forceinline__ void backward(const tw_swiglu_problem &problem, int64_t first, int live,
                                         const pair_pack<DTYPE, PAIRS, INTERLEAVED> &x,
                                         const tw_float_pack<DTYPE, PAIRS> &grad_y)
{
    using pack = pair_pack<DTYPE, PAIRS, INTERLEAVED>;
    float grad_x[pack::PARTS][pack::LENGTH];
    TW_UNROLL
    for (int i = 0; i < PAIRS; i++) {
        float da, db;
        tw_swiglu_grad(x.get(i, 0), x.get(i, 1), sigmoid_of(x.get(i, 0), problem),
                       tw_load_as_float(grad_y.at, i, DTYPE), &problem.coeffs, &da, &db);
        grad_x[pack::part_of(0)][pack::place_of(i, 0)] = i < live ? da : 0;
        grad_x[pack::part_of(1)][pack::place_of(i, 1)] = i < live ? db : 0;
    }
    TW_UNROLL
    for (int part = 0; part < pack::PARTS; part++)
        pack::in_memory(problem.grad_x, first, part) = tw_narrow_pack<DTYPE>(grad_x[part]);
}

template <int DTYPE, int PAIRS, bool INTERLEAVED, bool BACKWARD>
__global__ void __launch_bounds__(THREADS)
    swiglu_kernel(const __grid_constant__ tw_swiglu_problem problem, int64_t begin, int64_t end)
{
    const int64_t active = active_pairs(problem);
    constexpr int64_t STEP = THREADS * PAIRS;
    for (int64_t start = begin + blockIdx.x * PACKS * STEP + threadIdx.x * PAIRS; start < end;
         start += gridDim.x * STEP * PACKS) {
        pair_pack<DTYPE, PAIRS, INTERLEAVED> x[PACKS] = {};
        tw_float_pack<DTYPE, PAIRS> grad_y[PACKS] = {};
        TW_UNROLL
        for (int i = 0; i < PACKS; i++)
            if (const int64_t first = start + i * STEP; first < tw_min64(end, active)) {
                x[i].load(problem.x, first);
                if (BACKWARD)
                    grad_y[i] = y_pack<DTYPE, PAIRS>(problem, first);
            }
        TW_UNROLL
        for (int i = 0; i < PACKS; i++)
            if (const int64_t first = start + i * STEP; first < end) {
                const int live = (int)tw_max64(tw_min64(active - first, PAIRS), 0);
                if constexpr (BACKWARD)
                    backward(problem, first, live, x[i], grad_y[i]);
                else
                    forward(problem, first, live, x[i]);
            }
    }
}

/* Whether the view, and its copy at an offset, fall into aligned packs of this length, except perhaps at the end. */
bool is_packed(const tw_tensor &view, int64_t offset, int64_t length)
{
    const int last = view.rank - 1;
    bool packed = view.strides[last] == 1 && (last == 0 || view.shape[last] % length == 0) && offset % length == 0 &&
                  (uintptr_t)view.data % (length * tw_float_bytes(view.dtype)) == 0;
    for (int axis = 0; axis < last; axis++)
        packed &= view.strides[axis] % length == 0;
    return packed;
}

template <int DTYPE, int PAIRS, bool INTERLEAVED>
tw_status launch(const tw_exec *exec, const tw_swiglu_problem &problem, int64_t begin, int64_t end)
{
    int64_t blocks = tw_min64(tw_ceil_div(end - begin, THREADS * PACKS * PAIRS), INT32_MAX / PACKS);
    if (problem.groups) {
        tw_gpu gpu;
        TW_TRY(tw_describe_gpu(problem.op, exec, &gpu));
        blocks = tw_min64(blocks, 32 * gpu.multiprocessors);
    }
    const auto kernel = problem.backward ? swiglu_kernel<DTYPE, PAIRS, INTERLEAVED, true>
                                         : swiglu_kernel<DTYPE, PAIRS, INTERLEAVED, false>;
    return tw_launch(problem.op, exec, kernel, {blocks, THREADS}, problem, begin, end);
}

template <int DTYPE, bool INTERLEAVED>
tw_status solve(const tw_exec *exec, const tw_swiglu_problem &problem)
{
    constexpr int LENGTH = 16 / sizeof(tw_float_storage<DTYPE>), PAIRS = INTERLEAVED ? LENGTH / 2 : LENGTH;
    const bool packed = is_packed(problem.x.view, problem.x.linear_offset, LENGTH) && is_packed(problem.y, 0, PAIRS) &&
                        (!problem.backward || is_packed(problem.grad_x.view, problem.grad_x.linear_offset, LENGTH));
    const int64_t total = problem.rows * problem.width, in_packs = packed ? tw_round_down(total, PAIRS) : 0;
    TW_TRY((launch<DTYPE, PAIRS, INTERLEAVED>(exec, problem, 0, in_packs)));
    return launch<DTYPE, 1, INTERLEAVED>(exec, problem, in_packs, total);
}
} // namespace

tw_status tw_swiglu_cuda(const tw_exec *exec, const tw_swiglu_problem *problem)
{
    return tw_with_float_dtype(problem->y.dtype, [&](auto dtype) {
        return problem->interleaved ? solve<dtype.value, true>(exec, *problem)
                                    : solve<dtype.value, false>(exec, *problem);
    });
}
