#include "ops/matmul/cuda/plan.h"

#include "core/call.h"

#include <math.h>

/* The costs in this file come from counting an H100's bytes and instructions, not from timing it. */

static int planes_of(const tw_product *product) { return tw_planes_of(product->x.elements.dtype); }

static tw_tile tile_of(const tw_product *product, int rows)
{
    return tw_tile_of(rows, tw_dtype_bits(product->w.elements.dtype), tw_weight_lines(product).lie_along_k);
}

bool tw_prefers_cublaslt(const tw_product *product)
{
    /* Each batch takes launches of its own, and a slab must have room for a few hundred lines. */
    const double rows = (double)product->m * planes_of(product);
    return !tw_is_present(&product->group_sizes) && rows >= 512 && product->k <= TW_SLAB_BYTES / 512 &&
           rows * (double)product->n * (double)product->k >= 0x1p32;
}

/* With groups, supposes that rows are spread evenly and that half of each group's last tile is empty. */
static double likely_row_ranges(const tw_product *product, int rows_per_tile)
{
    const double full = (double)product->m / rows_per_tile;
    if (!tw_is_present(&product->group_sizes))
        return (double)product->batches * ceil(full);
    const double busy_groups = (double)tw_min64(product->batches, product->m);
    return fmax(busy_groups, ceil(full + busy_groups / 2));
}

static double likely_cycles(const tw_product *product, const tw_tile *tile, const tw_gpu *gpu)
{
    const double blocks =
        likely_row_ranges(product, tile->rows / planes_of(product)) * (double)tw_ceil_div(product->n, tile->columns);
    /* Each stage decodes the same number of weights. Starting and finishing cost about two stages. */
    const double stage_cycles = 620 + 10 * tile->rows, stages = (double)product->k / tile->depth + 2;
    return ceil(blocks / gpu->multiprocessors) * stages * stage_cycles;
}

int tw_choose_tile(const tw_product *product, const tw_gpu *gpu)
{
    static const int taller[] = {16, 64, 128};
    tw_tile best = tile_of(product, 8);
    for (size_t i = 0; i < TW_COUNT_OF(taller); i++) {
        const tw_tile tile = tile_of(product, taller[i]);
        if (tile.shared_bytes <= gpu->shared_bytes &&
            likely_cycles(product, &tile, gpu) < likely_cycles(product, &best, gpu))
            best = tile;
    }
    return best.rows;
}

int64_t tw_most_row_ranges(const tw_product *product, const tw_gpu_plan *plan, int64_t rows)
{
    const int64_t packed = tw_ceil_div(rows, plan->tile.rows / plan->planes);
    return tw_is_present(&product->group_sizes) ? tw_min64(rows, packed + product->batches) : packed;
}

/* The size of the fewest equal parts of `total` that fit a slab, in whole units. */
static int64_t slab_extent(int64_t total, int64_t unit, int64_t bytes_each, int64_t slab_bytes)
{
    const int64_t units = tw_ceil_div(total, unit), most = tw_max64(slab_bytes / tw_max64(bytes_each, 1) / unit, 1);
    return tw_min64(tw_ceil_div(units, tw_ceil_div(units, most)) * unit, total);
}

static size_t reserve(tw_gpu_plan *plan, int64_t bytes)
{
    const size_t start = plan->workspace_bytes;
    plan->workspace_bytes += (size_t)tw_round_up(bytes, TW_WORKSPACE_ALIGNMENT);
    return start;
}

static void plan_fused(const tw_product *product, int64_t x_row_bytes, int64_t slab_bytes, tw_gpu_plan *plan)
{
    const bool is_grouped = tw_is_present(&product->group_sizes);
    const int64_t range_bytes = is_grouped ? (int64_t)sizeof(tw_row_range) : 0;
    plan->tile = tile_of(product, plan->route);
    plan->slab_rows = slab_extent(product->m, 1, tw_max64(x_row_bytes, range_bytes), slab_bytes);
    plan->slab_batches = is_grouped || plan->slab_rows < product->m
                             ? 1
                             : slab_extent(product->batches, 1, product->m * x_row_bytes, slab_bytes);
    plan->ranges_start = reserve(plan, tw_most_row_ranges(product, plan, plan->slab_rows) * range_bytes);
}

static bool cublaslt_can_write_y(const tw_product *product)
{
    const tw_matrices *y = &product->y, *bias = &product->bias;
    const bool can_add_bias = y->dtype == TW_BFLOAT16 && bias->dtype == TW_BFLOAT16 && tw_rows_are_chunked(bias);
    return planes_of(product) == 1 && !tw_is_present(&product->row_scale) && !tw_is_present(&product->column_scale) &&
           (y->dtype == TW_BFLOAT16 || y->dtype == TW_FLOAT32) && (can_add_bias || !tw_is_present(bias)) &&
           tw_rows_are_chunked(y) && y->rows.stride >= product->n && y->rows.stride <= INT32_MAX;
}

static void plan_cublaslt(const tw_product *product, int64_t x_row_bytes, int64_t slab_bytes, tw_gpu_plan *plan)
{
    const int64_t w_column_bytes = 2 * tw_padded_length(product->k);
    plan->needs_sums = !cublaslt_can_write_y(product);
    /* Whole MX blocks, and few enough columns that a slab of sums has hundreds of rows. */
    plan->slab_columns = slab_extent(product->n, 128, tw_max64(w_column_bytes, 2048), slab_bytes);
    const int64_t columns = tw_padded_length(plan->slab_columns);
    const int64_t sum_row_bytes = plan->needs_sums ? 4 * plan->planes * columns : 0;
    plan->slab_rows = slab_extent(product->m, 1, tw_max64(x_row_bytes, sum_row_bytes), slab_bytes);
    plan->slab_batches = 1;
    plan->w_start = reserve(plan, columns * w_column_bytes);
    plan->sums_start = reserve(plan, plan->slab_rows * sum_row_bytes);
    plan->scratch_bytes = (size_t)slab_bytes / 2;
    plan->scratch_start = reserve(plan, (int64_t)plan->scratch_bytes);
}

tw_gpu_plan tw_plan_route(const tw_product *product, int route, int64_t slab_bytes)
{
    tw_gpu_plan plan = {route, .x = tw_activation_lines(product), .w = tw_weight_lines(product),
                        .planes = planes_of(product), .slab_columns = product->n};
    const tw_matrices *x = &product->x.elements;
    const bool cublaslt_can_read_x = x->rows.stride >= product->k && x->rows.stride <= INT32_MAX;
    plan.expands_x =
        x->dtype != TW_BFLOAT16 || !plan.x.are_chunked || (route == TW_BY_CUBLASLT && !cublaslt_can_read_x);

    const int64_t x_row_bytes = plan.expands_x ? 2 * plan.planes * tw_padded_length(product->k) : 0;
    (route == TW_BY_CUBLASLT ? plan_cublaslt : plan_fused)(product, x_row_bytes, slab_bytes, &plan);
    plan.x_start = reserve(&plan, plan.slab_batches * plan.slab_rows * x_row_bytes);
    return plan;
}
