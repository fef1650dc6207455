/* Labels, switches, tail calls and variable arguments. The names say which methods are pinned. */
#include "check.h"

#include <complex.h>
#include <stdarg.h>
#include <string.h>

METHOD static int step(int n) {
    return opaque(n) + 1;
}

METHOD int interpret(const unsigned char *code) {
    static const void *const operations[] = {&&stop, &&increment, &&twice};
    int value = 0;
    goto *operations[*code++];
increment:
    value = step(value);
    goto *operations[*code++];
twice:
    value *= 2;
    goto *operations[*code++];
stop:
    return value;
}

METHOD int by_differences(int n) {
    static const int offsets[] = {&&one - &&one, &&two - &&one};
    goto *(&&one + offsets[n]);
one:
    return step(0);
two:
    return step(1);
}

METHOD int by_local_table(int n) {
    void *labels[] = {&&one, &&two, &&one, &&two, &&one};
    step(n);
    goto *labels[n];
one:
    return step(0);
two:
    return step(1);
}

/* As a coroutine that is made of labels. */
METHOD int pinned_resuming(void **state) {
    if (*state)
        goto **state;
    *state = &&resumed;
    return 1;
resumed:
    *state = &&done;
    return 2;
done:
    return 3;
}

/* As an interpreter that threads its bytecode beforehand. */
METHOD const void *const *pinned_giving_its_table(const void *const *code, int *result) {
    static const void *const operations[] = {&&stop, &&increment};
    if (!code)
        return operations;
    goto **code++;
increment:
    *result = step(*result);
    goto **code++;
stop:
    return NULL;
}

METHOD int two_switches(int a, int b) {
    int sum = 0;
    // clang-format off
    switch (a) { case 0: sum += step(1); case 1: sum += step(2); case 2: sum += step(3); case 4: sum += step(4); }
    switch (b) { case 0: sum *= step(1); case 1: sum *= step(2); case 2: sum *= step(3); case 4: sum *= step(4); }
    // clang-format on
    return sum;
}

static long is_odd(long n, long other);
METHOD static long is_even(long n, long other) {
    if (!n)
        return 1;
    __attribute__((musttail)) return is_odd(n - 1, other);
}
METHOD static long is_odd(long n, long other) {
    static long (*volatile const next)(long, long) = is_even;
    if (!n)
        return 0;
    __attribute__((musttail)) return next(n - 1, other);
}

struct big {
    long words[5];
};

METHOD static long double add_arguments(const char *kinds, ...) {
    long double sum = 0;
    va_list list;
    va_start(list, kinds);
    for (; *kinds; kinds++)
        sum += *kinds == 'i'   ? va_arg(list, int)
               : *kinds == 'd' ? va_arg(list, double)
               : *kinds == 'l' ? va_arg(list, long double)
                               : va_arg(list, struct big).words[4];
    va_end(list);
    return sum;
}

/* Each of these needs a routine of the compiler's own. */
METHOD static int use_builtins(int n) {
    __int128 wide = ((__int128)n << 100) / opaque(3);
    double complex product = (n + I) * (opaque(1) + 2.0 * I);
    return (int)(wide >> 100) + (int)creal(product) + (int)((__float128)n * opaque(2)) + (int)((_Float16)n * opaque(3));
}

METHOD static int on_the_stack(int size) {
    char bytes[size];
    memset(bytes, 1, (size_t)size);
    return step(bytes[opaque(size - 1)]);
}

static void *resume_buffer[5];
METHOD static void jump_back(void) {
    __builtin_longjmp(resume_buffer, 1);
}
METHOD int pinned_builtin_setjmp(void) {
    if (__builtin_setjmp(resume_buffer))
        return 1;
    jump_back();
    return 0;
}

__attribute__((section("own_code"))) METHOD int pinned_in_own_section(int n) {
    // clang-format off
    switch (n) { case 0: n = step(n); case 1: n = step(n); case 2: n = step(n); case 4: n = step(n); }
    // clang-format on
    return n;
}

__attribute__((patchable_function_entry(5, 2))) METHOD int pinned_patchable(int n) {
    return step(n);
}

int main(void) {
    CHECK(interpret((const unsigned char[]){1, 2, 1, 2, 0}) == 6);
    CHECK(by_differences(opaque(0)) == 1 && by_differences(opaque(1)) == 2);
    CHECK(by_local_table(opaque(3)) == 2 && by_local_table(opaque(4)) == 1);
    void *state = NULL;
    for (int i = 1; i <= 3; i++)
        CHECK(pinned_resuming(&state) == i && step(i) == i + 1);
    int result = 0;
    const void *const *operations = pinned_giving_its_table(NULL, NULL);
    CHECK(two_switches(opaque(2), opaque(4)) == 45);
    pinned_giving_its_table((const void *[]){operations[1], operations[1], operations[0]}, &result);
    CHECK(result == 2);

    CHECK(is_even(opaque(100), 0) && is_odd(opaque(101), 0));
    CHECK(add_arguments("idddddddddlbi", 1, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.L, (struct big){{[4] = 20}}, 3) ==
          79);
    CHECK(use_builtins(opaque(9)) == 3 + 7 + 18 + 27 && on_the_stack(opaque(9000)) == 2);
    CHECK(pinned_builtin_setjmp() == 1 && pinned_in_own_section(opaque(1)) == 4 && pinned_patchable(1) == 2);
}
