/*
 * Runs Thaw's own threads: the idle timer, the sampler and the control socket's server. Each starts only when its
 * feature is asked for. None may keep the process alive, so each polls pager_program_has_ended(). See pager.h.
 */
#include "pagein/call/lock.h"
#include "pagein/proof/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <thaw/thaw.h>

enum { SERVICE_LIMIT = 4 };

static void (*services[SERVICE_LIMIT])(void);
static int service_tids[SERVICE_LIMIT];

/* If this is the last thread, its return makes glibc call exit(), as the program's own last thread would have. */
static void *run_service(void *argument) {
    size_t slot = (size_t)argument;
    __atomic_store_n(&service_tids[slot], (int)kernel(gettid, 0), __ATOMIC_RELAXED);
    kernel(futex, &service_tids[slot], FUTEX_WAKE_PRIVATE, 1);
    services[slot]();
    __atomic_store_n(&service_tids[slot], 0, __ATOMIC_RELAXED);
    __atomic_store_n(&services[slot], NULL, __ATOMIC_RELEASE);
    return NULL;
}

static bool start_thread(size_t slot) {
    /* The new thread blocks every signal, so that it never takes one that is meant for the program. */
    sigset_t all_signals;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all_signals);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool started = !pthread_attr_setsigmask_np(&attributes, &all_signals) &&
                   !pthread_create(&thread, &attributes, run_service, (void *)slot);
    pthread_attr_destroy(&attributes);
    /* Under an older AddressSanitizer a thread allocates as it starts, and a fork() meanwhile would leave the child's
     * allocator locked. The wait has a limit, since a wrapper of pthread_create() may need a lock of the caller's. */
    if (started)
        kernel(futex, &service_tids[slot], FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_sec = 1});
    else
        __atomic_store_n(&services[slot], NULL, __ATOMIC_RELEASE);
    return started;
}

static void restart_in_child(void) {
    for (size_t slot = 0; slot < SERVICE_LIMIT; slot++) {
        service_tids[slot] = 0;
        if (services[slot])
            start_thread(slot);
    }
}

static void register_fork_handler(void) {
    pthread_atfork(NULL, NULL, restart_in_child);
}

int pager_start_service(void (*serve)(void)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    for (size_t slot = 0; slot < SERVICE_LIMIT; slot++) {
        void (*none)(void) = NULL;
        if (__atomic_compare_exchange_n(&services[slot], &none, serve, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
            return start_thread(slot) ? 0 : THAW_ENOMEM;
    }
    return THAW_ELIMIT;
}

static int64_t ask_threads(void *ended) {
    *(bool *)ended = threads_have_ended_except(service_tids, SERVICE_LIMIT);
    return 0;
}

bool pager_program_has_ended(void) {
    bool ended = false;
    run_locked(ask_threads, &ended);
    return ended;
}
