/*
 * The host's side of the mailboxes (jit/protocol/mailbox.h): writes requests, starts helpers, and installs their
 * replies. The policy and first calls come here, under the tiers' lock.
 *
 * One helper serves the first calls, and stays for the next. Each request for a later tier gets a new helper, so that a
 * long optimisation holds up nothing else.
 */
#include "jit/host/tiers/unit.h"

#include "jit/host/settings.h"
#include "jit/host/tiers/launch.h"
#include "jit/protocol/mailbox.h"
#include "jit/protocol/starter.h"
#include "loader/module/failed_compiles.h"

#include <string.h>
#include <thaw/thaw.h>

#define COMPILE_LIMIT (INT64_C(600) * SECOND)
enum {
    LIVENESS_INTERVAL = 10 * MILLISECOND,
    ATTEMPTS = 3,
    CODE_PER_BITCODE = 8,
    SPARE_ROOM = 1 << 20,
    BACKLOG_LIMIT = 1 << 20,
    BACKLOG_KEYS = 32,
};

struct mailbox_client {
    struct mailbox *mailbox; /* NULL if it has no helper */
    int segment;
    pid_t pid;            /* 0 for a confined helper, which is the starter's child */
    struct rights rights; /* of the thread that started it, if it may serve again */
    uint32_t fork_generation;
    bool has_spare; /* its mailbox is `spare` */
    uint64_t serial, collected;
    int64_t started;
};

/* One for each tier. The lock of first calls guards that of the first tier. */
static struct mailbox_client clients[TIER_COUNT];
static struct mailbox_client blocking_client; /* for the later tiers, under THAW_WAIT */

/* A mailbox for first calls that is opened at the load, since a seccomp filter may refuse one later. It takes no memory
 * until then, and only confined helpers get it. Under the lock of first calls. */
static struct {
    struct mailbox *mailbox;
    int segment;
    uint64_t capacity;
    uint32_t fork_generation;
} spare;

/* Returns a static buffer, which the lock of first calls guards. */
static const char *join_message(const char *first, const char *second, const char *third) {
    static char problem[sizeof((struct mailbox *)0)->failure];
    const char *const pieces[] = {first, second, third};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        for (const char *at = pieces[i]; *at && length < sizeof problem - 1; at++)
            problem[length++] = *at;
    problem[length] = 0;
    return problem;
}

/* ---- Helpers ---- */

/* A fork child does not inherit the mapping. */
static bool is_open(struct mailbox_client *client) {
    if (client->fork_generation != pager_fork_generation())
        client->mailbox = NULL;
    return client->mailbox;
}

static void close_mailbox(struct mailbox_client *client) {
    struct mailbox *mailbox = is_open(client) ? client->mailbox : NULL;
    client->mailbox = NULL;
    if (mailbox && !client->has_spare)
        kernel(shmdt, mailbox);
}

static bool is_alive(const struct mailbox_client *client) {
    if (__atomic_load_n(&client->mailbox->is_attached, __ATOMIC_ACQUIRE))
        return mailbox_has_helper(client->mailbox);
    if (client->pid && kernel(kill, client->pid, 0) == -ESRCH)
        return false;
    return client->pid || client->has_spare ? read_clock(CLOCK_MONOTONIC) - client->started < START_LIMIT
                                            : mailbox_is_shared(client->segment);
}

static struct mailbox *map_mailbox(uint64_t capacity, int *segment) {
    size_t size = align_up(sizeof(struct mailbox) + capacity, PAGE);
    struct mailbox *mailbox = segment_open(size, segment);
    if (mailbox)
        kernel(madvise, mailbox, size, MADV_DONTFORK);
    return mailbox;
}

static void take_mailbox(struct mailbox_client *client, struct mailbox *mailbox, int segment, uint64_t capacity) {
    static uint64_t taken;
    mailbox->version = MAILBOX_VERSION;
    mailbox->capacity = capacity;
    *client = (struct mailbox_client){mailbox, segment, .fork_generation = pager_fork_generation(), .serial = ++taken};
}

static bool open_mailbox(struct mailbox_client *client, uint64_t capacity, uint32_t niceness) {
    close_mailbox(client);
    int segment;
    struct mailbox *mailbox = map_mailbox(capacity, &segment);
    if (!mailbox)
        return false;
    mailbox->niceness = niceness;
    take_mailbox(client, mailbox, segment, capacity);
    return true;
}

