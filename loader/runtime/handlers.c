#include "loader/runtime/handlers.h"

#include "loader/module/lifetime.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>

/* glibc's side of the ABI, which no C header declares. */
int __cxa_atexit(void (*handler)(void *), void *argument, void *dso_handle);
int __cxa_at_quick_exit(void (*handler)(void), void *dso_handle);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *dso_handle);
void __cxa_finalize(void *dso_handle);

enum { LASTING_MARKERS = 4096, STALE_MARKER_LIMIT = 4096, FORK_SLOT_COUNT = 16 };

/* The loader's lock guards all lists. A list's address is also the handle under which glibc has its markers. */
struct handler_list {
    LIST_HEAD(, handler) handlers; /* newest first */
    size_t added, removed;
};

struct handler {
    struct handler *older_in_piece;
    LIST_ENTRY(handler) in_list;
    struct handler_list *list; /* NULL once it has run */
    struct thaw_module *module;
    size_t number; /* how many its list had been given before */
    union {
        struct {
            void (*function)(void *), *argument;
        } exit;
        struct fork_handlers fork;
    };
};

static struct handler_list exit_handlers, quick_exit_handlers;

static struct handler *create(struct handler model) {
    struct handler *handler = malloc(sizeof *handler);
    if (handler)
        *handler = model;
    return handler;
}

/* Under the lock. Returns the handler's number. */
static size_t add(struct handler_list *list, struct piece *piece, struct handler *handler) {
    handler->older_in_piece = piece->extras->handlers;
    handler->list = list;
    handler->module = piece->module;
    LIST_INSERT_HEAD(&list->handlers, handler, in_list);
    piece->extras->handlers = handler;
    return handler->number = list->added++;
}

/* Under the lock. The piece still owns it. */
static void unlist(struct handler *handler) {
    LIST_REMOVE(handler, in_list);
    handler->list->removed++;
    handler->list = NULL;
}

void handlers_finalise(struct piece *piece) {
    loader_lock();
    for (struct handler *handler; (handler = piece->extras->handlers); free(handler)) {
        piece->extras->handlers = handler->older_in_piece;
        bool is_due = handler->list == &exit_handlers;
        if (handler->list)
            unlist(handler);
        if (is_due) {
            loader_unlock();
            handler->exit.function(handler->exit.argument);
            loader_lock();
        }
    }
    loader_unlock();
}

/* ---- exit() and quick_exit() ---- */

/* Runs the handlers from the newest down to the one numbered `last`. */
static void run_down_to(struct handler_list *list, size_t last) {
    loader_lock();
    for (struct handler *newest; (newest = LIST_FIRST(&list->handlers)) && newest->number >= last;) {
        struct handler due = *newest;
        unlist(newest);
        module_hold(due.module);
        loader_unlock();
        due.exit.function(due.exit.argument);
        loader_lock();
        module_release(due.module);
    }
    loader_unlock();
}

static _Thread_local bool is_removing_markers;

static void reach_exit_marker(void *number) {
    if (!is_removing_markers)
        run_down_to(&exit_handlers, (size_t)number);
}

/*
 * glibc never reuses an entry that lies below a live one, so in a host that unloads all day the markers would pile up.
 * All but the first few thousand then give way to a single one. That moves their handlers ahead of any native handler
 * that was registered among them.
 */
static void merge_exit_markers(void) {
    is_removing_markers = true;
    __cxa_finalize(&exit_handlers);
    is_removing_markers = false;
    __cxa_atexit(reach_exit_marker, (void *)LASTING_MARKERS, &exit_handlers);
}

/* A handler whose marker glibc refuses still runs: at an older marker, or with its piece's destructors. */
int handlers_add_exit(struct piece *piece, void (*function)(void *), void *argument) {
    struct handler *handler = create((struct handler){.exit = {function, argument}});
    if (!handler)
        return -1;
    loader_lock();
    size_t number = add(&exit_handlers, piece, handler);
    bool has_many_stale = exit_handlers.removed >= STALE_MARKER_LIMIT;
    if (has_many_stale)
        exit_handlers.removed = 0;
    loader_unlock();
    if (has_many_stale)
        merge_exit_markers();
    __cxa_atexit(reach_exit_marker, (void *)number, number < LASTING_MARKERS ? NULL : &exit_handlers);
    return 0;
}

static _Atomic size_t quick_exit_markers;

