/* The routing steps. Every sum has a fixed order, and nothing waits for the host. */
#include "formats/float_pack.cuh"

#define TW_CHUNK_PARTS 8
#include "ops/experts/formula.h"

static __device__ __forceinline__ int64_t offset_of(const tw_tensor *matrix, int64_t row, int64_t column)
{
    return row * matrix->strides[0] + column * matrix->strides[1];
}

static __device__ __forceinline__ bool is_pack(const tw_tensor *matrix, int64_t offset)
{
    return matrix->strides[1] == 1 && ((uintptr_t)matrix->data + offset * tw_float_bytes(matrix->dtype)) % 16 == 0;
}

TW_ROUTING_INLINE tw_vf tw_splat_element(const tw_tensor *matrix, int64_t row, int64_t column)
{
    return tw_load_as_float(matrix->data, offset_of(matrix, row, column), matrix->dtype);
}

template <int DTYPE>
static __device__ __forceinline__ tw_chunk load_pack(void *data, int64_t offset)
{
    const auto pack = tw_float_pack_at<DTYPE, TW_CHUNK>(data, offset);
    tw_chunk chunk;
    TW_UNROLL
    for (int i = 0; i < TW_CHUNK; i++)
        chunk.parts[i] = tw_load_as_float(pack.at, i, DTYPE);
    return chunk;
}

TW_ROUTING_INLINE tw_chunk tw_load_chunk(const tw_tensor *matrix, int64_t row, int64_t column)
{
    const int64_t offset = offset_of(matrix, row, column);
    if (is_pack(matrix, offset))
        return matrix->dtype == TW_BFLOAT16  ? load_pack<TW_BFLOAT16>(matrix->data, offset)
               : matrix->dtype == TW_FLOAT16 ? load_pack<TW_FLOAT16>(matrix->data, offset)
                                             : load_pack<TW_FLOAT32>(matrix->data, offset);
    tw_chunk chunk;
    TW_UNROLL
    for (int i = 0; i < TW_CHUNK; i++)
        chunk.parts[i] = tw_splat_element(matrix, row, column + i);
    return chunk;
}

TW_ROUTING_INLINE void tw_store_chunk(const tw_tensor *matrix, int64_t row, int64_t column, tw_chunk chunk)
{
    const int64_t offset = offset_of(matrix, row, column);
    if (!is_pack(matrix, offset)) {
        TW_UNROLL
        for (int i = 0; i < TW_CHUNK; i++)
            tw_store_from_float(matrix->data, offset + i * matrix->strides[1], matrix->dtype, chunk.parts[i]);
    } else if (matrix->dtype == TW_BFLOAT16) {
        tw_float_pack_at<TW_BFLOAT16, TW_CHUNK>(matrix->data, offset) = tw_narrow_pack<TW_BFLOAT16>(chunk.parts);
    } else if (matrix->dtype == TW_FLOAT16) {
        tw_float_pack_at<TW_FLOAT16, TW_CHUNK>(matrix->data, offset) = tw_narrow_pack<TW_FLOAT16>(chunk.parts);
    } else {
        tw_float_pack_at<TW_FLOAT32, TW_CHUNK>(matrix->data, offset) = tw_narrow_pack<TW_FLOAT32>(chunk.parts);
    }
}

