#include "loader/program/own_link.h"

#include "base/strings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OWN_LINK "/proc/self/exe"

enum { HOP_LIMIT = 40 }; /* the kernel's */

static const char *program_name, *program_path;
static struct stat thaw_file, program_file;
static atomic_bool may_probe;

/* All zero on failure. */
static struct stat probe(int folder, const char *path) {
    struct stat file = {0};
    int error = errno;
    if (may_probe)
        syscall(SYS_newfstatat, folder, path, &file, AT_EMPTY_PATH);
    errno = error;
    return file;
}

void own_link_set(const char *name, const char *path) {
    may_probe = true;
    thaw_file = probe(AT_FDCWD, OWN_LINK);
    program_file = probe(AT_FDCWD, name);
    program_name = name;
    program_path = path ? path : "";
}

const char *own_link_target(void) {
    return program_path;
}

void own_link_stop_probing(void) {
    may_probe = false;
}

uint64_t inode_of_descriptor(int descriptor) {
    struct stat file;
    int error = errno;
    bool is_known = may_probe && !fstat(descriptor, &file);
    errno = error;
    return is_known ? file.st_ino : 0;
}

/* The folder of a process or thread leads to the list of its threads, which has this one only if it is ours. */
static bool lists_this_process(int folder, const char *path, const char *list) {
    char pid[16] = "", task[strlen(path) + sizeof "../../task/" + sizeof pid];
    if (syscall(SYS_readlink, "/proc/self", pid, sizeof pid - 1) < 0)
        return false;
    stpcpy(stpcpy(mempcpy(task, path, strlen(path) - strlen("exe")), list), pid);
    long descriptor = syscall(SYS_openat, folder, task, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct statfs system;
    bool is_listed = !syscall(SYS_fstatfs, descriptor, &system) && system.f_type == PROC_SUPER_MAGIC;
    syscall(SYS_close, descriptor);
    return is_listed;
}

bool names_link(int folder, const char *path) {
    if (!program_path || !path || !same_text(basename(path), "exe"))
        return false;
    int error = errno;
    bool is_link = same_text(path, OWN_LINK) || lists_this_process(folder, path, "task/") ||
                   lists_this_process(folder, path, "../../task/");
    errno = error;
    return is_link;
}

/* Apart, so that only a path which leads to thaw needs this much stack. */
__attribute__((noinline)) static bool follows_links_there(int folder, const char *path) {
    char current[PATH_MAX], target[PATH_MAX];
    int error = errno;
    bool is_there = false;
    *stpncpy(current, path, sizeof current - 1) = 0;
    for (int hop = 0; hop < HOP_LIMIT && !is_there; hop++) {
        long length = syscall(SYS_readlinkat, folder, current, target, sizeof target);
        char *replaced = length > 0 && *target != '/' ? basename(current) : current;
        if (length <= 0 || length >= current + sizeof current - replaced)
            break;
        *(char *)mempcpy(replaced, target, (size_t)length) = 0;
        is_there = names_link(folder, current);
    }
    errno = error;
    return is_there;
}

/* The kernel reads the path first, since the pointer may be bad. */
bool leads_to_link(int folder, const char *path, uint64_t inode) {
    if (!may_probe)
        return names_link(folder, path);
    if (!path || (!inode && !(inode = probe(folder, path).st_ino)))
        return false;
    return names_link(folder, path) || (inode == thaw_file.st_ino && follows_links_there(folder, path));
}

static bool may_be_executed(void) {
    int error = errno;
    bool may = !syscall(SYS_access, program_path, X_OK);
    errno = error;
    return may;
}

const char *path_to_execute(int folder, const char *path) {
    struct stat file = probe(folder, path);
    if (file.st_ino && file.st_ino == program_file.st_ino && file.st_dev == program_file.st_dev)
        return path && *path && may_be_executed() ? path : OWN_LINK;
    return leads_to_link(folder, path, file.st_ino) ? OWN_LINK : path;
}

/* An executable whose name has no slash was found in PATH, and would be again. A name with no suffix may be that of
 * another command. */
__attribute__((used)) const char *command_to_execute(const char *name) {
    if (strchr(name, '/'))
        return path_to_execute(AT_FDCWD, name);
    return program_name && same_text(name, program_name) && strchr(name, '.') && !may_be_executed() ? OWN_LINK : name;
}
