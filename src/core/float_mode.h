/* Arithmetic runs in IEEE's default mode (nearest even, subnormals kept, no traps), whatever the caller has set. */
#pragma once

#include <fenv.h>
#include <stdint.h>

#if defined(__x86_64__)
typedef uint32_t tw_float_mode;

static inline void tw_restore_float_mode(tw_float_mode mode) { __asm__ volatile("ldmxcsr %0" ::"m"(mode) : "memory"); }

static inline tw_float_mode tw_enter_ieee_mode(void)
{
    tw_float_mode before = 0;
    __asm__ volatile("stmxcsr %0" : "=m"(before));
    tw_restore_float_mode(0x1f80);
    return before;
}
#elif defined(__aarch64__)
typedef uint64_t tw_float_mode;

static inline void tw_restore_float_mode(tw_float_mode mode)
{
    __asm__ volatile("msr fpcr, %0" ::"r"(mode) : "memory");
}

static inline tw_float_mode tw_enter_ieee_mode(void)
{
    tw_float_mode before = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    tw_restore_float_mode(0);
    return before;
}
#else
typedef fenv_t tw_float_mode;

static inline void tw_restore_float_mode(tw_float_mode mode) { fesetenv(&mode); }

static inline tw_float_mode tw_enter_ieee_mode(void)
{
    tw_float_mode before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    return before;
}
#endif
