/* What `thaw trace` has learnt from all its processes, as a table, as JSON and as a timeline. */
#ifndef THAW_CLI_REMOTE_TRACE_RESULTS_H
#define THAW_CLI_REMOTE_TRACE_RESULTS_H

#include "base/file.h"
#include "base/name_map.h"
#include "format/control.h"

/* Starts as {0}. */
struct trace_results {
    struct buffer methods; /* of struct traced */
    struct name_map indexes;
    struct buffer pids; /* of pid_t: the processes whose results are in */
    uint64_t elapsed, lost_events;
    const char *timeline_path; /* while the timeline is open */
    struct output timeline;
    int timeline_status; /* of a timeline that had to be given up */
    bool has_events;
};

/* One process's part in the trace. */
struct traced_process {
    pid_t pid;
    struct buffer methods; /* of uint32_t, in the order of its request: what results_add_method() returned */
    uint64_t delay;        /* from the start of the trace to its own, in nanoseconds */
};

/* Processes share a row by name: the second method of one name in each is the same. Takes over `name`, which is as it
 * is shown. If memory runs out, `process->methods` has failed. */
void results_add_method(struct trace_results *results, struct traced_process *process, struct buffer name);

/* These report a failure. */
int results_open_timeline(struct trace_results *results, const char *path);
/* `reply` is to REQUEST_STOP_TRACING. The caller checks it. */
int results_add(struct trace_results *results, const struct traced_process *process, struct reader *reply);
int results_print(struct trace_results *results, bool is_tree, bool json);

void results_free(struct trace_results *results);

#endif
