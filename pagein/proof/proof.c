/*
 * Takes a proof through its parts (see proof.h), for collect.c. A scan that sees a body keeps it, by moving its
 * `proof_epoch` past this proof's. Success only raises `pager.proved_epoch`; nothing is freed here.
 */
#include "pagein/proof/proof.h"

#include "pagein/call/cells.h"
#include "pagein/call/method.h"
#include "pagein/evict/pacing.h"
#include "pagein/proof/forked_scan.h"
#include "pagein/proof/loans.h"
#include "pagein/proof/memory_scan.h"
#include "pagein/proof/race.h"
#include "pagein/proof/stacks.h"
#include "pagein/proof/uninherited.h"
#include "pagein/sys/descriptors.h"
#include "pagein/sys/proc.h"

/* A direct scan, made in this process, is wasted if a thread runs meanwhile. After this many, a proof stops waiting for
 * the threads to be still. */
enum { DIRECT_SCAN_ATTEMPTS = 2 };

static struct {
    bool is_under_way;
    bool has_tried_hold;
    unsigned direct_scans;
    uintptr_t probe_page;       /* the kernel's uretprobe page, as the thread checks knew it */
    uint64_t unconfirmed_epoch; /* of the last proof that was not exact */
} proof;

struct step {
    struct caller *caller;
    struct means means;
    enum hold hold;
    enum sharing sharing; /* of the memory with another process; the kernel tells only a process with one thread */
    struct obstacle obstacle;
};

bool proof_is_under_way(void) {
    return proof.is_under_way;
}

void proof_begin(void) {
    /* A call between a retired module's methods, even held ones, must show: a tail call leaves no return address. */
    FOR_EACH_RETIRED_TABLE (leader, table)
        for (struct method *method = heap_at(table->methods); method; method = heap_at(method->next))
            if (!debugger_holds_bodies())
                method_force_arm(method);
    /* The barrier: a thread that is seen blocked from here on will find the entries armed when it wakes. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    pager.epoch++;
    pager.stats.collections++;
    proof.is_under_way = true;
    proof.has_tried_hold = false;
    proof.direct_scans = 0;
    proof.probe_page = probe_page().start;
    loans_clear();
    pacing_note_beginning();
}

static struct obstacle end_with(enum keep_reason reason) {
    proof.is_under_way = false;
    threads_end_checks();
    return (struct obstacle){.reason = reason};
}

/* Keeps the bodies of every module that was loaded by `epoch`. A uretprobe hides a return address from that time, which
 * could lead into any of them. */
static void keep_all_as_old_as(uint64_t epoch) {
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space)
            if (awaits_proof(method) && table_of(method)->birth_epoch <= epoch)
                keep_method(method);
}

/* Ends a proof whose scans are complete. An inexact one proves only the epoch of the proof before it. */
static struct obstacle succeed(bool is_exact) {
    struct blind_spots blind_spots = threads_blind_spots();
    loans_keep_lenders();
    bool keeps_uninherited = uninherited_settle(is_exact);
    if (blind_spots.hidden_epoch)
        keep_system_callers(blind_spots.hidden_epoch);
    if (blind_spots.probed_epoch)
        keep_all_as_old_as(blind_spots.probed_epoch);
    pager.proved_epoch = larger(pager.proved_epoch, is_exact ? pager.epoch : proof.unconfirmed_epoch);
    proof.unconfirmed_epoch = pager.epoch;
    /* What is only doubted must go on counting as fresh garbage, so that the next proofs come in time. */
    if (!keeps_uninherited)
        pacing_note_success(is_exact);
    return end_with(blind_spots.probed_epoch ? KEEP_return_probe
                    : is_exact               ? KEEP_NOTHING
                    : keeps_uninherited      ? KEEP_uninherited_stack
                                             : KEEP_second_proof);
}

static struct obstacle continue_forked_scan(void) {
    enum forked_scan_state state = forked_scan_continue();
    if (state == FORKED_SCAN_GOES_ON)
        return (struct obstacle){.reason = KEEP_proof_under_way};
    return state == FORKED_SCAN_FAILED ? end_with(KEEP_memory_scan) : succeed(state == FORKED_SCAN_EXACT);
}

/* Whether the scan is to tell dead frames from live ones. Stale return addresses keep a few bodies for a while, which
 * does no harm to a budget, but would hold up a whole retired module. */
static bool needs_precision(struct means means, size_t size) {
    return means.is_thorough || (pager.retired && size <= QUICK_SCAN_SIZE);
}

static enum keep_reason scan_directly(const struct step *step, size_t byte_limit) {
    if (!threads_are_still(step->caller))
        return KEEP_threads_moving;
    struct memory_scan scan = {.reader = {.byte_limit = byte_limit, .is_alone = threads_are_one()},
                               .is_precise = needs_precision(step->means, pacing_scan_size()),
                               .caller = step->caller};
    proof.direct_scans++;
    pager.stats.memory_scans++;
    race_hook(RACE_MEMORY_SCAN, 0);
    bool is_complete = scan_memory(&scan, ALL_MEMORY);
    pacing_note_scan(scan.reader.bytes_read);
    return !is_complete ? KEEP_memory_scan : threads_are_still(step->caller) ? KEEP_NOTHING : KEEP_threads_moving;
}

/* A hold that could interrupt and has failed only ran out of time. It is tried again, until the proof is urgent. */
static bool may_fork_unheld(const struct step *step) {
    return proof.has_tried_hold && (!step->means.may_interrupt || step->means.is_thorough);
}

