/* Each chain of tail calls is far longer than the stack has room for. Prints what they compute. */
#include <stdbool.h>
#include <stdio.h>

#define CALLED __attribute__((noinline))

static volatile long length = 1000000;

static long alone(long n, long total) {
    return n ? alone(n - 1, total ^ (total >> 3) ^ n) : total;
}

static unsigned long accumulate(unsigned long n) {
    return n ? (n ^ 5) + accumulate(n - 1) : 0;
}

static long many_arguments(long n, long a, long b, long c, long d, long e, long f, long g) {
    return n ? many_arguments(n - 1, g ^ n, a, b, c, d, e, f) : a + b + c + d + e + f + g;
}

CALLED bool is_odd(long n);

CALLED bool is_even(long n) {
    if (!n)
        return true;
    return is_odd(n - 1);
}

CALLED bool is_odd(long n) {
    if (!n)
        return false;
    return is_even(n - 1);
}

/* Only inlining shows that the variable's address does not outlive the call. */
static void halve(long *value) {
    *value /= 2;
}

static long same(long value) {
    return value;
}

CALLED static long pong(long n, long total);

CALLED static long ping(long n, long total) {
    halve(&total);
    return n ? same(pong(n - 1, total + n)) : total;
}

CALLED static long pong(long n, long total) {
    return ping(n, total + 1);
}

/* Threaded code, in which one path gives away the address of a variable. */
struct machine {
    void (*volatile steps[2])(struct machine *, long);
    long total;
};

static void add(struct machine *machine, long left) {
    if (!left) {
        char text[32];
        snprintf(text, sizeof text, "%ld", machine->total);
        puts(text);
        return;
    }
    machine->total += left;
    machine->steps[left % 2](machine, left - 1);
}

static void shrink(struct machine *machine, long left) {
    long total = machine->total;
    halve(&total);
    machine->total = total;
    machine->steps[0](machine, left);
}

/* A weak function is compiled with its module. */
__attribute__((weak)) long overridable(long n, long total) {
    return n ? overridable(n - 1, total * 3 % 1001) : total;
}

int main(void) {
    for (int round = 0; round < 3; round++) {
        printf("%ld %lu %ld ", alone(length, 1), accumulate(length), many_arguments(length, 1, 2, 3, 4, 5, 6, 7));
        printf("%d %ld %ld ", is_even(length), ping(length, 0), overridable(length, 1));
        add(&(struct machine){{add, shrink}, 0}, length);
    }
    return 0;
}
