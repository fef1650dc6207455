/*
 * Reads the pager's and the loader's structures in the subject: this process, or one that gdb has stopped, or a core
 * file. Every address here is the subject's. A read that fails gives zeros, which end every walk. Freestanding.
 */
#ifndef THAW_DEBUG_SUBJECT_H
#define THAW_DEBUG_SUBJECT_H

#include "format/facts.h"
#include "pagein/state.h"

struct subject {
    bool (*read)(uintptr_t address, void *to, size_t size); /* NULL for this process */
    struct debug_runtime runtime;
};

/* This process, once the runtime has connected. */
extern struct subject self;

bool subject_read(const struct subject *subject, uintptr_t address, void *to, size_t size);

/* What `pointer`, which is the subject's, points to. */
#define PEEK(subject, pointer)                                                                                         \
    __extension__({                                                                                                    \
        __typeof__((void)0, *(pointer)) peeked;                                                                        \
        subject_read(subject, (uintptr_t)(pointer), &peeked, sizeof peeked); /* NOLINT(bugprone-sizeof-expression) */  \
        peeked;                                                                                                        \
    })

void *subject_heap_at(const struct subject *subject, heap_ref ref);

/* Calls `visit` for the owner of each block in each zone, by address. */
void subject_each_resident(const struct subject *subject, void (*visit)(void *user, const struct method *method),
                           void *user);

struct span subject_extent(const struct subject *subject, const struct linked_header *header,
                           const struct extent *extent);

/* Its `name` counts from `*strings`. All zero if there is no such method. */
struct method_fact subject_fact(const struct subject *subject, const struct linked_header *header, uint32_t index,
                                const char **strings);

/* Of a method of the module's table; NULL if it has none. */
const char *subject_method_name(const struct subject *subject, const struct table *module, uint32_t index);

/* Code in a zone. */
struct function {
    const char *name;
    struct span code;
    uintptr_t fde; /* 0 if it has none */
};

struct span subject_block(const struct subject *subject, const struct method *method);

/* A body's block holds one function, and a block of pinned code any number, by address. False past the last. */
bool subject_function(const struct subject *subject, const struct method *method, uint32_t ordinal,
                      struct function *out);

#endif
