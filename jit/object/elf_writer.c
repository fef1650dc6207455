#include "jit/object/elf_writer.h"

#include <stdlib.h>
#include <string.h>

#define RELOCATIONS_PREFIX ".rela"

static uint32_t add_string(struct elf_writer *writer, const char *prefix, const char *text) {
    if (!writer->strings.size)
        buffer_extend(&writer->strings, 1);
    uint32_t offset = (uint32_t)writer->strings.size;
    buffer_append(&writer->strings, prefix, strlen(prefix));
    buffer_append_string(&writer->strings, text);
    return offset;
}

/* A section's name is the end of that of its relocations. */
uint32_t elf_add_section(struct elf_writer *writer, const char *name, uint32_t type, uint64_t flags,
                         uint64_t alignment) {
    uint32_t offset = add_string(writer, RELOCATIONS_PREFIX, name) + (uint32_t)strlen(RELOCATIONS_PREFIX);
    struct elf_section section = {.header = {offset, type, flags, .sh_addralign = alignment}};
    buffer_append(&writer->sections, &section, sizeof section);
    return (uint32_t)BUFFER_COUNT(&writer->sections, struct elf_section);
}

uint32_t elf_add_symbol(struct elf_writer *writer, const char *name, Elf64_Sym symbol) {
    symbol.st_name = *name ? add_string(writer, "", name) : 0;
    buffer_append(&writer->symbols, &symbol, sizeof symbol);
    return (uint32_t)BUFFER_COUNT(&writer->symbols, Elf64_Sym);
}

void elf_relocate(struct elf_writer *writer, uint32_t section, uint64_t offset, uint32_t type, uint32_t symbol,
                  int64_t addend) {
    buffer_append(&elf_section(writer, section)->relocations, &(Elf64_Rela){offset, ELF64_R_INFO(symbol, type), addend},
                  sizeof(Elf64_Rela));
}

/* Fills the table, local symbols first, and renumbers the relocations. `places` is zeroed memory, by symbol. */
static void sort_symbols(struct elf_writer *writer, uint32_t *places, struct elf_section *table) {
    FOR_EACH (const struct elf_section, section, &writer->sections)
        FOR_EACH (const Elf64_Rela, relocation, &section->relocations)
            places[ELF64_R_SYM(relocation->r_info)] = true;
    buffer_extend(&table->bytes, sizeof(Elf64_Sym));
    for (int is_global = false; is_global <= true; is_global++) {
        table->header.sh_info = (uint32_t)BUFFER_COUNT(&table->bytes, Elf64_Sym);
        for (uint32_t i = 1; i <= BUFFER_COUNT(&writer->symbols, Elf64_Sym); i++) {
            const Elf64_Sym *symbol = elf_symbol(writer, i);
            if ((ELF64_ST_BIND(symbol->st_info) != STB_LOCAL) != is_global || (!symbol->st_shndx && !places[i]))
                continue;
            places[i] = (uint32_t)BUFFER_COUNT(&table->bytes, Elf64_Sym);
            buffer_append(&table->bytes, symbol, sizeof *symbol);
        }
    }
    FOR_EACH (const struct elf_section, section, &writer->sections)
        FOR_EACH (Elf64_Rela, relocation, &section->relocations)
            relocation->r_info =
                ELF64_R_INFO(places[ELF64_R_SYM(relocation->r_info)], ELF64_R_TYPE(relocation->r_info));
}

static void put_section(Elf64_Shdr header, const struct buffer *bytes, struct buffer *headers, struct buffer *image) {
    buffer_extend(image, align_up(image->size, sizeof(uint64_t)) - image->size);
    header.sh_offset = image->size;
    header.sh_size = header.sh_type == SHT_NOBITS ? header.sh_size : bytes->size;
    buffer_append(image, bytes->bytes, bytes->size);
    buffer_append(headers, &header, sizeof header);
    image->failed |= bytes->failed;
}

static void put_sections(const struct elf_writer *writer, uint32_t symbols, uint32_t strings, struct buffer *headers,
                         struct buffer *image) {
    buffer_extend(headers, sizeof(Elf64_Shdr));
    for (uint32_t i = 1; i <= strings; i++)
        put_section(elf_section(writer, i)->header, i == strings ? &writer->strings : &elf_section(writer, i)->bytes,
                    headers, image);
    for (uint32_t i = 1; i <= strings; i++) {
        const struct elf_section *section = elf_section(writer, i);
        Elf64_Shdr header = {.sh_name = section->header.sh_name - (uint32_t)strlen(RELOCATIONS_PREFIX),
                             .sh_type = SHT_RELA,
                             .sh_flags = SHF_INFO_LINK,
                             .sh_link = symbols,
                             .sh_info = i,
                             .sh_addralign = sizeof(uint64_t),
                             .sh_entsize = sizeof(Elf64_Rela)};
        if (section->relocations.size || section->relocations.failed)
            put_section(header, &section->relocations, headers, image);
    }
}

bool elf_write(struct elf_writer *writer, struct buffer *image) {
    uint32_t symbols = elf_add_section(writer, ".symtab", SHT_SYMTAB, 0, sizeof(uint64_t));
    uint32_t strings = elf_add_section(writer, ".strtab", SHT_STRTAB, 0, 1);
    uint32_t *places = calloc(BUFFER_COUNT(&writer->symbols, Elf64_Sym) + 1, sizeof *places);
    if (!places || elf_has_failed(writer) || strings >= SHN_LORESERVE / 2) {
        free(places);
        return false;
    }
    struct elf_section *table = elf_section(writer, symbols);
    table->header.sh_link = strings;
    table->header.sh_entsize = sizeof(Elf64_Sym);
    sort_symbols(writer, places, table);
    free(places);

    struct buffer headers = {0};
    buffer_extend(image, sizeof(Elf64_Ehdr));
    put_sections(writer, symbols, strings, &headers, image);
    Elf64_Ehdr file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       .e_type = ET_REL,
                       .e_machine = EM_X86_64,
                       .e_version = EV_CURRENT,
                       .e_shoff = align_up(image->size, sizeof(uint64_t)),
                       .e_ehsize = sizeof file,
                       .e_shentsize = sizeof(Elf64_Shdr),
                       .e_shnum = (uint16_t)BUFFER_COUNT(&headers, Elf64_Shdr),
                       .e_shstrndx = (uint16_t)strings};
    buffer_extend(image, file.e_shoff - image->size);
    buffer_append(image, headers.bytes, headers.size);
    bool is_whole = !image->failed && !headers.failed;
    if (is_whole)
        memcpy(image->bytes, &file, sizeof file);
    buffer_free(&headers);
    return is_whole;
}

void elf_writer_free(struct elf_writer *writer) {
    FOR_EACH (struct elf_section, section, &writer->sections) {
        buffer_free(&section->bytes);
        buffer_free(&section->relocations);
    }
    buffer_free(&writer->sections);
    buffer_free(&writer->symbols);
    buffer_free(&writer->strings);
}
