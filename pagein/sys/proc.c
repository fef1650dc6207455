#include "pagein/sys/proc.h"

#include "pagein/sys/text.h"
#include "pagein/sys/valgrind.h"

#include <dirent.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { PATH_SIZE = 64 };

static const char task_folder[] = "/proc/self/task";

static _Alignas(8) char text[2048];

static long read_memory_of(long pid, void *to, uintptr_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)from, size};
    return kernel(process_vm_readv, pid, &local, 1, &remote, 1);
}

long proc_read_memory(void *to, uintptr_t from, size_t size) {
    /* This uses the thread's id, because the process id names the first thread, which may have exited. */
    return read_memory_of(kernel(gettid, 0), to, from, size);
}

long proc_write_memory(uintptr_t to, const void *from, size_t size) {
    struct iovec local = {(void *)from, size}, remote = {(void *)to, size};
    return kernel(process_vm_writev, kernel(gettid, 0), &local, 1, &remote, 1);
}

static size_t count_threads_in(const char *folder) {
    /* The folder has one link for each thread, and two more. */
    struct stat status = {0};
    return kernel(newfstatat, AT_FDCWD, folder, &status) || status.st_nlink < 3 ? 0 : status.st_nlink - 2;
}

size_t proc_thread_count(void) {
    return count_threads_in(task_folder);
}

static const char *process_path(char path[static PATH_SIZE], int pid, const char *name) {
    text_put(text_put_number(text_put(path, "/proc/"), (uint64_t)pid), name);
    return path;
}

size_t proc_thread_count_of(int pid) {
    char path[PATH_SIZE];
    return count_threads_in(process_path(path, pid, "/task"));
}

static char *put_task(char *to, long pid, long tid) {
    return text_put_number(text_put(text_put_number(to, (uint64_t)pid), "/task/"), (uint64_t)tid);
}

bool proc_uses_our_ids(void) {
    char ours[PATH_SIZE], procs[PATH_SIZE] = "";
    put_task(ours, kernel(getpid, 0), kernel(gettid, 0));
    kernel(readlinkat, AT_FDCWD, "/proc/thread-self", procs, sizeof procs - 1);
    return text_equals(ours, procs);
}

clockid_t proc_cpu_clock(int tid, bool is_process) {
    /* As clock_getcpuclockid() and pthread_getcpuclockid() spell them. */
    enum { SCHEDULER_CLOCK = 2, PER_THREAD = 4 };
    return (clockid_t)(~(unsigned)tid << 3 | SCHEDULER_CLOCK | (is_process ? 0 : PER_THREAD));
}

bool proc_cpu_time_is_exact(void) {
    int64_t first = read_clock(CLOCK_THREAD_CPUTIME_ID), second = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return first < second && second < read_clock(CLOCK_THREAD_CPUTIME_ID);
}

uintptr_t proc_robust_list(int tid) {
    uintptr_t head = 0;
    size_t size = 0;
    return kernel(get_robust_list, tid, &head, &size) ? 0 : head;
}

bool proc_has_children(void) {
    siginfo_t unused;
    return kernel(waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) != -ECHILD;
}

bool proc_shares_memory_with(int pid) {
    /* Writes a fresh value, and looks for it in the other process. A fork child's copy would hold an older one. */
    static uint64_t token;
    uint64_t seen = 0;
    token = (uint64_t)kernel(getpid, 0) << 40 ^ __builtin_ia32_rdtsc();
    return read_memory_of(pid, &seen, (uintptr_t)&token, sizeof seen) == sizeof seen && seen == token;
}

enum sharing proc_memory_sharing(void) {
    /* unshare(CLONE_VM) never changes anything: it fails if the memory is shared, and else has nothing to do. */
    long answer = runs_on_valgrind() ? 0 : kernel(unshare, CLONE_VM);
    return !answer ? SHARING_NONE : answer == -EINVAL ? SHARING_CERTAIN : SHARING_UNKNOWN;
}

/* ---- Files ---- */

const char *proc_skip_field(const char *at) {
    while (*at && *at != ' ')
        at++;
    while (*at == ' ')
        at++;
    return at;
}

static bool each_piece(const char *path, char separator, bool (*visit)(const char *piece, void *context),
                       void *context) {
    static char piece[512];
    int file = open_file(path, O_RDONLY);
    if (file < 0)
        return false;
    size_t length = 0;
    long count = 0;
    for (bool more = true; more && (count = kernel(read, file, text, sizeof text)) > 0;) {
        for (long i = 0; more && i < count; i++) {
            if (text[i] != separator) {
                piece[length] = text[i];
                length += length < sizeof piece - 1;
                continue;
            }
            piece[length] = 0;
            length = 0;
            more = visit(piece, context);
        }
    }
    kernel(close, file);
    return count >= 0;
}

bool proc_each_line(const char *path, bool (*visit)(const char *line, void *context), void *context) {
    return each_piece(path, '\n', visit, context);
}

static bool each_id_in(const char *path, bool (*visit)(int id, uint32_t inode)) {
    int folder = open_file(path, O_RDONLY | O_DIRECTORY);
    bool good = folder >= 0;
    for (long count; good && (count = kernel(getdents64, folder, text, sizeof text));) {
        good = count > 0;
        for (long at = 0; good && at < count; at += (uint16_t)load32(text + at + offsetof(struct dirent64, d_reclen))) {
            const char *name = text + at + offsetof(struct dirent64, d_name);
            int id = (int)text_read_number(&name, 10);
            good = !id || visit(id, load32(text + at + offsetof(struct dirent64, d_ino)));
        }
    }
    if (folder >= 0)
        kernel(close, folder);
    return good;
}

