#include "debug/describe.h"

#include "debug/parcels.h"
#include "format/eh_frame.h"
#include "loader/link/dwarf.h"
#include "loader/module/module.h"

#include <stdlib.h>

/* ---- Modules ---- */

struct table_list {
    const struct inferior *inferior;
    struct buffer tables;
};

static void note_owner(void *user, const struct method *method) {
    struct table_list *list = user;
    buffer_append64(&list->tables, (uintptr_t)inferior_heap_at(list->inferior, PEEK(list->inferior, &method->table)));
}

static int compare_addresses(const void *left, const void *right) {
    return (load64(left) > load64(right)) - (load64(left) < load64(right));
}

/* The pager has no list of loaded modules. */
struct buffer list_tables(const struct inferior *inferior) {
    enum { LINKED_LIMIT = 1 << 16 };
    struct table_list list = {inferior, {0}};
    inferior_each_resident(inferior, note_owner, &list);
    const struct table *module = inferior_heap_at(inferior, PEEK(inferior, &inferior->runtime.pager->linked));
    for (size_t i = 0; module && i < LINKED_LIMIT; i++) {
        buffer_append64(&list.tables, (uintptr_t)module);
        module = inferior_heap_at(inferior, PEEK(inferior, &module->next));
    }
    uintptr_t *tables = BUFFER_ITEMS(&list.tables, uintptr_t);
    size_t count = BUFFER_COUNT(&list.tables, uintptr_t), kept = 0;
    if (count)
        qsort(tables, count, sizeof *tables, compare_addresses);
    for (size_t i = 0; i < count; i++)
        if (!kept || tables[i] != tables[kept - 1])
            tables[kept++] = tables[i];
    list.tables.size = kept * sizeof *tables;
    return list.tables;
}

/* ---- Names and unwind records ---- */

/* NULL in a linked module, until the method is first paged in. */
static const struct method *method_at(const struct inferior *inferior, const struct table *copy, uint32_t index) {
    uint64_t arg = PEEK(inferior, &copy->entries[index].arg);
    return arg & 1 ? NULL : inferior_heap_at(inferior, (heap_ref)arg);
}

static struct span part_of(const struct inferior *inferior, const struct table *copy, enum table_part part) {
    uintptr_t start = PEEK(inferior, &copy->space->parts[part].span.start) + copy->parts[part].offset;
    return (struct span){start, start + copy->parts[part].size};
}

static struct span stubs_of(const struct inferior *inferior, const struct table *copy) {
    if (copy->header) {
        /* Of sections that overlap, gdb takes the lowest: this one, rather than the module's own. */
        struct span stubs = inferior_extent(inferior, copy->header, &copy->header->stubs);
        return (struct span){stubs.start - 1, stubs.end};
    }
    return part_of(inferior, copy, PART_STUBS);
}

static void describe_stubs(struct symbol_file *file, const struct inferior *inferior, const struct table *module) {
    struct table copy = PEEK(inferior, module);
    struct span stubs = stubs_of(inferior, &copy);
    for (uint32_t i = 0; i < copy.method_count; i++) {
        const struct method *method = method_at(inferior, &copy, i);
        uintptr_t stub =
            method ? PEEK(inferior, &method->stub)
                   : (uintptr_t)copy.entries + (uintptr_t)linked_arg_stub(PEEK(inferior, &copy.entries[i].arg));
        struct inferior_name name = inferior_method_name(inferior, module, i);
        if (name.text && span_holds(stubs, stub))
            symbol_file_add_stub(file, inferior, name, stub, stubs);
    }
}

void describe_code(struct symbol_file *file, const struct inferior *inferior, const struct table *module) {
    describe_stubs(file, inferior, module);
    FOR_EACH_STATE (method, inferior, module) {
        struct function function;
        for (uint32_t i = 0; inferior_function(inferior, method, i, &function); i++)
            if (!has_parcel_lines(inferior, &function))
                symbol_file_add_function(file, inferior, &function, inferior_block(inferior, method));
    }
}

/* ---- The bodies that a module was built with ---- */

struct built_body {
    const struct method *as_built; /* holds its record, once a tier has renewed the method: see pagein/hosted/renew.c */
    const struct method *holder;   /* of its block; NULL if it is in no zone */
};