static bool has_spare(uint64_t capacity) {
    return spare.mailbox && spare.fork_generation == pager_fork_generation() && spare.capacity >= capacity;
}

static void grow_spare(uint64_t capacity) {
    int segment;
    struct mailbox *mailbox = has_spare(capacity) ? NULL : map_mailbox(capacity, &segment);
    if (!mailbox)
        return;
    if (clients[TIER_FIRST].has_spare)
        close_mailbox(&clients[TIER_FIRST]);
    if (has_spare(0))
        kernel(shmdt, spare.mailbox);
    spare = (__typeof__(spare)){mailbox, segment, capacity, pager_fork_generation()};
}

/* Uses the spare mailbox. Its last helper may still be attached, if that one answered with an error. */
static bool open_spare(struct mailbox_client *client, uint64_t capacity) {
    if (!has_spare(capacity))
        return false;
    if (!mailbox_has_helper(spare.mailbox))
        memset(spare.mailbox, 0, sizeof *spare.mailbox);
    take_mailbox(client, spare.mailbox, spare.segment, spare.capacity);
    return client->has_spare = true;
}

static bool start_helper(struct mailbox_client *client) {
    client->started = read_clock(CLOCK_MONOTONIC);
    return (client->pid = launch_own_helper(client->segment));
}

static bool start_confined_helper(struct mailbox_client *client) {
    bool has_started = (client->has_spare && mailbox_has_helper(client->mailbox)) ||
                       launch_confined_helper(client->segment, client->has_spare);
    client->started = read_clock(CLOCK_MONOTONIC);
    return has_started;
}

/* A confined helper has no rights, and so may serve any thread. */
static bool can_serve_again(struct mailbox_client *client, uint64_t capacity, const struct rights *rights) {
    return is_open(client) && client->mailbox->capacity >= capacity && is_alive(client) &&
           (!client->pid || rights_allow_helper(rights, &client->rights, client->pid));
}

/* ---- Requests ---- */

struct tier_request {
    enum tier tier;
    const struct table *module;
    struct tiered *only; /* NULL asks for every method that wants the tier */
    bool is_alone, has_lazy_unit, has_foreign_units;
    uint8_t *bytes;      /* where it is written; NULL while it is being measured */
    uint64_t reader;     /* the serial of the helper that gets it, if that is known */
    uint32_t task_count; /* includes the tasks of the backlog that it is appended to */
    uint64_t size, room_for_code;
};

/* Returns where the part goes, or NULL while measuring. */
static void *add_part(struct tier_request *request, const void *bytes, uint64_t size) {
    uint8_t *part = request->bytes ? request->bytes + request->size : NULL;
    request->size += align_up(size, PARCEL_ALIGNMENT);
    return part && bytes ? memcpy(part, bytes, size) : part;
}

static bool is_asked_for(const struct tier_request *request, const struct tiered *method) {
    return request->only ? method == request->only : method->wanted == request->tier;
}

/* Writes a method's counters. Call targets become links, since addresses mean nothing to a helper or a later run. */
static void add_measurement(struct tier_request *request, const struct tiered *method) {
    struct measured_method header = {link_of(method), method->slot_count, method->is_cold};
    add_part(request, &header, sizeof header);
    uint64_t *slots = add_part(request, method->counts->slots, method->slot_count * sizeof *slots);
    for (size_t site = 0; slots && site < method->site_count; site++) {
        const struct tiered *target = tiered_at((void *)slots[2 * site]);
        slots[2 * site] = target && target->unit == method->unit ? link_of(target) + 1 : 0;
    }
    /* A block that did not run in a short window is not known to be cold, so each count is raised by one. */
    bool was_brief = !method->is_from_cache && method->counts->calls;
    for (size_t i = 2 * (size_t)method->site_count; slots && was_brief && i < method->slot_count; i++)
        slots[i]++;
}

