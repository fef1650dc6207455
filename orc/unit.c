#include "orc/unit.h"

#include "orc/responsibility.h"

void unit_promise(struct unit *unit, struct name *name, uint8_t flags) {
    APPEND(&unit->promises, LLVMOrcCSymbolFlagsMapPair, (LLVMOrcCSymbolFlagsMapPair){name, {flags, 0}});
}

void unit_free(struct unit *unit) {
    FOR_EACH (LLVMOrcCSymbolFlagsMapPair, promise, &unit->promises)
        name_release(promise->Name);
    LLVMOrcReleaseSymbolStringPoolEntry(unit->initialiser);
    buffer_free(&unit->promises);
    free(unit);
}

void LLVMOrcDisposeMaterializationUnit(struct unit *unit) {
    if (unit->destroy)
        unit->destroy(unit->user);
    unit_free(unit);
}

static void destroy(struct task *task) {
    LLVMOrcDisposeMaterializationUnit(CONTAINER_OF(task, struct unit, destruction));
}

void unit_drop_symbol(struct symbol *symbol) {
    if (symbol->unit && !--symbol->unit->symbol_count)
        defer(&symbol->unit->destruction, destroy);
    symbol->unit = NULL;
}

/* This callback alone runs under the lock, as in ORC, so that no other thread can start the unit first. */
static void discard(const struct unit *unit, struct dylib *dylib, struct name *name) {
    if (unit->discard)
        unit->discard(unit->user, dylib, name);
}

LLVMErrorRef check_duplicate(struct dylib *dylib, const LLVMOrcCSymbolFlagsMapPair *definition) {
    const struct symbol *first = dylib_find(dylib, definition->Name);
    if (!first || is_weak(definition->Flags) || (is_weak(first->flags) && first->state == DEFINED))
        return NULL;
    return make_error(dylib->session->llvm, "Duplicate definition of symbol '%s'", definition->Name->text);
}

struct symbol *define_symbol(struct tracker *tracker, const LLVMOrcCSymbolFlagsMapPair *definition) {
    struct symbol *symbol = dylib_find(tracker->dylib, definition->Name);
    if (!symbol)
        return symbol_create(tracker, definition->Name, definition->Flags);
    if (is_weak(definition->Flags) || !is_weak(symbol->flags))
        return NULL;
    discard(symbol->unit, tracker->dylib, definition->Name);
    unit_drop_symbol(symbol);
    symbol_move(symbol, tracker);
    symbol->flags = definition->Flags;
    return symbol;
}

static LLVMErrorRef define(struct unit *unit, struct tracker *tracker) {
    LLVMErrorRef error = tracker_check(tracker->llvm, tracker);
    FOR_EACH (LLVMOrcCSymbolFlagsMapPair, promise, &unit->promises)
        error = error ? error : check_duplicate(tracker->dylib, promise);
    if (error)
        return error;
    unit->symbol_count = 1; /* until the loop ends */
    FOR_EACH (LLVMOrcCSymbolFlagsMapPair, promise, &unit->promises) {
        struct symbol *symbol = define_symbol(tracker, promise);
        if (symbol) {
            symbol->unit = unit;
            unit->symbol_count++;
        } else {
            discard(unit, tracker->dylib, promise->Name);
        }
    }
    if (!--unit->symbol_count)
        defer(&unit->destruction, destroy);
    return NULL;
}

LLVMErrorRef unit_add(struct unit *unit, struct dylib *dylib, struct tracker *tracker) {
    size_t mark = enter();
    LLVMErrorRef error = define(unit, tracker ? tracker : dylib_default_tracker(dylib));
    if (error)
        defer(&unit->destruction, destroy);
    leave(mark);
    return error;
}

LLVMErrorRef LLVMOrcJITDylibDefine(struct dylib *dylib, struct unit *unit) {
    size_t mark = enter();
    LLVMErrorRef error = define(unit, dylib_default_tracker(dylib));
    leave(mark);
    return error;
}

struct unit *LLVMOrcCreateCustomMaterializationUnit(const char *title, void *user, LLVMOrcCSymbolFlagsMapPairs symbols,
                                                    size_t count, struct name *initialiser,
                                                    LLVMOrcMaterializationUnitMaterializeFunction materialise,
                                                    LLVMOrcMaterializationUnitDiscardFunction on_discard,
                                                    LLVMOrcMaterializationUnitDestroyFunction on_destroy) {
    (void)title;
    struct unit *unit = NEW(struct unit, .initialiser = initialiser, .materialise = materialise, .discard = on_discard,
                            .destroy = on_destroy, .user = user);
    for (size_t i = 0; i < count; i++)
        APPEND(&unit->promises, LLVMOrcCSymbolFlagsMapPair, symbols[i]);
    return unit;
}

/* ---- Absolute symbols ---- */

/* Their unit's `user` is an array that ends in a NULL name. The unit's promises hold the names. */
static void materialise_absolute(void *user, struct responsibility *responsibility) {
    lock();
    for (const LLVMOrcCSymbolMapPair *pair = user; pair->Name; pair++) {
        struct symbol *symbol = responsibility_find(responsibility, pair->Name);
        if (symbol)
            symbol->address = pair->Sym.Address;
    }
    responsibility_end(responsibility, READY);
    unlock();
    free(user);
}

struct unit *LLVMOrcAbsoluteSymbols(LLVMOrcCSymbolMapPairs symbols, size_t count) {
    LLVMOrcCSymbolMapPair *copy = allocated(calloc(count + 1, sizeof *copy));
    struct unit *unit = NEW(struct unit, .materialise = materialise_absolute, .destroy = free, .user = copy);
    for (size_t i = 0; i < count; i++) {
        copy[i] = symbols[i];
        unit_promise(unit, symbols[i].Name, symbols[i].Sym.Flags.GenericFlags);
    }
    return unit;
}
