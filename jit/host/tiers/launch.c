/* Starts helpers for mailbox_client.c, either directly or through the starter (jit/protocol/starter.h). */
#include "jit/host/tiers/launch.h"

#include "jit/host/settings.h"
#include "jit/host/spawn.h"

#include <string.h>
#include <sys/stat.h>

enum { DIGITS = 10 };

struct starter starter;
static struct rights rights_of_load;

void *segment_open(size_t size, int flags, int *id) {
    /* Without shmctl(), the segment would outlive the process. */
    if (kernel(shmctl, -1, IPC_RMID, 0) != -EINVAL || kernel(shmctl, 0, IPC_INFO, &(struct shminfo){0}) < 0)
        return NULL;
    long segment = kernel(shmget, IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | S_IRUSR | S_IWUSR);
    if (segment < 0)
        return NULL;
    long address = kernel(shmat, segment, 0, flags);
    kernel(shmctl, segment, IPC_RMID, 0);
    *id = (int)segment;
    return address < 0 ? NULL : (void *)address;
}

static void write_digits(char *to, int number) {
    for (char *digit = to + DIGITS; digit > to; number /= 10)
        *--digit = (char)('0' + number % 10);
}

pid_t launch_own_helper(int mailbox) {
    char argument[sizeof MAILBOX_ARGUMENT + DIGITS] = MAILBOX_ARGUMENT;
    write_digits(argument + strlen(MAILBOX_ARGUMENT), mailbox);
    pid_t pid;
    return spawn_helper((const char *[]){settings.helper, argument, NULL}, NO_SOCKET, &pid) ? 0 : pid;
}

/* After setuid(), the error is EACCES. */
bool is_apart_from_starter(void) {
    struct shmid_ds status = {0};
    long error = kernel(shmctl, starter.segment, IPC_STAT, &status);
    return error ? error == -EINVAL : status.shm_segsz != sizeof *starter.inbox;
}

bool has_starter(void) {
    if (!starter.inbox)
        return false;
    if (__atomic_load_n(&starter.outbox->is_attached, __ATOMIC_ACQUIRE))
        return life_owner(&starter.outbox->life);
    return read_clock(CLOCK_MONOTONIC) - starter.started < START_LIMIT;
}

static void detach_from(const struct starter *former) {
    if (former->inbox)
        kernel(shmdt, former->inbox);
    if (former->outbox)
        kernel(shmdt, former->outbox);
}

bool launch_starter(void) {
    rights_of_load = rights_read();
    if (has_starter())
        return true;
    struct starter next = {.user = (uid_t)kernel(geteuid, 0), .started = read_clock(CLOCK_MONOTONIC)}, former = starter;
    int outbox_segment;
    if (!(next.inbox = segment_open(sizeof *next.inbox, 0, &next.segment)) ||
        !(next.outbox = segment_open(sizeof *next.outbox, SHM_RDONLY, &outbox_segment))) {
        detach_from(&next);
        return false;
    }
    /* Another thread may fork at any moment, and its child must find the segments of one starter or of none. */
    starter.inbox = NULL;
    keep_store_order();
    starter = (struct starter){NULL, next.outbox, next.segment, next.user, next.started};
    keep_store_order();
    starter.inbox = next.inbox;
    detach_from(&former);
    char inbox[DIGITS + 1] = "", outbox[DIGITS + 1] = "";
    write_digits(inbox, starter.segment);
    write_digits(outbox, outbox_segment);
    if (!spawn_companion((const char *[]){settings.starter, settings.helper, inbox, outbox, NULL}))
        starter.started -= START_LIMIT;
    return true;
}

bool has_rights_of_load(const struct rights *rights) {
    return rights_are_same(rights, &rights_of_load);
}

/* The host may be another user by now. As the segment's creator, it keeps its own access. */
static void give_to_starter(int mailbox) {
    struct shmid_ds status = {0};
    if (kernel(shmctl, mailbox, IPC_STAT, &status) || status.shm_perm.uid == starter.user)
        return;
    status.shm_perm.uid = starter.user;
    kernel(shmctl, mailbox, IPC_SET, &status);
}

bool launch_confined_helper(int mailbox, bool is_from_load) {
    if (!has_starter())
        return false;
    give_to_starter(mailbox);
    bool is_elsewhere = !is_from_load && is_apart_from_starter();
    /* In another PID namespace, this thread's id would lead the starter to a stranger. */
    if (is_elsewhere && kernel(kill, life_owner(&starter.outbox->life), 0) == -ESRCH)
        return false;
    union bell *bell = &starter.inbox->bell;
    const union bell call = {{(uint32_t)mailbox + 1, is_elsewhere ? (uint32_t)kernel(gettid, 0) : 0}};
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + START_LIMIT;
    for (bool has_rung = false; has_starter() && read_clock(CLOCK_MONOTONIC) < deadline;) {
        union bell seen = {.whole = __atomic_load_n(&bell->whole, __ATOMIC_ACQUIRE)};
        if (has_rung && seen.whole != call.whole)
            return is_from_load || mailbox_is_shared(mailbox);
        if (seen.whole)
            mailbox_await(&bell->mailbox, seen.mailbox, SECOND / 10);
        else if ((has_rung = __sync_bool_compare_and_swap(&bell->whole, 0, call.whole)))
            kernel(futex, &bell->mailbox, FUTEX_WAKE, INT32_MAX);
    }
    return false;
}
