/* The helper's side of a mailbox: compiles what the tiers ask for, and keeps it in the cache. */
#include "base/error.h"
#include "jit/compile/recompile.h"
#include "jit/helper/scout.h"
#include "jit/helper/task.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { IDLE_SECONDS = 3, SECONDS_WITHOUT_HOST = 600, KNOWN_LIMIT = 16 };

/* A snapshot that the host need not send again. */
struct known {
    struct digest key;
    struct buffer name, snapshot;
    struct unit_ir ir;
    struct scout *scout;
    bool is_open;
};

static int segment;
static struct mailbox *mailbox;
static struct known known[KNOWN_LIMIT];

static void answer(int status) {
    if (status < 0)
        snprintf(mailbox->failure, sizeof mailbox->failure, "%s", last_failure());
    mailbox->status = status;
    mailbox_signal(&mailbox->answered, mailbox->asked);
}

static void answer_and_exit(void) {
    answer(THAW_ECOMPILE);
    _exit(EXIT_FAILURE);
}

static bool has_cache(void) {
    return mailbox->cache.folder[0];
}

/* Work for a host that has gone is finished only if the next run can use it, and not for ever. */
static void watch_host(int signal) {
    static int seconds_alone;
    (void)signal;
    if (!mailbox_is_shared(segment) && (!mailbox->niceness || !has_cache() || ++seconds_alone > SECONDS_WITHOUT_HOST))
        _exit(EXIT_SUCCESS);
    alarm(1);
}

/* ---- Requests ---- */

static void forget(struct known *one) {
    scout_stop(one->scout);
    one->scout = NULL;
    unit_ir_close(&one->ir);
    buffer_free(&one->name);
    buffer_free(&one->snapshot);
    one->is_open = false;
}

