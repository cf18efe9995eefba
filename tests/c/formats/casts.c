#include "random.h"
#include "reference.h"
#include "tensors.h"
#include "test.h"

#include <math.h>

static const tw_dtype elements[] = {TW_FLOAT8_E4M3FN, TW_FLOAT8_E5M2, TW_HIFLOAT8, TW_FLOAT4_E2M1, TW_FLOAT4_E1M2};

static void check_decode(const tw_tensor *x, tw_dtype dtype, bool scattered)
{
    const tw_tensor want = test_tensor(dtype, x->rank, x->shape);
    for (int64_t i = 0, count = test_count(x); i < count; i++)
        test_set(&want, i, reference_decode(x->dtype, code_at_index(x, i)));
    FOR_EACH_BACKEND (exec) {
        tw_tensor y = test_tensor(dtype, x->rank, x->shape);
        y = scattered ? test_scattered(&y) : y;
        CHECK_OK(tw_decode_run(&exec, &(tw_decode_args){sizeof(tw_decode_args), .x = x, .y = &y}));
        CHECK_SAME(&y, &want);
    }
}

static void check_encode(const tw_tensor *x, tw_dtype dtype, bool scattered)
{
    const int64_t count = test_count(x);
    uint8_t *want = test_alloc((size_t)count);
    for (int64_t i = 0; i < count; i++)
        want[i] = (uint8_t)reference_encode(dtype, test_get(x, i));
    FOR_EACH_BACKEND (exec) {
        const tw_tensor y = random_code_tensor(dtype, x->rank, x->shape, scattered);
        CHECK_OK(tw_encode_run(&exec, &(tw_encode_args){sizeof(tw_encode_args), .x = x, .y = &y}));
        for (int64_t i = 0; i < count; i++) {
            const uint32_t got = code_at_index(&y, i);
            CHECK_THAT(got == want[i] ||
                           (isnan(reference_decode(dtype, got)) && isnan(reference_decode(dtype, want[i]))),
                       "%a is %#x in %s, but should be %#x", test_get(x, i), got, tw_dtype_name(dtype), want[i]);
        }
    }
}

TEST(formats_decode_every_code)
{
    for (tw_dtype format = TW_FLOAT8_E4M3FN; format <= TW_FLOAT4_E1M2; format++)
        for (tw_dtype dtype = TW_FLOAT32; dtype <= TW_BFLOAT16; dtype++) {
            const tw_tensor x = test_tensor(format, SHAPE(256 * 8 / tw_dtype_bits(format)));
            for (int byte = 0; byte < 256; byte++)
                ((uint8_t *)x.data)[byte] = (uint8_t)byte;
            check_decode(&x, dtype, false);
        }
}

/* No format keeps more than three fraction bits, so every boundary is a float with four. */
TEST(formats_encode_at_every_boundary)
{
    const tw_tensor x = test_tensor(TW_FLOAT32, SHAPE(2, 48, 16 * 3));
    uint32_t *bits = x.data;
    for (uint32_t sign = 0; sign < 2; sign++)
        for (uint32_t binade = 0; binade < 48; binade++) {
            const uint32_t exponent = binade < 2 ? binade : binade < 46 ? binade + 99 : binade + 208;
            for (uint32_t i = 0; i < 16 * 3; i++)
                *bits++ = (sign << 31 | exponent << 23 | i / 3 << 19) + i % 3 - 1;
        }
    for (size_t i = 0; i < sizeof elements / sizeof *elements; i++)
        check_encode(&x, elements[i], false);
}

TEST(formats_casts_take_any_layout)
{
    for (int trial = 0; trial < 60; trial++) {
        const tw_dtype format = elements[trial % 5], dtype = (tw_dtype)random_between(TW_FLOAT32, TW_BFLOAT16);
        const int32_t is_4bit = tw_dtype_bits(format) == 4, rank = (int32_t)random_between(is_4bit, trial % 4 ? 3 : 8);
        int64_t shape[TW_MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            shape[axis] = random_between(trial % 10 != 0, rank > 3    ? 2
                                                          : rank == 1 ? 5000
                                                          : rank == 2 ? 70
                                                                      : 12)
                          << (is_4bit && axis == rank - 1);
        const tw_tensor codes = random_code_tensor(format, rank, shape, trial & 1),
                        floats = test_tensor(dtype, rank, shape);
        test_fill_awkward(&floats);
        const tw_tensor x = trial & 2 ? test_scattered(&floats) : floats;
        check_decode(&codes, dtype, trial & 2);
        check_encode(&x, format, trial & 1);
        test_free_all();
    }
}
