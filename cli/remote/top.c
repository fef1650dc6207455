/* thaw top. It is a program of its own, so that what `thaw run` runs does not share a process with ncurses. */
#include "base/clock.h"
#include "base/error.h"
#include "base/quantity.h"
#include "cli/remote/watch_tree.h"
#include "cli/show.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: thaw top [OPTION...] PID...\n\n"
    "Shows which of a process's code is in memory, and how fast it comes and goes. If the output\n"
    "is no terminal, prints one sample. The process needs THAW_CONTROL=1.\n" TREE_HELP "\n\n"
    "  --json               Print one sample as JSON, with every method\n"
    "  --interval SECONDS   Time between samples; 1 on a terminal, and otherwise 0.2\n"
    "  --sort COLUMN        state (the default), tier, size, page-ins, evictions or name\n"
    "  --tree               Take in the descendants of one process too, such as a master's workers\n"
    "  -n ROWS              List this many methods; 40 by default, and 0 for all\n\n"
    "Keys: Left and Right choose the column to sort by, r reverses, / filters, t trims, q quits.\n"
    "Tab goes from the sum of several processes to each in turn.\n\n"
    "Example:\n"
    "  thaw top $(pidof redis-server)";

enum { USUAL_ROWS = 40 };

struct options {
    bool json, has_rows;
    uint64_t interval, rows;
};

static void format_processes(const struct group *group, struct buffer *text) {
    buffer_printf(text, "\n");
    format_process(NULL, text);
    FOR_EACH (const struct member, member, &group->members) {
        buffer_printf(text, "\n");
        format_process(member->state, text);
    }
    buffer_printf(text, "\n");
}

static void print_text(struct watch_tree *tree, size_t limit) {
    const struct watch *watch = watch_tree_view(tree);
    static const char *const sizes[][2] = {{"resident", "resident_bytes"},
                                           {"budget", "budget_bytes"},
                                           {"compressed", "stored_bytes"},
                                           {"mapped", "mapped_bytes"},
                                           {"private", "private_bytes"}};
    struct buffer text = {0};
    format_summary(watch, &text);
    buffer_printf(&text, "\n");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t size = control_counter(&watch->status, sizes[i][1]);
        buffer_printf(&text, "%-11s%10s\n", sizes[i][0], size ? size_text(size).text : "none");
    }
    buffer_printf(&text, "page-ins   %8.0f/s  %" PRIu64 " in all\nevictions  %8.0f/s  %" PRIu64 " in all\n",
                  latest(&watch->page_ins), watch->page_ins.total, latest(&watch->evictions), watch->evictions.total);
    for (struct reader list = reader_over(watch->reasons.bytes, watch->reasons.size); reader_left(&list);)
        buffer_printf(&text, "kept       %s\n", read_string(&list));
    if (watch->failed_compiles) {
        buffer_printf(&text, "failed     ");
        format_failed_compiles(watch, &text);
        buffer_printf(&text, "\n");
    }
    if (!watch->pid)
        format_processes(&tree->group, &text);
    buffer_printf(&text, "\n");
    format_row(watch, NULL, &text);
    size_t count = BUFFER_COUNT(&watch->rows, struct row);
    for (size_t i = 0; i < count && i < limit; i++) {
        buffer_printf(&text, "\n");
        format_row(watch, &BUFFER_ITEMS(&watch->rows, struct row)[i], &text);
    }
    if (count > limit)
        buffer_printf(&text, "\nand %zu more; -n 0 lists all", count - limit);
    puts(shown(&text));
    buffer_free(&text);
}

static void print_field(const char *separator, const char *key, const char *value) {
    printf("%s\"%s\": ", separator, key);
    print_json_string(value);
}

