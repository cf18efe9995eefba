/* Random values. The harness seeds them from the test's name, so every run repeats. */
#pragma once

#include <stdint.h>

void random_seed(const char *name);
uint32_t random_bits(void);

/* Both ends are included. */
int64_t random_between(int64_t low, int64_t high);
float random_uniform(float low, float high);

/* Mostly within [-4, 4], and sometimes a zero, a subnormal, a huge value, an infinity or NaN. */
float random_awkward(void);
