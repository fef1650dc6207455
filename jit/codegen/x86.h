/* Encodes x86-64 instructions. All but one are of the baseline, which has SSE2. */
#ifndef THAW_JIT_CODEGEN_X86_H
#define THAW_JIT_CODEGEN_X86_H

#include "format/parcel.h"
#include "jit/codegen/arena.h"

/* clang-format off */
enum x86_register {
    RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15,
    XMM0, XMM1, XMM14 = XMM0 + 14, XMM15,
    REGISTER_COUNT, NO_REGISTER = REGISTER_COUNT, RIP,
};

/* Flipping the lowest bit negates a condition. */
enum x86_condition {
    IF_OVERFLOW, IF_NO_OVERFLOW, IF_BELOW, IF_ABOVE_OR_EQUAL, IF_EQUAL, IF_NOT_EQUAL, IF_BELOW_OR_EQUAL, IF_ABOVE,
    IF_SIGN, IF_NO_SIGN, IF_PARITY, IF_NO_PARITY, IF_LESS, IF_GREATER_OR_EQUAL, IF_LESS_OR_EQUAL, IF_GREATER,
    ALWAYS,
};

#define X86_DIGIT(digit) (X86_HAS_DIGIT | (digit) << 12)

/* An opcode is its last byte and these flags. Unless a comment says otherwise, the register operand is written. */
typedef uint32_t x86_opcode;
enum {
    X86_0F = 1 << 8, X86_66 = 1 << 9, X86_F3 = 1 << 10, X86_F2 = 1 << 11,
    X86_HAS_DIGIT = 1 << 15,     /* bits 12 to 14 stand in for the register operand */
    X86_SIZED = 1 << 16,         /* it has forms for 1 and 2 bytes */
    X86_BYTE_OPERAND = 1 << 17,  /* its register-or-memory operand is a byte at any size */
    X86_LOCK = 1 << 18,
    X86_FS = 1 << 19,
    X86_NO_OPERANDS = 1 << 20,
    X86_IMMEDIATE = 1 << 21,     /* a byte follows */
    X86_NO_MEMORY = 1 << 22,
    X86_COMMUTES = 1 << 23,

    X86_ADD = X86_SIZED | X86_COMMUTES | 0x03, X86_OR = X86_SIZED | X86_COMMUTES | 0x0b,
    X86_AND = X86_SIZED | X86_COMMUTES | 0x23, X86_XOR = X86_SIZED | X86_COMMUTES | 0x33,
    X86_SUB = X86_SIZED | 0x2b, X86_CMP = X86_SIZED | 0x3b, X86_TEST = X86_SIZED | X86_COMMUTES | 0x85,
    X86_IMUL = X86_0F | X86_COMMUTES | 0xaf,
    X86_MOV = X86_SIZED | 0x8b, X86_LEA = 0x8d, X86_CMOV = X86_0F | 0x40, /* plus a condition */
    X86_MOVZX8 = X86_0F | X86_BYTE_OPERAND | 0xb6, X86_MOVZX16 = X86_0F | 0xb7,
    X86_MOVSX8 = X86_0F | X86_BYTE_OPERAND | 0xbe, X86_MOVSX16 = X86_0F | 0xbf, X86_MOVSX32 = 0x63,
    X86_BSF = X86_0F | 0xbc, X86_BSR = X86_0F | 0xbd,

    /* These write the register-or-memory operand. */
    X86_MOV_STORE = X86_SIZED | 0x89, X86_XCHG = X86_SIZED | 0x87,
    X86_XADD = X86_LOCK | X86_0F | X86_SIZED | 0xc1, X86_CMPXCHG = X86_LOCK | X86_0F | X86_SIZED | 0xb1,
    X86_MOVD_STORE = X86_66 | X86_0F | 0x7e, X86_MOVUPS_STORE = X86_0F | 0x11,

    /* These have no register operand. Shifts count by cl. */
    X86_ROL = X86_SIZED | X86_DIGIT(0) | 0xd3, X86_ROR = X86_SIZED | X86_DIGIT(1) | 0xd3,
    X86_SHL = X86_SIZED | X86_DIGIT(4) | 0xd3, X86_SHR = X86_SIZED | X86_DIGIT(5) | 0xd3,
    X86_SAR = X86_SIZED | X86_DIGIT(7) | 0xd3,
    X86_NOT = X86_SIZED | X86_DIGIT(2) | 0xf7, X86_MUL = X86_SIZED | X86_DIGIT(4) | 0xf7,
    X86_DIV = X86_SIZED | X86_DIGIT(6) | 0xf7, X86_IDIV = X86_SIZED | X86_DIGIT(7) | 0xf7,
    X86_INC = X86_SIZED | X86_DIGIT(0) | 0xff, X86_DEC = X86_SIZED | X86_DIGIT(1) | 0xff,
    X86_CALL = X86_DIGIT(2) | 0xff, X86_JMP = X86_DIGIT(4) | 0xff,
    X86_SET = X86_0F | X86_BYTE_OPERAND | X86_DIGIT(0) | 0x90, /* plus a condition */
    X86_MFENCE = X86_0F | X86_DIGIT(6) | 0xae,                 /* with register 0 */

