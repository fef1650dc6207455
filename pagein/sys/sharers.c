/* Sharing begins only when a process is made, so one that shares nothing is examined only once. */
#include "pagein/sys/sharers.h"

#include <linux/kcmp.h>

struct process {
    uintptr_t pid;
    uint32_t inode; /* of its folder; it tells a new process from an old one with the same id */
    bool is_listed, is_examined, shares_memory;
    uint8_t descriptors; /* an enum sharing */
};

/* By id. */
struct list known_processes;

#define FOR_EACH_PROCESS(each) FOR_EACH_ITEM (struct process, each, &known_processes)

static bool note_process(int pid, uint32_t inode) {
    enum { NO_INODE = 1 };
    size_t index = list_search(&known_processes, (uintptr_t)pid, sizeof(struct process));
    struct process *process = (struct process *)known_processes.items + index;
    bool is_known = index < known_processes.count && process->pid == (uintptr_t)pid;
    if (!is_known && !(process = list_insert(&known_processes, index, sizeof *process)))
        return false;
    if (!is_known || process->inode != inode || inode == NO_INODE)
        *process = (struct process){.pid = (uintptr_t)pid, .inode = inode};
    process->is_listed = true;
    return true;
}

/* Only a process that runs the same executable is asked more, since a security module may log each question that it
 * refuses. Yama even logs a read of memory, so that is the last resort. */
static void examine(struct process *process, uint64_t own_code_size) {
    int pid = (int)process->pid;
    long own_pid = kernel(getpid, 0);
    bool may_be_related = pid != own_pid && proc_may_have_code_size(pid, own_code_size);
    long memory_order = may_be_related ? kernel(kcmp, kernel(gettid, 0), pid, KCMP_VM) : 1;
    long table_order = may_be_related ? kernel(kcmp, own_pid, pid, KCMP_FILES) : 1;
    process->shares_memory = memory_order < 0 ? proc_shares_memory_with(pid) : !memory_order;
    process->descriptors = !table_order                               ? SHARING_CERTAIN
                           : table_order > 0 || table_order == -ESRCH ? SHARING_NONE
                                                                      : SHARING_UNKNOWN;
    process->is_examined = true;
}

bool sharers_search(void) {
    struct memory_use own;
    FOR_EACH_PROCESS (process)
        process->is_listed = false;
    if (!proc_uses_our_ids() || !proc_memory_use(&own) || !proc_each_process(note_process))
        return false;
    struct process *kept = known_processes.items;
    FOR_EACH_PROCESS (process) {
        if (process->is_listed &&
            (!process->is_examined || process->shares_memory || process->descriptors == SHARING_CERTAIN))
            examine(process, own.code_size);
        if (process->is_listed)
            *kept++ = *process;
    }
    known_processes.count = (size_t)(kept - (struct process *)known_processes.items);
    return true;
}

bool sharers_each_of_memory(bool (*visit)(int pid)) {
    FOR_EACH_PROCESS (process)
        if (process->shares_memory && !visit((int)process->pid))
            return false;
    return true;
}

enum sharing sharers_of_descriptors(void) {
    enum sharing worst = SHARING_NONE;
    FOR_EACH_PROCESS (process)
        worst = larger(worst, process->descriptors);
    return worst;
}
