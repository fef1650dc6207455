#include "loader/runtime/startup.h"

#include "loader/module/lifetime.h"
#include "loader/module/profiling.h"
#include "loader/runtime/handlers.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <threads.h>
#include <unistd.h>

/* glibc's side of the ABI, which no C header declares. */
extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*handler)(void *), void *argument, void *dso_handle);
void __cxa_finalize(void *dso_handle);

static int argument_count;
static char **arguments;
static atomic_size_t unfinalised_count;
static struct thaw_module *key_owners[PTHREAD_KEYS_MAX];

/* glibc passes these to every constructor. */
__attribute__((constructor)) void set_constructor_arguments(int argc, char **argv) {
    argument_count = argc;
    arguments = argv;
}

/* Marks the piece as having destructors or handlers to run. That can recur after its destructors have run. */
static struct piece *owe_finalising(struct piece *piece) {
    loader_lock();
    unfinalised_count += !piece->needs_finalising;
    piece->needs_finalising = true;
    loader_unlock();
    return piece;
}

void initialise_piece(struct piece *piece, constructor *const *constructors, size_t count) {
    if (piece->extras && piece->extras->destructor_count)
        owe_finalising(piece);
    for (size_t i = 0; i < count; i++)
        constructors[i](argument_count, arguments, environ);
}

void finalise_piece(struct piece *piece) {
    struct piece_extras *extras = piece->extras;
    uint32_t left = extras->destructor_count;
    extras->destructor_count = 0;
    piece->needs_finalising = false;
    unfinalised_count--;
    loader_unlock();
    /* In a shared library too, atexit handlers run after the plain destructors and before those with a priority. */
    while (left > extras->prioritised_count)
        extras->destructors[--left]();
    handlers_finalise(piece);
    while (left)
        extras->destructors[--left]();
    loader_lock();
}

static void finalise_all(void) {
    loader_lock();
    for (struct thaw_module *module = newest_module(); module && unfinalised_count; module = module->older) {
        for (struct piece *piece = module->pieces; piece; piece = piece->older) {
            if (piece->needs_finalising) {
                module_hold(module);
                finalise_piece(piece);
            }
        }
    }
    loader_unlock();
}

void finalise_before_libraries(void) {
    atexit(finalise_all);
}

/* After the atexit handlers, as for any library. Other threads may still be running, so nothing is freed. */
__attribute__((destructor)) static void finish_at_exit(void) {
    if (unfinalised_count)
        finalise_all();
    record_profile(NULL);
}

/* NOLINTBEGIN(misc-unused-parameters): they only put `piece` in the fourth register. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int piece_atexit(void (*handler)(void), void *second, void *third, struct piece *piece) {
    return handlers_add_exit(owe_finalising(piece), (void (*)(void *))handler, NULL);
}

void piece_cxa_finalize(void *dso_handle, void *second, void *third, struct piece *piece) {
    if (dso_handle == piece->extras->dso_handle)
        handlers_finalise(piece);
    else
        __cxa_finalize(dso_handle);
}

int piece_cxa_atexit(void (*handler)(void *), void *argument, void *third, struct piece *piece) {
    return handlers_add_exit(owe_finalising(piece), handler, argument);
}

int piece_at_quick_exit(void (*handler)(void), void *second, void *third, struct piece *piece) {
    return handlers_add_quick_exit(owe_finalising(piece), handler);
}

/* Such a handler wants the exit status, so it cannot run sooner, and its module stays. */
int piece_on_exit(void (*handler)(int, void *), void *argument, void *third, struct piece *piece) {
    lock_and_hold(piece->module);
    return on_exit(handler, argument);
}

int piece_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), struct piece *piece) {
    return handlers_add_fork(owe_finalising(piece), (struct fork_handlers){prepare, parent, child}) ? ENOMEM : 0;
}

struct thread_exit {
    void (*handler)(void *);
    void *argument;
    struct thaw_module *module;
};

static void run_thread_exit(void *pending) {
    struct thread_exit copy = *(struct thread_exit *)pending;
    free(pending);
    copy.handler(copy.argument);
    lock_and_release(copy.module);
}

int piece_thread_atexit(void (*handler)(void *), void *argument, void *third, struct piece *piece) {
    struct thread_exit *pending = malloc(sizeof *pending);
    if (!pending)
        return -1;
    *pending = (struct thread_exit){handler, argument, piece->module};
    lock_and_hold(piece->module);
    return __cxa_thread_atexit_impl(run_thread_exit, pending, &__dso_handle);
}

/* Records whose code a key's destructor is. An unloaded module stays until its last such key is deleted. */
static void set_key_owner(pthread_key_t key, struct thaw_module *owner) {
    if (key >= PTHREAD_KEYS_MAX)
        return;
    loader_lock();
    struct thaw_module *former = key_owners[key];
    if ((key_owners[key] = owner))
        owner->key_count++;
    if (former && !--former->key_count && former->is_held_by_keys) {
        former->is_held_by_keys = false;
        module_release(former);
    }
    loader_unlock();
}

int piece_key_create(pthread_key_t *key, void (*destructor)(void *), void *third, struct piece *piece) {
    int error = pthread_key_create(key, destructor);
    if (!error)
        set_key_owner(*key, destructor ? piece->module : NULL);
    return error;
}

int piece_key_delete(pthread_key_t key) {
    set_key_owner(key, NULL);
    return pthread_key_delete(key);
}

int piece_tss_create(pthread_key_t *key, void (*destructor)(void *), void *third, struct piece *piece) {
    return piece_key_create(key, destructor, NULL, piece) ? thrd_error : thrd_success;
}

/* NOLINTEND(misc-unused-parameters) */
