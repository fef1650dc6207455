/* Frames of every shape, and the ways of leaving one. It prints what does not depend on its compiler. */
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

struct large {
    long words[40];
};

static volatile int one = 1;
static jmp_buf place;
static _Thread_local long counted[4] = {5, 6, 7, 8};

APART long sum(const char *bytes, size_t size, uintptr_t alignment) {
    long total = (long)((uintptr_t)bytes % alignment);
    while (size--)
        total += bytes[size];
    return total;
}

APART long eight(long a, long b, long c, long d, long e, long f, long g, struct large h) {
    h.words[3] += a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
    return h.words[3] + h.words[39];
}

APART long aligned_and_growing(int count) {
    _Alignas(256) char fixed[9000];
    struct large passed = {{[3] = 4, [39] = 9}};
    long total = 0;
    memset(fixed, 1, sizeof fixed);
    for (int i = 1; i <= 3000; i++) { /* which overflows the stack unless each turn gives its array back */
        char growing[count * 5000 + i];
        memset(growing, 2, sizeof growing);
        total += eight(1, 2, 3, 4, 5, 6, i, passed) + sum(growing, 100, 16);
    }
    char *kept = __builtin_alloca_with_align(count + 70, 8 * 128);
    memset(kept, 3, 70);
    return total + eight(0, 0, 0, 0, 0, 0, 0, passed) + sum(fixed, sizeof fixed, 256) + sum(kept, 70, 128);
}

APART void jump_back(long value) {
    longjmp(place, (int)value);
}

/* `early` is dead by the time of the longjmp, and needed again after it. */
APART long jumps(long seed) {
    long early = seed * 77 + one;
    if (setjmp(place))
        return early;
    long a = seed + one, b = seed * one, c = seed - one, d = seed ^ one, e = seed | one, f = seed << one;
    printf("%ld\n", sum("x", 1, 1));
    jump_back(a * b + c * d + e * f);
    return 0;
}

APART double twice_through(int count, ...) {
    va_list list, copy;
    double total = 0;
    va_start(list, count);
    va_copy(copy, list);
    for (int i = 0; i < count; i++)
        total += va_arg(list, double) * va_arg(copy, double) + (double)(va_arg(list, long) * va_arg(copy, long));
    va_end(copy);
    va_end(list);
    return total;
}

/* A table of labels keeps an optimisable function out of the first tier. */
APART __attribute__((optnone)) long interpret(const char *program) {
    static const void *const steps[] = {&&add, &&twice, 0, &&done};
    long value = 0;
    goto *steps[*program++ - '0'];
add:
    value += counted[value & 3]++;
    goto *steps[*program++ - '0'];
twice:
    value *= 2;
    goto *(*program == '3' ? &&done : steps[*program++ - '0']);
done:
    return value;
}

/* Both take stack arguments, and swap them. */
APART long pong(long left, long a, long b, long c, long d, long e, long f, long g);
APART long ping(long left, long a, long b, long c, long d, long e, long f, long g) {
    if (!left)
        return f - g + a;
    __attribute__((musttail)) return pong(left - 1, b, c, d, e, a, g, f + 1);
}

long (*volatile next)(long, long, long, long, long, long, long, long) = ping;

APART long pong(long left, long a, long b, long c, long d, long e, long f, long g) {
    __attribute__((musttail)) return next(left, a, b, c, d, e, f, g + a);
}

int main(void) {
    printf("%ld\n", aligned_and_growing(one));
    printf("%ld\n", jumps(41));
    printf("%g\n", twice_through(10, 1., 1L, 2., 2L, 3., 3L, 4., 4L, 5., 5L, 6., 6L, 7., 7L, 8., 8L, 9., 9L, .5, 10L));
    printf("%ld\n", interpret("0010013"));
    printf("%ld\n", ping(3000000, 1, 2, 3, 4, 5, 6, 7));
}
