/*
 * Reads a function's IR once, and builds its graph. An LLVM value becomes a `struct value`: a node for each part of its
 * type. The operations on values below work for every type that they make sense for, so an intrinsic that is written
 * with them works on wide integers and on the lanes of a vector too.
 */
#ifndef THAW_JIT_CODEGEN_LOWERING_H
#define THAW_JIT_CODEGEN_LOWERING_H

#include "jit/codegen/attributes.h"
#include "jit/codegen/codegen.h"
#include "jit/codegen/nodes.h"
#include "jit/codegen/types.h"

/* Something that a parcel may import. */
struct symbol {
    uint32_t link;    /* or CODEGEN_NO_LINK */
    const char *name; /* NULL if it has a link, unless it is a library call */
    uint32_t import;  /* NONE until a body refers to it */
};

/* What the functions of one parcel share. */
struct unit_facts {
    const struct codegen_unit *unit;
    struct arena *arena;
    LLVMBuilderRef folder; /* has no block, and only folds constants */
    struct type_table types;
    struct attribute_table attributes;
    struct pointer_map globals, intrinsics;
    ARRAY(struct symbol) symbols;
    ARRAY(uint32_t) library_symbols;
};

/* The numbers of a body's slots, sites and gates, as in struct parcel_body. */
struct profile_shape {
    uint32_t slot_count, site_count, gate_count;
};

/* `graph` must be zero but for its arena. */
struct profile_shape lower_function(struct unit_facts *facts, LLVMValueRef function, enum codegen_counting counting,
                                    struct graph *graph);

/* ---- What the files of the lowering share ---- */

struct value {
    const struct type *type;
    node_id parts[];
};

/* How far a list of arguments has used up the registers and the stack. */
struct argument_cursor {
    uint32_t general_count, xmm_count, stack_size;
};

/* One of jit/compile/gates.h. */
struct source_gate {
    uint32_t state_offset, value_count;
    LLVMValueRef values[];
};

struct source_block {
    LLVMBasicBlockRef source;
    uint32_t edge_from_current;       /* from the block that is being worked on */
    uint32_t first_site, branch_slot; /* in a profile; the second may be NONE */
    struct source_gate *gate;         /* or NULL */
};

struct lowering {
    struct graph *graph;
    struct unit_facts *facts;
    LLVMValueRef function;
    uint32_t attributes; /* the function's own */
    struct pointer_map values, blocks_by_source;

    struct source_block *blocks; /* as in the graph */
    LLVMValueRef **edge_inputs;  /* by edge: a value for each phi at its end, and then NULL */
    uint32_t block;
    bool has_indirect_jump, has_stack_memory;

    struct argument_cursor parameters;
    node_id result_pointer, register_save_area, x87_room;
    struct pointer_map pad_actions;

    enum codegen_counting counting;
    uint32_t first_block_slot, next_site;
};

_Noreturn static inline void give_up(const struct lowering *lowering, const char *reason) {
    decline(lowering->graph->arena, reason);
}

static inline const struct type *type_of(struct lowering *lowering, LLVMValueRef source) {
    return describe_type(&lowering->facts->types, LLVMTypeOf(source));
}

static inline const struct type *integer_type(struct lowering *lowering, unsigned bits) {
    return describe_type(&lowering->facts->types, LLVMIntTypeInContext(lowering->facts->types.context, bits));
}

/* Its parts are not set. */
static inline struct value *new_value(struct lowering *lowering, const struct type *type) {
    struct value *value = arena_allocate(lowering->graph->arena, sizeof *value + type->part_count * sizeof(node_id));
    value->type = type;
    return value;
}

/* For a type of one part. */
static inline struct value *scalar(struct lowering *lowering, const struct type *type, node_id node) {
    struct value *value = new_value(lowering, type);
    value->parts[0] = node;
    return value;
}

static inline void define(struct lowering *lowering, LLVMValueRef source, const struct value *value) {
    pointer_map_add(lowering->graph->arena, &lowering->values, source, value);
}

/* lower_constants.c */

struct value *lower_constant(struct lowering *lowering, LLVMValueRef constant);
struct value *zero_of(struct lowering *lowering, const struct type *type);
uint32_t symbol_of_global(struct lowering *lowering, LLVMValueRef global);
uint32_t symbol_of_library_call(struct lowering *lowering, const char *name);

static inline struct value *value_of(struct lowering *lowering, LLVMValueRef source) {
    struct value *value = pointer_map_find(&lowering->values, source);
    return value ? value : lower_constant(lowering, source);
}

static inline struct value *operand_of(struct lowering *lowering, LLVMValueRef user, unsigned index) {
    return value_of(lowering, LLVMGetOperand(user, index));
}

/* lower_instructions.c. `user` is an instruction, or a constant expression. Returns NULL if it has no value. */

struct value *lower_operation(struct lowering *lowering, LLVMValueRef user, LLVMOpcode opcode);
struct value *choose(struct lowering *lowering, node_id truth, const struct value *if_true,
                     const struct value *if_false);

/* lower_integers.c. A truth is a node whose lowest bit counts. */

/* `constant` is sign-extended to the type. */
struct value *integer(struct lowering *lowering, const struct type *type, int64_t constant);
struct value *resize(struct lowering *lowering, const struct value *value, const struct type *type, bool is_signed);
/* The value, extended or truncated to 64 bits. */
node_id as_word(struct lowering *lowering, const struct value *value, bool is_signed);
struct value *integer_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                                const struct value *right);
struct value *integer_operation_with(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                                     int64_t right);
node_id compare_integers(struct lowering *lowering, const struct value *left, LLVMIntPredicate predicate,
                         const struct value *right);

