/* Checks that a function has one address, wherever and whenever it is taken, and that a saved address stays callable.
 */
#include "churn.h"
#include <signal.h>
#include <stdio.h>
#include <string.h>

typedef uint32_t step_fn(uint32_t, uintptr_t *);

#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t step_##n(uint32_t x, uintptr_t *self) {                                                   \
        *self = (uintptr_t)step_##n;                                                                                   \
        return churn(8 * n, 8, x) + n;                                                                                 \
    }                                                                                                                  \
    static NOINLINE step_fn *address_of_##n(void) {                                                                    \
        return OPAQUE(&step_##n);                                                                                      \
    }
REPEAT16(DEFINE)

#define STEP(n) step_##n,
#define GETTER(n) address_of_##n,
static step_fn *volatile in_data[] = {REPEAT16(STEP)};
static step_fn *(*const getters[])(void) = {REPEAT16(GETTER)};
static int (*volatile library_in_data)(const char *, const char *) = strcmp;

/* The same code twice is still two functions. */
NOINLINE int twin_a(int x) {
    return 3 * x + 1;
}
NOINLINE int twin_b(int x) {
    return 3 * x + 1;
}

static void handler(int number) {
    (void)number;
}

int main(void) {
    /* The addresses are kept scrambled, so these copies cannot be recognised and corrected. */
    const uintptr_t mask = 0x5a5a5a5a5a5a5a5a;
    volatile uintptr_t saved[16];
    for (int i = 0; i < 16; i++)
        saved[i] = (uintptr_t)getters[i]() ^ mask;
    signal(SIGUSR1, handler);

    uint32_t x = 1;
    int equal = 0, collisions = 0;
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 16; i++) {
            step_fn *step = (step_fn *)(saved[i] ^ mask);
            uintptr_t self;
            x = step(x, &self);
            equal += self == (uintptr_t)step && step == in_data[i] && step == getters[i]();
            for (int j = 0; j < i; j++)
                collisions += in_data[j] == step;
        }
        x = churn_all(x);
    }
    printf("equal %d of 64, collisions %d, result %08x\n", equal, collisions, x);
    printf("twins differ %d, agree %d\n", OPAQUE(&twin_a) != OPAQUE(&twin_b), twin_a(OPAQUE(5)) == twin_b(OPAQUE(5)));
    printf("library function equal %d, callable %d\n", library_in_data == OPAQUE(&strcmp),
           library_in_data("a", "b") < 0);
    printf("handler given back %d\n", signal(SIGUSR1, SIG_DFL) == handler);
    return 0;
}
