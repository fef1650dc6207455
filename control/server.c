/*
 * The thread behind THAW_CONTROL=1. It never blocks on a client: each is read and written as far as its socket allows,
 * and dropped once it has been silent for too long, or when a newer one needs its place.
 */
#include "base/clock.h"
#include "base/error.h"
#include "base/quantity.h"
#include "control/doze.h"
#include "control/patch/patch.h"
#include "control/patch/transaction.h"
#include "control/requests.h"
#include "control/trace/trace.h"
#include "loader/join/loaded_units.h"
#include "loader/module/module.h"
#include "loader/module/symbol_table.h"
#include "loader/upcalls.h"
#include "pagein/pager.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLIENT_LIMIT = 16, TICK_MILLISECONDS = 200, READ_SIZE = 256 << 10 };

/* Most children call exec at once, and would only leave a socket behind. */
enum { CHILD_DELAY_MILLISECONDS = 30 };

/* How long a traced process holds up its exit, for the tracer to fetch the results. */
enum { EXIT_PATIENCE_MILLISECONDS = 3000 };

struct client {
    struct descriptor socket, passed; /* the second came with the request that is being read */
    struct buffer in, out;
    size_t sent;
    time_t last_heard;
    bool is_done;        /* the client is dropped once its reply is sent */
    bool has_taken_part; /* in a transaction, so none of its changes may be final at once */
};

static struct descriptor listener;
static struct client clients[CLIENT_LIMIT], *tracer, *profiler, *patcher;
static atomic_bool has_started, is_exiting, owes_results;

/* ---- Forks ---- */

static pthread_mutex_t changes = PTHREAD_MUTEX_INITIALIZER;

static void take_changes(void) {
    pthread_mutex_lock(&changes);
}

void changes_unlock(void) {
    pthread_mutex_unlock(&changes);
}

/* Fork handlers that are registered later run first, so this lock is taken before the loader's and the allocator's. */
static void guard_forks(void) {
    loader_lock();
    loader_unlock();
    pthread_atfork(take_changes, changes_unlock, changes_unlock);
}

void changes_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_changes();
}

/* Runs in a forked child. The fork may have interrupted a realloc() of the buffers, so they are not freed. */
static void leave_parents_sockets(void) {
    int saved_errno = errno;
    descriptor_close(&listener);
    for (size_t i = 0; i < CLIENT_LIMIT; i++) {
        descriptor_close(&clients[i].socket);
        descriptor_close(&clients[i].passed);
        clients[i] = (struct client){0};
    }
    tracer = profiler = patcher = NULL;
    owes_results = false;
    /* A worker of root's is about to drop the rights that it needs to listen for root. */
    if (!geteuid() && !is_exiting)
        endpoint_open(&listener);
    errno = saved_errno;
}

/* ---- Requests ---- */

static int passed_descriptor(struct client *client) {
    return descriptor_is_open(&client->passed) ? client->passed.number : 0;
}

static int profile_for(struct client *client, const struct control_request *request) {
    if (profiler && profiler != client)
        return fail(THAW_EINVAL, "it is being profiled already; stop the other 'thaw profile' first");
    profiler = client;
    return serve_profile(request, passed_descriptor(client));
}

static int dispatch_patching(struct client *client, const struct control_request *request) {
    int status = transaction_follow();
    if (!transaction_is_open())
        patcher = NULL;
    if (status || request->kind == REQUEST_SETTLE)
        return status;
    if (request->kind == REQUEST_TAKE_PART) {
        if (!(status = transaction_join(passed_descriptor(client), &client->out)))
            patcher = client;
        client->has_taken_part |= !status;
        return status;
    }
    if (client->has_taken_part && patcher != client)
        return fail(THAW_ECANCELED, "the change has been called off, since a process lost touch with this command");
    if (transaction_is_open() && (patcher != client || provisional_exists()))
        return fail(THAW_EINVAL, PATCH_UNDER_WAY);
    symbol_table_lend_program(passed_descriptor(client));
    status = (request->kind == REQUEST_REVERT ? serve_revert : serve_patch)(request, &client->out);
    symbol_table_lend_program(0);
    return status;
}

