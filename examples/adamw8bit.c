/*
 * Moves 1000 weights to their targets with 8-bit AdamW.
 *
 *     cc adamw8bit.c $(pkg-config --cflags --libs tilewright) -lm
 */
#include <tilewright/adamw.h>

#include <math.h>
#include <stdio.h>

enum { WEIGHTS = 1000, BLOCKS = (WEIGHTS + TW_ADAMW_BLOCK - 1) / TW_ADAMW_BLOCK, STEPS = 200 };

static tw_tensor vector(void *data, tw_dtype dtype, int64_t length) { return tw_dense_tensor(data, dtype, 1, &length); }

int main(void)
{
    /* The caller owns all memory. Zeroed state is fresh state. */
    static float weights[WEIGHTS], gradients[WEIGHTS], m_scales[BLOCKS], v_scales[BLOCKS];
    static uint8_t m_codes[WEIGHTS], v_codes[WEIGHTS];
    int64_t finished_steps = 0;

    const tw_tensor param = vector(weights, TW_FLOAT32, WEIGHTS), grad = vector(gradients, TW_FLOAT32, WEIGHTS);
    const tw_tensor m = vector(m_codes, TW_UINT8, WEIGHTS), absmax_m = vector(m_scales, TW_FLOAT32, BLOCKS);
    const tw_tensor v = vector(v_codes, TW_UINT8, WEIGHTS), absmax_v = vector(v_scales, TW_FLOAT32, BLOCKS);
    const tw_tensor step = vector(&finished_steps, TW_INT64, 1);
    const tw_adamw_args args = {
        .size = sizeof args,
        .count = 1, /* Each tensor field is a list, with an entry for each parameter of the model. */
        .params = &param,
        .grads = &grad,
        .m = &m,
        .v = &v,
        .absmax_m = &absmax_m,
        .absmax_v = &absmax_v,
        .steps = &step,
        .controls = {.lr = 0.02, .advance_steps = true},
        .beta1 = 0.9,
        .beta2 = 0.999,
        .eps = 1e-8,
    };

    double loss = 0;
    while (finished_steps < STEPS) {
        loss = 0;
        for (int i = 0; i < WEIGHTS; i++) {
            gradients[i] = weights[i] - sinf((float)i);
            loss += gradients[i] * gradients[i] / 2;
        }
        if (finished_steps % 50 == 0)
            printf("step %3d: loss %.4f\n", (int)finished_steps, loss);
        if (tw_adamw_run(NULL, &args) != TW_OK) { /* A null exec is the CPU, with every default. */
            fprintf(stderr, "%s\n", tw_last_error());
            return 1;
        }
    }
    return loss < 0.01 ? 0 : 1;
}
