/* The program that the tests debug. A comment of the form "at: NAME" marks a line for them. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

struct point {
    int x, y;
};

int total = 7;
_Thread_local int per_thread = 42;
static const char *mode = "";

APART static void wait_for_debugger(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("waiting");
    fflush(stdout);
    getchar();
}

/* As a server's worker does. No call of a method lies between the new limit and the crash. */
APART static void crash_in_worker(void) {
    enum { NOBODY = 65534 };
    struct rlimit limit;
    int status;
    if (fork() && wait(&status))
        raise(WCOREDUMP(status) ? SIGKILL : SIGTERM);
    if (!geteuid() && (chroot(".") || setuid(NOBODY)))
        perror("the worker keeps its rights");
    prctl(PR_SET_DUMPABLE, 1);
    getrlimit(RLIMIT_CORE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (!strcmp(mode, "setrlimit"))
        setrlimit(RLIMIT_CORE, &limit);
    else
        prlimit(getpid(), RLIMIT_CORE, &limit, &limit);
    raise(SIGSEGV);
}

APART static int leaf(struct point *point, int seed) {
    static int calls;
    volatile int doubled = seed * 2;
    calls += per_thread++ > 0;
    if (calls == 3 && !strcmp(mode, "crash"))
        raise(SIGSEGV); /* at: crash */
    if (calls == 3 && strstr(mode, "rlimit"))
        crash_in_worker(); /* at: worker */
    if (calls == 3 && !strcmp(mode, "wait"))
        wait_for_debugger(); /* at: wait */
    total += doubled;        /* at: leaf */
    return doubled + point->y;
}

APART int middle(int round) {
    struct point origin = {round, 5};
    volatile int kept = round + 100;
    int result = leaf(&origin, kept); /* at: middle */
    return result + kept;
}

APART static int by_pointer(int value) {
    return value + total; /* at: by_pointer */
}

/* It takes the place that `middle` had, so that one comes back elsewhere. */
APART static int detour(int (*volatile next)(int), int round) {
    volatile int padding[40] = {round};
    return next(round) + padding[0]; /* at: detour */
}

APART static int last(int sum) {
    volatile int final = sum + 1;
    return final; /* at: last */
}

int main(int argc, char **argv) {
    mode = argc > 1 ? argv[1] : "";
    int (*volatile pointer)(int) = by_pointer;
    int sum = pointer(1); /* at: pointer */
    sum += middle(0);
    sum += middle(1);
    sum += detour(middle, 2); /* at: main */
    printf("sum %d\n", last(sum));
}
