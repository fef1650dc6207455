/* Checks interpreters that dispatch through a table of label addresses and through a table of label differences. */
#include "churn.h"
#include <stdio.h>

enum { ADD, MULTIPLY, ROTATE, CALL, NEST, LOOP, HALT };

static const unsigned char inner[] = {ADD, 9, CALL, 64, ROTATE, 5, HALT};
static const unsigned char outer[] = {ADD, 3, MULTIPLY, 37, CALL, 0, NEST, ROTATE, 11, CALL, 100, LOOP, HALT};

#define OPERATIONS(self)                                                                                               \
    const unsigned char *pc = code;                                                                                    \
    NEXT;                                                                                                              \
    add:                                                                                                               \
    x += *pc++;                                                                                                        \
    NEXT;                                                                                                              \
    multiply:                                                                                                          \
    x *= *pc++;                                                                                                        \
    NEXT;                                                                                                              \
    rotate:                                                                                                            \
    x = x << *pc | x >> (32 - *pc);                                                                                    \
    pc++;                                                                                                              \
    NEXT;                                                                                                              \
    call:                                                                                                              \
    x = churn(*pc++ + 12 * laps, 12, x);                                                                               \
    NEXT;                                                                                                              \
    nest:                                                                                                              \
    x ^= self(inner, laps, x);                                                                                         \
    NEXT;                                                                                                              \
    loop:                                                                                                              \
    if (--laps)                                                                                                        \
        pc = code;                                                                                                     \
    NEXT;                                                                                                              \
    halt:                                                                                                              \
    return x;

static NOINLINE uint32_t by_address(const unsigned char *code, unsigned laps, uint32_t x) {
    static void *const labels[] = {&&add, &&multiply, &&rotate, &&call, &&nest, &&loop, &&halt};
#define NEXT goto *labels[*pc++]
    OPERATIONS(by_address)
#undef NEXT
}

static NOINLINE uint32_t by_difference(const unsigned char *code, unsigned laps, uint32_t x) {
    static const int offsets[] = {&&add - &&add,  &&multiply - &&add, &&rotate - &&add, &&call - &&add,
                                  &&nest - &&add, &&loop - &&add,     &&halt - &&add};
#define NEXT goto *(&&add + offsets[*pc++])
    OPERATIONS(by_difference)
#undef NEXT
}

static NOINLINE uint32_t by_local_table(const unsigned char *code, unsigned laps, uint32_t x) {
    void *labels[] = {&&add, &&multiply, &&rotate, &&call, &&nest, &&loop, &&halt};
#define NEXT goto *labels[*pc++]
    OPERATIONS(by_local_table)
#undef NEXT
}

int main(void) {
    uint32_t x = 1;
    for (unsigned laps = 1; laps <= 5; laps++) {
        uint32_t a = by_address(OPAQUE(&outer[0]), laps, x);
        uint32_t b = by_difference(OPAQUE(&outer[0]), laps, x);
        uint32_t c = by_local_table(OPAQUE(&outer[0]), laps, x);
        printf("%u laps: %08x %08x %08x\n", laps, a, b, c);
        x = churn_all(a);
    }
    return 0;
}
