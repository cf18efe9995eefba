/* The formats by their definitions, in double and by search. It shares no code with the library. */
#pragma once

#include <tilewright/formats.h>

double reference_decode(int32_t dtype, uint32_t code);
uint32_t reference_encode(int32_t dtype, double x);
uint32_t reference_scale_code(int32_t dtype, double amax, int32_t rule);
uint32_t reference_mx_code(int32_t dtype, double x, uint32_t scale_code, int32_t rounding);

/* Codes by row-major index, of 8 or 4 bits. */
uint32_t code_at_index(const tw_tensor *tensor, int64_t index);

/* Random bytes, dense or with random strides that keep 4-bit pairs together. */
tw_tensor random_code_tensor(int32_t dtype, int32_t rank, const int64_t *shape, bool scattered);