static int dispatch(struct client *client, const struct control_request *request) {
    static int (*const servers[REQUEST_KIND_END])(const struct control_request *, struct buffer *) = {
        [REQUEST_STATUS] = serve_status,
        [REQUEST_TRIM] = serve_trim,
        [REQUEST_TRACE] = serve_trace,
        [REQUEST_STOP_TRACING] = serve_stop_tracing,
        [REQUEST_LATEST_PATCH] = serve_latest_patch,
        [REQUEST_COMPILE_FAILURE] = serve_compile_failure,
    };
    enum request_kind kind = request->kind;
    if (kind == REQUEST_PROFILE)
        return profile_for(client, request);
    if (kind == REQUEST_PATCH || kind == REQUEST_FORCED_PATCH || kind == REQUEST_REVERT || kind == REQUEST_TAKE_PART ||
        kind == REQUEST_SETTLE)
        return dispatch_patching(client, request);
    if (kind == REQUEST_TRACE && tracer)
        return fail(THAW_EINVAL, "it is being traced already; stop the other 'thaw trace' first");
    if ((kind == REQUEST_KEEP_TRACING || kind == REQUEST_STOP_TRACING) && tracer != client)
        return fail(THAW_EINVAL, "no trace is under way");
    if (kind == REQUEST_KEEP_TRACING && is_exiting)
        buffer_append_varint(&client->out, 1);
    int status = servers[kind] ? servers[kind](request, &client->out) : 0;
    if (kind == REQUEST_STOP_TRACING || (kind == REQUEST_TRACE && !status))
        tracer = kind == REQUEST_TRACE ? client : NULL;
    if (tracer)
        owes_results = true;
    return status;
}

static void put_failure(struct client *client, int status) {
    buffer_free(&client->out);
    control_begin(&client->out);
    buffer_append_string(&client->out, last_failure());
    if (control_end(&client->out, status))
        buffer_free(&client->out);
}

static void answer(struct client *client) {
    struct control_request request = {.kind = REQUEST_STATUS};
    int status = control_parse_request(client->in.bytes, client->in.size, &request);
    client->is_done = status;
    control_begin(&client->out);
    if (!status)
        status = client->out.failed ? fail_out_of_memory() : dispatch(client, &request);
    if (status || (status = control_end(&client->out, 0)))
        put_failure(client, status);
    bool was_large = client->in.size >= READ_SIZE || (client->passed.number && request.flag);
    descriptor_close(&client->passed);
    buffer_free(&client->in);
    if (was_large)
        malloc_trim(0);
}

/* ---- Clients ---- */

static void drop(struct client *client) {
    descriptor_close(&client->socket);
    descriptor_close(&client->passed);
    buffer_free(&client->in);
    buffer_free(&client->out);
    *client = (struct client){0};
    if (tracer == client)
        tracer = NULL;
    if (patcher == client) {
        patcher = NULL;
        transaction_leave();
    }
    if (profiler == client) {
        profiler = NULL;
        profile_stop();
    }
}

/* There is room for one descriptor, and the kernel closes any more. */
static ssize_t receive_some(struct client *client, void *bytes, size_t size) {
    struct passed_descriptor passed = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &passed,
                             .msg_controllen = CMSG_LEN(sizeof passed.number)};
    ssize_t count = recvmsg(client->socket.number, &message, MSG_CMSG_CLOEXEC);
    if (passed.level == SOL_SOCKET && passed.type == SCM_RIGHTS) {
        descriptor_close(&client->passed);
        descriptor_take(passed.number, &client->passed);
    }
    return count;
}

/* Grows the buffer as bytes arrive, and not by the size that a header claims. Returns false to drop the client. */
static bool receive(struct client *client) {
    struct buffer *in = &client->in;
    int64_t whole = control_message_size(in->bytes, in->size);
    size_t wanted = (whole > 0 ? (size_t)whole : sizeof(struct control_header)) - in->size;
    wanted = wanted < READ_SIZE ? wanted : READ_SIZE;
    uint8_t *room = buffer_extend(in, wanted);
    ssize_t count = room ? receive_some(client, room, wanted) : 0;
    if (count <= 0 && (!count || errno != EAGAIN))
        return false;
    in->size -= wanted - (count > 0 ? (size_t)count : 0);
    whole = control_message_size(in->bytes, in->size);
    if (!whole || (whole > 0 && (size_t)whole > in->size))
        return true;
    answer(client);
    return client->out.size;
}

