#include "random.h"
#include "reference.h"
#include "tensors.h"
#include "test.h"

#include <math.h>

TEST(formats_nz_pack_places_every_element)
{
    for (int trial = 0; trial < 24; trial++) {
        const tw_dtype dtype = trial & 4 ? TW_FLOAT4_E2M1 : TW_HIFLOAT8;
        const int64_t width = trial & 4 ? 64 : 32, rows = random_between(trial != 0, 36), batch = random_between(1, 2);
        const int64_t columns = trial % 3 ? random_between(1, 70) * width / 32 : 2 * width;
        const int64_t across = (columns + width - 1) / width, down = (rows + 15) / 16;
        const tw_tensor x = random_code_tensor(dtype, SHAPE(batch, rows, columns), trial & 1);
        FOR_EACH_BACKEND (exec) {
            const tw_tensor y = random_code_tensor(dtype, SHAPE(batch, across, down, 16, width), trial & 2);
            CHECK_OK(tw_nz_pack_run(&exec, &(tw_nz_pack_args){sizeof(tw_nz_pack_args), &x, &y}));
            for (int64_t i = 0, count = test_count(&y); i < count; i++) {
                const int64_t strip = i / width / (down * 16), row = i / width % (down * 16);
                const int64_t column = strip % across * width + i % width;
                const bool is_padding = row >= rows || column >= columns;
                CHECK(code_at_index(&y, i) ==
                      (is_padding ? 0 : code_at_index(&x, (strip / across * rows + row) * columns + column)));
            }
        }
        test_free_all();
    }
}

TEST(formats_packed_scales_follow_the_table)
{
    static const struct {
        uint32_t scale, truncated, rounded;
        float offset;
        uint64_t field;
    } rows[] = {
        {0x3f800000, 0x3f800000, 0x3f800000, 0, 0},      {0x3f801000, 0x3f800000, 0x3f800000, 0.5f, 0},
        {0x3f801001, 0x3f800000, 0x3f802000, 1.5f, 2},   {0xbf803000, 0xbf802000, 0xbf804000, -1, 0x1ff},
        {0x7f7fffff, 0x7f7fe000, 0x7f800000, 300, 0xff}, {0x7fffffff, 0x7fffe000, 0x7fffe000, -INFINITY, 0x100},
        {0x00001fff, 0x00000000, 0x00002000, NAN, 0},
    };
    enum { COUNT = sizeof rows / sizeof *rows };
    const tw_tensor dense = test_tensor(TW_FLOAT32, SHAPE(COUNT)), offsets = test_clone(&dense),
                    one = test_scalar(TW_FLOAT32, 3);
    for (int i = 0; i < COUNT; i++)
        ((uint32_t *)dense.data)[i] = rows[i].scale, test_set(&offsets, i, rows[i].offset);
    FOR_EACH_BACKEND (exec)
        for (int trial = 0; trial < 6; trial++) {
            const tw_tensor scale = test_scattered(&dense), result = test_tensor(TW_INT64, SHAPE(COUNT)),
                            y = test_scattered(&result);
            const tw_tensor *offset = trial % 3 == 0 ? NULL : trial % 3 == 1 ? &one : &offsets;
            CHECK_OK(tw_trans_quant_param_run(
                &exec, &(tw_trans_quant_param_args){sizeof(tw_trans_quant_param_args), &scale, offset, &y, trial / 3}));
            for (int i = 0; i < COUNT; i++) {
                const uint64_t field = offset == &offsets ? rows[i].field : offset ? 3 : 0;
                CHECK(*(uint64_t *)test_address(&y, i) ==
                      (UINT64_C(1) << 46 | field << 37 | (trial / 3 ? rows[i].rounded : rows[i].truncated)));
            }
        }
}
