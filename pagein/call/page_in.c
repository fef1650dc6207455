#include "pagein/call/page_in.h"

#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/evict/collect.h"
#include "pagein/evict/policy.h"
#include "pagein/zone/body.h"

#include <thaw/thaw.h>

/* Working memory goes back after the rare body that needs more than this, or than this part of all resident code. */
enum { USUAL_SCRATCH = 2 * PAGE, SCRATCH_SHARE = 64 };

static void publish(struct method *method, uintptr_t body) {
    if (method->redirect)
        return;
    body_set_unwanted(method, false);
    method_publish(method, body);
}

static void tidy_up(struct method *method) {
    const struct method *source = method->record.kind == RECORD_BORROWED ? heap_at(method->record.place) : method;
    if (table_of(source)->header)
        linked_drop_file_pages(table_of(source), true);
    size_t usual = larger(USUAL_SCRATCH, align_down(pager.stats.resident_bytes / SCRATCH_SHARE, PAGE));
    if (method->block_size > usual && !pager.options.stress) {
        scratch_drop(SCRATCH_TOKENS, usual);
        scratch_drop(SCRATCH_BYTES, usual);
    }
}

static int64_t bring_into_zone(struct page_in *job, struct method *method) {
    for (;;) {
        /* A body's size is known only from its tokens until it has been here once. A collection overwrites them. */
        struct tokens tokens;
        struct goal goal;
        bool is_fetched = !method->block_size || job->progress != POLICY_NOT_ASKED;
        if (is_fetched && !store_fetch(method, &tokens)) {
            job->status = THAW_ENOMEM;
            return 0;
        }
        if (job->progress == POLICY_NOT_ASKED) {
            job->progress = POLICY_ASKED;
            if (policy_before_page_in(method, is_fetched ? body_block_size(&tokens.shape) : method->block_size,
                                      &goal)) {
                int64_t wait = collect(&job->caller, goal, true);
                if (wait)
                    return wait;
                continue;
            }
            if (!is_fetched)
                continue;
        }
        job->status = body_install(method, &tokens);
        if (job->status != THAW_ELIMIT || job->progress == ZONE_EMPTIED)
            return 0;
        job->progress = ZONE_EMPTIED;
        policy_on_request(COLLECT_ALL, &goal);
        int64_t wait = collect(&job->caller, goal, true);
        if (wait)
            return wait;
    }
}

static int64_t copy_body(struct page_in *job, struct method *method) {
    bool is_timed = policy_times_page_in(method);
    job->cost -= is_timed ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
    int64_t wait = bring_into_zone(job, method);
    job->cost += is_timed ? read_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
    if (method->block) {
        method->page_ins++;
        pager.stats.page_ins++;
        policy_note_page_in(method, job->cost);
    }
    return wait;
}

int64_t page_in_step(struct page_in *job, struct method *method) {
    struct goal goal;
    job->status = 0;
    if (method->block && job->progress == POLICY_NOT_ASKED && policy_before_touch(&goal)) {
        job->progress = POLICY_ASKED;
        int64_t wait = collect(&job->caller, goal, true);
        if (wait)
            return wait;
    }
    if (method->block) {
        publish(method, block_of(method).start);
        return 0;
    }
    bool is_mapped = method->record.kind == RECORD_MAPPED;
    int64_t wait = is_mapped && !is_evicting() ? 0 : copy_body(job, method);
    if (wait)
        return wait;
    if (method->block) {
        publish(method, block_of(method).start);
    } else if (is_mapped) {
        /* Also when the copy failed: a mapped body always has its file to run from. */
        job->status = 0;
        publish(method, store_mapped_body(method, &method->code_size));
    }
    tidy_up(method);
    return 0;
}
