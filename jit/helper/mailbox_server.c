/*
 * The helper's side of a mailbox (jit/protocol/mailbox.h). For each task, it replies with what the cache has, compiles
 * the rest batch by batch, and adds that to the cache. Each reply is published whole, so the host can install it early.
 */
#include "base/error.h"
#include "jit/helper/compaction.h"
#include "jit/helper/first_tier.h"
#include "jit/helper/merging.h"
#include "jit/helper/relayed.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SECONDS_WITHOUT_HOST = 600, RESIDENT_LIMIT = 16 };

/* A unit whose IR stays open between requests, so that the host need not send its snapshot again. */
struct resident_unit {
    struct digest key;
    struct buffer name, snapshot;
    struct unit_ir ir;
    bool is_open;
};

static bool is_relayed;
static int segment;
static struct mailbox *mailbox;
static struct resident_unit resident_units[RESIDENT_LIMIT];

static void answer(int status) {
    if (status < 0)
        snprintf(mailbox->failure, sizeof mailbox->failure, "%s", last_failure());
    mailbox->status = status;
    if (is_relayed)
        relayed_answer(mailbox);
    else
        mailbox_signal(&mailbox->answered, mailbox->asked);
}

static void answer_and_exit(void) {
    answer(THAW_ECOMPILE);
    _exit(EXIT_FAILURE);
}

static bool has_cache(void) {
    return mailbox->cache.folder[0];
}

/* Once the host has gone, the helper goes on only to fill the cache, and only for a limited time. */
static void watch_host(int signal) {
    static int seconds_alone;
    (void)signal;
    bool has_host = is_relayed ? relayed_is_open() : mailbox_is_shared(segment);
    if (!has_host && (is_relayed || !mailbox->niceness || !has_cache() || ++seconds_alone > SECONDS_WITHOUT_HOST))
        _exit(EXIT_SUCCESS);
    alarm(1);
}

/* ---- Requests ---- */

static void close_unit(struct resident_unit *unit) {
    unit_ir_close(&unit->ir);
    buffer_free(&unit->name);
    buffer_free(&unit->snapshot);
    unit->is_open = false;
}

static int find_or_open_unit(const struct task *task, struct resident_unit **out) {
    static size_t opened;
    const struct task_header *header = task->header;
    for (*out = resident_units; *out < resident_units + RESIDENT_LIMIT; ++*out)
        if ((*out)->is_open && same_digest((*out)->key, header->key))
            return 0;
    if (!task->snapshot)
        return MAILBOX_LACKS_SNAPSHOT;
    struct resident_unit *unit = *out = &resident_units[mailbox->niceness ? 0 : opened++ % RESIDENT_LIMIT];
    close_unit(unit);
    buffer_append_string(&unit->name, task->name);
    buffer_append(&unit->snapshot, task->snapshot, header->snapshot_size);
    if (unit->name.failed || unit->snapshot.failed)
        return fail_out_of_memory();
    int status =
        unit_ir_open(BUFFER_ITEMS(&unit->snapshot, struct snapshot_header), (const char *)unit->name.bytes, &unit->ir);
    unit->key = header->key;
    unit->is_open = !status;
    return status;
}

/* ---- Replies ---- */

static int reply(const struct task *task, const uint8_t *parcel, size_t size) {
    struct reply header = {task->header->unit, size};
    if (sizeof header + size > mailbox->capacity - mailbox->filled)
        return fail(THAW_ELIMIT, "%s: a method's code is far larger than its IR; load the module eagerly", task->name);
    memcpy(mailbox->bytes + mailbox->filled, &header, sizeof header);
    memcpy(mailbox->bytes + mailbox->filled + sizeof header, parcel, size);
    __atomic_store_n(&mailbox->filled, mailbox->filled + sizeof header + size, __ATOMIC_RELEASE);
    return 0;
}

/* Earlier runs may have measured the callees that are now inlined. This run's measurements override theirs of the same
 * generation. */
static void read_measurements(struct task *task, struct buffer *storage, struct buffer *records) {
    if (has_cache() && task->order.tier != TIER_FIRST)
        cache_read(&mailbox->cache, task->header->key, storage, records);
    FOR_EACH (const struct cache_record, record, records)
        if (record->kind == CACHED_MEASUREMENTS)
            task_take_measurements(task, reader_over(record->bytes, record->size));
    task_take_measurements(task, task->measurements);
    merge_profiles(task);
}

/* Another process may have cached the wanted code since the host read the cache. */
static void consult_cache(struct task *task) {
    struct buffer records = {0};
    read_measurements(task, &task->cached[1], &records);
    for (size_t i = BUFFER_COUNT(&records, struct cache_record); i--;) {
        struct cache_record record = BUFFER_ITEMS(&records, struct cache_record)[i];
        if (record.kind == CACHED_MEASUREMENTS)
            task_note_cold_methods(task, reader_over(record.bytes, record.size));
        if (record.kind == CACHED_PARCEL && task_skip_cached(task, record.bytes, record.size))
            reply(task, record.bytes, record.size);
    }
    buffer_free(&records);
}

