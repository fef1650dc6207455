#include "pagein/call/dormant.h"

#include "pagein/call/linked.h"
#include "pagein/call/relro.h"
#include "pagein/sys/valgrind.h"
#include "pagein/zone/writer.h"

enum { BREAKPOINT = 0xcc };

void dormant_fill(struct table *table, uintptr_t address) {
    size_t offset = address - (uintptr_t)&table->entries->target, index = offset / sizeof(struct entry);
    if (offset % sizeof(struct entry) || index < table->header->awake_count || index >= table->method_count)
        return;
    struct entry *entry = &table->entries[index];
    /* The first access is a write, since a read would make the kernel map the 64 KiB around it. */
    bool is_empty = relro_lift(table) ? __atomic_compare_exchange_n(&entry->target, &(uintptr_t){0}, 0, false,
                                                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED)
                                      : !entry->target;
    if (is_empty)
        entry_store(table, &entry->target, armed_target(linked_stub(table, entry)));
}

/* Other bytes may look like a closed stub, but filling an entry never does harm. */
static void fill_entries_of(struct table *table, uintptr_t page) {
    uintptr_t last = linked_span(table->header, table->header->stubs).end - STUB_JUMP_SIZE;
    for (uintptr_t stub = page; stub < page + PAGE && stub <= last; stub += STUB_ALIGNMENT)
        if (stub_is_closed((const uint8_t *)stub))
            dormant_fill(table, stub_entry_address((const uint8_t *)stub, stub) + offsetof(struct entry, target));
}

/*
 * The kernel swaps the mappings in one step, and the page stays a clean one of the file, which processes share.
 *
 * The copy must stay mapped, or something else could be put in the middle of the module. That takes address space and
 * Linux 5.13, and mremap() unmaps its destination before it checks for either. So the copy is first mapped elsewhere.
 */
static bool swap_in_open_page(const struct linked_header *header, uintptr_t page) {
    struct span copies = linked_span(header, header->open_stubs);
    uintptr_t copy = copies.start + page - align_up(linked_span(header, header->stubs).start, PAGE);
    if (!span_holds(copies, copy))
        linked_die_of_damage(header);
    long spare = kernel(mremap, copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
    if (spare <= 0)
        return false;
    if (kernel(mremap, spare, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) > 0)
        return true;
    kernel(munmap, spare, PAGE);
    return false;
}

/* A thread that is in the stub meanwhile takes either jump, and both are right. */
static bool write_open_stub(uintptr_t stub) {
    uint16_t opcode;
    stub_set_open((uint8_t *)&opcode, true);
    bool is_written = writer_write(stub, &opcode, sizeof opcode, CODE_PROTECTION);
    valgrind_note_new_code(stub, sizeof opcode);
    return is_written;
}

bool dormant_open(struct table *table, uintptr_t stub) {
    if (!has_dormant_methods(table->header) || !stub_is_closed((const uint8_t *)stub))
        return true;
    uintptr_t page = align_down(stub, PAGE);
    fill_entries_of(table, page);
    /* A debugger's breakpoints would go with the old page, and it would put back the byte that each had replaced. */
    if (debugger_is_attached())
        return *(const uint8_t *)stub == BREAKPOINT || write_open_stub(stub);
    return swap_in_open_page(table->header, page) || write_open_stub(stub);
}
