#include "pagein/proof/interrupt.h"

#include "pagein/call/lock.h"
#include "pagein/evict/collect.h"
#include "pagein/sys/proc.h"
#include "pagein/sys/text.h"
#include "pagein/sys/valgrind.h"

#include <signal.h>
#include <sys/utsname.h>

enum { SIGSETXID = 33 };

typedef void handler(int number, siginfo_t *information, void *context);

/* As the system call takes it. */
struct action {
    handler *handle;
    uint64_t flags, restorer, mask;
};

static handler *glibcs_handler;

static int64_t attend(void *caller) {
    return collect_attend(caller);
}

/* The signal frame, with all of the thread's registers, lies just above this function's. */
static void answer(int number, siginfo_t *information, void *context) {
    if (information->si_code == SI_TIMER)
        run_locked(attend, &(struct caller){.sp = (uintptr_t)context});
    else
        glibcs_handler(number, information, context);
}

/* Before Linux 5.9 the timer fires inside the tick, which can end a system call that is about to block. */
static bool timers_wait_for_user_mode(void) {
    struct utsname system = {0};
    kernel(uname, &system);
    const char *release = system.release;
    uint64_t major = text_read_number(&release, 10);
    release++;
    return major > 5 || (major == 5 && text_read_number(&release, 10) >= 10);
}

/* glibc installs its handler when it starts its first thread. This one takes over its flags, SA_ONSTACK among them. */
static bool install_handler(void) {
    struct action action = {0};
    if (kernel(rt_sigaction, SIGSETXID, 0, &action, sizeof action.mask) || action.handle == answer)
        return action.handle == answer;
    if (!(action.flags & SA_SIGINFO) || glibcs_handler || runs_on_valgrind() || !timers_wait_for_user_mode())
        return false;
    glibcs_handler = action.handle;
    action.handle = answer;
    return !kernel(rt_sigaction, SIGSETXID, &action, 0, sizeof action.mask);
}

int interrupt_start(int tid) {
    struct sigevent event = {.sigev_signo = SIGSETXID, .sigev_notify = SIGEV_THREAD_ID, ._sigev_un._tid = tid};
    int timer = 0;
    if (!install_handler() || kernel(timer_create, proc_cpu_clock(tid, false), &event, &timer))
        return 0;
    /* The time is relative. An absolute one might have passed already, and would then fire at once, even in a system
     * call. */
    if (!kernel(timer_settime, timer, 0, (&(struct itimerspec){.it_value.tv_nsec = 1})))
        return timer + 1;
    kernel(timer_delete, timer);
    return 0;
}

void interrupt_end(int timer) {
    if (timer)
        kernel(timer_delete, timer - 1);
}