/* A tier's body has its CIE among its parcel's constants, and not the module's. */
static bool has_built_unwind_record(const struct inferior *inferior, const struct table *copy,
                                    const struct method *method) {
    struct function function;
    uint8_t fde[FDE_MIN_SIZE];
    if (!inferior_function(inferior, method, 0, &function) || !inferior_read(inferior, function.fde, fde, sizeof fde))
        return false;
    uintptr_t cie = fde_cie(fde, function.fde);
    return copy->header ? cie < inferior_extent(inferior, copy->header, &copy->header->reserve).start
                        : span_holds(part_of(inferior, copy, PART_CONSTANTS), cie);
}

static bool holds_built_body(const struct inferior *inferior, const struct table *copy, const struct method *method,
                             const struct method *as_built) {
    struct record_ref record = PEEK(inferior, &method->record);
    if (record.kind == RECORD_BORROWED)
        return inferior_heap_at(inferior, record.place) == as_built;
    return !as_built || (PEEK(inferior, &method->code_size) == PEEK(inferior, &as_built->code_size) &&
                         has_built_unwind_record(inferior, copy, method));
}

/* Returns one for each method, to be freed; NULL if memory ran out. A call may still run in a superseded one. */
static struct built_body *find_built_bodies(const struct inferior *inferior, const struct table *module) {
    struct table copy = PEEK(inferior, module);
    struct built_body *bodies = calloc((size_t)copy.method_count + 1, sizeof *bodies);
    if (!bodies)
        return NULL;
    FOR_EACH_STATE (method, inferior, module)
        if (!PEEK(inferior, &method->stub))
            bodies[smaller(PEEK(inferior, &method->index), copy.method_count)].as_built = method;
    FOR_EACH_STATE (method, inferior, module) {
        struct built_body *body = &bodies[smaller(PEEK(inferior, &method->index), copy.method_count)];
        if (inferior_block(inferior, method).start && holds_built_body(inferior, &copy, method, body->as_built))
            body->holder = method;
    }
    return bodies;
}

static uintptr_t address_in_zone(const struct inferior *inferior, struct built_body body) {
    return inferior_block(inferior, body.holder).start;
}

/* Where `thaw pack` put a body that it kept mapped, or the linker put it; 0 if it is packed. `store` starts empty. */
static uintptr_t mapped_body(const struct inferior *inferior, const struct table *copy, uint32_t index,
                             struct built_body body, struct buffer *store) {
    const struct method *method = body.as_built ? body.as_built : method_at(inferior, copy, index);
    uint64_t arg = PEEK(inferior, &copy->entries[index].arg);
    if (method ? PEEK(inferior, &method->record).kind != RECORD_MAPPED : linked_arg_is_packed(arg))
        return 0;
    struct span span = inferior_extent(inferior, copy->header, &copy->header->store);
    if (!store->size && buffer_extend(store, span.end - span.start))
        inferior_read(inferior, span.start, store->bytes, store->size);
    size_t place = method ? PEEK(inferior, &method->record).place : linked_arg_record(arg);
    struct body_view view;
    return place < store->size &&
                   record_read_mapped(store->bytes + place, store->size - place, (uintptr_t)copy->entries, index, &view)
               ? view.place.code.address
               : 0;
}

void describe_mapped_code(struct symbol_file *file, const struct inferior *inferior, const struct table *module) {
    struct table copy = PEEK(inferior, module);
    struct built_body *bodies = find_built_bodies(inferior, module);
    struct buffer store = {0};
    for (uint32_t i = 0; bodies && i < copy.method_count; i++) {
        struct function function = {.code.start = mapped_body(inferior, &copy, i, bodies[i], &store)};
        function.code.end = function.code.start + inferior_fact(inferior, copy.header, i, &function.name).code_size;
        if (function.code.start && function.name.text)
            symbol_file_add_function(file, inferior, &function, function.code);
    }
    buffer_free(&store);
    free(bodies);
}

/* ---- Debug information ---- */

static void add_move(struct relocation_plan *plan, uint64_t home, uint64_t size, uint64_t address) {
    if (address)
        buffer_append(&plan->moves, &(struct move){home, size, address}, sizeof(struct move));
}

