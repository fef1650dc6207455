/*
 * Starts helpers on demand and lends them to client.c. A helper serves only the process that started it, and only a
 * thread with the same rights.
 */
#include "jit/host/pool.h"

#include "base/error.h"
#include "jit/host/settings.h"
#include "jit/host/spawn.h"
#include "jit/protocol/fork_server.h"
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
/* How long to wait for the fork server when no compile sets a deadline. */
#define FORK_PATIENCE_NANOSECONDS (UINT64_C(120) * 1000000000)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static struct helper helpers[MOST_HELPERS];
static size_t limit;
static pid_t owner;
static int holders_cancel_state;  /* for pthread_setcancelstate(), of the thread that has the lock */
static bool keeps_helper;         /* the first, which find_free() prefers */
static struct helper fork_server; /* which a fork child inherits */

static bool has_its_socket(const struct helper *helper) {
    struct stat status;
    return helper->pid && !fstat(helper->socket, &status) && status.st_ino == helper->inode &&
           status.st_dev == helper->device;
}

static bool has_left(const struct helper *helper) {
    return !has_its_socket(helper) || poll(&(struct pollfd){helper->socket, 0, 0}, 1, 0);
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

/* poll() and close() are cancellation points, and a thread that ended in one would leave the lock taken. */
static void take_lock(void) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&lock);
    holders_cancel_state = state;
}

static void drop_lock(void) {
    int state = holders_cancel_state;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(state, NULL);
}

static void reset_in_child(void) {
    forget_inherited();
    drop_lock();
}

static int move_up(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
    if (moved < 0)
        return descriptor;
    close(descriptor);
    return moved;
}

/* Starts a process that serves `socket`. Returns an errno value. */
typedef int launcher(int socket, struct helper *helper);

static int execute_helper(int socket, struct helper *helper) {
    return spawn_helper((const char *[]){settings.helper, HELPER_ARGUMENT, NULL}, socket, &helper->pid);
}

static int execute_fork_server(int socket, struct helper *server) {
    return spawn_helper((const char *[]){settings.helper, FORK_SERVER_ARGUMENT, NULL}, socket, &server->pid);
}

/* The pid comes later, with the helper's first message. */
static int request_fork(int socket, struct helper *helper) {
    (void)helper;
    return fork_request_send(fork_server.socket, socket) ? 0 : errno;
}

/* Under the lock, so that no fork child gets the helper's end of the socket. Returns an errno value. */
static int connect_to(launcher *launch, struct helper *helper) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return errno;
    struct helper started = {.socket = move_up(ends[0]), .is_fresh = true};
    struct stat status;
    int error = fstat(started.socket, &status) ? errno : launch(ends[1], &started);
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

/* Returns whether the fork server has given a helper. One that fails is asked no more. */
static bool fork_helper(struct helper *helper, struct deadline deadline) {
    if (!has_its_socket(&fork_server) || connect_to(request_fork, helper))
        return false;
    struct message_header greeting;
    struct buffer nothing = {0};
    int error = message_receive(helper->socket, &greeting, &nothing, &nothing, deadline);
    buffer_free(&nothing);
    if (!error && greeting.value > 1) {
        helper->pid = greeting.value;
        return true;
    }
    close(helper->socket);
    if (error != ECANCELED)
        forget(&fork_server);
    return false;
}

static void prepare_for_fork(void) {
    take_lock();
    if (!keeps_helper || !has_left(&fork_server))
        return;
    int saved_errno = errno;
    forget(&fork_server);
    struct rights rights = rights_read();
    if (rights.is_known && !connect_to(execute_fork_server, &fork_server))
        fork_server.rights = rights;
    errno = saved_errno;
}

static void set_up(void) {
    cpu_set_t cores;
    limit = sched_getaffinity(0, sizeof cores, &cores) ? MOST_HELPERS : (size_t)CPU_COUNT(&cores);
    limit = limit < FEWEST_HELPERS ? FEWEST_HELPERS : limit > MOST_HELPERS ? MOST_HELPERS : limit;
    pthread_atfork(prepare_for_fork, drop_lock, reset_in_child);
}

