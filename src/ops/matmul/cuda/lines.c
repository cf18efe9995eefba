#include "ops/matmul/cuda/lines.h"

/* Kernels step through chunked matrices by 16 rows and 64 columns, and expect equal steps to be equal distances. */
enum { LARGEST_ROW_SHIFT = 4, LARGEST_COLUMN_SHIFT = 6 };

bool tw_rows_are_chunked(const tw_matrices *matrices)
{
    const tw_axis rows = matrices->rows, columns = matrices->columns;
    int64_t distances = matrices->batch_stride | rows.stride | tw_axis_offset(rows, 1);
    if (columns.shift > 0)
        distances |= columns.stride | INT64_C(1) << columns.shift;
    return (uintptr_t)matrices->data % TW_CHUNK_BYTES == 0 && tw_axis_offset(columns, 1) == 1 &&
           distances % (8 * TW_CHUNK_BYTES / tw_dtype_bits(matrices->dtype)) == 0 && rows.shift <= LARGEST_ROW_SHIFT &&
           columns.shift <= LARGEST_COLUMN_SHIFT;
}

static tw_matrices transposed(tw_matrices matrices)
{
    const tw_axis rows = matrices.rows;
    matrices.rows = matrices.columns;
    matrices.columns = rows;
    return matrices;
}

tw_factor_lines tw_activation_lines(const tw_product *product)
{
    return (tw_factor_lines){product->x, .lie_along_k = true, .are_chunked = tw_rows_are_chunked(&product->x.elements)};
}

tw_factor_lines tw_weight_lines(const tw_product *product)
{
    tw_factor_lines lines = {product->w, .lie_along_k = !product->w_is_transposed};
    const tw_matrices *elements = &product->w.elements;
    if (lines.lie_along_k && product->n > 1 &&
        tw_abs64(tw_axis_offset(elements->rows, 1)) < tw_abs64(tw_axis_offset(elements->columns, 1)))
        lines = (tw_factor_lines){{transposed(*elements), transposed(product->w.scales)}, .cross_blocks = true};
    lines.are_chunked = tw_rows_are_chunked(&lines.factor.elements);
    return lines;
}
