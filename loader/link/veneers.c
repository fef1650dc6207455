/*
 * Lets a foreign object reach the variables that it imports. gcc's default code addresses `stdout` or `std::cout` by a
 * 32-bit distance, and counts on the linker to copy the variable into the executable. A variable that is in use cannot
 * be copied, and it may lie terabytes away. So each such instruction is replaced by a jump to a *veneer*, which runs it
 * with the address in a borrowed register:
 *
 *     lea -128(%rsp), %rsp;  push %rsi;  movabs $variable, %rsi
 *     the instruction, on 0(%rsi)
 *     pop %rsi;  lea 128(%rsp), %rsp;  jmp back
 *
 * Veneers lie in the pinned block, so a proof sees a thread that is in one.
 */
#include "loader/link/link.h"

#include "base/error.h"
#include "loader/link/instruction.h"

#include <string.h>

enum { VENEER_SIZE = 48, JUMP_SIZE = 5, CALL = 0xe8, JUMP = 0xe9, NOP = 0x90, BASE_AND_DISPLACEMENT = 0x80 };
enum { RSP = 4, RBP = 5, RSI = 6, RDI = 7 };

/* The instructions that use the stack or jump each need a veneer of their own. */
enum veneer_kind { VENEER_NONE, VENEER_PLAIN, VENEER_CALL, VENEER_JUMP, VENEER_PUSH };

struct veneer {
    enum veneer_kind kind;
    struct instruction instruction;
    struct place original, place;
    const struct symbol *symbol;
    uint64_t addend;
};

bool needs_veneer(const struct section *section, const struct object_relocation *relocation) {
    const struct symbol *symbol = section->input->symbols[relocation->symbol];
    return symbol && symbol->kind == SYMBOL_IMPORTED && relocation->type == R_X86_64_PC32 && !symbol->is_in_reach &&
           section->place.area == AREA_PINNED && section->input->is_foreign;
}

static enum veneer_kind kind_for(const struct instruction *instruction, uint8_t modrm) {
    static const uint8_t group_5[8] = {VENEER_PLAIN, VENEER_PLAIN, VENEER_CALL, [4] = VENEER_JUMP, [6] = VENEER_PUSH};
    if (!modrm_is_rip_relative(modrm) || instruction->rex & REX_B || instruction->size > INSTRUCTION_SIZE_LIMIT)
        return VENEER_NONE;
    if (instruction->map != MAP_ONE_BYTE)
        return VENEER_PLAIN;
    if (instruction->opcode == 0xff)
        return group_5[modrm_register(modrm)];
    /* From `test` to `lea`, the register field is an operand. Below 0x40 it is too. */
    bool has_register = instruction->opcode < 0x40 || (instruction->opcode >= 0x84 && instruction->opcode <= 0x8d);
    bool uses_stack = instruction->opcode == 0x8f ||
                      (has_register && modrm_register(modrm) == RSP && (instruction->rex & (REX_W | REX_R)) == REX_W);
    return uses_stack ? VENEER_NONE : VENEER_PLAIN;
}

/* Only a walk from the start of the code tells where an instruction begins. `code` is where the last walk ended. */
static int plan_veneer(struct link *link, const struct section *section, const struct object_relocation *relocation,
                       struct reader *code) {
    const uint8_t *bytes = section->source->bytes, *field = bytes + relocation->offset;
    struct veneer veneer = {.symbol = section->input->symbols[relocation->symbol]};
    while (code->at <= field)
        veneer.instruction = read_instruction(code);
    const uint8_t *start = code->at - veneer.instruction.size;
    if (!code->failed && veneer.instruction.modrm_offset && start + veneer.instruction.modrm_offset + 1 == field)
        veneer.kind = kind_for(&veneer.instruction, field[-1]);
    if (!veneer.kind)
        return fail(THAW_EUNSUPPORTED,
                    "%s: cannot reach '%s' from %s, which takes it to be near; compile it with -fPIC",
                    section->input->object.file, veneer.symbol->source->name, section->source->name);
    veneer.original = (struct place){AREA_PINNED, section->place.offset + (uint32_t)(start - bytes)};
    veneer.place = area_reserve(link, AREA_PINNED, VENEER_SIZE, 1);
    veneer.addend = (uint64_t)relocation->addend + (uint64_t)(code->at - field);
    buffer_append(&link->veneers, &veneer, sizeof veneer);
    return link->veneers.failed ? fail_out_of_memory() : 0;
}

