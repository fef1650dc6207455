#include "aotc/link/debug_info.h"

#include "base/error.h"
#include "format/limits.h"

#include <stdio.h>
#include <zlib.h>

/* A .zdebug section begins with this, and with its inflated size in 8 big-endian bytes. */
#define GNU_COMPRESSION_MAGIC "ZLIB"
enum { GNU_HEADER_SIZE = 12 };

/* ---- Build IDs ---- */

struct contents image_build_id(const struct image *image) {
    struct contents section = section_contents(image, image_section(image, ".note.gnu.build-id"));
    struct reader note = reader_over(section.bytes, section.size);
    read32(&note);
    uint32_t size = read32(&note);
    read_bytes(&note, sizeof(Elf64_Word) + sizeof "GNU");
    const uint8_t *bytes = read_bytes(&note, size);
    return (struct contents){bytes, bytes ? size : 0};
}

struct contents linked_build_id(const struct linked_module *module) {
    struct contents id = image_build_id(&module->image);
    struct contents facts = section_contents(&module->image, image_section(&module->image, MODULE_FACTS));
    if (id.size && facts.size == module->header.facts.size + id.size)
        id.bytes = facts.bytes + module->header.facts.size;
    return id;
}

/* ---- Headers and symbols ---- */

static void copy_section_place(Elf64_Shdr *section, const Elf64_Shdr *model) {
    if (!section || !model || section->sh_type != SHT_NOBITS)
        return;
    section->sh_flags = model->sh_flags;
    section->sh_addr = model->sh_addr;
    section->sh_size = model->sh_size;
}

/* A debug file has its module's headers without the contents. Tools find from them where its addresses are loaded. */
static void copy_layout(const struct image *image, const struct image *packed) {
    static const char *const names[] = {MODULE_VACANT, MODULE_STORE, MODULE_FACTS, MODULE_UNWIND, MODULE_RESERVE};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        copy_section_place(image_section(image, names[i]), image_section(packed, names[i]));
    copy_section_place(bodies_section(image), bodies_section(packed));
    for (size_t i = 0; i < image->segment_count && i < packed->segment_count; i++) {
        Elf64_Phdr *segment = &image->segments[i];
        const Elf64_Phdr *model = &packed->segments[i];
        if (segment->p_type != model->p_type)
            continue;
        segment->p_vaddr = model->p_vaddr;
        segment->p_paddr = model->p_paddr;
        segment->p_memsz = model->p_memsz;
    }
}

/* perf turns a function's address into an offset in the file, and that of an absent body would be some other body's. It
 * passes over a symbol with no type, which debuggers still take for a function. */
static void set_presence(Elf64_Sym *symbol, bool is_mapped) {
    if (symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == (is_mapped ? STT_NOTYPE : STT_FUNC))
        symbol->st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), is_mapped ? STT_FUNC : STT_NOTYPE);
}

static void move_symbols(const struct image *image, const struct buffer *moves) {
    const Elf64_Shdr *table = image_section(image, ".symtab");
    const Elf64_Shdr *mapped = bodies_section(image), *vacant = image_section(image, MODULE_VACANT);
    if (!table || table->sh_type != SHT_SYMTAB || !mapped || !vacant)
        return;
    for (size_t i = 0; i < SECTION_COUNT(table, Elf64_Sym); i++) {
        Elf64_Sym *symbol = &SECTION_ITEMS(image, table, Elf64_Sym)[i];
        /* lld puts `_edata` and `_end` in the sections after the bodies, whose addresses kept bodies now take. */
        const Elf64_Shdr *section =
            symbol->st_shndx < image->section_count ? &image->sections[symbol->st_shndx] : mapped;
        if (section->sh_addr > mapped->sh_addr)
            symbol->st_value = section->sh_addr;
        bool is_body = symbol->st_shndx == mapped - image->sections || symbol->st_shndx == vacant - image->sections;
        const struct move *move = is_body ? move_at(moves, symbol->st_value) : NULL;
        if (!move || ELF64_ST_TYPE(symbol->st_info) == STT_SECTION)
            continue;
        bool is_mapped = move->address >= mapped->sh_addr;
        symbol->st_value += move->address - move->home;
        symbol->st_shndx = (uint16_t)((is_mapped ? mapped : vacant) - image->sections);
        set_presence(symbol, is_mapped);
    }
}

/* ---- Sections of DWARF, which may be compressed ---- */

static const Elf64_Shdr *find_dwarf(const struct image *image, const char *name) {
    char gnu_name[32];
    snprintf(gnu_name, sizeof gnu_name, ".z%s", name + 1);
    const Elf64_Shdr *section = image_section(image, name);
    return section ? section : image_section(image, gnu_name);
}

/* 0 if the section is not compressed. */
static size_t compression_header_size(const struct image *image, const Elf64_Shdr *section) {
    struct contents contents = section_contents(image, section);
    if (contents.size >= sizeof(Elf64_Chdr) && section->sh_flags & SHF_COMPRESSED)
        return sizeof(Elf64_Chdr);
    return contents.size >= GNU_HEADER_SIZE && image_section_name(image, section)[1] == 'z' ? GNU_HEADER_SIZE : 0;
}

