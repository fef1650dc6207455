/* How a value of an LLVM type divides into parts, each of which fits one register. */
#ifndef THAW_JIT_CODEGEN_TYPES_H
#define THAW_JIT_CODEGEN_TYPES_H

#include "jit/codegen/graph.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>

enum type_kind {
    TYPE_INTEGER, /* or a pointer; a part for each 64 bits, the lowest first */
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_X87, /* kept in an XMM register, and on the x87 stack only within an operation */
    TYPE_QUAD,
    TYPE_PACKED,    /* a vector of 4, 8 or 16 bytes in one XMM register */
    TYPE_SPLIT,     /* any other vector, with parts for each lane */
    TYPE_AGGREGATE, /* void is one with no members */
};

enum { PART_LIMIT = 64 };

struct part {
    uint32_t offset; /* in memory */
    uint8_t bits;
    uint8_t kind;     /* of the scalar or packed vector that it belongs to */
    bool begins_pair; /* it is the lower half of an i128 */
};

struct type {
    LLVMTypeRef source;
    enum type_kind kind;
    uint32_t bits; /* 0 for an aggregate */
    uint32_t lane_count;
    const struct type *lane; /* NULL unless it is a vector */
    bool has_bit_lanes;      /* so that its parts have no bytes of their own in memory */
    bool is_passable;        /* whether calls.c knows how LLVM passes it */
    uint32_t part_count;
    struct part parts[];
};

struct type_table {
    struct arena *arena;
    LLVMContextRef context;
    LLVMTargetDataRef layout;
    struct pointer_map types;
};

/* Declines a type that it does not know. */
const struct type *describe_type(struct type_table *table, LLVMTypeRef source);

static inline enum bank bank_of_part(struct part part) {
    return part.kind == TYPE_INTEGER ? BANK_GENERAL : BANK_XMM;
}

#endif
