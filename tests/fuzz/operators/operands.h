/*
 * Operands in heap blocks of exactly their span, so that ASan sees an access past either end.
 * A form is a tw_tensor with only its dtype, rank and shape set.
 */
#pragma once

#include "input.h"

#define FORM(dtype, ...)                                                                                               \
    ((tw_tensor){NULL, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}, {0}})
tw_tensor any_form(int32_t dtype, int32_t least_rank, int32_t most_rank);
tw_tensor one_element(int32_t dtype);
tw_tensor with_dtype(int32_t dtype, tw_tensor form);
tw_tensor nz_form(tw_tensor matrices);

/* INT64_MAX if it overflows, or the form is invalid. */
int64_t element_count(const tw_tensor *form);
int64_t blocks_of(int64_t count, int64_t block);

typedef enum role { READ, WRITTEN } role;

/* Gives each form a layout and memory. Any of them, and the pointer itself, may be spoiled. */
const tw_tensor *operands(role role, size_t count, const tw_tensor *forms);
const tw_tensor *input(tw_tensor form);
const tw_tensor *output(tw_tensor form);
const tw_tensor *optional(role role, tw_tensor form);

/* Memory that lasts until free_operands. */
void *allocate(size_t bytes);

/* Some operand has no memory behind it, or too many elements to visit, so the call must not be carried out. */
extern bool too_large_to_run;

/* A product of small operands can still take seconds under the sanitizers. */
void limit_product(int64_t b, int64_t m, int64_t n, int64_t k);

bool only_outputs_changed(void);
bool nothing_changed(void);
void free_operands(void);
