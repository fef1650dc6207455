/*
 * The protocol by which the pager frees a body, for Spin: one method, and two threads that call it, block, collect and
 * are interrupted. WITH_PASSER_BY adds a thread that starts and exits, WITH_SIGNAL a handler of the program's and
 * WITH_FORK a fork. All three together take too long to search. WITH_SPINNER keeps one thread in native code, where
 * only an interrupt reaches it, unless NO_INTERRUPTS is set.
 *
 * It asserts that the body is not freed under an activation, that no call reaches a freed body, and that nobody waits
 * for a lock that will never be released.
 *
 * Left out: the policy, which here may do anything at any time; and the scan of memory and retired modules, which are
 * in the model of fibers.
 */
#define FOR_EACH_SWITCH(X) \
    X(WITH_SPINNER) X(WITH_SIGNAL) X(WITH_PASSER_BY) X(WITH_FORK) X(WITHOUT_THREAD_LIST_CHECK) X(WITHOUT_SIGNAL_MASK) \
    X(WITHOUT_SIGNAL_FRAME) X(WITHOUT_SCAN) X(WITHOUT_NEXT_EPOCH) X(WITHOUT_FRESH_CHECKS) X(WITHOUT_FORK_RESET) \
    X(WITHOUT_DID_NOT_RUN_CHECK) X(WITHOUT_BARRIER) X(NO_INTERRUPTS) X(NEVER_FREES_BY_AN_EARLIER_PROOF) \
    X(NEVER_FREES_BESIDE_A_BLOCKED_THREAD) X(NEVER_FREES_AMONG_BUSY_THREADS)
#include "switches.pml"

#define THREADS 3
#define PASSER_BY 0 /* first in the kernel's list, so that its exit can hide the others */
#define FORKER 1    /* also the one that takes the signal */
#define WORKER 2
#define NOBODY THREADS
#define EPOCHS 2

mtype = { UNBORN, RUNNING, BLOCKED, GONE, OUTSIDE, IN_BODY, CALLED_OUT };

/* The machine. */
mtype activity[THREADS] = RUNNING;
mtype place[THREADS] = OUTSIDE; /* IN_BODY shows in a register only; CALLED_OUT leaves a return address on the stack */
bool masked[THREADS];
bool in_handler;       /* FORKER is in the program's signal handler */
bool armed;            /* the entry, as other CPUs see it */
bool arming_buffered;  /* the store that arms it has yet to leave the lock holder's CPU */

/* The pager. */
byte holder = NOBODY;
bool resident = true;
bool under_way; /* a proof is, and `epoch` is its own */
byte epoch, proof_epoch, proved_epoch;
bool checked[THREADS];
bool parked[THREADS];

/* The lock holder's working variables. */
bool listed[THREADS];
byte i, observed = NOBODY;
bool observed_ran, listing, listing_disturbed, list_is_good;

#define alive(t) (activity[t] == RUNNING || activity[t] == BLOCKED)
#define is_unreachable (armed || arming_buffered)
#define needs_check(t) (list_is_good && listed[t] && !checked[t])
#define was_checked(t) (!listed[t] || checked[t])

/* A thread gets from the body into the pager only by a signal, whose frame holds its PC. */
#define stack_shows_body(t, is_in_pager) \
    (place[t] == CALLED_OUT || (place[t] == IN_BODY && is_in_pager && !WITHOUT_SIGNAL_FRAME))

inline drain_stores() {
    armed = armed || arming_buffered;
    arming_buffered = false
}

inline acquire(self) {
    atomic {
        holder == NOBODY || holder == self || !alive(holder);
        assert(holder == NOBODY);
        holder = self
    }
}

inline release() {
    atomic { drain_stores(); holder = NOBODY }
}

/* scan_thread(), which calls keep_method() */
inline scan(t, is_in_pager) {
    proof_epoch = (stack_shows_body(t, is_in_pager) && !WITHOUT_SCAN -> epoch + 1 : proof_epoch)
}

/* check_thread() and check_blocked(). Each step is a system call, between which the thread may run. */
inline check(t, self) {
    if
    :: atomic { t == self || parked[t] -> scan(t, true); checked[t] = true }
    :: else ->
        atomic { observed = t; observed_ran = false };
        if
        :: activity[t] == BLOCKED ->
            scan(t, false);
            checked[t] = !observed_ran || WITHOUT_DID_NOT_RUN_CHECK
        :: atomic { activity[t] == GONE -> checked[t] = true }
        :: else
        fi;
        atomic { observed = NOBODY; observed_ran = false }
    fi
}

/* Once a thread has exited during a listing, the kernel may skip the next. */
inline list_threads(self) {
    atomic { listing = true; listed[PASSER_BY] = alive(PASSER_BY) };
    atomic {
        listed[1] = alive(1); listed[2] = alive(2);
        if
        :: listing_disturbed && !parked[3 - self] -> listed[3 - self] = false
        :: true
        fi;
        listing = false; listing_disturbed = false
    };
    list_is_good = (listed[0] + listed[1] + listed[2] == alive(0) + alive(1) + alive(2));
    list_is_good = (list_is_good && (!listed[PASSER_BY] || alive(PASSER_BY))) || WITHOUT_THREAD_LIST_CHECK
}

inline forget_list() {
    i = 0; list_is_good = false; listed[0] = false; listed[1] = false; listed[2] = false
}

inline forget_checks() {
    checked[0] = false; checked[1] = false; checked[2] = false
}

inline end_with() {
    unless_set(WITHOUT_FRESH_CHECKS, forget_checks());
    under_way = false
}

