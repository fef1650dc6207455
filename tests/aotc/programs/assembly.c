/* Inline and module assembly. The names say which methods can move. */
#include "check.h"

METHOD __attribute__((used)) int movable_callee(int n) {
    return n + 1;
}

__asm__(".text\n"
        ".globl in_module\n"
        ".type in_module, @function\n"
        "in_module:\n"
        "    addl .Lten(%rip), %edi\n"
        "    jmp movable_callee@PLT\n"
        ".globl set_in_module\n"
        ".set set_in_module, movable_callee\n"
        ".intel_syntax noprefix\n"
        ".globl in_intel_syntax\n"
        "in_intel_syntax: lea eax, [rdi + rdi * 2]\n"
        "    ret\n"
        ".att_syntax\n"
        ".macro double_it register\n"
        "    addl \\register, \\register\n"
        ".endm\n"
        ".section .rodata\n"
        ".Lten: .long 10\n"
        ".text\n");
int in_module(int), set_in_module(int), in_intel_syntax(int);
extern const int ten __asm__(".Lten") __attribute__((visibility("hidden")));

METHOD int movable_with_macro(int n) {
    __asm__("double_it %0\n.rept 3\nincl %0\n.endr" : "+r"(n));
    return n;
}

METHOD int movable_with_loop(int n) {
    int sum = 0;
    __asm__("1: addl %1, %0; decl %1; jnz 1b # callq nothing" : "+r"(sum), "+r"(n));
    return sum;
}

METHOD int movable_with_goto(int n) {
    __asm__ goto("testl %0, %0; jz %l1" : : "r"(n) : "cc" : zero);
    return movable_callee(n);
zero:
    return -1;
}

static int counter;

METHOD int movable_with_prefixes(void) {
    __asm__ volatile("lock; incl %0; rep; nop; .byte 0x66, 0x90" : "+m"(counter));
    return counter;
}

METHOD int pinned_by_call(int n) {
    __asm__ volatile("subq $128, %%rsp; call in_intel_syntax@PLT; addq $128, %%rsp" : "=a"(n) : "D"(n) : "memory");
    return n;
}

METHOD void *pinned_by_asking_where(void) {
    void *here;
    __asm__ volatile("leaq 0(%%rip), %0" : "=r"(here));
    return here;
}

/* As kernels and probes list places in code. */
METHOD void *pinned_by_table(void) {
    void *place;
    __asm__ volatile("1: nop\n.pushsection .data.rel.ro.places, \"aw\"\n2: .quad 1b\n.popsection\nmovq 2b(%%rip), %0"
                     : "=r"(place));
    return place;
}

METHOD int pinned_by_leaving_its_section(int n) {
    __asm__ volatile(".data\n3: .long 5\n.previous\naddl 3b(%%rip), %0" : "+r"(n));
    return movable_callee(n);
}

METHOD int pinned_by_returning_to_text(int n) {
    __asm__ volatile(".data\n4: .long 6\n.text\naddl 4b(%%rip), %0" : "+r"(n));
    return movable_callee(n);
}

METHOD int pinned_by_subsection(int n) {
    __asm__ volatile("jmp 5f\n6:\n.subsection 1\n5: addl $7, %0\njmp 6b\n.subsection 0" : "+r"(n));
    return movable_callee(n);
}

__attribute__((naked)) int pinned_naked(int n) {
    __asm__("leal 2(%rdi), %eax; ret");
}

int main(void) {
    CHECK(in_module(1) == 12 && set_in_module(1) == 2 && in_intel_syntax(2) == 6 && ten == 10);
    CHECK(movable_with_macro(opaque(4)) == 11 && movable_with_loop(opaque(4)) == 10);
    CHECK(movable_with_goto(opaque(0)) == -1 && movable_with_goto(opaque(1)) == 2 && movable_with_prefixes() == 1);
    CHECK(pinned_by_call(opaque(3)) == 9 && pinned_naked(1) == 3);
    void *here = pinned_by_asking_where();
    CHECK(movable_callee(opaque(1)) == 2 && here == pinned_by_asking_where());
    CHECK(*(unsigned char *)pinned_by_table() == 0x90);
    CHECK(pinned_by_leaving_its_section(1) == 7 && pinned_by_returning_to_text(1) == 8 && pinned_by_subsection(1) == 9);
}
