/* Every word of src/simd as a function over arrays, so that one ISA's can be compared with another's. */
#pragma once

#include "core/cpu.h"

enum { WORD_ELEMENTS = 64 };

typedef union word_array {
    float f[WORD_ELEMENTS];
    uint32_t u[WORD_ELEMENTS];
    uint16_t halves[WORD_ELEMENTS];
    uint8_t bytes[WORD_ELEMENTS];
} word_array;

typedef struct simd_word {
    const char *name; /* Null ends the table. */
    void (*apply)(const word_array inputs[3], word_array *output);
} simd_word;

typedef const simd_word simd_word_table[];
TW_DECLARE_PER_ISA(simd_word_table, simd_words);
