#include "input.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const uint8_t *next, *end;
bool may_be_refused;

void start_input(const uint8_t *data, size_t size)
{
    next = data;
    end = data + size;
    may_be_refused = false;
}

int32_t choose(int32_t options) { return next < end ? *next++ % options : 0; }

bool spoil(void)
{
    const bool spoiled = choose(256) >= 252;
    may_be_refused |= spoiled;
    return spoiled;
}

int64_t wild_integer(void)
{
    const uint64_t power = choose(2) ? 0 : (uint64_t)1 << choose(64), value = power + (uint64_t)(choose(37) - 2);
    return (int64_t)(choose(4) ? value : -value);
}

int64_t integer(int64_t valid) { return spoil() ? wild_integer() : valid; }

double real(double valid)
{
    static const double wild[] = {0,      -0.0,    1,       -1,       1 - DBL_EPSILON, 1e-42,
                                  1e-320, FLT_MAX, DBL_MAX, INFINITY, -INFINITY,       NAN};
    return spoil() ? ONE_OF(wild) : valid;
}

int64_t extent(void)
{
    const int32_t kind = choose(32);
    if (kind == 31) {
        may_be_refused = true;
        return ((int64_t)1 << (20 + choose(37))) - choose(2);
    }
    return kind == 30 ? 0 : kind >= 27 ? (16 << choose(12)) + choose(3) - 1 : 1 + choose(kind >= 20 ? 100 : 5);
}

int32_t float_dtype(void) { return PICK(TW_FLOAT32, TW_FLOAT16, TW_BFLOAT16); }

void report_finding(const char *condition)
{
    fprintf(stderr, "This does not hold: %s\nThe latest error was: %s\n", condition, tw_last_error());
    abort();
}
