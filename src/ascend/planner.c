#include "ascend/planner.h"

/* Small enough that no product of two figures, or of a figure and a tile, overflows. */
#define LARGEST_FIGURE (INT64_C(1) << 30)

tw_status tw_ascend_check_range(const char *op, const char *name, int64_t value, int64_t low, int64_t high)
{
    if (value < low || value > high)
        return tw_fail(TW_ERROR_VALUE, "%s: %s is %" PRId64 ", but must be %" PRId64 " to %" PRId64, op, name, value,
                       low, high);
    return TW_OK;
}

tw_status tw_ascend_check_dtype(const char *op, const char *name, int32_t dtype, tw_dtype_set dtypes)
{
    return tw_check_description((tw_operand){op, name, -1, &(tw_tensor){.dtype = dtype}}, dtypes);
}

tw_status tw_ascend_check_ub(const char *op, const tw_ascend_platform *chip, int64_t needed, const char *purpose)
{
    if (needed > chip->ub_bytes)
        return tw_fail(TW_ERROR_VALUE, "%s: UB has %" PRId64 " bytes, but %s needs %" PRId64, op, chip->ub_bytes,
                       purpose, needed);
    return TW_OK;
}

tw_status tw_ascend_read_platform(const char *op, tw_ascend_platform *chip, const tw_ascend_platform *given)
{
    const tw_ascend_platform unset = {.size = sizeof unset};
    TW_TRY(tw_copy_struct(op, "platform", chip, sizeof *chip, given ? given : &unset));
    const struct {
        const char *name;
        int64_t *value, on_950;
        bool is_unit;
    } figures[] = {
        {"cube_cores", &chip->cube_cores, 32, false},         {"vector_cores", &chip->vector_cores, 64, false},
        {"ub_bytes", &chip->ub_bytes, 253952, false},         {"l1_bytes", &chip->l1_bytes, 524288, false},
        {"l0a_bytes", &chip->l0a_bytes, 65536, false},        {"l0b_bytes", &chip->l0b_bytes, 65536, false},
        {"l0c_bytes", &chip->l0c_bytes, 262144, false},       {"copy_bytes", &chip->copy_bytes, 32, true},
        {"register_bytes", &chip->register_bytes, 256, true},
    };
    for (size_t i = 0; i < TW_COUNT_OF(figures); i++) {
        const int64_t value = *figures[i].value ? *figures[i].value : figures[i].on_950;
        TW_TRY(tw_ascend_check_range(op, figures[i].name, value, 1, LARGEST_FIGURE));
        if (figures[i].is_unit && (value < 4 || value & (value - 1)))
            return tw_fail(TW_ERROR_VALUE, "%s: %s is %" PRId64 ", but must be a power of two, 4 or more", op,
                           figures[i].name, value);
        *figures[i].value = value;
    }
    return TW_OK;
}

tw_status tw_ascend_complete_platform(tw_ascend_platform *platform)
{
    tw_ascend_platform chip;
    TW_TRY(tw_ascend_read_platform("ascend", &chip, platform));
    return tw_return_struct("ascend", "platform", platform, &chip, sizeof chip);
}

const char *tw_ascend_weakness_text(int64_t weakness)
{
    switch (weakness) {
    case TW_ASCEND_FP4_TWO_BUFFERS:
        return "Four shorter buffers would fit in L1, but CANN keeps two: two K tiles of 4-bit values are not a "
               "multiple of 256 bytes.";
    case TW_ASCEND_NARROW_N:
        return "N is narrower than the tile, but CANN does not look at N, and reserves room for every column.";
    case TW_ASCEND_TILE_EXCEEDS_L0:
        return "One tile is larger than L0A, L0B or L0C, which this planner of CANN's does not check.";
    case TW_ASCEND_WHOLE_PASSES:
        return "Work is dealt in whole passes, which idles a quarter or more of the cores that could have a block.";
    case TW_ASCEND_ONE_ELEMENT_ROWS:
        return "The last axis is longer than a tile and has no divisor that fits, so it runs one element at a time.";
    case TW_ASCEND_UNALIGNED_ROWS:
        return "A row is not a whole number of copy units, so a tile holds one row though it has room for more.";
    case TW_ASCEND_COARSE_SHARES:
        return "The copy unit's bytes are taken as a count of elements, so fewer cores work. It is harmless.";
    case TW_ASCEND_CAPPED_TILE:
        return "The tile is capped at 2048 elements, though UB has room for more.";
    case TW_ASCEND_UNCHECKED_GROUP_SUM:
        return "If group_index sums to 0 the kernel divides by zero, and a negative sum is not caught.";
    case TW_ASCEND_SECOND_PASS:
        return "The tile's width is rounded down to whole copy units, so a whole row takes a second pass.";
    case TW_ASCEND_TINY_SHARES:
        return "There is no minimum of work per core: each has less than one vector register.";
    default:
        return NULL;
    }
}
