/*
 * Reads the pager's and the loader's structures in the inferior, which is this process, or one that gdb has stopped, or
 * a core file. Every address here is the inferior's. A read that fails gives zeros, which end every walk. Freestanding.
 */
#ifndef THAW_DEBUG_INFERIOR_H
#define THAW_DEBUG_INFERIOR_H

#include "format/facts.h"
#include "pagein/state.h"

/* One linked module's facts, kept open since its methods come up together. Starts as {0}. */
struct open_facts {
    struct span extent; /* in the inferior */
    struct span memory; /* the reader's room, and for another process a copy of the facts */
    struct fact_reader reader;
};

struct inferior {
    bool (*read)(uintptr_t address, void *to, size_t size); /* NULL for this process */
    struct debug_runtime runtime;
    struct open_facts *facts;
};

/* This process, once the runtime has connected. Its `facts` are for use under the pager's lock. */
extern struct inferior self;

void close_facts(struct open_facts *facts);

bool inferior_read(const struct inferior *inferior, uintptr_t address, void *to, size_t size);

/* What `pointer`, which is the inferior's, points to. */
#define PEEK(inferior, pointer)                                                                                        \
    __extension__({                                                                                                    \
        __typeof__((void)0, *(pointer)) peeked;                                                                        \
        inferior_read(inferior, (uintptr_t)(pointer), &peeked,                                                         \
                      sizeof peeked); /* NOLINT(bugprone-sizeof-expression) */                                         \
        peeked;                                                                                                        \
    })

void *inferior_heap_at(const struct inferior *inferior, heap_ref ref);

/* These return the first for NULL, and NULL past the last. `steps` starts as 0, and ends a cycle in a damaged core. */
const struct space *inferior_next_space(const struct inferior *inferior, const struct space *space, size_t *steps);
const struct method *inferior_next_state(const struct inferior *inferior, const struct table *module,
                                         const struct method *method, size_t *steps);

/* The spaces that are open. */
#define FOR_EACH_SPACE(item, inferior)                                                                                 \
    for (size_t steps = 0, once = 1; once; once = 0)                                                                   \
        for (const struct space *(item) = NULL; ((item) = inferior_next_space(inferior, item, &steps));)

/* A module's methods that have a state, and the states of their former bodies. */
#define FOR_EACH_STATE(item, inferior, module)                                                                         \
    for (size_t steps = 0, once = 1; once; once = 0)                                                                   \
        for (const struct method *(item) = NULL; ((item) = inferior_next_state(inferior, module, item, &steps));)

/* These call `visit` for the owner of each block, by address. */
void inferior_each_in_zone(const struct inferior *inferior, const struct space *space,
                           void (*visit)(void *user, const struct method *method), void *user);
void inferior_each_resident(const struct inferior *inferior, void (*visit)(void *user, const struct method *method),
                            void *user);

struct span inferior_extent(const struct inferior *inferior, const struct linked_header *header,
                            const struct extent *extent);

/* A name lies in the inferior, unless it had to be inflated. Then it lasts until the next method is looked up. */
struct inferior_name {
    const char *text; /* NULL for none */
    bool is_here;
};

/* All zero if there is no such method. `name` may be NULL. */
struct method_fact inferior_fact(const struct inferior *inferior, const struct linked_header *header, uint32_t index,
                                 struct inferior_name *name);

/* Of a method of the module's table. */
struct inferior_name inferior_method_name(const struct inferior *inferior, const struct table *module, uint32_t index);

/* Code in a zone. */
struct function {
    struct inferior_name name;
    struct span code;
    uintptr_t fde; /* 0 if it has none */
};

struct span inferior_block(const struct inferior *inferior, const struct method *method);

/* A body's block holds one function, and a block of pinned code any number, by address. False past the last. */
bool inferior_function(const struct inferior *inferior, const struct method *method, uint32_t ordinal,
                       struct function *out);

#endif
