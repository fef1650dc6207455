#include "pagein/call/linked.h"

#include "pagein/call/cells.h"
#include "pagein/call/dormant.h"
#include "pagein/call/method.h"
#include "pagein/call/relro.h"
#include "pagein/sys/mappings.h"
#include "pagein/sys/proc.h"
#include "pagein/sys/text.h"

enum { WINDOW_LOG2 = 16, RESIDENT_BYTES_PER_WINDOW = 512 << 10 };

/* A process that barely strays from its profile would keep more of the store than it ever took from it. */
enum { FEW_READS = 32 };

static const char *file_name(const struct linked_header *header) {
    const char *path = mapping_name((uintptr_t)header);
    return path ? path : "a linked module";
}

void linked_die_of_damage(const struct linked_header *header) {
    if (!header)
        die("a compressed method has been overwritten; look for a stray write in the program");
    die(file_name(header), ": its store of methods is damaged; reinstall it, or build and pack it again");
}

static void set_mapped_bytes(struct table *table, size_t bytes) {
    pager.stats.mapped_bytes += bytes - table->mapped_bytes;
    table->mapped_bytes = bytes;
}

/*
 * The linker's unwind table and FDEs follow the constants, and a module reads few of them, if any. A fault maps its
 * neighbours only within one mapping, so advice on one page there keeps them out. Nothing depends on the place.
 */
static void fence_off_frames(const struct linked_header *header, uint32_t method_count) {
    enum { FRAMES_FIELD = 4, FEWEST_WORTHWHILE = 512 };
    if (method_count < FEWEST_WORTHWHILE)
        return;
    struct span unwind = linked_span(header, header->unwind);
    uintptr_t field = unwind.start + FRAMES_FIELD, frames = field + (uintptr_t)(int32_t)load32((const void *)field);
    kernel(madvise, align_up(frames - (size_t)method_count * UNWIND_SLOT_SIZE, PAGE), PAGE, MADV_RANDOM);
    drop_pages(unwind);
}

/* The copies follow the mapped bodies, whose faults would otherwise bring them in. */
static void fence_off_open_stubs(const struct linked_header *header) {
    if (has_dormant_methods(header) && header->mapped_limit)
        kernel(madvise, linked_span(header, header->open_stubs).start, header->open_stubs.size, MADV_RANDOM);
}

/* A program may use up its address space and then call a cold method, so take now what a page-in could need then. */
static void prepare_for_page_ins(const struct linked_header *header) {
    enum { MOST_BYTES_PER_TOKEN = 2, BYTES_PER_BITMAP_BYTE = 128, SPARE = 16 * PAGE };
    if (!header->token_limit)
        return;
    area_prepare(&heap,
                 pager.stats.methods * sizeof(struct method) + header->reserve.size / BYTES_PER_BITMAP_BYTE + SPARE);
    scratch_get(SCRATCH_TOKENS, header->token_limit);
    scratch_get(SCRATCH_BYTES, MOST_BYTES_PER_TOKEN * (size_t)header->token_limit + PAGE);
}

struct table *linked_attach(struct linked_header *header) {
    if (header->magic == LINKED_MAGIC && header->version > LINKED_VERSION)
        die(file_name(header), ": made by a newer Thaw than this libthaw-rt; upgrade the runtime");
    if (header->runtime)
        return heap_at((heap_ref)header->runtime);
    if (header->magic != LINKED_MAGIC || header->checksum != linked_header_checksum(header))
        die(file_name(header), ": its Thaw header is damaged, or it missed the link step; build it again with thaw-cc");

    linked_forget_unmapped();
    struct table *table = heap_allocate(sizeof *table);
    if (!table)
        die(file_name(header), ": out of memory");
    *table = (struct table){.entries = (struct entry *)linked_span(header, header->table).start,
                            .method_count = header->table.size / sizeof(struct entry),
                            .next = pager.linked,
                            .header = header,
                            .stored_bytes = header->store.size};
    keep_store_order();
    header->runtime = pager.linked = heap_ref_of(table);
    pager.has_had_modules = true;
    pager.stats.methods += table->method_count;
    pager.stats.stored_bytes += table->stored_bytes;
    set_mapped_bytes(table, header->bodies.size);
    fence_off_frames(header, table->method_count);
    fence_off_open_stubs(header);
    prepare_for_page_ins(header);
    return table;
}

void linked_detach(struct table *table) {
    debugger_hide_table(table);
    for (struct method *method = heap_at(table->methods); method; method = heap_at(method->next))
        method_stop_following(method);
    if (table->space)
        table->space->state = SPACE_CLOSING;
    if (!unlist_table(&pager.linked, table))
        return;
    table->next = pager.detached;
    keep_store_order();
    pager.detached = heap_ref_of(table);
}

