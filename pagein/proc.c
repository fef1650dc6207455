#include "pagein/proc.h"

#include "pagein/text.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/uio.h>

static const char task_folder[] = "/proc/self/task";

static _Alignas(8) char text[2048];

long proc_read_memory(void *to, uintptr_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)from, size};
    /* Not the process id, whose thread may have exited. */
    return kernel(process_vm_readv, kernel(gettid, 0), &local, 1, &remote, 1);
}

/* ---- Mappings ---- */

static const char *skip_field(const char *at) {
    while (*at && *at != ' ')
        at++;
    while (*at == ' ')
        at++;
    return at;
}

static struct mapping parse_mapping(const char *line) {
    struct mapping mapping = {.span.start = text_read_number(&line, 16)};
    line++;
    mapping.span.end = text_read_number(&line, 16);
    line++;
    mapping.is_writable = line[0] == 'r' && line[1] == 'w';
    mapping.is_shared = line[3] == 's';
    mapping.name = skip_field(skip_field(skip_field(skip_field(line))));
    return mapping;
}

bool proc_each_mapping(bool (*visit)(const struct mapping *mapping, void *context), void *context) {
    static char line[512];
    int file = open_file("/proc/thread-self/maps", O_RDONLY);
    if (file < 0)
        return false;
    size_t length = 0;
    long count = 0;
    for (bool more = true; more && (count = kernel(read, file, text, sizeof text)) > 0;) {
        for (long i = 0; more && i < count; i++) {
            if (text[i] != '\n') {
                line[length] = text[i];
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = 0;
            length = 0;
            struct mapping mapping = parse_mapping(line);
            more = visit(&mapping, context);
        }
    }
    kernel(close, file);
    return count >= 0;
}

static bool keep_looking(const struct mapping *mapping, void *context) {
    struct mapping *wanted = context;
    if (span_holds(mapping->span, wanted->span.start))
        wanted->name = mapping->name;
    return !wanted->name;
}

const char *proc_mapping_name(uintptr_t address) {
    struct mapping wanted = {.span.start = address};
    proc_each_mapping(keep_looking, &wanted);
    return wanted.name;
}

/* ---- Threads ---- */

size_t proc_thread_count(void) {
    struct stat status = {0};
    return kernel(newfstatat, AT_FDCWD, task_folder, &status) || status.st_nlink < 3 ? 0 : status.st_nlink - 2;
}

bool proc_each_thread(bool (*visit)(int tid)) {
    int folder = open_file(task_folder, O_RDONLY | O_DIRECTORY);
    bool good = folder >= 0;
    for (long count; good && (count = kernel(getdents64, folder, text, sizeof text));) {
        good = count > 0;
        for (long at = 0; good && at < count; at += (uint16_t)load32(text + at + offsetof(struct dirent64, d_reclen))) {
            const char *name = text + at + offsetof(struct dirent64, d_name);
            good = *name == '.' || visit((int)text_read_number(&name, 10));
        }
    }
    if (folder >= 0)
        kernel(close, folder);
    return good;
}

int64_t proc_thread_cpu_time(int tid) {
    enum { THREAD_SCHEDULER_CLOCK = 6 }; /* as pthread_getcpuclockid() spells it */
    return read_clock((clockid_t)(~(unsigned)tid << 3 | THREAD_SCHEDULER_CLOCK));
}

uintptr_t proc_thread_robust_list(int tid) {
    uintptr_t head = 0;
    size_t size = 0;
    return kernel(get_robust_list, tid, &head, &size) ? 0 : head;
}

static const char *read_thread_file(int tid, const char *name) {
    char path[64];
    text_put(text_put(text_put_number(text_put(text_put(path, task_folder), "/"), (uint64_t)tid), "/"), name);
    int file = open_file(path, O_RDONLY);
    if (file < 0)
        return NULL;
    long count = kernel(read, file, text, sizeof text - 1);
    kernel(close, file);
    text[count > 0 ? count : 0] = 0;
    return count > 0 ? text : NULL;
}

bool proc_thread_is_inert(int tid) {
    enum { PF_EXITING = 0x4, PF_IO_WORKER = 0x10, FIELDS_BEFORE_FLAGS = 7 };
    const char *at = read_thread_file(tid, "stat"), *name_end = NULL;
    for (; at && *at; at++)
        if (*at == ')')
            name_end = at;
    if (!name_end)
        return proc_thread_cpu_time(tid) == -1;
    for (int i = 0; i < FIELDS_BEFORE_FLAGS; i++)
        name_end = skip_field(name_end);
    return text_read_number(&name_end, 10) & (PF_EXITING | PF_IO_WORKER);
}

/* Not the counts of context switches, which miss a thread that woke and is still running. */
uint64_t proc_thread_run_count(int tid) {
    const char *at = read_thread_file(tid, "schedstat");
    if (!at)
        return 0;
    at = skip_field(skip_field(at));
    return text_read_number(&at, 10);
}

enum thread_activity proc_thread_activity(int tid, struct system_call *out) {
    enum { ARGUMENTS = 6 };
    const char *at = read_thread_file(tid, "syscall");
    if (!at)
        return THREAD_UNREADABLE;
    if (*at < '0' || *at > '9')
        return THREAD_RUNNING;
    out->number = (long)text_read_number(&at, 10);
    for (int i = 0; i < ARGUMENTS; i++)
        text_read_number(&at, 16);
    out->sp = text_read_number(&at, 16);
    out->pc = text_read_number(&at, 16);
    return out->pc ? THREAD_IN_SYSTEM_CALL : THREAD_UNREADABLE;
}