int plan_veneers(struct link *link) {
    int status = 0;
    FOR_EACH (struct section *, each, &link->sections) {
        const struct section *section = *each;
        if (section->place.area != AREA_PINNED || !section->input->is_foreign)
            continue;
        struct reader code = reader_over(section->source->bytes, section->source->size);
        for (size_t i = 0; !status && i < section->source->relocation_count; i++) {
            struct object_relocation relocation = relocation_at(section, i);
            if (needs_veneer(section, &relocation))
                status = plan_veneer(link, section, &relocation, &code);
        }
    }
    return status;
}

/* ---- Writing ---- */

#define PUT(to, text) ((uint8_t *)mempcpy(to, text, sizeof(text) - 1))

static uint8_t *put_address(uint8_t *to, const struct veneer *veneer) {
    store64(to, veneer->symbol->address + veneer->addend);
    return to + sizeof(uint64_t);
}

/* Both ends lie in the draft of one area. */
static void put_branch(uint8_t *to, uint8_t opcode, const uint8_t *target) {
    *to = opcode;
    store32(to + 1, (uint32_t)(target - (to + JUMP_SIZE)));
}

/* No instruction with an operand in memory uses these three registers without naming them. */
static uint8_t spare_register(const struct instruction *instruction, uint8_t modrm) {
    uint8_t spare = RDI;
    while (spare == modrm_register(modrm) || spare == instruction->vex_register)
        spare--;
    _Static_assert(RDI - 1 == RSI && RSI - 1 == RBP, "the candidates are consecutive");
    return spare;
}

/* Keeps the flags, and the 128 bytes below the stack pointer. */
static uint8_t *put_plain(uint8_t *to, const struct veneer *veneer, const uint8_t *original) {
    const struct instruction *instruction = &veneer->instruction;
    uint8_t modrm = original[instruction->modrm_offset], spare = spare_register(instruction, modrm);
    to = PUT(to, "\x48\x8d\x64\x24\x80");
    to = put_address(mempcpy(to, (uint8_t[]){0x50 + spare, 0x48, 0xb8 + spare}, 3), veneer);
    memcpy(to, original, instruction->size);
    to[instruction->modrm_offset] = (uint8_t)(BASE_AND_DISPLACEMENT | modrm_register(modrm) << 3 | spare);
    store32(to + instruction->modrm_offset + 1, 0);
    to += instruction->size;
    *to++ = 0x58 + spare;
    return PUT(to, "\x48\x8d\xa4\x24\x80\0\0\0");
}

static void write_veneer(const struct link *link, const struct veneer *veneer) {
    uint8_t *original = bytes_of(link, veneer->original), *end = original + veneer->instruction.size;
    uint8_t *code = bytes_of(link, veneer->place);
    if (veneer->kind == VENEER_PLAIN) {
        put_branch(put_plain(code, veneer, original), JUMP, end);
    } else if (veneer->kind == VENEER_PUSH) {
        /* push %rax; movabs variable, %rax; xchg %rax, (%rsp) */
        put_branch(PUT(put_address(PUT(code, "\x50\x48\xa1"), veneer), "\x48\x87\x04\x24"), JUMP, end);
    } else {
        /* movabs $variable, %r11; jmp *(%r11). The ABI leaves that register free at a call. */
        PUT(put_address(PUT(code, "\x49\xbb"), veneer), "\x41\xff\x23");
    }
    /* A call must return to the same place as before, which the tables for exceptions cover. */
    memset(original, NOP, veneer->instruction.size);
    put_branch(veneer->kind == VENEER_CALL ? end - JUMP_SIZE : original, veneer->kind == VENEER_CALL ? CALL : JUMP,
               code);
}

int write_veneers(struct link *link) {
    FOR_EACH (const struct veneer, veneer, &link->veneers)
        write_veneer(link, veneer);
    return 0;
}
