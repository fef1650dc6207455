#include "debug/describe.h"

#include "loader/link/dwarf.h"
#include "loader/module/module.h"

/* ---- Names and unwind records ---- */

/* NULL in a linked module, until the method is first paged in. */
static const struct method *method_at(const struct inferior *inferior, const struct table *copy, uint32_t index) {
    uint64_t arg = PEEK(inferior, &copy->entries[index].arg);
    return arg & 1 ? NULL : inferior_heap_at(inferior, (heap_ref)arg);
}

static struct span stubs_of(const struct inferior *inferior, const struct table *copy) {
    if (copy->header) {
        /* Of sections that overlap, gdb takes the lowest: this one, rather than the module's own. */
        struct span stubs = inferior_extent(inferior, copy->header, &copy->header->stubs);
        return (struct span){stubs.start - 1, stubs.end};
    }
    uintptr_t start = PEEK(inferior, &copy->space->parts[PART_STUBS].span.start) + copy->parts[PART_STUBS].offset;
    return (struct span){start, start + copy->parts[PART_STUBS].size};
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

/* The limit guards against a cycle in a damaged core. */
static struct buffer list_states(const struct inferior *inferior, heap_ref first) {
    enum { STATE_LIMIT = 1 << 24 };
    struct buffer states = {0};
    const struct method *method = inferior_heap_at(inferior, first);
    for (size_t i = 0; method && i < STATE_LIMIT; i++) {
        buffer_append64(&states, (uintptr_t)method);
        method = inferior_heap_at(inferior, PEEK(inferior, &method->next));
    }
    return states;
}

void describe_code(struct symbol_file *file, const struct inferior *inferior, const struct table *module) {
    describe_stubs(file, inferior, module);
    struct buffer states = list_states(inferior, PEEK(inferior, &module->methods));
    FOR_EACH (const struct method *, method, &states) {
        struct function function;
        for (uint32_t i = 0; inferior_function(inferior, *method, i, &function); i++)
            symbol_file_add_function(file, inferior, &function, inferior_block(inferior, *method));
    }
    buffer_free(&states);
}

/* ---- Debug information ---- */

/* A byte for each method: whether a tier has given it a body that the debug information does not describe. Such a one
 * has a second state, without a stub: see pagein/hosted/renew.c. */
static bool find_renewed(const struct inferior *inferior, const struct table *copy, struct buffer *renewed) {
    struct buffer states = list_states(inferior, copy->methods);
    buffer_extend(renewed, copy->method_count);
    FOR_EACH (const struct method *, method, &states) {
        uint32_t index = PEEK(inferior, &(*method)->index);
        if (index < renewed->size && !PEEK(inferior, &(*method)->stub))
            renewed->bytes[index] = true;
    }
    buffer_free(&states);
    return !renewed->failed;
}

static void add_move(struct relocation_plan *plan, uint64_t home, uint64_t size, uint64_t address) {
    if (address)
        buffer_append(&plan->moves, &(struct move){home, size, address}, sizeof(struct move));
}

static bool read_loaded(const struct inferior *inferior, const struct table *copy, const uint8_t *renewed,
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
    for (uint32_t i = 0; i < copy->method_count; i++) {
        const struct method *method = method_at(inferior, copy, i);
        if (!renewed[i])
            add_move(plan, PEEK(inferior, &kept->homes[i]), PEEK(inferior, &method->code_size),
                     inferior_block(inferior, method).start);
    }
    return true;
}

/* Where `thaw pack` put a body that it kept mapped, or the linker put it; 0 if it is packed. */
static uintptr_t mapped_body(const struct inferior *inferior, const struct table *copy, uint32_t index,
                             struct buffer *store) {
    const struct method *method = method_at(inferior, copy, index);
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

/* The moves use the inferior's addresses, not the file's. The debug information of a mapped body is where the file has
 * the body; but in a version 1 module that an earlier Thaw packed, it is still where the linker put it. */
static void find_linked_moves(const struct inferior *inferior, const struct table *copy, const uint8_t *renewed,
                              struct relocation_plan *plan) {
    struct buffer store = {0};
    plan->homes_start = UINT64_MAX;
    for (uint32_t i = 0; i < copy->method_count; i++) {
        struct method_fact fact = inferior_fact(inferior, copy->header, i, NULL);
        uintptr_t home = (uintptr_t)copy->entries + (uintptr_t)fact.code;
        const struct method *method = method_at(inferior, copy, i);
        uintptr_t in_zone = method ? inferior_block(inferior, method).start : 0;
        uintptr_t mapped = mapped_body(inferior, copy, i, &store);
        bool is_described = fact.code_size && !renewed[i];
        if (is_described && mapped)
            add_move(plan, mapped, fact.code_size, in_zone);
        if (is_described && mapped != home && (!mapped || PEEK(inferior, &copy->header->version) == 1))
            add_move(plan, home, fact.code_size, in_zone ? in_zone : mapped);
        plan->homes_start = smaller(plan->homes_start, home);
        plan->homes_end = larger(plan->homes_end, larger(home, mapped) + fact.code_size + 1);
    }
    buffer_free(&store);
}

static bool read_linked(const struct inferior *inferior, const struct table *copy, const uint8_t *renewed,
                        const char *path, struct dwarf *dwarf, struct relocation_plan *plan) {
    struct linked_header header = PEEK(inferior, copy->header);
    uint64_t header_in_file;
    find_linked_moves(inferior, copy, renewed, plan);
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
    struct buffer renewed = {0};
    bool is_described = find_renewed(inferior, &copy, &renewed) &&
                        (copy.header ? read_linked(inferior, &copy, renewed.bytes, path, &file->dwarf, &plan)
                                     : read_loaded(inferior, &copy, renewed.bytes, &file->dwarf, &plan)) &&
                        dwarf_relocate(&file->dwarf, &plan);
    if (!is_described)
        dwarf_free(&file->dwarf);
    buffer_free(&plan.moves);
    buffer_free(&renewed);
    return is_described;
}
