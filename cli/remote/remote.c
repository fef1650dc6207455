#include "cli/remote/remote.h"

#include "base/diagnostics.h"
#include "base/error.h"
#include "base/file.h"
#include "base/quantity.h"
#include "cli/remote/process_tree.h"
#include "cli/show.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { START_MILLISECONDS = 200 };

/* In place of an errno value: last_failure() has the cause. */
enum { GREETING_FAILED = -1 };

/* The text after `key` in one of the process's files, or "". Free `text` afterwards. */
static const char *look_up(pid_t pid, const char *file, const char *key, struct buffer *text) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    const char *found = file_read(path, text) || !text->size ? NULL : strstr((const char *)text->bytes, key);
    return found ? found + strlen(key) : "";
}

bool process_maps(pid_t pid, const char *text) {
    struct buffer maps = {0};
    bool has = *look_up(pid, "maps", text, &maps);
    buffer_free(&maps);
    return has;
}

static uint64_t number_in(pid_t pid, const char *file, const char *key, uint64_t if_missing) {
    struct buffer text = {0};
    const char *digits = look_up(pid, file, key, &text);
    uint64_t number = *digits ? strtoull(digits, NULL, 10) : if_missing;
    buffer_free(&text);
    return number;
}

uint64_t remote_resident_bytes(const struct remote *remote) {
    return number_in(remote->pid, "smaps_rollup", "\nRss:", 0) << 10;
}

uint64_t remote_proportional_bytes(const struct remote *remote) {
    return number_in(remote->pid, "smaps_rollup", "\nPss:", 0) << 10;
}

static uid_t user_of(pid_t pid) {
    return (uid_t)number_in(pid, "status", "\nUid:", geteuid());
}

bool remote_is_ptraced(const struct remote *remote) {
    return number_in(remote->pid, "status", "\nTracerPid:", 0);
}

static void disconnect(struct remote *remote) {
    if (remote->socket >= 0)
        close(remote->socket);
    remote->socket = -1;
}