static void add_link_states(struct tier_request *request, const struct tiered_unit *unit) {
    uint8_t *link_states = add_part(request, NULL, unit->method_count);
    for (uint32_t i = 0; link_states && i < unit->method_count; i++) {
        const struct tiered *method = &unit->methods[i];
        link_states[i] = (!method->unit || has_code(method) ? LINK_STATE_HAS_CODE : 0) |
                         (!method->unit || method->must_be_called ? LINK_STATE_MUST_BE_CALLED : 0);
    }
}

static void add_foreign_links(struct tier_request *request, const struct tiered_unit *unit, uint32_t count) {
    struct foreign_link *foreign_links = add_part(request, NULL, count * sizeof *foreign_links);
    for (uint32_t link = 0; foreign_links && link < count; link++) {
        const struct tiered *method = foreign_method_at(unit, link);
        foreign_links[link] =
            method ? (struct foreign_link){method->unit->task_number, link_of(method)} : (struct foreign_link){0};
    }
}

static bool asks_for_itself(const struct tier_request *request, const struct tiered_unit *unit) {
    return unit->wanted_count || (request->tier == TIER_OPTIMISED && unit->has_cold_news);
}

static void add_task(struct tier_request *request, struct tiered_unit *unit) {
    bool is_known = request->reader && unit->known_to == request->reader;
    struct task_header task = {.key = unit->key,
                               .unit = unit->serial,
                               .tier = request->tier,
                               .is_alone = request->is_alone,
                               .name_size = (uint32_t)strlen(unit->name) + 1,
                               .snapshot_size = is_known ? 0 : (uint32_t)snapshot_size(unit->snapshot),
                               .wanted_count = unit->wanted_count,
                               .link_state_count = unit->method_count,
                               .foreign_link_count =
                                   request->has_foreign_units && !is_lazy(unit) ? unit->snapshot->link_count : 0,
                               .is_only_for_inlining = !asks_for_itself(request, unit)};
    struct task_header *written = add_part(request, &task, sizeof task);
    add_part(request, unit->name, task.name_size);
    add_part(request, unit->snapshot, task.snapshot_size);
    uint32_t *wanted = add_part(request, NULL, task.wanted_count * sizeof *wanted);
    FOR_EACH_TIERED (method, unit)
        if (wanted && task.wanted_count && is_asked_for(request, method))
            *wanted++ = link_of(method);
    add_link_states(request, unit);
    add_foreign_links(request, unit, task.foreign_link_count);
    uint64_t start = request->size;
    /* Counters change without the lock, so they must not decide which are sent: both passes must agree on the size. */
    FOR_EACH_TIERED (method, unit)
        if (request->tier == TIER_OPTIMISED && method->slot_count)
            add_measurement(request, method);
    if (written)
        written->measurements_size = request->size - start;
    request->has_lazy_unit |= is_lazy(unit);
    request->room_for_code += (uint64_t)CODE_PER_BITCODE * unit->snapshot->bitcode_size;
}

/* Whether another unit that is to be optimised may want to inline some of this one. */
static bool may_be_inlined_elsewhere(struct tiered_unit *unit) {
    bool is_wanted = false, was_hot = false;
    FOR_EACH_UNIT_OF (other, unit->module)
        is_wanted |= other->wanted_count && other != unit && !is_lazy(other);
    FOR_EACH_TIERED (method, unit)
        was_hot |= method->slot_count || method->tier == TIER_OPTIMISED;
    return is_wanted && was_hot;
}

/* Chooses the units that get a task in the request, and numbers them. */
static void choose_tasks(struct tier_request *request) {
    bool optimises_precompiled = false;
    FOR_EACH_UNIT_OF (unit, request->module) {
        unit->wanted_count = 0;
        if (!unit->is_active)
            continue;
        FOR_EACH_TIERED (method, unit)
            unit->wanted_count += is_asked_for(request, method);
        optimises_precompiled |= request->tier == TIER_OPTIMISED && unit->wanted_count && !is_lazy(unit);
    }
    FOR_EACH_UNIT_OF (unit, request->module) {
        bool is_foreign = optimises_precompiled && !is_lazy(unit) && may_be_inlined_elsewhere(unit);
        unit->task_number = is_foreign || asks_for_itself(request, unit) ? ++request->task_count : 0;
        request->has_foreign_units |= is_foreign;
    }
}

