#include "cli/symbolize/lines.h"

#include "cli/symbolize/target.h"

#include <dwarf.h>

enum { DEPTH_LIMIT = 1000 };

struct unit_range {
    struct span span;
    Dwarf_Die unit;
};

/* Linkers put the code that they discard at 0 or 1, where it would cover other code. */
static bool is_kept(Dwarf_Addr start) {
    return start > 1;
}

struct line_index index_lines(Dwarf *dwarf) {
    struct line_index index = {dwarf, {0}};
    Dwarf_Die unit, split_unit;
    uint8_t type;
    for (Dwarf_CU *at = NULL; dwarf && !dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, &split_unit);) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;) {
            struct unit_range range = {{start, end}, type == DW_UT_skeleton && split_unit.addr ? split_unit : unit};
            if (is_kept(start) && start < end)
                buffer_append(&index.units, &range, sizeof range);
        }
    }
    sort_spans(&index.units, sizeof(struct unit_range));
    return index;
}

static bool holds(Dwarf_Die *entry, uint64_t address) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        if (is_kept(start) && start <= address && address < end)
            return true;
    return false;
}

/* Appends the entries of the functions under `parent` that hold the address. A function may be defined within a
 * namespace, a class or another function, none of which holds it. */
static bool find_functions(Dwarf_Die *parent, uint64_t address, unsigned depth, struct buffer *functions) {
    Dwarf_Die entry;
    for (int end = depth > DEPTH_LIMIT || dwarf_child(parent, &entry); !end; end = dwarf_siblingof(&entry, &entry)) {
        int tag = dwarf_tag(&entry);
        bool is_found = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && holds(&entry, address);
        if (is_found)
            buffer_append(functions, &entry, sizeof entry);
        if (find_functions(&entry, address, depth + 1, functions) || is_found)
            return true;
    }
    return false;
}

static const char *text_of(Dwarf_Die *entry, unsigned name) {
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}));
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &(Dwarf_Attribute){0}), &number);
    return number;
}

static struct source_place place_of_call(Dwarf_Die *unit, Dwarf_Die *inlined) {
    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(unit, &files, NULL);
    return (struct source_place){.file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL),
                                 .line = (unsigned)number_of(inlined, DW_AT_call_line)};
}

static struct source_place place_of_address(Dwarf_Die *unit, uint64_t address) {
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line = 0;
    dwarf_lineno(row, &line);
    return (struct source_place){.file = dwarf_linesrc(row, NULL, NULL), .line = (unsigned)line};
}

bool find_places(const struct line_index *index, uint64_t address, struct buffer *places) {
    struct unit_range *range = find_span(&index->units, sizeof *range, address);
    if (!range)
        return false;
    struct buffer found = {0};
    find_functions(&range->unit, address, 0, &found);
    Dwarf_Die *functions = BUFFER_ITEMS(&found, Dwarf_Die);
    /* With only line tables, a function that inlines nothing has no entry. */
    size_t count = BUFFER_COUNT(&found, Dwarf_Die);
    for (size_t i = 0; i < larger(count, 1); i++) {
        struct source_place place =
            i + 1 < count ? place_of_call(&range->unit, &functions[i + 1]) : place_of_address(&range->unit, address);
        place.folder = text_of(&range->unit, DW_AT_comp_dir);
        if (count && !(place.function = text_of(&functions[i], DW_AT_linkage_name)))
            place.function = text_of(&functions[i], DW_AT_name);
        buffer_append(places, &place, sizeof place);
    }
    buffer_free(&found);
    return true;
}
