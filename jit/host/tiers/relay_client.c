#include "jit/host/tiers/relay_client.h"

#include "jit/host/tiers/launch.h"
#include "jit/host/tiers/mailbox_client.h"

#include <string.h>

/* The line that this process used last. */
static struct {
    size_t number;
    uint64_t turn;   /* after this process's last step */
    uint64_t serial; /* of its helper, or 0 if that is not to be used again */
    int64_t starter; /* when the line's starter started */
    uint32_t fork_generation;
    bool is_claimed;
} line;

static const uint64_t *turn_of(size_t number) {
    return &starter.outbox->relay.lines[number].turn;
}

static uint64_t read_turn(size_t number) {
    return __atomic_load_n(turn_of(number), __ATOMIC_ACQUIRE);
}

bool relay_has_helper(void) {
    return line.serial && line.starter == starter.started && line.fork_generation == pager_fork_generation() &&
           read_turn(line.number) == line.turn;
}

void relay_release(bool keeps_helper) {
    if (line.is_claimed)
        __atomic_store_n(&starter.inbox->relay.lines[line.number].is_claimed, false, __ATOMIC_RELEASE);
    line.is_claimed = false;
    line.serial = keeps_helper ? line.serial : 0;
}

/* ---- Steps ---- */

/* Returns false if the starter has gone. It gives a line a thread only once the line is in use, so it is woken too. */
static bool await_turn(uint64_t wanted, bool wakes_starter) {
    for (uint64_t turn; (turn = read_turn(line.number)) < wanted;) {
        if (!has_starter())
            return false;
        if (wakes_starter)
            kernel(futex, &starter.inbox->bell.mailbox, FUTEX_WAKE, INT32_MAX);
        mailbox_await((const uint32_t *)turn_of(line.number), (uint32_t)turn, LIVENESS_INTERVAL);
    }
    return true;
}

static enum relay_outcome give_up_line(enum relay_outcome outcome) {
    /* A disturbed line may be another's by now. If it is not, the starter frees it. */
    line.is_claimed &= outcome != RELAY_DISTURBED;
    relay_release(false);
    return outcome;
}

/* One of `sent` and `received` has `size` bytes, unless that is 0. */
static enum relay_outcome take_step(enum relay_action action, const void *sent, void *received, size_t size) {
    struct relay_step *asked = &starter.inbox->relay.steps[line.number];
    const struct relay_step *taken = &starter.outbox->relay.steps[line.number];
    if (read_turn(line.number) != line.turn)
        return give_up_line(RELAY_DISTURBED);
    asked->action = action;
    asked->size = (uint32_t)size;
    if (sent)
        memcpy(asked->bytes, sent, size);
    mailbox_signal(&starter.inbox->relay.lines[line.number].asked, (uint32_t)line.turn + 1);
    if (!await_turn(line.turn += 2, action == RELAY_OPEN))
        return give_up_line(RELAY_FAILED);
    bool is_own = taken->action == action && taken->size == size && (!sent || !memcmp(taken->bytes, sent, size));
    bool has_helper = starter.outbox->relay.lines[line.number].has_helper;
    if (received)
        memcpy(received, taken->bytes, size);
    /* If the turn has not moved on, all that was read belongs to this step. Pairs with the fence in relay_lines.c. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (!is_own || read_turn(line.number) != line.turn)
        return give_up_line(RELAY_DISTURBED);
    return has_helper ? RELAY_DONE : give_up_line(RELAY_FAILED);
}

enum relay_outcome relay_send(const void *bytes, size_t size) {
    enum relay_outcome outcome = RELAY_DONE;
    for (size_t at = 0; !outcome && at < size; at += RELAY_STEP_LIMIT)
        outcome = take_step(RELAY_SEND, (const uint8_t *)bytes + at, NULL, smaller(size - at, RELAY_STEP_LIMIT));
    return outcome;
}

enum relay_outcome relay_receive(void *bytes, size_t size) {
    enum relay_outcome outcome = RELAY_DONE;
    for (size_t at = 0; !outcome && at < size; at += RELAY_STEP_LIMIT)
        outcome = take_step(RELAY_RECEIVE, NULL, (uint8_t *)bytes + at, smaller(size - at, RELAY_STEP_LIMIT));
    return outcome;
}

/* ---- Claiming a line ---- */

static bool try_to_claim(size_t number) {
    if (__atomic_exchange_n(&starter.inbox->relay.lines[number].is_claimed, true, __ATOMIC_ACQUIRE))
        return false;
    line.number = number;
    return line.is_claimed = true;
}

/* A line that has a helper comes last, since its process would have to start another. */
static bool claim_any_line(void) {
    for (uint32_t has_helper = false; has_helper <= true; has_helper++)
        for (size_t i = 0; i < RELAY_LINES; i++)
            if (starter.outbox->relay.lines[i].has_helper == has_helper && try_to_claim(i))
                return true;
    return false;
}

/* A step that another process asked for may still be under way. */
static enum relay_outcome open_line(void) {
    line.turn = align_up(read_turn(line.number), 2);
    line.serial = next_helper_serial();
    line.starter = starter.started;
    line.fork_generation = pager_fork_generation();
    return await_turn(line.turn, false) ? take_step(RELAY_OPEN, NULL, NULL, 0) : give_up_line(RELAY_FAILED);
}

enum relay_outcome relay_claim(uint64_t *serial) {
    if (!has_starter())
        return RELAY_FAILED;
    bool has_own_line = relay_has_helper() && try_to_claim(line.number);
    while (!has_own_line && !claim_any_line()) {
        if (!has_starter())
            return RELAY_FAILED;
        kernel(futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, (&(struct timespec){0, LIVENESS_INTERVAL}));
    }
    enum relay_outcome outcome = has_own_line && relay_has_helper() ? RELAY_DONE : open_line();
    *serial = line.serial;
    return outcome;
}
