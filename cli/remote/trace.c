/* thaw trace: picks methods by name, has the process count and time their calls, and shows the results. */
#include "base/arguments.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/remote/remote.h"
#include "cli/show.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: thaw trace [OPTION...] PID PATTERN...\n\n"
    "Counts and times the calls of the methods that match, until Ctrl-C or the process's exit.\n"
    "A pattern is a shell wildcard, for a symbol or a C++ name. The process needs THAW_CONTROL=1.\n\n"
    "  --duration SECONDS   Stop after this long\n"
    "  -o FILE              Also write a timeline of the calls, which Perfetto opens\n"
    "  --json               Print the summary as JSON\n\n"
    "Example:\n"
    "  thaw trace --duration 5 -o calls.json $(pidof redis-server) '*Command'";

enum { WRITE_SIZE = 1 << 20 };

struct traced {
    uint64_t address;
    struct buffer name; /* as it is shown */
    struct control_tally tally;
};

struct trace {
    char **patterns;
    int pattern_count;
    uint64_t duration; /* 0 for no end */
    const char *timeline_path;
    bool json;

    struct remote remote;
    struct buffer methods; /* of struct traced, in the order of the request */
    struct output timeline;
    uint64_t elapsed;
};

/* ---- Choosing ---- */

/* A C++ name also matches without its parameters. */
static bool matches(const struct trace *trace, const char *symbol, char *name) {
    char *parameters = strrchr(name, '(');
    bool is_match = false;
    for (int i = 0; !is_match && i < trace->pattern_count; i++) {
        const char *pattern = trace->patterns[i];
        is_match = !fnmatch(pattern, symbol, 0) || !fnmatch(pattern, name, 0) || !strcmp(pattern, name);
        if (!is_match && parameters) {
            *parameters = 0;
            is_match = !fnmatch(pattern, name, 0);
            *parameters = '(';
        }
    }
    return is_match;
}

static int choose_methods(struct trace *trace) {
    struct reader reply;
    struct control_status process;
    int status = remote_ask_simply(&trace->remote, REQUEST_STATUS, true, &reply);
    if (status)
        return status;
    for (control_read_status(&reply, &process); reader_left(&reply);) {
        struct control_method method = control_read_method(&reply);
        struct traced traced = {.address = method.address};
        show_symbol(&traced.name, method.name);
        size_t size = trace->methods.size;
        if (traced.name.size && matches(trace, method.name, (char *)traced.name.bytes))
            buffer_append(&trace->methods, &traced, sizeof traced);
        if (trace->methods.size == size)
            buffer_free(&traced.name);
    }
    size_t count = BUFFER_COUNT(&trace->methods, struct traced);
    if ((status = trace->methods.failed ? report_failure("out of memory") : remote_check(&trace->remote, &reply)))
        return status;
    if (!count)
        return report_failure("process %d: no method matches '%s'; 'thaw top' lists them, and a function that was "
                              "inlined everywhere is none",
                              trace->remote.pid, trace->patterns[0]);
    if (count > CONTROL_TRACE_LIMIT)
        return report_failure("process %d: %zu methods match, and at most %d can be traced; narrow the pattern",
                              trace->remote.pid, count, CONTROL_TRACE_LIMIT);
    return 0;
}

/* ---- Running ---- */

static int begin(struct trace *trace) {
    struct buffer request = {0};
    struct reader reply;
    size_t count = BUFFER_COUNT(&trace->methods, struct traced);
    control_begin_request(&request, trace->timeline_path, (uint32_t)count);
    FOR_EACH (const struct traced, traced, &trace->methods)
        buffer_append64(&request, traced->address);
    int status = remote_ask(&trace->remote, &request, REQUEST_TRACE, &reply);
    if (status)
        return status;
    print_lines(&reply);
    for (; reader_left(&reply) && count; count--)
        control_read_line(&reply);
    if (!count)
        return report_failure("process %d: none of the methods that match can be traced", trace->remote.pid);
    fprintf(stderr, "Tracing %zu method%s of process %d%s.\n", count, count == 1 ? "" : "s", trace->remote.pid,
            trace->duration ? "" : "; Ctrl-C stops");
    return 0;
}

