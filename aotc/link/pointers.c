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
