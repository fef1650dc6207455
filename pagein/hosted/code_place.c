#include "pagein/hosted/code_place.h"

#include "format/facts.h"
#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/call/method.h"
#include "pagein/zone/store.h"

struct job {
    uintptr_t address;
    struct code_place place;
};

/* ---- Mapped bodies ---- */

/* Returns where the body starts, or 0 if it is not mapped. Notes the place if the body holds the address. */
static uintptr_t try_mapped(struct job *job, const struct method *method) {
    uint32_t size = 0;
    uintptr_t start = method->record.kind == RECORD_MAPPED ? store_mapped_body(method, &size) : 0;
    if (job->address - start < size)
        job->place = (struct code_place){linked_stub(table_of(method), entry_of(method)), start, start, false};
    return start;
}

/* By a passing state, so that a search leaves none behind. */
static uintptr_t try_entry(struct job *job, struct table *table, uint32_t index) {
    struct method method = {
        .record = linked_record(&table->entries[index]), .table = heap_ref_of(table), .index = index};
    return try_mapped(job, &method);
}

/* The table is nearly in the order of the bodies, so bisection finds most of them. */
static void search_mapped(struct job *job, struct table *table) {
    uint32_t count = table->header->version < 2 ? table->method_count : table->header->mapped_limit;
    for (uint32_t low = 0, high = count; !job->place.stub && low < high;) {
        uint32_t middle = (low + high) / 2;
        uintptr_t start = try_entry(job, table, middle);
        if (start && start <= job->address)
            low = middle + 1;
        else
            high = middle;
    }
    for (uint32_t i = 0; !job->place.stub && i < count; i++)
        try_entry(job, table, i);
    /* A method that a tier has renewed keeps its file's record in a second state: see renew.c. */
    for (struct method *method = heap_at(table->methods); !job->place.stub && method; method = heap_at(method->next))
        try_mapped(job, method);
}

/* ---- Bodies in the zone ---- */

static uintptr_t home_of(const struct method *method) {
    const struct table *table = table_of(method);
    if (method->record.kind == RECORD_MAPPED)
        return store_mapped_body(method, &(uint32_t){0});
    if (method->record.kind != RECORD_PACKED)
        return 0;
    struct fact_reader reader = fact_reader_over(linked_facts(table->header), table->header->facts.size);
    struct method_fact fact;
    reader.room = scratch_get(SCRATCH_TOKENS, reader.room_size);
    bool found = facts_find(&reader, method->index, &fact, &(struct method_name){0});
    return found ? (uintptr_t)table->entries + (uintptr_t)fact.code : 0;
}

/* Code that has joined the module takes the name of the method that it replaces. */
static uintptr_t stub_led_to(const struct table *table, const struct method *leader) {
    for (const struct method *method = heap_at(table->methods); method; method = heap_at(method->next))
        if (method_leader(method) == leader)
            return method->stub;
    return 0;
}

static void search_zone(struct job *job, const struct table *table) {
    const struct method *method = method_in_zone(table->space, job->address);
    if (!method)
        return;
    uintptr_t start = block_of(method).start;
    const struct method *owner = method->record.kind == RECORD_BORROWED ? heap_at(method->record.place) : method;
    if (job->address - start > method->code_size)
        return;
    bool is_own = table_of(owner) == table;
    job->place = (struct code_place){is_own ? linked_stub(table, entry_of(owner)) : stub_led_to(table, method), start,
                                     is_own ? home_of(owner) : 0, job->address - start == method->code_size};
}

static int64_t search(void *argument) {
    struct job *job = argument;
    for (struct table *table = heap_at(pager.linked); table; table = heap_at(table->next)) {
        if (span_holds(linked_span(table->header, table->header->bodies), job->address))
            search_mapped(job, table);
        else if (table->space && table->space == space_of(job->address))
            search_zone(job, table);
        else
            continue;
        linked_drop_file_pages(table, true);
    }
    return 0;
}

bool find_code_place(const void *address, struct code_place *out) {
    struct job job = {.address = (uintptr_t)address};
    if (__atomic_load_n(&pager.linked, __ATOMIC_RELAXED))
        run_locked(search, &job);
    *out = job.place;
    return job.place.stub;
}