static void print_process_as_json(const struct watch *watch, size_t limit) {
    printf("{\"version\": 1, \"pid\": %d", watch->pid);
    print_field(", ", "program", watch->status.program);
    print_field(", ", "title", shown(&watch->title));
    printf(", \"process_bytes\": %" PRIu64 ", \"patches\": %" PRIu64
           ",\n \"page_ins_per_second\": %.1f, \"evictions_per_second\": %.1f",
           watch->process_bytes, watch->status.patch_count, latest(&watch->page_ins), latest(&watch->evictions));
    for (size_t i = 0; i < watch->status.counter_count; i++) {
        if (!strcmp(watch->status.counters[i].name, "methods"))
            continue;
        fputs(",\n ", stdout);
        print_json_string(watch->status.counters[i].name);
        printf(": %" PRIu64, watch->status.counters[i].value);
    }
    fputs(",\n \"kept_because\": ", stdout);
    print_json_strings(&watch->reasons);
    print_field(",\n ", "compile_failure", watch->failed_compiles ? (const char *)watch->compile_failure.bytes : "");
    fputs(",\n \"methods\": [", stdout);
    for (size_t i = 0; i < BUFFER_COUNT(&watch->rows, struct row) && i < limit; i++) {
        const struct row *row = &BUFFER_ITEMS(&watch->rows, struct row)[i];
        print_field(i ? ",\n  {" : "\n  {", "name", row_name(watch, row));
        print_field(", ", "symbol", row->method.name);
        print_field(", ", "module", row->method.module);
        print_field(", ", "state", row->method.state);
        print_field(", ", "tier", tier_text(&row->method));
        printf(", \"size\": %" PRIu64 ", \"page_ins\": %" PRIu64 ", \"evictions\": %" PRIu64
               ", \"replaced\": %s, \"traced\": %s}",
               row->method.size, row->method.page_ins, row->method.evictions,
               row->method.is_replaced ? "true" : "false", row->method.is_traced ? "true" : "false");
    }
    puts("]}");
}

static void print_json(struct watch_tree *tree, size_t limit) {
    const char *separator = "";
    if (tree->group.is_tree)
        puts("{\"version\": 1, \"processes\": [");
    FOR_EACH (const struct member, member, &tree->group.members) {
        fputs(separator, stdout);
        tree->chosen = member->remote.pid;
        print_process_as_json(watch_tree_view(tree), limit);
        separator = ",\n";
    }
    if (tree->group.is_tree)
        puts("]}");
}

/* A rate takes two samples. */
static int print_sample(struct watch_tree *tree, const struct options *options) {
    group_warn_of_deaf(&tree->group);
    if (watch_tree_sample(tree, false))
        return report_failure("%s", last_failure());
    poll(NULL, 0, options->interval ? (int)(options->interval / 1000000) : 200);
    if (watch_tree_sample(tree, true))
        return report_failure("%s", last_failure());
    size_t rows = options->has_rows || options->json ? options->rows : USUAL_ROWS;
    (options->json ? print_json : print_text)(tree, rows ? rows : SIZE_MAX);
    return finish_output();
}

static int read_interval(const char *value, void *target) {
    uint64_t *interval = target;
    const char *problem = parse_duration(value, interval);
    if (!problem && (!*interval || *interval > LONGEST_PAUSE_SECONDS * (uint64_t)NANOSECONDS_PER_SECOND))
        problem = "it must be above 0, and at most 5 seconds";
    return problem ? report_misuse("top", "--interval '%s': %s", value, problem) : 0;
}

static int read_rows(const char *value, void *target) {
    struct options *options = target;
    options->has_rows = true;
    const char *problem = parse_count(value, &options->rows);
    return problem ? report_misuse("top", "-n '%s': %s", value, problem) : 0;
}

static int read_order(const char *value, void *target) {
    enum column *order = target;
    for (*order = 0; *order < COLUMN_COUNT; ++*order)
        if (!strcmp(value, column_names[*order]))
            return 0;
    return report_unknown("top", "column", value, column_names, COLUMN_COUNT, sizeof *column_names);
}

int main(int argc, char **argv) {
    (void)argc;
    struct options options = {0};
    struct watch_tree tree = {.order = BY_STATE};
    const struct verb_option known[] = {{.name = "--json", .target = &options.json},
                                        {.name = "--interval", .target = &options.interval, .read = read_interval},
                                        {.name = "--sort", .target = &tree.order, .read = read_order},
                                        {.name = "-n", .target = &options, .read = read_rows},
                                        TREE_OPTION(tree.group),
                                        HELP_OPTION};
    int status = group_read_arguments(&tree.group, (struct verb){.name = "top", .help = help}, argv, known,
                                      COUNT_OF(known), NULL);
    const char *terminal = getenv("TERM");
    bool has_screen = !options.json && !options.has_rows && isatty(STDOUT_FILENO) && isatty(STDIN_FILENO) && terminal &&
                      strcmp(terminal, "dumb") != 0;
    if (!status && !(status = group_open(&tree.group)))
        status = has_screen ? show_on_screen(&tree, options.interval ? (double)options.interval / 1e9 : 1)
                            : print_sample(&tree, &options);
    watch_tree_free(&tree);
    return status;
}