/* threads_check_all(), then succeed(). The proof stays under way if a thread is still to be checked. */
inline proof_advance(self) {
    list_threads(self);
    do
    :: atomic { needs_check(0) && i == 0 -> i = 1 }; check(0, self)
    :: atomic { needs_check(1) && i <= 1 -> i = 2 }; check(1, self)
    :: atomic { needs_check(2) && i <= 2 -> i = 3 }; check(2, self)
    :: atomic {
        if
        :: list_is_good && was_checked(0) && was_checked(1) && was_checked(2) -> proved_epoch = epoch; end_with()
        :: else
        fi;
        forget_list();
        break
       }
    od
}

inline proof_begin() {
    unless_set(WITHOUT_BARRIER, drain_stores());
    epoch++;
    under_way = true
}

/* A proof that is under way may have checked a thread that has entered the body since, so it must not count. */
inline method_arm() {
    proof_epoch = (under_way && WITHOUT_NEXT_EPOCH -> epoch : epoch + 1);
    arming_buffered = true
}

/* Any job may do this, long after the proof, as reclaim_for_budget() does. */
inline evict() {
    assert(place[0] == OUTSIDE && place[1] == OUTSIDE && place[2] == OUTSIDE);
    deny(NEVER_FREES_AMONG_BUSY_THREADS, activity[FORKER] == RUNNING && activity[WORKER] == RUNNING);
    deny(NEVER_FREES_BESIDE_A_BLOCKED_THREAD, activity[FORKER] == BLOCKED || activity[WORKER] == BLOCKED);
    deny(NEVER_FREES_BY_AN_EARLIER_PROOF, proved_epoch < epoch);
    resident = false
}

/* run_locked(). The thread wants this method, or has come for another, to collect, or to answer an interrupt. */
inline enter_pager(self, disarms) {
    atomic { masked[self] = WITH_SIGNAL && !WITHOUT_SIGNAL_MASK; acquire(self) };
    do
    :: atomic { !is_unreachable -> method_arm() }
    :: atomic { !under_way && epoch < EPOCHS -> proof_begin() }
    :: atomic { under_way && !checked[self] -> scan(self, true); checked[self] = true } /* threads_check_in() */
    :: under_way -> proof_advance(self)
    :: atomic { under_way -> parked[self] = true; release() }; atomic { acquire(self); parked[self] = false }
    :: atomic { under_way -> end_with() }
    :: atomic { resident && is_unreachable && proof_epoch <= proved_epoch -> evict() }
    :: atomic {
        if
        :: disarms -> proof_epoch = epoch + 1; resident = true; arming_buffered = false; armed = false
        :: else
        fi;
        release();
        masked[self] = false;
        break
       }
    od
}

inline recover() {
    holder = NOBODY; under_way = false; parked[WORKER] = false; forget_checks()
}

/* The model follows the child, in which the caller is the only thread. */
inline fork() {
    atomic {
        activity[0] = GONE; activity[2] = GONE; place[0] = OUTSIDE; place[2] = OUTSIDE;
        drain_stores();
        unless_set(WITHOUT_FORK_RESET, recover());
        forget_list();
        observed = NOBODY; observed_ran = false; listing = false; listing_disturbed = false
    }
}

inline work(self) {
    do
    /* `call *target`. After the trampoline the stub jumps through the entry again, which is another such call. */
    :: atomic { place[self] == OUTSIDE && !armed -> assert(resident); place[self] = IN_BODY }
    :: atomic { place[self] == IN_BODY -> place[self] = OUTSIDE }
    :: atomic { place[self] == IN_BODY -> place[self] = CALLED_OUT }
    :: atomic { place[self] == CALLED_OUT -> place[self] = IN_BODY }
    :: atomic { place[self] != IN_BODY -> activity[self] = BLOCKED };
       atomic { activity[self] = RUNNING; observed_ran = observed_ran || observed == self }
    :: if
       :: atomic { place[self] != IN_BODY && armed -> wants_method = true }
       :: true /* another job, or an interrupt, which can come at any instruction */
       fi;
       enter_pager(self, wants_method);
       wants_method = false
    :: atomic { self == FORKER && place[self] != IN_BODY && alive(WORKER) && WITH_FORK -> fork() }
    od
}

proctype forker() provided (!in_handler) {
    bool wants_method;
    work(FORKER)
}

proctype worker() provided (alive(WORKER)) {
    bool wants_method;
    work(WORKER)
}

/* It neither blocks nor calls a method. */
proctype spinner() {
    do
    :: !NO_INTERRUPTS -> enter_pager(WORKER, false) /* answer() */
    od
}

proctype passer_by() provided (activity[PASSER_BY] != GONE) {
    activity[PASSER_BY] = RUNNING;
    atomic { if :: !armed -> assert(resident); place[PASSER_BY] = IN_BODY :: else fi };
    atomic { listing_disturbed = listing; place[PASSER_BY] = OUTSIDE; activity[PASSER_BY] = GONE }
}

proctype signal_handler() {
    atomic { !masked[FORKER] && activity[FORKER] == RUNNING -> in_handler = true };
    enter_pager(FORKER, false);
    in_handler = false
}

proctype store_buffer() {
    do
    :: atomic { arming_buffered -> drain_stores() }
    od
}

init {
    atomic {
        FOR_EACH_SWITCH(READ)
        activity[PASSER_BY] = UNBORN;
        if :: WITH_PASSER_BY -> run passer_by() :: else fi;
        if :: WITH_SIGNAL -> run signal_handler() :: else fi;
        if :: WITH_SPINNER -> run spinner() :: else -> run worker() fi;
        run forker(); run store_buffer()
    }
}
