/*
 * Sends for the code of the later tiers, and collects it. Each request gets a new helper, so that a long optimisation
 * holds up nothing else. Runs under the tiers' lock.
 */
#include "jit/host/tiers/next_run.h"

#include "loader/module/failed_compiles.h"

static struct mailbox_client clients[TIER_COUNT];
static struct mailbox_client continuation_client;
static struct mailbox_client blocking_client; /* under THAW_WAIT */

/* Returns false if no helper could be started. */
static bool send_to_new_helper(struct mailbox_client *client, struct tier_request request, uint32_t niceness) {
    if (!client_open(client, niceness ? request_capacity(&request) : 2 * request_capacity(&request), niceness)) {
        note_failed_compile("the JIT helper", " can have no System V shared memory");
        return false;
    }
    client_write_request(client, request);
    if (!client_start_helper(client)) {
        note_failed_compile("the JIT helper", " cannot be started; install Thaw's toolchain, or set THAW_HELPER");
        client_close(client);
    }
    return client->mailbox;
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
    if (client_can_serve_again(&blocking_client, request_capacity(&request), &rights))
        client_write_request(&blocking_client, request);
    else if (!send_to_new_helper(&blocking_client, request, 0))
        return;
    blocking_client.rights = rights;
    const char *fate = client_await_answer(&blocking_client);
    if (!fate)
        client_install_replies(&blocking_client, true);
    if (count_if_failed(blocking_client.mailbox, fate))
        client_close(&blocking_client);
}

void send_for_code(enum tier tier, bool waits) {
    struct tier_request request = {.tier = tier};
    if (!waits && !client_is_open(&clients[tier]))
        send_large_backlog(tier, &clients[tier]);
    if (!waits && client_is_open(&clients[tier]))
        return;
    request_add_tasks(&request);
    if (!request.size)
        return;
    bool is_under_way = !waits && send_to_new_helper(&clients[tier], request, request_niceness(&request));
    if (waits)
        send_and_wait(request);
    request_mark_sent(&request);
    if (!is_under_way)
        end_request(tier, true);
}

bool is_awaiting_continuation(void) {
    return client_is_open(&continuation_client);
}

void send_for_continuation(struct tiered *method, uint32_t gate, bool waits) {
    struct tier_request request = {tier_for_continuations(method), .only = method, .entry_gate = (uint16_t)(gate + 1)};
    request_add_tasks(&request);
    if (waits)
        send_and_wait(request);
    else
        send_to_new_helper(&continuation_client, request, request_niceness(&request));
}

/* Installs the replies of an open client, and closes it if its request is over. Returns whether it did. */
static bool collect(struct mailbox_client *client) {
    bool is_over = client_has_answered(client) || !client_is_alive(client);
    client_install_replies(client, true);
    if (is_over) {
        count_if_failed(client->mailbox, client_has_answered(client) ? NULL : client_fate(client));
        client_close(client);
    }
    return is_over;
}

void collect_background_code(void) {
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++) {
        if (!clients[tier].mailbox)
            continue;
        bool is_inherited = !client_is_open(&clients[tier]);
        if (is_inherited || collect(&clients[tier]))
            end_request(tier, !is_inherited);
    }
    if (client_is_open(&continuation_client))
        collect(&continuation_client);
}

void await_background_helpers(void) {
    for (enum tier tier = TIER_PROFILING; tier < TIER_COUNT; tier++)
        client_await_attachment(&clients[tier]);
}
