/* Checks that the C library can call a comparator again and again, and return to a caller that lies beyond its own
 * frames. */
#include "churn.h"
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 32 };

/* Every comparison calls other functions, but the order does not depend on how many there are. */
#define DEFINE(n)                                                                                                      \
    static NOINLINE int compare_##n(const void *left, const void *right) {                                             \
        uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;                                            \
        a = churn(a % 32 + 32 * n, 2, a);                                                                              \
        b = churn(b % 32 + 32 * n, 2, b);                                                                              \
        return (a > b) - (a < b);                                                                                      \
    }                                                                                                                  \
    static NOINLINE void sort_##n(uint32_t *items) {                                                                   \
        qsort(items, COUNT, sizeof *items, compare_##n);                                                               \
        uint32_t digest = 0;                                                                                           \
        int found = 0;                                                                                                 \
        for (int i = 0; i < COUNT; i++) {                                                                              \
            digest = digest * 31 + items[i];                                                                           \
            found += bsearch(&items[i], items, COUNT, sizeof *items, compare_##n) == &items[i];                        \
        }                                                                                                              \
        printf("order %d: first %u, found %d, digest %08x\n", n, items[0], found, digest);                             \
    }
REPEAT4(DEFINE)

int main(void) {
    uint32_t items[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        items[i] = 37 * i + 5;
#define SORT(n) sort_##n(items);
    REPEAT4(SORT)
    return 0;
}
