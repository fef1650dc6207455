/* Random instructions from the encoder must read back, in LLVM's disassembler, as what was asked for. */
#include "jit/codegen/x86.h"
#include "tests/codegen/programs/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>

enum { ROUNDS = 200, TEXT_SIZE = 160 };

/*
 * In `text`, R is the register operand and M the other, each followed by its kind: `s` for the instruction's size, a
 * digit for that many bytes, or `x` for an XMM register. A further digit gives the size of M in memory. I is the
 * immediate. `sizes` lists those to try.
 */
static const struct form {
    x86_opcode opcode;
    const char *sizes, *text;
} forms[] = {
    {X86_ADD, "1248", "add Rs,Ms"},
    {X86_OR, "1248", "or Rs,Ms"},
    {X86_AND, "1248", "and Rs,Ms"},
    {X86_XOR, "1248", "xor Rs,Ms"},
    {X86_SUB, "1248", "sub Rs,Ms"},
    {X86_CMP, "1248", "cmp Rs,Ms"},
    {X86_TEST, "1248", "test Ms,Rs"},
    {X86_IMUL, "48", "imul Rs,Ms"},
    {X86_MOV, "1248", "mov Rs,Ms"},
    {X86_CMOV + IF_LESS, "48", "cmovl Rs,Ms"},
    {X86_MOVZX8, "48", "movzx Rs,M1"},
    {X86_MOVZX16, "48", "movzx Rs,M2"},
    {X86_MOVSX8, "48", "movsx Rs,M1"},
    {X86_MOVSX16, "48", "movsx Rs,M2"},
    {X86_MOVSX32, "8", "movsxd Rs,M4"},
    {X86_BSF, "48", "bsf Rs,Ms"},
    {X86_BSR, "48", "bsr Rs,Ms"},
    {X86_MOV_STORE, "1248", "mov Ms,Rs"},
    {X86_MOVD_STORE, "4", "movd Ms,Rx"},
    {X86_MOVD_STORE, "8", "movq Ms,Rx"},
    {X86_MOVUPS_STORE, "4", "movups Mx,Rx"},
    {X86_ROL, "1248", "rol Ms,cl"},
    {X86_ROR, "1248", "ror Ms,cl"},
    {X86_SHL, "1248", "shl Ms,cl"},
    {X86_SHR, "1248", "shr Ms,cl"},
    {X86_SAR, "1248", "sar Ms,cl"},
    {X86_NOT, "1248", "not Ms"},
    {X86_MUL, "1248", "mul Ms"},
    {X86_DIV, "1248", "div Ms"},
    {X86_IDIV, "1248", "idiv Ms"},
    {X86_INC, "1248", "inc Ms"},
    {X86_DEC, "1248", "dec Ms"},
    {X86_CALL, "4", "call M8"},
    {X86_JMP, "4", "jmp M8"},
    {X86_SET + IF_ABOVE, "4", "seta M1"},
    {X86_CDQ, "4", "cdq"},
    {X86_CDQ, "8", "cqo"},
    {X86_LEAVE, "4", "leave"},
    {X86_RET, "4", "ret"},
    {X86_INT3, "4", "int3"},
    {X86_UD2, "4", "ud2"},
    {X86_PAUSE, "4", "pause"},
    {X86_MOVD, "4", "movd Rx,Ms"},
    {X86_MOVD, "8", "movq Rx,Ms"},
    {X86_MOVUPS, "4", "movups Rx,Mx"},
    {X86_MOVAPS, "4", "movaps Rx,Mx"},
    {X86_PAND, "4", "pand Rx,Mx"},
    {X86_POR, "4", "por Rx,Mx"},
    {X86_PXOR, "4", "pxor Rx,Mx"},
    {X86_PADDB, "4", "paddb Rx,Mx"},
    {X86_PADDW, "4", "paddw Rx,Mx"},
    {X86_PADDD, "4", "paddd Rx,Mx"},
    {X86_PADDQ, "4", "paddq Rx,Mx"},
    {X86_PSUBB, "4", "psubb Rx,Mx"},
    {X86_PSUBW, "4", "psubw Rx,Mx"},
    {X86_PSUBD, "4", "psubd Rx,Mx"},
    {X86_PSUBQ, "4", "psubq Rx,Mx"},
    {X86_PCMPEQB, "4", "pcmpeqb Rx,Mx"},
    {X86_PCMPEQW, "4", "pcmpeqw Rx,Mx"},
    {X86_PCMPEQD, "4", "pcmpeqd Rx,Mx"},
    {X86_PCMPGTB, "4", "pcmpgtb Rx,Mx"},
    {X86_PCMPGTW, "4", "pcmpgtw Rx,Mx"},
    {X86_PCMPGTD, "4", "pcmpgtd Rx,Mx"},
    {X86_PUNPCKLBW, "4", "punpcklbw Rx,Mx"},
    {X86_PUNPCKLWD, "4", "punpcklwd Rx,Mx"},
    {X86_PUNPCKLDQ, "4", "punpckldq Rx,Mx"},
    {X86_PUNPCKLQDQ, "4", "punpcklqdq Rx,Mx"},
    {X86_PSHUFD, "4", "pshufd Rx,Mx,I"},
    {X86_PMOVMSKB, "4", "pmovmskb Rs,Mx"},
    {X86_UCOMISS, "4", "ucomiss Rx,Mx4"},
    {X86_UCOMISD, "4", "ucomisd Rx,Mx8"},
    {X86_PS | X86_FLOAT_ADD, "4", "addps Rx,Mx"},
    {X86_PD | X86_FLOAT_MUL, "4", "mulpd Rx,Mx"},
    {X86_SS | X86_FLOAT_SUB, "4", "subss Rx,Mx4"},
    {X86_SD | X86_FLOAT_DIV, "4", "divsd Rx,Mx8"},
    {X86_SD | X86_FLOAT_SQRT, "4", "sqrtsd Rx,Mx8"},
    {X86_SS | X86_FLOAT_CMP, "4", "cmpeqss Rx,Mx4"},
    {X86_SD | X86_FLOAT_FROM_INTEGER, "48", "cvtsi2sd Rx,Ms"},
    {X86_SS | X86_FLOAT_TO_INTEGER, "48", "cvttss2si Rs,Mx4"},
    {X86_SD | X86_FLOAT_TO_OTHER, "4", "cvtsd2ss Rx,Mx8"},
};

