/* What pager.h offers for one method: finding, describing, redirecting, holding and evicting it. */
#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/call/marks.h"
#include "pagein/call/method.h"
#include "pagein/call/page_in.h"
#include "pagein/evict/collect.h"
#include "pagein/hosted/renew.h"
#include "pagein/zone/body.h"

#include <thaw/thaw.h>

/* The arguments and the result of each function here, on their way to the locked step. */
struct job {
    struct page_in page_in;
    struct method *method, *other;
    struct table *table;
    uintptr_t address;
    uint32_t index, size;
    bool hold;
};

/* Always inlined, so that the frame is that of the function which the loader called. */
static inline __attribute__((always_inline)) int run(job_step *step, struct job *job) {
    job->page_in.caller.sp = (uintptr_t)__builtin_frame_address(0);
    run_locked(step, job);
    return job->page_in.status;
}

/* ---- Finding ---- */

/* A linked module's method learns its size when it is first called, or here. */
static struct method *measured(struct method *method) {
    struct tokens tokens;
    if (!method || method->code_size)
        return method;
    if (method->record.kind == RECORD_MAPPED)
        store_mapped_body(method, &method->code_size);
    else if (method->record.kind == RECORD_PACKED && store_fetch(method, &tokens))
        method->code_size = tokens.shape.code_size;
    if (table_of(method)->header)
        linked_drop_file_pages(table_of(method), true);
    return method;
}

static struct method *method_of_stub(uintptr_t stub) {
    struct table *linked;
    struct entry *entry = entry_of_stub(stub, &linked);
    return !entry ? NULL : linked ? measured(linked_method(linked, entry)) : method_of_entry(entry);
}

static int64_t find_by_stub(void *argument) {
    struct job *job = argument;
    job->method = method_of_stub(job->address);
    return 0;
}

struct method *pager_method_of(const void *stub) {
    struct job job = {.address = (uintptr_t)stub};
    if (space_of(job.address) || __atomic_load_n(&pager.linked, __ATOMIC_RELAXED))
        run(find_by_stub, &job);
    return job.method;
}

static int64_t find_by_index(void *argument) {
    struct job *job = argument;
    job->method = measured(linked_method(job->table, &job->table->entries[job->index]));
    return 0;
}

struct method *pager_method_in(struct table *table, uint32_t index) {
    if (!table->header)
        return method_of_entry(&table->entries[index]);
    struct job job = {.table = table, .index = index};
    run(find_by_index, &job);
    return job.method;
}

static int64_t find_mapped_body(void *argument) {
    struct job *job = argument;
    const struct entry *entry = &job->table->entries[job->index];
    /* A passing state, so that asking about every method leaves none behind. */
    struct method method = {.record = linked_record(entry), .table = heap_ref_of(job->table), .index = job->index};
    if (method.record.kind == RECORD_MAPPED)
        job->address = store_mapped_body(&method, &job->size);
    linked_drop_file_pages(job->table, true);
    return 0;
}

uintptr_t pager_mapped_body(struct table *table, uint32_t index, uint32_t *size) {
    struct job job = {.table = table, .index = index};
    run(find_mapped_body, &job);
    *size = job.size;
    return job.address;
}

/* Another thread may supersede the body meanwhile. If that spoils the first try, it has ended before the second. */
struct method *pager_method_at(uintptr_t pc, uintptr_t *code_start) {
    const struct space *space = space_of(pc);
    for (int attempt = 0; space && attempt < 2; attempt++) {
        struct method *method = method_in_zone(space, pc);
        uint32_t block = method ? __atomic_load_n(&method->block, __ATOMIC_SEQ_CST) : 0;
        if (!block || method_in_zone(space, pc) != method)
            method = method_being_superseded(space, pc, &block);
        if (method) {
            *code_start = space->zone.span.start + block;
            return method;
        }
    }
    return NULL;
}

struct table *pager_next_linked_table(const struct table *previous) {
    return heap_at(__atomic_load_n(previous ? &previous->next : &pager.linked, __ATOMIC_ACQUIRE));
}

static int64_t open_space(void *argument) {
    struct table *table = ((struct job *)argument)->table;
    if (!table->space)
        linked_open_space(table);
    return 0;
}

/* ---- Describing ---- */

void pager_describe_table(struct table *table, struct table_info *out) {
    if (!table->space)
        run(open_space, &(struct job){.table = table});
    *out = (struct table_info){table->space, table->header ? NULL : table->user, table->header, table->entries,
                               table->method_count};
}

static enum method_state state_of(const struct method *method) {
    if (method->block)
        return is_unreachable(method) ? METHOD_ARMED : METHOD_RESIDENT;
    if (method->record.kind == RECORD_NONE)
        return METHOD_DECLARED;
    return method->record.kind == RECORD_MAPPED && !(is_evicting() && is_unreachable(method)) ? METHOD_MAPPED
                                                                                              : METHOD_EVICTED;
}

