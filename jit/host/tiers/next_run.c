#include "jit/host/tiers/next_run.h"

#include "jit/host/settings.h"

#include <string.h>

enum { BACKLOG_LIMIT = 1 << 20, BACKLOG_KEYS = 32 };

/* The requests of modules that have gone, joined into one. */
static struct backlog {
    struct tier_request request;
    uint64_t capacity;
    const struct cache *cache;
    uint32_t fork_generation;
    uint64_t keys[BACKLOG_KEYS]; /* of recent modules, so that one that is often reloaded is queued once */
} backlogs[TIER_COUNT];

/* What a fork child inherits is its parent's to send. Another thread may have been changing it, so it is not freed. */
static struct backlog *backlog_of(enum tier tier) {
    if (backlogs[tier].fork_generation != pager_fork_generation())
        backlogs[tier] = (struct backlog){.fork_generation = pager_fork_generation()};
    return &backlogs[tier];
}

static bool make_room(struct backlog *backlog, uint64_t size) {
    struct tier_request *joined = &backlog->request;
    if (joined->size + size <= backlog->capacity)
        return true;
    uint64_t capacity = larger(2 * joined->size + size, BACKLOG_LIMIT);
    uint8_t *bytes = pager_allocate(capacity, PARCEL_ALIGNMENT);
    if (!bytes)
        return false;
    if (joined->size)
        memcpy(bytes, joined->bytes, joined->size);
    pager_release(joined->bytes, backlog->capacity);
    joined->bytes = bytes;
    backlog->capacity = capacity;
    return true;
}

static void append_request(struct backlog *backlog, struct tier_request request) {
    struct tier_request *joined = &backlog->request;
    request.bytes = joined->bytes + joined->size;
    request_add_tasks(&request);
    joined->size += request.size;
    joined->room_for_code += request.room_for_code;
    joined->task_count = request.task_count;
    joined->has_lazy_unit |= request.has_lazy_unit;
    backlog->cache = settings.cache;
}

/* A linked module's request is kept whatever its size, since the process is most likely ending. If it goes on, the
 * sampler's thread soon sends the backlog. */
void order_for_next_run(const struct table *module, bool is_linked) {
    uint64_t key = module && first_unit_of(module) ? first_unit_of(module)->key.low : 0;
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++) {
        struct backlog *backlog = backlog_of(tier);
        struct tier_request request = {tier, .module = module, .task_count = backlog->request.task_count};
        request_add_tasks(&request);
        bool is_new = !key || backlog->keys[key % BACKLOG_KEYS] != key;
        bool fits = is_linked || backlog->request.size + request.size <= BACKLOG_LIMIT;
        if (request.size && is_new && fits && make_room(backlog, request.size)) {
            backlog->request.tier = tier;
            backlog->keys[key % BACKLOG_KEYS] = key;
            append_request(backlog, request);
        }
        request_mark_sent(&request);
    }
}

static void send_backlog(struct backlog *backlog, struct mailbox_client *client) {
    const struct tier_request *request = &backlog->request;
    if (request->size && client_open(client, request_capacity(request), request_niceness(request))) {
        memcpy(client->mailbox->bytes, request->bytes, request->size);
        client_announce(client, request->size, backlog->cache);
        client->collected = client->mailbox->capacity; /* nobody wants the replies */
        if (!client_start_helper(client))
            client_close(client);
    }
    pager_release(request->bytes, backlog->capacity);
    *backlog = (struct backlog){.fork_generation = pager_fork_generation()};
}

void send_large_backlog(enum tier tier, struct mailbox_client *client) {
    if (backlog_of(tier)->request.size > BACKLOG_LIMIT / 2)
        send_backlog(backlog_of(tier), client);
}

void send_for_next_run(void) {
    struct mailbox_client at_exit[TIER_COUNT] = {0};
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++)
        send_backlog(backlog_of(tier), &at_exit[tier]);
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++) {
        client_await_attachment(&at_exit[tier]);
        client_close(&at_exit[tier]);
    }
}
