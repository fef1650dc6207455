/* Reads debug information. The C API has few getters for it, so nodes are read by operand. */
#ifndef THAW_AOTC_DESCRIBE_DEBUG_NODES_H
#define THAW_AOTC_DESCRIBE_DEBUG_NODES_H

#include "aotc/compilation.h"

#include <llvm-c/DebugInfo.h>
#include <llvm/Config/llvm-config.h>

/* Indices of operands, from llvm/IR/DebugInfoMetadata.h. LLVM 21 made operands of a type's size and offset. */
enum {
    OPERAND_LIMIT = 24,
    SCOPE_FILE = 0,
    SCOPE_PARENT = 1,
    SCOPE_NAME = 2,
    TYPE_BASE = LLVM_VERSION_MAJOR >= 21 ? 5 : 3, /* also a function type's list of types */
    TYPE_ELEMENTS = TYPE_BASE + 1,
    TYPE_VTABLE_HOLDER = TYPE_BASE + 2,
    TYPE_TEMPLATE_ARGUMENTS = TYPE_BASE + 3,
    TYPE_IDENTIFIER = TYPE_BASE + 4,
    FUNCTION_SYMBOL = 3,
    FUNCTION_TYPE = 4,
    FUNCTION_VARIABLES = 7,
    FUNCTION_VTABLE_HOLDER = 8,
    FUNCTION_TEMPLATE_ARGUMENTS = 9,
    VARIABLE_SCOPE = 0,
    VARIABLE_NAME = 1,
    VARIABLE_FILE = 2,
    VARIABLE_TYPE = 3,
    FILE_CHECKSUM = 2,
    ARGUMENT_TYPE = 1,
    ARGUMENT_VALUE = 2,
    ENUMERATOR_NAME = 0,
    SUBRANGE_COUNT = 0,
    UNIT_FLAGS = 2,
    UNIT_ENUMS = 4,
    UNIT_RETAINED_TYPES = 5,
    UNIT_VARIABLES = 6,
};

/* DWARF's DW_TAG_ values. */
enum {
    TAG_ARRAY = 0x01,
    TAG_CLASS = 0x02,
    TAG_ENUM = 0x04,
    TAG_MEMBER = 0x0d,
    TAG_STRUCT = 0x13,
    TAG_TYPEDEF = 0x16,
    TAG_UNION = 0x17,
    TAG_BASE_CLASS = 0x1c,
    TAG_CONST = 0x26,
    TAG_VOLATILE = 0x35,
    TAG_RESTRICT = 0x37,
};

/* Bounds recursion, since IR can hold cycles that no source gives. */
enum { DEPTH_LIMIT = 64 };

struct operands {
    LLVMValueRef at[OPERAND_LIMIT];
};

struct text {
    const char *bytes;
    unsigned length;
};

static inline bool is_kind(LLVMMetadataRef node, LLVMMetadataKind kind) {
    return node && LLVMGetMetadataKind(node) == kind;
}

bool is_type(LLVMMetadataRef node);
/* A struct, class, union or enum. */
bool is_tagged_type(LLVMMetadataRef node);

/* These take NULL, or something of another kind, and then give nothing. */
LLVMMetadataRef as_node(LLVMValueRef operand);
struct operands operands_of(struct compilation *job, LLVMMetadataRef node);
struct text text_of(LLVMValueRef operand);
/* What a global's "dbg" attachment describes. */
LLVMMetadataRef variable_of(struct compilation *job, LLVMMetadataRef expression);

/* These return a buffer of LLVMValueRef, which the caller frees. */
struct buffer items_of(struct compilation *job, LLVMValueRef list);
struct buffer list_compile_units(struct compilation *job, LLVMModuleRef module);

/* Fields that are no operands can only be printed. Free the result with LLVMDisposeMessage(). */
char *print_node(struct compilation *job, LLVMValueRef node);

bool text_starts(struct text text, const char *prefix);
bool text_is(struct text text, const char *other);
uint64_t hash_text(uint64_t hash, struct text text);

/* Writes the name with its scopes over what `room` holds, and returns that. */
struct text qualify(struct compilation *job, struct buffer *room, LLVMMetadataRef scope, struct text name);

#endif