static void add_tasks(struct tier_request *request) {
    request->size = request->room_for_code = 0;
    if (request->only) {
        request->only->unit->wanted_count = 1;
        add_task(request, request->only->unit);
        return;
    }
    if (!request->bytes)
        choose_tasks(request);
    FOR_EACH_UNIT_OF (unit, request->module)
        if (unit->task_number)
            add_task(request, unit);
}

/* On a busy machine, a lazy module gains more from better code than a precompiled one, so its helper gets more CPU. */
static uint32_t niceness_of(const struct tier_request *request) {
    return !request->has_lazy_unit ? 10 : request->tier == TIER_PROFILING ? 2 : 5;
}

static uint64_t capacity_for(const struct tier_request *request) {
    return request->size + request->room_for_code + SPARE_ROOM;
}

/* Tells the helper that the mailbox holds a request of `size` bytes. */
static void announce(struct mailbox *mailbox, uint64_t size, const struct cache *cache) {
    mailbox->cache.folder[0] = 0;
    if (cache)
        memcpy(&mailbox->cache, cache, offsetof(struct cache, folder) + strlen(cache->folder) + 1);
    mailbox->filled = mailbox->request_size = size;
    mailbox_signal(&mailbox->asked, mailbox->asked + 1);
}

/* The request has been measured, and the mailbox has room for it. */
static void write_request(struct mailbox_client *client, struct tier_request request) {
    request.bytes = client->mailbox->bytes;
    request.reader = client->serial;
    add_tasks(&request);
    client->collected = request.size;
    announce(client->mailbox, request.size, settings.cache);
}

/* Returns false if no helper could be started. */
static bool send_to_new_helper(struct mailbox_client *client, struct tier_request request, uint32_t niceness) {
    if (!open_mailbox(client, niceness ? capacity_for(&request) : 2 * capacity_for(&request), niceness)) {
        note_failed_compile("the JIT helper", " can have no System V shared memory");
        return false;
    }
    write_request(client, request);
    if (!start_helper(client)) {
        note_failed_compile("the JIT helper", " cannot be started; install Thaw's toolchain, or set THAW_HELPER");
        close_mailbox(client);
    }
    return client->mailbox;
}

/* ---- Replies ---- */

static uint64_t nanoseconds_spent(const void *bytes, size_t size) {
    struct parcel parcel;
    struct parcel_item item;
    uint64_t total = 0;
    for (bool is_sound = parcel_open(bytes, size, &parcel); is_sound && parcel_next(&parcel.bodies, &item);)
        total += (uint64_t)item.body->microseconds * MICROSECOND;
    return total;
}

static void install_replies(struct mailbox_client *client, bool supersedes) {
    uint64_t filled = __atomic_load_n(&client->mailbox->filled, __ATOMIC_ACQUIRE);
    if (filled <= client->collected || filled > client->mailbox->capacity)
        return;
    struct reader replies = reader_over(client->mailbox->bytes + client->collected, filled - client->collected);
    client->collected = filled;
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
    if (supersedes)
        pager_collect(COLLECT_RETIRED, __builtin_frame_address(0));
}

static bool has_answered(struct mailbox *mailbox) {
    return __atomic_load_n(&mailbox->answered, __ATOMIC_ACQUIRE) == mailbox->asked;
}

static const char *fate_of_lost_helper(const struct mailbox *mailbox) {
    return mailbox->is_attached ? " crashed or was killed; try again, or load the module eagerly"
                                : " ended before it began; check that it runs, and is of this version";
}

/* Returns NULL once the helper has answered, or else the end of a sentence that says why it did not. */
static const char *await_answer(struct mailbox_client *client) {
    struct mailbox *mailbox = client->mailbox;
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + COMPILE_LIMIT;
    while (!mailbox_await(&mailbox->answered, mailbox->asked - 1, LIVENESS_INTERVAL)) {
        bool is_late = read_clock(CLOCK_MONOTONIC) > deadline;
        if ((is_alive(client) && !is_late) || has_answered(mailbox))
            continue;
        return is_late ? " did not finish in ten minutes" : fate_of_lost_helper(mailbox);
    }
    return NULL;
}

/* ---- First calls ---- */

