#include "pagein/proof/forked_scan.h"

#include "pagein/evict/pacing.h"
#include "pagein/proof/memory_scan.h"
#include "pagein/sys/descriptors.h"
#include "pagein/sys/isolated.h"
#include "pagein/sys/valgrind.h"

#include <sched.h>
#include <sys/wait.h>

struct finding {
    enum { METHOD_SEEN, MEMORY_NOT_INHERITED } kind;
    int tid;          /* see memory_scan.report */
    struct span span; /* of a method, its start is an address in its code or its stub */
};

/* In memory that the child shares with its parent. */
static struct report {
    size_t count, capacity, bytes_read;
    bool is_complete, was_read_late;
    struct finding findings[];
} *report;

static size_t report_size, next_finding, next_offset;
static long child;

/* Of struct span, by address: as much of what the last child did not inherit as can be scanned in one slice. */
static struct list left_out;

#define SLICE_SIZE (QUICK_SCAN_SIZE / 4)

/* ---- The child ---- */

static void add_finding(struct finding finding) {
    if (report->count == report->capacity)
        kernel(exit, 1);
    report->findings[report->count++] = finding;
}

static void report_method(const struct method *method, int tid) {
    add_finding((struct finding){METHOD_SEEN, tid, {.start = method->block ? block_of(method).start : method->stub}});
}

/* A child's page tables say nothing of which shared pages its parent has touched. */
static bool is_inherited(const struct mapping *mapping) {
    return !mapping->is_shared && !mapping->is_wiped_on_fork;
}

/* Scans the child's memory, and reports what it did not inherit. `mappings` is still the parent's list at first, so a
 * mapping on it that the child lacks was left out by MADV_DONTFORK. */
static bool scan_in_child(const struct caller *caller, bool is_precise) {
    FOR_EACH_ITEM (const struct mapping, mapping, &mappings)
        if (kernel(msync, mapping->span.start, mapping->span.end - mapping->span.start, MS_ASYNC) == -ENOMEM)
            add_finding((struct finding){MEMORY_NOT_INHERITED, .span = mapping->span});
    if (!mappings_read(true))
        return false;
    FOR_EACH_ITEM (const struct mapping, mapping, &mappings)
        if ((mapping->is_wiped_on_fork || (mapping->is_shared && may_hold_stack(mapping))) &&
            !span_holds(mapping->span, (uintptr_t)report))
            add_finding((struct finding){MEMORY_NOT_INHERITED, .span = mapping->span});
    struct memory_scan scan = {.reader = {.is_alone = true, .is_copy = true},
                               .is_precise = is_precise,
                               .caller = caller,
                               .includes = is_inherited,
                               .report = report_method};
    bool is_complete = scan_memory(&scan, ALL_MEMORY);
    report->bytes_read = scan.reader.bytes_read;
    return is_complete;
}

/* ---- The parent ---- */

static void discard_report(void) {
    kernel(munmap, report, report_size);
    report = NULL;
}

static bool scan_in_parent(struct span span, size_t *bytes_read) {
    struct memory_scan scan = {.reader.is_alone = runs_alone()};
    bool is_complete = scan_memory(&scan, span);
    *bytes_read += scan.reader.bytes_read;
    return is_complete;
}

/* Scans, right at the fork, what the last child did not inherit. Later would be too late for an exact proof: a stack
 * could be copied out of that memory while the child runs. */
static void scan_left_out(void) {
    size_t bytes_read = 0;
    bool is_complete = true;
    FOR_EACH_ITEM (const struct span, span, &left_out)
        is_complete = is_complete && scan_in_parent(*span, &bytes_read);
    left_out.count = is_complete ? left_out.count : 0;
}

static bool was_scanned_at_fork(struct span span) {
    size_t index = list_search(&left_out, span.start, sizeof span);
    const struct span *all = left_out.items;
    return index < left_out.count && all[index].start == span.start && all[index].end >= span.end;
}

static void remember_left_out(void) {
    size_t room = SLICE_SIZE;
    left_out.count = 0;
    for (const struct finding *each = report->findings; each < report->findings + report->count; each++) {
        size_t size = each->span.end - each->span.start;
        if (each->kind != MEMORY_NOT_INHERITED || size > room)
            continue;
        struct span *span =
            list_insert(&left_out, list_search(&left_out, each->span.start, sizeof *span), sizeof *span);
        if (span)
            *span = each->span;
        room -= size;
    }
}

bool forked_scan_start(const struct caller *caller, bool is_precise) {
    /* Each body is reported once at most. The rest is for methods with no body, and mappings that are being made. */
    size_t capacity = pager.stats.resident_bytes / ZONE_GRANULE + 2 * mappings.count + 1024;
    report_size = sizeof *report + capacity * sizeof *report->findings;
    long address = runs_on_valgrind() ? -1
                                      : kernel(mmap, 0, report_size, PROT_READ | PROT_WRITE,
                                               MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (address < 0)
        return false;
    report = (struct report *)address;
    report->capacity = capacity;
    next_finding = next_offset = 0;
    child = kernel(clone, CLONE_FILES | CLONE_UNTRACED);
    if (child == 0) {
        report->is_complete = leave_shared_descriptors() && scan_in_child(caller, is_precise);
        kernel(exit, 0);
    }
    kernel(madvise, report, report_size, MADV_DONTFORK);
    if (child < 0)
        discard_report();
    else
        scan_left_out();
    pager.stats.forked_scans += child > 0;
    return child > 0;
}

bool forked_scan_is_under_way(void) {
    return report;
}

bool forked_scan_child_has_ended(void) {
    /* It has ended, too, if the program has reaped it with __WALL. */
    if (child > 0 && kernel(wait4, child, 0, WNOHANG | __WALL))
        child = 0;
    return !child;
}

static void keep_what_child_saw(const struct finding *finding) {
    struct method *method = method_at_pc(finding->span.start);
    if (method && !(finding->tid && thread_is_still(finding->tid)))
        keep_method(method);
}

/* Scans the next part of `span`, so small that reading all of it is quick. `next_offset` is 0 after the last. */
static bool scan_next_part(struct span span, size_t *work) {
    size_t size = smaller(span.end - span.start - next_offset, SLICE_SIZE), bytes_read = 0;
    struct span part = {span.start + next_offset, span.start + next_offset + size};
    bool is_complete = scan_in_parent(part, &bytes_read);
    next_offset = part.end == span.end ? 0 : next_offset + size;
    /* Looking up untouched pages takes time as well. */
    *work += larger(bytes_read, size / 64);
    report->bytes_read += bytes_read;
    report->was_read_late |= bytes_read > 0;
    return is_complete;
}

enum forked_scan_state forked_scan_continue(void) {
    bool is_good = report->is_complete && mappings_read(false);
    for (size_t work = 0; is_good && next_finding < report->count; next_finding += !next_offset) {
        const struct finding *finding = &report->findings[next_finding];
        if (work > 2 * SLICE_SIZE)
            return FORKED_SCAN_GOES_ON;
        if (finding->kind == METHOD_SEEN)
            keep_what_child_saw(finding);
        else if (!was_scanned_at_fork(finding->span))
            is_good = scan_next_part(finding->span, &work);
    }
    bool was_read_late = report->was_read_late;
    if (is_good) {
        pacing_note_scan(report->bytes_read);
        remember_left_out();
    }
    discard_report();
    return !is_good ? FORKED_SCAN_FAILED : was_read_late ? FORKED_SCAN_DONE_LATE : FORKED_SCAN_DONE;
}

void forked_scan_forget_after_fork(void) {
    report = NULL;
    child = 0;
    left_out = (struct list){0};
}
