/* Gets a lazy method its first code, while its caller waits. One helper serves the first calls, and stays for the next.
 */
#include "jit/host/tiers/mailbox_client.h"

#include "jit/host/settings.h"
#include "jit/host/tiers/launch.h"

#include <string.h>

enum { ATTEMPTS = 3 };

/* The lock of first calls guards it. */
static struct mailbox_client first_client;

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
    spare = (__typeof__(spare)){mailbox, segment, capacity, pager_fork_generation()};
}

/* Uses the spare mailbox. Its last helper may still be attached, if that one answered with an error. */
static bool open_spare(struct mailbox_client *client, uint64_t capacity) {
    if (!has_spare(capacity))
        return false;
    if (!mailbox_has_helper(spare.mailbox))
        memset(spare.mailbox, 0, sizeof *spare.mailbox);
    client_take_mailbox(client, spare.mailbox, spare.segment, spare.capacity);
    return client->has_spare = true;
}

void prepare_first_calls(const struct tiered_unit *unit) {
    first_calls_lock();
    grow_spare(largest_capacity_for(unit));
    tiers_leave();
    launch_starter();
    first_calls_unlock();
    tiers_return();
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
        return join_message("cannot start the JIT helper ", settings.helper,
                            "; install Thaw's toolchain, set THAW_HELPER, or allow another process");
    const char *problem = client_await_answer(client);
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
    struct mailbox_client *client = &first_client;
    struct tier_request request = {TIER_FIRST, .only = method, .is_alone = is_alone};
    request_add_tasks(&request);
    struct rights rights = rights_read();
    bool needs_helper = !client_can_serve_again(client, request_capacity(&request), &rights);
    if (needs_helper && !client_open(client, 2 * request_capacity(&request), 0) &&
        !open_spare(client, request_capacity(&request)))
        return "no System V shared memory can be had for the JIT helper; allow it, or load the module eagerly";
    client->rights = rights;
    client_write_request(client, request);
    tiers_leave();
    bool confines = client->has_spare || has_rights_of_load(&rights) == *avoids_first_choice;
    const char *failure = get_answer(client, needs_helper, confines);
    tiers_return();
    if (failure) {
        *avoids_first_choice ^= !client->mailbox->is_attached;
        client_close(client);
        return failure;
    }
    method->unit->known_to = client->mailbox->status == MAILBOX_LACKS_SNAPSHOT ? 0 : client->serial;
    client_install_replies(client, false);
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
