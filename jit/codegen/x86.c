/* An instruction is: prefixes, REX, opcode, ModRM, SIB, displacement, immediate. */
#include "jit/codegen/x86.h"

#include "format/table.h"

#include <assert.h>

/* The longest instruction, and room to store its last field as a whole word. */
enum { INSTRUCTION_ROOM = 24 };
enum { REX = 0x40, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { MOD_DISPLACEMENT8 = 0x40, MOD_DISPLACEMENT32 = 0x80, MOD_REGISTER = 0xc0, RM_SIB = 4, RM_NO_BASE = 5 };

static uint8_t *begin(struct assembler *as) {
    while (as->bytes.capacity - as->bytes.count < INSTRUCTION_ROOM)
        as->bytes.items = arena_grow(as->arena, as->bytes.items, 1, &as->bytes.capacity);
    return as->bytes.items + as->bytes.count;
}

/* Ends the instruction with an immediate of `size` bytes. */
static void end(struct assembler *as, uint8_t *at, uint64_t immediate, unsigned size) {
    store64(at, immediate);
    as->bytes.count = (uint32_t)(at - as->bytes.items) + size;
}

static bool fits_int8(int64_t value) {
    return value == (int8_t)value;
}

void put_number(struct assembler *as, uint64_t value, unsigned size) {
    end(as, begin(as), value, size);
}

void put_reference(struct assembler *as, enum fixup_kind kind, struct target target, int32_t addend) {
    PUSH(as->arena, as->references, {as->bytes.count, kind, target, addend});
    put_number(as, 0, kind == FIXUP_ADDRESS ? sizeof(uint64_t) : sizeof(uint32_t));
}

void put_padding(struct assembler *as, unsigned alignment, uint8_t byte) {
    while (as->bytes.count % alignment)
        put_number(as, byte, 1);
}

/* ---- Operands ---- */

/* NO_REGISTER and RIP have bit 3 clear, as the first eight registers of each kind do. */
static unsigned extension_bits(unsigned reg, struct x86_operand operand) {
    return (reg & 8 ? REX_R : 0) | (operand.index & 8 ? REX_X : 0) | (operand.base & 8 ? REX_B : 0);
}

static uint8_t *put_operands(struct assembler *as, uint8_t *at, unsigned reg, struct x86_operand operand,
                             unsigned immediate_size) {
    unsigned modrm = (reg & 7) << 3, base = operand.base & 7;
    if (!operand.is_memory) {
        *at++ = (uint8_t)(MOD_REGISTER | modrm | base);
        return at;
    }
    if (operand.base == RIP) {
        *at++ = (uint8_t)(modrm | RM_NO_BASE);
        int32_t addend = operand.displacement - (int32_t)(sizeof(uint32_t) + immediate_size);
        PUSH(as->arena, as->references, {(uint32_t)(at - as->bytes.items), FIXUP_DISTANCE, operand.target, addend});
        store32(at, 0);
        return at + sizeof(uint32_t);
    }
    unsigned displacement_size = sizeof(uint32_t);
    if (operand.base == NO_REGISTER) {
        base = RM_NO_BASE;
    } else if (!operand.displacement && base != RM_NO_BASE) {
        displacement_size = 0;
    } else {
        displacement_size = fits_int8(operand.displacement) ? 1 : sizeof(uint32_t);
        modrm |= displacement_size == 1 ? MOD_DISPLACEMENT8 : MOD_DISPLACEMENT32;
    }
    if (operand.index != NO_REGISTER || operand.base == NO_REGISTER || base == RM_SIB) {
        *at++ = (uint8_t)(modrm | RM_SIB);
        *at++ = (uint8_t)(operand.scale << 6 | (operand.index == NO_REGISTER ? RSP : operand.index & 7) << 3 | base);
    } else {
        *at++ = (uint8_t)(modrm | base);
    }
    store32(at, (uint32_t)operand.displacement);
    return at + displacement_size;
}

static uint8_t *put_prefixes(uint8_t *at, unsigned opcode, unsigned size) {
    if (opcode & X86_LOCK)
        *at++ = 0xf0;
    if (opcode & X86_FS)
        *at++ = 0x64;
    if (opcode & X86_66 || size == 2)
        *at++ = 0x66;
    if (opcode & (X86_F3 | X86_F2))
        *at++ = opcode & X86_F3 ? 0xf3 : 0xf2;
    return at;
}

static void encode(struct assembler *as, unsigned opcode, unsigned size, unsigned reg, struct x86_operand operand,
                   int32_t immediate, unsigned immediate_size) {
    assert(size >= 4 || opcode & X86_SIZED);
    uint8_t *at = put_prefixes(begin(as), opcode, size);
    if (opcode & X86_HAS_DIGIT)
        reg = opcode >> 12 & 7;
    unsigned rex = extension_bits(reg, operand) | (size == 8 ? REX_W : 0);
    /* Without a REX prefix, byte registers 4 to 7 are ah, ch, dh and bh. */
    if (rex || (size == 1 && !(opcode & X86_HAS_DIGIT) && reg >= RSP) ||
        ((size == 1 || opcode & X86_BYTE_OPERAND) && !operand.is_memory && operand.base >= RSP))
        *at++ = (uint8_t)(REX | rex);
    if (opcode & X86_0F)
        *at++ = 0x0f;
    *at++ = (uint8_t)(opcode - (size == 1));
    if (!(opcode & X86_NO_OPERANDS))
        at = put_operands(as, at, reg, operand, immediate_size);
    end(as, at, (uint32_t)immediate, immediate_size);
}

/* ---- Instructions ---- */

void x86_emit(struct assembler *as, x86_opcode opcode, unsigned size, unsigned reg, struct x86_operand operand) {
    encode(as, opcode, size, reg, operand, 0, 0);
}

void x86_emit_with_byte(struct assembler *as, x86_opcode opcode, unsigned size, unsigned reg,
                        struct x86_operand operand, uint8_t byte) {
    encode(as, opcode, size, reg, operand, byte, opcode & X86_IMMEDIATE ? 1 : 0);
}

void x86_emit_constant(struct assembler *as, x86_opcode opcode, unsigned size, struct x86_operand operand,
                       int32_t constant) {
    unsigned full_size = size < 4 ? size : 4, arithmetic = X86_SIZED | X86_DIGIT(opcode >> 3 & 7);
    if (opcode == X86_MOV)
        encode(as, X86_SIZED | X86_DIGIT(0) | 0xc7, size, 0, operand, constant, full_size);
    else if (opcode == X86_TEST)
        encode(as, X86_SIZED | X86_DIGIT(0) | 0xf7, size, 0, operand, constant, full_size);
    else if (opcode & X86_HAS_DIGIT) /* a shift */
        encode(as, (opcode & ~0xffU) | 0xc1, size, 0, operand, constant, 1);
    else if (size > 1 && fits_int8(constant))
        encode(as, arithmetic | 0x83, size, 0, operand, constant, 1);
    else
        encode(as, arithmetic | 0x81, size, 0, operand, constant, full_size);
}

void x86_multiply_by_constant(struct assembler *as, unsigned size, unsigned reg, struct x86_operand operand,
                              int32_t constant) {
    encode(as, fits_int8(constant) ? 0x6b : 0x69, size, reg, operand, constant, fits_int8(constant) ? 1 : 4);
}

/* For an opcode whose low three bits name its register. */
static void encode_short(struct assembler *as, unsigned opcode, unsigned size, unsigned reg) {
    encode(as, X86_NO_OPERANDS | opcode | (reg & 7), size, 0, x86_register(reg), 0, 0);
}

void x86_load_constant(struct assembler *as, unsigned reg, uint64_t constant) {
    if (constant > UINT32_MAX && fits_int32((int64_t)constant)) {
        x86_emit_constant(as, X86_MOV, 8, x86_register(reg), (int32_t)constant);
        return;
    }
    unsigned size = constant > UINT32_MAX ? 8 : 4;
    encode_short(as, 0xb8, size, reg);
    put_number(as, constant, size);
}

void x86_push(struct assembler *as, unsigned reg) {
    encode_short(as, 0x50, 4, reg);
}

void x86_swap_bytes(struct assembler *as, unsigned size, unsigned reg) {
    encode_short(as, X86_0F | 0xc8, size, reg);
}

void x86_fused_multiply_add(struct assembler *as, unsigned size, unsigned sum, unsigned factor,
                            struct x86_operand operand) {
    enum { VEX3 = 0xc4, MAP_0F38 = 2, PREFIX_66 = 1, VEX_W = 0x80, VFMADD231 = 0xb9 };
    uint8_t *at = begin(as);
    *at++ = VEX3;
    *at++ = (uint8_t)(~extension_bits(sum, operand) << 5 | MAP_0F38);
    *at++ = (uint8_t)((size == 8 ? VEX_W : 0) | (~factor & 15) << 3 | PREFIX_66);
    *at++ = VFMADD231;
    end(as, put_operands(as, at, sum, operand, 0), 0, 0);
}

/* ---- Jumps ---- */

uint32_t x86_new_label(struct assembler *as) {
    PUSH(as->arena, as->labels, NONE);
    return as->labels.count - 1;
}

void x86_bind(struct assembler *as, uint32_t label) {
    as->labels.items[label] = as->bytes.count;
}

static void put_distance(struct assembler *as, uint32_t label) {
    put_reference(as, FIXUP_DISTANCE, (struct target){AREA_LABEL, label}, -4);
}

static void put_short_jump(struct assembler *as, enum x86_condition condition, int8_t distance) {
    put_number(as, (condition == ALWAYS ? 0xeb : 0x70 | condition) | (uint8_t)distance << 8, 2);
}

void x86_long_jump(struct assembler *as, uint32_t label) {
    put_number(as, 0xe9, 1);
    put_distance(as, label);
}

void x86_jump(struct assembler *as, enum x86_condition condition, uint32_t label) {
    int64_t distance = (int64_t)as->labels.items[label] - (as->bytes.count + 2);
    if (as->labels.items[label] != NONE && fits_int8(distance)) {
        put_short_jump(as, condition, (int8_t)distance);
    } else if (condition == ALWAYS) {
        x86_long_jump(as, label);
    } else {
        put_number(as, 0x0f | (0x80 | condition) << 8, 2);
        put_distance(as, label);
    }
}

void x86_call_label(struct assembler *as, uint32_t label) {
    put_number(as, 0xe8, 1);
    put_distance(as, label);
}

void x86_call_symbol(struct assembler *as, uint32_t symbol, bool is_jump) {
    put_number(as, 0x67 | (is_jump ? 0xe9 : 0xe8) << 8, TABLE_CALL_SIZE - sizeof(uint32_t));
    put_reference(as, FIXUP_CALL, (struct target){AREA_SYMBOL, symbol}, -4);
}

uint32_t x86_begin_skip(struct assembler *as, enum x86_condition condition) {
    put_short_jump(as, condition, 0);
    return as->bytes.count;
}

void x86_end_skip(struct assembler *as, uint32_t skip) {
    assert(fits_int8(as->bytes.count - skip));
    as->bytes.items[skip - 1] = (uint8_t)(as->bytes.count - skip);
}

void x86_resolve_labels(struct assembler *as) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < as->references.count; i++) {
        struct reference reference = as->references.items[i];
        if (reference.target.area != AREA_LABEL) {
            as->references.items[kept++] = reference;
            continue;
        }
        uint32_t label = as->labels.items[reference.target.index];
        assert(label != NONE);
        store32(as->bytes.items + reference.offset, label + (uint32_t)reference.addend - reference.offset);
    }
    as->references.count = kept;
}
