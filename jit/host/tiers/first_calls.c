/* Gets a lazy method its first code, while its caller waits. One helper serves the first calls, and stays for the next.
 */
#include "jit/host/tiers/mailbox_client.h"

#include "jit/host/settings.h"
#include "jit/host/tiers/launch.h"
#include "jit/host/tiers/relay_client.h"

#include <string.h>

/* The ways to a helper. */
enum route { BY_OWN_HELPER, BY_CONFINED_HELPER, BY_RELAY, ROUTE_COUNT };

/* A first call gives up once this many helpers have begun and brought no code, or this many routes have led to none. */
enum { ATTEMPTS = 3, DEAD_ENDS = 2 * ROUTE_COUNT };

struct first_call {
    struct tiered *method;
    struct rights rights;
    int attempts, dead_ends;
    const char *failure; /* why there is no code, or NULL */
};

/* The lock of first calls guards it. */
static struct mailbox_client first_client;

/* A mailbox for first calls that is opened at the load, since a seccomp filter may refuse one later. It takes no memory
 * until then, and only confined helpers get it. Unlike the relay, no relative can read it. Under the lock of first
 * calls. */
static struct {
    struct mailbox *mailbox;
    int segment;
    uint64_t capacity;
    uint32_t fork_generation;
    bool is_apart; /* it lies in an IPC namespace that is not the starter's */
} spare;

/* Returns a static buffer, which the lock of first calls guards. */
static const char *join_message(const char *first, const char *second, const char *third) {
    static char problem[MAILBOX_FAILURE_SIZE];
    const char *const pieces[] = {first, second, third};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        for (const char *at = pieces[i]; *at && length < sizeof problem - 1; at++)
            problem[length++] = *at;
    problem[length] = 0;
    return problem;
}

/* ---- Getting ready ---- */

static bool has_spare(uint64_t capacity) {
    return spare.mailbox && spare.fork_generation == pager_fork_generation() && spare.capacity >= capacity;
}

static void grow_spare(uint64_t capacity) {
    int segment;
    struct mailbox *mailbox = has_spare(capacity) ? NULL : map_mailbox(capacity, &segment);
    if (!mailbox)
        return;
    if (first_client.has_spare)
        client_close(&first_client);
    if (has_spare(0))
        kernel(shmdt, spare.mailbox);
    spare = (__typeof__(spare)){mailbox, segment, capacity, pager_fork_generation(), is_apart_from_starter()};
}

/* Uses the spare mailbox. Its last helper may still be attached, if that one answered with an error. */
static bool open_spare(struct mailbox_client *client, uint64_t capacity) {
    if (!has_spare(capacity) || spare.is_apart)
        return false;
    if (!mailbox_has_helper(spare.mailbox))
        memset(spare.mailbox, 0, sizeof *spare.mailbox);
    client_take_mailbox(client, spare.mailbox, spare.segment, spare.capacity);
    return client->has_spare = true;
}

bool prepare_first_calls(const struct tiered_unit *unit) {
    uint64_t capacity = largest_capacity_for(unit);
    first_calls_lock();
    tiers_leave();
    bool is_ready = launch_starter();
    tiers_return();
    if (is_ready)
        grow_spare(capacity);
    is_ready = is_ready && has_spare(capacity);
    /* Relatives can read the relay, so the new unit tries the other routes first. */
    if (relay_has_helper())
        relay_release(false);
    first_calls_unlock();
    return is_ready;
}

/* ---- Through a mailbox ---- */

static struct tier_request measure_request(const struct first_call *call, uint64_t reader) {
    struct tier_request request = {TIER_FIRST, .only = call->method, .is_alone = call->attempts == ATTEMPTS - 1,
                                   .reader = reader};
    request_add_tasks(&request);
    return request;
}

static const char *cannot_start(void) {
    return join_message("cannot start the JIT helper ", settings.helper,
                        "; install Thaw's toolchain, set THAW_HELPER, or allow another process");
}

static bool start_confined_helper(struct mailbox_client *client) {
    bool has_started = (client->has_spare && mailbox_has_helper(client->mailbox)) ||
                       launch_confined_helper(client->segment, client->has_spare);
    client->started = read_clock(CLOCK_MONOTONIC);
    return has_started;
}

/* Runs without the tiers' lock. Returns NULL, or why there is no answer. */
static const char *get_answer(struct mailbox_client *client, bool needs_helper, bool confines) {
    if (needs_helper && !(confines ? start_confined_helper(client) : client_start_helper(client)))
        return cannot_start();
    const char *problem = client_await_answer(client);
    if (problem)
        return join_message("the JIT helper ", settings.helper, problem);
    client->mailbox->failure[sizeof client->mailbox->failure - 1] = 0;
    return client->mailbox->status < 0 ? join_message(client->mailbox->failure, "", "") : NULL;
}

