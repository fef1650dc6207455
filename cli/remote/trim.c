/* thaw trim: asks a process to free all the code that it can. */
#include "base/arguments.h"
#include "cli/commands.h"
#include "cli/remote/remote.h"
#include "cli/show.h"

#include <inttypes.h>
#include <stdio.h>

static const char help[] = "Usage: thaw trim [--json] PID\n\n"
                           "Evicts every method of the process that is not running or pinned, and says what that gave\n"
                           "back. Methods return when they are called. The process needs THAW_CONTROL=1.\n\n"
                           "Example:\n"
                           "  thaw trim $(pidof redis-server)";

struct moment {
    struct control_status status;
    uint64_t process_bytes;
};

static uint64_t growth(const struct moment *before, const struct moment *after, const char *counter) {
    return control_counter(&after->status, counter) - control_counter(&before->status, counter);
}

static void print_json(const struct moment *before, const struct moment *after, const struct buffer *reasons) {
    printf("{\"version\": 1, \"evictions\": %" PRIu64 ", \"freed_bytes\": %" PRIu64, growth(before, after, "evictions"),
           growth(before, after, "freed_bytes"));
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

static int trim(struct remote *remote, bool json) {
    struct moment before = {.process_bytes = remote_resident_bytes(remote)}, after;
    struct reader reply;
    int status = remote_ask_simply(remote, REQUEST_TRIM, false, &reply);
    if (status)
        return status;
    after.process_bytes = remote_resident_bytes(remote);
    control_read_status(&reply, &before.status);
    control_read_status(&reply, &after.status);
    if ((status = remote_check(remote, &reply)))
        return status;
    struct buffer reasons = {0};
    explain_keeping(&after.status, &reasons);
    explain_the_rest(remote, &after.status, &reasons);
    (json ? print_json : print_text)(&before, &after, &reasons);
    buffer_free(&reasons);
    return finish_output();
}

int verb_trim(char **argv) {
    bool json = false;
    const struct verb_option options[] = {{.name = "--json", .target = &json}, HELP_OPTION};
    if (read_arguments((struct verb){.name = "trim", .help = help}, argv, options, COUNT_OF(options)) > 1)
        return report_misuse("trim", "one process at a time");
    struct remote remote;
    int status = remote_open("trim", argv[1], &remote);
    if (!status)
        status = trim(&remote, json);
    remote_close(&remote);
    return status;
}
