/* An object while it is being written. Each function returns false for what it cannot write, or if memory ran out. */
#ifndef THAW_JIT_OBJECT_DRAFT_H
#define THAW_JIT_OBJECT_DRAFT_H

#include "aotc/compilation.h"
#include "jit/object/elf_writer.h"

/* What the draft knows of a symbol besides its entry in the table. */
struct symbol_facts {
    uint64_t hash;  /* stands for it in the hashes of what refers to it */
    uint32_t entry; /* the symbol of a method's entry, or 0 */
};

struct draft {
    struct compilation *job;
    struct elf_writer elf;
    struct name_map symbols; /* by name */
    struct buffer facts;     /* by symbol, from 1 */
};

/* symbols.c. These return 0 if memory ran out. A symbol is undefined until its owner fills it in. */
uint32_t symbol_named(struct draft *draft, const char *name);
uint32_t symbol_for(struct draft *draft, LLVMValueRef global);
/* Adds a local symbol at the start of a section. One with no name is the section's own. */
uint32_t add_local_symbol(struct draft *draft, const char *name, uint32_t section, uint64_t size);
/* Gives a global's symbol its place. */
void define_symbol(struct draft *draft, uint32_t symbol, uint32_t section, uint64_t offset, uint64_t size);

static inline struct symbol_facts *facts_of(const struct draft *draft, uint32_t symbol) {
    return &BUFFER_ITEMS(&draft->facts, struct symbol_facts)[symbol - 1];
}

/* Covers the bytes of a section, and the names or contents of what they refer to. */
uint64_t hash_section(const struct draft *draft, uint32_t index);

/* variables.c */
bool write_variables(struct draft *draft);
/* methods.c. After the variables, whose contents count in a method's hash. */
bool write_methods(struct draft *draft);

#endif