void pager_describe_method(const struct method *method, struct method_info *out) {
    struct table *table = table_of(method);
    const struct method *leader = method_leader(method);
    uintptr_t target = method->stub ? entry_of(method)->target : 0;
    uint32_t block = method->block;
    *out = (struct method_info){.stub = (void *)method->stub,
                                .table = table,
                                .user = table->header ? NULL : table->user,
                                .index = method->index,
                                .tag = method->tag,
                                .replacement = (void *)(leader             ? leader->stub
                                                        : method->redirect ? target
                                                                           : 0),
                                .state = state_of(method),
                                .held = method->holds,
                                .ran = method->ever_ran,
                                .size = method->code_size,
                                .page_ins = method->page_ins,
                                .evictions = method->evictions};
    if (block)
        out->code = table->space->zone.span.start + block;
    else if (out->state == METHOD_MAPPED && !is_unreachable(method))
        out->code = target;
}

void pager_tag_method(struct method *method, void *tag) {
    __atomic_store_n(&method->tag, tag, __ATOMIC_RELEASE);
}

/* ---- Redirecting ---- */

static int redirect_to(struct method *method, uintptr_t target) {
    struct method *leader = method_of_stub(target);
    for (const struct method *ahead = leader; ahead; ahead = method_leader(ahead))
        if (ahead == method)
            return THAW_EINVAL;
    if (!method_redirect(method, leader, target))
        return THAW_ENOMEM;
    body_set_unwanted(method, !method->holds);
    return 0;
}

static int64_t redirect(void *argument) {
    struct job *job = argument;
    struct method *method = job->method;
    if (job->address) {
        job->page_in.status = redirect_to(method, job->address);
        return 0;
    }
    method_end_redirect(method);
    body_set_unwanted(method, false);
    /* A body that ran and is still here needs no trip through the trampoline. */
    if (method->block && (method->body_ran || method->holds))
        method_publish(method, block_of(method).start);
    return 0;
}

int pager_redirect(struct method *method, void *target) {
    return method->stub ? run(redirect, &(struct job){.method = method, .address = (uintptr_t)target}) : THAW_EINVAL;
}

static int64_t copy_body(void *argument) {
    struct job *job = argument;
    struct record_ref record = job->other->record;
    if (record.kind == RECORD_NONE || job->method->record.kind != RECORD_NONE) {
        job->page_in.status = THAW_EINVAL;
        return 0;
    }
    if (record.kind != RECORD_BORROWED)
        record = (struct record_ref){.place = heap_ref_of(job->other), .kind = RECORD_BORROWED};
    store_stash(job->other); /* now, while failing to is harmless */
    job->method->code_size = job->other->code_size;
    __atomic_store(&job->method->record, &record, __ATOMIC_RELEASE);
    return 0;
}

int pager_copy_body(struct method *heir, struct method *method) {
    return run(copy_body, &(struct job){.method = heir, .other = method});
}

static int64_t link_cell(void *argument) {
    struct job *job = argument;
    job->page_in.status = cell_link((uintptr_t *)job->address, job->method) ? 0 : THAW_ENOMEM;
    return 0;
}

int pager_link_cell(void **cell, struct method *method) {
    if ((uintptr_t)cell % sizeof *cell || (method && !method->stub))
        return THAW_EINVAL;
    return run(link_cell, &(struct job){.method = method, .address = (uintptr_t)cell});
}

/* ---- Residence ---- */

static int64_t prefetch(void *argument) {
    struct job *job = argument;
    struct method *method = job->method;
    int64_t wait = collect_attend(&job->page_in.caller);
    /* A hold is on the method's own body; a prefetch is for whatever a call would reach. */
    while (!job->hold && method_leader(method))
        method = method_leader(method);
    bool has_body = method->record.kind != RECORD_NONE && (job->hold || !method->redirect);
    if (wait || (has_body && (wait = page_in_step(&job->page_in, method))) || job->page_in.status)
        return wait;
    /* Its calls are no longer seen, so it has to count as having run. */
    method_note_run(method);
    method->was_called = true;
    method->body_ran = method->block != 0;
    method->idle_ticks = 0;
    if (job->hold && method->holds == UINT16_MAX)
        job->page_in.status = THAW_ELIMIT;
    else if (job->hold && !method->holds++ && method->block)
        pager.stats.pinned_bytes += method->block_size;
    return 0;
}

int pager_prefetch(struct method *method) {
    return method->stub ? run(prefetch, &(struct job){.method = method}) : 0;
}

static int64_t end_hold(void *argument) {
    struct job *job = argument;
    struct method *method = job->method;
    if (!method->holds) {
        job->page_in.status = THAW_EINVAL;
    } else if (!--method->holds && method->block) {
        pager.stats.pinned_bytes -= method->block_size;
        /* While it was held, code may have called the body without going through the entry. */
        method->proof_epoch = pager.epoch + 1;
    }
    return 0;
}

int pager_hold(struct method *method, bool hold) {
    return method->stub ? run(hold ? prefetch : end_hold, &(struct job){.method = method, .hold = hold}) : 0;
}

static int64_t evict(void *argument) {
    struct method *method = ((struct job *)argument)->method;
    for (; method; method = method_leader(method)) {
        if (!method->block || method->holds)
            continue;
        method_arm(method);
        body_set_unwanted(method, true);
    }
    return 0;
}

int pager_evict(struct method *method) {
    return !method->stub || method->holds ? THAW_EINVAL : run(evict, &(struct job){.method = method});
}
