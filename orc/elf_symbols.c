#include "orc/elf_symbols.h"

#include "base/strings.h"

struct sections {
    Elf64_Shdr *items;
    size_t count;
    const Elf64_Shdr *names;
};

/* NULL unless the array lies in the object, and is aligned. */
static void *array_at(const struct buffer *object, uint64_t offset, uint64_t count, size_t item_size) {
    bool fits = offset <= object->size && count <= (object->size - offset) / item_size;
    return fits && (item_size == 1 || offset % 8 == 0) ? object->bytes + offset : NULL;
}

static const Elf64_Shdr *string_table(const struct buffer *object, const struct sections *sections, size_t index) {
    const Elf64_Shdr *table = index < sections->count ? &sections->items[index] : NULL;
    const char *bytes = table && table->sh_size ? array_at(object, table->sh_offset, table->sh_size, 1) : NULL;
    return bytes && !bytes[table->sh_size - 1] ? table : NULL;
}

static bool read_sections(const struct buffer *object, struct sections *out) {
    const Elf64_Ehdr *header = array_at(object, 0, 1, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_type != ET_REL || header->e_machine != EM_X86_64)
        return false;
    /* Numbers that are too large for the header are in the first section's. */
    const Elf64_Shdr *first = array_at(object, header->e_shoff, 1, sizeof *first);
    if (!first)
        return false;
    out->count = header->e_shnum ? header->e_shnum : first->sh_size;
    out->items = array_at(object, header->e_shoff, out->count, sizeof *first);
    size_t names = header->e_shstrndx == SHN_XINDEX ? first->sh_link : header->e_shstrndx;
    return out->items && (out->names = string_table(object, out, names));
}

bool elf_symbols_read(const struct buffer *object, struct elf_symbols *out) {
    struct sections sections;
    if (!read_sections(object, &sections))
        return false;
    *out = (struct elf_symbols){0};
    for (const Elf64_Shdr *section = sections.items; section < sections.items + sections.count; section++) {
        if (section->sh_type != SHT_SYMTAB)
            continue;
        size_t count = section->sh_size / sizeof(Elf64_Sym);
        const Elf64_Shdr *strings = string_table(object, &sections, section->sh_link);
        if (!strings || !(out->first = array_at(object, section->sh_offset, count, sizeof(Elf64_Sym))))
            return false;
        out->end = out->first + count;
        out->strings = (const char *)object->bytes + strings->sh_offset;
        FOR_EACH_GLOBAL (symbol, out)
            if (symbol->st_name >= strings->sh_size)
                return false;
    }
    return true;
}

void elf_drop_constructors(const struct buffer *object) {
    struct sections sections;
    if (!read_sections(object, &sections))
        return;
    const char *names = (const char *)object->bytes + sections.names->sh_offset;
    for (Elf64_Shdr *section = sections.items; section < sections.items + sections.count; section++)
        if (section->sh_name < sections.names->sh_size &&
            is_one_of(names + section->sh_name, ".preinit_array* .init_array* .fini_array* .ctors* .dtors*"))
            section->sh_flags |= SHF_EXCLUDE;
}

void elf_undefine(Elf64_Sym *symbol) {
    unsigned type = ELF64_ST_TYPE(symbol->st_info) == STT_TLS ? STT_TLS : STT_NOTYPE;
    *symbol = (Elf64_Sym){.st_name = symbol->st_name, .st_info = ELF64_ST_INFO(STB_GLOBAL, type)};
}

void elf_define_as_null(Elf64_Sym *symbol) {
    *symbol = (Elf64_Sym){symbol->st_name, ELF64_ST_INFO(STB_WEAK, STT_NOTYPE), .st_shndx = SHN_ABS};
}
