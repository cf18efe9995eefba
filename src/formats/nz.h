/* FRACTAL_NZ: a matrix cut into tiles of 16 rows by 32 bytes, stored one column of tiles after another. */
#pragma once

#include "core/integers.h"

enum { TW_NZ_TILE_ROWS = 16, TW_NZ_ROW_BYTES = 32 };

/* The elements in a row of a tile. */
TW_INLINE int64_t tw_nz_tile_columns(int32_t element_bits) { return TW_NZ_ROW_BYTES * 8 / element_bits; }
