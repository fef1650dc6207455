/*
 * How a proof finds the frames of fibers, for Spin: one retired module, one fiber that starts inside it, and two
 * threads that take turns to run the fiber. An armed body is the simpler case with no tail calls. The model of eviction
 * shows that a thread's check is sound, so here a check is one step, and one process stands for whoever leads a proof.
 *
 * It asserts that the module is not freed while the fiber has a frame in it. That holds only under these assumptions,
 * each of which has a switch ALLOW_... that drops it. With ONLY_EXACT, inexact proofs count for nothing, and then only
 * the first assumption is needed.
 *
 *  SP_IN_REGISTER     The saved stack pointer of frames that lie below a thread's stack pointer is in memory, not just
 *                     in a blocked thread's register.
 *  COVERING_TWICE     A resumed body shows only by the stale return address below its stack pointer. Pushed arguments
 *                     cover that word for a few instructions, and alloca() can until the body's next call. The word is
 *                     not covered at the forks of two successive proofs. That is likely, but nothing enforces it.
 *                     With NO_COVERING, one proof is enough.
 *  UNARMED_TAIL_CALL  A resumed body makes no tail call to code of its module that is not armed, such as pinned code.
 *  FOREIGN_RESUME     Frames that lie below a thread's stack pointer are resumed by that thread alone.
 *  UNSEEN_COPY        WITH_UNINHERITED_HEAP, a stack that is copied there is seen there before two proofs have agreed.
 *                     The model has too few epochs for a sighting to lapse.
 *
 * Left out: registered stacks, threads that start or exit, and stacks that stay in memory which is not inherited.
 */
#define FOR_EACH_SWITCH(X) \
    X(WITHOUT_WAKE_CHECK) X(WITHOUT_STILLNESS_CHECK) X(WITHOUT_STILLNESS_AT_FORK) X(WITHOUT_STALE_ADDRESS) \
    X(WITHOUT_SECOND_PROOF) X(WITHOUT_SAVED_SP_SEARCH) X(WITHOUT_RECHECK_IN_PAGER) X(WITHOUT_MEMORY_SCAN) \
    X(WITHOUT_KEEP_ON_CALL) X(WITHOUT_ATOMIC_COPY) X(WITHOUT_ARMING) X(NO_COVERING) \
    X(NEVER_FREES_PAST_A_STALE_ADDRESS) X(NEVER_FREES_BESIDE_A_PARKED_FIBER) X(NEVER_FREES_AMONG_SPINNING_THREADS) \
    X(ALLOW_UNSEEN_COPY) X(ALLOW_UNARMED_TAIL_CALL) X(ALLOW_SP_IN_REGISTER) X(ALLOW_FOREIGN_RESUME) \
    X(ALLOW_COVERING_TWICE) X(ONLY_EXACT) X(WITH_UNINHERITED_HEAP) X(WITHOUT_SIGHTINGS) X(WITHOUT_USE_CHECK)
#include "switches.pml"

#define THREADS 2
#define NOBODY THREADS
/* The fewest in which two proofs can agree, after one that has sighted a copy. */
#define EPOCHS (2 + WITH_UNINHERITED_HEAP)

/* The places where frames can lie, in the order of a scan. */
#define OWN_STACK 0
#define HEAP 1
#define THREAD_STACK 2 /* thread 0's, below its stack pointer unless it is running the fiber */
#define PLACES 3

mtype = { RUNNING, BLOCKED, IN_PAGER, OUTSIDE, IN_BODY, CALLED_OUT };

/* The machine. */
mtype activity[THREADS] = RUNNING;
mtype fiber = CALLED_OUT; /* IN_BODY shows in a register only; CALLED_OUT has a live return address */
byte runner = NOBODY;
byte home, frames;          /* the place where the fiber runs, and where its frames are now */
bool has_address[PLACES];   /* a return address into the module, live or stale */
bool has_saved_sp = true;   /* memory holds a pointer to the fiber's frames */
bool is_covered;            /* the body has written over its stale return address */
bool armed;                 /* the entry that the module's tail calls go through */

/* The pager. */
bool locked, under_way, forked, freed;
byte epoch, proof_epoch = 1, proved_epoch, unconfirmed_epoch;
bool checked[THREADS];
bool found_blocked[THREADS], has_run[THREADS]; /* at its last check, and since then */
bool frames_look_dead;                         /* THREAD_STACK was below thread 0's stack pointer at its check */

/* The scan's working variables. */
bool seen, suspect, suspect_can_wake, was_still_at_fork;
bool must_read_late; /* memory that the child did not inherit was not scanned at the fork */
bool is_sighted;     /* a scan of that memory has seen the fiber */

/* Only for stating COVERING_TWICE. */
bool covered_at_fork, covered_at_last_fork;

