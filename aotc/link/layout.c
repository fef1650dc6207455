#include "aotc/link/layout.h"

#include "base/error.h"
#include "base/strings.h"

#include <string.h>

struct writer {
    const struct image *image;
    const struct layout *layout;
    struct module_parts parts;
    struct section_editor editor;
    struct buffer *out;
};

static uint64_t page_up(uint64_t value) {
    return align_up(value, IMAGE_PAGE_SIZE);
}

static uint64_t section_end(const Elf64_Shdr *section) {
    return section->sh_addr + section->sh_size;
}

void append_mapped_record(struct buffer *store, const struct body_view *view, uint64_t anchor, uint32_t index) {
    size_t bound = record_mapped_bound(view);
    uint8_t *room = buffer_extend(store, bound);
    if (room)
        store->size -= bound - record_write_mapped(view, anchor, index, room);
}

/* ---- Finding the parts ---- */

static bool is_segment_of(const Elf64_Phdr *segment, const Elf64_Shdr *first, const Elf64_Shdr *last) {
    return segment && segment->p_vaddr == first->sh_addr && segment->p_vaddr + segment->p_memsz == section_end(last);
}

static bool has_room_for_layout(const struct image *image, const struct module_parts *parts) {
    const Elf64_Phdr *data = parts->data_segment;
    return data && data->p_vaddr + data->p_memsz - section_end(parts->vacant) < 16 &&
           parts->vacant->sh_type == SHT_NOBITS && section_end(parts->vacant) <= parts->bodies->sh_addr &&
           is_segment_of(parts->bodies_segment, parts->bodies, parts->bodies) &&
           is_segment_of(parts->store_segment, parts->store, parts->facts) &&
           is_segment_of(parts->unwind_segment, parts->unwind, parts->reserve) &&
           parts->bodies->sh_addr % IMAGE_PAGE_SIZE == 0 && image_segment(image, PT_GNU_EH_FRAME) &&
           image_at(image, parts->header->sh_addr, sizeof(struct linked_header));
}

int find_parts(const struct image *image, struct module_parts *out) {
    struct module_parts parts = {
        .stubs = image_section(image, MODULE_STUBS),
        .header = image_section(image, MODULE_HEADER),
        .table = image_section(image, MODULE_TABLE),
        .vacant = image_section(image, MODULE_VACANT),
        .bodies = bodies_section(image),
        .store = image_section(image, MODULE_STORE),
        .facts = image_section(image, MODULE_FACTS),
        .unwind = image_section(image, MODULE_UNWIND),
        .reserve = image_section(image, MODULE_RESERVE),
    };
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].p_type != PT_LOAD)
            continue;
        parts.data_segment = parts.bodies_segment;
        parts.bodies_segment = parts.store_segment;
        parts.store_segment = parts.unwind_segment;
        parts.unwind_segment = &image->segments[i];
    }
    if (!parts.stubs || !parts.header || !parts.table || !parts.vacant || !parts.bodies || !parts.store ||
        !parts.facts || !parts.unwind || !parts.reserve || !has_room_for_layout(image, &parts))
        return fail(THAW_EUNSUPPORTED,
                    "%s: Thaw's segments do not directly follow its data, or are not its last; use the small code "
                    "model and no fixed section addresses, and pack before patchelf",
                    image->file);
    *out = parts;
    return 0;
}

/* ---- Addresses ---- */

static void place_section(Elf64_Shdr *section, uint32_t type, uint64_t flags, uint64_t address, uint64_t size) {
    section->sh_type = type;
    section->sh_flags = SHF_ALLOC | flags;
    section->sh_addr = address;
    section->sh_size = size;
}

static struct extent extent_of(const struct writer *writer, uint64_t address, uint64_t size) {
    return (struct extent){(int32_t)(address - writer->parts.header->sh_addr), (uint32_t)size};
}

static struct extent section_extent(const struct writer *writer, const Elf64_Shdr *section) {
    return extent_of(writer, section->sh_addr, section->sh_size);
}

/* Tools mishandle an empty segment. */
static uint64_t bodies_size(const struct layout *layout) {
    return page_up(layout->bodies.size ? layout->bodies.size : 1);
}

