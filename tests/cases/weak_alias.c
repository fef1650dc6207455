/* Checks that aliases share their target's address and state, and that weak symbols are null only when nothing defines
 * them. */
#include "churn.h"
#include <stdio.h>

#define DEFINE(n)                                                                                                      \
    NOINLINE uint32_t original_##n(uint32_t x) {                                                                       \
        static uint32_t calls;                                                                                         \
        return churn(16 * n, 8, x) + ++calls;                                                                          \
    }                                                                                                                  \
    uint32_t strong_alias_##n(uint32_t) __attribute__((alias("original_" #n)));                                        \
    uint32_t weak_alias_##n(uint32_t) __attribute__((weak, alias("original_" #n)));                                    \
    static uint32_t reference_##n(uint32_t) __attribute__((weakref("original_" #n)));                                  \
    __attribute__((weak)) uint32_t fallback_##n(uint32_t x) {                                                          \
        return churn(16 * n + 8, 8, x) ^ n;                                                                            \
    }
REPEAT8(DEFINE)

static NOINLINE uint32_t private_target(uint32_t x) {
    return churn_all(x) + 1;
}
uint32_t public_name(uint32_t) __attribute__((alias("private_target")));

extern uint32_t absent_function(uint32_t) __attribute__((weak));
extern int absent_variable __attribute__((weak));
extern int atoi(const char *) __attribute__((weak));

static uint32_t (*volatile absent_in_data)(uint32_t) = absent_function;

static NOINLINE uint32_t call_if_present(uint32_t x) {
    return absent_function ? absent_function(x) : x + 1;
}

int main(void) {
    uint32_t x = 1;
    int equal = 0;
#define USE(n)                                                                                                         \
    x = fallback_##n(reference_##n(weak_alias_##n(strong_alias_##n(original_##n(x)))));                                \
    equal += OPAQUE(&original_##n) == OPAQUE(&strong_alias_##n) && OPAQUE(&original_##n) == OPAQUE(&weak_alias_##n) && \
             OPAQUE(&original_##n) == OPAQUE(&reference_##n);
    for (int round = 0; round < 2; round++) {
        REPEAT8(USE)
    }
    printf("aliases equal %d of 16, result %08x\n", equal, x);
    printf("alias of a static function: equal %d, result %08x\n", OPAQUE(&public_name) == OPAQUE(&private_target),
           public_name(x));
    printf("absent: function %d, in data %d, variable %d, guarded call %u\n", OPAQUE(&absent_function) == 0,
           absent_in_data == 0, OPAQUE(&absent_variable) == 0, call_if_present(OPAQUE(41u)));
    printf("present in the library: %d\n", atoi ? OPAQUE(&atoi)("1234") : -1);
    return 0;
}
