/* Calls a generated function and LLVM's version of it on the same operands, and prints where they differ. */
#include "random.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 300, OPERAND_SIZE = 64, OPERAND_COUNT = 3, RESULT_SIZE = 128 };

typedef void operation(void *operands, void *result);

/* Half are within one of a power of two or of its negation, where carries and signs change. */
static void fill_integer(unsigned char *lane, unsigned bits, unsigned size) {
    unsigned __int128 near = ((unsigned __int128)1 << (below(2) ? bits - 1 : below(bits)) % 128) + below(3) - 1;
    _Bool is_random = below(2), is_negated = below(2);
    near = is_negated ? -near : near;
    for (unsigned i = 0; i < size; i++)
        lane[i] = is_random || 8 * i >= bits ? random_bits() >> 32 : i < 16 ? near >> 8 * i : -is_negated;
}

static long double random_number(void) {
    static const long double special[] = {0, 1, 0.5, 2.5, 1e-40L, 1e-310L, 1e300L, INFINITY, NAN};
    long double number = !below(3)  ? special[below(sizeof special / sizeof *special)]
                         : below(2) ? ldexpl(1, (int)below(130)) + below(3) - 1
                                    : ldexpl((long double)random_bits(), (int)below(100) - 80);
    return below(2) ? -number : number;
}

static void fill_lane(unsigned char *lane, int is_float, unsigned bits, unsigned size) {
    long double number = random_number();
    if (!is_float)
        fill_integer(lane, bits, size);
    else if (bits == 32)
        memcpy(lane, &(float){(float)number}, size);
    else if (bits == 64)
        memcpy(lane, &(double){(double)number}, size);
    else if (bits == 80)
        memcpy(lane, &number, size);
    else
        memcpy(lane, &(__float128){(__float128)number / 3 * 3}, size);
}

static void print_bytes(const char *label, const unsigned char *bytes) {
    printf(" %s ", label);
    for (int i = 32; i--;)
        printf("%02x", bytes[i]);
}

/* The operands are compared too, since an operation may write them. */
void compare(const char *name, operation *generated, operation *reference, int is_float, unsigned bits) {
    unsigned size = 1;
    while (8 * size < bits)
        size *= 2;
    for (int round = 0; round < ROUNDS; round++) {
        _Alignas(64) struct {
            unsigned char operands[OPERAND_COUNT][OPERAND_SIZE], result[RESULT_SIZE];
        } before = {0}, found, expected;
        for (unsigned at = 0; at < sizeof before.operands; at += size)
            fill_lane((unsigned char *)before.operands + at, is_float, bits, size);
        if (!below(6))
            memcpy(before.operands[1], before.operands[0], below(2) ? OPERAND_SIZE : is_float ? size : 8);
        memset(before.result, 0xa5, RESULT_SIZE);
        found = expected = before;
        generated(found.operands, found.result);
        reference(expected.operands, expected.result);
        if (memcmp(&found, &expected, sizeof found) != 0) {
            printf("%s:", name);
            print_bytes("of", before.operands[0]);
            print_bytes("and", before.operands[1]);
            print_bytes("gives", found.result);
            print_bytes("not", expected.result);
            printf("\n");
            return;
        }
    }
}

/* A call that the operands have to live across. */
void interrupt(void) {
    __asm__ volatile("mov $-1, %%rsi; mov $-1, %%rdi; mov $-1, %%r8; mov $-1, %%r9; mov $-1, %%r10; mov $-1, %%r11\n"
                     "pcmpeqb %%xmm12, %%xmm12; pcmpeqb %%xmm13, %%xmm13"
                     :
                     :
                     : "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm12", "xmm13");
}
