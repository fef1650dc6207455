#include "cli/remote/process_tree.h"

#include "base/file.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

void process_list_add(struct buffer *pids, pid_t pid) {
    FOR_EACH (const pid_t, known, pids)
        if (*known == pid)
            return;
    buffer_append(pids, &pid, sizeof pid);
}

/* The kernel lists a child under the thread that forked it. */
static void add_children(struct buffer *pids, pid_t parent) {
    char pattern[64];
    glob_t lists = {0};
    struct buffer text = {0};
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    pids->failed |= glob(pattern, GLOB_NOSORT, NULL, &lists) == GLOB_NOSPACE;
    for (size_t i = 0; i < lists.gl_pathc; i++)
        file_read(lists.gl_pathv[i], &text);
    char *at = (char *)text.bytes;
    for (pid_t child; text.size && (child = (pid_t)strtol(at, &at, 10));)
        process_list_add(pids, child);
    pids->failed |= text.failed;
    buffer_free(&text);
    globfree(&lists);
}

void process_list_add_descendants(struct buffer *pids) {
    for (size_t i = 0; i < BUFFER_COUNT(pids, pid_t); i++)
        add_children(pids, BUFFER_ITEMS(pids, pid_t)[i]);
}
