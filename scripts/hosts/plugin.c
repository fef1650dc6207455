/* The module that the hosts load. Each VARIANT has its own size and answers, so a reused address gives a wrong one. */
#include "plugins.h"

#include <stdatomic.h>
#include <stdbool.h>

#ifndef VARIANT
#define VARIANT 1
#endif

static volatile unsigned long salt = VARIANT;

#if VARIANT % 3 == 0
/* A destructor that runs while a call is under way spoils its answer. */
__attribute__((destructor)) static void spoil(void) {
    salt = 0;
}
#endif

__attribute__((noinline)) static unsigned long stir(unsigned long value) {
#pragma clang loop unroll(full)
    for (int round = 0; round < VARIANT * PLUGIN_ROUNDS; round++)
        value = plugin_round(value, salt);
    return value;
}

unsigned long answer(unsigned long question, void (*pause)(void), atomic_bool *is_paused) {
    unsigned long value = stir(question);
    if (pause) {
        *is_paused = true;
        pause();
        *is_paused = false;
    }
    return stir(value) + salt;
}
