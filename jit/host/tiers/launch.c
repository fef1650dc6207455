/* Starts helpers for mailbox_client.c, either directly or through the starter (jit/protocol/starter.h). */
#include "jit/host/tiers/launch.h"

#include "jit/host/settings.h"
#include "jit/host/spawn.h"
#include "jit/protocol/mailbox.h"
#include "jit/protocol/starter.h"

#include <string.h>
#include <sys/stat.h>

enum { DIGITS = 10 };

/* A fork child inherits the bell, and so shares its parent's starter. */
static struct {
    union bell *bell;
    int segment;
    uid_t user;
    int64_t started;
} starter;
static struct rights rights_of_load;

void *segment_open(size_t size, int *id) {
    /* Without shmctl(), the segment would outlive the process. */
    if (kernel(shmctl, -1, IPC_RMID, 0) != -EINVAL)
        return NULL;
    long segment = kernel(shmget, IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | S_IRUSR | S_IWUSR);
    if (segment < 0)
        return NULL;
    long address = kernel(shmat, segment, 0, 0);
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

/* Returns how many processes have the bell; -EACCES after setuid(); or -EINVAL in another IPC namespace. */
static long count_bell_users(void) {
    struct shmid_ds status = {0};
    long error = kernel(shmctl, starter.segment, IPC_STAT, &status);
    return error ? error : status.shm_segsz == sizeof *starter.bell ? (long)status.shm_nattch : -EINVAL;
}

/* A host that cannot count the bell's users assumes that the starter is alive. */
static bool has_starter(void) {
    return starter.bell && (count_bell_users() != 1 || read_clock(CLOCK_MONOTONIC) - starter.started < START_LIMIT);
}

void launch_starter(void) {
    rights_of_load = rights_read();
    if (has_starter())
        return;
    union bell *former = starter.bell;
    starter.bell = segment_open(sizeof *starter.bell, &starter.segment);
    if (former)
        kernel(shmdt, former);
    starter.user = (uid_t)kernel(geteuid, 0);
    starter.started = read_clock(CLOCK_MONOTONIC);
    char bell[DIGITS + 1] = "";
    write_digits(bell, starter.segment);
    if (starter.bell && !spawn_companion((const char *[]){settings.starter, settings.helper, bell, NULL}))
        starter.started -= START_LIMIT;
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
    give_to_starter(mailbox);
    bool is_elsewhere = !is_from_load && count_bell_users() == -EINVAL;
    const union bell call = {{(uint32_t)mailbox + 1, is_elsewhere ? (uint32_t)kernel(gettid, 0) : 0}};
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + START_LIMIT;
    for (bool has_rung = false; has_starter() && read_clock(CLOCK_MONOTONIC) < deadline;) {
        union bell seen = {.whole = __atomic_load_n(&starter.bell->whole, __ATOMIC_ACQUIRE)};
        if (has_rung && seen.whole != call.whole)
            return is_from_load || mailbox_is_shared(mailbox);
        if (seen.whole)
            mailbox_await(&starter.bell->mailbox, seen.mailbox, SECOND / 10);
        else if ((has_rung = __sync_bool_compare_and_swap(&starter.bell->whole, 0, call.whole)))
            kernel(futex, &starter.bell->mailbox, FUTEX_WAKE, INT32_MAX);
    }
    return false;
}