static const struct form memory_forms[] = {
    {X86_LEA, "48", "lea Rs,M0"},
    {X86_XCHG, "1248", "xchg Ms,Rs"},
    {X86_XADD, "1248", "lock xadd Ms,Rs"},
    {X86_CMPXCHG, "1248", "lock cmpxchg Ms,Rs"},
    {X86_FLD32, "4", "fld M4"},
    {X86_FLD64, "4", "fld M8"},
    {X86_FLD80, "4", "fld Mt"},
    {X86_FSTP32, "4", "fstp M4"},
    {X86_FSTP64, "4", "fstp M8"},
    {X86_FSTP80, "4", "fstp Mt"},
    {X86_FILD64, "4", "fild M8"},
    {X86_FISTP64, "4", "fistp M8"},
    {X86_FLDCW, "4", "fldcw M2"},
    {X86_FNSTCW, "4", "fnstcw M2"},
    {X86_FNSTSW, "4", "fnstsw M2"},
};

static const struct form constant_forms[] = {
    {X86_ADD, "1248", "add Ms,I"},   {X86_OR, "1248", "or Ms,I"},      {X86_AND, "1248", "and Ms,I"},
    {X86_XOR, "1248", "xor Ms,I"},   {X86_SUB, "1248", "sub Ms,I"},    {X86_CMP, "1248", "cmp Ms,I"},
    {X86_TEST, "1248", "test Ms,I"}, {X86_MOV, "1248", "mov Ms,I"},    {X86_ROL, "48", "rol Ms,I"},
    {X86_ROR, "48", "ror Ms,I"},     {X86_SHL, "48", "shl Ms,I"},      {X86_SHR, "48", "shr Ms,I"},
    {X86_SAR, "48", "sar Ms,I"},     {X86_IMUL, "48", "imul Rs,Ms,I"},
};

