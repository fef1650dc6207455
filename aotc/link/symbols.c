#include "aotc/link/symbols.h"

#include "base/error.h"

#include <gnu/lib-names.h>
#include <stdlib.h>
#include <string.h>

/* Relocations that --emit-relocs has left refer to symbols by index, and mean the stubs, so such a table must stay. */
static bool is_referred_to(const struct image *image, const Elf64_Shdr *table) {
    for (size_t i = 0; i < image->section_count; i++)
        if (&image->sections[image->sections[i].sh_link] == table)
            return true;
    return false;
}

static int compare_addresses(const void *left, const void *right) {
    return (load64(left) > load64(right)) - (load64(left) < load64(right));
}

/* Lists the bodies whose stubs have symbols, which will move to the bodies. */
static void find_named_bodies(const Elf64_Sym *symbols, size_t count, body_finder *find, const void *context,
                              struct buffer *named) {
    uint64_t address, size;
    for (size_t i = 0; i < count; i++)
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && find(context, symbols[i].st_value, &address, &size))
            buffer_append64(named, address);
    if (named->size)
        qsort(named->bytes, BUFFER_COUNT(named, uint64_t), sizeof(uint64_t), compare_addresses);
}

int point_symbols_at_bodies(const struct image *image, const struct module_parts *parts, body_finder *find,
                            const void *context) {
    Elf64_Shdr *table = image_section(image, ".symtab");
    if (!table || table->sh_type != SHT_SYMTAB || is_referred_to(image, table))
        return 0;
    Elf64_Sym *symbols = SECTION_ITEMS(image, table, Elf64_Sym);
    size_t count = SECTION_COUNT(table, Elf64_Sym), local_count = table->sh_info, kept = 0;
    struct buffer named = {0};
    find_named_bodies(symbols, count, find, context, &named);
    if (named.failed || !named.size)
        return named.failed ? fail_out_of_memory() : 0;

    for (size_t i = 0; i < count; i++) {
        Elf64_Sym symbol = symbols[i];
        bool is_function = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
        if (is_function && i < local_count &&
            bsearch(&symbol.st_value, named.bytes, BUFFER_COUNT(&named, uint64_t), sizeof(uint64_t),
                    compare_addresses)) {
            /* This is the body's own local symbol, which the stub's replaces. sh_info counts the local symbols. */
            table->sh_info--;
            continue;
        }
        if (is_function && symbol.st_value == parts->stubs->sh_addr)
            symbol.st_size = parts->stubs->sh_size;
        else if (is_function && find(context, symbol.st_value, &symbol.st_value, &symbol.st_size))
            symbol.st_shndx = (uint16_t)(parts->bodies - image->sections);
        symbols[kept++] = symbol;
    }
    table->sh_size = kept * sizeof(Elf64_Sym);
    buffer_free(&named);
    return 0;
}

static bool has_address(const Elf64_Sym *symbol) {
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && type != STT_TLS && type != STT_SECTION;
}

void bound_landmarks(const struct image *image, const struct module_parts *parts) {
    for (const Elf64_Shdr *table = image->sections; table < image->sections + image->section_count; table++) {
        if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM)
            continue;
        Elf64_Sym *symbols = SECTION_ITEMS(image, table, Elf64_Sym), *end = symbols + SECTION_COUNT(table, Elf64_Sym);
        uint64_t nearest = 0;
        for (const Elf64_Sym *symbol = symbols; symbol < end; symbol++)
            if (has_address(symbol) && symbol->st_value <= parts->vacant->sh_addr && symbol->st_value > nearest)
                nearest = symbol->st_value;
        for (Elf64_Sym *symbol = symbols; symbol < end; symbol++)
            if (has_address(symbol) && symbol->st_value >= nearest && ELF64_ST_TYPE(symbol->st_info) != STT_FUNC &&
                !symbol->st_size)
                symbol->st_size = 1;
    }
}

void untype_zeroed_variables(const struct image *image, const struct module_parts *parts) {
    uint64_t file_end = align_up(parts->data_segment->p_vaddr + parts->data_segment->p_filesz, IMAGE_PAGE_SIZE);
    bool is_program = image_segment(image, PT_INTERP);
    for (const Elf64_Shdr *table = image->sections; table < image->sections + image->section_count; table++) {
        if (table->sh_type != SHT_SYMTAB && (table->sh_type != SHT_DYNSYM || !is_program))
            continue;
        Elf64_Sym *symbols = SECTION_ITEMS(image, table, Elf64_Sym), *end = symbols + SECTION_COUNT(table, Elf64_Sym);
        for (Elf64_Sym *symbol = symbols; symbol < end; symbol++)
            if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && has_address(symbol) &&
                symbol->st_value < parts->vacant->sh_addr && symbol->st_value + symbol->st_size > file_end)
                symbol->st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_NOTYPE);
    }
}

/* ---- Dynamic symbols ---- */

static bool is_dynamic_string(const struct image *image, uint64_t offset, const char *text) {
    struct contents strings = section_contents(image, image_section(image, ".dynstr"));
    size_t size = strlen(text) + 1;
    return offset < strings.size && size <= strings.size - offset && !memcmp(strings.bytes + offset, text, size);
}

void put_runtime_before_libc(const struct image *image) {
    const Elf64_Shdr *table = image_section(image, ".dynamic");
    Elf64_Dyn *libc = NULL;
    for (size_t i = 0; table && table->sh_type == SHT_DYNAMIC && i < SECTION_COUNT(table, Elf64_Dyn); i++) {
        Elf64_Dyn *place = &SECTION_ITEMS(image, table, Elf64_Dyn)[i], tag = *place;
        if (tag.d_tag == DT_NEEDED && is_dynamic_string(image, tag.d_un.d_val, LIBC_SO))
            libc = place;
        if (tag.d_tag == DT_NEEDED && libc && is_dynamic_string(image, tag.d_un.d_val, "libthaw-rt.so.1")) {
            memmove(libc + 1, libc, (size_t)(place - libc) * sizeof tag);
            *libc = tag;
            return;
        }
    }
}

bool imports_symbol(const struct image *image, const char *name) {
    const Elf64_Shdr *table = image_section(image, ".dynsym");
    for (size_t i = 0; table && i < section_file_size(table) / sizeof(Elf64_Sym); i++) {
        const Elf64_Sym *symbol = &SECTION_ITEMS(image, table, Elf64_Sym)[i];
        if (symbol->st_shndx == SHN_UNDEF && is_dynamic_string(image, symbol->st_name, name))
            return true;
    }
    return false;
}
