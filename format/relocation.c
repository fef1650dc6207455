#include "format/relocation.h"

const struct relocation_type relocation_types[RELOCATION_NUMBER_LIMIT + 1] = {
    [R_X86_64_NONE] = {0, RELOC_NONE, FROM_ZERO, .mobility = SAME_ANYWHERE},
    [R_X86_64_8] = {1, RELOC_SYMBOL, FROM_ZERO, .mobility = PINS_BODY, .sign = FIELD_EITHER_SIGN},
    [R_X86_64_16] = {2, RELOC_SYMBOL, FROM_ZERO, .mobility = PINS_BODY, .sign = FIELD_EITHER_SIGN},
    [R_X86_64_32] = {4, RELOC_SYMBOL, FROM_ZERO, .mobility = PINS_BODY, .sign = FIELD_UNSIGNED},
    [R_X86_64_32S] = {4, RELOC_SYMBOL, FROM_ZERO, .mobility = PINS_BODY},
    [R_X86_64_64] = {8, RELOC_SYMBOL, FROM_ZERO, .mobility = PINS_BODY},
    [R_X86_64_PC8] = {1, RELOC_SYMBOL, FROM_PC, .mobility = PINS_BODY},
    [R_X86_64_PC16] = {2, RELOC_SYMBOL, FROM_PC, .mobility = PINS_BODY},
    [R_X86_64_PC32] = {4, RELOC_SYMBOL, FROM_PC, .mobility = IS_SITE},
    [R_X86_64_PC64] = {8, RELOC_SYMBOL, FROM_PC, .mobility = PINS_BODY},
    [R_X86_64_GOTOFF64] = {8, RELOC_SYMBOL, FROM_GOT, .mobility = SAME_ANYWHERE},
    [R_X86_64_PLT32] = {4, RELOC_PLT, FROM_PC, .mobility = IS_SITE},
    [R_X86_64_PLTOFF64] = {8, RELOC_PLT, FROM_GOT, .mobility = PINS_BODY},
    [R_X86_64_GOT32] = {4, RELOC_GOT_SLOT, FROM_GOT, .mobility = PINS_BODY},
    [R_X86_64_GOT64] = {8, RELOC_GOT_SLOT, FROM_GOT, .mobility = PINS_BODY},
    [R_X86_64_GOTPLT64] = {8, RELOC_GOT_SLOT, FROM_GOT, .mobility = PINS_BODY},
    [R_X86_64_GOTPCREL] = {4, RELOC_GOT_SLOT, FROM_PC, .mobility = IS_SITE},
    [R_X86_64_GOTPCREL64] = {8, RELOC_GOT_SLOT, FROM_PC, .mobility = PINS_BODY},
    [R_X86_64_GOTPCRELX] = {4, RELOC_GOT_SLOT, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},
    [R_X86_64_REX_GOTPCRELX] = {4, RELOC_GOT_SLOT, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},
    [R_X86_64_GOTPC32] = {4, RELOC_GOT, FROM_PC, .mobility = IS_SITE},
    [R_X86_64_GOTPC64] = {8, RELOC_GOT, FROM_PC, .mobility = PINS_BODY},
    [R_X86_64_SIZE32] = {4, RELOC_SIZE, FROM_ZERO, .mobility = PINS_BODY},
    [R_X86_64_SIZE64] = {8, RELOC_SIZE, FROM_ZERO, .mobility = PINS_BODY},
    [R_X86_64_TLSGD] = {4, RELOC_TLS_GD, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},
    [R_X86_64_TLSLD] = {4, RELOC_TLS_LD, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},
    [R_X86_64_DTPOFF32] = {4, RELOC_TLS_OFFSET, FROM_ZERO, .mobility = SAME_ANYWHERE},
    [R_X86_64_DTPOFF64] = {8, RELOC_TLS_OFFSET, FROM_ZERO, .mobility = SAME_ANYWHERE},
    [R_X86_64_GOTTPOFF] = {4, RELOC_TLS_IE, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},
    [R_X86_64_TPOFF32] = {4, RELOC_TLS_LE, FROM_ZERO, .mobility = SAME_ANYWHERE},
    [R_X86_64_TPOFF64] = {8, RELOC_TLS_LE, FROM_ZERO, .mobility = SAME_ANYWHERE},
    [R_X86_64_GOTPC32_TLSDESC] = {4, RELOC_TLS_DESC, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},
    [R_X86_64_TLSDESC_CALL] = {0, RELOC_TLS_DESC, FROM_ZERO, .mobility = SAME_ANYWHERE, .is_relaxable = true},
    /* APX's types go by number, because older copies of <elf.h> lack them. */
    [43] = {4, RELOC_GOT_SLOT, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},   /* CODE_4_GOTPCRELX */
    [44] = {4, RELOC_TLS_IE, FROM_PC, .mobility = IS_SITE, .is_relaxable = true},     /* CODE_4_GOTTPOFF */
    [45] = {4, RELOC_TLS_DESC, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true}, /* CODE_4_GOTPC32_TLSDESC */
    [46] = {4, RELOC_GOT_SLOT, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true}, /* CODE_5_GOTPCRELX */
    [47] = {4, RELOC_TLS_IE, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true},   /* CODE_5_GOTTPOFF */
    [48] = {4, RELOC_TLS_DESC, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true}, /* CODE_5_GOTPC32_TLSDESC */
    [49] = {4, RELOC_GOT_SLOT, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true}, /* CODE_6_GOTPCRELX */
    [50] = {4, RELOC_TLS_IE, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true},   /* CODE_6_GOTTPOFF */
    [51] = {4, RELOC_TLS_DESC, FROM_PC, .mobility = PINS_BODY, .is_relaxable = true}, /* CODE_6_GOTPC32_TLSDESC */
};
