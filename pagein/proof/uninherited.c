#include "pagein/proof/uninherited.h"

#include "pagein/proof/memory_scan.h"
#include "pagein/sys/descriptors.h"

/* Of struct span, by address. After the scan at a fork, only those that it has covered. */
static struct list spans;
static bool needs_details;

/* Doubting every inexact proof would leave garbage no bound beside a thread that keeps waking. */
enum { DOUBTED_MISSES = 4 };

struct sighting {
    uintptr_t address; /* in the method that was seen */
    unsigned misses;   /* the proofs in a row that have not seen it since, anywhere */
};

/* By address. */
static struct list sightings;
static bool has_lost_a_sighting;

/* A child's page tables say nothing of which shared pages its parent has touched. */
bool is_inherited(const struct mapping *mapping) {
    return !mapping->is_shared && !mapping->is_left_out_of_fork;
}

bool may_hold_uninherited_stack(const struct mapping *mapping) {
    return mapping->is_left_out_of_fork || (mapping->is_shared && may_hold_stack(mapping));
}

/* ---- Foreseeing the spans ---- */

void uninherited_forget_spans(bool were_too_few) {
    spans.count = 0;
    needs_details = were_too_few;
}

void uninherited_note_span(struct span span) {
    struct span *item = list_insert(&spans, list_search(&spans, span.start, sizeof span), sizeof span);
    if (item)
        *item = span;
}

bool uninherited_prepare(const struct caller *caller) {
    if (!needs_details || !threads_are_still(caller))
        return true;
    if (!mappings_read(true))
        return false;
    spans.count = 0;
    FOR_EACH_ITEM (const struct mapping, mapping, &mappings)
        if (may_hold_uninherited_stack(mapping))
            uninherited_note_span(mapping->span);
    return true;
}

/* ---- Scanning ---- */

static void note_sighting(const struct method *method, int tid) {
    (void)tid;
    uintptr_t address = address_in(method);
    size_t index = list_search(&sightings, address, sizeof(struct sighting));
    if (index < sightings.count && ((struct sighting *)sightings.items)[index].address == address)
        return;
    struct sighting *item = list_insert(&sightings, index, sizeof *item);
    if (item)
        *item = (struct sighting){address, 0};
    has_lost_a_sighting |= !item;
}

bool uninherited_scan(struct span span, size_t *bytes_read) {
    struct memory_scan scan = {.reader.is_alone = runs_alone(), .report = note_sighting};
    has_lost_a_sighting = false;
    bool is_complete = scan_memory(&scan, span);
    *bytes_read += scan.reader.bytes_read;
    return is_complete && !has_lost_a_sighting;
}

/* The slices grow across untouched memory, of which there can be terabytes. */
static bool scan_while_still(const struct caller *caller, struct span span) {
    for (size_t size = UNINHERITED_SLICE; span.start < span.end;) {
        struct span slice = {span.start, smaller(span.end, span.start + size)};
        size_t bytes_read = 0;
        if (!threads_are_still(caller) || !uninherited_scan(slice, &bytes_read))
            return false;
        size = bytes_read ? UNINHERITED_SLICE : 2 * size;
        span.start = slice.end;
    }
    return true;
}

bool uninherited_scan_at_fork(const struct caller *caller) {
    size_t room = UNINHERITED_SLICE, bytes_read = 0;
    struct span *scanned = spans.items;
    FOR_EACH_ITEM (const struct span, span, &spans) {
        size_t size = span->end - span->start;
        if (size <= room ? uninherited_scan(*span, &bytes_read) : scan_while_still(caller, *span))
            *scanned++ = *span;
        room -= size <= room ? size : 0;
    }
    spans.count = (size_t)(scanned - (struct span *)spans.items);
    return threads_are_still(caller);
}

bool uninherited_was_scanned(struct span span) {
    size_t index = list_search(&spans, span.start, sizeof span);
    const struct span *all = spans.items;
    return index < spans.count && all[index].start == span.start && all[index].end >= span.end;
}

bool uninherited_settle(bool is_exact) {
    bool keeps = false;
    struct sighting *kept = sightings.items;
    FOR_EACH_ITEM (struct sighting, each, &sightings) {
        struct method *method = method_at_pc(each->address);
        each->misses = method && awaits_proof(method) ? each->misses + 1 : 0;
        if (!method || (each->misses && is_exact) || each->misses > DOUBTED_MISSES)
            continue;
        if (each->misses)
            keep_method(method);
        keeps |= each->misses > 0;
        *kept++ = *each;
    }
    sightings.count = (size_t)(kept - (struct sighting *)sightings.items);
    return keeps;
}

void uninherited_forget_after_fork(void) {
    spans = sightings = (struct list){0};
}
