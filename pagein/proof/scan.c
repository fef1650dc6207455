#include "pagein/proof/scan.h"

#include "pagein/call/method.h"
#include "pagein/call/trampoline.h"
#include "pagein/proof/loans.h"
#include "pagein/proof/sieve.h"
#include "pagein/sys/proc.h"
#include "pagein/zone/body.h"

#include <sys/ucontext.h>

void keep_method(struct method *method) {
    struct table *leader = heap_at(table_of(method)->leader);
    method->proof_epoch = pager.epoch + 1;
    method->was_called = true;
    if (leader)
        leader->proof_epoch = pager.epoch + 1;
}

static struct method *method_with_code_at(uintptr_t address) {
    const struct space *space = space_of(address);
    return space ? method_in_zone(space, address) : NULL;
}

static struct method *method_with_stub(uintptr_t stub) {
    struct table *linked;
    const struct entry *entry = entry_of_stub(stub, &linked);
    return entry ? method_of_entry(entry) : NULL;
}

struct method *method_at_pc(uintptr_t pc) {
    struct method *method = method_with_code_at(pc);
    return method || (method = method_with_stub(pc)) ? method : method_with_stub(pc + STUB_CALL_SIZE);
}

/* ---- Detours ---- */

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

struct span detour_span(void) {
    size_t count = __atomic_load_n(&detours.count, __ATOMIC_ACQUIRE);
    return (struct span){detours.start, detours.start + count * sizeof(uintptr_t)};
}

uintptr_t undo_detour(uintptr_t word) {
    return span_holds(detour_span(), word) ? ~detours.complements[(word - detours.start) / sizeof word] : word;
}

/* ---- Marks ---- */

/* Memory that is not there reads as zeros, since a mark may be a stray word at the edge of a mapping. */
static void read_beside_mark(struct page_reader *reader, void *to, uintptr_t from, size_t size) {
    __builtin_memset(to, 0, size);
    long count = proc_read_memory(to, from, size);
    reader->failed |= count < 0 && count != -EFAULT;
}

static struct method *method_with_stub_in(struct page_reader *reader, uintptr_t slot) {
    uintptr_t stub;
    read_beside_mark(reader, &stub, slot, sizeof stub);
    return method_with_stub(stub);
}

static void read_signal_frame(struct page_reader *reader, uintptr_t mark, struct marked_frame *out) {
    enum { BEFORE_MARK = offsetof(ucontext_t, uc_mcontext.gregs[REG_CSGSFS]) };
    uint8_t context[BEFORE_MARK];
    read_beside_mark(reader, context, mark - BEFORE_MARK, sizeof context);
    uintptr_t pc = load64(context + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]));
    uintptr_t sp = load64(context + offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]));
    uintptr_t frame = load64(context + offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]));
    out->methods[0] = method_at_pc(pc);
    /* On its way into or out of the trampoline, a thread has the stub in one of these places and no mark yet. */
    if (!out->methods[0] && (space_of(pc) || span_holds(trampoline_span(), pc))) {
        out->methods[1] = method_with_stub_in(reader, sp);
        out->methods[2] = method_with_stub_in(reader, sp + sizeof sp);
        out->methods[3] = method_with_stub_in(reader, frame + sizeof sp);
    }
    struct span stack = {load64(context + offsetof(ucontext_t, uc_stack.ss_sp)), 0};
    stack.end = stack.start + load64(context + offsetof(ucontext_t, uc_stack.ss_size));
    if (span_holds(stack, mark) && !span_holds(stack, sp))
        out->interrupted_sp = sp;
}

bool read_marked_frame(struct page_reader *reader, uintptr_t slot, uint64_t word, struct marked_frame *out) {
    if (word != SIGNAL_FRAME_MARK && word != (uint64_t)TRANSIT_MARK)
        return false;
    *out = (struct marked_frame){0};
    if (word == SIGNAL_FRAME_MARK)
        read_signal_frame(reader, slot, out);
    else
        out->methods[0] = method_with_stub_in(reader, slot + TRANSIT_MARK_DISTANCE);
    return true;
}

/* ---- Stacks ---- */

void scan_register(struct stack_scan *scan, uintptr_t word) {
    struct method *method = method_with_code_at(undo_detour(word));
    /* The very start of a block is a function's address. As a PC it shows only in a signal frame. */
    if (method ? word != block_of(method).start : (method = method_with_code_at(unmangle(word))) != NULL)
        keep_method(method);
    scan->saw_return_probe |= span_holds(probe_page(), word);
    scan->reader.failed |= pager.retired && !loans_note(word);
}

static void scan_frames(struct page_reader *reader, const uint64_t *words, struct span span) {
    struct stack_scan *scan = (struct stack_scan *)reader;
    struct marked_frame frame;
    for (uintptr_t slot = span.start; slot < span.end; slot += sizeof *words, words++) {
        if (!read_marked_frame(reader, slot, *words, &frame)) {
            if (*words >= PAGE)
                scan_register(scan, *words);
            continue;
        }
        for (size_t i = 0; i < COUNT_OF(frame.methods); i++)
            if (frame.methods[i])
                keep_method(frame.methods[i]);
        if (frame.interrupted_sp)
            scan->interrupted_sp = frame.interrupted_sp;
    }
}

struct stack_scan stack_scan(bool is_frozen) {
    return (struct stack_scan){.reader = {.visit = scan_frames, .is_alone = is_frozen}};
}

/* ---- Hidden PCs ---- */

/* Whether `at` may be a `syscall`. Its bytes, 0f 05, also occur in offsets, but there 00 or ff ff often follows, and no
 * likely instruction begins that way. */
static bool is_system_call(const uint8_t *at) {
    return at[0] == 0x0f && at[1] == 0x05 && at[2] && (at[2] & at[3]) != 0xff;
}

/* Returns the body decoded for another address, at which every byte of its sites differs. A 0f 05 that both copies have
 * is then no part of a site. Returns the body itself if no copy can be made. */
static const uint8_t *displaced_copy(const struct method *method) {
    enum { DISPLACEMENT = 0x01010140 };
    struct tokens tokens;
    uintptr_t start = block_of(method).start;
    uint8_t *copy =
        method->stub && store_fetch(method, &tokens) ? scratch_get(SCRATCH_BYTES, method->block_size) : NULL;
    if (!copy || body_block_size(&tokens.shape) > method->block_size)
        return (const uint8_t *)start;
    struct body_place place = body_place_at(&tokens.shape, start - DISPLACEMENT, copy);
    return record_decode(tokens.bytes, tokens.size, tokens.anchor, &place) ? copy : (const uint8_t *)start;
}

static bool makes_system_call(const struct method *method) {
    const uint8_t *code = (const uint8_t *)block_of(method).start, *displaced = NULL;
    for (size_t i = 0; i + 2 <= method->code_size; i++) {
        if (!is_system_call(code + i))
            continue;
        displaced = displaced ? displaced : displaced_copy(method);
        if (displaced[i] == code[i] && displaced[i + 1] == code[i + 1])
            return true;
    }
    return false;
}

void keep_system_callers(uint64_t epoch) {
    struct method *method;
    FOR_EACH_OPEN_SPACE (space)
        FOR_EACH_RESIDENT_METHOD (method, space)
            if (awaits_proof(method) && table_of(method)->birth_epoch <= epoch && makes_system_call(method))
                keep_method(method);
}
