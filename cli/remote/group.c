#include "cli/remote/group.h"

#include "base/clock.h"
#include "base/error.h"
#include "cli/remote/process_tree.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A process drops a client that is silent for long. So while one is slow, the others are greeted this often. */
enum { GREETING_SECONDS = CONTROL_PATIENCE_SECONDS / 4 };

/* ---- Arguments ---- */

static bool is_number(const char *word) {
    return *word && !word[strspn(word, "0123456789")];
}

/* read_arguments() drops the dashes. Returns -1 if there are none. */
static int count_words_after_dashes(char **argv) {
    int count = -1;
    for (; *argv; argv++)
        count += count >= 0 || !strcmp(*argv, "--");
    return count;
}

int group_read_arguments(struct group *group, struct verb verb, char **argv, const struct verb_option *options,
                         size_t option_count, char ***rest) {
    int after_dashes = count_words_after_dashes(argv), count = read_arguments(verb, argv, options, option_count);
    int before_dashes = after_dashes >= 0 && count > after_dashes ? count - after_dashes : 0, taken = 1;
    char **operands = argv + 1;
    group->verb = verb.name;
    if (count && after_dashes == count && !is_number(*operands))
        *operands = NULL; /* `$(pidof ...) --` has found nothing */
    /* Without the dashes, a number that names a file is that file. */
    while (taken < count && (!rest || (is_number(operands[taken]) &&
                                       (before_dashes ? taken < before_dashes : access(operands[taken], F_OK)))))
        taken++;
    group->is_tree |= taken > 1 || taken == before_dashes;
    if (rest)
        *rest = operands + (count ? taken : 0);
    for (int i = 0; i < taken; i++) {
        pid_t pid;
        int status = read_pid(verb.name, operands[i], &pid);
        if (status)
            return status;
        process_list_add(&group->named, pid);
    }
    return group->named.failed ? report_failure("out of memory") : 0;
}

/* ---- Members ---- */

static void greet_idle_members(const struct group *group, double *greeted_at) {
    if (seconds_now() < *greeted_at + GREETING_SECONDS)
        return;
    FOR_EACH (const struct member, member, &group->members) {
        /* The member's own reply must stay. */
        struct remote copy = {.pid = member->remote.pid, .socket = member->remote.socket, .is_quiet = true};
        if (!member->request && !member->failure.size)
            remote_ask_simply(&copy, REQUEST_STATUS, false, &(struct reader){0});
        buffer_free(&copy.reply);
    }
    *greeted_at = seconds_now();
}

static int add_member(struct group *group, struct remote *remote) {
    remote->is_quiet = true;
    struct member member = {.remote = *remote, .is_named = process_list_has(&group->named, remote->pid)};
    buffer_append(&group->members, &member, sizeof member);
    if (!group->members.failed)
        return 0;
    remote_close(remote);
    return report_failure("out of memory");
}

static bool is_member(const struct group *group, pid_t pid) {
    FOR_EACH (const struct member, member, &group->members)
        if (member->remote.pid == pid)
            return true;
    return false;
}

bool is_fork_of_member(const struct group *group, pid_t pid) {
    if (!process_is_plain_child(pid) || !process_maps(pid, "/libthaw.so"))
        return false;
    FOR_EACH (const struct member, member, &group->members)
        if (process_runs_same_program(pid, member->remote.pid))
            return true;
    return false;
}

static int try_to_add(struct group *group, pid_t pid) {
    struct remote remote;
    if (pid == getpid() || is_member(group, pid))
        return 0;
    if (!process_is_stopped(pid) && remote_try(pid, &remote))
        return add_member(group, &remote);
    if (is_fork_of_member(group, pid) || (process_list_has(&group->named, pid) && process_is_alive(pid)))
        process_list_add(&group->deaf, pid);
    return group->deaf.failed ? report_failure("out of memory") : 0;
}

int group_add_trees(struct group *group, const struct buffer *pids, bool is_patient) {
    struct buffer candidates = {0};
    buffer_append(&candidates, pids->bytes, pids->size);
    process_list_add_descendants(&candidates);
    int status = candidates.failed || pids->failed ? report_failure("out of memory") : 0;
    double greeted_at = seconds_now(), deadline = greeted_at + REPLY_PATIENCE_SECONDS;
    for (int attempt = 1; !status; attempt++) {
        group->deaf.size = 0;
        FOR_EACH (const pid_t, pid, &candidates) {
            status = status ? status : try_to_add(group, *pid);
            greet_idle_members(group, &greeted_at);
        }
        if (!is_patient || !group->deaf.size || attempt == CONNECT_ATTEMPTS || seconds_now() > deadline)
            break;
        candidates.size = 0;
        buffer_append(&candidates, group->deaf.bytes, group->deaf.size);
        poll(NULL, 0, CONNECT_PAUSE_MILLISECONDS);
    }
    buffer_free(&candidates);
    return status;
}

