/* A linked module's debug information, read from its file and corrected for bodies that have moved. */
#include "debug/dwarf.h"
#include "format/linked_file.h"
#include "tests/fuzz/fuzz.h"

/* The seeds' code lies among these homes, of which every other one has a move. */
enum { FIRST_HOME = 0x1000, HOME_SIZE = 0x40, HOMES_END = 0x4000 };

static void relocate(struct dwarf *dwarf, bool is_duplicate) {
    struct relocation_plan plan = {
        .homes_start = FIRST_HOME, .homes_end = HOMES_END, .bias = 1 << 20, .is_duplicate = is_duplicate};
    for (uint64_t home = FIRST_HOME; home < HOMES_END; home += 2 * HOME_SIZE)
        buffer_append(&plan.moves, &(struct move){home, HOME_SIZE, home << 8}, sizeof(struct move));
    bool is_done = dwarf_relocate(dwarf, &plan);
    assert(is_done);
    buffer_free(&plan.moves);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct image image;
    struct linked_header header;
    const Elf64_Shdr *section =
        image_open("input", (uint8_t *)bytes, size, &image) ? NULL : image_section(&image, MODULE_HEADER);
    if (!section || section_file_size(section) < sizeof header)
        return 0;
    memcpy(&header, bytes + section->sh_offset, sizeof header);
    struct dwarf dwarf = {0};
    if (dwarf_read_file(file_of(bytes, size), &header, &dwarf, &(uint64_t){0})) {
        relocate(&dwarf, false);
        relocate(&dwarf, true);
    }
    dwarf_free(&dwarf);
    return 0;
}
