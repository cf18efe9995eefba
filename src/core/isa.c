#include "core/compiler.h"
#include "core/cpu.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[] = {"best", "scalar", "neon", "avx2", "avx512", "avx512_vnni", "avx512_bf16"};
enum { HIGHEST = TW_COUNT_OF(names) - 1 };

bool tw_is_amd;

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

/* A level counts if the CPU has its instructions and the operating system saves its registers. */
static uint32_t detect(void)
{
    enum { YMM_STATE = 0x6, ZMM_STATE = 0xe0 };
    uint32_t a = 0, b = 0, c = 0, d = 0, saved = 0, found = 0;
    tw_is_amd = __get_cpuid(0, &a, &b, &c, &d) && b == signature_AMD_ebx;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return found;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) || !has_all(saved, YMM_STATE))
        return found;
    found |= 1U << TW_ISA_AVX2;
    if (!has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) || !has_all(saved, ZMM_STATE))
        return found;
    found |= 1U << TW_ISA_AVX512;
    if (!has_all(c, bit_AVX512VNNI))
        return found;
    found |= 1U << TW_ISA_AVX512_VNNI;
    /* It was measured to beat float32 only on AMD's cores. */
    if (tw_is_amd && a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && has_all(a, bit_AVX512BF16))
        found |= 1U << TW_ISA_AVX512_BF16;
    return found;
}
#else
static uint32_t detect(void)
{
#ifdef __aarch64__
    return 1U << TW_ISA_NEON;
#else
    return 0;
#endif
}
#endif

static pthread_once_t once = PTHREAD_ONCE_INIT;
static uint32_t available;
static char unknown_cap[32];

static void find_available(void)
{
    const char *wanted = getenv("TILEWRIGHT_ISA");
    int32_t cap = TW_ISA_BEST;
    while (wanted && *wanted && cap <= HIGHEST && strcmp(wanted, names[cap]) != 0)
        cap++;
    if (cap > HIGHEST)
        snprintf(unknown_cap, sizeof unknown_cap, "%s", wanted);
    if (cap == TW_ISA_BEST)
        cap = HIGHEST;
    available = (detect() | 1U << TW_ISA_SCALAR) & ((2U << cap) - 1);
}

static bool is_known(int32_t isa) { return (uint32_t)isa < TW_COUNT_OF(names); }

const char *tw_isa_name(int32_t isa) { return is_known(isa) ? names[isa] : "unknown"; }

bool tw_isa_available(int32_t isa)
{
    pthread_once(&once, find_available);
    return is_known(isa) && (available >> isa & 1);
}

tw_status tw_choose_isa(const char *op, int32_t cap, int32_t *isa)
{
    if (!is_known(cap))
        return tw_fail(TW_ERROR_VALUE, "%s: exec->isa is %d, but must be a tw_isa", op, cap);
    *isa = cap == TW_ISA_BEST ? HIGHEST : cap;
    while (!tw_isa_available(*isa))
        --*isa;
    if (*unknown_cap)
        return tw_fail(TW_ERROR_VALUE,
                       "%s: TILEWRIGHT_ISA is \"%s\", but must be best, scalar, neon, avx2, avx512, avx512_vnni "
                       "or avx512_bf16",
                       op, unknown_cap);
    return TW_OK;
}
