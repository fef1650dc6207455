#include "debug/inferior.h"

#include "format/eh_frame.h"
#include "loader/module/catalog.h"
#include "loader/module/module.h"

static struct open_facts own_facts;
struct inferior self = {.facts = &own_facts};

bool inferior_read(const struct inferior *inferior, uintptr_t address, void *to, size_t size) {
    /* A field of a null pointer is as absent as the pointer. */
    bool is_read = address >= PAGE &&
                   (inferior->read ? inferior->read(address, to, size) : !!__builtin_memcpy(to, (void *)address, size));
    if (!is_read)
        __builtin_memset(to, 0, size);
    return is_read;
}

void *inferior_heap_at(const struct inferior *inferior, heap_ref ref) {
    return ref ? (void *)(PEEK(inferior, &inferior->runtime.heap->span.start) + ref) : NULL;
}

const struct space *inferior_next_space(const struct inferior *inferior, const struct space *space, size_t *steps) {
    enum { SPACE_LIMIT = 1 << 16 };
    do
        space = PEEK(inferior, space ? &space->next : inferior->runtime.spaces);
    while (++*steps < SPACE_LIMIT && space && PEEK(inferior, &space->state) != SPACE_OPEN);
    return *steps < SPACE_LIMIT ? space : NULL;
}

const struct method *inferior_next_state(const struct inferior *inferior, const struct table *module,
                                         const struct method *method, size_t *steps) {
    enum { STATE_LIMIT = 1 << 24 };
    heap_ref next = PEEK(inferior, method ? &method->next : &module->methods);
    return ++*steps < STATE_LIMIT ? inferior_heap_at(inferior, next) : NULL;
}

/* ---- Zones ---- */

static const struct table *module_in(const struct inferior *inferior, const struct method *method) {
    return inferior_heap_at(inferior, PEEK(inferior, &method->table));
}

static const struct space *space_in(const struct inferior *inferior, const struct method *method) {
    return PEEK(inferior, &module_in(inferior, method)->space);
}

struct span inferior_block(const struct inferior *inferior, const struct method *method) {
    uint32_t block = PEEK(inferior, &method->block);
    uintptr_t start = PEEK(inferior, &space_in(inferior, method)->zone.span.start) + block;
    return block ? (struct span){start, start + PEEK(inferior, &method->block_size)} : (struct span){0};
}

void inferior_each_in_zone(const struct inferior *inferior, const struct space *space,
                           void (*visit)(void *user, const struct method *method), void *user) {
    uintptr_t zone = PEEK(inferior, &space->zone.span.start);
    const uint64_t *ends = (const uint64_t *)PEEK(inferior, &space->block_ends.span.start);
    for (size_t word = 0, top = PEEK(inferior, &space->zone.top); 64 * word < top; word++) {
        for (uint64_t bits = PEEK(inferior, &ends[word]); bits; bits &= bits - 1) {
            uintptr_t end = zone + (64 * word + (size_t)__builtin_ctzll(bits) + 1) * ZONE_GRANULE;
            const struct method *owner = inferior_heap_at(inferior, PEEK(inferior, (const heap_ref *)end - 1));
            if (owner && inferior_block(inferior, owner).end == end)
                visit(user, owner);
        }
    }
}

void inferior_each_resident(const struct inferior *inferior, void (*visit)(void *user, const struct method *method),
                            void *user) {
    FOR_EACH_SPACE (space, inferior)
        inferior_each_in_zone(inferior, space, visit, user);
}

