/* What this CPU can run, and how an operator reaches the kernels built for it. */
#pragma once

#include "core/status.h"

TW_BEGIN_C

/* The best available ISA up to the cap. Fails on an unknown cap, from the caller or from TILEWRIGHT_ISA. */
tw_status tw_choose_isa(const char *op, int32_t cap, int32_t *isa);

/* Whether the CPU is one of AMD's x86 ones. It is known once an ISA has been chosen. */
extern __attribute__((visibility("hidden"))) bool tw_is_amd;

/*
 * A file named cpu*.c is compiled once for each vector width, and defines TW_PER_ISA(name). The operator
 * declares every version with TW_DECLARE_PER_ISA, and TW_FOR_ISA gives the address of the right one.
 */
#define TW_JOIN_(a, b) a##_##b
#define TW_JOIN(a, b) TW_JOIN_(a, b)
#define TW_PER_ISA(name) TW_JOIN(name, TW_TARGET)

#if defined(__x86_64__)
#define TW_DECLARE_PER_ISA(type, name) extern type name##_scalar, name##_avx2, name##_avx512
#define TW_FOR_ISA(name, isa)                                                                                          \
    ((isa) >= TW_ISA_AVX512 ? &name##_avx512 : (isa) == TW_ISA_AVX2 ? &name##_avx2 : &name##_scalar)
#elif defined(__aarch64__)
#define TW_DECLARE_PER_ISA(type, name) extern type name##_scalar, name##_neon
#define TW_FOR_ISA(name, isa) ((isa) == TW_ISA_NEON ? &name##_neon : &name##_scalar)
#else
#define TW_DECLARE_PER_ISA(type, name) extern type name##_scalar
#define TW_FOR_ISA(name, isa) (&name##_scalar)
#endif

TW_END_C
