/* Checks that prioritised constructors, atexit handlers and destructors run in order and can call functions not yet
 * used. */
#include "churn.h"
#include <stdio.h>
#include <stdlib.h>

static uint32_t state;
static unsigned steps;

static NOINLINE void note(const char *what) {
    state = churn(12 * steps++, 12, state);
    printf("%-24s %08x\n", what, state);
}

static void registered_early(void) {
    note("atexit from constructor");
}
static void registered_late(void) {
    note("atexit from atexit");
}
static void registered_first(void) {
    note("atexit first");
}
static void registered_second(void) {
    note("atexit second");
    atexit(registered_late);
}

__attribute__((constructor)) static void construct_default(void) {
    note("constructor");
}
__attribute__((constructor(3000))) static void construct_3000(void) {
    note("constructor 3000");
}
__attribute__((constructor(101))) static void construct_101(void) {
    note("constructor 101");
}
__attribute__((constructor(500))) static void construct_500(void) {
    note("constructor 500");
    atexit(registered_early);
}

__attribute__((destructor(500))) static void destroy_500(void) {
    note("destructor 500");
}
__attribute__((destructor)) static void destroy_default(void) {
    note("destructor");
}
__attribute__((destructor(101))) static void destroy_101(void) {
    state = churn_all(state);
    note("destructor 101");
}

int main(void) {
    atexit(registered_first);
    atexit(registered_second);
    note("main");
    return 0;
}
