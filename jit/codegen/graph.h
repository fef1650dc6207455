/*
 * A function between lowering and emission: an array of nodes, in the order of the code. A node is about one machine
 * instruction, and its value fits one register, so the passes after lowering know nothing of LLVM or of types.
 *
 * An integer that is narrower than its register has garbage above it. That makes truncation free, and whoever needs the
 * upper bits extends the value first.
 */
#ifndef THAW_JIT_CODEGEN_GRAPH_H
#define THAW_JIT_CODEGEN_GRAPH_H

#include "jit/codegen/x86.h"

/* A node's index, which is also its position in the code. 0 is no node. */
typedef uint32_t node_id;

enum bank { BANK_GENERAL, BANK_XMM, BANK_COUNT };

/* An address is in[0] + (in[1] << scale) + constant. A test is `opcode in[0], in[1]`, followed by `condition`. */
enum node_kind {
    /* Constants have no home, and are formed anew at each use. */
    NODE_CONSTANT, /* `constant`, with `upper_half` in the XMM bank */
    NODE_PLACE,    /* the address target + constant */
    NODE_CELL,     /* the address of the symbol `target`, read from its cell */

    /* These are dropped if nothing uses them. */
    NODE_PHI,
    NODE_PARAMETER, /* arrives in `reg` */
    NODE_RESULT,    /* `reg`, as a call or the unwinder left it */
    NODE_VARIABLE,  /* a local whose address is never taken */
    NODE_GET,       /* the variable in[0] */
    NODE_COPY,      /* in[0], maybe from the other bank */
    NODE_ADDRESS,
    NODE_LOAD,       /* from an address */
    NODE_UNARY,      /* opcode(in[0]) */
    NODE_BINARY,     /* in[0] opcode in[1] */
    NODE_SHIFT,      /* likewise */
    NODE_RAX_RDX,    /* MUL, DIV or IDIV of in[0] and in[1], which leaves the result in `reg` */
    NODE_SWAP_BYTES, /* of in[0] */
    NODE_FUSED,      /* in[0] * in[1] + in[2] */
    NODE_TEST,       /* 1 or 0 */
    NODE_SELECT,     /* test ? in[2] : in[3] */

    /* These have effects. */
    NODE_BLOCK, /* begins the block `index`; its phis follow */
    NODE_SET,   /* the variable in[0] to in[1] */
    NODE_VOLATILE_LOAD,
    NODE_STORE,            /* in[2] to an address */
    NODE_EXCHANGE,         /* XCHG or XADD of in[1] with *in[0]; this and the next two give the old value */
    NODE_COMPARE_EXCHANGE, /* *in[0] becomes in[2] if it is in[1] */
    NODE_ATOMIC_UPDATE,    /* *in[0] opcode= in[1], where NOT is "nand", and CMOV takes in[1] on `condition` */
    NODE_INSTRUCTION,      /* `opcode`, on the memory at in[0] or else on `reg` */
    NODE_ALLOCATE,         /* in[0] bytes of stack, a multiple of 16 */
    NODE_SET_STACK,        /* to in[0] */
    NODE_COUNT,            /* a call or a back edge, in the counter at offset `constant` */
    NODE_GATE,             /* hands its transfers and the result pointer in[0] to a continuation, if it is open */
    NODE_CALL,             /* of the place in[0], or else of r11; with `count` transfers from `index` */
    NODE_TAIL_CALL,        /* likewise; the rest of its block is dead */

    /* These end a block. */
    NODE_RETURN, /* with transfers */
    NODE_TRAP,
    NODE_JUMP,          /* along the edge `index` */
    NODE_BRANCH,        /* along the edge `index` if the test holds, and else along the block's other one */
    NODE_SWITCH,        /* on in[0], with `count` cases from `index` and then the default */
    NODE_INDIRECT_JUMP, /* to in[0] */
};

enum { NODE_INPUT_LIMIT = 4 };

/* Where a value lives from its definition to its last use: a register, or from FIRST_SLOT on, a slot of the frame. */
typedef uint32_t home_id;
enum { NO_HOME = NO_REGISTER, FIRST_SLOT };

