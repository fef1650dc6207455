/*
 * A patch runs code in the process, so the socket admits only whom ptrace would admit: the process's own user, and only
 * while the process holds no other identity that it could switch to. The folder's permissions enforce this, and each
 * peer's credentials are checked as well.
 */
#include "control/endpoint.h"

#include "base/error.h"
#include "format/control.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Our descriptors are high, since a program may count on getting low numbers, but below the usual limit of 1,024. */
enum { HIGH_DESCRIPTOR = 900, BACKLOG = 16 };

static struct sockaddr_un chosen_folder, address;
static pid_t maker;
static uid_t owner;
static ino_t file_inode;
static struct file_id {
    dev_t device;
    ino_t inode;
} root_folder; /* when the socket was made */

/* ---- Descriptors ---- */

bool descriptor_take(int number, struct descriptor *out) {
    struct stat status;
    int moved = fcntl(number, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (moved < 0)
        moved = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(number);
    if (moved < 0 || fstat(moved, &status))
        return false;
    *out = (struct descriptor){moved, status.st_dev, status.st_ino};
    return true;
}

bool descriptor_is_open(struct descriptor *descriptor) {
    struct stat status;
    if (descriptor->number && (fstat(descriptor->number, &status) || status.st_dev != descriptor->device ||
                               status.st_ino != descriptor->inode))
        descriptor->number = 0;
    return descriptor->number;
}

void descriptor_close(struct descriptor *descriptor) {
    if (descriptor_is_open(descriptor))
        close(descriptor->number);
    descriptor->number = 0;
}

/* ---- The folder ---- */

int endpoint_choose(const char *folder) {
    struct sockaddr_un longest;
    if (!folder || !*folder)
        return 0;
    if (*folder != '/' || !control_address(folder, 0, INT32_MAX, &longest))
        return fail(THAW_EINVAL, "THAW_CONTROL_DIR must be an absolute path of at most 89 bytes");
    control_address(folder, 0, 0, &chosen_folder);
    return 0;
}

/* A process in another pid namespace may share the folder, so a socket is stale only if nothing listens on it. */
static void remove_if_stale(const char *name) {
    char *end;
    long pid = strtol(name, &end, 10);
    struct sockaddr_un other;
    if (pid <= 0 || pid > INT32_MAX || strcmp(end, CONTROL_SOCKET_SUFFIX) != 0 || !kill((pid_t)pid, 0) ||
        errno != ESRCH)
        return;
    control_address(chosen_folder.sun_path, owner, (pid_t)pid, &other);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)&other, sizeof other) && errno == ECONNREFUSED)
        unlink(other.sun_path);
    close(probe);
}

static void remove_stale_sockets(int folder) {
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (entry->d_type == DT_SOCK)
                remove_if_stale(entry->d_name);
            at += entry->d_reclen;
        }
    }
}

static int prepare_folder(void) {
    struct sockaddr_un path;
    struct stat status;
    control_address(chosen_folder.sun_path, owner, 0, &path);
    if (!mkdir(path.sun_path, S_IRWXU))
        chmod(path.sun_path, S_IRWXU); /* whatever the umask */
    int folder = open(path.sun_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return fail(THAW_EIO, "%s: %s; set THAW_CONTROL_DIR to a folder of your own", path.sun_path,
                    strerrordesc_np(errno));
    bool is_private = !fstat(folder, &status) && status.st_uid == owner && !(status.st_mode & (S_IRWXG | S_IRWXO));
    if (is_private)
        remove_stale_sockets(folder);
    close(folder);
    return is_private
               ? 0
               : fail(THAW_EIO, "%s: other users can use this folder; it must be yours, with mode 700", path.sun_path);
}

/* ---- The socket ---- */

static bool may_serve(uid_t user) {
    uid_t real, effective, saved;
    return user == 0 || (!getresuid(&real, &effective, &saved) && real == user && effective == user && saved == user &&
                         prctl(PR_GET_DUMPABLE) == 1);
}

static struct file_id find_root_folder(void) {
    struct stat status = {0};
    stat("/", &status);
    return (struct file_id){status.st_dev, status.st_ino};
}

/* After chroot() the file is only out of sight. */
static bool file_is_gone(void) {
    struct stat status;
    struct file_id root = find_root_folder();
    if (root.device != root_folder.device || root.inode != root_folder.inode)
        return false;
    return lstat(address.sun_path, &status) ? errno == ENOENT : status.st_ino != file_inode;
}

static int listen_at(const struct sockaddr_un *path, struct descriptor *listener) {
    struct stat status;
    int number = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlink(path->sun_path);
    if (number >= 0 && descriptor_take(number, listener) &&
        !bind(listener->number, (const struct sockaddr *)path, sizeof *path) &&
        !chmod(path->sun_path, S_IRUSR | S_IWUSR) && !lstat(path->sun_path, &status) &&
        !listen(listener->number, BACKLOG)) {
        address = *path;
        file_inode = status.st_ino;
        root_folder = find_root_folder();
        __atomic_store_n(&maker, getpid(), __ATOMIC_RELEASE);
        return 0;
    }
    int failure = fail(THAW_EIO, "%s: cannot listen there: %s", path->sun_path, strerrordesc_np(errno));
    descriptor_close(listener);
    return failure;
}

int endpoint_open(struct descriptor *listener) {
    /* After chroot() or a change of user no new socket can be made, so the old one is kept. */
    if (descriptor_is_open(listener) && (geteuid() != owner || !file_is_gone()))
        return 0;
    if (!may_serve(geteuid()))
        return fail(THAW_EUNSUPPORTED, "the process has changed its user, or may not be debugged");
    owner = geteuid();
    int status = prepare_folder();
    if (status)
        return status;
    struct sockaddr_un path;
    control_address(chosen_folder.sun_path, owner, getpid(), &path);
    descriptor_close(listener);
    return listen_at(&path, listener);
}

struct socket_file endpoint_file(void) {
    return (struct socket_file){address.sun_path, file_inode, owner};
}

void endpoint_remove(void) {
    if (__atomic_load_n(&maker, __ATOMIC_ACQUIRE) == getpid())
        unlink(address.sun_path);
}

bool endpoint_accept(const struct descriptor *listener, struct descriptor *out, bool *is_allowed) {
    int number = accept4(listener->number, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (number < 0 || !descriptor_take(number, out))
        return false;
    struct ucred peer;
    socklen_t size = sizeof peer;
    *is_allowed =
        !getsockopt(out->number, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == owner && may_serve(owner);
    return true;
}
