/* Threads, and processes that share the host's memory, inside a guest. */
#include "host.h"

#include <link.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/mount.h>

static int wake_up[2];
static volatile int gate, has_finished;
static volatile pid_t task_id;

static int read_in_guest(void *unused) {
    (void)unused;
    task_id = gettid();
    CALL((int), wake_up[0]);
    return has_finished = 1, 0;
}

static int spin_in_guest(void *unused) {
    (void)unused;
    CALL((volatile int *), &gate);
    return has_finished = 1, 0;
}

static void *run_task(void *task) {
    return (void *)(intptr_t)((int (*)(void *))task)(NULL);
}

static void wait_until_asleep(void) {
    for (char path[64], state[512] = ""; !strstr(state, ") S "); usleep(200)) {
        snprintf(path, sizeof path, "/proc/%d/stat", task_id);
        int file = open(path, O_RDONLY);
        if (file >= 0)
            REQUIRE(read(file, state, sizeof state - 1) > 0 && close(file) == 0);
    }
}

static void wait_until_spinning(void) {
    while (gate != 1)
        usleep(200);
}

static void release_task(void) {
    gate = 2;
    REQUIRE(write(wake_up[1], "", 1) == 1);
    while (!has_finished)
        usleep(200);
}

static void finish_thread(pthread_t thread) {
    release_task();
    join(thread);
    expect_freed();
}

/* ---- Threads ---- */

static void blocked_in_the_body(void) {
    /* A thread whose PC is hidden could be in any such body, unless it is known to have blocked before the load. */
    usleep(20000);
    REQUIRE(other_code_goes() && other_code_goes());
    load(&guest, "read_inline");
    pthread_t thread = start_thread(run_task, (uintptr_t)read_in_guest);
    wait_until_asleep();
    expect_kept();
    finish_thread(thread);
}

static void spinning_in_the_body(void) {
    load(&guest, "spin");
    pthread_t thread = start_thread(run_task, (uintptr_t)spin_in_guest);
    wait_until_spinning();
    expect_kept();
    REQUIRE(thaw_statistic("interrupts") > 0);
    /* glibc sends the same signal to make every thread change its ids. */
    REQUIRE(setuid(getuid()) == 0);
    finish_thread(thread);
}

/* A handler would end each of these calls with EINTR, whatever its flags. */
static void *compute_and_wait(void *unused) {
    for (unsigned round = 0; !gate; round++) {
        for (volatile unsigned i = 0; i < round % 8 * 400000; i++)
            continue;
        REQUIRE(usleep(1) == 0);
        REQUIRE(ppoll(NULL, 0, &(struct timespec){.tv_nsec = 1000}, NULL) == 0);
    }
    return unused;
}

static void no_call_is_interrupted(void) {
    pthread_t threads[] = {start_thread(compute_and_wait, 0), start_thread(compute_and_wait, 0)};
    for (int round = 0; round < 500 && thaw_statistic("interrupts") < 20; round++)
        REQUIRE(other_code_goes());
    REQUIRE(thaw_statistic("interrupts") > 0);
    gate = 1;
    join(threads[0]);
    join(threads[1]);
}

static char *neighbour;

static void *protect_and_unprotect(void *unused) {
    while (!gate)
        for (int protection = PROT_NONE; protection <= PROT_READ; protection++)
            REQUIRE(mprotect(neighbour, STACK_SIZE, protection) == 0);
    return unused;
}

static void collect_often(void) {
    for (int i = 0; i < 30; i++)
        REQUIRE(other_code_goes());
}

/* A fiber's stack has no known end, so its scan runs on into memory that another thread may take away. */
static void neighbour_comes_and_goes(void) {
    char *stack = memset(map(2 * STACK_SIZE, MAP_PRIVATE), 1, 2 * STACK_SIZE);
    neighbour = stack + STACK_SIZE;
    pthread_t thread = start_thread(protect_and_unprotect, 0);
    start_fiber(stack, collect_often);
    gate = 1;
    join(thread);
}

/* ---- Lent data ---- */

static long collect_and_use(const volatile long *lent) {
    expect_kept();
    return *lent;
}

