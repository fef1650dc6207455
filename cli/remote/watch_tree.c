#include "cli/remote/watch_tree.h"

#include "base/clock.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* ---- The sum ---- */

/* Forks share the code that is in files, so those sizes do not add up. */
static void add_counters(struct control_status *sum, const struct control_status *status) {
    for (size_t i = 0; i < sum->counter_count; i++) {
        struct control_counter *counter = &sum->counters[i];
        uint64_t value = control_counter(status, counter->name);
        if (strcmp(counter->name, "mapped_bytes") != 0 && strcmp(counter->name, "stored_bytes") != 0)
            counter->value += value;
        else if (value > counter->value)
            counter->value = value;
    }
    /* These are the patches that all have. */
    sum->patch_count = status->patch_count < sum->patch_count ? status->patch_count : sum->patch_count;
    if (!*sum->kept_because) {
        sum->kept_because = status->kept_because;
        sum->kept_by_thread = status->kept_by_thread;
    }
}

struct listed_method {
    const struct control_method *method;
    pid_t pid;
};

static int compare_names(const struct control_method *a, const struct control_method *b) {
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->module, b->module);
}

static int compare_listed(const void *left, const void *right) {
    const struct listed_method *a = left, *b = right;
    int order = compare_names(a->method, b->method);
    return order              ? order
           : a->pid != b->pid ? a->pid - b->pid
                              : (a->method->address > b->method->address) - (a->method->address < b->method->address);
}

/* A method is shown as it is in the process where it takes the most memory. */
static void add_method(struct control_method *sum, const struct control_method *method) {
    struct control_method before = *sum;
    if (weight_of_state(method->state) > weight_of_state(sum->state))
        *sum = *method;
    sum->page_ins = before.page_ins + method->page_ins;
    sum->evictions = before.evictions + method->evictions;
    sum->is_replaced = before.is_replaced || method->is_replaced;
    sum->is_traced = before.is_traced || method->is_traced;
}

/* Static methods may share a name. The first of them in each process go together, and so on. */
static void add_methods(struct watch *sum, struct buffer *listed) {
    struct listed_method *all = BUFFER_ITEMS(listed, struct listed_method);
    size_t count = BUFFER_COUNT(listed, struct listed_method);
    if (count)
        qsort(all, count, sizeof *all, compare_listed);
    for (size_t i = 0, first_row = 0, row = 0; i < count && !sum->rows.failed; i++, row++) {
        size_t row_count = BUFFER_COUNT(&sum->rows, struct row);
        if (!i || compare_names(all[i - 1].method, all[i].method))
            row = first_row = row_count;
        else if (all[i - 1].pid != all[i].pid)
            row = first_row;
        if (row == row_count)
            watch_add_row(sum, *all[i].method);
        else
            add_method(&BUFFER_ITEMS(&sum->rows, struct row)[row].method, all[i].method);
    }
}

static int sum_up(const struct group *group, struct watch *sum) {
    struct buffer listed = {0};
    double page_ins = 0, evictions = 0;
    sum->rows.size = sum->names.size = sum->reasons.size = sum->compile_failure.size = 0;
    sum->process_count = sum->process_bytes = sum->failed_compiles = 0;
    FOR_EACH (const struct member, member, &group->members) {
        const struct watch *watch = member->state;
        if (sum->process_count++)
            add_counters(&sum->status, &watch->status);
        else
            sum->status = watch->status;
        sum->process_bytes += remote_proportional_bytes(&member->remote);
        page_ins += latest(&watch->page_ins);
        evictions += latest(&watch->evictions);
        if (!sum->failed_compiles)
            buffer_append(&sum->compile_failure, watch->compile_failure.bytes, watch->compile_failure.size);
        sum->failed_compiles += watch->failed_compiles;
        FOR_EACH (const struct row, row, &watch->rows)
            buffer_append(&listed, &(struct listed_method){&row->method, watch->pid}, sizeof(struct listed_method));
    }
    add_methods(sum, &listed);
    rate_add(&sum->page_ins, page_ins);
    rate_add(&sum->evictions, evictions);
    sum->page_ins.total = control_counter(&sum->status, "page_ins");
    sum->evictions.total = control_counter(&sum->status, "evictions");
    explain_keeping(&sum->status, &sum->reasons);
    bool has_failed =
        listed.failed || sum->rows.failed || sum->names.failed || sum->reasons.failed || sum->compile_failure.failed;
    buffer_free(&listed);
    return has_failed ? fail_out_of_memory() : 0;
}

