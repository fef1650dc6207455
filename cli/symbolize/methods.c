#include "cli/symbolize/methods.h"

#include "base/error.h"
#include "cli/symbolize/target.h"
#include "debug/elf.h"
#include "debug/parcels.h"

/* Takes the symbols over. Returns NULL if memory ran out. */
static struct code_group *add_group(struct methods *methods, struct symbol_file *symbols) {
    size_t index = BUFFER_COUNT(&methods->groups, struct code_group);
    struct code_group *group = BUFFER_PUSH(&methods->groups, struct code_group);
    if (!group) {
        symbol_file_free(symbols);
        return NULL;
    }
    group->symbols = *symbols;
    symbols = &group->symbols;
    if (symbols->dwarf.sections[DWARF_info].size && symbol_file_write(symbols, &group->image)) {
        group->elf = elf_memory((char *)group->image.bytes, group->image.size);
        group->lines = index_lines(dwarf_begin_elf(group->elf, DWARF_C_READ, NULL));
    }
    if (symbols->strings.failed || symbols->symbols.failed) {
        methods->code.failed = true;
        return NULL;
    }
    FOR_EACH (const struct code_symbol, symbol, &symbols->symbols) {
        struct named_code code = {{symbol->start, symbol->start + symbol->size},
                                  (char *)symbols->strings.bytes + symbol->name,
                                  symbol->is_stub,
                                  index};
        if (symbol->size)
            buffer_append(&methods->code, &code, sizeof code);
    }
    return group;
}

static void add_parcel(void *methods, struct symbol_file *symbols) {
    add_group(methods, symbols);
}

static void add_moves(const struct inferior *inferior, const struct table *table, struct code_group *group) {
    struct buffer moves = {0};
    describe_moves(inferior, table, &moves);
    FOR_EACH (const struct move, move, &moves) {
        struct moved_body body = {{move->address, move->address + move->size}, move->home};
        buffer_append(&group->moves, &body, sizeof body);
    }
    sort_spans(&group->moves, sizeof(struct moved_body));
    buffer_free(&moves);
}

static void add_table(const struct inferior *inferior, const struct table *table, struct methods *methods) {
    struct symbol_file symbols = {0};
    uintptr_t header = (uintptr_t)PEEK(inferior, &table->header);
    describe_code(&symbols, inferior, table);
    if (header)
        describe_mapped_code(&symbols, inferior, table);
    else
        describe_source(&symbols, inferior, table, NULL);
    struct code_group *group = add_group(methods, &symbols);
    if (group && (group->header = header))
        add_moves(inferior, table, group);
    describe_parcels(inferior, table, add_parcel, methods);
}

struct zone_reader {
    const struct inferior *inferior;
    struct symbol_file frames;
};

static void add_frames(void *user, const struct method *method) {
    struct zone_reader *reader = user;
    struct function function;
    for (uint32_t i = 0; inferior_function(reader->inferior, method, i, &function); i++)
        symbol_file_add_function(&reader->frames, reader->inferior, &function, function.code);
}

static void add_zone(const struct inferior *inferior, const struct space *space, struct methods *methods) {
    struct zone zone = {PEEK(inferior, &space->zone.span), PEEK(inferior, &space->has_freed_code), {0}};
    struct zone_reader reader = {inferior, .frames.symbols = {0}};
    inferior_each_in_zone(inferior, space, add_frames, &reader);
    /* libdwfl adds a module's start to its file's addresses. */
    if (symbol_file_write(&reader.frames, &zone.image))
        ((Elf64_Shdr *)(zone.image.bytes + sizeof(Elf64_Ehdr)))[SECTION_FRAMES].sh_addr = -zone.span.start;
    symbol_file_free(&reader.frames);
    buffer_append(&methods->zones, &zone, sizeof zone);
    methods->zones.failed |= zone.image.failed;
}

int read_methods(const struct inferior *inferior, struct methods *out) {
    struct buffer tables = list_tables(inferior);
    FOR_EACH (const struct table *, table, &tables)
        add_table(inferior, *table, out);
    bool has_failed = tables.failed;
    buffer_free(&tables);
    FOR_EACH_SPACE (space, inferior)
        add_zone(inferior, space, out);
    sort_spans(&out->code, sizeof(struct named_code));
    sort_spans(&out->zones, sizeof(struct zone));
    return has_failed || out->groups.failed || out->code.failed || out->zones.failed ? fail_out_of_memory() : 0;
}

void free_methods(struct methods *methods) {
    FOR_EACH (struct code_group, group, &methods->groups) {
        buffer_free(&group->lines.units);
        dwarf_end(group->lines.dwarf);
        elf_end(group->elf);
        buffer_free(&group->image);
        buffer_free(&group->moves);
        symbol_file_free(&group->symbols);
    }
    FOR_EACH (struct zone, zone, &methods->zones)
        buffer_free(&zone->image);
    buffer_free(&methods->groups);
    buffer_free(&methods->code);
    buffer_free(&methods->zones);
}
