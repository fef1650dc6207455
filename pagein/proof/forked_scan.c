#include "pagein/proof/forked_scan.h"

#include "pagein/evict/pacing.h"
#include "pagein/proof/memory_scan.h"
#include "pagein/proof/uninherited.h"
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
static bool was_still; /* every thread, until the scan at the fork had ended */

/* ---- The child ---- */

static void add_finding(struct finding finding) {
    if (report->count == report->capacity)
        kernel(exit, 1);
    report->findings[report->count++] = finding;
}

static void report_method(const struct method *method, int tid) {
    add_finding((struct finding){METHOD_SEEN, tid, {.start = address_in(method)}});
}

/* Scans the child's memory, and reports what it did not inherit. `mappings` is still the parent's list at first, so a
 * mapping on it that the child lacks was left out by MADV_DONTFORK. */
static bool scan_in_child(const struct caller *caller, bool is_precise) {
    FOR_EACH_ITEM (const struct mapping, mapping, &mappings)
        if ((intptr_t)mapping->span.start > 0 /* not [vsyscall] */ &&
            kernel(msync, mapping->span.start, mapping->span.end - mapping->span.start, MS_ASYNC) == -ENOMEM)
            add_finding((struct finding){MEMORY_NOT_INHERITED, .span = mapping->span});
    if (!mappings_read(true))
        return false;
    FOR_EACH_ITEM (const struct mapping, mapping, &mappings)
        if (may_hold_uninherited_stack(mapping) && !span_holds(mapping->span, (uintptr_t)report))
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

bool forked_scan_start(const struct caller *caller, bool is_precise) {
    if (!uninherited_prepare(caller))
        return false;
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
        was_still = uninherited_scan_at_fork(caller);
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
    size_t size = smaller(span.end - span.start - next_offset, UNINHERITED_SLICE), bytes_read = 0;
    struct span part = {span.start + next_offset, span.start + next_offset + size};
    bool is_complete = uninherited_scan(part, &bytes_read);
    next_offset = part.end == span.end ? 0 : next_offset + size;
    /* Looking up untouched pages takes time as well. */
    *work += larger(bytes_read, size / 64);
    report->bytes_read += bytes_read;
    report->was_read_late = true; /* even if it has gone: a stack may have been copied out first */
    return is_complete;
}

static void foresee_next_fork(void) {
    uninherited_forget_spans(was_still && report->was_read_late);
    for (const struct finding *each = report->findings; each < report->findings + report->count; each++)
        if (each->kind == MEMORY_NOT_INHERITED)
            uninherited_note_span(each->span);
}

enum forked_scan_state forked_scan_continue(void) {
    bool is_good = report->is_complete && mappings_read(false);
    for (size_t work = 0; is_good && next_finding < report->count; next_finding += !next_offset) {
        const struct finding *finding = &report->findings[next_finding];
        if (work > 2 * UNINHERITED_SLICE)
            return FORKED_SCAN_GOES_ON;
        if (finding->kind == METHOD_SEEN)
            keep_what_child_saw(finding);
        else if (!uninherited_was_scanned(finding->span))
            is_good = scan_next_part(finding->span, &work);
    }
    bool is_exact = was_still && !report->was_read_late;
    if (is_good) {
        pacing_note_scan(report->bytes_read);
        foresee_next_fork();
    }
    discard_report();
    return !is_good ? FORKED_SCAN_FAILED : is_exact ? FORKED_SCAN_EXACT : FORKED_SCAN_INEXACT;
}

void forked_scan_forget_after_fork(void) {
    report = NULL;
    child = 0;
}
