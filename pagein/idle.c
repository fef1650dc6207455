#include "pagein/idle.h"

#include "pagein/collect.h"
#include "pagein/lock.h"
#include "pagein/policy.h"

#include <pthread.h>
#include <signal.h>

/* How long the process can outlive its program's last thread. */
enum { LONGEST_SLEEP = 200 * MILLISECOND };

static bool is_running;

struct idle_job {
    struct caller caller;
    int64_t last_tick;
    int64_t sleep; /* 0 ends the thread */
};

static int64_t idle_step(void *argument) {
    struct idle_job *job = argument;
    int64_t wait = collect_attend(&job->caller), now = read_clock(CLOCK_MONOTONIC);
    int64_t period = (int64_t)larger(pager.options.idle_nanoseconds / IDLE_TICKS, MILLISECOND);
    struct goal goal;
    if (!wait && now - job->last_tick >= period) {
        job->last_tick = now;
        if (policy_on_idle_tick(&goal))
            wait = collect(&job->caller, goal, true);
    }
    if (wait)
        return wait;
    job->sleep = (int64_t)smaller(LONGEST_SLEEP, larger((uint64_t)(job->last_tick + period - now), 1));
    if (!pager.options.idle_nanoseconds || threads_caller_is_last()) {
        job->sleep = 0;
        __atomic_store_n(&is_running, false, __ATOMIC_SEQ_CST);
    }
    return 0;
}

/* If it is the last thread, its return makes glibc call exit(), as the program's own last thread would have. */
static void *run_idle_thread(void *unused) {
    struct idle_job job = {.last_tick = read_clock(CLOCK_MONOTONIC)};
    do {
        kernel(nanosleep, (&(struct timespec){0, job.sleep}));
        job.caller = (struct caller){.sp = (uintptr_t)__builtin_frame_address(0)};
        run_locked(idle_step, &job);
    } while (job.sleep);
    return unused;
}

static void restart_in_child(void) {
    if (__atomic_exchange_n(&is_running, false, __ATOMIC_SEQ_CST))
        idle_thread_start();
}

static void register_fork_handler(void) {
    pthread_atfork(NULL, NULL, restart_in_child);
}

bool idle_thread_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (__atomic_exchange_n(&is_running, true, __ATOMIC_SEQ_CST))
        return true;
    pthread_once(&once, register_fork_handler);

    /* It must never be the thread that takes one of the program's signals. */
    sigset_t all_signals;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all_signals);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool started = !pthread_attr_setsigmask_np(&attributes, &all_signals) &&
                   !pthread_create(&thread, &attributes, run_idle_thread, NULL);
    pthread_attr_destroy(&attributes);
    if (!started)
        __atomic_store_n(&is_running, false, __ATOMIC_SEQ_CST);
    return started;
}
