/*
 * How the tiers talk to a helper: through System V shared memory and two futexes. A first call may come when the
 * process has no descriptor to spare, or has closed them all, which rules out the socket that whole modules go through.
 * The segment has no name, goes with its last user, and tells the helper by its count of users whether the host lives.
 *
 *     mailbox | request: for each task, header | name | snapshot | wanted | link states | foreign links | measurements
 *             | replies
 *
 * Each part is padded to PARCEL_ALIGNMENT.
 */
#ifndef THAW_JIT_PROTOCOL_MAILBOX_H
#define THAW_JIT_PROTOCOL_MAILBOX_H

#include "format/parcel.h"
#include "jit/protocol/cache.h"
#include "pagein/sys/kernel.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/shm.h>

/* Followed by the segment's id. */
#define MAILBOX_ARGUMENT "--mailbox="

enum { MAILBOX_VERSION = 5, MAILBOX_LACKS_SNAPSHOT = 1, MAILBOX_FAILURE_SIZE = 512 };

/* How long a helper may take over a request, and how long it waits for the next. */
#define COMPILE_LIMIT (INT64_C(600) * SECOND)
enum { HELPER_IDLE_SECONDS = 3 };

struct mailbox {
    uint32_t version;
    /* The host raises the first, and the helper makes the second equal. Each store releases what came before. */
    uint32_t asked, answered;
    uint32_t is_attached;
    uint32_t niceness; /* if not 0, the helper serves one request, and finishes it for the cache if its host goes */
    int32_t status;    /* 0, MAILBOX_LACKS_SNAPSHOT or a THAW_E* code */
    uint64_t capacity, request_size;
    uint64_t filled;      /* bytes of the request and of the replies so far; stored with release order */
    pthread_mutex_t life; /* robust; the helper takes it before `is_attached`, and holds it until it ends */
    char failure[MAILBOX_FAILURE_SIZE];
    struct cache cache; /* with an empty folder if it is off */
    _Alignas(PARCEL_ALIGNMENT) uint8_t bytes[];
};

struct task_header {
    struct digest key;
    uint64_t unit; /* the host's number for it */
    uint32_t tier, is_alone;
    uint32_t name_size, snapshot_size; /* snapshot_size is 0 if the helper has the snapshot already */
    uint32_t wanted_count, link_state_count;
    uint32_t foreign_link_count; /* 0, or one for each link if inlining may cross units */
    uint16_t is_only_for_inlining;
    uint16_t entry_gate; /* if not 0, it asks for one continuation: see struct parcel_body */
    uint64_t measurements_size;
};

/* The link states are one byte for each link: these flags, and above them the generation that it is to get. */
enum { LINK_STATE_HAS_CODE = 1, LINK_STATE_MUST_BE_CALLED = 2, LINK_STATE_GENERATION_SHIFT = 4 };

/* Followed by its slots. The cache keeps these too. */
struct measured_method {
    uint32_t link;
    uint32_t slot_count : 31;
    uint32_t is_cold : 1; /* not worth optimising, so older profiling code in the cache is ignored */
    uint32_t site_count;
    uint16_t generation;
    uint16_t is_brief; /* so each count has been raised by one, since a block that did not run may not be cold */
};

/* Returns NULL at the end, or at a malformed record. */
static inline const struct measured_method *next_measurement(struct reader *reader, const uint64_t **slots) {
    const struct measured_method *method = reader_left(reader) ? parcel_part(reader, 1, sizeof *method) : NULL;
    bool is_sound = method && method->generation < GENERATION_COUNT && method->site_count <= method->slot_count / 2U;
    return is_sound && (*slots = parcel_part(reader, method->slot_count, sizeof **slots)) ? method : NULL;
}

/* Followed by a parcel. */
struct reply {
    uint64_t unit, size;
};

/* Whether more than one process has the segment mapped. */
static inline bool mailbox_is_shared(int segment) {
    struct shmid_ds status = {0};
    return !kernel(shmctl, segment, IPC_STAT, &status) && status.shm_nattch > 1;
}

/* Takes the mutex until the process ends. */
static inline void life_begin(pthread_mutex_t *life) {
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life, &robust);
    pthread_mutex_lock(life);
}

/* Returns the pid that holds the mutex, or 0. The kernel clears that at its death, so this needs no system call. */
static inline pid_t life_owner(const pthread_mutex_t *life) {
    return __atomic_load_n(&life->__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_TID_MASK;
}

/* For an attached mailbox. */
static inline bool mailbox_has_helper(const struct mailbox *mailbox) {
    return life_owner(&mailbox->life);
}

static inline void mailbox_signal(uint32_t *word, uint32_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    kernel(futex, word, FUTEX_WAKE, 1);
}

/* Returns whether the word has left `value`. It may return early. */
static inline bool mailbox_await(const uint32_t *word, uint32_t value, int64_t nanoseconds) {
    kernel(futex, word, FUTEX_WAIT, value, (&(struct timespec){nanoseconds / SECOND, nanoseconds % SECOND}));
    return __atomic_load_n(word, __ATOMIC_ACQUIRE) != value;
}

/* jit/helper/mailbox_server.c. These return the helper's exit status. The second serves a line of relay.h. */
int serve_mailbox(int id);
int serve_relayed(void);

#endif