struct trial {
    unsigned size, reg;
    struct x86_operand operand;
    int64_t immediate;
};

static LLVMDisasmContextRef disassembler;
static struct escape escape;
static struct arena arena = {.escape = &escape};
static struct assembler as;

/* Often near a bound of a shorter encoding. */
static int32_t random_number(void) {
    static const int32_t bounds[] = {0, INT8_MIN, INT8_MAX, INT32_MIN + 16, INT32_MAX - 1};
    return below(3) ? bounds[below(COUNT_OF(bounds))] + ((int32_t)below(3) - 1) : (int32_t)random_bits();
}

static struct x86_operand random_memory(void) {
    if (!below(8))
        return x86_relative(AREA_DATA, 0, random_number());
    struct x86_operand operand = x86_memory(below(17), random_number());
    if (operand.base > R15)
        operand.base = NO_REGISTER;
    if (below(2) || operand.base == NO_REGISTER) {
        while ((operand.index = (uint8_t)below(16)) == RSP) {
        }
        operand.scale = (uint8_t)(operand.base == NO_REGISTER ? 1 + below(3) : below(4));
    }
    return operand;
}

/* ---- What the disassembler should print, but for spaces ---- */

static char *print_register(char *at, unsigned reg, unsigned size) {
    static const char *const names[] = {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"};
    if (size == 16)
        return at + sprintf(at, "xmm%u", reg);
    if (reg >= R8)
        return at + sprintf(at, "r%u%s", reg, size == 1 ? "b" : size == 2 ? "w" : size == 4 ? "d" : "");
    if (size == 1)
        return at + sprintf(at, "%.*sl", reg < RSP ? 1 : 2, names[reg]);
    return at + sprintf(at, "%s%s", size == 2 ? "" : size == 4 ? "e" : "r", names[reg]);
}

static char *print_memory(char *at, struct x86_operand operand, unsigned size) {
    static const char *const sizes[] = {
        "", "byteptr", "wordptr", [4] = "dwordptr", [8] = "qwordptr", [10] = "tbyteptr", [16] = "xmmwordptr"};
    at += sprintf(at, "%s[%s", sizes[size], operand.base == RIP ? "rip" : "");
    if (operand.base < NO_REGISTER)
        at = print_register(at, operand.base, 8);
    if (operand.index != NO_REGISTER) {
        at += sprintf(at, "%s", operand.base == NO_REGISTER ? "" : "+");
        at = print_register(at + (operand.scale ? sprintf(at, "%d*", 1 << operand.scale) : 0), operand.index, 8);
    }
    if (operand.displacement && operand.base != RIP)
        at += sprintf(at, "%+d", operand.displacement);
    return at + sprintf(at, "]");
}

static unsigned size_of_kind(char kind, const struct trial *trial) {
    return kind == 's' ? trial->size : kind == 'x' ? 16 : kind == 't' ? 10 : (unsigned)(kind - '0');
}

static void print_form(char *at, const char *text, const struct trial *trial) {
    for (; *text; text++) {
        if (*text == 'R') {
            at = print_register(at, trial->reg, size_of_kind(*++text, trial));
        } else if (*text == 'M') {
            unsigned size = size_of_kind(*++text, trial);
            unsigned in_memory = text[1] && text[1] != ',' ? size_of_kind(*++text, trial) : size;
            at = trial->operand.is_memory ? print_memory(at, trial->operand, in_memory)
                                          : print_register(at, trial->operand.base, size);
        } else if (*text == 'I') {
            at += sprintf(at, "%lld", (long long)trial->immediate);
        } else if (*text != ' ') {
            *at++ = *text;
        }
    }
    *at = 0;
}

/* Takes all the bytes, so a wrong length shows too. */
static void disassemble(char *at) {
    char line[TEXT_SIZE];
    for (size_t done = 0, size; done < as.bytes.count; done += size) {
        size = LLVMDisasmInstruction(disassembler, as.bytes.items + done, as.bytes.count - done, done, line, TEXT_SIZE);
        assert_int_not_equal(size, 0);
        for (const char *letter = line; *letter; letter++)
            if (*letter != ' ' && *letter != '\t')
                *at++ = *letter;
    }
    *at = 0;
}

static void start_again(void) {
    arena_reset(&arena);
    as = (struct assembler){.arena = &arena};
}

/* The disassembler prints some immediates signed and others unsigned. */
static void expect(const char *text, struct trial trial) {
    char expected[TEXT_SIZE], found[8 * TEXT_SIZE];
    disassemble(found);
    print_form(expected, text, &trial);
    if (strcmp(expected, found) != 0 && trial.immediate < 0 && trial.size < 8) {
        trial.immediate += INT64_C(1) << 8 * trial.size;
        print_form(expected, text, &trial);
    }
    assert_string_equal(found, expected);
    if (trial.operand.base == RIP) { /* the processor counts from the instruction's end */
        assert_int_equal(as.references.count, 1);
        assert_int_equal(as.references.items->addend + (int64_t)(as.bytes.count - as.references.items->offset),
                         trial.operand.displacement);
    }
    start_again();
}

/* ---- Tests ---- */

static struct trial random_trial(const struct form *form, bool needs_memory) {
    bool is_memory = needs_memory || (!(form->opcode & X86_NO_MEMORY) && below(3));
    struct trial trial = {(unsigned)(form->sizes[below((unsigned)strlen(form->sizes))] - '0'), below(16),
                          is_memory ? random_memory() : x86_register(below(16)), 0};
    return form->opcode & X86_NO_OPERANDS ? (struct trial){trial.size, .operand = x86_register(0)} : trial;
}

static void try_forms(const struct form *list, size_t count, bool need_memory) {
    for (const struct form *form = list; form < list + count; form++) {
        for (int round = 0; round < ROUNDS; round++) {
            struct trial trial = random_trial(form, need_memory);
            struct x86_operand operand = trial.operand;
            operand.base += !operand.is_memory && strstr(form->text, "Mx") ? XMM0 : 0;
            trial.immediate = strchr(form->text, 'I') ? below(256) : 0;
            x86_emit_with_byte(&as, form->opcode, trial.size, trial.reg + (strstr(form->text, "Rx") ? XMM0 : 0),
                               operand, (uint8_t)trial.immediate);
            expect(form->text, trial);
        }
    }
}

static void test_registers_and_memory(void **state) {
    (void)state;
    try_forms(forms, COUNT_OF(forms), false);
    try_forms(memory_forms, COUNT_OF(memory_forms), true);
}

static void test_immediates(void **state) {
    (void)state;
    for (const struct form *form = constant_forms; form < constant_forms + COUNT_OF(constant_forms); form++) {
        for (int round = 0; round < ROUNDS; round++) {
            struct trial trial = random_trial(form, false);
            int32_t number = form->opcode & X86_HAS_DIGIT ? 2 + (int32_t)below(30) : random_number();
            trial.immediate = trial.size == 1 ? (int8_t)number : trial.size == 2 ? (int16_t)number : number;
            if (form->opcode == X86_IMUL)
                x86_multiply_by_constant(&as, trial.size, trial.reg, trial.operand, number);
            else
                x86_emit_constant(&as, form->opcode, trial.size, trial.operand, (int32_t)trial.immediate);
            expect(form->text, trial);
        }
    }
}

static void test_forms_of_their_own(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct trial trial = {8, below(16), x86_register(0), below(2) ? random_number() : (int64_t)random_bits()};
        bool is_short = trial.immediate >= 0 && trial.immediate <= UINT32_MAX;
        x86_load_constant(&as, trial.reg, (uint64_t)trial.immediate);
        expect(is_short ? "mov R4,I" : fits_int32(trial.immediate) ? "mov R8,I" : "movabs R8,I", trial);
        x86_push(&as, trial.reg);
        expect("push R8", trial);
        x86_swap_bytes(&as, trial.size = 4 << below(2), trial.reg);
        expect("bswap Rs", trial);

        char text[TEXT_SIZE];
        unsigned factor = below(16);
        trial.operand = below(2) ? random_memory() : x86_register(below(16));
        x86_fused_multiply_add(&as, trial.size, XMM0 + trial.reg, XMM0 + factor, trial.operand);
        sprintf(text, "vfmadd231s%c Rx,xmm%u,Mx%u", trial.size == 4 ? 's' : 'd', factor, trial.size);
        expect(text, trial);
    }
}

