#include "jit/compile/block_graph.h"

#include <stdlib.h>

/* Sorts the arcs by the block that they leave, or if `is_backward`, by the one that they reach. */
static bool list_neighbours(const struct block_graph *graph, bool is_backward, struct neighbours *out) {
    out->first = calloc(graph->count + 2, sizeof *out->first);
    out->items = calloc(BUFFER_COUNT(&graph->arcs, struct arc) + 1, sizeof *out->items);
    if (!out->first || !out->items)
        return false;
    FOR_EACH (const struct arc, arc, &graph->arcs)
        out->first[(is_backward ? arc->to : arc->from) + 2]++;
    for (uint32_t i = 0; i < graph->count; i++)
        out->first[i + 2] += out->first[i + 1];
    FOR_EACH (const struct arc, arc, &graph->arcs)
        out->items[out->first[(is_backward ? arc->to : arc->from) + 1]++] = is_backward ? arc->from : arc->to;
    return true;
}

bool block_graph_read(LLVMValueRef function, struct block_graph *out) {
    *out = (struct block_graph){.count = LLVMCountBasicBlocks(function)};
    if (!(out->blocks = calloc(out->count, sizeof(LLVMBasicBlockRef))))
        return false;
    LLVMGetBasicBlocks(function, out->blocks);
    struct name_map numbers = {0};
    struct buffer arcs = {0};
    number_pointers(&numbers, out->blocks, out->count);
    for (uint32_t from = 0; !numbers.failed && from < out->count; from++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(out->blocks[from]);
        for (unsigned i = 0, count = LLVMGetNumSuccessors(end); i < count; i++)
            buffer_append(&arcs, &(struct arc){from, number_of(&numbers, LLVMGetSuccessor(end, i))},
                          sizeof(struct arc));
    }
    out->numbers = numbers;
    out->arcs = arcs;
    return !numbers.failed && !arcs.failed && list_neighbours(out, false, &out->successors) &&
           list_neighbours(out, true, &out->predecessors);
}

void block_graph_free(struct block_graph *graph) {
    free(graph->blocks);
    name_map_free(&graph->numbers);
    buffer_free(&graph->arcs);
    free(graph->successors.first);
    free(graph->successors.items);
    free(graph->predecessors.first);
    free(graph->predecessors.items);
}

void spread_mark(struct neighbours along, uint32_t start, uint32_t mark, uint32_t *marks, uint32_t *stack) {
    uint32_t depth = marks[start] != mark;
    marks[stack[0] = start] = mark;
    while (depth) {
        uint32_t block = stack[--depth];
        FOR_EACH_NEIGHBOUR (next, along, block)
            if (marks[*next] != mark)
                marks[stack[depth++] = *next] = mark;
    }
}