    X86_CDQ = X86_NO_OPERANDS | 0x99, X86_LEAVE = X86_NO_OPERANDS | 0xc9, X86_RET = X86_NO_OPERANDS | 0xc3,
    X86_INT3 = X86_NO_OPERANDS | 0xcc, X86_UD2 = X86_NO_OPERANDS | X86_0F | 0x0b,
    X86_PAUSE = X86_NO_OPERANDS | X86_F3 | 0x90,

    /* SSE. The size is that of a general register's operand, so 8 makes movd a movq. */
    X86_MOVD = X86_66 | X86_0F | 0x6e, X86_MOVUPS = X86_0F | 0x10, X86_MOVAPS = X86_0F | 0x28,
    X86_PAND = X86_66 | X86_0F | X86_COMMUTES | 0xdb, X86_POR = X86_66 | X86_0F | X86_COMMUTES | 0xeb,
    X86_PXOR = X86_66 | X86_0F | X86_COMMUTES | 0xef,
    X86_PADDB = X86_66 | X86_0F | 0xfc, X86_PADDW, X86_PADDD, X86_PADDQ = X86_66 | X86_0F | 0xd4,
    X86_PSUBB = X86_66 | X86_0F | 0xf8, X86_PSUBW, X86_PSUBD, X86_PSUBQ,
    X86_PCMPEQB = X86_66 | X86_0F | 0x74, X86_PCMPEQW, X86_PCMPEQD,
    X86_PCMPGTB = X86_66 | X86_0F | 0x64, X86_PCMPGTW, X86_PCMPGTD,
    X86_PUNPCKLBW = X86_66 | X86_0F | 0x60, X86_PUNPCKLWD, X86_PUNPCKLDQ, X86_PUNPCKLQDQ = X86_66 | X86_0F | 0x6c,
    X86_PSHUFD = X86_66 | X86_0F | X86_IMMEDIATE | 0x70, X86_PMOVMSKB = X86_66 | X86_0F | X86_NO_MEMORY | 0xd7,
    X86_UCOMISS = X86_0F | 0x2e, X86_UCOMISD = X86_66 | X86_0F | 0x2e,

    /* Floating point: one of the first four, and one of the rest. The conversions are scalar. */
    X86_PS = 0, X86_PD = X86_66, X86_SS = X86_F3, X86_SD = X86_F2,
    X86_FLOAT_ADD = X86_0F | 0x58, X86_FLOAT_MUL = X86_0F | 0x59, X86_FLOAT_SUB = X86_0F | 0x5c,
    X86_FLOAT_DIV = X86_0F | 0x5e, X86_FLOAT_SQRT = X86_0F | 0x51, X86_FLOAT_CMP = X86_0F | X86_IMMEDIATE | 0xc2,
    X86_FLOAT_FROM_INTEGER = X86_0F | 0x2a, X86_FLOAT_TO_INTEGER = X86_0F | 0x2c, X86_FLOAT_TO_OTHER = X86_0F | 0x5a,

    /* x87, on memory. */
    X86_FLD32 = X86_DIGIT(0) | 0xd9, X86_FLD64 = X86_DIGIT(0) | 0xdd, X86_FLD80 = X86_DIGIT(5) | 0xdb,
    X86_FSTP32 = X86_DIGIT(3) | 0xd9, X86_FSTP64 = X86_DIGIT(3) | 0xdd, X86_FSTP80 = X86_DIGIT(7) | 0xdb,
    X86_FILD64 = X86_DIGIT(5) | 0xdf, X86_FISTP64 = X86_DIGIT(7) | 0xdf,
    X86_FLDCW = X86_DIGIT(5) | 0xd9, X86_FNSTCW = X86_DIGIT(7) | 0xd9, X86_FNSTSW = X86_DIGIT(7) | 0xdd,
    /* x87, with register 1: st(1) = st(1) OP st(0), and pop. */
    X86_FADDP = X86_DIGIT(0) | 0xde, X86_FMULP = X86_DIGIT(1) | 0xde, X86_FSUBP = X86_DIGIT(5) | 0xde,
    X86_FDIVP = X86_DIGIT(7) | 0xde, X86_FUCOMPP = X86_DIGIT(5) | 0xda,
    X86_FSQRT = X86_DIGIT(7) | 0xd9, /* with register 2 */
};
/* clang-format on */

