#include "jit/host/rights.h"

#include "pagein/sys/kernel.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* ---- Reading ---- */

/* A line can be of any length, since it may list 65,536 groups. */
struct line {
    char start[32];
    size_t length;
    uint64_t hash; /* of what follows `start` */
};

static bool begins_with(const struct line *line, const char *prefix) {
    return !strncmp(line->start, prefix, strlen(prefix));
}

static void add_line(struct rights *rights, const struct line *line) {
    static const char *const fields[] = {"Uid:", "Gid:", "Groups:", "Cap", "NoNewPrivs:", "Seccomp"};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (line->start[0] == fields[i][0] && begins_with(line, fields[i]))
            rights->digest = digest_bytes(rights->digest, line, sizeof *line);
    rights->may_use_landlock |= begins_with(line, "NoNewPrivs:\t1");
}

/* Only this file tells how many seccomp filters a thread has. */
static bool add_status(struct rights *rights, int thread) {
    int file = (int)kernel(openat, thread, "status", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    char text[1024] = "";
    struct line line = {0};
    long size;
    while ((size = kernel(read, file, text, sizeof text)) > 0) {
        for (const char *at = text; at < text + size; at++) {
            if (*at == '\n') {
                add_line(rights, &line);
                line = (struct line){0};
            } else if (line.length < sizeof line.start - 1) {
                line.start[line.length++] = *at;
            } else {
                line.hash = hash_word(line.hash, (uint8_t)*at);
            }
        }
    }
    kernel(close, file);
    return !size;
}

/* Adds the SELinux or AppArmor label. On a kernel with neither, this adds the same bytes each time. */
static void add_label(struct rights *rights, int thread) {
    char label[256] = "";
    int file = (int)kernel(openat, thread, "attr/current", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    kernel(read, file, label, sizeof label);
    kernel(close, file);
    rights->digest = digest_bytes(rights->digest, label, sizeof label);
}

/* The time, UTS and cgroup namespaces are left out, since they guard nothing that a compiler touches. */
static void add_namespaces(struct rights *rights, int thread) {
    static const char *const links[] = {"ns/mnt", "ns/user", "ns/net", "ns/ipc", "ns/pid_for_children"};
    char names[COUNT_OF(links)][32] = {0};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        kernel(readlinkat, thread, links[i], names[i], sizeof names[i]);
    rights->digest = digest_bytes(rights->digest, names, sizeof names);
}

/* The mount counts too: a bind mount of the old root has its inode, and may be read-only or hide what is below it. */
static bool add_root(struct rights *rights) {
    struct statx root = {0};
    if (kernel(statx, AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &root))
        return false;
    const uint64_t identity[] = {root.stx_ino, root.stx_dev_major, root.stx_dev_minor, root.stx_mnt_id};
    rights->digest = digest_bytes(rights->digest, identity, sizeof identity);
    return true;
}

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities read_capabilities(void) {
    struct capabilities capabilities = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    kernel(capget, &capabilities.header, capabilities.sets);
    return capabilities;
}

struct rights rights_read(void) {
    struct rights rights = {.may_use_landlock = read_capabilities().sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)};
    int thread = open_file("/proc/thread-self", O_PATH | O_DIRECTORY);
    if (thread < 0)
        return rights;
    rights.is_known = add_status(&rights, thread) && add_root(&rights);
    add_namespaces(&rights, thread);
    add_label(&rights, thread);
    kernel(close, thread);
    return rights;
}

/* ---- Comparing ---- */

bool rights_are_same(const struct rights *now, const struct rights *before) {
    return now->is_known && before->is_known && same_digest(now->digest, before->digest);
}

/* Landlock shows nowhere in /proc. But it forbids a thread to inspect any process that has fewer rules than the thread,
 * and asking for a robust list is the cheapest inspection. */
bool rights_allow_helper(const struct rights *now, const struct rights *before, pid_t helper) {
    void *list;
    size_t size;
    return rights_are_same(now, before) && (!now->may_use_landlock || !kernel(get_robust_list, helper, &list, &size));
}

/* ---- Giving up ---- */

/* Sets the real, effective and saved id to the file-system id. */
static long settle_id(long get_ids, long set_file_id, long set_ids, bool can_choose) {
    uid_t real = 0, effective = 0, saved = 0;
    long error = kernel_call(get_ids, (long)&real, (long)&effective, (long)&saved, 0, 0, 0);
    bool are_alike = real == effective && effective == saved;
    if (error || (are_alike && !can_choose))
        return error;
    long id = kernel_call(set_file_id, -1, 0, 0, 0, 0, 0);
    return id < 0 || (are_alike && id == effective) ? 0 : kernel_call(set_ids, id, id, id, 0, 0, 0);
}

/* A service's seccomp filter may kill for any of these changes, so each is made only if it is needed. */
int rights_give_up_dormant(void) {
    struct capabilities held = read_capabilities();
    uint32_t effective = held.sets[0].effective;
    long error = settle_id(SYS_getresgid, SYS_setfsgid, SYS_setresgid, effective & CAP_TO_MASK(CAP_SETGID));
    if (!error)
        error = settle_id(SYS_getresuid, SYS_setfsuid, SYS_setresuid, effective & CAP_TO_MASK(CAP_SETUID));
    held = read_capabilities();
    bool has_dormant = false;
    for (struct __user_cap_data_struct *set = held.sets; set < held.sets + COUNT_OF(held.sets); set++) {
        has_dormant |= set->permitted != set->effective;
        set->permitted = set->effective;
    }
    if (!error && has_dormant)
        error = kernel(capset, &held.header, held.sets);
    if (!error && !kernel(geteuid, 0))
        error = kernel(prctl, PR_SET_NO_NEW_PRIVS, 1);
    return (int)-error;
}
