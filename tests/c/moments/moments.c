#include "random.h"
#include "tensors.h"
#include "test.h"

#include <tilewright/adamw.h>
#include <tilewright/moments.h>

#include <math.h>

static const struct {
    int64_t rows, columns, row_length;
} CASES[] = {{0, 5, 0}, {1, 1, 0}, {1, 256, 0}, {3, 129, 0}, {70, 257, 0}, {5, 300, 300}, {9, 7, 7}, {4, 256, 512}};

static int64_t block_of(int64_t index, int64_t row_length)
{
    return row_length ? index / row_length * ((row_length + 255) / 256) + index % row_length / 256 : index / 256;
}

static int64_t block_count(int64_t elements, int64_t row_length)
{
    return elements ? block_of(elements - 1, row_length) + 1 : 0;
}

static int nearest_code(bool is_signed, float value, float absmax)
{
    const float *map = tw_dynamic_map(is_signed), x = absmax > 0 ? value / absmax : 0;
    int best = 0;
    for (int code = 1; code < 256; code++)
        if (fabsf(x - map[code]) < fabsf(x - map[best]))
            best = code;
    return best;
}

/* The outputs are m_codes, v_codes, absmax_m and absmax_v, zeroed. */
static void encode_plainly(const tw_tensor *given_m, const tw_tensor *given_v, int64_t row_length, tw_tensor *outputs)
{
    float *m = test_clone(given_m).data, *v = test_clone(given_v).data;
    float *absmax_m = outputs[2].data, *absmax_v = outputs[3].data;
    for (int64_t i = 0; i < test_count(given_m); i++) {
        if (!isfinite(m[i]) || !isfinite(v[i]) || v[i] < 0)
            m[i] = v[i] = 0;
        const int64_t block = block_of(i, row_length);
        absmax_m[block] = fmaxf(absmax_m[block], fabsf(m[i]));
        absmax_v[block] = fmaxf(absmax_v[block], fabsf(v[i]));
    }
    for (int64_t i = 0; i < test_count(given_m); i++) {
        const int code_v = nearest_code(false, v[i], absmax_v[block_of(i, row_length)]);
        test_set(&outputs[0], i, nearest_code(true, m[i], absmax_m[block_of(i, row_length)]));
        test_set(&outputs[1], i, code_v == 0 && (m[i] != 0 || v[i] != 0) ? 1 : code_v);
    }
}

TEST(moments_encode_to_the_nearest_codes)
{
    for (size_t number = 0; number < sizeof CASES / sizeof *CASES; number++) {
        const int64_t rows = CASES[number].rows, columns = CASES[number].columns, row_length = CASES[number].row_length;
        const tw_tensor m = test_tensor(TW_FLOAT32, SHAPE(rows, columns)), v = test_clone(&m);
        for (int64_t i = 0; i < rows * columns; i++) {
            const float size = powf(10, random_uniform(-8, 0));
            test_set(&m, i, number % 2 ? random_awkward() : random_uniform(-size, size));
            test_set(&v, i, number % 2 ? random_awkward() : size * size);
        }
        tw_encode_moments_args args = {.size = sizeof args, .m = &m, .v = &v, .row_length = row_length};
        tw_tensor blank[4], want[4], got[4];
        CHECK_OK(tw_encode_moments_infer(&args, blank));
        CHECK(blank[2].shape[0] == block_count(rows * columns, row_length));
        for (int i = 0; i < 4; i++) {
            blank[i] = test_tensor(blank[i].dtype, blank[i].rank, blank[i].shape);
            want[i] = test_clone(&blank[i]);
        }
        encode_plainly(&m, &v, row_length, want);
        for (int scatter = 0; scatter < 2; scatter++)
            FOR_EACH_BACKEND (exec) {
                tw_tensor (*const copy)(const tw_tensor *) = scatter ? test_scattered : test_clone;
                const tw_tensor inputs[] = {copy(&m), copy(&v)};
                for (int i = 0; i < 4; i++)
                    got[i] = copy(&blank[i]);
                args = (tw_encode_moments_args){sizeof args, &inputs[0], &inputs[1], &got[0],
                                                &got[1],     &got[2],    &got[3],    row_length};
                CHECK_OK(tw_encode_moments_run(&exec, &args));
                for (int i = 0; i < 4; i++)
                    CHECK_SAME(&got[i], &want[i]);
            }
    }
}

