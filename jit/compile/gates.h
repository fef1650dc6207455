/*
 * Where a call that is under way can move to better code: on-stack replacement.
 *
 * Counting code has a gate (format/parcel.h) at the head of each loop. Once the host opens one, the code writes the
 * values that are live there to its stack, calls a continuation with their address, and returns what that returns. The
 * continuation is the rest of the function (continuation.h). The old frame stays beneath it, so its locals keep their
 * addresses and a longjmp() still finds it, and neither side needs a map of the other's frame.
 *
 * The gates depend only on the IR, so both code generators and a later helper agree on them.
 */
#ifndef THAW_JIT_COMPILE_GATES_H
#define THAW_JIT_COMPILE_GATES_H

#include "jit/compile/block_graph.h"

/* It lies just after the phis of its block. */
struct gate {
    uint32_t block;
    /* Of LLVMValueRef: the arguments and instructions that are live, the block's phis included. A local whose lifetime
     * has yet to start is left out, so a continuation has its own, which the optimiser can keep in registers. */
    struct buffer values;
};

struct gates {
    struct block_graph graph;
    struct buffer items; /* of struct gate; a loop's comes before those of the loops inside it */
};

/* A loop that cannot be left safely gets no gate. False if memory ran out. Free them either way. */
bool gates_find(LLVMValueRef function, struct gates *out);
void gates_free(struct gates *gates);

/* Whether it is an alloca of constant size in the entry block. */
bool is_static_alloca(LLVMValueRef value);
/* Whether it is such an alloca of one scalar, which is only loaded and stored whole. It may live in a register, so a
 * gate passes on its contents in place of its address. */
bool is_variable(LLVMValueRef value);
/* `names` are as for is_one_of(). */
bool calls_intrinsic(LLVMValueRef instruction, const char *names);
bool is_lifetime_marker(LLVMValueRef instruction);

/*
 * A gate writes its values one after the other, each divided as Thaw's code generator divides it among registers. An
 * integer or a pointer takes 8 bytes for each 64 bits, with any bits above it. A floating-point number takes 16, and so
 * does a packed vector. Any other vector is written lane by lane, and an aggregate member by member.
 */
static inline bool is_packed_vector(unsigned lane_bits, unsigned lane_count) {
    unsigned bits = lane_bits * lane_count;
    return lane_bits >= 8 && lane_count > 1 && (bits == 32 || bits == 64 || bits == 128);
}

#endif
