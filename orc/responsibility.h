/* The duty to make a started unit's symbols ready, or to fail them. The functions here need the lock. */
#ifndef THAW_ORC_RESPONSIBILITY_H
#define THAW_ORC_RESPONSIBILITY_H

#include "orc/session.h"

struct responsibility {
    struct task start;
    struct unit *unit; /* until it has been started */
    struct session *session;
    struct dylib *dylib;
    struct tracker *tracker; /* NULL once that is removed */
    LIST_ENTRY(responsibility) in_tracker;
    struct name *initialiser;
    struct buffer symbols;      /* of struct symbol *, held */
    struct buffer dependencies; /* of struct wanted, which the host has declared */
};

/* Has a task start the unit of a DEFINED symbol. */
void materialise(struct symbol *symbol);

/* NULL unless the responsibility covers the name. */
struct symbol *responsibility_find(const struct responsibility *responsibility, const struct name *name);

void responsibility_move(struct responsibility *responsibility, struct tracker *tracker);

/* Settles the symbols that it still has, and frees it. */
void responsibility_end(struct responsibility *responsibility, enum symbol_state state);

/* Without the lock. Reports the error, and ends the responsibility in failure. */
void responsibility_fail(struct responsibility *responsibility, LLVMErrorRef error);

#endif
