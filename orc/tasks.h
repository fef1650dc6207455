/*
 * One lock guards every session's symbols, and is held only briefly. Work that is slow, or that runs the host's
 * callbacks, is put off as a task, and the same thread runs it once it has dropped the lock. So a chain of imports of
 * any length needs no recursion, and a host may longjmp out of a callback, as PostgreSQL does for an error.
 */
#ifndef THAW_ORC_TASKS_H
#define THAW_ORC_TASKS_H

#include <stdbool.h>
#include <stddef.h>

/* Lies in the struct that it works on. */
struct task {
    struct task *next;
    void (*run)(struct task *task);
};

/* Puts the task on this thread's stack of them: the last runs first. */
void defer(struct task *task, void (*run)(struct task *task));

/* The lock is recursive. A task uses these two, and leaves the tasks that it adds to the loop that runs it. */
void lock(void);
void unlock(void);

/* An entry point runs the tasks that were added since it took the mark. */
size_t task_mark(void);
void run_tasks(size_t mark);

/* The same, with the lock held in between. */
size_t enter(void);
void leave(size_t mark);

/* Without the lock. Returns once another task or thread has called announce() on the flag. */
void await(const bool *flag);
/* Under the lock. */
void announce(bool *flag);

#endif