static void store_in_cache(const struct task *task, enum cache_kind kind, const uint8_t *bytes, size_t size) {
    if (has_cache() && size)
        cache_append(&mailbox->cache, task->header->key, (struct cache_record){kind, bytes, size});
}

static int run_task(struct compiler *compiler, struct resident_unit *unit, struct task *task) {
    bool consults = has_cache() && task->order.tier != TIER_FIRST;
    /* Only a background helper waits for another that is compiling the same unit. */
    int claim = consults && mailbox->niceness ? cache_claim(&mailbox->cache, task->header->key) : -1, status = 0;
    consult_cache(task);
    if (task->order.count || !task->header->wanted_count)
        store_in_cache(task, CACHED_MEASUREMENTS, task->measurements.at, reader_left(&task->measurements));
    while (task->order.count) {
        struct buffer parcel = {0};
        int outcome = compile_next_batch(compiler, &unit->ir, &task->order, &parcel);
        if (!outcome) {
            store_in_cache(task, CACHED_PARCEL, parcel.bytes, parcel.size);
            outcome = reply(task, parcel.bytes, parcel.size);
        }
        status = outcome ? outcome : status;
        buffer_free(&parcel);
    }
    if (claim >= 0 && task->order.tier == TIER_OPTIMISED)
        compact_entry(&mailbox->cache, task->header->key, unit->ir.header);
    if (claim >= 0)
        close(claim);
    return status;
}

/* The cache keeps no continuation, since a later run starts in the method's better code. */
static int run_continuation_task(struct compiler *compiler, struct resident_unit *unit, struct task *task) {
    struct buffer records = {0}, parcel = {0};
    read_measurements(task, &task->cached[1], &records);
    int status = compile_next_batch(compiler, &unit->ir, &task->order, &parcel);
    if (!status)
        status = reply(task, parcel.bytes, parcel.size);
    buffer_free(&records);
    buffer_free(&parcel);
    return status;
}

/* One task's failure does not stop the others. */
static int serve_request(struct compiler *compiler) {
    struct task_list tasks;
    int failure = task_list_read(reader_over(mailbox->bytes, mailbox->request_size), &tasks), status = 0;
    FOR_EACH (struct task, task, &tasks.items) {
        struct buffer records = {0};
        if (task->unit->foreign_links)
            read_measurements(task, &task->cached[0], &records);
        buffer_free(&records);
    }
    FOR_EACH (struct task, task, &tasks.items) {
        struct resident_unit *unit;
        if (!task->header->is_only_for_inlining && !(status = find_or_open_unit(task, &unit)) &&
            (task->knowledge || !(status = task_prepare(task, unit->ir.header))))
            status = (task->order.entry_gate ? run_continuation_task : run_task)(compiler, unit, task);
        failure = status < 0 ? status : failure;
    }
    task_list_free(&tasks);
    return failure ? failure : status;
}

static bool wait_for_request(void) {
    for (int tenths = 0; tenths < 10 * HELPER_IDLE_SECONDS && (!tenths || mailbox_is_shared(segment)); tenths++)
        if (mailbox_await(&mailbox->asked, mailbox->answered, SECOND / 10))
            return true;
    return false;
}

static struct compiler *start_compiler(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = watch_host, .sa_flags = SA_RESTART}, NULL);
    alarm(1);
    compiler_on_fatal_error(answer_and_exit);
    struct compiler *compiler;
    if (compiler_create(&compiler))
        answer_and_exit();
    return compiler;
}

int serve_mailbox(int id) {
    mailbox = shmat(segment = id, NULL, 0);
    if ((intptr_t)mailbox == -1 || mailbox->version != MAILBOX_VERSION)
        return EXIT_FAILURE;
    life_begin(&mailbox->life);
    mailbox_signal(&mailbox->is_attached, true);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + (int)mailbox->niceness);
    struct compiler *compiler = start_compiler();
    for (bool goes_on = true; goes_on && wait_for_request(); goes_on = !mailbox->niceness)
        answer(serve_request(compiler));
    _exit(EXIT_SUCCESS); /* freeing LLVM's modules would be slow */
}

int serve_relayed(void) {
    is_relayed = true;
    if (!relayed_greet() || !relayed_receive(&mailbox))
        return EXIT_FAILURE;
    struct compiler *compiler = start_compiler();
    do
        answer(serve_request(compiler));
    while (relayed_receive(&mailbox));
    return EXIT_SUCCESS;
}
