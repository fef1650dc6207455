/*
 * The symbol tables: a session has dylibs, a dylib has symbols, and each symbol belongs to a tracker. The lock guards
 * all of them, and the functions here need it unless they say otherwise.
 *
 * A symbol's states, which only move down but for a replacement by another unit:
 *
 *     DEFINED        a unit can make it, and nothing has asked for it
 *     MATERIALISING  a responsibility or an emission has it
 *     RESOLVED       the host has given its address, but not yet emitted it
 *     READY
 *     FAILED         it could not be made, or its tracker was removed
 */
#ifndef THAW_ORC_SESSION_H
#define THAW_ORC_SESSION_H

#include "orc/host_llvm.h"
#include "orc/memory.h"
#include "orc/names.h"
#include "orc/tasks.h"

#include <sys/queue.h>
#include <thaw/thaw.h>

struct session {
    const struct host_llvm *llvm;
    struct buffer dylibs; /* of struct dylib * */
    LLVMOrcErrorReporterFunction report;
    void *report_user;
};

struct dylib {
    struct session *session;
    char *name;
    struct hash_table symbols;
    struct buffer generators; /* of struct generator * */
    struct dylib *fallback;   /* where its imports are looked for next, or NULL */
    struct tracker *default_tracker;
    LIST_HEAD(, tracker) trackers;
};

struct tracker {
    const struct host_llvm *llvm;
    struct dylib *dylib; /* NULL once it is defunct: removed or transferred */
    size_t references;
    LIST_ENTRY(tracker) in_dylib;
    LIST_HEAD(, symbol) symbols;
    LIST_HEAD(, responsibility) responsibilities;
};

/* A module of Thaw's, which is unloaded with the last of its symbols. */
struct code {
    struct task unloading;
    thaw_module *module;
    size_t references;
};

enum symbol_state { DEFINED, MATERIALISING, RESOLVED, READY, FAILED };

struct symbol {
    struct address_link by_name;
    LIST_ENTRY(symbol) in_tracker;
    struct tracker *tracker; /* NULL once that is removed */
    size_t references;       /* one is its dylib's */
    LLVMJITSymbolFlags flags;
    enum symbol_state state;
    bool is_requested;
    uint64_t address;
    struct code *code;
    /* Who has it before it is ready: one of these at most. */
    struct unit *unit;
    struct responsibility *responsibility;
    struct emission *emission;
    struct buffer queries; /* of struct query *, which wait for it */
};

static inline struct name *name_of(const struct symbol *symbol) {
    return symbol->by_name.address;
}

static inline bool is_weak(LLVMJITSymbolFlags flags) {
    return flags.GenericFlags & LLVMJITSymbolGenericFlagsWeak;
}

/* Such a symbol only stands for its unit, and never has an address. */
static inline bool is_for_side_effects(LLVMJITSymbolFlags flags) {
    return flags.GenericFlags & LLVMJITSymbolGenericFlagsMaterializationSideEffectsOnly;
}

/* Has a task give the error to the session's reporter. */
void session_report(struct session *session, LLVMErrorRef error);
/* Without the lock. Removes and frees all that the session has. */
void session_close(struct session *session);

struct dylib *dylib_create(struct session *session, const char *name);
struct symbol *dylib_find(struct dylib *dylib, const struct name *name);
struct tracker *dylib_default_tracker(struct dylib *dylib);

/* An error if the tracker is defunct. A responsibility's tracker is then NULL. */
LLVMErrorRef tracker_check(const struct host_llvm *llvm, const struct tracker *tracker);

/* The name must be new to the tracker's dylib. */
struct symbol *symbol_create(struct tracker *tracker, struct name *name, LLVMJITSymbolFlags flags);
void symbol_move(struct symbol *symbol, struct tracker *tracker);
struct symbol *symbol_retain(struct symbol *symbol);
void symbol_release(struct symbol *symbol);
/* Makes it READY or FAILED, and tells what waits for it. A failed symbol stays so. */
void symbol_settle(struct symbol *symbol, enum symbol_state state);
/* The same for a buffer of symbols, which are then released. */
void symbols_settle(struct buffer *symbols, enum symbol_state state);

/* Starts with one reference. */
struct code *code_create(thaw_module *module);
void symbol_set_code(struct symbol *symbol, struct code *code, void *address);
void code_release(struct code *code);

#endif
