#include "cli/remote/lines.h"

#include "base/diagnostics.h"
#include "base/error.h"
#include "cli/show.h"

#include <stdio.h>
#include <string.h>

struct line {
    struct buffer text; /* as it is shown */
    bool is_warning;
    size_t process_count;
    pid_t latest_process;
    size_t repeats, latest_repeats; /* the most in one reply, and those in the latest: static names are not unique */
};

struct line_count count_lines(struct reader reply) {
    struct line_count count = {0};
    while (reader_left(&reply))
        ++*(control_read_line(&reply).is_warning ? &count.warnings : &count.changes);
    return count;
}

/* Returns NULL if memory has run out. */
static struct line *find_or_add(struct lines *lines, struct control_line given) {
    struct line line = {.is_warning = given.is_warning};
    show_message(&line.text, given.text);
    uint32_t index = name_map_find(&lines->indexes, shown(&line.text), line.text.size);
    if (index == NAME_ABSENT && !line.text.failed) {
        index = (uint32_t)BUFFER_COUNT(&lines->list, struct line);
        buffer_append(&lines->list, &line, sizeof line);
        if (!lines->list.failed) {
            name_map_add(&lines->indexes, shown(&line.text), line.text.size, index);
            return &BUFFER_ITEMS(&lines->list, struct line)[index];
        }
    }
    bool has_failed = line.text.failed || lines->list.failed;
    buffer_free(&line.text);
    return has_failed ? NULL : &BUFFER_ITEMS(&lines->list, struct line)[index];
}

int lines_add(struct lines *lines, const struct remote *remote, struct reader reply) {
    lines->reply_count++;
    while (reader_left(&reply)) {
        struct line *line = find_or_add(lines, control_read_line(&reply));
        if (!line)
            return report_failure("out of memory");
        if (line->latest_process != remote->pid) {
            line->latest_process = remote->pid;
            line->latest_repeats = 0;
            line->process_count++;
        }
        line->repeats += ++line->latest_repeats > line->repeats;
    }
    return remote_check(remote, &reply) ? report_failure("%s", last_failure()) : 0;
}

static void print_line(const struct lines *lines, const struct line *line) {
    FILE *stream = line->is_warning ? stderr : stdout;
    fprintf(stream, "%s%s", line->is_warning ? "thaw: warning: " : "", shown(&line->text));
    if (line->process_count == lines->reply_count)
        fputc('\n', stream);
    else if (line->process_count == 1)
        fprintf(stream, " (in process %d)\n", line->latest_process);
    else
        fprintf(stream, " (in %zu processes)\n", line->process_count);
}

void lines_print(const struct lines *lines) {
    for (int warnings = 0; warnings < 2; warnings++) {
        FOR_EACH (const struct line, line, &lines->list)
            for (size_t i = 0; line->is_warning == warnings && i < line->repeats; i++)
                print_line(lines, line);
        fflush(stdout);
    }
}

void lines_free(struct lines *lines) {
    FOR_EACH (struct line, line, &lines->list)
        buffer_free(&line->text);
    buffer_free(&lines->list);
    name_map_free(&lines->indexes);
}
