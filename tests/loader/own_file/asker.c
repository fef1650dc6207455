/* Asks for its own file in every way, and fails unless each finds the one that argv[0] names. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int old_stat(int version, const char *path, struct stat *out);
int old_stat_at(int version, int folder, const char *path, struct stat *out, int flags);
__asm__(".symver old_stat, __xstat@GLIBC_2.2.5\n.symver old_stat_at, __fxstatat@GLIBC_2.4");

static struct stat own, found;
static char own_path[PATH_MAX], text[PATH_MAX];
static int failures, work;
/* Unknown to the compiler, so that _FORTIFY_SOURCE has something to check. */
static volatile int reading = O_RDONLY;
static volatile size_t room = sizeof text;

#define CHECK(condition)                                                                                               \
    (memset(&found, 0, sizeof found), memset(text, 0, sizeof text),                                                    \
     (condition) || (failures += fprintf(stderr, "%s: %s\n", path, #condition) > 0))
#define FINDS(call) CHECK(!(call) && found.st_ino == own.st_ino)
#define OPENS(call) FINDS(fstat((int)(call), &found))
#define NAMES(call) CHECK((call) && !strcmp(text, own_path))

static long open_further(int folder, const char *path, int flags) {
    return syscall(SYS_openat2, folder, path, &(struct open_how){.flags = flags}, sizeof(struct open_how));
}

static void follow_at(int folder, const char *path) {
    struct statx extended;
    FINDS(fstatat(folder, path, &found, 0));
    FINDS(old_stat_at(1, folder, path, &found, 0));
    FINDS(syscall(SYS_newfstatat, folder, path, &found, 0));
    CHECK(!fstatat(folder, path, &found, AT_SYMLINK_NOFOLLOW) && S_ISLNK(found.st_mode));
    CHECK(!statx(folder, path, 0, STATX_INO, &extended) && extended.stx_ino == own.st_ino);
    CHECK(!syscall(SYS_statx, folder, path, 0, STATX_INO, &extended) && extended.stx_ino == own.st_ino);
    CHECK(faccessat(folder, path, X_OK, 0) == access(own_path, X_OK));
    OPENS(openat(folder, path, reading));
    OPENS(syscall(SYS_openat, folder, path, O_RDONLY));
    if (open_further(AT_FDCWD, "/", O_PATH) >= 0) {
        OPENS(open_further(folder, path, O_RDONLY));
        CHECK(!fstat((int)open_further(folder, path, O_PATH | O_NOFOLLOW), &found) && S_ISLNK(found.st_mode));
        CHECK(open_further(folder, path, O_WRONLY) == -1);
    }
    FINDS(linkat(folder, path, work, "hard", AT_SYMLINK_FOLLOW) || fstatat(work, "hard", &found, 0) ||
          unlinkat(work, "hard", 0));
}

static void ask_at(int folder, const char *path) {
    follow_at(folder, path);
    NAMES(readlinkat(folder, path, text, room) > 0);
    NAMES(syscall(SYS_readlinkat, folder, path, text, sizeof text) > 0);
}

static void follow(const char *path) {
    FINDS(stat(path, &found));
    FINDS(old_stat(1, path, &found));
    FINDS(syscall(SYS_stat, path, &found));
    CHECK(access(path, X_OK) == access(own_path, X_OK));
    CHECK(eaccess(path, X_OK) == access(own_path, X_OK));
    OPENS(open(path, reading));
    OPENS(fileno(fopen(path, "r")));
    OPENS(fileno(freopen(path, "r", stdin)));
    NAMES(realpath(path, text));
}

static void ask(const char *path) {
    ask_at(AT_FDCWD, path);
    follow(path);
    NAMES(readlink(path, text, room) > 0);
    NAMES(syscall(SYS_readlink, path, text, sizeof text) > 0);
    CHECK(readlink(path, text, 1) == 1 && !strcmp(text, "/"));
    CHECK(readlink(path, text, 0) == -1 && errno == EINVAL);
}

static void *ask_by_every_name(void *unused) {
    char path[64];
    ask("/proc/self/exe");
    ask("/proc/thread-self/exe");
    ask("//proc/./self/fd/../exe");
    snprintf(path, sizeof path, "/proc/%d/exe", getpid());
    ask(path);
    snprintf(path, sizeof path, "/proc/%d/exe", gettid());
    ask(path);
    snprintf(path, sizeof path, "/proc/self/task/%d/exe", gettid());
    ask(path);
    ask_at(open("/proc/self", O_PATH), "exe");
    ask_at(open("/proc", O_PATH), "self/exe");
    return unused;
}

/* The test has made the links. */
static void ask_by_symbolic_links(void) {
    const char *path = "links/far";
    follow(path);
    follow_at(AT_FDCWD, path);
    follow_at(open("links", O_PATH), "near");
    CHECK(readlink(path, text, room) > 0 && !strcmp(text, "near"));
    CHECK(!stat("links/thaw", &found) && found.st_ino != own.st_ino);
}

static void ask_for_a_child(const char *path) {
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status;
    CHECK(!posix_spawn_file_actions_init(&actions) &&
          !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, path, O_RDONLY, 0) &&
          !posix_spawnp(&child, "cmp", &actions, NULL, (char *[]){"cmp", "-", own_path, NULL}, environ) &&
          !posix_spawn_file_actions_destroy(&actions) && waitpid(child, &status, 0) == child && !status);
}

static void ask_for_other_files(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", getppid());
    CHECK(stat(path, &found) || found.st_ino != own.st_ino);
    CHECK(!close(creat("exe", 0600)) && !stat("exe", &found) && found.st_ino != own.st_ino);
    CHECK(access((const char *)room, F_OK) == -1 && errno == EFAULT);
    CHECK(chmod((const char *)room, 0) == -1 && errno == EFAULT);
    CHECK(execv((const char *)room, (char *[]){path, NULL}) == -1 && errno == EFAULT);
}

int main(int argc, char **argv) {
    const char *path = "/proc/self/exe";
    pthread_t thread;
    if (argc != 1 || stat(argv[0], &own) || !realpath(argv[0], own_path))
        return 2;
    work = open(".", O_PATH);
    CHECK(!strcmp((const char *)getauxval(AT_EXECFN), argv[0]));
    CHECK(!strcmp(program_invocation_name, argv[0]));
    CHECK(!pthread_create(&thread, NULL, ask_by_every_name, NULL) && !pthread_join(thread, NULL));
    ask_by_symbolic_links();
    ask_for_a_child(path);
    ask_for_other_files();
    /* Only if all else is right, or this would change thaw's own file. */
    if (!failures)
        CHECK(!utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0) && !stat(own_path, &found) &&
              found.st_mtime == 1);
    CHECK(!chdir("/proc/self"));
    ask("exe");
    return failures > 0;
}