/* lower_wide_integers.c: the same for more than 64 bits */

struct value *wide_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                             const struct value *right);
node_id compare_wide(struct lowering *lowering, const struct value *left, LLVMIntPredicate predicate,
                     const struct value *right);

/* lower_floats.c */

struct value *float_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                              const struct value *right);
/* Applies PAND, POR or PXOR to the value and to its sign bit, or to all its other bits. */
struct value *mask_sign(struct lowering *lowering, x86_opcode opcode, const struct value *value, bool is_inverted);
struct value *square_root(struct lowering *lowering, const struct value *value);
node_id compare_floats(struct lowering *lowering, const struct value *left, LLVMRealPredicate predicate,
                       const struct value *right);
struct value *convert_float(struct lowering *lowering, LLVMOpcode opcode, const struct value *value,
                            const struct type *type);
/* Calls the function of libm whose name for doubles is `name`, in its version for the first argument's type. */
struct value *call_math(struct lowering *lowering, const char *name, const struct type *result,
                        const struct value *const *arguments, unsigned count);
void push_x87(struct lowering *lowering, node_id value);
node_id pop_x87(struct lowering *lowering);

/* lower_vectors.c */

/* A scalar stands for itself in every lane. */
struct value *lane_of(struct lowering *lowering, const struct value *vector, unsigned index);
struct value *vector_of(struct lowering *lowering, const struct type *type, const node_id *lanes);
/* These return NULL unless SSE2 has an instruction for it. */
struct value *packed_operation(struct lowering *lowering, LLVMOpcode opcode, const struct value *left,
                               const struct value *right);
struct value *packed_comparison(struct lowering *lowering, const struct type *type, const struct value *left,
                                LLVMIntPredicate predicate, const struct value *right);
struct value *reinterpret(struct lowering *lowering, const struct value *value, const struct type *type);
struct value *lower_lane_access(struct lowering *lowering, LLVMValueRef instruction, LLVMOpcode opcode);

/* lower_memory.c */

/* Gives the entry block's allocas of constant size their place. */
void lower_static_allocas(struct lowering *lowering);
struct value *lower_alloca(struct lowering *lowering, LLVMValueRef instruction);
struct value *lower_address(struct lowering *lowering, LLVMValueRef user);
struct value *lower_load(struct lowering *lowering, LLVMValueRef instruction);
void lower_store(struct lowering *lowering, LLVMValueRef instruction);
/* `function` is the one to call if the size is large or unknown: "memcpy" or "memmove". */
void copy_memory(struct lowering *lowering, node_id to, node_id from, node_id size, const char *function);
void fill_memory(struct lowering *lowering, node_id to, node_id byte, node_id size);

/* lower_atomics.c */

void check_atomic(struct lowering *lowering, LLVMValueRef instruction, const struct type *type);
struct value *lower_atomic(struct lowering *lowering, LLVMValueRef instruction, LLVMOpcode opcode);
void exchange(struct lowering *lowering, node_id address, const struct value *value);

/* lower_calls.c */

void lower_parameters(struct lowering *lowering);
void start_variable_arguments(struct lowering *lowering, node_id list);
/* A call or an invoke, without the jump that ends the latter. */
struct value *lower_call(struct lowering *lowering, LLVMValueRef instruction);
struct value *call_symbol(struct lowering *lowering, uint32_t symbol, const struct type *result,
                          const struct value *const *arguments, unsigned count);
/* A `result` of NULL stands for void. */
struct value *call_library(struct lowering *lowering, const char *name, const struct type *result,
                           const struct value *const *arguments, unsigned count);
void lower_return(struct lowering *lowering, LLVMValueRef instruction);

/* tail_position.c. Whether the function does nothing after the call but return its value, or else `returned`, which
 * is the argument that the callee returns, if any. */
bool is_in_tail_position(LLVMValueRef call, LLVMValueRef returned);

/* lower_intrinsics.c */

struct value *lower_intrinsic(struct lowering *lowering, LLVMValueRef instruction, LLVMValueRef callee);

/* lower_control.c */

/* Lists the blocks and the edges, and orders them. */
void read_control_flow(struct lowering *lowering);
uint32_t block_index(const struct lowering *lowering, LLVMBasicBlockRef source);
/* Returns its first instruction that is not a phi. */
LLVMValueRef begin_block(struct lowering *lowering, uint32_t block);
void lower_terminator(struct lowering *lowering, LLVMValueRef instruction, LLVMOpcode opcode);

/* lower_exceptions.c */

/* The last call unwinds along `edge`, to the block `pad`. */
void note_invoke(struct lowering *lowering, uint32_t edge, LLVMBasicBlockRef pad);
struct value *lower_landing_pad(struct lowering *lowering, LLVMValueRef instruction);
uint32_t selector_of(struct lowering *lowering, LLVMValueRef type_info);

/* counters.c. Each does nothing unless the function counts such things. */

struct profile_shape lay_out_counters(struct lowering *lowering);
void count_entry(struct lowering *lowering);
void add_gate(struct lowering *lowering);
void count_block(struct lowering *lowering);
void count_back_edge(struct lowering *lowering);
void count_branch(struct lowering *lowering, node_id truth);
void count_indirect_call(struct lowering *lowering, node_id target);

#endif
