/* Compiled with -mgeneral-regs-only: this runs before the caller's vector registers are saved. */
#include "pagein/lock.h"

#include "pagein/state.h"
#include "pagein/threads.h"
#include "pagein/writer.h"

#include <cpuid.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>

enum { UNLOCKED, LOCKED, CONTENDED };

static union {
    struct {
        uint32_t lock;
        uint32_t wakeups;
        bool is_this_process;
    };
    uint8_t page[PAGE];
} wiped_on_fork __attribute__((aligned(PAGE)));

static bool is_prepared;
static uint8_t private_stack[16 * PAGE] __attribute__((aligned(PAGE)));

/* For trampoline.S. A mask of 0 means that the CPU has only FXSAVE. */
uint32_t vector_state_mask, vector_state_size;

int64_t call_on_stack(job_step *step, void *job, void *stack_top);

static void measure_vector_state(void) {
    /* x87, SSE, AVX, AVX-512 and APX: all that compiled code or zlib might change. */
    enum { WANTED = 0xe7 | 1 << 19, LEGACY_AND_HEADER = 576 };
    unsigned size = LEGACY_AND_HEADER, mask = 0, a, b, c, d;
    __cpuid(1, a, b, c, d);
    if (c & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(mask), "=d"(d) : "c"(0));
    mask &= WANTED;
    /* Components lie in order, and under a hypervisor each cpuid is slow. */
    if (mask > 3) {
        __cpuid_count(0xd, 31 - __builtin_clz(mask & 0xff), a, b, c, d);
        size = (unsigned)larger(size, a + b);
    }
    if (mask >> 19) {
        __cpuid_count(0xd, 19, a, b, c, d);
        size = (unsigned)larger(size, a + b);
    }
    vector_state_mask = mask;
    vector_state_size = size;
}

/* Threads may race here: all of them store the same values. */
static void prepare(void) {
    measure_vector_state();
    kernel(madvise, &wiped_on_fork, PAGE, MADV_WIPEONFORK);
    __atomic_store_n(&is_prepared, true, __ATOMIC_RELEASE);
}

static void acquire(void) {
    uint32_t expected = UNLOCKED;
    if (__atomic_compare_exchange_n(&wiped_on_fork.lock, &expected, LOCKED, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    while (__atomic_exchange_n(&wiped_on_fork.lock, CONTENDED, __ATOMIC_ACQUIRE) != UNLOCKED)
        kernel(futex, &wiped_on_fork.lock, FUTEX_WAIT_PRIVATE, CONTENDED);
}

static void release(void) {
    if (__atomic_exchange_n(&wiped_on_fork.lock, UNLOCKED, __ATOMIC_RELEASE) == CONTENDED)
        kernel(futex, &wiped_on_fork.lock, FUTEX_WAKE_PRIVATE, 1);
}

struct call {
    job_step *step;
    void *job;
};

static int64_t run_step(void *argument) {
    const struct call *call = argument;
    if (!wiped_on_fork.is_this_process) {
        pager.fork_generation++;
        pager.roll_call = (struct roll_call){0};
        threads_forget_all();
        writer_recover_from_fork();
        __atomic_store_n(&wiped_on_fork.is_this_process, true, __ATOMIC_RELEASE);
    }
    int64_t wait = call->step(call->job);
    writer_finish();
    return wait;
}

void run_locked(job_step *step, void *job) {
    uint64_t all_signals = UINT64_MAX, mask = 0;
    kernel(rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
    if (!__atomic_load_n(&is_prepared, __ATOMIC_ACQUIRE))
        prepare();
    for (struct call call = {step, job};;) {
        acquire();
        int64_t wait = call_on_stack(run_step, &call, private_stack + sizeof private_stack);
        uint32_t wakeups = wiped_on_fork.wakeups;
        release();
        if (!wait)
            break;
        struct timespec timeout = {wait / SECOND, wait % SECOND};
        kernel(futex, &wiped_on_fork.wakeups, FUTEX_WAIT_PRIVATE, wakeups, &timeout);
    }
    kernel(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

void wake_waiting_jobs(void) {
    __atomic_add_fetch(&wiped_on_fork.wakeups, 1, __ATOMIC_RELAXED);
    kernel(futex, &wiped_on_fork.wakeups, FUTEX_WAKE_PRIVATE, INT_MAX);
}

struct span private_stack_span(void) {
    return (struct span){(uintptr_t)private_stack, (uintptr_t)private_stack + sizeof private_stack};
}

static int64_t do_nothing(void *job) {
    (void)job;
    return 0;
}

uint32_t pager_fork_generation(void) {
    if (!__atomic_load_n(&wiped_on_fork.is_this_process, __ATOMIC_ACQUIRE))
        run_locked(do_nothing, NULL);
    return pager.fork_generation;
}
