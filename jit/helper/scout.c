/*
 * Both sides of a scout (see scout.h). The scout spreads likelihoods from the methods that were called along the call
 * graph, and compiles the likeliest method next. Either side claims a method in shared memory before compiling it, so
 * the two seldom do the same work.
 */
#include "jit/helper/scout.h"

#include "jit/compile/callees.h"
#include "jit/helper/first_tier.h"
#include "jit/protocol/mailbox.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE = 10 * MILLISECOND, /* longer than a tick, by which another process's CPU clock moves */
    QUIET = 200 * MILLISECOND,   /* with no first call, after which guessing stops */
    CODE_PER_BITCODE = 4,
};
enum { CLAIMED_BY_HELPER = 1, CLAIMED_BY_SCOUT };
#define WORTH_COMPILING 0.05F

struct finding {
    uint64_t offset;
    uint32_t size; /* of the parcel that has its body, or 0; stored with release order */
    bool is_called;
};

/* This, and all that it points to, lies in memory that helper and scout share. */
struct scout {
    size_t size;
    pid_t pid;
    uint32_t calls;   /* how many first calls there have been */
    uint32_t batches; /* how many the scout has begun and ended: odd while it compiles */
    uint8_t *claims, *parcels;
    uint64_t capacity, filled;
    struct finding findings[]; /* by link */
};

/* ---- The scout's side ---- */

struct guess {
    float likelihood; /* that the method is ever called */
    float passed_on;  /* how much of that has been added to its callees' likelihoods */
};

struct search {
    struct scout *scout;
    struct compiler *compiler;
    struct unit_ir *ir;
    struct order order;
    struct guess *guesses;
};

/* Adds to each callee's likelihood its share of what the caller's has gained since the last time. */
static void pass_on(const struct search *search, uint32_t link) {
    struct guess *caller = &search->guesses[link];
    FOR_EACH (const struct callee, callee, callees_of(search->ir, link)) {
        float *likelihood = &search->guesses[callee->link].likelihood;
        *likelihood += (1 - *likelihood) * callee->chance * (caller->likelihood - caller->passed_on);
    }
    caller->passed_on = caller->likelihood;
}

/* The likeliest method that has not been looked at, or NAME_ABSENT. */
static uint32_t choose(const struct search *search) {
    uint32_t best = NAME_ABSENT;
    float highest = WORTH_COMPILING;
    for (uint32_t link = 0; link < search->ir->header->link_count; link++) {
        struct guess *guess = &search->guesses[link];
        if (guess->passed_on < 1 && __atomic_load_n(&search->scout->findings[link].is_called, __ATOMIC_RELAXED)) {
            guess->likelihood = 1;
            return link;
        }
        if (!guess->passed_on && guess->likelihood > highest) {
            highest = guess->likelihood;
            best = link;
        }
    }
    return best;
}

static bool publish(struct scout *scout, const struct buffer *bytes) {
    struct parcel parcel;
    struct parcel_item item;
    if (bytes->size > scout->capacity - scout->filled || !parcel_open(bytes->bytes, bytes->size, &parcel))
        return false;
    memcpy(scout->parcels + scout->filled, bytes->bytes, bytes->size);
    while (parcel_next(&parcel.bodies, &item)) {
        scout->findings[item.body->link].offset = scout->filled;
        __atomic_store_n(&scout->findings[item.body->link].size, (uint32_t)bytes->size, __ATOMIC_RELEASE);
    }
    scout->filled += bytes->size;
    return true;
}

static bool compile_ahead(const struct search *search, uint32_t link) {
    struct scout *scout = search->scout;
    struct order order = search->order;
    struct buffer parcel = {0};
    order.links = &link;
    order.count = 1;
    mailbox_signal(&scout->batches, scout->batches + 1);
    bool goes_on = !order_claim(&order, link) ||
                   (!compile_next_batch(search->compiler, search->ir, &order, &parcel) && publish(scout, &parcel));
    mailbox_signal(&scout->batches, scout->batches + 1);
    buffer_free(&parcel);
    return goes_on;
}

static _Noreturn void give_up(void) {
    _exit(EXIT_FAILURE);
}

