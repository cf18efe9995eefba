#include "core/tensor.h"

static const struct {
    const char *name;
    int32_t bits;
} dtypes[] = {
    [TW_DTYPE_NONE] = {"unknown", 0},
    [TW_FLOAT32] = {"float32", 32},
    [TW_FLOAT16] = {"float16", 16},
    [TW_BFLOAT16] = {"bfloat16", 16},
    [TW_UINT8] = {"uint8", 8},
    [TW_INT32] = {"int32", 32},
    [TW_INT64] = {"int64", 64},
    [TW_UINT64] = {"uint64", 64},
    [TW_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8},
    [TW_FLOAT8_E5M2] = {"float8_e5m2", 8},
    [TW_FLOAT8_E8M0] = {"float8_e8m0", 8},
    [TW_HIFLOAT8] = {"hifloat8", 8},
    [TW_FLOAT4_E2M1] = {"float4_e2m1", 4},
    [TW_FLOAT4_E1M2] = {"float4_e1m2", 4},
};

static int32_t known(int32_t dtype) { return (uint32_t)dtype < TW_COUNT_OF(dtypes) ? dtype : TW_DTYPE_NONE; }

const char *tw_dtype_name(int32_t dtype) { return dtypes[known(dtype)].name; }

int32_t tw_dtype_bits(int32_t dtype) { return dtypes[known(dtype)].bits; }

tw_tensor tw_dense_tensor(void *data, tw_dtype dtype, int32_t rank, const int64_t *shape)
{
    tw_tensor tensor = {.data = data, .dtype = dtype, .rank = rank};
    uint64_t stride = 1; /* Unsigned, because the extents have not been checked yet. */
    for (int axis = rank > 0 && rank <= TW_MAX_RANK ? rank - 1 : -1; axis >= 0; axis--) {
        tensor.shape[axis] = shape ? shape[axis] : TW_UNKNOWN_EXTENT;
        tensor.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)tw_max64(tensor.shape[axis], 1);
    }
    return tensor;
}

bool tw_is_dense(const tw_tensor *tensor)
{
    bool dense = true;
    int64_t count = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        dense &= tensor->shape[axis] == 1 || tensor->strides[axis] == count;
        count *= tensor->shape[axis];
    }
    return dense || count == 0;
}

bool tw_same_shape(const tw_tensor *a, const tw_tensor *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->shape[axis] == b->shape[axis];
    return same;
}

tw_tensor tw_collapsed(const tw_tensor *tensor)
{
    const int64_t count = tw_element_count(tensor);
    if (count <= 1)
        return tw_dense_tensor(tensor->data, (tw_dtype)tensor->dtype, 1, &count);

    tw_tensor result = {.data = tensor->data, .dtype = tensor->dtype};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t extent = tensor->shape[axis], stride = tensor->strides[axis];
        if (extent == 1)
            continue;
        if (result.rank > 0 && result.strides[result.rank - 1] == extent * stride)
            result.shape[result.rank - 1] *= extent;
        else
            result.shape[result.rank++] = extent;
        result.strides[result.rank - 1] = stride;
    }
    return result;
}
