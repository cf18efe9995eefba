#include "random.h"

#include <float.h>
#include <math.h>

static uint64_t state;

void random_seed(const char *name)
{
    for (state = 1; *name; name++)
        state = state * 131 + (unsigned char)*name;
}

uint32_t random_bits(void)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

int64_t random_between(int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits() * (uint64_t)(high - low + 1) >> 32);
}

float random_uniform(float low, float high) { return low + (high - low) * (float)(random_bits() >> 8) * 0x1p-24F; }

float random_awkward(void)
{
    static const float awkward[] = {0.0F, 1e-41F, FLT_MIN, 1e-20F, 6e-8F, 65504.0F, 1e20F, FLT_MAX, INFINITY, NAN};
    if (random_between(0, 15))
        return random_uniform(-4, 4);
    const float value = awkward[random_between(0, sizeof awkward / sizeof awkward[0] - 1)];
    return random_between(0, 1) ? value : -value;
}
