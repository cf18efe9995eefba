/*
 * How an element-wise operator describes itself to the broadcasting engine. It has
 *
 *     #define TW_OPERANDS_axpy(X) X(COEFFICIENT, a) X(INPUT, x) X(UPDATED, y)
 *     TW_DECLARE_FORMULA(axpy)
 *     TW_INLINE void tw_axpy_prepare(tw_axpy_values *x) { ...sets the DERIVED values from the coefficients... }
 *     TW_INLINE void tw_axpy_apply(tw_axpy_values *x) { x->y = x->a * x->x + x->y; }
 *
 * where the names are fields of tw_axpy_args. Then op.c, cpu.c and cuda.cu are one line each: see
 * TW_DEFINE_OPERATOR, TW_DEFINE_CPU_KERNEL and TW_DEFINE_CUDA_KERNELS.
 *
 * A COEFFICIENT broadcasts like any INPUT, but is expected to change rarely: it is loaded and prepared again only
 * where it may have changed. An UPDATED operand is read and written. DERIVED values are no operands, and come last.
 */
#pragma once

#include "elementwise/broadcast_layout.h"
#include "simd/simd.h"

#include <assert.h>

enum { TW_MAX_VALUES = TW_MAX_OPERANDS + 2 };

typedef enum tw_phase { TW_PREPARE, TW_APPLY } tw_phase;

#define TW_DECLARE_VALUE(role, name) tw_vf name;
#define TW_NOTE_ROLE(role, name) tw_add_role(&roles, TW_ROLE_##role);
#define TW_TAKE_VALUE(role, name) x.name = *from++;
#define TW_GIVE_VALUE(role, name) *values++ = x.name;

#define TW_DECLARE_FORMULA(op)                                                                                         \
    typedef struct {                                                                                                   \
        TW_OPERANDS_##op(TW_DECLARE_VALUE)                                                                             \
    } tw_##op##_values;                                                                                                \
    static_assert(sizeof(tw_##op##_values) <= TW_MAX_VALUES * sizeof(tw_vf), #op " has too many values");              \
    TW_DECLARE_PHASES(op)

/* An operator with another's operands, whose formula can therefore call the other's. */
#define TW_DECLARE_VARIANT(op, other)                                                                                  \
    typedef tw_##other##_values tw_##op##_values;                                                                      \
    TW_DECLARE_PHASES(op)

/* Kernels know operands by number and formulas by name. Once inlined, none of this costs an instruction. */
#define TW_DECLARE_PHASES(op)                                                                                          \
    TW_INLINE void tw_##op##_prepare(tw_##op##_values *x);                                                             \
    TW_INLINE void tw_##op##_apply(tw_##op##_values *x);                                                               \
    TW_INLINE tw_roles tw_##op##_roles(void)                                                                           \
    {                                                                                                                  \
        tw_roles roles = {0, 0, 0, 0};                                                                                 \
        TW_OPERANDS_##op(TW_NOTE_ROLE);                                                                                \
        return roles;                                                                                                  \
    }                                                                                                                  \
    TW_INLINE void tw_##op##_evaluate(tw_vf *values, tw_phase phase)                                                   \
    {                                                                                                                  \
        tw_##op##_values x;                                                                                            \
        const tw_vf *from = values;                                                                                    \
        TW_OPERANDS_##op(TW_TAKE_VALUE);                                                                               \
        if (phase == TW_PREPARE)                                                                                       \
            tw_##op##_prepare(&x);                                                                                     \
        else                                                                                                           \
            tw_##op##_apply(&x);                                                                                       \
        TW_OPERANDS_##op(TW_GIVE_VALUE);                                                                               \
    }
