/* Of what a host writes, this reads only an action and a size. The bytes are copied unread. */
#include "jit/helper/relay_lines.h"

#include "jit/protocol/messages.h"
#include "jit/protocol/starter.h"

#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { THREAD_STACK_SIZE = 256 << 10 };

struct line {
    char *helper;
    struct relay_requests *requests;
    struct relay_records *records;
    size_t number;
    int socket; /* to its helper, or -1 */
    bool has_thread;
};

/* ---- Helpers ---- */

/* The helper leaves when it finds the socket closed, and can reach nothing meanwhile. */
static void hang_up(struct line *line) {
    if (line->socket >= 0)
        close(line->socket);
    line->socket = -1;
}

static bool spawn_on_socket(char *path, int socket) {
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return false;
    bool has_started = !posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET) &&
                       !posix_spawn(NULL, path, &actions, NULL, (char *[]){path, RELAYED_ARGUMENT, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return has_started;
}

static bool limit_waits(int socket, int64_t nanoseconds) {
    const struct timeval limit = {nanoseconds / SECOND, 0};
    return !setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) &&
           !setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

/* With a time limit, a stop and a continue of the starter interrupt a wait. */
static bool transfer(const struct line *line, uint8_t *bytes, size_t size, bool sends) {
    for (ssize_t count; size; bytes += count, size -= (size_t)count) {
        count = TEMP_FAILURE_RETRY(sends ? send(line->socket, bytes, size, MSG_NOSIGNAL)
                                         : recv(line->socket, bytes, size, 0));
        if (count <= 0)
            return false;
    }
    return true;
}

static bool start_helper(struct line *line) {
    int ends[2];
    hang_up(line);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return false;
    line->socket = ends[0];
    bool has_started = spawn_on_socket(line->helper, ends[1]);
    close(ends[1]);
    return has_started && limit_waits(line->socket, START_LIMIT) && transfer(line, &(uint8_t){0}, 1, false) &&
           limit_waits(line->socket, COMPILE_LIMIT);
}

/* ---- Steps ---- */

/* Returns whether the line has a helper afterwards. */
static bool carry_out(struct line *line, struct relay_step *step) {
    if (step->action == RELAY_OPEN)
        return line->has_thread && start_helper(line);
    bool is_transfer = step->action == RELAY_SEND || step->action == RELAY_RECEIVE;
    return is_transfer && line->socket >= 0 && step->size <= RELAY_STEP_LIMIT &&
           transfer(line, step->bytes, step->size, step->action == RELAY_SEND);
}

/* A host may change `asked` at any moment, so only the record is acted on. */
static void take_step(struct line *line, const struct relay_step *asked) {
    uint64_t *turn = &line->records->lines[line->number].turn;
    struct relay_step *step = &line->records->steps[line->number];
    __atomic_store_n(turn, *turn + 1, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE); /* pairs with the fence in relay_client.c */
    step->action = __atomic_load_n(&asked->action, __ATOMIC_RELAXED);
    step->size = __atomic_load_n(&asked->size, __ATOMIC_RELAXED);
    if (step->action == RELAY_SEND)
        memcpy(step->bytes, asked->bytes, smaller(step->size, RELAY_STEP_LIMIT));
    if (!(line->records->lines[line->number].has_helper = carry_out(line, step)))
        hang_up(line);
    __atomic_store_n(turn, *turn + 1, __ATOMIC_RELEASE);
    kernel(futex, turn, FUTEX_WAKE, INT_MAX);
}

static bool await_step(const struct line *line) {
    uint32_t *asked = &line->requests->lines[line->number].asked, seen;
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + (int64_t)HELPER_IDLE_SECONDS * SECOND;
    while ((seen = __atomic_load_n(asked, __ATOMIC_ACQUIRE)) != (uint32_t)line->records->lines[line->number].turn + 1) {
        int64_t left = deadline - read_clock(CLOCK_MONOTONIC);
        if (left <= 0)
            return false;
        mailbox_await(asked, seen, left);
    }
    return true;
}

/* A host that was killed or stopped in mid-call loses its claim here. */
static void serve_step(struct line *line) {
    static const struct relay_step closing = {.action = RELAY_CLOSE};
    bool is_asked = await_step(line);
    take_step(line, is_asked ? &line->requests->steps[line->number] : &closing);
    if (!is_asked)
        __atomic_store_n(&line->requests->lines[line->number].is_claimed, false, __ATOMIC_RELEASE);
}

static void *serve_line(void *line) {
    for (;;)
        serve_step(line);
    return NULL;
}

static bool start_thread(struct line *line) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int error = pthread_create(&thread, &attributes, serve_line, line);
    pthread_attr_destroy(&attributes);
    return !error;
}

void attend_to_lines(char *helper, struct relay_requests *requests, struct relay_records *records) {
    static struct line lines[RELAY_LINES];
    for (size_t i = 0; i < RELAY_LINES; i++) {
        if (lines[i].has_thread || !__atomic_load_n(&requests->lines[i].is_claimed, __ATOMIC_RELAXED))
            continue;
        lines[i] = (struct line){helper, requests, records, i, .socket = -1, .has_thread = true};
        if (start_thread(&lines[i]))
            continue;
        /* The host learns that no helper can be had, and does not wait for ever. */
        lines[i].has_thread = false;
        serve_step(&lines[i]);
    }
}