/* The process drops a client that is silent for long, so that a command which hangs cannot leave a trace behind. */
static int wait_for_end(struct trace *trace, const sigset_t *stops) {
    struct reader reply = {0};
    int status = 0;
    for (uint64_t start = nanoseconds_now(); !status && !reader_left(&reply);) {
        uint64_t pause = NANOSECONDS_PER_SECOND / 10;
        if (trace->duration && trace->duration - trace->elapsed < pause)
            pause = trace->duration - trace->elapsed;
        bool is_stopped = sigtimedwait(stops, NULL, &(struct timespec){0, (long)pause}) > 0;
        trace->elapsed = nanoseconds_now() - start;
        if (is_stopped || (trace->duration && trace->elapsed >= trace->duration))
            break;
        status = remote_ask_simply(&trace->remote, REQUEST_KEEP_TRACING, false, &reply);
    }
    return status;
}

/* ---- Results ---- */

static int write_timeline(struct trace *trace, struct reader *reply) {
    const struct traced *methods = BUFFER_ITEMS(&trace->methods, struct traced);
    struct buffer text = {0};
    int status = 0;
    buffer_printf(&text, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
    for (const char *separator = ""; !status && reader_left(reply) >= sizeof(struct control_event); separator = ",") {
        struct control_event event;
        memcpy(&event, read_bytes(reply, sizeof event), sizeof event);
        buffer_printf(&text, "%s\n{\"name\": ", separator);
        show_json(&text, shown(&methods[event.method % BUFFER_COUNT(&trace->methods, struct traced)].name));
        buffer_printf(&text,
                      ", \"ph\": \"X\", \"pid\": %d, \"tid\": %" PRIu32 ", \"ts\": %" PRIu64 ".%03" PRIu64
                      ", \"dur\": %" PRIu64 ".%03" PRIu64 "}",
                      trace->remote.pid, event.thread, event.start / 1000, event.start % 1000, event.duration / 1000,
                      event.duration % 1000);
        if (text.size >= WRITE_SIZE) {
            status = output_write(&trace->timeline, text.bytes, text.size);
            text.size = 0;
        }
    }
    buffer_printf(&text, "]}\n");
    if (!status)
        status = text.failed ? fail_out_of_memory() : output_write(&trace->timeline, text.bytes, text.size);
    buffer_free(&text);
    if (status)
        output_abandon(&trace->timeline);
    trace->timeline_path = NULL;
    return status || output_commit(&trace->timeline) ? report_failure("%s", last_failure()) : 0;
}

static int by_total(const void *left, const void *right) {
    const struct traced *a = left, *b = right;
    if (a->tally.total != b->tally.total)
        return a->tally.total > b->tally.total ? -1 : 1;
    if (a->tally.calls != b->tally.calls)
        return a->tally.calls > b->tally.calls ? -1 : 1;
    return strcmp(shown(&a->name), shown(&b->name));
}

static void print_time(uint64_t nanoseconds, bool is_known) {
    static const char *const units[] = {"ns", "us", "ms", "s "};
    double value = (double)nanoseconds;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    if (is_known)
        printf(" %7.*f %s", !unit ? 0 : value < 100 ? 2 : 1, value, units[unit]);
    else
        printf(" %10s", "-");
}

static void print_table(const struct trace *trace) {
    uint64_t untimed = 0, idle = 0;
    printf("%10s %10s %10s %10s %10s  %s\n", "calls", "total", "self", "mean", "longest", "method");
    FOR_EACH (const struct traced, traced, &trace->methods) {
        struct control_tally tally = traced->tally;
        idle += !tally.calls;
        untimed += tally.calls > tally.timed_calls ? tally.calls - tally.timed_calls : 0;
        if (!tally.calls)
            continue;
        printf("%10" PRIu64, tally.calls);
        uint64_t times[] = {tally.total, tally.self, tally.timed_calls ? tally.total / tally.timed_calls : 0,
                            tally.longest};
        for (size_t i = 0; i < COUNT_OF(times); i++)
            print_time(times[i], tally.timed_calls);
        printf("  %s\n", shown(&traced->name));
    }
    printf("\nTraced for %.2f s.", (double)trace->elapsed / NANOSECONDS_PER_SECOND);
    if (idle)
        printf(" %" PRIu64 " method%s not called.", idle, idle == 1 ? " was" : "s were");
    if (untimed)
        printf(" %" PRIu64 " call%s not timed: unwound, nested too deeply or still under way.", untimed,
               untimed == 1 ? " was" : "s were");
    putchar('\n');
}

static void print_json(const struct trace *trace) {
    const char *separator = "";
    printf("{\"version\": 1, \"pid\": %d, \"nanoseconds\": %" PRIu64 ", \"methods\": [", trace->remote.pid,
           trace->elapsed);
    FOR_EACH (const struct traced, traced, &trace->methods) {
        printf("%s\n {\"name\": ", separator);
        print_json_string(shown(&traced->name));
        printf(", \"calls\": %" PRIu64 ", \"timed_calls\": %" PRIu64 ", \"total_nanoseconds\": %" PRIu64
               ", \"self_nanoseconds\": %" PRIu64 ", \"longest_nanoseconds\": %" PRIu64 "}",
               traced->tally.calls, traced->tally.timed_calls, traced->tally.total, traced->tally.self,
               traced->tally.longest);
        separator = ",";
    }
    puts("]}");
}

static int finish(struct trace *trace) {
    struct reader reply;
    int status = remote_ask_simply(&trace->remote, REQUEST_STOP_TRACING, false, &reply);
    if (status)
        return status;
    FOR_EACH (struct traced, traced, &trace->methods) {
        const uint8_t *tally = read_bytes(&reply, sizeof traced->tally);
        if (tally)
            memcpy(&traced->tally, tally, sizeof traced->tally);
    }
    uint64_t lost = read64(&reply);
    if ((status = remote_check(&trace->remote, &reply)))
        return status;
    if (lost)
        fprintf(stderr, "thaw: warning: the timeline is full, and lacks the last %" PRIu64 " calls\n", lost);
    if (trace->timeline_path)
        status = write_timeline(trace, &reply);
    qsort(trace->methods.bytes, BUFFER_COUNT(&trace->methods, struct traced), sizeof(struct traced), by_total);
    (trace->json ? print_json : print_table)(trace);
    return status ? status : finish_output();
}

static int run(struct trace *trace) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    int status = choose_methods(trace);
    if (status)
        return status;
    sigprocmask(SIG_BLOCK, &stops, NULL);
    if (trace->timeline_path && output_open(trace->timeline_path, 0666, &trace->timeline))
        return report_failure("%s", last_failure());
    if (!(status = begin(trace)) && !(status = wait_for_end(trace, &stops)))
        status = finish(trace);
    if (trace->timeline_path)
        output_abandon(&trace->timeline);
    return status;
}

static int read_duration(const char *value, void *target) {
    return read_positive_duration("trace", value, target);
}

static int read_timeline_path(const char *value, void *target) {
    *(const char **)target = value;
    return *value ? 0 : report_misuse("trace", "-o needs a file");
}

int verb_trace(char **argv) {
    struct trace trace = {.patterns = argv + 2};
    const struct verb_option options[] = {{.name = "--duration", .target = &trace.duration, .read = read_duration},
                                          {.name = "-o", .target = &trace.timeline_path, .read = read_timeline_path},
                                          {.name = "--json", .target = &trace.json},
                                          HELP_OPTION};
    trace.pattern_count =
        read_arguments((struct verb){.name = "trace", .help = help}, argv, options, COUNT_OF(options)) - 1;
    if (!trace.pattern_count)
        return report_misuse("trace", "no pattern given; '*' matches every method");
    int status = remote_open("trace", argv[1], &trace.remote);
    if (!status)
        status = run(&trace);
    remote_close(&trace.remote);
    FOR_EACH (struct traced, traced, &trace.methods)
        buffer_free(&traced->name);
    buffer_free(&trace.methods);
    return status;
}