/* Sections fill whole pages, so that ld.so has no page to dirty by clearing its end. */
static void place_sections(const struct writer *writer, uint64_t unwind_room) {
    const struct layout *layout = writer->layout;
    const struct module_parts *parts = &writer->parts;
    parts->vacant->sh_size = layout->bodies_address - parts->vacant->sh_addr;
    /* So that a debugger takes the symbols of packed bodies for functions, before the program runs. */
    parts->vacant->sh_flags |= layout->token_limit ? SHF_EXECINSTR : 0;
    parts->data_segment->p_memsz = section_end(parts->vacant) - parts->data_segment->p_vaddr;
    place_section(parts->bodies, SHT_PROGBITS, SHF_EXECINSTR, layout->bodies_address,
                  bodies_size(layout) + layout->open_stubs.size);
    parts->bodies->sh_addralign = IMAGE_PAGE_SIZE;
    place_section(parts->store, SHT_PROGBITS, 0, section_end(parts->bodies), layout->store.size);
    place_section(parts->facts, SHT_PROGBITS, 0, section_end(parts->store),
                  layout->facts.size + layout->linked_id.size);
    place_section(parts->unwind, SHT_PROGBITS, SHF_WRITE, page_up(section_end(parts->facts)),
                  page_up(unwind_size(layout->unwind)));
    /* Only the segment's last byte: where a section lies, gdb looks for symbols in no other file. */
    place_section(parts->reserve, SHT_NOBITS, SHF_WRITE,
                  parts->unwind->sh_addr + unwind_room + layout->joining_size + layout->zone_size - 1, 1);
}

static int assign_addresses(const struct writer *writer) {
    const struct layout *layout = writer->layout;
    const struct module_parts *parts = &writer->parts;
    uint64_t spare_slots = UNWIND_SPARE_SLOTS + layout->zone_size / ZONE_GRANULE;
    uint64_t unwind_room = page_up(unwind_size(layout->unwind) + spare_slots * UNWIND_SLOT_SIZE);
    place_sections(writer, unwind_room);
    if (section_end(parts->reserve) - image_segment(writer->image, PT_LOAD)->p_vaddr > INT32_MAX ||
        layout->store.size >= STORE_SIZE_LIMIT)
        return fail(THAW_ELIMIT, "%s: with its zone it would span more than the 2 GiB that code can reach; split it",
                    writer->image->file);

    struct linked_header header = {
        .magic = LINKED_MAGIC,
        .version = layout->version,
        .table = section_extent(writer, parts->table),
        .stubs = section_extent(writer, parts->stubs),
        .bodies = extent_of(writer, layout->bodies_address, bodies_size(layout)),
        .store = section_extent(writer, parts->store),
        .facts = extent_of(writer, parts->facts->sh_addr, layout->facts.size),
        .unwind = extent_of(writer, parts->unwind->sh_addr, unwind_room),
        .reserve = extent_of(writer, parts->unwind->sh_addr + unwind_room, layout->joining_size + layout->zone_size),
        .zone_size = layout->zone_size,
        .dictionary_size = layout->dictionary_size,
        .token_limit = layout->token_limit,
        .pinned_count = layout->pinned_count,
        .open_stubs = extent_of(writer, layout->bodies_address + bodies_size(layout), layout->open_stubs.size),
        .awake_count = layout->awake_count,
        .mapped_limit = layout->mapped_limit,
    };
    uint8_t *written = image_at(writer->image, parts->header->sh_addr, sizeof header);
    memcpy(written, &header, linked_header_size(header.version));
    store32(written + offsetof(struct linked_header, checksum),
            linked_header_checksum((struct linked_header *)written));
    return 0;
}

/* Profilers read the file's .eh_frame_hdr by name, so it is kept up to date, although the process never uses it. */
static void refresh_linkers_table(const struct writer *writer) {
    const Elf64_Shdr *section = image_section(writer->image, ".eh_frame_hdr");
    if (!section || section_file_size(section) < unwind_size(writer->layout->unwind))
        return;
    uint8_t *bytes = memset(writer->image->bytes + section->sh_offset, 0, section->sh_size);
    unwind_write(writer->layout->unwind, bytes, section->sh_addr);
}

/* ---- Dropping sections ---- */

static bool is_unwanted(const struct writer *writer, const Elf64_Shdr *section) {
    const char *name = image_section_name(writer->image, section);
    enum strip strip = writer->layout->strip;
    if (section->sh_flags & SHF_ALLOC)
        return false;
    if (!strcmp(name, UNIT_SECTION) || !strcmp(name, MODULE_PLACES))
        return true;
    if (is_one_of(name, ".debug* .zdebug* .stab* .gdb_index"))
        return strip >= STRIP_DEBUG;
    return strip == STRIP_ALL && (section->sh_type == SHT_SYMTAB || !strcmp(name, ".strtab"));
}

