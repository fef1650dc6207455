/* The helper's side of a mailbox: compiles what the tiers ask for, and keeps it in the cache. */
#include "aotc/tiers/recompile.h"
#include "format/error.h"
#include "jit/tiers/mailbox.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { IDLE_SECONDS = 3, SECONDS_WITHOUT_HOST = 600, KNOWN_LIMIT = 16 };

/* A snapshot that the host need not send again. */
struct known {
    struct digest key;
    struct buffer name, snapshot;
    struct original original;
};

struct errand {
    const struct task *task;
    struct known *known;
    struct method_knowledge *knowledge;
    struct reader measurements;
    struct order order;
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
    original_close(&one->original);
    buffer_free(&one->name);
    buffer_free(&one->snapshot);
    one->key = (struct digest){0};
}

static int learn(const struct task *task, const char *name, const void *snapshot, struct known **out) {
    static size_t learnt;
    for (*out = known; *out < known + KNOWN_LIMIT; ++*out)
        if (same_digest((*out)->key, task->key))
            return 0;
    if (!task->snapshot_size)
        return MAILBOX_LACKS_SNAPSHOT;
    struct known *one = *out = &known[mailbox->niceness ? 0 : learnt++ % KNOWN_LIMIT];
    forget(one);
    buffer_append(&one->name, name, task->name_size);
    buffer_append(&one->snapshot, snapshot, task->snapshot_size);
    if (one->name.failed || one->snapshot.failed)
        return fail_out_of_memory();
    int status = original_open(BUFFER_ITEMS(&one->snapshot, struct snapshot_header), (const char *)one->name.bytes,
                               &one->original);
    if (!status)
        one->key = task->key;
    return status;
}

static void read_measurements(struct errand *errand, struct reader reader) {
    while (reader_left(&reader)) {
        const struct measured_method *method = parcel_part(&reader, 1, sizeof *method);
        const uint64_t *slots = method ? parcel_part(&reader, method->slot_count, sizeof *slots) : NULL;
        if (slots && method->link < errand->known->original.header->link_count)
            errand->knowledge[method->link].measurement = (struct measurement){slots, method->slot_count};
    }
}

static int read_errand(struct reader *request, struct errand *out) {
    const struct task *task = out->task = parcel_part(request, 1, sizeof *task);
    const char *name = task ? parcel_part(request, task->name_size, 1) : NULL;
    if (!name)
        return fail(THAW_EHELPER, "the JIT helper was sent a malformed request");
    const void *snapshot = parcel_part(request, task->snapshot_size, 1);
    uint32_t *wanted = (uint32_t *)parcel_part(request, task->wanted_count, sizeof *wanted);
    const uint8_t *standings = parcel_part(request, task->standing_count, 1);
    out->measurements = reader_over(parcel_part(request, task->measurements_size, 1), task->measurements_size);
    int status = learn(task, name, snapshot, &out->known);
    if (status)
        return status;
    if (!(out->knowledge = calloc(out->known->original.header->link_count, sizeof *out->knowledge)))
        return fail_out_of_memory();
    for (uint32_t i = 0; i < task->standing_count; i++) {
        out->knowledge[i].has_code = standings[i] & STANDING_HAS_CODE;
        out->knowledge[i].must_be_called = standings[i] & STANDING_MUST_BE_CALLED;
    }
    out->order = (struct order){task->tier, wanted, task->wanted_count, out->knowledge, task->is_alone};
    return 0;
}

/* ---- Replies ---- */

static int reply(const struct errand *errand, const uint8_t *parcel, size_t size) {
    struct reply header = {errand->task->unit, size};
    if (sizeof header + size > mailbox->capacity - mailbox->filled)
        return fail(THAW_ELIMIT, "%s: a method's code is far larger than its IR; load the module eagerly",
                    errand->known->original.name);
    memcpy(mailbox->bytes + mailbox->filled, &header, sizeof header);
    memcpy(mailbox->bytes + mailbox->filled + sizeof header, parcel, size);
    __atomic_store_n(&mailbox->filled, mailbox->filled + sizeof header + size, __ATOMIC_RELEASE);
    return 0;
}

static bool strike_off(struct order *order, uint32_t link) {
    for (size_t i = 0; i < order->count; i++) {
        if (order->links[i] == link) {
            order->links[i] = order->links[--order->count];
            return true;
        }
    }
    return false;
}

