#include "random.h"
#include "simd_words.h"
#include "test.h"

/* Special values, any bits, ties between two halves or two integers, and values that the inputs share. */
static void fill(word_array inputs[3])
{
    for (int n = 0; n < 3; n++)
        for (int i = 0; i < WORD_ELEMENTS; i++) {
            const int64_t kind = random_between(0, 7);
            inputs[n].f[i] = kind == 0 ? (float)random_between(-600, 600) / 2 : random_awkward();
            if (kind == 1 || kind == 2)
                inputs[n].u[i] = random_bits();
            else if (kind == 3)
                inputs[n].u[i] = (uint32_t)random_between(100 << 11, 144 << 11) << 12;
            else if (kind == 4)
                inputs[n].u[i] = inputs[0].u[i] ^ (random_bits() & 0x80000000);
        }
}

static void compare(const simd_word *word, const simd_word *scalar, const word_array inputs[3])
{
    word_array got = {0}, want = {0};
    word->apply(inputs, &got);
    scalar->apply(inputs, &want);
    for (int i = 0; i < WORD_ELEMENTS; i++)
        CHECK_THAT(got.u[i] == want.u[i], "%s gives %08x at %d, but should give %08x", word->name, got.u[i], i,
                   want.u[i]);
}

TEST(core_each_word_means_the_same_on_every_isa)
{
    FOR_EACH_BACKEND (exec) {
        const simd_word *words = *TW_FOR_ISA(simd_words, exec.isa);
        for (int trial = 0; trial < 200 && words != simd_words_scalar; trial++) {
            word_array inputs[3];
            fill(inputs);
            for (int i = 0; words[i].name; i++)
                compare(&words[i], &simd_words_scalar[i], inputs);
        }
    }
}
