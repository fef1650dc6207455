/*
 * Preloaded into one process. Fails allocation number $FAIL_ALLOCATION, and at exit writes to $ALLOCATIONS how many
 * there were and how many are still held. LLVM's do not count: it ends the process when one fails.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void __libc_free(void *memory);

static _Atomic long allocation_count, doomed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *held[1 << 14];
static size_t held_count;
static bool is_started, is_closing;
static char report[4096];

/* Shows in a trace of system calls. */
static void mark(const char *text) {
    if (!access(text, F_OK))
        abort();
}

static void finish(int status, void *unused);

__attribute__((constructor)) static void start(void) {
    const char *number = getenv("FAIL_ALLOCATION"), *path = getenv("ALLOCATIONS");
    doomed = number ? strtol(number, NULL, 10) : 0;
    snprintf(report, sizeof report, "%s", path ? path : "");
    unsetenv("LD_PRELOAD");
    on_exit(finish, NULL);
    is_started = true;
    mark("faults start");
}

/* For a program that goes on to check what the fault left behind. */
void stop_failing(void) {
    doomed = -allocation_count;
    mark("faults end");
}

/* For a program that lives through many faults. Starts counting again, and reports on the last count. */
void fail_next(long number, long *made, long *kept) {
    *made = allocation_count;
    *kept = (long)held_count;
    allocation_count = 0;
    doomed = number;
}

/* After every library's destructors. */
static void finish(int status, void *unused) {
    (void)status;
    (void)unused;
    if (doomed >= 0)
        stop_failing();
    char text[64];
    int descriptor = open(report, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (descriptor >= 0 && write(descriptor, text, snprintf(text, sizeof text, "%ld %zu", -doomed, held_count)) < 0)
        abort();
}

static bool counts(void *caller) {
    struct dl_find_object owner;
    if (!is_started || _dl_find_object(caller, &owner))
        return false;
    const char *name = owner.dlfo_link_map->l_name;
    return !strstr(name, "/libLLVM") && !strstr(name, "/libstdc++");
}

static bool fails(void *caller) {
    if (is_closing || !counts(caller) || ++allocation_count != doomed)
        return false;
    errno = ENOMEM;
    return true;
}

static void *hold(void *caller, void *memory) {
    if (!memory || !counts(caller))
        return memory;
    pthread_mutex_lock(&lock);
    if (held_count == sizeof held / sizeof *held)
        abort();
    held[held_count++] = memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

static void let_go(const void *memory) {
    pthread_mutex_lock(&lock);
    for (size_t i = held_count; memory && i--;) {
        if (held[i] == memory) {
            held[i] = held[--held_count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

/* glibc leaves a library half closed if an allocation fails here, which its caller cannot mend. */
int dlclose(void *handle) {
    is_closing = true;
    int result = ((int (*)(void *))dlsym(RTLD_NEXT, "dlclose"))(handle);
    is_closing = false;
    return result;
}

#define CALLER __builtin_return_address(0)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */

void *malloc(size_t size) {
    return fails(CALLER) ? NULL : hold(CALLER, __libc_malloc(size));
}

void *calloc(size_t count, size_t size) {
    return fails(CALLER) ? NULL : hold(CALLER, __libc_calloc(count, size));
}

void *realloc(void *memory, size_t size) {
    if (fails(CALLER))
        return NULL;
    let_go(memory);
    return hold(CALLER, __libc_realloc(memory, size));
}

void free(void *memory) {
    let_go(memory);
    __libc_free(memory);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
