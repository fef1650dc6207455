/* The life of a loaded table, as pager.h offers it: create, define, retire, destroy. */
#include "pagein/call/lock.h"
#include "pagein/call/method.h"
#include "pagein/sys/residence.h"
#include "pagein/zone/body.h"
#include "pagein/zone/writer.h"

#include <thaw/thaw.h>

/* The arguments and the result of each function here, on their way to the locked step. */
struct job {
    struct table *table;
    const void *input;
    size_t size, alignment, count;
    uintptr_t address;
    uint32_t index, end;
    void *result;
    int status;
};

static int run(job_step *step, struct job *job) {
    run_locked(step, job);
    return job->status;
}

static int64_t create_space(void *argument) {
    struct job *job = argument;
    job->status = space_open(job->input, (struct space **)&job->result);
    return 0;
}

int pager_create_space(const struct space_plan *plan, struct space **out) {
    struct job job = {.input = plan};
    debugger_expect_zone();
    if (!run(create_space, &job))
        *out = job.result;
    return job.status;
}

/* ---- Retiring ---- */

static void dissolve_group(const struct table *member) {
    struct table *leader = heap_at(member->leader);
    if (leader && !unlist_table(&pager.idle, leader))
        unlist_table(&pager.retired, leader);
    if (leader)
        pager.retired_bytes -= leader->garbage_bytes;
    for (struct table *table = leader; table; table = heap_at(table->next_in_group)) {
        table->leader = 0;
        pager.stats.retired_modules--;
    }
}

/* A large variable may be mostly untouched. */
static size_t resident_size(struct span span) {
    return span.end - span.start <= 16 * (size_t)PAGE ? span.end - span.start : resident_page_bytes(span);
}

static size_t garbage_size(const struct table *table) {
    /* The loader's records of names, which the pager cannot see. */
    enum { MODULE_RECORDS = 512, METHOD_RECORDS = 96 };
    size_t size = MODULE_RECORDS + sizeof *table + table->dictionary_size;
    for (enum table_part part = 0; part < PART_COUNT; part++)
        size += resident_size(part_span(table, part));
    for (const struct method *method = heap_at(table->methods); method; method = heap_at(method->next))
        size += METHOD_RECORDS + sizeof *method + method->record.size + (method->block ? method->block_size : 0);
    return size;
}

static int64_t retire_tables(void *argument) {
    const struct job *job = argument;
    struct table *const *tables = job->input, *leader = tables[0];
    for (size_t i = 0; i < job->count; i++)
        dissolve_group(tables[i]);
    leader->garbage_bytes = 0;
    for (size_t i = 0; i < job->count; i++) {
        leader->garbage_bytes = (uint32_t)smaller(leader->garbage_bytes + garbage_size(tables[i]), UINT32_MAX);
        tables[i]->leader = heap_ref_of(leader);
        tables[i]->next_in_group = i + 1 < job->count ? heap_ref_of(tables[i + 1]) : 0;
    }
    leader->proof_epoch = pager.epoch + 1;
    leader->next = pager.retired;
    keep_store_order();
    pager.retired = heap_ref_of(leader);
    pager.retired_bytes += leader->garbage_bytes;
    pager.stats.retired_modules += job->count;
    return 0;
}

void pager_retire_tables(struct table *const *tables, size_t count) {
    if (count)
        run(retire_tables, &(struct job){.input = tables, .count = count});
}

static int64_t next_idle_table(void *argument) {
    struct job *job = argument;
    const struct table *leader = heap_at(pager.idle);
    if (leader) {
        job->result = leader->user;
        dissolve_group(leader);
    }
    return 0;
}

void *pager_next_idle_table(void) {
    struct job job = {0};
    if (__atomic_load_n(&pager.idle, __ATOMIC_RELAXED))
        run(next_idle_table, &job);
    return job.result;
}

/* ---- Creating and destroying ---- */

uint8_t *pager_table_part(const struct table *table, enum table_part part) {
    return (uint8_t *)part_span(table, part).start;
}

static void release_part(struct table *table, enum table_part part) {
    struct area *area = &table->space->parts[part];
    uintptr_t address = (uintptr_t)pager_table_part(table, part);
    size_t size = table->parts[part].size;
    if (size && part == PART_DATA)
        area_release_data(area, address, size);
    else if (size && part == PART_STUBS)
        writer_drop_code(area_give_back(area, address, size));
    else if (size)
        drop_pages(area_give_back(area, address, size));
    if (part != PART_STUBS)
        area_shrink(area);
}