/* What an address counts from. */
enum area {
    AREA_LABEL,       /* a label in the same bytes */
    AREA_SYMBOL,      /* a global */
    AREA_CELL,        /* the word that holds a global's address */
    AREA_CODE,        /* the start of the body */
    AREA_LABEL_WORDS, /* its tables for computed gotos */
    AREA_DATA,        /* its constants */
    AREA_COUNTS,      /* its struct method_counts */
    AREA_SHARED_CIE,
    /* These lie in the frame, and never reach the assembler. */
    AREA_LOCALS,
    AREA_INCOMING,
    AREA_OUTGOING,
};

struct target {
    uint32_t area : 4, index : 28; /* of the label or the symbol */
};

/* A register, or base + (index << scale) + displacement. With RIP for a base, it is target + displacement. */
struct x86_operand {
    bool is_memory;
    uint8_t base, index, scale;
    int32_t displacement;
    struct target target;
};

/* A field that is filled in once its target has an address. */
struct reference {
    uint32_t offset;
    enum fixup_kind kind;
    struct target target;
    int32_t addend;
};

/* Starts as {arena}. */
struct assembler {
    struct arena *arena;
    ARRAY(uint8_t) bytes;
    ARRAY(uint32_t) labels; /* their offsets, or NONE */
    ARRAY(struct reference) references;
};

static inline bool is_xmm(unsigned reg) {
    return reg >= XMM0;
}

static inline bool fits_int32(int64_t value) {
    return value == (int32_t)value;
}

static inline struct x86_operand x86_register(unsigned reg) {
    return (struct x86_operand){.base = (uint8_t)reg, .index = NO_REGISTER};
}

static inline struct x86_operand x86_memory(unsigned base, int32_t displacement) {
    return (struct x86_operand){true, (uint8_t)base, NO_REGISTER, .displacement = displacement};
}

static inline struct x86_operand x86_relative(enum area area, uint32_t index, int32_t displacement) {
    return (struct x86_operand){true, RIP, NO_REGISTER, 0, displacement, {area, index}};
}

/* `size` is 1, 2, 4 or 8 bytes. An opcode that lacks an operand ignores it. */
void x86_emit(struct assembler *as, x86_opcode opcode, unsigned size, unsigned reg, struct x86_operand operand);
/* The same, with the byte for an X86_IMMEDIATE opcode. */
void x86_emit_with_byte(struct assembler *as, x86_opcode opcode, unsigned size, unsigned reg,
                        struct x86_operand operand, uint8_t byte);
/* `operand OP= constant`, for ADD to TEST, MOV and the shifts. */
void x86_emit_constant(struct assembler *as, x86_opcode opcode, unsigned size, struct x86_operand operand,
                       int32_t constant);
void x86_multiply_by_constant(struct assembler *as, unsigned size, unsigned reg, struct x86_operand operand,
                              int32_t constant);
/* Leaves the flags as they are. */
void x86_load_constant(struct assembler *as, unsigned reg, uint64_t constant);
void x86_push(struct assembler *as, unsigned reg);
void x86_swap_bytes(struct assembler *as, unsigned size, unsigned reg);
/* `sum += factor * operand` on scalars of `size` bytes, rounded once. It needs the FMA extension. */
void x86_fused_multiply_add(struct assembler *as, unsigned size, unsigned sum, unsigned factor,
                            struct x86_operand operand);

static inline void x86_emit_plain(struct assembler *as, x86_opcode opcode) {
    x86_emit(as, opcode, 4, 0, x86_register(0));
}

enum { X86_LONG_JUMP_SIZE = 5 };

uint32_t x86_new_label(struct assembler *as);
void x86_bind(struct assembler *as, uint32_t label);
void x86_jump(struct assembler *as, enum x86_condition condition, uint32_t label);
void x86_long_jump(struct assembler *as, uint32_t label);
void x86_call_label(struct assembler *as, uint32_t label);
/* An unbound call or jump (format/table.h), which installing turns into one through the table. */
void x86_call_symbol(struct assembler *as, uint32_t symbol, bool is_jump);
/* A short jump forward. x86_end_skip() takes the result, and makes the jump land there. */
uint32_t x86_begin_skip(struct assembler *as, enum x86_condition condition);
void x86_end_skip(struct assembler *as, uint32_t skip);
/* Fills in the references to labels, which must all be bound, and drops them from the list. */
void x86_resolve_labels(struct assembler *as);

/* Data. A number is little-endian, and has up to 8 bytes. */
void put_number(struct assembler *as, uint64_t value, unsigned size);
void put_reference(struct assembler *as, enum fixup_kind kind, struct target target, int32_t addend);
void put_padding(struct assembler *as, unsigned alignment, uint8_t byte);

#endif