static void lent_to_the_caller(void) {
    load(&guest, "lend_unseen");
    CALL((long (*)(const volatile long *)), collect_and_use);
    expect_freed();
}

/* The pointer stays in a register that /proc does not show. */
long read_and_use(const volatile long *lent);
static __attribute__((used)) int lent_wake_up;
__asm__(".text\n"
        "read_and_use: push %rbx; push %rax; mov %rdi, %rbx\n"
        "xor %eax, %eax; mov lent_wake_up(%rip), %edi; mov %rsp, %rsi; mov $1, %edx; syscall\n"
        "mov (%rbx), %rax; pop %rbx; pop %rbx; ret");

static int lend_and_block(void *unused) {
    (void)unused;
    task_id = gettid();
    CALL((long (*)(const volatile long *), int), read_and_use, 0);
    return has_finished = 1, 0;
}

static void lent_to_a_blocked_thread(void) {
    lent_wake_up = wake_up[0];
    load(&guest, "lend");
    pthread_t thread = start_thread(run_task, (uintptr_t)lend_and_block);
    wait_until_asleep();
    expect_kept();
    finish_thread(thread);
}

static long yield_and_use(const volatile long *lent) {
    yield();
    return *lent;
}

static void lend_and_yield(void) {
    CALL((long (*)(const volatile long *), int), yield_and_use, 0);
}

static void lent_to_a_fiber(void) {
    char *stack = malloc(STACK_SIZE);
    load(&guest, "lend");
    start_fiber(stack, lend_and_yield);
    expect_kept();
    resume();
    explicit_bzero(stack, STACK_SIZE);
    expect_freed();
}

/* ---- Processes that share the memory ---- */

static char child_stack[STACK_SIZE] __attribute__((aligned(16)));

static pid_t start_child(int (*task)(void *)) {
    return clone(task, child_stack + STACK_SIZE, CLONE_VM | SIGCHLD, NULL);
}

static void finish_child(pid_t child) {
    release_task();
    reap(child);
    explicit_bzero(child_stack, STACK_SIZE);
    expect_freed();
}

static void blocked_child(void) {
    load(&guest, "read_inline");
    pid_t child = start_child(read_in_guest);
    wait_until_asleep();
    expect_kept();
    finish_child(child);
}

static int spin_for_a_while(void *unused) {
    alarm(20);
    return spin_in_guest(unused);
}

static void spinning_child(void) {
    load(&guest, "spin");
    pid_t child = start_child(spin_for_a_while);
    wait_until_spinning();
    expect_all_kept();
    finish_child(child);
}

/* The kernel clears it when the task has left the memory. */
static pid_t is_present;

static int start_task(int flags, void *task) {
    is_present = true;
    return clone((int (*)(void *))task, child_stack + STACK_SIZE, CLONE_VM | CLONE_CHILD_CLEARTID | flags, NULL, NULL,
                 NULL, &is_present) < 0;
}

static char *new_stack(void) {
    return (char *)map(STACK_SIZE, MAP_PRIVATE) + STACK_SIZE;
}

static int start_grandchild(void *task) {
    return start_task(SIGCHLD, task);
}

/* It is on no thread's list of children. */
static void start_orphan(int (*task)(void *)) {
    reap(clone(start_grandchild, new_stack(), CLONE_VM | SIGCHLD, (void *)task));
}

static void finish_stray_task(void) {
    release_task();
    while (LOAD(is_present))
        usleep(200);
    explicit_bzero(child_stack, STACK_SIZE);
}

static void spinning_orphan(void) {
    load(&guest, "spin");
    start_orphan(spin_for_a_while);
    wait_until_spinning();
    expect_all_kept();
    finish_stray_task();
    expect_freed();
}

static int read_for_a_while(void *unused) {
    alarm(20);
    return read_in_guest(unused);
}

static void blocked_orphan(void) {
    REQUIRE(other_code_goes());
    load(&guest, "read_inline");
    start_orphan(read_for_a_while);
    wait_until_asleep();
    expect_kept();
    finish_stray_task();
    expect_freed();
}

static int start_thread_and_sleep(void *unused) {
    alarm(20);
    if (!start_task(CLONE_SIGHAND | CLONE_THREAD, (void *)spin_in_guest))
        pause();
    return unused != NULL;
}

