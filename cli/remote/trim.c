/* thaw trim: asks a process to free all the code that it can. */
#include "base/error.h"
#include "cli/commands.h"
#include "cli/remote/group.h"
#include "cli/show.h"

#include <inttypes.h>
#include <stdio.h>

static const char help[] =
    "Usage: thaw trim [--json] [--tree] PID...\n\n"
    "Evicts every method of the processes that is not running or pinned, and says what that gave\n"
    "back. Methods return when they are called. The processes need THAW_CONTROL=1.\n" TREE_HELP "\n\n"
    "  --json   Print the result as JSON\n"
    "  --tree   Take in the descendants of one process too, such as a master's workers\n\n"
    "Example:\n"
    "  thaw trim $(pidof nginx)";

struct moment {
    struct control_status status;
    uint64_t process_bytes;
};

static uint64_t growth(const struct moment *before, const struct moment *after, const char *counter) {
    return control_counter(&after->status, counter) - control_counter(&before->status, counter);
}

static void print_json(pid_t pid, const struct moment *before, const struct moment *after,
                       const struct buffer *reasons) {
    printf("{\"version\": 1, \"pid\": %d, \"evictions\": %" PRIu64 ", \"freed_bytes\": %" PRIu64, pid,
           growth(before, after, "evictions"), growth(before, after, "freed_bytes"));
    for (const struct moment *moment = before; moment; moment = moment == before ? after : NULL)
        printf(",\n \"%s\": {\"resident_bytes\": %" PRIu64 ", \"stored_bytes\": %" PRIu64
               ", \"process_bytes\": %" PRIu64 "}",
               moment == before ? "before" : "after", control_counter(&moment->status, "resident_bytes"),
               control_counter(&moment->status, "stored_bytes"), moment->process_bytes);
    fputs(",\n \"kept_because\": ", stdout);
    print_json_strings(reasons);
    puts("}");
}

static void print_change(const char *what, uint64_t before, uint64_t after) {
    printf("  %-16s %10s -> %10s\n", what, size_text(before).text, size_text(after).text);
}

static void print_text(const struct moment *before, const struct moment *after, const struct buffer *reasons) {
    uint64_t count = growth(before, after, "evictions"), freed = growth(before, after, "freed_bytes");
    uint64_t was = control_counter(&before->status, "resident_bytes");
    uint64_t is = control_counter(&after->status, "resident_bytes");
    /* Both figures can be too low: the counter omits bodies that never ran, and `was - is` omits those paged in
     * again. */
    if (was > is + freed)
        freed = was - is;
    if (was || freed)
        printf("Evicted %" PRIu64 " method%s that had run, and freed %s of code.\n", count, count == 1 ? "" : "s",
               size_text(freed).text);
    else
        puts("No code was resident, so there was none to free.");
    print_change("resident code", was, is);
    print_change("compressed code", control_counter(&before->status, "stored_bytes"),
                 control_counter(&after->status, "stored_bytes"));
    print_change("whole process", before->process_bytes, after->process_bytes);
    for (struct reader list = reader_over(reasons->bytes, reasons->size); reader_left(&list);)
        printf("Kept: %s.\n", read_string(&list));
}

/* Explains the code that is still resident. Unless something stopped the trim, it is in use, pinned or mapped. */
static void explain_the_rest(const struct remote *remote, const struct control_status *status, struct buffer *out) {
    uint64_t resident = control_counter(status, "resident_bytes"), pinned = control_counter(status, "pinned_bytes");
    uint64_t mapped = control_counter(status, "mapped_bytes");
    if (resident > pinned && !*status->kept_because)
        buffer_printf(out, "%s of code is in use: a stack points into it, or it has just been called%s%c",
                      size_text(resident - pinned).text,
                      remote_is_ptraced(remote) ? "; and under a debugger, all code stays" : "", 0);
    if (mapped)
        buffer_printf(out, "%s of code is mapped from files, and the kernel pages that; see 'thaw help pack'%c",
                      size_text(mapped).text, 0);
}

static int print_result(struct member *member, uint64_t bytes_before, bool json) {
    struct moment before = {.process_bytes = bytes_before};
    struct moment after = {.process_bytes = remote_resident_bytes(&member->remote)};
    control_read_status(&member->reply, &before.status);
    control_read_status(&member->reply, &after.status);
    if (remote_check(&member->remote, &member->reply))
        return report_failure("%s", last_failure());
    struct buffer reasons = {0};
    explain_keeping(&after.status, &reasons);
    explain_the_rest(&member->remote, &after.status, &reasons);
    if (json)
        print_json(member->remote.pid, &before, &after, &reasons);
    else
        print_text(&before, &after, &reasons);
    buffer_free(&reasons);
    return 0;
}

static int print_results(const struct group *group, struct reader bytes_before, bool json) {
    int status = 0;
    size_t count = 0;
    if (json && group->is_tree)
        puts("{\"version\": 1, \"processes\": [");
    FOR_EACH (struct member, member, &group->members) {
        uint64_t bytes = read64(&bytes_before);
        if (status || member->remote.has_ended)
            continue;
        if (count++)
            puts(json ? "," : "");
        if (!json && group->is_tree)
            printf("Process %d: ", member->remote.pid);
        status = print_result(member, bytes, json);
    }
    if (json && group->is_tree)
        puts("]}");
    return status ? status : finish_output();
}

static int trim(struct group *group, bool json) {
    struct buffer bytes_before = {0};
    FOR_EACH (struct member, member, &group->members)
        buffer_append64(&bytes_before, remote_resident_bytes(&member->remote));
    group_warn_of_deaf(group);
    group_ask_simply(group, REQUEST_TRIM, false, NULL);
    int status = bytes_before.failed ? report_failure("out of memory") : group_check(group);
    if (!status)
        status = print_results(group, reader_over(bytes_before.bytes, bytes_before.size), json);
    buffer_free(&bytes_before);
    return status;
}

int verb_trim(char **argv) {
    struct group group = {0};
    bool json = false;
    const struct verb_option options[] = {{.name = "--json", .target = &json}, TREE_OPTION(group), HELP_OPTION};
    int status = group_read_arguments(&group, (struct verb){.name = "trim", .help = help}, argv, options,
                                      COUNT_OF(options), NULL);
    if (!status && !(status = group_open(&group)))
        status = trim(&group, json);
    group_close(&group);
    return status;
}
