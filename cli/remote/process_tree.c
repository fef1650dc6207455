#include "cli/remote/process_tree.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LISTING_ATTEMPTS = 100 };

bool process_list_has(const struct buffer *pids, pid_t pid) {
    FOR_EACH (const pid_t, known, pids)
        if (*known == pid)
            return true;
    return false;
}

void process_list_add(struct buffer *pids, pid_t pid) {
    if (!process_list_has(pids, pid))
        buffer_append(pids, &pid, sizeof pid);
}

/* The kernel lists a child under the thread that forked it. It may skip one if a child that it has listed goes
 * meanwhile, so then this returns false. */
static bool add_children(struct buffer *pids, pid_t parent) {
    char pattern[64];
    glob_t lists = {0};
    struct buffer text = {0};
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    pids->failed |= glob(pattern, GLOB_NOSORT, NULL, &lists) == GLOB_NOSPACE;
    for (size_t i = 0; i < lists.gl_pathc; i++)
        file_read(lists.gl_pathv[i], &text);
    char *at = (char *)text.bytes;
    bool is_whole = true;
    for (pid_t child; text.size && (child = (pid_t)strtol(at, &at, 10));) {
        if (kill(child, 0) && errno == ESRCH)
            is_whole = false;
        else
            process_list_add(pids, child);
    }
    pids->failed |= text.failed;
    buffer_free(&text);
    globfree(&lists);
    return is_whole;
}

void process_list_add_descendants(struct buffer *pids) {
    for (size_t i = 0; i < BUFFER_COUNT(pids, pid_t); i++)
        for (int attempt = 0; attempt < LISTING_ATTEMPTS && !add_children(pids, BUFFER_ITEMS(pids, pid_t)[i]);)
            attempt++;
}

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum stat_field { STAT_NAME = 2, STAT_STATE, STAT_FLAGS = 9, STAT_THREADS = 20, STAT_EXIT_SIGNAL = 38 };
enum { PF_EXITING = 4 };

/* Returns a number, or the state's letter; -1 if the process has gone. */
static long read_stat(pid_t pid, enum stat_field field) {
    char path[64];
    struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *at = file_read(path, &text) || !text.size ? NULL : strrchr((const char *)text.bytes, ')');
    for (unsigned i = STAT_NAME; at && i < field; i++)
        at = strchr(at + 1, ' ');
    long value = !at ? -1 : field == STAT_STATE ? at[1] : strtol(at, NULL, 10);
    buffer_free(&text);
    return value;
}

/* The first thread may have left the others behind. */
bool process_is_alive(pid_t pid) {
    return !(read_stat(pid, STAT_FLAGS) & PF_EXITING) || read_stat(pid, STAT_THREADS) > 1;
}

bool process_is_stopped(pid_t pid) {
    return read_stat(pid, STAT_STATE) == 'T';
}

bool process_is_plain_child(pid_t pid) {
    return read_stat(pid, STAT_EXIT_SIGNAL) == SIGCHLD;
}

static bool stat_program(pid_t pid, struct stat *out) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return !stat(path, out);
}

int process_open_program(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool process_runs_same_program(pid_t pid, pid_t other) {
    struct stat one, two;
    return stat_program(pid, &one) && stat_program(other, &two) && one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}

/* A first argument that was left alone has no space in it, or is the path of a file. */
void process_title(pid_t pid, struct buffer *out) {
    char path[64];
    struct buffer words = {0}, file = {0};
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    const char *first = file_read(path, &words) || !words.size ? "" : (const char *)words.bytes;
    buffer_printf(&file, "/proc/%d/%s/%s", pid, *first == '/' ? "root" : "cwd", first);
    size_t length = strlen(first);
    while (length && first[length - 1] == ' ')
        length--;
    if (strchr(first, ' ') && !file.failed && access((const char *)file.bytes, F_OK))
        buffer_append(out, first, length);
    buffer_free(&words);
    buffer_free(&file);
}
