/* The parts of a symbol file that are the same wherever one is written. Freestanding. */
#ifndef THAW_DEBUG_ELF_H
#define THAW_DEBUG_ELF_H

#include "pagein/sys/kernel.h"

#include <elf.h>

/* Every symbol file begins with these sections. One table holds the names of both sections and symbols. */
enum { SECTION_STRINGS = 1, SECTION_SYMBOLS, SECTION_FRAMES, FIRST_FREE_SECTION };

/* The string table begins with this. */
#define SECTION_NAMES "\0.strtab\0.symtab\0.eh_frame\0.text"
enum { NAME_STRINGS = 1, NAME_SYMBOLS = 9, NAME_FRAMES = 17, NAME_TEXT = 27 };

/* The section headers follow it. */
static inline Elf64_Ehdr elf_header(size_t section_count) {
    return (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                        .e_type = ET_EXEC,
                        .e_machine = EM_X86_64,
                        .e_version = EV_CURRENT,
                        .e_shoff = sizeof(Elf64_Ehdr),
                        .e_ehsize = sizeof(Elf64_Ehdr),
                        .e_shentsize = sizeof(Elf64_Shdr),
                        .e_shnum = (uint16_t)section_count,
                        .e_shstrndx = SECTION_STRINGS};
}

/* Fills in all but their places. Only the null symbol is local. The unwind records count as lying at address 0. */
static inline void elf_first_sections(Elf64_Shdr *sections) {
    sections[SECTION_STRINGS] = (Elf64_Shdr){.sh_name = NAME_STRINGS, .sh_type = SHT_STRTAB};
    sections[SECTION_SYMBOLS] = (Elf64_Shdr){.sh_name = NAME_SYMBOLS,
                                             .sh_type = SHT_SYMTAB,
                                             .sh_link = SECTION_STRINGS,
                                             .sh_info = 1,
                                             .sh_entsize = sizeof(Elf64_Sym)};
    sections[SECTION_FRAMES] = (Elf64_Shdr){.sh_name = NAME_FRAMES, .sh_type = SHT_PROGBITS};
}

/* It has no contents: a debugger reads code from the process. */
static inline Elf64_Shdr elf_text_section(struct span span) {
    return (Elf64_Shdr){.sh_name = NAME_TEXT,
                        .sh_type = SHT_NOBITS,
                        .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                        .sh_addr = span.start,
                        .sh_size = span.end - span.start};
}

static inline Elf64_Sym elf_function(size_t name, size_t section, struct span code) {
    return (Elf64_Sym){.st_name = (uint32_t)name,
                       .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                       .st_shndx = (uint16_t)section,
                       .st_value = code.start,
                       .st_size = code.end - code.start};
}

#endif