TEST(moments_decode_with_any_map)
{
    const tw_tensor map = test_tensor(TW_FLOAT32, SHAPE(256));
    test_fill_uniform(&map, -1, 1);
    for (size_t number = 0; number < sizeof CASES / sizeof *CASES; number++) {
        const int64_t rows = CASES[number].rows, columns = CASES[number].columns, row_length = CASES[number].row_length;
        const tw_tensor codes = test_tensor(TW_UINT8, SHAPE(rows, columns));
        const tw_tensor blank = test_tensor(TW_FLOAT32, SHAPE(rows, columns)), want = test_clone(&blank);
        const tw_tensor scales[] = {test_tensor(TW_FLOAT32, SHAPE(block_count(rows * columns, row_length))),
                                    test_clone(&blank)};
        test_fill_uniform(&scales[0], 0, 9);
        for (int64_t i = 0; i < rows * columns; i++) {
            const int64_t code = random_between(0, 255);
            test_set(&codes, i, (double)code);
            test_set(&scales[1], i, test_get(&scales[0], block_of(i, row_length)));
            test_set(&want, i, test_get(&map, code) * test_get(&scales[1], i));
        }
        for (int variant = 0; variant < 4; variant++)
            FOR_EACH_BACKEND (exec) {
                tw_tensor (*const copy)(const tw_tensor *) = variant / 2 ? test_scattered : test_clone;
                const tw_tensor all[] = {copy(&codes), copy(&scales[variant % 2]), copy(&map), copy(&blank)};
                const tw_decode_moment_args args = {sizeof args, &all[0], &all[1], &all[2], &all[3], row_length};
                CHECK_OK(tw_decode_moment_run(&exec, &args));
                CHECK_SAME(&all[3], &want);
            }
    }
}

#define NEW(dtype, ...) ((const tw_tensor[]){test_tensor(dtype, SHAPE(__VA_ARGS__))})
#define REFUSED(op, field, value, status, text)                                                                        \
    do {                                                                                                               \
        tw_##op##_args bad = op;                                                                                       \
        bad.field = value;                                                                                             \
        CHECK_REFUSED(tw_##op##_run(NULL, &bad), status, text);                                                        \
    } while (0)

TEST(moments_refuse_bad_calls_and_write_nothing)
{
    const tw_tensor *m = NEW(TW_FLOAT32, 300), *v = NEW(TW_FLOAT32, 300), *codes = NEW(TW_UINT8, 300),
                    *absmax = NEW(TW_FLOAT32, 2);
    const tw_encode_moments_args encode_moments = {sizeof encode_moments, m, v, codes, NEW(TW_UINT8, 300), absmax,
                                                   NEW(TW_FLOAT32, 2),    0};
    const tw_decode_moment_args decode_moment = {sizeof decode_moment, codes, absmax, NEW(TW_FLOAT32, 256), v, 0};
    test_fill_uniform(m, 1, 2);
    CHECK_OK(tw_encode_moments_plan(NULL, &encode_moments, &(tw_plan){.size = sizeof(tw_plan)}));
    CHECK_OK(tw_decode_moment_plan(NULL, &decode_moment, &(tw_plan){.size = sizeof(tw_plan)}));

    REFUSED(encode_moments, m, NULL, TW_ERROR_NULL, "m is null");
    REFUSED(encode_moments, v, NEW(TW_BFLOAT16, 300), TW_ERROR_DTYPE, "v has dtype bfloat16");
    REFUSED(encode_moments, v_codes, NEW(TW_UINT8, 301), TW_ERROR_SHAPE, "v_codes has shape [301]");
    REFUSED(encode_moments, v_codes, codes, TW_ERROR_LAYOUT, "overlaps");
    REFUSED(encode_moments, absmax_v, NEW(TW_FLOAT32, 1), TW_ERROR_SHAPE, "absmax_v has 1 elements, but must have 2");
    REFUSED(encode_moments, row_length, 7, TW_ERROR_VALUE, "row_length is 7");
    REFUSED(decode_moment, row_length, -1, TW_ERROR_VALUE, "row_length is -1");
    REFUSED(decode_moment, absmax, NEW(TW_FLOAT32, 3), TW_ERROR_SHAPE, "absmax has 3 elements");
    REFUSED(decode_moment, absmax, v, TW_ERROR_LAYOUT, "values overlaps absmax");
    REFUSED(decode_moment, qmap, NEW(TW_FLOAT32, 524), TW_ERROR_SHAPE, "qmap has 524 elements");
    REFUSED(decode_moment, values, NEW(TW_FLOAT32, 299), TW_ERROR_SHAPE, "values has shape [299]");
    CHECK_SAME(codes, NEW(TW_UINT8, 300));
    CHECK_SAME(absmax, NEW(TW_FLOAT32, 2));
}
