#include "jit/codegen/unwind.h"

#include "jit/codegen/registers.h"

enum {
    DW_CFA_nop = 0x00,
    DW_CFA_advance_loc2 = 0x03,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
};
enum { DW_EH_PE_uleb128 = 0x01, DW_EH_PE_pcrel_sdata4 = 0x1b, DW_EH_PE_indirect = 0x80, DW_EH_PE_omit = 0xff };
/* rbx and r12 to r15 have the same numbers in DWARF as in instructions. */
enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RETURN_ADDRESS = 16, WORD = sizeof(uint64_t) };

static void put_byte(struct assembler *as, unsigned byte) {
    put_number(as, byte, 1);
}

static void put_bytes(struct assembler *as, const struct assembler *from) {
    for (uint32_t i = 0; i < from->bytes.count; i++)
        put_byte(as, from->bytes.items[i]);
}

void put_unsigned_leb(struct assembler *as, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_byte(as, (value & 0x7f) | 0x80);
    put_byte(as, (unsigned)value);
}

void put_signed_leb(struct assembler *as, int64_t value) {
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        put_byte(as, (value & 0x7f) | 0x80);
    put_byte(as, value & 0x7f);
}

/* ---- The rules of a frame ---- */

static struct assembler *rules_from_here(struct emitter *emitter) {
    struct assembler *rules = &emitter->frame_rules;
    uint32_t distance = emitter->as->bytes.count - emitter->described_size;
    if (distance < DW_CFA_advance_loc) {
        put_byte(rules, DW_CFA_advance_loc | distance);
    } else {
        put_byte(rules, distance <= UINT16_MAX ? DW_CFA_advance_loc2 : DW_CFA_advance_loc4);
        put_number(rules, distance, distance <= UINT16_MAX ? 2 : 4);
    }
    emitter->described_size += distance;
    return rules;
}

static void put_rule(struct assembler *rules, unsigned instruction, unsigned operand) {
    put_byte(rules, instruction);
    put_unsigned_leb(rules, operand);
}

static void put_frameless_rule(struct assembler *rules) {
    put_rule(rules, DW_CFA_def_cfa, DWARF_RSP);
    put_unsigned_leb(rules, WORD);
}

void describe_pushed_rbp(struct emitter *emitter) {
    put_rule(rules_from_here(emitter), DW_CFA_def_cfa_offset, 2 * WORD);
    put_rule(&emitter->frame_rules, DW_CFA_offset | DWARF_RBP, 2);
}

void describe_frame_pointer(struct emitter *emitter) {
    put_rule(rules_from_here(emitter), DW_CFA_def_cfa_register, DWARF_RBP);
}

void describe_saved_registers(struct emitter *emitter, uint32_t set) {
    unsigned words = 2;
    if (set)
        rules_from_here(emitter);
    FOR_EACH_REGISTER (reg, set)
        put_rule(&emitter->frame_rules, DW_CFA_offset | reg, ++words);
}

/* The other saved registers still lie where the rules say, in the red zone. */
void describe_leaving(struct emitter *emitter) {
    put_byte(rules_from_here(emitter), DW_CFA_remember_state);
    put_frameless_rule(&emitter->frame_rules);
    put_byte(&emitter->frame_rules, DW_CFA_restore | DWARF_RBP);
}

void describe_frame_again(struct emitter *emitter) {
    put_byte(rules_from_here(emitter), DW_CFA_restore_state);
}

/* ---- Exception tables ---- */

static void put_call_site(struct assembler *sites, uint32_t start, uint32_t end, uint32_t pad, uint32_t action) {
    if (start == end)
        return;
    put_unsigned_leb(sites, start);
    put_unsigned_leb(sites, end - start);
    put_unsigned_leb(sites, pad);
    put_unsigned_leb(sites, action);
}

