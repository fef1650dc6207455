/* Reads the symbols of an object, and makes the few changes by which Thaw then links it as ORC would. */
#ifndef THAW_ORC_ELF_SYMBOLS_H
#define THAW_ORC_ELF_SYMBOLS_H

#include "base/buffer.h"

#include <elf.h>

/* Points into the object's bytes. */
struct elf_symbols {
    Elf64_Sym *first, *end;
    const char *strings;
};

#define FOR_EACH_GLOBAL(symbol, table)                                                                                 \
    for (Elf64_Sym * (symbol) = (table)->first; (symbol) < (table)->end; (symbol)++)                                   \
        if (ELF64_ST_BIND((symbol)->st_info) != STB_LOCAL)

/* False if the bytes are no x86-64 ELF object, or are damaged. Thaw checks the rest when it loads them. */
bool elf_symbols_read(const struct buffer *object, struct elf_symbols *out);

/* Has the linker drop the lists of constructors and destructors, which ORC's C API never runs. The object must have
 * been read. */
void elf_drop_constructors(const struct buffer *object);

static inline const char *elf_name(const struct elf_symbols *table, const Elf64_Sym *symbol) {
    return table->strings + symbol->st_name;
}

static inline bool elf_is_weak(const Elf64_Sym *symbol) {
    return ELF64_ST_BIND(symbol->st_info) != STB_GLOBAL || symbol->st_shndx == SHN_COMMON;
}

/* Turns a definition into an import. */
void elf_undefine(Elf64_Sym *symbol);

/* Binds an import to address 0. */
void elf_define_as_null(Elf64_Sym *symbol);

#endif
