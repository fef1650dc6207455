/* Adds symbols to the executable's dynamic symbol table, where ld.so looks before it looks anywhere else. */
#ifndef THAW_LOADER_PROGRAM_SCOPE_H
#define THAW_LOADER_PROGRAM_SCOPE_H

#include "base/buffer.h"

#include <elf.h>

struct scope_entry {
    const char *name;
    uintptr_t address; /* of a thread-local variable, its offset in the executable's block */
    uint32_t size;
    uint8_t type; /* STT_... */
};

/* Replaces what an earlier call added with `entries`, an array of struct scope_entry, and copies their names. Of two
 * with one name the first wins, and any wins over the executable's own. */
int scope_build(const struct buffer *entries);
/* Only now does ld.so see them. No other thread may be in ld.so. */
int scope_install(void);

/* These find only what was added, and take no lock. */
const Elf64_Sym *scope_find(const char *name);
const Elf64_Sym *scope_symbol_at(const void *address);

const char *scope_name(const Elf64_Sym *symbol);
uintptr_t scope_address(const Elf64_Sym *symbol);

#endif
