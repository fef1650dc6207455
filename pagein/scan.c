#include "pagein/scan.h"

#include "pagein/lock.h"
#include "pagein/method.h"
#include "pagein/proc.h"
#include "pagein/text.h"
#include "pagein/trampoline.h"

#include <sys/ucontext.h>

enum { CHUNK = 4 * PAGE, SIGNAL_STACK_SEARCH = 1 << 20 };

/* Beyond this a scan would stall the program for too long, and gives up. */
#define SCAN_SIZE_LIMIT ((size_t)1 << 30)
#define SCAN_ADDRESSES_LIMIT ((size_t)1 << 38)

/* The segment registers of 64-bit code, as the kernel saves them in a signal frame and nothing else does. */
#define SIGNAL_FRAME_MARK UINT64_C(0x002b000000000033)

void keep_method(struct method *method) {
    struct module *leader = heap_at(module_of(method)->leader);
    method->proof_epoch = pager.epoch + 1;
    method->was_called = true;
    if (leader)
        leader->proof_epoch = pager.epoch + 1;
}

static struct {
    uintptr_t start;
    const uintptr_t *complements;
    size_t count;
} detours;

void pager_set_detours(const void *start, const uintptr_t *complements, size_t count) {
    detours.start = (uintptr_t)start;
    detours.complements = complements;
    __atomic_store_n(&detours.count, count, __ATOMIC_RELEASE);
}

void scan_word(uintptr_t word) {
    size_t detour_count = __atomic_load_n(&detours.count, __ATOMIC_ACQUIRE);
    if ((word - detours.start) / sizeof word < detour_count)
        word = ~detours.complements[(word - detours.start) / sizeof word];
    const struct space *space = space_of(word);
    struct method *method = space ? method_in_zone(space, word) : NULL;
    if (method)
        keep_method(method);
}

static void scan_stub(uintptr_t stub) {
    struct module *linked;
    const struct entry *entry = entry_of_stub(stub, &linked);
    struct method *method = entry ? method_of_entry(entry) : NULL;
    if (method)
        keep_method(method);
}

/* `bytes` are a copy of `span`, or the span itself; what lies outside it has to be fetched. */
static bool read_nearby(void *to, uintptr_t from, size_t size, const uint8_t *bytes, struct span span) {
    if (from < span.start || from + size > span.end)
        return proc_read_memory(to, from, size) == (long)size;
    __builtin_memcpy(to, bytes + (from - span.start), size);
    return true;
}

static void scan_signal_frame(struct scan *scan, uintptr_t mark, const uint8_t *bytes, struct span span) {
    enum { BEFORE_MARK = offsetof(ucontext_t, uc_mcontext.gregs[REG_CSGSFS]) };
    uint8_t context[BEFORE_MARK];
    scan->saw_signal_frame = true;
    if (!read_nearby(context, mark - BEFORE_MARK, sizeof context, bytes, span))
        return;
    uintptr_t pc = load64(context + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]));
    uintptr_t sp = load64(context + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]));
    scan_stub(pc);
    scan_stub(pc + STUB_CALL_SIZE);
    struct span stack = {load64(context + offsetof(ucontext_t, uc_stack.ss_sp)), 0};
    stack.end = stack.start + load64(context + offsetof(ucontext_t, uc_stack.ss_size));
    if (span_holds(stack, mark) && !span_holds(stack, sp))
        scan->interrupted_sp = sp;
}

static void scan_bytes(struct scan *scan, const uint8_t *bytes, struct span span) {
    for (uintptr_t at = span.start; at < span.end; at += sizeof at) {
        uintptr_t word = load64(bytes + (at - span.start));
        if (word == SIGNAL_FRAME_MARK) {
            scan_signal_frame(scan, at, bytes, span);
        } else if (word == (uintptr_t)TRANSIT_MARK) {
            if (read_nearby(&word, at + TRANSIT_MARK_DISTANCE, sizeof word, bytes, span))
                scan_stub(word);
        } else if (word >= PAGE) {
            scan_word(word);
            if (scan->saw_signal_frame && pager.retired && space_of(word))
                scan_stub(word);
        }
    }
}

/* Scans up to a chunk. Returns the bytes scanned, or minus an errno value. */
static long scan_chunk(struct scan *scan, uintptr_t start, uintptr_t end) {
    uint8_t *copy = scratch_get(SCRATCH_BYTES, CHUNK);
    long count = copy ? proc_read_memory(copy, start, smaller(end - start, CHUNK - start % PAGE)) : -ENOMEM;
    if (count > 0)
        scan_bytes(scan, copy, (struct span){start, start + (size_t)count});
    return count ? count : -EFAULT;
}

static struct span whole_words(struct span span) {
    return (struct span){align_up(span.start, sizeof span.start), align_down(span.end, sizeof span.end)};
}

/* A program may protect a page between its frames. Kernels before 5.14 always say no. */
static bool is_readable(struct span span) {
    uintptr_t first = align_down(span.start, PAGE);
    return !kernel(madvise, first, span.end - first, MADV_POPULATE_READ);
}