/* Returns an errno value. Whoever can write to the folder could listen under any name, so the listener is checked. */
static int try_to_connect(struct remote *remote, uid_t user, const char *root_folder) {
    struct sockaddr_un inside, address = {.sun_family = AF_UNIX};
    if (!control_address(getenv("THAW_CONTROL_DIR"), user, remote->pid, &inside) ||
        (size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s%s", root_folder, inside.sun_path) >=
            sizeof address.sun_path)
        return ENAMETOOLONG;
    if ((remote->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0)
        return errno;
    struct ucred peer;
    socklen_t size = sizeof peer;
    int error = connect(remote->socket, (const struct sockaddr *)&address, sizeof address) ||
                        getsockopt(remote->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size)
                    ? errno
                : peer.pid == remote->pid ? 0
                                          : ECONNREFUSED;
    if (error)
        disconnect(remote);
    return error;
}

int remote_report_unreachable(const struct remote *remote, int error) {
    if (error == GREETING_FAILED)
        return report_failure("%s", last_failure());
    if (error == EACCES || user_of(remote->pid) != geteuid())
        return report_failure("process %d: it is another user's, and only the user that started it may control it",
                              remote->pid);
    if (error != ENOENT && error != ECONNREFUSED && error != ECONNRESET)
        return report_failure("process %d: cannot connect to it: %s", remote->pid, strerror(error));
    if (!process_maps(remote->pid, "/libthaw"))
        return report_failure(
            "process %d: it does not use Thaw; build it with thaw-cc and start it with THAW_CONTROL=1", remote->pid);
    return report_failure("process %d: it is not listening; start it with THAW_CONTROL=1, and with the same "
                          "THAW_CONTROL_DIR as this command, if any. A set-uid program never listens",
                          remote->pid);
}

/* A socket that the program has closed takes connections for a moment longer, and then drops them. */
static int greet(struct remote *remote) {
    struct reader reply;
    bool was_quiet = remote->is_quiet;
    remote->is_quiet = true;
    remote->has_ended = false;
    int status = remote_ask_simply(remote, REQUEST_STATUS, false, &reply);
    remote->is_quiet = was_quiet;
    if (status)
        disconnect(remote);
    return !status ? 0 : remote->has_ended ? ECONNRESET : GREETING_FAILED;
}

/* Returns an errno value, or GREETING_FAILED. */
static int connect_once(struct remote *remote) {
    int error = try_to_connect(remote, geteuid(), "");
    /* A process that root started may have changed its user since. */
    if (error && user_of(remote->pid) != geteuid())
        error = try_to_connect(remote, user_of(remote->pid), "");
    /* One that was forked after chroot(), or has a /tmp of its own, listens under its own root folder. */
    char root_folder[32];
    snprintf(root_folder, sizeof root_folder, "/proc/%d/root", remote->pid);
    if (error && !try_to_connect(remote, geteuid(), root_folder))
        error = 0;
    return error ? error : greet(remote);
}

int remote_connect(struct remote *remote) {
    for (int attempt = 1;; attempt++) {
        int error = connect_once(remote);
        if (!error || error == GREETING_FAILED)
            return error;
        /* A process that has only just been started has not mapped its libraries yet. */
        bool may_listen_soon =
            process_is_alive(remote->pid) &&
            (attempt * CONNECT_PAUSE_MILLISECONDS < START_MILLISECONDS || process_maps(remote->pid, "/libthaw.so"));
        if (error == EACCES || attempt == CONNECT_ATTEMPTS || !may_listen_soon)
            return error;
        poll(NULL, 0, CONNECT_PAUSE_MILLISECONDS);
    }
}

int read_pid(const char *verb, const char *text, pid_t *out) {
    uint64_t number;
    if (!text)
        return report_misuse(verb, "no process given; give its PID");
    if (parse_count(text, &number) || !number || number > INT32_MAX)
        return report_misuse(verb, "'%s' is not a PID", text);
    *out = (pid_t)number;
    return kill(*out, 0) && errno == ESRCH ? report_failure("process %d: there is no such process", *out) : 0;
}

int read_positive_duration(const char *verb, const char *text, uint64_t *nanoseconds) {
    const char *problem = parse_duration(text, nanoseconds);
    if (problem || !*nanoseconds)
        return report_misuse(verb, "--duration '%s': %s", text, problem ? problem : "it must be above 0");
    return 0;
}

bool remote_try(pid_t pid, struct remote *out) {
    *out = (struct remote){.pid = pid, .socket = -1};
    int error = connect_once(out);
    if (error)
        remote_close(out);
    return !error;
}

void allow_many_remotes(void) {
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

bool remote_reconnect(struct remote *remote) {
    disconnect(remote);
    int error = remote_connect(remote);
    remote->has_ended = error && error != GREETING_FAILED;
    return !error;
}

void remote_close(struct remote *remote) {
    disconnect(remote);
    buffer_free(&remote->reply);
}

static ssize_t send_some(struct remote *remote, uint8_t *bytes, size_t size) {
    struct passed_descriptor passed = PASSED_DESCRIPTOR(remote->passed);
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &passed,
                             .msg_controllen = remote->passed ? sizeof passed : 0};
    ssize_t count = sendmsg(remote->socket, &message, MSG_NOSIGNAL);
    if (count > 0)
        remote->passed = 0;
    return count;
}

/* Returns an errno value. */
static int transfer(struct remote *remote, short direction, uint8_t *bytes, size_t size) {
    int socket = remote->socket;
    while (size) {
        ssize_t count = direction == POLLOUT ? send_some(remote, bytes, size) : recv(socket, bytes, size, 0);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
        } else if (!count || errno != EAGAIN) {
            return count ? errno : ECONNRESET;
        } else if (!poll(&(struct pollfd){socket, direction, 0}, 1, REPLY_PATIENCE_SECONDS * 1000)) {
            return ETIMEDOUT;
        }
    }
    return 0;
}

static int report(const struct remote *remote, const char *message) {
    struct buffer text = {0};
    show_message(&text, message);
    set_failure("process %d: %s", remote->pid, shown(&text));
    buffer_free(&text);
    return remote->is_quiet ? EXIT_FAILURE : report_failure("%s", last_failure());
}

int remote_report_silence(struct remote *remote, int error) {
    remote->has_ended = error == ECONNRESET;
    return report(remote, remote->has_ended    ? "it has ended, or closed the connection"
                          : error == ETIMEDOUT ? "it does not answer; if it is stopped, continue it"
                                               : strerror(error));
}

/* A refusal can be read even if the request could not be sent. */
int remote_send(struct remote *remote, const struct buffer *request) {
    int error = transfer(remote, POLLOUT, request->bytes, request->size);
    remote->refusal = 0;
    return error == ETIMEDOUT ? remote_report_silence(remote, error) : 0;
}

int remote_receive(struct remote *remote, struct reader *out) {
    struct control_header header;
    int error = transfer(remote, POLLIN, (uint8_t *)&header, sizeof header);
    if (error)
        return remote_report_silence(remote, error);
    if (control_message_size(&header, sizeof header) < 0)
        return report(remote, last_failure());
    remote->reply.size = 0;
    uint8_t *payload = buffer_extend(&remote->reply, header.size + 1);
    if (!payload)
        return report(remote, "out of memory");
    if ((error = transfer(remote, POLLIN, payload, header.size)))
        return remote_report_silence(remote, error);
    *out = reader_over(payload, header.size);
    remote->refusal = header.code;
    return header.code ? report(remote, (const char *)payload) : 0;
}

int remote_ask(struct remote *remote, struct buffer *request, enum request_kind kind, struct reader *out) {
    int status = control_end(request, kind) ? report(remote, last_failure()) : remote_send(remote, request);
    buffer_free(request);
    return status ? status : remote_receive(remote, out);
}

int remote_ask_simply(struct remote *remote, enum request_kind kind, bool flag, struct reader *out) {
    struct buffer request = {0};
    control_begin_request(&request, flag, 0);
    return remote_ask(remote, &request, kind, out);
}

int remote_check(const struct remote *remote, const struct reader *reader) {
    return reader->failed ? report(remote, "its reply is malformed") : 0;
}

void explain_keeping(const struct control_status *status, struct buffer *out) {
    uint64_t excess = control_counter(status, "excess_bytes"), pinned = control_counter(status, "pinned_bytes");
    uint64_t retired = control_counter(status, "retired_modules");
    if (*status->kept_because) {
        show_name(out, status->kept_because);
        if (status->kept_by_thread)
            buffer_printf(out, " (thread %" PRIu64 ")", status->kept_by_thread);
        buffer_extend(out, 1);
    }
    if (excess)
        buffer_printf(out, "the working set is larger than the budget, by up to %s%c", size_text(excess).text, 0);
    if (pinned)
        buffer_printf(out, "%s of code is pinned%c", size_text(pinned).text, 0);
    if (retired)
        buffer_printf(out, "%" PRIu64 " unloaded module%s not been proved idle yet%c", retired,
                      retired == 1 ? " has" : "s have", 0);
}