/* A quick_exit() marker has no argument, but glibc calls them newest first, so a counter identifies each. */
static void reach_quick_exit_marker(void) {
    run_down_to(&quick_exit_handlers, --quick_exit_markers);
}

static void call_plainly(void *function) {
    ((void (*)(void))function)();
}

int handlers_add_quick_exit(struct piece *piece, void (*function)(void)) {
    struct handler *handler = create((struct handler){.exit = {call_plainly, (void *)function}});
    if (!handler)
        return -1;
    loader_lock();
    size_t number = add(&quick_exit_handlers, piece, handler);
    loader_unlock();
    if (number >= LASTING_MARKERS)
        return 0;
    int status = __cxa_at_quick_exit(reach_quick_exit_marker, NULL);
    quick_exit_markers += !status;
    return status;
}

/* ---- fork() ---- */

/* These markers have no argument either, so each slot has its own three. When all are taken, the newest is shared. */
static struct fork_slot {
    struct handler_list list;
    bool is_reserved;
} fork_slots[FORK_SLOT_COUNT], *newest_fork_slot = fork_slots;

/* The handlers whose `prepare` this thread has run, newest first. Their modules are held until the fork is over. */
static _Thread_local struct buffer prepared[FORK_SLOT_COUNT];

static void prepare_fork(size_t slot) {
    loader_lock();
    for (const struct handler *handler = LIST_FIRST(&fork_slots[slot].list.handlers); handler;
         handler = LIST_NEXT(handler, in_list))
        buffer_append(&prepared[slot], handler, sizeof *handler);
    FOR_EACH (const struct handler, handler, &prepared[slot])
        module_hold(handler->module);
    loader_unlock();
    FOR_EACH (const struct handler, handler, &prepared[slot])
        if (handler->fork.prepare)
            handler->fork.prepare();
}

static void finish_fork(size_t slot, bool is_child) {
    struct buffer handlers = prepared[slot];
    prepared[slot] = (struct buffer){0};
    for (size_t i = BUFFER_COUNT(&handlers, struct handler); i--;) {
        const struct handler *handler = &BUFFER_ITEMS(&handlers, struct handler)[i];
        void (*function)(void) = is_child ? handler->fork.child : handler->fork.parent;
        if (function)
            function();
        lock_and_release(handler->module);
    }
    buffer_free(&handlers);
}

/* clang-format off */
#define EACH_FORK_SLOT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_MARKERS(slot)                                       \
    static void prepare_##slot(void) { prepare_fork(slot); }       \
    static void parent_##slot(void) { finish_fork(slot, false); }  \
    static void child_##slot(void) { finish_fork(slot, true); }
#define NAME_MARKERS(slot) {prepare_##slot, parent_##slot, child_##slot},
EACH_FORK_SLOT(DEFINE_MARKERS)
static const struct fork_handlers fork_markers[FORK_SLOT_COUNT] = {EACH_FORK_SLOT(NAME_MARKERS)};
/* clang-format on */

/* NULL if all are taken. */
static struct fork_slot *reserve_fork_slot(void) {
    loader_lock();
    struct fork_slot *found = NULL;
    for (struct fork_slot *slot = fork_slots; slot < fork_slots + FORK_SLOT_COUNT && !found; slot++)
        found = LIST_EMPTY(&slot->list.handlers) && !slot->is_reserved ? slot : NULL;
    if (found)
        found->is_reserved = true;
    loader_unlock();
    return found;
}

/* A slot has no handlers while its markers are registered anew, so a concurrent fork never runs half of a handler. */
int handlers_add_fork(struct piece *piece, struct fork_handlers functions) {
    struct handler *handler = create((struct handler){.fork = functions});
    if (!handler)
        return -1;
    struct fork_slot *slot = reserve_fork_slot();
    int status = 0;
    if (slot) {
        const struct fork_handlers *markers = &fork_markers[slot - fork_slots];
        __cxa_finalize(&slot->list);
        status = __register_atfork(markers->prepare, markers->parent, markers->child, &slot->list);
    }
    loader_lock();
    if (slot)
        slot->is_reserved = false;
    if (slot && !status)
        newest_fork_slot = slot;
    /* Another thread may be moving the newest slot's markers. */
    while (!status && newest_fork_slot->is_reserved) {
        loader_unlock();
        sched_yield();
        loader_lock();
    }
    if (!status)
        add(&newest_fork_slot->list, piece, handler);
    loader_unlock();
    if (status)
        free(handler);
    return status;
}
