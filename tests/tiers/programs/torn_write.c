/* Preloaded. The process is killed halfway through the writev() that TORN_WRITE counts, and marks that in TORN_MARKS.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    static long writes;
    const char *fatal = getenv("TORN_WRITE");
    if (!fatal || ++writes != strtol(fatal, NULL, 10))
        return syscall(SYS_writev, descriptor, parts, count);
    struct iovec half[] = {parts[0], {parts[1].iov_base, parts[1].iov_len / 2 + 1}};
    syscall(SYS_writev, descriptor, half, 2);
    char mark[4096];
    snprintf(mark, sizeof mark, "%s/torn-%d", getenv("TORN_MARKS"), getpid());
    mkdir(mark, 0700);
    return raise(SIGKILL);
}
