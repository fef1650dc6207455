/*
 * An executable or shared library, whole in memory, to be read and patched by address. libelf thinks in sections and
 * lays files out anew; the link step must leave every loaded byte where the linker put it.
 */
#ifndef THAW_FORMAT_IMAGE_H
#define THAW_FORMAT_IMAGE_H

#include "base/bytes.h"

#include <elf.h>

enum { IMAGE_PAGE_SIZE = 4096 };

/* Everything points into `bytes`. The contents of sections and of loaded segments have been checked to lie there. */
struct image {
    const char *file;
    uint8_t *bytes;
    size_t size;
    Elf64_Ehdr *header;
    Elf64_Phdr *segments;
    Elf64_Shdr *sections;
    size_t segment_count, section_count;
};

/* Whether the bytes begin like an executable or a shared library, for any machine. */
bool image_has_magic(const void *bytes, size_t size);

/* Borrows `file`, which is for messages, and `bytes`, which are aligned as by malloc. There is nothing to close. */
int image_open(const char *file, uint8_t *bytes, size_t size, struct image *out);

/* The same for a separate debug file, whose segments may lie outside it. Do not use image_at() on one. */
int image_open_debug_file(const char *file, uint8_t *bytes, size_t size, struct image *out);

const char *image_section_name(const struct image *image, const Elf64_Shdr *section);

/* The first of that name or type; NULL if there is none. */
Elf64_Shdr *image_section(const struct image *image, const char *name);
Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

/* How many bytes of the file the section holds, from image->bytes + sh_offset. */
static inline size_t section_file_size(const Elf64_Shdr *section) {
    return section->sh_type == SHT_NOBITS || section->sh_type == SHT_NULL ? 0 : section->sh_size;
}

static inline bool section_holds(const Elf64_Shdr *section, uint64_t address, uint64_t size) {
    return size <= section->sh_size && address - section->sh_addr <= section->sh_size - size;
}

/* A table of symbols, relocations or dynamic tags as an array of `type`, and the number of its items. */
#define SECTION_ITEMS(image, section, type) ((type *)((image)->bytes + (section)->sh_offset))
#define SECTION_COUNT(section, type) ((section)->sh_size / sizeof(type))

/* The file's bytes that are loaded at the address; NULL unless it has all `size`, and none is of a header. */
uint8_t *image_at(const struct image *image, uint64_t address, uint64_t size);

/* Reports that the file is damaged, and how. */
void image_set_damage(const struct image *image, const char *what);
#define image_damaged(image, what) (image_set_damage(image, what), THAW_EFORMAT)

#endif
