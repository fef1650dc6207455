/*
 * The protocol by which pagein/ frees a body, for Spin: one method, and two threads that call it, block and collect.
 * docs/eviction.md tells it in words. -DWITH_PASSER_BY adds a thread that starts and exits, -DWITH_SIGNAL a handler and
 * -DWITH_FORK a fork. They are searched one at a time, since together they take too long.
 *
 * It asserts that the body is not freed under an activation, that no call reaches a freed body, and that nobody waits
 * for a lock that will never be released. Each -DWITHOUT_... takes one safeguard away, and each -DNEVER_... claims that
 * something which should be possible is not; Spin must then find an error.
 *
 * Left out: fibers, retired modules, and the policy, which here may do anything at any time.
 */
#define THREADS 3
#define PASSER_BY 0 /* first in the kernel's list, so that its exit can hide the others */
#define FORKER 1    /* also the one that takes the signal */
#define NOBODY THREADS
#define EPOCHS 2

mtype = { UNBORN, RUNNING, BLOCKED, GONE, OUTSIDE, IN_BODY, CALLED_OUT };

/* The machine. */
mtype activity[THREADS] = RUNNING;
mtype place[THREADS] = OUTSIDE; /* IN_BODY shows in a register only; CALLED_OUT leaves a return address on the stack */
bool masked[THREADS];
bool interrupted;      /* FORKER is in its handler, with its registers saved on the stack */
bool armed;            /* the entry, as other CPUs see it */
bool arming_buffered;  /* the store that arms it has yet to leave the lock holder's CPU */

/* The pager. */
byte holder = NOBODY;
bool resident = true;
byte epoch, proof_epoch;
byte checked_epoch[THREADS];
bool parked[THREADS];
bool roll_call;

/* The lock holder's working variables. */
bool listed[THREADS];
byte i, observed = NOBODY;
bool observed_ran, listing, listing_disturbed, list_is_good;

#define alive(t) (activity[t] == RUNNING || activity[t] == BLOCKED)
#define stack_shows_body(t) (place[t] == CALLED_OUT || (place[t] == IN_BODY && t == FORKER && interrupted))
#define needs_check(t) (list_is_good && listed[t] && checked_epoch[t] < epoch)
#define was_checked(t) (!listed[t] || (checked_epoch[t] > 0 && checked_epoch[t] >= proof_epoch))

inline drain_stores() {
    armed = armed || arming_buffered;
    arming_buffered = false
}

/* lock.c */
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

/* scan.c */
inline scan(t) {
#ifndef WITHOUT_SCAN
    proof_epoch = (stack_shows_body(t) -> epoch + 1 : proof_epoch)
#else
    skip
#endif
}

/* threads.c: check_thread() and check_blocked(). Each step is a system call, between which the thread may run. */
inline check(t, self) {
    if
    :: atomic { t == self || parked[t] -> scan(t); checked_epoch[t] = epoch }
    :: else ->
        atomic { observed = t; observed_ran = false };
        if
        :: activity[t] == BLOCKED ->
            scan(t);
            atomic {
#ifdef WITHOUT_DID_NOT_RUN_CHECK
                observed_ran = false;
#endif
                checked_epoch[t] = (observed_ran -> checked_epoch[t] : epoch)
            }
        :: atomic { activity[t] == GONE -> checked_epoch[t] = epoch }
        :: else
        fi;
        atomic { observed = NOBODY; observed_ran = false }
    fi
}

/* threads.c: list_threads(). Once a thread has exited during a listing, the kernel may skip the next. */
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
#ifdef WITHOUT_THREAD_LIST_CHECK
    list_is_good = true
#else
    list_is_good = (listed[0] + listed[1] + listed[2] == alive(0) + alive(1) + alive(2));
    list_is_good = list_is_good && (!listed[PASSER_BY] || alive(PASSER_BY))
#endif
}

