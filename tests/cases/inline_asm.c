/* Checks inline assembly with labels, calls and data that points into its function, and file-scope assembly that calls
 * C. */
#include "churn.h"
#include <stdio.h>

__attribute__((used, noinline, visibility("hidden"))) uint32_t called_from_asm(uint32_t x) {
    return churn(x % CHURN_COUNT, 16, x) + 1;
}
__attribute__((used, visibility("hidden"))) uint32_t asm_addend = 1000;

/* asm_twice(x) is called_from_asm(called_from_asm(x) + asm_addend); the second call is a jump. */
uint32_t asm_twice(uint32_t);
__asm__(".pushsection .text\n"
        ".globl asm_twice\n"
        ".type asm_twice, @function\n"
        "asm_twice:\n"
        "  .cfi_startproc\n"
        "  push %rax\n"
        "  .cfi_adjust_cfa_offset 8\n"
        "  call called_from_asm\n"
        "  add asm_addend(%rip), %eax\n"
        "  mov %eax, %edi\n"
        "  pop %rax\n"
        "  .cfi_adjust_cfa_offset -8\n"
        "  jmp called_from_asm\n"
        "  .cfi_endproc\n"
        ".size asm_twice, . - asm_twice\n"
        ".popsection");

static NOINLINE uint32_t with_loop(uint32_t x, uint32_t count) {
    __asm__("1: roll $3, %0; addl %1, %0; decl %1; jnz 1b" : "+&r"(x), "+&r"(count) : : "cc");
    return x;
}

static NOINLINE uint32_t with_goto(uint32_t x) {
    __asm__ goto("btl $4, %0; jc %l1" : : "r"(x) : "cc" : set);
    return churn(0, 16, x) + 2;
set:
    return churn(16, 16, x) + 3;
}

static NOINLINE uint32_t with_global(uint32_t x) {
    __asm__("addl asm_addend(%%rip), %0" : "+r"(x) : "m"(asm_addend) : "cc");
    return x;
}

/* The jump goes through an offset that is kept outside the function, as a fault fix-up table would be. */
static NOINLINE uint32_t with_side_table(uint32_t x) {
    long place, offset;
    __asm__ volatile("leaq 2f(%%rip), %1; movslq (%1), %2; addq %2, %1; jmp *%1; ud2\n"
                     "1: xorl $0x5555, %0\n"
                     ".pushsection .rodata; .balign 4; 2: .long 1b - 2b; .popsection"
                     : "+r"(x), "=&r"(place), "=&r"(offset)
                     :
                     : "cc");
    return x;
}

__attribute__((naked, noinline)) static uint32_t without_prologue(uint32_t x) {
    __asm__("push %rax; call called_from_asm; pop %rcx; leal 7(%rax,%rax,2), %eax; ret");
}

int main(void) {
    uint32_t x = 1;
    for (uint32_t round = 1; round <= 4; round++) {
        uint32_t a = with_loop(x, round + 4), b = with_goto(round << 4), c = with_global(b);
        uint32_t d = with_side_table(c), e = asm_twice(d), f = without_prologue(e);
        printf("%08x %08x %08x %08x %08x %08x\n", a, b, c, d, e, f);
        x = churn_all(a + OPAQUE(&asm_twice)(f));
    }
    return 0;
}
