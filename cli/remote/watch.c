#include "cli/remote/watch.h"

#include "base/clock.h"
#include "base/error.h"
#include "cli/remote/process_tree.h"
#include "cli/show.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const column_names[COLUMN_COUNT] = {"state", "tier", "size", "page-ins", "evictions", "name"};

void rate_add(struct rate *rate, double per_second) {
    memmove(rate->history, rate->history + 1, sizeof rate->history - sizeof *rate->history);
    rate->history[HISTORY_LENGTH - 1] = per_second;
}

static void update_rate(const struct watch *watch, struct rate *rate, const char *counter, double now) {
    uint64_t total = control_counter(&watch->status, counter);
    /* The counters start again if the process calls exec. */
    rate_add(rate, watch->sample_count && total > rate->total
                       ? (double)(total - rate->total) / (now - watch->sampled_at)
                       : 0);
    rate->total = total;
}

/* The reply takes the place of the one that `watch->status` borrows from. */
static int ask_for_compile_failure(struct watch *watch, struct remote *remote) {
    struct reader reply;
    watch->failed_compiles = control_counter(&watch->status, "failed_compiles");
    watch->compile_failure.size = 0;
    int status = remote_ask_simply(remote, REQUEST_COMPILE_FAILURE, false, &reply);
    if (status)
        return status;
    show_name(&watch->compile_failure, read_string(&reply));
    buffer_extend(&watch->compile_failure, 1);
    return watch->compile_failure.failed ? fail_out_of_memory() : remote_check(remote, &reply);
}

static int ask_for_status(struct watch *watch, struct remote *remote, bool with_methods, struct reader *reply) {
    int status = remote_ask_simply(remote, REQUEST_STATUS, with_methods, reply);
    if (!status)
        control_read_status(reply, &watch->status);
    return status;
}

void watch_add_row(struct watch *watch, struct control_method method) {
    struct row row = {method, watch->names.size};
    show_symbol(&watch->names, method.name);
    buffer_extend(&watch->names, 1);
    buffer_append(&watch->rows, &row, sizeof row);
    watch->is_sorted = false;
}

int watch_sample(struct watch *watch, struct remote *remote, bool with_methods) {
    struct reader reply;
    double now = seconds_now();
    watch->rows.size = watch->names.size = watch->reasons.size = watch->title.size = 0;
    int status = ask_for_status(watch, remote, with_methods, &reply);
    if (!status && control_counter(&watch->status, "failed_compiles") > watch->failed_compiles &&
        !(status = ask_for_compile_failure(watch, remote)))
        status = ask_for_status(watch, remote, with_methods, &reply);
    if (status)
        return status;
    while (reader_left(&reply))
        watch_add_row(watch, control_read_method(&reply));
    explain_keeping(&watch->status, &watch->reasons);
    if (watch->rows.failed || watch->names.failed || watch->reasons.failed)
        return fail_out_of_memory();
    watch->pid = remote->pid;
    process_title(remote->pid, &watch->title);
    watch->process_bytes = remote_resident_bytes(remote);
    update_rate(watch, &watch->page_ins, "page_ins", now);
    update_rate(watch, &watch->evictions, "evictions", now);
    watch->sampled_at = now;
    watch->sample_count++;
    return remote_check(remote, &reply);
}

void watch_free(struct watch *watch) {
    buffer_free(&watch->title);
    buffer_free(&watch->reasons);
    buffer_free(&watch->compile_failure);
    buffer_free(&watch->rows);
    buffer_free(&watch->names);
}

/* ---- Order ---- */

uint64_t weight_of_state(const char *state) {
    static const char *const states[] = {"evicted", "mapped", "cold", "resident", "sealed", "pinned"};
    size_t weight = COUNT_OF(states);
    while (weight && strcmp(state, states[weight - 1]) != 0)
        weight--;
    return weight;
}

static uint64_t weight_of(const struct control_method *method, enum column column) {
    switch (column) {
    case BY_STATE:
        return weight_of_state(method->state);
    case BY_TIER:
        return method->tier << 32 | method->opt_level;
    case BY_SIZE:
        return method->size;
    case BY_PAGE_INS:
        return method->page_ins;
    case BY_EVICTIONS:
        return method->evictions;
    default:
        return 0;
    }
}

