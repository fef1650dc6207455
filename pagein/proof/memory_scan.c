/*
 * Decides which words of memory keep a body, for proof.c and forked_scan.c. pages.c supplies the words, and sieve.c
 * skips those that cannot matter.
 *
 * The first pass looks for resume addresses: places in a body at which a fiber could go on. One that lies in dead
 * frames only makes its method a suspect, and a second pass decides. Whenever the scan is unsure, it keeps the body.
 */
#include "pagein/proof/memory_scan.h"

#include "pagein/call/lock.h"
#include "pagein/call/method.h"
#include "pagein/proof/sieve.h"
#include "pagein/proof/stacks.h"
#include "pagein/sys/proc.h"
#include "pagein/zone/unwinders.h"

/* Past this many, a word in dead frames counts like any other. */
enum { SUSPECT_LIMIT = 64 };

/*
 * Below a stack pointer, and in the stack of a thread that has exited, lie return addresses of calls that are over. But
 * a fiber can be parked there too, or the thread itself while it runs a fiber whose stack is a local array. Such frames
 * can only go on if a pointer into them is kept elsewhere. So a word there is a suspect until one is found.
 */
struct suspect {
    struct method *method;
    struct dead_frames frames;
};

struct pass {
    struct page_reader reader;
    const struct memory_scan *scan;
    struct sieve sieve;
    struct suspect suspects[SUSPECT_LIMIT];
    size_t suspect_count;
};

static void keep(const struct pass *pass, struct method *method) {
    keep_method(method);
    if (pass->scan->report)
        pass->scan->report(method, 0);
}

static bool find_dead_frames(const struct caller *caller, uintptr_t slot, struct dead_frames *out) {
    struct span control_block;
    if (threads_find_dead_frames(caller, slot, out))
        return true;
    /* Above the slot lies the exited thread's TLS, which glibc still points to. */
    *out = (struct dead_frames){.span.end = slot + 2 * sizeof slot};
    return stacks_find_owner(slot, &out->span.start, &control_block) && !threads_use_control_block(control_block);
}

/*
 * Whether the second pass may clear this suspect. That pass cannot see a saved stack pointer in a blocked thread's
 * registers, or one that a running thread has just resumed. In those cases a single body is simply kept. A retired
 * module is judged anyway, or it would stay for as long as some idle thread sleeps.
 */
static bool can_judge(const struct pass *pass, const struct method *method, struct dead_frames frames) {
    return table_of(method)->leader || (!frames.tid && !pass->reader.is_copy && !threads_blind_spots().hidden_epoch);
}

/* Keeps the method, whose resume address was seen at `slot`, or makes it a suspect. */
static void note_sighting(struct pass *pass, struct method *method, uintptr_t slot) {
    if (!method || !awaits_proof(method))
        return;
    for (const struct suspect *known = pass->suspects; known < pass->suspects + pass->suspect_count; known++)
        if (known->method == method && span_holds(known->frames.span, slot))
            return;
    struct dead_frames frames;
    if (pass->scan->is_precise && pass->suspect_count < SUSPECT_LIMIT &&
        find_dead_frames(pass->scan->caller, slot, &frames) && can_judge(pass, method, frames))
        pass->suspects[pass->suspect_count++] = (struct suspect){method, frames};
    else
        keep(pass, method);
}

/* ---- Which words are resume addresses ---- */

/* The length of the call at `at`, without prefixes, or 0 for other bytes. It reads at most `room` of them. */
static size_t call_length(const uint8_t *at, size_t room) {
    enum { CALL_RELATIVE = 0xe8, CALL_INDIRECT = 0xff, IN_REGISTER = 3, HAS_SIB = 4, NO_BASE = 5 };
    if (at[0] == CALL_RELATIVE)
        return 5;
    if (at[0] != CALL_INDIRECT || (at[1] & 0x38) != 0x10)
        return 0;
    unsigned mode = at[1] >> 6, base = at[1] & 7;
    bool has_sib = mode != IN_REGISTER && base == HAS_SIB;
    if (has_sib && room > 2)
        base = at[2] & 7;
    size_t displacement = mode == 1 ? 1 : mode == 2 || (!mode && base == NO_BASE) ? 4 : 0;
    return 2 + has_sib + displacement;
}

