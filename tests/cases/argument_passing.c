/* Checks that variadic, structure, stack and long double arguments and results survive the first call to a function. */
#include "churn.h"
#include <stdarg.h>
#include <stdio.h>

struct mixed {
    double real;
    long whole;
};
struct floats {
    float a, b, c, d;
};
struct large {
    long items[9];
    char tag;
};

#define DEFINE(n)                                                                                                      \
    NOINLINE long double variadic_##n(const char *kinds, ...) {                                                        \
        va_list list;                                                                                                  \
        va_start(list, kinds);                                                                                         \
        long double sum = n;                                                                                           \
        for (; *kinds; kinds++) {                                                                                      \
            sum *= 2;                                                                                                  \
            if (*kinds == 'i')                                                                                         \
                sum += va_arg(list, int);                                                                              \
            if (*kinds == 'd')                                                                                         \
                sum += va_arg(list, double);                                                                           \
            if (*kinds == 'L')                                                                                         \
                sum += va_arg(list, long double);                                                                      \
            if (*kinds == 'm') {                                                                                       \
                struct mixed m = va_arg(list, struct mixed);                                                           \
                sum += m.real * m.whole;                                                                               \
            }                                                                                                          \
        }                                                                                                              \
        va_end(list);                                                                                                  \
        return sum + churn(16 * n, 4, n) % 16;                                                                         \
    }                                                                                                                  \
    NOINLINE struct mixed in_registers_##n(struct floats f, struct mixed m, signed char s, unsigned short u) {         \
        long extra = churn(16 * n + 4, 4, u) % 100;                                                                    \
        return (struct mixed){f.a + 2 * f.b + 4 * f.c + 8 * f.d + m.real, m.whole + s + u + extra};                    \
    }                                                                                                                  \
    NOINLINE struct large in_memory_##n(struct large l, long a, long b, long c, long d, long e, long f, long g) {      \
        l.items[n] += a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + churn(16 * n + 8, 4, n) % 100;               \
        l.tag++;                                                                                                       \
        return l;                                                                                                      \
    }                                                                                                                  \
    NOINLINE long double extended_##n(long double a, double b, long double c) {                                        \
        return (a - 1) * 0x1p62L + b + c * (churn(16 * n + 12, 4, n) % 8);                                             \
    }
REPEAT8(DEFINE)

int main(void) {
    long double variadic = 0, extended = 0;
    struct mixed m = {0.5, 3};
    struct large l = {{1, 2, 3, 4, 5, 6, 7, 8, 9}, 'a'};
    struct floats f = {OPAQUE(1.5f), 2.25f, -3, 0.125f};
    long one = OPAQUE(1L);
#define CALL(n)                                                                                                        \
    variadic += variadic_##n("ddddddddddiiiiiiiLm", 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5, 10.5, 1, 2, 3, 4, 5,  \
                             6, 7, 0.25L, m);                                                                          \
    variadic += variadic_##n("ii", -n, 11);                                                                            \
    m = in_registers_##n(f, m, (signed char)(-100 * one), (unsigned short)(65000 * one));                              \
    l = in_memory_##n(l, one, one + 1, one + 2, one + 3, one + 4, one + 5, one + 6);                                   \
    extended += extended_##n(OPAQUE(1 + (n + 1) * 0x1p-62L), 0.5, OPAQUE(0.25L));
    for (int round = 0; round < 3; round++) {
        REPEAT8(CALL)
    }
    printf("variadic %.2Lf\n", variadic);
    printf("registers %.2f %ld\n", m.real, m.whole);
    printf("memory %c", l.tag);
    for (int i = 0; i < 9; i++)
        printf(" %ld", l.items[i]);
    printf("\nextended %.2Lf\n", extended);
    return 0;
}
