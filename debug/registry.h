/* The list of symbol files in memory that gdb's JIT interface reads. Freestanding; needs the pager's lock. */
#ifndef THAW_DEBUG_REGISTRY_H
#define THAW_DEBUG_REGISTRY_H

#include "debug/inferior.h"

/* The start of a mapping, whose rest is an ELF file. */
struct jit_entry {
    struct jit_entry *next, *previous;
    uint8_t *file;
    uint64_t file_size;
    const struct table *module; /* that it describes, if it is only one; gdb's layout ends before this */
};

/* The file is all zero. NULL if memory ran out. Needs no lock. */
struct jit_entry *registry_allocate(size_t file_size);

void registry_add(struct jit_entry *entry);
void registry_withdraw(struct jit_entry *entry);

/* Withdraws the entry, and unmaps it. */
void registry_remove(struct jit_entry *entry);

/* NULL if there is none. */
struct jit_entry *registry_find(const struct table *module);

#endif