bool proc_each_thread(bool (*visit)(int tid, uint32_t inode)) {
    return each_id_in(task_folder, visit);
}

bool proc_each_process(bool (*visit)(int pid, uint32_t inode)) {
    return each_id_in("/proc", visit);
}

/* This form of path serves a thread and a process alike. */
static const char *task_path(char path[static PATH_SIZE], int tid, const char *name) {
    text_put(put_task(text_put(path, "/proc/"), tid, tid), name);
    return path;
}

struct child_walk {
    bool (*visit)(int pid);
    bool good;
};

static bool visit_child(const char *number, void *context) {
    struct child_walk *walk = context;
    return walk->good = walk->visit((int)text_read_number(&number, 10));
}

bool proc_each_child(int tid, bool (*visit)(int pid)) {
    char path[PATH_SIZE];
    struct child_walk walk = {visit, true};
    /* A kernel may lack this file, and a thread that has exited has no children. */
    each_piece(task_path(path, tid, "/children"), ' ', visit_child, &walk);
    return walk.good;
}

static const char *read_file(const char *path) {
    int file = open_file(path, O_RDONLY);
    if (file < 0)
        return NULL;
    long count = kernel(read, file, text, sizeof text - 1);
    kernel(close, file);
    text[count > 0 ? count : 0] = 0;
    return count > 0 ? text : NULL;
}

static const char *read_task_file(int tid, const char *name) {
    char path[PATH_SIZE];
    return read_file(task_path(path, tid, name));
}

/* The fields of "stat" from the state on. The task's name comes before them, and may hold any character. */
static const char *read_state(int tid) {
    const char *name_end = NULL;
    for (const char *at = read_task_file(tid, "/stat"); at && *at; at++)
        if (*at == ')')
            name_end = at;
    return name_end ? proc_skip_field(name_end) : NULL;
}

bool proc_is_inert(int tid) {
    enum { PF_EXITING = 0x4, PF_IO_WORKER = 0x10, FIELDS_BEFORE_FLAGS = 6 };
    const char *at = read_state(tid);
    if (!at)
        return kernel(tkill, tid, 0) == -ESRCH;
    for (int i = 0; i < FIELDS_BEFORE_FLAGS; i++)
        at = proc_skip_field(at);
    return text_read_number(&at, 10) & (PF_EXITING | PF_IO_WORKER);
}

/* Reads schedstat, because the counts of context switches miss a thread that woke and is still running. */
uint64_t proc_run_count(int tid) {
    const char *at = read_task_file(tid, "/schedstat");
    if (!at)
        return 0;
    at = proc_skip_field(proc_skip_field(at));
    return text_read_number(&at, 10);
}

/* Tells what a task is doing when its `syscall` file cannot be read. A task sleeps interruptibly only in a system call,
 * or in a page fault that userfaultfd serves. */
static enum task_activity hidden_activity(int tid) {
    const char *state = read_state(tid);
    if (!state)
        return TASK_UNREADABLE;
    if (*state != 'S')
        return TASK_RUNNING;
    const char *waits_in = read_task_file(tid, "/wchan");
    return waits_in && text_after(waits_in, "handle_userfault") ? TASK_RUNNING : TASK_IN_SYSTEM_CALL;
}

/* Valgrind runs one thread at a time. The others wait on a pipe above the program's descriptors, or on its futex. */
static bool waits_for_valgrind(const struct system_call *call) {
    struct rlimit limit = {0};
    kernel(getrlimit, RLIMIT_NOFILE, &limit);
    return (call->number == SYS_read && call->arguments[0] >= limit.rlim_cur) ||
           (call->number == SYS_futex && is_valgrinds_address(call->arguments[0]));
}

enum task_activity proc_activity(int tid, struct system_call *out) {
    *out = (struct system_call){0};
    const char *at = read_task_file(tid, "/syscall");
    if (!at)
        return runs_on_valgrind() ? TASK_UNREADABLE : hidden_activity(tid);
    if (*at < '0' || *at > '9')
        return TASK_RUNNING;
    out->number = (long)text_read_number(&at, 10);
    for (int i = 0; i < SYSTEM_CALL_ARGUMENTS; i++)
        out->arguments[i] = text_read_number(&at, 16);
    if (runs_on_valgrind())
        return waits_for_valgrind(out) ? TASK_RUNNING : TASK_IN_SYSTEM_CALL;
    out->sp = text_read_number(&at, 16);
    out->pc = text_read_number(&at, 16);
    return out->pc ? TASK_IN_SYSTEM_CALL : TASK_UNREADABLE;
}

static bool read_memory_use(const char *path, struct memory_use *out) {
    const char *at = read_file(path);
    if (!at)
        return false;
    at = proc_skip_field(at);
    out->resident = text_read_number(&at, 10) * PAGE;
    out->anonymous = out->resident - smaller(text_read_number(&at, 10) * PAGE, out->resident);
    out->code_size = text_read_number(&at, 10) * PAGE;
    return true;
}

bool proc_memory_use(struct memory_use *out) {
    return read_memory_use("/proc/thread-self/statm", out);
}

bool proc_may_have_code_size(int pid, size_t code_size) {
    char path[PATH_SIZE];
    struct memory_use use;
    return !read_memory_use(process_path(path, pid, "/statm"), &use) || use.code_size == code_size;
}