static void test_fixed_operands(void **state) {
    static const struct {
        x86_opcode opcode;
        unsigned reg;
        const char *text;
    } fixed[] = {{X86_FADDP, 1, "faddp st(1),st"}, {X86_FMULP, 1, "fmulp st(1),st"}, {X86_FSUBP, 1, "fsubp st(1),st"},
                 {X86_FDIVP, 1, "fdivp st(1),st"}, {X86_FUCOMPP, 1, "fucompp"},      {X86_FSQRT, 2, "fsqrt"},
                 {X86_MFENCE, 0, "mfence"}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        x86_emit(&as, fixed[i].opcode, 4, 0, x86_register(fixed[i].reg));
        expect(fixed[i].text, (struct trial){0});
    }
    x86_emit(&as, X86_FS | X86_MOV, 8, R10, x86_memory(NO_REGISTER, 40));
    expect("mov r10,qwordptr fs:[40]", (struct trial){0});
}

/* On both sides of the reach of a short jump. The disassembler prints a distance from the jump's end. */
static void test_jumps(void **state) {
    static const char *const names[] = {"jo",  "jno", "jb",  "jae", "je",  "jne", "jbe", "ja", "js",
                                        "jns", "jp",  "jnp", "jl",  "jge", "jle", "jg",  "jmp"};
    (void)state;
    for (unsigned gap = 120; gap < 136; gap++) {
        for (unsigned condition = 0; condition <= ALWAYS; condition++) {
            bool leads_back = below(2);
            uint32_t label = x86_new_label(&as), start = leads_back ? gap : 0;
            if (leads_back)
                x86_bind(&as, label);
            while (as.bytes.count < start)
                x86_emit_plain(&as, X86_INT3);
            x86_jump(&as, condition, label);
            uint32_t end = as.bytes.count;
            if (!leads_back) {
                while (as.bytes.count < end + gap)
                    x86_emit_plain(&as, X86_INT3);
                x86_bind(&as, label);
            }
            x86_resolve_labels(&as);
            as.bytes.items += start;
            as.bytes.count = end - start;
            char text[TEXT_SIZE];
            sprintf(text, "%s %d", names[condition], leads_back ? -(int)end : (int)gap);
            expect(text, (struct trial){0});
        }
    }
}

int main(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86Disassembler();
    disassembler = LLVMCreateDisasm("x86_64-pc-linux-gnu", NULL, 0, NULL, NULL);
    LLVMSetDisasmOptions(disassembler, LLVMDisassembler_Option_AsmPrinterVariant);
    start_again();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_registers_and_memory),
        cmocka_unit_test(test_immediates),
        cmocka_unit_test(test_forms_of_their_own),
        cmocka_unit_test(test_fixed_operands),
        cmocka_unit_test(test_jumps),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    LLVMDisasmDispose(disassembler);
    arena_free(&arena);
    return failures;
}
