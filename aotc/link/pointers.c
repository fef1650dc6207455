#include "aotc/link/pointers.h"

#include "base/error.h"

#include <stdlib.h>

static int by_address(const void *left, const void *right) {
    uint64_t a = (*(Elf64_Rela *const *)left)->r_offset, b = (*(Elf64_Rela *const *)right)->r_offset;
    return (a > b) - (a < b);
}

int pointers_open(const struct image *image, struct pointers *out) {
    *out = (struct pointers){.image = image};
    struct buffer *found = &out->relocations;
    for (size_t i = 0; i < image->section_count; i++) {
        const Elf64_Shdr *section = &image->sections[i];
        if (section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC))
            continue;
        for (size_t j = 0; j < SECTION_COUNT(section, Elf64_Rela); j++) {
            Elf64_Rela *relocation = &SECTION_ITEMS(image, section, Elf64_Rela)[j];
            if (ELF64_R_TYPE(relocation->r_info) == R_X86_64_RELATIVE)
                buffer_append(found, &relocation, sizeof(Elf64_Rela *));
        }
    }
    if (found->size)
        qsort(found->bytes, BUFFER_COUNT(found, Elf64_Rela *), sizeof(Elf64_Rela *), by_address);
    return found->failed ? fail_out_of_memory() : 0;
}

static Elf64_Rela *relocation_at(const struct pointers *pointers, uint64_t address) {
    const struct buffer *all = &pointers->relocations;
    const Elf64_Rela *wanted = &(Elf64_Rela){.r_offset = address};
    Elf64_Rela **found =
        all->size ? bsearch(&wanted, all->bytes, BUFFER_COUNT(all, Elf64_Rela *), sizeof *found, by_address) : NULL;
    return found ? *found : NULL;
}

bool pointers_read(const struct pointers *pointers, uint64_t address, size_t count, void *words) {
    const uint8_t *in_place = image_at(pointers->image, address, 8 * count);
    for (size_t i = 0; in_place && i < count; i++) {
        const Elf64_Rela *relocation = relocation_at(pointers, address + 8 * i);
        store64((uint8_t *)words + 8 * i, relocation ? (uint64_t)relocation->r_addend : load64(in_place + 8 * i));
    }
    return in_place || !count;
}

bool pointers_write(const struct pointers *pointers, uint64_t address, size_t count, const void *words) {
    uint8_t *in_place = image_at(pointers->image, address, 8 * count);
    for (size_t i = 0; in_place && i < count; i++) {
        uint64_t value = load64((const uint8_t *)words + 8 * i);
        Elf64_Rela *relocation = relocation_at(pointers, address + 8 * i);
        if (relocation)
            relocation->r_addend = (int64_t)value;
        store64(in_place + 8 * i, value);
    }
    return in_place || !count;
}

/*
 * A RELR word is an address, or if it is odd a bitmap of the 63 words that follow. Only bits change, so the table keeps
 * its size, and the change can be undone. Returns how many of the pointers it covers. `relocated` may be NULL.
 */
static size_t walk_relr(const struct image *image, uint64_t first, size_t stride, size_t count, bool *relocated) {
    const Elf64_Shdr *section = image_section(image, ".relr.dyn");
    size_t covered = 0, size = section && image->header->e_type == ET_DYN ? section_file_size(section) : 0;
    uint64_t address = 0;
    for (size_t at = 0; at + 8 <= size; at += 8) {
        uint8_t *bytes = image->bytes + section->sh_offset + at;
        uint64_t word = load64(bytes);
        bool is_bitmap = word & 1;
        address = is_bitmap ? address : word;
        for (unsigned bit = 1; bit <= (is_bitmap ? 63 : 1); bit++, address += 8) {
            uint64_t index = (address - first) / stride;
            if ((address - first) % stride || index >= count)
                continue;
            covered++;
            if (relocated && is_bitmap)
                word = (word & ~(UINT64_C(1) << bit)) | (uint64_t)relocated[index] << bit;
            else if (relocated)
                relocated[index] = true;
        }
        store64(bytes, word);
    }
    return covered;
}

bool pointers_are_optional(const struct pointers *pointers, uint64_t first, size_t stride, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (relocation_at(pointers, first + i * stride))
            return false;
    return walk_relr(pointers->image, first, stride, count, NULL) == count;
}

void pointers_select(const struct pointers *pointers, uint64_t first, size_t stride, size_t count, bool *relocated) {
    walk_relr(pointers->image, first, stride, count, relocated);
}
