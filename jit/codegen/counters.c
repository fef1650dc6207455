/* Makes a function count what it does. The slots are those of jit/compile/counting.h, which the optimiser reads. */
#include "jit/codegen/lowering.h"

#include "jit/compile/counting.h"
#include "jit/compile/gates.h"

#include <string.h>

static struct profile_shape lay_out_profile(struct lowering *lowering) {
    struct slot_layout layout;
    bool is_read = lay_out_slots(lowering->function, &layout);
    for (uint32_t i = 0, site = 0, branch = layout.first_branch; is_read && i < layout.flow.count; i++) {
        struct source_block *block = &lowering->blocks[i];
        block->first_site = site;
        block->branch_slot = needs_branch_slot(&layout.flow, i) ? branch++ : NONE;
        for (LLVMValueRef at = LLVMGetFirstInstruction(block->source); at; at = LLVMGetNextInstruction(at))
            site += is_indirect_call(at);
    }
    flow_free(&layout.flow);
    if (!is_read)
        give_up(lowering, "a lack of memory");
    lowering->first_block_slot = layout.first_block;
    return (struct profile_shape){layout.slot_count, layout.site_count, 0};
}

/* Copies the gates into the arena, since declining the function frees nothing else. Returns their number. */
static uint32_t lay_out_gates(struct lowering *lowering, uint32_t slot_count) {
    struct gates gates;
    bool is_read = gates_find(lowering->function, &gates);
    uint32_t count = 0;
    FOR_EACH (const struct gate, gate, &gates.items) {
        struct source_gate *copy = arena_allocate(lowering->graph->arena, sizeof *copy + gate->values.size);
        *copy = (struct source_gate){gate_state_offset(slot_count, count++),
                                     (uint32_t)BUFFER_COUNT(&gate->values, LLVMValueRef)};
        if (gate->values.size)
            memcpy(copy->values, gate->values.bytes, gate->values.size);
        lowering->blocks[gate->block].gate = copy;
    }
    gates_free(&gates);
    if (!is_read)
        give_up(lowering, "a lack of memory");
    return count;
}

struct profile_shape lay_out_counters(struct lowering *lowering) {
    struct profile_shape shape = {0};
    if (lowering->counting == COUNT_NOTHING)
        return shape;
    lowering->graph->poll_symbol = symbol_of_library_call(lowering, POLL_FUNCTION);
    if (lowering->counting == COUNT_PROFILE)
        shape = lay_out_profile(lowering);
    if (lowering->graph->loops.count)
        shape.gate_count = lay_out_gates(lowering, shape.slot_count);
    return shape;
}

static node_id slot_address(struct graph *graph, uint32_t slot) {
    return add_place(graph, AREA_COUNTS, 0, (int64_t)(offsetof(struct method_counts, slots) + slot * sizeof(uint64_t)));
}

static void add_to(struct graph *graph, node_id address, node_id step) {
    add_store(graph, 8, address, 0,
              add_operation(graph, X86_ADD, 8, add_load(graph, BANK_GENERAL, 8, address, 0), step));
}

void count_entry(struct lowering *lowering) {
    if (lowering->counting != COUNT_NOTHING)
        add_node(lowering->graph, (struct node){NODE_COUNT, .constant = offsetof(struct method_counts, calls)});
}

void count_back_edge(struct lowering *lowering) {
    if (lowering->counting != COUNT_NOTHING && lowering->graph->blocks[lowering->block].has_back_edge)
        add_node(lowering->graph, (struct node){NODE_COUNT, .constant = offsetof(struct method_counts, back_edges)});
}

void add_gate(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    const struct source_gate *gate = lowering->blocks[lowering->block].gate;
    if (!gate)
        return;
    uint32_t first = graph->transfers.count;
    for (uint32_t i = 0; i < gate->value_count; i++) {
        const struct value *value = value_of(lowering, gate->values[i]);
        for (uint32_t j = 0; j < value->type->part_count; j++) {
            node_id part = value->parts[j];
            enum bank bank = bank_of_part(value->type->parts[j]);
            if (node_at(graph, part)->kind == NODE_VARIABLE) {
                bank = node_at(graph, part)->bank;
                part = add_node(graph, (struct node){NODE_GET, bank, .in = {part}});
            }
            PUSH(graph->arena, graph->transfers, {part, bank == BANK_XMM ? XMM15 : RCX});
        }
    }
    struct node node = {NODE_GATE, .in = {lowering->result_pointer}, .count = graph->transfers.count - first,
                        .index = first};
    PUSH(graph->arena, graph->gates, {add_node(graph, node), .state_offset = gate->state_offset});
}

void count_block(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    if (lowering->counting != COUNT_PROFILE)
        return;
    lowering->next_site = lowering->blocks[lowering->block].first_site;
    add_to(graph, slot_address(graph, lowering->first_block_slot + lowering->block), add_constant(graph, 1));
}

void count_branch(struct lowering *lowering, node_id truth) {
    struct graph *graph = lowering->graph;
    uint32_t slot = lowering->blocks[lowering->block].branch_slot;
    if (slot != NONE)
        add_to(graph, slot_address(graph, slot), add_extension(graph, truth, 1, false));
}

/* Boyer and Moore's vote: a target that takes most of the calls is the one left standing. */
void count_indirect_call(struct lowering *lowering, node_id target) {
    struct graph *graph = lowering->graph;
    if (lowering->counting != COUNT_PROFILE)
        return;
    uint32_t slot = 2 * lowering->next_site++;
    node_id leader_address = slot_address(graph, slot), lead_address = slot_address(graph, slot + 1);
    node_id lead = add_load(graph, BANK_GENERAL, 8, lead_address, 0);
    node_id is_open = add_comparison(graph, 8, lead, IF_LESS_OR_EQUAL, add_constant(graph, 0));
    node_id leader = add_select(graph, is_open, target, add_load(graph, BANK_GENERAL, 8, leader_address, 0));
    add_store(graph, 8, leader_address, 0, leader);
    node_id agrees = add_comparison(graph, 8, leader, IF_EQUAL, target), gain = add_constant(graph, 1);
    add_to(graph, lead_address, add_select(graph, agrees, gain, add_constant(graph, UINT64_MAX)));
}
