/*
 * gdb maps each address to one section of one file, and looks for symbols only there. Modules share a zone, so a file
 * has a section for each run of its blocks, and none for what lies between.
 */
#include "debug/symbol_file.h"

#include "debug/elf.h"
#include "debug/frames.h"

#include <stdlib.h>

enum { SECTION_DYNAMIC = FIRST_FREE_SECTION, FIRST_DWARF_SECTION, SECTION_LIMIT = SHN_LORESERVE - 3 };
enum { NAME_LIMIT = 1 << 20 };

static size_t add_string(struct symbol_file *file, const char *string) {
    if (!file->strings.size)
        buffer_append(&file->strings, SECTION_NAMES, sizeof SECTION_NAMES);
    size_t offset = file->strings.size;
    buffer_append_string(&file->strings, string);
    return offset;
}

/* Reads the name in chunks, since each read through a debugger is slow. No chunk crosses a page boundary. */
static size_t add_name(struct symbol_file *file, const struct inferior *inferior, struct inferior_name name) {
    if (name.is_here || !inferior->read)
        return add_string(file, name.text);
    size_t offset = add_string(file, "");
    for (uintptr_t at = (uintptr_t)name.text; !file->strings.failed && at - (uintptr_t)name.text < NAME_LIMIT;) {
        char piece[64 + 1] = "";
        size_t size = align_up(at + 1, sizeof piece - 1) - at;
        inferior_read(inferior, at, piece, size);
        file->strings.size--;
        buffer_append_string(&file->strings, piece);
        if (strlen(piece) < size)
            break;
        at += size;
    }
    return offset;
}

static void add_symbol(struct symbol_file *file, struct span code, struct span room, size_t name, bool is_stub) {
    struct code_symbol symbol = {code.start, room.start, code.end - code.start, room.end - room.start, name, is_stub};
    buffer_append(&file->symbols, &symbol, sizeof symbol);
}

void symbol_file_add_function(struct symbol_file *file, const struct inferior *inferior,
                              const struct function *function, struct span block) {
    add_symbol(file, function->code, block, add_name(file, inferior, function->name), false);
    size_t offset = file->frames.size;
    uint8_t *room = buffer_extend(&file->frames, frames_size(inferior, function));
    if (room)
        frames_copy(inferior, function, room, offset);
}

void symbol_file_add_stub(struct symbol_file *file, const struct inferior *inferior, struct inferior_name name,
                          uintptr_t stub, struct span stubs) {
    add_symbol(file, (struct span){stub, stub + STUB_JUMP_SIZE}, stubs, add_name(file, inferior, name), true);
}

