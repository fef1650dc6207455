/*
 * Stacks are full of return addresses of calls that ended long ago, so a plain scan would name methods that are not
 * running. This follows the unwind rules that compilers emit for ordinary frames (DWARF 5, section 6.4). Where it meets
 * another rule, or needs a register that it has not seen, it takes every word of the rest for a return address.
 */
#include "control/patch/stack_walk.h"

#include "control/trace/probes.h"
#include "format/eh_frame.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE_SIZE = 4096, SCAN_LIMIT = 1 << 20, FRAME_LIMIT = 1 << 20, RECORD_LIMIT = 1 << 16, STATE_LIMIT = 4 };
enum { RBP = 6, RSP = 7, RIP = 16, WORD = 8, UNDEFINED = 1 };

struct bases {
    void *text, *data, *function;
};
const uint8_t *_Unwind_Find_FDE(void *pc, struct bases *bases);

/* Where a register is saved counts from the CFA; 0 if it is not. */
struct rules {
    uint64_t cfa_register;
    int64_t cfa_offset, saved[RIP + 1];
};

struct machine {
    struct rules rules, initial, remembered[STATE_LIMIT];
    unsigned remembered_count;
    uintptr_t location, goal;
};

static size_t fetch(void *to, uintptr_t from, size_t size) {
    ssize_t count = process_vm_readv(gettid(), &(struct iovec){to, size}, 1, &(struct iovec){(void *)from, size}, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

/* Copies a CIE or an FDE. The reader is short or empty if the memory cannot be read. */
static struct reader fetch_record(uintptr_t address, struct buffer *room) {
    uint32_t length = 0;
    fetch(&length, address, sizeof length);
    uint8_t *bytes = length <= RECORD_LIMIT ? buffer_extend(room, EH_LENGTH_SIZE + length) : NULL;
    return reader_over(bytes, bytes ? fetch(bytes, address, EH_LENGTH_SIZE + length) : 0);
}

static void save(struct machine *machine, uint64_t number, int64_t offset) {
    if (number <= RIP)
        machine->rules.saved[number] = offset;
}

static bool step_extended(struct machine *machine, uint8_t code, struct reader *reader) {
    struct rules *rules = &machine->rules;
    switch (code) {
    case 0x00: /* nop */
        return true;
    case 0x02: /* advance_loc1, 2 and 4 */
    case 0x03:
    case 0x04:
        for (unsigned i = 0; i < 1u << (code - 2); i++)
            machine->location += (uintptr_t)read8(reader) << 8 * i;
        return true;
    case 0x07: /* undefined */
        save(machine, read_varint(reader), UNDEFINED);
        return true;
    case 0x0a: /* remember_state */
        machine->remembered[machine->remembered_count % STATE_LIMIT] = *rules;
        return ++machine->remembered_count <= STATE_LIMIT;
    case 0x0b: /* restore_state */
        *rules = machine->remembered[--machine->remembered_count % STATE_LIMIT];
        return machine->remembered_count < STATE_LIMIT;
    case 0x0c: /* def_cfa */
    case 0x0d: /* def_cfa_register */
    case 0x0e: /* def_cfa_offset */
        rules->cfa_register = code == 0x0e ? rules->cfa_register : read_varint(reader);
        rules->cfa_offset = code == 0x0d ? rules->cfa_offset : (int64_t)read_varint(reader);
        return true;
    case 0x2e: /* GNU_args_size */
        read_varint(reader);
        return true;
    default:
        return false;
    }
}

static bool run(struct machine *machine, struct reader reader) {
    while (reader_left(&reader) && machine->location <= machine->goal) {
        uint8_t code = read8(&reader), operand = code & 0x3f;
        if (code >> 6 == 1) /* advance_loc */
            machine->location += operand;
        else if (code >> 6 == 2) /* offset */
            save(machine, operand, (int64_t)(read_varint(&reader) * -(uint64_t)WORD));
        else if (code >> 6 == 3) /* restore */
            save(machine, operand, machine->initial.saved[operand <= RIP ? operand : 0]);
        else if (!step_extended(machine, code, &reader))
            return false;
    }
    return !reader.failed;
}

/* Only for the CIEs of x86-64 compilers: a `z` augmentation, 4-byte addresses, and factors of 1 and -8. */
static bool find_rules(uintptr_t pc, struct rules *out) {
    struct bases bases;
    uintptr_t address = (uintptr_t)_Unwind_Find_FDE((void *)pc, &bases);
    struct buffer fde_bytes = {0}, cie_bytes = {0};
    struct reader fde = fetch_record(address, &fde_bytes);
    fde_skip_header(&fde);
    struct reader cie = fetch_record(fde.failed ? 0 : fde_cie(fde_bytes.bytes, address), &cie_bytes), factors;
    bool is_usual = cie_skip_header(&cie, &factors) && !memcmp(factors.at, (uint8_t[]){1, 0x78, RIP}, 3);
    struct machine machine = {.location = address ? (uintptr_t)bases.function : 0, .goal = pc};
    bool is_known = is_usual && run(&machine, cie);
    machine.initial = machine.rules;
    is_known = is_known && run(&machine, fde);
    *out = machine.rules;
    buffer_free(&fde_bytes);
    buffer_free(&cie_bytes);
    return is_known;
}

static void scan_rest(uintptr_t sp, struct buffer *places) {
    uintptr_t words[PAGE_SIZE / WORD];
    for (uintptr_t at = align_down(sp, WORD), size = 1; size && at - sp + WORD < SCAN_LIMIT; at += size) {
        size = fetch(words, at, PAGE_SIZE - at % PAGE_SIZE);
        for (size_t i = 0; i < size / WORD; i++)
            if (words[i] >= PAGE_SIZE)
                buffer_append64(places, true_return_address(words[i]));
    }
}

void list_frames(uintptr_t sp, uintptr_t pc, struct buffer *places) {
    uintptr_t rbp = 0;
    for (size_t depth = 0; depth < FRAME_LIMIT; depth++) {
        struct rules rules;
        buffer_append64(places, pc);
        if (!find_rules(pc - 1, &rules))
            break;
        if (rules.saved[RIP] == UNDEFINED)
            return;
        uintptr_t base = rules.cfa_register == RSP ? sp : rules.cfa_register == RBP ? rbp : 0;
        uintptr_t cfa = base + (uintptr_t)rules.cfa_offset;
        if (!base || cfa <= sp || !fetch(&pc, cfa + (uintptr_t)rules.saved[RIP], WORD))
            break;
        if (rules.saved[RBP] && !fetch(&rbp, cfa + (uintptr_t)rules.saved[RBP], WORD))
            rbp = 0;
        pc = true_return_address(pc);
        sp = cfa;
    }
    scan_rest(sp, places);
}
