/* Checks that children forked while other threads make first calls can make their own, without disturbing the parent.
 */
#include "churn.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 2, CHILDREN = 8 };

static sem_t go[WORKERS], started;
static uint32_t worked[WORKERS] = {1, 2}, hooks;

static void *work(void *argument) {
    uint32_t *x = argument;
    for (int round = 0; round < CHILDREN; round++) {
        sem_wait(&go[x - worked]);
        *x = churn(16 * round, 4, *x);
        sem_post(&started);
        *x = churn_all(*x);
    }
    return 0;
}

static void before_fork(void) {
    hooks = churn(0, 8, hooks);
}
static void in_parent(void) {
    hooks = churn(8, 8, hooks);
}
static void in_child(void) {
    hooks = churn(16, 8, hooks);
}

/* Both processes return through this function, after making different calls. */
#define DEFINE(n)                                                                                                      \
    static NOINLINE pid_t split_##n(uint32_t *x) {                                                                     \
        pid_t child = fork();                                                                                          \
        *x = (child == 0 ? churn_all(*x + hooks) : churn(16 * n, 48, *x)) + n;                                         \
        return child;                                                                                                  \
    }
REPEAT8(DEFINE)

int main(void) {
#define ADDRESS(n) split_##n,
    pid_t (*const splits[])(uint32_t *) = { REPEAT8(ADDRESS) };
    pthread_t threads[WORKERS];
    pthread_atfork(before_fork, in_parent, in_child);
    sem_init(&started, 0, 0);
    for (int i = 0; i < WORKERS; i++)
        if (sem_init(&go[i], 0, 0) || pthread_create(&threads[i], 0, work, &worked[i]))
            return 1;

    uint32_t x = 1, from_children = 0;
    int clean_exits = 0;
    for (int round = 0; round < CHILDREN; round++) {
        int channel[2], status = -1;
        if (pipe(channel))
            return 1;
        for (int i = 0; i < WORKERS; i++)
            sem_post(&go[i]);
        for (int i = 0; i < WORKERS; i++)
            sem_wait(&started);
        pid_t child = splits[round](&x);
        if (child < 0)
            return 1;
        if (child == 0)
            _exit(write(channel[1], &x, sizeof x) == sizeof x ? 10 + round : 1);
        close(channel[1]);
        uint32_t answer = 0;
        if (read(channel[0], &answer, sizeof answer) == sizeof answer)
            from_children = from_children * 31 + answer;
        close(channel[0]);
        waitpid(child, &status, 0);
        clean_exits += WIFEXITED(status) && WEXITSTATUS(status) == 10 + round;
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], 0);
    printf("children %08x, clean exits %d\n", from_children, clean_exits);
    printf("parent %08x, hooks %08x\n", x, hooks);
    printf("workers %08x %08x\n", worked[0], worked[1]);
    return 0;
}
