#include "pagein/threads.h"

#include "pagein/proc.h"
#include "pagein/race.h"
#include "pagein/scan.h"
#include "pagein/signs.h"
#include "pagein/stacks.h"

enum { LISTING_ATTEMPTS = 4 };

/* A thread that computes for this long with every entry armed is not about to call a method. */
#define PATIENCE MILLISECOND

struct thread {
    int tid;
    bool is_listed, is_awaited;
    uint64_t checked_epoch;
    uint64_t awaited_epoch;
    int64_t awaited_cpu_time; /* when it was first found running in that epoch */
    uint64_t run_count;       /* when it was found blocked; 0 if it needs no second look */
    uintptr_t parked_sp;
    struct home home;
};

/* By id. A record that outlives its thread does no harm: whichever thread takes the id starts after the check. */
static struct thread *threads;
static size_t thread_count, thread_capacity, awaited_count;

void threads_forget_all(void) {
    /* The array may have been halfway through growing, so it is left to leak. */
    threads = NULL;
    thread_count = thread_capacity = awaited_count = 0;
}

static bool make_room(void) {
    size_t capacity = larger(2 * thread_capacity, 4);
    struct thread *grown = heap_allocate(capacity * sizeof *grown);
    if (!grown)
        return false;
    if (threads)
        __builtin_memcpy(grown, threads, thread_count * sizeof *threads);
    heap_release(threads, thread_capacity * sizeof *threads);
    threads = grown;
    thread_capacity = capacity;
    return true;
}

/* Valid until the next call. NULL if memory ran out. */
static struct thread *record_of(int tid) {
    size_t low = 0;
    for (size_t high = thread_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (threads[middle].tid == tid)
            return &threads[middle];
        if (threads[middle].tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    if (thread_count == thread_capacity && !make_room())
        return NULL;
    __builtin_memmove(&threads[low + 1], &threads[low], (thread_count++ - low) * sizeof *threads);
    threads[low] = (struct thread){.tid = tid};
    return &threads[low];
}

static void set_awaited(struct thread *thread, bool awaited) {
    awaited_count += (size_t)awaited - (size_t)thread->is_awaited;
    thread->is_awaited = awaited;
}

bool threads_have_arrived(void) {
    return !awaited_count;
}

bool threads_must_be_still(void) {
    return stacks_can_be_anywhere() || stacks_are_registered();
}

/* ---- The list ---- */

static bool add_to_list(int tid) {
    if (race_hook(RACE_THREAD_LISTED, tid))
        return true;
    struct thread *thread = record_of(tid);
    if (thread)
        thread->is_listed = true;
    return thread;
}

/* Threads that existed before the count was taken and still do are all the threads that there were at that moment. */
static bool list_is_complete(void) {
    if (proc_thread_count() != thread_count)
        return false;
    for (size_t i = 0; thread_count > 1 && i < thread_count; i++)
        if (proc_thread_cpu_time(threads[i].tid) < 0)
            return false;
    return true;
}

/* Leaves a record for each listed thread. Those of threads that the listing missed stay only if they are parked. */
static bool read_list(int caller, bool is_alone) {
    for (size_t i = 0; i < thread_count; i++)
        threads[i].is_listed = threads[i].tid == caller || threads[i].parked_sp;
    if (!is_alone && !proc_each_thread(add_to_list))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < thread_count; i++) {
        if (threads[i].is_listed)
            threads[kept++] = threads[i];
        else
            set_awaited(&threads[i], false);
    }
    thread_count = kept;
    return true;
}

static enum keep_reason list_threads(int caller) {
    for (int attempt = 0; attempt < LISTING_ATTEMPTS; attempt++) {
        size_t count = proc_thread_count();
        if (!count || !read_list(caller, count == 1))
            return KEEP_thread_list;
        if (count == 1 || list_is_complete())
            return KEEP_NOTHING;
    }
    return KEEP_thread_running; /* something is starting threads as fast as they can be listed */
}

static bool is_among(int tid, const int *tids, size_t count) {
    while (count && tids[count - 1] != tid)
        count--;
    return count;
}

bool threads_have_ended_except(const int *tids, size_t count) {
    int caller = (int)kernel(gettid, 0), first = (int)kernel(getpid, 0);
    if (proc_thread_robust_list(first) || !record_of(caller))
        return false;
    enum keep_reason obstacle = list_threads(caller);
    for (size_t i = 0; !obstacle && i < thread_count; i++)
        if (!is_among(threads[i].tid, tids, count) && !proc_thread_is_inert(threads[i].tid))
            return false;
    return obstacle != KEEP_thread_running;
}

/* ---- One thread ---- */

static bool scan_thread(struct thread *thread, uintptr_t robust_list, uintptr_t sp, bool is_frozen) {
    return stacks_can_be_anywhere() || stacks_scan_thread(&thread->home, thread->tid, robust_list, sp, is_frozen);
}

static bool did_not_run(const struct thread *thread) {
    return !thread->run_count || proc_thread_run_count(thread->tid) == thread->run_count;
}

static enum keep_reason check_blocked(struct thread *thread) {
    struct system_call call;
    uintptr_t robust_list = proc_thread_robust_list(thread->tid);
    if (!robust_list && proc_thread_is_inert(thread->tid))
        return KEEP_NOTHING;
    uint64_t run_count = proc_thread_run_count(thread->tid);
    enum thread_activity activity = proc_thread_activity(thread->tid, &call);
    if (activity == THREAD_RUNNING)
        return KEEP_thread_running;
    if (activity == THREAD_UNREADABLE)
        return proc_thread_cpu_time(thread->tid) < 0 ? KEEP_NOTHING : KEEP_thread_unreadable;
    /* Its child runs in this memory, on a stack that no list shows. */
    if (call.number == SYS_clone || call.number == SYS_clone3 || call.number == SYS_vfork)
        return KEEP_thread_cloning;
    /* A thread that has only just started had neither a moment ago. */
    if (!robust_list)
        return proc_thread_robust_list(thread->tid) ? KEEP_thread_running : KEEP_thread_foreign;
    if (!run_count)
        return proc_thread_run_count(thread->tid) ? KEEP_thread_running : KEEP_thread_unreadable;