/* The length must be exact: bytes that begin a call are common in displacements, such as the `ff 17` of 0x17ffffe0. */
static bool follows_call(uintptr_t address, struct span block) {
    enum { LONGEST_CALL = 7 };
    for (size_t length = 2; length <= smaller(address - block.start, LONGEST_CALL); length++)
        if (call_length((const uint8_t *)address - length, length) == length)
            return true;
    return false;
}

/* Whether the block has a `lea address(%rip)`, with which a hand-written context switch saves its resume address. */
static bool is_label(uintptr_t address, struct span block) {
    enum { LEA = 0x8d, LEA_SIZE = 6 };
    for (const uint8_t *at = (const uint8_t *)block.start; (uintptr_t)at + LEA_SIZE <= block.end; at++)
        if (at[0] == LEA && (at[1] & 0xc7) == 5 &&
            (uintptr_t)at + LEA_SIZE + (uintptr_t)(int32_t)load32(at + 2) == address)
            return true;
    return false;
}

/* A fiber that a signal has preempted can be at any instruction, but then its flags are saved near its PC. */
static bool has_flags_nearby(const uint64_t *words, struct span span, uintptr_t slot) {
    enum { REACH = 256, ALWAYS_SET = 0x202, MAY_BE_SET = 0x250dd5 };
    uint64_t copy[2 * (size_t)REACH / sizeof *words] = {0};
    struct span near = {slot - REACH, slot + REACH};
    if (near.start >= span.start && near.end <= span.end)
        words += (near.start - span.start) / sizeof *words;
    else if (proc_read_memory(copy, near.start, sizeof copy) == sizeof copy)
        words = copy;
    else
        return true;
    for (size_t i = 0; i < COUNT_OF(copy); i++)
        if ((words[i] & ~(uint64_t)MAY_BE_SET) == ALWAYS_SET)
            return true;
    return false;
}

/*
 * Returns the method in which `address`, found at `slot` among `words`, is a resume address; else NULL. Other pointers
 * into code are common, and must not count: entries and cells, pinned functions' addresses, a profiler's samples, and
 * stale words in freed memory.
 */
static struct method *method_resumed_by(uintptr_t address, const uint64_t *words, struct span span, uintptr_t slot) {
    const struct space *space = space_of(address);
    struct method *method = space ? method_in_zone(space, address) : NULL;
    if (!method || !awaits_proof(method))
        return NULL;
    struct span block = block_of(method), code = {block.start, block.start + method->code_size};
    if (!table_of(method)->leader && unwinders_is_cached_rule(words, span, slot))
        return method;
    if (address == code.start || address > code.end)
        return NULL;
    /* Pinned code holds many functions, and the loader knows where each starts and where the last ends. */
    if (!method->stub && (address == code.end || unwind_has_start(&space->unwind, block, address)))
        return NULL;
    /* Only pinned code can store a label's address. One in the module's own data is part of a computed-goto table. */
    bool may_be_label = !method->stub && !span_holds(space->parts[PART_DATA].span, slot);
    return follows_call(address, code) || has_flags_nearby(words, span, slot) ||
                   (may_be_label && is_label(address, code))
               ? method
               : NULL;
}

static void find_methods(struct page_reader *reader, const uint64_t *words, struct span span) {
    struct pass *pass = (struct pass *)reader;
    size_t count = (span.end - span.start) / sizeof *words;
    for (size_t i = 0; (i = sieve_next(&pass->sieve, words, i, count)) < count; i++) {
        uintptr_t slot = span.start + i * sizeof *words;
        struct marked_frame frame;
        if (!read_marked_frame(reader, slot, words[i], &frame))
            frame = (struct marked_frame){.methods = {method_resumed_by(undo_detour(words[i]), words, span, slot),
                                                      method_resumed_by(unmangle(words[i]), words, span, slot)}};
        for (size_t j = 0; j < COUNT_OF(frame.methods); j++)
            note_sighting(pass, frame.methods[j], slot);
    }
}

