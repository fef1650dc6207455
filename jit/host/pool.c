/*
 * Starts helpers on demand and lends them to client.c. A helper serves only the process that started it, and only a
 * thread with the same rights.
 */
#include "jit/host/pool.h"

#include "base/error.h"
#include "jit/host/settings.h"
#include "jit/host/spawn.h"
#include "jit/protocol/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Even on one core there are several, so that a long compile does not hold up the short ones. */
enum { FEWEST_HELPERS = 4, MOST_HELPERS = 16 };
/* Programs expect open() to return 3, and shells use the numbers up to 9 without asking. */
enum { LOWEST_DESCRIPTOR = 48 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static struct helper helpers[MOST_HELPERS];
static size_t limit;
static pid_t owner;

static bool has_its_socket(const struct helper *helper) {
    struct stat status;
    return helper->pid && !fstat(helper->socket, &status) && status.st_ino == helper->inode &&
           status.st_dev == helper->device;
}

static void forget(struct helper *helper) {
    if (has_its_socket(helper))
        close(helper->socket);
    helper->pid = 0;
}

/* A parent's helpers would mix up two processes' requests. */
static void forget_inherited(void) {
    for (size_t i = 0; i < MOST_HELPERS; i++) {
        forget(&helpers[i]);
        helpers[i].is_taken = false;
    }
    pthread_cond_init(&returned, NULL);
    owner = getpid();
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void reset_in_child(void) {
    forget_inherited();
    drop_lock();
}

static void set_up(void) {
    cpu_set_t cores;
    limit = sched_getaffinity(0, sizeof cores, &cores) ? MOST_HELPERS : (size_t)CPU_COUNT(&cores);
    limit = limit < FEWEST_HELPERS ? FEWEST_HELPERS : limit > MOST_HELPERS ? MOST_HELPERS : limit;
    pthread_atfork(take_lock, drop_lock, reset_in_child);
}

static int move_up(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
    if (moved < 0)
        return descriptor;
    close(descriptor);
    return moved;
}

/* Under the lock, so that no fork child gets the helper's end of the socket. Returns an errno value. */
static int connect_to(const char *path, struct helper *helper) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return errno;
    struct helper started = {.socket = move_up(ends[0]), .is_fresh = true};
    struct stat status;
    const char *const command[] = {path, HELPER_ARGUMENT, NULL};
    int error = fstat(started.socket, &status) ? errno : spawn_helper(command, ends[1], &started.pid);
    close(ends[1]);
    if (error) {
        close(started.socket);
        return error;
    }
    started.inode = status.st_ino;
    started.device = status.st_dev;
    *helper = started;
    return 0;
}

static int start(const char *name, struct helper *helper) {
    const char *path = settings.helper;
    int error = connect_to(path, helper);
    return !error ? 0
                  : fail(THAW_EHELPER, "%s: cannot start the JIT helper %s: %s; %s", name, path, strerror(error),
                         error == ENOENT || error == EACCES || error == ENOEXEC
                             ? "install Thaw's toolchain, set THAW_HELPER, or load an object from 'thaw compile'"
                             : "free some memory, processes or descriptors");
}

/* Prefers the first running helper, so that the others stay idle and exit. Otherwise returns an empty slot, or NULL. */
static struct helper *find_free(void) {
    struct helper *empty = NULL;
    for (size_t i = 0; i < limit; i++) {
        if (!helpers[i].is_taken && helpers[i].pid)
            return &helpers[i];
        if (!helpers[i].is_taken && !empty)
            empty = &helpers[i];
    }
    return empty;
}

/* Dismisses all such helpers at once, so that none lingers with rights that the host has dropped. */
static void dismiss_idle_with_other_rights(const struct rights *rights) {
    for (struct helper *helper = helpers; helper < helpers + limit; helper++)
        if (helper->pid && !helper->is_taken && !rights_allow_helper(rights, &helper->rights, helper->pid))
            forget(helper);
}

int pool_take(const char *name, struct helper **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    struct rights rights = rights_read();
    take_lock();
    /* _Fork() runs no handlers. */
    if (owner != getpid())
        forget_inherited();
    struct helper *helper;
    while (!(helper = find_free()))
        pthread_cond_wait(&returned, &lock);
    dismiss_idle_with_other_rights(&rights);
    if (!has_its_socket(helper))
        forget(helper);
    int status = helper->pid ? 0 : start(name, helper);
    helper->rights = rights;
    helper->is_taken = !status;
    if (status)
        pthread_cond_signal(&returned);
    drop_lock();
    *out = helper;
    return status;
}

void pool_return(struct helper *helper, enum helper_fate fate) {
    take_lock();
    /* While its end of the socket is open, the helper lives and the pid is its own. The group includes clang. */
    if (fate == HELPER_IS_STUCK && has_its_socket(helper) && !poll(&(struct pollfd){helper->socket, 0, 0}, 1, 0))
        kill(-helper->pid, SIGKILL);
    if (fate != HELPER_STAYS)
        forget(helper);
    helper->is_taken = helper->is_fresh = false;
    pthread_cond_signal(&returned);
    drop_lock();
}
