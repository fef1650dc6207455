/* Runs a program with its streams in buffers. They pass through files in memory, which unlike pipes never fill. */
#include "base/command.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t running, interruption;

void command_interrupt(int number) {
    int error = errno;
    interruption = number;
    if (running)
        kill(running, number);
    errno = error;
}

/* The process is not reaped until it is forgotten, so its id cannot go to another meanwhile. */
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

/* Returns -1 on failure. */
static int open_stream(const struct buffer *contents) {
    int descriptor = memfd_create("thaw-stream", MFD_CLOEXEC);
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

/* Returns an errno value. */
static int read_stream(int descriptor, struct buffer *out) {
    struct stat status;
    if (fstat(descriptor, &status))
        return errno;
    uint8_t *room = buffer_extend(out, (size_t)status.st_size);
    for (off_t done = 0; room && done < status.st_size;) {
        ssize_t count = pread(descriptor, room + done, (size_t)(status.st_size - done), done);
        if (count <= 0)
            return count ? errno : EIO;
        done += count;
    }
    return room ? 0 : ENOMEM;
}

static int stream_failure(const struct command *command, int error) {
    return fail(THAW_EIO, "%s: cannot pass data to or from it: %s; check this process's limits",
                command_word(command, 0), strerror(error));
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
    pid_t process;
    if (!status && !(status = command_start_with(command, descriptors, &process)))
        *exit_status = wait_interruptibly(process);
    for (int i = 0; i < STREAM_COUNT; i++) {
        int error = !status && results[i] ? read_stream(descriptors[i], results[i]) : 0;
        if (error)
            status = stream_failure(command, error);
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    return status;
}