/* Returns a capacity that fits any first call of the unit. It is a power of two, so the spare seldom has to grow. */
static uint64_t largest_capacity_for(const struct tiered_unit *unit) {
    uint64_t request = PAGE + strlen(unit->name) + snapshot_size(unit->snapshot) + unit->method_count;
    uint64_t capacity = request + (uint64_t)CODE_PER_BITCODE * unit->snapshot->bitcode_size + SPARE_ROOM;
    return UINT64_C(2) << (63 - __builtin_clzll(capacity));
}

void prepare_first_calls(const struct tiered_unit *unit) {
    first_calls_lock();
    grow_spare(largest_capacity_for(unit));
    tiers_leave();
    launch_starter();
    first_calls_unlock();
    tiers_return();
}

/* Runs without the tiers' lock. Returns NULL, or why there is no answer. */
static const char *get_answer(struct mailbox_client *client, bool needs_helper, bool confines) {
    if (needs_helper && !(confines ? start_confined_helper(client) : start_helper(client)))
        return join_message("cannot start the JIT helper ", settings.helper,
                            "; install Thaw's toolchain, set THAW_HELPER, or allow another process");
    const char *problem = await_answer(client);
    if (problem)
        return join_message("the JIT helper ", settings.helper, problem);
    client->mailbox->failure[sizeof client->mailbox->failure - 1] = 0;
    return client->mailbox->status < 0 ? join_message(client->mailbox->failure, "", "") : NULL;
}

/*
 * The host's own helper comes first, since it can fill the cache. But a host that has changed its rights may be killed
 * for starting a process, or find another program at the helper's path. `*avoids_first_choice` is set once a helper has
 * failed to reach its mailbox.
 */
static const char *ask_for_first_code(struct tiered *method, bool is_alone, bool *avoids_first_choice) {
    struct mailbox_client *client = &clients[TIER_FIRST];
    struct tier_request request = {TIER_FIRST, .only = method, .is_alone = is_alone};
    add_tasks(&request);
    struct rights rights = rights_read();
    bool needs_helper = !can_serve_again(client, capacity_for(&request), &rights);
    if (needs_helper && !open_mailbox(client, 2 * capacity_for(&request), 0) &&
        !open_spare(client, capacity_for(&request)))
        return "no System V shared memory can be had for the JIT helper; allow it, or load the module eagerly";
    client->rights = rights;
    write_request(client, request);
    tiers_leave();
    bool confines = client->has_spare || has_rights_of_load(&rights) == *avoids_first_choice;
    const char *failure = get_answer(client, needs_helper, confines);
    tiers_return();
    if (failure) {
        *avoids_first_choice ^= !client->mailbox->is_attached;
        close_mailbox(client);
        return failure;
    }
    method->unit->known_to = client->mailbox->status == MAILBOX_LACKS_SNAPSHOT ? 0 : client->serial;
    install_replies(client, false);
    return NULL;
}

/* Tries several times: the helper may have just exited, lost the snapshot, or failed on a callee that is never
 * called. */
const char *fetch_first_code(struct tiered *method) {
    const char *failure = NULL;
    bool avoids_first_choice = false;
    first_calls_lock();
    note_first_call();
    for (int attempt = 0; attempt < ATTEMPTS + avoids_first_choice && !has_code(method); attempt++)
        failure = ask_for_first_code(method, attempt >= ATTEMPTS - 1 + avoids_first_choice, &avoids_first_choice);
    if (!failure && !has_code(method) && missing_function[0])
        failure = join_message(join_message(method->unit->name, ": undefined symbol '", missing_function),
                               "', which code generation calls", "; add the file or the library that defines it");
    else if (!failure && !has_code(method))
        failure = join_message(method->unit->name, ": there is no room for its code", "; free some memory");
    first_calls_unlock();
    return has_code(method) ? NULL : failure;
}

/* ---- Later tiers ---- */

static void mark_sent(const struct tier_request *request) {
    FOR_EACH_UNIT_OF (unit, request->module) {
        if (!unit->is_active)
            continue;
        unit->has_cold_news &= request->tier != TIER_OPTIMISED;
        FOR_EACH_TIERED (method, unit)
            if (method->wanted == request->tier)
                method_mark_sent(method);
    }
}

static void end_request(enum tier tier, bool was_served) {
    FOR_EACH_UNIT (unit)
        FOR_EACH_TIERED (method, unit)
            if (method->sent == tier)
                method_end_request(method, was_served);
}

