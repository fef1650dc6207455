#include "orc/responsibility.h"

#include "orc/link.h"
#include "orc/lookup.h"
#include "orc/unit.h"

static struct responsibility *create(struct tracker *tracker) {
    struct responsibility *responsibility =
        NEW(struct responsibility, .session = tracker->dylib->session, .dylib = tracker->dylib);
    responsibility_move(responsibility, tracker);
    return responsibility;
}

static void cover(struct responsibility *responsibility, struct symbol *symbol) {
    symbol->state = symbol->state == DEFINED ? MATERIALISING : symbol->state;
    symbol->unit = NULL;
    symbol->responsibility = responsibility;
    APPEND(&responsibility->symbols, struct symbol *, symbol_retain(symbol));
}

/* Lets go of the symbols that have been handed to others. */
static void forget_handed_over(struct responsibility *responsibility) {
    struct buffer kept = {0};
    FOR_EACH (struct symbol *, symbol, &responsibility->symbols) {
        if ((*symbol)->responsibility == responsibility)
            APPEND(&kept, struct symbol *, *symbol);
        else
            symbol_release(*symbol);
    }
    buffer_free(&responsibility->symbols);
    responsibility->symbols = kept;
}

struct symbol *responsibility_find(const struct responsibility *responsibility, const struct name *name) {
    struct symbol *symbol = responsibility->tracker ? dylib_find(responsibility->dylib, name) : NULL;
    return symbol && symbol->responsibility == responsibility ? symbol : NULL;
}

void responsibility_move(struct responsibility *responsibility, struct tracker *tracker) {
    if (responsibility->tracker)
        LIST_REMOVE(responsibility, in_tracker);
    if ((responsibility->tracker = tracker))
        LIST_INSERT_HEAD(&tracker->responsibilities, responsibility, in_tracker);
}

void responsibility_end(struct responsibility *responsibility, enum symbol_state state) {
    symbols_settle(&responsibility->symbols, state);
    wanted_free(&responsibility->dependencies);
    responsibility_move(responsibility, NULL);
    LLVMOrcReleaseSymbolStringPoolEntry(responsibility->initialiser);
    free(responsibility);
}

void responsibility_fail(struct responsibility *responsibility, LLVMErrorRef error) {
    lock();
    struct session *session = responsibility->session;
    responsibility_end(responsibility, FAILED);
    session_report(session, error);
    unlock();
}

static void start_unit(struct task *task) {
    struct responsibility *responsibility = CONTAINER_OF(task, struct responsibility, start);
    struct unit *unit = responsibility->unit;
    lock();
    bool is_removed = !responsibility->tracker;
    if (is_removed)
        responsibility_end(responsibility, FAILED);
    unlock();
    if (is_removed) {
        LLVMOrcDisposeMaterializationUnit(unit);
        return;
    }
    unit->materialise(unit->user, responsibility);
    unit_free(unit);
}

void materialise(struct symbol *symbol) {
    struct unit *unit = symbol->unit;
    struct responsibility *responsibility = create(symbol->tracker);
    responsibility->unit = unit;
    responsibility->initialiser = unit->initialiser ? name_retain(unit->initialiser) : NULL;
    FOR_EACH (LLVMOrcCSymbolFlagsMapPair, promise, &unit->promises) {
        struct symbol *promised = dylib_find(responsibility->dylib, promise->Name);
        if (promised && promised->unit == unit)
            cover(responsibility, promised);
    }
    link_schedule();
    defer(&responsibility->start, start_unit);
}

/* ---- What the host's own units can ask ---- */

struct dylib *LLVMOrcMaterializationResponsibilityGetTargetDylib(struct responsibility *responsibility) {
    return responsibility->dylib;
}

struct session *LLVMOrcMaterializationResponsibilityGetExecutionSession(struct responsibility *responsibility) {
    return responsibility->session;
}

struct name *LLVMOrcMaterializationResponsibilityGetInitializerSymbol(struct responsibility *responsibility) {
    return responsibility->initialiser;
}

