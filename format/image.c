#include "format/image.h"

#include "base/error.h"

#include <string.h>

bool image_has_magic(const void *bytes, size_t size) {
    const uint8_t *start = bytes;
    size_t type = offsetof(Elf64_Ehdr, e_type);
    return size > type && !memcmp(start, ELFMAG, SELFMAG) && (start[type] == ET_EXEC || start[type] == ET_DYN);
}

void image_set_damage(const struct image *image, const char *what) {
    set_failure("%s: cut or damaged: %s; link it again", image->file, what);
}

static bool in_file(const struct image *image, uint64_t offset, uint64_t size) {
    return offset <= image->size && size <= image->size - offset;
}

static bool is_table(const struct image *image, uint64_t offset, uint64_t size) {
    return offset % 8 == 0 && in_file(image, offset, size);
}

static bool overlaps(uint64_t offset, uint64_t size, uint64_t other, uint64_t other_size) {
    return size && other_size && offset < other + other_size && other < offset + size;
}

/* Contents are rewritten in place, which must not undo what has been checked of the headers. */
static bool overlaps_headers(const struct image *image, uint64_t offset, uint64_t size) {
    return overlaps(offset, size, 0, sizeof(Elf64_Ehdr)) ||
           overlaps(offset, size, image->header->e_phoff, image->segment_count * sizeof(Elf64_Phdr)) ||
           overlaps(offset, size, image->header->e_shoff, image->section_count * sizeof(Elf64_Shdr));
}

static bool overlaps_headers_or_names(const struct image *image, uint64_t offset, uint64_t size) {
    const Elf64_Shdr *names = &image->sections[image->header->e_shstrndx];
    return overlaps_headers(image, offset, size) || overlaps(offset, size, names->sh_offset, names->sh_size);
}

static int open_segments(struct image *image) {
    const Elf64_Ehdr *header = image->header;
    if (header->e_phentsize != sizeof(Elf64_Phdr) ||
        !is_table(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return image_damaged(image, "its program headers lie outside it");
    image->segments = (Elf64_Phdr *)(image->bytes + header->e_phoff);
    image->segment_count = header->e_phnum;
    return 0;
}

static int check_segments(const struct image *image) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && !in_file(image, segment->p_offset, segment->p_filesz))
            return image_damaged(image, "a segment lies outside it");
    }
    return 0;
}

static bool is_sound_section(const struct image *image, const Elf64_Shdr *section, const Elf64_Shdr *names) {
    uint32_t type = section->sh_type;
    uint64_t alignment = section->sh_addralign;
    if (section->sh_name >= names->sh_size || section->sh_link >= image->section_count || alignment & (alignment - 1))
        return false;
    if (type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_RELA || type == SHT_DYNAMIC)
        return is_table(image, section->sh_offset, section->sh_size);
    return type == SHT_NOBITS || in_file(image, section->sh_offset, section->sh_size);
}

static int open_sections(struct image *image) {
    const Elf64_Ehdr *header = image->header;
    if (!header->e_shnum || header->e_shnum >= SHN_LORESERVE)
        return fail(THAW_EUNSUPPORTED, "%s: has no section headers, or too many; use the file as it was linked",
                    image->file);
    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum ||
        !is_table(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return image_damaged(image, "its section headers lie outside it");
    image->sections = (Elf64_Shdr *)(image->bytes + header->e_shoff);
    image->section_count = header->e_shnum;
    const Elf64_Shdr *names = &image->sections[header->e_shstrndx];
    if (names->sh_type != SHT_STRTAB || !is_sound_section(image, names, names) ||
        image->bytes[names->sh_offset + names->sh_size - 1])
        return image_damaged(image, "its sections have no names");
    if (overlaps_headers(image, names->sh_offset, names->sh_size) ||
        overlaps(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), header->e_phoff,
                 header->e_phnum * sizeof(Elf64_Phdr)) ||
        header->e_shoff < sizeof *header || header->e_phoff < sizeof *header)
        return image_damaged(image, "its headers overlap");
    for (const Elf64_Shdr *section = image->sections; section < image->sections + image->section_count; section++) {
        if (!is_sound_section(image, section, names))
            return image_damaged(image, "a section lies outside it");
        if (section != names && overlaps_headers_or_names(image, section->sh_offset, section_file_size(section)))
            return image_damaged(image, "a section overlaps its headers");
    }
    return 0;
}

static int open_file(const char *file, uint8_t *bytes, size_t size, bool is_loadable, struct image *out) {
    struct image image = {.file = file, .bytes = bytes, .size = size, .header = (Elf64_Ehdr *)bytes};
    if (!image_has_magic(bytes, size))
        return fail(THAW_EFORMAT, "%s: not an executable or a shared library; name one that thaw-cc linked", file);
    if (size < sizeof(Elf64_Ehdr))
        return image_damaged(&image, "it ends within its header");
    if (bytes[EI_CLASS] != ELFCLASS64 || bytes[EI_DATA] != ELFDATA2LSB || image.header->e_machine != EM_X86_64)
        return fail(THAW_EUNSUPPORTED, "%s: not for x86-64, the only machine that Thaw manages; build it for that",
                    file);
    int status = open_segments(&image);
    if (!status && is_loadable)
        status = check_segments(&image);
    if (!status)
        status = open_sections(&image);
    if (!status)
        *out = image;
    return status;
}

int image_open(const char *file, uint8_t *bytes, size_t size, struct image *out) {
    return open_file(file, bytes, size, true, out);
}

int image_open_debug_file(const char *file, uint8_t *bytes, size_t size, struct image *out) {
    return open_file(file, bytes, size, false, out);
}

const char *image_section_name(const struct image *image, const Elf64_Shdr *section) {
    return (const char *)image->bytes + image->sections[image->header->e_shstrndx].sh_offset + section->sh_name;
}

Elf64_Shdr *image_section(const struct image *image, const char *name) {
    for (size_t i = 1; i < image->section_count; i++)
        if (i != image->header->e_shstrndx && !strcmp(image_section_name(image, &image->sections[i]), name))
            return &image->sections[i];
    return NULL;
}

Elf64_Phdr *image_segment(const struct image *image, uint32_t type) {
    for (size_t i = 0; i < image->segment_count; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}

uint8_t *image_at(const struct image *image, uint64_t address, uint64_t size) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t offset = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && size <= segment->p_filesz && offset <= segment->p_filesz - size)
            return overlaps_headers_or_names(image, segment->p_offset + offset, size)
                       ? NULL
                       : image->bytes + segment->p_offset + offset;
    }
    return NULL;
}
