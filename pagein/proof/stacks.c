/*
 * Finds and scans a thread's frames, for threads.c. A thread's home is the stack that it started on. Any other that it
 * is found on, a signal stack or a fiber's, is called strange, and its bounds are unknown. The scan follows signal
 * frames from stack to stack, and reads the whole home if they do not lead back to it.
 */
#include "pagein/proof/stacks.h"

#include "pagein/sys/descriptors.h"
#include "pagein/sys/proc.h"

#include <thaw/thaw.h>

enum {
    FIBER_BUCKETS_LOG2 = 12,
    SIGNAL_STACK_HOPS = 8,
    RED_ZONE = 128,
    CONTROL_BLOCK_SIZE = 2304, /* glibc's struct pthread */
    CONTROL_BLOCK_ALIGNMENT = 64,
    CONTROL_BLOCK_SEARCH = 256 << 10, /* past the frames that an exited thread leaves, and its static TLS */
    /* How far a stack of unknown size is followed. What lies above a small one is other people's data. */
    STRANGE_STACK_GLANCE = 16 << 10,
    STRANGE_STACK_LIMIT = 1 << 20,
    /* More frames than this may hold large arrays, so it pays to look up which of their pages were touched. */
    DENSE_FRAMES_LIMIT = 128 << 10,
};

extern void *__libc_stack_end;

static uintptr_t first_robust_list;
static bool mappings_are_fresh;

struct fiber {
    struct span stack;
    heap_ref next;
};

static heap_ref *fiber_buckets;
static size_t fiber_count;

/* ---- Registered fibers ---- */

int stacks_register(uintptr_t base, size_t size) {
    if (!fiber_buckets && !(fiber_buckets = heap_allocate(sizeof *fiber_buckets << FIBER_BUCKETS_LOG2)))
        return THAW_ENOMEM;
    heap_ref *link = &fiber_buckets[base * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FIBER_BUCKETS_LOG2)];
    struct fiber *fiber;
    while ((fiber = heap_at(*link)) && fiber->stack.start != base)
        link = &fiber->next;
    if (base + size < base || (!size && !fiber))
        return THAW_EINVAL;
    if (!size) {
        *link = fiber->next;
        keep_store_order();
        fiber_count--;
        heap_release(fiber, sizeof *fiber);
        return 0;
    }
    if (!fiber && !(fiber = heap_allocate(sizeof *fiber)))
        return THAW_ENOMEM;
    fiber->stack = (struct span){base, base + size};
    fiber_count += !*link;
    keep_store_order();
    *link = heap_ref_of(fiber);
    return 0;
}

bool stacks_are_registered(void) {
    return fiber_count;
}

bool stacks_scan_registered(void) {
    struct stack_scan scan = stack_scan(false);
    pages_begin(&scan.reader);
    for (size_t i = 0; fiber_count && i < 1 << FIBER_BUCKETS_LOG2; i++)
        for (const struct fiber *fiber = heap_at(fiber_buckets[i]); fiber; fiber = heap_at(fiber->next))
            pages_read_touched(&scan.reader, fiber->stack);
    return pages_end(&scan.reader);
}

/* ---- Finding a thread's stack ---- */

void stacks_note_first_thread(void) {
    if (kernel(gettid, 0) == kernel(getpid, 0))
        first_robust_list = proc_robust_list(0);
}

void stacks_expect_changes(void) {
    mappings_are_fresh = false;
}

static void refresh_mappings(void *unused) {
    (void)unused;
    mappings_are_fresh = mappings_are_fresh || mappings_read(false);
}

/* All zero if there is no record. */
struct recorded_stack {
    uintptr_t start;
    size_t guard_size; /* 0 if the program supplied the stack */
};

/*
 * glibc keeps a thread's control block at the top of its stack, and in it the stack's start, its size and the size of
 * its guard, side by side. Finds them, given an address early in the block. The mappings alone cannot tell: stacks
 * merge into one where their guards are markers in the page tables, or where the program supplies them.
 */
static struct recorded_stack recorded_stack(uintptr_t inside) {
    uint64_t words[CONTROL_BLOCK_SIZE / sizeof(uint64_t)];
    long count = proc_read_memory(words, inside, sizeof words) / (long)sizeof *words;
    for (long i = count - 3; i >= 0; i--)
        if (words[i] >= PAGE && words[i] < inside - PAGE && words[i] + words[i + 1] - inside < 16 * (size_t)PAGE)
            return (struct recorded_stack){words[i], words[i + 2]};
    return (struct recorded_stack){0};
}

/* Finds the stack of the thread with this robust list. glibc puts a control block at the top of its thread's stack,
 * except for the first thread. In a fork child, the thread that has the process's id need not be that first one. */
static bool find_home(struct home *home, uintptr_t robust_list) {
    *home = (struct home){0};
    if (!mappings_are_fresh && (!with_private_descriptors(refresh_mappings, NULL) || !mappings_are_fresh))
        return false;
    bool is_first = robust_list == (first_robust_list ? first_robust_list : proc_robust_list((int)kernel(getpid, 0)));
    uintptr_t top = is_first ? (uintptr_t)__libc_stack_end : robust_list;
    struct span run = writable_run(top);
    if (!run.end) {
        mappings_are_fresh = false; /* the thread is newer */
        return false;
    }
    *home = (struct home){robust_list, {larger(run.start, is_first ? 0 : recorded_stack(top).start), top}, 0};
    return true;
}