int group_open(struct group *group) {
    allow_many_remotes();
    double greeted_at = seconds_now();
    FOR_EACH (const pid_t, pid, &group->named) {
        struct remote remote = {.pid = *pid, .socket = -1};
        int error = remote_connect(&remote);
        if (error)
            remote_close(&remote);
        /* A worker may end just after it was named. */
        if (error && group->is_tree && !process_is_alive(*pid))
            continue;
        int status = error ? remote_report_unreachable(&remote, error) : add_member(group, &remote);
        if (status)
            return status;
        greet_idle_members(group, &greeted_at);
    }
    if (!group_size(group))
        return report_failure("process %d: it has ended", *BUFFER_ITEMS(&group->named, pid_t));
    return group->is_tree ? group_add_trees(group, &group->named, true) : 0;
}

int group_refresh(struct group *group) {
    if (!group->is_tree)
        return 0;
    struct buffer pids = {0};
    FOR_EACH (const struct member, member, &group->members)
        buffer_append(&pids, &member->remote.pid, sizeof(pid_t));
    int status = group_add_trees(group, &pids, false);
    buffer_free(&pids);
    return status;
}

const char *why_deaf(pid_t pid) {
    return process_is_stopped(pid) ? "it is stopped" : "it is not listening for this user";
}

void group_warn_of_deaf(const struct group *group) {
    FOR_EACH (const pid_t, pid, &group->deaf)
        fprintf(stderr, "thaw: warning: process %d is left out, since %s\n", *pid, why_deaf(*pid));
}

static void close_member(struct member *member) {
    remote_close(&member->remote);
    buffer_free(&member->failure);
}

void group_forget_ended(struct group *group) {
    size_t left = 0;
    FOR_EACH (struct member, member, &group->members) {
        if (member->remote.has_ended)
            close_member(member);
        else
            BUFFER_ITEMS(&group->members, struct member)[left++] = *member;
    }
    group->members.size = left * sizeof(struct member);
}

void group_close(struct group *group) {
    FOR_EACH (struct member, member, &group->members)
        close_member(member);
    buffer_free(&group->members);
    buffer_free(&group->named);
    buffer_free(&group->deaf);
}

struct group_text group_text(const struct group *group, size_t count) {
    struct group_text out;
    if (group->is_tree)
        snprintf(out.text, sizeof out.text, "%zu process%s", count, count == 1 ? "" : "es");
    else
        snprintf(out.text, sizeof out.text, "process %d", *BUFFER_ITEMS(&group->named, pid_t));
    return out;
}

/* ---- Requests ---- */

static void note_answer(struct member *member, int status) {
    if (status)
        buffer_append_string(&member->failure, last_failure());
    member->answered_at = nanoseconds_now();
    member->request = NULL;
}

/* Takes the replies that have come, and returns false if none is awaited. */
static bool take_replies(struct group *group, struct pollfd *waits, double asked_at) {
    struct member *members = BUFFER_ITEMS(&group->members, struct member);
    size_t count = group_size(group), awaited = 0;
    for (size_t i = 0; i < count; i++) {
        waits[i] = (struct pollfd){members[i].request ? members[i].remote.socket : -1, POLLIN, 0};
        awaited += members[i].request != NULL;
    }
    if (!awaited)
        return false;
    poll(waits, count, GREETING_SECONDS * 1000);
    bool is_late = seconds_now() > asked_at + REPLY_PATIENCE_SECONDS;
    for (size_t i = 0; i < count; i++) {
        if (waits[i].revents)
            note_answer(&members[i], remote_receive(&members[i].remote, &members[i].reply));
        else if (members[i].request && is_late)
            note_answer(&members[i], remote_report_silence(&members[i].remote, ETIMEDOUT));
    }
    return true;
}

void group_ask(struct group *group) {
    struct pollfd *waits = calloc(group_size(group) + 1, sizeof *waits);
    double greeted_at = seconds_now();
    FOR_EACH (struct member, member, &group->members) {
        member->failure.size = 0;
        member->reply = (struct reader){0};
        member->was_asked = member->request;
        int status = !member->request ? 0
                     : waits          ? remote_send(&member->remote, member->request)
                                      : fail_out_of_memory();
        if (status)
            note_answer(member, status);
    }
    for (double asked_at = seconds_now(); waits && take_replies(group, waits, asked_at);)
        greet_idle_members(group, &greeted_at);
    free(waits);
}

void group_ask_simply(struct group *group, enum request_kind kind, bool flag, bool (*is_for)(const struct member *)) {
    struct {
        struct control_header header;
        uint8_t flag, count;
    } message = {{CONTROL_MAGIC, CONTROL_VERSION, kind, 2}, flag, 0};
    const struct buffer request = {.bytes = (uint8_t *)&message, .size = sizeof message.header + message.header.size};
    FOR_EACH (struct member, member, &group->members)
        member->request = !is_for || is_for(member) ? &request : NULL;
    group_ask(group);
}

int group_check(const struct group *group) {
    FOR_EACH (const struct member, member, &group->members)
        if ((member->failure.size || member->failure.failed) && !(group->is_tree && member->remote.has_ended))
            return report_failure("%s", member->failure.size ? (const char *)member->failure.bytes : "out of memory");
    return 0;
}
