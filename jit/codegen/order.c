/*
 * Puts the blocks in the order of the code. That is the order of the IR, which front ends and the optimiser keep close
 * to the source, except that a block waits for all its predecessors but those that reach it by a back edge. So every
 * definition comes before its uses, which lets one range of positions describe a value's life.
 */
#include "jit/codegen/graph.h"

enum visit_state { UNSEEN, ON_PATH, DONE };

/* An edge leads back if its end is on the path of a depth-first search. Counts each block's other edges in `waits`. */
static void find_back_edges(struct graph *graph, bool *leads_back, uint32_t *waits) {
    struct visit {
        uint32_t block, edges_taken;
    } *path = NEW_ARRAY(graph->arena, struct visit, graph->block_count);
    uint8_t *states = NEW_ZEROED(graph->arena, uint8_t, graph->block_count);
    path[0] = (struct visit){0, 0};
    for (uint32_t depth = 1; depth;) {
        struct visit *visit = &path[depth - 1];
        struct block *block = &graph->blocks[visit->block];
        states[visit->block] = ON_PATH;
        if (visit->edges_taken == block->edge_count) {
            states[visit->block] = DONE;
            depth--;
            continue;
        }
        uint32_t edge = block->first_edge + visit->edges_taken++, next = graph->edges.items[edge].to;
        leads_back[edge] = states[next] == ON_PATH;
        block->has_back_edge |= leads_back[edge];
        waits[next] += !leads_back[edge];
        if (states[next] == UNSEEN)
            path[depth++] = (struct visit){next, 0};
    }
}

static void rank_blocks(struct graph *graph) {
    bool *leads_back = NEW_ARRAY(graph->arena, bool, graph->edges.count);
    bool *is_ready = NEW_ZEROED(graph->arena, bool, graph->block_count);
    uint32_t *waits = NEW_ZEROED(graph->arena, uint32_t, graph->block_count);
    uint32_t *overdue = NEW_ARRAY(graph->arena, uint32_t, graph->block_count);
    find_back_edges(graph, leads_back, waits);
    is_ready[0] = true;
    for (uint32_t cursor = 0; cursor < graph->block_count; cursor++) {
        overdue[0] = cursor;
        for (uint32_t count = is_ready[cursor]; count;) {
            struct block *block = &graph->blocks[overdue[--count]];
            graph->order[block->rank = graph->rank_count++] = overdue[count];
            for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count; edge++) {
                uint32_t next = graph->edges.items[edge].to;
                if (leads_back[edge] || --waits[next])
                    continue;
                is_ready[next] = true;
                if (next < cursor)
                    overdue[count++] = next;
            }
        }
    }
}

/* Lists the loops, the last header first. A loop grows to cover any that begins inside it. */
static void list_loops(struct graph *graph) {
    uint32_t *last_latch = NEW_ZEROED(graph->arena, uint32_t, graph->rank_count); /* by the header's rank */
    uint32_t *orphans = NEW_ARRAY(graph->arena, uint32_t, graph->rank_count), orphan_count = 0;
    for (uint32_t i = 0; i < graph->edges.count; i++) {
        uint32_t from = graph->blocks[graph->edges.items[i].from].rank;
        uint32_t to = graph->blocks[graph->edges.items[i].to].rank;
        if (from != NONE && to <= from && last_latch[to] < from)
            last_latch[to] = from;
    }
    for (uint32_t rank = graph->rank_count; --rank;) { /* nothing jumps to the entry block */
        uint32_t last = last_latch[rank];
        if (!last)
            continue;
        while (orphan_count && graph->loops.items[orphans[orphan_count - 1]].first_rank <= last) {
            struct loop *inner = &graph->loops.items[orphans[--orphan_count]];
            inner->parent = graph->loops.count;
            last = inner->last_rank > last ? inner->last_rank : last;
        }
        orphans[orphan_count++] = graph->loops.count;
        PUSH(graph->arena, graph->loops, {rank, last, NONE, 0});
    }
}

static void assign_blocks_to_loops(struct graph *graph) {
    struct loop *loops = graph->loops.items;
    for (uint32_t rank = 0, current = NONE, unopened = graph->loops.count; rank < graph->rank_count; rank++) {
        while (current != NONE && loops[current].last_rank < rank)
            current = loops[current].parent;
        if (unopened && loops[unopened - 1].first_rank == rank) {
            loops[--unopened].depth = current == NONE ? 1 : loops[current].depth + 1;
            current = unopened;
        }
        graph->blocks[graph->order[rank]].loop = current;
    }
}

void order_blocks(struct graph *graph) {
    graph->order = NEW_ARRAY(graph->arena, uint32_t, graph->block_count);
    for (uint32_t i = 0; i < graph->block_count; i++)
        graph->blocks[i].rank = NONE;
    rank_blocks(graph);
    list_loops(graph);
    assign_blocks_to_loops(graph);
}
