/* Garbage is really freed, and the host notices nothing else. */
#include "host.h"

enum { BOUND = 4 * MIB, GUEST_SIZE = 256 * KIB };

static void expect_nothing_pending(void) {
    for (int i = 0; i < FEW && thaw_statistic("retired_modules"); i++)
        REQUIRE(thaw_collect() == 0);
    REQUIRE(thaw_statistic("retired_modules") == 0 && thaw_statistic("pending_bytes") == 0);
}

static void only_unloads(void) {
    for (int i = 0; i < 3 * BOUND / GUEST_SIZE; i++) {
        make_garbage();
        REQUIRE(thaw_statistic("pending_bytes") < BOUND);
        REQUIRE(thaw_statistic("retired_modules") < BOUND / GUEST_SIZE);
    }
    expect_nothing_pending();
}

static void unloads_under_fibers_in_shared_memory(void) {
    char *stack = map(STACK_SIZE, MAP_SHARED);
    for (int i = 0; i < 2 * BOUND / GUEST_SIZE; i++) {
        load(&guest, "call");
        REQUIRE(((long (*)(void))thaw_symbol(guest.module, "fill"))() == ANSWER);
        start_fiber(stack, yield_in_guest);
        let_go(&guest);
        REQUIRE(i % 4 || thaw_collect() == 0);
        resume();
        explicit_bzero(stack, STACK_SIZE);
        REQUIRE(thaw_statistic("pending_bytes") < BOUND);
    }
    wipe_dead_frames();
    expect_nothing_pending();
}

static void one_small_module(void) {
    REQUIRE(other_code_goes());
    expect_nothing_pending();
}

static void refuse_signal(int number) {
    (void)number;
    give_up("SIGCHLD came\n");
}

static void no_child_shows(void) {
    on_signal(SIGCHLD, refuse_signal, 0);
    while (thaw_statistic("forked_scans") < 2) {
        make_garbage();
        REQUIRE(wait(NULL) == -1 && errno == ECHILD);
    }
    expect_nothing_pending();
    REQUIRE(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD);
}

static volatile int is_done;

static void *watch_lowest_descriptor(void *lowest) {
    while (!is_done)
        REQUIRE(fcntl((int)(intptr_t)lowest, F_GETFD) == -1);
    return NULL;
}

static void no_descriptor_shows(void) {
    struct guest guests[8];
    for (size_t i = 0; i < COUNT(guests); i++) {
        load(&guests[i], "idle");
        REQUIRE(((long (*)(void))guests[i].method)() == ANSWER);
    }
    int lowest = dup(STDIN_FILENO);
    close(lowest);
    pthread_t thread = start_thread(watch_lowest_descriptor, (uintptr_t)lowest);
    for (size_t i = 0; i < COUNT(guests); i++)
        REQUIRE(goes_soon(&guests[i]));
    is_done = 1;
    join(thread);
}

struct watch {
    int lowest;
    int has_started, is_done;
};

static int watch_from_another_process(void *argument) {
    struct watch *watch = argument;
    alarm(20);
    for (ADD(watch->has_started, 1); !LOAD(watch->is_done);)
        if (fcntl(watch->lowest, F_GETFD) != -1)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

/* A race for the descriptor is seldom won, so a filter ends the process at a write through one. Each page-in fills a
 * gap below the pinned guest, which is when a process that is alone would do that. */
static void no_descriptor_shows_in_another_process(void) {
    static struct guest guests[40];
    for (size_t i = 0; i < COUNT(guests); i++)
        load(&guests[i], "idle");
    load(&guest, "idle");
    REQUIRE(thaw_advise(guest.method, THAW_PIN) == 0);
    /* After this many proofs, the pager has found that nobody shares the descriptors. */
    for (size_t i = 0; i < COUNT(guests); i++)
        REQUIRE(other_code_goes());
    struct watch *watch = map(sizeof *watch, MAP_SHARED);
    close(watch->lowest = dup(STDIN_FILENO));
    char *stack = map(STACK_SIZE, MAP_PRIVATE);
    pid_t child = clone(watch_from_another_process, stack + STACK_SIZE, CLONE_FILES | SIGCHLD, watch);
    while (!LOAD(watch->has_started))
        usleep(200);
    REQUIRE(filter_system_call(SYS_pwrite64, 0, 0, SECCOMP_RET_KILL_PROCESS));
    for (size_t i = 0; i < COUNT(guests); i++)
        REQUIRE(((long (*)(void))guests[i].method)() == ANSWER && goes_soon(&guests[i]));
    ADD(watch->is_done, 1);
    reap(child);
}

static size_t resident_pages(char *memory, size_t size) {
    unsigned char *pages = malloc(size / PAGE);
    size_t count = 0;
    REQUIRE(mincore(memory, size, pages) == 0);
    for (size_t i = 0; i < size / PAGE; i++)
        count += pages[i] & 1;
    free(pages);
    return count;
}

static void sparse_memory(void) {
    static const struct {
        size_t size;
        int flags;
    } kinds[] = {{8 * MIB, MAP_SHARED}, {256 * MIB, MAP_SHARED}, {256 * MIB, MAP_PRIVATE}};
    char *memory[COUNT(kinds)];
    for (size_t i = 0; i < COUNT(kinds); i++) {
        memory[i] = map(kinds[i].size, kinds[i].flags | MAP_NORESERVE);
        madvise(memory[i], kinds[i].size, MADV_NOHUGEPAGE);
        memory[i][kinds[i].size / 2] = 1;
    }
    one_small_module();
    for (size_t i = 0; i < COUNT(kinds); i++)
        REQUIRE(resident_pages(memory[i], kinds[i].size) == 1 && memory[i][kinds[i].size / 2] == 1);
}

static void sparse_frame(void) {
    char array[4 * MIB], *inside = (char *)((uintptr_t)(array + MIB) & -(uintptr_t)PAGE);
    madvise(inside, 2 * MIB, MADV_DONTNEED);
    one_small_module();
    REQUIRE(resident_pages(inside, 2 * MIB) == 0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(only_unloads),        SCENARIO(unloads_under_fibers_in_shared_memory),
        SCENARIO(one_small_module),    SCENARIO(no_child_shows),
        SCENARIO(no_descriptor_shows), SCENARIO(no_descriptor_shows_in_another_process),
        SCENARIO(sparse_memory),       SCENARIO(sparse_frame)};
    return run_host(argc, argv, scenarios, COUNT(scenarios));
}
