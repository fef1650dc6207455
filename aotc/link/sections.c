#include "aotc/link/sections.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

struct section_edit {
    bool is_dropped, is_replaced;
    uint16_t new_index; /* 0 if it is dropped */
    struct buffer contents;
};

struct contents section_contents(const struct image *image, const Elf64_Shdr *section) {
    size_t size = section ? section_file_size(section) : 0;
    return (struct contents){size ? image->bytes + section->sh_offset : NULL, size};
}

void pad_to(struct buffer *out, uint64_t alignment) {
    buffer_extend(out, align_up(out->size, alignment) - out->size);
}

uint8_t *append_section(struct buffer *out, Elf64_Shdr *section, struct contents contents, int filler) {
    section->sh_offset = out->size;
    uint8_t *bytes = buffer_extend(out, section_file_size(section));
    if (bytes && filler)
        memset(bytes, filler, section_file_size(section));
    return bytes && contents.size ? memcpy(bytes, contents.bytes, contents.size) : bytes;
}

/* ---- Editing ---- */

int editor_open(const struct image *image, struct section_editor *out) {
    *out = (struct section_editor){image, .edits = calloc(image->section_count, sizeof *out->edits)};
    return out->edits ? 0 : fail_out_of_memory();
}

void editor_close(struct section_editor *editor) {
    for (size_t i = 0; editor->edits && i < editor->image->section_count; i++)
        buffer_free(&editor->edits[i].contents);
    free(editor->edits);
    buffer_free(&editor->added_contents);
}

void editor_drop(struct section_editor *editor, const Elf64_Shdr *section) {
    if (section && !(section->sh_flags & SHF_ALLOC))
        editor->edits[section - editor->image->sections].is_dropped = true;
}

struct buffer *editor_replace(struct section_editor *editor, const Elf64_Shdr *section) {
    struct section_edit *edit = &editor->edits[section - editor->image->sections];
    edit->is_replaced = true;
    edit->contents.size = 0;
    return &edit->contents;
}

uint32_t editor_name(struct section_editor *editor, const char *name) {
    const Elf64_Shdr *table = &editor->image->sections[editor->image->header->e_shstrndx];
    struct contents old = section_contents(editor->image, table);
    const uint8_t *known = old.size ? memmem(old.bytes, old.size, name, strlen(name) + 1) : NULL;
    if (known)
        return (uint32_t)(known - old.bytes);
    struct buffer *names = editor_replace(editor, table);
    buffer_append(names, old.bytes, old.size);
    buffer_append_string(names, name);
    return (uint32_t)old.size;
}

struct buffer *editor_add(struct section_editor *editor, const char *name, uint64_t alignment) {
    editor->added =
        (Elf64_Shdr){.sh_name = editor_name(editor, name), .sh_type = SHT_PROGBITS, .sh_addralign = alignment};
    return &editor->added_contents;
}

/* ---- Writing ---- */

static void renumber_symbols(const struct section_editor *editor, const Elf64_Shdr *table) {
    const struct image *image = editor->image;
    Elf64_Sym *symbols = SECTION_ITEMS(image, table, Elf64_Sym);
    for (size_t i = 0; i < SECTION_COUNT(table, Elf64_Sym); i++) {
        uint16_t old = symbols[i].st_shndx;
        if (!old || old >= image->section_count)
            continue;
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_SECTION)
            symbols[i].st_value = image->sections[old].sh_addr;
        symbols[i].st_shndx = editor->edits[old].new_index ? editor->edits[old].new_index : SHN_ABS;
    }
}

static void number_sections(const struct section_editor *editor) {
    const struct image *image = editor->image;
    uint16_t next = 1;
    for (size_t i = 1; i < image->section_count; i++)
        editor->edits[i].new_index = editor->edits[i].is_dropped ? 0 : next++;
    for (size_t i = 1; i < image->section_count; i++)
        if (image->sections[i].sh_type == SHT_SYMTAB || image->sections[i].sh_type == SHT_DYNSYM)
            renumber_symbols(editor, &image->sections[i]);
}

/* `replacement` may be NULL. */
static void append_unloaded(const struct image *image, Elf64_Shdr *section, const struct buffer *replacement,
                            struct buffer *out) {
    struct contents contents = section_contents(image, section);
    if (replacement && section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL) {
        contents = (struct contents){replacement->bytes, section->sh_size = replacement->size};
        out->failed |= replacement->failed;
    }
    pad_to(out, section->sh_addralign > 8 && section->sh_addralign <= IMAGE_PAGE_SIZE ? section->sh_addralign : 8);
    append_section(out, section, contents, 0);
}

/* Sections that are not loaded, and then the headers of all. */
static void append_sections(struct section_editor *editor, Elf64_Ehdr *header, struct buffer *out) {
    const struct image *image = editor->image;
    const struct section_edit *edits = editor->edits;
    struct buffer headers = {0};
    buffer_extend(&headers, sizeof(Elf64_Shdr));
    for (size_t i = 1; i < image->section_count; i++) {
        Elf64_Shdr section = image->sections[i];
        if (edits[i].is_dropped)
            continue;
        if (!(section.sh_flags & SHF_ALLOC))
            append_unloaded(image, &section, edits[i].is_replaced ? &edits[i].contents : NULL, out);
        section.sh_link = edits[section.sh_link].new_index;
        if ((section.sh_type == SHT_RELA || section.sh_flags & SHF_INFO_LINK) && section.sh_info < image->section_count)
            section.sh_info = edits[section.sh_info].new_index;
        buffer_append(&headers, &section, sizeof section);
    }
    if (editor->added.sh_type) {
        append_unloaded(image, &editor->added, &editor->added_contents, out);
        buffer_append(&headers, &editor->added, sizeof editor->added);
    }
    pad_to(out, 8);
    header->e_shoff = out->size;
    header->e_shnum = (uint16_t)BUFFER_COUNT(&headers, Elf64_Shdr);
    header->e_shstrndx = edits[header->e_shstrndx].new_index;
    buffer_append(out, headers.bytes, headers.size);
    out->failed |= headers.failed;
    buffer_free(&headers);
}

int editor_finish(struct section_editor *editor, size_t fixed, struct buffer *out) {
    Elf64_Ehdr header = *editor->image->header;
    number_sections(editor);
    append_sections(editor, &header, out);
    if (out->failed)
        return fail_out_of_memory();
    /* Last, because it holds the program headers and the dynamic symbols. */
    memcpy(out->bytes, editor->image->bytes, fixed);
    memcpy(out->bytes, &header, sizeof header);
    return 0;
}

int editor_write(struct section_editor *editor, struct buffer *out) {
    const struct image *image = editor->image;
    size_t fixed = image->header->e_phoff + image->segment_count * sizeof(Elf64_Phdr);
    for (const Elf64_Shdr *section = image->sections; section < image->sections + image->section_count; section++)
        if (section->sh_flags & SHF_ALLOC && section_file_size(section) &&
            section->sh_offset + section->sh_size > fixed)
            fixed = section->sh_offset + section->sh_size;
    buffer_extend(out, fixed);
    return editor_finish(editor, fixed, out);
}