    race_hook(RACE_THREAD_OBSERVED, thread->tid);
    thread->run_count = run_count;
    scan_word(call.pc);
    bool scanned = scan_thread(thread, robust_list, call.sp, false);
    return !did_not_run(thread) ? KEEP_thread_running : scanned ? KEEP_NOTHING : KEEP_thread_unreadable;
}

static enum keep_reason check_thread(struct thread *thread, const struct caller *caller) {
    uintptr_t sp = thread->tid == caller->tid ? caller->sp : thread->parked_sp;
    thread->run_count = 0;
    enum keep_reason obstacle = !sp ? check_blocked(thread)
                                : scan_thread(thread, proc_thread_robust_list(thread->tid), sp, true)
                                    ? KEEP_NOTHING
                                    : KEEP_thread_unreadable;
    if (!obstacle && !threads_must_be_still())
        thread->checked_epoch = pager.epoch;
    return obstacle;
}

/* NULL for a vfork child, which has no robust list, and would take its parent's threads for gone. */
static struct thread *record_of_caller(struct caller *caller) {
    if (!caller->tid && proc_thread_robust_list(0))
        caller->tid = (int)kernel(gettid, 0);
    return caller->tid ? record_of(caller->tid) : NULL;
}

bool threads_check_in(struct caller *caller) {
    struct thread *thread = record_of_caller(caller);
    if (!thread)
        return false;
    set_awaited(thread, false);
    if (thread->checked_epoch < pager.epoch && !threads_must_be_still())
        check_thread(thread, caller);
    return true;
}

void threads_park(struct caller *caller, bool parked) {
    struct thread *thread = record_of_caller(caller);
    if (thread)
        thread->parked_sp = parked ? caller->sp : 0;
    caller->is_parked = parked;
}

/* ---- All of them ---- */

static bool may_arrive_soon(struct thread *thread) {
    int64_t cpu_time = proc_thread_cpu_time(thread->tid);
    if (thread->awaited_epoch != pager.epoch) {
        thread->awaited_epoch = pager.epoch;
        thread->awaited_cpu_time = cpu_time;
    }
    return cpu_time - thread->awaited_cpu_time < PATIENCE;
}

static void note_obstacle(struct proof *proof, enum keep_reason obstacle, struct thread *thread) {
    /* A thread whose state is hidden, as after setuid(), may well be running too. */
    bool may_arrive = obstacle == KEEP_thread_running || obstacle == KEEP_thread_unreadable;
    if (thread) {
        set_awaited(thread, may_arrive);
        may_arrive = may_arrive && !thread->parked_sp && may_arrive_soon(thread);
    }
    if (obstacle && (!proof->obstacle || (proof->waiting_may_help && !may_arrive)))
        *proof = (struct proof){proof->epoch, obstacle, thread ? thread->tid : 0, may_arrive};
}

static struct proof prove_one_by_one(const struct caller *caller) {
    struct proof proof = {.epoch = pager.epoch};
    for (struct thread *thread = threads; thread < threads + thread_count; thread++) {
        note_obstacle(&proof, thread->checked_epoch < pager.epoch ? check_thread(thread, caller) : KEEP_NOTHING,
                      thread);
        proof.epoch = smaller(proof.epoch, thread->checked_epoch);
    }
    /* A retired module's entries are not armed, so a thread that began after the listing could have entered it. */
    if (pager.retired && thread_count > 1 && !list_is_complete()) {
        note_obstacle(&proof, KEEP_thread_running, NULL);
        proof.epoch = 0;
    }
    return proof;
}

static struct proof prove_all_at_once(const struct caller *caller) {
    struct proof proof = {0};
    for (struct thread *thread = threads; thread < threads + thread_count; thread++)
        note_obstacle(&proof, check_thread(thread, caller), thread);
    if (proof.obstacle)
        return proof;
    if (!(stacks_can_be_anywhere() ? scan_writable_memory() : stacks_scan_registered()))
        note_obstacle(&proof, KEEP_memory_scan, NULL);
    for (struct thread *thread = threads; thread < threads + thread_count; thread++)
        if (!did_not_run(thread))
            note_obstacle(&proof, KEEP_thread_running, thread);
    if (!list_is_complete())
        note_obstacle(&proof, KEEP_thread_running, NULL);
    proof.epoch = proof.obstacle ? 0 : pager.epoch;
    return proof;
}

struct proof threads_prove(struct caller *caller) {
    struct proof proof = {0};
    note_obstacle(&proof, record_of_caller(caller) ? list_threads(caller->tid) : KEEP_thread_foreign, NULL);
    if (proof.obstacle)
        return proof;
    if (!threads_must_be_still())
        proof = prove_one_by_one(caller);
    /* That may have found a thread on a fiber. */
    return threads_must_be_still() ? prove_all_at_once(caller) : proof;
}