/* Whether this is the first thread's stack, and the kernel may have extended it since it was looked up. */
static bool may_have_grown(const struct home *home) {
    uint8_t resident;
    return home->span.end == (uintptr_t)__libc_stack_end &&
           kernel(mincore, home->span.start - PAGE, PAGE, &resident) != -ENOMEM;
}

bool stacks_find_owner(uintptr_t slot, uintptr_t *start, struct span *control_block) {
    uint64_t words[PAGE / sizeof(uint64_t)];
    uintptr_t end = smaller(writable_run(slot).end, slot + CONTROL_BLOCK_SEARCH);
    uint8_t is_resident = 1;
    for (uintptr_t page = align_down(slot, PAGE); page < end; page += PAGE) {
        if (kernel(mincore, page, PAGE, &is_resident) || !(is_resident & 1))
            continue;
        if (proc_read_memory(words, page, PAGE) != PAGE)
            return false;
        /* A control block's first and third words point to itself. */
        for (uintptr_t at = page; at < page + PAGE; at += CONTROL_BLOCK_ALIGNMENT) {
            const uint64_t *block = &words[(at - page) / sizeof *words];
            if (at < slot || block[0] != at || block[2] != at)
                continue;
            struct recorded_stack stack = recorded_stack(at);
            *start = stack.start;
            *control_block = (struct span){at, at + CONTROL_BLOCK_SIZE};
            /* A stack that the program supplied may since have been put to any use. */
            return stack.guard_size && stack.start <= slot;
        }
    }
    return false;
}

/* ---- Scanning it ---- */

struct whole_stack {
    struct stack_scan *scan;
    struct span span;
};

static void read_whole_stack(void *argument) {
    struct whole_stack *stack = argument;
    struct page_reader *reader = &stack->scan->reader;
    refresh_mappings(NULL);
    reader->failed |= !mappings_are_fresh;
    pages_begin(reader);
    pages_read_touched(reader, stack->span);
    pages_end(reader);
}

static void scan_whole_stack(struct stack_scan *scan, struct span span) {
    if (span.start < span.end && !with_private_descriptors(read_whole_stack, &(struct whole_stack){scan, span}))
        scan->reader.failed = true;
}

/* A signal stack ends at its signal frame. Any other is a fiber's, which the proof covers in another way. */
static void scan_strange_stack(struct stack_scan *scan, uintptr_t sp) {
    uintptr_t end = sp + (pager.options.stacks == STACKS_THREADS ? STRANGE_STACK_LIMIT : STRANGE_STACK_GLANCE);
    uint8_t is_resident = 1;
    /* This may run past the stack's end, into memory that another thread can unmap. */
    bool is_frozen = scan->reader.is_alone;
    scan->reader.is_alone = is_frozen && runs_alone();
    for (uintptr_t page = align_down(sp, PAGE); page < end && !scan->interrupted_sp; page += PAGE) {
        if (kernel(mincore, page, PAGE, &is_resident))
            break;
        if (is_resident & 1 || pager.options.stacks == STACKS_THREADS)
            pages_read(&scan->reader, (struct span){larger(page, sp), page + PAGE});
    }
    scan->reader.is_alone = is_frozen;
}

/* Returns the lowest address in use if the thread's frames end on its own stack, and else 0. */
static uintptr_t scan_frames_from(struct stack_scan *scan, struct span home, uintptr_t sp) {
    uintptr_t lowest = UINTPTR_MAX;
    for (int hop = 0; sp && hop < SIGNAL_STACK_HOPS; hop++) {
        bool is_home = span_holds(home, sp);
        scan->interrupted_sp = 0;
        struct span frames = {sp, smaller(lowest, home.end)};
        if (!is_home)
            scan_strange_stack(scan, sp);
        else if (frames.end > frames.start + DENSE_FRAMES_LIMIT)
            scan_whole_stack(scan, frames);
        else
            pages_read(&scan->reader, frames);
        lowest = is_home ? smaller(lowest, sp) : lowest;
        if (!scan->interrupted_sp)
            return is_home ? lowest : 0;
        sp = scan->interrupted_sp - RED_ZONE;
    }
    return 0;
}

void stacks_scan_thread(struct stack_scan *scan, struct home *home, uintptr_t robust_list, uintptr_t sp) {
    /* find_home() gets a second try, since the first may only find that the mappings are out of date. */
    if (!robust_list)
        *home = (struct home){0};
    else if ((home->robust_list != robust_list || may_have_grown(home)) && !find_home(home, robust_list))
        scan->reader.failed |= !find_home(home, robust_list);
    home->lowest_frame = scan_frames_from(scan, home->span, sp);
    /* Without a scan of all memory, this is what finds coroutines that are carved from below the stack pointer. */
    if (!home->lowest_frame || pager.options.stacks == STACKS_THREADS)
        scan_whole_stack(scan, home->span);
    /* With neither a home nor a stack pointer, only a scan of all memory could find the task's frames. */
    scan->reader.failed |= !robust_list && !sp && pager.options.stacks == STACKS_THREADS;
}