static struct obstacle scan_all_memory(const struct step *step) {
    /* A thread that is alone and has asked for this holds up nobody else, however long it takes. */
    bool is_unhurried = step->means.is_thorough && threads_are_one();
    bool is_quick = pacing_scan_size() <= QUICK_SCAN_SIZE;
    enum keep_reason reason = KEEP_memory_scan;
    if ((is_quick || is_unhurried) && !(reason = scan_directly(step, is_unhurried ? 0 : 2 * QUICK_SCAN_SIZE)))
        return succeed(true);
    if (reason == KEEP_threads_moving && step->hold == HOLD_ALL && proof.direct_scans < DIRECT_SCAN_ATTEMPTS)
        return (struct obstacle){.reason = reason, .waiting_may_help = true};
    if (step->means.may_fork && step->hold == HOLD_NONE && !may_fork_unheld(step) && !threads_are_still(step->caller))
        return (struct obstacle){.reason = KEEP_threads_moving, .waiting_may_help = true, .needs_hold = true};
    if (step->means.may_fork && forked_scan_start(step->caller, needs_precision(step->means, pacing_scan_size()))) {
        pager.stats.memory_scans++;
        return (struct obstacle){.reason = KEEP_proof_under_way};
    }
    if (step->means.is_thorough && !is_quick && !is_unhurried && !(reason = scan_directly(step, 0)))
        return succeed(true);
    return end_with(reason);
}

/* With THAW_STACKS=threads the host has said where its fibers are, and their stacks stay where they are. */
static struct obstacle scan_registered_stacks(const struct step *step) {
    if (!stacks_are_registered())
        return succeed(true);
    return stacks_scan_registered() ? succeed(threads_are_still(step->caller)) : end_with(KEEP_memory_scan);
}

/* A large scan is forked, and so slow to start that a thread which wakes now and then will do so in any case. */
static enum hold useful_hold(const struct step *step) {
    if (pager.options.stacks == STACKS_THREADS)
        return stacks_are_registered() ? step->hold : HOLD_NONE;
    bool is_worth_all = pacing_scan_size() <= QUICK_SCAN_SIZE || step->means.is_thorough;
    return is_worth_all ? step->hold : smaller(step->hold, HOLD_BUSY);
}

static struct obstacle check_and_scan(const struct step *step) {
    pacing_measure_memory(NULL);
    if (!step->means.may_be_large && pacing_scan_size() > QUICK_SCAN_SIZE)
        return end_with(KEEP_too_little);
    proof.has_tried_hold |= step->hold != HOLD_NONE;
    struct obstacle obstacle = threads_check_all(step->caller, step->means, useful_hold(step));
    if (!obstacle.reason && step->sharing != SHARING_NONE)
        obstacle = threads_check_strays(step->caller, step->means);
    if (obstacle.reason)
        return obstacle;
    if (step->sharing == SHARING_CERTAIN && !threads_include_a_process())
        return end_with(KEEP_thread_foreign);
    if (!mappings_read(false))
        return end_with(KEEP_memory_scan);
    /* The first uretprobe has just shown up. The thread checks could not recognise its address, so they are
     * repeated. */
    if (probe_page().start != proof.probe_page) {
        proof.probe_page = probe_page().start;
        threads_end_checks();
        return check_and_scan(step);
    }
    return pager.options.stacks == STACKS_THREADS ? scan_registered_stacks(step) : scan_all_memory(step);
}

static void take_step(void *argument) {
    struct step *step = argument;
    step->obstacle = forked_scan_is_under_way() ? continue_forked_scan() : check_and_scan(step);
}

struct obstacle proof_advance(struct caller *caller, struct means means, enum hold hold) {
    if (!threads_can_lead(caller))
        return (struct obstacle){.reason = KEEP_thread_foreign};
    if (forked_scan_is_under_way() && !forked_scan_child_has_ended())
        return (struct obstacle){.reason = KEEP_proof_under_way};
    /* This has to be asked before the thread with the private descriptors starts. */
    enum sharing sharing = proc_thread_count() == 1 ? proc_memory_sharing() : SHARING_UNKNOWN;
    struct step step = {caller, means, hold, sharing, .obstacle.reason = KEEP_thread_list};
    int64_t before = read_clock(CLOCK_THREAD_CPUTIME_ID), before_aside = private_threads_cpu_time();
    int64_t began = read_clock(CLOCK_MONOTONIC);
    bool was_forked = forked_scan_is_under_way();
    /* Parked threads use no descriptors, and starting a thread is slow on a busy machine. */
    with_private_descriptors_unless(threads_are_all_parked(), take_step, &step);
    int64_t aside = private_threads_cpu_time() - before_aside;
    int64_t cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID) - before + aside;
    pager.stats.proof_nanoseconds += (uint64_t)cpu_time;
    /* On a busy machine, the wait for another thread to get a CPU is most of what the program pays. */
    pacing_note_cost(aside ? read_clock(CLOCK_MONOTONIC) - began : cpu_time, !was_forked && forked_scan_is_under_way());
    return step.obstacle;
}

void proof_forget_after_fork(void) {
    proof.is_under_way = false;
    mappings = (struct list){0};
    descriptors_forget_after_fork();
    forked_scan_forget_after_fork();
    loans_forget_after_fork();
    if (pager.epoch) /* its code is to stay out of memory until there is a proof: see optional.ld */
        uninherited_forget_after_fork();
    stacks_expect_changes();
    threads_forget_after_fork();
}
