/*
 * A query finds symbols, asks generators for those that are missing, and starts their units. It is a state machine and
 * no function, since a generator may suspend it, and a unit may be emitted later or by another thread.
 */
#ifndef THAW_ORC_LOOKUP_H
#define THAW_ORC_LOOKUP_H

#include "orc/session.h"

#include <pthread.h>

struct wanted {
    struct name *name;     /* held */
    bool is_optional;      /* whether it may be missing */
    struct symbol *symbol; /* held once it is found */
};

struct query {
    struct task task;
    struct session *session;
    LLVMOrcLookupKind kind;
    struct buffer order;  /* of LLVMOrcCJITDylibSearchOrderElement */
    struct buffer wanted; /* of struct wanted */
    bool only_finds;      /* so it does not wait for its symbols to be ready */
    /* Runs once, under the lock, and owns the query. */
    void (*finish)(struct query *query);
    void *user;

    size_t dylib_index, generator_index;
    struct generator *generator; /* the one that is working for it */
    size_t awaited_count;
    LLVMErrorRef error;
    bool is_finished;
};

struct generator {
    LLVMOrcCAPIDefinitionGeneratorTryToGenerateFunction generate;
    void *user;
    LLVMOrcDisposeCAPIDefinitionGeneratorFunction dispose;
    /* It serves one query at a time, or two would define the same names. */
    struct query *query;
    pthread_t thread;     /* that is in `generate`, or 0 if the query is suspended */
    struct buffer queued; /* of struct query * */
};

/* These four need the lock. */
void query_start(struct query *query);
/* One of the symbols that it awaits has settled. */
void query_count_down(struct query *query);
void query_free(struct query *query);
void wanted_free(struct buffer *wanted);

/* Without the lock. Waits until a symbol of the dylib is ready. The caller must release it. */
LLVMErrorRef look_up(struct dylib *dylib, const char *name, struct symbol **out);

#endif