struct node {
    uint8_t kind, bank;
    uint8_t size;       /* of the operands, in bytes */
    uint8_t clean_bits; /* all bits from this one up are known to be zero */
    uint8_t condition, scale, reg;
    uint8_t preferred_register;
    node_id in[NODE_INPUT_LIMIT];
    union {
        int64_t constant;
        uint32_t count;
    };
    union {
        uint64_t upper_half;
        x86_opcode opcode;
        struct target target;
    };
    uint32_t index;

    /* From liveness.c. The value needs a home in (start, end], or none if `end` is 0. */
    node_id start, end;
    uint32_t weight; /* its definitions and uses, of which those in loops count for more */
    node_id partner; /* a phi that it flows into, or a variable whose home it shares */
    /* From registers.c. */
    home_id home;
};

struct block {
    uint32_t first_edge, edge_count; /* one for each distinct successor */
    uint32_t rank;                   /* its place in the code; NONE if it cannot be reached */
    uint32_t loop;                   /* the innermost one, or NONE */
    node_id first_node, last_node;
    bool has_back_edge;
};

struct edge {
    uint32_t from, to;
    uint32_t first_input, input_count; /* in phi_inputs: a node for each phi of `to` */
};

/* A range of ranks that covers a jump backward. Two loops are nested or disjoint, even if the flow is irreducible. */
struct loop {
    uint32_t first_rank, last_rank, parent, depth;
};

/* A value that a call or a return wants in a register. A gate may use the register to push the value. */
struct transfer {
    node_id node;
    uint8_t reg;
};

struct switch_case {
    uint64_t value;
    uint32_t edge;
};

/* A call that unwinds along an edge. */
struct invoke {
    node_id call;
    uint32_t edge;
    uint32_t action;          /* as the call-site table has it */
    uint32_t start, end, pad; /* the call's offsets and the landing pad's label, from emission */
};

struct gate_exit {
    node_id node;
    uint32_t state_offset; /* in the counts */
    uint32_t label;        /* from emission */
};

struct exception_tables {
    uint32_t personality; /* a symbol */
    ARRAY(struct invoke) invokes;
    ARRAY(uint32_t) types; /* symbols, or NONE to catch anything; a type's selector is its index plus one */
    struct assembler actions, filters;
};

struct graph {
    struct arena *arena;
    ARRAY(struct node) nodes;
    node_id block_start; /* while it is being built */

    struct block *blocks; /* in the order of the IR */
    uint32_t *order;      /* the blocks by rank */
    uint32_t block_count, rank_count;
    ARRAY(struct edge) edges;
    ARRAY(struct loop) loops;

    ARRAY(node_id) phi_inputs;
    ARRAY(struct transfer) transfers;
    ARRAY(struct switch_case) cases; /* those of one switch are sorted */
    ARRAY(node_id) calls;
    ARRAY(node_id) variables;
    ARRAY(struct gate_exit) gates;
    ARRAY(uint32_t) label_words; /* blocks, or NONE for a null pointer */
    struct exception_tables exceptions;

    uint32_t locals_size, outgoing_size;
    uint32_t poll_symbol, canary_failure_symbol; /* the second is NONE unless the frame has a canary */
    bool probes_stack, calls_setjmp;

    /* From registers.c. */
    uint32_t used_registers, slots_size;
};

enum { CANARY_ROOM = 16 /* at the top of the locals */, STACK_ALIGNMENT = 16 };

/* Valid until the next node is added. */
static inline struct node *node_at(const struct graph *graph, node_id id) {
    return &graph->nodes.items[id];
}

static inline bool is_constant_node(const struct node *node) {
    return node->kind <= NODE_CELL;
}

/* The label that a computed goto uses for a block. The label of the block itself is its index. */
static inline uint32_t address_label(const struct graph *graph, uint32_t block) {
    return graph->block_count + block;
}

/* order.c: ranks the blocks so that each follows its dominators, and finds the loops. It needs only the edges. */
void order_blocks(struct graph *graph);
/* liveness.c */
void find_live_ranges(struct graph *graph);
/* registers.c */
void assign_homes(struct graph *graph);

#endif
