/* Walks the nodes in order, and lays out the body: prologue, blocks, edge stubs, slow paths, label words, FDE. */
#include "jit/codegen/emitter.h"

#include "jit/codegen/unwind.h"

/* The parameters open the entry block, among constants. */
static void emit_parameters(struct emitter *emitter) {
    const struct graph *graph = emitter->graph;
    for (node_id id = graph->blocks[0].first_node + 1; node_at(graph, id)->kind <= NODE_PARAMETER; id++) {
        const struct node *node = node_at(graph, id);
        if (node->end && node->home != node->reg)
            PUSH(graph->arena, emitter->moves, {node->home, node->reg, id});
    }
    emit_moves(emitter);
}

static void emit_transfers(struct emitter *emitter, const struct node *node) {
    for (uint32_t i = 0; i < node->count; i++) {
        struct transfer transfer = emitter->graph->transfers.items[node->index + i];
        add_move(emitter, transfer.reg, transfer.node);
    }
    emit_moves(emitter);
}

static void emit_call(struct emitter *emitter, node_id id) {
    struct exception_tables *tables = &emitter->graph->exceptions;
    emit_transfers(emitter, node_at(emitter->graph, id));
    uint32_t start = emitter->as->bytes.count;
    emit_call_instruction(emitter, node_at(emitter->graph, id));
    if (emitter->next_invoke == tables->invokes.count || tables->invokes.items[emitter->next_invoke].call != id)
        return;
    struct invoke *invoke = &tables->invokes.items[emitter->next_invoke++];
    invoke->start = start;
    invoke->end = emitter->as->bytes.count;
    invoke->pad = edge_label(emitter, invoke->edge);
}

static void emit_block(struct emitter *emitter, uint32_t index) {
    const struct block *block = emitter->block = &emitter->graph->blocks[index];
    x86_bind(emitter->as, index);
    for (node_id id = block->first_node + 1; id <= block->last_node; id++) {
        const struct node *node = node_at(emitter->graph, id);
        if (node->kind <= NODE_PARAMETER || node->kind == NODE_VARIABLE || (node->kind < NODE_BLOCK && !node->end))
            continue;
        if (node->kind < NODE_COUNT) {
            emit_value(emitter, node);
        } else if (node->kind == NODE_COUNT) {
            emit_count(emitter, node);
        } else if (node->kind == NODE_GATE) {
            emit_gate(emitter);
        } else if (node->kind == NODE_CALL) {
            emit_call(emitter, id);
        } else if (node->kind <= NODE_RETURN) {
            emit_transfers(emitter, node);
            emit_epilogue(emitter, node);
            return;
        } else {
            emit_terminator(emitter, node);
        }
    }
}

/* A block's address is the block itself unless an edge stub took it. That of a dead block is only ever compared. */
static void bind_address_labels(const struct emitter *emitter) {
    uint32_t *labels = emitter->as->labels.items;
    for (uint32_t block = 0; block < emitter->graph->block_count; block++)
        if (labels[address_label(emitter->graph, block)] == NONE)
            labels[address_label(emitter->graph, block)] = labels[block] == NONE ? labels[0] : labels[block];
}

static void put_label_words(const struct emitter *emitter) {
    const struct graph *graph = emitter->graph;
    put_padding(emitter->as, sizeof(uint64_t), 0);
    for (uint32_t i = 0; i < graph->label_words.count; i++) {
        uint32_t block = graph->label_words.items[i];
        if (block == NONE)
            put_number(emitter->as, 0, sizeof(uint64_t));
        else
            put_reference(emitter->as, FIXUP_ADDRESS, (struct target){AREA_CODE, 0},
                          (int32_t)emitter->as->labels.items[address_label(graph, block)]);
    }
}

void emit_function(struct graph *graph, struct machine_code *out) {
    struct arena *arena = graph->arena;
    size_t home_count = FIRST_SLOT + graph->slots_size / sizeof(uint64_t) + 1;
    *out = (struct machine_code){.body.arena = arena, .data.arena = arena, .label_count = graph->label_words.count};
    struct emitter emitter = {graph,
                              &out->body,
                              &out->data,
                              .reader_counts = NEW_ZEROED(arena, uint32_t, home_count),
                              .writers = NEW_ZEROED(arena, uint32_t, home_count),
                              .edge_labels = NEW_ZEROED(arena, uint32_t, graph->edges.count),
                              .frame_rules.arena = arena};
    while (out->body.labels.count < address_label(graph, graph->block_count))
        x86_new_label(&out->body);

    emit_prologue(&emitter);
    emit_parameters(&emitter);
    for (uint32_t rank = 0; rank < graph->rank_count; rank++)
        emit_block(&emitter, graph->order[rank]);
    emit_edge_stubs(&emitter);
    emit_slow_paths(&emitter);
    bind_address_labels(&emitter);
    x86_resolve_labels(&out->body);
    out->code_size = out->body.bytes.count;

    put_label_words(&emitter);
    uint32_t fde_start = out->body.bytes.count;
    put_unwind_record(&emitter, out->code_size);
    out->fde_size = out->body.bytes.count - fde_start;
}
