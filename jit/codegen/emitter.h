/* Turns a graph whose values have homes into machine code, in one pass. */
#ifndef THAW_JIT_CODEGEN_EMITTER_H
#define THAW_JIT_CODEGEN_EMITTER_H

#include "jit/codegen/graph.h"

struct machine_code {
    struct assembler body; /* the code, the label words and the FDE, laid out as in a parcel */
    struct assembler data; /* constants and exception tables, to be aligned to DATA_ALIGNMENT */
    uint32_t code_size, label_count, fde_size;
};

enum { DATA_ALIGNMENT = 16 };

void emit_function(struct graph *graph, struct machine_code *out);

/* ---- What the files of the emitter share ---- */

/* One of a set of moves that happen at once. It reads the constant `node` if `from` is NO_HOME. */
struct move {
    home_id to, from;
    node_id node;
};

/* The moves of an edge that a jump cannot make on its way, and which therefore follow the function's blocks. */
struct edge_stub {
    uint32_t label, edge;
};

struct emitter {
    struct graph *graph;
    struct assembler *as, *data;
    const struct block *block;
    uint32_t next_invoke, next_gate;

    ARRAY(struct move) moves;
    uint32_t *reader_counts, *writers; /* by home, for resolving the moves; zero in between */
    uint32_t *edge_labels;             /* by edge; 0 until it is asked for */
    ARRAY(struct edge_stub) stubs;

    int32_t slots_top, locals_top;     /* from rbp */
    uint32_t poll_label, canary_label; /* 0 until they are needed */
    struct assembler frame_rules;      /* the FDE's instructions */
    uint32_t described_size;           /* how much of the code they cover */
};

/* operands.c. A `scratch` register is of the value's bank, and is used only if it must be. None changes the flags. */

struct x86_operand home_operand(const struct emitter *emitter, home_id home);
void move_between_homes(struct emitter *emitter, home_id to, home_id from, enum bank bank);
/* A slot may take rcx and xmm15 to fill. */
void move_to_home(struct emitter *emitter, home_id to, node_id id);
unsigned in_register(struct emitter *emitter, node_id id, unsigned scratch);
struct x86_operand in_register_or_memory(struct emitter *emitter, node_id id, unsigned scratch);
/* The address of a load, a store or the like. It may take rdx and rcx. */
struct x86_operand address_operand(struct emitter *emitter, const struct node *node);
/* Whether it is a constant that an instruction of that size can hold. */
bool is_immediate(const struct emitter *emitter, node_id id, unsigned size, int32_t *out);

/* moves.c */

void add_move(struct emitter *emitter, home_id to, node_id id);
/* Makes the moves that were added, as if all read before any wrote. It keeps rax and rdx, unless they are written. */
void emit_moves(struct emitter *emitter);

/* emit_values.c */

void emit_value(struct emitter *emitter, const struct node *node);
/* Sets the flags for a node's condition. */
void emit_test(struct emitter *emitter, const struct node *node);

/* emit_jumps.c */

/* The label to jump to in order to take an edge. */
uint32_t edge_label(struct emitter *emitter, uint32_t edge);
void emit_terminator(struct emitter *emitter, const struct node *node);
void emit_edge_stubs(struct emitter *emitter);

/* frame.c */

void emit_prologue(struct emitter *emitter);
/* Leaves the frame, and then returns, or jumps to the callee of a tail call. */
void emit_epilogue(struct emitter *emitter, const struct node *node);
void emit_call_instruction(struct emitter *emitter, const struct node *node);
/* Takes rax bytes of stack, and returns their address. */
struct x86_operand emit_allocation(struct emitter *emitter);
void emit_count(struct emitter *emitter, const struct node *node);
void emit_gate(struct emitter *emitter);
void emit_slow_paths(struct emitter *emitter);

#endif
