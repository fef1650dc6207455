#include "format/slim_object.h"

#include "format/object.h"

enum { BITCODE_SECTION = 1, NAMES_SECTION, SLIM_SECTION_COUNT };

bool is_slim_object(const void *bytes, size_t size) {
    const uint8_t *start = bytes;
    return size >= sizeof(struct slim_start) && object_has_magic(start, size) &&
           (uint16_t)load32(start + offsetof(Elf64_Ehdr, e_shnum)) == SLIM_SECTION_COUNT &&
           bitcode_has_magic(start + sizeof(Elf64_Ehdr), size - sizeof(Elf64_Ehdr));
}

struct reader unwrap_bitcode(const void *bytes, size_t size) {
    struct reader whole = reader_over(bytes, size), sections = whole;
    if (!is_slim_object(bytes, size))
        return whole;
    read_bytes(&sections, load64(whole.at + offsetof(Elf64_Ehdr, e_shoff)));
    read_bytes(&sections, BITCODE_SECTION * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_size));
    /* In a file that was cut short, LLVM is left to report the damage. */
    uint64_t stated = read64(&sections), rest = size - sizeof(Elf64_Ehdr);
    return reader_over(whole.at + sizeof(Elf64_Ehdr), stated && stated < rest ? stated : rest);
}

void wrap_bitcode(const struct buffer *bitcode, struct buffer *out) {
    static const char names[] = "\0" LTO_SECTION "\0.shstrtab";
    uint64_t names_offset = sizeof(Elf64_Ehdr) + bitcode->size;
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_REL,
                         .e_machine = EM_X86_64,
                         .e_version = EV_CURRENT,
                         .e_shoff = align_up(names_offset + sizeof names, sizeof(uint64_t)),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = SLIM_SECTION_COUNT,
                         .e_shstrndx = NAMES_SECTION};
    Elf64_Shdr sections[SLIM_SECTION_COUNT] = {
        [BITCODE_SECTION] = {1, SHT_PROGBITS, SHF_EXCLUDE, .sh_offset = sizeof header, .sh_size = bitcode->size},
        [NAMES_SECTION] = {1 + sizeof LTO_SECTION, SHT_STRTAB, .sh_offset = names_offset, .sh_size = sizeof names}};
    buffer_append(out, &header, sizeof header);
    buffer_append(out, bitcode->bytes, bitcode->size);
    buffer_append(out, names, sizeof names);
    buffer_append(out, &(uint64_t){0}, header.e_shoff - names_offset - sizeof names);
    buffer_append(out, sections, sizeof sections);
}
