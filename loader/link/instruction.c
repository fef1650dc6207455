#include "loader/link/instruction.h"

#include <string.h>

enum { OPERAND_SIZE = 0x66, ADDRESS_SIZE = 0x67 };
enum { ESCAPE = 0x0f, VEX_2 = 0xc5, VEX_3 = 0xc4, EVEX = 0x62, VEX_NOT_B = 0x20 };

/*
 * What follows each opcode. A capital letter stands for a ModRM byte, and then the same as the small one.
 *
 *   n  nothing    b  one byte    w  two bytes    e  three bytes    d  four bytes    o  an address
 *   z  two or four bytes, by the operand size    v  the same, or eight
 *   t  `test` takes a byte or a z, and the other instructions of its group nothing
 */
static const char one_byte_forms[] = "NNNNbznnNNNNbznn"
                                     "NNNNbznnNNNNbznn"
                                     "NNNNbznnNNNNbznn"
                                     "NNNNbznnNNNNbznn"
                                     "nnnnnnnnnnnnnnnn"
                                     "nnnnnnnnnnnnnnnn"
                                     "nnnNnnnnzZbBnnnn"
                                     "bbbbbbbbbbbbbbbb"
                                     "BZnBNNNNNNNNNNNN"
                                     "nnnnnnnnnnnnnnnn"
                                     "oooonnnnbznnnnnn"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBwnnnBZenwnnbnn"
                                     "NNNNnnnnNNNNNNNN"
                                     "bbbbbbbbddnbnnnn"
                                     "nnnnnnTTnnnnnnNN";
static const char two_byte_forms[] = "NNNNnnnnnnnnnNnB"
                                     "NNNNNNNNNNNNNNNN"
                                     "NNNNnnnnNNNNNNNN"
                                     "nnnnnnnnnnnnnnnn"
                                     "NNNNNNNNNNNNNNNN"
                                     "NNNNNNNNNNNNNNNN"
                                     "NNNNNNNNNNNNNNNN"
                                     "BBBBNNNnNNnnNNNN"
                                     "dddddddddddddddd"
                                     "NNNNNNNNNNNNNNNN"
                                     "nnnNBNnnnnnNBNNN"
                                     "NNNNNNNNNNBNNNNN"
                                     "NNBNBBBNnnnnnnnn"
                                     "NNNNNNNNNNNNNNNN"
                                     "NNNNNNNNNNNNNNNN"
                                     "NNNNNNNNNNNNNNNN";

struct prefixes {
    bool has_short_operand, has_short_address;
    uint8_t rex;
};

/* Returns the first byte that is no prefix. */
static uint8_t read_prefixes(struct reader *code, struct prefixes *out) {
    uint8_t byte = read8(code);
    for (int i = 1; i < INSTRUCTION_SIZE_LIMIT; i++, byte = read8(code)) {
        bool is_rex = byte >> 4 == 4;
        if (!is_rex && (!byte || !strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte)))
            break;
        out->has_short_operand |= byte == OPERAND_SIZE;
        out->has_short_address |= byte == ADDRESS_SIZE;
        out->rex = is_rex ? byte : 0;
    }
    return byte;
}

static void read_vex(struct reader *code, uint8_t kind, struct instruction *out) {
    uint8_t first = kind == VEX_2 ? VEX_NOT_B | MAP_0F : read8(code);
    out->map = first & 7;
    out->rex = first & VEX_NOT_B ? 0 : REX_B;
    out->vex_register = ~read8(code) >> 3 & 15;
    read_bytes(code, kind == EVEX);
    out->opcode = read8(code);
}

static void read_escape(struct reader *code, struct instruction *out) {
    uint8_t byte = read8(code);
    out->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
    out->opcode = out->map == MAP_0F ? byte : read8(code);
}

static int form_of(const struct instruction *instruction) {
    if (instruction->map <= MAP_0F)
        return (instruction->map == MAP_0F ? two_byte_forms : one_byte_forms)[instruction->opcode];
    return instruction->map == MAP_0F3A ? 'B' : 'N';
}

/* Reads the ModRM byte, which it returns, and the SIB byte and displacement that this calls for. */
static uint8_t read_operand(struct reader *code) {
    uint8_t modrm = read8(code), mode = modrm >> 6, base = modrm & 7;
    if (mode != 3 && base == 4)
        base = read8(code) & 7;
    read_bytes(code, mode == 1 ? 1 : mode == 2 || (!mode && base == 5) ? 4 : 0);
    return modrm;
}

static unsigned immediate_size(int form, const struct prefixes *prefixes) {
    unsigned operand = prefixes->rex & REX_W ? 8 : prefixes->has_short_operand ? 2 : 4;
    switch (form) {
    case 'o':
        return prefixes->has_short_address ? 4 : 8;
    case 'z':
        return operand == 8 ? 4 : operand;
    case 'v':
        return operand;
    default:
        return form == 'b' ? 1 : form == 'w' ? 2 : form == 'e' ? 3 : form == 'd' ? 4 : 0;
    }
}

struct instruction read_instruction(struct reader *code) {
    const uint8_t *start = code->at;
    struct prefixes prefixes = {0};
    struct instruction instruction = {.opcode = read_prefixes(code, &prefixes)};
    instruction.rex = prefixes.rex;
    if (instruction.opcode == VEX_2 || instruction.opcode == VEX_3 || instruction.opcode == EVEX)
        read_vex(code, instruction.opcode, &instruction);
    else if (instruction.opcode == ESCAPE)
        read_escape(code, &instruction);
    int form = form_of(&instruction);
    if (form < 'a') {
        instruction.modrm_offset = (uint8_t)(code->at - start);
        bool is_test = modrm_register(read_operand(code)) < 2;
        form = form != 'T' ? form - 'A' + 'a' : !is_test ? 'n' : instruction.opcode & 1 ? 'z' : 'b';
    }
    read_bytes(code, immediate_size(form, &prefixes));
    instruction.size = (uint8_t)(code->at - start);
    return instruction;
}