static bool transmit(struct client *client) {
    struct buffer *out = &client->out;
    ssize_t count = send(client->socket.number, out->bytes + client->sent, out->size - client->sent, MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN;
    if ((client->sent += (size_t)count) < out->size)
        return true;
    buffer_free(out);
    client->sent = 0;
    return !client->is_done;
}

static struct client *make_room(void) {
    struct client *quietest = NULL;
    for (struct client *client = clients; client < clients + CLIENT_LIMIT; client++)
        if (client != tracer && client != profiler && client != patcher &&
            (!quietest || client->last_heard < quietest->last_heard))
            quietest = client;
    drop(quietest);
    return quietest;
}

static bool admit(void) {
    struct descriptor socket;
    bool is_allowed;
    if (!descriptor_is_open(&listener) || !endpoint_accept(&listener, &socket, &is_allowed))
        return false;
    if (is_allowed) {
        *make_room() = (struct client){.socket = socket, .last_heard = (time_t)seconds_now() + 1};
        return true;
    }
    struct {
        struct control_header header;
        char text[64];
    } refusal = {{CONTROL_MAGIC, CONTROL_VERSION, THAW_EUNSUPPORTED, sizeof refusal.text},
                 "only the user that started it may control it"};
    send(socket.number, &refusal, sizeof refusal, MSG_NOSIGNAL);
    descriptor_close(&socket);
    return true;
}

static void attend(void) {
    struct pollfd waits[CLIENT_LIMIT + 1];
    for (size_t i = 0; i < CLIENT_LIMIT; i++)
        waits[i] = (struct pollfd){descriptor_is_open(&clients[i].socket) ? clients[i].socket.number : -1,
                                   clients[i].out.size ? POLLOUT : POLLIN, 0};
    waits[CLIENT_LIMIT] = (struct pollfd){listener.number ? listener.number : -1, POLLIN, 0};
    bool has_failed = poll(waits, COUNT_OF(waits), TICK_MILLISECONDS) < 0;
    time_t now = (time_t)seconds_now();
    for (struct client *client = clients; client < clients + CLIENT_LIMIT; client++) {
        bool is_ready = waits[client - clients].revents;
        if (!client->last_heard)
            continue;
        if (!descriptor_is_open(&client->socket) || (is_ready ? !(client->out.size ? transmit : receive)(client)
                                                              : now - client->last_heard > CONTROL_PATIENCE_SECONDS))
            drop(client);
        else if (is_ready)
            client->last_heard = (time_t)seconds_now() + 1; /* never 0 */
    }
    /* With no descriptor left to accept it, a waiting client would make this spin. */
    if (has_failed || (waits[CLIENT_LIMIT].revents && !admit()))
        poll(NULL, 0, TICK_MILLISECONDS);
}

static bool is_sending(void) {
    for (size_t i = 0; i < CLIENT_LIMIT; i++)
        if (clients[i].out.size)
            return true;
    return false;
}

static bool has_clients(void) {
    for (size_t i = 0; i < CLIENT_LIMIT; i++)
        if (clients[i].last_heard)
            return true;
    return false;
}

static void serve(void) {
    pthread_setname_np(pthread_self(), "thaw-control");
    trace_stop(); /* the parent's */
    patch_forget_unfinished();
    transaction_inherit();
    if (!listener.number)
        poll(NULL, 0, CHILD_DELAY_MILLISECONDS);
    while (!pager_program_has_ended()) {
        if (descriptor_is_open(&listener) && !has_clients() && !transaction_is_open())
            doze(&listener, endpoint_file(), TICK_MILLISECONDS);
        if (!is_exiting)
            endpoint_open(&listener);
        attend();
        transaction_follow();
        if (!tracer)
            trace_stop();
        if (profiler && !profiler->out.size)
            profile_running_methods();
        if (!tracer && !is_sending())
            owes_results = false;
    }
    owes_results = false;
}

/* ---- Starting and ending ---- */

static int start(const char *folder) {
    if (getauxval(AT_SECURE))
        return fail(THAW_EUNSUPPORTED, "a set-uid process cannot be controlled");
    if (atomic_exchange(&has_started, true))
        return 0;
    loaded_units_keep();
    int status = endpoint_choose(folder);
    if (!status)
        status = endpoint_open(&listener);
    if (!status && (pthread_atfork(NULL, NULL, leave_parents_sockets) || pager_start_service(serve))) {
        descriptor_close(&listener);
        endpoint_remove();
        status = fail(THAW_ENOMEM, "its thread cannot be started; raise the limit on threads or memory");
    }
    has_started = !status;
    return status;
}

/* Avoids getenv(), which the program may define, and which must not run before its constructors. */
static const char *find_variable(char *const *environment, const char *prefix) {
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, prefix, strlen(prefix)))
            return *environment + strlen(prefix);
    return NULL;
}

/* An empty value is the default. */
static int set_control(const char *value, char *const *environment) {
    bool is_on = false;
    const char *problem = *value ? parse_switch(value, &is_on) : NULL;
    if (problem)
        return fail(THAW_EINVAL, "%s", problem);
    if (is_on)
        return start(find_variable(environment, "THAW_CONTROL_DIR="));
    return has_started ? fail(THAW_EINVAL, "it is on, and cannot be turned off again") : 0;
}

static int configure(const char *value) {
    return set_control(value, environ);
}

__attribute__((constructor(UPCALLS_PRIORITY))) static void fill_in_upcalls(void) {
    upcalls.configure_control = configure;
}

__attribute__((constructor)) static void start_if_asked(int argc, char **argv, char **environment) {
    (void)argc;
    (void)argv;
    int saved_errno = errno;
    const char *value = getauxval(AT_SECURE) ? NULL : find_variable(environment, "THAW_CONTROL=");
    if (value)
        doze_prepare();
    if (value && set_control(value, environment))
        dprintf(STDERR_FILENO, "thaw: ignoring THAW_CONTROL=%s: %s\n", value, last_failure());
    errno = saved_errno;
}

__attribute__((destructor)) static void end(void) {
    is_exiting = true;
    for (int waited = 0; owes_results && waited < EXIT_PATIENCE_MILLISECONDS; waited++)
        poll(NULL, 0, 1);
    endpoint_remove();
}