bool scan_span(struct scan *scan, struct span span, bool is_frozen) {
    span = whole_words(span);
    if (span.end > span.start + SCAN_SIZE_LIMIT)
        return false;
    if (is_frozen && is_readable(span)) {
        scan_bytes(scan, (const uint8_t *)span.start, span);
        return true;
    }
    for (long count; span.start < span.end; span.start += (size_t)count)
        if ((count = scan_chunk(scan, span.start, span.end)) < 0)
            return false;
    return true;
}

void scan_signal_stack(struct scan *scan, uintptr_t sp) {
    /* A page at a time: what lies above a small signal stack is other people's data. */
    uintptr_t at = align_up(sp, sizeof sp);
    for (long count; at < sp + SIGNAL_STACK_SEARCH && !scan->interrupted_sp; at += (size_t)count)
        if ((count = scan_chunk(scan, at, align_down(at, PAGE) + PAGE)) < 0)
            return;
}

/* ---- Whole mappings ---- */

struct sweep {
    int page_map; /* negative if every page has to be read */
    size_t bytes_left, addresses_left;
    bool failed;
};

static void sweep_readable(struct sweep *sweep, struct scan *scan, struct span span) {
    if (span.end - span.start > sweep->bytes_left)
        sweep->failed = true;
    sweep->bytes_left -= span.end - span.start;
    while (!sweep->failed && span.start < span.end) {
        long count = scan_chunk(scan, span.start, span.end);
        sweep->failed = count < 0 && count != -EFAULT;
        span.start = count < 0 ? align_down(span.start, PAGE) + PAGE : span.start + (size_t)count;
    }
}

static bool is_present_or_swapped(uint64_t page) {
    return page >> 62;
}

static void sweep_touched(struct sweep *sweep, struct span span) {
    struct scan scan = {0};
    uint64_t *pages = scratch_get(SCRATCH_TOKENS, PAGE);
    if (!pages || span.end - span.start > sweep->addresses_left)
        sweep->failed = true;
    sweep->addresses_left -= span.end - span.start;
    while (!sweep->failed && span.start < span.end) {
        uintptr_t first = align_down(span.start, PAGE);
        size_t count = smaller(align_up(span.end, PAGE) - first, PAGE / sizeof *pages * PAGE) / PAGE;
        size_t size = count * sizeof *pages;
        if (sweep->page_map < 0 ||
            kernel(pread64, sweep->page_map, pages, size, first / PAGE * sizeof *pages) != (long)size)
            break;
        for (size_t i = 0, end; i < count; i = end + 1) {
            for (end = i; end < count && is_present_or_swapped(pages[end]);)
                end++;
            if (end > i)
                sweep_readable(
                    sweep, &scan,
                    (struct span){larger(span.start, first + i * PAGE), smaller(span.end, first + end * PAGE)});
        }
        span.start = first + count * PAGE;
    }
    if (span.start < span.end)
        sweep_readable(sweep, &scan, span);
}

static struct sweep begin_sweep(void) {
    return (struct sweep){open_file("/proc/thread-self/pagemap", O_RDONLY), SCAN_SIZE_LIMIT, SCAN_ADDRESSES_LIMIT,
                          false};
}

static bool end_sweep(const struct sweep *sweep) {
    if (sweep->page_map >= 0)
        kernel(close, sweep->page_map);
    return !sweep->failed;
}

bool scan_touched_pages(struct span span) {
    struct sweep sweep = begin_sweep();
    sweep_touched(&sweep, whole_words(span));
    return end_sweep(&sweep);
}

/* Reading a device's registers could have effects. */
static bool is_device(const char *name) {
    return text_after(name, "/dev/") && !text_after(name, "/dev/zero") && !text_after(name, "/dev/shm/");
}

static bool sweep_mapping(const struct mapping *mapping, void *context) {
    struct sweep *sweep = context;
    struct span span = mapping->span, ours = private_stack_span();
    if (!mapping->is_writable || is_device(mapping->name))
        return true;
    if (mapping->is_shared) {
        /* Its pages keep their contents when they leave this process's page tables. */
        sweep_readable(sweep, &(struct scan){0}, span);
    } else if (span_holds(span, ours.start)) {
        sweep_touched(sweep, (struct span){span.start, ours.start});
        sweep_touched(sweep, (struct span){smaller(ours.end, span.end), span.end});
    } else {
        sweep_touched(sweep, span);
    }
    return !sweep->failed;
}

bool scan_writable_memory(void) {
    /* Growing a buffer halfway would change the list of mappings. */
    if (!scratch_get(SCRATCH_BYTES, CHUNK) || !scratch_get(SCRATCH_TOKENS, PAGE))
        return false;
    scratch_drop(SCRATCH_BYTES, 0); /* the last body's label addresses */
    struct sweep sweep = begin_sweep();
    bool listed = proc_each_mapping(sweep_mapping, &sweep);
    pager.stats.memory_scans++;
    return end_sweep(&sweep) && listed;
}