/* The personality ends the program at a call that no entry covers, so the gaps between invokes get entries too. */
static void put_call_sites(const struct emitter *emitter, uint32_t code_size, struct assembler *sites) {
    const struct exception_tables *tables = &emitter->graph->exceptions;
    uint32_t covered = 0;
    for (uint32_t i = 0; i < tables->invokes.count; i++) {
        const struct invoke *invoke = &tables->invokes.items[i];
        put_call_site(sites, covered, invoke->start, 0, 0);
        put_call_site(sites, invoke->start, invoke->end, emitter->as->labels.items[invoke->pad], invoke->action);
        covered = invoke->end;
    }
    put_call_site(sites, covered, code_size, 0, 0);
}

static void put_lsda(const struct emitter *emitter, uint32_t code_size) {
    const struct exception_tables *tables = &emitter->graph->exceptions;
    struct assembler *as = emitter->data, sites = {.arena = as->arena}, middle = {.arena = as->arena};
    put_call_sites(emitter, code_size, &sites);
    put_rule(&middle, DW_EH_PE_uleb128, sites.bytes.count);
    put_bytes(&middle, &sites);
    put_bytes(&middle, &tables->actions);

    put_byte(as, DW_EH_PE_omit); /* landing pads count from the function's start */
    put_rule(as, DW_EH_PE_indirect | DW_EH_PE_pcrel_sdata4, middle.bytes.count + 4 * tables->types.count);
    put_bytes(as, &middle);
    for (uint32_t i = tables->types.count; i--;) {
        if (tables->types.items[i] == NONE)
            put_number(as, 0, 4);
        else
            put_reference(as, FIXUP_DISTANCE, (struct target){AREA_CELL, tables->types.items[i]}, 0);
    }
    put_bytes(as, &tables->filters);
}

/* ---- Records ---- */

static uint32_t begin_record(struct assembler *as) {
    put_padding(as, WORD, 0);
    put_number(as, 0, 4);
    return as->bytes.count;
}

static void end_record(struct assembler *as, uint32_t start) {
    put_padding(as, WORD, DW_CFA_nop);
    store32(as->bytes.items + start - 4, as->bytes.count - start);
}

void put_cie(struct assembler *as, uint32_t personality) {
    uint32_t start = begin_record(as);
    put_number(as, 0, 4); /* not an FDE */
    put_byte(as, 1);      /* the version */
    for (const char *letter = personality == NONE ? "zR" : "zPLR"; *letter; letter++)
        put_byte(as, (uint8_t)*letter);
    put_byte(as, 0);
    put_unsigned_leb(as, 1);   /* the unit of code offsets */
    put_signed_leb(as, -WORD); /* that of stack offsets */
    put_byte(as, DWARF_RETURN_ADDRESS);
    put_unsigned_leb(as, personality == NONE ? 1 : 7); /* the size of what the letters stand for */
    if (personality != NONE) {
        put_byte(as, DW_EH_PE_indirect | DW_EH_PE_pcrel_sdata4);
        put_reference(as, FIXUP_DISTANCE, (struct target){AREA_CELL, personality}, 0);
        put_byte(as, DW_EH_PE_pcrel_sdata4);
    }
    put_byte(as, DW_EH_PE_pcrel_sdata4);
    put_frameless_rule(as);
    put_rule(as, DW_CFA_offset | DWARF_RETURN_ADDRESS, 1);
    end_record(as, start);
}

void put_unwind_record(struct emitter *emitter, uint32_t code_size) {
    struct assembler *as = emitter->as, *data = emitter->data;
    bool has_lsda = emitter->graph->exceptions.invokes.count;
    uint32_t start = begin_record(as);
    put_reference(as, FIXUP_CIE, (struct target){has_lsda ? AREA_DATA : AREA_SHARED_CIE, 0},
                  has_lsda ? (int32_t)data->bytes.count : 0);
    put_reference(as, FIXUP_DISTANCE, (struct target){AREA_CODE, 0}, 0);
    put_number(as, code_size, 4);
    put_unsigned_leb(as, has_lsda ? 4 : 0);
    if (has_lsda) {
        put_cie(data, emitter->graph->exceptions.personality);
        put_reference(as, FIXUP_DISTANCE, (struct target){AREA_DATA, 0}, (int32_t)data->bytes.count);
        put_lsda(emitter, code_size);
    }
    put_bytes(as, &emitter->frame_rules);
    end_record(as, start);
}