#define thread_is_still(t) (found_blocked[t] && !has_run[t])
#define is_spinning(t) (activity[t] == RUNNING && !found_blocked[t])
#define stands_still(t) (checked[t] && (activity[t] == IN_PAGER || thread_is_still(t)))
#define threads_are_still (stands_still(0) && stands_still(1))
#define find_dead_frames(place) \
    (place == THREAD_STACK && frames_look_dead && (activity[0] == IN_PAGER || found_blocked[0]))

#define may_resume(t) (home != THREAD_STACK || t == 0 || ALLOW_FOREIGN_RESUME)
#define may_fork (!is_covered || !covered_at_last_fork || ALLOW_COVERING_TWICE)
#define is_inherited(place) (place != HEAP || !WITH_UNINHERITED_HEAP)

inline keep_method() {
    proof_epoch = epoch + 1
}

/* ---- The proof ---- */

/* scan_strange_stack() reads only the newest frames on a fiber's own stack, so the model counts on the PC alone. On
 * another thread's stack, are_in_use() makes them count. */
inline check_thread(t) {
    if
    :: runner == t && fiber == IN_BODY -> keep_method()
    :: runner == t && fiber == CALLED_OUT && home == THREAD_STACK && (t == 0 || !WITHOUT_USE_CHECK) -> keep_method()
    :: else
    fi;
    frames_look_dead = (t == 0 -> runner != 0 || home != THREAD_STACK || fiber == OUTSIDE : frames_look_dead);
    checked[t] = true; found_blocked[t] = (activity[t] == BLOCKED); has_run[t] = false
}

/* check_listed() checks a thread that is in the pager again, whether or not it has been checked before. */
inline check_if_in_pager(t) {
    if
    :: activity[t] == IN_PAGER && !(checked[t] && WITHOUT_RECHECK_IN_PAGER) -> check_thread(t)
    :: else
    fi
}

/* The first pass of scan_memory(). The model's scans are always precise, which keeps the least. */
inline find_methods(place) {
    if
    :: has_address[place] && find_dead_frames(place) -> suspect = true; suspect_can_wake = (activity[0] != IN_PAGER)
    :: else -> seen = seen || has_address[place]
    fi
}

inline find_methods_in_child(place) {
    if
    :: is_inherited(place) -> find_methods(place)
    :: else
    fi
}

inline uninherited_scan() {
    seen = seen || has_address[HEAP];
    is_sighted = is_sighted || has_address[HEAP]
}

/* The second pass. */
inline judge_suspects() {
    unless_set(WITHOUT_SAVED_SP_SEARCH, seen = seen || (suspect && has_saved_sp));
    suspect_can_wake = suspect_can_wake && !seen;
    suspect = false
}

inline keep_what_was_seen() {
    if
    :: seen -> keep_method()
    :: else
    fi;
    seen = false; suspect_can_wake = false
}

inline proof_begin() {
    unless_set(WITHOUT_ARMING, armed = true);
    epoch++;
    under_way = true
}

inline end_with() {
    under_way = false; forked = false; locked = false;
    seen = false; suspect_can_wake = false; was_still_at_fork = false; covered_at_fork = false;
    must_read_late = false; frames_look_dead = false;
    checked[0] = false; found_blocked[0] = false; has_run[0] = false;
    checked[1] = false; found_blocked[1] = false; has_run[1] = false
}

/* Followed by find_idle_modules(). */
inline succeed(is_exact) {
    if
    :: is_sighted && !(is_exact) && !WITHOUT_SIGHTINGS -> keep_method() /* uninherited_settle() */
    :: else
    fi;
    proved_epoch = (is_exact || WITHOUT_SECOND_PROOF -> epoch : unconfirmed_epoch);
    unconfirmed_epoch = (ONLY_EXACT -> 0 : epoch);
    covered_at_last_fork = covered_at_fork;
    if
    :: proof_epoch <= proved_epoch ->
        assert(fiber == OUTSIDE || (WITH_UNINHERITED_HEAP && !is_sighted && !ALLOW_UNSEEN_COPY));
        deny(NEVER_FREES_AMONG_SPINNING_THREADS, is_spinning(0) && is_spinning(1));
        deny(NEVER_FREES_BESIDE_A_PARKED_FIBER, runner == NOBODY);
        deny(NEVER_FREES_PAST_A_STALE_ADDRESS, has_address[THREAD_STACK]);
        freed = true
    :: else
    fi;
    end_with()
}

/* Threads can run between any two steps. The test before the scan only saves work: the one after it implies it. */
inline scan_directly() {
    atomic { threads_are_still -> find_methods(OWN_STACK) };
    atomic { find_methods(HEAP) };
    atomic { find_methods(THREAD_STACK) };
    atomic { judge_suspects() };
    atomic {
        keep_what_was_seen();
        if
        :: threads_are_still || WITHOUT_STILLNESS_CHECK -> succeed(true)
        :: else -> locked = false
        fi
    }
}