/* --emit-relocs leaves relocations, which go with their section and with the symbols. */
static bool is_dropped(const struct writer *writer, const Elf64_Shdr *section) {
    const struct image *image = writer->image;
    if (section->sh_type != SHT_RELA || section->sh_flags & SHF_ALLOC || section->sh_info >= image->section_count)
        return is_unwanted(writer, section);
    return is_unwanted(writer, &image->sections[section->sh_info]) ||
           is_unwanted(writer, &image->sections[section->sh_link]);
}

/* ---- The file ---- */

static void cover(Elf64_Phdr *segment, uint32_t flags, const Elf64_Shdr *first, const Elf64_Shdr *last) {
    segment->p_flags = flags;
    segment->p_offset = first->sh_offset;
    segment->p_vaddr = segment->p_paddr = first->sh_addr;
    segment->p_filesz = last->sh_offset + section_file_size(last) - first->sh_offset;
    segment->p_memsz = section_end(last) - first->sh_addr;
    segment->p_align = segment->p_type == PT_LOAD ? IMAGE_PAGE_SIZE : 4;
}

static void append_segments(const struct writer *writer) {
    const struct layout *layout = writer->layout;
    const struct module_parts *parts = &writer->parts;
    struct buffer *out = writer->out;
    pad_to(out, IMAGE_PAGE_SIZE);
    uint8_t *code = append_section(out, parts->bodies, layout->bodies, INT3);
    if (code && layout->open_stubs.size)
        memcpy(code + bodies_size(layout), layout->open_stubs.bytes, layout->open_stubs.size);
    append_section(out, parts->store, layout->store, 0);
    uint8_t *facts = append_section(out, parts->facts, layout->facts, 0);
    if (facts && layout->linked_id.size)
        memcpy(facts + layout->facts.size, layout->linked_id.bytes, layout->linked_id.size);
    pad_to(out, IMAGE_PAGE_SIZE);
    uint8_t *unwind = append_section(out, parts->unwind, (struct contents){0}, 0);
    if (unwind)
        unwind_write(layout->unwind, unwind, parts->unwind->sh_addr);
    parts->reserve->sh_offset = out->size;

    cover(parts->bodies_segment, PF_R | PF_X, parts->bodies, parts->bodies);
    cover(parts->store_segment, PF_R, parts->store, parts->facts);
    cover(parts->unwind_segment, PF_R | PF_W, parts->unwind, parts->reserve);
    cover(image_segment(writer->image, PT_GNU_EH_FRAME), PF_R | PF_W, parts->unwind, parts->unwind);
}

/* The headers, and every segment before the bodies. */
static size_t fixed_size(const struct writer *writer) {
    const struct image *image = writer->image;
    size_t size = image->header->e_phoff + image->segment_count * sizeof(Elf64_Phdr);
    for (const Elf64_Phdr *segment = image->segments; segment != writer->parts.bodies_segment; segment++)
        if (segment->p_type == PT_LOAD && segment->p_offset + segment->p_filesz > size)
            size = segment->p_offset + segment->p_filesz;
    return size;
}

static int write_file(struct writer *writer) {
    const struct image *image = writer->image;
    size_t fixed = fixed_size(writer);
    refresh_linkers_table(writer);
    for (size_t i = 1; i < image->section_count; i++)
        if (is_dropped(writer, &image->sections[i]))
            editor_drop(&writer->editor, &image->sections[i]);
    buffer_extend(writer->out, fixed);
    append_segments(writer);
    Elf64_Shdr *native = writer->layout->renames_text ? image_section(image, ".text") : NULL;
    if (native) {
        writer->parts.bodies->sh_name = native->sh_name;
        native->sh_name = editor_name(&writer->editor, MODULE_NATIVE);
    }
    return editor_finish(&writer->editor, fixed, writer->out);
}

int write_module(const struct image *image, const struct layout *layout, struct buffer *out) {
    struct writer writer = {image, layout, .out = out};
    int status = editor_open(image, &writer.editor);
    if (!status)
        status = find_parts(image, &writer.parts);
    if (!status)
        status = assign_addresses(&writer);
    if (!status)
        status = write_file(&writer);
    editor_close(&writer.editor);
    return status;
}
