/*
 * Giving a method another body of its own, as a tier does. Its entry, stub, redirection and cells stay as they are.
 *
 * The old block passes to a state that no entry leads to. That makes it unreachable, so it is freed on the usual proof.
 * A second such state keeps the record that the method was built with.
 */
#include "pagein/hosted/renew.h"

#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/call/method.h"
#include "pagein/call/relro.h"
#include "pagein/zone/body.h"

#include <thaw/thaw.h>

struct job {
    struct method *method, *as_built;
    const struct body_view *body;
    void *const *stubs;
    size_t count;
    int status;
};

static bool has_lost_block;
/* The method whose block is being superseded, in the upper half, and that block; or 0. */
static uint64_t in_passing;

static void set_record(struct method *method, struct record_ref record) {
    __atomic_store(&method->record, &record, __ATOMIC_SEQ_CST);
}

/* A record in the heap can have only one owner, so the method borrows it back. */
static struct record_ref built_record(const struct method *as_built) {
    bool is_owned = as_built->record.kind == RECORD_STASHED;
    return is_owned ? (struct record_ref){.place = heap_ref_of(as_built), .kind = RECORD_BORROWED} : as_built->record;
}

static struct method *set_aside(struct method *method) {
    struct method *as_built =
        store_stash(method) ? method_create(table_of(method), method->index, 0, (struct record_ref){0}) : NULL;
    if (!as_built)
        return NULL;
    as_built->code_size = method->code_size;
    as_built->block_size = method->block_size;
    set_record(as_built, method->record);
    set_record(method, built_record(as_built));
    return as_built;
}

/* Without memory for the state, or a way to write its name in the block, the block is never freed. */
static void supersede_block(struct method *method) {
    struct span block = block_of(method);
    struct method *old = method_create(table_of(method), method->index, 0, (struct record_ref){0});
    body_set_unwanted(method, false);
    debugger_note_body(method, false);
    __atomic_store_n(&in_passing, old ? (uint64_t)heap_ref_of(method) << 32 | method->block : 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&method->block, 0, __ATOMIC_SEQ_CST);
    has_lost_block |= !old;
    if (!old)
        return;
    heap_ref owner = heap_ref_of(old);
    old->stub = method->stub;
    old->proof_epoch = pager.epoch + 1;
    old->code_size = method->code_size;
    old->block_size = method->block_size;
    old->body_ran = method->body_ran;
    __atomic_store_n(&old->block, block.start - table_of(method)->space->zone.span.start, __ATOMIC_RELEASE);
    body_set_unwanted(old, true);
    debugger_note_body(old, true);
    space_write_code(table_of(method)->space, block.end - OWNER_SIZE, &owner, OWNER_SIZE);
    __atomic_store_n(&in_passing, 0, __ATOMIC_SEQ_CST);
}

struct method *method_being_superseded(const struct space *space, uintptr_t address, uint32_t *block) {
    uint64_t passing = __atomic_load_n(&in_passing, __ATOMIC_SEQ_CST);
    struct method *method = heap_at((heap_ref)(passing >> 32));
    *block = (uint32_t)passing;
    bool holds_address =
        method && table_of(method)->space == space && address - space->zone.span.start - *block < method->block_size;
    return holds_address && __atomic_load_n(&in_passing, __ATOMIC_SEQ_CST) == passing ? method : NULL;
}

/* Leaves the method evicted, with the record that it was built with. A hold passes to the next body. */
static void restore(struct method *method, const struct method *as_built) {
    method_force_arm(method);
    struct method former = {.record = method->record};
    set_record(method, built_record(as_built));
    store_forget(&former);
    if (method->block && method->holds)
        pager.stats.pinned_bytes -= method->block_size;
    if (method->block)
        supersede_block(method);
    method->body_ran = false;
    method->code_size = as_built->code_size;
    method->block_size = as_built->block_size;
}

static int64_t renew(void *argument) {
    struct job *job = argument;
    struct method *method = job->method;
    /* A debugger's breakpoints are in the body that there is. */
    job->status = debugger_holds_bodies() && method->record.kind != RECORD_NONE ? THAW_EFIXED : THAW_ENOMEM;
    if (job->status == THAW_EFIXED || (!job->as_built && !(job->as_built = set_aside(method))))
        return 0;
    restore(method, job->as_built);
    job->status = body_keep(method, job->body, !method->holds && pager_starts_evicted(job->body->shape.code_size));
    if (job->status)
        restore(method, job->as_built);
    else
        body_set_unwanted(method, method->redirect && !method->holds);
    return 0;
}

int pager_renew(struct method *method, const struct body_view *body, __typeof__(record_compress) *compress,
                struct method **as_built) {
    struct job job = {method, *as_built, .body = body};
    __atomic_store_n(&pager.compress, compress, __ATOMIC_RELAXED);
    run_locked(renew, &job);
    *as_built = job.as_built;
    return job.status;
}

static int64_t restore_step(void *argument) {
    const struct job *job = argument;
    restore(job->method, job->as_built);
    return 0;
}

void pager_restore(struct method *method, struct method *as_built) {
    run_locked(restore_step, &(struct job){method, .as_built = as_built});
}

struct pruning {
    struct table *table;
    void (*note)(void *stub);
};

static int64_t prune(void *argument) {
    const struct pruning *job = argument;
    heap_ref *link = &job->table->methods;
    for (struct method *method; (method = heap_at(*link));) {
        bool is_former = method->stub && is_superseded(method);
        if (is_former && method->block && !method->holds) /* only a continuation is held */
            job->note((void *)method->stub);
        if (!is_former || method->block) {
            link = &method->next;
            continue;
        }
        *link = method->next;
        keep_store_order();
        heap_release(method, sizeof *method);
    }
    return 0;
}

bool pager_prune_superseded(struct table *table, void (*note)(void *stub)) {
    run_locked(prune, &(struct pruning){table, note});
    return !has_lost_block;
}

static bool is_on_list(heap_ref first, const struct table *wanted) {
    const struct table *table = heap_at(first);
    while (table && table != wanted)
        table = heap_at(table->next);
    return table;
}

/* Clears the pointer unless the table is found. */
static int64_t find_linked(void *argument) {
    const struct table **table = argument;
    linked_forget_unmapped();
    if (!is_on_list(pager.detached, *table) && !is_on_list(pager.linked, *table))
        *table = NULL;
    return 0;
}

bool pager_knows_linked(const struct table *table) {
    run_locked(find_linked, &table);
    return table;
}

void pager_discard_table(struct table *table) {
    pager_release(table, sizeof *table);
}

static int64_t arm(void *argument) {
    const struct job *job = argument;
    for (size_t i = 0; i < job->count && !debugger_holds_bodies(); i++) {
        struct table *linked;
        struct entry *entry = entry_of_stub((uintptr_t)job->stubs[i], &linked);
        if (entry && method_of_entry(entry))
            method_arm(method_of_entry(entry));
        else if (entry)
            entry_store(linked, &entry->target, armed_target((uintptr_t)job->stubs[i]));
    }
    return 0;
}

void pager_arm(void *const *stubs, size_t count) {
    run_locked(arm, &(struct job){.stubs = stubs, .count = count});
}