/* ---- The members ---- */

static void free_watch(struct member *member) {
    if (member->state)
        watch_free(member->state);
    free(member->state);
    member->state = NULL;
}

/* The connection also ends if the program closes it, or this command was suspended. */
static int sample_member(struct member *member, bool with_methods) {
    if (!member->state && !(member->state = calloc(1, sizeof(struct watch))))
        return fail_out_of_memory();
    int status = watch_sample(member->state, &member->remote, with_methods);
    if (status && member->remote.has_ended && remote_reconnect(&member->remote))
        status = watch_sample(member->state, &member->remote, with_methods);
    if (!member->remote.has_ended)
        return status;
    free_watch(member);
    return 0;
}

static int by_pid(const void *left, const void *right) {
    return ((const struct member *)left)->remote.pid - ((const struct member *)right)->remote.pid;
}

int watch_tree_sample(struct watch_tree *tree, bool with_methods) {
    struct group *group = &tree->group;
    tree->sampled_at = seconds_now();
    int status = group_refresh(group) ? fail_out_of_memory() : 0;
    qsort(group->members.bytes, group_size(group), sizeof(struct member), by_pid);
    FOR_EACH (struct member, member, &group->members)
        status = status ? status : sample_member(member, with_methods);
    if (status)
        return status;
    group_forget_ended(group);
    if (!group_size(group))
        return fail(THAW_EIO, "process %d: it has ended, or closed the connection",
                    *BUFFER_ITEMS(&group->named, pid_t));
    status = group->is_tree ? sum_up(group, &tree->sum) : 0;
    tree->sample_took = seconds_now() - tree->sampled_at;
    return status;
}

/* Returns the number of members if the sum is shown. */
static size_t find_chosen(const struct watch_tree *tree) {
    size_t index = 0;
    while (tree->group.is_tree && index < group_size(&tree->group) &&
           BUFFER_ITEMS(&tree->group.members, struct member)[index].remote.pid != tree->chosen)
        index++;
    return index;
}

/* A process that fails to answer fails in the sample too. */
int watch_tree_trim(struct watch_tree *tree) {
    size_t index = find_chosen(tree);
    if (index == group_size(&tree->group))
        group_ask_simply(&tree->group, REQUEST_TRIM, false, NULL);
    else
        remote_ask_simply(&BUFFER_ITEMS(&tree->group.members, struct member)[index].remote, REQUEST_TRIM, false,
                          &(struct reader){0});
    return watch_tree_sample(tree, true);
}

void watch_tree_choose_next(struct watch_tree *tree, bool backwards) {
    size_t count = group_size(&tree->group), index = (find_chosen(tree) + (backwards ? count : 1)) % (count + 1);
    tree->chosen = index < count ? BUFFER_ITEMS(&tree->group.members, struct member)[index].remote.pid : 0;
}

const struct watch *watch_tree_view(struct watch_tree *tree) {
    size_t index = find_chosen(tree);
    struct watch *watch =
        index < group_size(&tree->group) ? BUFFER_ITEMS(&tree->group.members, struct member)[index].state : &tree->sum;
    watch_sort(watch, tree->order, tree->is_reversed);
    return watch;
}

void watch_tree_free(struct watch_tree *tree) {
    FOR_EACH (struct member, member, &tree->group.members)
        free_watch(member);
    group_close(&tree->group);
    watch_free(&tree->sum);
}
