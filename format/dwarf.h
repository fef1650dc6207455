/* The sections of DWARF that go with code when it moves. Indexes of names and addresses are left behind: a debugger
 * makes its own. */
#ifndef THAW_FORMAT_DWARF_H
#define THAW_FORMAT_DWARF_H

#include <string.h>

/* clang-format off */
#define DWARF_SECTIONS(X) \
    X(info) X(abbrev) X(types) X(str) X(str_offsets) X(line) X(line_str) \
    X(addr) X(ranges) X(rnglists) X(loc) X(loclists) X(macro) X(macinfo)
/* clang-format on */

enum dwarf_section {
#define X(name) DWARF_##name,
    DWARF_SECTIONS(X)
#undef X
        DWARF_SECTION_COUNT
};

static inline const char *dwarf_section_name(enum dwarf_section section) {
#define X(name) ".debug_" #name,
    static const char names[][20] = {DWARF_SECTIONS(X)};
#undef X
    return names[section];
}

/* DWARF_SECTION_COUNT for any other section. */
static inline enum dwarf_section dwarf_section_named(const char *name) {
    enum dwarf_section section = 0;
    while (section < DWARF_SECTION_COUNT && strcmp(name, dwarf_section_name(section)) != 0)
        section++;
    return section;
}

#endif
