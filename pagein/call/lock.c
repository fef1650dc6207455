/* Compiled with -mgeneral-regs-only: this runs before the caller's vector registers are saved. */
#include "pagein/call/lock.h"

#include "pagein/call/relro.h"
#include "pagein/proof/proof.h"
#include "pagein/zone/writer.h"

#include <cpuid.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/single_threaded.h>

/* The lock holds its owner's id if that task can be killed alone, as a vfork child can, and otherwise ANY_THREAD. */
enum { UNLOCKED = 0, ANY_THREAD = FUTEX_TID_MASK };

/* A task that is killed wakes nobody, so waiters look again this often. They seldom do while a thread owns the lock: it
 * may be making a proof, which is exact only if they stay asleep. */
enum { OWNER_CHECK_NS = 10 * MILLISECOND, THREAD_OWNER_CHECK_NS = SECOND - 1 };

union claim {
    struct {
        uint32_t lock;
        uint32_t process; /* whose memory this is; stays 0 where the kernel wipes the page */
    };
    uint64_t both;
};

static union {
    struct {
        union claim claim;
        uint32_t wakeups;
        uint32_t known_process; /* one more than the `process` that has been given a fork generation */
        bool was_abandoned;     /* the lock's last owner did not finish its job */
    };
    uint8_t page[PAGE];
} wiped_on_fork __attribute__((aligned(PAGE)));

static bool is_prepared, kernel_wipes;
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

/* Emulators and sandboxes may report success for advice that they ignore. Those accept an impossible address too. */
static bool ask_for_wipe(void) {
    return !kernel(madvise, &wiped_on_fork, PAGE, MADV_WIPEONFORK) &&
           kernel(madvise, -2L * PAGE, PAGE, MADV_WIPEONFORK) < 0;
}

/* Threads may race here: all of them store the same values. */
static void prepare(void) {
    measure_vector_state();
    kernel_wipes = ask_for_wipe();
    __atomic_store_n(&is_prepared, true, __ATOMIC_RELEASE);
}

/* ---- Who is calling ---- */

/* Changes nothing. Gives 0 if no other task uses this memory, -EINVAL if one does, or a sandbox's error. */
static long ask_if_alone(void) {
    return kernel(unshare, CLONE_VM);
}

/* glibc gives each of its threads a robust list, and the kernel gives none to a task from vfork() or clone(). */
static bool is_glibc_thread(void) {
    uintptr_t head = 0;
    size_t size;
    return !kernel(get_robust_list, 0, &head, &size) && head;
}

enum company { UNKNOWN, ALONE, ACCOMPANIED };

/* Of the task that holds the lock. */
static enum company owners_company;

/* glibc does not know of tasks from vfork() or clone(). Where a sandbox refuses to tell, its word has to do. */
static enum company find_company(void) {
    long answer = __libc_single_threaded ? ask_if_alone() : -EINVAL;
    return !answer || (answer != -EINVAL && is_glibc_thread()) ? ALONE : ACCOMPANIED;
}

bool caller_is_alone(void) {
    if (owners_company == UNKNOWN)
        owners_company = find_company();
    return owners_company == ALONE;
}

/* A child in a new PID namespace and its parent would misread each other's ids. */
static bool has_foreign_parent(void) {
    return !kernel(getppid, 0);
}

struct visit {
    job_step *step;
    void *job;
    uint32_t owner; /* what it puts in the lock */
    enum company company;
};