static int start(const char *name, struct helper *helper, struct deadline deadline) {
    const char *path = settings.helper;
    int error = fork_helper(helper, deadline) ? 0 : connect_to(execute_helper, helper);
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

static void dismiss_if_other_rights(struct helper *helper, const struct rights *rights) {
    if (helper->pid && !helper->is_taken && !rights_allow_helper(rights, &helper->rights, helper->pid))
        forget(helper);
}

/* Dismisses all such helpers at once, so that none lingers with rights that the host has dropped. */
static void dismiss_idle_with_other_rights(const struct rights *rights) {
    for (struct helper *helper = helpers; helper < helpers + limit; helper++)
        dismiss_if_other_rights(helper, rights);
    dismiss_if_other_rights(&fork_server, rights);
}

static void enter_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    take_lock();
    /* _Fork() runs no handlers. */
    if (owner != getpid())
        forget_inherited();
}

/* Returns NULL if the wait is cancelled. */
static struct helper *wait_for_free(const volatile int *cancel) {
    struct helper *helper = NULL;
    int own_cancel_state = holders_cancel_state;
    while (!is_cancelled(cancel) && !(helper = find_free())) {
        uint64_t time = monotonic_nanoseconds() + UINT64_C(1000000) * CANCEL_INTERVAL_MS;
        struct timespec until = {(time_t)(time / 1000000000), (long)(time % 1000000000)};
        if (cancel)
            pthread_cond_clockwait(&returned, &lock, CLOCK_MONOTONIC, &until);
        else
            pthread_cond_wait(&returned, &lock);
    }
    holders_cancel_state = own_cancel_state;
    return helper;
}

/* Sees that the slot holds a helper with these rights. */
static int fill(struct helper *helper, const char *name, const struct rights *rights, struct deadline deadline) {
    dismiss_idle_with_other_rights(rights);
    if (!has_its_socket(helper))
        forget(helper);
    int status = helper->pid ? 0 : start(name, helper, deadline);
    helper->rights = *rights;
    return status;
}

int pool_take(const char *name, struct deadline deadline, struct helper **out) {
    struct rights rights = rights_read();
    enter_pool();
    struct helper *helper = wait_for_free(deadline.cancel);
    int status = helper ? fill(helper, name, &rights, deadline) : THAW_ECANCELED;
    if (status)
        pthread_cond_signal(&returned);
    else
        helper->is_taken = true;
    drop_lock();
    *out = helper;
    return status;
}

/* Starts, keeps or dismisses the first helper, which is idle, as `keeps_helper` says. Without /proc none can be used
 * twice, so none is kept. */
static int settle_first(struct rights rights) {
    struct helper *first = helpers;
    if (!keeps_helper && first->is_kept)
        forget(first);
    if (!keeps_helper || !rights.is_known)
        return 0;
    if (has_left(first))
        forget(first);
    struct deadline deadline = {.time = monotonic_nanoseconds() + FORK_PATIENCE_NANOSECONDS};
    int status = fill(first, "libthaw", &rights, deadline);
    if (!status && !first->is_kept)
        message_send(first->socket, (struct message_header){.flags = NOTICE_TO_STAY}, NULL, NULL, NO_DEADLINE);
    first->is_kept = !status;
    first->is_fresh = false;
    return status;
}

void pool_return(struct helper *helper, enum helper_fate fate) {
    take_lock();
    /* While its end of the socket is open, the helper lives and the pid is its own. The group includes clang. */
    if (fate == HELPER_IS_STUCK && !has_left(helper))
        kill(-helper->pid, SIGKILL);
    if (fate != HELPER_STAYS)
        forget(helper);
    helper->is_taken = helper->is_fresh = false;
    /* One that was gone gets no successor here: its compile tries again, and must learn if no helper can start. */
    if (helper == helpers && fate != HELPER_WAS_GONE && keeps_helper != (helper->pid && helper->is_kept))
        settle_first(helper->rights);
    pthread_cond_signal(&returned);
    drop_lock();
}

int pool_keep_helper(bool keeps) {
    struct rights rights = rights_read();
    enter_pool();
    keeps_helper = keeps;
    if (!keeps)
        forget(&fork_server);
    int status = helpers[0].is_taken ? 0 : settle_first(rights);
    drop_lock();
    return status;
}
