#include "pagein/hosted/idle.h"

#include "pagein/call/lock.h"
#include "pagein/evict/collect.h"
#include "pagein/evict/policy.h"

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
    if (!pager.options.idle_nanoseconds) {
        job->sleep = 0;
        __atomic_store_n(&is_running, false, __ATOMIC_SEQ_CST);
    }
    return 0;
}

static void serve_idle_timer(void) {
    struct idle_job job = {.last_tick = read_clock(CLOCK_MONOTONIC)};
    do {
        kernel(nanosleep, (&(struct timespec){0, job.sleep}));
        job.caller = (struct caller){.sp = (uintptr_t)__builtin_frame_address(0)};
        run_locked(idle_step, &job);
    } while (job.sleep && !pager_program_has_ended());
}

bool idle_thread_start(void) {
    if (__atomic_exchange_n(&is_running, true, __ATOMIC_SEQ_CST) || !pager_start_service(serve_idle_timer))
        return true;
    __atomic_store_n(&is_running, false, __ATOMIC_SEQ_CST);
    return false;
}
