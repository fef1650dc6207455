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
    struct original original;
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
    original_close(&one->original);
    buffer_free(&one->name);
    buffer_free(&one->snapshot);
    one->is_open = false;
}

static int learn(const struct errand *errand, struct known **out) {
    static size_t learnt;
    const struct task *task = errand->task;
    for (*out = known; *out < known + KNOWN_LIMIT; ++*out)
        if ((*out)->is_open && same_digest((*out)->key, task->key))
            return 0;
    if (!errand->snapshot)
        return MAILBOX_LACKS_SNAPSHOT;
    struct known *one = *out = &known[mailbox->niceness ? 0 : learnt++ % KNOWN_LIMIT];
    forget(one);
    buffer_append_string(&one->name, errand->name);
    buffer_append(&one->snapshot, errand->snapshot, task->snapshot_size);
    if (one->name.failed || one->snapshot.failed)
        return fail_out_of_memory();
    int status = original_open(BUFFER_ITEMS(&one->snapshot, struct snapshot_header), (const char *)one->name.bytes,
                               &one->original);
    one->key = task->key;
    one->is_open = !status;
    return status;
}

/* ---- Replies ---- */

static int reply(const struct errand *errand, const uint8_t *parcel, size_t size) {
    struct reply header = {errand->task->unit, size};
    if (sizeof header + size > mailbox->capacity - mailbox->filled)
        return fail(THAW_ELIMIT, "%s: a method's code is far larger than its IR; load the module eagerly",
                    errand->name);
    memcpy(mailbox->bytes + mailbox->filled, &header, sizeof header);
    memcpy(mailbox->bytes + mailbox->filled + sizeof header, parcel, size);
    __atomic_store_n(&mailbox->filled, mailbox->filled + sizeof header + size, __ATOMIC_RELEASE);
    return 0;
}

/* Earlier runs may have measured the callees that are now inlined. This run's measurements count before theirs. */
static void recall(struct errand *errand, struct buffer *storage, struct buffer *records) {
    if (has_cache() && errand->order.tier != TIER_FIRST)
        cache_read(&mailbox->cache, errand->task->key, storage, records);
    FOR_EACH (const struct cache_record, record, records)
        if (record->kind == CACHED_MEASUREMENTS)
            errand_take_measurements(errand, reader_over(record->bytes, record->size));
    errand_take_measurements(errand, errand->measurements);
}

/* Another process may have compiled what is wanted since this one's host read the cache. */
static void consult_cache(struct errand *errand) {
    struct buffer records = {0};
    recall(errand, &errand->cached[1], &records);
    for (size_t i = BUFFER_COUNT(&records, struct cache_record); i--;) {
        struct cache_record record = BUFFER_ITEMS(&records, struct cache_record)[i];
        if (record.kind == CACHED_MEASUREMENTS)
            errand_note_cold_methods(errand, reader_over(record.bytes, record.size));
        if (record.kind == CACHED_PARCEL && errand_strike_off(errand, record.bytes, record.size))
            reply(errand, record.bytes, record.size);
    }
    buffer_free(&records);
}

static void keep(const struct errand *errand, enum cache_kind kind, const uint8_t *bytes, size_t size) {
    if (has_cache() && size)
        cache_append(&mailbox->cache, errand->task->key, (struct cache_record){kind, bytes, size});
}

static int consult_scout(struct compiler *compiler, struct known *one, struct errand *errand) {
    if (!one->scout)
        one->scout = scout_start(compiler, &one->original, &errand->order);
    size_t size;
    const uint8_t *parcel = one->scout ? scout_ask(one->scout, &errand->order, &size) : NULL;
    if (!parcel)
        return 0;
    errand->order.count = 0;
    keep(errand, CACHED_PARCEL, parcel, size);
    return reply(errand, parcel, size);
}

static int run_errand(struct compiler *compiler, struct known *one, struct errand *errand) {
    bool consults = has_cache() && errand->order.tier != TIER_FIRST;
    /* A helper that a program waits for does not wait for another. */
    int claim = consults && mailbox->niceness ? cache_claim(&mailbox->cache, errand->task->key) : -1, status = 0;
    consult_cache(errand);
    if (errand->order.count || !errand->task->wanted_count)
        keep(errand, CACHED_MEASUREMENTS, errand->measurements.at, reader_left(&errand->measurements));
    if (errand->order.tier == TIER_FIRST && errand->order.count == 1 && !errand->order.is_alone)
        status = consult_scout(compiler, one, errand);
    while (errand->order.count) {
        struct buffer parcel = {0};
        if (!(status = compile_batch(compiler, &one->original, &errand->order, &parcel))) {
            keep(errand, CACHED_PARCEL, parcel.bytes, parcel.size);
            status = reply(errand, parcel.bytes, parcel.size);
        }
        buffer_free(&parcel);
    }
    if (claim >= 0)
        close(claim);
    return status;
}

/* One task's failure does not stop the others. */
static int serve_request(struct compiler *compiler) {
    struct errands errands;
    int failure = errands_read(reader_over(mailbox->bytes, mailbox->request_size), &errands), status = 0;
    FOR_EACH (struct errand, errand, &errands.items) {
        struct buffer records = {0};
        if (errand->unit->landings)
            recall(errand, &errand->cached[0], &records);
        buffer_free(&records);
    }
    FOR_EACH (struct errand, errand, &errands.items) {
        struct known *one;
        if (!errand->task->is_only_guest && !(status = learn(errand, &one)) &&
            (errand->knowledge || !(status = errand_prepare(errand, one->original.header))))
            status = run_errand(compiler, one, errand);
    }
    errands_free(&errands);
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
    mailbox_signal(&mailbox->is_attended, true);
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