static int learn(const struct task *task, struct known **out) {
    static size_t learnt;
    const struct task_header *header = task->header;
    for (*out = known; *out < known + KNOWN_LIMIT; ++*out)
        if ((*out)->is_open && same_digest((*out)->key, header->key))
            return 0;
    if (!task->snapshot)
        return MAILBOX_LACKS_SNAPSHOT;
    struct known *one = *out = &known[mailbox->niceness ? 0 : learnt++ % KNOWN_LIMIT];
    forget(one);
    buffer_append_string(&one->name, task->name);
    buffer_append(&one->snapshot, task->snapshot, header->snapshot_size);
    if (one->name.failed || one->snapshot.failed)
        return fail_out_of_memory();
    int status =
        unit_ir_open(BUFFER_ITEMS(&one->snapshot, struct snapshot_header), (const char *)one->name.bytes, &one->ir);
    one->key = header->key;
    one->is_open = !status;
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

/* Earlier runs may have measured the callees that are now inlined. This run's measurements count before theirs. */
static void recall(struct task *task, struct buffer *storage, struct buffer *records) {
    if (has_cache() && task->order.tier != TIER_FIRST)
        cache_read(&mailbox->cache, task->header->key, storage, records);
    FOR_EACH (const struct cache_record, record, records)
        if (record->kind == CACHED_MEASUREMENTS)
            task_take_measurements(task, reader_over(record->bytes, record->size));
    task_take_measurements(task, task->measurements);
}

/* Another process may have compiled what is wanted since this one's host read the cache. */
static void consult_cache(struct task *task) {
    struct buffer records = {0};
    recall(task, &task->cached[1], &records);
    for (size_t i = BUFFER_COUNT(&records, struct cache_record); i--;) {
        struct cache_record record = BUFFER_ITEMS(&records, struct cache_record)[i];
        if (record.kind == CACHED_MEASUREMENTS)
            task_note_cold_methods(task, reader_over(record.bytes, record.size));
        if (record.kind == CACHED_PARCEL && task_skip_cached(task, record.bytes, record.size))
            reply(task, record.bytes, record.size);
    }
    buffer_free(&records);
}

static void keep(const struct task *task, enum cache_kind kind, const uint8_t *bytes, size_t size) {
    if (has_cache() && size)
        cache_append(&mailbox->cache, task->header->key, (struct cache_record){kind, bytes, size});
}

static int consult_scout(struct compiler *compiler, struct known *one, struct task *task) {
    if (!one->scout)
        one->scout = scout_start(compiler, &one->ir, &task->order);
    size_t size;
    const uint8_t *parcel = one->scout ? scout_ask(one->scout, &task->order, &size) : NULL;
    if (!parcel)
        return 0;
    task->order.count = 0;
    keep(task, CACHED_PARCEL, parcel, size);
    return reply(task, parcel, size);
}

static int run_task(struct compiler *compiler, struct known *one, struct task *task) {
    bool consults = has_cache() && task->order.tier != TIER_FIRST;
    /* A helper that a program waits for does not wait for another. */
    int claim = consults && mailbox->niceness ? cache_claim(&mailbox->cache, task->header->key) : -1, status = 0;
    consult_cache(task);
    if (task->order.count || !task->header->wanted_count)
        keep(task, CACHED_MEASUREMENTS, task->measurements.at, reader_left(&task->measurements));
    if (task->order.tier == TIER_FIRST && task->order.count == 1 && !task->order.is_alone)
        status = consult_scout(compiler, one, task);
    while (task->order.count) {
        struct buffer parcel = {0};
        if (!(status = compile_batch(compiler, &one->ir, &task->order, &parcel))) {
            keep(task, CACHED_PARCEL, parcel.bytes, parcel.size);
            status = reply(task, parcel.bytes, parcel.size);
        }
        buffer_free(&parcel);
    }
    if (claim >= 0)
        close(claim);
    return status;
}

/* One task's failure does not stop the others. */
static int serve_request(struct compiler *compiler) {
    struct task_list tasks;
    int failure = task_list_read(reader_over(mailbox->bytes, mailbox->request_size), &tasks), status = 0;
    FOR_EACH (struct task, task, &tasks.items) {
        struct buffer records = {0};
        if (task->unit->foreign_links)
            recall(task, &task->cached[0], &records);
        buffer_free(&records);
    }
    FOR_EACH (struct task, task, &tasks.items) {
        struct known *one;
        if (!task->header->is_only_for_inlining && !(status = learn(task, &one)) &&
            (task->knowledge || !(status = task_prepare(task, one->ir.header))))
            status = run_task(compiler, one, task);
    }
    task_list_free(&tasks);
    return failure ? failure : status;
}

static bool wait_for_request(void) {
    for (int tenths = 0; tenths < 10 * IDLE_SECONDS && (!tenths || mailbox_is_shared(segment)); tenths++)
        if (mailbox_await(&mailbox->asked, mailbox->answered, SECOND / 10))
            return true;
    return false;
}

static void attend(void) {
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mailbox->life, &robust);
    pthread_mutex_lock(&mailbox->life);
    mailbox_signal(&mailbox->is_attached, true);
}

int serve_mailbox(int id) {
    mailbox = shmat(segment = id, NULL, 0);
    if ((intptr_t)mailbox == -1 || mailbox->version != MAILBOX_VERSION)
        return EXIT_FAILURE;
    madvise(mailbox, sizeof *mailbox + mailbox->capacity, MADV_DONTFORK); /* a scout would pass for the host */
    attend();
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + (int)mailbox->niceness);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = watch_host, .sa_flags = SA_RESTART}, NULL);
    alarm(1);
    compiler_on_fatal_error(answer_and_exit);
    struct compiler *compiler;
    if (compiler_create(&compiler))
        answer_and_exit();
    for (bool goes_on = true; goes_on && wait_for_request(); goes_on = !mailbox->niceness)
        answer(serve_request(compiler));
    for (struct known *one = known; one < known + KNOWN_LIMIT; one++)
        scout_stop(one->scout);
    _exit(EXIT_SUCCESS); /* taking LLVM's modules apart would be the slowest thing that it did */
}
