/*
 * Gives each value one home for its whole life, by linear scan. When registers run out, the value with the fewest uses
 * for its length goes to the frame. A range is never split: x86 takes operands from memory, so a value in a slot costs
 * little, and blocks need not agree on anything but their phis.
 */
#include "jit/codegen/registers.h"

#include "jit/codegen/graph.h"

#include <stdlib.h>

/* Saving and restoring a register costs as much as a definition and one use in memory do. */
enum { WEIGHT_OF_SAVING = 2 };

struct range {
    node_id start, id;
};

struct scan {
    struct graph *graph;
    ARRAY(struct range) ranges; /* by start */
    node_id occupants[REGISTER_COUNT];
    node_id busy_until[REGISTER_COUNT];
    uint32_t next_call;
};

static bool shares_variable(const struct graph *graph, const struct node *node) {
    return node->partner && node_at(graph, node->partner)->kind == NODE_VARIABLE;
}

static int compare_starts(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : (a->id > b->id) - (a->id < b->id);
}

/* Other values start where they are defined, so only the variables need sorting. */
static void list_ranges(struct scan *scan) {
    struct graph *graph = scan->graph;
    struct range *variables = NEW_ARRAY(graph->arena, struct range, graph->variables.count + 1), *next = variables;
    for (uint32_t i = 0; i < graph->variables.count; i++)
        if (node_at(graph, graph->variables.items[i])->end)
            *next++ = (struct range){node_at(graph, graph->variables.items[i])->start, graph->variables.items[i]};
    *next = (struct range){NONE, 0};
    qsort(variables, (size_t)(next - variables), sizeof *variables, compare_starts);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = node_at(graph, id);
        while (variables->start == id)
            PUSH(graph->arena, scan->ranges, *variables++);
        if (node->end && node->kind != NODE_VARIABLE && !shares_variable(graph, node))
            PUSH(graph->arena, scan->ranges, {id, id});
    }
}

/* ---- Registers ---- */

/* Must be asked in the order of the ranges. */
static bool crosses_call(struct scan *scan, const struct node *node) {
    const struct graph *graph = scan->graph;
    while (scan->next_call < graph->calls.count && graph->calls.items[scan->next_call] <= node->start)
        scan->next_call++;
    return scan->next_call < graph->calls.count && graph->calls.items[scan->next_call] < node->end;
}

static uint32_t allowed_registers(struct scan *scan, const struct node *node) {
    if (!crosses_call(scan, node))
        return node->bank == BANK_XMM ? CALLER_SAVED_XMM : CALLER_SAVED_GENERAL | CALLEE_SAVED;
    if (node->bank == BANK_XMM || scan->graph->calls_setjmp)
        return 0;
    return node->weight > WEIGHT_OF_SAVING ? CALLEE_SAVED : CALLEE_SAVED & scan->graph->used_registers;
}

static bool is_free(const struct scan *scan, const struct node *node, uint32_t allowed, home_id home) {
    return home < REGISTER_COUNT && allowed >> home & 1 && scan->busy_until[home] <= node->start;
}

/* Prefers a register that saves a move: that of its phi, the one that it is passed in, or that of its first input. */
static home_id find_free_register(const struct scan *scan, const struct node *node, uint32_t allowed) {
    const struct node *phi = node_at(scan->graph, node->partner);
    home_id wishes[] = {phi->home, phi->preferred_register, node->preferred_register,
                        node_at(scan->graph, node->in[0])->home};
    for (size_t i = 0; i < COUNT_OF(wishes); i++)
        if (is_free(scan, node, allowed, wishes[i]))
            return wishes[i];
    /* From the top, since the low registers are the ones that arguments wish for. */
    for (uint32_t rest = allowed & ~CALLEE_SAVED, reg; rest; rest &= ~(1U << reg))
        if (scan->busy_until[reg = 31 - (unsigned)__builtin_clz(rest)] <= node->start)
            return reg;
    FOR_EACH_REGISTER (reg, allowed & CALLEE_SAVED)
        if (scan->busy_until[reg] <= node->start)
            return reg;
    return NO_HOME;
}

/* Whether `node` has fewer uses than `other` for the length that remains of it at `position`. */
static bool is_sparser(const struct node *node, const struct node *other, node_id position) {
    return (uint64_t)node->weight * (other->end - position) < (uint64_t)other->weight * (node->end - position);
}

static home_id evict_for(const struct scan *scan, struct node *node, uint32_t allowed) {
    struct node *victim = node;
    FOR_EACH_REGISTER (reg, allowed)
        if (is_sparser(node_at(scan->graph, scan->occupants[reg]), victim, node->start))
            victim = node_at(scan->graph, scan->occupants[reg]);
    home_id home = victim->home;
    victim->home = NO_HOME;
    return home;
}

static void assign_register(struct scan *scan, node_id id) {
    struct node *node = node_at(scan->graph, id);
    uint32_t allowed = allowed_registers(scan, node);
    home_id home = find_free_register(scan, node, allowed);
    if (home == NO_HOME && (home = evict_for(scan, node, allowed)) == NO_HOME)
        return;
    node->home = home;
    scan->occupants[home] = id;
    scan->busy_until[home] = node->end;
    scan->graph->used_registers |= 1U << home;
    if (node->partner)
        node_at(scan->graph, node->partner)->preferred_register = (uint8_t)home;
}

/* ---- Slots ---- */

/* A slot's home is FIRST_SLOT plus its distance in words from the top of the slots. An XMM value takes two words. */
static home_id new_slot(struct graph *graph, enum bank bank) {
    unsigned size = bank == BANK_XMM ? 16 : 8;
    graph->slots_size = (uint32_t)align_up(graph->slots_size + size, size);
    return FIRST_SLOT + graph->slots_size / sizeof(uint64_t);
}

/* After a longjmp, a slot must still hold what it did at the setjmp, so such a function never uses one twice. */
static void assign_slots(const struct scan *scan) {
    struct graph *graph = scan->graph;
    node_id *ending_at = NEW_ZEROED(graph->arena, node_id, graph->nodes.count); /* lists, linked through `next` */
    node_id *next = NEW_ARRAY(graph->arena, node_id, graph->nodes.count), position = 0;
    ARRAY(home_id) unused[BANK_COUNT] = {0};
    for (uint32_t i = 0; i < scan->ranges.count; i++) {
        node_id id = scan->ranges.items[i].id;
        struct node *node = node_at(graph, id);
        if (node->home != NO_HOME)
            continue;
        for (; position <= node->start && !graph->calls_setjmp; position++)
            for (node_id dead = ending_at[position]; dead; dead = next[dead])
                PUSH(graph->arena, unused[node_at(graph, dead)->bank], node_at(graph, dead)->home);
        node->home = unused[node->bank].count ? unused[node->bank].items[--unused[node->bank].count]
                                              : new_slot(graph, node->bank);
        next[id] = ending_at[node->end];
        ending_at[node->end] = id;
    }
}

void assign_homes(struct graph *graph) {
    struct scan scan = {.graph = graph};
    list_ranges(&scan);
    for (uint32_t i = 0; i < scan.ranges.count; i++)
        if (!graph->calls_setjmp || node_at(graph, scan.ranges.items[i].id)->kind != NODE_VARIABLE)
            assign_register(&scan, scan.ranges.items[i].id);
    assign_slots(&scan);
    for (node_id id = 1; graph->variables.count && id < graph->nodes.count; id++)
        if (shares_variable(graph, node_at(graph, id)))
            node_at(graph, id)->home = node_at(graph, node_at(graph, id)->partner)->home;
}
