/* The guest's methods that have inline assembly. */
static volatile long answer = 42;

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

/* After each return from `yield`, it wipes the stack below its frame and computes. Then only the PC tells. */
long hide_inline(void (*yield)(void), volatile int *gate) {
    while (yield(), !*gate) {
        __asm__ volatile("lea -16384(%%rsp), %%rdi; mov $16384, %%ecx; rep stosb" : : "a"(0) : "rdi", "rcx", "memory");
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
    return answer;
}
