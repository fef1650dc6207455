/* Helpers that LLVM's C API lacks. */
#ifndef THAW_AOTC_IR_IR_H
#define THAW_AOTC_IR_IR_H

#include "base/buffer.h"

#include <llvm-c/Core.h>

#define FOR_EACH_FUNCTION(function, module)                                                                            \
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; (function) = LLVMGetNextFunction(function))
#define FOR_EACH_VARIABLE(variable, module)                                                                            \
    for (LLVMValueRef variable = LLVMGetFirstGlobal(module); variable; (variable) = LLVMGetNextGlobal(variable))
#define FOR_EACH_GLOBAL(global, module)                                                                                \
    for (LLVMValueRef global = next_global(module, NULL); global; (global) = next_global(module, global))
#define FOR_EACH_BLOCK(block, function)                                                                                \
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; (block) = LLVMGetNextBasicBlock(block))
#define FOR_EACH_INSTRUCTION(instruction, function)                                                                    \
    for (LLVMValueRef instruction = first_instruction(function); instruction;                                          \
         (instruction) = next_instruction(instruction))
#define FOR_EACH_USE(use, value) for (LLVMUseRef use = LLVMGetFirstUse(value); use; (use) = LLVMGetNextUse(use))

/* Functions, then variables, aliases and ifuncs. NULL starts the walk and ends it. */
LLVMValueRef next_global(LLVMModuleRef module, LLVMValueRef global);
LLVMValueRef first_instruction(LLVMValueRef function);
LLVMValueRef next_instruction(LLVMValueRef instruction);

/* Without the \1 that turns off mangling. Valid until the value is renamed or deleted. */
const char *name_of(LLVMValueRef value);
/* "" if it has none. */
const char *section_of(LLVMValueRef global);

bool is_local(LLVMValueRef global);
/* Tells whether the global is a constant, such as a string, that is identified by its contents and not listed in the
 * unit. */
bool is_anonymous_constant(LLVMValueRef variable);
/* Whether the object will define it: not a declaration, a copy for inlining, or one of LLVM's own lists. */
bool is_emitted(LLVMValueRef global);
/* Whether it is the one definition of an exported name. */
bool is_strong(LLVMValueRef global);

/* Returns the global's metadata of that kind and at that index, or NULL. A constant also has the "dbg" attachments of
 * the constants that were merged into it. */
LLVMMetadataRef attached_metadata(LLVMValueRef global, const char *name, unsigned rank);

bool is_call(LLVMValueRef value);
bool is_callee_use(LLVMUseRef use);
LLVMValueRef follow_aliases(LLVMValueRef value);
/* The function that the instruction calls directly, or NULL. */
LLVMValueRef direct_callee(LLVMValueRef instruction);

unsigned attribute_kind(const char *name);
/* These two take the function's own attributes by name, be they LLVM's or strings. */
bool has_attribute(LLVMValueRef function, const char *name);
void remove_attribute(LLVMValueRef function, const char *name);
void add_attribute(LLVMValueRef function, const char *name, uint64_t value);
/* `room` is scratch memory. Its `failed` flag tells whether memory ran out. */
void copy_attributes_at(LLVMValueRef from, LLVMValueRef to, LLVMAttributeIndex index, struct buffer *room);

/* Appends all of one function's blocks to another. */
void move_blocks(LLVMValueRef from, LLVMValueRef to);
/* Adds a declaration of the same kind and type as `global`, which may be of another module. */
LLVMValueRef declare_like(LLVMModuleRef module, LLVMValueRef global, const char *name);
void append_module_text(LLVMModuleRef module, struct buffer *text);
/* What goes before name_of() in assembly. */
const char *assembly_prefix(LLVMValueRef global);

#endif
