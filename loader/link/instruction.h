/* Finds the parts of an x86-64 instruction (Intel SDM, volume 2, chapter 2), as far as the loader needs them. */
#ifndef THAW_LOADER_LINK_INSTRUCTION_H
#define THAW_LOADER_LINK_INSTRUCTION_H

#include "base/bytes.h"

enum { INSTRUCTION_SIZE_LIMIT = 15, REX_W = 8, REX_R = 4, REX_B = 1 };
enum opcode_map { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };

struct instruction {
    uint8_t size;
    uint8_t map, opcode;
    uint8_t modrm_offset; /* 0 if it has no ModRM byte */
    uint8_t vex_register; /* the further operand of a VEX or EVEX instruction, or 0 */
    uint8_t rex;          /* its REX prefix, or the REX_B that a VEX or EVEX prefix stands for */
};

/* Reads one instruction, which need not be valid. Sets `failed` in the reader if the code ends within it. */
struct instruction read_instruction(struct reader *code);

static inline unsigned modrm_register(uint8_t modrm) {
    return modrm >> 3 & 7;
}

static inline bool modrm_is_rip_relative(uint8_t modrm) {
    return (modrm & 0xc7) == 5;
}

#endif