static void thread_of_a_child(void) {
    load(&guest, "spin");
    pid_t child = task_id = clone(start_thread_and_sleep, new_stack(), CLONE_VM | SIGCHLD, NULL);
    wait_until_spinning();
    wait_until_asleep();
    expect_all_kept();
    finish_stray_task();
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    expect_freed();
}

/* ---- A return address that the kernel holds ---- */

static NOINLINE void probed(void) {
    expect_all_kept();
    __asm__ volatile("");
}

static int find_file_offset(struct dl_phdr_info *program, size_t size, void *address) {
    (void)size;
    uint64_t *offset = address, linked = *offset - program->dlpi_addr;
    for (const ElfW(Phdr) *each = program->dlpi_phdr; each < program->dlpi_phdr + program->dlpi_phnum; each++)
        if (each->p_type == PT_LOAD && linked - each->p_vaddr < each->p_filesz)
            *offset = linked - each->p_vaddr + each->p_offset;
    return 1;
}

static void return_probe(void) {
    enum { IS_RETURN_PROBE = 1 };
    uint64_t offset = (uintptr_t)probed;
    dl_iterate_phdr(find_file_offset, &offset);
    struct perf_event_attr probe = {.size = sizeof probe, .config = IS_RETURN_PROBE, .probe_offset = offset};
    probe.uprobe_path = (uintptr_t)realpath("/proc/self/exe", NULL);
    FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    if (!type || fscanf(type, "%u", &probe.type) != 1 || fclose(type) ||
        syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) < 0)
        _exit(UNAVAILABLE);
    load(&guest, "call");
    CALL((void (*)(void)), probed);
    expect_freed();
}

/* ---- Kernels and sandboxes that lack something ---- */

static void no_schedstat(void) {
    char path[64];
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        _exit(UNAVAILABLE);
    load(&guest, "read_inline");
    pthread_t thread = start_thread(run_task, (uintptr_t)read_in_guest);
    wait_until_asleep();
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", task_id, task_id);
    if (mount("/dev/null", path, NULL, MS_BIND, NULL))
        _exit(UNAVAILABLE);
    expect_kept();
    finish_thread(thread);
}

/* Nothing may go while the thread cannot be seen, and everything must once it has ended. */
static void unseen_thread(void) {
    load(&guest, "read_inline");
    pthread_t thread = start_thread(run_task, (uintptr_t)read_in_guest);
    while (!task_id)
        usleep(200);
    usleep(50000);
    expect_all_kept();
    finish_thread(thread);
}

/* A count of threads that cannot be had is not a count of one. */
static void uncounted_thread(void) {
    load(&guest, "spin");
    pthread_t thread = start_thread(run_task, (uintptr_t)spin_in_guest);
    wait_until_spinning();
    REQUIRE(deny_system_call(SYS_newfstatat));
    expect_all_kept();
    release_task();
    join(thread);
}

static void foreign_proc(void) {
    if (unshare(CLONE_NEWPID))
        _exit(UNAVAILABLE);
    pid_t child = fork();
    if (child == 0) {
        unseen_thread();
        exit(0);
    }
    reap(child);
    report_success();
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(blocked_in_the_body),
                                                SCENARIO(spinning_in_the_body),
                                                SCENARIO(no_call_is_interrupted),
                                                SCENARIO(neighbour_comes_and_goes),
                                                SCENARIO(lent_to_the_caller),
                                                SCENARIO(lent_to_a_blocked_thread),
                                                SCENARIO(lent_to_a_fiber),
                                                SCENARIO(blocked_child),
                                                SCENARIO(spinning_child),
                                                SCENARIO(spinning_orphan),
                                                SCENARIO(blocked_orphan),
                                                SCENARIO(thread_of_a_child),
                                                SCENARIO(return_probe),
                                                SCENARIO(no_schedstat),
                                                SCENARIO(unseen_thread),
                                                SCENARIO(uncounted_thread),
                                                SCENARIO(foreign_proc)};
    REQUIRE(pipe(wake_up) == 0);
    return run_host(argc, argv, scenarios, COUNT(scenarios));
}