static bool read_loaded(const struct inferior *inferior, const struct table *copy, const struct built_body *bodies,
                        struct dwarf *dwarf, struct relocation_plan *plan) {
    const struct piece_extras *extras = PEEK(inferior, &((const struct piece *)copy->user)->extras);
    const struct kept_dwarf *kept = PEEK(inferior, &extras->dwarf);
    if (!kept)
        return false;
    uintptr_t bytes = (uintptr_t)&kept->homes[copy->method_count];
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
        size_t size = PEEK(inferior, &kept->sizes[i]);
        void *room = size < UINT32_MAX ? buffer_extend(&dwarf->sections[i], size) : NULL;
        if (size && (!room || !inferior_read(inferior, bytes, room, size)))
            return false;
        bytes += size;
    }
    plan->homes_start = DWARF_BODIES_START;
    plan->homes_end = 2 * DWARF_BODIES_START;
    for (uint32_t i = 0; i < copy->method_count; i++)
        add_move(plan, PEEK(inferior, &kept->homes[i]), PEEK(inferior, &bodies[i].holder->code_size),
                 address_in_zone(inferior, bodies[i]));
    return true;
}

/* The moves use the inferior's addresses, not the file's. The debug information of a mapped body is where the file has
 * the body; but in a version 1 module that an earlier Thaw packed, it is still where the linker put it. */
static void find_linked_moves(const struct inferior *inferior, const struct table *copy,
                              const struct built_body *bodies, struct relocation_plan *plan) {
    struct buffer store = {0};
    plan->homes_start = UINT64_MAX;
    for (uint32_t i = 0; i < copy->method_count; i++) {
        struct method_fact fact = inferior_fact(inferior, copy->header, i, NULL);
        uintptr_t home = (uintptr_t)copy->entries + (uintptr_t)fact.code;
        uintptr_t in_zone = address_in_zone(inferior, bodies[i]);
        uintptr_t mapped = mapped_body(inferior, copy, i, bodies[i], &store);
        if (fact.code_size && mapped)
            add_move(plan, mapped, fact.code_size, in_zone);
        if (fact.code_size && mapped != home && (!mapped || PEEK(inferior, &copy->header->version) == 1))
            add_move(plan, home, fact.code_size, in_zone ? in_zone : mapped);
        plan->homes_start = smaller(plan->homes_start, home);
        plan->homes_end = larger(plan->homes_end, larger(home, mapped) + fact.code_size + 1);
    }
    buffer_free(&store);
}

void describe_moves(const struct inferior *inferior, const struct table *module, struct buffer *moves) {
    struct table copy = PEEK(inferior, module);
    struct built_body *bodies = find_built_bodies(inferior, module);
    struct relocation_plan plan = {.moves = *moves};
    if (bodies)
        find_linked_moves(inferior, &copy, bodies, &plan);
    *moves = plan.moves;
    free(bodies);
}

static bool read_linked(const struct inferior *inferior, const struct table *copy, const struct built_body *bodies,
                        const char *path, struct dwarf *dwarf, struct relocation_plan *plan) {
    struct linked_header header = PEEK(inferior, copy->header);
    uint64_t header_in_file;
    find_linked_moves(inferior, copy, bodies, plan);
    if (!plan->moves.size || !path || !dwarf_read_file(path, &header, dwarf, &header_in_file))
        return false;
    uint64_t bias = plan->bias = (uintptr_t)copy->header - header_in_file;
    plan->is_duplicate = true;
    plan->homes_start -= bias;
    plan->homes_end -= bias;
    FOR_EACH (struct move, move, &plan->moves)
        move->home -= bias;
    return true;
}

bool describe_source(struct symbol_file *file, const struct inferior *inferior, const struct table *module,
                     const char *path) {
    struct table copy = PEEK(inferior, module);
    struct relocation_plan plan = {0};
    struct built_body *bodies = find_built_bodies(inferior, module);
    bool is_described = bodies &&
                        (copy.header ? read_linked(inferior, &copy, bodies, path, &file->dwarf, &plan)
                                     : read_loaded(inferior, &copy, bodies, &file->dwarf, &plan)) &&
                        dwarf_relocate(&file->dwarf, &plan);
    if (!is_described)
        dwarf_free(&file->dwarf);
    buffer_free(&plan.moves);
    free(bodies);
    return is_described;
}