static int compare_rows(const void *left, const void *right, void *context) {
    const struct watch *watch = context;
    const struct row *a = watch->is_reversed ? right : left, *b = watch->is_reversed ? left : right;
    uint64_t first = weight_of(&a->method, watch->order), second = weight_of(&b->method, watch->order);
    if (first == second && watch->order != BY_NAME) {
        first = a->method.size;
        second = b->method.size;
    }
    return first != second ? (first < second) - (first > second) : strcmp(row_name(watch, a), row_name(watch, b));
}

void watch_sort(struct watch *watch, enum column order, bool is_reversed) {
    bool is_in_order = watch->is_sorted && watch->order == order && watch->is_reversed == is_reversed;
    watch->order = order;
    watch->is_reversed = is_reversed;
    watch->is_sorted = true;
    if (watch->rows.size && !is_in_order)
        qsort_r(watch->rows.bytes, BUFFER_COUNT(&watch->rows, struct row), sizeof(struct row), compare_rows, watch);
}

/* ---- Lines ---- */

const char *tier_text(const struct control_method *method) {
    static const char *const levels[] = {"-", "O0", "O1", "O2", "O3"}, *const tiers[] = {"", "jit1", "jit2", "jit3"};
    if (method->tier && method->tier < COUNT_OF(tiers))
        return tiers[method->tier];
    return levels[method->opt_level < COUNT_OF(levels) ? method->opt_level : 0];
}

void format_summary(const struct watch *watch, struct buffer *out) {
    const struct control_status *status = &watch->status;
    size_t count = BUFFER_COUNT(&watch->rows, struct row);
    show_name(out, status->program);
    if (watch->pid)
        buffer_printf(out, " (%d)", watch->pid);
    else
        buffer_printf(out, " (%zu process%s)", watch->process_count, watch->process_count == 1 ? "" : "es");
    buffer_printf(out, ": %zu method%s, %s in all", count, count == 1 ? "" : "s", size_text(watch->process_bytes).text);
    if (status->patch_count)
        buffer_printf(out, ", %" PRIu64 " patch%s", status->patch_count, status->patch_count == 1 ? "" : "es");
    if (watch->title.size) {
        buffer_printf(out, " [");
        show_name(out, shown(&watch->title));
        buffer_printf(out, "]");
    }
}

void format_process(const struct watch *watch, struct buffer *out) {
    if (!watch) {
        buffer_printf(out, "%8s %10s %10s %10s %7s  %s", "pid", "resident", "private", "page-ins/s", "patches",
                      "process");
        return;
    }
    buffer_printf(out, "%8d %10s %10s %10.0f %7" PRIu64 "  ", watch->pid,
                  size_text(control_counter(&watch->status, "resident_bytes")).text,
                  size_text(control_counter(&watch->status, "private_bytes")).text, latest(&watch->page_ins),
                  watch->status.patch_count);
    show_name(out, watch->title.size ? shown(&watch->title) : watch->status.program);
}

void format_failed_compiles(const struct watch *watch, struct buffer *out) {
    buffer_printf(out, "%" PRIu64 " compile%s: %s", watch->failed_compiles, watch->failed_compiles == 1 ? "" : "s",
                  (const char *)watch->compile_failure.bytes);
}

int column_end(enum column column) {
    static const int ends[COLUMN_COUNT] = {8, 14, 25, 35, 46, 52};
    return ends[column];
}

void format_row(const struct watch *watch, const struct row *row, struct buffer *out) {
    if (!row) {
        buffer_printf(out, "%8s %5s %10s %9s %10s  %s", column_names[BY_STATE], column_names[BY_TIER],
                      column_names[BY_SIZE], column_names[BY_PAGE_INS], column_names[BY_EVICTIONS],
                      column_names[BY_NAME]);
        return;
    }
    const struct control_method *method = &row->method;
    buffer_printf(out, "%8s %5s %10s %9" PRIu64 " %10" PRIu64 "  %s%s%s",
                  weight_of_state(method->state) || !strcmp(method->state, "declared") ? method->state : "native",
                  tier_text(method), size_text(method->size).text, method->page_ins, method->evictions,
                  row_name(watch, row), method->is_replaced ? " [replaced]" : "", method->is_traced ? " [traced]" : "");
}
