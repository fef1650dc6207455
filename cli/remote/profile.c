/*
 * thaw profile: records which methods run in some processes and their descendants, for a time.
 *
 * Every process is handed one file in memory, maps it, and marks methods there as THAW_PROFILE does. So nothing has to
 * be fetched at the end: a worker that has died has left its marks, and a fork child marks from its first instruction.
 */
#include "format/profile.h"

#include "base/arguments.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/remote/process_tree.h"
#include "cli/remote/remote.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char help[] =
    "Usage: thaw profile [OPTION...] PID...\n\n"
    "Records which methods run in the processes and their descendants, until Ctrl-C or their exit,\n"
    "as a profile for 'thaw pack --keep'. What ran only before is left out, so a server can be\n"
    "packed for its steady state. The processes need THAW_CONTROL=1.\n\n"
    "  --duration SECONDS   Stop after this long\n"
    "  -o FILE              Add to this profile, in place of printing one\n\n"
    "Example:\n"
    "  thaw profile --duration 60 -o hot.txt $(cat /run/nginx.pid)";

#define MARKS_NAME "thaw-profile"

/* Between looks for new processes. Each look also tells the known ones that the command is still there. */
enum { LOOK_NANOSECONDS = NANOSECONDS_PER_SECOND / 2 };

struct session {
    uint64_t duration; /* 0 for no end */
    const char *path;
    int marks;
    struct buffer roots;   /* of pid_t */
    struct buffer members; /* of struct remote: those that are recording */
    struct buffer others;  /* of pid_t: descendants that were not listening at the latest look */
    size_t process_count;  /* that have been members */
};

/* Fails only for a process that is still there. */
static int ask_to_record(const struct session *session, struct remote *remote, bool is_new) {
    struct reader reply;
    remote->is_quiet = true;
    remote->passed = session->marks;
    int status = remote_ask_simply(remote, REQUEST_PROFILE, is_new, &reply);
    return status && !remote->has_ended ? report_failure("%s", last_failure()) : 0;
}

static int enlist(struct session *session, struct remote *remote) {
    int status = ask_to_record(session, remote, true);
    if (!status && !remote->has_ended)
        buffer_append(&session->members, remote, sizeof *remote);
    if (status || remote->has_ended || session->members.failed)
        remote_close(remote);
    session->process_count += !remote->has_ended;
    return session->members.failed ? report_failure("out of memory") : status;
}

/* Takes in the modules that the members have loaded since, and forgets the members that have ended. */
static int ask_members(struct session *session) {
    int status = 0;
    size_t left = 0;
    FOR_EACH (struct remote, member, &session->members) {
        status = status ? status : ask_to_record(session, member, false);
        if (member->has_ended)
            remote_close(member);
        else
            BUFFER_ITEMS(&session->members, struct remote)[left++] = *member;
    }
    session->members.size = left * sizeof(struct remote);
    return status;
}

static int find_members(struct session *session) {
    struct buffer pids = {0};
    FOR_EACH (const struct remote, member, &session->members)
        process_list_add(&pids, member->pid);
    size_t known = BUFFER_COUNT(&pids, pid_t);
    FOR_EACH (const pid_t, root, &session->roots)
        process_list_add(&pids, *root);
    process_list_add_descendants(&pids);
    int status = pids.failed ? report_failure("out of memory") : 0;
    session->others.size = 0;
    for (size_t i = known; !status && i < BUFFER_COUNT(&pids, pid_t); i++) {
        struct remote remote;
        if (remote_try(BUFFER_ITEMS(&pids, pid_t)[i], &remote))
            status = enlist(session, &remote);
        else
            process_list_add(&session->others, remote.pid);
    }
    buffer_free(&pids);
    return status;
}

/* A root need not listen if a descendant does: it may be a script that started the server. */
static int begin(struct session *session) {
    int status = find_members(session);
    if (!status && !session->members.size) {
        struct remote remote = {.pid = *BUFFER_ITEMS(&session->roots, pid_t), .socket = -1};
        int error = remote_connect(&remote);
        if (error) {
            remote_close(&remote);
            return remote_report_unreachable(&remote, error);
        }
        if (!(status = enlist(session, &remote)))
            status = find_members(session);
    }
    if (!status)
        fprintf(stderr, "Recording %zu process%s.\n", session->process_count, session->process_count == 1 ? "" : "es");
    return status;
}

