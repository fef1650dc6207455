#include "jit/host/tiers/mailbox_client.h"

#include "jit/host/settings.h"
#include "jit/host/tiers/launch.h"

#include <string.h>

uint64_t next_helper_serial(void) {
    static uint64_t last;
    return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

/* ---- Mailboxes ---- */

struct mailbox *map_mailbox(uint64_t capacity, int *segment) {
    size_t size = align_up(sizeof(struct mailbox) + capacity, PAGE);
    struct mailbox *mailbox = segment_open(size, 0, segment);
    if (mailbox)
        kernel(madvise, mailbox, size, MADV_DONTFORK);
    return mailbox;
}

void client_take_mailbox(struct mailbox_client *client, struct mailbox *mailbox, int segment, uint64_t capacity) {
    mailbox->version = MAILBOX_VERSION;
    mailbox->capacity = capacity;
    *client = (struct mailbox_client){mailbox, segment, .fork_generation = pager_fork_generation(),
                                      .serial = next_helper_serial()};
}

bool client_open(struct mailbox_client *client, uint64_t capacity, uint32_t niceness) {
    client_close(client);
    int segment;
    struct mailbox *mailbox = map_mailbox(capacity, &segment);
    if (!mailbox)
        return false;
    mailbox->niceness = niceness;
    client_take_mailbox(client, mailbox, segment, capacity);
    return true;
}

void client_close(struct mailbox_client *client) {
    struct mailbox *mailbox = client_is_open(client) ? client->mailbox : NULL;
    client->mailbox = NULL;
    if (mailbox && !client->has_spare)
        kernel(shmdt, mailbox);
}

/* A fork child does not inherit the mapping. */
bool client_is_open(struct mailbox_client *client) {
    if (client->fork_generation != pager_fork_generation())
        client->mailbox = NULL;
    return client->mailbox;
}

/* ---- Helpers ---- */

bool client_start_helper(struct mailbox_client *client) {
    client->started = read_clock(CLOCK_MONOTONIC);
    return (client->pid = launch_own_helper(client->segment));
}

bool client_is_alive(const struct mailbox_client *client) {
    if (__atomic_load_n(&client->mailbox->is_attached, __ATOMIC_ACQUIRE))
        return mailbox_has_helper(client->mailbox);
    if (client->pid && kernel(kill, client->pid, 0) == -ESRCH)
        return false;
    return client->pid || client->has_spare ? read_clock(CLOCK_MONOTONIC) - client->started < START_LIMIT
                                            : mailbox_is_shared(client->segment);
}

/* A confined helper has no rights, and so may serve any thread. */
bool client_can_serve_again(struct mailbox_client *client, uint64_t capacity, const struct rights *rights) {
    return client_is_open(client) && client->mailbox->capacity >= capacity && client_is_alive(client) &&
           (!client->pid || rights_allow_helper(rights, &client->rights, client->pid));
}

void client_await_attachment(struct mailbox_client *client) {
    while (client_is_open(client) && client_is_alive(client) &&
           !mailbox_await(&client->mailbox->is_attached, false, LIVENESS_INTERVAL)) {
    }
}

/* ---- Requests and replies ---- */

void client_announce(struct mailbox_client *client, uint64_t size, const struct cache *cache) {
    struct mailbox *mailbox = client->mailbox;
    mailbox->cache.folder[0] = 0;
    if (cache)
        memcpy(&mailbox->cache, cache, offsetof(struct cache, folder) + strlen(cache->folder) + 1);
    mailbox->filled = mailbox->request_size = size;
    mailbox_signal(&mailbox->asked, mailbox->asked + 1);
}

void client_write_request(struct mailbox_client *client, struct tier_request request) {
    request.bytes = client->mailbox->bytes;
    request.reader = client->serial;
    request_add_tasks(&request);
    client->collected = request.size;
    client_announce(client, request.size, settings.cache);
}

bool client_has_answered(const struct mailbox_client *client) {
    return __atomic_load_n(&client->mailbox->answered, __ATOMIC_ACQUIRE) == client->mailbox->asked;
}

const char *helper_fate(bool has_begun) {
    return has_begun ? " crashed or was killed; try again, or load the module eagerly"
                     : " ended before it began; check that it runs, and is of this version";
}

const char *client_fate(const struct mailbox_client *client) {
    return helper_fate(client->mailbox->is_attached);
}

const char *client_await_answer(struct mailbox_client *client) {
    struct mailbox *mailbox = client->mailbox;
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + COMPILE_LIMIT;
    while (!mailbox_await(&mailbox->answered, mailbox->asked - 1, LIVENESS_INTERVAL)) {
        bool is_late = read_clock(CLOCK_MONOTONIC) > deadline;
        if ((client_is_alive(client) && !is_late) || client_has_answered(client))
            continue;
        return is_late ? " did not finish in ten minutes" : client_fate(client);
    }
    return NULL;
}

static uint64_t nanoseconds_spent(const void *bytes, size_t size) {
    struct parcel parcel;
    struct parcel_item item;
    uint64_t total = 0;
    for (bool is_sound = parcel_open(bytes, size, &parcel); is_sound && parcel_next(&parcel.bodies, &item);)
        total += (uint64_t)item.body->microseconds * MICROSECOND;
    return total;
}

void install_replies(const void *bytes, size_t size) {
    struct reader replies = reader_over(bytes, size);
    while (reader_left(&replies)) {
        const struct reply *reply = parcel_part(&replies, 1, sizeof *reply);
        const void *parcel = reply ? parcel_part(&replies, reply->size, 1) : NULL;
        if (!parcel)
            break;
        pager_count_jit_compile(nanoseconds_spent(parcel, reply->size));
        FOR_EACH_UNIT (unit)
            if (unit->serial == reply->unit)
                install_parcel(unit, parcel, reply->size, false);
    }
}

void client_install_replies(struct mailbox_client *client, bool supersedes) {
    uint64_t collected = client->collected, filled = __atomic_load_n(&client->mailbox->filled, __ATOMIC_ACQUIRE);
    if (filled <= collected || filled > client->mailbox->capacity)
        return;
    client->collected = filled;
    install_replies(client->mailbox->bytes + collected, filled - collected);
    if (supersedes)
        pager_collect(COLLECT_RETIRED, __builtin_frame_address(0));
}