/* A block's slots in the unwind table are sorted. */
static uintptr_t find_fde(const struct inferior *inferior, const struct method *method, uintptr_t code) {
    struct unwind_table table = PEEK(inferior, &space_in(inferior, method)->unwind);
    struct span block = inferior_block(inferior, method);
    struct eh_hdr_slot *slots = (struct eh_hdr_slot *)(table.header + UNWIND_HEADER_SIZE) + table.first_slot;
    for (size_t low = (block.start - table.zone) / ZONE_GRANULE, high = (block.end - table.zone) / ZONE_GRANULE;
         low < high;) {
        size_t middle = (low + high) / 2;
        struct eh_hdr_slot slot = PEEK(inferior, &slots[middle]);
        uintptr_t start = (uintptr_t)(table.header + slot.start), fde = (uintptr_t)(table.header + slot.fde);
        if (start == code)
            return fde == table.empty_fde ? 0 : fde;
        if (start < code)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/* ---- Names ---- */

struct span inferior_extent(const struct inferior *inferior, const struct linked_header *header,
                            const struct extent *extent) {
    struct extent copy = PEEK(inferior, extent);
    uintptr_t start = (uintptr_t)header + (uintptr_t)(intptr_t)copy.offset;
    return (struct span){start, start + copy.size};
}

void close_facts(struct open_facts *facts) {
    if (facts->memory.start)
        kernel(munmap, facts->memory.start, facts->memory.end - facts->memory.start);
    *facts = (struct open_facts){0};
}

/* The checksum tells a module from one that lay at its addresses before. */
static struct fact_reader *open_facts(const struct inferior *inferior, struct span extent) {
    struct open_facts *facts = inferior->facts;
    struct facts_header header = PEEK(inferior, (const struct facts_header *)extent.start);
    if (facts->extent.start == extent.start && facts->extent.end == extent.end &&
        facts->reader.header.checksum == header.checksum)
        return &facts->reader;
    close_facts(facts);
    size_t rows_size = smaller(sizeof header + facts_rows_size(&header), extent.end - extent.start);
    size_t copy_size = inferior->read ? rows_size : 0,
           size = copy_size + (header.version > 1 ? header.block_limit : 0) + 1;
    uintptr_t memory = map_pages(0, size, PROT_READ | PROT_WRITE);
    if (!memory)
        return &facts->reader;
    if (copy_size)
        inferior_read(inferior, extent.start, (void *)memory, copy_size);
    *facts = (struct open_facts){
        extent, {memory, memory + size}, fact_reader_over((uint8_t *)(copy_size ? memory : extent.start), rows_size)};
    facts->reader.room = facts->reader.room_size <= size - copy_size ? (uint8_t *)memory + copy_size : NULL;
    return &facts->reader;
}

struct method_fact inferior_fact(const struct inferior *inferior, const struct linked_header *header, uint32_t index,
                                 struct inferior_name *name) {
    struct method_fact fact;
    struct method_name found;
    bool is_found =
        facts_find(open_facts(inferior, inferior_extent(inferior, header, &header->facts)), index, &fact, &found);
    if (name)
        *name = (struct inferior_name){is_found && fact.code_size ? found.name : NULL, true};
    return is_found ? fact : (struct method_fact){0};
}

static const struct catalog *catalog_of(const struct inferior *inferior, const struct table *module) {
    const struct piece *piece = PEEK(inferior, &module->user);
    return PEEK(inferior, &piece->catalog);
}

struct inferior_name inferior_method_name(const struct inferior *inferior, const struct table *module, uint32_t index) {
    const struct linked_header *header = PEEK(inferior, &module->header);
    const struct catalog *catalog = header ? NULL : catalog_of(inferior, module);
    struct inferior_name name = {catalog ? PEEK(inferior, &catalog->methods[index].name) : NULL, false};
    if (header)
        inferior_fact(inferior, header, index, &name);
    return name;
}

bool inferior_function(const struct inferior *inferior, const struct method *method, uint32_t ordinal,
                       struct function *out) {
    const struct table *module = module_in(inferior, method);
    struct code_span code = {inferior_block(inferior, method).start, PEEK(inferior, &method->code_size)};
    bool is_pinned = !PEEK(inferior, &method->stub);
    const struct catalog *catalog = is_pinned ? catalog_of(inferior, module) : NULL;
    if (!code.address || ordinal >= (is_pinned ? PEEK(inferior, &catalog->pinned_count) : 1))
        return false;
    if (is_pinned) {
        const struct catalog_tables *tables = PEEK(inferior, &catalog->tables);
        const struct code_span *spans = PEEK(inferior, &tables->pinned);
        code = PEEK(inferior, &spans[ordinal]);
    }
    /* The catalog lists pinned functions after those of the table, and their block has the first one's index. */
    *out = (struct function){inferior_method_name(inferior, module, PEEK(inferior, &method->index) + ordinal),
                             {code.address, code.address + code.size},
                             find_fde(inferior, method, code.address)};
    return out->name.text;
}
