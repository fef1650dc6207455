#include "orc/tasks.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t announced = PTHREAD_COND_INITIALIZER;

static _Thread_local struct {
    size_t lock_depth, task_count;
    struct task *top;
} thread;

void lock(void) {
    if (!thread.lock_depth++)
        pthread_mutex_lock(&mutex);
}

void unlock(void) {
    if (!--thread.lock_depth)
        pthread_mutex_unlock(&mutex);
}

static void reset_in_child(void) {
    pthread_cond_init(&announced, NULL);
    unlock();
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(lock, unlock, reset_in_child);
}

void defer(struct task *task, void (*run)(struct task *task)) {
    *task = (struct task){thread.top, run};
    thread.top = task;
    thread.task_count++;
}

static void run_top(void) {
    struct task *task = thread.top;
    thread.top = task->next;
    thread.task_count--;
    task->run(task);
}

size_t task_mark(void) {
    return thread.task_count;
}

void run_tasks(size_t mark) {
    while (!thread.lock_depth && thread.task_count > mark)
        run_top();
}

size_t enter(void) {
    lock();
    return task_mark();
}

void leave(size_t mark) {
    unlock();
    run_tasks(mark);
}

void await(const bool *flag) {
    lock();
    while (!*flag) {
        /* A lookup from inside a callback may need what an outer lookup of this thread has put off. */
        if (thread.top) {
            unlock();
            run_top();
            lock();
        } else {
            pthread_cond_wait(&announced, &mutex);
        }
    }
    unlock();
}

void announce(bool *flag) {
    *flag = true;
    pthread_cond_broadcast(&announced);
}
