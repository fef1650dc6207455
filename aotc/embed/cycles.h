/* Finds the cycles of a directed graph, whose nodes are numbered from 0. */
#ifndef THAW_AOTC_EMBED_CYCLES_H
#define THAW_AOTC_EMBED_CYCLES_H

#include "base/buffer.h"

struct arc {
    uint32_t from, to;
};

/* Returns the number of each node's strongly connected component: an arc lies on a cycle if its ends have the same.
 * The caller frees the array. NULL if memory ran out, now or while `arcs` was filled. */
uint32_t *find_components(uint32_t node_count, const struct buffer *arcs);

#endif