/* The child reads a copy, so its whole scan happens at the moment of the fork. */
inline forked_scan_start() {
    if
    :: atomic { WITHOUT_ATOMIC_COPY -> find_methods_in_child(OWN_STACK) }
    :: else
    fi;
    atomic {
        may_fork;
        unless_set(WITHOUT_ATOMIC_COPY, find_methods_in_child(OWN_STACK));
        find_methods_in_child(HEAP); find_methods_in_child(THREAD_STACK); judge_suspects();
        covered_at_fork = is_covered
    };
    if
    :: atomic { !is_inherited(HEAP) -> uninherited_scan() } /* uninherited_scan_at_fork() */
    :: must_read_late = !is_inherited(HEAP)
    fi;
    atomic {
        was_still_at_fork = threads_are_still || WITHOUT_STILLNESS_AT_FORK;
        forked = true; locked = false
    }
}

inline continue_forked_scan() {
    unless_set(WITHOUT_WAKE_CHECK, seen = seen || (suspect_can_wake && !thread_is_still(0)));
    if
    :: must_read_late -> uninherited_scan()
    :: else
    fi;
    keep_what_was_seen();
    succeed(was_still_at_fork && !must_read_late)
}

/* Each option is one hold of the lock. */
proctype leader() {
    do
    :: atomic { !under_way && !freed && epoch < EPOCHS -> proof_begin() }
    :: atomic { under_way && !forked && activity[0] != RUNNING -> check_thread(0) }
    :: atomic { under_way && !forked && activity[1] != RUNNING -> check_thread(1) }
    :: atomic {
           under_way && !forked && checked[0] && checked[1] -> locked = true; check_if_in_pager(0); check_if_in_pager(1)
       };
       if
       :: scan_directly()
       :: forked_scan_start()
       :: atomic { WITHOUT_MEMORY_SCAN -> succeed(threads_are_still) }
       fi
    :: atomic { forked -> continue_forked_scan() }
    :: atomic { under_way -> end_with() }
    od
}

/* ---- The program ---- */

/* The callee's frame takes the place of the caller's, and so of its stale return address. */
inline tail_call() {
    has_address[home] = false; is_covered = false;
    if
    :: armed -> /* armed_call_step() */
        unless_set(WITHOUT_KEEP_ON_CALL, keep_method());
        armed = false
    :: !armed || ALLOW_UNARMED_TAIL_CALL
    fi
}

inline copy_frames(to) {
    has_address[to] = has_address[frames];
    frames = to
}

#define runs (activity[self] == RUNNING)
#define runs_fiber (runs && runner == self)
#define runs_body (runs_fiber && fiber == IN_BODY)
#define is_unused(place) (has_address[place] && (place != frames || fiber == OUTSIDE))

proctype thread(byte self) provided (!freed) {
    do
    :: atomic { runs && !runs_body -> activity[self] = BLOCKED }
    :: atomic { activity[self] == BLOCKED -> activity[self] = RUNNING; has_run[self] = found_blocked[self] }
    /* By a call or an interrupt. Either saves the registers on the stack. */
    :: atomic { runs && !locked -> activity[self] = IN_PAGER }
    :: atomic { activity[self] == IN_PAGER && !locked -> activity[self] = RUNNING }

    /* Switching. A library may forget the saved stack pointer as soon as it has loaded it. */
    :: atomic { runs && runner == NOBODY && frames == home && may_resume(self) -> runner = self; has_saved_sp = false }
    :: atomic { runs_fiber && fiber != IN_BODY -> runner = NOBODY; has_saved_sp = true }
    :: atomic {
           runs && self == 0 && runner == NOBODY && ALLOW_SP_IN_REGISTER ->
           has_saved_sp = false; activity[self] = BLOCKED
       }
    :: atomic { runs && runner == NOBODY && frames == home && may_resume(self) -> copy_frames(HEAP) }
    :: atomic { runs && frames == HEAP && may_resume(self) -> copy_frames(home) }
    :: atomic { runs && is_unused(HEAP) -> has_address[HEAP] = false }
    :: atomic { runs && is_unused(home) -> has_address[home] = false }

    /* The module's code. A return leaves the address that it used on the stack. */
    :: atomic {
           runs_fiber && fiber == CALLED_OUT -> fiber = IN_BODY; has_address[home] = !WITHOUT_STALE_ADDRESS
       }
    :: atomic { runs_body && has_address[home] && !NO_COVERING -> has_address[home] = false; is_covered = true }
    :: atomic { runs_body -> fiber = CALLED_OUT; has_address[home] = true; is_covered = false }
    :: atomic { runs_body && !(armed && locked) -> tail_call() }
    :: atomic { runs_body -> fiber = OUTSIDE; is_covered = false }
    od
}

init {
    atomic {
        FOR_EACH_SWITCH(READ)
        if
        :: home = OWN_STACK
        :: home = THREAD_STACK
        fi;
        frames = home; has_address[home] = true;
        run thread(0); run thread(1); run leader()
    }
}
