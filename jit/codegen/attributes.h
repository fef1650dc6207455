/* The lists of the attributes, target features and module flags that the generator knows. It declines any other. */
#ifndef THAW_JIT_CODEGEN_ATTRIBUTES_H
#define THAW_JIT_CODEGEN_ATTRIBUTES_H

#include "jit/codegen/arena.h"

#include <llvm-c/Core.h>

/* What attributes ask of the code. */
enum {
    ASKS_ZERO_EXTENSION = 1 << 0,
    ASKS_SIGN_EXTENSION = 1 << 1,
    ASKS_COPY = 1 << 2, /* byval */
    IS_RESULT_POINTER = 1 << 3,
    IS_RETURNED = 1 << 4,
    RETURNS_TWICE = 1 << 5,
    ASKS_CANARY = 1 << 6, /* if the frame has memory whose address is taken */
    ASKS_CANARY_ALWAYS = 1 << 7,
    ASKS_STACK_PROBES = 1 << 8,
    ASKS_NO_TAIL_CALLS = 1 << 9,
    NAMES_CPU = 1 << 10,
    NAMES_FEATURES = 1 << 11,
    HAS_FMA = 1 << 12,
    MAY_HAVE_FMA = 1 << 13, /* the CPU or a feature may imply it */
    ASKS_EXTENSION = ASKS_ZERO_EXTENSION | ASKS_SIGN_EXTENSION,
};

/* Remembers the attributes that are strings. Starts as {arena}. */
struct attribute_table {
    struct arena *arena;
    struct pointer_map meanings;
};

/* `owner` is a function, a call or an invoke. */
uint32_t read_attributes(struct attribute_table *table, LLVMValueRef owner, LLVMAttributeIndex index);
/* The callee's function attributes, of which a caller need not handle those that concern only the callee's code. */
uint32_t read_callee_attributes(struct attribute_table *table, LLVMValueRef callee);
/* NULL if it has none of that name. */
LLVMAttributeRef find_attribute(LLVMValueRef owner, LLVMAttributeIndex index, const char *name);
/* HAS_FMA, MAY_HAVE_FMA or neither. */
uint32_t describe_cpu(const char *name);
void check_module(const struct arena *arena, LLVMModuleRef module);

#define X86_64_DATA_LAYOUT "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"

#endif
