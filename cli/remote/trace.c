/* thaw trace: picks methods by name, and has processes count and time their calls. */
#include "base/clock.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/remote/group.h"
#include "cli/remote/lines.h"
#include "cli/remote/process_tree.h"
#include "cli/remote/trace_results.h"
#include "cli/show.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: thaw trace [OPTION...] PID PATTERN...\n"
    "       thaw trace [OPTION...] PID... -- PATTERN...\n\n"
    "Counts and times the calls of the methods that match, until Ctrl-C or the processes' exit.\n"
    "A pattern is a shell wildcard, for a symbol or a C++ name. The processes need THAW_CONTROL=1.\n" TREE_HELP "\n\n"
    "  --duration SECONDS   Stop after this long\n"
    "  -o FILE              Also write a timeline of the calls, which Perfetto opens\n"
    "  --json               Print the summary as JSON\n"
    "  --tree               Take in the descendants of one process too; so does '--' after its PID\n\n"
    "Example:\n"
    "  thaw trace --duration 5 -o calls.json $(pidof redis-server) '*Command'";

/* Between two words to each process, and between two looks for new ones. */
enum { PAUSE_NANOSECONDS = NANOSECONDS_PER_SECOND / 10 };

struct trace {
    char **patterns;
    uint64_t duration; /* 0 for no end */
    const char *timeline_path;
    bool json;

    struct group group;
    struct trace_results results;
    uint64_t began_at; /* 0 until the first processes are being traced */
};

/* A member's state. It has none until its methods have been listed. */
struct subject {
    struct traced_process process;
    struct buffer request;
    bool is_traced, is_exiting;
};

static bool is_new(const struct member *member) {
    return !member->state;
}

static bool is_traced(const struct member *member) {
    return member->state && ((const struct subject *)member->state)->is_traced;
}

static bool is_exiting(const struct member *member) {
    return is_traced(member) && ((const struct subject *)member->state)->is_exiting;
}

static bool has_answered(const struct member *member) {
    return member->was_asked && !member->failure.size && !member->failure.failed;
}

static void free_subject(struct member *member) {
    struct subject *subject = member->state;
    if (subject) {
        buffer_free(&subject->process.methods);
        buffer_free(&subject->request);
    }
    free(subject);
    member->state = NULL;
}

/* Once a tree is being traced, one process's failure does not cost the results of the others. */
static int check_replies(struct trace *trace) {
    if (!trace->group.is_tree || !trace->began_at)
        return group_check(&trace->group);
    FOR_EACH (struct member, member, &trace->group.members) {
        if (!member->failure.size)
            continue;
        if (is_traced(member) || !member->remote.has_ended)
            fprintf(stderr, "thaw: warning: %s; its calls are left out\n", shown(&member->failure));
        if (member->state)
            ((struct subject *)member->state)->is_traced = false;
    }
    return 0;
}

/* ---- Choosing ---- */

/* A C++ name also matches without its parameters. */
static bool matches(const struct trace *trace, const char *symbol, char *name) {
    char *parameters = strrchr(name, '(');
    bool is_match = false;
    for (char **patterns = trace->patterns; !is_match && *patterns; patterns++) {
        const char *pattern = *patterns;
        is_match = !fnmatch(pattern, symbol, 0) || !fnmatch(pattern, name, 0) || !strcmp(pattern, name);
        if (!is_match && parameters) {
            *parameters = 0;
            is_match = !fnmatch(pattern, name, 0);
            *parameters = '(';
        }
    }
    return is_match;
}

/* Leaves the member a request to trace them, if any match. */
static int choose_methods(struct trace *trace, struct member *member) {
    struct subject *subject = member->state;
    struct control_status process;
    struct buffer addresses = {0};
    for (control_read_status(&member->reply, &process); reader_left(&member->reply);) {
        struct control_method method = control_read_method(&member->reply);
        struct buffer name = {0};
        show_symbol(&name, method.name);
        if (name.size && matches(trace, method.name, (char *)name.bytes)) {
            results_add_method(&trace->results, &subject->process, name);
            buffer_append64(&addresses, method.address);
        } else {
            buffer_free(&name);
        }
    }
    size_t count = BUFFER_COUNT(&addresses, uint64_t);
    control_begin_request(&subject->request, trace->timeline_path, (uint32_t)count);
    buffer_append(&subject->request, addresses.bytes, addresses.size);
    subject->request.failed |= addresses.failed || subject->process.methods.failed;
    buffer_free(&addresses);
    if (control_end(&subject->request, REQUEST_TRACE) || remote_check(&member->remote, &member->reply))
        return report_failure("%s", last_failure());
    if (count > CONTROL_TRACE_LIMIT)
        return report_failure("process %d: %zu methods match, and at most %d can be traced; narrow the pattern",
                              member->remote.pid, count, CONTROL_TRACE_LIMIT);
    member->request = count ? &subject->request : NULL;
    return 0;
}

/* ---- Running ---- */

struct progress {
    size_t matching_processes, traced_processes;
    size_t most_methods; /* that one process traces */
};

static int list_new_members(struct trace *trace) {
    group_ask_simply(&trace->group, REQUEST_STATUS, true, is_new);
    int status = check_replies(trace);
    FOR_EACH (struct member, member, &trace->group.members) {
        if (status || !is_new(member))
            continue;
        struct subject *subject = member->state = calloc(1, sizeof *subject);
        if (!subject)
            return report_failure("out of memory");
        subject->process.pid = member->remote.pid;
        status = has_answered(member) ? choose_methods(trace, member) : 0;
    }
    return status;
}

