#include "tensors.h"

#include "random.h"
#include "test.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static size_t element_bytes(const tw_tensor *tensor) { return (size_t)tw_dtype_bits(tensor->dtype) / 8; }

int64_t test_count(const tw_tensor *tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

void *test_address(const tw_tensor *tensor, int64_t index)
{
    int64_t offset = 0;
    for (int axis = tensor->rank; axis-- > 0; index /= tensor->shape[axis])
        offset += index % tensor->shape[axis] * tensor->strides[axis];
    return (char *)tensor->data + offset * (int64_t)element_bytes(tensor);
}

tw_tensor test_tensor(tw_dtype dtype, int32_t rank, const int64_t *shape)
{
    tw_tensor tensor = tw_dense_tensor(NULL, dtype, rank, shape);
    tensor.data = test_alloc((size_t)(test_count(&tensor) * tw_dtype_bits(dtype) + 7) / 8);
    return tensor;
}

tw_tensor test_scalar(tw_dtype dtype, double value)
{
    const tw_tensor scalar = test_tensor(dtype, SHAPE(1));
    test_set(&scalar, 0, value);
    return scalar;
}

static tw_tensor filled_from(tw_tensor copy, const tw_tensor *tensor)
{
    for (int64_t i = 0, count = test_count(tensor); i < count; i++)
        memcpy(test_address(&copy, i), test_address(tensor, i), element_bytes(tensor));
    return copy;
}

tw_tensor test_clone(const tw_tensor *tensor)
{
    return filled_from(test_tensor(tensor->dtype, tensor->rank, tensor->shape), tensor);
}

tw_tensor test_scattered(const tw_tensor *tensor)
{
    int order[TW_MAX_RANK] = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t other = random_between(0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
    tw_tensor copy = *tensor;
    int64_t span = 1, first = 0;
    for (int i = 0; i < tensor->rank; i++) {
        const int64_t stride = span + (random_between(0, 2) == 0), extent = tensor->shape[order[i]];
        const int64_t reach = extent ? stride * (extent - 1) : 0;
        const bool reversed = random_between(0, 3) == 0;
        copy.strides[order[i]] = reversed ? -stride : stride;
        first += reversed ? reach : 0;
        span += reach;
    }
    copy.data = (char *)test_alloc((size_t)span * element_bytes(tensor)) + (size_t)first * element_bytes(tensor);
    return filled_from(copy, tensor);
}

/* fp16 and bf16 differ in how they split their 15 bits. */
static int fraction_bits(int32_t dtype) { return dtype == TW_FLOAT16 ? 10 : 7; }
static int exponent_bias(int32_t dtype) { return dtype == TW_FLOAT16 ? 15 : 127; }

static double widen(uint16_t code, int32_t dtype)
{
    const int bits = fraction_bits(dtype), bias = exponent_bias(dtype);
    const int exponent = (code & 0x7fff) >> bits, fraction = code & ((1 << bits) - 1);
    double magnitude =
        exponent ? ldexp(fraction + (1 << bits), exponent - bias - bits) : ldexp(fraction, 1 - bias - bits);
    if (exponent == 2 * bias + 1)
        magnitude = fraction ? NAN : INFINITY;
    return code >> 15 ? -magnitude : magnitude;
}

static uint16_t narrow(double value, int32_t dtype)
{
    const int bits = fraction_bits(dtype), bias = exponent_bias(dtype), infinity = (2 * bias + 1) << bits;
    const int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return (uint16_t)(isnan(value) ? 0x7fff : sign | infinity);
    const int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    const int code = ((exponent + bias - 1) << bits) + (int)rint(ldexp(fabs(value), bits - exponent));
    return (uint16_t)(sign | (code < infinity ? code : infinity));
}

double test_get(const tw_tensor *tensor, int64_t index)
{
    const void *element = test_address(tensor, index);
    switch (tensor->dtype) {
    case TW_FLOAT32:
        return *(const float *)element;
    case TW_FLOAT16:
    case TW_BFLOAT16:
        return widen(*(const uint16_t *)element, tensor->dtype);
    case TW_INT32:
        return *(const int32_t *)element;
    case TW_INT64:
    case TW_UINT64:
        return (double)*(const int64_t *)element;
    default:
        return *(const uint8_t *)element;
    }
}

void test_set(const tw_tensor *tensor, int64_t index, double value)
{
    void *element = test_address(tensor, index);
    switch (tensor->dtype) {
    case TW_FLOAT32:
        *(float *)element = (float)value;
        break;
    case TW_FLOAT16:
    case TW_BFLOAT16:
        *(uint16_t *)element = narrow(value, tensor->dtype);
        break;
    case TW_INT32:
        *(int32_t *)element = (int32_t)value;
        break;
    case TW_INT64:
    case TW_UINT64:
        *(int64_t *)element = (int64_t)value;
        break;
    default:
        *(uint8_t *)element = (uint8_t)value;
    }
}

void test_fill_uniform(const tw_tensor *tensor, float low, float high)
{
    for (int64_t i = 0, count = test_count(tensor); i < count; i++)
        test_set(tensor, i, random_uniform(low, high));
}

void test_fill_awkward(const tw_tensor *tensor)
{
    for (int64_t i = 0, count = test_count(tensor); i < count; i++)
        test_set(tensor, i, random_awkward());
}

void test_check_same(const char *file, int line, const char *name, const tw_tensor *got, const tw_tensor *want)
{
    if (got->dtype != want->dtype || got->rank != want->rank ||
        memcmp(got->shape, want->shape, (size_t)got->rank * sizeof got->shape[0]) != 0)
        test_fail(file, line, "%s has the wrong dtype or shape", name);
    for (int64_t i = 0, count = test_count(want); i < count; i++)
        if (memcmp(test_address(got, i), test_address(want, i), element_bytes(want)) != 0 &&
            !(isnan(test_get(got, i)) && isnan(test_get(want, i))))
            test_fail(file, line, "%s is %.9g at element %" PRId64 " of %" PRId64 ", but should be %.9g", name,
                      test_get(got, i), i, count, test_get(want, i));
}