/* Returns whether a helper began. */
static bool ask_through_mailbox(struct first_call *call, bool confines) {
    struct mailbox_client *client = &first_client;
    struct tier_request request = measure_request(call, 0);
    bool needs_helper = !client_can_serve_again(client, request_capacity(&request), &call->rights);
    if (needs_helper && !client_open(client, 2 * request_capacity(&request), 0) &&
        !open_spare(client, request_capacity(&request)))
        return false;
    client->rights = call->rights;
    client_write_request(client, request);
    tiers_leave();
    call->failure = get_answer(client, needs_helper, confines || client->has_spare);
    tiers_return();
    bool has_begun = client->mailbox->is_attached;
    if (call->failure) {
        client_close(client);
        return has_begun;
    }
    call->method->unit->known_to = client->mailbox->status == MAILBOX_LACKS_SNAPSHOT ? 0 : client->serial;
    client_install_replies(client, false);
    return true;
}

/* ---- Through the relay ---- */

/* Runs without the tiers' lock. The replies take the request's place, which has room for request_capacity(). */
static enum relay_outcome exchange_on_line(const struct tier_request *request, struct relayed_answer *answer) {
    const struct relayed_request header = {MAILBOX_VERSION, request_capacity(request), request->size};
    enum relay_outcome outcome = relay_send(&header, sizeof header);
    if (!outcome)
        outcome = relay_send(request->bytes, request->size);
    if (!outcome)
        outcome = relay_receive(answer, sizeof *answer);
    if (!outcome)
        outcome = answer->size <= header.capacity ? relay_receive(request->bytes, answer->size) : RELAY_FAILED;
    relay_release(!outcome && answer->status >= 0);
    return outcome;
}

/* Returns false if the line was disturbed. */
static bool ask_on_line(struct first_call *call, uint64_t serial) {
    static struct relayed_answer answer; /* a signal's stack may be small */
    struct tier_request request = measure_request(call, serial);
    uint64_t capacity = request_capacity(&request);
    if (!(request.bytes = (uint8_t *)map_pages(0, capacity, PROT_READ | PROT_WRITE))) {
        relay_release(true);
        call->failure = "there is no memory for a request to the JIT helper; free some";
        return true;
    }
    request_add_tasks(&request);
    tiers_leave();
    enum relay_outcome outcome = exchange_on_line(&request, &answer);
    tiers_return();
    answer.failure[sizeof answer.failure - 1] = 0;
    if (outcome) {
        call->failure = join_message("the JIT helper ", settings.helper, helper_fate(true));
    } else if (!(call->failure = answer.status < 0 ? join_message(answer.failure, "", "") : NULL)) {
        call->method->unit->known_to = answer.status == MAILBOX_LACKS_SNAPSHOT ? 0 : serial;
        install_replies(request.bytes, answer.size);
    }
    kernel(munmap, request.bytes, capacity);
    return outcome != RELAY_DISTURBED;
}

/* Returns whether a helper began. A disturbance is no failure, so relatives can delay a call but not end it. */
static bool ask_through_relay(struct first_call *call) {
    for (;;) {
        uint64_t serial;
        tiers_leave();
        enum relay_outcome outcome = relay_claim(&serial);
        tiers_return();
        if (outcome == RELAY_FAILED)
            return false;
        if (!outcome && ask_on_line(call, serial))
            return true;
    }
}

/* ---- Choosing the route ---- */

/* The host's own helper comes first, since it can fill the cache. But a host that has changed its rights may be killed
 * for starting a process, or find another program at the helper's path, so there it comes last. */
static enum route first_route(const struct rights *rights) {
    return relay_has_helper() ? BY_RELAY : has_rights_of_load(rights) ? BY_OWN_HELPER : BY_CONFINED_HELPER;
}

/* Tries several times: the helper may have just exited, lost the snapshot, or failed on a callee that is never
 * called. Returns NULL, or why the last try failed. */
static const char *ask_for_first_code(struct tiered *method) {
    struct first_call call = {method, .rights = rights_read()};
    enum route first = first_route(&call.rights);
    while (!has_code(method) && call.attempts < ATTEMPTS && call.dead_ends < DEAD_ENDS) {
        enum route route = (first + (unsigned)call.dead_ends) % ROUTE_COUNT;
        if (route == BY_RELAY ? ask_through_relay(&call) : ask_through_mailbox(&call, route == BY_CONFINED_HELPER))
            call.attempts++;
        else
            call.dead_ends++;
    }
    return !call.failure && call.dead_ends == DEAD_ENDS ? cannot_start() : call.failure;
}

const char *fetch_first_code(struct tiered *method) {
    first_calls_lock();
    note_first_call();
    const char *failure = has_code(method) ? NULL : ask_for_first_code(method);
    if (!failure && !has_code(method) && missing_function[0])
        failure = join_message(join_message(method->unit->name, ": undefined symbol '", missing_function),
                               "', which code generation calls", "; add the file or the library that defines it");
    else if (!failure && !has_code(method))
        failure = join_message(method->unit->name, ": there is no room for its code", "; free some memory");
    first_calls_unlock();
    return has_code(method) ? NULL : failure;
}