LLVMOrcCSymbolFlagsMapPairs LLVMOrcMaterializationResponsibilityGetSymbols(struct responsibility *responsibility,
                                                                           size_t *count) {
    struct buffer pairs = {0};
    FOR_EACH (struct symbol *, symbol, &responsibility->symbols)
        APPEND(&pairs, LLVMOrcCSymbolFlagsMapPair, (LLVMOrcCSymbolFlagsMapPair){name_of(*symbol), (*symbol)->flags});
    *count = BUFFER_COUNT(&pairs, LLVMOrcCSymbolFlagsMapPair);
    return BUFFER_ITEMS(&pairs, LLVMOrcCSymbolFlagsMapPair);
}

void LLVMOrcDisposeCSymbolFlagsMap(LLVMOrcCSymbolFlagsMapPairs pairs) {
    free(pairs);
}

struct name **LLVMOrcMaterializationResponsibilityGetRequestedSymbols(struct responsibility *responsibility,
                                                                      size_t *count) {
    struct buffer names = {0};
    lock();
    FOR_EACH (struct symbol *, symbol, &responsibility->symbols)
        if ((*symbol)->is_requested)
            APPEND(&names, struct name *, name_of(*symbol));
    unlock();
    *count = BUFFER_COUNT(&names, struct name *);
    return BUFFER_ITEMS(&names, struct name *);
}

void LLVMOrcDisposeSymbols(struct name **names) {
    free(names);
}

/* ---- And what they can do ---- */

static LLVMErrorRef check_live(const struct responsibility *responsibility) {
    return tracker_check(responsibility->session->llvm, responsibility->tracker);
}

static LLVMErrorRef check_covered(const struct responsibility *responsibility, const struct name *name) {
    return responsibility_find(responsibility, name)
               ? NULL
               : make_error(responsibility->session->llvm, "The responsibility does not cover '%s'", name->text);
}

LLVMErrorRef LLVMOrcMaterializationResponsibilityNotifyResolved(struct responsibility *responsibility,
                                                                LLVMOrcCSymbolMapPairs pairs, size_t count) {
    lock();
    LLVMErrorRef error = check_live(responsibility);
    for (size_t i = 0; i < count; i++) {
        if (!error && !(error = check_covered(responsibility, pairs[i].Name))) {
            struct symbol *symbol = responsibility_find(responsibility, pairs[i].Name);
            symbol->address = pairs[i].Sym.Address;
            symbol->state = RESOLVED;
        }
        name_release(pairs[i].Name);
    }
    unlock();
    return error;
}

/* A symbol that nothing has looked up cannot have been used, and would never become ready. */
static void depend_on(struct responsibility *responsibility, LLVMOrcCDependenceMapPairs pairs, size_t count) {
    for (const LLVMOrcCDependenceMapPair *pair = pairs; count; count--, pair++) {
        for (size_t i = 0; i < pair->Names.Length; i++) {
            struct name *name = pair->Names.Symbols[i];
            struct symbol *symbol = dylib_find(pair->JD, name);
            if (symbol && symbol->state != DEFINED)
                APPEND(&responsibility->dependencies, struct wanted,
                       (struct wanted){.name = name, .symbol = symbol_retain(symbol)});
            else
                name_release(name);
        }
    }
}

/* This function and the next are in LLVM 18 and earlier. A dependency of one symbol counts for all. */
void LLVMOrcMaterializationResponsibilityAddDependenciesForAll(struct responsibility *responsibility,
                                                               LLVMOrcCDependenceMapPairs pairs, size_t count) {
    lock();
    depend_on(responsibility, pairs, count);
    unlock();
}

void LLVMOrcMaterializationResponsibilityAddDependencies(struct responsibility *responsibility, struct name *name,
                                                         LLVMOrcCDependenceMapPairs pairs, size_t count) {
    LLVMOrcMaterializationResponsibilityAddDependenciesForAll(responsibility, pairs, count);
    name_release(name);
}

static LLVMErrorRef check_emittable(const struct responsibility *responsibility) {
    const struct host_llvm *llvm = responsibility->session->llvm;
    if (!responsibility->tracker)
        return check_live(responsibility);
    FOR_EACH (struct symbol *, symbol, &responsibility->symbols)
        if ((*symbol)->state != RESOLVED && !is_for_side_effects((*symbol)->flags))
            return make_error(llvm, "'%s' was emitted before it was resolved", name_of(*symbol)->text);
    FOR_EACH (struct wanted, dependency, &responsibility->dependencies)
        if (dependency->symbol->state == FAILED)
            return make_error(llvm, "The dependency '%s' failed to materialize", dependency->name->text);
    return NULL;
}

