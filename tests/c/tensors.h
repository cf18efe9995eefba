/* Tensors for tests, in guarded memory. Their conversions share no code with the library's. */
#pragma once

#include <tilewright/core.h>

/* Zeroed and dense: test_tensor(TW_FLOAT32, SHAPE(2, 3)). */
#define SHAPE(...) (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((int64_t[]){__VA_ARGS__})
tw_tensor test_tensor(tw_dtype dtype, int32_t rank, const int64_t *shape);
tw_tensor test_scalar(tw_dtype dtype, double value);

/* Copies, of dtypes at least a byte wide: dense, or with random strides (permuted, gapped, reversed). */
tw_tensor test_clone(const tw_tensor *tensor);
tw_tensor test_scattered(const tw_tensor *tensor);

/* Elements go by row-major index. Values are of the three float dtypes or an integer one, and round to nearest even. */
int64_t test_count(const tw_tensor *tensor);
void *test_address(const tw_tensor *tensor, int64_t index);
double test_get(const tw_tensor *tensor, int64_t index);
void test_set(const tw_tensor *tensor, int64_t index, double value);
void test_fill_uniform(const tw_tensor *tensor, float low, float high);
void test_fill_awkward(const tw_tensor *tensor);

/* The same dtype, shape and bits, whatever the strides. Any NaN of a float dtype matches any other. */
#define CHECK_SAME(got, want) test_check_same(__FILE__, __LINE__, #got, got, want)
void test_check_same(const char *file, int line, const char *name, const tw_tensor *got, const tw_tensor *want);