/* Stubs first: their symbols are local, so that a name means the body. */
static int compare_symbols(const void *left, const void *right) {
    const struct code_symbol *a = left, *b = right;
    if (a->is_stub != b->is_stub)
        return a->is_stub ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

/* gdb steps through a section of this name, and sets no breakpoint in one that is not marked as code. */
static Elf64_Shdr stubs_section(struct symbol_file *file, struct span stubs) {
    Elf64_Shdr section = elf_text_section(stubs);
    section.sh_name = (uint32_t)add_string(file, ".plt");
    section.sh_flags = SHF_ALLOC;
    return section;
}

/* Returns the number of local symbols. Past the limit, the last section takes in all the rest. */
static uint32_t place_symbols(struct symbol_file *file, struct buffer *sections, struct buffer *symbols) {
    uint32_t local_count = 1;
    buffer_extend(symbols, sizeof(Elf64_Sym));
    const struct code_symbol *previous = NULL;
    FOR_EACH (const struct code_symbol, symbol, &file->symbols) {
        size_t count = BUFFER_COUNT(sections, Elf64_Shdr);
        struct span room = {symbol->room_start, symbol->room_start + symbol->room_size};
        if (previous && previous->is_stub == symbol->is_stub &&
            (room.start <= previous->room_start + previous->room_size || count >= SECTION_LIMIT)) {
            Elf64_Shdr *last = &BUFFER_ITEMS(sections, Elf64_Shdr)[--count];
            last->sh_size = room.end - last->sh_addr;
        } else {
            Elf64_Shdr section = symbol->is_stub ? stubs_section(file, room) : elf_text_section(room);
            buffer_append(sections, &section, sizeof section);
        }
        Elf64_Sym entry = elf_function(symbol->name, count, (struct span){symbol->start, symbol->start + symbol->size});
        if (symbol->is_stub)
            entry.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
        local_count += symbol->is_stub;
        buffer_append(symbols, &entry, sizeof entry);
        previous = symbol;
    }
    return local_count;
}

static void append_contents(struct buffer *out, Elf64_Shdr *section, const struct buffer *contents) {
    buffer_extend(out, align_up(out->size, 8) - out->size);
    section->sh_offset = out->size;
    section->sh_size = contents->size;
    buffer_append(out, contents->bytes, contents->size);
    out->failed |= contents->failed;
}

bool symbol_file_write(struct symbol_file *file, struct buffer *out) {
    struct buffer sections = {0}, symbols = {0};
    if (!buffer_extend(&sections, (FIRST_DWARF_SECTION + DWARF_SECTION_COUNT) * sizeof(Elf64_Shdr)))
        return false;
    if (file->symbols.size)
        qsort(file->symbols.bytes, BUFFER_COUNT(&file->symbols, struct code_symbol), sizeof(struct code_symbol),
              compare_symbols);
    uint32_t local_count = place_symbols(file, &sections, &symbols);
    /* gdb reads no debug information from a file without a .text section. */
    Elf64_Shdr empty_text = elf_text_section((struct span){0});
    empty_text.sh_addr = PAGE;
    buffer_append(&sections, &empty_text, sizeof empty_text);

    Elf64_Shdr *headers = BUFFER_ITEMS(&sections, Elf64_Shdr);
    Elf64_Ehdr header = elf_header(BUFFER_COUNT(&sections, Elf64_Shdr));
    buffer_append(out, &header, sizeof header);
    buffer_extend(out, sections.size);
    elf_first_sections(headers);
    headers[SECTION_SYMBOLS].sh_info = local_count;
    for (enum dwarf_section i = 0; i < DWARF_SECTION_COUNT; i++) {
        Elf64_Shdr *section = &headers[FIRST_DWARF_SECTION + i];
        section->sh_name = (uint32_t)add_string(file, dwarf_section_name(i));
        section->sh_type = file->dwarf.sections[i].size ? SHT_PROGBITS : SHT_NULL;
        append_contents(out, section, &file->dwarf.sections[i]);
    }
    /* In this file's code, a name then means this file's function, rather than its host's or its empty home. */
    Elf64_Dyn symbolic[] = {{.d_tag = DT_SYMBOLIC}, {.d_tag = DT_NULL}};
    headers[SECTION_DYNAMIC] = (Elf64_Shdr){.sh_name = (uint32_t)add_string(file, ".dynamic"), .sh_type = SHT_PROGBITS};
    append_contents(out, &headers[SECTION_DYNAMIC],
                    &(struct buffer){.bytes = (uint8_t *)symbolic, .size = sizeof symbolic});
    append_contents(out, &headers[SECTION_STRINGS], &file->strings);
    append_contents(out, &headers[SECTION_SYMBOLS], &symbols);
    append_contents(out, &headers[SECTION_FRAMES], &file->frames);
    out->failed |= sections.failed || file->symbols.failed;
    if (!out->failed)
        memcpy(out->bytes + sizeof header, headers, sections.size);
    buffer_free(&sections);
    buffer_free(&symbols);
    return !out->failed;
}

void symbol_file_free(struct symbol_file *file) {
    buffer_free(&file->symbols);
    buffer_free(&file->strings);
    buffer_free(&file->frames);
    dwarf_free(&file->dwarf);
}
