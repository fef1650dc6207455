/*
 * Finds each value's live range in one walk from the last node to the first. A node that nothing uses marks none of its
 * inputs, so dead code falls away, and with it the addresses and tests that were folded into their users.
 *
 * A range runs from the definition to the last use, or to the end of the outermost loop that has that use but not the
 * definition. It covers every point where the value is live: a path from beyond it back to a use must jump backward,
 * and so would lie in such a loop.
 */
#include "jit/codegen/graph.h"

enum { WEIGHED_DEPTH_LIMIT = 4, WEIGHT_LIMIT = 1 << 30 };

struct walk {
    struct graph *graph;
    const struct block *block;
    uint32_t weight;                /* of a use in this block */
    node_id outer_start, outer_end; /* of the outermost loop around it, or 0 */
};

static node_id loop_start(const struct graph *graph, uint32_t loop) {
    return graph->blocks[graph->order[graph->loops.items[loop].first_rank]].first_node;
}

static node_id loop_end(const struct graph *graph, uint32_t loop) {
    return graph->blocks[graph->order[graph->loops.items[loop].last_rank]].last_node;
}

static void weigh(const struct walk *walk, struct node *node) {
    node->weight += node->weight < WEIGHT_LIMIT ? walk->weight : 0;
}

static void use(const struct walk *walk, node_id id, node_id user) {
    const struct graph *graph = walk->graph;
    struct node *node = node_at(graph, id);
    weigh(walk, node);
    if (node->end || is_constant_node(node)) /* the walk meets the last use first */
        return;
    node->end = user;
    for (uint32_t loop = walk->block->loop; loop != NONE && loop_start(graph, loop) > id;
         loop = graph->loops.items[loop].parent)
        node->end = loop_end(graph, loop);
}

/* A variable may carry its value round any loop in which it is accessed. */
static void access_variable(const struct walk *walk, struct node *variable, node_id from, node_id to) {
    weigh(walk, variable);
    variable->start = walk->outer_start ? walk->outer_start : from;
    to = walk->outer_end ? walk->outer_end : to;
    variable->end = to > variable->end ? to : variable->end;
}

/* A value that is read from a variable needs no copy if it dies in its block before the variable is next set. A
 * variable's `index` is the position of that NODE_SET. */
static void visit_get(const struct walk *walk, struct node *node, node_id id) {
    struct node *variable = node_at(walk->graph, node->in[0]);
    bool shares = !walk->graph->calls_setjmp && node->end <= walk->block->last_node &&
                  (!variable->index || node->end <= variable->index);
    if (shares)
        node->partner = node->in[0];
    access_variable(walk, variable, id, shares ? node->end : id);
}

/* A value that is made only to be put in a variable at once is made in the variable's home. */
static void visit_set(const struct walk *walk, const struct node *node, node_id id) {
    struct node *variable = node_at(walk->graph, node->in[0]), *value = node_at(walk->graph, node->in[1]);
    bool shares = node->in[1] == id - 1 && !value->end && value->kind > NODE_GET && value->kind <= NODE_SELECT;
    if (shares)
        value->partner = node->in[0];
    use(walk, node->in[1], id);
    variable->index = shares ? id - 1 : id;
    access_variable(walk, variable, variable->index, id);
}

/* The phis at the end of a back edge have not been visited yet, so their inputs are taken to be needed. */
static void visit_edges(const struct walk *walk, node_id id) {
    const struct graph *graph = walk->graph;
    for (uint32_t i = 0; i < walk->block->edge_count; i++) {
        const struct edge *edge = &graph->edges.items[walk->block->first_edge + i];
        for (uint32_t j = 0; j < edge->input_count; j++) {
            node_id phi = graph->blocks[edge->to].first_node + 1 + j;
            node_id input = graph->phi_inputs.items[edge->first_input + j];
            if (phi > id && !node_at(graph, phi)->end)
                continue;
            use(walk, input, id);
            node_at(graph, input)->partner = phi;
        }
    }
}

static void visit_transfers(const struct walk *walk, const struct node *node, node_id id) {
    for (uint32_t i = 0; i < node->count; i++) {
        struct transfer transfer = walk->graph->transfers.items[node->index + i];
        use(walk, transfer.node, id);
        node_at(walk->graph, transfer.node)->preferred_register = transfer.reg;
    }
}

/* A gate is passed once at most, so it gives its values no claim to a register. */
static void visit_gate(struct walk walk, const struct node *node, node_id id) {
    walk.weight = 0;
    if (node->in[0])
        use(&walk, node->in[0], id);
    for (uint32_t i = 0; i < node->count; i++)
        use(&walk, walk.graph->transfers.items[node->index + i].node, id);
}

static void visit(const struct walk *walk, node_id id) {
    struct node *node = node_at(walk->graph, id);
    if ((node->kind < NODE_BLOCK && !node->end) || node->kind == NODE_VARIABLE)
        return;
    node->start = id;
    weigh(walk, node);
    if (node->kind == NODE_GET) {
        visit_get(walk, node, id);
    } else if (node->kind == NODE_SET) {
        visit_set(walk, node, id);
    } else if (node->kind == NODE_GATE) {
        visit_gate(*walk, node, id);
    } else {
        for (unsigned i = 0; i < NODE_INPUT_LIMIT; i++)
            if (node->in[i])
                use(walk, node->in[i], id);
        if (node->kind >= NODE_CALL && node->kind <= NODE_RETURN)
            visit_transfers(walk, node, id);
        else if (node->kind >= NODE_JUMP)
            visit_edges(walk, id);
    }
}

void find_live_ranges(struct graph *graph) {
    struct walk walk = {.graph = graph};
    for (uint32_t rank = graph->rank_count; rank--;) {
        const struct block *block = walk.block = &graph->blocks[graph->order[rank]];
        uint32_t depth = block->loop == NONE ? 0 : graph->loops.items[block->loop].depth;
        walk.weight = 1U << 2 * (depth < WEIGHED_DEPTH_LIMIT ? depth : WEIGHED_DEPTH_LIMIT);
        if (block->first_node < walk.outer_start)
            walk.outer_start = walk.outer_end = 0;
        for (uint32_t loop = walk.outer_start ? NONE : block->loop; loop != NONE;
             loop = graph->loops.items[loop].parent) {
            walk.outer_start = loop_start(graph, loop);
            walk.outer_end = loop_end(graph, loop);
        }
        for (node_id id = block->last_node; id > block->first_node; id--)
            visit(&walk, id);
    }
}