static int64_t destroy_table(void *argument) {
    struct table *table = ((struct job *)argument)->table;
    dissolve_group(table);
    debugger_hide_table(table);
    for (struct method *method = heap_at(table->methods); method; method = heap_at(method->next))
        body_release(method);
    methods_forget(table);
    table->space->has_freed_code = true;
    zone_tidy(table->space);
    for (enum table_part part = 0; part < PART_COUNT; part++)
        release_part(table, part);
    pager.stats.methods -= table->method_count;
    pager.stats.stored_bytes -= table->dictionary_size;
    heap_release(heap_at(table->dictionary), table->dictionary_size);
    heap_release(table, sizeof *table);
    return 0;
}

void pager_destroy_table(struct table *table) {
    run(destroy_table, &(struct job){.table = table});
}

static bool reserve_part(struct table *table, enum table_part part, size_t size, size_t alignment) {
    struct area *area = &table->space->parts[part];
    if (!size)
        return true;
    if (larger(size, alignment) > area->memory.limit - area->span.start)
        return false;
    uintptr_t address = area_allocate(area, size, larger(alignment, 1));
    if (!address)
        return false;
    table->parts[part].offset = (uint32_t)(address - area->span.start);
    table->parts[part].size = (uint32_t)size;
    return true;
}

static int64_t create_table(void *argument) {
    struct job *job = argument;
    const struct table_plan *plan = job->input;
    struct table *table = job->table = heap_allocate(sizeof *table);
    job->status = THAW_ENOMEM;
    if (!table)
        return 0;
    *table = (struct table){.space = job->result,
                            .method_count = plan->method_count,
                            .hooks = plan->hooks,
                            .user = plan->user,
                            .birth_epoch = (uint32_t)pager.epoch};
    pager.has_had_modules = true;
    pager.stats.methods += table->method_count;
    for (enum table_part part = 0; part < PART_COUNT; part++)
        if (!reserve_part(table, part, plan->parts[part].size, plan->parts[part].alignment))
            return destroy_table(job);
    table->entries = (struct entry *)pager_table_part(table, PART_DATA);
    job->status = 0;
    return 0;
}

int pager_create_table(struct space *space, const struct table_plan *plan, struct table **out) {
    struct job job = {.input = plan, .result = space};
    if (!run(create_table, &job))
        *out = job.table;
    return job.status;
}

/* ---- Filling ---- */

static bool write_to_space(const struct space *space, struct pager_write write) {
    return span_holds(space->parts[PART_CONSTANTS].span, write.to)
               ? writer_write(write.to, write.bytes, write.size, PROT_READ)
               : space_write_code(space, write.to, write.bytes, write.size);
}

static int64_t write_all(void *argument) {
    struct job *job = argument;
    const struct pager_write *writes = job->input;
    for (size_t i = 0; i < job->count && !job->status; i++)
        if (writes[i].size && !write_to_space(job->table->space, writes[i]))
            job->status = THAW_EUNSUPPORTED;
    return 0;
}

int pager_write_all(struct table *table, const struct pager_write *writes, size_t count) {
    return run(write_all, &(struct job){.table = table, .input = writes, .count = count});
}

int pager_write(struct table *table, uintptr_t to, const void *bytes, size_t size) {
    return size ? pager_write_all(table, &(struct pager_write){to, bytes, size}, 1) : 0;
}

static int64_t set_dictionary(void *argument) {
    struct job *job = argument;
    void *copy = heap_allocate(job->size);
    job->status = copy ? 0 : THAW_ENOMEM;
    if (copy) {
        job->table->dictionary = heap_ref_of(__builtin_memcpy(copy, job->input, job->size));
        job->table->dictionary_size = (uint32_t)job->size;
        pager.stats.stored_bytes += job->size;
    }
    return 0;
}

int pager_set_dictionary(struct table *table, struct dictionary dictionary) {
    return run(set_dictionary, &(struct job){.table = table, .input = dictionary.bytes, .size = dictionary.size});
}