namespace
{
constexpr int THREADS = 256, WARPS = THREADS / TW_WARP, MOST_SORTING_THREADS = 1024;

/* A block places one expert's choices. Each warp counts them in its own stretch, and then numbers them. */
__global__ void __launch_bounds__(MOST_SORTING_THREADS) sort_choices(const __grid_constant__ tw_routing_step step)
{
    __shared__ int64_t earlier_in[MOST_SORTING_THREADS / TW_WARP], own_in[MOST_SORTING_THREADS / TW_WARP];
    const tw_routes &routes = step.routes;
    const int expert = blockIdx.x, lane = threadIdx.x % TW_WARP, warp = threadIdx.x / TW_WARP;
    const int warps = blockDim.x / TW_WARP;
    const int64_t stretch = tw_ceil_div(tw_choice_count(&routes), blockDim.x) * TW_WARP;
    const int64_t begin = warp * stretch, end = tw_min64(begin + stretch, tw_choice_count(&routes));

    int64_t earlier = 0, own = 0;
    for (int64_t choice = begin + lane; choice < end; choice += TW_WARP) {
        const int64_t chosen = tw_chosen_expert(&step, choice);
        earlier += chosen < expert;
        own += chosen == expert;
        if (expert == 0 && chosen == routes.experts)
            routes.row_of_choice[choice] = -1;
    }
    earlier = tw_warp_sum(earlier), own = tw_warp_sum(own);
    if (lane == 0)
        earlier_in[warp] = earlier, own_in[warp] = own;
    __syncthreads();

    const int64_t start = tw_warp_sum(lane < warps ? earlier_in[lane] : 0);
    int64_t row = start + tw_warp_sum(lane < warp ? own_in[lane] : 0);
    if (threadIdx.x == blockDim.x - 1)
        routes.starts[expert] = start, routes.sizes[expert] = row + own - start;
    for (int64_t first = begin; first < end; first += TW_WARP) {
        const bool is_own = first + lane < end && tw_chosen_expert(&step, first + lane) == expert;
        const unsigned owners = __ballot_sync(TW_WHOLE_WARP, is_own);
        if (is_own)
            routes.row_of_choice[first + lane] = row + __popc(owners & ((1U << lane) - 1));
        row += __popc(owners);
    }
}

/* A thread takes one chunk of one token. */
template <tw_routing_kind KIND>
__global__ void __launch_bounds__(THREADS) move_features(const __grid_constant__ tw_routing_step step)
{
    const int64_t chunks = step.input.shape[1] / TW_CHUNK;
    for (int64_t i = tw_thread_index(); i < step.routes.tokens * chunks; i += tw_thread_count())
        if (KIND == TW_SPREAD)
            tw_spread_chunk(&step, i / chunks, i % chunks * TW_CHUNK);
        else
            tw_combine_chunk(&step, i / chunks, i % chunks * TW_CHUNK);
}

/* A warp takes one choice. */
__global__ void __launch_bounds__(THREADS) dot_rows(const __grid_constant__ tw_routing_step step)
{
    const int lane = threadIdx.x % TW_WARP;
    for (int64_t i = tw_thread_index() / TW_WARP; i < tw_choice_count(&step.routes); i += tw_thread_count() / TW_WARP) {
        const int64_t token = i / step.routes.choices_per_token, slot = i % step.routes.choices_per_token;
        const tw_chunk products = tw_dot_chunks(&step, token, slot, lane, TW_WARP);
        float sum = 0;
        TW_UNROLL
        for (const float product : products.parts)
            sum += product;
        sum = tw_warp_sum(sum);
        if (lane == 0)
            tw_store_from_float(step.output.data, offset_of(&step.output, token, slot), step.output.dtype, sum);
    }
}

/* A block takes a warp's width of chunks of one expert, and its warps share out the rows. */
__global__ void __launch_bounds__(THREADS) sum_groups(const __grid_constant__ tw_routing_step step, int64_t tiles)
{
    __shared__ tw_chunk partial[WARPS][TW_WARP];
    const int lane = threadIdx.x % TW_WARP, warp = threadIdx.x / TW_WARP;
    for (int64_t i = blockIdx.x; i < step.routes.experts * tiles; i += gridDim.x) {
        const int64_t expert = i / tiles, column = (i % tiles * TW_WARP + lane) * TW_CHUNK;
        const bool inside = column < step.input.shape[1];
        if (inside)
            partial[warp][lane] = tw_sum_rows(&step, expert, column, warp, WARPS);
        __syncthreads();
        if (inside && warp == 0) {
            tw_chunk sum = partial[0][lane];
            for (int other = 1; other < WARPS; other++)
                sum = tw_fma_chunk(tw_splat_chunk(1), partial[other][lane], sum);
            tw_store_chunk(&step.output, expert, column, sum);
        }
        __syncthreads();
    }
}
} // namespace

tw_status tw_routing_cuda(const char *op, const tw_exec *exec, const tw_routing_step *step)
{
    const tw_routes &routes = step->routes;
    const int64_t choices = tw_choice_count(&routes);
    if (step->kind == TW_SORT_CHOICES) {
        const int64_t threads = tw_min64(tw_round_up(tw_max64(choices, 1), TW_WARP), MOST_SORTING_THREADS);
        return tw_launch(op, exec, sort_choices, {routes.experts, (int)threads}, *step);
    }
    if (step->kind == TW_DOT_ROWS)
        return tw_launch(op, exec, dot_rows, {tw_ceil_div(choices, WARPS), THREADS}, *step);

    const int64_t chunks = step->input.shape[1] / TW_CHUNK, tiles = tw_ceil_div(chunks, TW_WARP);
    if (step->kind == TW_SUM_GROUPS)
        return tw_launch(op, exec, sum_groups, {routes.experts * tiles, THREADS}, *step, tiles);
    return tw_launch(op, exec, step->kind == TW_SPREAD ? move_features<TW_SPREAD> : move_features<TW_COMBINE>,
                     {tw_ceil_div(routes.tokens * chunks, THREADS), THREADS}, *step);
}
