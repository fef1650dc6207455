/* Every way in which C can name, place and bind a symbol. */
#include "check.h"

#include <stdint.h>
#include <string.h>

METHOD int original(int n) {
    return n + 1;
}
int strong_alias(int) __attribute__((alias("original")));
int weak_alias(int) __attribute__((weak, alias("original")));
int alias_of_alias(int) __attribute__((alias("strong_alias"), visibility("hidden")));
static int weak_reference(int) __attribute__((weakref("original")));

int absent(int) __attribute__((weak));
extern int absent_variable __attribute__((weak));
METHOD __attribute__((weak)) int fallback(void) {
    return 7;
}

int renamed(void) __asm__("name.with$marks");
METHOD int renamed(void) {
    return opaque(3);
}
METHOD int größe(void) {
    return opaque(4);
}
METHOD int $dollar(void) {
    return opaque(5);
}
/* Words that mean something to an assembler. */
int rax = 1, offset = 2, byte = 3;
METHOD int callq(void) {
    return rax + offset + byte;
}

int variable = 10;
extern int variable_alias __attribute__((alias("variable")));
__attribute__((common)) int common_variable;
__attribute__((aligned(4096))) static char page[1];
static const char nothing[0];
_Thread_local int thread_variable = 11;
static _Thread_local int thread_zero;
extern _Thread_local int thread_alias __attribute__((alias("thread_variable")));

__attribute__((section("registry"), used)) static int (*const first_item)(int) = original;
__attribute__((section("registry"), used, retain)) static int (*const second_item)(int) = strong_alias;
extern int (*const __start_registry[])(int), (*const __stop_registry[])(int);

METHOD __attribute__((aligned(256))) int aligned(void) {
    return opaque(6);
}
METHOD __attribute__((cold)) int cold(void) {
    return opaque(7);
}
METHOD __attribute__((visibility("protected"))) int protected_method(void) {
    return opaque(8);
}
METHOD void empty(void) {
    __builtin_unreachable();
}
METHOD void empty_too(void) {
    __builtin_unreachable();
}

METHOD static int chosen(int n) {
    return 3 * n;
}
static int (*resolve(void))(int) {
    return chosen;
}
int indirect(int) __attribute__((ifunc("resolve")));
__attribute__((target_clones("avx2", "sse4.2", "default"))) int cloned(int n) {
    return n * n;
}

static char order[4];
__attribute__((constructor)) static void last(void) {
    strcat(order, "c");
}
__attribute__((constructor(1000))) static void second(void) {
    strcat(order, "b");
}
__attribute__((constructor(200))) static void first(void) {
    strcat(order, "a");
}

int main(void) {
    int (*volatile pointers[])(int) = {original, strong_alias, weak_alias, alias_of_alias, weak_reference};
    for (int i = 0; i < 5; i++)
        CHECK(pointers[i] == pointers[0] && pointers[i](i) == i + 1);
    CHECK(strong_alias(1) + weak_alias(1) + alias_of_alias(1) + weak_reference(1) == 8);
    CHECK(!absent && !&absent_variable && fallback() == 7);
    CHECK(renamed() == 3 && größe() == 4 && $dollar() == 5 && callq() == 6);

    *(volatile int *)&variable_alias += ++common_variable;
    *(volatile int *)&thread_alias += ++thread_zero;
    CHECK(*(volatile int *)&variable == 11 && *(volatile int *)&thread_variable == 12);
    volatile uintptr_t addresses[] = {(uintptr_t)page, (uintptr_t)aligned, (uintptr_t)nothing};
    CHECK(addresses[0] % 4096 == 0 && addresses[1] % 256 == 0 && addresses[2]);
    CHECK(__stop_registry - __start_registry == 2 && __start_registry[1](1) == 2);
    CHECK(aligned() + cold() + protected_method() == 21);

    int (*volatile resolved)(int) = indirect;
    CHECK(indirect(2) == 6 && resolved(3) == 9 && resolved == indirect && cloned(opaque(5)) == 25);
    CHECK(!strcmp(order, "abc"));
}
