#pragma once

#include "core/compiler.h"

#include <stdint.h>

TW_INLINE int64_t tw_min64(int64_t a, int64_t b) { return a < b ? a : b; }
TW_INLINE int64_t tw_max64(int64_t a, int64_t b) { return a > b ? a : b; }
TW_INLINE int64_t tw_abs64(int64_t a) { return a < 0 ? -a : a; }
TW_INLINE int64_t tw_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
TW_INLINE int64_t tw_round_up(int64_t a, int64_t b) { return tw_ceil_div(a, b) * b; }
TW_INLINE int64_t tw_round_down(int64_t a, int64_t b) { return a / b * b; }
