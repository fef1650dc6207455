/*
 * Thaw's own code generator: LLVM IR in, a parcel (format/parcel.h) out, in time linear in the IR.
 *
 * It declines any function that has something it does not know, and the caller gives that function to LLVM. It never
 * changes the IR. docs/internals/code-generator.md describes the passes.
 */
#ifndef THAW_JIT_CODEGEN_CODEGEN_H
#define THAW_JIT_CODEGEN_CODEGEN_H

#include "base/buffer.h"

#include <llvm-c/Core.h>

#define CODEGEN_NO_LINK UINT32_MAX

/* How code reaches a global. */
struct codegen_binding {
    uint32_t link; /* CODEGEN_NO_LINK imports a function by its name, and declines a use of anything else */
    bool is_near;  /* within 2 GiB of the code, so that its address needs no cell */
};

/* The unit that the functions belong to. */
struct codegen_unit {
    LLVMModuleRef module;
    const char *cpu; /* of functions that name none; may be "native" */
    void *context;
    struct codegen_binding (*bind_global)(void *context, LLVMValueRef global);
    /* Returns the link for a function that the IR implies without naming it, such as memcpy, or CODEGEN_NO_LINK. */
    uint32_t (*bind_library_call)(void *context, const char *name);
    /* Whether a call that is marked `tail` must leave its caller's frame on the stack all the same. */
    bool (*keeps_frame)(void *context, LLVMValueRef call);
    /* Whether a call of this function of libm is sure to reach libm, even if the unit was not linked with it. */
    bool (*reaches_libm)(void *context, const char *name);
};

enum codegen_counting {
    COUNT_NOTHING,
    COUNT_CALLS_AND_LOOPS,
    COUNT_PROFILE, /* blocks, branches and the targets of indirect calls too */
};

/* Makes one parcel. */
struct codegen;

/* Borrows the unit. NULL if memory ran out. */
struct codegen *codegen_create(const struct codegen_unit *unit);
void codegen_destroy(struct codegen *codegen);

/* Compiles a verified function as the first-tier body of `link`, and returns NULL. If it declines the function, it
 * leaves the parcel as it was, and returns a static phrase that says what it does not handle. */
const char *codegen_add(struct codegen *codegen, LLVMValueRef function, uint32_t link, enum codegen_counting counting);

/* Appends the parcel to `out`, which records a lack of memory. The bodies share the `microseconds` by their sizes. */
void codegen_write_parcel(struct codegen *codegen, uint64_t microseconds, struct buffer *out);

#endif