/* threads_prove(), then reclaim() */
inline prove_and_reclaim(self) {
    list_threads(self);
    do
    :: atomic { needs_check(0) && i == 0 -> i = 1 }; check(0, self)
    :: atomic { needs_check(1) && i <= 1 -> i = 2 }; check(1, self)
    :: atomic { needs_check(2) && i <= 2 -> i = 3 }; check(2, self)
    :: break
    od;
    atomic {
        if
        :: list_is_good && resident && (armed || arming_buffered) && proof_epoch <= epoch &&
           was_checked(0) && was_checked(1) && was_checked(2) ->
            assert(place[0] == OUTSIDE && place[1] == OUTSIDE && place[2] == OUTSIDE);
#ifdef NEVER_FREES_AMONG_BUSY_THREADS
            assert(activity[1] != RUNNING || activity[2] != RUNNING);
#endif
#ifdef NEVER_FREES_BESIDE_A_BLOCKED_THREAD
            assert(activity[1] != BLOCKED && activity[2] != BLOCKED);
#endif
            resident = false
        :: else
        fi;
        i = 0; list_is_good = false; listed[0] = false; listed[1] = false; listed[2] = false
    }
}

/* collect.c: collect() */
inline begin_collection() {
    if
    :: !armed -> arming_buffered = true; proof_epoch = epoch + 1
    :: true
    fi;
    atomic {
#ifndef WITHOUT_BARRIER
        drain_stores();
#endif
        epoch++;
        roll_call = true
    }
}

/* armed_call.c. The thread wants this method, or has come for another or to collect. */
inline enter_pager(self, disarms) {
#if defined WITH_SIGNAL && !defined WITHOUT_SIGNAL_MASK
    masked[self] = true;
#endif
    acquire(self);
    if
    :: epoch < EPOCHS -> begin_collection()
    :: true
    fi;
    /* collect_attend(): check in, and then perhaps conclude, or wait without disarming. */
    do
    :: atomic { roll_call && checked_epoch[self] < epoch -> scan(self); checked_epoch[self] = epoch }
    :: roll_call -> prove_and_reclaim(self)
    :: atomic { roll_call -> parked[self] = true; release() }; atomic { acquire(self); parked[self] = false }
    :: atomic { roll_call -> roll_call = false }
    :: break
    od;
    atomic {
        if
        :: disarms -> proof_epoch = epoch + 1; resident = true; arming_buffered = false; armed = false
        :: else
        fi;
        release();
        masked[self] = false
    }
}

/* The model follows the child, in which the caller is the only thread. */
inline fork() {
    atomic {
        activity[0] = GONE; activity[2] = GONE; place[0] = OUTSIDE; place[2] = OUTSIDE;
        drain_stores();
#ifndef WITHOUT_FORK_RESET
        holder = NOBODY; roll_call = false; parked[2] = false;
        checked_epoch[0] = 0; checked_epoch[1] = 0; checked_epoch[2] = 0;
#endif
        i = 0; list_is_good = false; listed[0] = false; listed[1] = false; listed[2] = false;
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
    :: atomic { place[self] != IN_BODY -> if :: armed -> wants_method = true :: true fi };
       enter_pager(self, wants_method);
       wants_method = false
#ifdef WITH_FORK
    :: atomic { self == FORKER && place[self] != IN_BODY && alive(2) -> fork() }
#endif
    od
}

proctype forker() provided (!interrupted) {
    bool wants_method;
    work(FORKER)
}

proctype worker() provided (alive(2)) {
    bool wants_method;
    work(2)
}

proctype passer_by() provided (activity[PASSER_BY] != GONE) {
    activity[PASSER_BY] = RUNNING;
    atomic { if :: !armed -> assert(resident); place[PASSER_BY] = IN_BODY :: else fi };
    atomic { listing_disturbed = listing; place[PASSER_BY] = OUTSIDE; activity[PASSER_BY] = GONE }
}

proctype signal_handler() {
    atomic { !masked[FORKER] && activity[FORKER] == RUNNING -> interrupted = true };
    enter_pager(FORKER, false);
    interrupted = false
}

proctype store_buffer() {
    do
    :: atomic { arming_buffered -> drain_stores() }
    od
}

init {
    atomic {
        activity[PASSER_BY] = UNBORN;
#ifdef WITH_PASSER_BY
        run passer_by();
#endif
#ifdef WITH_SIGNAL
        run signal_handler();
#endif
        run forker(); run worker(); run store_buffer()
    }
}
