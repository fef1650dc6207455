/* The tiers' two futex locks. A held lock stores its process's fork generation, so that a fork child finds it free. */
#include "jit/host/tiers/unit.h"

#include <linux/futex.h>
#include <signal.h>

static uint32_t tiers_owner, first_calls_owner;

static uint32_t this_process(void) {
    return pager_fork_generation() << 1 | 1;
}

static bool try_to_take(uint32_t *owner) {
    return __atomic_exchange_n(owner, this_process(), __ATOMIC_ACQUIRE) != this_process();
}

static void take(uint32_t *owner) {
    while (!try_to_take(owner))
        kernel(futex, owner, FUTEX_WAIT_PRIVATE, this_process());
}

static void give(uint32_t *owner) {
    __atomic_store_n(owner, 0, __ATOMIC_RELEASE);
    kernel(futex, owner, FUTEX_WAKE_PRIVATE, 1);
}

static void block_signals(uint64_t *mask) {
    const uint64_t all = UINT64_MAX;
    kernel(rt_sigprocmask, SIG_SETMASK, &all, mask, sizeof all);
}

static void restore_signals(const uint64_t *mask) {
    kernel(rt_sigprocmask, SIG_SETMASK, mask, 0, sizeof *mask);
}

void tiers_lock(uint64_t *mask) {
    block_signals(mask);
    take(&tiers_owner);
}

bool tiers_try_lock(uint64_t *mask) {
    block_signals(mask);
    bool is_taken = try_to_take(&tiers_owner);
    if (!is_taken)
        restore_signals(mask);
    return is_taken;
}

void tiers_unlock(const uint64_t *mask) {
    give(&tiers_owner);
    restore_signals(mask);
}

void tiers_leave(void) {
    give(&tiers_owner);
}

void tiers_return(void) {
    take(&tiers_owner);
}

void first_calls_lock(void) {
    tiers_leave();
    take(&first_calls_owner);
    tiers_return();
}

void first_calls_unlock(void) {
    give(&first_calls_owner);
}
