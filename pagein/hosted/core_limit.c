/* These are as safe as glibc's in a signal handler, and between vfork() and exec(). */
#include "pagein/hosted/core_limit.h"

#include "base/strings.h"
#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

#include <errno.h>
#include <sys/resource.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int set_limit_of(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *old);
EXPORTED int set_own_limit(int resource, const struct rlimit *limit);

__asm__(".symver set_limit_of, prlimit@GLIBC_2.13\n"
        ".symver set_limit_of, prlimit64@GLIBC_2.13\n"
        ".symver set_own_limit, setrlimit@GLIBC_2.2.5\n"
        ".symver set_own_limit, setrlimit64@GLIBC_2.2.5");

int set_limit_of(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *old) {
    long result = kernel(prlimit64, pid, resource, limit, old);
    if (result < 0) {
        errno = (int)-result;
        return -1;
    }
    struct rlimit own = {0};
    if (resource == RLIMIT_CORE && limit)
        kernel(prlimit64, 0, RLIMIT_CORE, NULL, &own);
    if (own.rlim_cur)
        pager_expect_core();
    return 0;
}

int set_own_limit(int resource, const struct rlimit *limit) {
    return set_limit_of(0, resource, limit, NULL);
}

void *limit_setter_named(const char *name) {
    return is_one_of(name, "setrlimit setrlimit64") ? (void *)set_own_limit
           : is_one_of(name, "prlimit prlimit64")   ? (void *)set_limit_of
                                                    : NULL;
}
