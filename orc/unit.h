/* Materialisation units: promises of symbols, which are kept when one of the symbols is first looked up. */
#ifndef THAW_ORC_UNIT_H
#define THAW_ORC_UNIT_H

#include "orc/session.h"

/* A module, an object and absolute symbols are units with callbacks of this library's, as the host's have its own. */
struct unit {
    struct task destruction;
    struct buffer promises; /* of LLVMOrcCSymbolFlagsMapPair, which hold their names */
    size_t symbol_count;    /* of those that lead to it */
    struct name *initialiser;
    LLVMOrcMaterializationUnitMaterializeFunction materialise;
    LLVMOrcMaterializationUnitDiscardFunction discard;
    LLVMOrcMaterializationUnitDestroyFunction destroy;
    void *user;
};

/* Takes over the reference to the name. */
void unit_promise(struct unit *unit, struct name *name, uint8_t flags);

/* Without the lock. Defines the unit's symbols under `tracker`, or else under the default tracker of `dylib`. It owns
 * the unit even after a failure. */
LLVMErrorRef unit_add(struct unit *unit, struct dylib *dylib, struct tracker *tracker);

/* Frees a unit without calling `destroy`. */
void unit_free(struct unit *unit);

/* Under the lock. Parts the symbol from its unit, if it has one. A unit is destroyed with its last symbol. */
void unit_drop_symbol(struct symbol *symbol);

/* Under the lock. An error if the definition is strong, and the dylib has one that cannot give way to it. */
LLVMErrorRef check_duplicate(struct dylib *dylib, const LLVMOrcCSymbolFlagsMapPair *definition);

/* Under the lock. Returns the symbol that a checked definition gets, or NULL if it is weak and another came first. */
struct symbol *define_symbol(struct tracker *tracker, const LLVMOrcCSymbolFlagsMapPair *definition);

#endif