/* `fate` is NULL if the helper answered. Returns whether the request failed. */
static bool count_if_failed(struct mailbox *mailbox, const char *fate) {
    if (!fate && mailbox->status >= 0)
        return false;
    mailbox->failure[sizeof mailbox->failure - 1] = 0;
    note_failed_compile(fate ? "the JIT helper" : "", fate ? fate : mailbox->failure);
    return true;
}

static void send_and_wait(struct tier_request request) {
    struct rights rights = rights_read();
    if (can_serve_again(&blocking_client, capacity_for(&request), &rights))
        write_request(&blocking_client, request);
    else if (!send_to_new_helper(&blocking_client, request, 0))
        return;
    blocking_client.rights = rights;
    const char *fate = await_answer(&blocking_client);
    if (!fate)
        install_replies(&blocking_client, true);
    if (count_if_failed(blocking_client.mailbox, fate))
        close_mailbox(&blocking_client);
}

/* ---- Orders for the next run ---- */

/* The requests of modules that have gone, joined into one. An unload only adds to it, since it may start no helper. */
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
    add_tasks(&request);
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
        add_tasks(&request);
        bool is_new = !key || backlog->keys[key % BACKLOG_KEYS] != key;
        bool fits = is_linked || backlog->request.size + request.size <= BACKLOG_LIMIT;
        if (request.size && is_new && fits && make_room(backlog, request.size)) {
            backlog->request.tier = tier;
            backlog->keys[key % BACKLOG_KEYS] = key;
            append_request(backlog, request);
        }
        mark_sent(&request);
    }
}

static void send_backlog(struct backlog *backlog, struct mailbox_client *client) {
    const struct tier_request *request = &backlog->request;
    if (request->size && open_mailbox(client, capacity_for(request), niceness_of(request))) {
        memcpy(client->mailbox->bytes, request->bytes, request->size);
        announce(client->mailbox, request->size, backlog->cache);
        client->collected = client->mailbox->capacity; /* nobody wants the replies */
        if (!start_helper(client))
            close_mailbox(client);
    }
    pager_release(request->bytes, backlog->capacity);
    *backlog = (struct backlog){.fork_generation = pager_fork_generation()};
}

/* The kernel removes a segment with its last user, so the helper must attach before the process ends. */
static void await_attachment(struct mailbox_client *client) {
    while (is_open(client) && is_alive(client) &&
           !mailbox_await(&client->mailbox->is_attached, false, LIVENESS_INTERVAL)) {
    }
}

void send_for_next_run(void) {
    struct mailbox_client at_exit[TIER_COUNT] = {0};
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++)
        send_backlog(backlog_of(tier), &at_exit[tier]);
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++) {
        await_attachment(&clients[tier]);
        await_attachment(&at_exit[tier]);
        close_mailbox(&at_exit[tier]);
    }
}

/* ---- Sending and collecting in the background ---- */

void send_for_code(enum tier tier, bool waits) {
    struct tier_request request = {.tier = tier};
    if (!waits && !is_open(&clients[tier]) && backlog_of(tier)->request.size > BACKLOG_LIMIT / 2)
        send_backlog(backlog_of(tier), &clients[tier]);
    if (!waits && is_open(&clients[tier]))
        return;
    add_tasks(&request);
    if (!request.size)
        return;
    bool is_under_way = !waits && send_to_new_helper(&clients[tier], request, niceness_of(&request));
    if (waits)
        send_and_wait(request);
    mark_sent(&request);
    if (!is_under_way)
        end_request(tier, true);
}

void collect_background_code(void) {
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++) {
        struct mailbox_client *client = &clients[tier];
        if (!client->mailbox)
            continue;
        bool is_inherited = !is_open(client);
        bool is_over = is_inherited || has_answered(client->mailbox) || !is_alive(client);
        if (!is_inherited)
            install_replies(client, true);
        if (is_over && !is_inherited)
            count_if_failed(client->mailbox,
                            has_answered(client->mailbox) ? NULL : fate_of_lost_helper(client->mailbox));
        if (is_over) {
            close_mailbox(client);
            end_request(tier, !is_inherited);
        }
    }
}