bool pager_starts_evicted(size_t code_size) {
    size_t budget = pager.stats.budget_bytes;
    return pager.options.stress || (budget && pager.stats.resident_bytes + code_size > budget);
}

static int create_methods(const struct job *job, uint32_t end) {
    const struct method_plan *plans = job->input;
    for (uint32_t i = job->index; i < end; i++) {
        /* Armed even if resident, so that the pager learns which methods run. */
        job->table->entries[i].target = armed_target(plans[i].stub);
        if (!method_create(job->table, i, plans[i].stub, (struct record_ref){0}))
            return THAW_ENOMEM;
    }
    return 0;
}

/* Gives one method or more their bodies. `job->size` is what the zone has yet to take. */
static int keep_next_bodies(struct job *job, uint32_t end) {
    const struct method_plan *plans = job->input;
    bool evicted = pager_starts_evicted(job->size);
    struct body_run run = evicted ? (struct body_run){0} : body_find_run(job->table, plans, job->index, end);
    if (run.count) {
        job->index += run.count;
        job->size -= run.room.end - run.room.start;
        return body_keep_run(job->table->space, &run);
    }
    struct method *method = method_of_entry(&job->table->entries[job->index]);
    const struct body_view *body = &plans[job->index++].body;
    int status = body->shape.code_size ? body_keep(method, body, evicted) : 0;
    job->size -= method->block ? method->block_size : 0;
    return status;
}

/* Does some methods in each step, so that a large table does not stall other threads' page-ins or the signals. */
static int64_t define_methods(void *argument) {
    enum { BATCH = 256 };
    struct job *job = argument;
    struct table *table = job->table;
    uint32_t end = (uint32_t)smaller(job->index + BATCH, job->end);
    if (!job->index) /* a page-in could only abort if it found the address space used up */
        zone_prepare(table->space, job->size);
    job->status = create_methods(job, end);
    while (!job->status && job->index < end)
        job->status = keep_next_bodies(job, end);
    if (job->index == table->method_count && job->count > 4 * PAGE)
        for (enum scratch_use use = 0; use < SCRATCH_USE_COUNT; use++)
            scratch_drop(use, 0);
    return 0;
}

int pager_define_in_batches(struct table *table, const struct method_plan *plans, body_supplier *supply, void *user) {
    struct job job = {.table = table, .input = plans, .end = supply ? 0 : table->method_count};
    for (size_t i = 0; i < table->method_count; i++)
        job.size += plans[i].body.shape.code_size ? body_block_size(&plans[i].body.shape) : 0;
    job.count = job.size;
    while (!job.status && job.index < table->method_count) {
        if (supply && job.index == job.end && !(job.end = supply(user, job.index)))
            return THAW_EFORMAT;
        run(define_methods, &job);
    }
    return job.status;
}

int pager_define_methods(struct table *table, const struct method_plan *plans) {
    return pager_define_in_batches(table, plans, NULL, NULL);
}

static int64_t place_pinned(void *argument) {
    struct job *job = argument;
    struct method *method = method_create(job->table, job->index, 0, (struct record_ref){0});
    /* The unwind table has one slot for each granule. */
    job->status =
        method
            ? body_reserve(method, larger(job->size, job->count * ZONE_GRANULE - smaller(job->count, 1) * OWNER_SIZE),
                           job->alignment)
            : THAW_ENOMEM;
    if (!job->status) {
        method->code_size = (uint32_t)job->size;
        job->address = block_of(method).start;
    }
    return 0;
}

int pager_place_pinned(struct table *table, uint32_t index, size_t size, size_t alignment, size_t fde_count,
                       uintptr_t *address) {
    struct job job = {.table = table, .index = index, .size = size, .alignment = alignment, .count = fde_count};
    if (size > INT32_MAX || alignment > INT32_MAX)
        return THAW_ELIMIT;
    if (!run(place_pinned, &job))
        *address = job.address;
    return job.status;
}

static int64_t describe_pinned(void *argument) {
    const struct job *job = argument;
    struct space *space = job->table->space;
    unwind_describe(&space->unwind, block_of(method_in_zone(space, job->address)), job->input, job->count);
    return 0;
}

void pager_describe_pinned(struct table *table, uintptr_t address, const struct unwind_range *ranges, size_t count) {
    run(describe_pinned, &(struct job){.table = table, .address = address, .input = ranges, .count = count});
}
