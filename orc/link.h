/*
 * Emitted code waits here until all that it imports is ready. ORC gives code its addresses before it binds imports, and
 * Thaw does both in one load. So imports are loaded first, and objects that import from each other are loaded together.
 * The functions here need the lock.
 */
#ifndef THAW_ORC_LINK_H
#define THAW_ORC_LINK_H

#include "orc/elf_symbols.h"
#include "orc/session.h"

struct emission {
    struct session *session;
    struct buffer symbols; /* of struct symbol *, held */
    struct buffer imports; /* of struct wanted */
    /* These are empty if the host has placed the symbols itself. */
    char *title;
    struct buffer object;
    struct elf_symbols table;

    /* For the search for cycles. */
    LIST_ENTRY(emission) in_waiting;
    enum { UNSEARCHED, WAITING, ON_STACK, BLOCKED, CHOSEN, LOADING } stage;
    size_t number, lowest, next_import;
};

/* Takes over the responsibility's symbols. */
struct emission *emission_create(struct responsibility *responsibility);

/* Settles its symbols, and frees it. */
void emission_end(struct emission *emission, enum symbol_state state);

/* Takes over the emission, and `imports`, which have been found. */
void link_when_ready(struct emission *emission, struct buffer *imports);

/* Has a task load what can be, after all the tasks that this thread adds from now on. */
void link_schedule(void);
/* The same, if anything waits. */
void link_retry(void);

/* Without the lock. Loads the objects of some emissions as one module, and gives their symbols addresses. */
LLVMErrorRef load_group(struct emission *const *group, size_t count);

#endif