/* Another process may have compiled what is wanted since this one's host read the cache. */
static void reuse_parcel(struct errand *errand, struct cache_record record) {
    struct parcel parcel;
    struct parcel_item item;
    bool is_useful = false, is_open = parcel_open(record.bytes, record.size, &parcel);
    while (is_open && parcel_next(&parcel.bodies, &item)) {
        bool fits = item.body->tier >= errand->order.tier;
        for (uint32_t i = 0; i < item.body->inlined_count; i++)
            fits = fits && !errand->knowledge[item.inlined[i]].must_be_called;
        is_useful |= fits && strike_off(&errand->order, item.body->link);
    }
    if (is_useful)
        reply(errand, record.bytes, record.size);
}

/* Earlier runs may have measured the callees that are now inlined. */
static void consult_cache(struct errand *errand, struct buffer *storage) {
    struct buffer records = {0};
    cache_read(&mailbox->cache, errand->task->key, storage, &records);
    const struct cache_record *first = BUFFER_ITEMS(&records, struct cache_record);
    size_t count = BUFFER_COUNT(&records, struct cache_record);
    for (size_t i = 0; i < count; i++) {
        if (first[i].kind == CACHED_MEASUREMENTS)
            read_measurements(errand, reader_over(first[i].bytes, first[i].size));
        if (first[count - 1 - i].kind == CACHED_PARCEL)
            reuse_parcel(errand, first[count - 1 - i]);
    }
    buffer_free(&records);
}

static void keep(const struct errand *errand, enum cache_kind kind, const uint8_t *bytes, size_t size) {
    if (has_cache() && size)
        cache_append(&mailbox->cache, errand->task->key, (struct cache_record){kind, bytes, size});
}

static int run_errand(struct compiler *compiler, struct errand *errand) {
    struct buffer storage = {0};
    bool consults = has_cache() && errand->order.tier != TIER_FIRST;
    /* A helper that a program waits for does not wait for another. */
    int claim = consults && mailbox->niceness ? cache_claim(&mailbox->cache, errand->task->key) : -1, status = 0;
    if (consults)
        consult_cache(errand, &storage);
    read_measurements(errand, errand->measurements);
    if (errand->order.count)
        keep(errand, CACHED_MEASUREMENTS, errand->measurements.at, reader_left(&errand->measurements));
    while (errand->order.count) {
        struct buffer parcel = {0};
        if (!(status = compile_batch(compiler, &errand->known->original, &errand->order, &parcel))) {
            keep(errand, CACHED_PARCEL, parcel.bytes, parcel.size);
            status = reply(errand, parcel.bytes, parcel.size);
        }
        buffer_free(&parcel);
    }
    if (claim >= 0)
        close(claim);
    buffer_free(&storage);
    return status;
}

/* One task's failure does not stop the others. */
static int serve_request(struct compiler *compiler) {
    int status = 0;
    for (struct reader request = reader_over(mailbox->bytes, mailbox->request_size); reader_left(&request);) {
        struct errand errand = {0};
        if (!(status = read_errand(&request, &errand)))
            status = run_errand(compiler, &errand);
        free(errand.knowledge);
    }
    return status;
}

static bool wait_for_request(void) {
    for (int tenths = 0; tenths < 10 * IDLE_SECONDS && (!tenths || mailbox_is_shared(segment)); tenths++)
        if (mailbox_await(&mailbox->asked, mailbox->answered, SECOND / 10))
            return true;
    return false;
}

int serve_mailbox(int id) {
    mailbox = shmat(segment = id, NULL, 0);
    if ((intptr_t)mailbox == -1 || mailbox->version != MAILBOX_VERSION)
        return EXIT_FAILURE;
    mailbox_signal(&mailbox->is_attended, true);
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + (int)mailbox->niceness);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = watch_host, .sa_flags = SA_RESTART}, NULL);
    alarm(1);
    compiler_on_fatal_error(answer_and_exit);
    struct compiler *compiler;
    if (compiler_create(&compiler))
        answer_and_exit();
    for (bool goes_on = true; goes_on && wait_for_request(); goes_on = !mailbox->niceness)
        answer(serve_request(compiler));
    _exit(EXIT_SUCCESS); /* taking LLVM's modules apart would be the slowest thing that it did */
}
