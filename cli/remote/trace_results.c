#include "cli/remote/trace_results.h"

#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "cli/show.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WRITE_SIZE = 1 << 20 };

struct traced {
    struct buffer name;
    struct control_tally tally;
    uint32_t next_namesake; /* 0 for none */
    pid_t latest_process;   /* that took this row */
};

void results_add_method(struct trace_results *results, struct traced_process *process, struct buffer name) {
    uint32_t count = (uint32_t)BUFFER_COUNT(&results->methods, struct traced);
    if (!BUFFER_PUSH(&results->methods, struct traced)) {
        process->methods.failed = true;
        buffer_free(&name);
        return;
    }
    struct traced *methods = BUFFER_ITEMS(&results->methods, struct traced);
    uint32_t index = name_map_add(&results->indexes, shown(&name), name.size, count);
    while (methods[index].latest_process == process->pid) {
        if (!methods[index].next_namesake)
            methods[index].next_namesake = count;
        index = methods[index].next_namesake;
    }
    methods[index].latest_process = process->pid;
    if (index == count) {
        methods[index].name = name;
    } else {
        results->methods.size -= sizeof *methods;
        buffer_free(&name);
    }
    buffer_append32(&process->methods, index);
}

/* ---- The timeline ---- */

static int write_text(struct trace_results *results, const char *text) {
    return output_write(&results->timeline, text, strlen(text));
}

int results_open_timeline(struct trace_results *results, const char *path) {
    if (output_open(path, 0666, &results->timeline))
        return report_failure("%s", last_failure());
    results->timeline_path = path;
    return write_text(results, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [")
               ? report_failure("%s", last_failure())
               : 0;
}

static int write_events(struct trace_results *results, const struct traced_process *process, struct reader *reply) {
    const struct traced *methods = BUFFER_ITEMS(&results->methods, struct traced);
    struct buffer text = {0};
    int status = 0;
    while (!status && reader_left(reply) >= sizeof(struct control_event)) {
        struct control_event event;
        memcpy(&event, read_bytes(reply, sizeof event), sizeof event);
        uint32_t index =
            BUFFER_ITEMS(&process->methods, uint32_t)[event.method % BUFFER_COUNT(&process->methods, uint32_t)];
        uint64_t start = process->delay + event.start;
        buffer_printf(&text, "%s\n{\"name\": ", results->has_events ? "," : "");
        results->has_events = true;
        show_json(&text, shown(&methods[index].name));
        buffer_printf(&text,
                      ", \"ph\": \"X\", \"pid\": %d, \"tid\": %" PRIu32 ", \"ts\": %" PRIu64 ".%03" PRIu64
                      ", \"dur\": %" PRIu64 ".%03" PRIu64 "}",
                      process->pid, event.thread, start / 1000, start % 1000, event.duration / 1000,
                      event.duration % 1000);
        if (text.size >= WRITE_SIZE || reader_left(reply) < sizeof event) {
            status = text.failed ? fail_out_of_memory() : output_write(&results->timeline, text.bytes, text.size);
            text.size = 0;
        }
    }
    buffer_free(&text);
    return status;
}

static int close_timeline(struct trace_results *results, int status) {
    if (status || (status = write_text(results, "]}\n")))
        output_abandon(&results->timeline);
    results->timeline_path = NULL;
    return status || output_commit(&results->timeline) ? report_failure("%s", last_failure()) : 0;
}

int results_add(struct trace_results *results, const struct traced_process *process, struct reader *reply) {
    FOR_EACH (const uint32_t, index, &process->methods) {
        struct control_tally *sum = &BUFFER_ITEMS(&results->methods, struct traced)[*index].tally, tally = {0};
        const uint8_t *bytes = read_bytes(reply, sizeof tally);
        if (bytes)
            memcpy(&tally, bytes, sizeof tally);
        *sum = (struct control_tally){sum->calls + tally.calls, sum->timed_calls + tally.timed_calls,
                                      sum->total + tally.total, sum->self + tally.self,
                                      tally.longest > sum->longest ? tally.longest : sum->longest};
    }
    results->lost_events += read64(reply);
    buffer_append(&results->pids, &process->pid, sizeof process->pid);
    /* The table is still worth having if the timeline cannot be written. */
    int status = results->timeline_path ? write_events(results, process, reply) : 0;
    if (status)
        results->timeline_status = close_timeline(results, status);
    return results->pids.failed ? report_failure("out of memory") : 0;
}

/* ---- The summary ---- */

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

static void print_table(const struct trace_results *results, bool is_tree) {
    uint64_t untimed = 0, idle = 0;
    printf("%10s %10s %10s %10s %10s  %s\n", "calls", "total", "self", "mean", "longest", "method");
    FOR_EACH (const struct traced, traced, &results->methods) {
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
    size_t count = BUFFER_COUNT(&results->pids, pid_t);
    fputs("\nTraced ", stdout);
    if (is_tree)
        printf("%zu process%s ", count, count == 1 ? "" : "es");
    printf("for %.2f s.", (double)results->elapsed / NANOSECONDS_PER_SECOND);
    if (idle)
        printf(" %" PRIu64 " method%s not called.", idle, idle == 1 ? " was" : "s were");
    if (untimed)
        printf(" %" PRIu64 " call%s not timed: unwound, nested too deeply or still under way.", untimed,
               untimed == 1 ? " was" : "s were");
    putchar('\n');
}

static void print_json(const struct trace_results *results, bool is_tree) {
    const char *separator = "";
    const pid_t *pids = BUFFER_ITEMS(&results->pids, pid_t);
    printf("{\"version\": 1, %s", is_tree ? "\"pids\": [" : "\"pid\": ");
    FOR_EACH (const pid_t, pid, &results->pids)
        printf("%s%d", pid == pids ? "" : ", ", *pid);
    printf("%s, \"nanoseconds\": %" PRIu64 ", \"methods\": [", is_tree ? "]" : "", results->elapsed);
    FOR_EACH (const struct traced, traced, &results->methods) {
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

int results_print(struct trace_results *results, bool is_tree, bool json) {
    if (results->lost_events)
        fprintf(stderr, "thaw: warning: the timeline is full, and lacks the last %" PRIu64 " calls\n",
                results->lost_events);
    int status = results->timeline_path ? close_timeline(results, 0) : results->timeline_status;
    qsort(results->methods.bytes, BUFFER_COUNT(&results->methods, struct traced), sizeof(struct traced), by_total);
    (json ? print_json : print_table)(results, is_tree);
    return status ? status : finish_output();
}

void results_free(struct trace_results *results) {
    if (results->timeline_path)
        output_abandon(&results->timeline);
    FOR_EACH (struct traced, traced, &results->methods)
        buffer_free(&traced->name);
    buffer_free(&results->methods);
    buffer_free(&results->pids);
    name_map_free(&results->indexes);
}
