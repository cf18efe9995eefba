#include "formats/checks.h"

#include <inttypes.h>

tw_status tw_check_even_extent(tw_operand operand)
{
    const tw_tensor *tensor = operand.tensor;
    if (tw_dtype_bits(tensor->dtype) != 4 || tensor->rank == TW_UNKNOWN_RANK)
        return TW_OK;
    /* An unknown extent leaves a remainder of -1. */
    if (tensor->rank == 0 || tensor->shape[tensor->rank - 1] % 2 == 1)
        return tw_refuse(TW_ERROR_SHAPE, operand, "has shape %s, but %s comes in pairs and needs an even last extent",
                         tw_shape_text(tensor).text, tw_dtype_name(tensor->dtype));
    return TW_OK;
}

tw_status tw_check_whole_bytes(tw_operand operand)
{
    TW_TRY(tw_check_even_extent(operand));
    const tw_tensor *tensor = operand.tensor;
    if (tw_dtype_bits(tensor->dtype) != 4 || tw_element_count(tensor) == 0)
        return TW_OK;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t stride = tensor->strides[axis];
        const bool is_last = axis == tensor->rank - 1;
        if (is_last ? stride != 1 : tensor->shape[axis] > 1 && stride % 2 != 0)
            return tw_refuse(TW_ERROR_LAYOUT, operand, "has stride %" PRId64 " on axis %d, but %s needs %s there",
                             stride, axis, tw_dtype_name(tensor->dtype), is_last ? "stride 1" : "an even stride");
    }
    return TW_OK;
}
