/* The instructions that end a block, and the moves that fill its successors' phis on the way there. */
#include "jit/codegen/emitter.h"

/* A switch gets a table for this many cases or more, if at least one entry in TABLE_SPARSENESS is a case. */
enum { SMALLEST_TABLE = 5, TABLE_SPARSENESS = 6, LONGEST_CHAIN = 3 };

static void add_edge_moves(struct emitter *emitter, uint32_t index) {
    const struct graph *graph = emitter->graph;
    const struct edge *edge = &graph->edges.items[index];
    for (uint32_t i = 0; i < edge->input_count; i++) {
        const struct node *phi = node_at(graph, graph->blocks[edge->to].first_node + 1 + i);
        if (phi->end)
            add_move(emitter, phi->home, graph->phi_inputs.items[edge->first_input + i]);
    }
}

static bool has_moves(struct emitter *emitter, uint32_t edge) {
    add_edge_moves(emitter, edge);
    bool has_any = emitter->moves.count;
    emitter->moves.count = 0;
    return has_any;
}

uint32_t edge_label(struct emitter *emitter, uint32_t edge) {
    uint32_t *label = &emitter->edge_labels[edge];
    if (*label)
        return *label;
    if (!has_moves(emitter, edge))
        return *label = emitter->graph->edges.items[edge].to;
    *label = x86_new_label(emitter->as);
    PUSH(emitter->graph->arena, emitter->stubs, {*label, edge});
    return *label;
}

void emit_edge_stubs(struct emitter *emitter) {
    for (uint32_t i = 0; i < emitter->stubs.count; i++) {
        struct edge_stub stub = emitter->stubs.items[i];
        x86_bind(emitter->as, stub.label);
        add_edge_moves(emitter, stub.edge);
        emit_moves(emitter);
        x86_jump(emitter->as, ALWAYS, emitter->graph->edges.items[stub.edge].to);
    }
}

/* How many blocks ahead the edge leads. */
static int64_t reach_of(const struct emitter *emitter, uint32_t edge) {
    return (int64_t)emitter->graph->blocks[emitter->graph->edges.items[edge].to].rank - emitter->block->rank;
}

static void take_edge(struct emitter *emitter, uint32_t edge) {
    add_edge_moves(emitter, edge);
    emit_moves(emitter);
    if (reach_of(emitter, edge) != 1)
        x86_jump(emitter->as, ALWAYS, emitter->graph->edges.items[edge].to);
}

/* How much it gains an edge to be the one that follows the conditional jump. */
static int gain_in_line(struct emitter *emitter, uint32_t edge) {
    int64_t reach = reach_of(emitter, edge);
    return reach == 1 ? 2 : !has_moves(emitter, edge) ? 0 : reach <= 0 ? 3 : 1;
}

static void emit_branch(struct emitter *emitter, const struct node *node) {
    uint32_t if_true = node->index, if_false = 2 * emitter->block->first_edge + 1 - if_true;
    bool is_negated = gain_in_line(emitter, if_true) > gain_in_line(emitter, if_false);
    emit_test(emitter, node);
    x86_jump(emitter->as, node->condition ^ is_negated, edge_label(emitter, is_negated ? if_false : if_true));
    take_edge(emitter, is_negated ? if_true : if_false);
}

/* ---- Switches. The value is in rax. ---- */

static void apply_case(struct emitter *emitter, x86_opcode opcode, uint64_t value) {
    if (fits_int32((int64_t)value)) {
        x86_emit_constant(emitter->as, opcode, 8, x86_register(RAX), (int32_t)value);
    } else {
        x86_load_constant(emitter->as, RCX, value);
        x86_emit(emitter->as, opcode, 8, RAX, x86_register(RCX));
    }
}

/* The table is made of jumps, so a body holds no data, and nothing in it changes when it moves. */
static void emit_table(struct emitter *emitter, const struct switch_case *cases, uint32_t count, uint32_t otherwise) {
    _Static_assert(X86_LONG_JUMP_SIZE == 1 + (1 << 2), "one lea scales the index");
    struct assembler *as = emitter->as;
    uint64_t first = cases->value, span = cases[count - 1].value - first;
    uint32_t table = x86_new_label(as);
    if (first)
        apply_case(emitter, X86_SUB, first);
    apply_case(emitter, X86_CMP, span);
    x86_jump(as, IF_ABOVE, otherwise);
    x86_emit(as, X86_LEA, 8, RAX, (struct x86_operand){true, RAX, RAX, .scale = 2});
    x86_emit(as, X86_LEA, 8, RCX, x86_relative(AREA_LABEL, table, 0));
    x86_emit(as, X86_ADD, 8, RAX, x86_register(RCX));
    x86_emit(as, X86_JMP, 4, 0, x86_register(RAX));
    x86_bind(as, table);
    for (uint64_t i = 0; i <= span; i++)
        x86_long_jump(as, cases->value == first + i ? edge_label(emitter, cases++->edge) : otherwise);
}

static void emit_search(struct emitter *emitter, const struct switch_case *cases, uint32_t count, uint32_t otherwise) {
    struct assembler *as = emitter->as;
    if (count >= SMALLEST_TABLE && (cases[count - 1].value - cases->value) / TABLE_SPARSENESS < count) {
        emit_table(emitter, cases, count, otherwise);
    } else if (count <= LONGEST_CHAIN) {
        for (uint32_t i = 0; i < count; i++) {
            apply_case(emitter, X86_CMP, cases[i].value);
            x86_jump(as, IF_EQUAL, edge_label(emitter, cases[i].edge));
        }
        x86_jump(as, ALWAYS, otherwise);
    } else {
        uint32_t half = count / 2, upper = x86_new_label(as);
        apply_case(emitter, X86_CMP, cases[half].value);
        x86_jump(as, IF_ABOVE_OR_EQUAL, upper);
        emit_search(emitter, cases, half, otherwise);
        x86_bind(as, upper);
        emit_search(emitter, cases + half, count - half, otherwise);
    }
}

static void emit_switch(struct emitter *emitter, const struct node *node) {
    const struct switch_case *cases = &emitter->graph->cases.items[node->index];
    move_to_home(emitter, RAX, node->in[0]);
    emit_search(emitter, cases, node->count, edge_label(emitter, cases[node->count].edge));
}

/* A function has one of these at most, so the address of a label can be that of the edge's moves. */
static void emit_indirect_jump(struct emitter *emitter, const struct node *node) {
    struct graph *graph = emitter->graph;
    x86_emit(emitter->as, X86_JMP, 4, 0, in_register_or_memory(emitter, node->in[0], RAX));
    for (uint32_t i = 0, edge = emitter->block->first_edge; i < emitter->block->edge_count; i++, edge++)
        if (has_moves(emitter, edge))
            PUSH(graph->arena, emitter->stubs, {address_label(graph, graph->edges.items[edge].to), edge});
}

void emit_terminator(struct emitter *emitter, const struct node *node) {
    switch (node->kind) {
    case NODE_JUMP:
        take_edge(emitter, node->index);
        break;
    case NODE_BRANCH:
        emit_branch(emitter, node);
        break;
    case NODE_SWITCH:
        emit_switch(emitter, node);
        break;
    case NODE_INDIRECT_JUMP:
        emit_indirect_jump(emitter, node);
        break;
    default: /* it also keeps the return address of a last call inside the body */
        x86_emit_plain(emitter->as, X86_UD2);
    }
}
