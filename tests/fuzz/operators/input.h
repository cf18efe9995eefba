/* Turns the fuzzer's bytes into choices. When they run out, every choice is the first, and nothing is spoiled. */
#pragma once

#include <tilewright/core.h>

void start_input(const uint8_t *data, size_t size);

/* Below `options`, which is at most 256. */
int32_t choose(int32_t options);
#define ONE_OF(array) (array)[choose(sizeof(array) / sizeof((array)[0]))]
#define PICK(...) ONE_OF(((const int32_t[]){__VA_ARGS__}))

/* Rarely true. From then on the call may be refused. */
bool spoil(void);
extern bool may_be_refused;

/* Values at the edges of every range. */
int64_t wild_integer(void);

/* The valid value, unless it is spoiled. */
int64_t integer(int64_t valid);
double real(double valid);

/* Mostly small, often around a vector's or a block's size, and sometimes 0 or too large for any memory. */
int64_t extent(void);

int32_t float_dtype(void);

/* Does nothing if the condition holds, and otherwise ends the run as a finding. */
#define REQUIRE(condition) ((condition) ? (void)0 : report_finding(#condition))
__attribute__((noreturn)) void report_finding(const char *condition);