/* Makes this fork die with the helper, and run at the lowest priority. It exits silently on an error, which the helper
 * will meet again and report if the method is ever called. */
static void become_scout(pid_t helper) {
    compiler_on_fatal_error(give_up);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != helper ||
        sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}))
        give_up();
}

static _Noreturn void explore(struct search search) {
    search.guesses = calloc(search.ir->header->link_count + 1, sizeof *search.guesses);
    int64_t last_call = 0;
    for (uint32_t seen = 0; search.guesses;) {
        uint32_t calls = __atomic_load_n(&search.scout->calls, __ATOMIC_ACQUIRE);
        int64_t now = read_clock(CLOCK_MONOTONIC);
        last_call = calls == seen ? last_call : now;
        seen = calls;
        uint32_t link = now - last_call < QUIET ? choose(&search) : NAME_ABSENT;
        if (link == NAME_ABSENT) {
            mailbox_await(&search.scout->calls, seen, SECOND);
            continue;
        }
        pass_on(&search, link);
        if (!compile_ahead(&search, link))
            break;
    }
    give_up();
}

/* ---- The helper's side ---- */

static bool has_another_core(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) || CPU_COUNT(&cores) > 1;
}

struct scout *scout_start(struct compiler *compiler, struct unit_ir *ir, const struct order *order) {
    const struct snapshot_header *header = ir->header;
    if (header->bitcode_size < SMALL_SNAPSHOT || !has_another_core())
        return NULL;
    size_t claims = sizeof(struct scout) + header->link_count * sizeof(struct finding);
    size_t parcels = align_up(claims + header->link_count, PARCEL_ALIGNMENT);
    size_t size = parcels + (size_t)CODE_PER_BITCODE * header->bitcode_size;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    struct scout *scout = (struct scout *)memory;
    *scout = (struct scout){size, .claims = memory + claims, .parcels = memory + parcels, .capacity = size - parcels};
    for (uint32_t link = 0; link < header->link_count; link++)
        scout->claims[link] = order->unit->knowledge[link].has_code || ir->is_taken[link] ? CLAIMED_BY_HELPER : 0;
    struct order shared = {TIER_FIRST, .unit = order->unit, .claims = scout->claims, .claimant = CLAIMED_BY_SCOUT};
    pid_t helper = getpid(), pid = fork();
    if (!pid) {
        become_scout(helper);
        explore((struct search){scout, compiler, ir, .order = shared});
    }
    if ((scout->pid = pid) > 0)
        return scout;
    munmap(memory, size);
    return NULL;
}

void scout_stop(struct scout *scout) {
    if (!scout)
        return;
    kill(scout->pid, SIGKILL);
    while (waitpid(scout->pid, NULL, 0) < 0 && errno == EINTR) {
    }
    munmap(scout, scout->size);
}

/* Waits for the scout's current batch, but only while the scout gets CPU time, which it hardly does on a busy
 * machine. */
static void await_batch(struct scout *scout, const struct finding *finding) {
    uint32_t batches = __atomic_load_n(&scout->batches, __ATOMIC_ACQUIRE);
    clockid_t clock;
    if (batches % 2 == 0 || __atomic_load_n(&finding->size, __ATOMIC_ACQUIRE) ||
        clock_getcpuclockid(scout->pid, &clock))
        return;
    for (int64_t spent = read_clock(clock), before; !mailbox_await(&scout->batches, batches, PATIENCE);) {
        before = spent;
        if ((spent = read_clock(clock)) - before < PATIENCE / 2)
            return;
    }
}

const uint8_t *scout_ask(struct scout *scout, struct order *order, size_t *size) {
    uint32_t link = *order->links;
    struct finding *finding = &scout->findings[link];
    order->claims = scout->claims;
    order->claimant = CLAIMED_BY_HELPER;
    bool is_ours = order_claim(order, link) || scout->claims[link] == CLAIMED_BY_HELPER;
    __atomic_store_n(&finding->is_called, true, __ATOMIC_RELAXED);
    mailbox_signal(&scout->calls, scout->calls + 1);
    if (!is_ours)
        await_batch(scout, finding);
    *size = __atomic_load_n(&finding->size, __ATOMIC_ACQUIRE);
    return *size ? scout->parcels + finding->offset : NULL;
}
