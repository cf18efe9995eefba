/* Stores that bypass the cache, and so spare the read of a line that is about to be overwritten whole. */
#pragma once

#include "core/compiler.h"

#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* `bytes` is a constant, at most a vector's, and `to` is aligned to it. It is a plain copy where that is as fast. */
TW_INLINE void tw_copy_bypassing(void *to, const void *from, size_t bytes)
{
#ifdef __AVX512F__
    if (bytes == 64) {
        _mm512_stream_si512(to, _mm512_loadu_si512(from));
        return;
    }
#endif
#ifdef __AVX2__
    if (bytes == 32)
        _mm256_stream_si256(to, _mm256_loadu_si256(from));
    else if (bytes == 16)
        _mm_stream_si128(to, _mm_loadu_si128(from));
    else
#endif
        memcpy(to, from, bytes);
}

/* Must come between such stores and telling another thread of them. */
TW_INLINE void tw_finish_bypassing(void)
{
#ifdef __x86_64__
    __asm__ volatile("sfence" ::: "memory");
#endif
}
