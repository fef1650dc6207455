/* Starts child processes and waits for them. Captured streams pass through files in memory, which unlike pipes never
 * fill, so no loop has to drain them while the child runs. */
#include "base/command.h"
#include "base/error.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAM_COUNT = 3 };

static volatile sig_atomic_t running, interruption;

/* Returns an errno value. */
static int spawn(char **words, const int streams[STREAM_COUNT], pid_t *out) {
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int i = 0; !error && i < STREAM_COUNT; i++)
        if (streams[i] >= 0)
            error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!error)
        error = posix_spawnp(out, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* The file is in memory and the program inherits it, so nothing is left to remove. */
static int spawn_with_response_file(char **words, const int streams[STREAM_COUNT], pid_t *out) {
    int descriptor = memfd_create("thaw-arguments", 0);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!file) {
        int error = errno;
        if (descriptor >= 0)
            close(descriptor);
        return error;
    }
    for (char **word = words + 1; *word; word++) {
        fputc('"', file);
        for (const char *at = *word; *at; at++)
            fprintf(file, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
        fputs("\"\n", file);
    }
    char name[32];
    snprintf(name, sizeof name, "@/proc/self/fd/%d", descriptor);
    int error = fflush(file) || ferror(file) ? E2BIG : spawn((char *[]){words[0], name, NULL}, streams, out);
    fclose(file);
    return error;
}

/* A stream that is -1 is shared with this process. */
static int start(struct command *command, const int streams[STREAM_COUNT], pid_t *out) {
    char **words = (char **)command_words(command);
    if (!words)
        return fail_out_of_memory();
    int error = spawn(words, streams, out);
    if (error == E2BIG)
        error = spawn_with_response_file(words, streams, out);
    return error ? fail(THAW_EIO, "%s: cannot run it: %s; check that it is installed", words[0], strerror(error)) : 0;
}

int command_start(struct command *command, pid_t *out) {
    return start(command, (int[]){-1, -1, -1}, out);
}

int command_wait(pid_t process) {
    int status;
    while (waitpid(process, &status, 0) < 0)
        if (errno != EINTR)
            return EXIT_FAILURE;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_KILLED + WTERMSIG(status);
}

void command_interrupt(int number) {
    int error = errno;
    interruption = number;
    if (running)
        kill(running, number);
    errno = error;
}

/* Reaps the child only after `running` is cleared, so that command_interrupt() never signals a reused pid. */
static int wait_interruptibly(pid_t process) {
    running = process;
    if (interruption)
        kill(process, interruption);
    siginfo_t ending;
    while (waitid(P_PID, (id_t)process, &ending, WEXITED | WNOWAIT) && errno == EINTR)
        continue;
    running = 0;
    return command_wait(process);
}

/* A filter on inter-process communication, such as systemd's, may refuse memfd_create(). */
static int open_nameless_file(void) {
    int descriptor = memfd_create("thaw-stream", MFD_CLOEXEC);
    if (descriptor >= 0)
        return descriptor;
    const char *folder = getenv("TMPDIR");
    return open(folder && *folder ? folder : P_tmpdir, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* Returns -1 on failure. */
static int open_stream(const struct buffer *contents) {
    int descriptor = open_nameless_file();
    if (descriptor >= 0 && descriptor < STREAM_COUNT) {
        int low = descriptor;
        descriptor = fcntl(low, F_DUPFD_CLOEXEC, STREAM_COUNT);
        close(low);
    }
    for (size_t done = 0; descriptor >= 0 && contents && done < contents->size;) {
        ssize_t count = pwrite(descriptor, contents->bytes + done, contents->size - done, (off_t)done);
        if (count < 0) {
            close(descriptor);
            return -1;
        }
        done += (size_t)count;
    }
    return descriptor;
}

static int stream_failure(const struct command *command, int error) {
    return fail(THAW_EIO, "%s: cannot pass data to or from it: %s; check this process's limits",
                command_word(command, 0), strerror(error));
}

static int read_stream(const struct command *command, int descriptor, struct buffer *out) {
    char name[PATH_MAX];
    snprintf(name, sizeof name, "the output of %s", command_word(command, 0));
    return lseek(descriptor, 0, SEEK_SET) ? stream_failure(command, errno)
                                          : file_read_descriptor(name, descriptor, out);
}

int command_capture(struct command *command, struct streams streams, int *exit_status) {
    if (command->words.failed)
        return fail_out_of_memory();
    const struct buffer *wanted[STREAM_COUNT] = {streams.input, streams.output, streams.errors};
    struct buffer *results[STREAM_COUNT] = {NULL, streams.output, streams.errors};
    int descriptors[STREAM_COUNT] = {-1, -1, -1}, status = 0;
    for (int i = 0; !status && i < STREAM_COUNT; i++)
        if (wanted[i] && (descriptors[i] = open_stream(i == STDIN_FILENO ? streams.input : NULL)) < 0)
            status = stream_failure(command, errno);
    pid_t process = 0;
    if (!status && !(status = start(command, descriptors, &process)))
        *exit_status = wait_interruptibly(process);
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (!status && results[i])
            status = read_stream(command, descriptors[i], results[i]);
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    return status;
}
