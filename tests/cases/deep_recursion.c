/* Checks that functions whose only frames lie megabytes up the stack can still be returned to. */
#include "churn.h"
#include <stdio.h>

enum { DEPTH = 400 };

/* Sixteen stretches of recursion, one below the other, each made of a different function. */
typedef uint32_t level_fn(unsigned left, uint32_t x);

#define DECLARE(n) static level_fn stretch_##n;
#define ADDRESS(n) stretch_##n,
REPEAT16(DECLARE)

static unsigned frames, damaged;

static NOINLINE uint32_t bottom(unsigned left, uint32_t x) {
    return churn_all(x) + left;
}

static level_fn *const stretches[] = {REPEAT16(ADDRESS) bottom};

#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t stretch_##n(unsigned left, uint32_t x) {                                                  \
        volatile uint32_t pad[64];                                                                                     \
        pad[left % 64] = x;                                                                                            \
        frames++;                                                                                                      \
        uint32_t result;                                                                                               \
        if (left > 1)                                                                                                  \
            result = stretch_##n(left - 1, x * 5 + n);                                                                 \
        else                                                                                                           \
            result = churn(8 * n, 8, stretches[n + 1](DEPTH, x));                                                      \
        damaged += pad[left % 64] != x;                                                                                \
        return (result ^ result >> 9) * (2 * n + 3) + left;                                                            \
    }
REPEAT16(DEFINE)

int main(void) {
    uint32_t result = stretch_0(OPAQUE(DEPTH), 1);
    printf("frames %u, damaged %u\n", frames, damaged);
    printf("result %08x\n", result);
    return 0;
}
