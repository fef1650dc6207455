/* What a function's IR says of whether, and how, it can be compiled again at run time. */
#ifndef THAW_AOTC_EMBED_SURVEY_H
#define THAW_AOTC_EMBED_SURVEY_H

#include "base/buffer.h"
#include "base/name_map.h"

#include <llvm-c/Core.h>

#define KEEPS_REGISTERS "no_caller_saved_registers"
/* On a call of llvm.trap, names the function that is called in place of the instruction. */
#define TRAP_FUNCTION "trap-func-name"

/* Maps each of LLVM's values or blocks in the array to its index. The array must not move while the map is in use. */
static inline void number_pointers(struct name_map *map, const void *array, size_t count) {
    for (size_t i = 0; i < count; i++)
        name_map_add(map, (const char *)array + i * sizeof(void *), sizeof(void *), (uint32_t)i);
}

static inline uint32_t number_of(const struct name_map *map, const void *pointer) {
    return name_map_find(map, (const char *)&pointer, sizeof pointer);
}

static inline LLVMTypeRef scalar_of(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

/* Whether a snapshot has a link for the global. LLVM's own names and the stand-ins for cells are no symbols. */
bool is_linked(LLVMValueRef global);
/* Whether code of another section may refer to it: a linker can discard a group with its local symbols. */
bool is_reachable(LLVMValueRef global);
/* A batch could only declare such an alias as a separate variable, which the optimiser assumes to overlap no other. */
bool is_variable_alias(LLVMValueRef global);
/* Whether it is a variable that holds addresses of labels, and so belongs to one version of one function. */
bool is_label_table(LLVMValueRef global);

/* Whether it is an intrinsic that ties its callers to their object. */
bool is_tied_intrinsic(LLVMValueRef function);

/* Whether a call of it that is left after optimising is an error or a warning. */
bool is_diagnosed(LLVMValueRef function);
bool has_stack_protector(LLVMValueRef function);

/* The LINK_ flags that a defined function's own IR allows. Adds its number of instructions to `*size`. */
uint32_t survey_function(LLVMValueRef function, uint64_t *size);

/* Returns LINK_HAS_LOOP and LINK_IS_INTERPRETER, where they apply. */
uint32_t survey_loops(LLVMValueRef function);

/* Copies the attributes and the calling convention to a function of the same type. Returns false if memory ran out. */
bool copy_function_attributes(LLVMValueRef from, LLVMValueRef to);

void forbid_inlining(LLVMValueRef function);

uint32_t count_instructions(LLVMValueRef function);

/* The value of a function's string attribute, which does not end in a NUL; NULL if it has none. */
const char *string_attribute(LLVMValueRef function, const char *name, unsigned *length);

/* How to build a constant expression of one opcode. One of the two functions is set. */
struct constant_builder {
    LLVMOpcode opcode;
    LLVMValueRef (*binary)(LLVMValueRef, LLVMValueRef);
    LLVMValueRef (*cast)(LLVMValueRef, LLVMTypeRef);
};

/* Returns NULL for getelementptr, and for the opcodes that make a function inseparable. */
const struct constant_builder *constant_builder_for(LLVMValueRef expression);

/* Reads all but the function bodies, and borrows `bytes`. Returns NULL for bad bitcode. */
LLVMModuleRef read_bitcode_lazily(LLVMContextRef context, const void *bytes, size_t size);

/* A function's blocks in their order, which is the same in every process that reads the same bitcode. */
struct flow {
    struct flow_block {
        uint32_t predecessor_count; /* distinct ones */
        bool has_back_edge;
    } *facts;
    LLVMBasicBlockRef *blocks;
    uint32_t count;
    struct name_map numbers;
};

/* False if memory ran out. Free it either way. */
bool flow_read(LLVMValueRef function, struct flow *out);
void flow_free(struct flow *flow);

#endif
