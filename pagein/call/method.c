#include "pagein/call/method.h"

#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/call/relro.h"
#include "pagein/zone/body.h"
#include "pagein/zone/store.h"

struct pager pager;

struct method *method_create(struct table *table, uint32_t index, uintptr_t stub, struct record_ref record) {
    struct method *method = heap_allocate(sizeof *method);
    if (!method)
        return NULL;
    *method = (struct method){
        .stub = stub, .record = record, .table = heap_ref_of(table), .next = table->methods, .index = index};
    keep_store_order();
    table->methods = heap_ref_of(method);
    if (stub)
        entry_store(table, &table->entries[index].arg, heap_ref_of(method));
    return method;
}

void methods_forget(struct table *table) {
    for (struct method *method; (method = heap_at(table->methods));) {
        table->methods = method->next;
        keep_store_order();
        cells_forget_method(method);
        body_forget(method);
        store_forget(method);
        heap_release(method, sizeof *method);
    }
}

static struct entry *entry_behind(uintptr_t stub) {
    const uint8_t *bytes = (const uint8_t *)stub;
    return stub_has_jump(bytes) || stub_is_closed(bytes) ? (struct entry *)stub_entry_address(bytes, stub) : NULL;
}

static bool belongs_to_stub(const struct entry *entry, uintptr_t stub) {
    return heap_can_read(entry->arg, sizeof(struct method)) && method_of_entry(entry)->stub == stub;
}

struct entry *entry_of_stub(uintptr_t stub, struct table **linked) {
    struct space *space = space_of(stub);
    if (space) {
        struct entry *entry = area_is_used(&space->parts[PART_STUBS], stub) ? entry_behind(stub) : NULL;
        bool readable = (uintptr_t)entry % 16 == 0 && area_is_used(&space->parts[PART_DATA], (uintptr_t)entry);
        *linked = NULL;
        return entry && readable && belongs_to_stub(entry, stub) ? entry : NULL;
    }
    struct table *table = *linked = linked_table_with_stub(stub);
    struct entry *entry = table ? entry_behind(stub) : NULL;
    size_t offset = entry ? (uintptr_t)entry - (uintptr_t)table->entries : SIZE_MAX;
    if (!entry || offset % sizeof *entry || offset / sizeof *entry >= table->method_count)
        return NULL;
    return linked_stub(table, entry) == stub ? entry : NULL;
}

struct method *method_in_zone(const struct space *space, uintptr_t address) {
    heap_ref owner = zone_owner(space, address);
    if (!heap_can_read(owner, sizeof(struct method)))
        return NULL;
    struct method *method = heap_at(owner);
    uint32_t block = __atomic_load_n(&method->block, __ATOMIC_ACQUIRE);
    return block && address - space->zone.span.start - block < method->block_size ? method : NULL;
}

struct method *next_resident_method(const struct space *space, uintptr_t *cursor) {
    for (uintptr_t end; (end = zone_previous_end(space, *cursor ? *cursor : zone_top(space)));) {
        struct method *method = method_in_zone(space, end - 1);
        *cursor = end - (method ? method->block_size : ZONE_GRANULE);
        if (method)
            return method;
    }
    return NULL;
}
