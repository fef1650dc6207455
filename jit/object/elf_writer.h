/* Builds an x86-64 ELF relocatable file in memory. libelf writes only to a descriptor, which a compile can do without.
 */
#ifndef THAW_JIT_OBJECT_ELF_WRITER_H
#define THAW_JIT_OBJECT_ELF_WRITER_H

#include "base/buffer.h"

#include <elf.h>

struct elf_section {
    Elf64_Shdr header;
    struct buffer bytes, relocations;
};

/* Starts as {0}. Its buffers record a lack of memory, after which sections and symbols are not to be looked at. */
struct elf_writer {
    struct buffer sections, symbols, strings;
};

/* These return an index, from 1. elf_write() renumbers the symbols. */
uint32_t elf_add_section(struct elf_writer *writer, const char *name, uint32_t type, uint64_t flags,
                         uint64_t alignment);
uint32_t elf_add_symbol(struct elf_writer *writer, const char *name, Elf64_Sym symbol);

static inline bool elf_has_failed(const struct elf_writer *writer) {
    return writer->sections.failed || writer->symbols.failed || writer->strings.failed;
}

/* Valid until the next one is added. */
static inline struct elf_section *elf_section(const struct elf_writer *writer, uint32_t index) {
    return &BUFFER_ITEMS(&writer->sections, struct elf_section)[index - 1];
}

static inline Elf64_Sym *elf_symbol(const struct elf_writer *writer, uint32_t index) {
    return &BUFFER_ITEMS(&writer->symbols, Elf64_Sym)[index - 1];
}

void elf_relocate(struct elf_writer *writer, uint32_t section, uint64_t offset, uint32_t type, uint32_t symbol,
                  int64_t addend);

/* Leaves out the undefined symbols that no relocation uses, and ends the file with its section headers. False if memory
 * ran out, or the sections are too many for plain indexes. */
bool elf_write(struct elf_writer *writer, struct buffer *image);
void elf_writer_free(struct elf_writer *writer);

#endif
