/* The module that the hosts load. Each method leaves a thread or a fiber inside it in another way, and returns 42. */
#include <string.h>

static volatile long answer = 42;
static char ballast[256 << 10];

long idle(void) {
    return answer;
}

/* Makes the module a quarter of a megabyte of garbage. */
long fill(void) {
    memset(ballast, (int)answer, sizeof ballast);
    return ballast[answer];
}

long call(void (*inner)(void)) {
    inner();
    return answer;
}

/* Leaves no word on the stack: only the PC tells. */
long spin(volatile int *gate) {
    for (*gate = 1; *gate == 1;)
        continue;
    return answer;
}

long read_inline(int file) {
    long count = 0;
    char byte;
    __asm__ volatile("syscall" : "+a"(count) : "D"(file), "S"(&byte), "d"(1) : "rcx", "r11", "memory");
    return count * answer;
}

/* The same switch as the host's, but it goes on at a label, which follows no call. */
long switch_inline(void **save, void *to) {
    __asm__ volatile("sub $128, %%rsp; lea 1f(%%rip), %%rax; push %%rax\n"
                     "push %%rbp; push %%rbx; push %%r12; push %%r13; push %%r14; push %%r15\n"
                     "mov %%rsp, (%0); mov %1, %%rsp\n"
                     "pop %%r15; pop %%r14; pop %%r13; pop %%r12; pop %%rbx; pop %%rbp; ret\n"
                     "1: add $128, %%rsp"
                     : "+D"(save), "+S"(to)
                     :
                     : "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory", "cc");
    return answer;
}

long lend(long (*use)(const volatile long *)) {
    return use(&answer);
}