LLVMErrorRef LLVMOrcMaterializationResponsibilityNotifyEmitted(struct responsibility *responsibility,
                                                               LLVMOrcCSymbolDependenceGroup *groups, size_t count) {
    size_t mark = enter();
    /* Before LLVM 19 there is only the first argument. */
    for (size_t i = 0; responsibility->session->llvm->version >= 19 && i < count; i++) {
        depend_on(responsibility, groups[i].Dependencies, groups[i].NumDependencies);
        for (size_t j = 0; j < groups[i].Symbols.Length; j++)
            name_release(groups[i].Symbols.Symbols[j]);
    }
    LLVMErrorRef error = check_emittable(responsibility);
    if (!error)
        link_when_ready(emission_create(responsibility), &responsibility->dependencies);
    leave(mark);
    return error;
}

LLVMErrorRef LLVMOrcMaterializationResponsibilityDefineMaterializing(struct responsibility *responsibility,
                                                                     LLVMOrcCSymbolFlagsMapPairs pairs, size_t count) {
    size_t mark = enter();
    LLVMErrorRef error = check_live(responsibility);
    for (size_t i = 0; !error && i < count; i++)
        error = check_duplicate(responsibility->dylib, &pairs[i]);
    for (size_t i = 0; i < count; i++) {
        struct symbol *symbol = error ? NULL : define_symbol(responsibility->tracker, &pairs[i]);
        if (symbol)
            cover(responsibility, symbol);
        name_release(pairs[i].Name);
    }
    leave(mark);
    return error;
}

LLVMErrorRef LLVMOrcMaterializationResponsibilityDelegate(struct responsibility *responsibility, struct name **names,
                                                          size_t count, struct responsibility **out) {
    lock();
    LLVMErrorRef error = check_live(responsibility);
    for (size_t i = 0; !error && i < count; i++)
        error = check_covered(responsibility, names[i]);
    if (!error) {
        *out = create(responsibility->tracker);
        for (size_t i = 0; i < count; i++) {
            struct symbol *symbol = responsibility_find(responsibility, names[i]);
            if (symbol)
                cover(*out, symbol);
            if (names[i] == responsibility->initialiser) {
                (*out)->initialiser = names[i];
                responsibility->initialiser = NULL;
            }
        }
        forget_handed_over(responsibility);
    }
    for (size_t i = 0; i < count; i++)
        name_release(names[i]);
    unlock();
    return error;
}

/* The unit starts at once if one of its symbols has been looked up, and otherwise waits as any other does. */
static void hand_to_unit(struct responsibility *responsibility, struct unit *unit) {
    struct symbol *requested = NULL;
    FOR_EACH (LLVMOrcCSymbolFlagsMapPair, promise, &unit->promises) {
        struct symbol *symbol = responsibility_find(responsibility, promise->Name);
        if (!symbol)
            continue;
        symbol->state = DEFINED;
        symbol->responsibility = NULL;
        symbol->unit = unit;
        unit->symbol_count++;
        requested = symbol->is_requested ? symbol : requested;
    }
    forget_handed_over(responsibility);
    if (requested)
        materialise(requested);
}

LLVMErrorRef LLVMOrcMaterializationResponsibilityReplace(struct responsibility *responsibility, struct unit *unit) {
    size_t mark = enter();
    LLVMErrorRef error = check_live(responsibility);
    FOR_EACH (LLVMOrcCSymbolFlagsMapPair, promise, &unit->promises)
        error = error ? error : check_covered(responsibility, promise->Name);
    bool is_taken = !error && unit->promises.size;
    if (is_taken)
        hand_to_unit(responsibility, unit);
    leave(mark);
    if (!is_taken)
        LLVMOrcDisposeMaterializationUnit(unit);
    return error;
}

void LLVMOrcMaterializationResponsibilityFailMaterialization(struct responsibility *responsibility) {
    size_t mark = enter();
    symbols_settle(&responsibility->symbols, FAILED);
    leave(mark);
}

void LLVMOrcDisposeMaterializationResponsibility(struct responsibility *responsibility) {
    size_t mark = enter();
    responsibility_end(responsibility, FAILED);
    leave(mark);
}
