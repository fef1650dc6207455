#include "debug/parcels.h"

#include "format/limits.h"
#include "format/parcel_lines.h"

#include <stdlib.h>
#include <zlib.h>

struct parcel_member {
    const struct parcel_lines *lines; /* NULL if it has none */
    const struct method *method;
    uint32_t ordinal;
};

static struct parcel_member read_trailer(const struct inferior *inferior, struct span code) {
    uintptr_t place = code.end - sizeof(struct lines_trailer);
    struct lines_trailer trailer = PEEK(inferior, (const struct lines_trailer *)(place > code.start ? place : 0));
    uintptr_t lines = trailer.magic == LINES_MAGIC ? place + (uintptr_t)(intptr_t)trailer.distance : 0;
    return (struct parcel_member){(const struct parcel_lines *)lines, .ordinal = trailer.ordinal};
}

bool has_parcel_lines(const struct inferior *inferior, const struct function *function) {
    return read_trailer(inferior, function->code).lines;
}

static bool read_lines(const struct inferior *inferior, const struct parcel_lines *lines, struct dwarf *out) {
    struct parcel_lines header = PEEK(inferior, lines);
    struct buffer stored = {0}, joined = {0};
    uLongf size = 0;
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        size += header.sizes[i];
    bool is_read = size < UINT32_MAX && size / BEST_DEFLATE_RATIO <= header.stored_size &&
                   buffer_make_room(&stored, header.stored_size) &&
                   inferior_read(inferior, (uintptr_t)(lines + 1), stored.bytes, stored.size) &&
                   buffer_extend(&joined, size) && uncompress(joined.bytes, &size, stored.bytes, stored.size) == Z_OK;
    for (size_t i = 0, start = 0; is_read && i < DWARF_SECTION_COUNT; start += header.sizes[i++])
        buffer_append(&out->sections[i], joined.bytes + start, header.sizes[i]);
    buffer_free(&stored);
    buffer_free(&joined);
    return is_read;
}

/* The members are of one parcel. */
static void describe_parcel(const struct inferior *inferior, const struct parcel_member *members, size_t count,
                            struct symbol_file *file) {
    struct relocation_plan plan = {.homes_start = lines_home(0), .homes_end = UINT64_MAX};
    struct function function;
    for (const struct parcel_member *member = members; member < members + count; member++) {
        if (!inferior_function(inferior, member->method, 0, &function))
            continue;
        symbol_file_add_function(file, inferior, &function, inferior_block(inferior, member->method));
        struct move move = {lines_home(member->ordinal), function.code.end - function.code.start, function.code.start};
        buffer_append(&plan.moves, &move, sizeof move);
    }
    if (!read_lines(inferior, members->lines, &file->dwarf) || !dwarf_relocate(&file->dwarf, &plan))
        dwarf_free(&file->dwarf);
    buffer_free(&plan.moves);
}

static int compare_members(const void *left, const void *right) {
    const struct parcel_member *a = left, *b = right;
    return (a->lines > b->lines) - (a->lines < b->lines);
}

void describe_parcels(const struct inferior *inferior, const struct table *module,
                      void (*take)(void *user, struct symbol_file *file), void *user) {
    struct buffer found = {0};
    FOR_EACH_STATE (method, inferior, module) {
        struct function function;
        if (!inferior_function(inferior, method, 0, &function))
            continue;
        struct parcel_member member = read_trailer(inferior, function.code);
        member.method = method;
        if (member.lines)
            buffer_append(&found, &member, sizeof member);
    }
    struct parcel_member *members = BUFFER_ITEMS(&found, struct parcel_member);
    size_t count = BUFFER_COUNT(&found, struct parcel_member);
    if (count)
        qsort(members, count, sizeof *members, compare_members);
    for (size_t first = 0, end = 1; first < count; end++) {
        if (end < count && members[end].lines == members[first].lines)
            continue;
        struct symbol_file file = {0};
        describe_parcel(inferior, members + first, end - first, &file);
        take(user, &file);
        first = end;
    }
    buffer_free(&found);
}
