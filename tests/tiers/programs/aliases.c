/* Names that are not what they seem. Another file overrides hook(), and none defines absent(). */
#include <stdio.h>

static void do_nothing(void) {}
void hook(void) __attribute__((weak, alias("do_nothing")));
extern int hooked;

void named(void) {}
void renamed(void) __attribute__((weak, alias("named")));

int first;
extern int second __attribute__((weak, alias("first")));

void absent(void) __attribute__((weak));

__attribute__((noinline)) void call_hooks(void) {
    hook();
    if (absent)
        absent();
}

__attribute__((noinline)) int store_twice(void) {
    first = 1;
    second = 2;
    return first;
}

__attribute__((noinline)) int is_one_function(void) {
    return named == renamed;
}

int main(void) {
    int stored = 0, same = 0;
    for (int i = 0; i < 100; i++) {
        call_hooks();
        stored += store_twice();
        same += is_one_function();
    }
    printf("%d %d %d\n", hooked, stored, same);
}