static bool has_root_left(const struct session *session) {
    FOR_EACH (const pid_t, root, &session->roots)
        if (process_maps(*root, "/"))
            return true;
    return false;
}

static int record(struct session *session, const sigset_t *stops) {
    double end = seconds_now() + (double)session->duration / NANOSECONDS_PER_SECOND;
    for (;;) {
        double left = (end - seconds_now()) * NANOSECONDS_PER_SECOND;
        bool is_last = session->duration && left <= LOOK_NANOSECONDS;
        struct timespec pause = {.tv_nsec = !is_last ? LOOK_NANOSECONDS : left > 0 ? (long)left : 0};
        is_last |= sigtimedwait(stops, NULL, &pause) > 0;
        int status = ask_members(session);
        if (status || is_last || (status = find_members(session)) ||
            (!session->members.size && !has_root_left(session)))
            return status;
    }
}

static void warn_of_others(const struct session *session) {
    FOR_EACH (const pid_t, pid, &session->others)
        if (process_maps(*pid, "/libthaw-rt") && !process_maps(*pid, "memfd:" MARKS_NAME))
            fprintf(stderr, "thaw: warning: process %d is left out, since it is not listening for this user\n", *pid);
}

static int write_profile(const struct session *session, struct profile *profile) {
    const char *problem =
        session->path ? profile_merge_into(profile, session->path) : profile_write(profile, dup(STDOUT_FILENO));
    return problem ? report_failure("%s: %s", session->path ? session->path : "the standard output", problem) : 0;
}

static int finish(const struct session *session) {
    struct buffer text = {0};
    struct profile profile = {0};
    const char *problem = file_read_descriptor("the marks", session->marks, &text) ? last_failure() : NULL;
    if (problem || (problem = profile_parse(&profile, text.bytes, text.size)))
        report_failure("cannot read what was recorded: %s", problem);
    size_t count = profile_count(&profile);
    warn_of_others(session);
    int status = problem ? EXIT_FAILURE : write_profile(session, &profile);
    if (!status)
        fprintf(stderr, "%zu method%s ran.\n", count, count == 1 ? "" : "s");
    profile_free(&profile);
    buffer_free(&text);
    return status;
}

static int run(struct session *session) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    allow_many_remotes();
    if ((session->marks = memfd_create(MARKS_NAME, MFD_CLOEXEC)) < 0)
        return report_failure("cannot make a file in memory: %s", strerror(errno));
    /* A file that cannot be written should not cost the user the whole wait. */
    struct profile none = {0};
    int status = begin(session);
    if (!status && session->path && !profile_is_stream(session->path))
        status = write_profile(session, &none);
    if (!status && !(status = record(session, &stops)))
        status = finish(session);
    profile_free(&none);
    /* A child that was forked after the last look keeps its mapping, but not the memory. */
    return ftruncate(session->marks, 0) || close(session->marks) ? report_failure("%s", strerror(errno)) : status;
}

static int read_duration(const char *value, void *target) {
    return read_positive_duration("profile", value, target);
}

static int read_path(const char *value, void *target) {
    *(const char **)target = value;
    return *value ? 0 : report_misuse("profile", "-o needs a file");
}

int verb_profile(char **argv) {
    struct session session = {0};
    const struct verb_option options[] = {{.name = "--duration", .target = &session.duration, .read = read_duration},
                                          {.name = "-o", .target = &session.path, .read = read_path},
                                          HELP_OPTION};
    read_arguments((struct verb){.name = "profile", .help = help}, argv, options, COUNT_OF(options));
    int status = 0;
    for (char **word = argv + 1; !status && (*word || word == argv + 1); word++) {
        pid_t pid;
        if (!(status = read_pid("profile", *word, &pid)))
            process_list_add(&session.roots, pid);
    }
    if (!status)
        status = session.roots.failed ? report_failure("out of memory") : run(&session);
    FOR_EACH (struct remote, member, &session.members)
        remote_close(member);
    buffer_free(&session.members);
    buffer_free(&session.others);
    buffer_free(&session.roots);
    return status;
}