/* Does the kernel's part where that does not wipe the page. A vfork child has a new id too, but the same memory. */
static void notice_fork(void) {
    union claim fresh = {.lock = UNLOCKED, .process = (uint32_t)kernel(getpid, 0)};
    union claim seen = {.both = __atomic_load_n(&wiped_on_fork.claim.both, __ATOMIC_ACQUIRE)};
    if (seen.process == fresh.process ||
        (seen.process && seen.process == kernel(getppid, 0) && !is_glibc_thread() && ask_if_alone()))
        return;
    while (seen.process != fresh.process &&
           !__atomic_compare_exchange_n(&wiped_on_fork.claim.both, &seen.both, fresh.both, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
    }
}

/* ---- The lock ---- */

/* kill() would count a child that has not been waited for as alive. A futex that names the task as its owner does not.
 * If the id has become the caller's own, the answer is EDEADLK. */
static bool has_exited(uint32_t tid) {
    long answer = kernel(futex, &tid, FUTEX_TRYLOCK_PI_PRIVATE);
    return answer == -ESRCH || answer == -EDEADLK;
}

static bool swap_lock(uint32_t from, uint32_t to) {
    return __atomic_compare_exchange_n(&wiped_on_fork.claim.lock, &from, to, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static void acquire(const struct visit *visit) {
    if (swap_lock(UNLOCKED, visit->owner))
        return;
    for (;;) {
        uint32_t seen = __atomic_load_n(&wiped_on_fork.claim.lock, __ATOMIC_RELAXED), owner = seen & FUTEX_TID_MASK;
        bool is_abandoned =
            owner && owner != ANY_THREAD && (is_glibc_thread() || !has_foreign_parent()) && has_exited(owner);
        if (owner && !is_abandoned) {
            if (swap_lock(seen, seen | FUTEX_WAITERS))
                kernel(futex, &wiped_on_fork.claim.lock, FUTEX_WAIT_PRIVATE, seen | FUTEX_WAITERS,
                       &(struct timespec){.tv_nsec = owner == ANY_THREAD ? THREAD_OWNER_CHECK_NS : OWNER_CHECK_NS});
        } else if (swap_lock(seen, visit->owner | FUTEX_WAITERS)) {
            wiped_on_fork.was_abandoned |= is_abandoned;
            return;
        }
    }
}

static void release(void) {
    if (__atomic_exchange_n(&wiped_on_fork.claim.lock, UNLOCKED, __ATOMIC_RELEASE) & FUTEX_WAITERS)
        kernel(futex, &wiped_on_fork.claim.lock, FUTEX_WAKE_PRIVATE, 1);
}

static bool is_known_process(void) {
    return __atomic_load_n(&wiped_on_fork.known_process, __ATOMIC_ACQUIRE) == wiped_on_fork.claim.process + 1;
}

/* A fork and a killed owner leave the same thing behind: a prefix of one job's stores. */
static void recover(void) {
    pager.fork_generation += !is_known_process();
    pager.roll_call = (struct roll_call){0};
    proof_forget_after_fork();
    writer_recover();
    wiped_on_fork.was_abandoned = false;
    __atomic_store_n(&wiped_on_fork.known_process, wiped_on_fork.claim.process + 1, __ATOMIC_RELEASE);
}

static int64_t run_step(void *argument) {
    const struct visit *visit = argument;
    if (!is_known_process() || wiped_on_fork.was_abandoned)
        recover();
    owners_company = visit->company;
    int64_t wait = visit->step(visit->job);
    writer_finish();
    relro_restore();
    return wait;
}

static void identify_caller(struct visit *visit) {
    visit->company = find_company();
    if (visit->company != ALONE && !is_glibc_thread() && !has_foreign_parent())
        visit->owner = (uint32_t)kernel(gettid, 0);
}

static void run(job_step *step, void *job, bool may_be_killed) {
    uint64_t all_signals = UINT64_MAX, mask = 0;
    kernel(rt_sigprocmask, SIG_SETMASK, &all_signals, &mask, sizeof mask);
    if (!__atomic_load_n(&is_prepared, __ATOMIC_ACQUIRE))
        prepare();
    if (!kernel_wipes)
        notice_fork();
    struct visit visit = {step, job, ANY_THREAD, UNKNOWN};
    if (may_be_killed)
        identify_caller(&visit);
    for (;;) {
        acquire(&visit);
        int64_t wait = call_on_stack(run_step, &visit, private_stack + sizeof private_stack);
        uint32_t wakeups = wiped_on_fork.wakeups;
        release();
        if (!wait)
            break;
        struct timespec timeout = {wait / SECOND, wait % SECOND};
        kernel(futex, &wiped_on_fork.wakeups, FUTEX_WAIT_PRIVATE, wakeups, &timeout);
    }
    kernel(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

void run_locked(job_step *step, void *job) {
    run(step, job, false);
}

void run_locked_from_any_task(job_step *step, void *job) {
    run(step, job, true);
}

void wake_waiting_jobs(void) {
    __atomic_add_fetch(&wiped_on_fork.wakeups, 1, __ATOMIC_RELAXED);
    kernel(futex, &wiped_on_fork.wakeups, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool is_lock_futex(uintptr_t address) {
    return address == (uintptr_t)&wiped_on_fork.claim.lock;
}

struct span private_stack_span(void) {
    return (struct span){(uintptr_t)private_stack, (uintptr_t)private_stack + sizeof private_stack};
}

static int64_t do_nothing(void *job) {
    (void)job;
    return 0;
}

uint32_t pager_fork_generation(void) {
    if (!is_known_process() || (!kernel_wipes && wiped_on_fork.claim.process != kernel(getpid, 0)))
        run_locked(do_nothing, NULL);
    return pager.fork_generation;
}
