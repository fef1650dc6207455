/* What `thaw top` knows of a process, or of several summed up, apart from how it is shown. */
#ifndef THAW_CLI_REMOTE_WATCH_H
#define THAW_CLI_REMOTE_WATCH_H

#include "cli/remote/remote.h"

enum { HISTORY_LENGTH = 256 };

/* Well within the time for which the process waits for a client. */
enum { LONGEST_PAUSE_SECONDS = CONTROL_PATIENCE_SECONDS / 2 };

enum column { BY_STATE, BY_TIER, BY_SIZE, BY_PAGE_INS, BY_EVICTIONS, BY_NAME, COLUMN_COUNT };
extern const char *const column_names[COLUMN_COUNT];

struct row {
    struct control_method method;
    size_t name; /* in the watch's names */
};

struct rate {
    uint64_t total;
    double history[HISTORY_LENGTH]; /* per second; the latest last */
};

struct watch {
    pid_t pid;            /* 0 in a sum */
    size_t process_count; /* in a sum */
    struct buffer title;  /* see process_title() */
    struct control_status status;
    uint64_t process_bytes;
    struct rate page_ins, evictions;
    size_t sample_count;
    double sampled_at;
    struct buffer reasons; /* see explain_keeping() */
    uint64_t failed_compiles;
    struct buffer compile_failure; /* why the latest of them failed, fit to be shown on one line */
    struct buffer rows, names;
    enum column order;
    bool is_reversed, is_sorted;
};

/* Leaves a failure in last_failure(). The watch borrows from `remote` until its next request. */
int watch_sample(struct watch *watch, struct remote *remote, bool with_methods);
void watch_add_row(struct watch *watch, struct control_method method);
void rate_add(struct rate *rate, double per_second);
/* Heavier states take more memory. */
uint64_t weight_of_state(const char *state);
void watch_sort(struct watch *watch, enum column order, bool is_reversed);
void watch_free(struct watch *watch);

static inline const char *row_name(const struct watch *watch, const struct row *row) {
    return (const char *)watch->names.bytes + row->name;
}

static inline double latest(const struct rate *rate) {
    return rate->history[HISTORY_LENGTH - 1];
}

/* Such as "O2" or "jit3"; "-" if it is not known. */
const char *tier_text(const struct control_method *method);

/* The lines that the text and the screen have alike. */
void format_summary(const struct watch *watch, struct buffer *out);
/* These give their table's heading if `watch`, or `row`, is NULL. */
void format_process(const struct watch *watch, struct buffer *out);
void format_row(const struct watch *watch, const struct row *row, struct buffer *out);
/* Only if any did fail. */
void format_failed_compiles(const struct watch *watch, struct buffer *out);
/* Where a column's heading ends in such a line. */
int column_end(enum column column);

#endif