/* ---- The second pass ---- */

/* Whether `address` could be a saved stack pointer for these frames. A pointer to their very start only records the
 * stack's bounds. */
static bool leads_into(struct span frames, uintptr_t address) {
    return span_holds(frames, address) && address != frames.start;
}

static void find_saved_stack_pointers(struct page_reader *reader, const uint64_t *words, struct span span) {
    struct pass *pass = (struct pass *)reader;
    size_t count = (span.end - span.start) / sizeof *words;
    for (size_t i = 0; (i = sieve_next(&pass->sieve, words, i, count)) < count; i++) {
        for (size_t j = pass->suspect_count; j--;) {
            struct span frames = pass->suspects[j].frames.span;
            if (span_holds(frames, span.start + i * sizeof *words) ||
                !(leads_into(frames, words[i]) || leads_into(frames, unmangle(words[i]))))
                continue;
            keep(pass, pass->suspects[j].method);
            pass->suspects[j] = pass->suspects[--pass->suspect_count];
        }
    }
}

/* ---- Walking the mappings ---- */

/* Narrows `first` to `own` if that comes sooner within `span`. */
static void note_own(struct span *first, struct span own, struct span span) {
    if (own.start < own.end && own.end > span.start && own.start < first->start)
        *first = own;
}

/* The first part of `span` that is the pager's own memory, which holds no stack; else an empty span at its end. */
static struct span next_own_memory(struct span span) {
    struct span first = {span.end, span.end};
    note_own(&first, private_stack_span(), span);
    note_own(&first, heap.span, span);
    for (enum scratch_use use = 0; use < SCRATCH_USE_COUNT; use++)
        note_own(&first, scratch_span(use), span);
    FOR_EACH_OPEN_SPACE (space)
        note_own(&first, space->parts[PART_CONSTANTS].span, span);
    return first;
}

static void read_memory(struct pass *pass, struct span wanted) {
    for (const struct mapping *each = mapping_from(wanted.start);
         each < mappings_end() && each->span.start < wanted.end; each++) {
        struct span rest = {larger(each->span.start, wanted.start), smaller(each->span.end, wanted.end)};
        if (pass->scan->includes && !pass->scan->includes(each))
            continue;
        for (struct span own; rest.start < rest.end && !pass->reader.failed; rest.start = own.end) {
            own = next_own_memory(rest);
            if (rest.start < own.start)
                pages_read_touched(&pass->reader, (struct span){rest.start, own.start});
        }
    }
}

/* Reads the memory again, and keeps each suspect whose frames something outside them points into. */
static void judge_suspects(struct pass *pass, struct span span) {
    pass->sieve = (struct sieve){0};
    for (size_t i = pass->suspect_count; i--;) {
        if (awaits_proof(pass->suspects[i].method))
            sieve_add(&pass->sieve, pass->suspects[i].frames.span);
        else
            pass->suspects[i] = pass->suspects[--pass->suspect_count];
    }
    if (!pass->suspect_count)
        return;
    pass->reader.visit = find_saved_stack_pointers;
    pass->reader.bytes_read = 0;
    read_memory(pass, span);
    for (size_t i = 0; pass->scan->report && i < pass->suspect_count; i++)
        if (pass->suspects[i].frames.tid)
            pass->scan->report(pass->suspects[i].method, pass->suspects[i].frames.tid);
}

bool scan_memory(struct memory_scan *scan, struct span span) {
    struct pass pass = {.reader = scan->reader, .scan = scan};
    pass.reader.visit = find_methods;
    FOR_EACH_OPEN_SPACE (space)
        sieve_add(&pass.sieve, (struct span){space->zone.span.start, zone_top(space)});
    sieve_add(&pass.sieve, detour_span());
    pages_begin(&pass.reader);
    read_memory(&pass, span);
    judge_suspects(&pass, span);
    scan->reader.bytes_read = pass.reader.bytes_read;
    return pages_end(&pass.reader);
}
