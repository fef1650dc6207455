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
    struct method_knowledge *knowledge; /* by link */
    uint32_t link_count;
    struct buffer cached[2]; /* what the knowledge borrows of the cache: as the request began, and as the errand did */
};

struct task_list {
    struct buffer items;
    struct known_unit *units; /* one for each */
};

/* Reads the tasks before any that is malformed, and prepares those that have landings. Free them also after a failure.
 */
int task_list_read(struct reader request, struct task_list *out);
void task_list_free(struct task_list *tasks);

/* Checks the task against its snapshot, and completes the order. The other functions need this, once. */
int task_prepare(struct task *task, const struct snapshot_header *snapshot);
/* Borrows them. They replace any earlier ones of the same methods. */
void task_take_measurements(struct task *task, struct reader measurements);
/* Profiling code that is older than these is not struck off for a method that they call cold. */
void task_note_cold_methods(struct task *task, struct reader measurements);
/* Takes off the order what the parcel in `bytes` holds already. Returns whether that was anything. */
bool task_skip_cached(struct task *task, const uint8_t *bytes, size_t size);

#endif
