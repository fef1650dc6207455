/* A function's control flow as arrays, for analyses that walk it many times. It does not follow later edits. */
#ifndef THAW_JIT_COMPILE_BLOCK_GRAPH_H
#define THAW_JIT_COMPILE_BLOCK_GRAPH_H

#include "aotc/embed/cycles.h"
#include "aotc/embed/survey.h"

/* Block `i` has the neighbours from `items[first[i]]` up to `items[first[i + 1]]`. One may be listed twice. */
struct neighbours {
    uint32_t *first, *items;
};

struct block_graph {
    LLVMBasicBlockRef *blocks; /* in the order of the IR */
    uint32_t count;
    struct name_map numbers;
    struct buffer arcs; /* of struct arc */
    struct neighbours successors, predecessors;
};

#define FOR_EACH_NEIGHBOUR(neighbour, list, block)                                                                     \
    for (const uint32_t *(neighbour) = (list).items + (list).first[block];                                             \
         (neighbour) < (list).items + (list).first[(block) + 1]; (neighbour)++)

/* False if memory ran out. Free it either way. */
bool block_graph_read(LLVMValueRef function, struct block_graph *out);
void block_graph_free(struct block_graph *graph);

/* NAME_ABSENT if the instruction's block is newer than the graph. */
static inline uint32_t block_number_of(const struct block_graph *graph, LLVMValueRef instruction) {
    return number_of(&graph->numbers, LLVMGetInstructionParent(instruction));
}

/* Sets `marks` to `mark` for `start`, and for every block that it leads to through blocks that lack that mark. `stack`
 * has room for every block. */
void spread_mark(struct neighbours along, uint32_t start, uint32_t mark, uint32_t *marks, uint32_t *stack);

#endif
