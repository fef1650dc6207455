/* Tarjan's algorithm, with its recursion kept in the nodes. */
#include "aotc/embed/cycles.h"

#include <stdlib.h>

/* Nodes and arcs are numbered from 1 here, so that 0 means none. */
struct node {
    uint32_t next_arc, parent, below; /* `below` is the next node down the stack of unfinished components */
    uint32_t order, lowest;
};

struct search {
    const struct arc *arcs;
    struct node *nodes;
    uint32_t *next_arcs, *components;
    uint32_t visited, top;
};

static uint32_t enter(struct search *search, uint32_t number, uint32_t parent) {
    struct node *node = &search->nodes[number];
    node->order = node->lowest = ++search->visited;
    node->parent = parent;
    node->below = search->top;
    return search->top = number;
}

static void lower(struct node *node, uint32_t order) {
    if (order < node->lowest)
        node->lowest = order;
}

static uint32_t leave(struct search *search, uint32_t number) {
    const struct node *node = &search->nodes[number];
    for (; node->lowest == node->order && !search->components[number - 1];
         search->top = search->nodes[search->top].below)
        search->components[search->top - 1] = number;
    lower(&search->nodes[node->parent], node->lowest);
    return node->parent;
}

/* Returns the node at which the search goes on. */
static uint32_t step(struct search *search, uint32_t number) {
    struct node *node = &search->nodes[number];
    if (!node->next_arc)
        return leave(search, number);
    uint32_t to = search->arcs[node->next_arc - 1].to + 1;
    node->next_arc = search->next_arcs[node->next_arc];
    if (!search->nodes[to].order)
        return enter(search, to, number);
    if (!search->components[to - 1])
        lower(node, search->nodes[to].order);
    return number;
}

uint32_t *find_components(uint32_t node_count, const struct buffer *arcs) {
    uint32_t arc_count = (uint32_t)BUFFER_COUNT(arcs, struct arc);
    struct search search = {.arcs = BUFFER_ITEMS(arcs, const struct arc),
                            .nodes = calloc(node_count + 1, sizeof(struct node)),
                            .next_arcs = calloc(arc_count + 1, sizeof(uint32_t))};
    if (!arcs->failed && search.nodes && search.next_arcs)
        search.components = calloc(node_count + 1, sizeof(uint32_t));
    for (uint32_t arc = 1; search.components && arc <= arc_count; arc++) {
        struct node *from = &search.nodes[search.arcs[arc - 1].from + 1];
        search.next_arcs[arc] = from->next_arc;
        from->next_arc = arc;
    }
    for (uint32_t root = 1; search.components && root <= node_count; root++)
        for (uint32_t at = search.nodes[root].order ? 0 : enter(&search, root, 0); at;)
            at = step(&search, at);
    free(search.nodes);
    free(search.next_arcs);
    return search.components;
}
