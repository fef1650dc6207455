/* The tasks of a mailbox's request, checked and turned into orders for the compiler. Nothing here calls LLVM. */
#ifndef THAW_JIT_HELPER_TASK_H
#define THAW_JIT_HELPER_TASK_H

#include "jit/compile/order.h"
#include "jit/protocol/mailbox.h"

struct task {
    /* These point into the request. */
    const struct task_header *header;
    const char *name;
    const struct snapshot_header *snapshot; /* NULL if the host did not send it again */
    const uint8_t *link_states;
    const struct foreign_link *foreign_links;
    struct reader measurements;

    struct order order;
    struct known_unit *unit;
    struct method_knowledge *knowledge; /* indexed by link */
    uint32_t link_count;
    struct buffer history; /* of pointers to each struct measured_method that it has taken */
    struct buffer merged;  /* of pointers to slots that it owns */
    struct buffer
        cached[2]; /* cache contents that `knowledge` points into: read before all tasks, and before this one */
};

struct task_list {
    struct buffer items;
    struct known_unit *units; /* one for each task */
};

/* Reads tasks up to the first malformed one, and prepares those with foreign links. Free the list even on failure. */
int task_list_read(struct reader request, struct task_list *out);
void task_list_free(struct task_list *tasks);

/* Checks the task against its snapshot, and completes the order. Call it once, before the functions below. */
int task_prepare(struct task *task, const struct snapshot_header *snapshot);
/* Borrows the measurements, which replace any of the same methods that are not of a later generation. */
void task_take_measurements(struct task *task, struct reader measurements);
/* Notes which methods are cold, so that task_skip_cached() ignores older profiling code for them. */
void task_note_cold_methods(struct task *task, struct reader measurements);
/* Removes from the order the methods for which the cached parcel has usable code. Returns whether there were any. */
bool task_skip_cached(struct task *task, const uint8_t *bytes, size_t size);

#endif
