/* Reduces a conversion's operands to as few and as long axes as their strides allow. */
#include "ops/convert/conversion.h"

/* An axis of extent 1 may come with any stride. */
static int64_t stride_of(const tw_tensor *tensor, int axis)
{
    return tensor && axis < tensor->rank && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
}

/* Whether one step of the outer axis continues where the inner one ends, having passed these many scale strides. */
static bool continues(const tw_conversion_axis *inner, const tw_conversion_axis *outer, int64_t scale_span)
{
    return outer->stride.floats == inner->extent * inner->stride.floats &&
           outer->stride.codes == inner->extent * inner->stride.codes && outer->stride.scales == scale_span;
}

static void insert_by_code_stride(tw_conversion *c, tw_conversion_axis axis)
{
    int place = c->outer_rank++;
    for (; place > 0 && tw_abs64(c->outer[place - 1].stride.codes) > tw_abs64(axis.stride.codes); place--)
        c->outer[place] = c->outer[place - 1];
    c->outer[place] = axis;
}

static void merge_outer_axes(tw_conversion *c)
{
    int merged = 0;
    for (int axis = 0; axis < c->outer_rank; axis++) {
        tw_conversion_axis *inner = &c->outer[merged ? merged - 1 : 0];
        if (merged && continues(inner, &c->outer[axis], inner->extent * inner->stride.scales))
            inner->extent *= c->outer[axis].extent;
        else
            c->outer[merged++] = c->outer[axis];
    }
    c->outer_rank = merged;
}

static tw_conversion_axis take_innermost(tw_conversion *c)
{
    if (c->outer_rank == 0)
        return (tw_conversion_axis){.extent = 1};
    const tw_conversion_axis innermost = c->outer[0];
    c->outer_rank--;
    for (int axis = 0; axis < c->outer_rank; axis++)
        c->outer[axis] = c->outer[axis + 1];
    return innermost;
}

/* Lines of whole blocks that follow one another, in their scales too, are one long line. */
static void join_lines(tw_conversion *c)
{
    const int64_t blocks = c->along.extent / c->blocksize;
    if (c->outer_rank == 0 || c->along.extent % c->blocksize != 0 || c->pads_scales)
        return;
    const int64_t step = blocks == 1 ? c->outer[0].stride.scales : c->pair_stride;
    if ((blocks <= 2 || c->along.stride.scales == 2 * step) && continues(&c->along, &c->outer[0], blocks * step)) {
        c->along.extent *= take_innermost(c).extent;
        c->along.stride.scales = 2 * step;
        c->pair_stride = step;
    }
}

void tw_lay_out_conversion(tw_conversion *c, const tw_tensor *floats, const tw_tensor *codes, const tw_tensor *scales,
                           int block_axis)
{
    c->floats = floats->data;
    c->codes = codes->data;
    c->float_dtype = floats->dtype;
    c->code_dtype = codes->dtype;
    for (int axis = 0; axis < codes->rank; axis++) {
        const tw_conversion_axis found = {codes->shape[axis],
                                          {stride_of(floats, axis), stride_of(codes, axis), stride_of(scales, axis)}};
        if (scales && axis == block_axis)
            c->along = found;
        else if (found.extent > 1)
            insert_by_code_stride(c, found);
    }
    merge_outer_axes(c);

    if (scales) {
        const bool is_paired = scales->rank > codes->rank;
        c->scales = scales->data;
        c->pads_scales = is_paired && tw_ceil_div(c->along.extent, c->blocksize) % 2 == 1;
        c->pair_stride = stride_of(scales, is_paired ? codes->rank : block_axis);
        c->along.stride.scales *= is_paired ? 1 : 2;
        join_lines(c);
    } else {
        c->blocksize = 2;
        c->along = take_innermost(c);
    }
    c->across = take_innermost(c);
    c->planes = 1;
    for (int axis = 0; axis < c->outer_rank; axis++)
        c->planes *= c->outer[axis].extent;
}
