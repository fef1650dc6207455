/* Makes a first call from the awkward place that its argument names. Prints 42. A "relayed" before that has it
 * do so in a fork child that is refused shared memory. */
#define _GNU_SOURCE
#include "../../jit/programs/drop.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

static int answer(void) {
    return 42;
}

/* Through a pointer, so that it is never compiled along with a caller. */
static int (*volatile first_call)(void) = answer;
static volatile int result;

static void on_signal(int number) {
    (void)number;
    result = first_call();
}

static void *on_thread(void *unused) {
    result = first_call();
    return unused;
}

static void in_handler(void) {
    stack_t stack = {.ss_sp = malloc(16 << 10), .ss_size = 16 << 10};
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void in_threads(void) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, on_thread, NULL);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

/* Calling `prepare` starts a helper, but the child of a second fork() has none. */
static void in_child(void (*prepare)(void)) {
    int status = 0;
    if (fork()) {
        wait(&status);
        result = WEXITSTATUS(status);
        return;
    }
    prepare();
    if (fork()) {
        wait(&status);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    }
    errno = EDOM;
    int value = first_call();
    _exit(errno == EDOM ? value : 1);
}

static void use_up_descriptors(void) {
    struct rlimit limit = {32, 32};
    setrlimit(RLIMIT_NOFILE, &limit);
    while (open("/dev/null", O_RDONLY) >= 0) {
    }
}

/* tests/tiers/programs/locked_malloc.c ends the process if this thread allocates again. */
void forbid_malloc(void) __attribute__((weak));

static void lock_malloc(void) {
    forbid_malloc();
}

static void do_nothing(void) {}

/* The helper is the last to have attached the mailbox. */
static void kill_helper(void) {
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    struct shmid_ds status = {0};
    while (maps && fgets(line, sizeof line, maps)) {
        int segment = 0;
        if (!strstr(line, "/SYSV") || sscanf(line, "%*s %*s %*s %*s %d", &segment) != 1 ||
            shmctl(segment, IPC_STAT, &status) || status.shm_lpid == getpid() || kill(status.shm_lpid, SIGKILL))
            continue;
        while (!shmctl(segment, IPC_STAT, &status) && status.shm_nattch > 1)
            usleep(1000);
        result = first_call();
    }
}

static void remove_helper(void) {
    unlink(getenv("THAW_HELPER"));
}

int main(int argc, char **argv) {
    const char *place = argv[argc - 1];
    if (argc > 2 && !strcmp(argv[argc - 2], "relayed")) {
        drop("no_new_privs");
        drop("no_shmget");
        drop("fork");
    }
    if (!strcmp(place, "handler"))
        in_handler();
    else if (!strcmp(place, "threads"))
        in_threads();
    else if (!strcmp(place, "child"))
        in_child(do_nothing);
    else if (!strcmp(place, "descriptors"))
        in_child(use_up_descriptors);
    else if (!strcmp(place, "malloc"))
        in_child(lock_malloc);
    else if (!strcmp(place, "killed"))
        kill_helper();
    else if (!strcmp(place, "removed"))
        in_child(remove_helper);
    printf("%d\n", result);
    return 0;
}