static bool is_unmapped(const struct table *table) {
    struct linked_header now;
    long count = proc_read_memory(&now, (uintptr_t)table->header, sizeof now);
    if (count != sizeof now)
        return count >= 0 || count == -EFAULT;
    return now.magic != LINKED_MAGIC || now.runtime != heap_ref_of(table);
}

void linked_forget_unmapped(void) {
    for (struct table *table = heap_at(pager.detached), *next; table; table = next) {
        next = heap_at(table->next);
        if (!is_unmapped(table))
            continue;
        unlist_table(&pager.detached, table);
        methods_forget(table);
        if (table->space)
            space_forget(table->space);
        pager.stats.methods -= table->method_count;
        pager.stats.stored_bytes -= table->stored_bytes;
        set_mapped_bytes(table, 0);
        heap_release(table, sizeof *table);
    }
}

uintptr_t linked_stub(const struct table *table, const struct entry *entry) {
    const struct method *method = method_of_entry(entry);
    return method ? method->stub : (uintptr_t)table->entries + (uintptr_t)(intptr_t)linked_arg_stub(entry->arg);
}

struct record_ref linked_record(const struct entry *entry) {
    const struct method *method = method_of_entry(entry);
    return method ? method->record
                  : (struct record_ref){.place = linked_arg_record(entry->arg),
                                        .kind = linked_arg_is_packed(entry->arg) ? RECORD_PACKED : RECORD_MAPPED};
}

void linked_apply_options(struct table *table) {
    if (!is_evicting() && !pager.options.profile)
        return;
    uint32_t count = table->header->version < 2 ? table->method_count : table->header->mapped_limit;
    for (struct entry *entry = table->entries; entry < table->entries + count; entry++) {
        struct method *method = method_of_entry(entry);
        if (!method && !linked_arg_is_packed(entry->arg))
            entry_store(table, &entry->target, armed_target(linked_stub(table, entry)));
        else if (method && !method->block)
            method_arm(method);
    }
    if (is_evicting()) {
        set_mapped_bytes(table, 0);
        linked_drop_file_pages(table, false);
    }
}

struct table *linked_table_with_stub(uintptr_t stub) {
    for (struct table *table = heap_at(pager.linked); table; table = heap_at(table->next)) {
        struct span stubs = linked_span(table->header, table->header->stubs);
        if (span_holds(stubs, stub) && stubs.end - stub >= STUB_JUMP_SIZE)
            return table;
    }
    return NULL;
}

struct method *linked_method(struct table *table, struct entry *entry) {
    struct method *method = method_of_entry(entry);
    if (method)
        return method;
    /* A method with a state is awake. If its stub cannot be opened now, a call through it tries again. */
    dormant_open(table, linked_stub(table, entry));
    return method_create(table, (uint32_t)(entry - table->entries), linked_stub(table, entry), linked_record(entry));
}

int linked_open_space(struct table *table) {
    const struct linked_header *header = table->header;
    struct space_plan plan = {.unwind = (uint8_t *)linked_span(header, header->unwind).start,
                              .reserve = (uint8_t *)linked_span(header, header->reserve).start,
                              .reserve_size = header->reserve.size,
                              .zone_size = header->zone_size};
    int status = space_open(&plan, &table->space);
    if (!status && linked_table_with_stub(linked_span(header, header->stubs).start) != table)
        table->space->state = SPACE_CLOSING; /* first needed after its last destructor */
    return status;
}

void linked_note_read(struct table *table, uintptr_t address) {
    uint64_t window = UINT64_C(1) << (address >> WINDOW_LOG2) % 64;
    table->window_count += !(table->touched_windows & window);
    table->touched_windows |= window;
    table->read_count += table->read_count <= FEW_READS;
}

void linked_drop_file_pages(struct table *table, bool only_if_many) {
    size_t allowed = 1 + (table->space ? table->space->used_bytes / RESIDENT_BYTES_PER_WINDOW : 0);
    bool is_in_use = only_if_many && table->read_count > FEW_READS;
    if (only_if_many && table->window_count <= (is_in_use ? smaller(allowed, 32) : 0))
        return;
    const struct linked_header *header = table->header;
    struct span store = linked_span(header, header->store), facts = linked_span(header, header->facts);
    /* The next page-in needs the dictionary again. */
    drop_pages((struct span){store.start + (is_in_use ? header->dictionary_size : 0), align_up(facts.end, PAGE)});
    if ((!only_if_many || is_evicting()) && !debugger_holds_bodies()) /* whose breakpoints would go too */
        drop_pages(linked_span(header, header->bodies));
    table->touched_windows = 0;
    table->window_count = 0;
}