static int read_dwarf(const struct image *image, const char *name, struct buffer *out) {
    const Elf64_Shdr *section = find_dwarf(image, name);
    struct contents contents = section_contents(image, section);
    size_t header_size = compression_header_size(image, section);
    if (!header_size) {
        buffer_append(out, contents.bytes, contents.size);
        return out->failed ? fail_out_of_memory() : 0;
    }
    bool is_gnu = header_size == GNU_HEADER_SIZE;
    if (!is_gnu && load32(contents.bytes + offsetof(Elf64_Chdr, ch_type)) != ELFCOMPRESS_ZLIB)
        return fail(THAW_EUNSUPPORTED,
                    "%s: its debug information is compressed, and not by zlib; "
                    "run objcopy --compress-debug-sections=zlib on it first",
                    image->file);
    uLongf size = is_gnu ? __builtin_bswap64(load64(contents.bytes + strlen(GNU_COMPRESSION_MAGIC)))
                         : load64(contents.bytes + offsetof(Elf64_Chdr, ch_size));
    bool is_possible = size / BEST_DEFLATE_RATIO <= contents.size;
    if (is_possible && !buffer_extend(out, size))
        return fail_out_of_memory();
    if (!is_possible ||
        uncompress(out->bytes, &size, contents.bytes + header_size, contents.size - header_size) != Z_OK)
        return image_damaged(image, "its debug information does not inflate");
    return 0;
}

/* Compresses the section again if it was. */
static void write_dwarf(struct section_editor *editor, const char *name, const struct buffer *contents) {
    const Elf64_Shdr *section = find_dwarf(editor->image, name);
    if (!contents->size)
        return;
    size_t header_size = compression_header_size(editor->image, section);
    uint8_t *old = editor->image->bytes + section->sh_offset;
    if (!header_size) {
        memcpy(old, contents->bytes, contents->size);
        return;
    }
    struct buffer *out = editor_replace(editor, section);
    buffer_append(out, old, header_size);
    uLongf size = compressBound(contents->size);
    uint8_t *room = buffer_make_room(out, size);
    out->failed |= !room || compress(room, &size, contents->bytes, contents->size) != Z_OK;
    out->size = out->failed ? 0 : header_size + size;
}

static int move_dwarf(struct section_editor *editor, struct layout_change *change) {
    static const enum dwarf_section with_addresses[] = {DWARF_info, DWARF_line, DWARF_addr, DWARF_ranges, DWARF_loc};
    const struct image *image = editor->image;
    struct relocation_plan plan = {.moves = change->moves};
    struct dwarf dwarf = {0};
    struct buffer aranges = {0};
    int status = read_dwarf(image, dwarf_section_name(DWARF_abbrev), &dwarf.sections[DWARF_abbrev]);
    for (size_t i = 0; !status && i < COUNT_OF(with_addresses); i++)
        status = read_dwarf(image, dwarf_section_name(with_addresses[i]), &dwarf.sections[with_addresses[i]]);
    if (!status)
        status = read_dwarf(image, ".debug_aranges", &aranges);
    if (!status && !dwarf_relocate(&dwarf, &plan))
        status = fail_out_of_memory();
    if (!status) {
        dwarf_relocate_aranges(&aranges, &plan);
        write_dwarf(editor, ".debug_aranges", &aranges);
        for (size_t i = 0; i < COUNT_OF(with_addresses); i++)
            write_dwarf(editor, dwarf_section_name(with_addresses[i]), &dwarf.sections[with_addresses[i]]);
    }
    dwarf_free(&dwarf);
    buffer_free(&aranges);
    /* The linker's addresses are never given to other code, so what still has them misleads nobody. */
    if (status != THAW_EUNSUPPORTED || change->had_moved)
        return status;
    change->warning = "the kept methods have no lines, since zlib did not compress the debug information; use -gz=zlib";
    return 0;
}

/* ---- The file ---- */

static bool moves_any_body(const struct buffer *moves) {
    FOR_EACH (const struct move, move, moves)
        if (move->address != move->home)
            return true;
    return false;
}

int follow_bodies(const struct image *image, const struct image *packed, struct layout_change *change,
                  struct buffer *out) {
    struct section_editor editor;
    int status = editor_open(image, &editor);
    struct contents id = image_build_id(image);
    if (id.size && id.size == change->build_id.size)
        memcpy(image->bytes + (id.bytes - image->bytes), change->build_id.bytes, id.size);
    copy_layout(image, packed);
    move_symbols(image, &change->moves);
    if (!status && moves_any_body(&change->moves)) {
        /* gdb does without its index, whose ranges may span several bodies. */
        editor_drop(&editor, image_section(image, ".gdb_index"));
        const Elf64_Shdr *compressed_symbols = image_section(image, ".gnu_debugdata");
        if (compressed_symbols)
            change->warning = "the symbols in .gnu_debugdata cannot follow the kept methods; add them after packing";
        if (change->had_moved)
            editor_drop(&editor, compressed_symbols);
        status = move_dwarf(&editor, change);
    }
    if (!status)
        status = editor_write(&editor, out);
    editor_close(&editor);
    return status;
}
