#include "debug/subject.h"

#include "format/eh_frame.h"
#include "loader/module/catalog.h"
#include "loader/module/module.h"

struct subject self;

bool subject_read(const struct subject *subject, uintptr_t address, void *to, size_t size) {
    /* A field of a null pointer is as absent as the pointer. */
    bool is_read = address >= PAGE &&
                   (subject->read ? subject->read(address, to, size) : !!__builtin_memcpy(to, (void *)address, size));
    if (!is_read)
        __builtin_memset(to, 0, size);
    return is_read;
}

void *subject_heap_at(const struct subject *subject, heap_ref ref) {
    return ref ? (void *)(PEEK(subject, &subject->runtime.heap->span.start) + ref) : NULL;
}

/* ---- Zones ---- */

static const struct table *module_in(const struct subject *subject, const struct method *method) {
    return subject_heap_at(subject, PEEK(subject, &method->table));
}

static const struct space *space_in(const struct subject *subject, const struct method *method) {
    return PEEK(subject, &module_in(subject, method)->space);
}

struct span subject_block(const struct subject *subject, const struct method *method) {
    uint32_t block = PEEK(subject, &method->block);
    uintptr_t start = PEEK(subject, &space_in(subject, method)->zone.span.start) + block;
    return block ? (struct span){start, start + PEEK(subject, &method->block_size)} : (struct span){0};
}

static void each_in_zone(const struct subject *subject, const struct space *space,
                         void (*visit)(void *user, const struct method *method), void *user) {
    uintptr_t zone = PEEK(subject, &space->zone.span.start);
    const uint64_t *ends = (const uint64_t *)PEEK(subject, &space->block_ends.span.start);
    for (size_t word = 0, top = PEEK(subject, &space->zone.top); 64 * word < top; word++) {
        for (uint64_t bits = PEEK(subject, &ends[word]); bits; bits &= bits - 1) {
            uintptr_t end = zone + (64 * word + (size_t)__builtin_ctzll(bits) + 1) * ZONE_GRANULE;
            const struct method *owner = subject_heap_at(subject, PEEK(subject, (const heap_ref *)end - 1));
            if (owner && subject_block(subject, owner).end == end)
                visit(user, owner);
        }
    }
}

void subject_each_resident(const struct subject *subject, void (*visit)(void *user, const struct method *method),
                           void *user) {
    for (const struct space *space = PEEK(subject, subject->runtime.spaces); space; space = PEEK(subject, &space->next))
        if (PEEK(subject, &space->state) == SPACE_OPEN)
            each_in_zone(subject, space, visit, user);
}

/* A block's slots in the unwind table are sorted. */
static uintptr_t find_fde(const struct subject *subject, const struct method *method, uintptr_t code) {
    struct unwind_table table = PEEK(subject, &space_in(subject, method)->unwind);
    struct span block = subject_block(subject, method);
    struct eh_hdr_slot *slots = (struct eh_hdr_slot *)(table.header + UNWIND_HEADER_SIZE) + table.first_slot;
    for (size_t low = (block.start - table.zone) / ZONE_GRANULE, high = (block.end - table.zone) / ZONE_GRANULE;
         low < high;) {
        size_t middle = (low + high) / 2;
        struct eh_hdr_slot slot = PEEK(subject, &slots[middle]);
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

struct span subject_extent(const struct subject *subject, const struct linked_header *header,
                           const struct extent *extent) {
    struct extent copy = PEEK(subject, extent);
    uintptr_t start = (uintptr_t)header + (uintptr_t)(intptr_t)copy.offset;
    return (struct span){start, start + copy.size};
}

struct method_fact subject_fact(const struct subject *subject, const struct linked_header *header, uint32_t index,
                                const char **strings) {
    uintptr_t start = subject_extent(subject, header, &header->facts).start;
    struct facts_header facts = PEEK(subject, (const struct facts_header *)start);
    uintptr_t methods = start + sizeof facts;
    *strings = (const char *)(methods + facts.method_count * sizeof(struct method_fact));
    if (facts.version != FACTS_VERSION || index >= facts.method_count)
        return (struct method_fact){0};
    struct method_fact fact = PEEK(subject, (const struct method_fact *)methods + index);
    return fact.name < facts.strings_size ? fact : (struct method_fact){0};
}

static const struct catalog *catalog_of(const struct subject *subject, const struct table *module) {
    const struct piece *piece = PEEK(subject, &module->user);
    return PEEK(subject, &piece->catalog);
}

const char *subject_method_name(const struct subject *subject, const struct table *module, uint32_t index) {
    const struct linked_header *header = PEEK(subject, &module->header);
    if (!header) {
        const struct catalog *catalog = catalog_of(subject, module);
        return catalog ? PEEK(subject, &catalog->methods[index].name) : NULL;
    }
    const char *strings;
    struct method_fact fact = subject_fact(subject, header, index, &strings);
    return fact.code_size ? strings + fact.name : NULL;
}

bool subject_function(const struct subject *subject, const struct method *method, uint32_t ordinal,
                      struct function *out) {
    const struct table *module = module_in(subject, method);
    struct code_span code = {subject_block(subject, method).start, PEEK(subject, &method->code_size)};
    bool is_pinned = !PEEK(subject, &method->stub);
    const struct catalog *catalog = is_pinned ? catalog_of(subject, module) : NULL;
    if (!code.address || ordinal >= (is_pinned ? PEEK(subject, &catalog->pinned_count) : 1))
        return false;
    if (is_pinned) {
        const struct catalog_tables *tables = PEEK(subject, &catalog->tables);
        const struct code_span *spans = PEEK(subject, &tables->pinned);
        code = PEEK(subject, &spans[ordinal]);
    }
    /* The catalog lists pinned functions after those of the table, and their block has the first one's index. */
    *out = (struct function){subject_method_name(subject, module, PEEK(subject, &method->index) + ordinal),
                             {code.address, code.address + code.size},
                             find_fde(subject, method, code.address)};
    return out->name;
}