static int trace_new_members(struct trace *trace, struct progress *out) {
    int status = list_new_members(trace);
    if (status)
        return status;
    uint64_t origin = trace->began_at ? trace->began_at : nanoseconds_now();
    group_ask(&trace->group);
    if ((status = check_replies(trace)))
        return status;
    struct lines refusals = {0};
    FOR_EACH (struct member, member, &trace->group.members) {
        if (status || !has_answered(member))
            continue;
        struct subject *subject = member->state;
        size_t count = BUFFER_COUNT(&subject->process.methods, uint32_t) - count_lines(member->reply).warnings;
        status = lines_add(&refusals, &member->remote, member->reply);
        subject->is_traced = true;
        subject->process.delay = trace->group.is_tree ? member->answered_at - origin : 0;
        out->matching_processes++;
        out->traced_processes += count != 0;
        out->most_methods = count > out->most_methods ? count : out->most_methods;
    }
    if (!trace->began_at)
        lines_print(&refusals);
    lines_free(&refusals);
    trace->began_at = origin;
    return status;
}

static int begin(struct trace *trace) {
    struct progress progress = {0};
    group_warn_of_deaf(&trace->group);
    int status = trace_new_members(trace, &progress);
    struct group_text all = group_text(&trace->group, group_size(&trace->group));
    if (status)
        return status;
    if (!progress.matching_processes)
        return report_failure("%s: no method matches '%s'; 'thaw top' lists them, and a function that was inlined "
                              "everywhere is none",
                              all.text, trace->patterns[0]);
    if (!progress.traced_processes)
        return report_failure("%s: none of the methods that match can be traced", all.text);
    fprintf(stderr, "Tracing %zu method%s of %s%s.\n", progress.most_methods, progress.most_methods == 1 ? "" : "s",
            group_text(&trace->group, progress.traced_processes).text, trace->duration ? "" : "; Ctrl-C stops");
    return 0;
}

static int fetch_results(struct trace *trace, bool (*is_for)(const struct member *)) {
    group_ask_simply(&trace->group, REQUEST_STOP_TRACING, false, is_for);
    int status = check_replies(trace);
    FOR_EACH (struct member, member, &trace->group.members) {
        if (status || !has_answered(member))
            continue;
        struct subject *subject = member->state;
        subject->is_traced = false;
        if (!(status = results_add(&trace->results, &subject->process, &member->reply)) &&
            remote_check(&member->remote, &member->reply))
            status = report_failure("%s", last_failure());
    }
    return status;
}

/* A process drops a client that is silent for long, so that a command which hangs cannot leave a trace behind. */
static int keep_tracing(struct trace *trace, bool *is_over) {
    group_ask_simply(&trace->group, REQUEST_KEEP_TRACING, false, is_traced);
    int status = check_replies(trace);
    FOR_EACH (struct member, member, &trace->group.members)
        if (has_answered(member))
            ((struct subject *)member->state)->is_exiting = reader_left(&member->reply);
    if (status || (status = fetch_results(trace, is_exiting)))
        return status;
    FOR_EACH (struct member, member, &trace->group.members)
        if ((member->remote.has_ended |= !is_traced(member) && !process_is_alive(member->remote.pid)))
            free_subject(member);
    group_forget_ended(&trace->group);
    if (!(status = group_refresh(&trace->group)))
        status = trace_new_members(trace, &(struct progress){0});
    *is_over = true;
    FOR_EACH (const struct member, member, &trace->group.members)
        *is_over &= !is_traced(member);
    return status;
}

static int wait_for_end(struct trace *trace, const sigset_t *stops) {
    int status = 0;
    bool is_over = false;
    uint64_t *elapsed = &trace->results.elapsed;
    for (uint64_t start = nanoseconds_now(); !status && !is_over;) {
        uint64_t pause = PAUSE_NANOSECONDS;
        if (trace->duration && trace->duration - *elapsed < pause)
            pause = trace->duration - *elapsed;
        bool is_stopped = sigtimedwait(stops, NULL, &(struct timespec){0, (long)pause}) > 0;
        *elapsed = nanoseconds_now() - start;
        if (is_stopped || (trace->duration && *elapsed >= trace->duration))
            break;
        status = keep_tracing(trace, &is_over);
    }
    return status;
}

static int run(struct trace *trace) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    int status = trace->timeline_path ? results_open_timeline(&trace->results, trace->timeline_path) : 0;
    if (status || (status = begin(trace)) || (status = wait_for_end(trace, &stops)) ||
        (status = fetch_results(trace, is_traced)))
        return status;
    if (!trace->results.pids.size)
        return report_failure("all the processes have ended without handing over their results");
    return results_print(&trace->results, trace->group.is_tree, trace->json);
}

static int read_duration(const char *value, void *target) {
    return read_positive_duration("trace", value, target);
}

static int read_timeline_path(const char *value, void *target) {
    *(const char **)target = value;
    return *value ? 0 : report_misuse("trace", "-o needs a file");
}

int verb_trace(char **argv) {
    struct trace trace = {0};
    const struct verb_option options[] = {{.name = "--duration", .target = &trace.duration, .read = read_duration},
                                          {.name = "-o", .target = &trace.timeline_path, .read = read_timeline_path},
                                          {.name = "--json", .target = &trace.json},
                                          TREE_OPTION(trace.group),
                                          HELP_OPTION};
    int status = group_read_arguments(&trace.group, (struct verb){.name = "trace", .help = help}, argv, options,
                                      COUNT_OF(options), &trace.patterns);
    if (!status && !*trace.patterns)
        status = report_misuse("trace", "no pattern given; '*' matches every method");
    if (!status && !(status = group_open(&trace.group)))
        status = run(&trace);
    FOR_EACH (struct member, member, &trace.group.members)
        free_subject(member);
    group_close(&trace.group);
    results_free(&trace.results);
    return status;
}
