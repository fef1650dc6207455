/* What each register is for. */
#ifndef THAW_JIT_CODEGEN_REGISTERS_H
#define THAW_JIT_CODEGEN_REGISTERS_H

#include "jit/codegen/x86.h"

/*
 * No value lives in the others. rax, rcx, rdx, xmm0 and xmm1 are scratch registers within a node, which also frees them
 * for division, shifts and the results of calls. xmm14 and xmm15 serve parallel moves, and rbp points to the frame.
 */
enum {
    CALLEE_SAVED = 1 << RBX | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
    CALLER_SAVED_GENERAL = 1 << RSI | 1 << RDI | 1 << R8 | 1 << R9 | 1 << R10 | 1 << R11,
    CALLER_SAVED_XMM = 0x3ffc << XMM0,
};

/* Holds the target of an indirect call. */
enum { CALLEE_REGISTER = R11 };

static inline unsigned first_register(uint32_t set) {
    return (unsigned)__builtin_ctz(set);
}

/* `reg` is each member of the set in turn. */
#define FOR_EACH_REGISTER(reg, set)                                                                                    \
    for (uint32_t rest = (set), reg; rest && ((reg) = first_register(rest), true); rest &= rest - 1)

#endif
